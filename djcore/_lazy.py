"""Imports that wait until they are first used.

SciPy, pandas and scikit-learn take a second to import, which a prediction must not wait for.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any


class _LazyModule:
    """Unlike importlib's `LazyLoader`, it is safe among threads and leaves `sys.modules` alone."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from scipy import sparse, special
else:
    np, pd, sparse, special = map(_LazyModule, ("numpy", "pandas", "scipy.sparse", "scipy.special"))


def issparse(X: Any) -> bool:
    """`scipy.sparse.issparse`. Nothing can be sparse before SciPy is imported."""
    return "scipy.sparse" in sys.modules and bool(sparse.issparse(X))


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each given name from its module on first use."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(modules[name], package), name)
        setattr(sys.modules[package], name, value)
        return value

    return find
