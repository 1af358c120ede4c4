"""Sums of a CSR matrix, with no converted copy of its values.

`indptr` may be any run of its rows.
"""

from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport index, real


def of_rows(const int64_t[::1] indptr, const real[::1] values, bint squared, double[::1] out):
    cdef Py_ssize_t i, k, j, end
    cdef double x
    cdef double sums[4]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            k, end = indptr[i], indptr[i + 1]
            # Four sums hide the adder's latency.
            sums[0] = sums[1] = sums[2] = sums[3] = 0
            while k + 4 <= end:
                for j in range(4):
                    x = values[k + j]
                    sums[j] += x * x if squared else x
                k += 4
            x = (sums[0] + sums[1]) + (sums[2] + sums[3])
            for j in range(k, end):
                x += <double>values[j] * values[j] if squared else values[j]
            out[i] = x


def of_columns(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const double[::1] weights,
    bint squared,
    double[::1] out,
):
    """Add the weighted rows to `out`."""
    cdef Py_ssize_t i, k, j, end
    cdef double x, weight
    cdef index at[8]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            weight, k, end = weights[i], indptr[i], indptr[i + 1]
            # In batches, for the reason given in body/sparse.h.
            while k + 8 <= end:
                for j in range(8):
                    at[j] = indices[k + j]
                for j in range(8):
                    x = values[k + j]
                    out[at[j]] += weight * (x * x if squared else x)
                k += 8
            for j in range(k, end):
                x = values[j]
                out[indices[j]] += weight * (x * x if squared else x)


def of_classes(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const int32_t[::1] classes,
    const real[::1] weights,
    real[:, ::1] out,
):
    """Add each weighted row to its class's column of `out`."""
    cdef Py_ssize_t i, k, j, end, own
    cdef real weight
    cdef index at[8]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            own, weight, k, end = classes[i], weights[i], indptr[i], indptr[i + 1]
            while k + 8 <= end:
                for j in range(8):
                    at[j] = indices[k + j]
                for j in range(8):
                    out[at[j], own] += weight * values[k + j]
                k += 8
            for j in range(k, end):
                out[indices[j], own] += weight * values[j]


def mark_columns(const index[::1] indices, unsigned char[::1] used):
    cdef Py_ssize_t k
    with nogil:
        for k in range(indices.shape[0]):
            used[indices[k]] = 1
