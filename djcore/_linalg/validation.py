"""Checks a caller's sparse matrix before it reaches code that trusts its indices.

SciPy's own conversions trust them too, so each format is checked as it comes. The matrix's
flags are never trusted, and its arrays never written.
"""

from typing import Any, TypeVar

import numpy as np

from .._kernels import Array, csr_structure, parallel_map
from .._lazy import sparse
from .matrix import Matrix, SparseMatrix

M = TypeVar("M", bound=Matrix)


def float_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """The precision to compute in."""
    return np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64


def _contiguous(array: Array, dtype: Any) -> Array:
    return np.require(np.asarray(array), dtype, ["C", "A"])


def _index_array(array: Any, name: str) -> Array:
    array = np.asarray(array)
    if array.ndim != 1 or array.dtype.kind not in "iu":
        raise ValueError(f"X is corrupt: its {name} must be a flat array of integers.")
    return _contiguous(array, np.int32 if array.dtype == np.int32 else np.int64)


def _out_of_range(indices: Array, limit: int) -> ValueError:
    bad = indices[(indices < 0) | (indices >= limit)][0]
    return ValueError(f"X is corrupt: the index {bad} is out of range (0 to {limit - 1}).")


def _check_compressed(X: Any, shape: tuple[int, int]) -> tuple[SparseMatrix, bool]:
    """Check CSR-like arrays, and tell whether each row's indices strictly increase."""
    indptr = _index_array(X.indptr, "indptr").astype(np.int64)
    indices = _index_array(X.indices, "indices")
    if len(indptr) != shape[0] + 1:
        raise ValueError(f"X is corrupt: its indptr has {len(indptr)} entries, not {shape[0] + 1}.")
    if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise ValueError("X is corrupt: its indptr must start at 0 and never fall.")
    end = indptr[-1]
    if len(indices) != len(X.data) or end > len(indices):
        raise ValueError(
            f"X is corrupt: its indptr ends at {end}, with {len(indices)} indices "
            f"and {len(X.data)} values."
        )
    matrix = SparseMatrix(indptr, indices[:end], np.asarray(X.data)[:end], shape)
    indptrs = [matrix.indptr_of(rows) for rows in matrix.row_chunks()]
    found = parallel_map(lambda part: csr_structure.check_indices(part, indices, shape[1]), indptrs)
    if not all(in_range for in_range, _ in found):
        raise _out_of_range(matrix.indices, shape[1])
    return matrix, all(increasing for _, increasing in found)


def _has_duplicates(X: SparseMatrix) -> bool:
    def check(rows: slice) -> bool:
        seen = np.zeros(X.shape[1], np.uint8)
        return csr_structure.has_duplicates(X.indptr_of(rows), X.indices, seen)

    # Each chunk allocates a byte for every column.
    chunks = X.row_chunks() if X.values.size > X.shape[1] else [slice(0, X.shape[0])]
    return any(parallel_map(check, chunks))


def _summable(values: Array) -> Array:
    """Duplicates add as floats, since small integers would wrap; True stays True."""
    return _contiguous(values, bool if values.dtype == bool else float_type(values.dtype))


def _to_csr(X: Any) -> Any:
    if X.format == "csc":
        transposed, _ = _check_compressed(X, X.shape[::-1])
        return transposed.with_values(_summable(transposed.values)).unwrap().T.tocsr()
    if X.format == "bsr":
        _check_compressed(X, (X.shape[0] // X.blocksize[0], X.shape[1] // X.blocksize[1]))
    if X.format != "coo":
        return X.tocsr()
    coordinates = _index_array(X.row, "row indices"), _index_array(X.col, "column indices")
    for indices, limit in zip(coordinates, X.shape, strict=True):
        if len(indices) != len(X.data):
            raise ValueError(f"X is corrupt: {len(indices)} indices for {len(X.data)} values.")
        if len(indices) and (indices.min() < 0 or indices.max() >= limit):
            raise _out_of_range(indices, limit)
    return sparse.coo_array((_summable(X.data), coordinates), shape=X.shape).tocsr()


def as_float(X: M) -> M:
    """X with aligned values of its `float_type`; X itself if it has them."""
    values, dtype = X.values, float_type(X.values.dtype)
    requirements: Any = ["A", "E"] if values.ndim == 2 else ["A", "E", "C"]
    converted = np.require(values, dtype, requirements)
    return X if converted is values else X.with_values(converted)


def checked_csr(X: Any) -> SparseMatrix:
    """Any SciPy matrix as floating-point CSR without duplicates. It is copied only if need be."""
    return as_float(checked_csr_any_dtype(X))


def checked_csr_any_dtype(X: Any) -> SparseMatrix:
    """As `checked_csr`, but the values keep their dtype, so each shard can convert its rows."""
    if X.format != "csr":
        X = _to_csr(X)
    matrix, increasing = _check_compressed(X, X.shape)
    if matrix.values.ndim != 1:
        raise ValueError("X is corrupt: its data must be a flat array.")
    if not increasing and _has_duplicates(matrix):
        copy = matrix.with_values(_summable(matrix.values)).unwrap().copy()
        copy.sum_duplicates()
        matrix = SparseMatrix.of(copy)
    return matrix
