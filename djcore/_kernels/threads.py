"""Runs kernels on threads, with the same result on any number of them.

Work is split into chunks by its size alone, and results come back in the chunks' order.
The pool lives for one call of an estimator: one that outlived it would hang a forked child.
"""

import functools
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from numbers import Integral
from typing import Any, Self, TypeVar

from .blas import serial_blas

T = TypeVar("T")
U = TypeVar("U")

# A thread takes tens of microseconds to wake, so smaller chunks save no time.
_MIN_CHUNK_NS = 300_000
# Python handles Ctrl-C between chunks.
_MAX_CHUNK_NS = 30_000_000
_DEFAULT_MAX_CHUNKS = 64


def n_chunks(cost_ns: float, max_chunks: int = _DEFAULT_MAX_CHUNKS) -> int:
    """The number of chunks for work that takes about `cost_ns` on one core.

    It is a power of two up to `max_chunks`, or more if a chunk would be too long for Ctrl-C.
    """
    fitting = min(int(cost_ns / _MIN_CHUNK_NS), max_chunks)
    return max(1 << max(fitting.bit_length() - 1, 0), int(cost_ns / _MAX_CHUNK_NS))


def slices(edges: Sequence[int]) -> list[slice]:
    """The ranges between rising edges, without the empty ones."""
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def split(n: int, item_ns: float, max_chunks: int = _DEFAULT_MAX_CHUNKS) -> list[slice]:
    """`range(n)` in chunks, for items that take about `item_ns` each."""
    count = n_chunks(n * item_ns, max_chunks)
    return slices([n * k // count for k in range(count + 1)])


@functools.cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def check_jobs(n_jobs: Any) -> int | None:
    """`n_jobs` as an int or None, or a ValueError."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def thread_count(n_jobs: int | None) -> int:
    """Negative values count back from all the cores, or from OMP_NUM_THREADS if that is less.

    joblib sets that variable in its workers, so a parallel search does not oversubscribe.
    None is 1, unless `joblib.parallel_config` says otherwise.
    """
    if n_jobs is None:
        # Nothing can be configured before joblib is imported.
        joblib = sys.modules.get("joblib")
        return int(joblib.effective_n_jobs(None)) if joblib else 1
    if n_jobs > 0:
        return int(n_jobs)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(_cores(), int(limit)) if limit.isdecimal() and int(limit) else _cores()
    return max(cores + 1 + int(n_jobs), 1)


class ThreadPool:
    """`n_jobs` threads, the calling one included, which `parallel_map` uses within a `with`
    block."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        self.size = thread_count(n_jobs)
        self._executor: Any = None
        #: Context managers that end with the pool, such as rows on a cluster.
        self.resources = ExitStack()

    def __enter__(self) -> Self:
        self._outer = _state.pool
        try:
            serial_blas.acquire(self)
            _state.pool = weakref.ref(self)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._executor is not None:
                self._executor.shutdown(cancel_futures=True)
                self._executor = None
            serial_blas.release(weakref.ref(self))
        finally:
            try:
                # Ctrl-C may have cut the first call short.
                serial_blas.release(weakref.ref(self))
                self.resources.close()
            finally:
                _state.pool = self._outer

    def map(self, function: Callable[[T], U], chunks: Sequence[T]) -> list[U]:
        n_workers = min(self.size, len(chunks)) - 1
        if n_workers < 1:
            return [function(chunk) for chunk in chunks]
        if self._executor is None:
            # It imports `logging`, which a first prediction must not wait for.
            from concurrent.futures import ThreadPoolExecutor

            self._executor = ThreadPoolExecutor(self.size - 1, "djcore", serial_blas.limit_worker)
        waiting = deque(enumerate(chunks))
        results: list[Any] = [None] * len(chunks)

        def work() -> None:
            while True:
                try:
                    position, chunk = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(chunk)

        try:
            # All the threads are at work, so a chunk's own `parallel_map` is serial.
            _state.pool = weakref.ref(_SERIAL)
            futures = [self._executor.submit(work) for _ in range(n_workers)]
            work()
        finally:
            _state.pool = weakref.ref(self)
            waiting.clear()
        for future in futures:
            if not future.cancel():
                future.result()
        return results


_SERIAL = ThreadPool()


class _ThreadState(threading.local):
    #: Weak, so that a pool whose `__exit__` Ctrl-C prevented can be collected.
    pool = weakref.ref(_SERIAL)


_state = _ThreadState()


def current_pool() -> ThreadPool:
    """That of this thread's innermost `with` block. Outside any, it has one thread."""
    return _state.pool() or _SERIAL


def parallel_map(function: Callable[[T], U], chunks: Sequence[T]) -> list[U]:
    """Each chunk's result, in order. An error or Ctrl-C in the caller cancels the rest."""
    return current_pool().map(function, chunks)


def parallel_partitions(
    function: Callable[[T, U], None],
    partitions: Sequence[Sequence[T]],
    states: Sequence[U],
) -> None:
    """Call `function(chunk, states[k])` along partition k in order; partitions in parallel."""
    stopped = threading.Event()

    def run_partition(k: int) -> None:
        for chunk in partitions[k]:
            if stopped.is_set():
                return
            function(chunk, states[k])

    try:
        parallel_map(run_partition, range(len(partitions)))
    finally:
        stopped.set()
