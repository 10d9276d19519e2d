"""What a run is given, checked before anything is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from napari_flyqma.io.files import existing
from napari_flyqma.io.masks import fit_mask, read_mask
from napari_flyqma.io.samples import Sample, read_samples
from napari_flyqma.model.errors import InputError, first_failure
from napari_flyqma.model.roles import Roles
from napari_flyqma.study.discs.channels import (
    match_channels,
    require_marker,
    require_nuclear,
    shared_roles,
    spell_channels,
)
from napari_flyqma.study.inputs import samples as sheets
from napari_flyqma.study.inputs.sources import (
    Found,
    Source,
    expand_folders,
    find_sources,
    joined_source,
    without_repeats,
)
from napari_flyqma.study.recipe import Recipe
from napari_flyqma.study.storage.folders import exported_files


@dataclass(frozen=True)
class Inputs:
    """The files of a run. `masks`, `regions` and `furrows` are each a folder, or a file an image."""

    images: Sequence[Path] = ()
    masks: Sequence[Path] = ()
    regions: Sequence[Path] = ()
    furrows: Sequence[Path] = ()
    samples: Path | None = None
    control: Path | None = None
    x: str | None = None
    y: str | None = None
    #: The images are the channels of one disc.
    join_channels: bool = False


def gather(inputs: Inputs, folder: Path, axes: str | None) -> Found:
    """Find the discs in the inputs, each with its mask, regions and condition."""
    found = Found()
    # A sheet has a row for each series of a file, which is read once.
    read = cache(lambda path: find_sources([path], folder, axes, inputs.x, inputs.y))
    exports = [folder / name for name in exported_files() if (folder / name).exists()]
    for row in _rows(inputs):
        for path in (row.path, row.regions, row.furrow, inputs.samples):
            # Windows and macOS would write cells.csv over Cells.csv.
            if path and path.exists() and any(map(path.samefile, exports)):
                raise InputError(f"{path} is an input, and inputs are never changed. Choose another --out.")
        if inputs.join_channels:
            inside = Found([joined_source(expand_folders(inputs.images), axes)])
        else:
            inside = read(row.path)
        chosen = [source for source in inside.sources if row.series in (None, source.fields.get("series", 0))]
        if row.series is None or not chosen:
            found.failures += inside.failures or (
                [] if chosen else [f"{row.path} has no series {row.series}."]
            )
        try:
            if row.mask and len(chosen) > 1:
                raise InputError(f"{row.path} has several series. Give each its mask in a sample sheet.")
            if inputs.masks and chosen and not row.mask:
                raise InputError(f"{row.path} has no mask in {inputs.masks[0]}.")
            found.sources += [sheets.describe(source, row) for source in chosen]
        except InputError as error:
            found.failures.append(str(error))
    if inputs.control:
        control = find_sources([inputs.control], folder, axes)
        if control.failures:
            raise InputError(control.failures[0])
        found.sources.append(control.sources[0].with_fields(control=True))
    return Found(without_repeats(found.sources), found.failures)


def with_imported_roles(recipe: Recipe, sources: Sequence[Source]) -> Recipe:
    """Fill the roles that a recipe leaves open from work that another tool saved."""
    imported = next((source.roles for source in sources if source.roles), None)
    if not imported:
        return recipe
    stated = {name: value for name, value in recipe.roles if value}
    taken = {*recipe.roles.marker, *recipe.roles.reporter}
    return recipe.replace(
        roles=imported.replace(**stated) if not taken else imported.replace(reporter=()).replace(**stated)
    )


def check(found: Found, recipe: Recipe, segmented: bool) -> Found:
    """Move to the failures each source that the recipe does not fit; raise `InputError` if none is left.

    `segmented` says that the study exists, and so may have nuclei that need no nuclear stain.
    """
    shared = shared_roles(recipe.roles, (source.channels for source in found.sources))
    checked = Found(failures=list(found.failures))
    for source in found.sources:
        try:
            _check_source(source, recipe, shared, segmented, alone=len(found.sources) == 1)
        except InputError as error:
            checked.failures.append(f"{source.paths[0] if source.paths else source.name}: {error}")
        else:
            checked.sources.append(source)
    if all(source.fields.get("control") for source in checked.sources):
        raise InputError(first_failure(checked.failures) if checked.failures else "No image was given.")
    return checked


def _check_source(source: Source, recipe: Recipe, shared: Roles, segmented: bool, *, alone: bool) -> None:
    channels, roles = match_channels(source.channels, recipe.roles, shared)
    spell_channels(recipe, channels)
    if source.stack and not (source.mask or source.labels is not None or segmented):
        require_nuclear(roles, channels)
    if source.genotypes is None:
        require_marker(roles, channels)
    if source.mask:
        existing(source.mask, folder_allowed=True)
    if source.mask and source.stack and alone:  # in a batch each mask is read once, by its worker
        fit_mask(read_mask(source.mask), source.stack, source.mask)


def _rows(inputs: Inputs) -> list[Sample]:
    images = expand_folders(inputs.images)[: 1 if inputs.join_channels else None]
    if inputs.samples:
        rows = sheets.choose_rows(read_samples(inputs.samples), images, inputs.samples)
    else:
        rows = [Sample(image) for image in images]
    paths = list(dict.fromkeys(row.path for row in rows))
    masks = sheets.companions(paths, inputs.masks, "mask")
    are_masks = {mask.resolve() for mask in masks.values()} - {path.resolve() for path in masks}
    others = are_masks | ({inputs.control.resolve()} if inputs.control else set())
    paths = [path for path in paths if path.resolve() not in others]
    regions = sheets.companions(paths, inputs.regions, "regions")
    furrows = sheets.companions(paths, inputs.furrows, "furrow")
    for kind, given, pairs in (("regions", inputs.regions, regions), ("furrow", inputs.furrows, furrows)):
        if given and (without := [path for path in paths if path not in pairs]):
            raise InputError(
                f"{without[0]} has no {kind} file in {given[0]}. Use a sample sheet if some have none."
            )
    kept = set(paths)
    return [
        replace(
            row,
            mask=row.mask or masks.get(row.path),
            regions=row.regions or regions.get(row.path),
            furrow=row.furrow or furrows.get(row.path),
        )
        for row in rows
        if row.path in kept
    ]
