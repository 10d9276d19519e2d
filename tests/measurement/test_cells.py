import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize, stats
from skimage.measure import regionprops_table

from napari_flyqma.measurement import MeasurementSettings, find_surround, measure, remeasure
from napari_flyqma.measurement.clipping import expected_excess
from napari_flyqma.measurement.zones import find_rings
from napari_flyqma.model.errors import InputError

SHAPE = (3, 40, 150)


def random_box(rng):
    return tuple(slice(start := rng.integers(size), start + rng.integers(1, 9)) for size in SHAPE)


def scene(seed):
    rng = np.random.default_rng(seed)
    labels = np.zeros(SHAPE, np.int32)
    for number in rng.integers(1, 60, 30):
        labels[random_box(rng)] = number
    return labels, {
        "A": rng.integers(0, 4096, SHAPE, np.uint16),
        "B": rng.random(SHAPE, np.float32).clip(0, 0.8),
    }


@given(st.integers(0, 999))
def test_agrees_with_scikit_image(seed):
    labels, channels = scene(seed)
    cells = measure(labels, channels, volumetric=True, pixel_size=(2, 0.5, 0.25))
    image = np.stack(list(channels.values()), axis=-1).astype(float)
    expected = pd.DataFrame(regionprops_table(labels, image, ("label", "centroid", "area", "intensity_mean")))
    np.testing.assert_allclose(cells[["label", "z", "y", "x", "volume", "A", "B"]], expected)
    np.testing.assert_allclose(cells[["z_um", "y_um", "x_um"]], cells[["z", "y", "x"]] * [2, 0.5, 0.25])
    np.testing.assert_allclose(cells["volume_um3"], cells["volume"] / 4)
    assert list(cells["area"]) == [(labels == each).sum(axis=(1, 2)).max() for each in cells["label"]]
    light = regionprops_table(labels, channels["A"].astype(float), ["centroid_weighted"])
    shift = np.hypot(light["centroid_weighted-1"] - cells["y"], light["centroid_weighted-2"] - cells["x"])
    np.testing.assert_allclose(cells["A_displacement"], shift, atol=1e-9)
    edge = np.union1d(labels[:, [0, -1]], labels[:, :, [0, -1]])
    assert list(cells["at_edge"]) == list(cells["label"].isin(edge))


@given(st.integers(0, 999), st.booleans(), st.sampled_from([(), ("b",)]), st.sampled_from([1, 2.5, 6]))
def test_remeasuring_is_exactly_measuring_afresh(seed, volumetric, ring, width):
    labels, channels = scene(seed)
    options = {
        "volumetric": volumetric,
        "settings": MeasurementSettings(ring=ring, ring_width=width),
        "stain": "A",
    }
    cells = measure(labels, channels, **options)
    rng = np.random.default_rng(seed + 1)
    for number in (0, 100, rng.integers(1, 60), 0):
        box = random_box(rng)
        touched = {number, *labels[box].ravel()}
        labels[box] = number
        cells = remeasure(cells, labels, channels, changed=box, touched=touched, **options)
        pd.testing.assert_frame_equal(cells, measure(labels, channels, **options), check_exact=True)


@given(st.integers(0, 999), st.floats(1, 6))
def test_a_ring_pixel_belongs_to_a_nearest_nucleus(seed, width):
    plane = scene(seed)[0][1]
    rings = find_rings(plane, width)
    distance = ndimage.distance_transform_edt(plane == 0)
    np.testing.assert_array_equal(rings > 0, (distance > 0) & (distance <= width))
    for number in np.unique(rings[rings > 0]):
        own = ndimage.distance_transform_edt(plane != number)
        np.testing.assert_allclose(own[rings == number], distance[rings == number])


def test_a_ring_reads_the_cytoplasm():
    labels = np.zeros((1, 30, 30), np.int32)
    labels[0, 10:20, 10:20] = 5
    labels[0, 15, 15] = 6
    image = np.where(labels, 10, 255).astype(np.uint8)
    cells = measure(labels, {"GFP": image, "RFP": image}, settings=MeasurementSettings(ring="gfp"))
    columns = ["GFP", "GFP_nuclear", "GFP_saturated", "RFP", "RFP_ring", "RFP_saturated"]
    np.testing.assert_array_equal(cells[columns], [[255, 10, 1, 10, 255, 0], [np.nan, 10, 0, 10, np.nan, 0]])


def test_saturated_and_missing_pixels():
    labels = np.array([[[1] * 8 + [2**31 - 1]]])
    channels = {
        "A": np.array([[[3000] * 6 + [1, 7, 0]]], ">u2"),
        "B": np.array([[[np.nan, 1, 2] + [np.inf] * 5 + [np.nan]]]),
    }
    cells = measure(labels, channels)
    np.testing.assert_array_equal(cells[["A", "A_saturated", "B"]], [[2251, 0.75, 1.5], [0, 0, np.nan]])
    assert cells["B_saturated"].between(0, 1).all()


@pytest.mark.parametrize("radius", [8, 20])
def test_the_core_and_the_surround_are_clear_of_blur_and_of_missed_nuclei(radius):
    y, x = np.indices((8 * radius,) * 2) - 4 * radius
    distance, missed = np.hypot(y, x) / radius, np.hypot(y, x - 2.3 * radius) <= radius
    image = ndimage.gaussian_filter(100.0 + 1000 * ((distance <= 1) | missed), radius / 8) + y / 1e3
    labels = (distance <= 1).astype(int)
    cell = measure(labels[None], {"A": image[None]}, stain="A").iloc[0]
    assert cell["A"] < 1020
    assert cell[["A_core", "A_surround"]].tolist() == pytest.approx([1100, 100], abs=12)
    assert distance[find_surround(labels)].max() == pytest.approx(1.75, abs=0.12)
    assert distance[find_surround(labels)].min() == pytest.approx(1.2, abs=0.1)


@pytest.mark.parametrize("limits", [(None, 1500), (None, 1000), (400, None)])
def test_clipped_pixels_are_restored(limits):
    rng = np.random.default_rng(0)
    y, x = np.indices((160, 160))
    labels = (np.hypot(y % 20 - 10, x % 20 - 10) <= 6) * (1 + y // 20 * 8 + x // 20)
    stain = ndimage.gaussian_filter(1000.0 * (labels > 0), 1.5)
    reporter = 200 + stain * rng.uniform(1, 1.8, (8, 8))[y // 20, x // 20]
    stain, reporter = (rng.normal(light, 60)[None] for light in (stain, reporter))
    true, found = (
        measure(labels[None], {"D": stain, "R": one}, stain="D") for one in (reporter, reporter.clip(*limits))
    )
    error = (found["R_core"] - found["R_surround"] - true["R_core"] + true["R_surround"]).mean()
    assert abs(error) < (0.5 if limits[0] else 0.25) * abs(error - found["R_restored"].mean())


def test_the_censored_fit_is_the_likelihoods_top():
    rng = np.random.default_rng(0)
    guide = rng.uniform(0, 1, 300)
    levels = rng.normal(3 * guide, 0.7).clip(0.2, 2)
    high, low = levels == 2, levels == 0.2

    def cost(line):
        law = stats.norm(line[0] + line[1] * guide, np.exp(line[2]))
        return -np.select([high, low], [law.logsf(levels), law.logcdf(levels)], law.logpdf(levels)).sum()

    a, b, spread = optimize.minimize(cost, [0, 1, 0]).x
    mean, scale = a + b * guide, np.exp(spread)
    z = (levels - mean) / scale
    beyond = stats.truncnorm(np.where(high, z, -np.inf), np.where(high, np.inf, z), mean, scale).mean()
    np.testing.assert_allclose(
        expected_excess(levels, guide, 0.2, 2.0), (beyond - levels) * (high | low), atol=0.01
    )


@pytest.mark.parametrize("ring", [(), "B"])
def test_plain_means_are_the_same_alone(ring):
    whole, plain = (
        measure(*scene(0), settings=MeasurementSettings(ring=ring), plain=plain) for plain in (False, True)
    )
    assert "A_core" not in plain
    pd.testing.assert_frame_equal(plain, whole[plain.columns])


def test_lazy_channels_and_threads_change_nothing():
    labels, channels = scene(0)
    lazy = {name: da.from_array(channel, (1, -1, -1)) for name, channel in channels.items()}
    pd.testing.assert_frame_equal(
        measure(labels, lazy, workers=2), measure(labels, channels), check_exact=True
    )


def test_no_nuclei_give_the_same_columns():
    labels, channels = scene(0)
    pd.testing.assert_frame_equal(measure(0 * labels, channels), measure(labels, channels).iloc[:0])


def test_bad_input_is_named():
    labels, channels = scene(0)
    with pytest.raises(InputError, match="Channel A has the shape"):
        measure(labels[:1], channels)
    with pytest.raises(InputError, match="no channel 'GFP'"):
        measure(labels, channels, settings=MeasurementSettings(ring="GFP"))
    with pytest.raises(InputError, match="called 'area'"):
        measure(labels, {"area": channels["A"]})
