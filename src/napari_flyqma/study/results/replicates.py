"""A biological disc: the unit of the statistics, seen in one image or several."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import pandas as pd

from napari_flyqma import clones
from napari_flyqma.study.once import once
from napari_flyqma.study.results.disc_results import DiscResults
from napari_flyqma.study.results.summaries import Summary, join_images, summarise
from napari_flyqma.study.storage.cache import Job, Slot
from napari_flyqma.study.storage.store import digest


@dataclass(frozen=True)
class Replicate:
    name: str
    images: Sequence[DiscResults]

    @property
    def condition(self) -> str:
        return self.images[0].disc.record.condition or ""

    @once
    def cells(self) -> pd.DataFrame:
        return join_images([image.cells for image in self.images])

    @property
    def tissue_job(self) -> Job[clones.Tissue]:
        discs = [image.disc for image in self.images]
        return Job(
            Slot(f"{discs[0].id}/tissue", digest([disc.measured_key for disc in discs])),
            lambda _: partial(clones.tessellate, join_images([disc.measured for disc in discs])),
        )

    @once
    def summary_job(self) -> Job[Summary]:
        first = self.images[0].disc
        key = digest([image.key for image in self.images], first.recipe.comparison)
        return Job(
            Slot(f"{first.id}/summary", key),
            lambda _: partial(
                summarise,
                self.cells,
                self.tissue,
                first.channels,
                first.roles,
                first.recipe,
                self.name,
                first.context.workers_a_disc,
            ),
        )

    @property
    def tissue(self) -> clones.Tissue:
        return self.images[0].disc.context.run(self.tissue_job)

    @property
    def summary(self) -> Summary:
        first = self.images[0].disc
        with first.named_errors():
            return first.context.run(self.summary_job)
