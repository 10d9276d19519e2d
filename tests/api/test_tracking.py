import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import tifffile

import napari_flyqma as fq
from napari_flyqma.api.simulations import write_movie
from napari_flyqma.cli.app import main
from napari_flyqma.simulation.movie import simulate_detections
from napari_flyqma.simulation.settings import MovieSettings

SHORT = MovieSettings(frames=16, cycle=8, lag=2, founders=16, size=160, recombination_rate=0.4)


@pytest.fixture(scope="module")
def movie(tmp_path_factory):
    return write_movie(tmp_path_factory.mktemp("movie"), "movie", SHORT).parent


@pytest.fixture(scope="module")
def tracked(movie):
    fq.track_movies(movie / "movie.ome.tif", movie / "study", nuclear="H2B", report=False)
    return movie


@pytest.fixture
def study(tracked, tmp_path):
    with fq.Study.open(shutil.copytree(tracked, tmp_path / "copy") / "study") as copy:
        yield copy


def flyqma(*arguments):
    with pytest.raises(SystemExit) as end:
        main(list(map(str, arguments)))
    return end.value.code


def a_division(cells):
    mother = cells["parent"][cells["parent"].duplicated() & (cells["parent"] >= 0)].iloc[5]
    return mother, *cells["id"][cells["parent"] == mother]


def test_the_command_and_the_function_agree_and_keep_the_input(movie, tmp_path, capsys):
    table = pd.read_csv(movie / "movie_detections.csv").sample(frac=1, random_state=0)
    table = table.assign(t=table["t"] * 2.5, id=table["id"] * 3 + 7, label="a", age=1, track=4).drop(
        columns="parent"
    )
    table.to_csv(tmp_path / "a&b.csv", index=False)
    before = table.copy()
    linked = fq.track(table, marker="MARKER")
    assert table.equals(before)
    assert linked.index.equals(table.index)
    assert (
        flyqma("track", tmp_path / "a&b.csv", "--out", tmp_path / "out", "--marker", "marker", "--ctc") == 0
    )
    assert "median cycle" in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "out" / "detections.csv")
    pd.testing.assert_frame_equal(written[linked.columns], linked.reset_index(drop=True), check_dtype=False)
    assert [name.removesuffix("_input") for name in written.columns[: table.shape[1]]] == list(table.columns)
    assert (written["genotype"] == written["genotype_input"]).mean() > 0.9
    assert pd.read_csv(tmp_path / "out" / "tracks.csv")["cycle_length"].median() == pytest.approx(20, abs=2.5)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert all(part in page for part in ("Trees of a&amp;b", "Clone growth", "sister"))
    assert len(list(tmp_path.glob("out/exports/ctc/*/mask*.tif"))) == SHORT.frames


def test_an_image_movie_and_label_movies_give_the_true_links(tracked, tmp_path):
    truth = tracked / "movie_truth.csv"
    assert fq.score(tracked / "study" / "detections.csv", truth)["mota"] > 0.97
    tifffile.imwrite(tmp_path / "bare.tif", tifffile.imread(tracked / "movie_mask.ome.tif"))
    study = fq.track_movies(
        [tracked / "movie_mask.ome.tif", tmp_path / "bare.tif"], tmp_path / "out", report=False
    )
    for _, cells in study.detections.groupby("disc"):
        assert fq.score(cells, truth)["mota"] > 0.99
        assert not any(name.startswith("C1") for name in cells)
    files = fq.export(study, tmp_path / "more", tables=["xlsx", "csv"], images=True, report=False)
    assert len(pd.read_excel(files[0], "detections")) == len(study.detections)
    assert fq.score(tmp_path / "more" / "ctc" / "bare", cells)["link_errors"] == 0


def test_several_movies_in_one_table_keep_its_order(tmp_path):
    parts = [simulate_detections(SHORT.replace(seed=seed)).assign(disc=f"0{seed}") for seed in range(3)]
    table = pd.concat(parts).sample(frac=1, random_state=0, ignore_index=True)
    table.to_csv(tmp_path / "all.csv", index=False)
    study = fq.track_movies(tmp_path / "all.csv", tmp_path / "out", report=False)
    assert study.detections[["disc", "id"]].equals(table[["disc", "id"]])
    assert study.detections["parent"].equals(fq.track(table)["parent"])
    assert set(study.lineages.rates["unit"]) == {"movie"}


def test_exporting_again_clears_the_notice_and_progress_only_rises(study):
    fq.export(study, tables="csv", report=False)
    study.cut_link(a_division(study.detections)[1])
    notice, fractions = study.folder / "exports" / "OUTDATED.txt", []
    assert notice.exists()
    fq.export(study, tables="csv", report=False, progress=lambda _, done: fractions.append(done))
    assert not notice.exists()
    assert fractions == sorted(fractions)


def test_edits_are_undone_saved_and_exported(study):
    before = study.detections
    mother, first, second = a_division(before)
    study.cut_link(first)
    assert (study.detections["parent"] != before["parent"]).sum() == 1
    assert len(study.tracks) == before["track"].max() - 1
    assert "tracks.csv" in (study.folder / "OUTDATED.txt").read_text("utf-8")
    study.join_link(mother, first)
    assert study.detections["parent"][[first, second]].tolist() == [mother, -1]
    study.cut_link(first)
    assert study.detections["parent"][[first, second]].tolist() == [-1, -1]
    study.mark_division(mother, first, second)
    assert study.detections["parent"].equals(before["parent"])
    study.undo()
    study.close()
    assert pd.read_csv(study.folder / "detections.csv")["parent"][[first, second]].tolist() == [-1, -1]
    assert not (study.folder / "OUTDATED.txt").exists()
    assert not (study.folder / "cells.csv").exists()
    for edit, ids in (
        (study.cut_link, [first]),
        (study.join_link, [first, mother]),
        (study.cut_link, [10**6]),
    ):
        with pytest.raises(fq.InputError):
            edit(*ids)


def test_edits_hold_through_new_tracking_and_new_nuclei(study):
    cells = study.detections
    mother, first, _ = a_division(cells)
    stranger = cells[(cells["t"] == cells["t"][first]) & (cells["parent"] != mother)].index[0]
    study.join_link(mother, stranger)
    study.retrack()
    study.delete_nuclei([1], t=0)
    study.close()
    again = fq.track_movies([], study.folder, diameter=11, max_gap=1, report=False).detections

    def row(old):
        return (
            (again[["t", "y", "x"]] - cells.loc[old, ["t", "y", "x"]])
            .abs()
            .mul([99, 1, 1])
            .sum(axis=1)
            .idxmin()
        )

    assert again.index[again["parent"] == row(mother)].tolist() == [row(stranger)]
    study.set_recipe(diameter=11)
    study.delete_nuclei([again["label"][row(stranger)]], t=cells["t"][stranger])
    assert any("end in no nucleus: 1" in note for note in study.notes)


def test_a_study_of_movies_and_one_of_discs_stay_apart(study, analysed):
    with pytest.raises(fq.InputError, match="study of movies"):
        fq.run([], study.folder)
    with pytest.raises(fq.InputError, match="study of discs"):
        fq.track_movies(study.folder / "detections.csv", analysed / "study")
    assert "Kinship" in [path.stem for path in fq.export(study, figures="svg")]
    assert "Lineages in movie" in (study.folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,y,x\n", "no detections"),
        ("y,x\n1,2\n", "no column 't'"),
        ("t,y,x\n0,1,2\n1,,2\n", "no position in row 2"),
        ("id,t,y,x\n4,0,1,2\n4,1,1,2\n", "id 4 is used again"),
    ],
)
def test_bad_detections_are_refused_before_anything_is_written(tmp_path, capsys, text, message):
    (tmp_path / "bad.csv").write_text(text)
    assert flyqma("track", tmp_path / "bad.csv", "--out", tmp_path / "out") == 2
    error = capsys.readouterr().err
    assert message in error
    assert "bad.csv" in error
    assert not (tmp_path / "out").exists()


def test_one_frame_empty_frames_and_a_blank_movie(tmp_path, capsys):
    (tmp_path / "one.csv").write_text("t,y,x\n3,1,2\n")
    (tmp_path / "gaps.csv").write_text(
        "t,y,x,z\n" + "".join(f"{t},{y},5,\n" for t in (0, 1, 2, 4, 5) for y in (0, 50))
    )
    tifffile.imwrite(tmp_path / "blank.tif", np.zeros((5, 40, 40), np.uint16))
    assert flyqma("track", tmp_path / "one.csv", "--out", tmp_path / "one") == 0
    assert (
        flyqma(
            "track", tmp_path / "gaps.csv", tmp_path / "blank.tif", "--out", tmp_path / "out", "--no-report"
        )
        == 1
    )
    assert "blank: There are no detections" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out" / "tracks.csv")["detections"].tolist() == [5, 5]


def test_the_lineage_graph_keeps_movies_apart(tmp_path):
    truths = {name: simulate_detections(SHORT.replace(seed=seed)) for seed, name in enumerate("ab")}
    for name, truth in truths.items():
        truth.drop(columns="parent").to_csv(tmp_path / f"{name}.csv", index=False)
    with fq.track_movies(sorted(tmp_path.glob("*.csv")), tmp_path / "study", report=False) as study:
        graph, tracks = study.lineage_graph(), study.tracks
    assert nx.is_branching(graph)
    assert list(graph) == list(zip(tracks["disc"], tracks["track"], strict=True))
    pd.testing.assert_frame_equal(pd.DataFrame(graph.nodes.values()), tracks, check_dtype=False)
    for name, truth in truths.items():
        divisions = (truth["parent"].value_counts().drop(-1) == 2).sum()
        edges = [(mother, daughter) for mother, daughter in graph.edges if mother[0] == name]
        assert len(edges) == pytest.approx(2 * divisions, rel=0.1)
        assert all(
            daughter[0] == name and graph.nodes[mother]["end"] < graph.nodes[daughter]["start"]
            for mother, daughter in edges
        )
