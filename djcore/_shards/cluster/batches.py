"""Dask's collections as shards of batches, with y and the weights cut to match X."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.task_spec import TaskRef

from ..._kernels import ThreadPool
from ..base import Batch, Shards
from ..dask_input import is_dask
from . import tasks
from .blocks import count_rows, cut, joined, row_blocks, stacked
from .session import Session, TaskGraph, current_client
from .shards import ClusterShards
from .spool import spool

_NAMES = Batch._fields


class _Extent(NamedTuple):
    n_rows: int
    #: A hash of a pandas index, whatever its order.
    labels: int | None


def _extent(block: Any, pool: ThreadPool | None = None) -> _Extent:
    labels = pd.util.hash_pandas_object(block.index) if hasattr(block, "iloc") else None
    return _Extent(count_rows(block), None if labels is None else int(labels.to_numpy().sum()))


class _Cuts(NamedTuple):
    """How a block of X gets its part of a column."""

    #: Ranges of the column's blocks that come with it, or None if `given` is its part.
    ranges: list[tuple[int, int]] | None
    given: Any = None
    #: The column has X's index labels, so they must come in the same order.
    indexed: bool = False


def dask_batches(X: Any, y: Any, sample_weight: Any, pool: ThreadPool) -> Shards[Batch]:
    """What this makes, on a cluster or on disk, lasts until the team ends."""
    given = dict(zip(_NAMES, (X, y, sample_weight), strict=True))
    grids = {name: row_blocks(value, name) for name, value in given.items() if is_dask(value)}
    loaded: dict[str, Any]
    if (client := current_client()) is None:
        spooled, columns = spool(grids, pool)
        loaded, given = {"X": spooled}, given | columns
    else:
        loaded = _load(pool.resources.enter_context(Session(client)), grids, given)
    rows, extents = loaded["X"], loaded["X"].each(_extent)
    plans, others = [], []
    for name in _NAMES[1:]:
        if name in loaded:
            picks, plan = _match(name, extents, loaded[name].each(_extent))
            others.append(rows.regroup(loaded[name], picks))
        else:
            plan = _deal(name, extents, given[name])
        plans.append(plan)
    made: Shards[Batch] = rows.zip(*others).map(_batch, own=list(zip(*plans, strict=True)))
    return made


def _load(session: Session, grids: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """All in one graph, so that a file that holds both X and y is read once."""
    from distributed import futures_of

    graph, made, blocks, ranges = TaskGraph(), list[TaskRef](), list[int](), {}
    for name, grid in grids.items():
        keys = {piece.key for pieces in grid for piece in pieces}
        futures = [future for future in futures_of(given[name]) if future.key in keys]
        holders = session.client.who_has(futures) if futures else {}
        preferences = [next(iter(holders.get(pieces[0].key, ())), None) for pieces in grid]
        ranges[name] = range(len(made), len(made) + len(grid))
        for block, pieces, preference in zip(
            session.assign_workers(preferences), grid, preferences, strict=True
        ):
            worker, refs = session.workers[block], [TaskRef(piece.key) for piece in pieces]
            made.append(
                graph.add(
                    worker,
                    tasks.load_blocks,
                    joined,
                    bool(preference) and preference == worker,
                    *refs,
                )
            )
            blocks.append(block)
    # The delayed pieces of a collection share one graph.
    sources = [grid[0][0] for grid in grids.values()]
    whole = ClusterShards.keep(session, graph, made, blocks, collections=sources)
    return {name: whole.select(positions) for name, positions in ranges.items()}


def _indexed(name: str, ours: Sequence[_Extent], theirs: Sequence[_Extent]) -> bool:
    n_rows = [sum(extent.n_rows for extent in side) for side in (ours, theirs)]
    if n_rows[0] != n_rows[1]:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {n_rows[0]} and {n_rows[1]}."
        )
    if any(extent.labels is None for extent in (*ours, *theirs)):
        return False
    return (sum(e.labels or 0 for e in ours) - sum(e.labels or 0 for e in theirs)) % 2**64 == 0


def _edges(extents: Sequence[_Extent]) -> list[int]:
    return [0, *accumulate(extent.n_rows for extent in extents)]


def _deal(name: str, extents: Sequence[_Extent], column: Any) -> list[_Cuts]:
    """Cut a column that is in this process's memory."""
    if column is None or np.isscalar(column):
        return [_Cuts(None, column)] * len(extents)
    if not (isinstance(column, list | tuple) or hasattr(column, "iloc")):
        column = np.atleast_1d(column)
    indexed = _indexed(name, extents, [_extent(column)])
    return [_Cuts(None, cut(column, *ends), indexed) for ends in pairwise(_edges(extents))]


def _match(
    name: str, ours: Sequence[_Extent], theirs: Sequence[_Extent]
) -> tuple[list[range], list[_Cuts]]:
    """For each block of X, the blocks of a Dask column that hold its rows, and where."""
    indexed, edges = _indexed(name, ours, theirs), np.array(_edges(theirs))
    picks, plan = [], []
    for start, stop in pairwise(_edges(ours)):
        first = min(int(np.searchsorted(edges, start, "right")), len(theirs)) - 1
        picks.append(range(first, max(int(np.searchsorted(edges, stop)), first + 1)))
        ranges = [(max(start - int(edges[k]), 0), stop - int(edges[k])) for k in picks[-1]]
        plan.append(_Cuts(ranges, None, indexed))
    return picks, plan


def _batch(item: tuple[Any, ...], pool: ThreadPool, plans: Sequence[_Cuts]) -> Batch:
    X, others, columns = item[0], iter(item[1:]), []
    for name, (ranges, column, indexed) in zip(_NAMES[1:], plans, strict=True):
        if ranges is not None:
            column = stacked([cut(b, *ends) for b, ends in zip(next(others), ranges, strict=True)])
        if indexed and len(X) and not X.index.equals(column.index):
            raise ValueError(
                f"{name} has the index of X in another order; note that dask.dataframe.from_pandas "
                f"sorts the rows. Take both from one Dask frame, or pass {name} as an array."
            )
        columns.append(column)
    return Batch(X, *columns)
