"""The Track panel: lineages, their trees, and mending their links."""

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Floats
from napari_flyqma.plugin.keys import Keys
from napari_flyqma.plugin.layers.tracks import COLORINGS
from napari_flyqma.plugin.linker import Linker
from napari_flyqma.plugin.messages import guarded
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.plugin.widgets.form import SettingsForm
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import UPDATING, Choice, Text, button, paragraphs, row
from napari_flyqma.plugin.widgets.plot import Draw, Plots, drawing
from napari_flyqma.plugin.widgets.positions import settle_positions
from napari_flyqma.plugin.workbench import Workbench
from napari_flyqma.report.movie_wording import summarise
from napari_flyqma.report.wording import count
from napari_flyqma.study.viewing.tracing import Traced

_TREE = "Lineage tree"
_HOW = "Click a nucleus or the tree. Ctrl-click adds nuclei, also in other frames."


class TrackPanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        session = bench.session
        self.linker = linker = Linker(bench, self._refresh_in_view)
        self.track = button(
            "Track",
            linker.track,
            "Link the nuclei through time. After edits, fit the other links around them.",
        )
        self.open = button(
            "Open…", self._open, "Track detections, a label movie, or a file of btrack or TrackMate."
        )
        self.coloring = Choice(
            self._recolor, "What the colours of the Tracks layer show.", [f"By {name}" for name in COLORINGS]
        )
        self.coloring.setMinimumContentsLength(10)
        self.add(row(self.track, self.open, self.coloring))
        self.plots = self.add(Plots(bench, self.refresh))
        self.cut = button("Cut (C)", linker.cut, "Part the selected detection from the one before it.")
        self.join = button("Join (L)", linker.join, "Say that the two selected detections are one cell.")
        self.divide = button(
            "Divide (D)",
            linker.divide,
            "Say that the earliest of three selected detections divides into the others.",
        )
        self.add(row(self.cut, self.join, self.divide))
        self.previous = button("Back", linker.previous, "Go back to the doubtful link before.")
        self.next = button("", linker.next, "Go to the most doubtful link that you have not seen.")
        self.accept = button(
            "Right (A)", linker.accept, "Say that the selected link is right, and go to the next."
        )
        self.add(row(self.previous, self.next, self.accept))
        self.selected = self.hint()
        self.summary = self.add(Text())
        self.form = SettingsForm(session.recipe.tracking, lambda new: session.set_recipe(tracking=new))
        self.fold("Settings", self.form)
        actions = {"C": linker.cut, "L": linker.join, "D": linker.divide, "A": linker.accept}
        self._keys = Keys(bench.viewer, {**actions, "Q": linker.next, "Shift-Q": linker.previous})
        self._tree = pd.DataFrame(columns=["place", "time"], dtype=float)
        self.plots.canvas.traced.connect(self._pick)
        session.selected.connect(guarded(self._refresh_in_view))
        self.destroyed.connect(self._keys.unbind)
        linker.follow()

    def entered(self) -> None:
        self._keys.bind()

    def left(self) -> None:
        self._keys.unbind()

    def refresh(self) -> None:
        session, linker, traced = self.session, self.linker, self.linker.traced
        self.form.display(session.recipe.tracking, session.channels)
        self.track.setText("Track again" if traced else "Track")
        self.track.setEnabled(bool(session.image or session.disc) and not session.is_analysing)
        for widget in (
            self.cut,
            self.join,
            self.divide,
            self.previous,
            self.next,
            self.accept,
            self.coloring,
        ):
            widget.setEnabled(traced is not None)
        self.next.setText(
            f"Next of {len(traced.doubtful):,} (Q)" if traced and len(traced.doubtful) else "Next (Q)"
        )
        waiting = UPDATING if session.worker.is_busy("tracks") else "Press Track."
        if linker.lineages:
            texts = [
                *summarise(linker.lineages),
                *linker.lineages.failures.values(),
                *map(str, linker.lineages.notes),
            ]
            self.summary.say(paragraphs(texts), markup=True)
        else:
            self.summary.withdraw(linker.problem or waiting * bool(traced))
        if not traced:
            self.selected.say("")
            self.plots.withdraw(
                waiting if session.image or session.disc else "Open a movie or its detections."
            )
            return
        rows = traced.rows(session.selection)
        described = traced.describe(rows[-1]) if rows else _HOW
        self.selected.say(f"{count(len(rows), 'detection')} selected. " * (len(rows) > 1) + described)
        self._offer_plots(traced, rows)

    def _offer_plots(self, traced: Traced, rows: list[int]) -> None:
        plots, lineages, canvas = drawing("lineage"), self.linker.lineages, self.plots.canvas
        scheme = self.session.scheme if (traced.points["genotype"] >= 0).any() else None
        trees = traced.trees(rows)
        offered: dict[str, Draw] = {
            _TREE: plots.draw_trees(trees, None if self.linker.coloring == "origin" else scheme)
        }
        if lineages:
            offered |= {
                "Divisions by age": plots.draw_cycles(lineages.tracks, scheme),
                "Cycle by time of birth": plots.draw_trend(lineages.tracks, lineages.trend),
                "Kinship": plots.draw_kinship(lineages.kinship),
                "Origins": plots.draw_origins(lineages.tracks),
            }
            offered |= {"Clone growth": plots.draw_growth(lineages.growth, scheme)} if scheme else {}
        canvas.is_traceable = self.plots.choice.currentText() not in list(offered)[1:]
        shown = (
            (traced, tuple(trees["lineage"].unique()), self.linker.coloring)
            if canvas.is_traceable
            else lineages
        )
        self.plots.offer((shown, scheme), offered)
        self._tree = traced.tree_points(trees)
        canvas.ring(self._tree.reindex(rows if canvas.is_traceable else []).to_numpy())

    def _refresh_in_view(self) -> None:
        if self.isVisible():
            self.refresh()

    def _recolor(self) -> None:
        self.linker.coloring = COLORINGS[self.coloring.currentIndex()]
        self.linker.draw()
        self.refresh()

    def _pick(self, points: Floats) -> None:
        """Go to the detection that is drawn nearest to a click on the tree."""
        if (traced := self.linker.traced) and len(self._tree):
            to_screen = self.plots.canvas.to_screen
            distances = np.linalg.norm(to_screen(self._tree.to_numpy()) - to_screen(points[-1:]), axis=1)
            cell = traced.cell(self._tree.index[distances.argmin()])
            self.session.select([cell])
            self.bench.views.centre_on(cell, zoom=False)

    def _open(self) -> None:
        if path := dialogs.ask_file(self, "Choose a movie, detections or tracks"):
            settle_positions(
                self.session, [path], lambda chosen: self.linker.open(path, positions=chosen.get(path))
            )
