"""Facts and tables in the forms in which a study stores them."""

import io
from functools import lru_cache
from typing import Any, TypeVar

import pandas as pd

from napari_flyqma.model.errors import StudyError
from napari_flyqma.model.settings import Frozen

Fact = TypeVar("Fact", bound=Frozen)


@lru_cache(maxsize=2**16)
def _parsed(kind: type[Frozen], text: str) -> Any:
    try:
        return kind.model_validate_json(text)
    except ValueError as error:
        raise StudyError(f"The study holds a {kind.__name__} that this version cannot read.") from error


def parsed(kind: type[Fact], text: str) -> Fact:
    """Read a stored fact. Most are the same from one edit to the next, so they are parsed once."""
    fact: Fact = _parsed(kind, text)
    return fact


def table_bytes(table: pd.DataFrame) -> bytes:
    """Write a table in Arrow's file format."""
    buffer = io.BytesIO()
    table.reset_index(drop=True).to_feather(buffer)
    return buffer.getvalue()


def table_from_bytes(data: bytes) -> pd.DataFrame:
    return pd.read_feather(io.BytesIO(data), use_threads=False)
