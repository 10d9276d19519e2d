"""Computing a whole study, in parallel where that pays. Each finished disc is saved, so a batch resumes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from napari_flyqma.model.blas import reproducibly
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import count_workers
from napari_flyqma.model.progress import Progress, one_of, silent, within
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.analysis import Analysis
from napari_flyqma.study.storage.cache import Cache, Job
from napari_flyqma.study.study import Study
from napari_flyqma.study.workers import Pool, cluster, processes, threads

# Threads wait for the interpreter's lock. With this many voxels each, processes make up for their start.
VOXELS_WORTH_A_PROCESS = 24 * 2**20
# Only images below this size are analysed side by side unasked, so that memory is safe, or in a thread,
# which cannot be stopped.
_SMALL_VOXELS = 32 * 2**20
# A thread for each of a disc's independent steps; more would only wait for the interpreter's lock.
_MOST_THREADS = 3
_READ, _ANNOTATED = 0.75, 0.9


def choose_pool(
    study: Study, workers: int | None, scheduler: str | None, *, interactive: bool = False
) -> AbstractContextManager[Pool | None]:
    """Return the workers for a study's new discs; None where threads in this process are quicker."""
    if scheduler:
        return cluster(scheduler)
    sizes = [math.prod(disc.record.shape) for disc in _unread(study.snapshot())]
    small = max(sizes, default=0) <= _SMALL_VOXELS
    count = min(count_workers(workers), len(sizes), sum(sizes) // VOXELS_WORTH_A_PROCESS)
    if count < 2 or not (small or workers):
        return nullcontext()
    return processes(count, this_one_too=small and not interactive)


def analyse(
    study: Study,
    progress: Progress = silent,
    *,
    workers: int | None = None,
    pool: Pool | None = None,
    interactive: bool = False,
) -> Analysis:
    """Compute every result of a study. A disc that fails is in the analysis's `failures`."""
    comparing = within(progress, _ANNOTATED, 1)
    analysis = study.snapshot(comparing, workers=count_workers(workers), interactive=interactive)
    reproducibly(lambda: _read(analysis, pool, within(progress, 0, _READ)))
    reproducibly(lambda: _compare(analysis, pool, within(progress, _READ, _ANNOTATED)))
    return analysis


def _compare(analysis: Analysis, pool: Pool | None, annotating: Progress) -> None:
    context, replicates = analysis.context, analysis.replicates
    images = [image for replicate in replicates for image in replicate.images]
    jobs: list[Job[Any] | None] = [image.annotation_job for image in images]
    jobs += [*(replicate.tissue_job for replicate in replicates), *(image.graph_job for image in images)]
    with nullcontext(pool) if pool else threads(min(context.workers, _MOST_THREADS)) as executor:
        _run(jobs, context.cache, executor, annotating, "Annotating")
        summaries = [replicate.summary_job for replicate in replicates]
        _run(summaries, context.cache, executor, context.progress, "Comparing")
    _ = analysis.cells, analysis.compared


def _unread(analysis: Analysis) -> list[ImageDisc]:
    return [disc for disc in analysis.wanted if isinstance(disc, ImageDisc) and not disc.is_analysed]


def _read(analysis: Analysis, pool: Pool | None, progress: Progress) -> None:
    """Segment and measure the new discs. Threads share out the discs, or their planes if those are more."""
    discs, workers = _unread(analysis), analysis.context.workers
    shapes = [disc.record.shape for disc in discs]
    if pool:
        _read_side_by_side(discs, pool, progress)
    elif workers > 1 and all(t * z < len(discs) and t * z * y * x <= _SMALL_VOXELS for t, z, y, x in shapes):
        with threads(workers) as own:
            _read_side_by_side(discs, own, progress)
    else:
        for index, disc in enumerate(discs):
            analysis.read(disc, one_of(progress, index, len(discs)))


def _read_side_by_side(discs: Sequence[ImageDisc], pool: Pool, progress: Progress) -> None:
    def calls() -> Iterator[tuple[ImageDisc, Callable[[], Any]]]:
        for disc in discs:
            with suppress(InputError):  # met again, and listed, when the results are gathered
                yield disc, ImageDisc(replace(disc.context, workers=1), disc.id).reading()

    for disc, reading in pool.run(calls(), lambda done: progress("Finding nuclei", done / len(discs))):
        disc.absorb(reading)


def _run(jobs: Sequence[Job[Any] | None], cache: Cache, pool: Pool, progress: Progress, task: str) -> None:
    missing = {job.slot: job for job in jobs if job and cache.find(job.slot) is None}
    calls = ((slot, job.call(silent)) for slot, job in missing.items())
    for slot, value in pool.run(calls, lambda done: progress(task, done / len(missing))):
        cache.put(slot, value)
