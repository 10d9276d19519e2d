"""Where a batch's work runs: in threads or processes on this machine, or on a Dask cluster."""

import logging
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import resource_tracker
from typing import Any, TypeVar

from napari_flyqma.model.errors import FlyqmaError
from napari_flyqma.model.parallel import collect_less_often, with_one_blas_thread

Tag = TypeVar("Tag")
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"], "1")
# loky takes a worker that grows by 300 MB for leaking and restarts it, but one image needs that much.
_NO_RESTARTS = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e13"}
_CONNECT_SECONDS = 15
_CLUSTER_STOPPED = "The cluster stopped. The finished discs are saved; run again to resume."
# One that runs, and one that is ready for when that ends.
_CALLS_A_WORKER = 2


@dataclass(frozen=True)
class Pool:
    """`width` gives the number of workers, which on a cluster can change."""

    executor: Executor
    width: Callable[[], int]

    def run(
        self, calls: Iterable[tuple[Tag, Callable[[], Any]]], waiting: Callable[[int], None]
    ) -> Iterator[tuple[Tag, Any]]:
        """Yield each call's tag and result as it finishes. `waiting` is told how many have, and may cancel.

        Only a few calls are under way at once, so memory does not grow with their number. A call that
        fails is left out: the caller meets the same error when it computes that result itself.
        """
        running: dict[Future[Any], Tag] = {}
        remaining, finished = iter(calls), 0
        try:
            while True:
                while len(running) < _CALLS_A_WORKER * self.width() and (item := next(remaining, None)):
                    running[self.executor.submit(with_one_blas_thread, item[1])] = item[0]
                if not running:
                    return
                for future in wait(running, 0.25, FIRST_COMPLETED).done:
                    if future.cancelled():  # as Dask does with all work when it loses its scheduler
                        raise FlyqmaError(_CLUSTER_STOPPED)
                    tag, error = running.pop(future), future.exception()
                    if isinstance(error, BrokenExecutor):
                        raise error
                    finished += 1
                    if not error:
                        yield tag, future.result()
                waiting(finished)
        except BrokenExecutor as error:
            raise FlyqmaError(
                "A worker process died, most likely for want of memory. The finished discs are saved; run "
                "again with fewer workers to resume."
            ) from error
        finally:
            for future in running:
                future.cancel()


class _HereFirst(Executor):
    """Gives one worker in this process its share of the calls, and the rest to others."""

    def __init__(self, here: Executor, others: Executor) -> None:
        self._here, self._others = here, others
        self._given: list[Future[Any]] = []

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self._given = [future for future in self._given if not future.done()]
        if len(self._given) == _CALLS_A_WORKER:
            return self._others.submit(function, *args, **kwargs)
        self._given.append(self._here.submit(function, *args, **kwargs))
        return self._given[-1]


@contextmanager
def threads(count: int) -> Iterator[Pool]:
    """Workers in this process, for steps that release the interpreter's lock."""
    executor = ThreadPoolExecutor(count)
    try:
        yield Pool(executor, lambda: count)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def processes(count: int, *, this_one_too: bool = False) -> Iterator[Pool]:
    """Workers on this machine. They talk through pipes, and open no port.

    With `this_one_too`, one of them is a thread of this process, which spares its start and its memory.
    """
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(
        count - this_one_too,
        initializer=_prepare_worker,
        env=_ONE_THREAD | _NO_RESTARTS,
    )
    try:
        _start_uninterrupted(executor)
        with threads(1) as here:
            yield Pool(_HereFirst(here.executor, executor) if this_one_too else executor, lambda: count)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def cluster(address: str) -> Iterator[Pool]:
    """The workers of a Dask scheduler, which must see the images under the same paths."""
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FlyqmaError(f"The Dask scheduler at {address} cannot be reached: {error}") from error

    def width() -> int:
        with suppress(OSError):
            if client.status == "running":
                return max(1, int(sum(client.nthreads().values())))
        raise FlyqmaError(_CLUSTER_STOPPED)

    try:
        yield Pool(client.get_executor(pure=False), width)
    finally:
        # A client that is closed while it tries to reconnect logs a traceback.
        with silence_logging_cmgr(logging.CRITICAL):
            client.close()


def _prepare_worker() -> None:
    # Ctrl-C reaches the workers too, and each would print a traceback. It is the main process that ends them.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_less_often()


def _start_uninterrupted(executor: Executor) -> None:
    """Start the workers with Ctrl-C blocked, which they inherit, for the time before their initializer."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # loky would start it later, and that unblocks the signal
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            executor.submit(int)  # loky starts all of them at the first call
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
