"""Text files, and text that a spreadsheet would take for a formula."""

import re

from napari_flyqma.io.failures import AnyPath, damaged, existing, reading
from napari_flyqma.model import limits

# Apostrophes count too, so that `unguard` undoes `guard` for every text.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def read_text(path: AnyPath, limit: int = limits.TABLE_BYTES) -> str:
    """Read a file of at most `limit` bytes, with `\\n` for line ends."""
    from bs4.dammit import UnicodeDammit

    file = existing(path)
    with reading(path):
        limits.refuse_past(file.stat().st_size, limit, "bytes", path)
        text = UnicodeDammit(file.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise damaged(path, "it is not text")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_long_lines(text: str, limit: int, source: object) -> None:
    """Refuse a text with a line of more than `limit` characters, looking at few of its lines."""
    start = 0
    while (end := text.rfind("\n", start, start + limit + 1)) >= 0:
        start = end + 1
    end = text.find("\n", start)
    limits.refuse_past((len(text) if end < 0 else end) - start, limit, "characters in a line", source)


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    """Give back the text that `guard` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text
