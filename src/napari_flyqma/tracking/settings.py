"""Settings of the tracker."""

from typing import Literal

from pydantic import Field

from napari_flyqma.model.settings import Settings


class TrackingSettings(Settings):
    """How detections are linked. Distances and rates are learned from the movie, so none is set here."""

    method: Literal["auto", "paper"] = Field(
        "auto",
        title="Method",
        description="'auto' learns how these cells move and divide; 'paper' uses btrack's published scores.",
    )
    state: str | None = Field(
        None,
        title="Cell state column",
        description="The column with each cell's state: 0 interphase, 1 prometaphase, 2 metaphase, "
        "3 anaphase, 4 apoptosis. Leave empty if there is none.",
    )
    max_gap: int = Field(
        3,
        ge=0,
        le=20,
        title="Longest gap",
        description="The most frames in a row in which a cell can be missed and still keep its track.",
    )
    time_limit: float = Field(
        300.0,
        gt=0,
        title="Time limit (s)",
        description="After this long spent on the doubtful links, keep a choice that is not proven the best.",
    )
