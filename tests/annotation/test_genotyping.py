import pickle
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_flyqma.annotation import annotate
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.progress import CancelledError
from napari_flyqma.model.schemes import make_scheme
from tests.annotation.mosaics import call, culture, marked

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
METHODS = ["field", "marginal", *(["paper"] if find_spec("infomap") else [])]
MARKERS = {"dosage": ["a"], "binary": ["a"], "twin-spot": ["a", "b"], "multicolor": ["a", "b"]}
levels = st.sampled_from([0, 1, 2, -1, np.nan, np.inf, 1e30, 1e-30]) | st.floats(0, 4096, width=32)
places = st.integers(0, 3) | st.floats(0, 1000, width=32)
rows = st.lists(
    st.tuples(places, places, levels, levels, st.sampled_from("pq"), st.integers(-6, 1)), max_size=50
)


@pytest.mark.parametrize("method", METHODS)
@given(rows, st.sampled_from(list(MARKERS)), st.booleans(), st.sampled_from([(), (0, 1), (1,)]))
def test_any_small_table_gets_a_sound_answer(method, rows, scheme, shared, genotypes):
    cells = pd.DataFrame(rows, columns=["x", "y", "a", "b", "disc", "fixed"])
    before, fixed, markers = cells.copy(), cells["fixed"].clip(lower=-1).to_numpy(int), MARKERS[scheme]
    found = call(cells, markers, fixed, method=method, scheme=scheme, shared=shared, genotypes=genotypes)
    pd.testing.assert_frame_equal(cells, before)
    measured, free = np.isfinite(cells[markers].to_numpy(float)).all(axis=1), fixed == -1
    assert set(found.genotype[measured & free]) <= set(genotypes or make_scheme(scheme, markers).genotypes)
    assert (found.genotype == fixed)[~free].all()
    sure = found.confidence[found.genotype != -1]
    assert ((sure >= 0) & (sure < 1 + 1e-9)).all()
    for model in list(found.models.values())[:1]:
        assert (call(cells, markers, model=model, scheme=scheme).genotype[measured] >= 0).all()


@pytest.mark.parametrize("method", METHODS)
def test_each_disc_gets_what_it_would_alone(method):
    discs = {name: marked(culture(300, seed=seed), 0.4) for seed, name in enumerate("ab")}
    cells = pd.concat([disc.assign(disc=name) for name, disc in discs.items()]).sort_index(kind="stable")
    together = pickle.loads(pickle.dumps(call(cells, method=method)))
    for name, disc in discs.items():
        np.testing.assert_array_equal(
            together.confidence[cells["disc"] == name], call(disc, method=method).confidence
        )


@pytest.mark.parametrize(("level", "genotype"), [(0.0, 0), (7.0, 1), (np.nan, -1)])
def test_a_constant_marker_is_one_genotype_with_a_note(level, genotype):
    found = call(culture(300).assign(marker=level))
    assert (found.genotype == genotype).all()
    assert found.notes


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        ({}, {"markers": ["RFP"]}, "no column 'RFP'"),
        ({}, {"markers": []}, "needs one marker"),
        ({}, {"scheme": "twin-spot"}, "needs two markers"),
        ({}, {"scheme": "twin-spot", "markers": ["marker", "MARKER"]}, "given twice"),
        ({"marker": "dim"}, {}, "no number"),
        ({"x": np.nan}, {}, "no position"),
        ({}, {"genotypes": (0, 3)}, "not 3"),
        ({}, {"fixed": [1]}, "1 fixed labels"),
        ({}, {"fixed": np.full(300, 5)}, "not 5"),
    ],
)
def test_wrong_input_is_named(change, arguments, message):
    with pytest.raises(InputError, match=message):
        call(marked(culture(300)).assign(**change), **arguments)


def test_a_model_of_another_scheme_is_refused():
    cells = marked(culture(300))
    with pytest.raises(InputError, match="is for the scheme dosage"):
        call(cells, scheme="binary", model=call(cells).models[""])


def test_progress_can_cancel():
    def cancel(task, fraction):
        if fraction:
            raise CancelledError

    with pytest.raises(CancelledError):
        annotate(marked(culture(300)), ["marker"], progress=cancel)


def test_as_many_colours_are_taken_as_a_genotype_of_one_byte_holds():
    cells = pd.DataFrame({"y": [0, 0, 9], "x": [0, 10, 5]} | dict.fromkeys("abcdefghi", 1.0))
    assert (call(cells, list("abcdefgh"), scheme="multicolor").genotype == 0).all()
    with pytest.raises(InputError, match="markers, not 9"):
        call(cells, list("abcdefghi"), scheme="multicolor")
