import numpy as np
import pytest

import napari_flyqma as fq
from napari_flyqma.evaluation.segmentation import score_segmentation
from napari_flyqma.io.export import write_labels
from napari_flyqma.model.errors import InputError


def boxes():
    truth, labels = np.zeros((2, 40, 60), int)
    truth[:10, :10], labels[:10, :10] = 1, 2**40  # IoU 1
    truth[:10, 20:30], labels[:10, 22:32] = 2, 7  # IoU 80/120, 2 pixels off
    truth[20:30, :10], labels[20:30, 6:16] = 3, 1  # IoU 40/160
    labels[30:, 50:] = 2
    return labels, truth


def test_scores_match_arithmetic():
    assert score_segmentation(*boxes()) == pytest.approx(
        {
            **{"true": 3, "found": 4, "matched": 2, "precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7},
            **{"jaccard_50": 2 / 5, "jaccard_60": 2 / 5, "jaccard_70": 1 / 6, "jaccard_80": 1 / 6},
            **{"jaccard_90": 1 / 6, "iou": 5 / 6, "motp": 1, "pixel_identity": 180 / 480},
        }
    )


def test_planes_are_one_object_and_frames_are_not():
    labels, truth = (np.stack([image] * 2) for image in boxes())
    assert score_segmentation(labels, truth) == pytest.approx(score_segmentation(*boxes()))
    assert score_segmentation(labels[:, None], truth[:, None])["matched"] == 4


def test_halves_match_once():
    assert score_segmentation(np.array([[1, 2]]), np.array([[1, 1]]))["matched"] == 1


def test_nothing_found():
    labels, truth = boxes()
    score = score_segmentation(0 * labels, truth)
    assert score["f1"] == 0
    assert np.isnan(score["motp"])
    assert np.isnan(score_segmentation(0 * labels, 0 * truth)["f1"])


def test_other_shape_is_refused():
    with pytest.raises(InputError, match=r"\(2, 3\).*\(3, 2\)"):
        score_segmentation(np.ones((2, 3), int), np.ones((3, 2), int))


def test_label_movies_in_files_are_matched_frame_by_frame(tmp_path):
    _, frame = boxes()
    truth, renumbered = np.stack([frame, frame]), np.stack([frame, np.array([0, 2, 3, 1])[frame]])
    write_labels(tmp_path / "truth.tif", truth[:, None])
    write_labels(tmp_path / "found.tif", renumbered[:, None])
    for found in (tmp_path / "found.tif", renumbered, renumbered.tolist()):
        score = fq.score(found, tmp_path / "truth.tif")
        assert (score["true"], score["f1"]) == (6, 1)
