"""Turns sparse rows into the basis of a binary tree. `tree.py` explains why.

Nodes are numbered in the order that Huffman's method takes them: 2j and 2j + 1 are siblings,
their parent is `up[j]`, which rises with j, and the root is last.
"""

from libc.math cimport fabs, hypot
from libc.stdint cimport int64_t

from djcore._kernels.dispatch cimport index, real


def build(const double[::1] weights, int64_t[::1] leaves, int64_t[::1] up, double[::1] sums):
    """Number the leaves, whose `weights` must rise, and the parents. `sums` is scratch."""
    cdef Py_ssize_t node, leaf = 0, pair = 0, n = weights.shape[0]
    cdef double weight
    with nogil:
        for node in range(2 * n - 1):
            if leaf < n and (pair == node // 2 or weights[leaf] <= sums[pair]):
                weight = weights[leaf]
                leaves[leaf] = node
                leaf += 1
            else:
                weight = sums[pair]
                up[pair] = node
                pair += 1
            sums[node // 2] = weight + (sums[node // 2] if node % 2 else 0)


def angles(const int64_t[::1] up, double[::1] lengths, double[:, ::1] turns):
    """Fill in the parents' lengths from the leaves', and each pair's cosine and sine."""
    cdef Py_ssize_t j
    cdef double length
    with nogil:
        for j in range(up.shape[0]):
            length = lengths[up[j]] = hypot(lengths[2 * j], lengths[2 * j + 1])
            turns[j, 0] = lengths[2 * j] / length if length else 1
            turns[j, 1] = lengths[2 * j + 1] / length if length else 0


cdef struct Walk:
    # A row's leaves, in order, and a ring of the parents that wait for their turn.
    const int64_t *leaves
    Py_ssize_t leaf, end
    int64_t *waiting
    Py_ssize_t head, tail, mask


cdef Walk walk(const int64_t[::1] leaves, int64_t[::1] ring) noexcept:
    cdef Walk w
    w.leaves, w.waiting, w.mask = NULL, &ring[0], ring.shape[0] - 1
    if leaves.shape[0]:
        w.leaves = &leaves[0]
    return w


cdef inline int64_t peek(Walk *w, int64_t root) noexcept nogil:
    cdef int64_t node = w.leaves[w.leaf] if w.leaf < w.end else root
    return min(node, w.waiting[w.head & w.mask]) if w.head < w.tail else node


cdef inline bint at_leaf(Walk *w, int64_t node) noexcept nogil:
    return w.leaf < w.end and w.leaves[w.leaf] == node


def count(
    const int64_t[::1] indptr,
    const int64_t[::1] leaves,
    const int64_t[::1] up,
    int64_t[::1] ring,
    int64_t[::1] out,
):
    """The entries of each turned row. `ring` has 2^k places, more than a row has leaves."""
    cdef Walk w = walk(leaves, ring)
    cdef int64_t node, pair, root = 2 * up.shape[0]
    cdef Py_ssize_t i
    with nogil:
        for i in range(out.shape[0]):
            w.leaf, w.end, w.head, w.tail = indptr[i], indptr[i + 1], 0, 0
            node = peek(&w, root)
            while node < root:
                pair = node // 2
                while node // 2 == pair:
                    if at_leaf(&w, node):
                        w.leaf += 1
                    else:
                        w.head += 1
                    node = peek(&w, root)
                ring[w.tail & w.mask] = up[pair]
                w.tail += 1
                node = min(node, up[pair])
            out[i] = w.tail + 1


def turn(
    const int64_t[::1] indptr,
    const int64_t[::1] leaves,
    const double[::1] values,
    const int64_t[::1] up,
    const double[::1] scale,
    const double[::1] lengths,
    const double[:, ::1] turns,
    const double[:] weight,
    const double[:] exposure,
    int64_t[::1] ring,
    double[::1] carried,
    int64_t first_column,
    int64_t[::1] cursors,
    index[::1] out_indices,
    real[::1] out_values,
):
    """Write `weight * (values * scale - exposure * lengths)`, turned, at each row's cursor.

    A NaN stands for a difference of zero. Rows of weight zero are skipped.
    """
    cdef Walk w = walk(leaves, ring)
    cdef int64_t node, pair, at, root = 2 * up.shape[0]
    cdef Py_ssize_t i
    cdef double both[2]
    cdef double value, expected
    with nogil:
        for i in range(cursors.shape[0]):
            if weight[i] == 0:
                continue
            w.leaf, w.end, w.head, w.tail = indptr[i], indptr[i + 1], 0, 0
            at = cursors[i]
            while True:
                node = peek(&w, root)
                pair = node // 2
                both[0] = both[1] = 0
                while node // 2 == pair and (w.leaf < w.end or w.head < w.tail):
                    if at_leaf(&w, node):
                        value = values[w.leaf]
                        expected = exposure[i] * lengths[node]
                        value = value * scale[node] if value == value else expected
                        w.leaf += 1
                    else:
                        value = carried[w.head & w.mask]
                        w.head += 1
                    both[node % 2] = value
                    node = peek(&w, root)
                out_indices[at] = <index>(first_column + pair)
                if 2 * pair == root:
                    break
                out_values[at] = weight[i] * (turns[pair, 1] * both[0] - turns[pair, 0] * both[1])
                at += 1
                ring[w.tail & w.mask] = up[pair]
                carried[w.tail & w.mask] = turns[pair, 0] * both[0] + turns[pair, 1] * both[1]
                w.tail += 1
            expected = exposure[i] * lengths[root]
            value = both[0] - expected
            # For a multinomial this cancels, and a square root would magnify what rounding left.
            out_values[at] = weight[i] * value if fabs(value) > 1e-13 * expected else 0
            cursors[i] = at + 1
