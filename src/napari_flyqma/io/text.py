"""Text files in any encoding, TOML, and text that a spreadsheet would take for a formula."""

import math
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import tomli_w

from napari_flyqma.io.files import AnyPath, damaged, existing, reading, replacing
from napari_flyqma.model import limits
from napari_flyqma.model.errors import InputError

# What Excel, Notepad and Fiji write. Among all encodings, a short text's µ or é passes for Chinese or Arabic.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "mac_roman"]
# Apostrophes count too, so that `unguard` undoes `guard` for every text.
_FORMULA = re.compile(r"['\s]*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def read_text(path: AnyPath, limit: int = limits.TABLE_BYTES) -> str:
    """Read a file of at most `limit` bytes, with `\\n` for line ends."""
    from charset_normalizer import from_bytes

    file = existing(path)
    with reading(path):
        limits.refuse_past(file.stat().st_size, limit, "bytes", path)
        readings = from_bytes(
            file.read_bytes(), threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        # The library's own choice goes by language, and takes a short table's UTF-8 µm for Windows's Âµm.
        text = str(min(readings, key=lambda one: ("utf" not in one.encoding, one.chaos, one.encoding)))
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


def read_toml(path: AnyPath) -> dict[str, Any]:
    """Read a TOML file; a mistake in it is an `InputError` that gives its line."""
    # Text copied from a web page has no-break spaces.
    text = read_text(path, limits.RECIPE_BYTES).replace("\u00a0", " ")
    refuse_long_lines(text, limits.RECIPE_LINE, path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def write_toml(path: AnyPath, values: Mapping[str, Any]) -> None:
    """Write nested settings. TOML has no null, so a key whose value is None is left out."""
    with replacing(path) as temporary:
        temporary.write_bytes(tomli_w.dumps(_without_none(values)).encode())


def _without_none(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list | tuple) else value
