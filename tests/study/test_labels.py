import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from napari_flyqma.study.storage.labels import StoredLabels, encode_frame


def store(array, blobs):
    strips = {key: s for t, frame in enumerate(array) for key, s in encode_frame(t, frame, blobs).items()}
    return StoredLabels(array.shape, strips, blobs.__getitem__)


shapes = st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 150), st.integers(1, 9))


@given(shapes, st.integers(0, 99))
def test_stored_labels_behave_as_the_array(shape, seed):
    rng = np.random.default_rng(seed)
    array = rng.choice([0, 0, 0, 3, 70_000, 2**31 - 2], shape).astype(np.int32)
    blobs = {}
    labels = store(array, blobs)
    voxels = tuple(rng.integers(0, size, 20) for size in shape)

    assert np.array_equal(labels.read(), array)
    assert np.array_equal(labels.frame(0), array[0])
    assert np.array_equal(labels.at(voxels), array[voxels])
    assert labels.unused_label == array.max() + 1
    assert sorted(zip(*labels.voxels(0, [3]), strict=True)) == sorted(map(tuple, np.argwhere(array[:1] == 3)))

    expected = array.copy()
    expected[voxels] = 9
    painted = StoredLabels(shape, labels.strips | labels.painted(voxels, np.full(20, 9), blobs), blobs.get)
    assert np.array_equal(painted.read(), expected)
    assert painted.keys == store(expected, {}).keys != labels.keys
    for place, before, after in painted.differences(labels):
        assert np.array_equal(array[place], before)
        array[place] = after
    assert np.array_equal(array, expected)


def test_outside_the_image_there_is_no_nucleus():
    labels = store(np.ones((1, 1, 4, 4), np.int32), {})
    zeros = np.zeros(3, int)
    assert labels.at((zeros, zeros, np.array([-1, 2, 4]), zeros)).tolist() == [0, 1, 0]
