"""What a study stores of its movies: which discs they are, and the links that the user cut or joined."""

from collections import Counter
from collections.abc import Mapping

from napari_flyqma.lineage import Corrections
from napari_flyqma.model.settings import Frozen
from napari_flyqma.tracking.numbering import NONE

MOVIES = "movies"


class MovieRecord(Frozen):
    """Marks a disc as a movie.

    Attributes
    ----------
    detections : str or None
        A blob: its rows of a table of detections as they were given, and last each one's row in the file.
    file : str
        The same for the movies of one file.
    is_labels : bool
        Its image is its own mask, whose values are no levels.
    """

    detections: str | None = None
    file: str = ""
    is_labels: bool = False


class Link(Frozen):
    """What a user said of the past of the detection at one anchor.

    It follows the one at `parent`; or else none of those at `cut`; or else, with neither, none at all.
    `given` hands it to the tracker, which then fits the other links around it.
    """

    parent: str | None = None
    cut: tuple[str, ...] = ()
    given: bool = False
    revision: int = 0


def as_corrections(links: Mapping[str, Link], rows: Mapping[str, int]) -> Corrections:
    """Turn links into rows. After a new segmentation some may clash, and then the latest holds."""
    parents: dict[int, int] = {}
    cut: list[tuple[int, int]] = []
    children: Counter[int] = Counter()
    decided = {NONE}
    for anchor, link in sorted(links.items(), key=lambda item: (-item[1].revision, item[0])):
        if (later := rows[anchor]) in decided:
            continue
        decided.add(later)
        if link.parent is None:
            cut += [(rows[other], later) for other in link.cut if rows[other] != NONE]
            parents |= {} if link.cut else {later: NONE}
        elif (earlier := rows[link.parent]) != NONE and children[earlier] < 2:
            parents[later] = earlier
            children[earlier] += 1
    return Corrections(parents, tuple(cut))
