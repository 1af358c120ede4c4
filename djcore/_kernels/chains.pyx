"""A hidden Markov chain over sequences laid end to end: sequence i is `letters[ends[i]:ends[i+1]]`.

A letter is a row of the emissions, and the number after the last row is a missing letter.
"""

import numpy as np

from libc.math cimport M_LN2, log, sqrt
from libc.stdint cimport int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from djcore._kernels.dispatch cimport DJ_CHAIN_BATCH, DJ_MOST_LANES, dj_chain, primitives

# Forward rows kept at a time. A longer sequence is redone in blocks, from saved rows.
BLOCK_BYTES = 1 << 21


cdef zeros(Py_ssize_t n, Py_ssize_t stride):
    """Rows that start on a cache line."""
    memory = np.zeros(n * stride + DJ_MOST_LANES)
    cdef double[::1] view = memory
    cdef Py_ssize_t skip = -<size_t>&view[0] % 64 // sizeof(double)
    return memory[skip : skip + n * stride].reshape(n, stride)


cdef class Chain:
    cdef dj_chain chain
    cdef Py_ssize_t n_letters
    cdef double[:, ::1] start, transitions, transposed, emissions

    def __init__(self, start, transitions, emissions):
        n, self.n_letters = emissions.shape
        stride = (n + DJ_MOST_LANES - 1) // DJ_MOST_LANES * DJ_MOST_LANES
        padded = [zeros(rows, stride) for rows in (1, stride, stride, self.n_letters + 1)]
        padded[0][0, :n] = start
        padded[1][:n, :n] = transitions
        padded[2][:n, :n] = transitions.T
        padded[3][:, :n] = np.vstack([emissions.T, np.ones(n)])
        self.start, self.transitions, self.transposed, self.emissions = padded
        self.chain = dj_chain(
            n, stride, &self.transitions[0, 0], &self.transposed[0, 0], &self.emissions[0, 0]
        )

    cdef double total(self, const double *ahead, double exponent) noexcept nogil:
        cdef double mass = 0
        cdef Py_ssize_t s
        for s in range(self.chain.n_states):
            mass += ahead[s]
        return log(mass) + exponent * M_LN2

    def log_prob(self, const int32_t[::1] letters, const int64_t[::1] ends, double[::1] out):
        cdef double[:, ::1] work = zeros(2, self.chain.stride)
        cdef Py_ssize_t i, n
        cdef double exponent
        with nogil:
            for i in range(out.shape[0]):
                n, out[i] = ends[i + 1] - ends[i], 0
                if n:
                    memcpy(&work[0, 0], &self.start[0, 0], self.chain.stride * sizeof(double))
                    exponent = primitives(sizeof(double)).chain_forward(
                        &self.chain, &letters[ends[i]], n, &work[0, 0], &work[1, 0], 0
                    )
                    out[i] = self.total(&work[0, 0], exponent)

    cdef void drain(self, double[:, ::1] sums, double *out) noexcept nogil:
        cdef Py_ssize_t n = self.chain.n_states, s, t
        for s in range(n):
            out[s] += sums[0, s]
            for t in range(n):
                out[n + s * n + t] += sums[1 + s, t] * self.transitions[s, t]
            for t in range(self.n_letters):
                out[n + n * n + s * self.n_letters + t] += sums[1 + self.chain.stride + t, s]
        memset(&sums[0, 0], 0, sums.shape[0] * sums.shape[1] * sizeof(double))

    def count(
        self,
        const int32_t[::1] letters,
        const int64_t[::1] ends,
        const double[::1] weights,
        double[::1] log_probs,
        double[:, ::1] counts,
        double[:, ::1] posteriors=None,
    ):
        """Add the weighted expected counts of starts, transitions and emissions to `counts`.

        It has a row for each sequence, or one for all. `posteriors` has a row for each letter.
        """
        cdef Py_ssize_t stride = self.chain.stride, size = stride * sizeof(double)
        cdef Py_ssize_t longest = np.diff(ends).max(initial=1)
        cdef Py_ssize_t block = min(longest, max(BLOCK_BYTES // size, int(sqrt(longest))))
        cdef double[:, ::1] rows = zeros(block, stride), saved = zeros(longest // block + 1, stride)
        cdef double[:, ::1] scratch = zeros(2 * DJ_CHAIN_BATCH + 2, stride)
        cdef double[:, ::1] sums = zeros(stride + self.n_letters + 2, stride)
        cdef double[:, ::1] carried = zeros(1, stride)
        cdef double *state = &carried[0, 0]
        cdef double exponent
        cdef Py_ssize_t i, b, s, t, first, n, last, n_sequences = log_probs.shape[0]
        cdef bint keep = posteriors is not None
        with nogil:
            for i in range(n_sequences):
                log_probs[i] = exponent = 0
                if ends[i + 1] == ends[i]:
                    continue
                last = (ends[i + 1] - ends[i] - 1) // block
                memcpy(state, &self.start[0, 0], size)
                for b in range(last + 1):
                    first = ends[i] + b * block
                    memcpy(&saved[b, 0], state, size)
                    exponent += primitives(sizeof(double)).chain_forward(
                        &self.chain, &letters[first], min(block, ends[i + 1] - first), state,
                        &rows[0, 0], stride if b == last else 0,
                    )
                log_probs[i] = self.total(state, exponent)
                memcpy(state, &self.emissions[self.n_letters, 0], size)
                for b in range(last, -1, -1):
                    first = ends[i] + b * block
                    n = min(block, ends[i + 1] - first)
                    if b < last:
                        primitives(sizeof(double)).chain_forward(
                            &self.chain, &letters[first], n, &saved[b, 0], &rows[0, 0], stride
                        )
                    primitives(sizeof(double)).chain_backward(
                        &self.chain, &letters[first], n, b == last, weights[i], state,
                        &rows[0, 0], &scratch[0, 0], &sums[1, 0], &sums[1 + stride, 0],
                    )
                    for t in range(n if keep else 0):
                        for s in range(self.chain.n_states):
                            posteriors[first + t, s] = rows[t, s]
                for s in range(self.chain.n_states):
                    sums[0, s] += weights[i] * rows[0, s]
                if counts.shape[0] > 1:
                    self.drain(sums, &counts[i, 0])
            self.drain(sums, &counts[0, 0])

    def viterbi(
        self,
        const int32_t[::1] letters,
        const int64_t[::1] ends,
        double[::1] log_probs,
        int32_t[::1] states,
    ):
        """Each sequence's likeliest path, laid out like `letters`, and its joint probability."""
        cdef Py_ssize_t n = self.chain.n_states, i, t, s, r, best
        cdef double[::1] start = np.log(self.start[0, :n])
        cdef double[:, ::1] into = np.log(self.transposed[:n, :n])
        cdef double[:, ::1] emit = np.log(self.emissions[:, :n]), scores = np.empty((2, n))
        cdef uint16_t[:, ::1] back = np.empty((np.diff(ends).max(initial=1), n), np.uint16)
        cdef double top, score
        with nogil:
            for i in range(log_probs.shape[0]):
                log_probs[i] = 0
                if ends[i + 1] == ends[i]:
                    continue
                for t in range(ends[i + 1] - ends[i]):
                    for s in range(n):
                        top, best = start[s], 0
                        for r in range(n if t else 0):
                            score = scores[~t & 1, r] + into[s, r]
                            if r == 0 or score > top:
                                top, best = score, r
                        scores[t & 1, s], back[t, s] = top + emit[letters[ends[i] + t], s], best
                t, best = ends[i + 1] - ends[i] - 1, 0
                for s in range(n):
                    if scores[t & 1, s] > scores[t & 1, best]:
                        best = s
                log_probs[i] = scores[t & 1, best]
                for t in range(t, -1, -1):
                    states[ends[i] + t] = best
                    best = back[t, best]


cdef inline int32_t pick(const double *cumulative, Py_ssize_t n, double chance) noexcept nogil:
    cdef int32_t k = 0
    while k < n - 1 and cumulative[k] <= chance:
        k += 1
    return k


def walk(
    const double[:, ::1] moves,
    const double[:, ::1] emissions,
    const int64_t[::1] ends,
    const double[:, ::1] chances,
    int32_t[::1] states,
    int32_t[::1] letters,
):
    """Draw from cumulative probabilities, with two uniform chances a letter.

    The last row of `moves` is the start.
    """
    cdef Py_ssize_t n = emissions.shape[0], i, t, state
    with nogil:
        for i in range(ends.shape[0] - 1):
            state = n
            for t in range(ends[i], ends[i + 1]):
                state = pick(&moves[state, 0], n, chances[t, 0])
                states[t] = state
                letters[t] = pick(&emissions[state, 0], emissions.shape[1], chances[t, 1])
