"""What commands show: progress on standard error, results on standard output."""

import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from napari_flyqma.model.notes import Note
from napari_flyqma.model.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

    from napari_flyqma.io.experiment import Image
    from napari_flyqma.model.schemes import Scheme

SOME_FAILED = 1


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a bar at once, before the slow imports; none if standard error is no terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    console.quiet = not console.is_terminal
    name = progress.TextColumn("{task.description}", markup=False)
    columns = (progress.SpinnerColumn(), name, progress.BarColumn(), progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda name, fraction: bar.update(task, description=name, completed=fraction)


def show_notes(notes: Iterable[Note | str]) -> None:
    for note in notes:
        typer.echo(textwrap.fill(f"Note: {note}", 100, subsequent_indent="      "))


def show_images(images: "Sequence[Image]", most: int) -> None:
    """Print an experiment's table, or its two ends if it is long."""
    from napari_flyqma.io.experiment import list_images

    table = list_images(images)
    shown = table.loc[:, (table != "").any()]
    typer.echo(shown.to_string(index=False, max_rows=most))
    counts = f"Images: {len(table):,}. Discs (animals): {table['disc'].nunique():,}."
    typer.echo(f"{counts} Conditions: {table['condition'].nunique():,}.")


def show_comparison(table: "pd.DataFrame", scheme: "Scheme | None") -> None:
    """Print each fold change with its interval and p, or the reason why there is none."""
    from napari_flyqma.report.wording import describe_row

    for _, row in table.iterrows():
        typer.echo(describe_row(row, scheme))


def exit_on_failures(failures: Collection[str]) -> None:
    """List what is missing from a batch's results, and end with a status that says so."""
    for failure in failures:
        typer.echo(f"Failed: {failure}", err=True)
    if failures:
        raise typer.Exit(SOME_FAILED)
