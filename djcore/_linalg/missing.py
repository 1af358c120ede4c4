"""Which entries of a matrix are missing, as a 0/1 matrix to multiply by."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._kernels import Array, ThreadPool
from .._lazy import issparse, sparse
from .layout import arrange, indptr_from_lengths
from .matrix import Matrix, SparseMatrix

# Gaps in more than this share of the entries are kept as a dense mask.
_DENSE = 0.03
# A dense mask is read this many columns at a time, from a table of sums for each pattern.
_RUN = 8


def split_missing(X: Matrix) -> tuple[Matrix, MissingMask | None]:
    """X with zeros for its NaNs, and where they were."""
    if not X.values.size or not np.isnan(X.values.min()):
        return X, None
    missing = np.isnan(X.values)
    filled = X.with_values(np.where(missing, X.values.dtype.type(0), X.values))
    if not isinstance(X, SparseMatrix):
        return filled, MissingMask(missing)
    entries = (
        np.ones(np.count_nonzero(missing), bool),
        X.indices[missing],
        indptr_from_lengths(missing)[X.indptr],
    )
    return filled, MissingMask(sparse.csr_array(entries, shape=X.shape))


class MissingMask:
    def __init__(self, mask: Any) -> None:
        """`mask` is boolean, as an array or as CSR."""
        self.shape = mask.shape
        count = mask.nnz if issparse(mask) else np.count_nonzero(mask)
        share = count / max(self.shape[0] * self.shape[1], 1)
        if share <= _DENSE:
            mask = sparse.csr_array(mask)
        elif issparse(mask):
            mask = mask.toarray()
        self._mask = mask
        #: Whether the products run over the observed entries, which are then the fewer.
        self._inverted = share > 0.5
        self._by_type: dict[np.dtype, list[Matrix]] = {}

    def entries(self) -> tuple[Array, Array]:
        """The row and the column of each gap."""
        rows, columns = self._mask.nonzero()
        return rows, columns

    def take(self, rows: Array | slice) -> MissingMask:
        return MissingMask(self._mask[rows])

    @cached_property
    def _factors(self) -> list[SparseMatrix]:
        """Matrices whose product is the mask, or its inverse."""
        if issparse(self._mask):
            return [SparseMatrix.of(self._mask)]
        (n_rows, width), n_runs = self.shape, -(-self.shape[1] // _RUN)
        codes = np.zeros((n_rows, n_runs), np.uint8)
        mask = (self._mask ^ self._inverted).view(np.uint8)
        for bit in range(min(_RUN, width)):
            columns = mask[:, bit::_RUN]
            codes[:, : columns.shape[1]] += columns * np.uint8(1 << bit)
        present = codes != 0
        patterns = (codes + (np.arange(n_runs, dtype=np.int32) << _RUN))[present]
        used = np.bincount(patterns, minlength=1) > 0
        used[0] = True  # The empty pattern keeps the table from having no rows.
        kept = np.flatnonzero(used)
        which, bits = np.nonzero(kept[:, None] >> np.arange(_RUN) & 1)
        choose = SparseMatrix(
            indptr_from_lengths(present.sum(axis=1)),
            (np.cumsum(used, dtype=np.int32) - 1).take(patterns),
            np.ones(len(patterns), bool),
            (n_rows, len(kept)),
        )
        spell = SparseMatrix(
            indptr_from_lengths(np.bincount(which, minlength=len(kept))),
            (kept[which] >> _RUN) * _RUN + bits,
            np.ones(len(bits), bool),
            (len(kept), width),
        )
        return [choose, spell]

    def _matrices(self, dtype: np.dtype) -> list[Matrix]:
        if dtype not in self._by_type:
            self._by_type[dtype] = [m.with_values(m.values.astype(dtype)) for m in self._factors]
        return self._by_type[dtype]

    def arrange(self, dtype: np.dtype, pool: ThreadPool) -> None:
        """Get ready for the many products of a fit."""
        self._by_type[dtype] = [arrange(m, pool, merge=False)[0] for m in self._matrices(dtype)]

    def product(self, block: Array, pool: ThreadPool, *, observed: bool = False) -> Array:
        """For each row, the sum of the block's rows at its missing, or observed, columns."""
        result = block
        for matrix in reversed(self._matrices(block.dtype)):
            result = matrix.product(result, pool)
        return self._complement(block, result) if observed != self._inverted else result

    def transposed_product(
        self, block: Array, pool: ThreadPool, *, observed: bool = False
    ) -> Array:
        """For each column, the sum of the block's rows where it is missing, or observed."""
        result = block
        for matrix in self._matrices(block.dtype):
            result = matrix.transposed_product(result, pool)
        return self._complement(block, result) if observed != self._inverted else result

    @staticmethod
    def _complement(block: Array, part: Array) -> Array:
        total = block.sum(axis=0, dtype=np.float64).astype(block.dtype)
        return np.subtract(total, part, out=part)
