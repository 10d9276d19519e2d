"""The members of an HDF5 file, without following its links to other files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.errors import InputError


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """Open a file to read. Given a stream, HDF5 takes no lock, which a network drive may refuse."""
    import h5py

    with path.open("rb") as stream, h5py.File(stream) as file:
        yield file


def member(group: Any, name: str) -> Any:
    """Return a group's own member, or None."""
    import h5py

    return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None


def read_array(group: Any, name: str) -> Array:
    """Read a dataset whose values are in the file itself, and are no more than a table may have."""
    dataset = member(group, name)
    if dataset is None or dataset.external or dataset.is_virtual:
        raise InputError(f"It holds no '{name}' in {group.name}.")
    limits.refuse_past(dataset.nbytes, limits.TABLE_BYTES, "bytes", name)
    limits.refuse_past(len(dataset), 2 * limits.CELLS, "rows", name)
    return np.asarray(dataset)
