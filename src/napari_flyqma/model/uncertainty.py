"""What is not known about a correction, which the comparison carries into its interval and bounds."""

from dataclasses import dataclass

from napari_flyqma.model.arrays import Floats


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
