"""Files and discs are told apart, and paired, alike on every system."""

import os
import shutil
import unicodedata
import zipfile
from pathlib import Path

import pytest

from napari_flyqma.io.files import unpack
from napari_flyqma.io.samples import read_samples
from napari_flyqma.io.tables import read_table
from napari_flyqma.model.errors import InputError
from napari_flyqma.study.inputs.companions import by_order, in_folder
from napari_flyqma.study.inputs.plan import Inputs, gather, read_experiment
from napari_flyqma.study.recipe import ImageSettings


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("a")
    return [folder / name for name in names]


def test_an_archive_whose_names_differ_only_in_case(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("Disc/a.json", "1")
        archive.writestr("disc/a.json", "2")
    with pytest.raises(InputError, match="one file on Windows and macOS"):
        unpack(tmp_path / "a.zip", tmp_path / "out", lambda name: True)


def test_names_that_look_alike_are_one_disc(tmp_path):
    (tmp_path / "a.csv").write_text("disc,x,y\né 1,1,2\ne\u0301\u00a01,3,4\n", "utf-8")
    assert read_table(tmp_path / "a.csv")["disc"].tolist() == ["é 1"] * 2


def test_a_mask_is_found_however_its_accents_are_stored(tmp_path):
    image, mask = touch(tmp_path, "é.tif", unicodedata.normalize("NFD", "masks/É_Mask.tif"))
    assert in_folder({image: ["é"]}, [mask], "mask")[image].samefile(mask)


def test_images_of_one_name_share_no_mask(tmp_path):
    images = touch(tmp_path, "control/1.tif", "mutant/1.tif")
    masks = touch(tmp_path, "control/1_mask.tif", "mutant/1_mask.tif")
    assert by_order(dict.fromkeys(images, "1"), masks, "mask") == dict(zip(images, masks, strict=True))
    with pytest.raises(InputError, match="mask of both"):
        in_folder(dict.fromkeys(images, "1"), touch(tmp_path, "masks/1.tif"), "mask")


def test_a_moved_image_takes_the_row_of_one_file(made, tmp_path):
    inputs = Inputs([Path(shutil.copy(made / "a.png", tmp_path / "1.PNG"))], samples=tmp_path / "a.csv")
    inputs.samples.write_text("file,condition\ncontrol/1.png,control\n")
    assert [image.condition for image in read_experiment(inputs).images] == ["control"]
    inputs.samples.write_text("file,condition\ncontrol/1.png,control\nmutant/1.png,mutant\n")
    with pytest.raises(InputError, match="several rows"):
        read_experiment(inputs)


def test_a_file_listed_by_two_paths(tmp_path):
    (tmp_path / "a.csv").write_text(f"file\n1.tif\n../{tmp_path.name}/1.tif\n")
    with pytest.raises(InputError, match="listed twice"):
        read_samples(tmp_path / "a.csv")


def test_a_control_given_by_another_path_is_no_replicate(made, monkeypatch, tmp_path):
    monkeypatch.chdir(made)
    found = gather(Inputs([made / "a.png", made / "a.npy"], control=Path("a.npy")), tmp_path, ImageSettings())
    assert [source.fields.get("control") for source in found.sources] == [None, True]


def test_an_input_that_is_an_export_by_another_name(made, tmp_path):
    shutil.copy(made / "cells.csv", tmp_path / "Cells.csv")
    if not (tmp_path / "cells.csv").exists():  # Here letter case counts.
        os.link(tmp_path / "Cells.csv", tmp_path / "cells.csv")
    with pytest.raises(InputError, match="never changed"):
        gather(Inputs([tmp_path / "Cells.csv"]), tmp_path, ImageSettings())


def test_a_sheet_is_not_written_over(made, tmp_path):
    (tmp_path / "discs.csv").write_text(f"file\n{made / 'a.png'}\n", "utf-8")
    with pytest.raises(InputError, match="never changed"):
        gather(Inputs(samples=tmp_path / "discs.csv"), tmp_path, ImageSettings())
