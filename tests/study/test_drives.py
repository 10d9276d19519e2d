"""A study on a drive without locks, or read-only, or short of memory; and files that changed around it."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import tifffile

import napari_flyqma as fq
from napari_flyqma import measurement
from napari_flyqma.api.exporting import file_names
from napari_flyqma.cli.app import main
from napari_flyqma.plots.groups import short_name
from napari_flyqma.study import exports
from napari_flyqma.study.storage import folders, locks
from napari_flyqma.study.storage.cache import Cache
from napari_flyqma.study.storage.history import History
from napari_flyqma.study.storage.store import Change, Edit, Store

needs_flock = pytest.mark.skipif(sys.platform == "win32", reason="Windows has locks on every drive")
WITHOUT_LOCKS = """
import errno, fcntl, os, pathlib, sys
def refuse(*_): raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock = fcntl.lockf = refuse
from napari_flyqma.study.storage.history import History
from napari_flyqma.study.storage.store import Store
history = History(Store(pathlib.Path(sys.argv[1], "study.flyqma")), print)
history.acquire()
"""


@pytest.fixture(params=["ENOLCK", "ENOSYS"])
def no_locks(request, monkeypatch):
    """Python's locks fail, and so does any connection to SQLite that would take its own."""

    def refuse(*_):
        raise OSError(getattr(errno, request.param), "No locks")

    def connect(name, *arguments, real=sqlite3.connect, **options):
        if "nolock=1" not in str(name):
            raise sqlite3.OperationalError("disk I/O error")
        return real(name, *arguments, **options)

    for name in ("fcntl.flock", "fcntl.lockf"):
        monkeypatch.setattr(name, refuse)
    monkeypatch.setattr(sqlite3, "connect", connect)


def elsewhere(folder, then=""):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_LOCKS + then, folder], capture_output=True, text=True
    )


@needs_flock
def test_without_locks_a_study_has_one_writer(no_locks, tmp_path):
    (folder := tmp_path / "a #1? 50%").mkdir()
    (folder / ".lock").touch()
    history = History(Store(folders.make_entry(folder)), print)
    history.acquire()
    history.store.commit(Edit("", None, [Change("run", "last", None, "{}")]), {})
    assert "being edited by another program" in elsewhere(folder).stderr
    history.release()
    assert elsewhere(folder, "print(history.store.section('run'))").stdout.strip() == "{'last': '{}'}"
    assert sorted(path.name for path in folder.iterdir()) == [".lock", "study.flyqma"]


@needs_flock
def test_without_locks_a_crash_within_a_transaction_is_undone(no_locks, tmp_path):
    entry = folders.make_entry(tmp_path)
    # More than SQLite keeps in memory, so that the file itself is half changed.
    crash = "with history.store._transaction({'a': bytes(2**23)}): os._exit(0)"
    assert elsewhere(tmp_path, crash).returncode == 0
    assert entry.stat().st_size > 2**20
    History(Store(entry), print).acquire()
    assert entry.stat().st_size < 2**20


@needs_flock
def test_without_locks_a_reader_waits_for_the_writer(no_locks, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "PATIENCE", 0.1)
    writer = Store(folders.make_entry(tmp_path))
    with writer._transaction({"a": b"a"}), pytest.raises(fq.StudyError, match="in use"):
        Store(writer.path)


@needs_flock
def test_without_locks_a_study_is_edited_and_opened_again(study, no_locks):
    with fq.Study.open(study.folder) as opened:
        opened.set_genotype([0], 2)
    assert fq.Study.open(study.folder).cells["genotype_manual"].dropna().to_dict() == {0: 2}


def yours(study):
    return [path.name.split(" (")[0] for path in study.folder.glob("*your version*")]


def test_a_changed_result_is_kept_though_the_cache_is_lost(study):
    with (study.folder / "clones.csv").open("a") as file:
        file.write("my own line\n")
    assert exports.is_changed_by_user(study.history, Cache(study.folder / "none"), "clones.csv")
    (study.folder / "cache.sqlite").unlink()
    with fq.Study.open(study.folder) as again:
        again.set_genotype([0, 1, 2], 2)
    assert yours(study) == ["clones"]
    assert "my own line" in next(study.folder.glob("*your version*")).read_text("utf-8")


def test_results_of_unknown_origin_are_kept_only_where_they_differ(study):
    with closing(sqlite3.connect(study.folder / "study.flyqma")) as database, database:
        database.execute("DELETE FROM facts WHERE section = 'exported'")
    (study.folder / "zones.csv").write_text("mine")
    study.export()
    assert yours(study) == ["zones"]


def test_export_names_a_changed_image_and_does_without_a_missing_one(study):
    image, before = study.folder.parent / "disc1.ome.tif", (study.folder / "cells.csv").read_bytes()
    tifffile.imwrite(image, np.zeros((3, 288, 288), np.uint16), photometric="minisblack")
    with pytest.raises(fq.InputError, match=r"disc1\.ome\.tif has changed"):
        fq.export(study.folder, report=False)
    image.unlink()
    fq.export(study.folder, report=False)
    assert (study.folder / "cells.csv").read_bytes() == before


def test_a_read_only_study_is_exported_elsewhere(study, tmp_path, monkeypatch):
    # An administrator may write anywhere.
    monkeypatch.setattr(folders, "is_writable", lambda folder: folder != study.folder)
    files = [path for path in study.folder.iterdir() if path.name != "cache.sqlite"]
    before = [path.stat().st_mtime_ns for path in files]
    written = fq.export(study.folder, tmp_path / "out", tables="csv")
    assert tmp_path / "out/tables/cells.csv" in written
    assert [path.stat().st_mtime_ns for path in files] == before


def test_running_out_of_memory_names_the_file_and_the_remedy(discs, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(measurement, "measure", lambda *_, **__: np.empty(2**60, np.uint8))
    image = shutil.copy(discs / "disc2.ome.tif", tmp_path)
    with pytest.raises(fq.FlyqmaError, match=r"disc2\.ome\.tif needs more memory.*crop"):
        fq.run(image, out=tmp_path / "a", marker="RFP", reporter="GFP")
    with pytest.raises(SystemExit, match="2"):
        main(["run", os.fspath(image), "--out", str(tmp_path / "b"), "--marker", "RFP", "--reporter", "GFP"])
    assert "disc2.ome.tif needs more memory" in capsys.readouterr().err


def test_long_names_keep_both_ends_and_their_own_file_whatever_is_exported_with_them():
    names = [f"{'hsFLP_' * 10}{middle}{'_FRT82B' * 10} wing {n}" for middle in "ab" for n in (1, 2)]
    stems = [file_names([name])[0] for name in names]
    assert len(set(stems)) == 4
    assert [(stem[:5], stem[-6:]) for stem in stems[:2]] == [("hsFLP", "wing_1"), ("hsFLP", "wing_2")]


def test_long_names_in_a_plot_stay_distinct():
    names = [f"hsFLP; UAS-{gene} RNAi at 25 degrees" for gene in ("yki", "ykj")]
    names = [f"y w {name}" for name in names]
    assert short_name(names[0]) == short_name(names[1])
    assert [short_name(name, names).split() for name in names] == [name.split() for name in names]
