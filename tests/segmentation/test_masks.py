import numpy as np
import pytest

from napari_flyqma.model.errors import InputError
from napari_flyqma.segmentation import SegmentationSettings, adopt_mask


def columns():
    mask = np.zeros((3, 30, 30), np.uint16)
    mask[:, 2:8, 2:8], mask[:, 12:18, 12:18] = 7, 300
    return mask


def scattered():
    return np.stack([np.roll(columns()[0], 6 * z, axis=1) for z in range(3)])


def test_a_3d_mask_keeps_its_numbers():
    nuclei = adopt_mask(columns())
    assert nuclei.volumetric
    assert nuclei.labels.dtype == np.int32
    np.testing.assert_array_equal(nuclei.labels, columns())


def test_planes_with_their_own_numbers_keep_them():
    mask = columns() * np.arange(1, 4)[:, None, None]
    nuclei = adopt_mask(mask)
    assert not nuclei.volumetric
    np.testing.assert_array_equal(nuclei.labels, mask)


@pytest.mark.parametrize(
    ("mask", "dimensions", "volumetric", "count"),
    [
        (scattered(), "auto", False, 6),
        (columns(), "2d", False, 6),
        ((columns() > 0) * 255, "auto", True, 2),
        (scattered() > 0, "auto", False, 6),
        (columns().astype(np.uint64) << 40, "auto", True, 2),
        (0 * columns(), "auto", False, 0),
    ],
)
def test_each_nucleus_gets_one_number(mask, dimensions, volumetric, count):
    nuclei = adopt_mask(mask, SegmentationSettings(dimensions=dimensions))
    assert (nuclei.volumetric, len(np.unique(nuclei.labels)) - 1) == (volumetric, count)
    np.testing.assert_array_equal(nuclei.labels > 0, mask > 0)
    assert nuclei.notes


def test_plane_range():
    labels = adopt_mask(columns(), SegmentationSettings(first_plane=1, last_plane=9)).labels
    assert list(labels.any(axis=(1, 2))) == [False, True, True]


@pytest.mark.parametrize("mask", [columns() / 2, -columns().astype(int), columns()[0]])
def test_what_is_no_mask_is_refused(mask):
    with pytest.raises(InputError, match="mask"):
        adopt_mask(mask)


@pytest.mark.parametrize(("kept", "volumetric"), [(5, False), (7, True)])
def test_planes_are_one_volume_if_most_nuclei_go_on(kept, volumetric):
    upper = np.repeat(np.arange(1, 11), 5)
    mask = np.array([upper, np.where(upper <= kept, upper, upper + 10)])[:, None]
    assert adopt_mask(mask).volumetric == volumetric


@pytest.mark.parametrize(("shift", "volumetric"), [(2, True), (3, False)])
def test_unnumbered_planes_are_one_volume_if_their_outlines_mostly_agree(shift, volumetric):
    stripes = np.tile(np.arange(20) < 10, 5)  # a shift of 2 leaves a correlation of 0.6, and 3 of 0.4
    assert adopt_mask(np.array([stripes, np.roll(stripes, shift)])[:, None]).volumetric == volumetric


def test_a_few_nuclei_may_be_a_pixel_wide_but_a_picture_is_refused():
    assert adopt_mask(np.arange(1, 801).reshape(1, 20, 40)).labels.max() == 800
    with pytest.raises(InputError, match="not a mask"):
        adopt_mask(np.arange(1, 1601).reshape(1, 40, 40))
