"""Computing a whole study, in parallel where that pays. Each finished disc is saved, so a batch resumes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from typing import Any

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import count_workers
from napari_flyqma.model.progress import Progress, silent, within
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.results.analysis import Analysis
from napari_flyqma.study.storage.cache import Job
from napari_flyqma.study.study import Study
from napari_flyqma.study.workers import Pool, cluster, processes, threads

# Starting a process takes as long as segmenting about this many voxels.
_VOXELS_WORTH_A_PROCESS = 16 * 2**20
# Unasked, only images below this size are analysed side by side, so that memory is safe.
_MOST_VOXELS_SIDE_BY_SIDE = 32 * 2**20
_READING_SHARE = 0.75


def choose_pool(
    study: Study, workers: int | None, scheduler: str | None
) -> AbstractContextManager[Pool | None]:
    """Return the workers for a study's new discs; None where threads in this process are quicker."""
    if scheduler:
        return cluster(scheduler)
    sizes = [math.prod(disc.record.shape) for disc in _unread(study.snapshot())]
    count = min(count_workers(workers), len(sizes))
    if workers is None:
        count = min(count, sum(sizes) // _VOXELS_WORTH_A_PROCESS)
        count = count if max(sizes, default=0) <= _MOST_VOXELS_SIDE_BY_SIDE else 1
    return processes(count) if count > 1 else nullcontext()


def analyse(
    study: Study,
    progress: Progress = silent,
    *,
    workers: int | None = None,
    pool: Pool | None = None,
    interactive: bool = False,
) -> Analysis:
    """Compute every result of a study. A disc that fails is in the analysis's `failures`."""
    span = [0.0, _READING_SHARE]
    analysis = study.snapshot(
        lambda task, fraction: within(progress, *span)(task, fraction),
        workers=count_workers(workers),
        interactive=interactive,
    )
    unread = _unread(analysis)
    if pool:
        _read_in_pool(unread, pool, analysis.context.progress)
    else:
        for index, disc in enumerate(unread):
            span[:] = (_READING_SHARE * step / len(unread) for step in (index, index + 1))
            analysis.read(disc)
    span[:] = _READING_SHARE, 0.9
    replicates = analysis.replicates
    # A thread for each of a disc's independent steps; more would only wait for the interpreter's lock.
    with nullcontext(pool) if pool else threads(min(analysis.context.workers, 3)) as executor:
        images = [image for replicate in replicates for image in replicate.images]
        jobs: list[Job[Any] | None] = [image.annotation_job for image in images]
        jobs += [*(replicate.tissue_job for replicate in replicates), *(image.graph_job for image in images)]
        _run_in_pool(jobs, analysis, executor, "Annotating")
        _ = analysis.cells
        span[:] = 0.9, 1.0
        _run_in_pool([replicate.summary_job for replicate in replicates], analysis, executor, "Comparing")
    _ = analysis.compared
    return analysis


def _unread(analysis: Analysis) -> list[ImageDisc]:
    return [disc for disc in analysis.wanted if isinstance(disc, ImageDisc) and not disc.is_analysed]


def _read_in_pool(discs: Sequence[ImageDisc], pool: Pool, progress: Progress) -> None:
    def calls() -> Iterator[tuple[ImageDisc, Callable[[], Any]]]:
        for disc in discs:
            with suppress(InputError):  # met again, and listed, when the results are gathered
                yield disc, ImageDisc(replace(disc.context, workers=1), disc.id).reading()

    for disc, reading in pool.run(calls(), lambda done: progress("Finding nuclei", done / len(discs))):
        disc.absorb(reading)


def _run_in_pool(jobs: Sequence[Job[Any] | None], analysis: Analysis, pool: Pool, task: str) -> None:
    cache = analysis.context.cache
    missing = {job.slot: job for job in jobs if job and cache.find(job.slot) is None}
    calls = ((slot, job.call(silent)) for slot, job in missing.items())
    for slot, value in pool.run(calls, lambda done: analysis.context.progress(task, done / len(missing))):
        cache.put(slot, value)
