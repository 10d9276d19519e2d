"""Scores of a segmentation against its truth, after the supplement of Ulicna et al. (2021)."""

import numpy as np
import pandas as pd

from napari_flyqma.measurement import measure
from napari_flyqma.model.arrays import Integers, fraction
from napari_flyqma.model.errors import InputError

#: The overlaps, as intersection over union, at which a nucleus counts as found, as in Table S2.
THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9)


def score_segmentation(labels: Integers, truth: Integers) -> dict[str, float]:
    """Score labels against true ones. The nuclei's numbers need not agree.

    Parameters
    ----------
    labels, truth : (Y, X), (Z, Y, X) or (T, Z, Y, X) arrays of int
        0 is the background. Frames are matched apart and scored together.

    Returns
    -------
    dict
        `true`, `found` and `matched` count nuclei; a match overlaps by an IoU of 0.5 or more. `precision`,
        `recall` and `f1` follow from them. `jaccard_50` to `jaccard_90` are matches over matches plus
        false plus missed nuclei, at IoU 0.5 to 0.9. `iou` is the matches' mean, and `motp` the mean
        distance in pixels between their centres. `pixel_identity` is the share of the pixels in any nucleus
        of either image that lie in both nuclei of a match. A score of nothing is NaN.

    References
    ----------
    Ulicna et al. (2021), Front. Comput. Sci. 3:734559, supplement.

    Examples
    --------
    >>> score_segmentation(np.array([[5, 5, 5, 0]]), np.array([[1, 1, 1, 1]]))["iou"]
    0.75
    """
    labels, truth = np.asarray(labels), np.asarray(truth)
    if labels.shape != truth.shape:
        raise InputError(f"The labels have the shape {labels.shape}, but the truth has {truth.shape}.")
    if not 2 <= labels.ndim <= 4 or labels.size == 0:
        raise InputError(f"Labels need 2 to 4 axes and some pixels, but these have the shape {labels.shape}.")
    shape = (1,) * (4 - labels.ndim) + labels.shape
    found = true = covered = 0
    shared, ious, distances = [], [], []
    for frame, true_frame in zip(labels.reshape(shape), truth.reshape(shape), strict=True):
        ours, theirs = (measure(each, {}, volumetric=True).set_index("label") for each in (frame, true_frame))
        matches = _match(frame, true_frame, ours["volume"], theirs["volume"])
        centres = [
            cells[["z", "y", "x"]] for cells in (ours.loc[matches["found"]], theirs.loc[matches["true"]])
        ]
        distances.append(np.linalg.norm(centres[0].to_numpy() - centres[1].to_numpy(), axis=1))
        shared.append(matches["count"])
        ious.append(matches["iou"])
        found, true = found + len(ours), true + len(theirs)
        covered += int(np.count_nonzero(np.logical_or(frame, true_frame)))
    iou = np.concatenate(ious)
    hits = {threshold: int((iou >= threshold).sum()) for threshold in THRESHOLDS}
    return {
        "true": true,
        "found": found,
        "matched": len(iou),
        "precision": fraction(len(iou), found),
        "recall": fraction(len(iou), true),
        "f1": fraction(2 * len(iou), found + true),
        **{f"jaccard_{at * 100:.0f}": fraction(count, found + true - count) for at, count in hits.items()},
        "iou": fraction(iou.sum(), len(iou)),
        "motp": fraction(np.concatenate(distances).sum(), len(iou)),
        "pixel_identity": fraction(np.concatenate(shared).sum(), covered),
    }


def _match(labels: Integers, truth: Integers, sizes: pd.Series, true_sizes: pd.Series) -> pd.DataFrame:
    """Pair `found` and `true` nuclei that overlap by the lowest threshold, in `count` pixels and `iou`."""
    both = (labels != 0) & (truth != 0)
    pairs = pd.DataFrame({"found": labels[both], "true": truth[both]}).value_counts().reset_index()
    union = sizes.loc[pairs["found"]].to_numpy() + true_sizes.loc[pairs["true"]].to_numpy() - pairs["count"]
    pairs["iou"] = pairs["count"] / union
    # Only a nucleus cut exactly in half has two partners.
    return pairs[pairs["iou"] >= THRESHOLDS[0]].drop_duplicates("found").drop_duplicates("true")
