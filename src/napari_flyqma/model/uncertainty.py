"""What is not known about a correction, which the comparison carries into its interval and bounds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.columns import corrected, numbers


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """One term of a reporter's correction whose coefficient is not known exactly.

    The cells' true levels are `corrected - d * term`, for an unknown number `d`.

    Attributes
    ----------
    code : str
        The correction, such as `marker-leak`, `stain-leak`, `background` or `clipping`.
    term : (N,) floats
        For each cell, what the coefficient multiplies, such as the marker's level.
    error : float
        The standard error of `d`, which widens the interval.
    least, most : float
        The range of `d` that the images cannot tell apart, however many cells they show. It bounds the
        fold change. Both are 0 where the images settle the coefficient.
    shared : bool
        One estimate served all discs, so its error does not average out across them.
    remedy : str
        A sentence that says what is unknown and what would settle it.
    """

    code: str
    term: Floats
    error: float = 0.0
    least: float = 0.0
    most: float = 0.0
    shared: bool = False
    remedy: str = ""


def open_columns(reporter: str, uncertainties: Iterable[Uncertainty]) -> dict[str, Floats]:
    """Return, as columns of the cell table, how much more each open correction may take from each cell.

    With them, a table that is compared apart from its study gives no number that the study withholds.
    """
    return {
        f"{reporter}_open_{one.code.replace('-', '_')}{side}": bound * one.term
        for one in uncertainties
        for side, bound in (("", one.most), ("_low", one.least))
        if bound and one.term.any()
    }


def read_open_columns(cells: pd.DataFrame, reporter: str) -> tuple[Uncertainty, ...]:
    """Return the uncertainties that `open_columns` wrote beside a reporter's corrected levels."""
    start = f"{reporter}_open_"
    names = (
        [name for name in map(str, cells) if name.startswith(start)] if corrected(reporter) in cells else []
    )
    remedy = "The table's correction is open by as much as {}. Settle that in the study that it came from."
    return tuple(
        Uncertainty(
            name.removeprefix(start), np.nan_to_num(numbers(cells, name)), most=1, remedy=remedy.format(name)
        )
        for name in names
    )
