"""Importing the libraries while the user looks for a file, and sparing them Python's garbage collection.

A full collection stops the window while it goes through every object, and napari asks for one whenever a
layer is removed. Most objects belong to modules, and never die. `gc.freeze` exempts all that is alive, so it
is called only while nothing is open: a frozen layer would never be freed.
"""

import gc
from collections.abc import Callable
from importlib import import_module
from typing import Any

from napari.layers import Shapes
from qtpy.QtCore import QObject

from napari_flyqma.plugin.session import Session
from napari_flyqma.plugin.worker import Job, make_timer

# Milliseconds, in which the dock comes up undisturbed.
_AFTER = 500
_LANE = "preloading"
# What the way from a file to a plot needs, in that order.
_MODULES = (
    "dask.array",
    "napari_flyqma.plugin.readers",
    "tifffile",
    "napari_flyqma.plugin.views",
    "napari_flyqma.plugin.widgets.compare",
    "napari_flyqma.plots.export",
    "napari_flyqma.plots.comparison",
)


class Preloader(QObject):
    """It acts once in a process, if the dock opens on an empty viewer."""

    has_begun = has_made_shapes = False

    def __init__(self, viewer: Any, session: Session, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer, self._session = viewer, session
        self._timer = make_timer(lambda: self.load() if self._is_empty else None, self)
        if not Preloader.has_begun and self._is_empty:
            Preloader.has_begun = True
            gc.freeze()
            self._timer.start(_AFTER)

    @property
    def is_settled(self) -> bool:
        return not self._timer.isActive()

    def load(self, then: Callable[[], object] = lambda: None, title: str = "") -> None:
        """Import in a worker, and call `then`. With a `title` it shows its progress."""
        self._timer.stop()
        self._session.worker.start(_LANE, self._import_all, lambda _: then(), title=title)

    def prepare_shapes(self) -> None:
        """Make a Shapes layer in a worker: the first after installing has napari compile for some seconds."""
        # No worker may make the very first layer; see `listed.create`.
        if self._viewer.layers and not Preloader.has_made_shapes:
            Preloader.has_made_shapes = True
            self._session.worker.start("shapes", lambda _: len(Shapes().data))

    @property
    def _is_empty(self) -> bool:
        is_opening = any(map(self._session.worker.is_busy, ("study", "files")))
        return not (self._viewer.layers or self._session.study or is_opening)

    def _freeze(self) -> None:
        if self._is_empty:
            gc.freeze()

    def _import_all(self, job: Job) -> None:
        for done, name in enumerate(_MODULES):
            job(job.title, done / len(_MODULES))
            import_module(name)
            job.post(self._freeze)
        _warm_up()
        job.post(self._freeze)


def _warm_up() -> None:
    """Make the first calls to libraries that put off part of their loading until then."""
    import dask.base
    import numba
    from vispy.visuals.line.dash_atlas import DashAtlas

    dask.base.get_scheduler()  # it imports the distributed one, to look for a cluster
    numba.njit(lambda: None)()  # its first call loads its tables of types
    DashAtlas()  # it keeps its patterns, which the first Labels or Shapes layer would wait for
