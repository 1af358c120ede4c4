"""Checks and rearranges the entries of a CSR matrix. `indptr` may be a slice of the matrix's."""

from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from djcore._kernels.dispatch cimport index, real

# Indices are read this many at a time before any store, for the reason given in body/sparse.h.
cdef enum:
    BATCH = 8


def check_indices(const int64_t[::1] indptr, const index[::1] indices, Py_ssize_t width):
    cdef Py_ssize_t i, k, first = indptr[0], end = indptr[indptr.shape[0] - 1], n_unsorted = 0
    cdef index last = <index>min(width - 1, INT32_MAX if sizeof(index) == 4 else INT64_MAX)
    cdef index outside = 0
    with nogil:
        # Two loops ignore the rows, so that they vectorise. The third discounts each row's start.
        for k in range(first, end):
            outside |= (indices[k] < 0) | (indices[k] > last)
        for k in range(first + 1, end):
            n_unsorted += indices[k] <= indices[k - 1]
        for i in range(1, indptr.shape[0] - 1):
            if first < indptr[i] < indptr[i + 1]:
                n_unsorted -= indices[indptr[i]] <= indices[indptr[i] - 1]
    return not outside, not n_unsorted


def has_duplicates(const int64_t[::1] indptr, const index[::1] indices, unsigned char[::1] seen):
    cdef Py_ssize_t i, k
    cdef unsigned char found = 0
    with nogil:
        for i in range(indptr.shape[0] - 1):
            for k in range(indptr[i], indptr[i + 1]):
                found |= seen[indices[k]]
                seen[indices[k]] = 1
            for k in range(indptr[i], indptr[i + 1]):
                seen[indices[k]] = 0
    return found != 0


cdef inline uint64_t mix(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 32)) * 0x9E3779B97F4A7C15ULL
    z = (z ^ (z >> 29)) * 0xBF58476D1CE4E5B9ULL
    return z ^ (z >> 32)


cdef inline void add_to_hash(uint64_t *sums, uint64_t low, uint64_t high, real x) noexcept nogil:
    cdef uint64_t value = 0
    memcpy(&value, &x, sizeof(real))
    sums[0] += mix(low + value)
    sums[1] += mix(high - value)


def hash_columns(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    Py_ssize_t first_row,
    uint64_t[:, ::1] hashes,
):
    cdef Py_ssize_t i, k, j, end
    cdef uint64_t low, high
    cdef index at[BATCH]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            low = mix(2 * (first_row + i) + 1)
            high = mix(2 * (first_row + i) + 2)
            k, end = indptr[i], indptr[i + 1]
            while k + BATCH <= end:
                for j in range(BATCH):
                    at[j] = indices[k + j]
                for j in range(BATCH):
                    add_to_hash(&hashes[at[j], 0], low, high, values[k + j])
                k += BATCH
            for j in range(k, end):
                add_to_hash(&hashes[indices[j], 0], low, high, values[j])


def first_equal_columns(const uint64_t[:, ::1] hashes, int32_t[::1] slots, int32_t[::1] out):
    cdef Py_ssize_t column, other
    cdef uint64_t slot, last = slots.shape[0] - 1
    with nogil:
        for column in range(hashes.shape[0]):
            slot = hashes[column, 0] & last
            while True:
                if slots[slot] == 0:
                    slots[slot] = column + 1
                other = slots[slot] - 1
                if hashes[other, 0] == hashes[column, 0] and hashes[other, 1] == hashes[column, 1]:
                    break
                slot = (slot + 1) & last
            out[column] = other


def count_columns(const index[::1] indices, int64_t[::1] counts):
    cdef Py_ssize_t k, j, n_batches = indices.shape[0] // BATCH
    cdef index at[BATCH]
    with nogil:
        for k in range(n_batches):
            for j in range(BATCH):
                at[j] = indices[k * BATCH + j]
            for j in range(BATCH):
                counts[at[j]] += 1
        for k in range(n_batches * BATCH, indices.shape[0]):
            counts[indices[k]] += 1


def remap_columns(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const int32_t[::1] new_columns,
    const real[::1] factors,
    int64_t[::1] span,
    int64_t[::1] out_ends,
    int32_t[::1] out_indices,
    real[::1] out_values,
):
    cdef Py_ssize_t i, k, j, end
    cdef int64_t at = span[0], limit = span[1]
    cdef int32_t column[BATCH]
    cdef real factor[BATCH]
    cdef real batch[BATCH]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            k, end = indptr[i], indptr[i + 1]
            while k + BATCH <= end and at + BATCH <= limit:
                for j in range(BATCH):
                    column[j], factor[j] = new_columns[indices[k + j]], factors[indices[k + j]]
                    batch[j] = values[k + j]
                for j in range(BATCH):
                    out_indices[at], out_values[at] = column[j], factor[j] * batch[j]
                    at += factor[j] > 0
                k += BATCH
            for j in range(k, end):
                if factors[indices[j]] > 0:
                    out_indices[at] = new_columns[indices[j]]
                    out_values[at] = factors[indices[j]] * values[j]
                    at += 1
            out_ends[i] = at
    span[0] = at


def transpose(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    Py_ssize_t first_row,
    int64_t[::1] cursors,
    int32_t[::1] out_indices,
    real[::1] out_values,
):
    cdef Py_ssize_t i, k, j, end
    cdef index columns[BATCH]
    cdef int64_t at[BATCH]
    cdef real batch[BATCH]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            k, end = indptr[i], indptr[i + 1]
            while k + BATCH <= end:
                for j in range(BATCH):
                    columns[j], batch[j] = indices[k + j], values[k + j]
                for j in range(BATCH):
                    at[j] = cursors[columns[j]]
                    cursors[columns[j]] = at[j] + 1
                for j in range(BATCH):
                    out_indices[at[j]], out_values[at[j]] = <int32_t>(first_row + i), batch[j]
                k += BATCH
            for j in range(k, end):
                at[0] = cursors[indices[j]]
                cursors[indices[j]] = at[0] + 1
                out_indices[at[0]], out_values[at[0]] = <int32_t>(first_row + i), values[j]


def from_dense(const real[:, :] dense, int64_t[::1] indptr, int32_t[::1] indices, real[::1] values):
    cdef Py_ssize_t i, j
    cdef int64_t at = 0
    with nogil:
        for i in range(dense.shape[0]):
            for j in range(dense.shape[1]):
                indices[at] = <int32_t>j
                values[at] = dense[i, j]
                at += dense[i, j] != 0
            indptr[i + 1] = at


def hash_rows(
    const int64_t[::1] indptr, const index[::1] indices, const real[::1] values, uint64_t[::1] out
):
    cdef Py_ssize_t i, k
    cdef float x
    cdef uint32_t word
    cdef uint64_t total
    with nogil:
        for i in range(indptr.shape[0] - 1):
            total = 0
            for k in range(indptr[i], indptr[i + 1]):
                x = <float>values[k]
                memcpy(&word, &x, 4)
                if word << 1:
                    total += mix((<uint64_t>indices[k] << 32) + word)
            out[i] += total
