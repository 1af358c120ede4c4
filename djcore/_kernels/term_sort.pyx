"""Sorts terms by their bytes, which for UTF-8 is the order of Python's strings.

Term k is `blob[offsets[k] : offsets[k + 1]]`, and the blob is padded.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from djcore._kernels.utf8 cimport leading, prefetch, reverse

cdef struct Item:
    uint64_t key
    int64_t term


cdef inline uint64_t key_at(
    const uint8_t *blob, const int64_t *offsets, int64_t term, Py_ssize_t depth
) noexcept nogil:
    """Seven bytes from `depth` on, then how many of them there are, or 8 if more follow."""
    cdef Py_ssize_t start = offsets[term] + depth, remaining = offsets[term + 1] - start
    return reverse(leading(blob + start, min(remaining, 7))) | min(remaining, 8)


cdef void sort_keys(Item *items, Item *scratch, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t positions[256]
    cdef Py_ssize_t i, j, start = 0
    cdef uint64_t differing = 0
    cdef int shift = 56, digit, low = 255, high = 0
    cdef Item item
    if n <= 24:
        for i in range(1, n):
            item, j = items[i], i
            while j and items[j - 1].key > item.key:
                items[j] = items[j - 1]
                j -= 1
            items[j] = item
        return
    for i in range(n):
        differing |= items[i].key ^ items[0].key
    if not differing:
        return
    while not differing >> shift:
        shift -= 8
    memset(positions, 0, sizeof(positions))
    for i in range(n):
        digit = items[i].key >> shift & 255
        positions[digit] += 1
        low, high = min(low, digit), max(high, digit)
    for digit in range(low, high + 1):
        positions[digit], start = start, start + positions[digit]
    for i in range(n):
        digit = items[i].key >> shift & 255
        scratch[positions[digit]] = items[i]
        positions[digit] += 1
    memcpy(items, scratch, n * sizeof(Item))
    start = 0
    for digit in range(low, high + 1):
        if positions[digit] - start > 1:
            sort_keys(items + start, scratch, positions[digit] - start)
        start = positions[digit]


cdef void sort_terms(
    const uint8_t *blob,
    const int64_t *offsets,
    Item *items,
    Item *scratch,
    Py_ssize_t n,
    Py_ssize_t depth,
) noexcept nogil:
    """Sort terms that agree before `depth`. A key is left 0 if its term repeats the last."""
    cdef Py_ssize_t i, start, stop, majority, n_majority
    while n:
        for i in range(n):
            prefetch(offsets + items[min(i + 32, n - 1)].term)
            prefetch(blob + offsets[items[min(i + 16, n - 1)].term])
            items[i].key = key_at(blob, offsets, items[i].term, depth)
        sort_keys(items, scratch, n)
        depth += 7
        start = majority = n_majority = 0
        while start < n:
            stop = start + 1
            while stop < n and items[stop].key == items[start].key:
                stop += 1
            if stop == start + 1 or items[start].key & 255 < 8:
                for i in range(start, stop):
                    items[i].key = i == start
            elif 2 * (stop - start) > n:
                # A majority is sorted by the loop, so that long terms cannot exhaust the stack.
                majority, n_majority = start, stop - start
            else:
                sort_terms(blob, offsets, items + start, scratch, stop - start, depth)
            start = stop
        items += majority
        n = n_majority


def prefix_keys(const uint8_t[::1] blob, const int64_t[::1] offsets, const int64_t[::1] terms):
    result = np.empty(terms.shape[0], np.uint64)
    cdef uint64_t[::1] out = result
    cdef Py_ssize_t i
    for i in range(terms.shape[0]):
        out[i] = key_at(&blob[0], &offsets[0], terms[i], 0)
    return result


def partition(
    const uint8_t[::1] blob,
    const int64_t[::1] offsets,
    Py_ssize_t start,
    Py_ssize_t stop,
    const uint64_t[::1] splitters,
):
    terms, bounds = np.empty(stop - start, np.int32), np.zeros(splitters.shape[0] + 3, np.int64)
    cdef int32_t[::1] out = terms
    cdef int64_t[::1] positions = bounds
    cdef uint8_t[::1] buckets = np.empty(stop - start, np.uint8)
    cdef Py_ssize_t i, bucket, step
    cdef uint64_t key
    with nogil:
        for i in range(stop - start):
            key = key_at(&blob[0], &offsets[0], start + i, 0)
            bucket, step = 0, (splitters.shape[0] + 1) >> 1
            while step:
                bucket += step & -<Py_ssize_t>(key >= splitters[bucket + step - 1])
                step >>= 1
            buckets[i] = bucket
            positions[bucket + 2] += 1
        for bucket in range(1, positions.shape[0]):
            positions[bucket] += positions[bucket - 1]
        for i in range(stop - start):
            out[positions[buckets[i] + 1]] = start + i
            positions[buckets[i] + 1] += 1
    return terms, bounds[: splitters.shape[0] + 2]


def sort_unique(
    const uint8_t[::1] blob,
    const int64_t[::1] offsets,
    const int64_t[:, ::1] counts,
    int32_t[::1] terms,
):
    cdef Py_ssize_t i, k, term, rank = -1, n = terms.shape[0]
    sums = np.zeros((n, counts.shape[1]), np.int64)
    cdef int64_t[:, ::1] out = sums
    cdef uint64_t[::1] memory = np.empty(4 * n + 1, np.uint64)
    cdef Item *items = <Item *>&memory[0]
    with nogil:
        for i in range(n):
            items[i].term = terms[i]
        sort_terms(&blob[0], &offsets[0], items, items + n, n, 0)
        for i in range(n):
            prefetch(&counts[items[min(i + 16, n - 1)].term, 0])
            term = items[i].term
            terms[i] = term if items[i].key else ~term
            rank += items[i].key
            for k in range(counts.shape[1]):
                out[rank, k] += counts[term, k]
    return sums[: rank + 1]


def scatter_by_rank(const int32_t[::1] terms, const int32_t[::1] by_rank, int32_t[::1] by_term):
    cdef Py_ssize_t i, rank = -1
    with nogil:
        for i in range(terms.shape[0]):
            rank += terms[i] >= 0
            by_term[max(terms[i], ~terms[i])] = by_rank[rank]


def term_lengths(const int64_t[::1] offsets, const int32_t[::1] terms, int64_t[::1] lengths):
    cdef Py_ssize_t i
    with nogil:
        for i in range(terms.shape[0]):
            lengths[i] = offsets[terms[i] + 1] - offsets[terms[i]]


def gather(
    const uint8_t[::1] blob,
    const int64_t[::1] offsets,
    const int32_t[::1] terms,
    uint8_t[::1] out,
    const int64_t[::1] starts,
):
    cdef Py_ssize_t i, start, n = terms.shape[0]
    with nogil:
        for i in range(n):
            if i + 32 < n:
                prefetch(&offsets[terms[i + 32]])
                prefetch(&blob[offsets[terms[i + 16]]])
            start = offsets[terms[i]]
            memcpy(&out[starts[i]], &blob[start], offsets[terms[i] + 1] - start)
