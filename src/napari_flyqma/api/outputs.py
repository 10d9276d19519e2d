"""Writing a result without ever overwriting other work."""

import filecmp
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_flyqma.io.files import replacing
from napari_flyqma.model.errors import InputError
from napari_flyqma.study.storage.store import digest

# In bytes. Windows allows a whole path only 260 characters.
_LONGEST_NAME = 80
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)


@contextmanager
def new_file(path: Path, *, overwrite: bool = False, inputs: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a temporary path that becomes `path`, unless that is an input or holds something else."""
    if path.exists() and any(path.samefile(source) for source in inputs if source.exists()):
        raise InputError(f"{path} is an input, and inputs are never changed. Choose another --out.")
    with replacing(path) as temporary:
        yield temporary
        if path.exists() and not overwrite and not filecmp.cmp(path, temporary, shallow=False):
            raise InputError(
                f"{path} exists and holds something else. Choose another --out, or move it away."
            )


def file_names(names: Iterable[str]) -> list[str]:
    """Make file names that suit any system and shell, and that differ in more than letter case."""
    taken: dict[str, str] = {}
    for name in names:
        plain = re.sub(r"[^\w.+-]+", "_", name).lstrip("_.+-")
        if len(plain.encode()) > _LONGEST_NAME:
            # Files differ at either end, and the checksum tells apart those that differ in between.
            half = (_LONGEST_NAME - 10) // 2
            ends = (plain.encode()[:half], plain.encode()[-half:])
            plain = f"-{digest(name)[:8]}-".join(end.decode(errors="ignore") for end in ends)
        stem = plain = "_" * bool(_DEVICES.match(plain)) + plain.rstrip("_.") or "unnamed"
        number = 1
        while stem.casefold() in taken:
            number += 1
            stem = f"{plain}_{number}"
        taken[stem.casefold()] = stem
    return list(taken.values())
