"""Joining images to their masks, regions, furrows and the rows of a sample sheet."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_flyqma.io.images import image_name, is_image
from napari_flyqma.io.regions import read_furrow, read_regions
from napari_flyqma.io.samples import Sample
from napari_flyqma.model.errors import InputError
from napari_flyqma.model.regions import Selection
from napari_flyqma.study.inputs.sources import Source

# What may follow an image's name in the name of a file that belongs to it.
_ENDINGS = {
    "mask": r"(cp_)?masks?|labels?|seg(mentation|mented)?|nuclei|stardist",
    "regions": r"rois?|roiset|regions?",
    "furrow": r"furrow",
}


def companions(images: Sequence[Path], given: Sequence[Path], kind: str) -> dict[Path, Path]:
    """Pair images with files of one `kind`: a folder of files named after them, or a file each in order.

    One region or furrow may serve for all images. In a folder, a file that belongs to an image is no image.
    """
    if not given:
        return {}
    if len(given) == 1 and given[0].is_dir() and not is_image(given[0]):
        files = [path for path in sorted(given[0].iterdir()) if is_image(path) == (kind == "mask")]
        return _by_name(images, files, kind)
    images = [
        image for image in images if image.resolve() not in {path.resolve() for path in given}
    ] or images
    if len(given) == 1 and kind != "mask":
        return dict.fromkeys(images, given[0])
    named = _by_name(images, given, kind)
    if len(named) == len(images):
        return named
    if len(given) != len(images):
        raise InputError(
            f"There are {len(images)} images but {len(given)} {kind} files. Give one for each, in the same "
            "order, or a folder of files named after the images."
        )
    return dict(zip(images, given, strict=True))


def describe(source: Source, sample: Sample) -> Source:
    """Give a source what its row of the sheet says."""
    stated = {"part_of": sample.disc, "condition": sample.condition}
    source = source.with_fields(**{name: value for name, value in stated.items() if value})
    if sample.notes:
        source = source.with_fields(notes=(*source.fields.get("notes", ()), *sample.notes))
    if sample.regions or sample.furrow:
        selection = Selection(
            regions=read_regions(sample.regions, source.stack) if sample.regions else (),
            furrow=read_furrow(sample.furrow) if sample.furrow else None,
        )
        source = replace(source, selection=selection)
    return replace(source, mask=sample.mask)


def choose_rows(samples: Sequence[Sample], images: Sequence[Path], sheet: Path) -> list[Sample]:
    """Return the sheet's rows for some images, or all of them if no image is given."""
    if not images:
        return list(samples)
    masks = {sample.mask.resolve() for sample in samples if sample.mask}
    rows = []
    for image in (image for image in images if image.resolve() not in masks):
        own = [sample for sample in samples if sample.path.resolve() == image.resolve()] or [
            replace(sample, path=image)
            for sample in samples
            if sample.path.name == image.name and not sample.path.exists()
        ]
        if not own:
            raise InputError(f"{sheet} has no row for {image}.")
        rows += own
    return rows


def _by_name(images: Sequence[Path], files: Sequence[Path], kind: str) -> dict[Path, Path]:
    ending = re.compile(rf"[-_. ]+({_ENDINGS[kind]})$", re.IGNORECASE)
    owners: dict[str, list[Path]] = {}
    for file in files:
        name = image_name(file) if is_image(file) else file.stem
        owners.setdefault(ending.sub("", name).casefold(), []).append(file)
    pairs = {}
    for image in images:
        own = [
            file for file in owners.get(image_name(image).casefold(), []) if file.resolve() != image.resolve()
        ]
        own = [
            file for file in own if ending.search(image_name(file) if is_image(file) else file.stem)
        ] or own
        if len(own) > 1:
            raise InputError(
                f"Both {own[0]} and {own[1]} could be the {kind} of {image}. Use a sample sheet."
            )
        if own:
            pairs[image] = own[0]
    return pairs
