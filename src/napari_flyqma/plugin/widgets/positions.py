"""Asking for the position columns of chosen files, where those are in doubt."""

from collections.abc import Callable, Sequence
from pathlib import Path

from qtpy.QtCore import QTimer

from napari_flyqma.plugin.messages import guarded
from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.widgets import dialogs
from napari_flyqma.study.viewing.positions import doubtful_tables

Positions = dict[Path, tuple[str, str]]


def settle_positions(session: Session, paths: Sequence[Path], then: Callable[[Positions], object]) -> None:
    """Call `then` with the x and y that the user names for each table in doubt, unless they cancel."""

    def ask(groups: dict[tuple[str, ...], list[Path]]) -> None:
        chosen: Positions = {}
        for columns, files in groups.items():
            title = files[0].name + " and the tables like it" * (len(files) > 1)
            if not (answer := dialogs.ask_positions(title, columns)):
                return
            chosen |= dict.fromkeys(files, answer)
        then(chosen)

    def done(groups: dict[tuple[str, ...], list[Path]]) -> None:
        # Within a turn, the dialog would hold up all the others.
        QTimer.singleShot(0, guarded(lambda: ask(groups)))

    session.worker.start("files", lambda _: doubtful_tables(paths), done, title="Reading")
