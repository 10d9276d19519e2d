"""Joining images to their masks, regions, furrows and the rows of a sample sheet."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from napari_flyqma.io.files import folded, in_order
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
        files = [path for path in in_order(given[0].iterdir()) if is_image(path) == (kind == "mask")]
        return _by_name(images, files, kind)
    places = {path.resolve() for path in given}
    images = [image for image in images if image.resolve() not in places] or images
    if len(given) == 1 and kind != "mask":
        return dict.fromkeys(images, given[0])
    # Images of one name, in folders of their own, can be told apart only by their order.
    if len({folded(image_name(image)) for image in images}) == len(images):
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
    by_place: dict[Path, list[Sample]] = {}
    moved: dict[str, list[Sample]] = {}
    for sample in samples:
        by_place.setdefault(sample.path.resolve(), []).append(sample)
        if not sample.path.exists():
            moved.setdefault(folded(sample.path.name), []).append(sample)
    rows = []
    for image in (image for image in images if image.resolve() not in masks):
        own = by_place.get(image.resolve())
        if not own:
            own = [replace(sample, path=image) for sample in moved.get(folded(image.name), [])]
            _check_one_row(own, image, sheet)
        if not own:
            raise InputError(f"{sheet} has no row for {image}.")
        rows += own
    return rows


def _check_one_row(rows: Sequence[Sample], image: Path, sheet: Path) -> None:
    """Refuse to give an image the rows of several files, in folders that are gone, that had its name."""
    if len({row.series for row in rows}) < len(rows):
        raise InputError(f"{sheet} has several rows that could be {image}. Correct their paths.")


def _by_name(images: Sequence[Path], files: Sequence[Path], kind: str) -> dict[Path, Path]:
    ending = re.compile(rf"[-_. ]+({_ENDINGS[kind]})$")
    names = {file: folded(image_name(file)) for file in files}
    owners: dict[str, list[Path]] = {}
    for file, name in names.items():
        owners.setdefault(ending.sub("", name), []).append(file)
    served: dict[Path, Path] = {}
    for image in images:
        own = [
            file for file in owners.get(folded(image_name(image)), []) if file.resolve() != image.resolve()
        ]
        own = [file for file in own if ending.search(names[file])] or own
        if len(own) > 1:
            raise InputError(
                f"Both {own[0]} and {own[1]} could be the {kind} of {image}. Use a sample sheet."
            )
        if own and (other := served.setdefault(own[0], image)).resolve() != image.resolve():
            raise InputError(f"{own[0]} could be the {kind} of both {other} and {image}. Use a sample sheet.")
    return {image: file for file, image in served.items()}
