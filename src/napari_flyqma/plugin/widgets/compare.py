"""The Compare panel: the result."""

import numpy as np

from napari_flyqma.comparison import find_threshold
from napari_flyqma.model import columns
from napari_flyqma.model.arrays import Floats
from napari_flyqma.plugin.messages import guarded
from napari_flyqma.plugin.widgets.form import SettingsForm
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import Choice, Text, paragraphs
from napari_flyqma.plugin.widgets.plot import Draw, Plots, drawing
from napari_flyqma.plugin.widgets.result import filter_counts, fold_changes, further_tests
from napari_flyqma.plugin.workbench import Workbench
from napari_flyqma.report.wording import describe_conditions
from napari_flyqma.study.results.mosaic import MosaicResults

_GATE, _POSITIVE = "Cell type gate", "Yes-or-no threshold"
_THRESHOLDS = {_GATE: "gate_threshold", _POSITIVE: "positive_above"}


class ComparePanel(Panel):
    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.result = self.add(Text())
        self.reporter = Choice(self.refresh, "The reporter to plot.")
        self.condition = Choice(self.refresh, "The condition to plot.")
        self.plots = self.add(Plots(bench, self.refresh, self.reporter, self.condition))
        self.plots.canvas.traced.connect(lambda points: guarded(lambda: self._set_threshold(points))())
        self._click_hint = self.hint("Click the histogram to set the threshold for all discs.")
        self.notes, self.tests, self.filters = Text(), Text(), Text()
        self._notes_fold = self.fold("Notes", self.notes)
        self.fold("Before correction, and other tests", self.tests)
        self.fold("Cells left out", self.filters)
        self.form = SettingsForm(bench.session.recipe.comparison, self._apply)
        self.settings = self.fold("Settings", self.form)
        self._wanted = ""

    def refresh(self) -> None:
        session, analysis = self.session, self.session.analysis
        self.form.display(session.recipe.comparison, session.channels)
        self.reporter.setVisible(len(session.roles.reporter) > 1)
        if not analysis or not analysis.roles.reporter:
            reason = "There is no reporter to compare. See Clones." if analysis else self.why_no_results
            for text in (self.result, self.notes, self.tests, self.filters):
                text.withdraw(reason)
            self.plots.withdraw(reason)
            self.condition.setVisible(self.condition.count() > 1)
            self._click_hint.hide()
            self._notes_fold.retitle("Notes")
            return
        self.reporter.offer(analysis.roles.reporter)
        self.condition.offer(list(dict.fromkeys(analysis.conditions_by_disc.values())))
        self.condition.setVisible(self.condition.count() > 1)
        reporter, condition = self.reporter.currentText(), self.condition.currentText()
        between = analysis.conditions[analysis.conditions["reporter"] == reporter].to_dict("records")
        self.result.say(fold_changes(analysis, brief=False), markup=True)
        sentences = paragraphs(describe_conditions(row, analysis.scheme) for row in between)
        self.tests.say(further_tests(analysis, reporter) + sentences, markup=True)
        self.filters.say(filter_counts(analysis, reporter), markup=True)
        self.notes.say(paragraphs(session.notes), markup=True)
        self._notes_fold.retitle(f"Notes ({len(session.notes)})")
        plots = self._plots(analysis, reporter, condition)
        self.plots.choice.offer(list(plots), self._wanted or None)
        self._wanted, self.plots.canvas.is_traceable = "", self.plots.choice.currentText() in _THRESHOLDS
        self._click_hint.setVisible(self.plots.canvas.is_traceable)
        self.plots.offer((analysis, reporter, condition), plots)

    def _plots(self, analysis: MosaicResults, reporter: str, condition: str) -> dict[str, Draw]:
        draw, results = drawing("comparison"), self.session.results
        shared = (analysis.compared, reporter, analysis.scheme)
        plots = {
            "By genotype": draw.draw_superplot(*shared, condition),
            "By age": draw.draw_age_profile(*shared, condition),
            "Across the clone's border": draw.draw_border_profile(*shared, condition),
            "Each disc and condition": draw.draw_effects(*shared),
        }
        if results:
            settings, cells = results.disc.recipe.comparison, results.cells
            if settings.gate:
                levels = cells.get(columns.corrected(settings.gate), cells[settings.gate]).to_numpy(float)
                threshold = self._threshold(analysis, settings.gate, levels, settings.gate_threshold)
                plots[_GATE] = draw.draw_gate(levels, threshold, settings.gate, settings.gate_keeps)
            if reporter in settings.yes_no:
                levels = cells[columns.corrected(reporter)].to_numpy(float)
                plots["Positive cells: border and centre"] = draw.draw_shares(*shared, condition)
                plots[_POSITIVE] = draw.draw_gate(
                    levels, self._threshold(analysis, reporter, levels, settings.positive_above), reporter
                )
        return plots

    def _threshold(
        self, analysis: MosaicResults, channel: str, levels: Floats, stated: float | None
    ) -> float:
        """Return the threshold that the comparison used in the disc on show."""
        assert self.session.disc
        record, used = self.session.disc.record, analysis.compared.thresholds
        found = used.loc[
            (used["disc"] == (record.part_of or record.name)) & (used["channel"] == channel), "threshold"
        ]
        return (
            stated if stated is not None else float(found.iloc[0]) if len(found) else find_threshold(levels)
        )

    def _apply(self, settings: object) -> None:
        before = self.session.recipe.comparison
        self.session.set_recipe(comparison=settings)
        if (gate := self.session.recipe.comparison.gate) and gate != before.gate:
            self._wanted = _GATE

    def _set_threshold(self, points: Floats) -> None:
        level = float(np.format_float_positional(points[-1, 0], 4, fractional=False))
        self._apply(
            self.session.recipe.comparison.replace(**{_THRESHOLDS[self.plots.choice.currentText()]: level})
        )
