"""One fit's use of a `distributed` client: where shards live, waiting, and clearing up.

Nothing is scattered, since Dask cannot compute scattered data again. All goes in task graphs.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import time
import uuid
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self

import dask
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task, TaskRef
from dask.utils import parse_timedelta

from . import tasks

_PATIENCE = "120s"
_POLL_SECONDS = 1.0


class WorkerTraceback(Exception):
    """Where on a worker the next error was raised."""


def current_client() -> Any:
    """The client that `compute()` would use, or None."""
    client = getattr(get_scheduler(), "__self__", None)
    return client if hasattr(client, "scheduler_info") else None


def quiet_graphs() -> Any:
    """A graph that holds a model once is as small as it can be, so Dask need not warn of it."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 60})


class Graph:
    """Tasks, each with the worker that it prefers."""

    def __init__(self) -> None:
        self.tasks: dict[Any, Task] = {}
        self.homes: dict[Any, str | None] = {}
        self._token = uuid.uuid4().hex

    def add(self, home: str | None, function: Callable[..., Any], *args: Any) -> TaskRef:
        key = f"djcore_{function.__name__}-{self._token}", len(self.tasks)
        self.tasks[key], self.homes[key] = Task(key, function, *args), home
        return TaskRef(key)

    def job(self, data: bytes, homes: Sequence[str | None]) -> bytes | TaskRef:
        """A pickled call for tasks on these workers, in a form that reaches each worker once."""
        # Inside the tasks it saves a round trip, but the scheduler sends every copy itself.
        if len(data) < 4096 or len(homes) == len(set(homes)) <= 4:
            return data
        return self.add(homes[0], tasks.opened, data)

    def build(self, collections: Sequence[Any]) -> HighLevelGraph:
        wanted = {key: [home] if home else None for key, home in self.homes.items()}
        placing = {"workers": wanted.get, "allow_other_workers": True}
        layer = MaterializedLayer(self.tasks, annotations=placing)
        return HighLevelGraph.from_collections(self._token, layer, collections)


class Session:
    """Use it in a `with` block, or call `close`, which frees all that it put on the cluster."""

    def __init__(self, client: Any) -> None:
        self.client = client
        #: The worker of each block of rows, and so of all that is made from that block.
        self.homes: list[str | None] = []
        self.threads: dict[str, int] = {}
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._told: set[tasks.Note] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        # A traceback keeps the shards alive, so their futures cannot be left to the collector.
        for future in list(self._futures):
            future.release()

    def settle(self, wishes: Sequence[str | None] = ()) -> range:
        """Look at the workers, and house new blocks: where they wish, if there is room."""
        threads = self.client.nthreads()
        start, changed = len(self.homes), threads != self.threads
        self.threads = threads
        if changed:
            self.homes = spread(self.homes, threads)
        self.homes += spread(wishes, threads)
        return range(start, len(self.homes))

    def submit(
        self, graph: Graph, wanted: Sequence[TaskRef], collections: Sequence[Any] = ()
    ) -> list[Any]:
        with quiet_graphs():
            keys = [ref.key for ref in wanted]
            futures: list[Any] = self.client.get(graph.build(collections), keys, sync=False)
        self._futures.update(futures)
        return futures

    def fetch(self, futures: Sequence[Any]) -> list[Any]:
        try:
            return self.open(self._gather(futures))
        finally:
            for future in futures:
                future.release()

    def open(self, parcels: Sequence[tasks.TaskResult]) -> list[Any]:
        """Their values. Their warnings are given once, and their first error is raised."""
        for parcel in parcels:
            for note in parcel.notes:
                if note not in self._told:
                    self._told.add(note)
                    warnings.warn(note[1], note[0], stacklevel=2)
            if parcel.error:
                raise parcel.error[0] from WorkerTraceback(parcel.error[1])
        return [parcel.value for parcel in parcels]

    def _gather(self, futures: Sequence[Any]) -> Any:
        from distributed import KilledWorker

        async def gather() -> Any:
            try:
                return await self.client.gather(list(futures), asynchronous=True)
            except concurrent.futures.CancelledError as error:
                raise RuntimeError(
                    "The cluster lost rows that it cannot compute again, or the connection to its "
                    "scheduler. Scattered data dies with its worker, so have the workers read "
                    f"the rows from storage. Dask says: {error}"
                ) from None
            except KilledWorker as error:
                raise RuntimeError(
                    "Several workers died on the same rows, most often for lack of memory. Use "
                    f"smaller blocks or larger workers. Dask says: {error}"
                ) from None

        waiting = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        setting = dask.config.get("distributed.scheduler.no-workers-timeout", None)
        patience, last_seen = parse_timedelta(setting or _PATIENCE), time.monotonic()
        # After an interruption here, releasing the futures ends the coroutine too.
        while not concurrent.futures.wait([waiting], _POLL_SECONDS).done:
            if self.client.sync(self.client.scheduler.ncores_running):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                raise RuntimeError(
                    f"The cluster has had no running worker for {patience:g} s: they are gone, "
                    "or paused for lack of memory. Dask's setting "
                    "distributed.scheduler.no-workers-timeout sets the wait."
                )
        return waiting.result()


def spread(wishes: Sequence[str | None], threads: dict[str, int]) -> list[str | None]:
    """A worker for each block, in proportion to their threads, with as few moves as may be.

    Homeless neighbours go to the same worker, which can then add their results by itself.
    """
    if not threads:
        return [None] * len(wishes)
    resources, total = Counter(wishes), sum(threads.values())
    room = Counter({worker: len(wishes) * n // total for worker, n in threads.items()})

    def claim(worker: str) -> tuple[bool, int]:
        return resources[worker] > room[worker], len(wishes) * threads[worker] % total

    room.update(sorted(threads, key=claim, reverse=True)[: len(wishes) - room.total()])
    homes: list[str | None] = []
    for wish in wishes:
        stays = wish is not None and room[wish] > 0
        homes.append(wish if stays else None)
        if wish is not None:
            room[wish] -= stays
    free = room.elements()
    return [home or next(free) for home in homes]
