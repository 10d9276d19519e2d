"""The base of the dock's panels, with its folds and its buttons for tools."""

from collections.abc import Callable
from typing import Any, TypeVar

from qtpy.QtCore import QObject
from qtpy.QtWidgets import QPushButton, QVBoxLayout, QWidget

from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.mouse import Tool
from napari_flyqma.plugin.widgets.parts import UPDATING, Text, button
from napari_flyqma.plugin.worker import guarded

Part = TypeVar("Part", bound=QWidget)


class Panel(QWidget):
    """A view of the state. It is made when first shown, and refreshed on every change while in view."""

    #: Whether it may show in blind mode, and so gives away no reporter, automatic label or statistic.
    is_blind_safe = False

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller, self.state = controller, controller.state
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 4, 2, 0)
        self._column.setSpacing(6)
        self._column.addStretch(1)

    def refresh(self) -> None:
        """Show the state as it stands. This must be quick, and must compute nothing."""

    def entered(self) -> None:
        """Respond to coming into view."""

    def left(self) -> None:
        """Respond to going out of view."""

    @property
    def why_no_results(self) -> str:
        if self.state.is_updating or self.state.worker.is_busy("batch"):
            return UPDATING
        if self.state.is_movie:
            return "This is a study of movies. See Track."
        if self.state.disc and self.state.disc.record.control:
            return "This is a control, which serves only to measure bleedthrough."
        if self.state.results and not self.state.problem:
            return "No analysed disc is in use. See Discs."
        if not self.state.roles.marker:
            return "Say in Channels which channel is the marker."
        return "No results yet." if self.state.problem else "Press Analyse."

    def add(self, widget: Part) -> Part:
        self._column.insertWidget(self._column.count() - 1, widget)
        return widget

    def heading(self, text: str) -> Text:
        return self.add(Text(text, "heading"))

    def hint(self, text: str = "") -> Text:
        return self.add(Text(text, "hint"))

    def fold(self, title: str, *widgets: QWidget) -> "Fold":
        return self.add(Fold(title, *widgets))


class Fold(QWidget):
    """Widgets that fold away under a title."""

    def __init__(self, title: str, *widgets: QWidget) -> None:
        super().__init__()
        self._title, self._content = title, QWidget()
        self.toggle: QPushButton = button("", self._update, checkable=True)
        self.toggle.setObjectName("fold")
        for holder, parts in ((self._content, widgets), (self, (self.toggle, self._content))):
            layout = QVBoxLayout(holder)
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(4)
            for part in parts:
                layout.addWidget(part)
        self._update()

    def retitle(self, title: str) -> None:
        self._title = title
        self._update()

    def _update(self) -> None:
        self.toggle.setText(f"{'▾' if self.toggle.isChecked() else '▸'}  {self._title}")
        self._content.setVisible(self.toggle.isChecked())


class Tools(QObject):
    """Pressing a button that is down puts its tool away."""

    def __init__(self, controller: Controller, parent: QObject) -> None:
        super().__init__(parent)
        self._controller, self._mouse = controller, controller.layers.mouse
        self._buttons: dict[QPushButton, Callable[[], bool]] = {}
        self._mouse.tool_changed.connect(guarded(self.refresh))

    def mouse(self, text: str, tool: Tool, tip: str) -> QPushButton:
        """Return a button for one of the plugin's own tools."""
        mouse = self._mouse
        return self._add(text, tip, lambda: mouse.use(tool), lambda: mouse.tool == tool and mouse.is_in_hand)

    def napari(
        self, text: str, take: Callable[[], None], is_held: Callable[[Any], bool], tip: str
    ) -> QPushButton:
        """Return a button for one of napari's tools; `is_held` is asked of the active layer."""
        selection = self._controller.viewer.layers.selection

        def use() -> None:
            self._mouse.use("click")
            take()

        return self._add(text, tip, use, lambda: selection.active is not None and is_held(selection.active))

    def refresh(self) -> None:
        for widget, is_held in self._buttons.items():
            widget.setChecked(is_held())

    def _add(self, text: str, tip: str, use: Callable[[], None], is_held: Callable[[], bool]) -> QPushButton:
        def press() -> None:
            try:
                use() if widget.isChecked() else self._mouse.use("click")
            finally:
                self.refresh()

        widget = button(text, press, tip, checkable=True)
        self._buttons[widget] = is_held
        return widget
