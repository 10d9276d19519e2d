import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser, pluginmanager):
    parser.addoption("--repin", action="store_true", help="Rewrite the values of the characterisation tests.")
    has_display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if has_display and pluginmanager.is_blocked("pytest-qt") and find_spec("pytestqt"):
        pluginmanager.import_plugin("pytestqt.plugin")


@pytest.fixture(scope="session")
def data():
    """The folder of real data that FLYQMA_TEST_DATA names."""
    if not os.environ.get("FLYQMA_TEST_DATA"):
        pytest.skip("FLYQMA_TEST_DATA is not set")
    return Path(os.environ["FLYQMA_TEST_DATA"]).resolve()


@pytest.fixture
def pinned(request):
    """Hold numbers to those in the `reference.json` beside the test, which `pytest --repin` rewrites.

    Such a characterisation test shows that a result has changed, and not that it is right.
    """
    path, name = request.path.with_name("reference.json"), request.node.name

    def check(values, rel):
        values = {key: float(value) for key, value in values.items()}
        stored = json.loads(path.read_text()) if path.exists() else {}
        if request.config.getoption("--repin"):
            stored[name] = {key: float(f"{value:.12g}") for key, value in values.items()}
            lines = (f"{json.dumps(key)}: {json.dumps(stored[key])}" for key in sorted(stored))
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        assert values == pytest.approx(stored[name], rel=rel, nan_ok=True)

    return check


@pytest.fixture(scope="session")
def discs(tmp_path_factory):
    """A folder of three small simulated discs, `disc1.ome.tif` and so on, each with its mask and truth."""
    from napari_flyqma.api.simulations import write_disc
    from napari_flyqma.simulation.settings import DiscSettings

    folder = tmp_path_factory.mktemp("discs")
    for seed in (1, 2, 3):
        write_disc(folder, f"disc{seed}", DiscSettings(size=288, effect=2, seed=seed))
    return folder


@pytest.fixture(scope="session")
def analysed(discs, tmp_path_factory):
    """A folder with the first of those discs and, in `study`, its analysis. Copy it before editing."""
    import napari_flyqma as fq

    folder = tmp_path_factory.mktemp("analysed")
    image = shutil.copy(discs / "disc1.ome.tif", folder)
    fq.run(image, out=folder / "study", marker="RFP", reporter="GFP", report=False)
    return folder


@pytest.fixture
def study(analysed, tmp_path):
    """A copy of that study, moved together with its image."""
    import napari_flyqma as fq

    copy = fq.Study.open(shutil.copytree(analysed, tmp_path / "copy") / "study")
    yield copy
    copy.history.release()
