from libc.stdint cimport uint8_t, uint64_t

from djcore._kernels.hash_table cimport Table
from djcore._kernels.utf8 cimport Buffer

cdef enum:
    # Terms wait in a queue this long while their slots are fetched from memory.
    QUEUE = 64

cdef struct Term:
    const uint8_t *text
    Py_ssize_t size
    uint64_t key

cdef enum Analyzer:
    WORD, CHAR, CHAR_WB

cdef struct Reader:
    Analyzer analyzer
    Table *table
    const Table *stop_words
    const uint8_t *kinds
    bint add_new
    Py_ssize_t min_n, max_n
    Buffer spans, joined, entries
    Py_ssize_t row_start, n_entries, n_queued
    Term queue[QUEUE]


cdef class TermTable:
    cdef Table table
    cdef Buffer counts
    cdef Py_ssize_t n_counted
    cdef readonly Py_ssize_t n_counts

    cdef int add_counts(self, const uint64_t *entries, Py_ssize_t n) except -1 nogil


cdef Analyzer analyzer_named(str name) noexcept
# Appends a row for one packed document to `reader.entries`.
cdef int read_document(Reader *reader, const uint8_t *text, Py_ssize_t n) except -1 nogil
cdef void free_reader(Reader *reader) noexcept nogil
