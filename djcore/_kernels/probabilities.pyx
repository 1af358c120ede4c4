"""The softmax in one call: the several that NumPy needs take longer than scoring a text."""

import numpy as np

from libc.stdint cimport int64_t
from libc.stdlib cimport free

from djcore._kernels.dispatch cimport primitives
from djcore._kernels.utf8 cimport Buffer, reserve

# Rows are taken about this many scores at a time, which stay in the L1 cache.
cdef Py_ssize_t BLOCK = 1024
cdef object empty = np.empty


cdef void softmax_block(
    const double *scores,
    const int64_t *columns,
    Py_ssize_t n,
    Py_ssize_t width,
    Py_ssize_t n_out,
    double *work,
    double *out,
) noexcept nogil:
    cdef double *terms = work + n * width
    cdef double *totals = terms + n * width
    cdef double x
    cdef Py_ssize_t i, k
    # Subtracting the maximum first is exact, however large the scores are.
    for i in range(n):
        x = scores[i * width]
        for k in range(i * width, (i + 1) * width):
            x = max(x, scores[k])
        for k in range(i * width, (i + 1) * width):
            work[k] = scores[k] - x
    primitives(sizeof(double)).exp(work, n * width, terms)
    for i in range(n):
        x = 0
        for k in range(i * width, (i + 1) * width):
            x += terms[k]
        totals[n + i] = x
    primitives(sizeof(double)).log(totals + n, n, totals)
    for i in range(n):
        for k in range(n_out):
            x = work[i * width + (columns[i * n_out + k] if columns else k)]
            terms[i * n_out + k] = x - totals[i]
    primitives(sizeof(double)).exp(terms, n * n_out, out)


def softmax(const double[:, ::1] scores, const int64_t[:, ::1] columns):
    cdef Py_ssize_t i = 0, n = scores.shape[0], width = scores.shape[1]
    cdef Py_ssize_t step = min(max(BLOCK // width, 1), n)
    cdef Py_ssize_t n_out = width if columns is None else columns.shape[1]
    cdef Buffer work = Buffer(NULL, 0)
    cdef const int64_t *wanted = NULL
    cdef double[:, ::1] out
    out = result = empty((n, n_out))
    reserve(&work, 16 * step * (width + 1))
    with nogil:
        while i < n:
            if columns is not None:
                wanted = &columns[i, 0]
            softmax_block(
                &scores[i, 0], wanted, min(step, n - i), width, n_out, <double *>work.data,
                &out[i, 0],
            )
            i += step
    free(work.data)
    return result
