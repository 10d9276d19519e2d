"""From a lab's files to images: channels and planes joined, tiles pooled and copies left out."""

import filecmp
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_flyqma.io import file_names
from napari_flyqma.io.experiment import Experiment, Image, lacking_channel
from napari_flyqma.io.files import folded, in_order, reading
from napari_flyqma.io.images import Series, image_name, is_image
from napari_flyqma.io.saved_work import is_saved_work
from napari_flyqma.model.errors import InputError, first_few
from napari_flyqma.model.notes import Note
from napari_flyqma.study.storage.folders import FURTHER, is_study

_NAMED = 3
# What Olympus, Leica and Cellpose leave beside an image, and is no image of its own.
_ACCESSORY = re.compile(
    r"(?i)\.oif\.files$|^_.*_$|^MetaData$|_seg\.npy$|_(cp_output|cp_outlines|outlines|flows|dP|cellprob)\.\w+$"
)
# Tiles adjoin if the gap between them is under this share of their side. Stages repeat to about a
# micrometre, and a tile is hundreds; fields that a person chooses lie much farther apart, or overlap.
_TILE_GAP = 0.02


def is_plain_folder(path: Path) -> bool:
    return path.is_dir() and not is_image(path) and not is_saved_work(path)


def walk(
    folder: Path, wanted: Callable[[Path], bool] = is_image, above: Sequence[Path] = ()
) -> Iterator[Path]:
    """Give the wanted files in a folder and in all below it, but none that is hidden or in a study."""
    with reading(folder):
        inside = [] if folder.resolve() in above else in_order(folder.iterdir())
    for path in inside:
        if path.name.startswith(".") or path.name == "__MACOSX" or _ACCESSORY.search(path.name):
            continue
        if not path.is_dir() or is_image(path):  # an OME-Zarr is a folder
            yield from filter(wanted, [path])
        elif not (is_study(path) or (path.name == FURTHER and is_study(folder))):
            yield from walk(path, wanted, (*above, folder.resolve()))


def list_files(paths: Sequence[Path]) -> dict[Path, Path]:
    """Map each file, once, to the path by which it was given: its own, or that of a folder above it."""
    files: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        if not (inside := list(walk(path)) if is_plain_folder(path) else [path]):
            raise InputError(f"The folder {path} has no images.")
        for file in inside:
            files.setdefault(file.resolve() if len(paths) > 1 else file, (file, path))
    return dict(files.values())


def arrange(
    origins: Mapping[Path, Path], headers: Mapping[Path, Sequence[Series]], *, join: bool, stack: bool
) -> Experiment:
    """Work out which files are one image, from their headers, names and folders.

    With `join` the files are channels whatever their names. Without `stack`, planes stay images of one disc.
    """
    found = Experiment()
    labels = dict(zip(origins, file_names.label_files(list(origins)), strict=True))
    pieces = []
    for file in _without_named_copies(labels, found):
        own = headers.get(file, ())
        header = own[0] if own and own[0].planes and (join or len(own) == 1) else None
        pieces.append((labels[file], Image((file,), origin=origins[file], header=header)))
    if stack:
        pieces = _join_planes(pieces, found)
    pieces = _join_channels(pieces, found, forced=join)
    known = {folded(label) for label, _ in pieces}
    derived = [
        image
        for label, image in pieces
        if (original := file_names.DERIVED.sub("", label)) != label and folded(original) in known
    ]
    leave_out(found, "derived", "they seem to be made from other images", [i.files[0] for i in derived])
    pieces = [(label, image) for label, image in pieces if image not in derived]
    # Where the stage's position is known, that decides.
    stages = Counter(image.header.position for _, image in pieces if image.header)
    unplaced = {
        key: label
        for key, (label, image) in enumerate(pieces)
        if image.header
        and (not (at := image.header.position) or stages[at] > 1 or file_names.PLANE.search(label))
    }
    tiles = file_names.find_tiles(unplaced)
    discs = dict(
        zip((group.label for group in tiles), _names([g.label for g in tiles], origins), strict=True)
    )
    pooled = {key: discs[group.label] for group in tiles for key in group.parts}
    names = _names([label for label, _ in pieces], origins)
    for key, (_, image) in enumerate(pieces):
        # A file that was given by itself keeps its own name.
        is_own = len(image.files) == 1 and (not image.header or image.origin == image.files[0])
        found.images.append(replace(image, name=None if is_own else names[key], disc=pooled.get(key)))
    if tiles:
        some = first_few(list(discs.values()), _NAMED)
        found.notes.append(Note("tiles", f"Images named as tiles, planes or frames are one disc: {some}."))
    folders = sorted({label.rpartition("/")[0] for label, image in pieces if image.origin != image.files[0]})
    if len(folders) > 1 and len(folders) < len(pieces):
        text = (
            f"The images lie in {len(folders)} folders ({first_few([f or '.' for f in folders], _NAMED)}), "
            "which are not taken for conditions or animals. If they are, say so in a sample sheet."
        )
        found.notes.append(Note("folders", text))
    return found


def pool_tiles(found: Experiment) -> None:
    """Make one disc of the tiles that adjoin on the microscope's stage, unless their disc is stated."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    slides: dict[Hashable, list[int]] = {}
    for key, image in enumerate(found.images):
        if image.header and not image.disc and not image.control and _extent(image):
            # Another slide may lie at the same place, so names may differ only in their last number.
            name = re.sub(
                r"\d+(?=\D*$)", "", image_name(image.files[0]) if len(image.files) == 1 else image.name or ""
            )
            slides.setdefault((image.files[0].parent, name, image.condition), []).append(key)
    taken, pooled, overlap = {image.disc or image.name for image in found.images}, [], False
    for keys in slides.values():
        images = [found.images[key] for key in keys]
        pairs, overlaps = _adjoining(images)
        links = coo_array((np.ones(len(pairs)), np.reshape(pairs, (-1, 2)).T.astype(int)), (len(keys),) * 2)
        groups = connected_components(links, directed=False)[1]
        for group in np.flatnonzero(np.bincount(groups) > 1):
            first, *_ = members = np.flatnonzero(groups == group)
            name = f"{images[first].name} and {len(members) - 1} more"
            pooled.append(name := f"{name} ({len(taken)})" if name in taken else name)
            taken.add(name)
            for member in members:
                found.images[keys[member]] = replace(images[member], disc=name)
        overlap |= overlaps
    if pooled:
        text = f"Tiles that adjoin on the stage count as one disc: {first_few(pooled, _NAMED)}."
        found.notes.append(Note("tiles", text + " Cells where they overlap are seen in both." * overlap))


def find_copies(
    images: Sequence[Image], tests: Iterable[Callable[[int], Hashable]], found: Experiment
) -> set[int]:
    """Return the numbers of the images that are copies of others, and note them.

    Each test tells more of them apart than the one before, and is given only those that are still alike.
    """
    alike = [[key for key, image in enumerate(images) if image.header and not image.control]]
    for test in tests:
        groups: dict[Hashable, list[int]] = {}
        for number, keys in enumerate(alike):
            for key in keys if len(keys) > 1 else ():
                try:
                    groups.setdefault((number, test(key)), []).append(key)
                except (InputError, OSError):  # the analysis will say what is wrong with it
                    continue
        alike = list(groups.values())
    copies: dict[int, str] = {}
    for keys in alike:
        first, *others = sorted(keys, key=lambda key: (not images[key].mask, len(str(images[key].files[0]))))
        copies |= {key: f"{images[key].name} (of {images[first].name})" for key in others}
    if copies:
        text = f"An image counts once, so these copies are left out: {first_few(list(copies.values()), 10)}."
        found.notes.append(Note("copies", text))
    return set(copies)


def leave_out(found: Experiment, code: str, reason: str, files: Sequence[Path]) -> None:
    if files:
        names = first_few([file.name for file in files], 10)
        found.notes.append(Note(code, f"Left out, since {reason}: {names}."))


_Pieces = list[tuple[str, Image]]


def _without_named_copies(labels: Mapping[Path, str], found: Experiment) -> list[Path]:
    """Drop `a_GFP copy.tif` before it passes for one more channel."""
    files = {(label, file.suffix): file for file, label in labels.items()}
    copies = [
        file
        for file, label in labels.items()
        if (original := files.get((file_names.COPY.sub("", label), file.suffix), file)) != file
        and filecmp.cmp(original, file, shallow=False)
    ]
    leave_out(found, "copies", "they are copies and an image counts once", copies)
    return [file for file in labels if file not in set(copies)] if copies else list(labels)


def _join_planes(pieces: _Pieces, found: Experiment) -> _Pieces:
    joined: dict[int, tuple[str, Image] | None] = {}
    gaps, stacks = [], []
    for labels in _by_suffix(pieces, lambda shape: shape[0] == shape[2] == 1):
        for group in file_names.find_planes(labels):
            files = tuple(pieces[key][1].files[0] for key in group.parts)
            joined |= dict.fromkeys(group.parts)
            if len({_shape(pieces[key][1]) for key in group.parts}) > 1:
                found.failures.append(f"{files[0]} and its other planes differ in size. Use a sample sheet.")
                continue
            first = pieces[next(iter(group.parts))][1]
            joined[min(group.parts)] = group.label, replace(first, files=files, planes=len(files))
            stacks.append(files[0].name)
            gaps += [files[0].name] * (len(set(np.diff(list(map(int, group.parts.values()))))) > 1)
    if stacks:
        text = "Files whose names differ only in a z number are the planes of one stack."
        text += f" Some numbers are missing after {first_few(gaps, _NAMED)}." * bool(gaps)
        found.notes.append(Note("planes", text))
    return [piece for key, own in enumerate(pieces) if (piece := joined.get(key, own))]


def _join_channels(pieces: _Pieces, found: Experiment, *, forced: bool) -> _Pieces:
    sizes = {key: () if forced else _shape(image)[3:] for key, (_, image) in enumerate(pieces)}

    def own_names(keys: Iterable[int]) -> list[str]:
        return [header.channels[0] for key in keys if (header := pieces[key][1].header)]

    def differ(keys: Iterable[int]) -> bool:
        return len(set(names := own_names(keys)) - {"C1"}) == len(names)

    named = set(own_names(range(len(pieces)))) - {"C1"}
    groups = [
        group
        for labels in _by_suffix(pieces, lambda shape: forced or shape[1] == 1)
        for group in file_names.find_channels(labels, sizes, bool if forced else differ if named else None)
    ]
    if forced:
        groups = _as_given(groups, pieces)
    sets = {tuple(map(folded, group.parts.values())) for group in groups}
    joined: dict[int, tuple[str, Image] | None] = {}
    orders = []
    for group in groups:
        parts, words = [pieces[key][1] for key in group.parts], list(group.parts.values())
        files = tuple(file for part in parts for file in part.files)
        joined |= dict.fromkeys(group.parts)
        if channel := lacking_channel(tuple(map(folded, words)), sets):
            found.failures.append(
                f"{files[0]}: this image has no file for channel {channel}, as others have."
            )
        elif len({(part.planes, _shape(part)[0], *_shape(part)[2:]) for part in parts}) > 1:
            found.failures.append(f"{files[0]} and its other channels differ in size or number of planes.")
        else:
            names = [f"C{n}" if word.isdecimal() else word for n, word in enumerate(words, 1)]
            names = own_names(group.parts) if differ(group.parts) else names
            # --join-channels names what is numbered as `read_image` does.
            channels = () if forced and words[0].isdecimal() else tuple(names)
            joined[min(group.parts)] = group.label, replace(parts[0], files=files, channels=channels)
            orders.append(", ".join(f"C{n} is {_last_parts(p, parts)}" for n, p in enumerate(parts, 1)))
    if orders:
        text = f"Files whose names differ only in a channel are one image. In the first, {orders[0]}."
        found.notes.append(Note("channels", text))
    return [piece for key, own in enumerate(pieces) if (piece := joined.get(key, own))]


def _as_given(groups: list[file_names.Group], pieces: _Pieces) -> list[file_names.Group]:
    """Put named channels in the order given, and files that fit no pattern in one image."""
    grouped = {key: folded(part) for group in groups for key, part in group.parts.items()}
    others = [label for key, (label, _) in enumerate(pieces) if key not in grouped]
    repeated = any(word in folded(label) for label in others for word in grouped.values() if word.isalpha())
    if len(groups) < 2 and others and not repeated and len(pieces) > 1:
        return [file_names.Group(pieces[0][0], {key: str(key) for key in range(len(pieces))})]
    order = list(dict.fromkeys(grouped[key] for key in sorted(grouped)))
    return [
        group
        if all(part.isdecimal() for part in group.parts.values())
        else group._replace(parts=dict(sorted(group.parts.items(), key=lambda i: order.index(grouped[i[0]]))))
        for group in groups
    ]


def _last_parts(image: Image, others: Sequence[Image]) -> str:
    file = image.files[0]
    return f"{file.parent.name}/{file.name}" if len({o.files[0].parent for o in others}) > 1 else file.name


def _by_suffix(pieces: _Pieces, fits: Callable[[tuple[int, ...]], bool]) -> Iterable[dict[int, str]]:
    """Give the labels of the images whose (T, C, Z, Y, X) fits, each format apart."""
    kinds: dict[str, dict[int, str]] = {}
    for key, (label, image) in enumerate(pieces):
        if image.header and fits(_shape(image)):
            kinds.setdefault(image.files[0].suffix.lower()[:4], {})[key] = label
    return kinds.values()


def _shape(image: Image) -> tuple[int, ...]:
    return image.header.planes.shape if image.header and image.header.planes else ()


def _names(labels: Sequence[str], files: Iterable[Path]) -> list[str]:
    """Name images by their labels' last part, and by the folders too where that is not enough."""
    parts = [(label or next(iter(files)).absolute().parent.name).rpartition("/") for label in labels]
    counts = Counter(name for *_, name in parts)
    return [f"{name} ({at.replace('/', ' ')})" if at and counts[name] > 1 else name for at, _, name in parts]


def _extent(image: Image) -> tuple[float, ...] | None:
    """Return a field's place on the stage and its size, as (y, x, height, width) in micrometres."""
    assert image.header
    _, down, across = image.header.pixel_size
    if not (image.header.position and down and across):
        return None
    return *image.header.position, _shape(image)[3] * down, _shape(image)[4] * across


def _adjoining(images: Sequence[Image]) -> tuple[list[tuple[int, int]], bool]:
    """Return the pairs of tiles that touch, and whether any overlap."""
    from scipy.spatial import KDTree

    pairs, overlap = [], False
    boxes = np.array([_extent(image) for image in images])
    reach = boxes[:, 2:].max(initial=0) * (1 + _TILE_GAP)
    for a, b in KDTree(boxes[:, :2]).query_pairs(reach, p=np.inf):
        apart = np.abs(boxes[a, :2] - boxes[b, :2]) / ((boxes[a, 2:] + boxes[b, 2:]) / 2)
        in_one_file = images[a].files[0] == images[b].files[0]
        in_a_grid = apart.min() < _TILE_GAP and apart.max() > 0.5
        if 0 < apart.max() < 1 + _TILE_GAP and (in_one_file or in_a_grid):
            pairs.append((a, b))
            overlap |= bool(apart.max() < 1 - _TILE_GAP)
    return pairs, overlap
