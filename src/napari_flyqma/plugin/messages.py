"""Errors as napari's notifications."""

from collections.abc import Callable
from typing import Any

from napari.utils.notifications import notification_manager, show_error, show_info

from napari_flyqma.model.errors import FlyqmaError, OutOfMemoryError


class NotYetError(FlyqmaError):
    """A key or button that has nothing to act on yet, which calls for a hint and no alarm."""


def report(error: Exception) -> None:
    """Show an error: ours as its message alone, and any other with its traceback at hand."""
    if isinstance(error, NotYetError):
        show_info(str(error))
    elif isinstance(error, FlyqmaError):
        show_error(str(error))
    elif isinstance(error, MemoryError):
        show_error(str(OutOfMemoryError()))
    else:
        notification_manager.receive_error(type(error), error, error.__traceback__)


def guarded(action: Callable[[], object]) -> Callable[..., None]:
    """Make a slot or key binding that ignores its arguments, and reports what goes wrong."""

    def slot(*_: Any) -> None:
        try:
            action()
        except Exception as error:
            report(error)

    return slot
