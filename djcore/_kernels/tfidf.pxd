from libc.stdint cimport uint64_t

from djcore._kernels.dispatch cimport index, real
from djcore._kernels.utf8 cimport Buffer

cdef struct Weighting:
    const void *idf  # Of the values' type, or NULL.
    bint binary, sublinear
    int norm

# One row's sorted entries in one group of columns.
cdef struct Entries:
    const uint64_t *data
    Py_ssize_t size, first_column


# Sorts `row` and merges its repeats into `out`, which may overlap it. Returns the new length.
cdef Py_ssize_t sort_row(
    uint64_t *row, Py_ssize_t n, Py_ssize_t n_columns, Buffer *scratch, uint64_t *out
) except -1 nogil
# Writes the groups side by side, and returns the number of entries.
cdef Py_ssize_t write_row(
    const Entries *groups, int n_groups, const Weighting *weighting, index *indices, real *values
) noexcept nogil
