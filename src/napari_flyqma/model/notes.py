"""What a step tells the user beside its result."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Note:
    """A sentence for the user. Code tests a note's `code`, never its `text`.

    Attributes
    ----------
    code : str
        Its kind, in a few lower-case words with hyphens, such as `no-clones`.
    text : str
        What was seen and, where there is one, what to do.
    disc : str or None
        The disc that it concerns; None for all that were given to the step.
    """

    code: str
    text: str
    disc: str | None = None

    def __str__(self) -> str:
        return self.text if self.disc is None else f"{self.disc}: {self.text}"


def about(disc: str | None, notes: Iterable[Note]) -> list[Note]:
    """Return the notes as concerning one disc, or with None all of them."""
    return [replace(note, disc=disc) for note in notes]


def codes(notes: Iterable[Note]) -> set[str]:
    """Return the kinds of note that occur."""
    return {note.code for note in notes}
