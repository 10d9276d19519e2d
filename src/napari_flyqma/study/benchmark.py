"""Run the benchmark grid into a folder, in parallel; a run that was stopped goes on where it was."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from napari_flyqma.evaluation.grid import Job, plan_jobs, run_job, summarise_clone_sizes, summarise_scores
from napari_flyqma.evaluation.settings import BenchmarkSettings
from napari_flyqma.io.export import write_table
from napari_flyqma.io.files import AnyPath, reading, replacing, write_toml
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.study.storage.store import digest
from napari_flyqma.study.workers import processes

_TASK = "Annotating simulated cultures"
_JOBS = "benchmark-jobs"
_OUTPUTS = ("benchmark.csv", "replicates.csv", "clone_sizes.csv", "benchmark.toml", "figures")


@dataclass(frozen=True, eq=False)
class Benchmark:
    """The tables of `evaluation.grid` (means, clone sizes and single replicates) and the figures' files."""

    scores: pd.DataFrame
    clone_sizes: pd.DataFrame
    replicates: pd.DataFrame
    figures: tuple[Path, ...]


def run_benchmark(
    out: AnyPath, settings: BenchmarkSettings | None = None, *, workers: int = 1, progress: Progress = silent
) -> Benchmark:
    """Score the annotation methods on the grid, and write the tables and figures to `out`.

    Each culture's result is saved as it comes, and used by any later run that needs it. `workers` is the
    number of processes; with 0 the work stays in this one. The result is the same for any number.
    """
    settings, folder = settings or BenchmarkSettings(), Path(out).expanduser()
    jobs = {
        folder / _JOBS / f"{digest(version('napari-flyqma'), job)}.csv": job for job in plan_jobs(settings)
    }
    if not (folder / _JOBS).is_dir() and (taken := [name for name in _OUTPUTS if (folder / name).exists()]):
        raise InputError(f"{folder} holds other work, and its {taken[0]} would be overwritten.")
    _run_missing(jobs, workers, progress)
    runs = pd.concat([_read(path) for path in jobs], ignore_index=True)
    scores = summarise_scores(runs)
    sizes = summarise_clone_sizes(runs)
    replicates = runs.dropna(subset="method")
    for name, table in zip(_OUTPUTS, (scores, replicates, sizes), strict=False):
        write_table(folder / name, table)
    write_toml(folder / "benchmark.toml", settings.model_dump(mode="json"))
    return Benchmark(scores, sizes, replicates, _save_figures(folder / "figures", scores, sizes, progress))


def _run_missing(jobs: dict[Path, Job], workers: int, progress: Progress) -> None:
    missing = {path: job for path, job in jobs.items() if not path.exists()}

    def report() -> None:
        progress(_TASK, 1 - len(missing) / len(jobs))

    def save(path: Path, result: pd.DataFrame) -> None:
        with replacing(path) as temporary:
            result.to_csv(temporary, index=False)
        del missing[path]
        report()

    report()
    if workers and missing:
        calls = [(path, partial(run_job, job)) for path, job in missing.items()]
        with processes(min(workers, len(missing))) as pool:
            for path, result in pool.run(calls, lambda _: report()):
                save(path, result)
    # A job that failed in a worker is still missing, and raises its error here.
    for path, job in list(missing.items()):
        save(path, run_job(job))


def _read(path: Path) -> pd.DataFrame:
    with reading(path):
        return pd.read_csv(path)


def _save_figures(
    folder: Path, scores: pd.DataFrame, sizes: pd.DataFrame, progress: Progress
) -> tuple[Path, ...]:
    from napari_flyqma.plots.benchmark import benchmark_figures
    from napari_flyqma.plots.export import save_figure

    figures = benchmark_figures(scores, sizes)
    paths = []
    for name, draw in figures.items():
        progress("Drawing the figures", 1.0)
        for kind in ("png", "svg"):
            paths.append(folder / f"{name}.{kind}")
            save_figure(paths[-1], draw)
    return tuple(paths)
