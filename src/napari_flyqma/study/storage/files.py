"""Input files as a study remembers them, so that a moved one is found and a changed one noticed."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from napari_flyqma.io.ordering import in_order
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.settings import Frozen
from napari_flyqma.study.storage.cache import Cache, Slot
from napari_flyqma.study.storage.store import digest


class FileRecord(Frozen):
    """Where a file or folder was, from the study's folder and from the root, and what it held."""

    relative: str
    absolute: str
    digest: str


class Files:
    """Makes and follows the file records of one study."""

    def __init__(self, folder: Path, cache: Cache) -> None:
        self._folder = folder
        self._cache = cache

    def record(self, path: Path) -> FileRecord:
        relative = path = path.resolve()
        with suppress(ValueError):  # on Windows, another drive has no relative path
            relative = Path(os.path.relpath(path, self._folder))
        return FileRecord(relative=relative.as_posix(), absolute=path.as_posix(), digest=self._digest(path))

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

    def _digest(self, path: Path) -> str:
        try:
            parts = in_order(p for p in path.rglob("*") if _is_content(p)) if path.is_dir() else [path]
            stamp = digest([(status.st_size, status.st_mtime_ns) for status in map(Path.stat, parts)])
            return self._cache.get(Slot(f"file/{path}", stamp, str), lambda: digest(*map(_sha256, parts)))
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _is_content(path: Path) -> bool:
    return path.is_file() and path.name not in (".DS_Store", "Thumbs.db") and not path.name.startswith("._")


def _sha256(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
