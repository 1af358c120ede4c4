"""Rotates "sparse minus rank one" rows into a basis where they are sparse: a Givens rotation at
each node of a binary tree gathers the rank-one term into the root's coordinate.

Nodes are numbered in the order that Huffman's method takes them: 2j and 2j + 1 are siblings,
their parent is `parents[j]`, which rises with j, and the root is last.
"""

from libc.math cimport fabs, hypot
from libc.stdint cimport int64_t

from djcore._kernels.dispatch cimport index, real


def build_tree(
    const double[::1] weights, int64_t[::1] leaves, int64_t[::1] parents, double[::1] sums
):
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
                parents[pair] = node
                pair += 1
            sums[node // 2] = weight + (sums[node // 2] if node % 2 else 0)


def compute_rotations(const int64_t[::1] parents, double[::1] norms, double[:, ::1] rotations):
    cdef Py_ssize_t j
    cdef double norm
    with nogil:
        for j in range(parents.shape[0]):
            norm = norms[parents[j]] = hypot(norms[2 * j], norms[2 * j + 1])
            rotations[j, 0] = norms[2 * j] / norm if norm else 1
            rotations[j, 1] = norms[2 * j + 1] / norm if norm else 0


cdef struct Traversal:
    # A row's leaves, in order, and a ring buffer of the parents still to visit.
    const int64_t *leaves
    Py_ssize_t leaf, end
    int64_t *queue
    Py_ssize_t head, tail, mask


cdef Traversal traversal(const int64_t[::1] leaves, int64_t[::1] ring) noexcept:
    cdef Traversal w
    w.leaves, w.queue, w.mask = NULL, &ring[0], ring.shape[0] - 1
    if leaves.shape[0]:
        w.leaves = &leaves[0]
    return w


cdef inline int64_t peek(Traversal *w, int64_t root) noexcept nogil:
    cdef int64_t node = w.leaves[w.leaf] if w.leaf < w.end else root
    return min(node, w.queue[w.head & w.mask]) if w.head < w.tail else node


cdef inline bint at_leaf(Traversal *w, int64_t node) noexcept nogil:
    return w.leaf < w.end and w.leaves[w.leaf] == node


def count_entries(
    const int64_t[::1] indptr,
    const int64_t[::1] leaves,
    const int64_t[::1] parents,
    int64_t[::1] ring,
    int64_t[::1] out,
):
    cdef Traversal w = traversal(leaves, ring)
    cdef int64_t node, pair, root = 2 * parents.shape[0]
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
                ring[w.tail & w.mask] = parents[pair]
                w.tail += 1
                node = min(node, parents[pair])
            out[i] = w.tail + 1


def rotate_rows(
    const int64_t[::1] indptr,
    const int64_t[::1] leaves,
    const double[::1] values,
    const int64_t[::1] parents,
    const double[::1] scale,
    const double[::1] norms,
    const double[:, ::1] rotations,
    const double[:] weight,
    const double[:] row_total,
    int64_t[::1] ring,
    double[::1] ring_values,
    int64_t first_column,
    int64_t[::1] cursors,
    index[::1] out_indices,
    real[::1] out_values,
):
    cdef Traversal w = traversal(leaves, ring)
    cdef int64_t node, pair, at, root = 2 * parents.shape[0]
    cdef Py_ssize_t i
    cdef double siblings[2]
    cdef double value, expected, cos, sin
    with nogil:
        for i in range(cursors.shape[0]):
            if weight[i] == 0:
                continue
            w.leaf, w.end, w.head, w.tail = indptr[i], indptr[i + 1], 0, 0
            at = cursors[i]
            while True:
                node = peek(&w, root)
                pair = node // 2
                siblings[0] = siblings[1] = 0
                while node // 2 == pair and (w.leaf < w.end or w.head < w.tail):
                    if at_leaf(&w, node):
                        value = values[w.leaf]
                        expected = row_total[i] * norms[node]
                        value = value * scale[node] if value == value else expected
                        w.leaf += 1
                    else:
                        value = ring_values[w.head & w.mask]
                        w.head += 1
                    siblings[node % 2] = value
                    node = peek(&w, root)
                out_indices[at] = <index>(first_column + pair)
                if 2 * pair == root:
                    break
                cos, sin = rotations[pair, 0], rotations[pair, 1]
                out_values[at] = weight[i] * (sin * siblings[0] - cos * siblings[1])
                at += 1
                ring[w.tail & w.mask] = parents[pair]
                ring_values[w.tail & w.mask] = cos * siblings[0] + sin * siblings[1]
                w.tail += 1
            expected = row_total[i] * norms[root]
            value = siblings[0] - expected
            # For a multinomial this cancels, and a square root would magnify what rounding left.
            out_values[at] = weight[i] * value if fabs(value) > 1e-13 * expected else 0
            cursors[i] = at + 1
