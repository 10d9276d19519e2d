"""The Simulate panel: a disc made from the simulator's settings."""

from typing import Any

from napari_flyqma.plugin.widgets.form import SettingsForm
from napari_flyqma.plugin.widgets.panel import Panel
from napari_flyqma.plugin.widgets.parts import button
from napari_flyqma.plugin.workbench import Workbench
from napari_flyqma.plugin.worker import Job
from napari_flyqma.simulation.settings import DiscSettings


class SimulatePanel(Panel):
    is_blind_safe = True

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self.hint(
            "Make a disc with a known effect and bleedthrough, then press Analyse to see what is found."
        )
        self.make = self.add(button("Simulate a disc", self._simulate))
        self.form = self.add(SettingsForm(DiscSettings(effect=2), lambda _: None))

    def _simulate(self) -> None:
        settings = self.form.settings
        assert isinstance(settings, DiscSettings)

        def work(job: Job) -> Any:
            from napari_flyqma.plugin.layers.channels import channel_layers
            from napari_flyqma.plugin.samples import simulate

            return channel_layers(simulate(settings, f"simulated disc {settings.seed}", job))

        self.bench.arrivals.open(work, "Simulating")
