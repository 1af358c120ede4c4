"""A basis in which "sparse minus rank one" is sparse.

A rotation at each node of a binary tree gathers the dense vector into the root's coordinate. A
row then has an entry for each node above its columns. Rotations keep every inner product.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._kernels import Array, parallel_map, rotation
from .._lazy import sparse
from .sparse_rank_one import SparseMinusRankOne


class HuffmanTree(NamedTuple):
    leaves: Array  # (n,): each column's node
    parents: Array  # (n - 1,): the parent of each pair of sibling nodes

    @classmethod
    def of(cls, frequencies: Array) -> HuffmanTree:
        """Huffman's tree for frequencies (n,), which keeps the common columns near the root."""
        n, order = len(frequencies), np.argsort(frequencies, kind="stable")
        in_order, parents = np.empty(n, np.int64), np.empty(n - 1, np.int64)
        rotation.build_tree(frequencies[order], in_order, parents, np.empty(n))
        leaves = np.empty_like(in_order)
        leaves[order] = in_order
        return cls(leaves, parents)


class RotatedRows:
    """A matrix's rows, ready to be written in a tree's basis."""

    def __init__(self, source: SparseMinusRankOne, tree: HuffmanTree) -> None:
        self._source, self._tree = source, tree
        X = source.matrix
        entries = X.values.copy(), tree.leaves[X.indices], X.indptr
        rows = sparse.csr_array(entries, shape=(X.shape[0], 2 * X.shape[1]))
        rows.sort_indices()
        self._values, self._leaves = rows.data, rows.indices.astype(np.int64, copy=False)
        self._ring_size = 1 << int(np.diff(X.indptr).max() + 1).bit_length()
        self._chunks = X.row_chunks(width=300)
        #: (n_rows,): the number of entries that each row has in any one component.
        self.lengths = np.empty(X.shape[0], np.int64)

        def count(rows: slice) -> None:
            indptr, ring = X.indptr_of(rows), np.empty(self._ring_size, np.int64)
            rotation.count_entries(indptr, self._leaves, tree.parents, ring, self.lengths[rows])

        parallel_map(count, self._chunks)

    def write(
        self, component: int, weight: Array, offset: int, cursors: Array, out: tuple[Array, Array]
    ) -> None:
        """Write a component's columns, from `offset` on, into CSR (indices, values).

        Row i is multiplied by weight[i], and written at cursors[i], which then advances.
        """
        source, (leaves, parents) = self._source, self._tree
        scale, norms = np.empty((2, 2 * len(leaves) - 1))
        scale[leaves] = source.scale[component]
        norms[leaves] = source.scale[component] * source.mean[component]
        rotations = np.empty((len(parents), 2))
        rotation.compute_rotations(parents, norms, rotations)

        def run(rows: slice) -> None:
            entries = source.matrix.indptr_of(rows), self._leaves, self._values
            by_row = weight[rows], source.row_total[rows, component]
            scratch = np.empty(self._ring_size, np.int64), np.empty(self._ring_size)
            basis, start = (parents, scale, norms, rotations), (offset, cursors[rows])
            rotation.rotate_rows(*entries, *basis, *by_row, *scratch, *start, *out)

        parallel_map(run, self._chunks)
