"""The likeliest path of a sequence through a profile, in the terms of `profiles`."""

import numpy as np

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

# Pointers kept at a time. A larger table is redone in blocks, from saved rows.
BLOCK_BYTES = 1 << 23

cdef enum:
    MATCH, INSERT, DELETE


cdef inline double best(const double *cell, const double *moves, int to,
                        uint8_t *back) noexcept nogil:
    """The best way from a cell to a state. The state it leaves goes in two bits of `back`."""
    cdef double top = cell[0] + moves[to], score
    cdef int s, source = 0
    for s in range(1, 3):
        score = cell[s] + moves[3 * s + to]
        source = s if score > top else source
        top = score if score > top else top
    back[0] |= source << 2 * to
    return top


cdef void advance(const double *moves, const double *odds, Py_ssize_t length,
                  const double *above, double *row, uint8_t *back) noexcept nogil:
    """The row after one more letter, or the first row if there is none above."""
    cdef Py_ssize_t k
    for k in range(length + 1):
        back[k] = 0
        row[3 * k + MATCH] = row[3 * k + INSERT] = row[3 * k + DELETE] = -INFINITY
        if above:
            row[3 * k + INSERT] = best(above + 3 * k, moves + 9 * k, INSERT, back + k)
        elif not k:
            row[MATCH] = 0
        if k:
            row[3 * k + DELETE] = best(row + 3 * k - 3, moves + 9 * k - 9, DELETE, back + k)
        if k and above:
            row[3 * k] = odds[k - 1] + best(above + 3 * k - 3, moves + 9 * k - 9, MATCH, back + k)


def align(const double[:, :, ::1] moves, const double[:, ::1] odds, const int32_t[::1] letters):
    """The path as a string of M, I and D, and its log-odds.

    Both tables hold logarithms, and `odds` has a row for each letter and for a missing one.
    """
    cdef Py_ssize_t n = letters.shape[0], length = odds.shape[1], nodes = length + 1
    cdef Py_ssize_t block = min(n + 1, max(BLOCK_BYTES // nodes, int(sqrt(24 * n)), 1))
    cdef Py_ssize_t last = n // block, size = 3 * nodes * sizeof(double)
    cdef double[:, ::1] rows = np.empty((2, 3 * nodes)), saved = np.empty((last + 1, 3 * nodes))
    cdef uint8_t[:, ::1] back = np.empty((block, nodes), np.uint8)
    path = np.empty(n + length, np.uint8)
    cdef uint8_t[::1] steps = path
    cdef const char *names = b"MID"
    cdef Py_ssize_t turn, b, r, i = n, k = length, at = n + length
    cdef uint8_t state = 0, source
    cdef double score = 0
    with nogil:
        # Out through every block, then back through each again to follow its pointers.
        for turn in range(2 * last + 1):
            b = min(turn, 2 * last - turn)
            if turn > last:
                memcpy(&rows[~(b * block) & 1, 0], &saved[b, 0], size)
            elif b:
                memcpy(&saved[b, 0], &rows[~(b * block) & 1, 0], size)
            for r in range(b * block, min((b + 1) * block, n + 1)):
                advance(
                    &moves[0, 0, 0], &odds[letters[r - 1] if r else 0, 0], length,
                    &rows[~r & 1, 0] if r else NULL, &rows[r & 1, 0], &back[r - b * block, 0],
                )
            if turn == last:
                score = best(&rows[n & 1, 3 * length], &moves[length, 0, 0], MATCH, &state)
            while turn >= last and i >= b * block and (i or k):
                at -= 1
                steps[at] = names[state]
                source = back[i - b * block, k] >> 2 * state & 3
                i -= state != DELETE
                k -= state != INSERT
                state = source
    return path[at:].tobytes().decode(), score
