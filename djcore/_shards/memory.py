"""Finds what an object keeps alive, so that shared arrays are counted and stored only once."""

from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

import numpy as np

from .._kernels import Array

# Longer containers, such as documents or a vocabulary, are searched only if they hold arrays.
_MAX_SEARCHED = 1000


def children(value: Any) -> Collection[Any]:
    """A container's items or an object's attributes. Empty for what is treated as one object."""
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        is_searched = len(items) <= _MAX_SEARCHED or isinstance(next(iter(items)), np.ndarray)
        return items if is_searched else ()
    is_pandas = type(value).__module__.partition(".")[0] == "pandas"
    if is_pandas or isinstance(value, np.ndarray | type | ModuleType):
        return ()
    return getattr(value, "__dict__", {}).values()


def reachable(value: Any) -> dict[int, Any]:
    """The value and all its descendants by `children`, by id."""
    found, stack = {}, [value]
    while stack:
        item = stack.pop()
        if id(item) not in found:
            found[id(item)] = item
            stack.extend(children(item))
    return found


def base_array(value: Any) -> Any:
    """The array whose memory a view uses. Anything else is returned as it is."""
    while isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    return value


def allocations(value: Any) -> dict[int, Any]:
    """`reachable`, with each view replaced by its base array."""
    return {id(base): base for base in map(base_array, reachable(value).values())}


def arrays_in(objects: Iterable[Any]) -> list[Array]:
    return [value for value in objects if isinstance(value, np.ndarray)]
