"""Choosing each disc's coefficients from its own fit, the other discs', a control or the user."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.bleedthrough.baseline import find_intercept
from napari_flyqma.bleedthrough.estimation import DOUBTFUL
from napari_flyqma.bleedthrough.levels import Levels
from napari_flyqma.bleedthrough.results import COLUMNS, Correction, Fit, Survey
from napari_flyqma.bleedthrough.settings import BleedthroughSettings
from napari_flyqma.model.errors import InputError, first_few
from napari_flyqma.model.roles import Roles

_Z_95 = 1.96
_NO_IMAGE = Fit(problem="There is no image from which to estimate bleedthrough")
_ASK = "Nothing was subtracted. Give a single-stain control, or type a coefficient."
_DISCS_NAMED = 5
# With more doubtful discs than this for each sound one, the sound ones may have passed by chance.
_MOST_DOUBTFUL = 3
# A true control holds nothing but bleedthrough, so its standard error is far below this.
_LOOSE_CONTROL = 0.02
#: How a note begins where a typed coefficient, or a control's, is plainly not the image's.
AT_ODDS = "The coefficient that was given does not fit the image"
# It is at odds with a sound fit beyond this many standard errors and this much, taken together.
_ODD_ERRORS, _ODD_DIFFERENCE = 3.0, 0.05
# Or if in over this share of the nuclei it takes out this many times the light that they have.
_ODD_NUCLEI, _ODD_EXCESS = 0.05, 1.5


def decide(
    surveys: Mapping[str, Survey | None],
    roles: Roles,
    settings: BleedthroughSettings | None = None,
    *,
    control: Survey | None = None,
) -> Correction:
    """Settle what is subtracted in each disc. It reads no pixels.

    A typed coefficient comes first, then a single-stain control, then the disc's own fit. A disc without a
    sound fit borrows from those that have one. `origin` in the table says which it was: `typed`, `control`,
    `image`, `borrowed` or `none`. A disc's survey is None if it has no image.
    """
    settings = settings or BleedthroughSettings()
    rows: list[dict[str, Any]] = []
    notes: list[str] = []
    for target in roles.reporter if settings.method != "none" else ():
        if not (sources := settings.sources_of(target, roles)):
            continue
        fits = {
            disc: found.fits.get(target, _NO_IMAGE) if found else _NO_IMAGE for disc, found in surveys.items()
        }
        given, given_origin = _given(target, sources, settings, control)
        if given and given.problem:
            notes.append(f"{target}: {given.problem}, so it was not used.")
            given = None
        if given and max(given.errors, default=0) > _LOOSE_CONTROL:
            notes.append(
                f"{target}: the control follows the marker only loosely. Check that it has no {target} in it."
            )
        pooled = _pool(list(fits.values()))
        for disc, own in fits.items():
            found = surveys[disc] or Survey()
            if given:
                fit, origin, note = given, given_origin, _check(given, own, found, (target, *sources))
            elif not own.problem:
                fit, origin, note = own, "image", own.remark and f"{own.remark}."
            elif pooled:
                fit, origin, note = (
                    pooled,
                    "borrowed",
                    f"{own.problem}. The other discs' coefficient was used.",
                )
            else:
                fit, origin, note = own, "none", f"{own.problem}. {_ASK}"
            if fit is not own:
                fit = _with_intercept(fit, found, (target, *sources))
            shared = {"disc": disc, "target": target, "origin": origin, "note": note}
            rows += [shared | row for row in _rows(fit, sources, found)]
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype({"applied": bool, "coefficient": float})
    return Correction(table, (*notes, *_notes(rows)))


def _given(
    target: str, sources: tuple[str, ...], settings: BleedthroughSettings, control: Survey | None
) -> tuple[Fit | None, str]:
    """Return the fit that the user gave for all discs, if any, and its origin."""
    if settings.method != "typed":
        if control is None or target not in control.fits:
            return None, "control"
        # The fit around nuclei is the better one, where the control has nuclei and clones.
        return (control.control_fits if control.fits[target].problem else control.fits)[target], "control"
    if len(settings.coefficient) not in (1, len(sources)):
        raise InputError(
            f"There are {len(settings.coefficient)} bleedthrough coefficients for {target}. "
            f"Give one, or one for each of its sources ({', '.join(sources)})."
        )
    return Fit(coefficients=np.resize(settings.coefficient, len(sources)).tolist()), "typed"


def _check(given: Fit, own: Fit, found: Survey, names: tuple[str, ...]) -> str:
    """Say so if the image speaks against coefficients that the user gave, as when 25 is typed for 25%."""
    coefficients = np.array(given.coefficients)
    if not (own.problem or own.left_out):
        allowed = _ODD_ERRORS * np.array(own.errors) + _ODD_DIFFERENCE
        if (np.abs(coefficients - own.coefficients) > allowed).any():
            return f"{AT_ODDS}, which shows {', '.join(f'{value:.2f}' for value in own.coefficients)}."
    elif set(names) <= set(nuclei := found.levels.get("nuclei", {})):
        levels = np.column_stack([nuclei[name] for name in names])
        removed = (levels[:, 1:] - levels[:, 1:].min(axis=0)) @ coefficients
        if np.mean(removed > _ODD_EXCESS * np.abs(levels[:, 0])) > _ODD_NUCLEI:
            return f"{AT_ODDS}: it takes out more light than the bright clones have."
    return ""


def _pool(fits: list[Fit]) -> Fit | None:
    """Return the median of the sound fits, with an error that covers a further disc."""
    sound = [fit for fit in fits if not fit.problem]
    if not sound or sum(fit.problem == DOUBTFUL for fit in fits) > _MOST_DOUBTFUL * len(sound):
        return None
    left_out = min((fit.left_out for fit in sound), key=len)
    sound = [fit for fit in sound if fit.left_out == left_out]
    coefficients = np.array([fit.coefficients for fit in sound])
    errors = np.maximum(coefficients.std(axis=0), np.median([fit.errors for fit in sound], axis=0))
    return Fit(
        coefficients=np.median(coefficients, axis=0).tolist(),
        errors=errors.tolist(),
        intercept=float(np.median([fit.intercept for fit in sound])),
        left_out=left_out,
    )


def _with_intercept(fit: Fit, found: Survey, names: tuple[str, ...]) -> Fit:
    """Give coefficients from elsewhere the disc's own intercept, if it has any background."""
    if not set(names) <= set(found.levels.get("nuclei", ())):
        return fit
    columns = [*names, found.stain] if found.stain else names
    levels = Levels(
        **{kind: np.column_stack([means[name] for name in columns]) for kind, means in found.levels.items()}
    )
    fitted, stain = levels[range(len(names))], levels[range(len(names), len(columns))]
    return fit.replace(intercept=find_intercept(fitted, stain, np.array(fit.coefficients)))


def _rows(fit: Fit, sources: tuple[str, ...], found: Survey) -> Iterator[dict[str, Any]]:
    unknown = (np.nan,) * len(sources)
    for source, value, error in zip(sources, fit.coefficients or unknown, fit.errors or unknown, strict=True):
        fitted = source not in fit.left_out
        value = value if fitted else np.nan
        yield {
            "source": source,
            "coefficient": value,
            "ci_low": value - _Z_95 * error,
            "ci_high": value + _Z_95 * error,
            "intercept": fit.intercept if fit.coefficients else np.nan,
            "pixels": found.pixels,
            "applied": fitted and not fit.problem,
            "saturated_pixels": found.saturated,
        }


def _notes(rows: list[dict[str, Any]]) -> Iterator[str]:
    """Say each thing once, with the discs to which it applies."""
    said: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if row["note"]:
            said.setdefault((row["target"], row["note"]), []).append(row["disc"])
    for (target, note), discs in said.items():
        yield f"{target} in {_list_discs(discs)}: {note}"
    if saturated := {row["disc"]: row["saturated_pixels"] for row in rows if row["saturated_pixels"]}:
        pixels, where = sum(saturated.values()), _list_discs(saturated)
        yield f"{pixels:,} saturated or missing pixels of {where} were left out of the bleedthrough fit."


def _list_discs(names: Iterable[str]) -> str:
    return first_few(list(dict.fromkeys(names)), _DISCS_NAMED)
