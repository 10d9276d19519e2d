import pytest

from napari_flyqma.io.experiment import Image
from napari_flyqma.io.samples import read_samples
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import codes


def test_a_sheet_as_typed_on_windows(tmp_path):
    (tmp_path / "b é.lif").touch()
    text = (
        "My guts; May; second try\r\nFile;Series;Disc;Group;Masks;ROI;Notes\r\n"
        "day 1\\a [1].tif;;01;Control;masks\\a.tif;NA;fine, I think\r\nb\u00a0é.lif;2,0;1;control.;;r.zip"
    )
    (tmp_path / "s.csv").write_bytes(text.encode("cp1252"))
    assert read_samples(tmp_path / "s.csv").images == [
        Image((tmp_path / "day 1/a [1].tif",), disc="01", condition="Control", mask=tmp_path / "masks/a.tif"),
        Image((tmp_path / "b é.lif",), series=2, disc="1", condition="Control", regions=tmp_path / "r.zip"),
    ]


def test_a_list_of_files(tmp_path):
    (tmp_path / "s.csv").write_text("file\na b.tif\nc d.tif\n")
    assert read_samples(tmp_path / "s.csv").images == [
        Image((tmp_path / name,)) for name in ("a b.tif", "c d.tif")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("disc,condition\na,b\n", "needs a column 'file'"),
        ("file,conditon\na.tif,b\n", "nearly 'condition'"),
        ("file,condition\n", "lists no file"),
        ("file,condition\n,b\n", "row 1 names no file"),
        ("file,series\na.lif,1.5\n", "series '1.5'"),
        ("file,series\na.lif,0\na.lif,\n", "listed twice"),
        ("file,condition\na.tif,b\nc.tif,\n", "c.tif has no condition"),
        ("DAPI,GFP\na.tif,b.tif\nc.tif,b.tif\n", "b.tif is listed twice"),
        ("image,file,z\na,a.tif,1\na,b.tif,1\n", "plane 1 twice"),
    ],
)
def test_refusals(tmp_path, text, cause):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=rf"s\.csv.*{cause}"):
        read_samples(tmp_path / "s.csv")


def read(tmp_path, text):
    (tmp_path / "s.csv").write_text(text, "utf-8")
    return read_samples(tmp_path / "s.csv")


@pytest.mark.parametrize("column", ["disc", "Fly", "larva_id", "Animal"])
def test_an_animal_is_known_by_its_name_in_any_spelling_and_its_condition(tmp_path, column):
    rows = [
        "a.tif,Wing\u00a01,wt",
        "b.tif,wing1,WT",
        "c.tif,wing 1 1,wt",
        "d.tif,wing 11,wt",
        "e.tif,wing 1,RNAi",
    ]
    found = read(tmp_path, "\n".join([f"file,{column},treatment", *rows]))
    assert [i.disc for i in found.images] == ["Wing 1", "Wing 1", "wing 1 1", "wing 11", "Wing 1 (RNAi)"]
    assert codes(found.notes) == {"disc-in-two-conditions"}


def test_a_column_a_channel(tmp_path):
    found = read(
        tmp_path,
        "Hoechst file,Wg,Ci,nuclear labels,notes\nh/1.tif,w/1.tif,c/1.tif,m/1.png,ok\nh/2.tif,,c/2.tif,,",
    )
    paths = tuple(tmp_path / folder / "1.tif" for folder in "hwc")
    assert found.images == [Image(paths, channels=("Hoechst", "Wg", "Ci"), mask=tmp_path / "m/1.png")]
    assert "channel Wg" in found.failures[0]


def test_a_row_a_plane(tmp_path):
    (image,) = read(tmp_path, "image,fly,z,file\na,Fly 1,1e1,top.tif\nA,fly 1,9,bottom.tif\n").images
    assert (image.planes, [file.stem for file in image.files]) == (2, ["bottom", "top"])


def test_a_column_that_may_be_the_condition_is_named(tmp_path):
    assert codes(read(tmp_path, "file,cross\na.tif,x\nb.tif,x\nc.tif,y\n").notes) == {"unused-column"}
