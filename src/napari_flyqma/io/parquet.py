"""Parquet tables, measured before they are unpacked."""

from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow.compute
import pyarrow.parquet

from napari_flyqma.model import limits


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a table, with a named index as columns."""
    with path.open("rb") as stream:
        file = pyarrow.parquet.ParquetFile(stream)
        stated = file.metadata
        limits.refuse_past(stated.num_rows, limits.CELLS, "rows", path)
        limits.refuse_past(stated.num_columns, limits.COLUMNS, "columns", path)
        groups = [stated.row_group(group) for group in range(stated.num_row_groups)]
        # A cell may hold a list.
        values = sum(group.column(n).num_values for group in groups for n in range(stated.num_columns))
        limits.refuse_past(values, limits.TABLE_VALUES, "values", path)
        size = sum(group.total_byte_size for group in groups)
        limits.refuse_past(size, limits.TABLE_BYTES, "unpacked bytes", path)
        texts = [c.name for c in file.schema if c.physical_type == "BYTE_ARRAY" and c.path == c.name]
        limits.refuse_past(_text_bytes(stream, texts), limits.TABLE_BYTES, "bytes of text", path)
        table = file.read().to_pandas()
    return table.reset_index(drop=not any(table.index.names))


def _text_bytes(stream: BinaryIO, columns: list[str]) -> int:
    """Add up the texts, each of which the file keeps, and counts, once however many rows have it."""
    coded = pyarrow.parquet.ParquetFile(stream, read_dictionary=columns).read(columns)
    chunks = (chunk for column in coded for chunk in column.chunks if pyarrow.types.is_dictionary(chunk.type))
    lengths = (pyarrow.compute.binary_length(chunk.dictionary).take(chunk.indices) for chunk in chunks)
    return sum(pyarrow.compute.sum(length, min_count=0).as_py() for length in lengths)
