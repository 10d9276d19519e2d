"""The sample sheet: an experiment as a table, with a row an image."""

import difflib
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from napari_flyqma.io.experiment import (
    COLUMNS,
    Experiment,
    Image,
    find_columns,
    identify,
    lacking_channel,
    one_spelling,
)
from napari_flyqma.io.export import write_table
from napari_flyqma.io.files import AnyPath, existing, naming
from napari_flyqma.io.images import is_image
from napari_flyqma.io.tables import read_table
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError, first_few, list_columns
from napari_flyqma.model.notes import Note

#: The sheet that a study writes, and that speaks for the folder in which it lies.
SHEET = "samples.csv"
_HEADINGS = {*COLUMNS["file"], "image", "file name", "file_name", "disc", "condition", "mask"}
_COMPANIONS = ("mask", "regions", "furrow")
# What R, pandas and people put in a cell to leave it empty.
_NOTHING = ("na", "n/a", "nan", "none", "null", "-")


def read_samples(path: AnyPath) -> Experiment:
    """Read a sample sheet. Paths count from its folder; whether they exist is found when each is opened."""
    table = read_table(path, _HEADINGS)
    limits.refuse_past(len(table), limits.SAMPLES, "rows", path)
    sheet = existing(path)
    with naming(path):
        columns, channels = _find_columns(table)
        rows = []
        for number, row in enumerate(table.to_dict("records"), 1):
            cells = {kind: row[name] for kind, name in columns.items() if pd.notna(row[name])}
            files = {channel: row[name] for channel, name in channels.items() if _is_given(row[name])}
            filled = [*cells.values(), *files.values()]
            if filled and not (len(filled) == 1 and filled[0].startswith("# ")):
                rows.append((_image(cells, files, sheet, number), _number(cells.get("z"))))
        if not rows:
            raise InputError("the sample sheet lists no file.")
        experiment = _checked(_stacked(rows))
    experiment.notes += _unused_groups(table, columns)
    return experiment


def write_samples(path: Path, images: Sequence[Image]) -> None:
    """Write the sheet from which `read_samples` gives these images. A stack of files has a row a plane."""

    def located(file: Path | None) -> str | None:
        with suppress(ValueError):  # on Windows, another drive has no relative path
            file = file and Path(os.path.relpath(file, path.parent))
        return file.as_posix() if file else None

    rows: list[dict[str, object]] = []
    places: dict[str, int] = {}
    for image in images:
        said: dict[str, object] = {"image": image.name, "disc": image.disc, "condition": image.condition}
        said["series"] = image.series
        said |= {kind: located(getattr(image, kind)) for kind in _COMPANIONS}
        said[COLUMNS["control"][0]] = "yes" if image.control else None
        names = image.channels or ("file",)
        places |= {name: max(place, places.get(name, 0)) for place, name in enumerate(names)}
        for z in range(image.planes):
            files = dict(zip(names, map(located, image.files[z :: image.planes]), strict=True))
            rows.append(said | files | ({"z": str(z)} if image.planes > 1 else {}))
    table = pd.DataFrame(rows, dtype=object)
    first = ["image", "disc", "condition", *sorted(places, key=places.__getitem__)]
    write_table(path, table[[*first, *(n for n in table if n not in first and table[n].notna().any())]])


def _find_columns(table: pd.DataFrame) -> tuple[dict[str, str], dict[str, str]]:
    """Return the sheet's column for each kind in `COLUMNS` that it has, and for each channel."""
    names = [str(name) for name in table.columns]
    columns = {kind: found[0] for kind in COLUMNS if (found := find_columns(names, kind))}
    # Other columns are the user's notes, but a misspelt one of ours must not pass for that.
    absent = [kind for kind in ("file", "series", "disc", "condition", *_COMPANIONS) if kind not in columns]
    channels = {}
    for name in (name for name in names if name not in columns.values()):
        if near := difflib.get_close_matches(name.casefold(), absent, 1, 0.8):
            raise InputError(f"column '{name}' is nearly '{near[0]}'. Correct it, or give it another name.")
        if not any(is_image(value.strip('"')) for value in table[name].dropna()):
            continue
        if re.search(r"(?i)mask|label|segment", name):
            columns.setdefault("mask", name)
        else:
            channels[re.sub(r"(?i)^(file ?name|file|path)[-_ ]|[-_ ](file|path|image)$", "", name)] = name
    if "file" not in columns and not channels:
        if "image" not in columns:
            raise InputError(
                "the sample sheet needs a column 'file', or a column of files for each channel. "
                f"Its columns are {list_columns(names)}."
            )
        columns["file"] = columns.pop("image")
    if all(re.fullmatch(r"[cC]\d+", name) for name in channels):
        ordered = sorted(channels, key=lambda name: int(name[1:]))
        channels = {f"C{number}": channels[name] for number, name in enumerate(ordered, 1)}
    return columns, channels


def _image(cells: Mapping[str, str], channels: Mapping[str, str], sheet: Path, row: int) -> Image:
    given = {kind: text for kind, text in cells.items() if _is_given(text)}
    files = [given["file"]] if "file" in given else list(channels.values())
    if not files:
        raise InputError(f"row {row} names no file.")
    series = _number(given.get("series"))
    if "series" in given and series is None:
        raise InputError(f"row {row} has series '{cells['series']}'. Series are numbered 0, 1, 2, ...")
    mask, regions, furrow = (
        _locate(given[kind], sheet.parent) if kind in given else None for kind in _COMPANIONS
    )
    return Image(
        tuple(_locate(file, sheet.parent) for file in files),
        channels=() if "file" in given else tuple(channels),
        series=series,
        name=cells.get("image"),
        disc=cells.get("disc"),
        condition=cells.get("condition"),
        mask=mask,
        regions=regions,
        furrow=furrow,
        control=given.get("control", "no").casefold() not in ("no", "false", "0"),
        origin=sheet,
    )


def _is_given(text: object) -> bool:
    return isinstance(text, str) and text.casefold() not in _NOTHING


def _number(text: str | None) -> int | None:
    with suppress(ValueError):
        number = float((text or "").replace(",", "."))
        return int(number) if number.is_integer() and number >= 0 else None
    return None


def _locate(text: str, folder: Path) -> Path:
    """Resolve a path as written on any system; Windows's "Copy as path" adds quotes."""
    written = text.strip('"').replace("\\", "/")
    start, written = (Path.home(), written[2:]) if written.startswith("~/") else (folder, written)
    # A pasted name may differ unseen from the file's: in its spaces, or in how its accents are composed.
    spellings = [start / unicodedata.normalize(form, written) for form in ("NFKC", "NFD")]
    return next(filter(os.path.exists, [start / written, *spellings]), start / written)


def _stacked(rows: Sequence[tuple[Image, int | None]]) -> list[Image]:
    """Join the rows that have one `image` name and a `z` each."""
    stacks: dict[object, dict[int, Image]] = {}
    spelled = one_spelling(
        name for image, _ in rows for name in (image.name, image.disc, image.condition) if name
    )
    for number, (image, z) in enumerate(rows):
        whole = (
            *(name and spelled[name] for name in (image.name, image.disc, image.condition)),
            image.channels,
        )
        if (
            stacks.setdefault(whole if image.name and z is not None else number, {}).setdefault(z or 0, image)
            is not image
        ):
            raise InputError(f"image '{image.name}' has plane {z} twice.")
    images = []
    for stack in stacks.values():
        planes = [stack[z] for z in sorted(stack)]
        files = [file for channel in zip(*(plane.files for plane in planes), strict=True) for file in channel]
        images.append(replace(planes[0], files=tuple(files), planes=len(planes)))
    return images


def _checked(images: list[Image]) -> Experiment:
    """Refuse what would count an image twice, and give each animal and condition one name."""
    animals = [image for image in images if not image.control]
    if any(image.condition for image in animals) and (lacking := [i for i in animals if not i.condition]):
        raise InputError(
            f"{lacking[0].files[0].name} has no condition, though others have. Fill in every row."
        )
    seen: set[tuple[Path, int]] = set()
    for image in images:
        for file in image.files:
            if (place := (file.resolve(), image.series or 0)) in seen:
                raise InputError(f"{file.name} is listed twice. Give each row its own file or series.")
            seen.add(place)
    known = identify([image.disc for image in images], [image.condition for image in images])
    has_names = len({image.name for image in images if image.name}) == sum(bool(i.name) for i in images)
    found, sets = Experiment(), {image.channels for image in images}
    for image, (disc, condition) in zip(images, known.to_numpy(), strict=True):
        if channel := lacking_channel(image.channels, sets):
            found.failures.append(f"{image.files[0]}: its row has no file for the channel {channel}.")
        else:
            name = image.name if has_names else None
            found.images.append(replace(image, name=name, disc=disc, condition=condition))
    if again := sorted(
        {d for d, c in known.to_numpy() if d and d.endswith(f" ({c})")} - {i.disc for i in images}
    ):
        text = (
            f"A disc's name is used in two conditions, and is taken for two animals: {first_few(again, 3)}."
        )
        found.notes.append(Note("disc-in-two-conditions", text))
    return found


def _unused_groups(table: pd.DataFrame, columns: Mapping[str, str]) -> list[Note]:
    """Name the columns, such as `genotype`, that may be meant for a disc or condition."""
    lacking = [f"'{kind}'" for kind in ("disc", "condition") if kind not in columns]
    rows = table.dropna(thresh=2)
    animals = find_columns(table.columns, "disc")
    groups = [
        f"'{name}'"
        for name, values in rows.items()
        if name not in columns.values() and values.notna().all() and 1 < values.nunique() < len(rows)
        if lacking or (name in animals and values.nunique() < rows[columns["disc"]].nunique())
    ]
    text = (
        f"The sample sheet groups its images by {', '.join(groups)}, which is not used. If that gives their "
        f"replicates or conditions, rename the column to {' or '.join(lacking or [repr('disc')])}."
    )
    return [Note("unused-column", text)] if groups else []
