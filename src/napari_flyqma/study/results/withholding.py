"""Which discs must stay out of the comparison although their cells are in the tables, and why."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from napari_flyqma.model.notes import codes
from napari_flyqma.quality.matching import OTHER_SETTINGS

if TYPE_CHECKING:
    from napari_flyqma.study.results.mosaic import ImageResults, MosaicResults

_TWO_LEVELS = (
    "The marker has two levels, and the images cannot settle which two genotypes they are. Set the genotypes "
    "that are present (--genotypes), or label a few cells and annotate again."
)
_OTHER_SETTINGS = (
    "It seems to be imaged with other settings than the rest, so their coefficient of bleedthrough does not "
    "hold for it. Analyse it in a study of its own, with a control taken at its settings."
)


def withheld_discs(results: MosaicResults) -> dict[object, str]:
    """Return the reason for each disc, or (disc, reporter), that gives no fold change."""
    reasons: dict[object, str] = {}
    seen: dict[tuple[bytes, ...], str] = {}
    for replicate in results.replicates:
        # Two files of one image, such as a microscope's own and its export, or one disc twice in a table.
        cells = tuple(
            disc.measured[["y", "x", *disc.roles.reporter]].to_numpy(float).tobytes()
            for disc in replicate.discs
        )
        if (first := seen.setdefault(cells, replicate.name)) != replicate.name and all(cells):
            reasons[replicate.name] = f"Its cells are a copy of {first}'s, which counts once."
        for image in replicate.images:
            if "two-levels" in codes(image.annotation_notes):
                reasons[replicate.name] = _TWO_LEVELS
            for reporter in _miscorrected(image, results.channel_check.gains.get(image.id, {})):
                reasons[replicate.name, reporter] = _OTHER_SETTINGS
    return reasons


def _miscorrected(image: ImageResults, gains: dict[str, float]) -> Iterator[str]:
    """Yield the reporters that took a coefficient from elsewhere, across a change of the channels' gains."""
    rows = image.coefficients[["target", "source", "coefficient", "origin"]].to_numpy(object) if gains else ()
    for target, source, coefficient, origin in rows:
        change = gains[target] / gains[source]
        if origin not in ("image", "none") and coefficient > 0 and max(change, 1 / change) > OTHER_SETTINGS:
            yield target
