"""Shards that live in a temporary folder, and are in memory only while a function has them."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import shutil
import tempfile
import threading
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

from .._atomic import remove_abandoned, temporary_name
from .._kernels import ThreadPool, current_pool, parallel_map
from .base import Shards, TreeSum, leaves, map_leaves
from .memory import allocations, arrays_in, reachable
from .spill import Serializer, SpilledObject, SpillFile

T = TypeVar("T")
U = TypeVar("U")

# A call is assumed to need the memory of this many copies of its item and arguments.
_COPIES_PER_CALL = 4
# A long fit on another machine may only read its folder for days.
_MAX_IDLE_SECONDS = 14 * 86_400


class Disk:
    """A temporary folder, deleted at the end of the `with` block, and the threads that use it.

    `memory` is the bytes that concurrent calls may take between them. One call always runs.
    """

    def __init__(self, memory: int, n_jobs: int | None = -1, parent: str | None = None) -> None:
        self.memory, self._threads, self._parent = memory, ThreadPool(n_jobs), parent
        self.folder, self._names = "", itertools.count()
        self._paths: dict[weakref.ref[SpillFile], str] = {}
        self._unused: deque[weakref.ref[SpillFile]] = deque()
        #: Unused files that could not be deleted: Windows keeps one while a view of it lives.
        self._undeleted: deque[str] = deque()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            # The threads end first, so that none writes into the folder while it is deleted.
            stack.callback(self._remove_folder)
            stack.enter_context(self._threads)
            parent = os.path.abspath(self._parent or tempfile.gettempdir())
            remove_abandoned(parent, "{}", _MAX_IDLE_SECONDS, shutil.rmtree)
            self.folder = os.path.join(parent, temporary_name())
            os.mkdir(self.folder, 0o700)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _remove_folder(self) -> None:
        try:
            shutil.rmtree(self.folder, ignore_errors=True)
        finally:
            # Ctrl-C may have interrupted that, or a reference cycle may hold a view.
            if os.path.exists(self.folder):
                gc.collect()
                shutil.rmtree(self.folder, ignore_errors=True)
        if os.path.exists(self.folder):
            warnings.warn(f"{self.folder} could not be deleted. It is not needed.", stacklevel=1)

    def delete_unused(self, *, retry: bool = False) -> None:
        """Delete the files that nothing refers to; with `retry`, also those that failed before.

        A finaliser that did this could swallow Ctrl-C.
        """
        with contextlib.suppress(IndexError):
            for _ in range(len(self._undeleted) if retry else 0):
                self._delete(self._undeleted.popleft())
            while True:
                self._delete(self._paths.pop(self._unused.popleft()))

    def _delete(self, path: str) -> None:
        try:
            os.unlink(path)
        except FileNotFoundError:
            pass
        except OSError:
            self._undeleted.append(path)

    def write(self, content: Any) -> SpillFile:
        """A new file with these bytes, which lasts while the result is referred to."""
        self.delete_unused()
        try:
            file = SpillFile(os.path.join(self.folder, str(next(self._names))), content)
        except OSError as error:
            cause = f"temporary files cannot be written ({error.strerror}); see --temp-dir"
            raise OSError(error.errno, cause, os.path.dirname(self.folder)) from None
        self._paths[weakref.ref(file, self._unused.append)] = file.path
        return file

    def put(self, item: Any) -> SpilledObject:
        """Write any picklable object, for `get` to read."""
        return Serializer().dump(item, {}, self.write)

    def get(self, spilled: SpilledObject) -> Any:
        return Serializer().load(spilled)

    def shards(self, items: Iterable[T]) -> DiskShards[T]:
        """One shard for each item, which is written before the next is asked for."""
        return DiskShards(self, list(map(self.put, items)))


class DiskShards(Shards[T]):
    def __init__(self, disk: Disk, entries: Sequence[SpilledObject]) -> None:
        self._disk, self._entries = disk, entries

    def map(
        self, function: Callable[..., U], *args: Any, per_shard: Sequence[Any] | None = None
    ) -> Shards[U]:
        roots = [*args, *(v for leaf in leaves(tuple(self._entries)) for v in leaf.in_memory)]
        in_memory: dict[int, Any] = {}
        for root in {id(root): root for root in roots}.values():
            in_memory |= reachable(root) | allocations(root)

        def call(k: int, item: Any, serializer: Serializer) -> SpilledObject:
            result = function(item, *(args if per_shard is None else (per_shard[k], *args)))
            return serializer.dump(result, in_memory, self._disk.write)

        entries: list[SpilledObject] = []
        self._run(call, args, entries.insert)
        return self._with(entries)

    def collect(self, function: Callable[..., U], *args: Any) -> list[U]:
        results: list[U] = []
        self._run(lambda _, item, __: function(item, *args), args, results.insert)
        return results

    def total(self, function: Callable[..., U], *args: Any) -> U:
        sums = TreeSum()
        self._run(lambda _, item, __: function(item, *args), args, sums.put)
        result: U = sums.result()
        return result

    def _n_concurrent(self, args: tuple[Any, ...]) -> int:
        sizes = (sum(leaf.n_bytes for leaf in leaves(entry)) for entry in self._entries)
        argument_bytes = sum(array.nbytes for array in arrays_in(allocations(args).values()))
        call_bytes = _COPIES_PER_CALL * (max(sizes, default=1) + argument_bytes)
        return max(min(current_pool().size, len(self), self._disk.memory // call_bytes), 1)

    def _run(
        self, call: Callable[..., U], args: tuple[Any, ...], consume: Callable[[int, U], None]
    ) -> None:
        """`consume(k, call(k, item, serializer))` for each shard k, in order."""
        self._disk.delete_unused(retry=True)
        n_threads, positions = self._n_concurrent(args), iter(range(len(self)))
        finished = [threading.Event() for _ in self._entries]
        errors: dict[int, BaseException] = {}

        def work(_: int) -> None:
            while not errors and (k := next(positions, None)) is not None:
                try:
                    with contextlib.closing(Serializer()) as files:
                        result = call(k, map_leaves(files.load, self._entries[k]), files)
                    # Waiting bounds the memory: no thread holds more than one result.
                    if k == 0 or (finished[k - 1].wait() and not errors):
                        consume(k, result)
                    del result
                except BaseException as error:
                    errors[k] = error
                finished[k].set()

        try:
            parallel_map(work, range(n_threads))
        except BaseException as interruption:
            errors[-1] = interruption
            for event in finished:
                event.set()
        if errors:
            # The first shard's error, on any number of threads.
            raise errors[min(errors.copy())]
