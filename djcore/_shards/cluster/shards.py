"""Shards on the workers of a `distributed` cluster."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

import cloudpickle
from dask.task_spec import TaskRef

from ..base import FAN_IN, Shards, leaves, map_leaves, tree_reduce
from . import tasks
from .session import Session, TaskGraph

T = TypeVar("T")
U = TypeVar("U")

# A task needs all its shards in memory at once, so it takes several only if they are small.
_MAX_TASK_BYTES = 1 << 28


class _RemoteItem(NamedTuple):
    #: The position of its block of rows in `Session.workers`.
    block: int
    future: Any
    n_bytes: int
    #: The entry whose memory it shares, which is kept so that Dask goes on counting that memory.
    source: Any


class ClusterShards(Shards[T]):
    """Each item is a future on a worker. Each operation submits one task graph."""

    is_remote = True

    def __init__(self, session: Session, entries: Sequence[_RemoteItem]) -> None:
        self._session, self._entries = session, entries

    @classmethod
    def of(cls, session: Session, values: Sequence[T]) -> ClusterShards[T]:
        """One shard for each small value, such as a path, balanced among the workers."""
        graph, blocks = TaskGraph(), session.assign_workers([None] * len(values))
        outputs = [
            graph.add(session.workers[block], tasks.unpickle, cloudpickle.dumps(value))
            for block, value in zip(blocks, values, strict=True)
        ]
        return cls.persist(session, graph, outputs, blocks)

    @classmethod
    def persist(
        cls,
        session: Session,
        graph: TaskGraph,
        outputs: Sequence[TaskRef],
        blocks: Sequence[int],
        sources: Sequence[Any] = (),
        groups: Sequence[Sequence[int]] = (),
    ) -> ClusterShards[Any]:
        """Run a graph, and keep its `outputs` on the workers. One task measures each group."""
        reports = []
        for group in groups or [[k] for k in range(len(outputs))]:
            refs = [outputs[k] for k in group]
            reports.append(graph.add(graph.workers[refs[0].key], tasks.measure, *refs))
        futures = session.submit(graph, [*outputs, *reports])
        sizes = chain.from_iterable(session.fetch(futures[len(outputs) :]))
        entries = [
            _RemoteItem(blocks[k], futures[k], n_bytes, sources[k] if shared and sources else None)
            for k, (n_bytes, shared) in enumerate(sizes)
        ]
        return cls(session, entries)

    def map(
        self, function: Callable[..., U], *args: Any, per_shard: Sequence[Any] | None = None
    ) -> Shards[U]:
        if not self._entries:
            return self._with([])
        graph, workers, outputs = TaskGraph(), self._workers(), []
        call = graph.broadcast(cloudpickle.dumps((function, args)), workers)
        for k, n_threads in enumerate(self._threads_per_task(workers)):
            first_args = cloudpickle.dumps(() if per_shard is None else (per_shard[k],))
            inputs = _task_inputs(self._entries[k])
            outputs.append(
                graph.add(workers[k], tasks.map_shard, call, n_threads, first_args, *inputs)
            )
        groups = self._groups(workers)
        return self.persist(self._session, graph, outputs, self._blocks(), self._entries, groups)

    def collect(self, function: Callable[..., U], *args: Any) -> list[U]:
        if not self._entries:
            return []
        graph, outputs = self._apply(function, args, sum_results=False)
        lists = self._session.fetch(self._session.submit(graph, list(outputs.values())))
        return list(chain.from_iterable(lists))

    def total(self, function: Callable[..., U], *args: Any) -> U:
        graph, outputs = self._apply(function, args, sum_results=True)

        def combine(*group: TaskRef | None) -> TaskRef:
            refs = [ref for ref in group if ref is not None]
            if len(refs) == 1:
                return refs[0]
            # The first worker has summed its terms already, so the last has more to send.
            return graph.add(graph.workers[refs[-1].key], tasks.add_results, *refs)

        root = tree_reduce([outputs.get(k) for k in range(len(self))], combine)
        result: U = self._session.fetch(self._session.submit(graph, [root]))[0][0]
        return result

    def _apply(
        self, function: Callable[..., U], args: tuple[Any, ...], *, sum_results: bool
    ) -> tuple[TaskGraph, dict[int, TaskRef]]:
        """A graph with a task for each group, and those tasks by their first shard's position."""
        shard_workers = self._workers()
        groups = self._groups(shard_workers)
        graph, workers, outputs = TaskGraph(), [shard_workers[group[0]] for group in groups], {}
        call = graph.broadcast(cloudpickle.dumps((function, args)), workers)
        threads = self._threads_per_task(workers)
        for group, worker, n_threads in zip(groups, workers, threads, strict=True):
            # A node of the tree is summed from the left, so only a prefix can be summed apart.
            is_summed = sum_results and group[0] % FAN_IN == 0
            inputs = _task_inputs(tuple(self._entries[k] for k in group))
            outputs[group[0]] = graph.add(worker, tasks.apply, call, n_threads, is_summed, *inputs)
        return graph, outputs

    def _blocks(self) -> list[int]:
        return [leaves(entry)[0].block for entry in self._entries]

    def _workers(self) -> list[str | None]:
        self._session.assign_workers()
        return [self._session.workers[block] for block in self._blocks()]

    def _threads_per_task(self, workers: Sequence[str | None]) -> list[int]:
        """For tasks on these workers. A worker's threads are divided among its tasks."""
        n_tasks, threads = Counter(workers), self._session.threads
        return [max(threads.get(worker or "", 1) // n_tasks[worker], 1) for worker in workers]

    def _groups(self, workers: Sequence[str | None]) -> list[list[int]]:
        """Shards that can share a task: neighbours on one worker, under one node of the tree."""
        n_shards, threads = Counter(workers), self._session.threads
        sizes = [max(leaf.n_bytes for leaf in leaves(entry)) for entry in self._entries]
        groups: list[list[int]] = []
        for (_, worker), run in groupby(range(len(self)), lambda k: (k // FAN_IN, workers[k])):
            # Each of the worker's threads should have a task.
            max_length = n_shards[worker] // threads[worker] if worker else 1
            groups.append([])
            for k in run:
                n_bytes = sum(sizes[j] for j in (*groups[-1], k))
                if groups[-1] and (len(groups[-1]) >= max_length or n_bytes > _MAX_TASK_BYTES):
                    groups.append([])
                groups[-1].append(k)
        return groups


def _task_inputs(entry: Any) -> list[Any]:
    """The entry's nesting, with None at the leaves, and then a reference to each leaf's future."""
    return [map_leaves(lambda _: None, entry), *(TaskRef(x.future.key) for x in leaves(entry))]
