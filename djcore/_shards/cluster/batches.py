"""Dask collections as shards of batches, with y and the weights split to match X."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
from dask.base import get_scheduler
from dask.task_spec import TaskRef

from ..._kernels import current_pool
from ..._lazy import issparse
from ..base import Batch, Shards
from ..dask_input import is_dask
from ..disk import Disk, DiskShards
from . import tasks
from .blocks import concatenate, count_rows, join_chunks, row_blocks, slice_rows
from .session import Session, TaskGraph, current_client
from .shards import ClusterShards

# The `memory` of the disk that holds the blocks when there is no cluster.
_DISK_MEMORY = 1 << 30


class _BlockInfo(NamedTuple):
    n_rows: int
    #: A hash of a pandas index that ignores its order.
    index_hash: int | None


def _block_info(block: Any) -> _BlockInfo:
    hashes = pd.util.hash_pandas_object(block.index) if hasattr(block, "iloc") else None
    return _BlockInfo(count_rows(block), None if hashes is None else int(hashes.to_numpy().sum()))


class _ColumnPart(NamedTuple):
    """How a block of X gets its part of y, or of the weights."""

    #: The range to take of each block of the column that comes with it. None: use `values`.
    ranges: list[tuple[int, int]] | None
    values: Any = None
    #: The column has X's index labels, so they must come in the same order.
    same_index: bool = False


def dask_batches(X: Any, y: Any, sample_weight: Any) -> Shards[Batch]:
    """A batch for each block of X's rows. They last, on a cluster or on disk, until the pool
    ends."""
    given = dict(zip(Batch._fields, (X, y, sample_weight), strict=True))
    grids = {name: row_blocks(value, name) for name, value in given.items() if is_dask(value)}
    if (client := current_client()) is None:
        on_disk, columns = _load_on_disk(grids)
        loaded, given = {"X": on_disk}, given | columns
    else:
        loaded = _load_on_cluster(
            current_pool().resources.enter_context(Session(client)), grids, given
        )
    X_blocks = loaded["X"].collect(_block_info)
    parts, others = [], []
    for name in Batch._fields[1:]:
        if name in loaded:
            groups, column_parts = _align_blocks(name, X_blocks, loaded[name].collect(_block_info))
            others.append(loaded[name].group(groups))
        else:
            column_parts = _split_column(name, X_blocks, given[name])
        parts.append(column_parts)
    return loaded["X"].zip(*others).map(_batch, per_shard=list(zip(*parts, strict=True)))


def _load_on_disk(grids: dict[str, Any]) -> tuple[Shards[Any], dict[str, Any]]:
    """X's blocks, each computed once and written; and the other collections in memory."""
    folder = dask.config.get("temporary-directory", None)
    disk = current_pool().resources.enter_context(Disk(_DISK_MEMORY, current_pool().size, folder))

    def put(*chunks: Any) -> Any:
        return disk.put(join_chunks(*chunks))

    delayed = {
        name: [dask.delayed(put if name == "X" else join_chunks, pure=False)(*row) for row in grid]
        for name, grid in grids.items()
    }
    # The files belong to this process, so no other process may write them.
    scheduler = "sync" if get_scheduler() is dask.get else "threads"
    (blocks,) = dask.compute(delayed, scheduler=scheduler)
    X: Shards[Any] = DiskShards(disk, blocks.pop("X"))
    return X, {name: concatenate(parts) for name, parts in blocks.items()}


def _load_on_cluster(
    session: Session, grids: dict[str, Any], given: dict[str, Any]
) -> dict[str, Shards[Any]]:
    """All in one graph, so that a file that holds both X and y is read once."""
    from distributed import futures_of

    # The delayed chunks of a collection share one graph, so the first stands for them all.
    graph = TaskGraph([grid[0][0] for grid in grids.values()])
    outputs: list[TaskRef] = []
    blocks, positions = [], {}
    for name, grid in grids.items():
        keys = {chunk.key for chunks in grid for chunk in chunks}
        futures = [future for future in futures_of(given[name]) if future.key in keys]
        who_has = session.client.who_has(futures) if futures else {}
        holders = [next(iter(who_has.get(chunks[0].key, ())), None) for chunks in grid]
        positions[name] = range(len(outputs), len(outputs) + len(grid))
        for block, chunks, holder in zip(
            session.assign_workers(holders), grid, holders, strict=True
        ):
            worker, refs = session.workers[block], [TaskRef(chunk.key) for chunk in chunks]
            is_persisted = holder is not None and holder == worker
            outputs.append(graph.add(worker, tasks.load_block, join_chunks, is_persisted, *refs))
            blocks.append(block)
    shards = ClusterShards.persist(session, graph, outputs, blocks)
    return {name: shards.select(positions[name]) for name in grids}


def _check_rows(name: str, X_blocks: Sequence[_BlockInfo], blocks: Sequence[_BlockInfo]) -> bool:
    """Check that X and a column have equal lengths. True if they have the same index labels."""
    n_rows = [sum(block.n_rows for block in side) for side in (X_blocks, blocks)]
    if n_rows[0] != n_rows[1]:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows[0]} and {n_rows[1]}."
        )
    if any(block.index_hash is None for block in (*X_blocks, *blocks)):
        return False
    hashes = [sum(block.index_hash or 0 for block in side) % 2**64 for side in (X_blocks, blocks)]
    return hashes[0] == hashes[1]


def _offsets(blocks: Sequence[_BlockInfo]) -> list[int]:
    return [0, *accumulate(block.n_rows for block in blocks)]


def _split_column(name: str, X_blocks: Sequence[_BlockInfo], column: Any) -> list[_ColumnPart]:
    """Split a column that is in this process's memory."""
    if column is None or np.isscalar(column):
        return [_ColumnPart(None, column)] * len(X_blocks)
    if issparse(column):
        column = column.tocsr()
    elif not (isinstance(column, list | tuple) or hasattr(column, "iloc")):
        column = np.atleast_1d(column)
    same_index = _check_rows(name, X_blocks, [_block_info(column)])
    ranges = pairwise(_offsets(X_blocks))
    return [_ColumnPart(None, slice_rows(column, *ends), same_index) for ends in ranges]


def _align_blocks(
    name: str, X_blocks: Sequence[_BlockInfo], blocks: Sequence[_BlockInfo]
) -> tuple[list[range], list[_ColumnPart]]:
    """For each block of X, the blocks of a Dask column that hold its rows, and where."""
    same_index, offsets = _check_rows(name, X_blocks, blocks), np.array(_offsets(blocks))
    groups, parts = [], []
    for start, stop in pairwise(_offsets(X_blocks)):
        first = min(int(np.searchsorted(offsets, start, "right")), len(blocks)) - 1
        groups.append(range(first, max(int(np.searchsorted(offsets, stop)), first + 1)))
        ranges = [(max(start - int(offsets[k]), 0), stop - int(offsets[k])) for k in groups[-1]]
        parts.append(_ColumnPart(ranges, None, same_index))
    return groups, parts


def _batch(item: tuple[Any, ...], parts: Sequence[_ColumnPart]) -> Batch:
    X, others, columns = item[0], iter(item[1:]), []
    for name, (ranges, column, same_index) in zip(Batch._fields[1:], parts, strict=True):
        if ranges is not None:
            pairs = zip(next(others), ranges, strict=True)
            column = concatenate([slice_rows(block, *ends) for block, ends in pairs])
        if same_index and len(X) and not X.index.equals(column.index):
            raise ValueError(
                f"{name} has the index of X in another order; note that dask.dataframe.from_pandas "
                f"sorts the rows. Take both from one Dask frame, or pass {name} as an array."
            )
        columns.append(column)
    return Batch(X, *columns)
