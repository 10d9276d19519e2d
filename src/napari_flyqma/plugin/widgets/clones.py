"""The Clones panel: sizes, shapes and coverage."""

from typing import Any

import pandas as pd

from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import Choice, Listing, Text, paragraphs, table
from napari_flyqma.plugin.widgets.plot import Plots, drawing
from napari_flyqma.plugin.worker import guarded
from napari_flyqma.report.wording import describe_conditions, percent, ratio
from napari_flyqma.study.results.mosaic import MosaicResults
from napari_flyqma.study.viewing.curation import as_cells

_MOST_LISTED = 50
_NOT_MEASURES = ("disc", "condition", "clone", "genotype", "cells", "t", "z", "y", "x")


class ClonesPanel(Panel):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.summary = self.add(Text())
        self.genotype = Choice(self.refresh, "The genotype to compare between conditions.")
        self.plots = self.add(Plots(controller, self.refresh, self.genotype))
        self.conditions = self.add(Text())
        self.list = Listing(["Largest clones of this disc", "Cells", "Area"])
        self.list.cellClicked.connect(guarded(self._choose))
        self.measures = Text("Click a clone to see it and its measures.")
        self.listed = self.fold("Each clone", self.list, self.measures)
        self._clones: list[dict[str, Any]] = []
        self._shown: MosaicResults | None = None

    def refresh(self) -> None:
        analysis, disc = self.state.analysis, self.state.disc
        if not (analysis and disc):
            for text in (self.summary, self.conditions, self.measures):
                text.withdraw(self.why_no_results if text is self.summary else "")
            self.plots.withdraw(self.why_no_results)
            self.list.display([])
            self.genotype.hide()
            return
        clones, coverage, scheme = analysis.clones, analysis.coverage, analysis.scheme
        self.summary.say(_summarise(analysis), markup=True)
        draw, conditions = drawing("clones"), analysis.conditions_by_disc
        plots = {
            "Clone sizes": draw.draw_clone_sizes(clones, scheme),
            "Coverage by disc": draw.draw_coverage(coverage, scheme),
        }
        usual = scheme.names[scheme.name == "binary"]
        self.genotype.offer(scheme.names, None if self.genotype.currentText() in scheme.names else usual)
        genotype = self.genotype.currentIndex()
        if several := len(set(conditions.values())) > 1:
            between = {
                f"{measure.capitalize()} by condition": draw.draw_conditions(
                    clones,
                    coverage,
                    conditions,
                    scheme,
                    measure,
                    genotype,
                    self.state.recipe.comparison.control_condition,
                )
                for measure in ("coverage", "clone size")
            }
            plots = between | plots
        self.genotype.setVisible(several)
        self.plots.offer((analysis, genotype), plots)
        rows = analysis.conditions[
            (analysis.conditions["genotype"] == genotype) & analysis.conditions["genotype_b"].isna()
        ]
        self.conditions.say(
            paragraphs(describe_conditions(row, scheme) for row in rows.to_dict("records")), markup=True
        )
        own = clones[clones["disc"] == (disc.record.part_of or disc.name)]
        self._clones = own.nlargest(_MOST_LISTED, "cells").to_dict("records")
        self.list.display(
            [
                (f"{c['clone']}   {scheme.label(c['genotype'])}", f"{c['cells']:,}", f"{c['area']:,.0f}")
                for c in self._clones
            ]
        )
        if analysis is not self._shown:
            self._shown = analysis
            self.measures.say("Click a clone to see it and its measures.")

    def _choose(self) -> None:
        analysis, disc = self.state.analysis, self.state.disc
        if not (analysis and disc):
            return
        clone = self._clones[self.list.currentRow()]
        lines = [
            (name.replace("_", " "), _write(value))
            for name, value in clone.items()
            if name not in _NOT_MEASURES
        ]
        self.measures.say(table([f"Clone {clone['clone']}", ""], lines), markup=True)
        # A disc of several images numbers its clones and frames on through them.
        joined = next(replicate.cells for replicate in analysis.replicates if replicate.name == clone["disc"])
        chosen = (joined.loc[joined["image"] == disc.name, "clone"] == clone["clone"]).to_numpy()
        cells = as_cells(analysis.image(disc.name).cells[chosen])
        self.state.select(cells)
        if cells:
            self.controller.layers.centre_on(cells[len(cells) // 2], zoom=False)


def _summarise(analysis: MosaicResults) -> str:
    conditions, lines = analysis.conditions_by_disc, []
    sizes = analysis.clones.groupby([analysis.clones["disc"].map(conditions), "genotype"])["cells"].median()
    groups = analysis.coverage.groupby([analysis.coverage["disc"].map(conditions), "genotype"], sort=False)
    for (condition, genotype), rows in groups:
        size = sizes.get((condition, genotype))
        name = f"{condition} {analysis.scheme.label(genotype)}".strip()
        lines.append(
            (
                name,
                f"{rows['clones'].sum():,}",
                "–" if size is None else f"{size:g}",
                percent(rows["coverage"].mean()),
            )
        )
    discs = len(conditions)
    return table([f"{discs} disc{'s' * (discs > 1)}", "clones", "median cells", "coverage"], lines)


def _write(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if pd.isna(value) else ratio(value) if isinstance(value, float) else str(value)
