"""Give each cell of a table its genotype, by any method and for any kind of mosaic."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from napari_flyqma.annotation.field.method import call_by_field
from napari_flyqma.annotation.field.naming import settle_names
from napari_flyqma.annotation.paper import call_by_mixture
from napari_flyqma.annotation.results import Annotation, AnnotationModel, Calls, FieldModel, MixtureModel
from napari_flyqma.annotation.settings import AnnotationSettings
from napari_flyqma.annotation.signals import Signal, check_genotypes, check_markers, make_signals, split_discs
from napari_flyqma.model.arrays import Floats, Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.notes import Note, about
from napari_flyqma.model.progress import Progress, silent
from napari_flyqma.model.schemes import UNLABELLED

_TASK = "Annotating"


def annotate(
    cells: pd.DataFrame,
    markers: Sequence[str],
    settings: AnnotationSettings | None = None,
    *,
    nuclear: str | None = None,
    fixed: ArrayLike | None = None,
    model: AnnotationModel | None = None,
    separate_process: bool = False,
    progress: Progress = silent,
) -> Annotation:
    """Find each cell's genotype from its marker levels and its neighbours'.

    Parameters
    ----------
    cells : DataFrame
        N rows with `x`, `y` and the markers, and optionally `disc`, `t` and `z`. With `area` and
        `<marker>_displacement`, as `measure` gives them, nuclei under debris are left unlabelled.
    markers : sequence of str
        The marker columns.
    settings : AnnotationSettings, optional
        Unless `shared` is set, each disc is fitted alone; the others only help to name two levels.
    nuclear : str, optional
        The column of the nuclear stain. What dims or brightens it too is not taken for a clone.
    fixed : (N,) ints, optional
        Genotypes that are known, -1 elsewhere. They are kept, and count as evidence for other cells.
    model : AnnotationModel, optional
        A fitted model to apply, by its own method, in place of learning one.
    separate_process : bool
        Run Infomap, which would freeze a viewer, in another process. The result is the same.
    progress : callable

    Returns
    -------
    Annotation
        With a genotype and a confidence for each row, in order.

    References
    ----------
    Bernasek et al. (2020), PLoS Comput Biol 16(3): e1007406, for the methods `paper` and `marginal`.
    Zhang, Brady and Smith (2001), IEEE Trans Med Imaging 20: 45-57, for hidden Markov random fields.

    Examples
    --------
    Three stripes of 100 cells, with 0, 1 and 2 copies of the marker:

    >>> y, x = np.indices((10, 30)).reshape(2, -1)
    >>> level = (20 + 500 * (x // 10)) * np.random.default_rng(0).lognormal(0, 0.1, 300)
    >>> found = annotate(pd.DataFrame({"y": y, "x": x, "RFP": level}), ["RFP"])
    >>> np.bincount(found.genotype).tolist()
    [100, 100, 100]
    """
    settings = settings or AnnotationSettings()
    markers = (markers,) if isinstance(markers, str) else tuple(markers)
    check_markers(cells, markers, settings)
    given = _read_fixed(fixed, len(cells), markers, settings)
    if model:
        _check_model(model, markers, settings)
        settings = settings.replace(method=model.method)
    discs = split_discs(cells, nuclear)
    signals = {
        disc: make_signals(tissue, cells.iloc[rows], given[rows], markers, settings)
        for disc, (rows, tissue) in discs.items()
    }
    notes: list[Note] = []
    for disc, own in list(signals.items()):
        if empty := [signal.name for signal in own if np.isnan(signal.values).all()]:
            notes.append(Note("no-marker", f"No cell has a value for {empty[0]}, so none is labelled.", disc))
            del signals[disc]
    calls = _call_all(signals, settings, model, separate_process, progress)

    genotype, confidence = np.full(len(cells), UNLABELLED), np.full(len(cells), np.nan)
    for disc, answers in calls.items():
        rows = discs[disc][0]
        genotype[rows], confidence[rows] = _combine(answers, settings)
        notes += about(disc, (note for answer in answers for note in answer.notes))
        debris = np.any([answer.debris for answer in answers], axis=0)
        if lost := int(((genotype[rows] == UNLABELLED) & (given[rows] == UNLABELLED) & ~debris).sum()):
            text = f"Cells left unlabelled for want of a marker value: {lost:,}."
            notes.append(Note("unlabelled", text, disc))
        if debris.any():
            text = f"Nuclei left unlabelled, since a speck of debris lies on them: {debris.sum():,}."
            notes.append(Note("debris", text, disc))
    genotype[given != UNLABELLED], confidence[given != UNLABELLED] = given[given != UNLABELLED], 1.0
    diagnostics = {disc: tuple(answer.diagnostics for answer in answers) for disc, answers in calls.items()}
    models = {
        disc: AnnotationModel(
            scheme=settings.scheme,
            method=settings.method,
            markers=markers,
            signals=tuple(answer.model for answer in answers),
        )
        for disc, answers in calls.items()
    }
    said = tuple(notes if len(discs) > 1 else about(None, notes))
    found = Annotation(genotype, confidence, models, diagnostics, said)
    for disc in models:
        found = settle_names(found, disc, discs[disc][0], list(models.values()))
    return found


def _call_all(
    signals: dict[str, list[Signal]],
    settings: AnnotationSettings,
    model: AnnotationModel | None,
    separate_process: bool,
    progress: Progress,
) -> dict[str, list[Calls]]:
    calls: dict[str, list[Calls]] = {disc: [] for disc in signals}
    done, total = 0, sum(map(len, signals.values()))
    progress(_TASK, 0.0)
    for group in [list(signals)] if settings.shared else [[disc] for disc in signals]:
        for index, alike in enumerate(zip(*(signals[disc] for disc in group), strict=True)):
            answers = _call(alike, settings, model.signals[index] if model else None, separate_process)
            for disc, answer in zip(group, answers, strict=True):
                calls[disc].append(answer)
                done += 1
                progress(_TASK, done / total)
    return calls


def _call(
    signals: Sequence[Signal],
    settings: AnnotationSettings,
    model: FieldModel | MixtureModel | None,
    separate_process: bool,
) -> Iterator[Calls]:
    if settings.method == "field":
        return call_by_field(signals, model if isinstance(model, FieldModel) else None)
    model = model if isinstance(model, MixtureModel) else None
    return call_by_mixture(
        signals, model, spatial=settings.method == "paper", separate_process=separate_process
    )


def _combine(answers: Sequence[Calls], settings: AnnotationSettings) -> tuple[Integers, Floats]:
    """Join the on-or-off calls of a multicolor mosaic's markers into one genotype."""
    if len(answers) == 1:
        return answers[0].genotype, answers[0].confidence
    states = np.column_stack([answer.genotype for answer in answers])
    sure = np.column_stack([answer.confidence for answer in answers])
    bits = np.arange(len(answers))
    genotype, confidence = states @ (1 << bits), sure.prod(axis=1)
    if settings.genotypes:
        present = np.unique(settings.genotypes)
        odds = [np.where(states == (one >> bits & 1), sure, 1 - sure + 1e-12).prod(axis=1) for one in present]
        genotype, confidence = present[np.argmax(odds, axis=0)], np.max(odds, axis=0) / np.sum(odds, axis=0)
    return np.where((states == UNLABELLED).any(axis=1), UNLABELLED, genotype), confidence


def _read_fixed(
    fixed: ArrayLike | None, count: int, markers: Sequence[str], settings: AnnotationSettings
) -> Integers:
    if fixed is None:
        return np.full(count, UNLABELLED)
    if np.shape(fixed) != (count,):
        raise InputError(f"There are {count:,} cells but {np.size(fixed):,} fixed labels.")
    given = pd.Series(np.asarray(fixed)).fillna(UNLABELLED)
    check_genotypes(list(given[given != UNLABELLED].unique()), markers, settings)
    labels: Integers = given.to_numpy(np.int64)
    return labels


def _check_model(model: AnnotationModel, markers: Sequence[str], settings: AnnotationSettings) -> None:
    if (model.scheme, len(model.markers)) != (settings.scheme, len(markers)):
        raise InputError(
            f"The model is for the scheme {model.scheme} with {', '.join(model.markers)}, "
            f"not for {settings.scheme} with {', '.join(markers)}."
        )
    kind = FieldModel if model.method == "field" else MixtureModel
    count = len(markers) if model.scheme == "multicolor" else 1
    if len(model.signals) != count or not all(isinstance(part, kind) for part in model.signals):
        raise InputError(f"The model is damaged: its parts are not those of the method {model.method}.")
    for part in model.signals:
        check_genotypes(part.genotypes, markers[:1] if model.scheme == "multicolor" else markers, settings)
