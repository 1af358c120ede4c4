"""A data set split by rows into shards, behind the few operations that a fit needs.

A function is called as `function(item, *args)`. It may run on another machine, late, or
more than once, so it must be picklable and must change neither its item nor its arguments.
"""

from __future__ import annotations

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")

#: Results are added in groups of this many, then those sums likewise, and so on. The order depends
#: on the number of shards alone, so the bits do not depend on which thread or worker ran what.
FAN_IN = 8


class Batch(NamedTuple):
    """Some of a caller's rows, as `fit` would take them. It may have no rows."""

    X: Any
    y: Any = None
    sample_weight: Any = None


class Shards(ABC, Generic[T]):
    """A sequence with one item of type T for each shard."""

    #: Whether every call waits for a network, however few the rows.
    is_remote = False
    #: For each shard, the subclass's handle on its item, or after `zip` a tuple of such entries.
    _entries: Sequence[Any]

    @abstractmethod
    def map(
        self, function: Callable[..., U], *args: Any, per_shard: Sequence[Any] | None = None
    ) -> Shards[U]:
        """The results as new shards, which stay where the items are and will be used many times.

        With `per_shard`, shard k is called as `function(item, per_shard[k], *args)`.
        """

    @abstractmethod
    def collect(self, function: Callable[..., U], *args: Any) -> list[U]:
        """Every shard's result, in order, in this process's memory."""

    @abstractmethod
    def total(self, function: Callable[..., U], *args: Any) -> U:
        """The sum of the results, with the bits of `tree_reduce`."""

    @property
    def single_item(self) -> T | None:
        """The item, if there is just one and it is in this process's memory."""
        return None

    def __len__(self) -> int:
        return len(self._entries)

    def zip(self, *others: Shards[Any]) -> Shards[tuple[Any, ...]]:
        """Tuples of matching items. The others were made from the same shards as these."""
        assert all(type(other) is type(self) for other in others)
        return self._with(zip(self._entries, *(other._entries for other in others), strict=True))

    def select(self, positions: Iterable[int]) -> Shards[T]:
        """The shards at these positions, which may repeat."""
        return self._with(self._entries[k] for k in positions)

    def group(self, groups: Iterable[Iterable[int]]) -> Shards[tuple[T, ...]]:
        """For each group of positions, a shard with the tuple of their items."""
        return self._with(tuple(self._entries[k] for k in group) for group in groups)

    def _with(self, entries: Iterable[Any]) -> Shards[Any]:
        other = copy.copy(self)
        other._entries = list(entries)
        return other


def leaves(entry: Any) -> list[Any]:
    """The handles in nested plain tuples, from left to right."""
    return [leaf for part in entry for leaf in leaves(part)] if type(entry) is tuple else [entry]


def map_leaves(function: Callable[[Any], Any], entry: Any) -> Any:
    """The same nested plain tuples, with `function(handle)` for each handle."""
    if type(entry) is tuple:
        return tuple(map_leaves(function, part) for part in entry)
    return function(entry)


def add(*results: Any) -> Any:
    """Sum from the left: tuples and lists entry by entry, and all else by `+`. None is skipped."""
    return reduce(_add, results)


def _add(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if not isinstance(first, tuple | list):
        return first + second
    sums = [_add(a, b) for a, b in zip(first, second, strict=True)]
    return getattr(type(first), "_make", type(first))(sums)


def tree_reduce(results: Sequence[Any], combine: Callable[..., Any] = add) -> Any:
    """Reduce by `combine(*group)`, in the tree that FAN_IN describes."""
    while len(results) > 1:
        groups = [results[k : k + FAN_IN] for k in range(0, len(results), FAN_IN)]
        results = [combine(*group) if len(group) > 1 else group[0] for group in groups]
    return results[0]


class TreeSum:
    """`tree_reduce` for results that threads deliver in any order. It holds few at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[int, Any] = {}
        self._n_added = 0
        #: The sum of the unfinished group at each level of the tree, where the leaves are level 0.
        self._partial: dict[int, Any] = {}

    def put(self, position: int, result: Any) -> None:
        with self._lock, np.errstate(all="ignore"):
            self._waiting[position] = result
            while self._n_added in self._waiting:
                carry, level = self._waiting.pop(self._n_added), 0
                self._n_added += 1
                while self._n_added % FAN_IN ** (level + 1) == 0:
                    carry = add(self._partial.pop(level), carry)
                    level += 1
                self._partial[level] = add(self._partial.get(level), carry)

    def result(self) -> Any:
        carry = None
        for level in sorted(self._partial):
            carry = add(self._partial[level], carry)
        return carry
