"""Characterisation tests: seeded runs whose results are pinned, so that no constant moves unnoticed."""

import numpy as np
import pytest

from napari_flyqma.simulation.movie import render_movie, simulate_detections
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings, MovieSettings


def sums(table):
    return table.abs().sum().to_dict()


def light(stack):
    """Each channel's mean and contrast. Photons are left out, since rounding can change their draws."""
    planes = stack.data.swapaxes(0, 1).astype(float)
    return {
        f"{name} {f.__name__}": f(plane)
        for name, plane in zip(stack.channels, planes, strict=True)
        for f in (np.mean, np.std)
    }


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_disc_is_as_it_was(seed, pinned):
    disc = render_disc(DiscSettings(size=96, noise=0, seed=seed))
    pinned(sums(disc.cells) | light(disc.stack) | {"pixel": disc.stack.pixel_size[2]}, rel=1e-4)


def test_a_movie_is_as_it_was(pinned):
    settings = MovieSettings(frames=6, cycle=8, size=96, noise=0, false_rate=0.1)
    movie = render_movie(settings)
    pinned(
        sums(simulate_detections(settings)) | light(movie.stack) | {"shown": len(movie.detections)}, rel=1e-4
    )


def test_a_troubled_disc_is_as_it_was(pinned):
    troubles = {"grazed": 0.3, "optical_section": 0.5, "patchy_background": 500, "debris": 3}
    disc = render_disc(DiscSettings(size=256, diameter=10, noise=0, **troubles))
    pinned(sums(disc.cells) | light(disc.stack), rel=1e-4)
