"""One disc of another program's saved work."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from napari_flyqma.io.failures import reading
from napari_flyqma.io.text import read_text
from napari_flyqma.model import limits
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.regions import Selection
from napari_flyqma.model.roles import Roles


@dataclass(frozen=True, eq=False)
class SavedDisc:
    """A disc as it was saved.

    Attributes
    ----------
    image, axes
        What to give `read_image`; None if the picture was not saved.
    labels : (Z, Y, X) int32 or None
        Numbered through the whole stack, as the cells' `label` is.
    cells : DataFrame
        `z y x label area genotype genotype_manual` (-1 for none), `saved_id` (the program's number within
        its layer), and a column for each of `channels`.
    """

    name: str
    image: Path | None
    axes: str | None
    labels: Integers | None
    cells: pd.DataFrame
    selection: Selection
    roles: Roles
    channels: tuple[str, ...]
    notes: tuple[str, ...] = ()


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON object; an empty one if there is no such file."""
    with reading(path):
        return dict(json.loads(read_text(path, limits.DOCUMENT_BYTES))) if path.exists() else {}
