"""`flyqma demo` and `open`"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from napari_flyqma.cli.console import progress_bar, show_notes
from napari_flyqma.cli.run import show_outcome
from napari_flyqma.model.errors import FlyqmaError, InputError, MissingExtraError


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the demo goes.")] = Path("flyqma-demo"),
    window: Annotated[bool, typer.Option(help="Open the result in napari.")] = True,
) -> None:
    """Simulate a small experiment, analyse it, and open it in napari."""
    with progress_bar() as progress:
        from napari_flyqma.api.runs import DISCS, EFFECT, run_demo

        outcome = run_demo(out, progress)
    typer.echo(
        f"Simulated {DISCS} eye discs whose reporter is truly {EFFECT:g} times as high in +/+ as in −/−."
    )
    show_outcome(outcome, out, report=True)
    if window and (obstacle := viewer_obstacle()):
        show_notes([str(obstacle)])
    elif window:
        open_viewer(out)


def open_viewer(
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="An image, a table or a study.")
    ] = None,
) -> None:
    """Start napari with the plugin docked."""
    if path and not path.exists():
        raise InputError(f"{path}: there is no such file or folder.")
    if obstacle := viewer_obstacle():
        raise obstacle
    from napari_flyqma.plugin.launch import launch

    launch(path)


def viewer_obstacle() -> FlyqmaError | None:
    """Tell why napari cannot start here. Qt would abort the process, and not raise."""
    if not find_spec("napari") or not (find_spec("PyQt6") or find_spec("PySide6") or find_spec("PyQt5")):
        return MissingExtraError("The viewer", "viewer")
    if sys.platform not in ("win32", "darwin") and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        return FlyqmaError("There is no display, so napari cannot start.")
    return None
