"""Tables, as analysis programs and spreadsheets save them."""

import csv
import io
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from napari_flyqma.io.delimited import (
    Layout,
    check_last_row,
    find_decimal_mark,
    find_layout,
    has_comma_numbers,
    parse_column,
    rows_of_values,
)
from napari_flyqma.io.files import (
    AnyPath,
    existing,
    naming,
    open_archive,
    read_text,
    reading,
    refuse_long_lines,
    unguard,
)
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xls", ".xlsx", ".xlsm", ".parquet")

# Columns of names, in which 01 is not 1 and NA is not missing.
_NAME_COLUMNS = ("disc", "condition")
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def read_table(path: AnyPath, known: Collection[str] = ()) -> pd.DataFrame:
    """Read a table, whatever its separator, decimal mark, titles above the header and blank rows.

    Columns keep their names; `disc` and `condition` are always text. Given some `known` lower-case column
    names, the header is the first row that has one of them, and every column is text.
    """
    file = existing(path)
    with reading(path):
        with file.open("rb") as stream:
            start = stream.read(4)
        if start == b"PAR1":
            return _read_parquet(file)
        if start == _OLD_EXCEL:
            raise InputError(f"{path} is an Excel 97 or a protected workbook. Save it as .xlsx or CSV.")
        is_workbook = start == b"PK\x03\x04"
        text = sheet_as_text(file) if is_workbook else read_text(path)
        limits.refuse_past(text.count("\n") - 1, limits.CELLS, "rows", path)
        refuse_long_lines(text, limits.ROW_CHARACTERS, path)
        with naming(path):
            layout = find_layout(text, known, ",") if is_workbook else find_layout(text, known)
            return _parse(text, layout, as_text=bool(known))


def _parse(text: str, layout: Layout, *, as_text: bool) -> pd.DataFrame:
    limits.refuse_past(layout.width, limits.COLUMNS, "columns", "the table")
    limits.refuse_past(layout.width * text.count("\n"), limits.TABLE_VALUES, "values", "the table")
    names = _unique([unguard(name) for name in layout.names], layout.width)
    body = rows_of_values(text, layout)
    if not as_text:
        check_last_row(body, layout)
    kept_as_text = [name for name in names if as_text or name.casefold() in _NAME_COLUMNS]
    table = _split(body, layout, names, kept_as_text)
    parsed = [name for name in _text_columns(table) if name not in kept_as_text]
    decimal = "."
    if any(has_comma_numbers(table[name]) for name in parsed):
        # A point may then separate thousands, so no column can be taken as pandas read it.
        table = _split(body, layout, names, names)
        parsed = [name for name in names if name not in kept_as_text]
        decimal = find_decimal_mark([table[name] for name in parsed], layout.separator)
    for name in parsed:
        table[name] = parse_column(table[name], decimal)
    for name in _text_columns(table):
        table[name] = _as_meant(table[name])
    return _without_unnamed(table, layout)


def _split(body: str, layout: Layout, names: list[str], text_columns: list[str]) -> pd.DataFrame:
    try:
        table = pd.read_csv(
            io.StringIO(body),
            sep=layout.separator,
            names=names,
            index_col=False,
            dtype=dict.fromkeys(text_columns, str),
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            float_precision="round_trip",
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = str(error).split("C error: ")[-1].strip()
        raise InputError(f"its rows do not fit its header, or a quote is never closed ({cause}).") from None
    for name in _text_columns(table):
        table[name] = _stripped(table[name])
    # Joining files end to end repeats the header.
    repeats = pd.Series(len(layout.names) > 1, table.index)
    for name, written in zip(names, layout.names, strict=False):
        if written and repeats.any():
            repeats &= table[name].eq(written)
    return table[~repeats & table.notna().any(axis=1)].reset_index(drop=True)


def _stripped(column: pd.Series) -> pd.Series:
    text = column.astype(str).where(column.notna()).str.strip()
    if pd.notna(longest := text.str.len().max()):
        limits.refuse_past(int(longest), limits.FIELD_CHARACTERS, "characters in a value", "the table")
    return text.where(text != "")


def _as_meant(column: pd.Series) -> pd.Series:
    """Take off our guard against formulas, and spell alike the names that look alike."""
    meant = {value: unguard(value) for value in column.dropna().unique()}
    if str(column.name).casefold() in _NAME_COLUMNS:
        meant = {
            key: unicodedata.normalize("NFC", name).replace("\u00a0", " ") for key, name in meant.items()
        }
    return column.map(meant)


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]


def _unique(names: list[str], width: int) -> list[str]:
    """Name each of `width` columns, numbering those that have no name or the name of an earlier one."""
    unique: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for number, written in enumerate([*names, *[""] * (width - len(names))], 1):
        name = stem = written or f"column {number}"
        while name in unique:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        unique[name] = None
    return list(unique)


def _without_unnamed(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Drop the empty columns that trailing separators leave, and refuse values past the header's end."""
    filled = table.notna().any().to_numpy()
    if filled[len(layout.names) :].any():
        row = int(table.iloc[:, len(layout.names) :].notna().any(axis=1).argmax()) + 1
        raise InputError(
            f"row {row} has more values than the header has names. "
            f"Put quotes around values that hold '{layout.separator}', or name every column."
        )
    return table.iloc[:, [number for number, name in enumerate(layout.names) if name or filled[number]]]


def _read_parquet(path: Path) -> pd.DataFrame:
    """Read a table, with a named index as columns. Its size is checked before it is unpacked."""
    import pyarrow.compute
    import pyarrow.parquet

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
        # The file keeps each text once, however many rows have it, so they are counted in that form.
        texts = [c.name for c in file.schema if c.physical_type == "BYTE_ARRAY" and c.path == c.name]
        coded = pyarrow.parquet.ParquetFile(stream, metadata=stated, read_dictionary=texts).read()
    chunks = (chunk for column in coded for chunk in column.chunks if pyarrow.types.is_dictionary(chunk.type))
    lengths = (pyarrow.compute.binary_length(chunk.dictionary).take(chunk.indices) for chunk in chunks)
    size = sum(pyarrow.compute.sum(length, min_count=0).as_py() for length in lengths)
    limits.refuse_past(size, limits.TABLE_BYTES, "bytes of text", path)
    table = coded.cast(file.schema_arrow).to_pandas()
    return table.reset_index(drop=not any(table.index.names))


def sheet_as_text(path: Path) -> str:
    """Write out the first sheet that has a table as CSV, so that one parser serves text and workbooks."""
    import openpyxl

    open_archive(path, limits.TABLE_BYTES).close()
    rows: list[dict[int, object]] = []
    with path.open("rb") as stream:
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            if sheet.sheet_state == "visible":
                found = _filled_rows(sheet, path)
                if len(found) > 1 and any(map(max, found)):
                    rows = found
                    break
                rows = rows or found
    columns = sorted(set().union(*rows))
    limits.refuse_past(len(rows) * len(columns), limits.TABLE_VALUES, "values", path)
    # A workbook keeps each text once, however many cells have it.
    size = sum(len(value) for row in rows for value in row.values() if isinstance(value, str))
    limits.refuse_past(size, limits.TABLE_BYTES, "characters", path)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(row.get, columns) for row in rows)
    return text.getvalue()


def _filled_rows(sheet: Any, path: Path) -> list[dict[int, object]]:
    """Return the values of each row that has any, by the number of their column."""
    # The size that a sheet states may be wrong either way.
    sheet.reset_dimensions()
    rows, cells = [], 0
    for number, row in enumerate(sheet.iter_rows(values_only=True)):
        cells += len(row)
        limits.refuse_past(number, limits.CELLS, "rows", path)
        limits.refuse_past(cells, limits.TABLE_VALUES, "cells in use", path)
        if row.count(None) < len(row):
            rows.append({column: value for column, value in enumerate(row) if value is not None})
    return rows
