"""One fit's use of a `distributed` client: placing shards, waiting and cleaning up.

Nothing is scattered, since Dask cannot compute scattered data again. All goes in task graphs.
"""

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


def no_large_graph_warning() -> Any:
    """A graph that holds a model once is as small as it can be, so Dask need not warn of it."""
    return dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 60})


class TaskGraph:
    """Tasks, each with a preferred worker. They may depend on the Dask `collections`."""

    def __init__(self, collections: Sequence[Any] = ()) -> None:
        self.workers: dict[Any, str | None] = {}
        self._tasks: dict[Any, Task] = {}
        self._collections, self._token = collections, uuid.uuid4().hex

    def add(self, worker: str | None, function: Callable[..., Any], *args: Any) -> TaskRef:
        key = f"djcore_{function.__name__}-{self._token}", len(self._tasks)
        self._tasks[key], self.workers[key] = Task(key, function, *args), worker
        return TaskRef(key)

    def broadcast(self, data: bytes, workers: Sequence[str | None]) -> bytes | TaskRef:
        """A pickle for tasks on these workers, in a form that reaches each worker once."""
        # Inside the tasks it saves a round trip, but the scheduler sends every copy itself.
        if len(data) < 4096 or len(workers) == len(set(workers)) <= 4:
            return data
        return self.add(workers[0], tasks.unpickle, data)

    def build(self) -> HighLevelGraph:
        preferred = {key: [worker] if worker else None for key, worker in self.workers.items()}
        annotations = {"workers": preferred.get, "allow_other_workers": True}
        layer = MaterializedLayer(self._tasks, annotations=annotations)
        return HighLevelGraph.from_collections(self._token, layer, self._collections)


class Session:
    """Use it in a `with` block, whose end frees all that it put on the cluster."""

    def __init__(self, client: Any) -> None:
        self.client = client
        #: The worker of each block of rows, and so of all that is computed from that block.
        self.workers: list[str | None] = []
        self.threads: dict[str, int] = {}
        self._futures: weakref.WeakSet[Any] = weakref.WeakSet()
        self._warned: set[tasks.WarningRecord] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A traceback keeps the shards alive, so garbage collection may not release their futures.
        for future in list(self._futures):
            future.release()

    def assign_workers(self, preferred: Sequence[str | None] = ()) -> range:
        """Rebalance if the workers changed, and add blocks. Returns the new blocks' positions."""
        start, threads = len(self.workers), self.client.nthreads()
        if threads != self.threads:
            self.workers, self.threads = balance(self.workers, threads), threads
        self.workers += balance(preferred, threads)
        return range(start, len(self.workers))

    def submit(self, graph: TaskGraph, outputs: Sequence[TaskRef]) -> list[Any]:
        """Start the graph. Returns a future for each output."""
        with no_large_graph_warning():
            keys = [ref.key for ref in outputs]
            futures: list[Any] = self.client.get(graph.build(), keys, sync=False)
        self._futures.update(futures)
        return futures

    def fetch(self, futures: Sequence[Any]) -> list[Any]:
        """Their values. Each of their warnings is issued once, and their first error is raised."""
        try:
            results = self._gather(futures)
        finally:
            for future in futures:
                future.release()
        for result in results:
            for category, message in result.warned:
                if (category, message) not in self._warned:
                    self._warned.add((category, message))
                    warnings.warn(message, category, stacklevel=2)
            if result.error:
                raise result.error[0] from WorkerTraceback(result.error[1])
        return [result.value for result in results]

    def _gather(self, futures: Sequence[Any]) -> Any:
        from distributed import KilledWorker
        from distributed.scheduler import NoValidWorkerError, NoWorkerError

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
            except (NoWorkerError, NoValidWorkerError) as error:
                raise _no_worker_error(error.timeout) from None

        waiting = asyncio.run_coroutine_threadsafe(gather(), self.client.loop.asyncio_loop)
        setting = dask.config.get("distributed.scheduler.no-workers-timeout", None)
        timeout, last_seen = parse_timedelta(setting or _NO_WORKERS_TIMEOUT), time.monotonic()
        # After an interruption here, releasing the futures ends the coroutine too.
        while not concurrent.futures.wait([waiting], _POLL_SECONDS).done:
            if self.client.sync(self.client.scheduler.ncores_running):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > timeout:
                raise _no_worker_error(timeout)
        return waiting.result()


def _no_worker_error(seconds: float) -> RuntimeError:
    return RuntimeError(
        f"The cluster has had no running worker for {seconds:g} s: they are gone, or paused for "
        "lack of memory. Dask's setting distributed.scheduler.no-workers-timeout sets the wait."
    )


def balance(preferred: Sequence[str | None], threads: dict[str, int]) -> list[str | None]:
    """A worker for each block, in proportion to their threads: the preferred one if it has room.

    Other neighbouring blocks go to the same worker, which can then add their results locally.
    """
    if not threads:
        return [None] * len(preferred)
    n_blocks, n_threads, requests = len(preferred), sum(threads.values()), Counter(preferred)
    room = Counter({worker: n_blocks * n // n_threads for worker, n in threads.items()})

    def priority(worker: str) -> tuple[bool, int]:
        return requests[worker] > room[worker], n_blocks * threads[worker] % n_threads

    room.update(sorted(threads, key=priority, reverse=True)[: n_blocks - room.total()])
    workers: list[str | None] = [None] * n_blocks
    for k, worker in enumerate(preferred):
        if worker is not None and room[worker] > 0:
            workers[k] = worker
            room[worker] -= 1
    free = room.elements()
    return [worker or next(free) for worker in workers]
