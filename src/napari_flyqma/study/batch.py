"""Running a study's pipeline, in parallel where that pays. Each finished image is saved, so it resumes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, TypeAlias

from napari_flyqma.model.errors import InputError
from napari_flyqma.model.parallel import count_workers, one_blas_thread
from napari_flyqma.model.progress import Progress, one_of, silent, within
from napari_flyqma.study import pipeline
from napari_flyqma.study.discs.disc import Disc
from napari_flyqma.study.results.base import Results
from napari_flyqma.study.steps import Pipeline, Step, Unit
from napari_flyqma.study.workers import Pool, cluster, processes, threads

# No result depends on these three. Threads wait for the interpreter's lock; with this many voxels each,
# processes make up for their start.
VOXELS_WORTH_A_PROCESS = 24 * 2**20
# Only images below this size are analysed side by side unasked, so that memory is safe, or in a thread,
# which cannot be stopped.
_SMALL_VOXELS = 32 * 2**20
# For the steps after the pixels, more threads would only wait for the interpreter's lock.
_MOST_THREADS = 3

Job: TypeAlias = tuple[Step[Any, Any], Unit]


def run_pipeline(results: Results, pool: Pool | None = None, *, pixels_only: bool = False) -> None:
    """Compute every step that is not cached. An image that fails is in `results.failures`."""
    stages = _stages(results.steps)
    total, done = sum(step.cost for step in results.steps), 0.0
    with one_blas_thread():
        for stage in stages:
            if pixels_only and stage[0].per != "pixels":
                return
            start, done = done, done + sum(step.cost for step in stage)
            progress = within(results.context.progress, start / total, done / total)
            jobs = _missing(results, stage)
            with nullcontext(pool) if pool else _threads(results, jobs) as workers:
                if workers:
                    _share_out(jobs, workers, progress)
            # What is left had no workers, or failed in one and now meets its error here.
            left = _missing(results, stage)
            for index, (step, unit) in enumerate(left):
                progress(step.task, index / len(left))
                results.compute(step, unit, one_of(progress, index, len(left)))


def choose_pool(
    results: Results, workers: int | None, scheduler: str | None
) -> AbstractContextManager[Pool | None]:
    """Return the workers for a study's new images; None where threads in this process are quicker."""
    if scheduler:
        return cluster(scheduler)
    sizes = [math.prod(disc.record.shape) for disc in results.wanted if not disc.is_analysed]
    small = max(sizes, default=0) <= _SMALL_VOXELS
    count = min(count_workers(workers), len(sizes), sum(sizes) // VOXELS_WORTH_A_PROCESS)
    if count < 2 or not (small or workers):
        return nullcontext()
    return processes(count, this_one_too=small and not results.context.interactive)


def _missing(results: Results, stage: Pipeline) -> list[Job]:
    return [(step, unit) for step in stage for unit in results.missing(step)]


def _stages(steps: Pipeline) -> list[Pipeline]:
    """Group neighbouring steps that do not read one another, and so can run side by side."""
    stages: list[Pipeline] = []
    for step in steps:
        last = stages[-1] if stages else []
        # Which images are in the results is known only once all pixels are read.
        if last and (last[0].per == "pixels") == (step.per == "pixels") and set(last).isdisjoint(step.reads):
            last.append(step)
        else:
            stages.append([step])
    return stages


def _threads(results: Results, jobs: Sequence[Job]) -> AbstractContextManager[Pool | None]:
    """Share out the jobs among threads, unless they gain more by sharing out an image's planes."""
    workers = results.context.workers
    new = [unit.record.shape for step, unit in jobs if step is pipeline.labels and isinstance(unit, Disc)]
    if workers == 1 or len(jobs) < 2:
        return nullcontext()
    if new:
        small = all(t * z < len(new) and t * z * y * x <= _SMALL_VOXELS for t, z, y, x in new)
        return threads(workers) if small else nullcontext()
    # A user who waits must be able to cancel, and a thread cannot be stopped.
    return nullcontext() if results.context.interactive else threads(min(workers, _MOST_THREADS))


def _share_out(jobs: Sequence[Job], pool: Pool, progress: Progress) -> None:
    """Give the pool those jobs whose step leaves its call to a worker."""
    shared = [(step, unit) for step, unit in jobs if step.in_worker]

    def calls() -> Iterator[tuple[Job, Callable[[], Any]]]:
        for step, unit in shared:
            with suppress(InputError):
                call = step.start(unit, silent)
                yield (step, unit), partial(call, workers=1) if step is pipeline.labels else call

    for (step, unit), result in pool.run(
        calls(), lambda done: progress(shared[0][0].task, done / len(shared))
    ):
        step.keep(unit, result)
