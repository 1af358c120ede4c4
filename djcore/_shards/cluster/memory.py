"""Measures what a result adds to a worker's memory. Dask sees through no class of ours."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pandas as pd
from dask.sizeof import sizeof

_LONG = 1000


def allocations(value: Any) -> dict[int, int]:
    """The bytes of each thing that a value keeps alive, by identity. A view keeps its base."""
    found: dict[int, int] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        while isinstance(item, np.ndarray) and isinstance(item.base, np.ndarray):
            item = item.base
        if id(item) in found or callable(item):
            continue
        parts = item.values() if isinstance(item, dict) else item
        listed = isinstance(item, dict | list | tuple)
        if isinstance(item, np.ndarray | pd.DataFrame | pd.Series | pd.Index) or (
            listed and len(item) > _LONG
        ):
            found[id(item)] = sizeof(item)
        else:
            found[id(item)] = sys.getsizeof(item)
            if not isinstance(item, type(sys)):
                waiting.extend(parts if listed else getattr(item, "__dict__", {}).values())
    return found


def footprint(result: Any, source: Any = None) -> tuple[int, bool]:
    """The bytes to count for a result, and whether that leaves out what `source` counts.

    The source must then be kept, which pays only if the result holds most of it anyway.
    """
    ours, theirs = allocations(result), allocations(source)
    shared = sum(size for key, size in ours.items() if key in theirs)
    borrows = source is not None and 2 * shared > sum(theirs.values())
    return sum(ours.values()) - borrows * shared, borrows
