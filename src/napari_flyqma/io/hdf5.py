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
    """Return a group's own member, or that of a group within it (`a/b`), or None."""
    import h5py

    for part in name.split("/"):
        if not isinstance(group, h5py.Group) or not isinstance(group.get(part, getlink=True), h5py.HardLink):
            return None
        group = group[part]
    return group


def dataset(group: Any, name: str) -> Any:
    """Return a dataset whose values are in the file itself."""
    found = member(group, name)
    if found is None or found.external or found.is_virtual:
        raise InputError(f"It holds no '{name}' in {group.name}.")
    return found


def read_array(group: Any, name: str) -> Array:
    """Read a dataset that is no larger than a table may be."""
    values = dataset(group, name)
    limits.refuse_past(values.nbytes, limits.TABLE_BYTES, "bytes", name)
    limits.refuse_past(len(values), 2 * limits.CELLS, "rows", name)
    return np.asarray(values)
