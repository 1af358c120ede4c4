"""Holds BLAS to one thread while a pool is open: its own threads would change the bits."""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

#: For each library that is limited, by its path: its controller and its former number of threads.
_Saved = dict[str, tuple[Any, int]]


def _is_per_thread(library: Any) -> bool:
    """Whether threadpoolctl's limit holds for the calling thread alone, or for the process."""
    api = library.internal_api
    return api == "mkl" or (api == "openblas" and library.threading_layer == "openmp")


def _set_threads(library: Any, count: int) -> None:
    from threadpoolctl import OpenBLASController

    # threadpoolctl ignores all but the first thread to set OpenBLAS's limit, until that is cleared.
    # One thread's pool may set it, and another's restore it.
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        library.set_num_threads(count)
    finally:
        OpenBLASController.clear_controlling_thread()


def _restore(saved: _Saved) -> None:
    for library, count in list(saved.values()):
        # Any other limit is the user's, and newer.
        if library.num_threads == 1:
            _set_threads(library, count)
    saved.clear()


class SerialBlas:
    """A limit for the process is restored by the last pool to close, and a thread's by its own."""

    def __init__(self) -> None:
        self._renew_lock()
        self._libraries: list[Any] = []
        self._n_modules_at_search = 0
        self._process_limits: _Saved = {}
        #: The open pools, and the limits of their threads.
        self._pools: dict[weakref.ref[Any], _Saved] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        # The garbage collector may call `release` while this thread has the lock.
        self._lock = threading.RLock()

    def _find_libraries(self) -> list[Any]:
        """The search is slow, so it is repeated only after an import, which may load a BLAS."""
        if len(sys.modules) != self._n_modules_at_search:
            from threadpoolctl import ThreadpoolController

            n_modules = len(sys.modules)
            self._libraries = ThreadpoolController().select(user_api="blas").lib_controllers
            self._n_modules_at_search = n_modules
        return self._libraries

    def acquire(self, pool: object) -> None:
        """If Ctrl-C keeps the pool from calling `release`, that is done when it is collected."""
        self._call_locked(self._limit, pool)

    def release(self, pool: weakref.ref[Any]) -> None:
        """A second call finishes what an interrupted one left."""
        self._call_locked(self._lift, pool)

    def _call_locked(self, method: Callable[[Any], None], pool: object) -> None:
        """In newer Pythons, an interrupt as `with` enters the lock would leave it held."""
        try:
            self._lock.acquire()
            method(pool)
        finally:
            try:  # noqa: SIM105 (`suppress` could itself be interrupted)
                self._lock.release()
            except RuntimeError:  # The wait for the lock was interrupted.
                pass

    def _limit(self, pool: object) -> None:
        thread_limits = self._pools[weakref.ref(pool, self.release)] = {}
        # threadpoolctl's `limit` describes every library, which is slow beside one prediction.
        for library in self._find_libraries():
            if (count := library.num_threads or 1) > 1:
                saved = thread_limits if _is_per_thread(library) else self._process_limits
                saved[library.filepath] = library, count
                _set_threads(library, 1)

    def _lift(self, pool: weakref.ref[Any]) -> None:
        if thread_limits := self._pools.get(pool):
            _restore(thread_limits)
        self._pools.pop(pool, None)
        if self._process_limits and not self._pools:
            _restore(self._process_limits)

    def limit_worker(self) -> None:
        """For a thread that ends with its pool, and so has nothing to restore."""
        for library in filter(_is_per_thread, self._libraries):
            library.set_num_threads(1)


serial_blas = SerialBlas()
