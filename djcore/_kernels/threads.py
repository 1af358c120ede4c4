"""Runs kernels on threads, with the same result on any number of them.

Work is cut into pieces by its size alone, and results come back in the pieces' order.
The pool lives for one call of an estimator: one that outlived it would hang a forked child.
"""

from __future__ import annotations

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import pairwise
from numbers import Integral
from typing import Any, Self, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

# A thread takes tens of microseconds to wake, so smaller pieces do not pay.
_SHORTEST_PIECE_NS = 300_000
# Python handles Ctrl-C between pieces.
_LONGEST_PIECE_NS = 30_000_000
_USUAL_MOST_PIECES = 64


def n_pieces(cost_ns: float, most: int = _USUAL_MOST_PIECES) -> int:
    """How many pieces to cut from work of about this duration on one core."""
    fitting = min(int(cost_ns / _SHORTEST_PIECE_NS), most)
    return max(1 << max(fitting.bit_length() - 1, 0), int(cost_ns / _LONGEST_PIECE_NS))


def slices(edges: Sequence[int]) -> list[slice]:
    """The ranges between rising edges, without the empty ones."""
    return [slice(start, stop) for start, stop in pairwise(edges) if stop > start]


def split(n: int, item_ns: float, most: int = _USUAL_MOST_PIECES) -> list[slice]:
    """Cut `range(n)` into pieces."""
    count = n_pieces(n * item_ns, most)
    return slices([n * k // count for k in range(count + 1)])


@functools.cache
def _cores() -> int:
    return int(joblib.cpu_count())


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)


def thread_count(n_jobs: int | None) -> int:
    """Negative values count back from all the cores, or from OMP_NUM_THREADS if that is less.

    joblib sets that variable in its workers, so a parallel search does not oversubscribe.
    """
    if n_jobs is None or n_jobs > 0:
        return int(n_jobs or 1)
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = min(_cores(), int(limit)) if limit.isdecimal() and int(limit) else _cores()
    return max(cores + 1 + int(n_jobs), 1)


class _SerialBlas:
    """Holds BLAS to one thread while any team is at work.

    Its own threads would change the bits with their number. The setting is global to the
    process, so only the last team to finish restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: list[tuple[Any, int]] = []
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    @functools.cached_property
    def _libraries(self) -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def acquire(self) -> None:
        with self._lock:
            if not self._users:
                # `limit` describes every library first, which is slow beside one prediction.
                self._before = [(library, library.num_threads) for library in self._libraries]
                for library in self._libraries:
                    library.set_num_threads(1)
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in self._before:
                    library.set_num_threads(count)


_serial_blas = _SerialBlas()


class ThreadPool:
    """The calling thread and its helpers. Use it in a `with` block."""

    def __init__(self, n_jobs: int | None = 1) -> None:
        self.size = thread_count(n_jobs)
        self._executor: ThreadPoolExecutor | None = None
        #: What else lasts for the call, such as rows on a cluster.
        self.resources = ExitStack()

    def __reduce__(self) -> tuple[Any, ...]:
        # What holds a team may travel to another process, where it works alone.
        return ThreadPool, ()

    def __enter__(self) -> Self:
        _serial_blas.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self._executor is not None:
                self._executor.shutdown(cancel_futures=True)
                self._executor = None
        finally:
            _serial_blas.release()
            self.resources.close()

    def map(self, function: Callable[[T], U], pieces: Sequence[T]) -> list[U]:
        n_helpers = min(self.size, len(pieces)) - 1
        if n_helpers < 1:
            return [function(piece) for piece in pieces]
        if self._executor is None:
            self._executor = ThreadPoolExecutor(self.size - 1, thread_name_prefix="djcore")
        waiting = deque(enumerate(pieces))
        results: list[Any] = [None] * len(pieces)

        def work() -> None:
            while True:
                try:
                    position, piece = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(piece)

        try:
            helpers = [self._executor.submit(work) for _ in range(n_helpers)]
            work()
        finally:
            waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def map_runs(
        self, function: Callable[[T, U], None], runs: Sequence[Sequence[T]], states: Sequence[U]
    ) -> None:
        """Call `function(piece, state)` along each run in order, with the runs side by side."""
        stopped = threading.Event()

        def walk(k: int) -> None:
            for piece in runs[k]:
                if stopped.is_set():
                    return
                function(piece, states[k])

        try:
            self.map(walk, range(len(runs)))
        finally:
            stopped.set()
