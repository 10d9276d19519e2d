"""A folder is opened as the lab keeps it."""

import shutil
import tempfile
from itertools import chain, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import napari_flyqma as fq
from napari_flyqma.cli.app import main
from napari_flyqma.io.experiment import possible_fields
from napari_flyqma.io.file_names import name_parts
from napari_flyqma.model.notes import codes
from napari_flyqma.study.inputs.plan import Inputs, gather, read_experiment
from napari_flyqma.study.recipe import ImageSettings
from tests.experiment.lab import ROLES, files, lay_out, mask, noise, picture, save


def opened(tmp_path, *paths, **options):
    return gather(Inputs(paths or [tmp_path], **options), tmp_path / "study", ImageSettings())


@pytest.mark.parametrize(
    ("pattern", "parts", "channels"),
    [
        ("{image}_ch{part}", ("00", "01", "02"), None),
        ("{image} Channel {part}", (8, 9, 10), None),
        ("C{part}-{image}", (1, 2, 3), None),
        ("C{part}/{image}", (0, 1, 2), None),
        ("c{part}/{image}_C{part}", (1, 2, 3), None),
        ("{image}/Ch{part}", (1, 2, 3), None),
        ("{image}_{part}", ("Hoechst", "mCherry", "Dcp-1"), ("Hoechst", "mCherry", "Dcp-1")),
        ("{part}/{image}", ("dapi", "EGFP", "anti-Wg"), ("dapi", "EGFP", "anti-Wg")),
        ("{part}.{image}", (405, 488, 561), None),
        ("{image} ({part})", ("blue", "green", "red"), ("blue", "green", "red")),
        ("{image}_{part}", ("w1DAPI", "w2Elav", "w3GFP"), ("DAPI", "Elav", "GFP")),
        ("{image}_{part}", ("ch0_Elav", "ch1_DAPI", "ch2_Ci"), ("Elav", "DAPI", "Ci")),
    ],
)
@pytest.mark.parametrize("images", [("eye 1", "eye 10"), ("GFP-RNAi_a", "lacZ1"), ("ctrl_c1", "ctrl_c2")])
def test_a_file_a_channel(tmp_path, pattern, parts, channels, images):
    names = {image: [pattern.format(image=image, part=part) for part in parts] for image in images}
    found = lay_out(tmp_path, *chain(*names.values()))
    assert sorted(files(found, tmp_path).values()) == sorted(names.values())
    assert {image.channels for image in found.images} == {channels or ("C1", "C2", "C3")}
    assert {image.name for image in found.images} == set(images)


def test_channels_are_known_by_their_own_names_in_the_files(tmp_path):
    for image, (number, name) in product("ab", enumerate(["Elav", "Sens"])):
        metadata = {"axes": "YX", "Channel": {"Name": [name]}}
        tifffile.imwrite(tmp_path / f"{image}{number}.ome.tif", noise((image, name)), metadata=metadata)
    assert [image.channels for image in read_experiment(Inputs([tmp_path])).images] == [("Elav", "Sens")] * 2


@pytest.mark.parametrize("pattern", ["{}_Z{}", "{} slice {}", "{}/z-{:03}", "z{1}/{0}", "{}az{:02}"])
def test_a_file_a_plane_is_one_stack_in_the_order_of_the_numbers(tmp_path, pattern):
    names = {image: [pattern.format(image, z) for z in (9, 10, 11)] for image in ("wing2", "wing3")}
    assert [*files(lay_out(tmp_path, *chain(*names.values()), channels=[3]), tmp_path).values()] == [
        *names.values()
    ]
    stack = opened(tmp_path).sources[1].stack
    np.testing.assert_array_equal(stack.data[0], np.stack([noise(name, 3) for name in names["wing3"]], 1))


@pytest.mark.parametrize(
    ("names", "channels"),
    [
        (("mut_c1", "mut_c2"), [3]),
        (("a_GFP", "a_RFP"), [2]),
        (("lacZ_1", "lacZ_2"), [3]),
        (("fz1", "fz2"), []),
        (("img_405", "img_487", "img_488"), []),
        (("gut_t24", "gut_t48"), [3]),
        (("T1_a", "T2_a"), [3]),
    ],
)
def test_look_alikes_stay_apart(tmp_path, names, channels):
    found = lay_out(tmp_path, *names, channels=channels)
    assert [(image.name, image.disc) for image in found.images] == [(name, None) for name in names]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (("a_c1", "a_c2", "a_c3", "b_c1", "b_c3"), "b_c1.tif: this image has no file for channel 2"),
        (("a_DAPI", "a_GFP", "a_RFP", "b_GFP", "b_RFP"), "no file for channel dapi"),
        (("a_c1", "a_c2", "b_z1_c1", "b_z2_c1", "b_z1_c2", "b_z2_c2", "b_z3_c2"), "number of planes"),
    ],
)
def test_a_missing_file_never_shifts_the_others(tmp_path, names, message):
    found = lay_out(tmp_path, *names)
    assert [image.name for image in found.images] == ["a"]
    assert message in found.failures[0]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["C3-x", "C1-x", "C2-x"], [["C1-x", "C2-x", "C3-x"]]),
        (["x_RFP", "x_DAPI"], [["x_RFP", "x_DAPI"]]),
        (["a1_Wg", "a1_Ci", "a2_Ci", "a2_Wg"], [["a1_Wg", "a1_Ci"], ["a2_Wg", "a2_Ci"]]),
        (
            ["Wg_eye_1", "Ci_eye_1", "Wg_eye_2", "Ci_eye_2"],
            [["Wg_eye_1", "Ci_eye_1"], ["Wg_eye_2", "Ci_eye_2"]],
        ),
        (["g1_0", "g1_1", "g2_0", "g2_1"], [["g1_0", "g1_1"], ["g2_0", "g2_1"]]),
        (["stain", "my marker 2", "other"], [["stain", "my marker 2", "other"]]),
    ],
)
def test_joining_gives_an_image_for_each_animal(tmp_path, names, expected):
    paths = [save(tmp_path / f"{name}.tif", noise(name)) for name in names]
    assert list(files(read_experiment(Inputs(paths, join_channels=True)), tmp_path).values()) == expected


def test_an_image_counts_once_however_it_was_copied(tmp_path):
    lay_out(tmp_path, "a", "b", "MAX_b", channels=[3])
    lay_out(tmp_path, "c_DAPI", "c_GFP")
    shutil.copy(tmp_path / "c_GFP.tif", tmp_path / "c_GFP - Copy.tif")
    shutil.copy(tmp_path / "a.tif", tmp_path / "0 best one.tif")
    tifffile.imwrite(
        tmp_path / "b again.ome.tif", noise("b", 3), metadata={"axes": "CYX"}, compression="zlib"
    )
    found = opened(tmp_path)
    assert [(source.name, len(source.channels)) for source in found.sources] == [("a", 3), ("b", 3), ("c", 2)]
    said = " ".join(map(str, found.notes))
    assert all(name in said for name in ("MAX_b", "c_GFP - Copy", "0 best one", "b again"))


def test_no_image_is_passed_over_in_silence(tmp_path):
    lay_out(tmp_path, "day 1/a", "day 1/deeper/b", "stray_mask", ".hidden/c", channels=[2])
    (tmp_path / "day 1" / "slide.vsi").write_bytes(b"other")
    (tmp_path / "protocol.txt").write_text("Fix for 15 minutes.")
    save(fq.Study.create(tmp_path / "old study").folder / "exports" / "a.tif", noise("export"))
    found = read_experiment(Inputs([tmp_path]))
    assert [image.name for image in found.images] == ["a", "b"]
    assert ["slide.vsi" in failure for failure in found.failures] == [True]
    assert "stray_mask" in " ".join(map(str, found.notes))


@pytest.mark.parametrize(
    "pattern", ["{at}/{name}_cp_masks", "{at}/labels/{name}", "StarDist/{at}/{name}_DAPI", "{at}/mask_{name}"]
)
def test_masks_are_found_by_their_names_and_folders(tmp_path, pattern):
    places = list(product(("wild type", "RNAi"), ("1", "2")))
    masks = [pattern.format(at=at, name=name) for at, name in places]
    found = lay_out(
        tmp_path, *masks, *(f"{at}/{name}_{dye}" for at, name in places for dye in ("DAPI", "GFP"))
    )
    assert {image.name: image.mask for image in found.images} == {
        f"{name} ({at})": tmp_path / f"{mask}.tif" for (at, name), mask in zip(places, masks, strict=True)
    }
    assert not any(image.mask for image in read_experiment(Inputs([tmp_path], [Path("none")])).images)


def test_planes_with_a_mask_each_stay_one_animal(tmp_path):
    lay_out(tmp_path, "a_z1_mask", "a_z2_mask")
    found = lay_out(tmp_path, "a_z1", "a_z2", channels=[3])
    assert [(i.disc, i.mask.stem) for i in found.images] == [("a", "a_z1_mask"), ("a", "a_z2_mask")]


def save_fields(path, places):
    """Fields of 8 by 10 pixels of 2 µm, at (y, x) on the stage."""
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for y, x in places:
            plane = {"PositionY": [y], "PositionX": [x], "PositionYUnit": ["µm"], "PositionXUnit": ["µm"]}
            metadata = {"axes": "YX", "PhysicalSizeX": 2, "PhysicalSizeY": 2, "Plane": plane}
            tiff.write(noise((path.name, y, x)), metadata=metadata)


@pytest.mark.parametrize(
    ("places", "discs"),
    [
        ([(0, 0), (0, 20), (16, 20), (500, 0), (500, 18)], [0, 0, 0, 1, 1]),
        ([(0, 0), (0, 20.3), (0, 40.9), (17, 0)], [0, 0, 1, 2]),
    ],
)
def test_tiles_that_adjoin_are_one_disc(tmp_path, places, discs):
    save_fields(tmp_path / "scan.ome.tif", places)
    images = read_experiment(Inputs([tmp_path])).images
    assert pd.factorize(pd.Series([image.disc or image.name for image in images]))[0].tolist() == discs


def test_files_are_tiles_only_in_a_grid_and_under_one_name(tmp_path):
    for name, place in {"a1": (5, 0), "a2": (5, 18), "a3": (9, 5), "b1": (5, 36)}.items():
        save_fields(tmp_path / f"{name}.ome.tif", [place])
    assert [bool(image.disc) for image in read_experiment(Inputs([tmp_path])).images] == [1, 1, 0, 0]


def test_the_tiles_of_a_real_scan_are_one_disc(data):
    images = read_experiment(Inputs([data / "formats" / "lif" / "tiles_tzc.lif"])).images
    assert (len(images), len({image.disc or image.name for image in images})) == (4, 1)


@pytest.mark.parametrize(
    ("names", "animals"),
    [
        (("b1g1p1", "b1g1p2", "b1g2p1", "b1g2p4"), 2),
        (("brain3_left", "brain3_right", "brain4_left"), 1),
        (("larva 1/a", "larva 1/b", "larva 2/a", "larva 2/b"), 2),
        (("eye_ch00", "eye_ch01"), 1),
        (("wt FOV 1", "wt FOV 2"), 1),
        (("wt1_1", "wt1_2", "wt2_1", "wt2_2"), 2),
        (("w1118_1", "w1118_2"), 0),
        (("wt/disc1", "wt/disc2", "mut/disc1"), 0),
    ],
)
def test_names_that_suggest_fields_of_one_animal(tmp_path, names, animals):
    assert len(possible_fields(lay_out(tmp_path, *names, channels=[2]).images)) == animals


def test_the_doubt_comes_before_the_p_value_and_a_sheet_settles_it(tmp_path, capsys):
    for seed, name in enumerate(["fly1_field1", "fly1_field2", "fly2_field1"]):
        save(tmp_path / "lab" / f"{name}.tif", picture(seed))
    roles = ["--nuclear", "C1", "--reporter", "C2", "--marker", "C3"]
    with pytest.raises(SystemExit):
        main(["run", str(tmp_path / "lab"), "--out", str(tmp_path / "study"), *roles])
    printed = capsys.readouterr().out
    assert printed.index("Discs (animals): 3") < printed.index("fields of 1 animal") < printed.index("+/+")
    page = (tmp_path / "study" / "report.html").read_text("utf-8")
    assert page.index("fields of 1 animal") < page.index('class="findings"')
    assert pd.read_csv(tmp_path / "study" / "comparison.csv")["caveat"].str.contains("one animal").all()

    sheet = pd.read_csv(tmp_path / "study" / "samples.csv")
    sheet.assign(disc=sheet["image"].str[:4]).to_csv(tmp_path / "study" / "samples.csv", index=False)
    study = fq.run(tmp_path / "lab", tmp_path / "study", **ROLES)
    assert study.discs["disc"].tolist() == ["fly1", "fly1", "fly2"]
    assert "fields-of-one-animal" not in codes(study.results.notes)


def test_the_saved_sheet_repeats_a_run(tmp_path):
    for seed, z, c in product(range(2), range(2), range(3)):
        save(tmp_path / "lab" / f"=é {seed}" / f"z{z}_ch{c}.tif", picture(seed)[c] + z)
    save(tmp_path / "lab" / "whole.tif", picture(5))
    save(tmp_path / "lab" / "whole_mask.tif", mask(5))
    first = fq.run(tmp_path / "lab", tmp_path / "first", **ROLES)
    assert first.discs["cells"].tolist() == [81] * 3
    second = fq.run(out=tmp_path / "second", samples=first.folder / "samples.csv", **ROLES)
    assert_frame_equal(second.cells, first.cells)
    assert (second.folder / "samples.csv").read_bytes() == (first.folder / "samples.csv").read_bytes()


def test_a_folder_that_has_moved_is_found_from_one_file(tmp_path):
    lay_out(tmp_path / "old", *(f"{dye}/{name}" for dye in ("DAPI", "GFP") for name in "ab"))
    with fq.Study.create(tmp_path / "study") as study:
        study.add(tmp_path / "old")
        (tmp_path / "old").rename(tmp_path / "new")
        study.relink(tmp_path / "new" / "DAPI" / "a.tif", disc="a")
        assert [(d.problem, d.stack.channels) for d in study.results.discs.values()] == [
            (None, ["DAPI", "GFP"])
        ] * 2


def test_the_parts_of_names_that_sort_them():
    parts = name_parts([f"{day}/a{a}g{g}p{p}" for day, a, g, p in product("xy", "12", "12", "12")])
    assert {"x y", "a1 a2", "a1g1 a1g2 a2g1 a2g2", "p1 p2"} <= {" ".join(sorted(set(part))) for part in parts}


@st.composite
def layouts(draw):
    """Return the axes by which files are split, and the path of each piece."""
    split = draw(st.permutations(draw(st.lists(st.sampled_from("czm"), unique=True))))
    words = {
        "c": draw(st.sampled_from(["c", "ch", "channel", None])),
        "z": draw(st.sampled_from(["z", "slice", "plane"])),
        "m": "tile",
    }
    order = draw(st.permutations(["animal", *split]))
    joints = [draw(st.sampled_from("_- ./")) for _ in order]
    gap, width = draw(st.sampled_from(["", "", "_", " "])), draw(st.integers(1, 4))
    first, case = draw(st.sampled_from([0, 1, 9])), draw(st.sampled_from([str, str.upper, str.title]))
    animal = draw(st.sampled_from(["gut{}", "wt-{}", "2026-03-0{}"]))

    def path(at):
        def word(axis):
            if axis == "animal":
                return animal.format(at[axis] + 1)
            if not words[axis]:
                return ("DAPI", "GFP", "RFP")[at[axis]]
            return f"{words[axis]}{gap}{at[axis] + first:0{width}}"

        return case("".join(joint + word(axis) for joint, axis in zip(joints, order, strict=True))[1:])

    return split, path


@settings(max_examples=60)
@given(layouts())
def test_any_layout_gives_the_same_pixels_and_animals(layout):
    split, path = layout
    tiles = 2 if "m" in split else 1
    truth = noise("all", 2, tiles, 3, 3)  # animal, tile, z, c
    with tempfile.TemporaryDirectory() as folder:
        for animal, m, z, c in product(
            range(2), range(tiles), *(range(3 if a in split else 1) for a in "zc")
        ):
            piece = truth[animal, m][[z] if "z" in split else slice(None)][
                :, [c] if "c" in split else slice(None)
            ]
            save(Path(folder, path({"animal": animal, "m": m, "z": z, "c": c}) + ".tif"), piece)
        found, animals = opened(Path(folder)), {}
        for source in found.sources:
            pixels = np.asarray(source.stack.data)[0].swapaxes(0, 1).tobytes()
            animals.setdefault(source.fields.get("part_of", source.name), set()).add(pixels)
    assert not found.failures
    assert sorted(map(sorted, animals.values())) == sorted(sorted(t.tobytes() for t in one) for one in truth)


def test_split_files_give_the_cells_of_the_whole(tmp_path):
    stack = np.stack([picture(3), picture(3) + 1])
    for z, c in np.ndindex(stack.shape[:2]):
        save(tmp_path / "split" / f"C{c + 1}-eye_Z{z + 1}.tif", stack[z, c])
    whole = fq.run(save(tmp_path / "eye.tif", stack), tmp_path / "a", **ROLES)
    assert_frame_equal(fq.run(tmp_path / "split", tmp_path / "b", **ROLES).cells, whole.cells)


def test_a_published_experiment_from_its_sheet_and_from_its_folders(data, tmp_path):
    folder = data / "tissue" / "gut-experiment"
    options = {"marker": "GFP", "scheme": "binary", "report": False}
    cells = fq.run(out=tmp_path, samples=folder / "samples.csv", **options).cells
    assert cells[["condition", "disc", "image"]].nunique().tolist() == [2, 6, 12]
    assert ((cells["GFP"] > 1000) == (cells["genotype"] == 1)).mean() >= 0.97

    stated = read_experiment(Inputs(samples=folder / "samples.csv")).images
    bare = read_experiment(Inputs([folder / "images", folder / "segmentations"])).images
    assert [(image.files, image.mask) for image in bare] == [(image.files, image.mask) for image in stated]
    assert len(possible_fields(bare)) == 6
