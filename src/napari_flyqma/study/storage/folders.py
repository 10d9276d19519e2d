"""Where studies live."""

import os
import secrets
import sys
from pathlib import Path

import platformdirs

from napari_flyqma.model.errors import InputError, StudyError
from napari_flyqma.study.storage.outdated import EXPORTS, NOTICE
from napari_flyqma.study.storage.store import Store, digest

ENTRY = "study.flyqma"
CACHE = "cache.sqlite"


def is_study(path: Path) -> bool:
    return (path / ENTRY).is_file() or (path.suffix == Path(ENTRY).suffix and path.is_file())


def find_entry(path: Path) -> Path:
    """Return the entry file of the study at a folder or file."""
    if not is_study(path):
        cause = f"it has no {ENTRY}" if path.is_dir() else "it is another kind of file"
        raise StudyError(f"{path} is not a study: {cause if path.exists() else 'it does not exist'}.")
    return (path / ENTRY if path.is_dir() else path).resolve()


def make_entry(folder: Path) -> Path:
    """Start a study in a folder, unless it has one."""
    check_free(folder)
    if not is_study(folder):
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StudyError(f"The folder {folder} cannot be made: {error.strerror}.") from error
        Store.create(folder / ENTRY)
    return find_entry(folder)


def check_free(folder: Path) -> None:
    """Refuse a place that is no study, and where one would overwrite something."""
    if is_study(folder):
        return
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose a folder for the study.")
    if taken := [name for name in (*EXPORTS, NOTICE, CACHE) if (folder / name).exists()]:
        raise InputError(
            f"{folder} is not a study, and its {taken[0]} would be overwritten. Choose another folder."
        )


def folder_for(path: Path) -> Path:
    """Return the study folder of a dropped file: beside it or, if that is read-only, in the user's data."""
    path = path.resolve()
    beside = path.with_name(f"{path.name}.study")
    if is_study(beside) or _is_writable(path.parent):
        return beside
    return platformdirs.user_data_path("napari-flyqma", False) / f"{path.name}-{digest(str(path))[:8]}.study"


def _is_writable(folder: Path) -> bool:
    if sys.platform != "win32":
        return os.access(folder, os.W_OK)
    # Windows says that every folder can be written to, so only trying tells.
    probe = folder / f".{secrets.token_hex(4)}"
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError:
        return False
    return True
