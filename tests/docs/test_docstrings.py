"""The examples in the docstrings run as they are written."""

import doctest
import importlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import napari_flyqma as fq

SOURCE = Path(fq.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module(name, analysed, tmp_path, monkeypatch):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(importlib.import_module(name)):
        if example.examples:
            monkeypatch.chdir(shutil.copytree(analysed, tmp_path / example.name.rpartition(".")[2]))
            study = fq.Study.open("study")
            example.globs = {"fq": fq, "np": np, "pd": pd, "study": study} | example.globs
            runner.run(example)
            study.history.release()
    assert runner.tries
    assert not runner.failures
