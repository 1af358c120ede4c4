"""Dual coordinate descent on the squared hinge. src_c/primitives.h defines the arithmetic."""

from libc.stdint cimport int32_t, int64_t, uint64_t

from djcore._kernels.dispatch cimport (
    DJ_HINGE_AHEAD, DJ_HINGE_LANES, dj_csr, dj_hinge, dj_hinge_record, index, primitives, real,
)

MAX_LABELS = DJ_HINGE_LANES
N_PREFETCHED = DJ_HINGE_AHEAD


def epoch(
    const int32_t[::1] order,
    Py_ssize_t run_length,
    const int64_t[::1] indptr,
    const index[::1] indices,
    const real[::1] values,
    const float[:, ::1] costs,
    const int32_t[::1] row_of_column,
    float[:, ::1] table,
    float[::1] intercepts,
    float intercept_gram,
    uint64_t[:, ::1] records,
    int64_t[::1] starts,
    const float[::1] dual,
    float[::1] new_dual,
    int64_t n_written,
    int32_t[::1] table_rows,
    float[::1] run_values,
    double[::1] sums,
):
    cdef dj_csr rows = dj_csr(indptr.shape[0] - 1, &indptr[0], NULL, sizeof(index) == 8, NULL)
    if values.shape[0]:
        rows.indices, rows.values = &indices[0], &values[0]
    cdef dj_hinge state = dj_hinge(
        rows, sizeof(real) == 8, table.shape[1], run_length, NULL, &table[0, 0],
        &intercepts[0], intercept_gram, &costs[0, 0], <dj_hinge_record *>&records[0, 0],
        &starts[0], &dual[0], &new_dual[0], new_dual.shape[0], &table_rows[0], &run_values[0],
    )
    if row_of_column is not None:
        state.row_of_column = &row_of_column[0]
    cdef Py_ssize_t n_done
    with nogil:
        n_done = primitives(sizeof(float)).hinge_epoch(
            &state, &order[0], order.shape[0], &sums[0], &n_written
        )
    return n_done, n_written
