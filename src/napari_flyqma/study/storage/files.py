"""Input files as a study remembers them, so that a moved one is found and a changed one noticed."""

import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from napari_flyqma.io.files import companion_files, in_order
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import thread_map
from napari_flyqma.model.settings import Frozen
from napari_flyqma.study.storage.cache import Cache, CacheKey
from napari_flyqma.study.storage.store import Store, digest

# Pieces have their own checksums, so that threads can share a large file. Their size is part of the format.
_PIECE_BYTES = 16 * 2**20
_BLOCK_BYTES = 2**18


class FileRecord(Frozen):
    """Where a file or folder was, from the study's folder and from the root, and what it held."""

    relative: str
    absolute: str
    digest: str


class Files:
    """Makes and follows the file records of one study."""

    def __init__(self, store: Store, cache: Cache) -> None:
        self._folder = store.path.parent
        self._cache = cache
        # A study of format 1 knows its files by checksums of the whole, and so must go on.
        self._piece_bytes = sys.maxsize if store.whole_files else _PIECE_BYTES

    def read_ahead(self, paths: Iterable[Path], workers: int) -> None:
        """Find the digests that `record` will need, with threads sharing the files or their pieces."""
        distinct = list(dict.fromkeys(path.resolve() for path in paths))
        thread_map(lambda path: self._digest(path, max(1, workers // len(distinct))), distinct, workers)

    def record(self, path: Path) -> FileRecord:
        return self.locate(path, self._digest(path.resolve()))

    def locate(self, path: Path, content: str = "") -> FileRecord:
        """Say where a file or folder is, without reading it."""
        relative = path = path.resolve()
        with suppress(ValueError):  # on Windows, another drive has no relative path
            relative = Path(os.path.relpath(path, self._folder))
        return FileRecord(relative=relative.as_posix(), absolute=path.as_posix(), digest=content)

    def place(self, record: FileRecord) -> Path:
        """Return where the file is: as it lay from the study, or else where it was."""
        moved_along = (self._folder / record.relative).resolve()
        return moved_along if moved_along.exists() else Path(record.absolute)

    def find(self, record: FileRecord) -> Path:
        """Return the file, or raise `InputError` if it is missing or has changed."""
        path = self.place(record)
        if not path.exists():
            raise InputError(f"{path} is missing. Point the study to where it is.")
        if self._digest(path) != record.digest:
            raise InputError(
                f"{path} has changed since it was added to the study. Put the original back, or point the "
                "study to this file again to analyse it anew."
            )
        return path

    def has_changed(self, record: FileRecord) -> bool:
        """Tell whether the file is there, and holds something else now."""
        return (path := self.place(record)).exists() and self._digest(path) != record.digest

    def _digest(self, path: Path, workers: int = 1) -> str:
        try:
            others = in_order(path.rglob("*")) if path.is_dir() else companion_files(path)
            parts = [*([] if path.is_dir() else [path]), *filter(_is_content, others)]
            stamp = digest([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, parts)])
            return self._cache.get(CacheKey(f"file/{path}", stamp, str), lambda: self._read(parts, workers))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error

    def _read(self, parts: Sequence[Path], workers: int) -> str:
        pieces = [
            (path, range(size)[start : start + self._piece_bytes])
            for path, size in ((path, path.stat().st_size) for path in parts)
            for start in range(0, size or 1, self._piece_bytes)
        ]
        return digest(*thread_map(lambda piece: _sha256(*piece), pieces, workers))


def _is_content(path: Path) -> bool:
    return path.is_file() and path.name not in (".DS_Store", "Thumbs.db") and not path.name.startswith("._")


def _sha256(path: Path, piece: range) -> bytes:
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        file.seek(piece.start)
        for start in piece[::_BLOCK_BYTES]:
            hashed.update(file.read(min(_BLOCK_BYTES, piece.stop - start)))
    return hashed.digest()
