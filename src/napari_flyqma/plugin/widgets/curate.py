"""The Curate panel: selecting, reviewing, and how well the annotator agrees with the user."""

from functools import partial

import numpy as np

from napari_flyqma.model import columns
from napari_flyqma.model.arrays import Floats
from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.widgets.panel import Panel, Tools
from napari_flyqma.plugin.widgets.parts import Choice, Text, button, checkbox, paragraphs, row, table
from napari_flyqma.plugin.widgets.plot import Plots, drawing
from napari_flyqma.plugin.worker import guarded
from napari_flyqma.report.wording import percent
from napari_flyqma.study.results.mosaic import ImageResults
from napari_flyqma.study.viewing.curation import as_cells, inside_outline

# A click on the plot picks the nearest cell within this many pixels.
_REACH = 8


class CuratePanel(Panel):
    is_blind_safe = True

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        state, curator = controller.state, controller.layers.curator
        self._tools = tools = Tools(controller, self)
        self.click = tools.mouse(
            "Click", "click", "Click a nucleus. Ctrl-click adds one, and Shift-drag is a lasso."
        )
        self.lasso = tools.mouse(
            "Lasso", "lasso", "Draw around nuclei. With Ctrl or Shift they add to the selection."
        )
        self.brush = tools.mouse(
            "Brush", "brush", "Brush over nuclei. With Ctrl or Shift they add to the selection."
        )
        self.clone = button(
            "Clone  W", curator.select_clones, "Select the whole clones of the selected nuclei."
        )
        self.add(row(self.click, self.lasso, self.brush, self.clone))
        self.accept = button(
            "Accept  Y", curator.accept, "Confirm the automatic labels of the selected nuclei."
        )
        self.reset = button(
            "Automatic  U", partial(curator.label, None), "Give them back their automatic labels."
        )
        self.exclude = button(
            "Exclude  X", curator.exclude, "Leave them out of clones and comparisons, or put them back."
        )
        self.add(row(self.accept, self.reset, self.exclude))
        self.back = button("Back  ⇧N", curator.previous, "Go back to the cell before.")
        self.review = button(
            "", curator.next, "Each label, and each Y or X, moves on to the next cell. Esc ends the review."
        )
        self.add(row(self.review, self.back)).layout().setStretch(0, 2)  # type: ignore[union-attr]
        self.blind = checkbox(
            "Blind",
            state.set_blind,
            "Hide the reporter, the automatic labels and all statistics while you label.",
        )
        self.disagreements = checkbox(
            "Disagreements",
            self._show_disagreements,
            "Show only where your label is not the automatic one.",
        )
        self.reviewed = checkbox("Reviewed", self._mark_reviewed, "Mark this disc as checked.")
        self.add(row(self.blind, self.disagreements, self.reviewed))
        self.agreement = self.add(Text())
        self.refit = button(
            "Refit with my labels",
            partial(self._refit, True),
            "Annotate again with your labels as evidence, so that they mend their neighbours.",
        )
        self.unfit = button(
            "Refit without", partial(self._refit, False), "Annotate from the marker alone again."
        )
        self._refitting = self.add(row(self.refit, self.unfit))
        self.across = Choice(self.refresh, "What to plot across.")
        self.plots = self.add(Plots(controller, self.refresh, "by", self.across))
        self.plots.choice.setMinimumContentsLength(6)
        self.plots.canvas.is_traceable = True
        self.plots.canvas.traced.connect(lambda points: guarded(lambda: self._select_points(points))())
        self._plot_hint = self.hint("Draw around points to select their nuclei.")
        self._points: Floats = np.empty((0, 2))
        state.selected.connect(guarded(self._show_selection))
        curator.reviewed.connect(guarded(self._show_selection))

    def refresh(self) -> None:
        state, results, blind = self.state, self.state.results, self.state.blind
        marks = list(state.disc.marked.values()) if state.disc and state.outlines else []
        labelled = [mark for mark in marks if mark.genotype is not None]
        self._tools.refresh()
        self.blind.setChecked(blind)
        self.reviewed.setChecked(bool(state.disc and state.disc.record.reviewed))
        self.disagreements.setEnabled(not blind)
        self.refit.setEnabled(any(not mark.given for mark in labelled))
        self.unfit.setEnabled(any(mark.given for mark in labelled))
        self._refitting.setVisible(bool(labelled) and not blind)
        for part in (self.plots, self._plot_hint):
            part.setVisible(not blind)
        if blind or not results:
            self.plots.withdraw(self.why_no_results)
            self._points = np.empty((0, 2))
        else:
            self._plot(results)
        if blind:
            self.agreement.say(
                f"You have labelled {len(labelled):,}. The review goes through the cells in a random order."
            )
        elif results and (state.agreement or not marks):
            self.agreement.say(self._describe_agreement(sum(mark.given for mark in labelled)), markup=True)
        else:
            self.agreement.withdraw(self.why_no_results)
        self._show_selection()

    def left(self) -> None:
        self.controller.layers.mouse.use("click")
        self.disagreements.setChecked(False)
        self._show_disagreements(False)

    def _describe_agreement(self, given: int) -> str:
        score, scheme = self.state.agreement, self.state.scheme
        unjudged = f"{given:,} labels that the fit was given are not counted." if given else ""
        if not (score and score.metrics["cells"]):
            return paragraphs(
                [unjudged or "Label some nuclei to see how often the annotator agrees with you."]
            )
        metrics, confusion = score.metrics, score.confusion
        header = ["automatic ↓ · yours →", *map(scheme.label, confusion.columns)]
        lines = [(scheme.label(genotype), *counts) for genotype, counts in confusion.iterrows()]
        agreement = (
            f"Agreement: {percent(metrics['accuracy'])} of {metrics['cells']:,}; "
            f"without border cells {percent(metrics['interior_accuracy'])} of {metrics['interior_cells']:,}."
        )
        return paragraphs([f"{agreement} {unjudged}"]) + table(header, lines)

    def _plot(self, results: ImageResults) -> None:
        cells, roles, scheme = results.cells, results.disc.roles, self.state.scheme
        names = [
            *map(columns.corrected, roles.reporter),
            "confidence",
            *results.disc.channels,
            "age",
            "area",
            "x",
            "y",
        ]
        names = [name for name in dict.fromkeys(names) if name in cells]
        self.plots.choice.offer(names)
        self.across.offer(list(dict.fromkeys([*roles.marker, *names])))
        axes = self.across.currentText(), self.plots.choice.currentText()
        self._points = np.column_stack([cells[name].to_numpy(float, na_value=np.nan) for name in axes])
        draw = drawing("annotation").draw_cells(self._points, cells["genotype"].to_numpy(), axes, scheme)
        self.plots.offer((results.key, axes, scheme), dict.fromkeys(names, draw))

    def _show_selection(self) -> None:
        state, visited = self.state, self.controller.layers.curator.visited
        start = "Review in a random order" if state.blind else "Review the least confident"
        self.review.setText(f"Next ({len(visited):,} seen)  N" if visited else f"{start}  N")
        self.back.setEnabled(len(visited) > 1)
        for widget in (self.reset, self.exclude):
            widget.setEnabled(bool(state.selection))
        for widget in (self.clone, self.accept):
            widget.setEnabled(bool(state.selection) and not state.blind)
        if self.isVisible() and state.results and len(self._points) == len(state.results.cells):
            rows = state.results.disc.rows(list(state.selection))
            self.plots.canvas.ring(self._points[rows[rows >= 0]])

    def _select_points(self, trace: Floats) -> None:
        if not (results := self.state.results):
            return
        canvas = self.plots.canvas
        points, line = canvas.to_screen(self._points), canvas.to_screen(trace)
        if np.ptp(line, axis=0).max() > _REACH:
            self.state.select(as_cells(results.cells[inside_outline(points, line)]))
            return
        distances = np.nan_to_num(np.hypot(*(points - line[0]).T), nan=np.inf)
        cells = (
            as_cells(results.cells.iloc[[distances.argmin()]])
            if distances.min(initial=np.inf) <= _REACH
            else []
        )
        self.state.select(cells)
        if cells:
            self.controller.layers.centre_on(cells[0])

    def _show_disagreements(self, only: bool) -> None:
        genotypes = self.controller.layers.genotypes
        genotypes.only_disagreements = only
        genotypes.sync()

    def _mark_reviewed(self, reviewed: bool) -> None:
        self.state.edit(lambda study, disc: study.update_disc(disc, reviewed=reviewed))

    def _refit(self, use_manual: bool) -> None:
        self.state.edit(lambda study, disc: study.refit(use_manual, disc=disc))
