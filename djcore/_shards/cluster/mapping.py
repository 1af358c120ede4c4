"""Applies a fitted model to each block of a Dask collection, lazily."""

import uuid
from collections.abc import Callable
from typing import Any

import cloudpickle
import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.utils import parse_bytes

from ..._errors import RowError
from . import tasks
from .blocks import count_rows, is_array, join_chunks, row_blocks
from .session import current_client, no_large_graph_warning


def map_rows(function: Callable[[Any], Any], empty: Callable[[Any], Any], X: Any) -> Any:
    """A Dask array of `function(block)`, or a frame if that is what `empty(no rows)` gives."""
    grid, name = row_blocks(X), f"djcore_rows-{uuid.uuid4().hex}"
    meta = empty(getattr(X, "_meta", []))
    # Pickled now, so that a later fit does not change the result.
    model = _model_task(cloudpickle.dumps((function, empty)))
    if hasattr(meta, "iloc"):
        from dask.dataframe import from_delayed

        parts = [dask.delayed(_apply, pure=False)(k, model, *row) for k, row in enumerate(grid)]
        return from_delayed(parts, meta, getattr(X, "divisions", None), verify_meta=False)
    layer: dict[Any, Task] = {}
    for k, chunks in enumerate(grid):
        key = (name, k, 0)[: 1 + meta.ndim]
        layer[key] = Task(key, _apply, k, *(TaskRef(chunk.key) for chunk in (model, *chunks)))
    graph = HighLevelGraph.from_collections(name, layer, [model, grid[0][0]])
    heights = X.chunks[0] if is_array(X) else (np.nan,) * len(grid)
    return dask.array.Array(graph, name, (heights, *((n,) for n in meta.shape[1:])), meta=meta)


def _model_task(data: bytes) -> Any:
    """One task that every block depends on, so each worker unpickles the model once."""
    name, client = f"djcore_model-{uuid.uuid4().hex}", current_client()
    limit = dask.config.get("distributed.admin.large-graph-warning-threshold", "10MB")
    if client is None or 2 * len(data) < parse_bytes(limit):
        return dask.delayed(tasks.unpickle)(data, dask_key_name=name)
    with no_large_graph_warning():
        return dask.delayed(client.submit(tasks.unpickle, data, key=name))


def _apply(position: int, model: tasks.TaskResult, *chunks: Any) -> Any:
    if model.error:
        raise model.error[0]
    (function, empty), block = model.value, join_chunks(*chunks)
    try:
        result = function(block) if count_rows(block) else empty(block)
    except ValueError as error:
        if type(error) not in (ValueError, RowError):
            raise
        # The rows before a block may not be counted yet.
        raise ValueError(f"In block {position} of X, taken alone: {error}") from error
    return np.fromiter(result, object, len(result)) if isinstance(result, list) else result
