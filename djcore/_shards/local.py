"""Shards in this process's memory."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from .._kernels import Array, current_pool, parallel_map
from .base import Shards, TreeSum, map_leaves
from .memory import allocations, arrays_in, reachable

T = TypeVar("T")
U = TypeVar("U")


def single_shard(item: T) -> LocalShards[T]:
    """All the rows as one shard."""
    return LocalShards([item])


class LocalShards(Shards[T]):
    """Many shards run in parallel, on one thread each. A few run in order, with the whole pool.

    With a `budget`, a mapped item is computed on first use, while its input is in the CPU's cache.
    Items are kept until the arrays that they added fill that many bytes. The rest are computed
    again at each use, so that no number of conversions can copy all the data.
    """

    def __init__(self, items: Sequence[T], budget: float | None = None) -> None:
        self._entries = [_LocalItem(item) for item in items]
        self._budget = None if budget is None else _ByteBudget(budget)

    @property
    def single_item(self) -> T | None:
        return _load(self._entries[0]) if len(self) == 1 else None

    def _run(self, task: Callable[[int, Any], U]) -> list[U]:
        """Call `task(position, item)` for each shard."""

        def call(k: int) -> U:
            return task(k, _load(self._entries[k]))

        if len(self) == 1 or len(self) < 2 * current_pool().size:
            return [call(k) for k in range(len(self))]
        return parallel_map(lambda k: call(k), range(len(self)))

    def map(
        self, function: Callable[..., U], *args: Any, per_shard: Sequence[Any] | None = None
    ) -> Shards[U]:
        arguments = [args if per_shard is None else (per_shard[k], *args) for k in range(len(self))]
        if self._budget is None:
            items = self._run(lambda k, item: function(item, *arguments[k]))
            return LocalShards(items)
        return self._with(
            _LocalItem(None, (entry, function, arguments[k], self._budget))
            for k, entry in enumerate(self._entries)
        )

    def collect(self, function: Callable[..., U], *args: Any) -> list[U]:
        return self._run(lambda _, item: function(item, *args))

    def total(self, function: Callable[..., U], *args: Any) -> U:
        if len(self) == 1:
            return self.collect(function, *args)[0]
        sums = TreeSum()
        self._run(lambda k, item: sums.put(k, function(item, *args)))
        result: U = sums.result()
        return result


class _ByteBudget:
    def __init__(self, n_bytes: float) -> None:
        self._remaining = n_bytes
        # The garbage collector may call `_release` from inside `reserve`.
        self._lock = threading.RLock()

    def _release(self, n_bytes: int) -> None:
        with self._lock:
            self._remaining += n_bytes

    def reserve(self, arrays: Collection[Array], always_up_to: float) -> bool:
        """Charge for arrays until they are freed. False if they do not fit."""
        n_bytes = sum(array.nbytes for array in arrays)
        with self._lock:
            if n_bytes > max(self._remaining, always_up_to):
                return False
            self._remaining -= n_bytes
        for array in arrays:
            weakref.finalize(array, self._release, array.nbytes).atexit = False
        return True


class _LocalItem:
    """An item, or a `pending` call for it: (input's entry, function, arguments, budget)."""

    def __init__(self, item: Any, pending: tuple[Any, ...] | None = None) -> None:
        self._item, self._pending = item, pending

    def retained(self) -> Any:
        """What stays in memory for this item: itself, or what it is computed from."""
        if (pending := self._pending) is None:
            return self._item
        parent, _, args, _ = pending
        return map_leaves(_LocalItem.retained, parent), args

    def load(self) -> Any:
        if (pending := self._pending) is None:
            return self._item
        parent, function, args, budget = pending
        source = _load(parent)
        item = function(source, *args)
        counted = allocations(self.retained())
        # A memory-mapped array has a base, and costs nothing.
        arrays = arrays_in(allocations(item).values())
        added = [array for array in arrays if array.base is None and id(array) not in counted]
        # A subsample or the labels are cheap to keep, and need their whole input to recompute.
        source_bytes = sum(array.nbytes for array in arrays_in(reachable(source).values()))
        if budget.reserve(added, always_up_to=source_bytes / 4):
            self._item, self._pending = item, None
        return item


def _load(entry: Any) -> Any:
    return map_leaves(lambda leaf: leaf.load(), entry)
