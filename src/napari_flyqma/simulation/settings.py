"""Settings of simulated cultures, discs and movies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from napari_flyqma.model.schemes import SchemeName
from napari_flyqma.model.settings import Settings

# Limits of memory and time, past which a simulation is refused: no result depends on them.
_MOST_VOXELS, _MOST_NUCLEI, _MOST_PIXELS = 2**27, 250_000, 2**28
AMBIGUITY = "How much the marker varies between cells of one genotype (σ of its logarithm)."


def _as_numbers(value: Any) -> Any:
    return (value,) if isinstance(value, int | float) else value


class MarkingSettings(Settings):
    """What every simulation has."""

    scheme: SchemeName = Field("dosage", title="Kind of mosaic", description="How the clones are marked.")
    colors: int = Field(3, ge=1, le=3, title="Colours", description="The markers of a multicolor mosaic.")
    seed: int = Field(0, ge=0, title="Seed", description="The same seed gives the same result.")

    @property
    def counts_copies(self) -> bool:
        """Whether cells start as genotype 1 and recombine into twins of 0 and 2, and not as 0."""
        return self.scheme in ("dosage", "twin-spot")

    @property
    def mutant(self) -> int:
        """The mutant's genotype."""
        return 0 if self.counts_copies else 1

    @property
    def markers(self) -> int:
        """The number of marker channels."""
        return {"twin-spot": 2, "multicolor": self.colors}.get(self.scheme, 1)

    @property
    def genotypes(self) -> int:
        """The number of genotypes."""
        return 3 if self.counts_copies else 1 << self.markers


class MosaicSettings(MarkingSettings):
    """The genetics that cultures and discs share."""

    recombination_start: float = Field(
        3.0,
        ge=0,
        le=24,
        title="Recombination starts",
        description="The generation at which clones are first induced. Later gives smaller clones.",
    )
    recombination_duration: float = Field(
        4.0, ge=0, le=24, title="Recombination lasts", description="For how many generations clones arise."
    )
    recombination_rate: float = Field(
        0.2,
        ge=0,
        le=1,
        title="Recombination rate",
        description="The chance that a division in that time makes a clone; 0 gives no clones.",
    )


class CultureSettings(MosaicSettings):
    """A sheet of cells grown from one. The defaults are the paper's."""

    cells: int = Field(2048, ge=1, le=2_000_000, title="Cells", description="Growth stops at this many.")
    division_rate: float = Field(
        0.2, ge=0.01, le=1, title="Division rate", description="The chance that a cell divides in each round."
    )
    mixing: float = Field(
        0.22,
        ge=0,
        le=1,
        title="Mixing",
        description="How far a cell wanders in each round, in cell widths. More gives more ragged clones.",
    )
    ambiguity: float = Field(0.3, ge=0, le=2, title="Marker ambiguity", description=AMBIGUITY)


class DiscSettings(MosaicSettings):
    """A rendered eye disc."""

    size: int = Field(512, ge=32, le=8192, title="Size", description="The image's side, in pixels.")
    diameter: float = Field(
        16.0, ge=5, le=200, title="Nuclear diameter", description="A typical nucleus's width, in pixels."
    )
    planes: int = Field(1, ge=1, le=256, title="Planes", description="The number of focal planes.")
    dimensions: Literal["2d", "3d"] = Field(
        "2d",
        title="Depth",
        description="2d: planes so far apart that each has its own nuclei. 3d: a stack through the nuclei.",
    )
    anisotropy: float = Field(
        3.0, ge=0.5, le=20, title="Plane spacing", description="The step of a 3d stack, in pixel widths."
    )
    effect: float = Field(
        1.0,
        ge=0.01,
        le=100,
        title="True effect",
        description="The reporter's level in the highest genotype (+/+) over that in the lowest (−/−), "
        "in equal ratios between. 1 is no effect.",
    )
    cytoplasmic_reporter: float = Field(
        0.0,
        ge=0,
        le=5,
        title="Reporter in the cytoplasm",
        description="The reporter's level in the cytoplasm, as a share of that in the nucleus.",
    )
    cytoplasmic_marker: float = Field(
        0.6,
        ge=0,
        le=5,
        title="Marker in the cytoplasm",
        description="The marker's level in the cytoplasm, as a share of that in the nucleus.",
    )
    bleedthrough: Annotated[
        tuple[Annotated[float, Field(ge=0, le=2)], ...], BeforeValidator(_as_numbers), Field(min_length=1)
    ] = Field(
        (0.25,),
        title="Bleedthrough",
        description="The share of the marker's light that the reporter's channel catches: "
        "one number, or one for each marker.",
    )
    ambiguity: float = Field(0.15, ge=0, le=2, title="Marker ambiguity", description=AMBIGUITY)
    uneven_light: float = Field(
        0.2,
        ge=0,
        le=0.9,
        title="Uneven light",
        description="The share of the light that the dimmest corner loses.",
    )
    gain: float = Field(
        1.0, ge=0.01, le=20, title="Gain", description="Brightens all channels; above 1.5 some saturate."
    )
    offset: float = Field(
        30.0, ge=0, le=2000, title="Detector offset", description="What a pixel reads in the dark."
    )
    noise: float = Field(
        1.0, ge=0, le=10, title="Photon noise", description="1 is like a real confocal image; 0 is none."
    )

    # Troubles of real experiments, all off by default.
    clone_bias: float = Field(
        0.0,
        ge=0,
        le=1,
        title="Clones favour the stripe",
        description="The share of mutant clones that are lost away from the reporter's stripe.",
    )
    neighbour_effect: float = Field(
        1.0,
        ge=0.01,
        le=100,
        title="Effect on neighbours",
        description="The factor on the reporter in cells that touch a mutant clone. It fades over a few "
        "cells.",
    )
    mutant_size: float = Field(
        1.0, ge=0.5, le=1.5, title="Mutant nuclei's size", description="Their width over that of the others."
    )
    mutant_stain: float = Field(
        1.0,
        ge=0.1,
        le=10,
        title="Mutant nuclei's stain",
        description="Their stain's level over that of the others.",
    )
    mutant_depth: float = Field(
        0.0,
        ge=-2,
        le=2,
        title="Mutant nuclei's depth",
        description="How much deeper they lie, in nuclear diameters.",
    )
    grazed: float = Field(
        0.0,
        ge=0,
        le=1,
        title="Grazed nuclei",
        description="The share of nuclei, in patches, that lie so deep that their plane cuts only a cap.",
    )
    optical_section: float = Field(
        0.0,
        ge=0,
        le=2,
        title="Optical section",
        description="A plane's thickness at half maximum, in nuclear diameters. Above 0, grazed nuclei are "
        "dim; try 0.5.",
    )
    depth_fading: float = Field(
        0.0,
        ge=0,
        le=0.9,
        title="Fading with depth",
        description="The share of the light that is lost in each nuclear diameter of depth.",
    )
    stain_bleedthrough: float = Field(
        0.0,
        ge=0,
        le=2,
        title="Stain's bleedthrough",
        description="The share of the stain's light that the reporter's channel catches.",
    )
    patchy_background: float = Field(
        0.0,
        ge=0,
        le=4000,
        title="Patchy autofluorescence",
        description="Its brightest level in the reporter's channel, in grey values. The markers' channels "
        "get a third.",
    )
    debris: int = Field(
        0,
        ge=0,
        le=1000,
        title="Debris",
        description="The specks in each plane that are bright in every channel.",
    )
    stain_gain: float = Field(
        1.0, ge=0.01, le=20, title="Stain's gain", description="Brightens this channel alone, to saturate it."
    )
    reporter_gain: float = Field(
        1.0,
        ge=0.01,
        le=20,
        title="Reporter's gain",
        description="Brightens this channel alone, to saturate it.",
    )
    marker_gain: float = Field(
        1.0,
        ge=0.01,
        le=20,
        title="Marker's gain",
        description="Brightens the markers alone, to saturate them.",
    )
    ceiling: int = Field(
        4095,
        ge=15,
        le=65535,
        title="Detector ceiling",
        description="The highest value that a pixel can read.",
    )

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.offset >= self.ceiling:
            raise ValueError("The detector's offset must be below its ceiling.")
        if len(self.bleedthrough) not in (1, self.markers):
            raise ValueError(f"Give one bleedthrough, or one for each of the {self.markers} markers.")
        voxels = self.planes * self.size**2
        if voxels > _MOST_VOXELS or voxels / self.diameter**2 > 2 * _MOST_NUCLEI:
            raise ValueError("That disc is too large to render. Lower its size or its planes.")
        return self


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

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.flip_out and self.counts_copies:
            raise ValueError("A flip-out needs the scheme binary or multicolor.")
        if self.frames * self.size**2 > _MOST_PIXELS:
            raise ValueError("That movie is too large to simulate. Lower its size or its frames.")
        return self
