"""An experiment: conditions, their animals, each animal's images, and the files that make up each image.

Folders, sample sheets, tables of cells and the viewer all fill this model, and share its column names.
"""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from napari_flyqma.io.file_names import find_fields, label_files
from napari_flyqma.io.images import Series, is_image
from napari_flyqma.model.errors import first_few
from napari_flyqma.model.notes import Note

#: What people and programs call each column, the surest first. The replicate is called `disc` whatever it is.
COLUMNS = {
    "condition": ("condition", "conditions", "treatment", "group"),
    "disc": (
        *("disc", "disk", "discs", "animal", "fly", "larva", "pupa", "embryo", "individual", "specimen"),
        *("gut", "midgut", "brain", "sample"),
    ),
    "image": ("image", "field", "fov"),
    "file": ("file", "path", "filename", "file path", "filepath", "image file", "image path", "files"),
    "series": ("series",),
    "z": ("z", "slice", "plane", "layer", "z slice", "z index", "z plane"),
    "mask": ("mask", "masks", "mask file", "mask path", "labels", "segmentation"),
    "regions": ("regions", "region", "roi", "rois"),
    "furrow": ("furrow",),
    "control": ("bleedthrough control",),
}


@dataclass(frozen=True)
class Image:
    """One field of view, or one file of cells; None where nothing is said.

    Attributes
    ----------
    files : tuple of Path
        One file or, channel by channel, the files of each channel's `planes`.
    channels : tuple of str
        What the files' names or the sheet's columns call the channels; empty with one file a plane.
    series : int or None
        Which image of the file; None for all of them.
    disc : str or None
        The animal, which is the replicate. With None the image is one of its own.
    control : bool
        It has no reporter, and serves only to measure bleedthrough.
    origin : Path or None
        The folder, sheet or file that it was found in. Giving that again replaces all that it gave.
    header : Series or None
        Of its first file, once that is read.
    """

    files: tuple[Path, ...]
    planes: int = 1
    channels: tuple[str, ...] = ()
    series: int | None = None
    name: str | None = None
    disc: str | None = None
    condition: str | None = None
    mask: Path | None = None
    regions: Path | None = None
    furrow: Path | None = None
    control: bool = False
    origin: Path | None = field(default=None, compare=False)
    header: Series | None = field(default=None, compare=False, repr=False)


@dataclass
class Experiment:
    """The images, what was worked out about them, and a message for each file that cannot be used."""

    images: list[Image] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def find_columns(names: Iterable[Hashable], kind: str) -> list[str]:
    """Return the columns that may be of a kind in `COLUMNS`, the surest first.

    `Animal ID`, `ImageNumber` and CellProfiler's `Metadata_Treatment` count as the plain words.
    """
    found: list[tuple[int, bool, bool, int, str]] = []
    for name in names:
        words = " ".join(re.findall(r"[^\W_]+", str(name).casefold()))
        plain = re.sub(r"^metadata |(?<=.) ?(id|name|number)$", "", words)
        if plain in COLUMNS[kind]:
            found.append((COLUMNS[kind].index(plain), name != kind, words != plain, len(found), str(name)))
    return [name for *_, name in sorted(found)]


def one_spelling(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the first that differs from it only in letter case, spacing or a final full stop."""
    first: dict[str, str] = {}
    spelled = {}
    for name in names:
        spaced = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        spelled[name] = first.setdefault(re.sub(r"(?<!\d) | (?!\d)", "", spaced), " ".join(name.split()))
    return spelled


def identify(discs: Sequence[str | None], conditions: Sequence[str | None]) -> pd.DataFrame:
    """Return each row's `disc` and `condition` in one spelling, with a name of its own for each animal.

    Discs are often numbered afresh in each condition, so one is known by its condition and name together.
    """
    rows = pd.DataFrame({"disc": discs, "condition": conditions}, dtype=object)
    for column, values in rows.items():
        rows[column] = values.map(one_spelling(values.dropna().unique())).astype(object)
    rows = rows.where(rows.notna(), None)
    own = rows["condition"].fillna("")
    again = rows["disc"].notna() & (own != own.groupby(rows["disc"].to_numpy()).transform("first"))
    rows.loc[again, "disc"] += " (" + own[again] + ")"
    return rows


def lacking_channel(own: tuple[str, ...], others: Iterable[tuple[str, ...]]) -> str | None:
    """Return a channel of another image without which one of this image's would stand in its place."""
    for other in others:
        if set(own) < set(other) and own != other[: len(own)]:
            return next(name for name in other if name not in own)
    return None


def label_images(images: Sequence[Image]) -> list[str]:
    """Return each image's name, after the folders that tell it from the others."""
    names = []
    for image in images:
        name, _, folders = (image.name or "").partition(" (")  # as added to names that repeat
        names.append(
            name if folders.rstrip(")").split(" ")[0] in str(image.files[0].parent) else image.name or ""
        )
    return label_files([image.files[0] for image in images], names)


def possible_fields(images: Iterable[Image]) -> list[list[str]]:
    """Return the names of images that count as animals of their own, but are named like fields of one."""
    groups: dict[Hashable, list[Image]] = {}
    for image in images:
        if not image.disc and not image.control:
            table = None if image.header or is_image(image.files[0]) else image.files[0]
            groups.setdefault((image.condition, table), []).append(image)
    return [
        [group[number].name or "" for number in numbers]
        for group in groups.values()
        for numbers in find_fields(label_images(group))
    ]


def doubt_replicates(images: Iterable[Image]) -> list[Note]:
    """Return the note that must come before any p value, if names suggest fewer animals than are counted."""
    if not (fields := possible_fields(images)):
        return []
    text = (
        f"The names suggest that {sum(map(len, fields))} images are fields of {len(fields)} "
        f"animal{'s' * (len(fields) > 1)}, such as {first_few(fields[0], 3)}. Each is counted as an animal; "
        "if they are not, p is too small. Say which animal each shows in the viewer, or in the column "
        "'disc' of the study's samples.csv and run again."
    )
    return [Note("fields-of-one-animal", text)]


def list_images(images: Sequence[Image]) -> pd.DataFrame:
    """Return the table that shows an experiment, with a row an image."""
    rows = []
    for image in images:
        first, *others = image.files
        header = image.header
        rows.append(
            {
                "image": image.name or first.name,
                "disc": image.disc or image.name or "",
                "condition": image.condition or "",
                "channels": ", ".join(image.channels or (header.channels if header else ())),
                "files": first.name + f" and {len(others)} more" * bool(others),
                "stacked": f"{image.planes} planes" * (image.planes > 1),
                "mask": image.mask.name if image.mask else "",
            }
        )
    return pd.DataFrame(rows)
