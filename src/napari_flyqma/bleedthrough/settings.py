"""Settings of the bleedthrough correction."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from napari_flyqma.model.roles import Channels, Roles
from napari_flyqma.model.settings import Settings


class BleedthroughSettings(Settings):
    """How the background and the other channels' light are taken out of the reporters."""

    method: Literal["auto", "paper", "none", "typed"] = Field(
        "auto",
        title="Method",
        description="auto: estimate it, and give bounds where the images cannot. paper: the paper's fit to "
        "background pixels. typed: use your coefficient. none: these dyes don't leak.",
    )
    coefficient: Annotated[
        tuple[Annotated[float, Field(ge=0, le=100)], ...],
        BeforeValidator(lambda value: (value,) if isinstance(value, int | float) else value),
    ] = Field(
        (),
        title="Coefficient",
        description="For the typed method: the share of the marker's level that shows in the reporter, "
        "such as 0.25. One number, or one for each source.",
    )
    sources: Channels = Field(
        (), title="Sources", description="The channels that bleed into the reporter. Empty means the markers."
    )
    background: float | None = Field(
        None,
        title="Background",
        description="What the reporter's channel reads in tissue without the reporter. Empty takes it from "
        "around each nucleus.",
    )
    dilation: float | None = Field(
        None,
        ge=0,
        le=1000,
        title="Margin around nuclei",
        description="For the paper's method: how many pixels from a nucleus the background starts. "
        "Empty chooses it from the image.",
    )

    @model_validator(mode="after")
    def _has_coefficient(self) -> Self:
        if self.method == "typed" and not self.coefficient:
            raise ValueError("The typed bleedthrough method needs a coefficient, such as 0.25.")
        return self

    def sources_of(self, target: str, roles: Roles) -> tuple[str, ...]:
        """Return the channels that may bleed into one reporter."""
        return tuple(name for name in dict.fromkeys(self.sources or roles.marker) if name != target)
