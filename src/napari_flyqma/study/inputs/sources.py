"""What the files that a user gives hold: each image series, table's disc or imported disc is one source."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from napari_flyqma.io.cell_tables import placed_cells, read_cells
from napari_flyqma.io.files import existing, in_order, naming
from napari_flyqma.io.images import image_name, is_image, list_series, read_image
from napari_flyqma.io.saved_work import SavedDisc, is_saved_work, read_saved_work
from napari_flyqma.io.tables import TABLE_SUFFIXES
from napari_flyqma.model import columns
from napari_flyqma.model.arrays import Integers
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Selection
from napari_flyqma.model.roles import Roles
from napari_flyqma.model.stack import Stack
from napari_flyqma.study.discs.table_disc import as_measured
from napari_flyqma.study.storage.files import Files
from napari_flyqma.study.storage.records import DiscRecord
from napari_flyqma.study.storage.store import digest


@dataclass(frozen=True, eq=False)
class Source:
    """A disc that is not in a study yet.

    `fields` are those of its `DiscRecord` that name no file or blob. `genotypes` has `t`, `label`,
    `genotype`, `confidence` and `genotype_manual`, as another tool or an earlier run gave them. `home` is
    that of `io.formats.stored.Stored`.
    """

    fields: dict[str, Any]
    paths: tuple[Path, ...] = ()
    stack: Stack | None = None
    mask: Path | None = None
    labels: Integers | None = None
    table: pd.DataFrame | None = None
    genotypes: pd.DataFrame | None = None
    selection: Selection | None = None
    roles: Roles | None = None
    home: Path | None = None

    @property
    def name(self) -> str:
        return str(self.fields["name"])

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self.fields["channels"])

    def with_fields(self, **fields: Any) -> "Source":
        return replace(self, fields=self.fields | fields)

    def record(self, files: Files) -> DiscRecord:
        """Describe it for a study. This reads its files whole, to recognise them later."""
        images = tuple(files.record(path) for path in self.paths)
        return DiscRecord(**self.fields, files=images, mask=files.record(self.mask) if self.mask else None)


@dataclass
class Found:
    """The sources in some files, and a message for each file or series that cannot be read."""

    sources: list[Source] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def find_sources(
    paths: Iterable[str | PathLike[str]],
    folder: Path,
    axes: str | None = None,
    x: str | None = None,
    y: str | None = None,
) -> Found:
    """Read images' headers, and tables and saved work whole. Archives unpack into the study's `folder`."""
    found = Found()
    for path in map(Path, paths):
        try:
            # An archive can be nothing else, and reading it says what is wrong with it.
            if is_saved_work(existing(path, folder_allowed=True)) or path.suffix.lower() == ".zip":
                unpacked = folder / "imported" / digest(str(path.resolve()), path.stat().st_mtime_ns)[:8]
                found.sources += map(_imported, read_saved_work(path, unpacked))
            elif path.suffix.lower() in TABLE_SUFFIXES:
                found.sources += table_sources(read_cells(path, x, y), path)
            else:
                for series in list_series(path, axes):
                    if series.stack and series.planes:
                        source = image_source((path,), series.stack, series.index, axes)
                        found.sources.append(replace(source, home=series.planes.header.home))
                    else:
                        found.failures.append(str(series.refusal))
        except InputError as error:
            found.failures.append(str(error))
    return Found(without_repeats(found.sources), found.failures)


def without_repeats(sources: Iterable[Source]) -> list[Source]:
    """Keep each image once. Each file of an OME set opens all its images, which are no more replicates."""
    firsts: dict[object, Source] = {}
    for source in sources:
        firsts.setdefault((source.home, source.fields["series"]) if source.home else source, source)
    return list(firsts.values())


def expand_folders(paths: Iterable[Path]) -> list[Path]:
    """Put the images in a plain folder in its place, and leave out repeats."""
    files: dict[Path, Path] = {}
    for path in paths:
        inside = [path]
        if path.is_dir() and not is_image(path) and not is_saved_work(path):
            inside = in_order(p for p in path.iterdir() if is_image(p) and not p.name.startswith("."))
            if not inside:
                raise InputError(f"The folder {path} has no images.")
        files |= {file.resolve(): file for file in inside}
    return list(files.values())


def image_source(paths: Sequence[Path], stack: Stack, series: int = 0, axes: str | None = None) -> Source:
    """Describe an image that was read from one file, or from a file a channel."""
    fields = {"name": stack.name, "series": series, "axes": axes, **image_fields(stack)}
    return Source(fields, tuple(paths), stack)


def joined_source(paths: Sequence[Path], axes: str | None) -> Source:
    """Describe an image that is saved as a file a channel."""
    return image_source(paths, read_image(paths, axes=axes), axes=axes)


def image_fields(stack: Stack) -> dict[str, Any]:
    frames, _, *frame = stack.data.shape
    return {"shape": (frames, *frame), "channels": tuple(stack.channels), "pixel_size": stack.pixel_size}


def table_sources(table: pd.DataFrame, path: Path) -> list[Source]:
    """Describe each disc of a table of cells."""
    if not len(table):
        raise InputError(f"{path} has no cells.")
    keys = [key for key in ("condition", "disc") if key in table]
    discs = [part for _, part in table.groupby(keys, sort=False, dropna=False)] if keys else [table]
    with naming(path):
        return [_table_source(disc, image_name(path)) for disc in discs]


def _table_source(table: pd.DataFrame, name: str) -> Source:
    table, notes = placed_cells(table)
    cells, channels = as_measured(table)
    fields = {"name": name, "channels": channels, "notes": (*notes, *_table_notes(table))}
    for column, key in (("disc", "name"), ("condition", "condition")):
        if column in table and pd.notna(value := table[column].iloc[0]) and str(value):
            fields[key] = str(value)
    labelled = table.reset_index(drop=True).assign(label=range(1, len(table) + 1))
    labelled["t"] = cells.sort_values("label")["t"].to_numpy()
    return Source(fields, table=cells, genotypes=_genotypes(labelled))


def _table_notes(table: pd.DataFrame) -> tuple[str, ...]:
    """Say which of a table's own choices a study does not take over, and which it does."""
    usual = {"in_region": True, "excluded": False, "age": table["x"]}
    unused = [
        name for name in usual if name in table and (table[name].notna() & (table[name] != usual[name])).any()
    ]
    notes = []
    if unused:
        notes.append(
            f"The table's own {', '.join(unused)} is not used: a study draws its regions and furrow. "
            "`flyqma compare` uses a table as it is."
        )
    if any(columns.corrected(str(name)) in table for name in table):
        notes.append("The table's own corrected levels are compared, unless you give a coefficient.")
    return tuple(notes)


def _imported(saved: SavedDisc) -> Source:
    if saved.image and saved.labels is not None:
        stack = read_image(saved.image, axes=saved.axes)
        source = image_source((saved.image,), stack, axes=saved.axes).with_fields(name=saved.name)
        source = replace(source, labels=saved.labels, genotypes=_genotypes(saved.cells.assign(t=0)))
    else:
        source = _table_source(saved.cells, saved.name)
    source = source.with_fields(notes=saved.notes)
    return replace(source, selection=saved.selection, roles=saved.roles)


def _genotypes(cells: pd.DataFrame) -> pd.DataFrame | None:
    automatic = "genotype_auto" if "genotype_auto" in cells else "genotype"
    names = {"genotype": automatic, "confidence": "confidence", "genotype_manual": "genotype_manual"}
    if automatic not in cells and "genotype_manual" not in cells:
        return None
    values = {
        new: columns.numbers(cells, old) if old in cells else float("nan") for new, old in names.items()
    }
    genotypes = cells[["t", "label"]].assign(**values)
    labels = genotypes[["genotype", "genotype_manual"]]
    if ((labels % 1 > 0) | (labels > 255)).any(axis=None):
        raise InputError("Its genotypes must be whole numbers from 0 to 255.")
    return genotypes
