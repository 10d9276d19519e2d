"""The errors that users see. Each message names the cause and, where there is one, the fix."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class FlyqmaError(Exception):
    """A problem that the user can act on; shown as one message with no traceback."""


class InputError(FlyqmaError, ValueError):
    """A file, table, array or setting that cannot be used."""


class StudyError(FlyqmaError):
    """A study that cannot be opened or saved."""


class OutOfMemoryError(FlyqmaError, MemoryError):
    """An input that is too large for this computer's free memory. Its argument is the file."""

    def __str__(self) -> str:
        return (
            f"{self.args[0] if self.args else 'This input'} needs more memory than is free. Close other "
            "programs, use one worker (--workers 1), crop the image, or use a computer with more memory."
        )


class MissingExtraError(FlyqmaError, ImportError):
    """A feature whose optional packages are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return (
            f"{feature} needs the '{extra}' extra. Install it from the napari-flyqma folder with: "
            f'pip install ".[{extra}]"'
        )


_MOST_COLUMNS = 40


def first_few(names: Sequence[str], most: int) -> str:
    """Write `a, b, c and 4 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def first_failure(failures: Sequence[str]) -> str:
    """Give the first of some messages, and count the others."""
    return failures[0] + (f" (and {len(failures) - 1} more)" if len(failures) > 1 else "")


def list_columns(columns: Iterable[object]) -> str:
    """Name a table's columns, or the first of them if it is very wide."""
    return first_few([str(column) for column in columns], _MOST_COLUMNS)


@contextmanager
def enough_memory(source: object) -> Iterator[None]:
    """Raise an `OutOfMemoryError` that names `source` where the block runs out of memory."""
    try:
        yield
    except Exception as error:
        # OpenCV raises its own kind, with this code or with what C++ says.
        in_opencv = type(error).__module__ == "cv2" and ("error: (-4:" in str(error) or "alloc" in str(error))
        if isinstance(error, FlyqmaError) or not (isinstance(error, MemoryError) or in_opencv):
            raise
        # The traceback would keep the large arrays alive.
        raise OutOfMemoryError(str(source)) from error.with_traceback(None)
