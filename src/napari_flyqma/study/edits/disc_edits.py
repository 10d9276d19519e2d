"""Edits to the list of discs and to the recipe."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from napari_flyqma.io.images import read_image
from napari_flyqma.io.masks import fit_mask
from napari_flyqma.model.arrays import Array
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Selection
from napari_flyqma.study.discs.context import Context
from napari_flyqma.study.discs.disc import Disc
from napari_flyqma.study.discs.image_disc import ImageDisc
from napari_flyqma.study.discs.pixels import Pixels
from napari_flyqma.study.edits.genotype_edits import mark_cells
from napari_flyqma.study.inputs.sources import Source, image_fields
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.results.base import Results
from napari_flyqma.study.results.mosaic import MosaicResults
from napari_flyqma.study.storage.cache import table_bytes
from napari_flyqma.study.storage.files import FileRecord
from napari_flyqma.study.storage.history import Draft
from napari_flyqma.study.storage.records import ChannelOrder, DiscRecord, NucleiSource, StainChange
from napari_flyqma.study.storage.store import digest

_EDITABLE = ("name", "part_of", "condition", "reviewed", "excluded", "control", "pixel_size")
_REPLACED = (
    "Its image has changed since the last run. Any manual labels and regions were kept, so check them."
)


def add_discs(
    draft: Draft, snapshot: Callable[[], Results], sources: Sequence[Source], records: Sequence[DiscRecord]
) -> list[str]:
    """Add each source, or bring up to date the disc that it already is; return the discs' names."""
    results = snapshot()
    known = dict(results.context.records)
    places = {_identity(results.context, record): key for key, record in known.items()}
    moved = {_content(disc.record): disc.id for disc in results.discs.values() if disc.problem}
    ids, new = [], set()
    for source, record in zip(sources, records, strict=True):
        if source.table is not None:
            record = record.replace(table=_keep_table(draft, source.table))
        identity = _identity(results.context, record)
        if key := places.get(identity) or moved.pop(_content(record), None):
            known[key] = _updated(known[key], record, source)
        else:
            key = places[identity] = f"{results.revision}-{len(known)}"
            known[key] = record.replace(name=_unused_name(record, [other.name for other in known.values()]))
            new.add(key)
        ids.append(key)
    draft.put("discs", {key: known[key] for key in ids})
    for key, source in zip(ids, sources, strict=True):
        name = known[key].name
        if source.selection:
            _select(draft, snapshot().disc(name), source.selection)
        if key in new and source.labels is not None:
            use_nuclei(draft, ImageDisc(snapshot().context, key), source.labels)
        if key in new and source.genotypes is not None:
            _adopt_genotypes(draft, lambda name=name: snapshot().disc(name), source.genotypes)  # type: ignore[misc]
    return [known[key].name for key in ids]


def update(draft: Draft, disc: Disc, changes: Mapping[str, Any]) -> None:
    if unknown := [name for name in changes if name not in _EDITABLE]:
        raise InputError(f"A disc has no '{unknown[0]}' to change. It has {', '.join(_EDITABLE)}.")
    record = disc.record.replace(**changes)
    others = {key: other for key, other in disc.context.records.items() if key != disc.id}
    if not record.name.strip() or record.name in [other.name for other in others.values()]:
        raise InputError(f"'{record.name}' is empty, or the name of another disc.")
    # Images of one disc come from one animal, and so share its condition.
    whole = record.part_of or record.name
    siblings = {key: other for key, other in others.items() if (other.part_of or other.name) == whole}
    draft.put("discs", {key: other.replace(condition=record.condition) for key, other in siblings.items()})
    draft.put("discs", {disc.id: record})


def set_recipe(draft: Draft, context: Context, recipe: Recipe) -> None:
    """Set the recipe. Imported genotypes give way to our own once the user changes how those are found."""
    before = context.recipe
    if recipe != before or not context.state.section("recipe"):
        draft.put("recipe", {"recipe": recipe})
    if recipe.annotation.replace(names=()) != before.annotation.replace(names=()):
        draft.put("discs", {key: r.replace(given_genotypes=None) for key, r in context.records.items()})


def mend_channels(draft: Draft, results: MosaicResults) -> None:
    """Make the changes that the check of the channels found to be certain."""
    check, context = results.channel_check, results.context
    for key, order in check.orders.items():
        draft.put("channels", {key: ChannelOrder(order=order, content=ImageDisc(context, key).file_content)})
    if check.roles:
        draft.put("run", {"stain": StainChange(given=context.roles.nuclear, found=check.roles.nuclear)})
        set_recipe(draft, context, context.recipe.replace(roles=check.roles))


def use_nuclei(draft: Draft, disc: ImageDisc, labels: Array | None) -> None:
    name = None
    if labels is not None:
        mask = np.ascontiguousarray(fit_mask(labels, disc.stack, "The labels"))
        source = NucleiSource(kind="given", content=digest(mask.shape, mask.data))
        name = disc.keep(Pixels(disc.stack, disc.context.roles, disc.context.recipe).adopt(source, mask))
    draft.put("discs", {disc.id: disc.record.replace(given_nuclei=name, given_genotypes=None)})


def set_axes(draft: Draft, disc: ImageDisc, axes: str | None) -> None:
    paths = [disc.context.files.find(file) for file in disc.record.files]
    stack = read_image(paths, disc.record.series, axes)
    draft.put("discs", {disc.id: _reshaped(disc.record, axes=axes, **image_fields(stack))})


def relink(draft: Draft, disc: ImageDisc, paths: Sequence[Path]) -> None:
    files = disc.context.files

    def beside(file: FileRecord) -> FileRecord:
        candidate = paths[0].parent / Path(file.absolute).name
        if files.place(file).exists() or not candidate.exists():
            return file
        found = files.record(candidate)
        return found if found.digest == file.digest else file

    records = {
        key: record.replace(files=tuple(map(beside, record.files)), mask=record.mask and beside(record.mask))
        for key, record in disc.context.records.items()
    }
    stack = read_image(paths, disc.record.series, disc.record.axes)
    found = tuple(map(files.record, paths))
    record = records[disc.id].replace(files=found)
    records[disc.id] = (
        record if _content(record) == _content(disc.record) else _reshaped(record, **image_fields(stack))
    )
    draft.put("discs", records)


def _reshaped(record: DiscRecord, **fields: Any) -> DiscRecord:
    """Change what a disc's pixels are, which outdates the nuclei and genotypes that it was given."""
    return record.replace(**fields, given_nuclei=None, given_genotypes=None)


def _updated(old: DiscRecord, new: DiscRecord, source: Source) -> DiscRecord:
    stated = {
        name: source.fields[name] for name in ("part_of", "condition", "control") if name in source.fields
    }
    notes = (*new.notes, _REPLACED) if _content(new) != _content(old) else new.notes
    record = old.replace(files=new.files, notes=notes, **stated)
    if new.mask and (not old.mask or new.mask.digest != old.mask.digest):
        record = record.replace(given_nuclei=None, given_genotypes=None)
    record = record.replace(mask=new.mask or old.mask)
    if _content(new) != _content(old) or new.axes not in (None, old.axes):
        return _reshaped(
            record, axes=new.axes, shape=new.shape, channels=new.channels, pixel_size=new.pixel_size
        )
    return record


def _identity(context: Context, record: DiscRecord) -> tuple[object, ...]:
    places = [context.files.place(file) for file in record.files]
    return (*places, record.series) if places else (record.table, record.name, record.condition)


def _content(record: DiscRecord) -> tuple[object, ...]:
    return *(file.digest for file in record.files), record.series, record.table


def _unused_name(record: DiscRecord, taken: Sequence[str]) -> str:
    origin = Path(record.files[0].absolute).parent.name if record.files else record.condition
    names = [record.name, *([f"{record.name} ({origin})"] if origin else [])]
    numbered = (f"{record.name} ({number})" for number in range(2, len(taken) + 3))
    return next(name for group in (names, numbered) for name in group if name not in taken)


def _keep_table(draft: Draft, table: pd.DataFrame) -> str:
    data = table_bytes(table)
    draft.blobs[name := digest(data)] = data
    return name


def _select(draft: Draft, disc: Disc, given: Selection) -> None:
    name = digest(given.model_dump_json())
    if name != disc.record.given_selection:
        parts = {part: value for part, value in given if value}
        draft.put("selections", {disc.id: disc.selection.replace(**parts)})
        draft.put("discs", {disc.id: disc.record.replace(given_selection=name)})


def _adopt_genotypes(draft: Draft, current: Callable[[], Disc], genotypes: pd.DataFrame) -> None:
    disc = current()
    automatic = (
        genotypes[genotypes["genotype"] >= 0].drop(columns="genotype_manual").astype({"genotype": int})
    )
    if len(automatic):
        draft.put("discs", {disc.id: disc.record.replace(given_genotypes=_keep_table(draft, automatic))})
    for genotype, cells in genotypes[genotypes["genotype_manual"] >= 0].groupby("genotype_manual"):
        keys = cells[["t", "label"]].to_numpy()
        mark_cells(draft, current(), keys[disc.rows(keys) >= 0].tolist(), 0, genotype=int(genotype))
