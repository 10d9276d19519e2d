"""Turn whatever a file library raises, logs or warns of into one message that names the file."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from napari_flyqma.model.errors import FlyqmaError, InputError

AnyPath: TypeAlias = str | PathLike[str]

_LOGGERS = ("tifffile", "liffile", "oiffile", "roifile", "imagecodecs", "bs4.dammit")
_WARNERS = r"(tifffile|liffile|oiffile|roifile|nd2|zarr|numcodecs|openpyxl|PIL|napari_flyqma\.io)\b"
# Signs of a cut-off file that roifile and the later versions of tifffile log as mere warnings.
_DAMAGE = re.compile(r"corrupted (file|tag list)|invalid (value|next page) offset|exceeds data size")
_errors: ContextVar[list[str] | None] = ContextVar("errors", default=None)


def existing(path: AnyPath, *, folder_allowed: bool = False) -> Path:
    """Return the absolute path of a file that is there and holds something."""
    with reading(path):
        found = Path(path).expanduser().absolute()
        if not found.exists():
            raise InputError(f"{path}: there is no such file.")
        if found.is_dir() and folder_allowed:
            return found
        if not found.is_file():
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
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_divert)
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
        raise InputError(f"{path} cannot be read: it needs more memory than is free.") from error
    except Exception as error:
        raise damaged(path, str(error) or type(error).__name__) from error
    finally:
        _errors.reset(token)


@contextmanager
def naming(path: AnyPath) -> Iterator[None]:
    """Put a file's name before the message of an `InputError` raised by code that does not know it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _divert(record: logging.LogRecord) -> bool:
    """Keep a library's records out of the log while we are the caller."""
    errors = _errors.get()
    if errors is not None and (record.levelno >= logging.ERROR or _DAMAGE.search(record.getMessage())):
        errors.append(record.getMessage())
    return errors is None
