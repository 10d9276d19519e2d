"""The notice in a study's folder that lists the exported files which are older than its edits."""

from collections.abc import Collection
from pathlib import Path

from napari_flyqma.io.atomic import replacing

NOTICE = "OUTDATED.txt"
#: Every file that a study exports to its own folder.
EXPORTS = (
    *("cells.csv", "clones.csv", "coverage.csv", "bleedthrough.csv", "comparison.csv", "discs.csv"),
    *("conditions.csv", "effects.csv", "filters.csv", "zones.csv", "detections.csv", "tracks.csv"),
    *("kinship.csv", "rates.csv", "growth.csv", "recipe.toml", "report.html"),
)
#: The folder within a study for figures and files for other programs.
FURTHER = "exports"
_FURTHER_NOTICE = "Files here that are older than this notice were exported before the study's last edit.\n"
_HEADING = (
    "The study was edited after these files were written, so they are outdated.\n"
    "To bring them up to date, run: flyqma export FOLDER\n\n"
)


def listed(folder: Path) -> list[str]:
    """Return the names of the outdated exports."""
    notice = folder / NOTICE
    lines = notice.read_text("utf-8", errors="replace").splitlines() if notice.exists() else []
    return [name for name in EXPORTS if name in lines]


def mark(folder: Path) -> None:
    """List every export as outdated."""
    _write(folder, [name for name in EXPORTS if (folder / name).exists()])
    if (folder / FURTHER).is_dir():
        with replacing(folder / FURTHER / NOTICE) as temporary:
            temporary.write_text(_FURTHER_NOTICE, "utf-8")


def clear(folder: Path, fresh: Collection[str]) -> None:
    """Take some exports off the list."""
    _write(folder, [name for name in listed(folder) if name not in fresh])


def clear_further(folder: Path) -> None:
    """Remove the notice among the further exports if none of them is older than it."""
    if (notice := folder / FURTHER / NOTICE).exists():
        times = [path.stat().st_mtime_ns for path in notice.parent.rglob("*") if path.is_file()]
        if notice.stat().st_mtime_ns == min(times):
            notice.unlink()


def _write(folder: Path, names: list[str]) -> None:
    if not names:
        (folder / NOTICE).unlink(missing_ok=True)
    elif names != listed(folder):
        with replacing(folder / NOTICE) as temporary:
            temporary.write_text(_HEADING + "\n".join(names) + "\n", "utf-8")
