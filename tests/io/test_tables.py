import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from napari_flyqma.io.cell_tables import read_cells
from napari_flyqma.io.files import read_toml, write_toml
from napari_flyqma.io.tables import read_table
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError

CELLS = pd.DataFrame(
    {
        "disc": ["fémur, 1", "01", "NA"],
        "x": [1221.94, -3.25, 0.1 + 0.2],
        "y": [1, 20, 3],
        "RFP": [1.234, np.nan, 1e-9],
    }
)
PLAIN = CELLS.to_csv(index=False, lineterminator="\n")
HEADER, ROWS = PLAIN.split("\n", 1)
FORMS = {
    "semicolons and decimal commas": CELLS.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CELLS.to_csv(index=False, decimal=","),
    "tabs": CELLS.to_csv(index=False, sep="\t", na_rep="NaN"),
    "letter case": PLAIN.replace("disc,x,y", "DISC, X ,Y"),
    "byte-order mark": "\ufeff" + PLAIN,
    "Windows line ends": PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "blank rows": PLAIN.replace("\n", "\n\n,,,\n"),
    "title": "Cells; disc 1, 2 May\n\n" + PLAIN,
    "title saved by Excel": "My cells,,,\nDate,today,,\n,,,\n" + PLAIN,
    "separator line": "sep=,\n" + PLAIN,
    "comments": f"# a, b, c, d\n{HEADER}\n# first disc\n{ROWS}",
    "units": f"{HEADER}\n,(px),(px),(a.u.)\n{ROWS}",
    "summary": PLAIN + "\nTotal,1,2,3\nMean,1,2,3\n",
    "header twice": PLAIN + HEADER + "\n",
    "trailing separators": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "thousands and true minus": PLAIN.replace("1221.94", '"1,221.94"').replace("-3", "−3"),
    "no last line end": PLAIN.rstrip(),
    "Windows encoding": PLAIN.encode("cp1252"),
    "UTF-16": PLAIN.encode("utf-16"),
}


def saved(folder, content):
    (folder / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "t.csv"


@pytest.mark.parametrize("form", FORMS)
def test_forms_give_the_same_table(tmp_path, form):
    pd.testing.assert_frame_equal(read_cells(saved(tmp_path, FORMS[form])), CELLS, check_exact=True)


def test_workbook_with_a_cover_sheet_and_a_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="openpyxl") as book:
        book.book.create_sheet("notes")["A1"] = "Read me"
        CELLS.to_excel(book, sheet_name="cells", index=False, startrow=2, startcol=1)
        book.sheets["cells"]["A1"] = "My cells"
    pd.testing.assert_frame_equal(read_cells(tmp_path / "t.xlsx"), CELLS)


@pytest.mark.parametrize(
    ("text", "x"),
    [
        ("x;y\n1.234;2,5\n12;3\n", [1234, 12]),
        ("x;y\n1.234;2\n12;3\n", [1.234, 12]),
        ("x;y\n1,234;2\n12;3\n", [1.234, 12]),
        ("x\ty\n1,234\t2.5\n12\t3\n", [1234, 12]),
        ("x y\n1.5 2\n12 3\n", [1.5, 12]),
    ],
)
def test_the_whole_table_settles_the_decimal_mark(tmp_path, text, x):
    assert read_cells(saved(tmp_path, text))["x"].tolist() == x


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x\ty\n1,234\t2\n", "decimals or thousands"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "more values than the header"),
        ("1,2\n3,4\n", "no header"),
        ("x,y\n1,2\nabout 3,4\n", "'about 3' in row 2"),
        ("x,y,a\n1,2,3\n4,5", "cut off"),
        ('x,y,a\n1,2,3\n4,5,"b\n', "quote"),
        ("disc,x,y\na,1,2\n,3,4\n", "no disc in row 2"),
        ("nucleus_centre_x,nucleus_centre_y,cell_centre_x,cell_centre_y\n1,2,3,4\n", "--x and --y"),
        ("speed_x,speed_y\n1,2\n", "--x and --y"),
        ("\n\n", "no table"),
        (b"\x00\x01", "not text"),
        (b"\xd0\xcf\x11\xe0", "xlsx"),
        ("", "empty"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"t\.csv.*{cause}"):
        read_cells(saved(tmp_path, text))


@pytest.mark.parametrize(
    "header",
    [
        "Centroid X µm,Centroid Y µm,a,b",
        "X (px),Y (px),X (µm),Y (µm)",
        "X,Y,XM,YM",
        "XM,YM,BX,BY",
        "centroid-1,centroid-0,a,b",
        "centroidX,centroidY,a,b",
        "Location_Center_X,Location_Center_Y,AreaShape_Center_X,AreaShape_Center_Y",
    ],
)
def test_positions_are_recognised(tmp_path, header):
    assert read_cells(saved(tmp_path, f"{header}\n1,2,3,4\n"))[["x", "y"]].to_numpy().tolist() == [[1, 2]]


def test_named_positions_win_and_nothing_is_lost(tmp_path):
    cells = read_cells(saved(tmp_path, "x,y,u,v,Frame\n1,2,3,4,5\n"), x="U", y="v")
    assert cells.iloc[0].to_dict() == {
        "x_input": 1,
        "y_input": 2,
        "u": 3,
        "v": 4,
        "Frame": 5,
        "x": 3,
        "y": 4,
        "t": 5,
    }


def test_limits(tmp_path, made, monkeypatch):
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.save(tmp_path / "t.xlsx")
    with zipfile.ZipFile(tmp_path / "t.xlsx", "a") as archive:
        archive.writestr("padding", b"")
        archive.getinfo("padding").file_size = 2**40
    with pytest.raises(InputError, match="unpacked bytes is past the limit"):
        read_table(tmp_path / "t.xlsx")
    monkeypatch.setattr(limits, "CELLS", 2)
    for name in ("cells.csv", "cells.xlsx", "cells.parquet"):
        with pytest.raises(InputError, match="3 rows is past the limit of 2"):
            read_table(made / name)


def test_recipes(tmp_path):
    path = tmp_path / "recipe.toml"
    write_toml(path, {"roles": {"marker": ("é", "$x_$"), "nuclear": None}})
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_toml(path) == {"roles": {"marker": ["é", "$x_$"]}}
    path.write_text("a = 1\nb = 1,5\n")
    with pytest.raises(InputError, match=r"recipe\.toml.*line 2"):
        read_toml(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252", "mac_roman"])
@pytest.mark.parametrize("name", ["µm", "témoin", "contrôle", "Flügel", "préparé à 5 µM"])
def test_short_western_files(tmp_path, encoding, name):
    (tmp_path / "t.csv").write_bytes(f"x,condition\n1,{name}\n".encode(encoding))
    assert read_table(tmp_path / "t.csv")["condition"].tolist() == [name]


@pytest.mark.parametrize("name", ["Δ μm", "5 µm €", "−/− ♂", "диск"])
def test_text_that_is_utf8_is_read_as_such(tmp_path, name):
    (tmp_path / "t.csv").write_bytes(f"x,condition\n1,{name}\n".encode())
    assert read_table(tmp_path / "t.csv")["condition"].tolist() == [name]
