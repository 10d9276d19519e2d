"""The plugin's one dock."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtpy.QtCore import QCoreApplication, QEvent, QSize, Qt
from qtpy.QtWidgets import QHBoxLayout, QPushButton, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from napari_flyqma.plugin.launch import PLUGIN
from napari_flyqma.plugin.messages import guarded
from napari_flyqma.plugin.turns import Steps
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.plugin.widgets.header import Header
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import Text, button
from napari_flyqma.plugin.widgets.style import style_sheet
from napari_flyqma.plugin.widgets.tabs import TABS
from napari_flyqma.plugin.workbench import Workbench

if TYPE_CHECKING:
    from napari_flyqma.plugin.widgets.legend import Legend


_WIDTH = 400


class Dock(QWidget):
    """A header, a panel a step, and the legend."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari hands some plugins a proxy, which slows every call and makes new objects of its layers.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.bench = Workbench(self.viewer)
        self.session = self.bench.session
        self.header = Header(self.bench, self._ask_to_open)
        self.legend: Legend | None = None
        self.tabs: dict[str, QPushButton] = {}
        self.current = TABS[0][0].title
        self._panels: dict[str, Panel] = {}
        self._in_view: Panel | None = None
        self._study: object = None
        self.notice = Text(role="hint")
        self.example = button("Try a simulated eye disc", self._open_example)
        self._lay_out()
        self.bench.changed.connect(guarded(self._refresh))
        self.session.analysed.connect(guarded(self._show_result))
        self.viewer.events.theme.connect(self._restyle)
        self.destroyed.connect(self.bench.abandon)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.bench.abandon)
        self._restyle()
        self._refresh()

    def open(self, paths: Sequence[Path]) -> None:
        """Open images or tables as layers; open a study, saved work or a folder of images as a study."""
        from napari_flyqma.io.images import image_name, is_image
        from napari_flyqma.study.storage import folders
        from napari_flyqma.study.viewing.opened import is_mask_name

        for path in paths:
            if not is_image(path) and (
                path.is_dir() or folders.is_study(path) or path.suffix.lower() == ".zip"
            ):
                self.session.open_study(path)
            elif is_image(path) and not is_mask_name(image_name(path)):
                # napari's own way reads the file and adds all its layers without a pause.
                self.bench.arrivals.open(partial(_read, path), "Opening")
            else:
                self.viewer.open(path, plugin=PLUGIN)

    def panel(self, title: str) -> Any:
        if title not in self._panels:
            module = import_module(f"{__package__}.{title.lower()}")
            self._panels[title] = panel = getattr(module, f"{title}Panel")(self.bench)
            panel.hide()
            self._pages.insertWidget(0, panel)
        return self._panels[title]

    def sizeHint(self) -> QSize:  # noqa: N802
        return QSize(_WIDTH, 600)

    def event(self, event: Any) -> bool:
        # Closing a dock in napari takes its widget out of the window, and sends nothing else.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.viewer.events.theme.disconnect(self._restyle)
            self.bench.close()
        return bool(super().event(event))

    def _lay_out(self) -> None:
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(6, 2, 6, 4)
        self._column.setSpacing(0)
        self._column.addWidget(self.header)
        for tabs in TABS:
            strip = QHBoxLayout()
            for tab in tabs:
                self.tabs[tab.title] = button(
                    tab.title, partial(self._turn_to, tab.title), tab.tip, checkable=True
                )
                self.tabs[tab.title].setObjectName("tab")
                strip.addWidget(self.tabs[tab.title], len(tab.title) + 2)
            self._column.addLayout(strip)
        pages = QWidget()
        self._pages = QVBoxLayout(pages)
        self._pages.setContentsMargins(0, 4, 0, 0)
        self._pages.addWidget(self.notice)
        self._pages.addWidget(self.example)
        self._pages.addStretch(1)
        self._scroll = QScrollArea()
        self._scroll.setWidgetResizable(True)
        self._scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._scroll.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._scroll.setWidget(pages)
        self._column.addWidget(self._scroll, 1)

    def _turn_to(self, title: str) -> None:
        self.current = title
        self._refresh()
        self._scroll.ensureVisible(0, 0)

    def _refresh(self) -> None:
        session = self.session
        self.header.refresh()
        if session.study is not self._study:
            self._study = session.study
            if session.has_movies:
                self.current = "Track"
        for title, tab in self.tabs.items():
            tab.setChecked(title == self.current)
        obstacle = self._obstacle()
        panel = None if obstacle else self._panels.get(self.current)
        if not (obstacle or panel):
            session.turns.run(self._build(self.current))
        self.notice.say(obstacle)
        self.example.setVisible(bool(obstacle) and not (session.image or session.study))
        if panel is not self._in_view:
            before, self._in_view = self._in_view, panel
            if before:
                before.hide()
                before.left()
            if panel:
                panel.show()
                panel.entered()
        if panel:
            panel.refresh()
        if session.outlines and not self.legend:
            from napari_flyqma.plugin.widgets.legend import Legend

            self.legend = Legend(self.bench)
            self._column.addWidget(self.legend)
        if self.legend:
            self.legend.setVisible(session.outlines is not None)
            if session.outlines:
                self.legend.refresh()

    def _build(self, title: str) -> Steps:
        panel = self.panel(title)
        yield
        panel.ensurePolished()
        yield
        if title == self.current and self._in_view is None:
            self._refresh()

    def _obstacle(self) -> str:
        """Say what keeps the current panel from showing, without importing it if nothing is open."""
        session = self.session
        if session.blind and not self.panel(self.current).is_blind_safe:
            return "Blind mode hides this. Switch it off in Curate."
        needs = next(tab.needs for tabs in TABS for tab in tabs if tab.title == self.current)
        if needs == "nothing":
            return ""
        if not (session.image or session.study):
            return (
                "1.  Drop an image on this window, or press Open.\n\n"
                "2.  Say what each channel shows.\n\n3.  Press Analyse.\n"
            )
        if not session.study and needs == "study":
            return "Set the roles in Channels, then press Analyse."
        return ""

    def _show_result(self) -> None:
        if self.current == "Channels" and not self.session.blind:
            self._turn_to("Compare" if self.session.roles.reporter else "Clones")

    def _ask_to_open(self) -> None:
        self.open(dialogs.ask_files(self, "Open images, a table or a study.flyqma"))

    def _open_example(self) -> None:
        def simulate(_: object) -> Any:
            from napari_flyqma.plugin.samples import eye_disc

            return eye_disc()

        self.current = "Channels"
        self.bench.arrivals.open(simulate, "Simulating")

    def _restyle(self) -> None:
        self.setStyleSheet(style_sheet(self.viewer.theme))


def _read(path: Path, _: object) -> Any:
    from napari_flyqma.plugin.readers import read_images

    return read_images(str(path))
