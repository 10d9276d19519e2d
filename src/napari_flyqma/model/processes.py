"""What suits a process that is all ours: the command, or a batch's worker."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_less_often() -> None:
    """Spare the garbage collector's passes over newly imported libraries, a tenth of a short run's time."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
