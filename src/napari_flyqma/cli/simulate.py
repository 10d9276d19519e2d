"""`flyqma simulate` and `benchmark`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from napari_flyqma.cli.console import progress_bar
from napari_flyqma.cli.options import Workers, given, with_settings
from napari_flyqma.evaluation.settings import BenchmarkSettings
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import one_of
from napari_flyqma.model.settings import Settings
from napari_flyqma.simulation.settings import CultureSettings, DiscSettings, MovieSettings


class Kind(StrEnum):
    CULTURE = "culture"
    DISC = "disc"
    MOVIE = "movie"


_SETTINGS: dict[Kind, type[Settings]] = {
    Kind.CULTURE: CultureSettings,
    Kind.DISC: DiscSettings,
    Kind.MOVIE: MovieSettings,
}


def _fields() -> dict[str, FieldInfo]:
    """Gather the settings of all kinds. Where their defaults differ, the help gives each."""
    fields = {}
    for name in dict.fromkeys(name for each in _SETTINGS.values() for name in each.model_fields):
        own = {kind: each.model_fields[name] for kind, each in _SETTINGS.items() if name in each.model_fields}
        fields[name] = field = next(iter(own.values()))
        if any(other.default != field.default for other in own.values()):
            defaults = ", ".join(f"{other.default} for a {kind}" for kind, other in own.items())
            described = f"{field.description}  [default: {defaults}]"
            fields[name] = FieldInfo(annotation=field.annotation, default=None, description=described)
    return fields


@with_settings(_fields())
def simulate(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    kind: Annotated[list[Kind] | None, typer.Option(help="What to simulate; one of each by default.")] = None,
    count: Annotated[
        int, typer.Option(min=1, help="How many of each, with seeds that follow one another.")
    ] = 1,
    **settings: Any,
) -> None:
    """Simulate mosaics, each with its truth. A setting applies to every kind that has it."""
    values, kinds = given(settings), kind or list(Kind)
    if unused := [name for name in values if not any(name in _SETTINGS[each].model_fields for each in kinds)]:
        raise InputError(f"--{unused[0].replace('_', '-')} is no setting of a {' or '.join(kinds)}.")
    jobs = []
    for each in kinds:
        chosen = _SETTINGS[each].parse({k: v for k, v in values.items() if k in _SETTINGS[each].model_fields})
        jobs += [
            (f"{each}{index + 1}", chosen.replace(seed=dict(chosen)["seed"] + index))
            for index in range(count)
        ]
    with progress_bar() as progress:
        from napari_flyqma.api.simulations import write_simulation

        paths = [
            write_simulation(out, name, chosen, one_of(progress, index, len(jobs)))
            for index, (name, chosen) in enumerate(jobs)
        ]
    typer.echo("\n".join(f"Wrote {path}" for path in paths))


@with_settings(BenchmarkSettings.model_fields)
def benchmark(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to. Running again resumes.")],
    workers: Workers = None,
    **settings: Any,
) -> None:
    """Score each annotation method on the paper's grid of clone size by ambiguity."""
    chosen = BenchmarkSettings.parse(given(settings))
    with progress_bar() as progress:
        from napari_flyqma.model.parallel import count_workers
        from napari_flyqma.study.benchmark import run_benchmark

        result = run_benchmark(out, chosen, workers=count_workers(workers), progress=progress)
    for method, error in result.scores.groupby("method", sort=False)["error"].mean().items():
        typer.echo(f"{method:<10}mean error {error:.3f}")
    typer.echo(f"The scores and figures are in {out}")
