"""Products of CSR rows with a dense block. The indices must have passed `structure.scan`.

`indices` and `values` hold the entries of these rows alone, from `indptr[0]` on.
"""

from libc.stdint cimport int64_t

from djcore._kernels.dispatch cimport dj_csr, index, primitives, real

# Rows handled at a time, so that their output stays in the first cache.
cdef enum:
    BATCH = 64


cdef inline dj_csr view(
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
    """out (+)= rows @ block + outer(scale, offset); `scale` and `offset` may be None."""
    cdef dj_csr rows = view(indptr, indices, values)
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
    """out += outer(scale, offset), with no temporary array."""
    with nogil:
        outer(&out[0, 0], out.shape[0], out.shape[1], &scale[0], &offset[0], True)


def transposed_product(
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const real[:, ::1] block,
    real[:, ::1] out,
):
    """out += rows.T @ block"""
    cdef dj_csr rows = view(indptr, indices, values)
    with nogil:
        primitives(sizeof(real)).sparse_transposed_product(
            &rows, &block[0, 0], out.shape[1], &out[0, 0]
        )
