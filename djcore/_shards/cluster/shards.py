"""Shards on the workers of a `distributed` cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from dask.task_spec import TaskRef

from ..base import FAN_IN, Shards, tree_reduce
from . import tasks
from .session import Session, TaskGraph

T = TypeVar("T")
U = TypeVar("U")

# A task needs all its shards in memory at once, so it takes several only if they are small.
_TASK_BYTES = 1 << 28


class _Item(NamedTuple):
    #: Its block's place in the session's `workers`.
    block: int
    #: A future, or a tuple of such contents.
    content: Any
    size: int = 0
    #: Items whose memory it shares, which are kept so that Dask goes on counting it.
    sources: Any = None


class _Call(NamedTuple):
    """The arguments of `tasks.apply`, with keys for the parcels."""

    worker: str | None
    threads: int
    fold: bool
    shapes: tuple[Any, ...]
    keys: list[Any]


class ClusterShards(Shards[T]):
    is_remote = True

    def __init__(self, session: Session, items: Sequence[_Item]) -> None:
        self._session, self._items = session, list(items)

    @classmethod
    def of(cls, session: Session, values: Sequence[T]) -> ClusterShards[T]:
        """Small values, such as paths, shared out among the workers."""
        graph, blocks = TaskGraph(), session.assign_workers([None] * len(values))
        made = [
            graph.add(session.workers[block], tasks.unpickle, cloudpickle.dumps(value))
            for block, value in zip(blocks, values, strict=True)
        ]
        return cls.keep(session, graph, made, blocks)

    @classmethod
    def keep(
        cls,
        session: Session,
        graph: TaskGraph,
        made: Sequence[TaskRef],
        blocks: Sequence[int],
        sources: Sequence[Any] = (),
        collections: Sequence[Any] = (),
        groups: Sequence[Sequence[int]] = (),
    ) -> ClusterShards[Any]:
        """Run a graph, and keep the parcels that it `made` on the workers.

        Those of a group are reported on by one task.
        """
        reports = [
            graph.add(graph.workers[made[group[0]].key], tasks.describe, *(made[k] for k in group))
            for group in groups or [[k] for k in range(len(made))]
        ]
        futures = session.submit(graph, [*made, *reports], collections)
        facts = chain.from_iterable(session.fetch(futures[len(made) :]))
        items = [
            _Item(blocks[k], futures[k], size, sources[k] if borrows and sources else None)
            for k, (size, borrows) in enumerate(facts)
        ]
        return cls(session, items)

    def __len__(self) -> int:
        return len(self._items)

    def _workers(self) -> list[str | None]:
        self._session.assign_workers()
        return [self._session.workers[item.block] for item in self._items]

    def _threads_per_task(self, workers: Sequence[str | None]) -> list[int]:
        """The threads of tasks on these workers: those of a worker are shared among its tasks."""
        counts, threads = Counter(workers), self._session.threads
        return [max(threads.get(worker or "", 1) // counts[worker], 1) for worker in workers]

    def map(
        self, function: Callable[..., U], *args: Any, own: Sequence[Any] | None = None
    ) -> ClusterShards[U]:
        if not self._items:
            return ClusterShards(self._session, [])
        graph, workers = TaskGraph(), self._workers()
        job, made = graph.job(cloudpickle.dumps((function, args)), workers), []
        for k, threads in enumerate(self._threads_per_task(workers)):
            keys: list[Any] = []
            shape, refs = _shape(self._items[k].content, keys), map(TaskRef, keys)
            mine = None if own is None else cloudpickle.dumps(own[k])
            made.append(graph.add(workers[k], tasks.make, job, threads, mine, shape, *refs))
        blocks = [item.block for item in self._items]
        return self.keep(self._session, graph, made, blocks, self._items, (), self._groups(workers))

    def _groups(self, workers: Sequence[str | None]) -> list[list[int]]:
        """Neighbours on one worker, within a run of the tree, which can share a task."""
        counts, threads = Counter(workers), self._session.threads
        groups: list[list[int]] = []
        for (_, worker), run in groupby(range(len(self)), lambda k: (k // FAN_IN, workers[k])):
            # Each of the worker's threads should have a task.
            most = counts[worker] // threads[worker] if worker else 1
            groups.append([])
            for k in run:
                size = sum(self._items[j].size for j in (*groups[-1], k))
                if groups[-1] and (len(groups[-1]) >= most or size > _TASK_BYTES):
                    groups.append([])
                groups[-1].append(k)
        return groups

    def _calls(self, *, fold: bool) -> dict[int, _Call]:
        """A call for each group, by the position of its first shard."""
        of_shards = self._workers()
        groups = self._groups(of_shards)
        workers, calls = [of_shards[group[0]] for group in groups], {}
        for group, worker, threads in zip(
            groups, workers, self._threads_per_task(workers), strict=True
        ):
            keys: list[Any] = []
            shapes = tuple(_shape(self._items[k].content, keys) for k in group)
            # A run is summed from the left, so only its beginning can be summed apart.
            begins = fold and group[0] % FAN_IN == 0
            calls[group[0]] = _Call(worker, threads, begins, shapes, keys)
        return calls

    def each(self, function: Callable[..., U], *args: Any) -> list[U]:
        if not self._items:
            return []
        graph, parts = _applying(cloudpickle.dumps((function, args)), self._calls(fold=False))
        lists = self._session.fetch(self._session.submit(graph, list(parts.values())))
        return [result for results in lists for result in results]

    def total(self, function: Callable[..., U], *args: Any) -> U:
        data = cloudpickle.dumps((function, args))
        result: U = self._total_by_tasks(data, self._calls(fold=True))
        return result

    def _total_by_tasks(self, data: bytes, calls: dict[int, _Call]) -> Any:
        graph, parts = _applying(data, calls)

        def combine(*run: TaskRef | None) -> TaskRef:
            refs = [ref for ref in run if ref is not None]
            if len(refs) == 1:
                return refs[0]
            # The first worker has summed its own terms, so the last has more to send.
            return graph.add(graph.workers[refs[-1].key], tasks.combine, *refs)

        root = tree_reduce([parts.get(k) for k in range(len(self))], combine)
        [[result]] = self._session.fetch(self._session.submit(graph, [root]))
        return result

    def zip(self, *others: Shards[Any]) -> ClusterShards[tuple[Any, ...]]:
        columns = [self._items]
        for other in others:
            assert isinstance(other, ClusterShards)
            columns.append(other._items)
        items = [
            _Item(row[0].block, tuple(i.content for i in row), max(i.size for i in row), row)
            for row in zip(*columns, strict=True)
        ]
        return ClusterShards(self._session, items)

    def select(self, positions: Sequence[int]) -> ClusterShards[T]:
        return ClusterShards(self._session, [self._items[k] for k in positions])

    def regroup(self, other: ClusterShards[Any], picks: Sequence[Sequence[int]]) -> Shards[Any]:
        """For each shard here, a tuple of the picked items of any other shards on the cluster."""
        items = [
            _Item(item.block, tuple(other._items[k].content for k in picked))
            for item, picked in zip(self._items, picks, strict=True)
        ]
        return ClusterShards(self._session, items)


def _applying(data: bytes, calls: dict[int, _Call]) -> tuple[TaskGraph, dict[int, TaskRef]]:
    graph = TaskGraph()
    job = graph.job(data, [call.worker for call in calls.values()])
    return graph, {
        first: graph.add(worker, tasks.apply, job, threads, fold, shapes, *map(TaskRef, keys))
        for first, (worker, threads, fold, shapes, keys) in calls.items()
    }


def _shape(content: Any, keys: list[Any]) -> Any:
    """The content with a position in `keys` for each future."""
    if isinstance(content, tuple):
        return tuple(_shape(part, keys) for part in content)
    keys.append(content.key)
    return len(keys) - 1
