"""Sizes past which input is refused, before memory is allocated for it."""

from napari_flyqma.model.errors import InputError

PLANE_PIXELS = 2**28
FRAME_VOXELS = 2**31
#: In one series, and in all of a file's.
PLANES = 1_000_000
FILE_PLANES = 5_000_000
CHANNELS = 1_000
SERIES = 100_000

CELLS = 5_000_000
COLUMNS = 16_384
TABLE_BYTES = 2 * 2**30
TABLE_VALUES = TABLE_BYTES // 8
#: The most that Python's csv module reads, and four times what Excel holds.
FIELD_CHARACTERS = 2**17
ROW_CHARACTERS = 2**22
SAMPLES = 100_000

ARCHIVE_BYTES = 8 * 2**30
ARCHIVE_FILES = 200_000
#: Regions, and the JSON of other programs' saved work.
DOCUMENT_BYTES = 2**28
RECIPE_BYTES = 2**18
#: tomllib takes quadratic time and memory over a key of many parts.
RECIPE_LINE = 2_000

SHAPES = 50_000
VERTICES = 2_000_000
#: In one region.
OUTLINES = 5_000
CROSSINGS = 5_000
FURROW_VERTICES = 20_000


def refuse_past(size: int, limit: int, what: str, source: object) -> None:
    """Raise an `InputError` that names `source` if it has more than `limit` of `what`."""
    if size > limit:
        raise InputError(f"{source}: {size:,} {what} is past the limit of {limit:,}.")
