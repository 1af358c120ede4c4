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
from typing import Any, Self, TypeAlias, TypeVar

from .._kernels import ThreadPool
from .base import Shards, TreeSum
from .spill import Serializer, SpilledObject, SpillFile, array_bytes, within

T = TypeVar("T")
U = TypeVar("U")

#: A parcel, or for zipped shards a list of entries.
_Entry: TypeAlias = "SpilledObject | list[_Entry]"

# What a call is taken to need, in copies of its item and of its arguments.
_ITEM_COPIES, _ARGUMENT_COPIES = 4, 4


class Disk:
    """A private folder, which goes at the end of the `with` block, and the threads that use it.

    `memory` is the bytes that the shards at work may take between them. One is always let in.
    """

    def __init__(self, memory: int, n_jobs: int | None = -1, parent: str | None = None) -> None:
        self.memory, self.pool, self._parent = memory, ThreadPool(n_jobs), parent
        self.folder, self._names = "", itertools.count()
        self._paths: dict[weakref.ref[SpillFile], str] = {}
        self._unused: deque[weakref.ref[SpillFile]] = deque()
        #: Unused files that would not go: Windows keeps one while a view of it lives.
        self._undeleted: deque[str] = deque()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            # The threads end first, so that none writes into a folder that is going.
            stack.callback(self._remove)
            stack.enter_context(self.pool)
            self.folder = tempfile.mkdtemp(prefix="djcore-", dir=self._parent)
            self._ending = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._ending.close()

    def _remove(self) -> None:
        try:
            shutil.rmtree(self.folder, ignore_errors=True)
        finally:
            # Ctrl-C may have cut that short, or a cycle of references may hold a view.
            if os.path.exists(self.folder):
                gc.collect()
                shutil.rmtree(self.folder, ignore_errors=True)
        if os.path.exists(self.folder):
            warnings.warn(f"{self.folder} could not be deleted. It is not needed.", stacklevel=1)

    def delete_unused(self, *, again: bool = False) -> None:
        """Delete the files that nothing refers to. A finaliser that did so could swallow Ctrl-C.

        `again` also tries those that would not go before.
        """
        with contextlib.suppress(IndexError):
            for _ in range(len(self._undeleted) if again else 0):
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
        self.delete_unused()
        try:
            file = SpillFile(os.path.join(self.folder, str(next(self._names))), content)
        except OSError as error:
            cause = f"temporary files cannot be written ({error.strerror}); see --temp-dir"
            raise OSError(error.errno, cause, os.path.dirname(self.folder)) from None
        self._paths[weakref.ref(file, self._unused.append)] = file.path
        return file

    def put(self, item: Any) -> SpilledObject:
        return Serializer(self.pool).dump(item, {}, self.write)

    def get(self, spilled: SpilledObject) -> Any:
        return Serializer(self.pool).open(spilled)

    def shards(self, items: Iterable[T]) -> DiskShards[T]:
        """Each item is written before the next is asked for."""
        return DiskShards(self, list(map(self.put, items)))


class DiskShards(Shards[T]):
    def __init__(self, disk: Disk, entries: Sequence[_Entry]) -> None:
        self._disk, self._entries = disk, entries

    def __len__(self) -> int:
        return len(self._entries)

    def map(
        self, function: Callable[..., U], *args: Any, own: Sequence[Any] | None = None
    ) -> Shards[U]:
        leaves = (spilled for entry in self._entries for spilled in _leaves(entry))
        shared = within([*args, *(value for spilled in leaves for value in spilled.shared)])

        def call(k: int, serializer: Serializer, pool: ThreadPool) -> SpilledObject:
            first = () if own is None else (own[k],)
            result = function(_opened(self._entries[k], serializer), pool, *first, *args)
            return serializer.dump(result, shared, self._disk.write)

        made: list[SpilledObject] = []
        self._run(call, args, made.append)
        return DiskShards(self._disk, made)

    def each(self, function: Callable[..., U], *args: Any) -> list[U]:
        results: list[U] = []
        self._run(self._caller(function, args), args, results.append)
        return results

    def total(self, function: Callable[..., U], *args: Any) -> U:
        sums, turns = TreeSum(), itertools.count()
        self._run(self._caller(function, args), args, lambda result: sums.put(next(turns), result))
        total: U = sums.result()
        return total

    def zip(self, *others: Shards[Any]) -> Shards[tuple[Any, ...]]:
        columns = [self._entries]
        for other in others:
            assert isinstance(other, DiskShards)
            columns.append(other._entries)
        return DiskShards(self._disk, [list(row) for row in zip(*columns, strict=True)])

    def select(self, positions: Sequence[int]) -> Shards[T]:
        return DiskShards(self._disk, [self._entries[k] for k in positions])

    def _caller(self, function: Callable[..., U], args: tuple[Any, ...]) -> Callable[..., U]:
        return lambda k, serializer, pool: function(
            _opened(self._entries[k], serializer), pool, *args
        )

    def _n_concurrent(self, args: tuple[Any, ...]) -> int:
        largest = max(sum(p.n_bytes for p in _leaves(entry)) for entry in self._entries)
        each = _ITEM_COPIES * largest + _ARGUMENT_COPIES * array_bytes(within(args))
        return max(1, min(self._disk.pool.size, len(self), self._disk.memory // each))

    def _run(
        self,
        call: Callable[[int, Serializer, ThreadPool], U],
        args: tuple[Any, ...],
        take: Callable[[U], Any],
    ) -> None:
        """Hand over the results in order. A thread holds its result until its turn comes."""
        self._disk.delete_unused(again=True)
        n_threads = self._n_concurrent(args) if self._entries else 0
        pool = self._disk.pool if n_threads == 1 else ThreadPool(1)
        positions, turns = iter(range(len(self))), _Turns()

        def work(_: int) -> None:
            try:
                for k in positions:
                    with contextlib.closing(Serializer(pool)) as serializer:
                        try:
                            result = call(k, serializer, pool)
                        except Exception:
                            # The first shard's fault is the one to tell, on any number of threads.
                            if turns.wait(k):
                                raise
                            return
                    if not turns.wait(k):
                        return
                    take(result)
                    del result
                    turns.move(k + 1)
            except BaseException:
                turns.move(None)
                raise

        try:
            self._disk.pool.map(work, range(n_threads))
        finally:
            turns.move(None)


class _Turns:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._next: int | None = 0

    def wait(self, k: int) -> bool:
        """False if the work was given up."""
        with self._changed:
            self._changed.wait_for(lambda: self._next in (k, None))
            return self._next is not None

    def move(self, k: int | None) -> None:
        with self._changed:
            self._next = None if self._next is None else k
            self._changed.notify_all()


def _leaves(entry: _Entry) -> list[SpilledObject]:
    return [p for part in entry for p in _leaves(part)] if isinstance(entry, list) else [entry]


def _opened(entry: _Entry, serializer: Serializer) -> Any:
    if isinstance(entry, list):
        return tuple(_opened(part, serializer) for part in entry)
    return serializer.open(entry)
