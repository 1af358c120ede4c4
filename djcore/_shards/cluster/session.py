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

_NO_WORKERS_TIMEOUT = "120s"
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


class TaskGraph:
    """Tasks, each with the worker that it prefers."""

    def __init__(self) -> None:
        self.tasks: dict[Any, Task] = {}
        self.workers: dict[Any, str | None] = {}
        self._token = uuid.uuid4().hex

    def add(self, worker: str | None, function: Callable[..., Any], *args: Any) -> TaskRef:
        key = f"djcore_{function.__name__}-{self._token}", len(self.tasks)
        self.tasks[key], self.workers[key] = Task(key, function, *args), worker
        return TaskRef(key)

    def job(self, data: bytes, workers: Sequence[str | None]) -> bytes | TaskRef:
        """A pickled call for tasks on these workers, in a form that reaches each worker once."""
        # Inside the tasks it saves a round trip, but the scheduler sends every copy itself.
        if len(data) < 4096 or len(workers) == len(set(workers)) <= 4:
            return data
        return self.add(workers[0], tasks.unpickle, data)

    def build(self, collections: Sequence[Any]) -> HighLevelGraph:
        wanted = {key: [worker] if worker else None for key, worker in self.workers.items()}
        placing = {"workers": wanted.get, "allow_other_workers": True}
        layer = MaterializedLayer(self.tasks, annotations=placing)
        return HighLevelGraph.from_collections(self._token, layer, collections)


class Session:
    """Use it in a `with` block, or call `close`, which frees all that it put on the cluster."""

    def __init__(self, client: Any) -> None:
        self.client = client
        #: The worker of each block of rows, and so of all that is made from that block.
        self.workers: list[str | None] = []
        self.threads: dict[str, int] = {}
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._warned: set[tasks.WarningRecord] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        # A traceback keeps the shards alive, so their futures cannot be left to the collector.
        for future in list(self._futures):
            future.release()

    def assign_workers(self, preferences: Sequence[str | None] = ()) -> range:
        """Look at the workers, and house new blocks: where they wish, if there is room."""
        threads = self.client.nthreads()
        start, changed = len(self.workers), threads != self.threads
        self.threads = threads
        if changed:
            self.workers = balance(self.workers, threads)
        self.workers += balance(preferences, threads)
        return range(start, len(self.workers))

    def submit(
        self, graph: TaskGraph, wanted: Sequence[TaskRef], collections: Sequence[Any] = ()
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

    def open(self, inputs: Sequence[tasks.TaskResult]) -> list[Any]:
        """Their values. Their warnings are given once, and their first error is raised."""
        for result in inputs:
            for record in result.warned:
                if record not in self._warned:
                    self._warned.add(record)
                    warnings.warn(record[1], record[0], stacklevel=2)
            if result.error:
                raise result.error[0] from WorkerTraceback(result.error[1])
        return [result.value for result in inputs]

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
        timeout, last_seen = parse_timedelta(setting or _NO_WORKERS_TIMEOUT), time.monotonic()
        # After an interruption here, releasing the futures ends the coroutine too.
        while not concurrent.futures.wait([waiting], _POLL_SECONDS).done:
            if self.client.sync(self.client.scheduler.ncores_running):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > timeout:
                raise RuntimeError(
                    f"The cluster has had no running worker for {timeout:g} s: they are gone, "
                    "or paused for lack of memory. Dask's setting "
                    "distributed.scheduler.no-workers-timeout sets the wait."
                )
        return waiting.result()


def balance(preferences: Sequence[str | None], threads: dict[str, int]) -> list[str | None]:
    """A worker for each block, in proportion to their threads, with as few moves as may be.

    Homeless neighbours go to the same worker, which can then add their results by itself.
    """
    if not threads:
        return [None] * len(preferences)
    resources, total = Counter(preferences), sum(threads.values())
    room = Counter({worker: len(preferences) * n // total for worker, n in threads.items()})

    def claim(worker: str) -> tuple[bool, int]:
        return resources[worker] > room[worker], len(preferences) * threads[worker] % total

    room.update(sorted(threads, key=claim, reverse=True)[: len(preferences) - room.total()])
    workers: list[str | None] = []
    for preference in preferences:
        stays = preference is not None and room[preference] > 0
        workers.append(preference if stays else None)
        if preference is not None:
            room[preference] -= stays
    free = room.elements()
    return [worker or next(free) for worker in workers]
