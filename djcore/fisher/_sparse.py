"""Writes features as CSR. A sparse block minus its mean is sparse in a Huffman tree's basis."""

from typing import Any

import numpy as np
from scipy import sparse

from .._kernels import Array, parallel_map
from .._linalg import (
    HuffmanTree,
    RotatedRows,
    SparseMinusRankOne,
    fixed_slices,
    indptr_from_lengths,
)
from ._vectors import FeatureBlocks

# "auto" keeps the training rows' features within this, if it can by dropping unlikely components.
_MAX_BYTES = 128 << 20
_MIN_MEAN_COMPONENTS = 1.5
#: A component below this share of a row's largest changes no entry of the kernel.
POSTERIOR_EPS = 1e-16


def huffman_trees(features: FeatureBlocks) -> list[HuffmanTree | None]:
    """A tree for each block, or None where the block needs no change of basis."""
    return [
        HuffmanTree.of(block.mean.mean(axis=0))
        if isinstance(block, SparseMinusRankOne) and block.mean.any()
        else None
        for block in features.blocks
    ]


class SparseFeatureWriter:
    def __init__(self, features: FeatureBlocks, trees: list[HuffmanTree | None]) -> None:
        self._features = features
        self._rotated = {
            k: (block, RotatedRows(block, tree))
            for k, (block, tree) in enumerate(zip(features.blocks, trees, strict=True))
            if tree is not None and isinstance(block, SparseMinusRankOne)
        }

    def min_posterior_for_memory(self, entry_bytes: int) -> float:
        """The lowest `min_posterior` that keeps the features within `_MAX_BYTES`."""
        if not self._rotated:
            return POSTERIOR_EPS
        pairs = self._rotated.values()
        posteriors = np.concatenate([block.relative_weights().ravel() for block, _ in pairs])
        sizes = np.concatenate([t.lengths.repeat(len(block.mean)) for block, t in pairs])
        min_entries = _MIN_MEAN_COMPONENTS * sum(t.lengths.sum() for _, t in pairs)
        max_entries = max(_MAX_BYTES / entry_bytes, min_entries)
        order = np.argsort(-posteriors)
        n_kept = np.searchsorted(np.cumsum(sizes[order]), max_entries, "right")
        threshold = float(posteriors[order[n_kept]]) if n_kept < len(order) else 0
        return max(threshold, POSTERIOR_EPS)

    def write(self, min_posterior: float, dtype: Any) -> sparse.csr_array:
        """(n_samples, n_features), without components below `min_posterior` of a row's largest."""
        features = self._features
        n_samples, n_features = features.shape
        lengths, posteriors, unrotated = np.zeros(n_samples, np.int64), {}, {}
        for k, block in enumerate(features.blocks):
            if k in self._rotated:
                block, rotated = self._rotated[k]
                posteriors[k] = np.where(block.relative_weights() >= min_posterior, block.weight, 0)
                lengths += np.count_nonzero(posteriors[k], axis=1) * rotated.lengths
            elif isinstance(block, SparseMinusRankOne) and not block.mean.any():
                unrotated[k] = sparse.csr_array(block.matrix.unwrap() * block.weight * block.scale)
                lengths += np.diff(unrotated[k].indptr)
            else:
                lengths += block.shape[1]
        indptr = indptr_from_lengths(lengths)
        index_dtype = np.int32 if max(indptr[-1], n_features) < 2**31 else np.int64
        out = indices, values = np.empty(indptr[-1], index_dtype), np.empty(indptr[-1], dtype)
        cursors = indptr[:-1].copy()
        for k, (block, columns) in enumerate(features.layout):
            if k in posteriors:
                rotated, step = self._rotated[k][1], block.shape[1] // posteriors[k].shape[1]
                for component in np.flatnonzero(posteriors[k].any(axis=0)).tolist():
                    first = columns.start + component * step
                    rotated.write(component, posteriors[k][:, component], first, cursors, out)
            elif k in unrotated:
                csr = unrotated[k]
                counts = np.diff(csr.indptr)
                positions = (cursors - csr.indptr[:-1]).repeat(counts) + np.arange(csr.nnz)
                indices[positions], values[positions] = columns.start + csr.indices, csr.data
                cursors += counts
            else:
                offsets = np.arange(block.shape[1])
                for rows in fixed_slices(n_samples, (1 << 20) // len(offsets)):
                    positions = cursors[rows, None] + offsets
                    indices[positions] = columns.start + offsets
                    values[positions] = FeatureBlocks([block]).take(rows).dense()
                cursors += len(offsets)
        return sparse.csr_array((values, indices, indptr.astype(index_dtype)), features.shape)


def normalize(values: Array, indptr: Array, power: float | None, unit_norm: bool) -> None:
    """In place, on rows laid end to end: a signed power, and then a length of 1."""

    def run(rows: slice) -> None:
        starts = indptr[rows.start : rows.stop + 1]
        chunk, counts = values[starts[0] : starts[-1]], np.diff(starts)
        if power is not None:
            np.copysign(np.abs(chunk) ** chunk.dtype.type(power), chunk, out=chunk)
        if unit_norm and len(chunk):
            nonempty = counts > 0
            squares = np.add.reduceat(
                np.square(chunk, dtype=np.float64), starts[:-1][nonempty] - starts[0]
            )
            chunk *= (np.where(squares > 0, squares, 1) ** -0.5).repeat(counts[nonempty])

    n_samples = len(indptr) - 1
    if power is not None or unit_norm:
        parallel_map(run, fixed_slices(n_samples, (n_samples << 17) // max(len(values), 1)))
