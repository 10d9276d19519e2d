"""What annotation returns: labels, models that can be saved, and what the plots show."""

from dataclasses import dataclass, field
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AliasChoices, Field, PositiveFloat, model_validator

from napari_flyqma.annotation.settings import Method
from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.notes import Note
from napari_flyqma.model.schemes import SchemeName
from napari_flyqma.model.settings import Frozen

Genotypes: TypeAlias = Annotated[tuple[Annotated[int, Field(ge=0, le=2)], ...], Field(min_length=1)]
Bounded: TypeAlias = Annotated[float, Field(ge=-50, le=50)]

#: How class levels relate. `doubling`: each copy doubles the level. `raised`: the same, above a background.
#: `floor`: the dimmest class is the background, to which each copy adds the same. `free`: in no set way.
DosageModel: TypeAlias = Literal["doubling", "raised", "floor", "free"]


class MixtureModel(Frozen):
    """The paper's mixture over a cell's log level and its neighbourhood's; one entry a component."""

    weights: tuple[PositiveFloat, ...]
    means: tuple[tuple[float, float], ...]
    variances: tuple[tuple[PositiveFloat, PositiveFloat], ...]
    genotypes: Genotypes
    #: Levels below this one are raised to it before the logarithm.
    lowest: PositiveFloat

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not len(self.weights) == len(self.means) == len(self.variances) == len(self.genotypes):
            raise ValueError("Each component needs a weight, means, variances and a genotype.")
        return self


class FieldModel(Frozen):
    """A hidden Markov random field over `asinh(level / unit)`; one entry a class, dimmest first."""

    genotypes: Genotypes
    #: Older files call it `ladder`.
    dosage: DosageModel = Field(validation_alias=AliasChoices("dosage", "ladder"))
    unit: PositiveFloat
    means: tuple[Bounded, ...]
    spreads: tuple[PositiveFloat, ...]
    shares: tuple[Annotated[float, Field(ge=0, le=1)], ...]
    #: Degrees of freedom of the Student's t noise.
    tails: Literal[3, 5, 9, 15, 63]
    #: The share of its neighbours' light that a cell shows, where there is a dark class.
    spill: Annotated[float, Field(ge=0, le=1)]
    #: How far a cell shares its neighbours' excess of brightness, whatever its genotype.
    pull: Annotated[float, Field(ge=0, lt=1)]
    #: Log odds of each class before neighbours are heard.
    bias: tuple[Bounded, ...]
    #: Log weight of each pair of classes as neighbours; 0 for like ones.
    coupling: tuple[tuple[Annotated[float, Field(ge=-5, le=5)], ...], ...]

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        parts = (self.means, self.spreads, self.shares, self.bias, self.coupling, *self.coupling)
        if any(len(part) != len(self.genotypes) for part in parts):
            raise ValueError("Each class needs a mean, a spread, a share, a bias and its couplings.")
        if len(self.genotypes) == 1 and self.dosage != "free":
            raise ValueError("A single class has no dosage model.")
        if list(self.genotypes) != sorted(set(self.genotypes)):
            raise ValueError("The genotypes must be in rising order.")
        return self


class AnnotationModel(Frozen):
    """A fitted annotator. Save it with `model_dump_json`, and read it with `parse(json.loads(...))`."""

    scheme: SchemeName
    method: Method
    markers: tuple[str, ...]
    #: One for each marker of a multicolor mosaic, else one.
    signals: tuple[FieldModel | MixtureModel, ...]


@dataclass(frozen=True, eq=False)
class Correlation:
    """How alike cells are at each distance (Equation 16), and the decay length fitted to that."""

    distances: Floats
    values: Floats
    length: float


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """One signal of one disc as the model saw it. The arrays are a sample of the cells.

    Attributes
    ----------
    signal : str
        The marker's name.
    bit : int or None
        In a multicolor mosaic, the marker's place; `genotype` is then 0 for off and 1 for on.
    values, context : (S,) floats
        A cell's level and its neighbourhood's on the model's scale; for `field`, with shading taken out.
    genotype : (S,) ints
    positions : (S, 2) floats
        y and x.
    gain : (S,) floats or None
        Brightness relative to the disc's mean, for `field`.
    scores : dict
        BIC by the number of components, or its like by the number of genotypes. Lowest wins.
    """

    signal: str
    bit: int | None
    model: FieldModel | MixtureModel
    values: Floats
    context: Floats
    genotype: Integers
    positions: Floats
    gain: Floats | None = None
    correlation: Correlation | None = None
    scores: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Annotation:
    """Genotypes for a table of cells.

    Attributes
    ----------
    genotype : (N,) ints
        `UNLABELLED` for debris, and for a cell with no value and no informative neighbours.
    confidence : (N,) floats
        The probability that `genotype` is right; NaN where there is none, 1 for a fixed label.
    models, diagnostics : dict
        By disc name, which is "" for a table with no `disc`. A disc with no values has no entry.
    notes : tuple of Note
        What the user should know.
    """

    genotype: Integers
    confidence: Floats
    models: dict[str, AnnotationModel]
    diagnostics: dict[str, tuple[Diagnostics, ...]]
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, eq=False)
class Calls:
    """One method's answer for one signal: each cell's genotype, its probability, and whether it is debris."""

    genotype: Integers
    confidence: Floats
    model: FieldModel | MixtureModel
    diagnostics: Diagnostics
    debris: Booleans
    notes: tuple[Note, ...] = ()
