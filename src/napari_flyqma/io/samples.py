"""The sample sheet: which file is which disc, of which condition, with which mask and regions."""

import difflib
import os
import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from napari_flyqma.io.files import AnyPath, existing, naming
from napari_flyqma.io.tables import read_text_table
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError, list_columns

# Each field's column names, the first preferred.
_COLUMNS = {
    "path": (
        "file",
        "path",
        "image",
        "filename",
        "file name",
        "file_name",
        "file path",
        "image file",
        "files",
    ),
    "series": ("series",),
    "disc": ("disc", "disk", "discs"),
    "condition": ("condition", "conditions", "group", "treatment"),
    "mask": ("mask", "masks", "mask file", "mask_file"),
    "regions": ("regions", "region", "roi", "rois"),
    "furrow": ("furrow",),
}
_FILES = ("path", "mask", "regions", "furrow")
# What R, pandas and people put in a cell to leave it empty.
_NO_FILE = ("na", "n/a", "nan", "none", "null", "-")


@dataclass(frozen=True)
class Sample:
    """One row of a sample sheet; None where it says nothing. `notes` are on the sheet as a whole."""

    path: Path
    series: int | None = None
    disc: str | None = None
    condition: str | None = None
    mask: Path | None = None
    regions: Path | None = None
    furrow: Path | None = None
    notes: tuple[str, ...] = ()


def read_samples(path: AnyPath) -> list[Sample]:
    """Read a sample sheet. Paths count from its folder; whether they exist is found when each is opened."""
    table = read_text_table(path, _COLUMNS["path"])
    limits.refuse_past(len(table), limits.SAMPLES, "rows", path)
    folder = existing(path).parent
    with naming(path):
        columns = _find_columns([str(name) for name in table.columns])
        samples = []
        for number, row in enumerate(table[list(columns.values())].itertuples(index=False), 1):
            cells = {field: str(value) for field, value in zip(columns, row, strict=True) if pd.notna(value)}
            if cells and not (len(cells) == 1 and next(iter(cells.values())).startswith("# ")):
                samples.append(_sample(cells, folder, number))
        if not samples:
            raise InputError("the sample sheet lists no file.")
        notes = _unused_groups(table, columns)
        return [replace(sample, notes=notes) for sample in _checked(samples)]


def _unused_groups(table: pd.DataFrame, columns: dict[str, str]) -> tuple[str, ...]:
    """Name the columns, such as `animal` or `genotype`, that may be meant for a disc or condition."""
    lacking = [f"'{field}'" for field in ("disc", "condition") if field not in columns]
    rows = table[table[columns["path"]].notna()]
    groups = [
        f"'{name}'"
        for name, values in rows.items()
        if name not in columns.values() and values.notna().all() and 1 < values.nunique() < len(rows)
    ]
    if not (lacking and groups):
        return ()
    return (
        f"The sample sheet groups its images by {', '.join(groups)}, which is not used. If that gives their "
        f"replicates or conditions, rename the column to {' or '.join(lacking)}.",
    )


def _find_columns(names: list[str]) -> dict[str, str]:
    spelled = {name.casefold(): name for name in reversed(names)}
    columns = {}
    for field, aliases in _COLUMNS.items():
        if found := [spelled[alias] for alias in aliases if alias in spelled]:
            columns[field] = found[0]
    if "path" not in columns:
        raise InputError(f"the sample sheet needs a column 'file'. Its columns are {list_columns(names)}.")
    # Other columns are the user's notes, but a misspelt one of ours must not pass for that.
    absent = [aliases[0] for field, aliases in _COLUMNS.items() if field not in columns]
    for name in names:
        if name not in columns.values() and (
            near := difflib.get_close_matches(name.casefold(), absent, 1, 0.8)
        ):
            raise InputError(f"column '{name}' is nearly '{near[0]}'. Correct it, or give it another name.")
    return columns


def _sample(cells: dict[str, str], folder: Path, row: int) -> Sample:
    files = {
        field: _locate(cells[field], folder)
        for field in _FILES
        if cells.get(field, "-").casefold() not in _NO_FILE
    }
    if "path" not in files:
        raise InputError(f"row {row} names no file.")
    series = None
    if cells.get("series", "-").casefold() not in _NO_FILE:
        number = float(pd.to_numeric(cells["series"].replace(",", "."), errors="coerce"))
        if not number.is_integer() or number < 0:
            raise InputError(f"row {row} has series '{cells['series']}'. Series are numbered 0, 1, 2, ...")
        series = int(number)
    return Sample(series=series, disc=cells.get("disc"), condition=cells.get("condition"), notes=(), **files)


def _locate(text: str, folder: Path) -> Path:
    """Resolve a path as written on any system; Windows's "Copy as path" adds quotes."""
    written = text.strip('"').replace("\\", "/")
    start, written = (Path.home(), written[2:]) if written.startswith("~/") else (folder, written)
    # A pasted name may differ unseen from the file's: in its spaces, or in how its accents are composed.
    spellings = [start / unicodedata.normalize(form, written) for form in ("NFKC", "NFD")]
    return next(filter(os.path.exists, [start / written, *spellings]), start / written)


def _one_spelling(names: list[str | None]) -> list[str | None]:
    """Spell alike the names that differ only in letter case, spacing or a final full stop."""
    keys = [
        " ".join(unicodedata.normalize("NFKC", name or "").casefold().split()).rstrip(".") for name in names
    ]
    first = dict(zip(reversed(keys), reversed(names), strict=True))
    return [name and first[key] for name, key in zip(names, keys, strict=True)]


def _checked(samples: list[Sample]) -> list[Sample]:
    """Refuse what would count a disc twice or in two groups, and spell each condition one way."""
    if any(s.condition for s in samples) and (lacking := [s for s in samples if not s.condition]):
        raise InputError(f"{lacking[0].path.name} has no condition, though others have. Fill in every row.")
    spelled = _one_spelling([sample.condition for sample in samples])
    samples = [replace(sample, condition=name) for sample, name in zip(samples, spelled, strict=True)]
    seen: set[tuple[Path, int]] = set()
    conditions: dict[str, str | None] = {}
    for sample in samples:
        if (image := (sample.path.resolve(), sample.series or 0)) in seen:
            raise InputError(f"{sample.path.name} is listed twice. Give each row its own file or series.")
        seen.add(image)
        if sample.disc and conditions.setdefault(sample.disc, sample.condition) != sample.condition:
            raise InputError(
                f"disc '{sample.disc}' is in both '{conditions[sample.disc]}' and '{sample.condition}'. "
                "Rows with one disc name are parts of one disc, so give each disc its own."
            )
    return samples
