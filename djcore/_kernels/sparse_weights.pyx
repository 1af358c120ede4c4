"""Products of CSR rows with weights that are stored only at some (feature, output) pairs.

Feature v has the row `dense[dense_row[v]]` if that is 0 or more, and otherwise the entries from
`offsets[v]` to `offsets[v + 1]` of `outputs` and `sparse`. `indptr` may be a slice.
"""

from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport index, primitives, real
from djcore._kernels.utf8 cimport prefetch

cdef enum:
    # Dense rows of floats are added this many at a time, with the sums in registers.
    BATCH = 32
    # More than the start of a row is left to the processor's own prefetching.
    PREFETCHED = 128


cdef void add_row(
    const index *indices,
    const real *values,
    Py_ssize_t n,
    const Pattern *pattern,
    const weight *dense,
    const weight *sparse,
    real *scores,
) noexcept nogil:
    cdef Py_ssize_t e, k, v, width = pattern.width
    cdef const int32_t *dense_row = pattern.dense_row
    cdef const int32_t *outputs = pattern.outputs
    cdef const int64_t *offsets = pattern.offsets
    cdef const weight *row
    cdef const float *rows[BATCH]
    cdef real factors[BATCH]
    cdef Py_ssize_t n_rows = 0
    cdef real x
    for e in range(n):
        v, x = indices[e], values[e]
        if dense_row[v] < 0:
            for k in range(offsets[v], offsets[v + 1]):
                scores[outputs[k]] += x * <real>sparse[k]
            continue
        row = dense + dense_row[v] * width
        if weight is float:
            for k in range(0, min(width, PREFETCHED), 16):
                prefetch(row + k)
            rows[n_rows], factors[n_rows] = row, x
            n_rows += 1
            if n_rows == BATCH:
                primitives(sizeof(real)).add_float_rows(rows, factors, n_rows, width, scores)
                n_rows = 0
        else:
            for k in range(width):
                scores[k] += x * <real>row[k]
    if n_rows:
        primitives(sizeof(real)).add_float_rows(rows, factors, n_rows, width, scores)


def product(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const int32_t[::1] dense_row,
    const int64_t[::1] offsets,
    const int32_t[::1] outputs,
    const weight[:, ::1] dense,
    const weight[::1] sparse,
    real[:, ::1] out,
):
    cdef Py_ssize_t i, e, n
    cdef Pattern pattern = Pattern(out.shape[1], &dense_row[0], &offsets[0], NULL)
    cdef const weight *rows = &dense[0, 0] if dense.shape[0] else NULL
    cdef const weight *entries = NULL
    if sparse.shape[0]:
        pattern.outputs, entries = &outputs[0], &sparse[0]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            e, n = indptr[i] - indptr[0], indptr[i + 1] - indptr[i]
            if n:
                add_row(&indices[e], &values[e], n, &pattern, rows, entries, &out[i, 0])


def transposed_product(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const int32_t[::1] dense_row,
    const int64_t[::1] offsets,
    const int32_t[::1] outputs,
    const real[:, ::1] R,
    real[:, ::1] dense,
    real[::1] sparse,
):
    cdef Py_ssize_t i, e, k, v, width = R.shape[1]
    cdef real x
    cdef const real *residuals
    cdef real *row
    with nogil:
        for i in range(indptr.shape[0] - 1):
            residuals = &R[i, 0]
            for e in range(indptr[i] - indptr[0], indptr[i + 1] - indptr[0]):
                v, x = indices[e], values[e]
                if dense_row[v] >= 0:
                    row = &dense[dense_row[v], 0]
                    for k in range(width):
                        row[k] += x * residuals[k]
                else:
                    for k in range(offsets[v], offsets[v + 1]):
                        sparse[k] += x * residuals[outputs[k]]


def look_up(
    const int64_t[::1] features,
    const int64_t[::1] wanted,
    const int32_t[::1] dense_row,
    const int64_t[::1] offsets,
    const int32_t[::1] outputs,
    Py_ssize_t n_dense,
    Py_ssize_t width,
    int64_t[::1] out,
):
    cdef Py_ssize_t e, v, low, high, middle
    with nogil:
        for e in range(features.shape[0]):
            v = features[e]
            if dense_row[v] >= 0:
                out[e] = dense_row[v] * width + wanted[e]
                continue
            low, high = offsets[v], offsets[v + 1]
            while low < high:
                middle = (low + high) // 2
                if outputs[middle] < wanted[e]:
                    low = middle + 1
                else:
                    high = middle
            out[e] = n_dense + low if low < offsets[v + 1] and outputs[low] == wanted[e] else -1
