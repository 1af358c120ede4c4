"""A basis in which "sparse minus rank one" is sparse.

A rotation at each node of a binary tree gathers the dense vector into the root's coordinate. A
row then has an entry for each node above its columns. Rotations keep every inner product.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernels import Array, ThreadPool, rotation
from .._lazy import sparse
from .sparse_rank_one import SparseMinusRankOne


class HuffmanTree(NamedTuple):
    #: Each column's node.
    leaves: Array
    up: Array

    @classmethod
    def of(cls, frequencies: Array) -> HuffmanTree:
        """Huffman's tree, which keeps the common columns near the root."""
        n, order = len(frequencies), np.argsort(frequencies, kind="stable")
        in_order, up = np.empty(n, np.int64), np.empty(n - 1, np.int64)
        rotation.build_tree(frequencies[order], in_order, up, np.empty(n))
        leaves = np.empty_like(in_order)
        leaves[order] = in_order
        return cls(leaves, up)


class RotatedRows:
    """A part's rows, ready to be written in a tree's basis."""

    def __init__(self, part: SparseMinusRankOne, tree: HuffmanTree, pool: ThreadPool) -> None:
        self._part, self._tree, self._pool = part, tree, pool
        X = part.matrix
        entries = X.values.copy(), tree.leaves[X.indices], X.indptr
        rows = sparse.csr_array(entries, shape=(X.shape[0], 2 * X.shape[1]))
        rows.sort_indices()
        self._values, self._leaves = rows.data, rows.indices.astype(np.int64, copy=False)
        self._ring = 1 << int(np.diff(X.indptr).max() + 1).bit_length()
        self._pieces = X.pieces(width=300)
        #: The entries of each row in any one component.
        self.lengths = np.empty(X.shape[0], np.int64)

        def count(rows: slice) -> None:
            ring = np.empty(self._ring, np.int64)
            rotation.count_entries(
                self._indptr(rows), self._leaves, tree.up, ring, self.lengths[rows]
            )

        pool.map(count, self._pieces)

    def _indptr(self, rows: slice) -> Array:
        return self._part.matrix.indptr[rows.start : rows.stop + 1]

    def write(
        self, component: int, weight: Array, first: int, cursors: Array, out: tuple[Array, Array]
    ) -> None:
        """Write a component's columns, from `first` on, into CSR indices and values."""
        part, (leaves, up) = self._part, self._tree
        scale, lengths = np.empty((2, 2 * len(leaves) - 1))
        scale[leaves] = part.scale[component]
        lengths[leaves] = part.scale[component] * part.mean[component]
        turns = np.empty((len(up), 2))
        rotation.compute_rotations(up, lengths, turns)

        def run(rows: slice) -> None:
            entries = self._indptr(rows), self._leaves, self._values
            by_row = weight[rows], part.row_total[rows, component]
            scratch = np.empty(self._ring, np.int64), np.empty(self._ring)
            rotation.rotate_rows(
                *entries, up, scale, lengths, turns, *by_row, *scratch, first, cursors[rows], *out
            )

        self._pool.map(run, self._pieces)
