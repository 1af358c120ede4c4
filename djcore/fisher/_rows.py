"""Counts and selects the rows of X, whatever it holds: numbers, strings or sets of rows."""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Array
from .._linalg import checked_csr
from .._shards import refuse_dask


def is_sets(X: Any) -> bool:
    """Whether each item is an array of rows, such as an image's descriptors."""
    if isinstance(X, np.ndarray) and X.dtype != object:
        return X.ndim == 3
    listed = isinstance(X, list | tuple) or (
        len(getattr(X, "shape", ())) == 1 and not sparse.issparse(X)
    )
    return listed and len(X) > 0 and all(isinstance(x, np.ndarray) and x.ndim == 2 for x in X)


def indexable(X: Any) -> Any:
    """X in a form that can be read twice, and a row at a time."""
    refuse_dask(X)
    if sparse.issparse(X):
        return checked_csr(X).unwrap() if X.ndim == 2 and X.dtype.kind != "c" else X
    if hasattr(X, "columns") or hasattr(X, "iloc") or isinstance(X, str | np.ndarray):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    return list(X) if hasattr(X, "__iter__") else np.asarray(X)


def count_rows(X: Any) -> int:
    """n_samples. A string or a scalar is a ValueError."""
    if isinstance(X, str) or getattr(X, "shape", None) == ():
        raise ValueError(f"Expected rows, such as a 2D array or a list of strings; got {X!r:.40}.")
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def take_rows(X: Any, rows: Array) -> Any:
    """A copy of these rows."""
    if isinstance(X, list | tuple):
        return [X[k] for k in rows.tolist()]
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X.take(rows) if hasattr(X, "column_names") else X[rows]
