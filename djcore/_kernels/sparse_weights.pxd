from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport index, real

ctypedef fused weight:
    float
    double

cdef struct Pattern:
    Py_ssize_t width
    const int32_t *dense_row
    const int64_t *offsets
    const int32_t *outputs


# Adds the product of one row's n entries to `scores`.
cdef void add_row(
    const index *indices,
    const real *values,
    Py_ssize_t n,
    const Pattern *pattern,
    const weight *dense,
    const weight *sparse,
    real *scores,
) noexcept nogil
