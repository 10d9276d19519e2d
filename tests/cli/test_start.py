import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
ENTRY = PROJECT["scripts"]["flyqma"].removesuffix(":main")
# Starts the command as its installed script does, and presses Ctrl-C as a module is about to be imported.
SCRIPT = """
import signal, sys
signal.signal(signal.SIGINT, signal.{handler})

class Press:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {error} from None

sys.meta_path.insert(0, Press())
from {entry} import main
main()
"""


def start(module, *arguments, handler="default_int_handler", error="KeyboardInterrupt"):
    script = SCRIPT.format(module=module, handler=handler, entry=ENTRY, error=error)
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True)


@pytest.mark.parametrize("module", ["typer", "numpy"])
@pytest.mark.parametrize("error", ["KeyboardInterrupt", "ImportError"])  # compiled modules raise the second
def test_ctrl_c_during_the_imports_ends_the_command_quietly(module, error):
    ended = start(module, "info", "no such file", error=error)
    assert (ended.returncode, ended.stdout, ended.stderr.strip()) == (130, b"", b"")


def test_the_entry_point_imports_nothing_before_it_can_catch_ctrl_c():
    script = f"import sys; before = set(sys.modules); import {ENTRY}; print(*set(sys.modules) - before)"
    imported = subprocess.check_output([sys.executable, "-c", script]).split()
    assert {name.partition(b".")[0] for name in imported} == {b"napari_flyqma"}


def test_a_command_that_was_told_to_ignore_ctrl_c_goes_on():
    assert start("typer", "--version", handler="SIG_IGN").stdout.startswith(b"napari-flyqma")


def test_the_citation_names_the_version_that_the_command_reports():
    version = start("", "--version").stdout.split()[-1].decode()
    assert f"version: {version}" in (ROOT / "CITATION.cff").read_text("utf-8").splitlines()
