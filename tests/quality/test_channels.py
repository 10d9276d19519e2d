import itertools

import numpy as np
import pytest
import tifffile
from pandas.testing import assert_frame_equal

import napari_flyqma as fq
from napari_flyqma.quality.matching import Profile, match_channels, profile_channels
from napari_flyqma.quality.roles import find_stain, is_better_marker

ROLES = {"nuclear": "C1", "reporter": "C2", "marker": "C3", "report": False}


@pytest.fixture(scope="module")
def images(discs):
    """Three discs as (C, Y, X), with the stain, the reporter and the marker."""
    stacks = [fq.read_image(discs / f"disc{number}.ome.tif") for number in (1, 2, 3)]
    return [np.stack([stack.plane(name) for name in ("DAPI", "GFP", "RFP")]) for stack in stacks]


def save(folder, images):
    folder.mkdir(exist_ok=True)
    for index, image in enumerate(images):
        tifffile.imwrite(folder / f"disc{index}.tif", image, imagej=True, metadata={"axes": "CYX"})
    return sorted(folder.glob("*.tif"))


def profiles(images, stain=None):
    return [profile_channels(image[None, :, None], stain) for image in images]


@pytest.fixture(scope="module")
def right(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("right")
    return fq.run(save(folder, images), out=folder / "study", **ROLES).comparison


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
@pytest.mark.parametrize("odd", [0, 2])
def test_any_order_of_one_image_is_found(images, order, odd):
    given = [image[list(order)] if index == odd else image for index, image in enumerate(images)]
    for image, true, match in zip(given, images, match_channels(profiles(given)), strict=True):
        assert match.certain
        assert np.array_equal(image[list(match.order)], true)


def test_the_first_image_settles_a_tie(images):
    given = [images[0], images[1][[0, 2, 1]], images[2][[0, 2, 1]], images[1][:, ::-1]]
    assert [match.order for match in match_channels(profiles(given))] == [
        (0, 1, 2),
        *[(0, 2, 1)] * 2,
        (0, 1, 2),
    ]


def test_other_laser_settings_are_measured_and_are_no_other_order(images):
    given = [*images[:2], 300 + images[2] * np.reshape([1, 4, 0.5], (3, 1, 1))]
    match = match_channels(profiles(given))[2]
    assert match.certain
    assert match.order == (0, 1, 2)
    assert match.gains == pytest.approx((1, 4, 0.5), rel=0.3)


@pytest.mark.parametrize(
    ("way", "order", "certain"), [(0.45, (0, 1), True), (0.65, (0, 1), False), (0.8, (1, 0), True)]
)
def test_an_image_between_two_orders_is_in_doubt(way, order, certain):
    usual = np.array([[0.0] * 10, [0.6] * 10])
    odd = (1 - way) * usual + way * usual[::-1]
    match = match_channels([Profile(features) for features in (usual, usual, usual, odd)])[3]
    assert (match.order, match.certain) == (order, certain)


def test_a_run_mends_the_order_and_says_so(images, right, tmp_path):
    given = [images[0], images[1][[2, 0, 1]], images[2]]
    with fq.run(save(tmp_path, given), out=tmp_path / "study", **ROLES) as study:
        assert_frame_equal(study.comparison, right)
        assert [note.disc for note in study.results.notes if note.code == "channel-order"] == ["disc1"]
        assert study.undo() == "Mend the channels"
        with pytest.warns(UserWarning, match="disc1: its channels are in another order"):
            assert set(study.cells["disc"]) == {"disc0", "disc2"}
        study.set_recipe(check_channels=False)
        assert not study.results.failures


@pytest.mark.parametrize("marker", ["C3", "C1"], ids=["marker twice", "exchanged"])
def test_the_marker_given_as_the_stain_is_mended(images, right, tmp_path, marker):
    roles = ROLES | {"nuclear": "C3", "marker": marker}
    study = fq.run(save(tmp_path, images), out=tmp_path / "study", **roles)
    assert_frame_equal(study.comparison, right)
    assert "stain-changed" in {note.code for note in study.results.notes}


@pytest.mark.parametrize(("exchanged", "is_withheld"), [(1, False), (2, True)])
def test_a_reporter_that_is_the_better_marker_in_many_images_gets_no_fold_change(
    images, tmp_path, exchanged, is_withheld
):
    rng, given = np.random.default_rng(0), [*images, images[0][:, ::-1], images[1][:, ::-1]]
    for index in range(exchanged):  # a reporter that is the marker, beside a marker with patches of noise
        noise = np.kron(rng.lognormal(0, 0.15, (36, 36)), np.ones((8, 8)))
        given[index] = np.stack([given[index][0], given[index][2], given[index][2] * noise]).astype("u2")
    with fq.run(save(tmp_path, given), out=tmp_path / "study", bleedthrough="none", **ROLES) as study:
        assert study.comparison["reason"].str.contains("seem to be exchanged").all() == is_withheld


@pytest.mark.parametrize(
    ("levels", "cells", "expected"), [((0, 1, 2), 12, True), ((0, 1, 1), 12, False), ((0, 1, 2), 7, False)]
)
def test_only_a_reporter_that_follows_both_steps_is_a_better_marker(levels, cells, expected):
    copies, noise = np.repeat([0, 1, 2], cells), np.random.default_rng(0).normal(size=(2, 3 * cells))
    assert (
        is_better_marker(copies, copies + 0.3 * noise[0], np.take(levels, copies) + 0.05 * noise[1])
        == expected
    )


@pytest.mark.parametrize(
    ("missing", "level", "floor", "found"),
    [(0.16, 0, 0, 1), (0.07, 0, 0, 0), (0.3, 0.15, 0, 1), (0.3, 0.42, 0, 0), (0.3, 0, 60, 0)],
    ids=["many lacking", "few lacking", "dark", "only dim", "a hazy rival"],
)
def test_a_stain_must_show_the_nuclei_of_a_sharp_rival(missing, level, floor, found):
    y, x = np.mgrid[:300, :300]
    nuclei = np.hypot(y % 20 - 10, x % 20 - 10) < 6
    number = (y // 20 * 15 + x // 20) / 225
    haze = 10.0 * (y < 285)
    planes = [
        haze + 100 * nuclei * np.where(number < missing, level, 1),
        haze + floor * (y < 285) + 100 * nuclei,
    ]
    assert find_stain(np.array(planes, np.float32), 0) == found


def test_real_guts_keep_their_stain_and_their_order(data):
    files = [path for path in sorted((data / "marcm-gut").glob("*.tif")) if "mask" not in path.name]
    guts = [np.asarray(fq.read_image(path).data) for path in files]
    found = [profile_channels(gut, 0) for gut in guts]
    assert {profile.stain for profile in found} == {0}
    assert {(match.order, match.certain) for match in match_channels(found, 0)} == {((0, 1, 2, 3), True)}
    assert sum(profile_channels(gut, 1).stain == 0 for gut in guts) >= len(guts) / 2
