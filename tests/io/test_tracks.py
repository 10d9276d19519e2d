import shutil
from xml.etree import ElementTree

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_flyqma as fq
from napari_flyqma.io.challenge import dot_frames, write_challenge
from napari_flyqma.simulation.movie import keep_seen, render_movie, simulate_detections
from napari_flyqma.simulation.settings import MovieSettings
from napari_flyqma.tracking import number_tracks

SHORT = MovieSettings(frames=10, cycle=6, founders=8, size=128, miss_rate=0.05)


@pytest.fixture(scope="module")
def truth():
    return number_tracks(simulate_detections(SHORT))


def as_btrack(truth):
    """Its rows by track, with a made-up one, as btrack's CSV has them."""
    first = truth.groupby("track").first()
    mother = first["parent"].map(truth["track"]).fillna(first.index.to_series()).astype(int)
    table = truth.assign(ID=truth["track"], parent=truth["track"].map(mother), root=0, z=0.0, dummy=False)
    table = pd.concat([table, table[-1:].assign(t=99, dummy=True)]).sort_values(["ID", "t"])
    return table[["ID", "t", "x", "y", "z", "parent", "root", "generation", "dummy"]]


def write_files(folder, truth):
    table = as_btrack(truth)
    table.to_csv(folder / "btrack.csv", sep=" ", index=False)
    with h5py.File(folder / "btrack.h5", "w") as file:
        file["objects/obj_type_1/coords"] = truth.assign(z=0, kind=1)[["t", "x", "y", "z", "kind"]].to_numpy()
        tracks, stops = table.groupby("ID"), table.groupby("ID").size().cumsum().to_numpy()
        file["tracks/obj_type_1/tracks"] = np.where(table["dummy"], -1, table.index)
        file["tracks/obj_type_1/map"] = np.column_stack([stops - tracks.size(), stops])
        file["tracks/obj_type_1/LBEPR"] = (
            tracks.first().reset_index()[["ID", "t", "t", "parent", "root"]].to_numpy(int)
        )
    spots = "".join(
        f'<Spot ID="{c.id}" FRAME="{c.t}" POSITION_X="{c.x}" POSITION_Y="{c.y}"/>' for c in truth.itertuples()
    )
    edges = truth[truth["parent"] >= 0]
    links = "".join(
        f'<Edge SPOT_SOURCE_ID="{c.id}" SPOT_TARGET_ID="{c.parent}"/>' for c in edges.itertuples()
    )
    (folder / "trackmate.xml").write_text(f"<TrackMate><Model>{spots}{links}</Model></TrackMate>")
    head = "LABEL,ID,TRACK_ID,POSITION_X,POSITION_Y,FRAME\nLabel,Spot ID,Track ID,X,Y,Frame\n"
    head += "Label,Spot ID,Track ID,X,Y,Frame\n,,,(micron),(micron),\n"
    rows = truth.assign(name="ID")[["name", "id", "lineage", "x", "y", "t"]].to_csv(header=False, index=False)
    for name in ("alone.csv", "a_spots.csv"):
        (folder / name).write_text(head + rows)
    edges = edges.rename(columns={"parent": "SPOT_SOURCE_ID", "id": "SPOT_TARGET_ID"})
    edges.to_csv(folder / "a_edges.csv", index=False)
    cells = truth.assign(z=0, label=truth["id"] + 1)
    write_challenge(folder / "ctc", cells, dot_frames(cells), SHORT.frames)
    return folder


@pytest.fixture(scope="module")
def files(truth, tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("tracks"), truth)


@pytest.mark.parametrize(
    "name", ["btrack.csv", "btrack.h5", "trackmate.xml", "a_spots.csv", "ctc", "ctc/res_track.txt"]
)
def test_every_format_holds_the_same_links(files, truth, name):
    scores = fq.score(files / name, truth, match="position")
    assert (scores["link_errors"], scores["mota"], scores["division_f1"]) == (0, 1, 1)


def test_spots_without_edges_are_linked_within_their_tracks(files, truth):
    assert (fq.read_detections(files / "alone.csv")["parent"] == truth["parent"]).mean() > 0.93


def test_the_challenge_s_rules_hold(tmp_path):
    movie = render_movie(SHORT)
    cells = number_tracks(keep_seen(movie.detections, np.arange(len(movie.detections)) % 11 > 0))
    write_challenge(tmp_path, cells, movie.labels.__getitem__, SHORT.frames)
    label, first, last, mother = np.loadtxt(tmp_path / "res_track.txt", int).T
    for t in range(SHORT.frames):
        mask = tifffile.imread(tmp_path / f"mask{t:03}.tif")
        assert (mask.dtype, mask.ndim) == (np.uint16, 2)
        assert set(np.unique(mask)) - {0} == set(label[(first <= t) & (t <= last)])
    assert (last[mother - 1] < first)[mother > 0].all()
    assert fq.score(tmp_path, cells, match="position")["link_errors"] == 0


@pytest.mark.parametrize(
    "name", ["btrack.csv", "btrack.h5", "trackmate.xml", "alone.csv", "ctc/res_track.txt"]
)
def test_a_damaged_file_is_read_or_refused_by_name(files, tmp_path, name):
    path, rng = shutil.copytree(files, tmp_path / "copy") / name, np.random.default_rng(0)
    whole, refusals = np.frombuffer(path.read_bytes(), np.uint8), []
    for trial in range(12):
        damaged = whole[: rng.integers(len(whole))] if trial % 3 == 0 else whole.copy()
        if trial % 3:
            damaged[rng.integers(len(whole), size=4)] = rng.choice(list(b"09-, \xff\0e\n"), 4)
        path.write_bytes(damaged.tobytes())
        try:
            assert {"x", "y"} <= set(fq.read_detections(path))
        except fq.InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(path.name in message for message in refusals)


def test_hdf5_links_to_other_files_are_not_followed(files, tmp_path):
    with h5py.File(tmp_path / "link.h5", "w") as file:
        file["objects"] = h5py.ExternalLink(files / "btrack.h5", "objects")
    with pytest.raises(fq.InputError, match="not btrack's"):
        fq.read_detections(tmp_path / "link.h5")


def test_btrack_s_own_file(data):
    path = data / "formats" / "tracks" / "btrack-mdck.h5"
    cells = fq.read_detections(path)
    with h5py.File(path) as file:
        listed = file["tracks/obj_type_1/LBEPR"][:]
    assert len(cells) == 52_581
    assert cells["track"].nunique() == len(listed)
    firsts = number_tracks(cells).assign(own=cells["track"]).groupby("own")["generation"].first()
    assert firsts[listed[:, 0]].tolist() == listed[:, 5].tolist()


@pytest.mark.parametrize("name", ["FakeTracks.xml", "Celegans-5pc-17timepoints.xml"])
def test_trackmate_s_own_files(data, name):
    path = data / "formats" / "tracks" / name
    cells, root = fq.read_detections(path), ElementTree.parse(path)
    shown = {track.get("TRACK_ID") for track in root.iter("TrackID")}
    tracks = [track for track in root.iter("Track") if track.get("TRACK_ID") in shown]
    merges = sum(int(track.get("NUMBER_MERGES")) + int(track.get("NUMBER_COMPLEX")) for track in tracks)
    assert (cells["parent"] >= 0).sum() == sum(map(len, tracks)) - merges


@pytest.mark.parametrize("name", ["btrack.csv", "alone.csv"])
def test_headers_in_another_letter_case(files, tmp_path, name):
    header, rows = (files / name).read_text().split("\n", 1)
    (tmp_path / name).write_text(f"{header.swapcase()}\n{rows}")
    links = ["id", "parent", *(["z"] if name == "btrack.csv" else [])]
    assert fq.read_detections(tmp_path / name)[links].equals(fq.read_detections(files / name)[links])


def test_btrack_tracks_count_among_the_objects_that_passed_its_filter(files, truth, tmp_path):
    shutil.copy(files / "btrack.h5", tmp_path)
    with h5py.File(tmp_path / "btrack.h5", "r+") as file:
        objects = file["objects/obj_type_1"]
        objects["coords"] = np.vstack([np.zeros((3, 5)), objects.pop("coords")[()]])
        objects["properties/area"] = np.r_[[5] * 3, [200] * len(truth)]
        file["tracks/obj_type_1"].attrs["f_expr"] = "area>100"
    found = fq.read_detections(tmp_path / "btrack.h5")
    assert found["rejected"].tolist() == [True] * 3 + [False] * len(truth)
    assert (
        found["parent"][3:].tolist()
        == truth["parent"].where(truth["parent"] < 0, truth["parent"] + 3).tolist()
    )
