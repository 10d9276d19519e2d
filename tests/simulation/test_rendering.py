import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_flyqma.model.errors import InputError
from napari_flyqma.simulation.rendering import render_disc
from napari_flyqma.simulation.settings import DiscSettings


def render(**changes):
    return render_disc(DiscSettings(**{"size": 256} | changes))


def levels(disc, channel):
    return ndimage.mean(disc.stack.volume(channel), disc.labels, disc.cells["label"])


@settings(max_examples=10)
@given(
    st.integers(32, 90),
    st.floats(5, 60),
    st.integers(1, 4),
    st.sampled_from(["2d", "3d"]),
    st.sampled_from(["dosage", "binary", "twin-spot", "multicolor"]),
)
def test_the_truth_describes_the_labels(size, diameter, planes, dimensions, scheme):
    disc = render(size=size, diameter=diameter, planes=planes, dimensions=dimensions, scheme=scheme)
    assert disc.stack.data.shape == (1, 2 + len(disc.roles.marker), planes, size, size)
    assert disc.cells["label"].tolist() == np.unique(disc.labels[disc.labels > 0]).tolist()
    centres = ndimage.center_of_mass(disc.labels > 0, disc.labels, disc.cells["label"])
    np.testing.assert_allclose(disc.cells[["z", "y", "x"]], np.reshape(centres, (-1, 3)), atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_disc_shows_every_genotype(seed):
    disc = render_disc(DiscSettings(seed=seed))
    assert disc.cells["genotype"].value_counts().reindex([0, 1, 2]).min() > 80
    marker = ndimage.median(levels(disc, "RFP"), disc.cells["genotype"], [0, 1, 2])
    assert marker[0] < 0.2 * marker[1]
    assert marker[2] / marker[1] == pytest.approx(2, abs=0.3)


def test_a_typical_nucleus_gives_thirty_photons_a_pixel():
    clean, noisy = (render(noise=noise, offset=0).stack.volume("DAPI").astype(float) for noise in (0, 1))
    typical = np.abs(clean - 1500) < 100
    assert (noisy - clean)[typical].std() / 1500 == pytest.approx(1 / np.sqrt(30), rel=0.1)


@pytest.mark.parametrize("seed", [10, 12, 13])  # whose first cultures show one poorly
def test_a_small_disc_shows_every_genotype_too(seed):
    assert (
        render(size=160, seed=seed).cells["genotype"].value_counts(normalize=True).reindex([0, 1, 2]).min()
        > 0.2
    )


def test_the_seed_settles_the_image():
    assert np.array_equal(render(size=64).stack.data, render(size=64).stack.data)
    assert not np.array_equal(render(size=64).stack.data, render(size=64, seed=1).stack.data)


def test_bleedthrough_adds_each_markers_share_to_the_reporter():
    clean, bleeding = (
        render(scheme="twin-spot", bleedthrough=shares, noise=0, offset=0, gain=0.5)
        .stack.data[0]
        .astype(float)
        for shares in (0, (0.1, 0.3))
    )
    np.testing.assert_allclose(bleeding[1] - clean[1], 0.1 * clean[2] + 0.3 * clean[3], atol=1.3)


def test_the_effect_is_the_ratio_of_highest_to_lowest_genotype():
    plain, affected = render().cells, render(effect=4).cells
    np.testing.assert_allclose(affected["reporter"] / plain["reporter"], 2.0 ** (plain["genotype"] - 1))


def test_the_reporter_peaks_behind_the_furrow():
    disc = render(bleedthrough=0)
    age, reporter = disc.furrow.distance(disc.cells[["y", "x"]].to_numpy()), levels(disc, "GFP")
    assert reporter[(age > 50) & (age < 80)].mean() > 1.6 * reporter[age < -10].mean()


def test_only_a_3d_stack_cuts_a_nucleus_more_than_once():
    def planes_a_nucleus(disc):
        return np.median([box[0].stop - box[0].start for box in ndimage.find_objects(disc.labels)])

    assert planes_a_nucleus(render(size=96, planes=3)) == 1
    stack = render(size=96, planes=12, dimensions="3d", anisotropy=4)
    assert planes_a_nucleus(stack) == pytest.approx(16 / 4, abs=1)
    assert stack.stack.pixel_size[0] == pytest.approx(4 * stack.stack.pixel_size[2])


@pytest.mark.parametrize("wrong", [{"bleedthrough": (0.1, 0.2)}, {"size": 8192, "planes": 200}])
def test_settings_that_do_not_fit_together_are_refused(wrong):
    with pytest.raises(InputError, match=r"one for each|too large"):
        DiscSettings.parse(wrong)
