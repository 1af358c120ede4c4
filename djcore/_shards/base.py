"""Rows in pieces, behind the few operations that a fit needs, wherever the pieces are kept.

A function is called as `function(item, pool, *args)`. It may run on another machine, late, or
more than once, so it must be picklable and must change neither its item nor its arguments.
"""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")

#: Results are added in runs of this many, then those sums likewise, and so on. The order depends
#: on the number of shards alone, so the bits do not depend on who computed what.
FAN_IN = 8


class Batch(NamedTuple):
    """Some of a caller's rows, as `fit` would take them. It may have no rows."""

    X: Any
    y: Any = None
    sample_weight: Any = None


class Shards(ABC, Generic[T]):
    #: Whether every call waits for a network, however few the rows.
    is_remote = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def map(
        self, function: Callable[..., U], *args: Any, own: Sequence[Any] | None = None
    ) -> Shards[U]:
        """The results as new shards, which stay where the items are and will be used many times.

        With `own`, shard k is called as `function(item, pool, own[k], *args)`.
        """

    @abstractmethod
    def each(self, function: Callable[..., U], *args: Any) -> list[U]:
        """Bring every shard's result here, in order."""

    @abstractmethod
    def total(self, function: Callable[..., U], *args: Any) -> U:
        """The results, summed by `add` in the tree that FAN_IN describes."""

    @abstractmethod
    def zip(self, *others: Shards[Any]) -> Shards[tuple[Any, ...]]:
        """Tuples of matching items. The others were made from the same shards as these."""

    @abstractmethod
    def select(self, positions: Sequence[int]) -> Shards[T]: ...

    @property
    def whole(self) -> T | None:
        """The item, if there is just one and it is in this process's memory."""
        return None


def add(*results: Any) -> Any:
    """Sum from the left: tuples and lists entry by entry, and all else by `+`. None is nothing."""
    return reduce(_add, results)


def _add(first: Any, second: Any) -> Any:
    if first is None or second is None:
        return second if first is None else first
    if not isinstance(first, tuple | list):
        return first + second
    sums = [_add(a, b) for a, b in zip(first, second, strict=True)]
    return getattr(type(first), "_make", type(first))(sums)


def tree_reduce(results: Sequence[Any], combine: Callable[..., Any] = add) -> Any:
    """Reduce by `combine(*run)`, which may also hand the work to another machine."""
    while len(results) > 1:
        runs = [results[k : k + FAN_IN] for k in range(0, len(results), FAN_IN)]
        results = [combine(*run) if len(run) > 1 else run[0] for run in runs]
    return results[0]


class TreeSum:
    """`shards.tree_reduce` of results that arrive from threads, holding few of them at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._early: dict[int, Any] = {}
        self._count = 0
        #: The unfinished run of each level, from the leaves up.
        self._runs: list[Any] = []

    def put(self, position: int, result: Any) -> None:
        with self._lock, np.errstate(all="ignore"):
            self._early[position] = result
            while self._count in self._early:
                carry, self._count = self._early.pop(self._count), self._count + 1
                level, count = 0, self._count
                while True:
                    self._runs += [None] * (level == len(self._runs))
                    carry = add(self._runs[level], carry)
                    if count % FAN_IN:
                        self._runs[level] = carry
                        break
                    self._runs[level], level, count = None, level + 1, count // FAN_IN

    def result(self) -> Any:
        carry = None
        for run in self._runs:
            carry = add(run, carry)
        return carry
