"""Names of files, judged alike on every system."""

import unicodedata
from pathlib import PureWindowsPath


def folded(name: str) -> str:
    """Spell alike the names that differ only in letter case or, as from macOS, in how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def leaves_folder(name: str) -> bool:
    """Tell whether a path that is written inside a file leads out of its folder, on any system."""
    path = PureWindowsPath(name)
    return bool(path.anchor) or ".." in path.parts
