"""Marker levels of simulated cells."""

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.schemes import SchemeName

#: Levels in grey values at a gain of 1, like those of a real 12-bit image.
STAIN, MARKER_A_COPY, MARKER_WITHOUT_COPIES = 1500.0, 900.0, 40.0


def marker_columns(scheme: SchemeName = "dosage", colors: int = 3) -> list[str]:
    """Name the columns that `add_fluorescence` adds: `marker`, or `marker_1`, `marker_2`, ..."""
    if scheme in ("dosage", "binary"):
        return ["marker"]
    return [f"marker_{number + 1}" for number in range(2 if scheme == "twin-spot" else colors)]


def marker_copies(genotype: Integers, scheme: SchemeName = "dosage", colors: int = 3) -> Integers:
    """Return the (N, markers) copies that each cell has. A marker that is on or off has 2 or 0."""
    if scheme == "dosage":
        return genotype[:, None]
    if scheme == "twin-spot":
        return np.column_stack([genotype, 2 - genotype])
    copies: Integers = 2 * (genotype[:, None] >> np.arange(1 if scheme == "binary" else colors) & 1)
    return copies


def add_fluorescence(
    culture: pd.DataFrame,
    ambiguity: float = 0.3,
    seed: int = 0,
    scheme: SchemeName = "dosage",
    colors: int = 3,
) -> pd.DataFrame:
    """Draw each cell's marker levels from the paper's lognormal (equations 28 and 29).

    The median is 0.5, 1 or 2 for 0, 1 or 2 copies, and `ambiguity` is the σ of the logarithm.
    Returns the culture with the columns of `marker_columns`.
    """
    if not 0 <= ambiguity < np.inf:
        raise InputError(f"The ambiguity cannot be {ambiguity}: it must be 0 or more.")
    copies = marker_copies(culture["genotype"].to_numpy(np.int64), scheme, colors)
    levels = np.random.default_rng(seed).lognormal(np.log(2) * (copies - 1), ambiguity)
    return culture.assign(**dict(zip(marker_columns(scheme, colors), levels.T, strict=True)))
