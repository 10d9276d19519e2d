"""The top of the dock: which disc, Analyse, undo, and what is going on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import Qt, QTimer
from qtpy.QtWidgets import QProgressBar, QPushButton, QSizePolicy, QStackedWidget, QVBoxLayout, QWidget
from superqt import QElidingLabel

from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.widgets.parts import Choice, Text, button, row, tooltip

_PROGRESS_EVERY = 100


class Header(QWidget):
    def __init__(self, controller: Controller, ask_to_open: Callable[[], None]) -> None:
        super().__init__()
        self._controller, self._state = controller, controller.state
        state = controller.state
        self._entries: list[Callable[[], None]] = []
        self.discs = Choice(self._choose, "The study's discs, and the other images that are open.")
        self.open = _narrow(
            button("Open…", ask_to_open, "Open an image, a table of cells or a study.flyqma.")
        )
        self.previous = _narrow(button("‹", partial(state.step_disc, -1), "The disc before (Page Up)."))
        self.next = _narrow(button("›", partial(state.step_disc, 1), "The next disc (Page Down)."))
        self.analyse = button(
            "Analyse", state.analyse, "Run every step on this image, with the settings as they are."
        )
        self.analyse.setObjectName("primary")
        self.analyse_all = button(
            "Analyse all", state.analyse_all, "Analyse every disc with the same settings."
        )
        self.undo = _narrow(button("Undo", partial(state.step_history, back=True)))
        self.redo = _narrow(button("Redo", partial(state.step_history, back=False)))
        self.place = QElidingLabel()
        self.place.setObjectName("hint")
        self.place.setTextFormat(Qt.TextFormat.PlainText)
        self.place.setElideMode(Qt.TextElideMode.ElideMiddle)
        self.place.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.progress = QProgressBar()
        self.progress.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.cancel = _narrow(button("Cancel", state.cancel))
        self.problem = Text(role="problem")
        self._status = QStackedWidget()
        self._status.addWidget(self.place)
        self._status.addWidget(row(self.progress, self.cancel))
        self._status.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(row(self.discs, self.previous, self.next, self.open))
        layout.addWidget(row(self.analyse, self.analyse_all, self.undo, self.redo))
        layout.addWidget(self._status)
        layout.addWidget(self.problem)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._show_progress)
        state.worker.changed.connect(self._show_progress)

    def refresh(self) -> None:
        state = self._state
        self._list_discs()
        for step in (self.previous, self.next):
            step.setVisible(bool(state.snapshot and len(state.snapshot.discs) > 1))
        self.analyse_all.setVisible(len(state.states) > 1 and "new" in state.states.values())
        for widget, back, key in ((self.undo, True, "Ctrl+Z"), (self.redo, False, "Ctrl+Shift+Z")):
            found = state.study and state.study.history.store.next_step(back=back)
            widget.setEnabled(bool(found))
            widget.setToolTip(tooltip(f"{widget.text()}: {found[1].title} ({key})" if found else ""))
        if state.study:
            place = f"{'Read-only' if state.locked_out else 'Saved in'} {state.study.folder}"
        else:
            place = "Not analysed yet." if state.image else ""
        self.place.setText(place)
        self.place.setToolTip(tooltip(place))
        self.problem.say(" ".join(filter(None, (state.locked_out, state.problem))))
        self._show_progress()

    def _list_discs(self) -> None:
        state, folder = self._state, self._state.study and self._state.study.folder
        discs = list(state.snapshot.discs) if state.snapshot else []
        others = self._controller.images.others()
        self._entries = [
            *(partial(state.show_disc, name) for name in discs),
            *(partial(state.show_image, image) for image in others),
        ]
        numbered = [
            f"{name}   ({at} of {len(discs)})" if len(discs) > 1 else name for at, name in enumerate(discs, 1)
        ]
        names = [f"{image.name}   (not in this study)" if folder else image.name for image in others]
        self.discs.offer([*numbered, *names] or ["Nothing is open"])
        self.discs.setEnabled(bool(self._entries))
        here = [state.disc is not None and name == state.disc.name for name in discs]
        here += [image.is_same(state.image) for image in others]
        self.discs.setCurrentIndex(here.index(True) if True in here else 0)

    def _choose(self) -> None:
        self._entries[self.discs.currentIndex()]()

    def _show_progress(self, *_: Any) -> None:
        state = self._state
        jobs = state.worker.shown
        self._status.setCurrentIndex(bool(jobs))
        self.analyse.setEnabled(bool(state.disc or state.image) and not state.is_analysing)
        self.analyse_all.setEnabled(not state.is_analysing)
        if jobs:
            self.progress.setFormat(f"{jobs[0].task or jobs[0].title}…")
            self.progress.setValue(round(100 * jobs[0].fraction))
            self._timer.start(_PROGRESS_EVERY)
        else:
            self._timer.stop()


def _narrow(widget: QPushButton) -> QPushButton:
    widget.setFixedWidth(widget.fontMetrics().horizontalAdvance(widget.text()) + 26)
    return widget
