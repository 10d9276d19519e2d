"""Each trouble is set against the same disc without it."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.special import erf

from napari_flyqma.model.errors import InputError
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings

EXACT = DiscSettings(size=192, noise=0, offset=0, uneven_light=0, ceiling=65535)


def render(**changes):
    return render_disc(EXACT.replace(**changes))


def pixels(**changes):
    return render(**changes).stack.data[0].astype(float)


def by_genotype(disc, values):
    return ndimage.mean(values, disc.cells["genotype"], [0, 1, 2])


def test_biased_clones_lie_where_the_reporter_is_high():
    def mutant_over_others(bias):
        cells = render(size=320, diameter=8, recombination_start=8, clone_bias=bias).cells
        mutant = cells["genotype"] == 0
        return cells["reporter"][mutant].mean() / cells["reporter"][~mutant].mean()

    assert mutant_over_others(0) == pytest.approx(1, abs=0.1)
    assert mutant_over_others(1) > 1.25


def test_a_clone_changes_its_neighbours_and_not_itself_or_far_cells():
    plain, cells = render(size=320).cells, render(size=320, neighbour_effect=2).cells
    factor, mutant = cells["reporter"] / plain["reporter"], cells["genotype"] == 0
    distance = KDTree(cells[["y", "x"]][mutant]).query(cells[["y", "x"]])[0] / EXACT.diameter
    assert (factor[mutant] == 1).all()
    assert factor[~mutant & (distance < 1.5)].median() == pytest.approx(2, rel=0.05)
    assert factor[distance > 7].median() == pytest.approx(1, abs=0.05)


def test_mutant_nuclei_can_be_small_and_dense():
    def measure(disc):
        stain = ndimage.mean(disc.stack.volume("DAPI"), disc.labels, disc.cells["label"])
        return np.array([by_genotype(disc, np.bincount(disc.labels.ravel())[1:]), by_genotype(disc, stain)])

    ratios = measure(render(mutant_size=0.75, mutant_stain=2)) / measure(render())
    np.testing.assert_allclose(ratios, [[0.75**2, 1, 1], [2, 1, 1]], rtol=0.12)


def test_mutant_nuclei_can_lie_deeper_where_the_light_fades():
    stack = {"size": 128, "planes": 11, "dimensions": "3d"}
    disc = render(mutant_depth=0.375, **stack)
    z = by_genotype(disc, disc.cells["z"])
    assert (z[0] - z[1]) * EXACT.anisotropy == pytest.approx(0.375 * EXACT.diameter, rel=0.2)
    kept = pixels(depth_fading=0.5, **stack).sum(axis=(0, 2, 3)) / pixels(**stack).sum(axis=(0, 2, 3))
    np.testing.assert_allclose(kept, 0.5 ** (np.arange(11) * EXACT.anisotropy / EXACT.diameter), rtol=0.01)


def test_a_thick_section_sees_the_share_of_it_that_a_nucleus_fills():
    thin, thick = (render(cytoplasmic_marker=0, optical_section=width) for width in (0, 1))
    centres = (0, *thin.cells[["y", "x"]].round().astype(int).to_numpy().T)
    seen = thick.stack.volume("RFP")[centres] / thin.stack.volume("RFP")[centres]
    # A bell curve has 76% of its area within its width at half maximum.
    assert np.median(seen[thin.cells["genotype"] > 0]) == pytest.approx(erf(np.sqrt(np.log(2))), abs=0.05)


def test_grazed_nuclei_are_small_and_dim_and_lie_together():
    flat, dipping = (render(size=320, optical_section=0.5, grazed=share) for share in (0, 0.3))
    area, dimmed = (
        ndimage.mean(after, flat.labels, flat.cells["label"])
        / ndimage.mean(before, flat.labels, flat.cells["label"])
        for before, after in (
            (flat.labels > 0, dipping.labels > 0),
            (flat.stack.volume("DAPI"), dipping.stack.volume("DAPI")),
        )
    )
    grazed = dimmed < 0.8
    assert grazed.mean() == pytest.approx(0.3, abs=0.06)
    assert area[grazed].mean() < 0.5
    points = flat.cells[["y", "x"]]
    assert grazed[KDTree(points).query(points[grazed], [2])[1]].mean() > 0.6


def test_the_stain_leaks_into_the_reporter_alone():
    plain = pixels()
    np.testing.assert_allclose(
        pixels(stain_bleedthrough=0.2) - plain, np.multiply.outer([0, 0.2, 0], plain[0]), atol=1.2
    )


def test_patchy_autofluorescence_is_smooth_and_spares_the_stain():
    stain, reporter, marker = (pixels(size=384, patchy_background=600) - pixels(size=384))[:, 0]
    assert not stain.any()
    assert 0 <= reporter.min() < 100 < 500 < reporter.max() <= 600
    assert np.abs(np.diff(reporter)).max() < 15
    np.testing.assert_allclose(marker, reporter / 3, atol=1.5)


def test_debris_is_bright_in_every_channel_and_is_no_nucleus():
    plain, dirty = render(), render(debris=4)
    added = dirty.stack.data[0, :, 0].astype(float) - plain.stack.data[0, :, 0]
    assert [ndimage.label(plane > 400)[1] for plane in added] == [4, 4, 4]
    assert np.array_equal(plain.labels, dirty.labels)


@pytest.mark.parametrize(("channel", "name"), enumerate(["stain_gain", "reporter_gain", "marker_gain"]))
def test_one_channel_can_saturate(channel, name):
    expected = pixels(size=64)
    expected[channel] *= 8
    np.testing.assert_allclose(pixels(size=64, ceiling=3000, **{name: 8}), expected.clip(max=3000), atol=5)


def test_an_offset_above_the_ceiling_is_refused():
    with pytest.raises(InputError, match="below its ceiling"):
        DiscSettings.parse({"offset": 300, "ceiling": 255})
