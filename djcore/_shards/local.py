"""Shards in this process's memory."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from .._kernels import Array, ThreadPool
from .base import Shards, TreeSum

T = TypeVar("T")
U = TypeVar("U")


def single_shard(item: T, pool: ThreadPool) -> LocalShards[T]:
    """All the rows as one shard."""
    return LocalShards([item], pool)


class LocalShards(Shards[T]):
    """Several shards go to the threads side by side; a few share them in turn.

    With a `budget`, a mapped item is made when it is first used, while its input is in the cache.
    Items are kept until the arrays that they added fill that many bytes. The rest are made again
    at each use, so that no number of conversions can copy all the data.
    """

    def __init__(self, items: Sequence[T], pool: ThreadPool, budget: float | None = None) -> None:
        self._entries: list[_Stored] = [_Stored(item) for item in items]
        self._pool, self._budget = pool, None if budget is None else _Budget(budget)

    def _with(self, entries: list[_Stored]) -> LocalShards[Any]:
        other: LocalShards[Any] = LocalShards([], self._pool)
        other._entries, other._budget = entries, self._budget
        return other

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def whole(self) -> T | None:
        return self._entries[0].get(self._pool) if len(self) == 1 else None

    def _run(self, task: Callable[[int, ThreadPool], U]) -> list[U]:
        if len(self) < 2 * self._pool.size:
            return [task(k, self._pool) for k in range(len(self))]
        return self._pool.map(lambda k: task(k, ThreadPool()), range(len(self)))

    def map(
        self, function: Callable[..., U], *args: Any, own: Sequence[Any] | None = None
    ) -> Shards[U]:
        def arguments(k: int) -> tuple[Any, ...]:
            return args if own is None else (own[k], *args)

        entries, budget = self._entries, self._budget
        if budget is None:
            items = self._run(lambda k, pool: function(entries[k].get(pool), pool, *arguments(k)))
            return LocalShards(items, self._pool)
        return self._with([_Lazy(c, function, arguments(k), budget) for k, c in enumerate(entries)])

    def each(self, function: Callable[..., U], *args: Any) -> list[U]:
        return self._run(lambda k, pool: function(self._entries[k].get(pool), pool, *args))

    def total(self, function: Callable[..., U], *args: Any) -> U:
        if len(self) == 1:
            return self.each(function, *args)[0]
        sums = TreeSum()
        self._run(lambda k, pool: sums.put(k, function(self._entries[k].get(pool), pool, *args)))
        result: U = sums.result()
        return result

    def zip(self, *others: Shards[Any]) -> Shards[tuple[Any, ...]]:
        columns = [
            self._entries,
            *(other._entries for other in others if isinstance(other, LocalShards)),
        ]
        assert len(columns) == len(others) + 1
        return self._with([_Zipped(entries) for entries in zip(*columns, strict=True)])

    def select(self, positions: Sequence[int]) -> Shards[T]:
        return self._with([self._entries[k] for k in positions])


class _Budget:
    def __init__(self, size: float) -> None:
        # The collector may call `_change` from inside `reserve`.
        self._left, self._lock = size, threading.RLock()

    def _change(self, size: int) -> None:
        with self._lock:
            self._left += size

    def reserve(self, arrays: Collection[Array], slight: float) -> bool:
        """Pay for arrays until they are freed. A `slight` size is granted in any case."""
        size = sum(array.nbytes for array in arrays)
        with self._lock:
            if size > max(self._left, slight):
                return False
            self._left -= size
        for array in arrays:
            weakref.finalize(array, self._change, array.nbytes).atexit = False
        return True


class _Stored:
    def __init__(self, item: Any) -> None:
        self._item = item

    def get(self, pool: ThreadPool) -> Any:
        return self._item

    def retained(self) -> Any:
        """What stays in memory for this item: itself, or what it is made from."""
        return self._item


class _Zipped(_Stored):
    def retained(self) -> Any:
        return [entry.retained() for entry in self._item]

    def get(self, pool: ThreadPool) -> Any:
        return tuple(entry.get(pool) for entry in self._item)


class _Lazy(_Stored):
    def __init__(
        self, parent: _Stored, function: Callable[..., Any], args: tuple[Any, ...], budget: _Budget
    ) -> None:
        self._pending: Any = parent, function, args, budget

    def retained(self) -> Any:
        return (
            self._item if self._pending is None else (self._pending[0].retained(), self._pending[2])
        )

    def get(self, pool: ThreadPool) -> Any:
        if self._pending is None:
            return self._item
        parent, function, args, budget = self._pending
        source = parent.get(pool)
        item = function(source, pool, *args)
        paid = _owners(self.retained())
        added = [array for key, array in _owners(item).items() if key not in paid]
        # A sample or a row's labels cost little to keep, and their whole input to make again.
        if budget.reserve(added, sum(array.nbytes for array in _arrays(source)) / 4):
            self._item, self._pending = item, None
        return item


def _owners(value: Any) -> dict[int, Array]:
    """The arrays that own the memory of those in a value. A mapped file has none."""
    owners = {}
    for array in _arrays(value):
        while isinstance(array.base, np.ndarray):
            array = array.base
        if array.base is None:
            owners[id(array)] = array
    return owners


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple | list):
        for part in value:
            yield from _arrays(part)
    elif isinstance(value, dict):
        yield from _arrays(list(value.values()))
    elif type(value).__module__.startswith(("djcore.", "scipy.sparse.")):
        yield from _arrays(getattr(value, "__dict__", None))
