"""Zip archives, checked before anything is unpacked."""

import shutil
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from napari_flyqma.io.atomic import replacing
from napari_flyqma.io.failures import AnyPath, existing, reading
from napari_flyqma.io.names import folded, leaves_folder
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError


def open_archive(path: AnyPath, limit: int = limits.ARCHIVE_BYTES) -> zipfile.ZipFile:
    """Open an archive that unpacks to at most `limit` bytes; zipfile holds each file to its stated size."""
    with reading(path), ExitStack() as on_refusal:
        archive = on_refusal.enter_context(zipfile.ZipFile(existing(path)))
        members = archive.infolist()
        limits.refuse_past(len(members), limits.ARCHIVE_FILES, "files", path)
        limits.refuse_past(sum(member.file_size for member in members), limit, "unpacked bytes", path)
        on_refusal.pop_all()
        return archive


def is_clutter(name: str) -> bool:
    """Tell whether a file is one that macOS adds to archives and folders."""
    return any(part == "__MACOSX" or part.startswith("._") for part in PurePosixPath(name).parts)


def unpack(path: AnyPath, folder: Path, wanted: Callable[[PurePosixPath], bool]) -> list[Path]:
    """Write an archive's wanted files into `folder`, never outside it, and return them."""
    with reading(path), open_archive(path) as archive:
        root = folder.resolve()
        targets = {}
        spellings: dict[str, PurePosixPath] = {}
        for member in archive.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/"))
            target = (root / name).resolve()
            if leaves_folder(member.filename) or not target.is_relative_to(root):
                raise InputError(f"{path} holds '{member.filename}', which points outside its folder.")
            if not member.is_dir() and not is_clutter(str(name)) and wanted(name):
                if (other := spellings.setdefault(folded(str(name)), name)) != name:
                    raise InputError(
                        f"{path} holds '{other}' and '{name}', which are one file on Windows and macOS. "
                        "Rename one."
                    )
                targets[target] = member
        for target, member in targets.items():
            with archive.open(member) as packed, replacing(target) as temporary, temporary.open("wb") as file:
                shutil.copyfileobj(packed, file)
        return list(targets)
