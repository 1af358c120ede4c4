"""Cuts packed documents into n-grams, and numbers them.

A row is a run of 64-bit entries, each a term's number above a 32-bit count.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from djcore._kernels.table cimport Slot, Table, clear, home, insert, key_of, make_room, probe
from djcore._kernels.utf8 cimport KIND, PADDING, SPACE, Buffer, decode, prefetch, reserve, width
from djcore._kernels.words cimport find_words

cdef enum:
    # Terms wait in a queue this long while their slots are fetched from memory.
    QUEUE = 64

cdef struct Term:
    const uint8_t *text
    Py_ssize_t size
    uint64_t key

cdef struct Reader:
    Table *table
    const Table *stop_words
    const uint8_t *kinds
    bint learning
    Py_ssize_t shortest, longest
    Buffer edges, joined, entries
    Py_ssize_t row_start, n_entries, n_waiting
    Term waiting[QUEUE]

ctypedef int (*Analyzer)(Reader *, const uint8_t *, Py_ssize_t) except -1 nogil


cdef int flush(Reader *reader) except -1 nogil:
    """Add the waiting terms to the row. Only a table that learns can merge their repeats."""
    cdef Table *table = reader.table
    cdef Py_ssize_t k, place, size = reader.n_entries - reader.row_start
    cdef Term *term
    cdef Slot *slot
    cdef uint64_t entry
    cdef bint repeated
    reserve(&reader.entries, 8 * (reader.n_entries + QUEUE + 1))
    cdef uint64_t *row = <uint64_t *>reader.entries.data + reader.row_start
    if reader.learning:
        make_room(table, QUEUE)
        for k in range(reader.n_waiting):
            term = reader.waiting + k
            slot = probe(table, term.key, term.text, term.size)
            if not slot.key:
                insert(table, slot, term.key, term.text, term.size)
            # Written to compile without branches, since repeats are hard to predict.
            entry = row[size] = <uint64_t>slot.term << 32
            place = min(<Py_ssize_t>slot.place, size)
            repeated = (row[place] ^ entry) >> 32 == 0
            place = size + ((place - size) & -<Py_ssize_t>repeated)
            row[place] += 1
            slot.place = place
            size += place == size
    else:
        for k in range(reader.n_waiting):
            term = reader.waiting + k
            slot = probe(table, term.key, term.text, term.size)
            row[size] = <uint64_t>slot.term << 32 | 1
            size += slot.key != 0
    reader.n_entries, reader.n_waiting = reader.row_start + size, 0
    return 0


cdef inline int emit(Reader *reader, const uint8_t *text, Py_ssize_t size) except -1 nogil:
    cdef uint64_t key = key_of(text, size)
    prefetch(reader.table.slots + home(reader.table, key))
    reader.waiting[reader.n_waiting] = Term(text, size, key)
    reader.n_waiting += 1
    return flush(reader) if reader.n_waiting == QUEUE else 0


cdef inline int windows(
    Reader *reader, const int32_t *starts, Py_ssize_t n_units, Py_ssize_t gap
) except -1 nogil:
    """Emit the n-grams of units that lie in `joined`, each followed by `gap` bytes."""
    cdef const uint8_t *joined = <uint8_t *>reader.joined.data
    cdef Py_ssize_t i, n
    for n in range(reader.shortest, min(reader.longest, n_units) + 1):
        for i in range(n_units - n + 1):
            emit(reader, joined + starts[i], starts[i + n] - starts[i] - gap)
    return 0


cdef int word_grams(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    cdef int32_t *edges = <int32_t *>reader.edges.data
    cdef Py_ssize_t i, size, used = 0, n_kept = 0
    cdef const uint8_t *word
    for i in range(find_words(text, n, reader.kinds, edges)):
        word, size = text + edges[2 * i], edges[2 * i + 1] - edges[2 * i]
        if reader.stop_words and probe(reader.stop_words, key_of(word, size), word, size).key:
            continue
        if reader.longest == 1:
            emit(reader, word, size)
            continue
        reserve(&reader.joined, used + size + 1 + PADDING)
        memcpy(<uint8_t *>reader.joined.data + used, word, size)
        (<uint8_t *>reader.joined.data)[used + size] = b" "
        edges[n_kept] = used
        used += size + 1
        n_kept += 1
    edges[n_kept] = used
    return windows(reader, edges, n_kept, 1)


cdef Py_ssize_t squeeze(
    Reader *reader, const uint8_t *text, Py_ssize_t n, bint padded
) except -1 nogil:
    """Copy the text to `joined`, note where each character starts, and return their number.

    Two or more blanks become a space. If `padded`, so does one, and so does each end.
    """
    reserve(&reader.joined, n + 2 + PADDING)
    cdef uint8_t *joined = <uint8_t *>reader.joined.data
    cdef int32_t *starts = <int32_t *>reader.edges.data
    cdef Py_ssize_t size, i = 0, used = padded, count = padded
    cdef bint blank, after_blank = padded
    joined[0], starts[0] = b" ", 0
    while i < n:
        size = width(text[i])
        blank = reader.kinds[decode(text + i)] & KIND == SPACE
        if blank and after_blank:
            count -= 1
            used = starts[count]
        starts[count] = used
        count += 1
        if blank and (after_blank or padded):
            joined[used] = b" "
            used += 1
        else:
            memcpy(joined + used, text + i, 4)
            used += size
        after_blank = blank
        i += size
    if padded and not after_blank:
        joined[used], starts[count] = b" ", used
        used += 1
        count += 1
    starts[count] = used
    return count


cdef int char_grams(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    return windows(reader, <int32_t *>reader.edges.data, squeeze(reader, text, n, False), 0)


cdef int char_wb_grams(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    cdef Py_ssize_t i, first = 0, count = squeeze(reader, text, n, True)
    cdef const uint8_t *joined = <uint8_t *>reader.joined.data
    cdef const int32_t *starts = <int32_t *>reader.edges.data
    for i in range(1, count):
        if joined[starts[i]] == b" ":
            if i + 1 - first < reader.shortest:
                emit(reader, joined + starts[first], starts[i + 1] - starts[first])
            else:
                windows(reader, starts + first, i + 1 - first, 0)
            first = i
    return 0


cdef class Terms:
    """Numbered terms. Threads may share them, unless they are learning.

    A learnt term's tallies are its documents and, if asked for, its occurrences.
    """

    cdef Table table
    cdef Buffer tallies
    cdef Py_ssize_t n_tallied
    cdef readonly Py_ssize_t n_tallies

    def __cinit__(self, bint occurrences=False):
        self.n_tallies = 1 + occurrences
        make_room(&self.table, 0)

    def __dealloc__(self):
        clear(&self.table)
        free(self.tallies.data)

    @property
    def n_terms(self):
        return self.table.size

    @property
    def n_bytes(self):
        return (<int64_t *>self.table.offsets.data)[self.table.size]

    def extend(self, const uint8_t[::1] blob, const int64_t[::1] offsets):
        """Add the terms between the offsets, except those known already. `blob` is padded."""
        cdef Py_ssize_t i, size, n = offsets.shape[0] - 1
        cdef const uint8_t *text
        cdef uint64_t key
        cdef Slot *slot
        with nogil:
            make_room(&self.table, n)
            for i in range(n):
                if i + 16 < n:
                    key = key_of(&blob[offsets[i + 16]], offsets[i + 17] - offsets[i + 16])
                    prefetch(self.table.slots + home(&self.table, key))
                text, size = &blob[offsets[i]], offsets[i + 1] - offsets[i]
                key = key_of(text, size)
                slot = probe(&self.table, key, text, size)
                if not slot.key:
                    insert(&self.table, slot, key, text, size)

    def find(self, bytes term):
        """A term's number, or -1."""
        cdef bytes padded = term + bytes(PADDING)
        cdef Slot *slot = probe(&self.table, key_of(padded, len(term)), padded, len(term))
        return slot.term if slot.key else -1

    def read(
        self,
        bytes blob,
        const int64_t[::1] ends,
        const uint8_t[::1] kinds,
        str analyzer,
        Py_ssize_t shortest,
        Py_ssize_t longest,
        Terms stop_words,
        bint learning,
    ):
        """Return the `indptr` and the entries, in no order, of packed documents.

        If `learning`, new terms are added, and all are tallied. Otherwise new terms are
        passed over, and a row has an entry for each occurrence.
        """
        indptr = np.empty(ends.shape[0] + 1, np.int64)
        cdef int64_t[::1] row_starts = indptr
        cdef const uint8_t *text = blob
        cdef Py_ssize_t i, start = 0
        cdef Analyzer analyze = word_grams
        if analyzer != "word":
            analyze = char_grams if analyzer == "char" else char_wb_grams
        cdef Reader reader
        memset(&reader, 0, sizeof(Reader))
        reader.table, reader.kinds, reader.learning = &self.table, &kinds[0], learning
        reader.shortest, reader.longest = shortest, longest
        if stop_words is not None:
            reader.stop_words = &stop_words.table
        cdef uint64_t[::1] out
        try:
            with nogil:
                row_starts[0] = 0
                for i in range(ends.shape[0]):
                    if ends[i] > start:
                        reserve(&reader.edges, 8 * (ends[i] - start + 2))
                        analyze(&reader, text + start, ends[i] - start)
                        flush(&reader)
                    row_starts[i + 1] = reader.row_start = reader.n_entries
                    start = ends[i]
                if learning:
                    self.tally(<uint64_t *>reader.entries.data, reader.n_entries)
            out = entries = np.empty(reader.n_entries, np.uint64)
            if reader.n_entries:
                memcpy(&out[0], reader.entries.data, 8 * reader.n_entries)
            return indptr, entries
        finally:
            free(reader.edges.data)
            free(reader.joined.data)
            free(reader.entries.data)

    cdef int tally(self, const uint64_t *entries, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t k, step = self.n_tallies
        reserve(&self.tallies, 8 * step * self.table.size)
        cdef int64_t *tallies = <int64_t *>self.tallies.data
        for k in range(step * self.n_tallied, step * self.table.size):
            tallies[k] = 0
        self.n_tallied = self.table.size
        for k in range(n):
            prefetch(tallies + step * (entries[min(k + 16, n - 1)] >> 32))
            tallies[step * (entries[k] >> 32)] += 1
            if step == 2:
                tallies[2 * (entries[k] >> 32) + 1] += <uint32_t>entries[k]
        return 0

    def drain(self, uint8_t[::1] blob, int64_t start, int64_t[::1] ends, int64_t[:, ::1] tallies):
        """Move the terms to `blob[start:]`, and their tallies to the rows of `tallies`."""
        cdef const int64_t *offsets = <int64_t *>self.table.offsets.data
        cdef Py_ssize_t k, n = self.n_tallied
        with nogil:
            # The slots go first, which lowers the peak of memory.
            free(self.table.slots)
            self.table.slots = NULL
            if n:
                memcpy(&blob[start], self.table.blob.data, offsets[n])
                memcpy(&tallies[0, 0], self.tallies.data, 8 * n * self.n_tallies)
            for k in range(n):
                ends[k] = start + offsets[k + 1]
            free(self.tallies.data)
            self.tallies.data, self.tallies.size, self.n_tallied = NULL, 0, 0
            clear(&self.table)
            make_room(&self.table, 0)


def word_edges(bytes blob, Py_ssize_t size, const uint8_t[::1] kinds):
    """The start and stop of each word in one packed document."""
    edges = np.empty((size + 1, 2), np.int32)
    cdef int32_t[:, ::1] out = edges
    return edges[: find_words(blob, size, &kinds[0], &out[0, 0])]
