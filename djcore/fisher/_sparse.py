"""Writes vectors as CSR, with their sparse parts in the basis of a tree."""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Array, ThreadPool
from .._linalg import (
    HuffmanTree,
    RotatedRows,
    SparseMinusRankOne,
    fixed_slices,
    indptr_from_lengths,
)
from ._vectors import Vectors

# "auto" keeps the training rows' features within this, if it can by dropping faint components.
_BUDGET = 128 << 20
_FEWEST_COMPONENTS = 1.5
#: A component below this share of a row's largest changes no entry of the kernel.
EXACT = 1e-16


def trees_for(vectors: Vectors) -> list[HuffmanTree | None]:
    """None is a part that needs no other basis."""
    return [
        HuffmanTree.of(part.mean.mean(axis=0))
        if isinstance(part, SparseMinusRankOne) and part.mean.any()
        else None
        for part in vectors.parts
    ]


class SparseFeatureWriter:
    def __init__(self, vectors: Vectors, trees: list[HuffmanTree | None], pool: ThreadPool) -> None:
        self._vectors, self._pool = vectors, pool
        self._turned = {
            k: (part, RotatedRows(part, tree, pool))
            for k, (part, tree) in enumerate(zip(vectors.parts, trees, strict=True))
            if tree is not None and isinstance(part, SparseMinusRankOne)
        }

    def affordable(self, entry_bytes: int) -> float:
        """The lowest `min_posterior` that keeps to the budget."""
        if not self._turned:
            return EXACT
        pairs = self._turned.values()
        shares = np.concatenate([part.relative_weights().ravel() for part, _ in pairs])
        sizes = np.concatenate([t.lengths.repeat(len(part.mean)) for part, t in pairs])
        most = max(
            _BUDGET / entry_bytes, _FEWEST_COMPONENTS * sum(t.lengths.sum() for _, t in pairs)
        )
        order = np.argsort(-shares)
        over = np.searchsorted(np.cumsum(sizes[order]), most, "right")
        return EXACT if over == len(order) else max(float(shares[order[over]]), EXACT)

    def write(self, least: float, dtype: Any) -> sparse.csr_array:
        vectors, pool = self._vectors, self._pool
        n, width = vectors.shape
        lengths, kept, plain = np.zeros(n, np.int64), {}, {}
        for k, part in enumerate(vectors.parts):
            if k in self._turned:
                part, turned = self._turned[k]
                kept[k] = np.where(part.relative_weights() >= least, part.weight, 0)
                lengths += np.count_nonzero(kept[k], axis=1) * turned.lengths
            elif isinstance(part, SparseMinusRankOne) and not part.mean.any():
                plain[k] = sparse.csr_array(part.matrix.unwrap() * part.weight * part.scale)
                lengths += np.diff(plain[k].indptr)
            else:
                lengths += part.shape[1]
        indptr = indptr_from_lengths(lengths)
        kind = np.int32 if max(indptr[-1], width) < 2**31 else np.int64
        out = indices, values = np.empty(indptr[-1], kind), np.empty(indptr[-1], dtype)
        cursors = indptr[:-1].copy()
        for k, (part, columns) in enumerate(vectors.layout):
            if k in kept:
                step = part.shape[1] // kept[k].shape[1]
                for component in np.flatnonzero(kept[k].any(axis=0)).tolist():
                    first = columns.start + component * step
                    self._turned[k][1].write(component, kept[k][:, component], first, cursors, out)
            elif k in plain:
                counts = np.diff(plain[k].indptr)
                at = (cursors - plain[k].indptr[:-1]).repeat(counts) + np.arange(counts.sum())
                indices[at], values[at] = columns.start + plain[k].indices, plain[k].data
                cursors += counts
            else:
                each = np.arange(part.shape[1])
                for rows in fixed_slices(n, (1 << 20) // len(each)):
                    at = cursors[rows, None] + each
                    indices[at] = columns.start + each
                    values[at] = Vectors([part]).take(rows).dense(pool)
                cursors += len(each)
        return sparse.csr_array((values, indices, indptr.astype(kind)), shape=(n, width))


def normalize(
    values: Array, indptr: Array, power: float | None, unit: bool, pool: ThreadPool
) -> None:
    """In place, on rows laid end to end: a signed power, and then a length of 1."""

    def run(rows: slice) -> None:
        edges = indptr[rows.start : rows.stop + 1]
        own, counts = values[edges[0] : edges[-1]], np.diff(edges)
        if power is not None:
            np.copysign(np.abs(own) ** own.dtype.type(power), own, out=own)
        if unit and len(own):
            filled = counts > 0
            squares = np.add.reduceat(
                np.square(own, dtype=np.float64), edges[:-1][filled] - edges[0]
            )
            own *= (np.where(squares > 0, squares, 1) ** -0.5).repeat(counts[filled])

    n = len(indptr) - 1
    if power is not None or unit:
        pool.map(run, fixed_slices(n, (n << 17) // max(len(values), 1)))
