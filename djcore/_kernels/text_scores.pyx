"""From a few strings to their scores in one call.

Each step is that of the kernel for many rows, in the same order, so the bits are the same.
"""

import numpy as np

cimport cython
from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free

from djcore._kernels.dispatch cimport dj_csr, primitives
from djcore._kernels.documents cimport pack_into
from djcore._kernels.hash_table cimport Table
from djcore._kernels.ngrams cimport (
    Analyzer, Reader, TermTable, analyzer_named, free_reader, read_document,
)
from djcore._kernels.sparse_weights cimport Pattern, add_row
from djcore._kernels.tfidf cimport Entries, Weighting, sort_row, write_row
from djcore._kernels.utf8 cimport Buffer, reserve

# For less text, handing the GIL to another thread would take longer than the work, and new buffers
# a good part of it.
cdef Py_ssize_t MAX_SHORT_BYTES = 2048
cdef object empty = np.empty

cdef struct Group:
    Analyzer analyzer
    Py_ssize_t min_n, max_n, first_column
    Table *table


@cython.final
cdef class Workspace:
    """One call's buffers. No two calls use one at once, so threads can share a `TextScorer`."""

    cdef Reader reader
    cdef Buffer text, ends, scratch, indices, values, rows

    def __dealloc__(self):
        free_reader(&self.reader)
        free(self.text.data)
        free(self.ends.data)
        free(self.scratch.data)
        free(self.indices.data)
        free(self.values.data)
        free(self.rows.data)


@cython.final
cdef class TextScorer:
    cdef Group groups[2]
    cdef int n_groups
    cdef TermTable stop_words
    cdef bint lowercase, single_values, single_weights
    cdef uint8_t *kinds
    cdef object classify, normalize
    cdef Weighting weighting
    cdef Py_ssize_t width
    cdef const int32_t *row_of_column
    cdef const double *intercepts
    cdef const double *log_norm
    cdef Pattern pattern
    cdef const void *dense
    cdef const void *sparse
    cdef const double *steps
    cdef double scale
    cdef const double *offsets
    # The objects that own what the pointers point to.
    cdef list owners
    cdef Workspace spare

    def __init__(
        self, settings, list tables, stop_words, kinds, classify, normalize, idf, intercepts,
        log_norm, row_of_column, dense, steps, sparse, double scale, offsets,
    ):
        self.owners, self.n_groups, self.stop_words = list(tables), len(tables), stop_words
        cdef TermTable table
        cdef Py_ssize_t g, first_column = 0
        for g, table in enumerate(tables):
            analyzer, low, high = settings.groups[g]
            self.groups[g] = Group(analyzer_named(analyzer), low, high, first_column, &table.table)
            first_column += table.table.size
        self.lowercase, self.classify, self.normalize = settings.lowercase, classify, normalize
        self.kinds = <uint8_t *>self.keep(kinds, np.uint8)
        self.single_values = settings.dtype != "float64"
        self.weighting.idf = self.keep(idf, np.float32 if self.single_values else np.float64)
        self.weighting.binary, self.weighting.sublinear = settings.binary, settings.sublinear
        self.weighting.norm = settings.norm
        self.row_of_column = <int32_t *>self.keep(row_of_column, np.int32)
        self.width = self.pattern.width = len(intercepts)
        self.intercepts = <double *>self.keep(intercepts, np.float64)
        self.log_norm = <double *>self.keep(log_norm, np.float64)
        self.scale, self.offsets = scale, <double *>self.keep(offsets, np.float64)
        self.steps = <double *>self.keep(steps, np.float64)
        self.single_weights = sparse is not None and dense.dtype == np.float32
        dtype = np.int8 if self.steps else np.float32 if self.single_weights else np.float64
        self.dense = self.keep(dense, dtype)
        if sparse is not None:
            dense_row, starts, outputs, entries = sparse
            self.pattern.dense_row = <int32_t *>self.keep(dense_row, np.int32)
            self.pattern.offsets = <int64_t *>self.keep(starts, np.int64)
            self.pattern.outputs = <int32_t *>self.keep(outputs, np.int32)
            self.sparse = self.keep(entries, dtype)

    cdef void *keep(self, array, dtype) except? NULL:
        """The address of the array in C order and in this type. NULL for None."""
        if array is None:
            return NULL
        self.owners.append(array := np.ascontiguousarray(array, dtype))
        return <void *><size_t>array.__array_interface__["data"][0]

    def scores(self, texts, Py_ssize_t max_characters):
        cdef list strings = list(texts)
        cdef Py_ssize_t i, n_bytes, n = len(strings)
        for i, text in enumerate(strings):
            if isinstance(text, str):
                max_characters -= len(text)
            elif text is None or (isinstance(text, float) and text != text):
                strings[i] = ""
            else:
                return None
        if max_characters < 0 and n > 1:
            return None
        result = empty((n, self.width))
        cdef Workspace work = self.spare
        self.spare = None
        if work is None:
            work = Workspace()
        reserve(&work.ends, 8 * n)
        n_bytes = pack_into(
            strings, self.lowercase, self.kinds, self.classify, self.normalize, &work.text,
            <int64_t *>work.ends.data,
        )
        # A memoryview would add a tenth to the time of a short text.
        cdef Py_buffer out
        PyObject_GetBuffer(result, &out, PyBUF_WRITABLE)
        try:
            if n_bytes < MAX_SHORT_BYTES:
                self.score_all(work, n, <double *>out.buf)
                self.spare = work
            else:
                with nogil:
                    self.score_all(work, n, <double *>out.buf)
        finally:
            PyBuffer_Release(&out)
        return result

    cdef int score_all(self, Workspace work, Py_ssize_t n, double *out) except -1 nogil:
        cdef const int64_t *ends = <int64_t *>work.ends.data
        cdef Py_ssize_t i, n_terms, start = 0
        work.reader.kinds = self.kinds
        if self.stop_words is not None:
            work.reader.stop_words = &self.stop_words.table
        for i in range(n):
            n_terms = self.encode(work, <uint8_t *>work.text.data + start, ends[i] - start)
            self.score(work, n_terms, out + i * self.width)
            start = ends[i]
        return 0

    cdef Py_ssize_t encode(
        self, Workspace work, const uint8_t *text, Py_ssize_t n_bytes
    ) except -1 nogil:
        """Write the text's row to `work.indices` and `work.values`, and return its length."""
        cdef Reader *reader = &work.reader
        cdef Entries found[2]
        cdef uint64_t *row
        cdef Py_ssize_t g, k, n = 0
        reader.n_entries = 0
        reserve(&reader.entries, 8)
        for g in range(self.n_groups):
            reader.table, reader.analyzer = self.groups[g].table, self.groups[g].analyzer
            reader.min_n, reader.max_n = self.groups[g].min_n, self.groups[g].max_n
            read_document(reader, text, n_bytes)
            row = <uint64_t *>reader.entries.data + n
            k = sort_row(row, reader.n_entries - n, reader.table.size, &work.scratch, row)
            found[g] = Entries(NULL, k, self.groups[g].first_column)
            reader.n_entries = n = n + k
        for g in range(self.n_groups):
            found[g].data = <uint64_t *>reader.entries.data + g * found[0].size
        reserve(&work.indices, 4 * n + 4)
        reserve(&work.values, 12 * n + 4)
        cdef int32_t *indices = <int32_t *>work.indices.data
        cdef double *values = <double *>work.values.data
        cdef float *rounded = <float *>(values + n)
        if self.single_values:
            write_row(found, self.n_groups, &self.weighting, indices, rounded)
            for k in range(n):
                values[k] = rounded[k]
        else:
            write_row(found, self.n_groups, &self.weighting, indices, values)
        if self.row_of_column:
            for k in range(n):
                indices[k] = self.row_of_column[indices[k]]
        return n

    cdef int score(self, Workspace work, Py_ssize_t n, double *out) except -1 nogil:
        cdef int32_t *indices = <int32_t *>work.indices.data
        cdef const double *values = <double *>work.values.data
        cdef const Pattern *pattern = &self.pattern
        cdef Py_ssize_t k
        cdef double total = sum_of(values, n)
        # NumPy rounds a product before it adds to it, so those are in loops of their own.
        for k in range(self.width):
            out[k] = -total * self.log_norm[k] if self.log_norm else 0
        for k in range(self.width):
            out[k] += self.intercepts[k]
        if not pattern.dense_row:
            self.add_dense(work, n, out)
        elif self.single_weights:
            add_row(indices, values, n, pattern, <float *>self.dense, <float *>self.sparse, out)
        else:
            add_row(indices, values, n, pattern, <double *>self.dense, <double *>self.sparse, out)
        if self.offsets:
            for k in range(self.width):
                out[k] *= self.scale
            for k in range(self.width):
                out[k] += self.offsets[k]
        return 0

    cdef int add_dense(self, Workspace work, Py_ssize_t n, double *out) except -1 nogil:
        cdef int32_t *indices = <int32_t *>work.indices.data
        cdef const void *table = self.dense
        cdef const int8_t *codes
        cdef double *row
        cdef Py_ssize_t e, k, width = self.width
        if self.steps:
            reserve(&work.rows, 8 * n * width + 8)
            for e in range(n):
                row = <double *>work.rows.data + e * width
                codes = <int8_t *>table + indices[e] * width
                for k in range(width):
                    row[k] = codes[k] * self.steps[indices[e]]
                indices[e] = e
            table = work.rows.data
        cdef int64_t indptr[2]
        indptr[0], indptr[1] = 0, n
        cdef dj_csr rows = dj_csr(1, &indptr[0], indices, False, work.values.data)
        primitives(sizeof(double)).sparse_product(&rows, table, width, True, out)
        return 0


cdef double sum_of(const double *values, Py_ssize_t n) noexcept nogil:
    """In the order of `csr_math.row_sums`."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t j, k
    for k in range(0, n & ~3, 4):
        for j in range(4):
            sums[j] += values[k + j]
    cdef double total = (sums[0] + sums[1]) + (sums[2] + sums[3])
    for k in range(n & ~3, n):
        total += values[k]
    return total
