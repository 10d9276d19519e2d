import zipfile
from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import pytest

import napari_flyqma as fq
from napari_flyqma.io.files import in_order
from napari_flyqma.model import limits
from napari_flyqma.study.storage import folders


@pytest.mark.parametrize("kind", [PurePosixPath, PureWindowsPath])
def test_files_have_one_order_on_every_system(kind):
    names = ["OME/METADATA.ome.xml", "labels/0", "labels.json"]
    assert [path.as_posix() for path in in_order(map(kind, reversed(names)))] == names


def test_on_windows_a_folder_is_writable_only_if_a_file_can_be_made(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_: tmp_path / "data")
    monkeypatch.setattr(folders, "sys", SimpleNamespace(platform="win32"))
    assert folders.folder_for(tmp_path / "a.tif").name == "a.tif.study"
    assert folders.folder_for(tmp_path / "gone" / "a.tif").parent == tmp_path / "data"
    assert not list(tmp_path.iterdir())


def test_an_archive_past_the_limit_is_refused_for_its_size(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("feed.json", "{}")
        archive.filelist[0].file_size = limits.ARCHIVE_BYTES + 1
    with pytest.raises(fq.InputError, match="unpacked bytes is past the limit"):
        fq.run(tmp_path / "a.zip", out=tmp_path / "study")
