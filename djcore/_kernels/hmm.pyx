"""HMMs over concatenated sequences: sequence i is `letters[indptr[i]:indptr[i+1]]`.

A letter is a row of the emissions, and the number after the last row is a missing letter.
"""

import numpy as np

from libc.math cimport M_LN2, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from djcore._kernels.dispatch cimport DJ_HMM_BATCH, DJ_MAX_LANES, dj_hmm, primitives

# Forward rows kept at a time. A longer sequence is recomputed in blocks, from checkpoints.
BLOCK_BYTES = 1 << 21


cdef zeros(Py_ssize_t n, Py_ssize_t stride):
    """Rows that start on a cache line."""
    memory = np.zeros(n * stride + DJ_MAX_LANES)
    cdef double[::1] view = memory
    cdef Py_ssize_t skip = -<size_t>&view[0] % 64 // sizeof(double)
    return memory[skip : skip + n * stride].reshape(n, stride)


cdef class HMMKernel:
    cdef dj_hmm hmm
    cdef Py_ssize_t n_letters
    cdef double[:, ::1] start, transitions, transposed, emissions

    def __init__(self, start, transitions, emissions):
        n, self.n_letters = emissions.shape
        stride = (n + DJ_MAX_LANES - 1) // DJ_MAX_LANES * DJ_MAX_LANES
        padded = [zeros(rows, stride) for rows in (1, stride, stride, self.n_letters + 1)]
        padded[0][0, :n] = start
        padded[1][:n, :n] = transitions
        padded[2][:n, :n] = transitions.T
        padded[3][:, :n] = np.vstack([emissions.T, np.ones(n)])
        self.start, self.transitions, self.transposed, self.emissions = padded
        self.hmm = dj_hmm(
            n, stride, &self.transitions[0, 0], &self.transposed[0, 0], &self.emissions[0, 0]
        )

    cdef double log_total(self, const double *predicted, double exponent) noexcept nogil:
        cdef double probability = 0
        cdef Py_ssize_t s
        for s in range(self.hmm.n_states):
            probability += predicted[s]
        return log(probability) + exponent * M_LN2

    def log_prob(self, const int32_t[::1] letters, const int64_t[::1] indptr, double[::1] out):
        cdef double[:, ::1] work = zeros(2, self.hmm.stride)
        cdef Py_ssize_t i, n
        cdef double exponent
        with nogil:
            for i in range(out.shape[0]):
                n, out[i] = indptr[i + 1] - indptr[i], 0
                if n:
                    memcpy(&work[0, 0], &self.start[0, 0], self.hmm.stride * sizeof(double))
                    exponent = primitives(sizeof(double)).hmm_forward(
                        &self.hmm, &letters[indptr[i]], n, &work[0, 0], &work[1, 0], 0
                    )
                    out[i] = self.log_total(&work[0, 0], exponent)

    cdef void flush_counts(self, double[:, ::1] sums, double *out) noexcept nogil:
        cdef Py_ssize_t n = self.hmm.n_states, s, t
        for s in range(n):
            out[s] += sums[0, s]
            for t in range(n):
                out[n + s * n + t] += sums[1 + s, t] * self.transitions[s, t]
            for t in range(self.n_letters):
                out[n + n * n + s * self.n_letters + t] += sums[1 + self.hmm.stride + t, s]
        memset(&sums[0, 0], 0, sums.shape[0] * sums.shape[1] * sizeof(double))

    def expected_counts(
        self,
        const int32_t[::1] letters,
        const int64_t[::1] indptr,
        const double[::1] sample_weight,
        double[::1] log_probs,
        double[:, ::1] counts,
        double[:, ::1] posteriors=None,
    ):
        cdef Py_ssize_t stride = self.hmm.stride, size = stride * sizeof(double)
        cdef Py_ssize_t longest = np.diff(indptr).max(initial=1)
        cdef Py_ssize_t block = min(longest, max(BLOCK_BYTES // size, int(sqrt(longest))))
        cdef double[:, ::1] rows = zeros(block, stride)
        cdef double[:, ::1] checkpoints = zeros(longest // block + 1, stride)
        cdef double[:, ::1] scratch = zeros(2 * DJ_HMM_BATCH + 2, stride)
        cdef double[:, ::1] sums = zeros(stride + self.n_letters + 2, stride)
        cdef double[:, ::1] message = zeros(1, stride)
        cdef double *state = &message[0, 0]
        cdef double exponent
        cdef Py_ssize_t i, b, s, t, first, n, last, n_sequences = log_probs.shape[0]
        cdef bint keeps_posteriors = posteriors is not None
        with nogil:
            for i in range(n_sequences):
                log_probs[i] = exponent = 0
                if indptr[i + 1] == indptr[i]:
                    continue
                last = (indptr[i + 1] - indptr[i] - 1) // block
                memcpy(state, &self.start[0, 0], size)
                for b in range(last + 1):
                    first = indptr[i] + b * block
                    memcpy(&checkpoints[b, 0], state, size)
                    exponent += primitives(sizeof(double)).hmm_forward(
                        &self.hmm, &letters[first], min(block, indptr[i + 1] - first), state,
                        &rows[0, 0], stride if b == last else 0,
                    )
                log_probs[i] = self.log_total(state, exponent)
                memcpy(state, &self.emissions[self.n_letters, 0], size)
                for b in range(last, -1, -1):
                    first = indptr[i] + b * block
                    n = min(block, indptr[i + 1] - first)
                    if b < last:
                        primitives(sizeof(double)).hmm_forward(
                            &self.hmm, &letters[first], n, &checkpoints[b, 0], &rows[0, 0], stride
                        )
                    primitives(sizeof(double)).hmm_backward(
                        &self.hmm, &letters[first], n, b == last, sample_weight[i], state,
                        &rows[0, 0], &scratch[0, 0], &sums[1, 0], &sums[1 + stride, 0],
                    )
                    for t in range(n if keeps_posteriors else 0):
                        for s in range(self.hmm.n_states):
                            posteriors[first + t, s] = rows[t, s]
                for s in range(self.hmm.n_states):
                    sums[0, s] += sample_weight[i] * rows[0, s]
                if counts.shape[0] > 1:
                    self.flush_counts(sums, &counts[i, 0])
            self.flush_counts(sums, &counts[0, 0])

    def viterbi(
        self,
        const int32_t[::1] letters,
        const int64_t[::1] indptr,
        double[::1] log_probs,
        int32_t[::1] states,
    ):
        cdef Py_ssize_t n = self.hmm.n_states, i, t, s, r, best
        cdef double[::1] start = np.log(self.start[0, :n])
        cdef double[:, ::1] log_transposed = np.log(self.transposed[:n, :n])
        cdef double[:, ::1] log_emissions = np.log(self.emissions[:, :n]), scores = np.empty((2, n))
        cdef uint16_t[:, ::1] traceback = np.empty((np.diff(indptr).max(initial=1), n), np.uint16)
        cdef double best_score, score
        with nogil:
            for i in range(log_probs.shape[0]):
                log_probs[i] = 0
                if indptr[i + 1] == indptr[i]:
                    continue
                for t in range(indptr[i + 1] - indptr[i]):
                    for s in range(n):
                        best_score, best = start[s], 0
                        for r in range(n if t else 0):
                            score = scores[~t & 1, r] + log_transposed[s, r]
                            if r == 0 or score > best_score:
                                best_score, best = score, r
                        scores[t & 1, s] = best_score + log_emissions[letters[indptr[i] + t], s]
                        traceback[t, s] = best
                t, best = indptr[i + 1] - indptr[i] - 1, 0
                for s in range(n):
                    if scores[t & 1, s] > scores[t & 1, best]:
                        best = s
                log_probs[i] = scores[t & 1, best]
                for t in range(t, -1, -1):
                    states[indptr[i] + t] = best
                    best = traceback[t, best]


cdef inline int32_t inverse_cdf(const double *cumulative, Py_ssize_t n, double u) noexcept nogil:
    cdef int32_t k = 0
    while k < n - 1 and cumulative[k] <= u:
        k += 1
    return k


def sample(
    const double[:, ::1] transitions,
    const double[:, ::1] emissions,
    const int64_t[::1] indptr,
    const double[:, ::1] uniforms,
    int32_t[::1] states,
    int32_t[::1] letters,
):
    cdef Py_ssize_t n = emissions.shape[0], i, t, state
    with nogil:
        for i in range(indptr.shape[0] - 1):
            state = n
            for t in range(indptr[i], indptr[i + 1]):
                state = inverse_cdf(&transitions[state, 0], n, uniforms[t, 0])
                states[t] = state
                letters[t] = inverse_cdf(&emissions[state, 0], emissions.shape[1], uniforms[t, 1])


def counts_to_gradients(
    double[:, ::1] counts, const double[::1] p, const int64_t[::1] offsets, const double[::1] scale
):
    cdef Py_ssize_t i, g, j
    cdef double total
    with nogil:
        for i in range(counts.shape[0]):
            for g in range(offsets.shape[0] - 1):
                total = 0
                for j in range(offsets[g], offsets[g + 1]):
                    total += counts[i, j]
                for j in range(offsets[g], offsets[g + 1]):
                    counts[i, j] = scale[j] * (counts[i, j] - total * p[j])
