"""One writer at a time, also on a network drive that has no file locks.

There, a file that only one program can create stands in for each lock. It names its process, so that it is
taken over after a crash on the same computer.
"""

import errno
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, SoftFileLock, Timeout

from napari_flyqma.model.errors import StudyError

#: Seconds to wait for another program's transaction.
PATIENCE = 30
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP, errno.EINVAL)
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def has_locks(path: Path) -> bool:
    """Tell whether a file's drive has both the kind of lock that a writer holds and the kind SQLite takes."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with ExitStack() as opened:
            # Closing a file drops the program's locks on it, so another is tried where one can be made.
            try:
                file: IO[bytes] = opened.enter_context(tempfile.TemporaryFile(dir=path.parent))
            except OSError:
                file = opened.enter_context(path.open("rb"))
            for lock in (fcntl.flock, fcntl.lockf):
                lock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in _NO_LOCKS
    return True


def lock_for_editing(folder: Path, *, drive_has_locks: bool) -> ExitStack:
    """Become a study's one writer, until the result is closed. Handles within one program share the lock."""
    marker = folder / "editing.lock"
    kinds = [(FileLock, folder / ".lock")] * drive_has_locks
    # Another computer may reach the same drive without locks.
    kinds += [(SoftFileLock, marker)] * (not drive_has_locks or marker.exists())
    with ExitStack() as held:
        for kind, path in kinds:
            try:
                held.enter_context(kind(path, blocking=False, thread_local=False, is_singleton=True))
            except Timeout:
                raise StudyError(
                    f"{folder} is being edited by another program. Close it there, then try again."
                    + f" If no computer has it open, delete {marker}." * (path == marker)
                ) from None
            except OSError as error:
                raise StudyError(f"{folder} cannot be written to: {error.strerror}.") from error
        return held.pop_all()


@contextmanager
def connect(path: Path, *, drive_has_locks: bool) -> Iterator[sqlite3.Connection]:
    """Open a database for one use. A drive without locks shows others' changes only on opening."""
    with ExitStack() as held:
        if not drive_has_locks:
            try:
                # Readers take turns too, or one would roll back a writer's transaction as if it had crashed.
                held.enter_context(SoftFileLock(marker := f"{path}.lock", timeout=PATIENCE))
            except Timeout:
                raise OSError(f"it is in use. If no computer has it open, delete {marker}") from None
            except OSError as error:
                if error.errno not in _READ_ONLY:
                    raise
        name = path if drive_has_locks else f"{path.absolute().as_uri()}?nolock=1"
        yield held.enter_context(closing(sqlite3.connect(name, uri=not drive_has_locks)))
