"""From expected counts to gradients, for distributions laid end to end."""

from libc.stdint cimport int64_t


def center(
    double[:, ::1] counts, const double[::1] p, const int64_t[::1] edges, const double[::1] scale
):
    """Each count becomes scale * (count - p * its distribution's total)."""
    cdef Py_ssize_t i, g, j
    cdef double total
    with nogil:
        for i in range(counts.shape[0]):
            for g in range(edges.shape[0] - 1):
                total = 0
                for j in range(edges[g], edges[g + 1]):
                    total += counts[i, j]
                for j in range(edges[g], edges[g + 1]):
                    counts[i, j] = scale[j] * (counts[i, j] - total * p[j])
