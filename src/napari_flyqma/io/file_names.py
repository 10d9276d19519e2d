"""What the names of files and folders say: which channel, plane, tile or field of which image each is.

A *label* is a file's path from the experiment's folder, with `/` between its parts and no suffix.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from napari_flyqma.io.files import folded
from napari_flyqma.io.images import image_name

# A word starts after anything but a letter, so `disc1z03` has a plane and `lacZ1` has none.
_START, _END, _GAP = r"(?<![^\W\d_])", r"(?![^\W_])", r"[-_ .=#]?"
_WORD = r"[^\W\d_][^\W_]*"


def _numbered(words: str, digits: str = r"\d+") -> re.Pattern[str]:
    return re.compile(rf"(?i){_START}(?:{words}){_GAP}({digits})(?!\d)")


def _whole(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i){_START}(?:anti[-_ ]?)?(?:{words}){_END}")


# A small z before two digits needs no gap, as in `ctrlz01`.
PLANE = re.compile(
    rf"(?i)(?:{_START}(?:z(?:{_GAP}(?:slice|plane|pos))?|slice|plane){_GAP}|(?<!lac)(?-i:z)(?=\d\d))(\d+)"
)
_CHANNEL, _C, _W = (_numbered(words, r"\d{1,4}") for words in ("channel|chan|ch", "c", "w"))
# As Fiji's Split Channels starts a name, or a folder a channel is called.
_LEADING_C = re.compile(r"(?i)(?<![^/])c(\d+)(?=[-/])")
_TILE = re.compile(rf"(?i){_START}(?:tile{_GAP}\d+|[xy]\d+{_GAP}[xy]\d+)")
_FRAME = _numbered(r"(?<=.)(?<!/)t|tp|time|timepoint|frame")
_FIELD = _numbered(
    "field|fld|fov|view|position|pos|site|stage|region|roi|area|part|tile|slice|plane|xy|ch|[fmpstz]"
)
_ANIMAL = _numbered("disc|disk|animal|fly|larva|pupa|embryo|gut|midgut|brain|wing|eye|ovary|testis|sample")
# The stain, and then from blue to far red, which is the order in which microscopes save channels.
_COLORS = (
    r"dapi|hoechst\d*|draq5|to-?pro-?3?",
    r"blue|e?[bc]fp|(?:af|alexa)?405(?:nm)?",
    r"green|e?[gy]fp|fitc|(?:af|alexa)?(?:488|514)(?:nm)?",
    r"red|m?rfp|m?cherry|(?:td)?tomato|dsred|cy3|tritc|(?:af|alexa)?(?:543|546|555|561|568|594)(?:nm)?",
    r"cy5|far[-_ ]?red|(?:af|alexa)?(?:633|640|647)(?:nm)?",
)
_STAIN, _DYE = _whole("|".join(_COLORS[:2])), _whole("|".join(_COLORS))
_NUMBER_AND_DYE = re.compile(
    rf"(?i){_START}(?:channel|ch|c|w){_GAP}(\d+)(?:[-_ ]?(?!c\d|ch\d|w\d)({_WORD}))?"
)
_ANY_WORD, _ANY_NUMBER = re.compile(rf"{_START}([^\W\d_]+){_END}"), re.compile(r"(\d+)")
_BOUNDARY = re.compile(r"^|$|(?<![^\W_])|(?![^\W_])|(?<=\d)(?=[^\W\d_])")

#: What a file manager adds to the name of a copy, and Fiji or a microscope to that of a picture made from it.
COPY = re.compile(r"(?i)(?<![^/])copy of |(?:[-_ ]+copy(?: \d+)?)?(?: ?\(\d+\))?$")
DERIVED = re.compile(
    r"(?i)(?<![^/])(?:max|avg|sum|std|med|min)_|[-_ ]+\(?(?:merged?|composite|overlay|rgb|mip|max)\)?$"
)


class Group(NamedTuple):
    """Files of one image. `parts` has the plane's number or the channel's name for each of their keys."""

    label: str
    parts: dict[int, str]


def label_files(paths: Sequence[Path], names: Sequence[str] = ()) -> list[str]:
    """Label files, or the images with these `names` in them, from the folder that holds them all.

    Folders that the names repeat say nothing more, and are left out.
    """
    folders = [path.absolute().parts[:-1] for path in paths]
    shared = len(os.path.commonprefix(folders)) if paths else 0  # noqa: RUF071 - of parts
    stems = names or [image_name(path) for path in paths]
    telling = {
        (len(parts), level)
        for parts, stem in zip(folders, stems, strict=True)
        for level in range(shared, len(parts))
        if not re.search(rf"{_START}{re.escape(folded(parts[level]))}{_END}", folded(stem))
    }
    return [
        "/".join([*(part for level, part in enumerate(parts) if (len(parts), level) in telling), stem])
        for parts, stem in zip(folders, stems, strict=True)
    ]


def find_planes(labels: Mapping[int, str]) -> list[Group]:
    """Group the files whose labels differ only in a z number, in the order of the numbers."""
    return _by_number(labels, PLANE)


def find_channels(
    labels: Mapping[int, str], sizes: Mapping[int, Hashable], differ: Callable[[Iterable[int]], bool] | None
) -> list[Group]:
    """Group the files whose labels differ only in a channel, in the order of the channels.

    The surest signs come first: `ch01`, the stain's name, a number with a dye, `c1` or `w1`, any dye's name.
    Any other word or number counts only if `differ` says that the files hold different channels.
    """
    left, groups = dict(labels), []

    def unmarked(pattern: re.Pattern[str], place: int) -> list[Group]:
        return [group for group in _by_number(left, pattern, place) if differ(group.parts)] if differ else []

    searches: list[Callable[[], list[Group]]] = [
        lambda: _by_number(left, _CHANNEL),
        lambda: _by_dye(left, sizes, _STAIN),
        lambda: _by_number(left, _LEADING_C),
        lambda: _by_number_and_dye(left),
        lambda: _by_number(left, _C),
        lambda: _by_number(left, _W),
        lambda: _by_dye(left, sizes, _DYE),
        *(partial(unmarked, _ANY_WORD, place) for place in (-1, 0)),
        partial(unmarked, _ANY_NUMBER, -1),
    ]
    for search in searches:
        for group in search():
            groups.append(group)
            for key in group.parts:
                del left[key]
    return groups


def find_tiles(labels: Mapping[int, str]) -> list[Group]:
    """Group the images that their labels call tiles, planes or successive frames of one piece of tissue."""
    groups: dict[str, Group] = {}
    for key, text in labels.items():
        if (rest := _FRAME.sub("", PLANE.sub("", _TILE.sub("", text)))) != text:
            whole, frame = _tidy(rest), _FRAME.search(text)
            groups.setdefault(folded(whole), Group(whole, {})).parts[key] = frame[1] if frame else "0"

    def in_sequence(group: Group) -> bool:  # `t24` and `t48` are animals of two ages
        frames = {int(number) for number in group.parts.values()}
        return max(frames) - min(frames) < len(frames)

    return [
        group
        for group in groups.values()
        if len(set(map(labels.get, group.parts))) > 1 and in_sequence(group)
    ]


def find_fields(labels: Sequence[str]) -> list[list[int]]:
    """Group the images whose labels suggest fields of one animal: `g1p2` and `g1p3`, `gut1a` and `gut1b`."""
    groups = defaultdict(list)
    # `ctrl1_2` may be a second field, but `w1118_2` is none if every name starts so.
    stems = [re.sub(r"(?<=\d)[-_. ]\d+$", "", text) for text in labels]
    for number, text in enumerate(stems if len(set(stems)) > 1 else labels):
        animals = list(_ANIMAL.finditer(text))
        groups[folded(text[: animals[-1].end()] if animals else _FIELD.sub("*", text))].append(number)
    return [numbers for numbers in groups.values() if len({labels[number] for number in numbers}) > 1]


def name_parts(labels: Sequence[str]) -> list[list[str]]:
    """List the parts of the labels that sort them into groups, such as an animal or a condition.

    A part is a folder, the start of the name or one word of it. Those that make the fewest groups come first.
    """
    folders = [text.split("/")[:-1] for text in labels]
    names = [text.rpartition("/")[2] for text in labels]
    words = [list(re.finditer(r"[^\W\d_]+(?:[-_ ]?\d+)?|\d+", name)) for name in names]
    depth, length = min(map(len, folders), default=0), min(map(len, words), default=0)
    parts = [[path[level] for path in folders] for level in range(depth)]
    parts += [[name[: own[n].end()] for name, own in zip(names, words, strict=True)] for n in range(length)]
    parts += [[re.split(r"[-_ .]+|(?<=\D)(?=\d)", name)[0] for name in names]]
    parts += [[own[n][0] for own in words] for n in (*range(length), *range(-length, 0))]
    distinct = dict.fromkeys(tuple(part) for part in parts if 1 < len(set(part)) < len(labels))
    return [list(part) for part in sorted(distinct, key=lambda part: len(set(part)))]


def _by_number(labels: Mapping[int, str], pattern: re.Pattern[str], place: int = -1) -> list[Group]:
    """Group by what is left without one match of the pattern."""
    groups: dict[str, Group] = {}
    for key, text in labels.items():
        if matches := list(pattern.finditer(text)):
            before, after, part = (
                text[: matches[place].start()],
                text[matches[place].end() :],
                matches[place][1],
            )
            group = groups.setdefault(folded(f"{before}*{after}"), Group(_tidy(before + after), {}))
            group.parts[key] = str(int(part)) if part.isdecimal() else part
    return list(_ordered(groups.values(), lambda part: int(part) if part.isdecimal() else 0))


def _by_dye(labels: Mapping[int, str], sizes: Mapping[int, Hashable], dyes: re.Pattern[str]) -> list[Group]:
    """Where one file has a known dye, those with any other word in its place are further channels."""
    frames = {
        (folded(text[: dye.start()]), folded(text[dye.end() :]), sizes[key])
        for key, text in labels.items()
        for dye in dyes.finditer(text)
    }
    starts = {before for before, *_ in frames}
    groups: dict[Hashable, Group] = {}
    for key, text in labels.items() if frames else ():
        cuts = sorted({boundary.start() for boundary in _BOUNDARY.finditer(text)})
        fits = [
            (stop - start, -start, frame)
            for start in cuts
            if (before := folded(text[:start])) in starts
            for stop in cuts
            if stop > start and "/" not in text[start:stop]
            if (frame := (before, folded(text[stop:]), sizes[key])) in frames
        ]
        if fits:
            length, start, frame = min(fits, key=lambda fit: fit[:2])
            start, stop = -start, length - start
            groups.setdefault(frame, Group(_tidy(text[:start] + text[stop:]), {})).parts[key] = text[
                start:stop
            ]
    # In a long numbered series, 488 is no wavelength.
    named = [g for g in groups.values() if all(_DYE.match(p) or not p.isdecimal() for p in g.parts.values())]
    return list(_ordered(named, lambda part: (_color(part), folded(part))))


def _by_number_and_dye(labels: Mapping[int, str]) -> list[Group]:
    """Group `a_w1DAPI` with `a_w2Pdm1`, and `DAPI/a_c1` with `GFP/a_c2`."""
    groups: dict[str, Group] = {}
    numbers = {}
    for key, text in labels.items():
        folder = next((part for part in text.split("/")[:-1] if _DYE.fullmatch(part)), "")
        text = text.replace(f"{folder}/", "") if folder else text
        if (matches := list(_NUMBER_AND_DYE.finditer(text))) and (name := (last := matches[-1])[2] or folder):
            rest = _tidy(text[: last.start()] + text[last.end() :])
            groups.setdefault(folded(rest), Group(rest, {})).parts[key] = name
            numbers[name] = int(last[1])
    dyed = (group for group in groups.values() if any(map(_DYE.fullmatch, group.parts.values())))
    return list(_ordered(dyed, numbers.__getitem__))


def _ordered(groups: Iterable[Group], order: Callable[[str], int | tuple[int, str]]) -> Iterator[Group]:
    for group in groups:
        if 1 < len(group.parts) == len({folded(part) for part in group.parts.values()}):
            yield Group(group.label, dict(sorted(group.parts.items(), key=lambda item: order(item[1]))))


def _color(name: str) -> int:
    return next((n for n, color in enumerate(_COLORS) if re.fullmatch(f"(?i){color}", name)), len(_COLORS))


def _tidy(text: str) -> str:
    """Close the gap that a word has left."""
    parts = (re.sub(r"([-_ .])[-_ .]+", r"\1", re.sub(r"\(\)|\[\]", "", part)) for part in text.split("/"))
    return "/".join(filter(None, (part.strip("-_ .") for part in parts)))
