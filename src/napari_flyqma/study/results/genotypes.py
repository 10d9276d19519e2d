"""Each cell's genotype: the annotator's, another tool's or the user's."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from napari_flyqma.annotation import Annotation, AnnotationModel, annotate
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.progress import Progress
from napari_flyqma.model.schemes import UNLABELLED
from napari_flyqma.study.discs.channels import require_marker
from napari_flyqma.study.discs.disc import Disc
from napari_flyqma.study.storage.cache import Job, Slot
from napari_flyqma.study.storage.records import parsed
from napari_flyqma.study.storage.store import digest


def annotation_job(discs: Sequence[Disc]) -> Job[Annotation]:
    """Annotate one disc, or several with one model. Their rows follow one another in the result."""
    first, context = discs[0], discs[0].context
    with first.named_errors():
        markers = require_marker(first.roles, first.channels)
    settings = context.recipe.annotation.model_copy(update={"names": (), "shared": len(discs) > 1})
    model = context.state.section("recipe").get("model")
    given = [sorted((c, m.genotype) for c, m in disc.marked.items() if m.given) for disc in discs]
    key = digest(markers, settings, model, [(disc.name, disc.measured_key) for disc in discs], given)

    def call(progress: Progress) -> partial[Annotation]:
        return partial(
            annotate,
            pd.concat([disc.measured.assign(disc=disc.name) for disc in discs], ignore_index=True),
            markers,
            settings,
            fixed=np.concatenate([_manual(disc, given_only=True) for disc in discs]),
            model=parsed(AnnotationModel, model) if model else None,
            separate_process=context.interactive,
            progress=progress,
        )

    return Job(Slot(f"{first.id if len(discs) == 1 else 'shared'}/annotation", key), call)


def genotype_columns(disc: Disc, annotation: Annotation | None, start: int) -> pd.DataFrame:
    """Lay the user's marks over the automatic genotypes, which are `annotation`'s from row `start`."""
    count = len(disc.measured)
    automatic, confidence = np.full(count, UNLABELLED), np.full(count, np.nan)
    if annotation:
        automatic[:] = annotation.genotype[start : start + count]
        confidence[:] = annotation.confidence[start : start + count]
    if (other := disc.given_genotypes) is not None:
        rows = disc.rows(other[["t", "label"]].to_numpy())
        automatic[rows[rows >= 0]] = other["genotype"].to_numpy()[rows >= 0]
        confidence[rows[rows >= 0]] = other["confidence"].to_numpy()[rows >= 0]
    manual = _manual(disc, given_only=False)
    excluded = np.zeros(count, bool)
    excluded[disc.rows([cell for cell, mark in disc.marked.items() if mark.excluded])] = True
    return pd.DataFrame(
        {
            "genotype": np.where(manual == UNLABELLED, automatic, manual),
            "genotype_auto": automatic,
            "genotype_manual": pd.arrays.IntegerArray(manual, manual == UNLABELLED),
            "genotype_given": _manual(disc, given_only=True) != UNLABELLED,
            "confidence": confidence,
            "excluded": excluded,
        }
    )


def _manual(disc: Disc, *, given_only: bool) -> Integers:
    # A genotype that the scheme lacks stays stored, for when the scheme is changed back.
    known = disc.recipe.scheme(disc.roles.marker).genotypes
    chosen = {
        cell: mark.genotype
        for cell, mark in disc.marked.items()
        if mark.genotype in known and (mark.given or not given_only)
    }
    genotypes = np.full(len(disc.measured), UNLABELLED, np.int64)
    genotypes[disc.rows(list(chosen))] = np.array(list(chosen.values()), np.int64)
    return genotypes
