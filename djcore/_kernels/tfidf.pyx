"""Sorts and weights the rows of entries that `ngrams` reads."""

from libc.math cimport fabs, log, sqrt
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from djcore._kernels.dispatch cimport index, real
from djcore._kernels.utf8 cimport Buffer, prefetch, reserve

cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <string.h>
    typedef int32_t dj_four __attribute__((vector_size(16)));
    static inline int dj_count_below(const int32_t *keys, int n, int32_t key) {
        dj_four sum = {0, 0, 0, 0}, four;
        for (int i = 0; i < n; i += 4) {
            memcpy(&four, keys + i, 16);
            sum -= four < key;
        }
        return sum[0] + sum[1] + sum[2] + sum[3];
    }
    """
    int count_below "dj_count_below"(const int32_t *keys, int n, int32_t key)

cdef enum:
    SHORT = 64

cdef double SUBLINEAR[256]
SUBLINEAR[:] = [1 + log(max(count, 1)) for count in range(256)]


cdef const uint64_t *sort_short(const uint64_t *row, uint64_t *scratch, int n) noexcept nogil:
    cdef int32_t keys[SHORT + 4]
    cdef int32_t ties[SHORT]
    cdef int i, rank
    for i in range(n):
        keys[i], ties[i] = row[i] >> 32, 0
    for i in range(n, n + 4):
        keys[i] = INT32_MAX
    for i in range(n):
        rank = count_below(keys, n, keys[i])
        scratch[rank + ties[rank]] = row[i]
        ties[rank] += 1
    return scratch


cdef const uint64_t *sort_long(
    uint64_t *row, uint64_t *scratch, Py_ssize_t n, int n_bits
) noexcept nogil:
    cdef Py_ssize_t positions[2048]
    cdef int max_bits = 7 if n < 200 else 9 if n < 1000 else 11
    cdef int k, shift, n_passes = (n_bits + max_bits - 1) // max_bits
    cdef int step = (n_bits + n_passes - 1) // n_passes
    cdef Py_ssize_t i, digit, start, last = (1 << step) - 1
    for k in range(n_passes):
        shift, start = 32 + k * step, 0
        memset(positions, 0, (last + 1) * sizeof(Py_ssize_t))
        for i in range(n):
            positions[row[i] >> shift & last] += 1
        for digit in range(last + 1):
            positions[digit], start = start, start + positions[digit]
        for i in range(n):
            digit = row[i] >> shift & last
            scratch[positions[digit]] = row[i]
            positions[digit] += 1
        row, scratch = scratch, row
    return row


def renumber(int64_t[::1] indptr, uint64_t[::1] entries, const int32_t[::1] columns):
    cdef Py_ssize_t i, k, start = 0, used = 0, n = entries.shape[0]
    cdef int32_t column
    with nogil:
        for i in range(1, indptr.shape[0]):
            for k in range(start, indptr[i]):
                prefetch(&columns[entries[min(k + 16, n - 1)] >> 32])
                column = columns[entries[k] >> 32]
                entries[used] = <uint64_t>column << 32 | <uint32_t>entries[k]
                used += column >= 0
            start, indptr[i] = indptr[i], used


cdef Py_ssize_t sort_row(
    uint64_t *row, Py_ssize_t n, Py_ssize_t n_columns, Buffer *scratch, uint64_t *out
) except -1 nogil:
    cdef Py_ssize_t k, last = 0
    cdef const uint64_t *ordered
    cdef uint64_t entry, same
    cdef int n_bits = 1
    if not n:
        return 0
    reserve(scratch, 8 * n)
    if n <= SHORT:
        ordered = sort_short(row, <uint64_t *>scratch.data, n)
    else:
        while n_columns >> n_bits:
            n_bits += 1
        ordered = sort_long(row, <uint64_t *>scratch.data, n, n_bits)
    out[0] = entry = ordered[0]
    for k in range(1, n):
        same = (ordered[k] ^ entry) >> 32 == 0
        entry = ordered[k] + (<uint32_t>entry & -same)
        last += 1 - same
        out[last] = entry
    return last + 1


def sort_rows(int64_t[::1] indptr, uint64_t[::1] entries, Py_ssize_t n_columns):
    cdef Py_ssize_t i, n, start = 0, used = 0
    cdef Buffer scratch = Buffer(NULL, 0)
    try:
        with nogil:
            for i in range(1, indptr.shape[0]):
                n = indptr[i] - start
                if n:
                    used += sort_row(&entries[start], n, n_columns, &scratch, &entries[used])
                start, indptr[i] = indptr[i], used
    finally:
        free(scratch.data)


cdef Py_ssize_t write_row(
    const Entries *groups, int n_groups, const Weighting *weighting, index *indices, real *values
) noexcept nogil:
    cdef const real *idf = <const real *>weighting.idf
    cdef bint binary = weighting.binary, sublinear = weighting.sublinear
    cdef int g, norm = weighting.norm, n_present = 0
    cdef Py_ssize_t k, column, stop, start = 0
    cdef const uint64_t *entry
    cdef uint32_t count
    cdef double value, total
    for g in range(n_groups):
        n_present += groups[g].size > 0
    for g in range(n_groups):
        entry, total, stop = groups[g].data, 0, start + groups[g].size
        for k in range(start, stop):
            column = (entry[0] >> 32) + groups[g].first_column
            value = count = 1 if binary else <uint32_t>entry[0]
            if sublinear:
                value = SUBLINEAR[count] if count < 256 else 1 + log(count)
            if idf:
                value *= idf[column]
            total += value * value if norm == 2 else fabs(value)
            indices[k], values[k] = column, value
            entry += 1
        if norm and total:
            value = 1 / (sqrt(total * n_present) if norm == 2 else total * n_present)
            for k in range(start, stop):
                values[k] = values[k] * value
        start = stop
    return start


def write_csr(
    list rows,
    Py_ssize_t boundary,
    index[::1] indptr,
    index[::1] indices,
    real[::1] values,
    Py_ssize_t start,
    const real[::1] idf,
    bint binary,
    bint sublinear,
    int norm,
):
    cdef const int64_t *starts[2]
    cdef const uint64_t *data[2]
    cdef Entries groups[2]
    cdef const int64_t[::1] group_indptr
    cdef const uint64_t[::1] entries
    cdef Py_ssize_t g, i, n_groups = len(rows)
    cdef Weighting weighting = Weighting(NULL, binary, sublinear, norm)
    if idf is not None:
        weighting.idf = &idf[0]
    for g in range(n_groups):
        group_indptr = rows[g][0]
        entries = rows[g][1]
        starts[g], groups[g].first_column = &group_indptr[0], g * boundary
        # With no entries any address will do but NULL, to which C may not even add zero.
        data[g] = &entries[0] if entries.shape[0] else <const uint64_t *>&group_indptr[0]
    with nogil:
        for i in range(indptr.shape[0]):
            for g in range(n_groups):
                groups[g].data = data[g] + starts[g][i]
                groups[g].size = starts[g][i + 1] - starts[g][i]
            if start < values.shape[0]:
                start += write_row(groups, n_groups, &weighting, &indices[start], &values[start])
            indptr[i] = start
