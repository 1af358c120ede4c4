"""Products and sums of CSR rows, whose indices have passed `csr_structure.check_indices`.

`indptr` may be a slice. `indices` and `values` start at `indptr[0]` for a product, 0 for a sum.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport dj_csr, index, primitives, real
from djcore._kernels.utf8 cimport prefetch

# Rows handled at a time, so that their output stays in the L1 cache.
cdef enum:
    BATCH = 64


cdef inline dj_csr as_csr(
    const int64_t[::1] indptr, const index[::1] indices, const real[::1] values
) noexcept nogil:
    cdef dj_csr rows
    rows.n_rows = indptr.shape[0] - 1
    rows.indptr = &indptr[0]
    rows.long_indices = sizeof(index) == 8
    rows.indices = rows.values = NULL
    if values.shape[0]:
        rows.indices = &indices[0] - indptr[0]
        rows.values = &values[0] - indptr[0]
    return rows


cdef inline void outer(
    real *out, Py_ssize_t n, Py_ssize_t width, const real *scale, const real *offset, bint add
) noexcept nogil:
    cdef Py_ssize_t i, l
    for i in range(n):
        for l in range(width):
            out[i * width + l] = scale[i] * offset[l] + (out[i * width + l] if add else 0)


def product(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const real[:, ::1] block,
    real[:, ::1] out,
    bint add,
    const real[::1] scale,
    const real[::1] offset,
):
    cdef dj_csr rows = as_csr(indptr, indices, values)
    cdef Py_ssize_t n = rows.n_rows, width = out.shape[1], i = 0
    cdef bint shifted = offset is not None
    with nogil:
        while i < n:
            rows.indptr = &indptr[i]
            rows.n_rows = min(BATCH, n - i)
            if shifted:
                outer(&out[i, 0], rows.n_rows, width, &scale[i], &offset[0], add)
            primitives(sizeof(real)).sparse_product(
                &rows, &block[0, 0], width, add or shifted, &out[i, 0]
            )
            i += BATCH


def add_outer(real[:, ::1] out, const real[::1] scale, const real[::1] offset):
    with nogil:
        outer(&out[0, 0], out.shape[0], out.shape[1], &scale[0], &offset[0], True)


def transposed_product(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const real[:, ::1] block,
    real[:, ::1] out,
):
    cdef dj_csr rows = as_csr(indptr, indices, values)
    with nogil:
        primitives(sizeof(real)).sparse_transposed_product(
            &rows, &block[0, 0], out.shape[1], &out[0, 0]
        )


def row_sums(const int64_t[::1] indptr, const real[::1] values, bint squared, double[::1] out):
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


def column_sums(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const double[::1] sample_weight,
    bint squared,
    double[::1] out,
):
    cdef Py_ssize_t i, k, j, end
    cdef double x, weight
    cdef index at[8]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            weight, k, end = sample_weight[i], indptr[i], indptr[i + 1]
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


def class_sums(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const int32_t[::1] classes,
    const real[::1] sample_weight,
    real[:, ::1] out,
):
    cdef Py_ssize_t i, k, j, end, label
    cdef real weight
    cdef index at[8]
    with nogil:
        for i in range(indptr.shape[0] - 1):
            label, weight, k, end = classes[i], sample_weight[i], indptr[i], indptr[i + 1]
            while k + 8 <= end:
                for j in range(8):
                    at[j] = indices[k + j]
                for j in range(8):
                    out[at[j], label] += weight * values[k + j]
                k += 8
            for j in range(k, end):
                out[indices[j], label] += weight * values[j]


def mark_columns(const index[::1] indices, unsigned char[::1] used):
    cdef Py_ssize_t k
    with nogil:
        for k in range(indices.shape[0]):
            used[indices[k]] = 1


def keep_columns(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const unsigned char[::1] is_kept,
    real[::1] out,
):
    cdef Py_ssize_t i, k
    cdef double whole, kept, x
    cdef real factor
    with nogil:
        for i in range(indptr.shape[0] - 1):
            whole = kept = 0
            for k in range(indptr[i], indptr[i + 1]):
                x = values[k]
                whole += x * x
                out[k] = values[k] * is_kept[indices[k]]
                kept += x * out[k]
            factor = <real>sqrt(whole / max(kept, 1e-6 * whole)) if whole else 1
            for k in range(indptr[i], indptr[i + 1]):
                out[k] *= factor


def label_sums(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const double[::1] weights,
    const int64_t[::1] label_rows,
    const int64_t[:, ::1] spans,
    const int64_t[::1] room,
    double[::1] sums,
    int64_t[::1] out_lengths,
    index[::1] out_indices,
    real[::1] out_values,
):
    cdef Py_ssize_t label, j, i, k, first, n = 0
    cdef double weight
    with nogil:
        for label in range(spans.shape[0]):
            for j in range(spans[label, 0], spans[label, 1]):
                if j + 2 < spans[label, 1] and indptr[label_rows[j + 2]] < values.shape[0]:
                    prefetch(&indices[indptr[label_rows[j + 2]]])
                    prefetch(&values[indptr[label_rows[j + 2]]])
                i = label_rows[j]
                weight = weights[i]
                for k in range(indptr[i], indptr[i + 1]):
                    sums[indices[k]] += weight * values[k]
            # Each sum is written, and kept only if it is not 0, which needs no branch.
            first = n
            if 2 * room[label] > sums.shape[0]:
                for k in range(sums.shape[0]):
                    out_indices[n], out_values[n], sums[k] = <index>k, <real>sums[k], 0
                    n += out_values[n] != 0
            else:
                for j in range(spans[label, 0], spans[label, 1]):
                    for k in range(indptr[label_rows[j]], indptr[label_rows[j] + 1]):
                        i = indices[k]
                        out_indices[n], out_values[n], sums[i] = <index>i, <real>sums[i], 0
                        n += out_values[n] != 0
            out_lengths[label] = n - first
