"""Read and write any file safely: one message that names it on failure, and whole files or nothing.

Text may be in any encoding, and is guarded where a spreadsheet would take it for a formula.
"""

import errno
import filecmp
import logging
import math
import os
import re
import secrets
import shutil
import tomllib
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import count, takewhile
from os import PathLike
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Any, TypeAlias, TypeVar

import tomli_w

from napari_flyqma.model import limits
from napari_flyqma.model.errors import FlyqmaError, InputError, OutOfMemoryError, enough_memory

AnyPath: TypeAlias = str | PathLike[str]

_LIBRARIES = ("tifffile", "liffile", "oiffile", "oirfile", "roifile", "imagecodecs")
_LOGGERS = [logging.getLogger(name) for name in _LIBRARIES]
_WARNERS = r"(tifffile|liffile|oiffile|roifile|nd2|zarr|numcodecs|openpyxl|PIL|napari_flyqma\.io)\b"
# Signs of a cut-off file that roifile and the later versions of tifffile log as mere warnings.
_DAMAGE = re.compile(r"corrupted (file|tag list)|invalid (value|next page) offset|exceeds data size")
_errors: ContextVar[list[str] | None] = ContextVar("errors", default=None)
_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EROFS: "the folder is read-only",
    errno.EACCES: "the folder is read-only, or the file is open in another program",
    errno.EEXIST: "a file stands where its folder should be",
}
AnyKindOfPath = TypeVar("AnyKindOfPath", bound=PurePath)

# What Excel, Notepad and Fiji write. Among all encodings, a short text's µ or é passes for Chinese or Arabic.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "mac_roman"]
# Apostrophes count too, so that `unguard` undoes `guard` for every text.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def existing(path: AnyPath, *, folder_allowed: bool = False) -> Path:
    """Return the absolute path of a file that is there and holds something."""
    with reading(path):
        found = Path(path).expanduser().absolute()
        if not found.is_file():
            if not found.exists():
                raise InputError(f"{path}: there is no such file.")
            if found.is_dir() and folder_allowed:
                return found
            raise InputError(f"{path} is {'a folder, ' * found.is_dir()}not a file.")
        if found.stat().st_size == 0:
            raise InputError(f"{path}: the file is empty.")
        return found


def damaged(path: AnyPath, cause: object) -> InputError:
    """Make the error for a file that is not what its format promises."""
    detail = " ".join(str(cause).split())[:200].rstrip(".")
    return InputError(f"{path} cannot be read: it is cut off, damaged or of another kind ({detail}).")


@contextmanager
def reading(path: AnyPath) -> Iterator[list[str]]:
    """Raise any failure in the block as an `InputError`, and yield the errors that libraries log in it."""
    # A lasting filter, because `warnings.catch_warnings` is not safe in threads.
    warnings.filterwarnings("ignore", module=_WARNERS)
    for logger in _LOGGERS:
        logger.addFilter(_divert)
    errors: list[str] = []
    token = _errors.set(errors)
    try:
        yield errors
    except FlyqmaError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path}: there is no such file.") from error
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: permission is denied, or it is in use.") from error
    except MemoryError as error:
        raise InputError(str(OutOfMemoryError(path))) from error
    except Exception as error:
        raise damaged(path, str(error) or type(error).__name__) from error
    finally:
        _errors.reset(token)


@contextmanager
def naming(path: AnyPath) -> Iterator[None]:
    """Put a file's name before the message of an `InputError` raised by code that does not know it."""
    try:
        with enough_memory(path):
            yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _divert(record: logging.LogRecord) -> bool:
    """Keep a library's records out of the log while we are the caller."""
    errors = _errors.get()
    if errors is not None and (record.levelno >= logging.ERROR or _DAMAGE.search(record.getMessage())):
        errors.append(record.getMessage())
    return errors is None


@contextmanager
def replacing(path: AnyPath) -> Iterator[Path]:
    """Yield a temporary path, with the same suffixes, that takes the place of `path` if the block succeeds.

    Missing folders are made. On any failure, Ctrl-C included, an earlier file stays as it was.
    """
    target = Path(os.path.realpath(Path(path).expanduser()))
    temporary = target.parent / f".{secrets.token_hex(4)}-{target.name[-40:]}"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path} cannot be written: it is {'a folder, ' * target.is_dir()}not a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0) or error.strerror or error
        raise FlyqmaError(f"{path} cannot be written: {cause}.") from error
    except InputError as error:  # a writer knows only the temporary name
        raise InputError(str(error).replace(str(temporary), str(path))) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def folded(name: str) -> str:
    """Spell alike the names that differ only in letter case or, as from macOS, in how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def leaves_folder(name: str) -> bool:
    """Tell whether a path that is written inside a file leads out of its folder, on any system."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts


def in_order(paths: Iterable[AnyKindOfPath]) -> list[AnyKindOfPath]:
    """Sort by name with capitals first. Paths themselves compare without letter case on Windows alone."""
    return sorted(paths, key=lambda path: path.parts)


def companion_files(path: Path) -> list[Path]:
    """Return the files in which an Olympus image goes on: an OIF's planes, or an OIR's further parts."""
    if path.suffix.lower() == ".oif" and (folder := Path(f"{path}.files")).is_dir():
        return in_order(folder.iterdir())
    parts = (path.with_name(f"{path.stem}_{number:05}") for number in count(1))
    return list(takewhile(Path.is_file, parts)) if path.suffix.lower() == ".oir" else []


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


def read_text(path: AnyPath, limit: int = limits.TABLE_BYTES) -> str:
    """Read a file of at most `limit` bytes, with `\\n` for line ends."""
    from charset_normalizer import from_bytes

    file = existing(path)
    with reading(path):
        limits.refuse_past(file.stat().st_size, limit, "bytes", path)
        readings = from_bytes(
            file.read_bytes(), threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        # The library's own choice goes by language, and takes a short table's UTF-8 µm for Windows's Âµm.
        text = str(min(readings, key=lambda one: ("utf" not in one.encoding, one.chaos, one.encoding)))
    if "\0" in text:
        raise damaged(path, "it is not text")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_long_lines(text: str, limit: int, source: object) -> None:
    """Refuse a text with a line of more than `limit` characters, looking at few of its lines."""
    start = 0
    while (end := text.rfind("\n", start, start + limit + 1)) >= 0:
        start = end + 1
    end = text.find("\n", start)
    limits.refuse_past((len(text) if end < 0 else end) - start, limit, "characters in a line", source)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """Give back the text that `guard` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def read_toml(path: AnyPath) -> dict[str, Any]:
    """Read a TOML file; a mistake in it is an `InputError` that gives its line."""
    # Text copied from a web page has no-break spaces.
    text = read_text(path, limits.RECIPE_BYTES).replace("\u00a0", " ")
    refuse_long_lines(text, limits.RECIPE_LINE, path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def write_toml(path: AnyPath, values: Mapping[str, Any]) -> None:
    """Write nested settings. TOML has no null, so a key whose value is None is left out."""
    with replacing(path) as temporary:
        temporary.write_bytes(tomli_w.dumps(_without_none(values)).encode())


def _without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value


@contextmanager
def new_file(path: Path, *, overwrite: bool = False, inputs: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a temporary path that becomes `path`, unless that is an input or holds something else."""
    if path.exists() and any(path.samefile(source) for source in inputs if source.exists()):
        raise InputError(f"{path} is an input, and inputs are never changed. Choose another --out.")
    with replacing(path) as temporary:
        yield temporary
        if path.exists() and not overwrite and not filecmp.cmp(path, temporary, shallow=False):
            raise InputError(
                f"{path} exists and holds something else. Choose another --out, or move it away."
            )
