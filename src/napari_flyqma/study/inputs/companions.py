"""Pairing images with their masks, regions and furrows, by name or by order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from napari_flyqma.io.files import folded
from napari_flyqma.io.images import image_name
from napari_flyqma.model.errors import InputError

_MASK = r"(cp_)?masks?|labels?|(simple[_ ])?seg(s|mentations?|mented)?|stardist|cellpose"
# What may follow an image's name in the name of a file that belongs to it, or come before it.
_WORDS = {"mask": rf"{_MASK}|nuclei|dapi|hoechst", "regions": r"rois?|roiset|regions?", "furrow": r"furrow"}


def _affix(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(^|[-_. ]+)({words})$|^({words})[-_. ]+")


def is_mask_name(name: str, *, expected: bool = False) -> bool:
    """Tell whether a file's or folder's name says that it holds labels.

    `nuclei` may as well be a channel, and says so only where masks are `expected`.
    """
    return bool(_affix(rf"{_MASK}|nuclei" if expected else _MASK).search(name))


def by_order(images: Mapping[Path, Iterable[str]], given: Sequence[Path], kind: str) -> dict[Path, Path]:
    """Pair images with a file each: by name if that pairs all, or else in order.

    One region or furrow may serve for all images.
    """
    if len(given) == 1 and kind != "mask":
        return dict.fromkeys(images, given[0])
    named, doubts = by_name(images, given, kind)
    if len(named) == len(images) and not doubts:
        return named
    if len(given) != len(images):
        raise InputError(
            f"There are {len(images)} images but {len(given)} {kind} files. Give one for each, in the same "
            "order, or a folder of files named after the images."
        )
    return dict(zip(images, given, strict=True))


def in_folder(images: Mapping[Path, Iterable[str]], files: Iterable[Path], kind: str) -> dict[Path, Path]:
    """Pair images by name with the files of a folder that the user gave, and refuse any doubt."""
    pairs, doubts = by_name(images, files, kind)
    if doubts:
        raise InputError(doubts[0])
    return pairs


def by_name(
    images: Mapping[Path, Iterable[str]], files: Iterable[Path], kind: str
) -> tuple[dict[Path, Path], list[str]]:
    """Pair each image, given with the names that it goes by, with the file of one `kind` named after it.

    Where names repeat, the folders that two paths share decide. What they leave open is returned as doubts.
    """
    affix, owners = _affix(_WORDS[kind]), dict[str, list[Path]]()
    for image, names in images.items():
        for name in {folded(name) for name in names if name}:
            owners.setdefault(name, []).append(image)

    def named(name: str, file: Path) -> list[Path]:
        fitting = owners.get(name or folded(file.parent.name), [])
        return [image for image in fitting if image.name != file.name or image.resolve() != file.resolve()]

    claims: dict[Path, list[tuple[tuple[int, ...], Path]]] = {}
    doubts = []
    for file in files:
        name = whole = folded(image_name(file))
        while not (fitting := named(name, file)) and (shorter := affix.sub("", name, count=1)) != name:
            name = shorter
        best = _best([(_shared_folders(image, file), image) for image in fitting])
        if len(best) > 1:
            doubts.append(f"{file} could be the {kind} of both {best[0]} and {best[1]}. Use a sample sheet.")
        elif best:
            # Cellpose saves the same mask as PNG and as TIFF.
            rank = (*_shared_folders(best[0], file), name != whole, file.suffix.lower() != ".png")
            claims.setdefault(best[0], []).append((rank, file))
    pairs = {}
    for image, claimed in claims.items():
        if len(best := _best(claimed)) > 1:
            doubts.append(f"Both {best[0]} and {best[1]} could be the {kind} of {image}. Use a sample sheet.")
        else:
            pairs[image] = best[0]
    return pairs, doubts


def _shared_folders(image: Path, file: Path) -> tuple[int, ...]:
    own, other = ({folded(part) for part in path.absolute().parts[:-1]} for path in (image, file))
    return len(own & other), -len(own - other)


def _best(ranked: Sequence[tuple[tuple[int, ...], Path]]) -> list[Path]:
    top = max((rank for rank, _ in ranked), default=None)
    return [path for rank, path in ranked if rank == top]
