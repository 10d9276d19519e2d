"""The paper's benchmark: cultures with clones of many sizes, annotated at many levels of marker noise."""

import math
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
import pandas as pd

from napari_flyqma.annotation import AnnotationSettings, annotate
from napari_flyqma.clones import find_clones
from napari_flyqma.evaluation.annotation import score_labels
from napari_flyqma.evaluation.settings import BenchmarkSettings
from napari_flyqma.model.errors import MissingExtraError
from napari_flyqma.simulation.growth import add_fluorescence, grow_culture
from napari_flyqma.simulation.settings import CultureSettings

#: The generations that recombination lasts. The grid uses the last, as the paper does; S6E Fig has all.
DURATIONS = (1, 2, 3, 4)
METRICS = ["error", "balanced_error", "accuracy", "confidence"]


@dataclass(frozen=True)
class Job:
    """One culture, and all that is done with it. Its result depends on these fields alone."""

    start: float
    replicate: int
    ambiguities: tuple[float, ...]
    methods: tuple[str, ...]
    cells: int
    seed: int


def plan_jobs(settings: BenchmarkSettings) -> list[Job]:
    """List the grid's jobs, a replicate at a time, so that more replicates only add jobs."""
    installed = ("field", "paper", "marginal") if find_spec("infomap") else ("field", "marginal")
    if not set(settings.methods) <= set(installed):
        raise MissingExtraError("The paper's annotation method", "paper")
    methods = tuple(method for method in installed if method in (settings.methods or installed))
    # The last window of recombination closes as growth stops.
    starts = np.linspace(0, math.log2(settings.cells) - DURATIONS[-1], settings.clone_sizes).round(3)
    ambiguities = np.linspace(0, settings.most_ambiguity, settings.ambiguities + 1)[1:].round(6).tolist()
    return [
        Job(start, replicate, tuple(ambiguities), methods, settings.cells, settings.seed)
        for replicate in range(settings.replicates)
        for start in starts.tolist()
    ]


def run_job(job: Job) -> pd.DataFrame:
    """Grow and annotate a culture.

    Returns a row for each ambiguity and method, with `start replicate duration clone_size` and the `METRICS`;
    and a row with no method for each shorter duration.
    """
    seeds = (
        np.random.SeedSequence([job.seed, job.replicate, round(1000 * job.start)]).generate_state(2).tolist()
    )
    rows: list[dict[str, object]] = []
    for duration in DURATIONS:
        culture = grow_culture(
            CultureSettings(
                cells=job.cells, recombination_start=job.start, recombination_duration=duration, seed=seeds[0]
            )
        )
        size = len(culture) / find_clones(culture)["clone"].nunique()
        rows.append(
            {"start": job.start, "replicate": job.replicate, "duration": duration, "clone_size": size}
        )
    grown = rows.pop()
    for number, ambiguity in enumerate(job.ambiguities):
        cells = add_fluorescence(culture, ambiguity, seeds[1] + number)
        for method in job.methods:
            found = annotate(cells, ["marker"], AnnotationSettings.parse({"method": method}))
            score = score_labels(found.genotype, culture["genotype"].to_numpy(), confidence=found.confidence)
            metrics = {name: score.metrics[name] for name in METRICS}
            rows.append(grown | {"ambiguity": ambiguity, "method": method} | metrics)
    return pd.DataFrame(rows)


def summarise_scores(runs: pd.DataFrame) -> pd.DataFrame:
    """Average `run_job`'s rows: a row a method, start and ambiguity, with `clone_size` and the `METRICS`."""
    groups = runs.groupby(["method", "start", "ambiguity"])
    return groups[["clone_size", *METRICS]].mean().assign(replicates=groups.size()).reset_index()


def summarise_clone_sizes(runs: pd.DataFrame) -> pd.DataFrame:
    """Average `run_job`'s rows: a row a duration and start, with `clone_size` and its `standard_error`."""
    cultures = runs.drop_duplicates(["duration", "start", "replicate"]).groupby(["duration", "start"])
    return cultures["clone_size"].agg(clone_size="mean", standard_error="sem").reset_index()
