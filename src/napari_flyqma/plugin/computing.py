"""What a worker computes for the viewer, in the order in which it can be shown."""

from collections.abc import Callable
from dataclasses import dataclass

from napari_flyqma.evaluation.annotation import score_agreement
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import count_workers
from napari_flyqma.plugin.layers.channels import warm_up
from napari_flyqma.plugin.worker import Job
from napari_flyqma.study import exports
from napari_flyqma.study.discs.disc import Disc, Grid
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.mosaic import MosaicResults
from napari_flyqma.study.results.quality import flag_discs
from napari_flyqma.study.storage.labels import StoredLabels
from napari_flyqma.study.study import AnyResults, Study
from napari_flyqma.study.viewing.starting import open_disc


@dataclass(eq=False)
class Outlines:
    """A disc's nuclei as one (T, Z, Y, X) array, which the Nuclei layer keeps equal to `stored`."""

    key: tuple[object, ...]
    stored: StoredLabels
    array: Integers
    grid: Grid


def outlines_key(disc: Disc) -> tuple[object, ...] | None:
    """Name a disc's segmentation, whatever its edits; None if it has none."""
    if not disc.is_analysed:
        return None
    return disc.id, disc.nuclei[0] if isinstance(disc, ImageDisc) else disc.record.table


def snapshot(study: Study, job: Job) -> AnyResults:
    return study.snapshot(job, workers=count_workers(None), segment_new=False, interactive=True)


def compute(
    study: Study,
    name: str,
    job: Job,
    show: Callable[..., None],
    *,
    segment: bool,
    has_image: bool,
    has_outlines: bool,
) -> None:
    """Compute one disc's results and then the study's, and hand each to `show` as `Session` names it."""
    analysis = snapshot(study, job)
    disc = analysis.disc(name)

    def post(**results: object) -> None:
        job.post(show, analysis.revision, results)
        job(job.task, job.fraction)

    if problem := disc.problem:
        post(problem=problem)
    elif isinstance(disc, ImageDisc) and not has_image:
        post(image=warm_up(open_disc(disc)))
    if (segment or disc.is_analysed) and not has_outlines:
        labels = disc.labels
        post(outlines=Outlines(outlines_key(disc) or (), labels, labels.read(), disc.grid))
    post(states={key: other.state for key, other in analysis.discs.items()})
    if disc.is_analysed:
        _ = disc.measured
    if not isinstance(analysis, MosaicResults) or not (disc.roles.marker or disc.record.given_genotypes):
        return
    if disc.is_analysed and not disc.record.control:
        job("Annotating", 0.8)
        results = analysis.image(name)
        post(last_cells=results.cells, results=results)
        if disc.marked:
            post(agreement=score_agreement(results.cells))
    if any(not other.record.control for other in analysis.wanted):
        job("Comparing", 0.9)
        _ = analysis.comparison, analysis.conditions, analysis.bleedthrough
        flags = [f"{name}: {flag.text}" for name, flags in flag_discs(analysis).items() for flag in flags]
        post(analysis=analysis, notes=[*analysis.failures.values(), *map(str, analysis.notes)], flags=flags)


def export_tables(study: Study, job: Job) -> None:
    """Write the study's tables if they are missing or outdated, and there are any to write."""
    folder = study.folder
    if study.history.is_writer and (
        exports.has_outdated_tables(folder) or not (folder / "cells.csv").exists()
    ):
        try:
            study.export(snapshot(study, job))
        except InputError:
            return  # the panels say what keeps it from having results
