"""Without a cluster, each block is computed once and kept on disk, so memory stays bounded."""

from __future__ import annotations

from typing import Any

import dask
from dask.base import get_scheduler

from ..._kernels import ThreadPool
from ..base import Shards
from ..disk import Disk, DiskShards
from .blocks import joined, stacked

_MEMORY = 1 << 30


def spool(grids: dict[str, Any], pool: ThreadPool) -> tuple[Shards[Any], dict[str, Any]]:
    """X's blocks, and the other collections whole, since they hold one value a row."""
    folder = dask.config.get("temporary-directory", None)
    disk = pool.resources.enter_context(Disk(_MEMORY, pool.size, folder))

    def put(*pieces: Any) -> Any:
        return disk.put(joined(*pieces))

    wanted = {
        name: [dask.delayed(put if name == "X" else joined, pure=False)(*row) for row in grid]
        for name, grid in grids.items()
    }
    # The files belong to this process, so other processes will not do.
    scheduler = "sync" if get_scheduler() is dask.get else "threads"
    (found,) = dask.compute(wanted, scheduler=scheduler)
    rows: Shards[Any] = DiskShards(disk, found.pop("X"))
    return rows, {name: stacked(parts) for name, parts in found.items()}
