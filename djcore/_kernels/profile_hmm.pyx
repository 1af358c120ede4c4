"""One profile HMM over concatenated sequences, as in `hmm`. Scores are odds against the
background, which the insert states emit.

Node 0's match state is the beginning, and the last node's transition to a match is the end.
"""

import numpy as np

from libc.math cimport INFINITY, M_LN2, exp2, ilogb, log, scalbn, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from djcore._kernels.dispatch cimport (
    DJ_MAX_LANES, DJ_ZERO_EXPONENT, dj_diagonal, dj_profile, primitives
)

# Cells kept at a time. A larger table is recomputed in blocks, from checkpoints.
BLOCK_BYTES = 1 << 23

# The exponents that a table may span in unscaled doubles, with room for a cell's other states.
UNSCALED_BITS = 800

cdef enum:
    MATCH, INSERT, DELETE


cdef class ProfileKernel:
    cdef dj_profile profile
    # `size` is the doubles in a diagonal. Node k is at index k + 1 of a plane.
    cdef Py_ssize_t length, n_letters, size
    cdef double[:, ::1] transitions, odds
    # Insertions and then deletions reach any cell, from either end, which bounds it from below.
    cdef double spare_bits, letter_bits

    def __init__(self, transitions, odds):
        self.length, self.n_letters = odds.shape
        # An odd number of cache lines, so that planes do not compete for the same sets.
        stride = ((self.length + 2) // DJ_MAX_LANES + 2 | 1) * DJ_MAX_LANES
        transition_planes = np.zeros((9, stride))
        odds_planes = np.ones((self.n_letters + 1, stride))
        transition_planes[:, 1 : self.length + 2] = transitions.reshape(-1, 9).T
        transition_planes[MATCH, 0] = 1
        odds_planes[: self.n_letters, 2 : self.length + 2] = odds.T
        self.transitions, self.odds, self.size = transition_planes, odds_planes, 4 * stride
        self.profile = dj_profile(stride, &self.transitions[0, 1], &self.odds[0, 1])
        with np.errstate(divide="ignore"):
            bits = -np.log2(transitions)
        self.letter_bits = max(bits[0, INSERT, INSERT], bits[self.length, INSERT, INSERT])
        self.spare_bits = UNSCALED_BITS - bits[1 : self.length, DELETE, DELETE].sum()
        if min(odds.min(), transitions[transitions > 0].min()) < 2.0**-24:
            self.spare_bits = -1

    cdef inline double unscaled_limit(self, Py_ssize_t n) noexcept nogil:
        """The highest total that needs no exponents, or 0 if cells could underflow without."""
        cdef double spare_bits = self.spare_bits - n * self.letter_bits
        return exp2(spare_bits) if spare_bits > 0 else 0

    cdef void load_letters(self, const int32_t[::1] letters, Py_ssize_t first, Py_ssize_t n,
                           int64_t *reverse) noexcept nogil:
        """Letters run backwards along a diagonal. Missing ones pad the sequence's start."""
        cdef Py_ssize_t t
        for t in range(n + DJ_MAX_LANES):
            reverse[t] = self.profile.stride * (
                letters[first + n - 1 - t] if t < n else self.n_letters
            )

    cdef inline dj_diagonal diagonal(self, const int64_t *reverse, Py_ssize_t n,
                                     Py_ssize_t d, bint unscaled) noexcept nogil:
        return dj_diagonal(max(d - n, 0), min(d, self.length), reverse + n - d, unscaled)

    cdef void initialize(self, double *two_back, double *one_back, Py_ssize_t node) noexcept nogil:
        """Two diagonals outside the table, empty but for a match at this node of the farther."""
        cdef Py_ssize_t stride = self.profile.stride, k
        memset(two_back, 0, 3 * stride * sizeof(double))
        for k in range(stride):
            two_back[3 * stride + k] = DJ_ZERO_EXPONENT
        memcpy(one_back, two_back, self.size * sizeof(double))
        two_back[node + 1], two_back[3 * stride + node + 1] = 1, 0

    cdef double *forward(self, const int64_t *reverse, Py_ssize_t n, Py_ssize_t first,
                         Py_ssize_t stop, double *ring, Py_ssize_t slots,
                         bint unscaled) noexcept nogil:
        """Forward diagonals into a ring, whose first two slots hold the two before them.

        Returns the last one.
        """
        cdef double *two_back = ring
        cdef double *one_back = ring + self.size
        cdef double *out
        cdef dj_diagonal cells
        cdef Py_ssize_t d
        for d in range(first, stop):
            cells = self.diagonal(reverse, n, d, unscaled)
            out = one_back + self.size if one_back < ring + (slots - 1) * self.size else ring
            primitives(sizeof(double)).profile_forward(
                &self.profile, &cells, two_back + 1, one_back + 1, out + 1
            )
            two_back, one_back = one_back, out
        return one_back

    cdef double end_odds(self, const double *cells, bint unscaled, double *exponent) noexcept nogil:
        cdef Py_ssize_t stride = self.profile.stride, k = self.length + 1, s
        cdef double total = 0
        for s in range(3):
            total += cells[s * stride + k] * self.transitions[3 * s + MATCH, k]
        exponent[0] = 0 if unscaled else cells[3 * stride + k]
        return total

    def log_odds(self, const int32_t[::1] letters, const int64_t[::1] indptr, double[:] out):
        cdef Py_ssize_t longest = np.diff(indptr).max(initial=0)
        cdef int64_t[::1] reverse = np.empty(longest + DJ_MAX_LANES, np.int64)
        cdef double[:, ::1] ring = np.empty((3, self.size))
        cdef Py_ssize_t i, n
        cdef double total = 0, exponent = 0, limit
        cdef double *cells
        cdef int unscaled
        with nogil:
            for i in range(out.shape[0]):
                n = indptr[i + 1] - indptr[i]
                self.load_letters(letters, indptr[i], n, &reverse[0])
                limit = self.unscaled_limit(n)
                for unscaled in range(limit > 0, -1, -1):
                    self.initialize(&ring[0, 0], &ring[1, 0], -1)
                    cells = self.forward(
                        &reverse[0], n, 0, n + self.length + 1, &ring[0, 0], 3, unscaled
                    )
                    total = self.end_odds(cells, unscaled, &exponent)
                    if not unscaled or total <= limit:
                        break
                out[i] = log(total) + exponent * M_LN2

    cdef void flush_counts(self, double[:, ::1] sums, double[:] out) noexcept nogil:
        cdef Py_ssize_t k, s, at = 0
        for k in range(2, self.length + 2):
            for s in range(self.n_letters):
                out[at] += sums[9 + s, k]
                at += 1
        for k in range(1, self.length + 2):
            for s in range(9):
                if self.transitions[s, k]:
                    out[at] += sums[s, k] * self.transitions[s, k]
                    at += 1
        memset(&sums[0, 0], 0, sums.shape[0] * sums.shape[1] * sizeof(double))

    def expected_counts(
        self,
        const int32_t[::1] letters,
        const int64_t[::1] indptr,
        const double[:] sample_weight,
        double[:] log_odds,
        double[:, :] counts,
    ):
        cdef Py_ssize_t longest = np.diff(indptr).max(initial=0)
        cdef Py_ssize_t n_diagonals = longest + self.length + 1, size = self.size * sizeof(double)
        cdef Py_ssize_t block = max(BLOCK_BYTES // size, int(sqrt(2 * n_diagonals)), 2)
        block = min(block, n_diagonals)
        cdef int64_t[::1] reverse = np.empty(longest + DJ_MAX_LANES, np.int64)
        cdef double[:, ::1] table = np.empty((block + 2, self.size))
        cdef double[:, ::1] checkpoints = np.empty((n_diagonals // block + 1, 2 * self.size))
        cdef double[:, ::1] ring = np.empty((3, self.size))
        cdef double[:, ::1] sums = np.zeros((10 + self.n_letters, self.profile.stride))
        cdef Py_ssize_t i, n, b, d, last, stop
        cdef double *cells = NULL
        cdef double total = 0, exponent = 0, limit
        cdef int unscaled = 0
        cdef dj_diagonal diagonal
        with nogil:
            for i in range(sample_weight.shape[0]):
                if not sample_weight[i]:
                    continue
                n = indptr[i + 1] - indptr[i]
                stop = n + self.length + 1
                last = (stop - 1) // block
                self.load_letters(letters, indptr[i], n, &reverse[0])
                limit = self.unscaled_limit(n)
                for unscaled in range(limit > 0, -1, -1):
                    self.initialize(&table[0, 0], &table[1, 0], -1)
                    for b in range(last + 1):
                        if b:
                            memcpy(&table[0, 0], &table[block, 0], 2 * size)
                        memcpy(&checkpoints[b, 0], &table[0, 0], 2 * size)
                        cells = self.forward(
                            &reverse[0], n, b * block, min((b + 1) * block, stop), &table[0, 0],
                            block + 2, unscaled,
                        )
                    total = self.end_odds(cells, unscaled, &exponent)
                    if not unscaled or total <= limit:
                        break
                log_odds[i] = log(total) + exponent * M_LN2
                exponent += ilogb(total)
                if not unscaled:
                    total = scalbn(total, -ilogb(total))
                self.initialize(&ring[(stop + 1) % 3, 0], &ring[stop % 3, 0], self.length + 1)
                for b in range(last, -1, -1):
                    if b < last:
                        memcpy(&table[0, 0], &checkpoints[b, 0], 2 * size)
                        self.forward(
                            &reverse[0], n, b * block, (b + 1) * block, &table[0, 0], block + 2,
                            unscaled,
                        )
                    for d in range(min((b + 1) * block, stop) - 1, b * block - 1, -1):
                        diagonal = self.diagonal(&reverse[0], n, d, unscaled)
                        primitives(sizeof(double)).profile_backward(
                            &self.profile, &diagonal, &ring[(d + 2) % 3, 1], &ring[(d + 1) % 3, 1],
                            &ring[d % 3, 1], &table[d - b * block + 2, 1], sample_weight[i] / total,
                            exponent, &sums[0, 1], &sums[9, 1],
                        )
                if counts.shape[0] > 1:
                    self.flush_counts(sums, counts[i])
            self.flush_counts(sums, counts[0])


cdef inline double best(const double *cell, const double *log_a, int to,
                        uint8_t *trace) noexcept nogil:
    """The best score from a cell to a state. Its source goes in two bits of `trace`."""
    cdef double best_score = cell[0] + log_a[to], score
    cdef int s, source = 0
    for s in range(1, 3):
        score = cell[s] + log_a[3 * s + to]
        source = s if score > best_score else source
        best_score = score if score > best_score else best_score
    trace[0] |= source << 2 * to
    return best_score


cdef void viterbi_row(const double *log_a, const double *odds, Py_ssize_t length,
                      const double *previous, double *row, uint8_t *trace) noexcept nogil:
    """The row after one more letter, or the first row if `previous` is NULL.

    `log_a` is the logs of the transition probabilities.
    """
    cdef Py_ssize_t k
    for k in range(length + 1):
        trace[k] = 0
        row[3 * k + MATCH] = row[3 * k + INSERT] = row[3 * k + DELETE] = -INFINITY
        if previous:
            row[3 * k + INSERT] = best(previous + 3 * k, log_a + 9 * k, INSERT, trace + k)
        elif not k:
            row[MATCH] = 0
        if k:
            row[3 * k + DELETE] = best(row + 3 * k - 3, log_a + 9 * k - 9, DELETE, trace + k)
        if k and previous:
            row[3 * k + MATCH] = best(previous + 3 * k - 3, log_a + 9 * k - 9, MATCH, trace + k)
            row[3 * k + MATCH] += odds[k - 1]


def align(const double[:, :, ::1] log_a, const double[:, ::1] odds, const int32_t[::1] letters):
    cdef Py_ssize_t n = letters.shape[0], length = odds.shape[1], nodes = length + 1
    cdef Py_ssize_t block = min(n + 1, max(BLOCK_BYTES // nodes, int(sqrt(24 * n)), 1))
    cdef Py_ssize_t last = n // block, size = 3 * nodes * sizeof(double)
    cdef double[:, ::1] rows = np.empty((2, 3 * nodes))
    cdef double[:, ::1] checkpoints = np.empty((last + 1, 3 * nodes))
    cdef uint8_t[:, ::1] trace = np.empty((block, nodes), np.uint8)
    path = np.empty(n + length, np.uint8)
    cdef uint8_t[::1] steps = path
    cdef const char *names = b"MID"
    cdef Py_ssize_t visit, b, r, i = n, k = length, at = n + length
    cdef uint8_t state = 0, source
    cdef double score = 0
    with nogil:
        # Go forward through the blocks, then recompute each in reverse to trace the path back.
        for visit in range(2 * last + 1):
            b = min(visit, 2 * last - visit)
            if visit > last:
                memcpy(&rows[~(b * block) & 1, 0], &checkpoints[b, 0], size)
            elif b:
                memcpy(&checkpoints[b, 0], &rows[~(b * block) & 1, 0], size)
            for r in range(b * block, min((b + 1) * block, n + 1)):
                viterbi_row(
                    &log_a[0, 0, 0], &odds[letters[r - 1] if r else 0, 0], length,
                    &rows[~r & 1, 0] if r else NULL, &rows[r & 1, 0], &trace[r - b * block, 0],
                )
            if visit == last:
                score = best(&rows[n & 1, 3 * length], &log_a[length, 0, 0], MATCH, &state)
            while visit >= last and i >= b * block and (i or k):
                at -= 1
                steps[at] = names[state]
                source = trace[i - b * block, k] >> 2 * state & 3
                i -= state != DELETE
                k -= state != INSERT
                state = source
    return path[at:].tobytes().decode(), score
