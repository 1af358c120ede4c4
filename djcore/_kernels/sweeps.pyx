"""Dual coordinate ascent over CSR rows, and the passes over a table that go between sweeps.

src_c/primitives.h defines the arithmetic. No block may be empty.
"""

from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport (
    DJ_LEAST_HELD, DJ_SCRATCH, dj_csr, dj_sweep, dj_words, primitives, real,
)

LEAST_HELD = DJ_LEAST_HELD


cdef bytearray scratch_for(Py_ssize_t width):
    return bytearray(DJ_SCRATCH * (width + 1) * sizeof(double))


def sweep(
    const int32_t[::1] order,
    const int64_t[::1] indptr,
    const int32_t[::1] indices,
    const real[::1] values,
    const int32_t[::1] classes,
    const real[::1] weights,
    const real[::1] reach,
    real[:, ::1] held,
    real[::1] gains,
    real[:, ::1] theta,
    const real[:, ::1] response,
    real[::1] intercepts,
    const real[::1] intercept_response,
    const real[::1] margins,
):
    cdef dj_sweep state = dj_sweep(
        dj_csr(indptr.shape[0] - 1, &indptr[0], &indices[0], False, &values[0]), theta.shape[1],
        &theta[0, 0], &intercepts[0], &held[0, 0], &gains[0], &response[0, 0],
        &intercept_response[0], &margins[0], &weights[0], &reach[0], &classes[0],
    )
    cdef unsigned char[::1] scratch = scratch_for(state.width)
    with nogil:
        primitives(sizeof(real)).sweep(&state, &order[0], order.shape[0], &scratch[0])


def words(
    const double[::1] log_masses,
    double ridge,
    double[:, ::1] sums,
    real[:, ::1] theta,
    real[:, ::1] response,
    real[:, ::1] counts,
    const real[::1] totals,
    const real[::1] base,
    const real[::1] copies,
    const real[::1] stiffness,
):
    """`words_settle` if there are `sums`, and `words_step` if that is None."""
    cdef dj_words rows = dj_words(
        theta.shape[0], theta.shape[1], &theta[0, 0], &response[0, 0], &counts[0, 0], &totals[0],
        &base[0], &copies[0], &stiffness[0], &log_masses[0], ridge,
    )
    cdef unsigned char[::1] scratch = scratch_for(rows.width)
    with nogil:
        if sums is None:
            primitives(sizeof(real)).words_step(&rows, &scratch[0])
        else:
            primitives(sizeof(real)).words_settle(&rows, &scratch[0], &sums[0, 0])
