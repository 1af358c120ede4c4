"""The caller's X, whatever its type, as checked columns for the sources to read."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from .._kernels.arrays import Array
from .._kernels.checks import checked_csr, float_type
from .._kernels.matrix import DenseMatrix, Matrix
from .._kernels.threads import Team

# Training squares and sums the values, which must not overflow.
_LARGEST_FLOAT32 = 1e12
_LARGEST = 1e100
_MOST_COLUMNS = 2**31 - 2


class Dataset:
    def __init__(self, matrix: Matrix, names: Array | None) -> None:
        self._matrix = matrix
        self.names = names
        self.n_rows, self.n_columns = matrix.shape

    def take_rows(self, rows: Array) -> Dataset:
        return Dataset(self._matrix.take(rows=rows), self.names)

    def take_columns(self, positions: Array) -> Dataset:
        names = None if self.names is None else self.names[positions]
        return Dataset(self._matrix.take(columns=positions), names)

    def label(self, position: int) -> str:
        return f"column {position if self.names is None else self.names[position]!r}"

    def numbers(self, positions: Array | None, user: str, *, signed: bool = True) -> Matrix:
        """These columns, or all, as finite floats. `user` is named in errors."""
        X = self._matrix if positions is None else self._matrix.take(columns=positions)
        if not X.values.size:
            return X

        def refuse(bad: Array, problem: str) -> ValueError:
            at = int(np.argmax(bad))
            row, column = X.locate(at)
            where = self.label(column if positions is None else int(positions[column]))
            return ValueError(f"{problem}: {where} holds {X.values.flat[at]:g} in row {row}.")

        low, high = float(X.values.min()), float(X.values.max())
        if np.isnan(low):
            raise refuse(np.isnan(X.values), f"X contains NaN, which {user} does not accept")
        if np.isinf(largest := max(high, -low)):
            raise refuse(np.isinf(X.values), "X contains infinity")
        if largest > _LARGEST:
            raise refuse(abs(X.values) > _LARGEST, f"X has values beyond the limit of {_LARGEST:g}")
        if low < 0 and not signed:
            raise refuse(X.values < 0, f"Negative values in data passed to {user}")
        if largest > _LARGEST_FLOAT32:
            return X.with_values(X.values.astype(np.float64, copy=False))
        return X


def _names(X: Any) -> Array | None:
    columns = list(getattr(X, "columns", ()))
    named = columns and all(isinstance(name, str) for name in columns)
    return np.array(columns, dtype=object) if named else None


def _check_sparse(X: Any) -> None:
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input, got a sparse array of shape {X.shape}.")
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if not min(X.shape):
        what = "feature" if X.shape[0] else "sample"
        raise ValueError(f"X has 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required.")
    if X.shape[1] > _MOST_COLUMNS:
        raise ValueError(f"X has {X.shape[1]} columns; the limit is {_MOST_COLUMNS}.")


def as_dataset(X: Any, team: Team) -> Dataset:
    names = _names(X)
    if not sparse.issparse(X):
        X = check_array(X, accept_sparse=True, ensure_all_finite=False, input_name="X")
    if sparse.issparse(X):
        _check_sparse(X)
        return Dataset(checked_csr(X, team), names)
    return Dataset(DenseMatrix(np.require(X, float_type(X.dtype), ["A", "E"])), names)
