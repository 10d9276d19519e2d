"""Slow work that must be done on the Qt thread, a step to a turn of the event loop."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

from qtpy.QtCore import QEvent, QObject, QTimer
from qtpy.QtWidgets import QApplication, QMainWindow

from napari_flyqma.plugin.messages import report

#: A generator that yields wherever the window may paint and take input. The user can change anything there.
Steps: TypeAlias = Iterator[None]

# Seconds. Steps that are quicker than this together share a turn.
_QUICK = 0.005
# Milliseconds between turns. With none, Qt could begin the next before it has looked for input.
_PAUSE = 1


class _Work(NamedTuple):
    steps: Steps
    is_kept: bool
    is_urgent: bool


class Turns(QObject):
    """Takes steps in the order in which they were given, so each piece of work ends before the next begins.

    What a slow step has changed is painted in a turn of its own, since that takes about as long again.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waiting: deque[_Work] = deque()
        self._owes_paint = self._is_in_step = False
        self.is_idle = True

    def run(self, steps: Steps, *, keep: bool = False, urgent: bool = False) -> None:
        """Queue some work. If asked to `keep` it, `drop` leaves it; if it is `urgent`, `catch_up` does it."""
        self._waiting.append(_Work(steps, keep, urgent))
        if self.is_idle:
            self.is_idle = False
            _after_pause(self._take_steps)

    def later(self, action: Callable[[], object], *, keep: bool = False, urgent: bool = False) -> None:
        """Run work that has a single step."""

        def steps() -> Steps:
            action()
            yield

        self.run(steps(), keep=keep, urgent=urgent)

    def catch_up(self) -> None:
        """Finish the urgent work and all before it, since the user's next move takes it for done."""
        while not self._is_in_step and any(work.is_urgent for work in self._waiting):
            self._take_step()

    def drop(self) -> None:
        """Give up the work that waits, also if it has begun."""
        self._waiting = deque(work for work in self._waiting if work.is_kept)

    def eventFilter(self, _: Any, event: Any) -> bool:  # noqa: N802
        """Keep a window from painting of its own accord. Qt remembers what is to be painted."""
        return bool(event.type() == QEvent.Type.UpdateRequest)

    def _take_steps(self) -> None:
        end = time.perf_counter() + _QUICK
        while self._waiting:
            self._take_step()
            if time.perf_counter() > end:
                self._hold_paints()
                _after_pause(self._paint)
                return
        self.is_idle = True
        if self._owes_paint:
            self._let_paint(QApplication.postEvent)

    def _take_step(self) -> None:
        work, self._is_in_step = self._waiting.popleft(), True
        try:
            next(work.steps)
            self._waiting.appendleft(work)
        except StopIteration:
            pass
        except Exception as error:
            report(error)
        finally:
            self._is_in_step = False

    def _paint(self) -> None:
        self._let_paint(QApplication.sendEvent)
        self._hold_paints()  # napari often asks for another at once
        _after_pause(self._take_steps)

    def _hold_paints(self) -> None:
        self._owes_paint = True
        for window in _windows():
            window.installEventFilter(self)

    def _let_paint(self, deliver: Callable[[Any, QEvent], object]) -> None:
        self._owes_paint = False
        for window in _windows():
            window.removeEventFilter(self)
            deliver(window, QEvent(QEvent.Type.UpdateRequest))


def _after_pause(action: Callable[[], None]) -> None:
    # Qt holds a method weakly, and a window whose paint was put off would never be painted again.
    QTimer.singleShot(_PAUSE, lambda: action())


def _windows() -> list[Any]:
    return [widget for widget in QApplication.topLevelWidgets() if isinstance(widget, QMainWindow)]
