"""Results kept by what they were computed from: all in memory, and the slow ones on disk too."""

import io
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import pandas as pd
from pydantic import TypeAdapter

from napari_flyqma.io.files import in_order
from napari_flyqma.study.storage import locks
from napari_flyqma.study.storage.folders import ENTRY
from napari_flyqma.study.storage.store import digest

Value = TypeVar("Value")


@dataclass(frozen=True)
class CacheKey(Generic[Value]):
    """A result's `name`, and a `digest` of what it was computed from. A name keeps only its latest value, so
    caches do not grow with the edits.

    `saved_as` is `pd.DataFrame`, a class with `to_bytes` and `from_bytes`, or a type that pydantic can write
    as JSON; None keeps it off the disk.
    """

    name: str
    digest: str
    saved_as: type[Value] | None = None


class Cache:
    """Losing it costs only time, so a full disk, a read-only folder or a damaged file is just a miss."""

    def __init__(self, path: Path) -> None:
        self._path, self._has_locks = path, locks.has_locks(path.with_name(ENTRY))
        self._memory: dict[str, tuple[str, Any]] = {}

    def get(self, key: CacheKey[Value], compute: Callable[[], Value]) -> Value:
        value = self.find(key)
        if value is None:
            value = compute()
            self.put(key, value)
        return value

    def find(self, key: CacheKey[Value]) -> Value | None:
        value: Value | None
        held, value = self._memory.get(key.name) or (None, None)
        if held == key.digest:
            return value
        if key.saved_as:
            with suppress(sqlite3.Error, OSError, ValueError), self._database() as database:
                query = "SELECT value FROM results WHERE name = ? AND key = ?"
                for (data,) in database.execute(query, (key.name, _with_code(key.digest))).fetchall():
                    saved: Value = _decode(data, key.saved_as)
                    self._memory[key.name] = (key.digest, saved)
                    return saved
        return None

    def put(self, key: CacheKey[Value], value: Value) -> None:
        self._memory[key.name] = (key.digest, value)
        if key.saved_as:
            row = (key.name, _with_code(key.digest), _encode(value, key.saved_as))
            with suppress(sqlite3.Error, OSError), self._database() as database:
                database.execute("REPLACE INTO results VALUES (?, ?, ?)", row)

    def latest(self, name: str) -> bytes | None:
        """Return what a name holds on disk, whichever version of the code put it there."""
        with suppress(sqlite3.Error, OSError), self._database() as database:
            for (data,) in database.execute("SELECT value FROM results WHERE name = ?", (name,)).fetchall():
                return bytes(data)
        return None

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with locks.connect(self._path, drive_has_locks=self._has_locks) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute(
                "CREATE TABLE IF NOT EXISTS results (name TEXT PRIMARY KEY, key TEXT, value BLOB)"
            )
            yield database


def table_bytes(table: pd.DataFrame) -> bytes:
    """Write a table in Arrow's file format."""
    buffer = io.BytesIO()
    table.reset_index(drop=True).to_feather(buffer)
    return buffer.getvalue()


def table_from_bytes(data: bytes) -> pd.DataFrame:
    return pd.read_feather(io.BytesIO(data), use_threads=False)


def _encode(value: Any, kind: type) -> bytes:
    if hasattr(kind, "to_bytes"):
        return bytes(value.to_bytes())
    return table_bytes(value) if kind is pd.DataFrame else TypeAdapter(kind).dump_json(value)


def _decode(data: bytes, kind: type) -> Any:
    if hasattr(kind, "from_bytes"):
        return kind.from_bytes(data)
    return table_from_bytes(data) if kind is pd.DataFrame else TypeAdapter(kind).validate_json(data)


@cache
def _code() -> str:
    return digest(*(path.read_bytes() for path in in_order(Path(__file__).parents[2].rglob("*.py"))))


def _with_code(key: str) -> str:
    """A result that another version of the code computed is not this version's result."""
    return f"{_code()}/{key}"
