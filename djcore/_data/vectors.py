"""Columns whose cells hold vectors: lists, arrays or Arrow tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import pd
from .cells import is_vector
from .dataset import Dataset

# Squares of the values must stay within single precision.
_MAX_VALUE = 1e15


def stacked_vectors(dataset: Dataset, position: int, cells: Sequence[Any], width: int) -> Array:
    """A column's cells as float32 (n_samples, width), with a row of NaN for a missing one."""
    out = np.full((len(cells), width), np.nan, np.float32)
    for row, cell in enumerate(cells):
        if cell is None or (not is_vector(cell) and pd.isna(cell) is True):
            continue
        try:
            vector = np.ravel(np.asarray(cell, np.float64)) if is_vector(cell) else None
        except (TypeError, ValueError):
            vector = None
        if vector is None:
            problem = "Expected a vector of numbers (for texts, give Embedding an encoder)"
            raise dataset.error(problem, row, position, cell)
        if len(vector) == width:
            out[row] = vector.clip(-2 * _MAX_VALUE, 2 * _MAX_VALUE)
        elif len(vector):
            problem = f"Expected a vector of {width} numbers, not of {len(vector)}"
            raise dataset.error(problem, row, position, vector[:5].tolist())
    return out


def check_vectors(dataset: Dataset, X: Array, positions: Array) -> None:
    """Each row of X must be whole or wholly missing. `positions` has the column of each of X's."""
    if not X.size or max(X.max(), -X.min()) <= _MAX_VALUE:
        return
    missing = np.isnan(X)
    problems = {
        f"A vector has a value beyond the limit of {_MAX_VALUE:g}": abs(X) > _MAX_VALUE,
        "A vector may be missing only as a whole": missing & ~missing.all(axis=1, keepdims=True),
    }
    for problem, bad in problems.items():
        if bad.any():
            row, column = np.unravel_index(bad.argmax(), bad.shape)
            raise dataset.error(problem, int(row), int(positions[column]), X[row, column])
