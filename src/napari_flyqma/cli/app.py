"""The commands, and how their errors reach the user."""

import io
import sys

import typer

from napari_flyqma import __version__
from napari_flyqma.cli import run, simulate, tables, track
from napari_flyqma.model.errors import FlyqmaError, OutOfMemoryError

WRONG_INPUT = 2

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(run.demo)
app.command("open")(run.open_viewer)
app.command()(tables.info)
app.command()(run.run)
app.command()(run.export)
app.command()(tables.segment)
app.command()(tables.annotate)
app.command()(tables.compare)
app.command()(simulate.simulate)
app.command()(simulate.benchmark)
app.command()(track.track)
app.command()(tables.score)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"napari-flyqma {__version__}")
        raise typer.Exit


@app.callback()
def _flyqma(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Quantitative mosaic analysis: from a microscope file to a figure and a p value."""


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):  # a Windows pipe cannot encode −/− or µm
        if isinstance(stream, io.TextIOWrapper):  # not in a notebook
            stream.reconfigure(errors="replace")
    try:
        app(arguments, prog_name="flyqma")
    except (FlyqmaError, OSError, MemoryError) as error:
        cause = error if isinstance(error, FlyqmaError | OSError) else OutOfMemoryError()
        typer.echo(f"Error: {cause}", err=True)
        sys.exit(WRONG_INPUT)
