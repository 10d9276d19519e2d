"""A mask that is wrong in a certain way is mended or refused, and a right one is left alone."""

from contextlib import nullcontext

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage.segmentation import expand_labels, find_boundaries

import napari_flyqma as fq
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.model.errors import InputError
from napari_flyqma.segmentation import SegmentationSettings, check_mask


def scene(seed=0, side=18):
    """Return the labels and stain of side x side nuclei, 9 pixels across."""
    random = np.random.default_rng(seed)
    centres = np.zeros((16 * side,) * 2, np.int32)
    y, x = 16 * np.indices((side, side)).reshape(2, -1) + random.integers(6, 11, (2, side**2))
    centres[y, x] = np.arange(1, side**2 + 1)
    labels = expand_labels(centres, 4)
    return labels, random.poisson(30 + 200 * ndimage.gaussian_filter(1.0 * (labels > 0), 1))


LABELS, STAIN = scene()


def check(mask, stain=STAIN):
    stain = None if stain is None else stain.reshape(-1, *stain.shape[-2:])
    return check_mask(mask.reshape(-1, *mask.shape[-2:]).astype(np.int32), stain, SegmentationSettings())


def same_nuclei(found, truth):
    pairs = np.unique([found.ravel(), truth.ravel()], axis=1)
    return pairs.shape[1] == len(np.unique(found)) == len(np.unique(truth)) and not pairs[:, 0].any()


@pytest.mark.parametrize("stain", [STAIN, None], ids=["stain", "no stain"])
@pytest.mark.parametrize(
    "mask",
    [
        np.where(LABELS, 0, 255),
        np.where(LABELS, 1, 2),
        np.where(LABELS, 2, 1),
        LABELS + 1,
        65535 - LABELS,
        np.where(LABELS, LABELS % 255 + 1, 0),
        np.where(LABELS, LABELS % 13 + 1, 0),
    ],
    ids=["inverted", "class 1", "class 2", "from 1", "inverted labels", "8 bits", "13 colours"],
)
def test_what_is_certain_is_mended_with_a_note(mask, stain):
    nuclei = check(mask, stain)
    assert same_nuclei(nuclei.labels, LABELS)
    assert nuclei.notes


def test_numbers_used_again_at_another_depth():
    truth = np.stack([LABELS] * 3 + [np.where(LABELS, LABELS + LABELS.max(), 0)] * 3)
    mask = np.where(truth, (truth - 1) % 400 + 1, 0)
    assert same_nuclei(check(mask, None).labels, truth)


def test_a_right_mask_is_left_alone():
    cells = expand_labels(LABELS, 20)
    specked, cut, vast = LABELS.copy(), LABELS.copy(), cells.copy()
    specked[:2, :4] = 300
    cut[8::16] = 0
    vast[:110, :110] = 1
    junctions = STAIN.min() + 200 * find_boundaries(cells)
    hollow = STAIN - 180 * ndimage.binary_erosion(LABELS > 0, iterations=3)
    dim = np.where(LABELS % 5 == 1, 0, STAIN)
    shifted = ndimage.shift(LABELS, 1, order=0)
    pairs = [(mask, STAIN) for mask in (cells, specked, cut, vast, shifted)]
    for mask, stain in [*pairs, (cells, junctions), (LABELS, hollow), (LABELS, dim), (LABELS, 0 * STAIN)]:
        nuclei = check(mask, stain)
        assert np.array_equal(nuclei.labels[0], mask)
        assert not nuclei.notes


def test_a_small_nucleus_with_another_s_number_gets_its_own():
    mask = LABELS.copy()
    mask[:2, :10] = 300
    assert len(np.unique(check(mask).labels)) == len(np.unique(LABELS)) + 1


def test_one_dim_nucleus_is_no_background():
    assert check(255 * (LABELS == 5), np.where(LABELS == 5, 0, STAIN)).labels.sum() == np.sum(LABELS == 5)


@pytest.mark.parametrize("side", [4, 18])
def test_another_image_s_mask_is_refused(side):
    labels, stain = scene(1, side)
    with pytest.raises(InputError, match="does not fit the image"):
        check(np.roll(labels, (7, 5), (0, 1)), stain)


@pytest.mark.parametrize(
    ("bright", "count", "fits"), [(160, 200, True), (110, 200, False), (2, 5, True), (5, 9, False)]
)
def test_few_or_partly_false_nuclei_get_the_benefit_of_the_doubt(bright, count, fits):
    """A right mask has 2 bright nuclei of 5, or fewer, once in 860 times; and 5 of 9 once in 1,600."""
    mask = np.where(count >= LABELS, LABELS, 0)
    stain = ndimage.gaussian_filter(np.where(mask > bright, -1.0, mask > 0), 1)
    with nullcontext() if fits else pytest.raises(InputError, match=f"{bright} of {count}"):
        check(mask, stain)


def test_without_a_stain_a_few_holes_invert_nothing_and_a_handful_do():
    assert [check(np.where((LABELS > 0) & (n >= LABELS), 0, 255), None).labels.max() for n in (3, 7)] == [
        1,
        7,
    ]


def test_a_numbered_background_is_found_in_crowded_tissue():
    crowded = expand_labels(LABELS, 3)
    assert 0.3 < np.mean(crowded == 0) < 0.5
    assert same_nuclei(check(crowded + 1).labels, crowded)


@pytest.mark.parametrize("classes", [2, 7])
def test_classes_are_refused(classes):
    with pytest.raises(InputError, match="classes of pixels"):
        check(np.where(LABELS, LABELS % classes + 2, 1))


def test_in_a_batch_the_disc_with_a_wrong_mask_fails_by_name(tmp_path):
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    image = np.stack([STAIN, np.where(LABELS > 150, 3, 1) * STAIN]).astype(np.uint16)
    for number, mask in enumerate([LABELS, np.roll(LABELS, (7, 5), (0, 1))]):
        tifffile.imwrite(tmp_path / f"images/leg {'ab'[number]}.tif", image + number)
        tifffile.imwrite(tmp_path / f"masks/leg {'ab'[number]}_labels.tif", mask)
    roles = {"nuclear": "C1", "marker": "C2", "report": False}
    study = fq.run(tmp_path / "images", masks=tmp_path / "masks", out=tmp_path / "study", **roles)
    assert list(study.results.failures) == ["leg b"]
    assert "leg b_labels.tif: It does not fit" in study.results.failures["leg b"]


def test_real_masks_fit_their_own_image_only(data):
    for path in sorted((data / "marcm-gut").glob("*_mask.ome.tif")):
        stack = fq.read_image(path.with_name(path.name.replace("_mask", "")))
        mask, stain = fit_mask(read_mask(path), stack, path)[0], np.asarray(stack.data[0, 0])
        assert np.array_equal(check(mask, stain).labels, mask)
        with pytest.raises(InputError, match="does not fit"):
            check(mask[:, ::-1], stain)


@pytest.mark.parametrize("skipped", [True, False], ids=["skipped", "unmarked cells are 0"])
def test_a_plane_without_its_marker_has_no_genotypes(tmp_path, skipped):
    marker = np.where(LABELS > 150, 3, int(skipped)) * STAIN
    image = np.stack([[STAIN, 0 * marker], [STAIN, marker], [STAIN, marker + skipped]]).astype(np.uint16)
    tifffile.imwrite(tmp_path / "leg.tif", image, imagej=True, metadata={"axes": "ZCYX"})
    tifffile.imwrite(tmp_path / "mask.tif", np.stack([LABELS] * 3), photometric="minisblack")
    options = {"nuclear": "C1", "marker": "C2", "scheme": "binary", "dimensions": "2d", "report": False}
    study = fq.run(tmp_path / "leg.tif", masks=tmp_path / "mask.tif", out=tmp_path / "study", **options)
    called = study.cells.groupby("z")["genotype"].agg(set).tolist()
    assert called == [{-1} if skipped else {0}, {0, 1}, {0, 1}]
    assert ("plane-not-acquired" in {note.code for note in study.results.notes}) == skipped
