"""The foot of the dock: the genotypes' colours, keys and counts, and the nucleus under the mouse."""

from functools import partial

import numpy as np
import pandas as pd
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QGridLayout, QPushButton, QSizePolicy, QVBoxLayout, QWidget

from napari_flyqma.model import columns
from napari_flyqma.model.schemes import UNLABELLED, Scheme
from napari_flyqma.plugin.controller import Controller
from napari_flyqma.plugin.widgets.parts import UPDATING, Text, button
from napari_flyqma.plugin.worker import guarded
from napari_flyqma.study.discs.disc import Cell

_COLUMNS = 3
_SWATCH = 12
_TOOL_HINTS = {
    "click": "Click a nucleus, then press a genotype's number. Shift-drag selects many.",
    "lasso": "Draw around nuclei, then press a genotype's number. Esc ends the lasso.",
    "brush": "Brush over nuclei, then press a genotype's number. Esc ends the brush.",
    "split": "Draw a line across a nucleus, or click it to cut where it is narrowest. Esc ends.",
    "add": "Click where a nucleus is missing. Esc ends.",
    "outline": "Drag around an area. Esc ends.",
    "posterior": "Click anywhere on the posterior side of the furrow.",
}
_NAPARI_TOOL_HINT = "One of napari's tools is in hand. Put it away to click nuclei."


class Legend(QWidget):
    """Each entry is also a button that labels the selected nuclei."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self._state, self._layers = controller.state, controller.layers
        self._scheme: Scheme | None = None
        self.buttons: list[QPushButton] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(4)
        self.readout = Text(role="hint")
        self.readout.setFixedHeight(2 * self.readout.fontMetrics().lineSpacing() + 6)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 4, 0, 0)
        layout.setSpacing(3)
        layout.addLayout(self._grid)
        layout.addWidget(self.readout)
        for signal in (self._layers.mouse.hovered, self._layers.mouse.tool_changed, self._state.selected):
            signal.connect(guarded(self._describe))

    def refresh(self) -> None:
        state, scheme = self._state, self._state.scheme
        if scheme != self._scheme:
            self._build(scheme)
        counts = None
        if state.results and not state.blind:
            cells = state.results.cells
            counts = cells["genotype"].to_numpy()[
                cells["in_region"].to_numpy() & ~cells["excluded"].to_numpy()
            ]
        for genotype, widget in enumerate(self.buttons):
            count = "" if counts is None else f" ({np.count_nonzero(counts == genotype):,})"
            widget.setText(f"{genotype}  {scheme.label(genotype)}{count}".replace("&", "&&"))
        self._describe()

    def _build(self, scheme: Scheme) -> None:
        for widget in self.buttons:
            widget.hide()
            widget.deleteLater()
        self._scheme, self.buttons = scheme, []
        for genotype in scheme.genotypes:
            tip = f"Label the selected nuclei {scheme.label(genotype)}. The count is of this disc's region."
            widget, swatch = (
                button("", partial(self._layers.curator.label, genotype), tip),
                QPixmap(_SWATCH, _SWATCH),
            )
            swatch.fill(QColor(scheme.color(genotype)))
            widget.setIcon(QIcon(swatch))
            widget.setObjectName("legend")
            widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            self._grid.addWidget(widget, *divmod(genotype, _COLUMNS))
            self.buttons.append(widget)

    def _describe(self) -> None:
        mouse, selection = self._layers.mouse, self._state.selection
        cell = mouse.cell or (next(iter(selection)) if len(selection) == 1 else None)
        cell = None if mouse.tool in ("outline", "posterior") else cell
        self.readout.setWordWrap(not cell)  # or a long first line would push out the levels
        if cell:
            self.readout.setText(self._describe_cell(cell))
        elif not mouse.is_in_hand:
            self.readout.setText(_NAPARI_TOOL_HINT)
        elif selection and mouse.tool in ("click", "lasso", "brush"):
            self.readout.setText(
                f"{len(selection):,} nuclei are selected. Press a genotype's number, or Esc."
            )
        else:
            self.readout.setText(_TOOL_HINTS[mouse.tool])

    def _describe_cell(self, cell: Cell) -> str:
        state, scheme, results = self._state, self._state.scheme, self._state.results
        mark = state.disc and state.disc.marked.get(cell)
        facts = [f"{scheme.label(mark.genotype)} by you"] if mark and mark.genotype is not None else []
        facts += ["excluded"] if mark and mark.excluded else []
        if state.is_movie and state.last_cells is not None:
            return self._describe_detection(cell, state.last_cells, facts)
        if not results or (at := results.disc.rows([cell])[0]) < 0:
            title = ": ".join(filter(None, [f"Nucleus {cell[1]}", ", ".join(facts)]))
            return f"{title}\n{UPDATING if state.is_updating else ''}"
        values, roles = results.cells.iloc[at], results.disc.roles
        names = [*roles.marker, *filter(None, [roles.nuclear])]
        if not state.blind:
            sure = f" ({values['confidence']:.0%} sure)" if pd.notna(values["confidence"]) else ""
            facts.append(f"{'automatic ' * bool(facts)}{scheme.label(values['genotype_auto'])}{sure}")
            facts += ["outside the region"] * (not values["in_region"])
            names = [*roles.marker, *roles.reporter, *names]
        levels = [f"{name} {_level(values[name])}" for name in dict.fromkeys(names)]
        for at, name in enumerate(dict.fromkeys(names)):
            if name in roles.reporter and (corrected := values[columns.corrected(name)]) != values[name]:
                levels[at] += f" (corrected {_level(corrected)})"
        return f"Nucleus {cell[1]}: {', '.join(facts) or 'not labelled'}\n{' · '.join(levels)}"

    def _describe_detection(self, cell: Cell, cells: pd.DataFrame, facts: list[str]) -> str:
        state = self._state
        found = cells[(cells["t"] == cell[0]) & (cells["label"] == cell[1])].to_dict("records")
        place = "In no track."
        for row in found:
            if row["track"] > 0:
                place = f"Track {row['track']}, of lineage {row['lineage']}."
            if not (facts or state.blind or row["genotype_auto"] == UNLABELLED):
                facts = [state.scheme.label(row["genotype_auto"])]
        title = ": ".join(filter(None, [f"Nucleus {cell[1]} of frame {cell[0]}", ", ".join(facts)]))
        return f"{title}\n{UPDATING if state.is_updating else place}"


def _level(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
