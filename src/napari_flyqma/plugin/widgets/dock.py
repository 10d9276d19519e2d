"""The plugin's one dock: its tabs, and which panel is in view."""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from napari.utils.theme import get_theme
from qtpy.QtCore import QCoreApplication, QEvent, QSize, Qt
from qtpy.QtWidgets import QHBoxLayout, QPushButton, QScrollArea, QSizePolicy, QVBoxLayout, QWidget

from napari_flyqma.io.images import image_name, is_image
from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.launch import PLUGIN, find_dock
from napari_flyqma.plugin.readers import read_images
from napari_flyqma.plugin.samples import eye_disc
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.plugin.widgets.header import Header, Legend
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import Text, button
from napari_flyqma.plugin.worker import guarded
from napari_flyqma.study.inputs.companions import is_mask_name
from napari_flyqma.study.storage import folders
from napari_flyqma.study.viewing.opened import is_sample_sheet

_WIDTH = 400
_STYLE = """
QPushButton#primary {{ background: {current}; font-weight: bold; }}
QPushButton#primary:disabled {{ background: {foreground}; }}
QPushButton#tab {{ background: transparent; border-radius: 0; padding: 5px 4px; font-size: {font};
                   border-bottom: 2px solid {foreground}; }}
QPushButton#tab:hover {{ background: {foreground}; }}
QPushButton#tab:checked {{ background: {foreground}; border-bottom: 2px solid {current}; }}
QPushButton#fold {{ background: transparent; text-align: left; padding: 3px 0; }}
QPushButton#legend {{ background: {foreground}; text-align: left; font-size: {font}; }}
QPushButton#legend:hover, QPushButton#fold:hover {{ background: {primary}; }}
QLabel#heading {{ font-weight: bold; padding-top: 4px; }}
QLabel#hint {{ color: {quiet}; font-size: {font}; }}
QLabel#problem {{ border-left: 3px solid {warning}; padding-left: 5px; }}
QProgressBar::chunk {{ background: {current}; }}
"""


class Tab(NamedTuple):
    """A panel's title. Its class is `<title>Panel`, imported when it is first shown."""

    title: str
    tip: str
    #: What must be there for the panel to show; else the dock says what to do first.
    needs: Literal["nothing", "image", "study"] = "study"
    #: The module in `widgets`, if that is not named as the title is.
    module: str = ""


#: The steps in order, and below them the rest.
TABS = (
    (
        Tab("Channels", "Say what each channel shows.", "image"),
        Tab("Segment", "Find the nuclei, and mend their outlines.", "image"),
        Tab("Correct", "Take the marker's bleedthrough out of the reporter.", "image"),
        Tab("Annotate", "Give each nucleus its genotype.", "image"),
        Tab("Region", "Choose which cells are compared, and draw the furrow."),
        Tab("Compare", "The reporter in each genotype.", "image"),
    ),
    (
        Tab("Curate", "Check and correct the genotypes."),
        Tab("Clones", "The clones' sizes, shapes and coverage."),
        Tab("Track", "Follow a movie's cells into lineages.", "nothing"),
        Tab("Discs", "The study's discs and their conditions."),
        Tab("Export", "The report, tables and pictures."),
        Tab("Simulate", "Make a disc whose truth is known.", "nothing"),
        Tab("Benchmark", "Score the annotation methods on simulated clones.", "nothing", "simulate"),
    ),
)


class Dock(QWidget):
    """A header, a panel a step, and the legend."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        # napari hands some plugins a proxy, which slows every call and makes new objects of its layers.
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        # napari names a dock in one way from its menu and in another from a script, so it may ask for two.
        earlier = find_dock(self.viewer)
        table_study = earlier and not earlier.state.image and earlier.state.study
        if earlier:
            self.viewer.window.remove_dock_widget(earlier)
        self.controller = Controller(self.viewer)
        self.state = self.controller.state
        self.header = Header(self.controller, self._ask_to_open)
        self.legend = Legend(self.controller)
        self.tabs: dict[str, QPushButton] = {}
        self.current = TABS[0][0].title
        self._panels: dict[str, Panel] = {}
        self._in_view: Panel | None = None
        self._study: object = None
        self.notice = Text(role="hint")
        self.example = button("Try a simulated eye disc", self._open_example)
        self._lay_out()
        self.controller.changed.connect(guarded(self._refresh))
        self.state.analysed.connect(guarded(self._show_result))
        self.viewer.events.theme.connect(self._restyle)
        self.destroyed.connect(self.controller.abandon)
        if application := QCoreApplication.instance():
            application.aboutToQuit.connect(self.controller.abandon)
        self._restyle()
        self._refresh()
        if table_study:  # any other is found by its image
            self.state.open_study(table_study.folder)

    def open(self, paths: Sequence[Path]) -> None:
        """Open images or tables as layers; open a study, saved work or a folder of images as a study."""
        for path in paths:
            is_whole = path.is_dir() or folders.is_study(path) or path.suffix.lower() == ".zip"
            if not is_image(path) and (is_whole or is_sample_sheet(path)):
                self.state.open_study(path)
            elif is_image(path) and not is_mask_name(image_name(path)):
                self.controller.images.open(partial(_read, path), "Opening")
            else:
                self.viewer.open(path, plugin=PLUGIN)

    def panel(self, title: str) -> Any:
        if title not in self._panels:
            module = import_module(f"{__package__}.{_tab(title).module or title.lower()}")
            self._panels[title] = panel = getattr(module, f"{title}Panel")(self.controller)
            panel.hide()
            self._pages.insertWidget(0, panel)
        return self._panels[title]

    def sizeHint(self) -> QSize:  # noqa: N802
        return QSize(_WIDTH, 600)

    def event(self, event: Any) -> bool:
        # Closing a dock in napari takes its widget out of the window, and sends nothing else.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.viewer.events.theme.disconnect(self._restyle)
            if self._in_view:
                self._in_view.left()
            self.controller.close()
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
        self._column.addWidget(self.legend)

    def _turn_to(self, title: str) -> None:
        self.current = title
        self._refresh()
        self._scroll.ensureVisible(0, 0)

    def _refresh(self) -> None:
        state = self.state
        self.header.refresh()
        if state.study is not self._study:
            self._study = state.study
            if state.is_movie:
                self.current = "Track"
        if state.coming:
            self.current = "Discs"
        for title, tab in self.tabs.items():
            tab.setChecked(title == self.current)
        obstacle = self._obstacle()
        panel = None if obstacle else self.panel(self.current)
        self.notice.say(obstacle)
        self.example.setVisible(bool(obstacle) and not (state.image or state.study))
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
        self.legend.setVisible(state.outlines is not None)
        if state.outlines:
            self.legend.refresh()

    def _obstacle(self) -> str:
        """Say what keeps the current panel from showing."""
        state = self.state
        if state.blind and not self.panel(self.current).is_blind_safe:
            return "Blind mode hides this. Switch it off in Curate."
        needs = _tab(self.current).needs
        if needs == "nothing" or state.coming:
            return ""
        if not (state.image or state.study):
            return (
                "1.  Drop an image or a folder on this window, or press Open.\n\n"
                "2.  Say what each channel shows.\n\n3.  Press Analyse.\n"
            )
        if not state.study and needs == "study":
            return "Set the roles in Channels, then press Analyse."
        return ""

    def _show_result(self) -> None:
        if self.current == "Channels" and not self.state.blind:
            self._turn_to(
                "Track" if self.state.is_movie else "Compare" if self.state.roles.reporter else "Clones"
            )

    def _ask_to_open(self) -> None:
        self.open(dialogs.ask_files(self, "Open images, a table or a study.flyqma"))

    def _open_example(self) -> None:
        self.current = "Channels"
        self.controller.images.open(lambda _: eye_disc(), "Simulating")

    def _restyle(self) -> None:
        self.setStyleSheet(style_sheet(self.viewer.theme))


def _tab(title: str) -> Tab:
    return next(tab for tabs in TABS for tab in tabs if tab.title == title)


def _read(path: Path, _: object) -> Any:
    return read_images(str(path))


def style_sheet(name: str) -> str:
    theme = get_theme(name)
    colors = {part: getattr(theme, part).as_hex() for part in ("current", "foreground", "primary", "warning")}
    quiet = "rgba({}, {}, {}, 175)".format(*theme.text.as_rgb_tuple()[:3])
    return _STYLE.format(**colors, quiet=quiet, font=theme.font_size)
