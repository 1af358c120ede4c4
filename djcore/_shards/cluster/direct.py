"""A shortcut for quick iterations, which would mostly wait for the scheduler's messages.

It asks the workers outright, by `Client.run`. At any hitch it gives up, and the caller submits
the same work as tasks, which Dask can move or compute again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import tasks

#: Everything passes through the scheduler to the client, so this is for few bytes only.
MOST_BYTES = 1 << 25
#: Beside a call that takes longer, the scheduler costs little.
MOST_SECONDS = 1.0


class Call(NamedTuple):
    """The arguments of `tasks.apply`, with keys for the parcels."""

    home: str | None
    threads: int
    fold: bool
    shapes: tuple[Any, ...]
    keys: list[Any]


async def _serve(
    job: bytes, calls: Sequence[Call], dask_worker: Any
) -> dict[int, tasks.TaskResult]:
    ours = {k: call for k, call in enumerate(calls) if call.home == dask_worker.address}
    # What was spilled to disk is left to tasks, which wait for memory.
    data = getattr(dask_worker.data, "fast", dask_worker.data)
    if not all(key in data for call in ours.values() for key in call.keys):
        return {}
    opened, run = tasks.opened(job), asyncio.get_running_loop().run_in_executor
    running = [
        run(dask_worker.executor, tasks.apply, opened, *call[1:4], *(data[k] for k in call.keys))
        for call in ours.values()
    ]
    return dict(zip(ours, await asyncio.gather(*running), strict=True))


def ask(client: Any, job: bytes, calls: Sequence[Call]) -> list[tasks.TaskResult] | None:
    workers = list({call.home for call in calls})
    if None in workers:
        return None

    async def run() -> Any:
        # A coroutine that runs on the client's loop gets coroutines from the client.
        asked = client.run(_serve, job, calls, workers=workers, on_error="ignore")
        return await asyncio.wait_for(asked, 3 * MOST_SECONDS)

    try:
        answers = client.sync(run)
    except OSError:
        return None
    found = {k: parcel for answer in answers.values() for k, parcel in answer.items()}
    return [found[k] for k in range(len(calls))] if len(found) == len(calls) else None
