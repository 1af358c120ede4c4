"""Imports that wait until they are first used.

SciPy, pandas and scikit-learn take a second to import, which a prediction must not wait for.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast


class _Lazy:
    """Has the attributes of `make(argument)`, which waits until one is asked for.

    Unlike importlib's `LazyLoader`, it is safe among threads and leaves `sys.modules` alone.
    """

    def __init__(self, make: Callable[[str], Any], argument: str) -> None:
        self._make, self._argument = make, argument

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(self._make(self._argument), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from scipy import sparse, special
else:
    np, pd, sparse, special = (
        _Lazy(import_module, name) for name in ("numpy", "pandas", "scipy.sparse", "scipy.special")
    )


def lazy_pattern(pattern: str) -> re.Pattern[str]:
    """`re.compile` on first use. A large class of characters takes a millisecond."""
    return cast("re.Pattern[str]", _Lazy(re.compile, pattern))


def issparse(X: Any) -> bool:
    """`scipy.sparse.issparse`. Nothing can be sparse before SciPy is imported."""
    return "scipy.sparse" in sys.modules and bool(sparse.issparse(X))


def lazy_exports(package: str, *others: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each given name from its module on first use.

    Any other name is looked for in each of the modules `others` in turn.
    """

    def find(name: str) -> Any:
        homes = [modules[name]] if name in modules else () if name.startswith("_") else others
        for home in homes:
            if name in vars(module := import_module(home, package)):
                setattr(sys.modules[package], name, value := vars(module)[name])
                return value
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
