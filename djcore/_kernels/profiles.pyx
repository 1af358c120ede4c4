"""One profile HMM over sequences laid end to end, as in `chains`. Scores are odds against the
background, which the insert states emit.

Node 0's match state is the beginning, and the last node's move to a match is the end.
"""

import numpy as np

from libc.math cimport M_LN2, exp2, ilogb, log, scalbn, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from djcore._kernels.dispatch cimport (
    DJ_MOST_LANES, DJ_UNREACHED, dj_diagonal, dj_profile, primitives
)

# Cells kept at a time. A larger table is redone in blocks, from saved cells.
BLOCK_BYTES = 1 << 23

# The exponents that a table may span in plain doubles, with room for a cell's other states.
PLAIN_BITS = 800

cdef enum:
    MATCH, INSERT, DELETE


cdef class Profile:
    cdef dj_profile profile
    # `size` is the doubles in a diagonal. Node k is at index k + 1 of a plane.
    cdef Py_ssize_t length, n_letters, size
    cdef double[:, ::1] transitions, odds
    # A flank and then deletions reach any cell, from either end, which bounds it from below.
    cdef double room, letter_bits

    def __init__(self, transitions, odds):
        # `transitions` is (length + 1, 3, 3), and `odds` is (length, letters).
        self.length, self.n_letters = odds.shape
        # An odd number of cache lines, so that planes do not compete for the same sets.
        stride = ((self.length + 2) // DJ_MOST_LANES + 2 | 1) * DJ_MOST_LANES
        moves, emitted = np.zeros((9, stride)), np.ones((self.n_letters + 1, stride))
        moves[:, 1 : self.length + 2] = transitions.reshape(-1, 9).T
        moves[MATCH, 0] = 1
        emitted[: self.n_letters, 2 : self.length + 2] = odds.T
        self.transitions, self.odds, self.size = moves, emitted, 4 * stride
        self.profile = dj_profile(stride, &self.transitions[0, 1], &self.odds[0, 1])
        with np.errstate(divide="ignore"):
            bits = -np.log2(transitions)
        self.letter_bits = max(bits[0, INSERT, INSERT], bits[self.length, INSERT, INSERT])
        self.room = PLAIN_BITS - bits[1 : self.length, DELETE, DELETE].sum()
        if min(odds.min(), transitions[transitions > 0].min()) < 2.0**-24:
            self.room = -1

    cdef inline double plain_limit(self, Py_ssize_t n) noexcept nogil:
        """The highest total that needs no exponents, or 0 if cells could underflow without."""
        cdef double room = self.room - n * self.letter_bits
        return exp2(room) if room > 0 else 0

    cdef void load(self, const int32_t[::1] letters, Py_ssize_t first, Py_ssize_t n,
                   int64_t *reverse) noexcept nogil:
        """Letters run backwards along a diagonal. Missing ones pad the sequence's start."""
        cdef Py_ssize_t t
        for t in range(n + DJ_MOST_LANES):
            reverse[t] = self.profile.stride * (
                letters[first + n - 1 - t] if t < n else self.n_letters
            )

    cdef inline dj_diagonal diagonal(self, const int64_t *reverse, Py_ssize_t n,
                                     Py_ssize_t d, bint plain) noexcept nogil:
        return dj_diagonal(max(d - n, 0), min(d, self.length), reverse + n - d, plain)

    cdef void seed(self, double *far, double *near, Py_ssize_t node) noexcept nogil:
        """Two diagonals outside the table, empty but for a match at this node of the farther."""
        cdef Py_ssize_t stride = self.profile.stride, k
        memset(far, 0, 3 * stride * sizeof(double))
        for k in range(stride):
            far[3 * stride + k] = DJ_UNREACHED
        memcpy(near, far, self.size * sizeof(double))
        far[node + 1], far[3 * stride + node + 1] = 1, 0

    cdef double *sweep(self, const int64_t *reverse, Py_ssize_t n, Py_ssize_t first,
                       Py_ssize_t stop, double *ring, Py_ssize_t slots, bint plain) noexcept nogil:
        """Forward diagonals into a ring, whose first two slots hold the two before them.

        Returns the last one.
        """
        cdef double *far = ring
        cdef double *near = ring + self.size
        cdef double *out
        cdef dj_diagonal cells
        cdef Py_ssize_t d
        for d in range(first, stop):
            cells = self.diagonal(reverse, n, d, plain)
            out = near + self.size if near < ring + (slots - 1) * self.size else ring
            primitives(sizeof(double)).profile_forward(
                &self.profile, &cells, far + 1, near + 1, out + 1
            )
            far, near = near, out
        return near

    cdef double ending(self, const double *cells, bint plain, double *exponent) noexcept nogil:
        cdef Py_ssize_t stride = self.profile.stride, k = self.length + 1, s
        cdef double total = 0
        for s in range(3):
            total += cells[s * stride + k] * self.transitions[3 * s + MATCH, k]
        exponent[0] = 0 if plain else cells[3 * stride + k]
        return total

    def log_odds(self, const int32_t[::1] letters, const int64_t[::1] ends, double[:] out):
        cdef int64_t[::1] reverse = np.empty(np.diff(ends).max(initial=0) + DJ_MOST_LANES, np.int64)
        cdef double[:, ::1] ring = np.empty((3, self.size))
        cdef Py_ssize_t i, n
        cdef double total = 0, exponent = 0, limit
        cdef double *cells
        cdef int plain
        with nogil:
            for i in range(out.shape[0]):
                n = ends[i + 1] - ends[i]
                self.load(letters, ends[i], n, &reverse[0])
                limit = self.plain_limit(n)
                for plain in range(limit > 0, -1, -1):
                    self.seed(&ring[0, 0], &ring[1, 0], -1)
                    cells = self.sweep(&reverse[0], n, 0, n + self.length + 1, &ring[0, 0], 3, plain)
                    total = self.ending(cells, plain, &exponent)
                    if not plain or total <= limit:
                        break
                out[i] = log(total) + exponent * M_LN2

    cdef void drain(self, double[:, ::1] sums, double[:] out) noexcept nogil:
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

    def count(
        self,
        const int32_t[::1] letters,
        const int64_t[::1] ends,
        const double[:] weights,
        double[:] log_odds,
        double[:, :] counts,
    ):
        """Add the weighted expected counts of matched letters, then of the transitions that are
        not zero, to `counts`. It has a row for each sequence, or one for all.

        A sequence with no weight is skipped.
        """
        cdef Py_ssize_t longest = np.diff(ends).max(initial=0), most = longest + self.length + 1
        cdef Py_ssize_t size = self.size * sizeof(double)
        cdef Py_ssize_t block = min(most, max(BLOCK_BYTES // size, int(sqrt(2 * most)), 2))
        cdef int64_t[::1] reverse = np.empty(longest + DJ_MOST_LANES, np.int64)
        cdef double[:, ::1] table = np.empty((block + 2, self.size))
        cdef double[:, ::1] saved = np.empty((most // block + 1, 2 * self.size))
        cdef double[:, ::1] ring = np.empty((3, self.size))
        cdef double[:, ::1] sums = np.zeros((10 + self.n_letters, self.profile.stride))
        cdef Py_ssize_t i, n, b, d, last, stop
        cdef double *cells = NULL
        cdef double total = 0, exponent = 0, limit
        cdef int plain = 0
        cdef dj_diagonal diagonal
        with nogil:
            for i in range(weights.shape[0]):
                if not weights[i]:
                    continue
                n = ends[i + 1] - ends[i]
                stop = n + self.length + 1
                last = (stop - 1) // block
                self.load(letters, ends[i], n, &reverse[0])
                limit = self.plain_limit(n)
                for plain in range(limit > 0, -1, -1):
                    self.seed(&table[0, 0], &table[1, 0], -1)
                    for b in range(last + 1):
                        if b:
                            memcpy(&table[0, 0], &table[block, 0], 2 * size)
                        memcpy(&saved[b, 0], &table[0, 0], 2 * size)
                        cells = self.sweep(
                            &reverse[0], n, b * block, min((b + 1) * block, stop), &table[0, 0],
                            block + 2, plain,
                        )
                    total = self.ending(cells, plain, &exponent)
                    if not plain or total <= limit:
                        break
                log_odds[i] = log(total) + exponent * M_LN2
                exponent += ilogb(total)
                if not plain:
                    total = scalbn(total, -ilogb(total))
                self.seed(&ring[(stop + 1) % 3, 0], &ring[stop % 3, 0], self.length + 1)
                for b in range(last, -1, -1):
                    if b < last:
                        memcpy(&table[0, 0], &saved[b, 0], 2 * size)
                        self.sweep(
                            &reverse[0], n, b * block, (b + 1) * block, &table[0, 0], block + 2,
                            plain,
                        )
                    for d in range(min((b + 1) * block, stop) - 1, b * block - 1, -1):
                        diagonal = self.diagonal(&reverse[0], n, d, plain)
                        primitives(sizeof(double)).profile_backward(
                            &self.profile, &diagonal, &ring[(d + 2) % 3, 1], &ring[(d + 1) % 3, 1],
                            &ring[d % 3, 1], &table[d - b * block + 2, 1], weights[i] / total,
                            exponent, &sums[0, 1], &sums[9, 1],
                        )
                if counts.shape[0] > 1:
                    self.drain(sums, counts[i])
            self.drain(sums, counts[0])
