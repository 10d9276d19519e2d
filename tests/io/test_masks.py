import numpy as np
import pytest
import tifffile
from PIL import Image

from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.stack import Stack

LABELS = np.random.default_rng(0).choice([0, 1, 7, 100], (3, 10, 14))


@pytest.mark.parametrize("dtype", ["i1", "u1", ">u2", "i4", "u8", "f4"])
def test_any_type_of_whole_numbers(tmp_path, dtype):
    np.save(tmp_path / "a.npy", np.asfortranarray(LABELS.astype(dtype)))
    tifffile.imwrite(tmp_path / "a.tif", LABELS.astype(dtype), photometric="minisblack")
    for name in ("a.npy", "a.tif"):
        np.testing.assert_array_equal(read_mask(tmp_path / name), LABELS[None].astype(np.int32), strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["P", "L", "RGB", "1"])
def test_pictures(tmp_path, mode, suffix):
    picture = Image.fromarray(LABELS[0] > 0 if mode == "1" else LABELS[0].astype(np.uint8))
    if mode == "P":
        picture.putpalette(np.random.default_rng(0).bytes(768))
    picture.convert(mode).save(tmp_path / f"a{suffix}")
    mask = read_mask(tmp_path / f"a{suffix}")[0, 0]
    np.testing.assert_array_equal(*((mask > 0, LABELS[0] > 0) if mode == "1" else (mask, LABELS[0])))


def test_numbers_past_32_bits_stay_apart(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0, 2**40], [2**41, 5]]))
    assert read_mask(tmp_path / "a.npy")[0, 0].tolist() == [[0, 2], [3, 1]]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (LABELS / 3, "whole numbers"),
        (-LABELS, "negative"),
        (np.array({"masks": 1}), "pickled"),
        (LABELS + 1j, "type"),
    ],
)
def test_what_is_no_mask(tmp_path, values, cause):
    np.save(tmp_path / "a.npy", values)
    with pytest.raises(InputError, match=cause):
        read_mask(tmp_path / "a.npy")


def test_colour_pictures_and_channels(made, pixels):
    with pytest.raises(InputError, match="colour picture"):
        read_mask(made / "a.png")
    np.testing.assert_array_equal(read_mask(made / "plain.ome.tif"), pixels[:, 0])


def test_a_header_that_states_more_than_the_file_holds(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<i8", "fortran_order": False, "shape": (10**6,) * 2}
        )
    with pytest.raises(InputError, match="cut off"):
        read_mask(tmp_path / "a.npy")


def test_fit():
    stack = Stack(np.zeros((3, 1, 1, 10, 14)), ["C1"])
    np.testing.assert_array_equal(fit_mask(LABELS[None], stack, "m.tif"), LABELS[:, None])
    with pytest.raises(InputError, match=r"m\.tif is 3 × 14 × 10, but the image disc is 3 × 10 × 14"):
        fit_mask(LABELS.swapaxes(1, 2), stack, "m.tif")
    with pytest.raises(InputError, match="is 10 × 14, but"):
        fit_mask(LABELS[0], stack, "m.tif")
