"""Dual coordinate descent over CSR rows, and the passes over a table between its epochs.

src_c/primitives.h defines the arithmetic. No block may be empty.
"""

from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport (
    DJ_MIN_DUAL, DJ_SCRATCH, dj_csr, dj_dual_cd, dj_multinomial, primitives, real,
)

MIN_DUAL = DJ_MIN_DUAL


cdef bytearray scratch_for(Py_ssize_t width):
    return bytearray(DJ_SCRATCH * (width + 1) * sizeof(double))


def dual_cd_epoch(
    const int32_t[::1] order,
    const int64_t[::1] indptr,
    const int32_t[::1] indices,
    const real[::1] values,
    const int32_t[::1] classes,
    const real[::1] sample_weight,
    const real[::1] dual_curvature,
    real[:, ::1] dual,
    real[::1] progress,
    real[:, ::1] theta,
    const real[:, ::1] inv_hessian_diag,
    real[::1] intercepts,
    const real[::1] intercept_inv_hessian,
    const real[::1] margins,
):
    cdef dj_dual_cd state = dj_dual_cd(
        dj_csr(indptr.shape[0] - 1, &indptr[0], &indices[0], False, &values[0]), theta.shape[1],
        &theta[0, 0], &intercepts[0], &dual[0, 0], &progress[0], &inv_hessian_diag[0, 0],
        &intercept_inv_hessian[0], &margins[0], &sample_weight[0], &dual_curvature[0], &classes[0],
    )
    cdef unsigned char[::1] scratch = scratch_for(state.width)
    with nogil:
        primitives(sizeof(real)).dual_cd_epoch(&state, &order[0], order.shape[0], &scratch[0])


def multinomial_pass(
    const double[::1] log_multipliers,
    double ridge,
    double[:, ::1] sums,
    real[:, ::1] theta,
    real[:, ::1] inv_hessian_diag,
    real[:, ::1] counts,
    const real[::1] totals,
    const real[::1] pooled,
    const real[::1] group_sizes,
    const real[::1] penalty_factor,
):
    cdef dj_multinomial rows = dj_multinomial(
        theta.shape[0], theta.shape[1], &theta[0, 0], &inv_hessian_diag[0, 0], &counts[0, 0],
        &totals[0], &pooled[0], &group_sizes[0], &penalty_factor[0], &log_multipliers[0], ridge,
    )
    cdef unsigned char[::1] scratch = scratch_for(rows.width)
    with nogil:
        if sums is None:
            primitives(sizeof(real)).multinomial_newton_step(&rows, &scratch[0])
        else:
            primitives(sizeof(real)).multinomial_normalize(&rows, &scratch[0], &sums[0, 0])
