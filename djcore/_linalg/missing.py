"""Which entries of a matrix are missing, as a 0/1 matrix to multiply by."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._kernels import Array
from .._lazy import issparse, sparse
from .layout import arrange, indptr_from_lengths
from .matrix import Matrix, SparseMatrix

# If more than this fraction of the entries is missing, the mask is dense.
_MAX_SPARSE_FRACTION = 0.03
# A dense mask is read this many columns at a time, from a table with a sum for each bit pattern.
_PATTERN_BITS = 8


def split_missing(X: Matrix) -> tuple[Matrix, MissingMask | None]:
    """X with zeros for its NaNs, and where they were, or None if it has none."""
    if not X.values.size or not np.isnan(X.values.min()):
        return X, None
    missing = np.isnan(X.values)
    filled = X.with_values(np.where(missing, X.values.dtype.type(0), X.values))
    if not isinstance(X, SparseMatrix):
        return filled, MissingMask(missing)
    indices, indptr = X.indices[missing], indptr_from_lengths(missing)[X.indptr]
    entries = np.ones(len(indices), bool), indices, indptr
    return filled, MissingMask(sparse.csr_array(entries, shape=X.shape))


class MissingMask:
    """M, (n_rows, n_columns), which is 1 where X is missing. `mask` is a boolean array or CSR."""

    def __init__(self, mask: Any) -> None:
        self.shape = mask.shape
        count = mask.nnz if issparse(mask) else np.count_nonzero(mask)
        fraction = count / max(self.shape[0] * self.shape[1], 1)
        if fraction <= _MAX_SPARSE_FRACTION:
            mask = sparse.csr_array(mask)
        elif issparse(mask):
            mask = mask.toarray()
        self._mask = mask
        #: Whether the products run over the observed entries, which are then the fewer.
        self._inverted = fraction > 0.5
        self._by_dtype: dict[np.dtype, list[Matrix]] = {}

    def entries(self) -> tuple[Array, Array]:
        """The row and the column of each missing entry, (n_missing,) each."""
        return tuple(self._mask.nonzero())

    def take(self, rows: Array | slice) -> MissingMask:
        return MissingMask(self._mask[rows])

    @cached_property
    def _factors(self) -> list[SparseMatrix]:
        """Matrices whose product is M, or 1 - M if inverted."""
        if issparse(self._mask):
            return [SparseMatrix.of(self._mask)]
        (n_rows, width), n_codes = self.shape, -(-self.shape[1] // _PATTERN_BITS)
        codes = np.zeros((n_rows, n_codes), np.uint8)
        mask = (self._mask ^ self._inverted).view(np.uint8)
        for bit in range(min(_PATTERN_BITS, width)):
            columns = mask[:, bit::_PATTERN_BITS]
            codes[:, : columns.shape[1]] += columns * np.uint8(1 << bit)
        present = codes != 0
        patterns = (codes + (np.arange(n_codes, dtype=np.int32) << _PATTERN_BITS))[present]
        used = np.bincount(patterns, minlength=1) > 0
        used[0] = True  # The empty pattern keeps the table from having no rows.
        kept = np.flatnonzero(used)
        pattern_of_bit, bits = np.nonzero(kept[:, None] >> np.arange(_PATTERN_BITS) & 1)
        rows_to_patterns = SparseMatrix(
            indptr_from_lengths(present.sum(axis=1)),
            (np.cumsum(used, dtype=np.int32) - 1).take(patterns),
            np.ones(len(patterns), bool),
            (n_rows, len(kept)),
        )
        patterns_to_columns = SparseMatrix(
            indptr_from_lengths(np.bincount(pattern_of_bit, minlength=len(kept))),
            (kept[pattern_of_bit] >> _PATTERN_BITS) * _PATTERN_BITS + bits,
            np.ones(len(bits), bool),
            (len(kept), width),
        )
        return [rows_to_patterns, patterns_to_columns]

    def _matrices(self, dtype: np.dtype) -> list[Matrix]:
        if dtype not in self._by_dtype:
            self._by_dtype[dtype] = [m.with_values(m.values.astype(dtype)) for m in self._factors]
        return self._by_dtype[dtype]

    def arrange(self, dtype: np.dtype) -> None:
        """Lay the mask out for the many products of a fit."""
        self._by_dtype[dtype] = [arrange(m, merge=False)[0] for m in self._matrices(dtype)]

    def product(self, B: Array, *, observed: bool = False) -> Array:
        """M @ B (n_columns, k), (n_rows, k); with `observed`, (1 - M) @ B."""
        result = B
        for matrix in reversed(self._matrices(B.dtype)):
            result = matrix.product(result)
        return self._complement(B, result) if observed != self._inverted else result

    def transposed_product(self, B: Array, *, observed: bool = False) -> Array:
        """M.T @ B (n_rows, k), (n_columns, k); with `observed`, (1 - M).T @ B."""
        result = B
        for matrix in self._matrices(B.dtype):
            result = matrix.transposed_product(result)
        return self._complement(B, result) if observed != self._inverted else result

    @staticmethod
    def _complement(B: Array, part: Array) -> Array:
        total = B.sum(axis=0, dtype=np.float64).astype(B.dtype)
        return np.subtract(total, part, out=part)
