"""Passes over dense blocks: scores, parameter tables and the L-BFGS history.

src_c/primitives.h defines the arithmetic. No block may be empty.
"""

from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport (
    DJ_LINK_CONSTANT, DJ_LINK_EXP, DJ_LINK_SIGMOID, DJ_MAX_PAIRS, dj_lbfgs_history, dj_table_terms,
    primitives, real,
)

LINK_CONSTANT = DJ_LINK_CONSTANT
LINK_EXP = DJ_LINK_EXP
LINK_SIGMOID = DJ_LINK_SIGMOID


def exp(const real[::1] x, real[::1] out):
    with nogil:
        primitives(sizeof(real)).exp(&x[0], x.shape[0], &out[0])


def log(const real[::1] x, real[::1] out):
    with nogil:
        primitives(sizeof(real)).log(&x[0], x.shape[0], &out[0])


def logsumexp(const real[:, ::1] scores, real[::1] out):
    with nogil:
        primitives(sizeof(real)).logsumexp(&scores[0, 0], scores.shape[0], scores.shape[1], &out[0])


def residuals(
    real[:, ::1] scores,
    const double[::1] bias,
    const int32_t[::1] first,
    const int32_t[::1] last,
    const real[::1] sample_weight,
    double g,
    double[::1] sums,
):
    with nogil:
        primitives(sizeof(real)).residuals(
            &scores[0, 0], scores.shape[0], scores.shape[1], &bias[0], &first[0], &last[0],
            &sample_weight[0], g, &sums[0],
        )


def column_sums(const real[:, ::1] block, const real[::1] sample_weight, double[::1] sums):
    with nogil:
        primitives(sizeof(real)).column_sums(
            &block[0, 0], block.shape[0], block.shape[1], &sample_weight[0], &sums[0]
        )


def add_to_rows(const real[:, ::1] block, const real[::1] terms, real[:, ::1] out):
    with nogil:
        primitives(sizeof(real)).add_to_rows(
            &block[0, 0], block.shape[0], block.shape[1], &terms[0], &out[0, 0]
        )


def row_sums(const real[:, ::1] block, real[::1] out):
    with nogil:
        primitives(sizeof(real)).row_sums(&block[0, 0], block.shape[0], block.shape[1], &out[0])


def table_partition(
    const real[:, ::1] theta,
    int link,
    const real[::1] pooled,
    const real[::1] group_sizes,
    const real[::1] penalty_factor,
    double[:, ::1] out,
):
    with nogil:
        primitives(sizeof(real)).table_partition(
            link, &theta[0, 0], theta.shape[0], theta.shape[1], &pooled[0], &group_sizes[0],
            &penalty_factor[0], &out[0, 0], &out[1, 0], &out[2, 0],
        )


def table_gradient(
    const real[:, ::1] theta,
    int link,
    const real[::1] pooled,
    const real[::1] group_sizes,
    const real[::1] penalty_factor,
    const real[:, ::1] counts,
    const double[:, ::1] per_component,
    double ridge,
    double prior,
    real[:, ::1] out,
):
    cdef dj_table_terms terms = dj_table_terms(
        link, &theta[0, 0], &counts[0, 0], &pooled[0], &group_sizes[0], &penalty_factor[0],
        &per_component[0, 0], &per_component[1, 0], &per_component[2, 0], ridge, prior,
    )
    cdef double squares
    with nogil:
        squares = primitives(sizeof(real)).table_gradient(
            &terms, theta.shape[0], theta.shape[1], &out[0, 0]
        )
    return squares


cdef dj_lbfgs_history history_slice(
    real[:, :, ::1] pairs, int n_pairs, const real[::1] scaling, const real[::1] gradient,
    Py_ssize_t start, Py_ssize_t stop,
) except *:
    if n_pairs > DJ_MAX_PAIRS:
        raise ValueError(f"The history holds at most {DJ_MAX_PAIRS} pairs.")
    return dj_lbfgs_history(
        stop - start, 2 * pairs.shape[2], n_pairs, &pairs[0, 0, start], &pairs[0, 1, start],
        &scaling[start], &gradient[start],
    )


def lbfgs_step(
    real[:, :, ::1] pairs,
    int n_pairs,
    int slot,
    const real[::1] scaling,
    const real[::1] gradient,
    const double[:, ::1] coefficients,
    double c,
    const real[::1] x,
    real[::1] trial,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    cdef dj_lbfgs_history h = history_slice(pairs, n_pairs, scaling, gradient, start, stop)
    with nogil:
        primitives(sizeof(real)).lbfgs_step(
            &h, &coefficients[0, 0], &coefficients[1, 0], c, slot, &x[start], &trial[start]
        )


def lbfgs_update(
    real[:, :, ::1] pairs,
    int n_pairs,
    int slot,
    const real[::1] scaling,
    const real[::1] gradient,
    const real[::1] previous,
    double[::1] dots,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    cdef dj_lbfgs_history h = history_slice(pairs, n_pairs, scaling, gradient, start, stop)
    with nogil:
        primitives(sizeof(real)).lbfgs_update(&h, &previous[start], slot, &dots[0])


def top_indices(const double[:, ::1] scores, int64_t[:, ::1] out):
    cdef Py_ssize_t i, column, place, k = out.shape[1]
    cdef double x, lowest = 0
    with nogil:
        for i in range(scores.shape[0]):
            for column in range(scores.shape[1]):
                x = scores[i, column]
                if column < k or x > lowest:
                    place = min(column, k - 1)
                    while place and x > scores[i, out[i, place - 1]]:
                        out[i, place] = out[i, place - 1]
                        place -= 1
                    out[i, place] = column
                    lowest = scores[i, out[i, min(column, k - 1)]]


def expm1(const real[::1] x, real[::1] out):
    cdef double part[256]
    cdef Py_ssize_t block, first, n, k
    with nogil:
        for block in range((x.shape[0] + 255) // 256):
            first = 256 * block
            n = min(256, x.shape[0] - first)
            for k in range(n):
                part[k] = x[first + k]
            primitives(sizeof(double)).exp(part, n, part)
            for k in range(n):
                out[first + k] = <real>(part[k] - 1)
