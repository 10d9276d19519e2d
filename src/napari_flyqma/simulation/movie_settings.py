"""Settings of simulated movies."""

from typing import Self

from pydantic import Field, model_validator

from napari_flyqma.simulation.settings import AMBIGUITY, MarkingSettings

_MOST_PIXELS = 2**28


class MovieSettings(MarkingSettings):
    """A growing mosaic, filmed. The mutant is genotype 0 where copies are counted, and else genotype 1."""

    frames: int = Field(72, ge=1, le=5000, title="Frames", description="The length of a movie.")
    founders: int = Field(
        40, ge=1, le=100_000, title="Founders", description="About how many cells a movie starts with."
    )
    size: int = Field(288, ge=32, le=8192, title="Size", description="The image's side, in pixels.")
    diameter: float = Field(
        12.0, ge=5, le=200, title="Nuclear diameter", description="A typical nucleus's width, in pixels."
    )
    cycle: float = Field(
        24.0, ge=4, le=5000, title="Cycle length", description="The median cycle, in frames."
    )
    cycle_effect: float = Field(
        1.2, ge=0.5, le=10, title="Mutant's cycle", description="The mutant's cycle over the others'."
    )
    death_rate: float = Field(
        0.05, ge=0, le=2, title="Death rate", description="Deaths a cell in the time of one cycle."
    )
    death_effect: float = Field(
        1.0, ge=0, le=50, title="Mutant's death rate", description="The mutant's death rate over the others'."
    )
    recombination_rate: float = Field(
        0.2, ge=0, le=1, title="Recombination rate", description="The chance that a division makes a clone."
    )
    flip_out: bool = Field(
        False,
        title="Flip-out",
        description="A binary or multicolor marker turns on at any time, and not at division.",
    )
    lag: float = Field(
        8.0,
        ge=0,
        le=1000,
        title="Marker's lag",
        description="The frames in which the marker goes halfway to a new level.",
    )
    ambiguity: float = Field(0.2, ge=0, le=2, title="Marker ambiguity", description=AMBIGUITY)
    bleaching: float = Field(
        0.15,
        ge=0,
        le=0.9,
        title="Bleaching",
        description="The share of the light that is lost by the last frame.",
    )
    motility: float = Field(
        0.05, ge=0, le=1, title="Motility", description="How far a cell wanders in a frame, in cell widths."
    )
    miss_rate: float = Field(
        0.0, ge=0, le=0.5, title="Missed", description="The share of cells that a table of detections lacks."
    )
    false_rate: float = Field(
        0.0,
        ge=0,
        le=0.5,
        title="False",
        description="False detections in that table, as a share of the cells.",
    )
    noise: float = Field(
        1.0, ge=0, le=10, title="Photon noise", description="1 is like a real confocal image; 0 is none."
    )

    @property
    def mutant(self) -> int:
        return 0 if self.counts_copies else 1

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.flip_out and self.counts_copies:
            raise ValueError("A flip-out needs the scheme binary or multicolor.")
        if self.frames * self.size**2 > _MOST_PIXELS:
            raise ValueError("That movie is too large to simulate. Lower its size or its frames.")
        return self
