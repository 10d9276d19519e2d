"""What the tracker found out about a movie, for the user."""

from dataclasses import dataclass

import numpy as np

from napari_flyqma.model.arrays import Floats
from napari_flyqma.model.notes import Note
from napari_flyqma.tracking.fitting import squared
from napari_flyqma.tracking.linking import Links
from napari_flyqma.tracking.numbering import NONE, count_children
from napari_flyqma.tracking.scoring import Model

#: A link whose confidence is below this is worth a look.
DOUBTFUL = 0.9
# Past this share of the spacing, a cell's unforeseen step often ends nearer to a neighbour's place.
_TOO_FAR = 0.3


@dataclass(frozen=True)
class Scales:
    """A movie's scales, in the units of `x`, for the usual interval between its frames; NaN if never seen.

    Attributes
    ----------
    spacing : float
        The usual distance between neighbours.
    step, flow, drift : float
        The median step that a cell makes by itself, with the tissue around it, and with the whole field.
    parting : float
        The median distance between newborn sisters.
    division_rate, loss_rate, miss_rate, false_rate : float
        The shares of detections that divide, end a track early, follow a gap, and are rejected.
    """

    spacing: float
    step: float
    flow: float
    drift: float
    parting: float
    division_rate: float
    loss_rate: float
    miss_rate: float
    false_rate: float


def measure_scales(model: Model, links: Links) -> Scales:
    """Measure the scales on the chosen links."""
    movie, flow, parent = model.movie, model.motion.flow, links.parent
    children, linked = count_children(parent), np.flatnonzero(parent != NONE)
    moved, born = linked[children[parent[linked]] == 1], linked[children[parent[linked]] == 2]
    sisters = born[np.argsort(parent[born], kind="stable")].reshape(-1, 2)
    could_go_on = (movie.frame < movie.frame[-1]) & ~links.rejected

    def median_length(vectors: Floats) -> float:
        return float(np.sqrt(np.median(squared(vectors))) * movie.unit) if len(vectors) else np.nan

    def share(events: np.typing.NDArray[np.bool_]) -> float:
        return float(events.mean()) if len(events) else np.nan

    return Scales(
        spacing=model.field.usual_spacing * movie.unit,
        step=median_length(flow.own_step(movie, parent[moved], moved)),
        flow=median_length(flow.after[could_go_on]),
        drift=median_length(np.diff(flow.drift, axis=0)),
        parting=median_length(movie.points[sisters[:, 0]] - movie.points[sisters[:, 1]]),
        division_rate=share(children[could_go_on] == 2),
        loss_rate=share(children[could_go_on] == 0),
        miss_rate=share(movie.frame[linked] - movie.frame[parent[linked]] > 1),
        false_rate=share(links.rejected),
    )


def write_notes(links: Links, scales: Scales, time_limit: float) -> tuple[Note, ...]:
    """Say what the user should know about the result."""
    notes = {}
    if not links.proven:
        notes["time-limit"] = (
            f"The solver did not finish within the time limit of {time_limit:g} s. The links are consistent, "
            "but a longer limit may improve the doubtful ones."
        )
    if scales.step > _TOO_FAR * scales.spacing:
        notes["fast-cells"] = (
            f"Cells move {scales.step / scales.spacing:.0%} of the way to a neighbour between frames, so "
            "links may be wrong even where they look sure. Frames closer in time would help."
        )
    size = len(links.parent)
    if rejected := int(links.rejected.sum()):
        notes["rejected"] = f"Rejected as belonging to no cell: {rejected:,} of {size:,} detections."
    if doubtful := int((links.confidence < DOUBTFUL).sum()):
        notes["doubtful-links"] = (
            f"Linked with a confidence below {DOUBTFUL:.0%}: {doubtful:,} of {size:,} detections."
        )
    return tuple(Note(code, text) for code, text in notes.items())
