"""The cells of a simulated eye disc: where they lie, their shapes, and what they express."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from napari_flyqma.model.arrays import Booleans, Floats, Integers
from napari_flyqma.model.regions import Furrow
from napari_flyqma.simulation.growth import (
    MARKER_A_COPY,
    MARKER_WITHOUT_COPIES,
    STAIN,
    grow_culture,
    marker_columns,
    marker_copies,
    relax,
)
from napari_flyqma.simulation.optics import smooth_noise
from napari_flyqma.simulation.settings import CultureSettings, DiscSettings, MosaicSettings

# Of a hexagonal lattice whose spacing is 1.
_CELLS_PER_AREA = 2 / np.sqrt(3)

# These were set by judgement, to look like the Fly-QMA authors' eye disc, and fitted to nothing.
#: The distance between neighbours, in nuclear diameters.
SPACING = 1.38
# A culture is not round, so it takes this many more cells to cover a circle.
_SPARE_CELLS = 1.5
# Up to so many cultures are grown, until the rarest genotype has this part of an equal share.
_CULTURES_TRIED, _WELL_SHOWN = 6, 0.6
# The reporter's level in grey values, and what its stripe adds; the stripe's distance from the furrow and its
# σ, as shares of the image's side.
_REPORTER_BASE, _REPORTER_STRIPE, _STRIPE_AGE, _STRIPE_WIDTH = 450.0, 650.0, 0.25, 0.13
# The σ of a cell's log levels, of its log radius, and of its place in spacings; the range of its elongation.
_CELL_VARIATION, _SIZE_VARIATION, _JITTER, _ELONGATION = 0.15, 0.1, 0.07, (1.0, 1.6)
# In nuclear diameters: how far grazed nuclei sink, and the width of their patches.
_GRAZED_DEPTH, _DIP_WIDTH = 0.4, 2.0
# The ranges of the furrow's place, tilt and bow, as shares of the image's side.
_FURROW = ((0.22, 0.3), (-0.1, 0.1), (0.3, 0.5))


def make_furrow(size: int, rng: np.random.Generator) -> Furrow:
    """Draw a bowed, slightly tilted furrow down the left of the image, with posterior to the right."""
    along = np.linspace(-0.5, 0.5, 13)
    across = sum(rng.uniform(*limits) * along**power for power, limits in enumerate(_FURROW))
    curve = np.column_stack([along + 0.5, across]) * (size - 1)
    return Furrow(curve=curve.tolist(), posterior=(size / 2, size * 0.9))


class Tissue:
    """A mosaic under the field of view, from which any number of layers of cells can be drawn."""

    def __init__(self, settings: DiscSettings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        #: Troubles draw from a stream of their own, so that the same seed gives the same cells without them.
        self.trouble_rng = np.random.default_rng([settings.seed, 1])
        self.furrow = make_furrow(settings.size, rng)
        self._half_width = settings.size / (2 * SPACING * settings.diameter) + 1
        self._points, self._genotype = self._grow()
        self._nearest = KDTree(self._points)

    def layer(self, depth: float = 0.0) -> pd.DataFrame:
        """Return a new sheet of cells with the same clones, a row a cell, in pixels."""
        settings, rng = self.settings, self.rng
        points = self._turned_sheet()
        genotype = self._genotype[self._nearest.query(points)[1]]
        count = len(points)
        mutant = genotype == settings.mutant
        rows_away = KDTree(points[mutant]).query(points)[0]
        nearness = np.where(mutant, 0, 0.5 ** np.maximum(rows_away - 1, 0))
        points = self._in_pixels(points)
        reporter = _REPORTER_BASE + _REPORTER_STRIPE * self._stripe(points)
        reporter *= settings.effect ** (genotype / (settings.genotypes - 1) - 0.5)
        reporter *= settings.neighbour_effect**nearness
        size, stain = (
            np.where(mutant, factor, 1) for factor in (settings.mutant_size, settings.mutant_stain)
        )
        sunk = settings.mutant_depth * mutant + _GRAZED_DEPTH * size * self._grazed(points)
        copies = marker_copies(genotype, settings.scheme, settings.colors)
        markers = (MARKER_WITHOUT_COPIES + MARKER_A_COPY * copies) * rng.lognormal(
            0, settings.ambiguity, copies.shape
        )
        return pd.DataFrame(
            {
                "depth": depth + sunk * settings.diameter,
                "y": points[:, 0],
                "x": points[:, 1],
                "radius": size * settings.diameter / 2 * rng.lognormal(0, _SIZE_VARIATION, count),
                "elongation": rng.uniform(*_ELONGATION, count),
                "angle": rng.uniform(0, np.pi, count),
                "chromocentre": rng.uniform(0, 2 * np.pi, count),
                "genotype": genotype,
                "age": self.furrow.distance(points),
                "stain": stain * STAIN * rng.lognormal(0, _CELL_VARIATION, count),
                "reporter": reporter * rng.lognormal(0, _CELL_VARIATION, count),
                **dict(zip(marker_columns(settings.scheme, settings.colors), markers.T, strict=True)),
            }
        )

    def _in_pixels(self, points: Floats) -> Floats:
        return points * SPACING * self.settings.diameter + self.settings.size / 2

    def _stripe(self, points: Floats) -> Floats:
        """From 0 to 1, how far the reporter's stripe is on at (N, 2) pixels."""
        age = self.furrow.distance(points) / self.settings.size
        return np.exp(-0.5 * ((age - _STRIPE_AGE) / _STRIPE_WIDTH) ** 2)

    def _grazed(self, points: Floats) -> Booleans:
        """Pick the share `grazed` of the cells, in patches, as where the epithelium dips."""
        size = self.settings.size
        dips = smooth_noise(size, _DIP_WIDTH * self.settings.diameter, self.trouble_rng)
        depth = dips[tuple(np.clip(points, 0, size - 1).astype(int).T)]
        return np.argsort(np.argsort(depth)) < self.settings.grazed * len(points)

    def _lose_clones(self, culture: pd.DataFrame) -> Integers:
        """Return the genotypes once mutant clones have been lost, the more often the dimmer the stripe."""
        centres = culture.groupby("founder")[["y", "x"]].mean()
        risk = self.settings.clone_bias * (1 - self._stripe(self._in_pixels(centres.to_numpy())))
        lost = culture["founder"].isin(centres.index[self.trouble_rng.random(len(risk)) < risk])
        mutant = self.settings.mutant
        return np.where(lost & (culture["genotype"] == mutant), 1 - mutant, culture["genotype"])

    def _turned_sheet(self) -> Floats:
        """Return the culture's positions at a random angle, so that no two layers line up."""
        angle = self.rng.uniform(0, 2 * np.pi)
        turned = self._points @ np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        turned += self.rng.uniform(-0.5, 0.5, 2) + self.rng.normal(0, _JITTER, turned.shape)
        seen: Floats = turned[np.abs(turned).max(axis=1) < self._half_width]
        return seen

    def _grow(self) -> tuple[Floats, Integers]:
        """Grow cultures until one shows every genotype well, as one picks a disc at the microscope."""
        settings = self.settings
        genetics = {name: getattr(settings, name) for name in MosaicSettings.model_fields}
        cells = int(_SPARE_CELLS * _CELLS_PER_AREA * 2 * np.pi * self._half_width**2)
        tried = []
        for seed in self.rng.integers(2**32, size=_CULTURES_TRIED):
            growth = CultureSettings.parse(genetics | {"cells": cells, "mixing": 0.0, "seed": int(seed)})
            culture = grow_culture(growth)
            points, genotype = culture[["y", "x"]].to_numpy(), culture["genotype"].to_numpy()
            seen = genotype[np.abs(points).max(axis=1) < self._half_width]
            rarest = np.bincount(seen, minlength=settings.genotypes).min() / len(seen)
            tried.append((rarest, points, culture))
            if rarest > _WELL_SHOWN / settings.genotypes or not settings.recombination_rate:
                break
        _, points, culture = max(tried, key=lambda attempt: attempt[0])
        return relax(points, np.zeros_like(genotype)), self._lose_clones(culture)
