"""Cuts packed documents into n-grams, and numbers them.

A row is a run of 64-bit entries, each a term's number above a 32-bit count.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from djcore._kernels.hash_table cimport (
    Slot, Table, clear, first_slot, insert, key_of, probe, reserve_terms,
)
from djcore._kernels.utf8 cimport KIND, PADDING, SPACE, Buffer, decode, prefetch, reserve, width
from djcore._kernels.tokenizer cimport find_words


cdef int flush(Reader *reader) except -1 nogil:
    """Add the queued terms to the row. Repeats are merged only with `add_new`."""
    cdef Table *table = reader.table
    cdef Py_ssize_t k, position, size = reader.n_entries - reader.row_start
    cdef Term *term
    cdef Slot *slot
    cdef uint64_t entry
    cdef bint repeated
    reserve(&reader.entries, 8 * (reader.n_entries + QUEUE + 1))
    cdef uint64_t *row = <uint64_t *>reader.entries.data + reader.row_start
    if reader.add_new:
        reserve_terms(table, QUEUE)
        for k in range(reader.n_queued):
            term = reader.queue + k
            slot = probe(table, term.key, term.text, term.size)
            if not slot.key:
                insert(table, slot, term.key, term.text, term.size)
            # Written to compile without branches, since repeats are hard to predict.
            entry = row[size] = <uint64_t>slot.term << 32
            position = min(<Py_ssize_t>slot.position, size)
            repeated = (row[position] ^ entry) >> 32 == 0
            position = size + ((position - size) & -<Py_ssize_t>repeated)
            row[position] += 1
            slot.position = position
            size += position == size
    else:
        for k in range(reader.n_queued):
            term = reader.queue + k
            slot = probe(table, term.key, term.text, term.size)
            row[size] = <uint64_t>slot.term << 32 | 1
            size += slot.key != 0
    reader.n_entries, reader.n_queued = reader.row_start + size, 0
    return 0


cdef inline int emit(Reader *reader, const uint8_t *text, Py_ssize_t size) except -1 nogil:
    cdef uint64_t key = key_of(text, size)
    prefetch(reader.table.slots + first_slot(reader.table, key))
    reader.queue[reader.n_queued] = Term(text, size, key)
    reader.n_queued += 1
    return flush(reader) if reader.n_queued == QUEUE else 0


cdef inline int emit_ngrams(
    Reader *reader, const int32_t *starts, Py_ssize_t n_units, Py_ssize_t separator_size
) except -1 nogil:
    """Emit the n-grams of units that lie in `joined`, each followed by `separator_size` bytes."""
    cdef const uint8_t *joined = <uint8_t *>reader.joined.data
    cdef Py_ssize_t i, n
    for n in range(reader.min_n, min(reader.max_n, n_units) + 1):
        for i in range(n_units - n + 1):
            emit(reader, joined + starts[i], starts[i + n] - starts[i] - separator_size)
    return 0


cdef int word_ngrams(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    cdef int32_t *spans = <int32_t *>reader.spans.data
    cdef Py_ssize_t i, size, used = 0, n_kept = 0
    cdef const uint8_t *word
    for i in range(find_words(text, n, reader.kinds, spans)):
        word, size = text + spans[2 * i], spans[2 * i + 1] - spans[2 * i]
        if reader.stop_words and probe(reader.stop_words, key_of(word, size), word, size).key:
            continue
        if reader.max_n == 1:
            emit(reader, word, size)
            continue
        reserve(&reader.joined, used + size + 1 + PADDING)
        memcpy(<uint8_t *>reader.joined.data + used, word, size)
        (<uint8_t *>reader.joined.data)[used + size] = b" "
        spans[n_kept] = used
        used += size + 1
        n_kept += 1
    spans[n_kept] = used
    return emit_ngrams(reader, spans, n_kept, 1)


cdef Py_ssize_t collapse_whitespace(
    Reader *reader, const uint8_t *text, Py_ssize_t n, bint padded
) except -1 nogil:
    """Copy the text to `joined`, note where each character starts, and return their number.

    A run of whitespace becomes a space. If `padded`, so does a single one, and so does each end.
    """
    reserve(&reader.joined, n + 2 + PADDING)
    cdef uint8_t *joined = <uint8_t *>reader.joined.data
    cdef int32_t *starts = <int32_t *>reader.spans.data
    cdef Py_ssize_t size, i = 0, used = padded, count = padded
    cdef bint is_space, after_space = padded
    joined[0], starts[0] = b" ", 0
    while i < n:
        size = width(text[i])
        is_space = reader.kinds[decode(text + i)] & KIND == SPACE
        if is_space and after_space:
            count -= 1
            used = starts[count]
        starts[count] = used
        count += 1
        if is_space and (after_space or padded):
            joined[used] = b" "
            used += 1
        else:
            memcpy(joined + used, text + i, 4)
            used += size
        after_space = is_space
        i += size
    if padded and not after_space:
        joined[used], starts[count] = b" ", used
        used += 1
        count += 1
    starts[count] = used
    return count


cdef int char_ngrams(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    cdef Py_ssize_t count = collapse_whitespace(reader, text, n, False)
    return emit_ngrams(reader, <int32_t *>reader.spans.data, count, 0)


cdef int char_wb_ngrams(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    cdef Py_ssize_t i, first = 0, count = collapse_whitespace(reader, text, n, True)
    cdef const uint8_t *joined = <uint8_t *>reader.joined.data
    cdef const int32_t *starts = <int32_t *>reader.spans.data
    for i in range(1, count):
        if joined[starts[i]] == b" ":
            if i + 1 - first < reader.min_n:
                emit(reader, joined + starts[first], starts[i + 1] - starts[first])
            else:
                emit_ngrams(reader, starts + first, i + 1 - first, 0)
            first = i
    return 0


cdef Analyzer analyzer_named(str name) noexcept:
    return WORD if name == "word" else CHAR if name == "char" else CHAR_WB


cdef int read_document(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil:
    reader.row_start = reader.n_entries
    if not n:
        return 0
    reserve(&reader.spans, 8 * (n + 2))
    if reader.analyzer == WORD:
        word_ngrams(reader, text, n)
    elif reader.analyzer == CHAR:
        char_ngrams(reader, text, n)
    else:
        char_wb_ngrams(reader, text, n)
    return flush(reader)


cdef void free_reader(Reader *reader) noexcept nogil:
    free(reader.spans.data)
    free(reader.joined.data)
    free(reader.entries.data)


cdef class TermTable:
    def __cinit__(self, bint occurrences=False):
        self.n_counts = 1 + occurrences
        reserve_terms(&self.table, 0)

    def __dealloc__(self):
        clear(&self.table)
        free(self.counts.data)

    @property
    def n_terms(self):
        return self.table.size

    @property
    def n_bytes(self):
        return (<int64_t *>self.table.offsets.data)[self.table.size]

    def extend(self, const uint8_t[::1] blob, const int64_t[::1] offsets):
        cdef Py_ssize_t i, size, n = offsets.shape[0] - 1
        cdef const uint8_t *text
        cdef uint64_t key
        cdef Slot *slot
        with nogil:
            reserve_terms(&self.table, n)
            for i in range(n):
                if i + 16 < n:
                    key = key_of(&blob[offsets[i + 16]], offsets[i + 17] - offsets[i + 16])
                    prefetch(self.table.slots + first_slot(&self.table, key))
                text, size = &blob[offsets[i]], offsets[i + 1] - offsets[i]
                key = key_of(text, size)
                slot = probe(&self.table, key, text, size)
                if not slot.key:
                    insert(&self.table, slot, key, text, size)

    def find(self, bytes term):
        cdef bytes padded = term + bytes(PADDING)
        cdef Slot *slot = probe(&self.table, key_of(padded, len(term)), padded, len(term))
        return slot.term if slot.key else -1

    def read(
        self,
        bytes blob,
        const int64_t[::1] ends,
        const uint8_t[::1] kinds,
        str analyzer,
        Py_ssize_t min_n,
        Py_ssize_t max_n,
        TermTable stop_words,
        bint add_new,
    ):
        indptr = np.empty(ends.shape[0] + 1, np.int64)
        cdef int64_t[::1] row_starts = indptr
        cdef const uint8_t *text = blob
        cdef Py_ssize_t i, start = 0
        cdef Reader reader
        memset(&reader, 0, sizeof(Reader))
        reader.table, reader.kinds, reader.add_new = &self.table, &kinds[0], add_new
        reader.analyzer, reader.min_n, reader.max_n = analyzer_named(analyzer), min_n, max_n
        if stop_words is not None:
            reader.stop_words = &stop_words.table
        cdef uint64_t[::1] out
        try:
            with nogil:
                row_starts[0] = 0
                for i in range(ends.shape[0]):
                    read_document(&reader, text + start, ends[i] - start)
                    row_starts[i + 1], start = reader.n_entries, ends[i]
                if add_new:
                    self.add_counts(<uint64_t *>reader.entries.data, reader.n_entries)
            out = entries = np.empty(reader.n_entries, np.uint64)
            if reader.n_entries:
                memcpy(&out[0], reader.entries.data, 8 * reader.n_entries)
            return indptr, entries
        finally:
            free_reader(&reader)

    cdef int add_counts(self, const uint64_t *entries, Py_ssize_t n) except -1 nogil:
        cdef Py_ssize_t k, step = self.n_counts
        reserve(&self.counts, 8 * step * self.table.size)
        cdef int64_t *counts = <int64_t *>self.counts.data
        for k in range(step * self.n_counted, step * self.table.size):
            counts[k] = 0
        self.n_counted = self.table.size
        for k in range(n):
            prefetch(counts + step * (entries[min(k + 16, n - 1)] >> 32))
            counts[step * (entries[k] >> 32)] += 1
            if step == 2:
                counts[2 * (entries[k] >> 32) + 1] += <uint32_t>entries[k]
        return 0

    def move_to(self, uint8_t[::1] blob, int64_t start, int64_t[::1] ends, int64_t[:, ::1] counts):
        cdef const int64_t *offsets = <int64_t *>self.table.offsets.data
        cdef Py_ssize_t k, n = self.n_counted
        with nogil:
            # The slots go first, which lowers the peak of memory.
            free(self.table.slots)
            self.table.slots = NULL
            if n:
                memcpy(&blob[start], self.table.blob.data, offsets[n])
                memcpy(&counts[0, 0], self.counts.data, 8 * n * self.n_counts)
            for k in range(n):
                ends[k] = start + offsets[k + 1]
            free(self.counts.data)
            self.counts.data, self.counts.size, self.n_counted = NULL, 0, 0
            clear(&self.table)
            reserve_terms(&self.table, 0)


def word_spans(bytes blob, Py_ssize_t size, const uint8_t[::1] kinds):
    spans = np.empty((size + 1, 2), np.int32)
    cdef int32_t[:, ::1] out = spans
    return spans[: find_words(blob, size, &kinds[0], &out[0, 0])]
