"""Grows a vocabulary and sparse weights by a batch. sparse_weights.pyx has the weights' layout.

Bounds are never checked where a function takes the address of an array that may be empty.
"""

import numpy as np

cimport cython
from libc.math cimport fabsf
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy


cdef inline int compare(
    const uint8_t *a, const int64_t *a_ends, const uint8_t *b, const int64_t *b_ends
) noexcept nogil:
    cdef int64_t m = a_ends[1] - a_ends[0], n = b_ends[1] - b_ends[0]
    cdef int order = memcmp(a + a_ends[0], b + b_ends[0], min(m, n))
    return order if order else (m > n) - (m < n)


@cython.boundscheck(False)
def search_terms(
    const uint8_t[::1] blob,
    const int64_t[::1] offsets,
    const uint8_t[::1] wanted,
    const int64_t[::1] wanted_offsets,
    int64_t[::1] places,
    uint8_t[::1] found,
):
    cdef Py_ssize_t k, middle, high, step, low = 0, n = offsets.shape[0] - 1
    cdef const uint8_t *terms = &blob[0]
    with nogil:
        for k in range(places.shape[0]):
            high, step = low, 1
            while high < n and compare(terms, &offsets[high], &wanted[0], &wanted_offsets[k]) < 0:
                low, high, step = high + 1, high + step, 2 * step
            high = min(high, n)
            while low < high:
                middle = (low + high) // 2
                if compare(terms, &offsets[middle], &wanted[0], &wanted_offsets[k]) < 0:
                    low = middle + 1
                else:
                    high = middle
            places[k] = low
            found[k] = low < n and not compare(terms, &offsets[low], &wanted[0], &wanted_offsets[k])


def sums_by_feature(
    const int64_t[::1] indptr,
    const int32_t[::1] indices,
    const float[::1] values,
    const double[::1] weights,
    const int64_t[::1] label_indptr,
    const int64_t[::1] label_rows,
    Py_ssize_t n_features,
):
    offsets = np.zeros(n_features + 2, np.int64)
    cdef int64_t[::1] cursor = offsets
    cdef int32_t[::1] last = np.full(n_features, -1, np.int32)
    cdef Py_ssize_t label, r, e, i, v, n_labels = label_indptr.shape[0] - 1
    with nogil:
        for label in range(n_labels):
            for r in range(label_indptr[label], label_indptr[label + 1]):
                for e in range(indptr[label_rows[r]], indptr[label_rows[r] + 1]):
                    v = indices[e]
                    cursor[v + 2] += last[v] != label
                    last[v] = label
        for v in range(n_features):
            cursor[v + 2] += cursor[v + 1]
            last[v] = -1
    outputs = np.empty(cursor[n_features + 1], np.int32)
    sums = np.zeros(len(outputs), np.float32)
    cdef int32_t[::1] out = outputs
    cdef float[::1] total = sums
    with nogil:
        for label in range(n_labels):
            for r in range(label_indptr[label], label_indptr[label + 1]):
                i = label_rows[r]
                for e in range(indptr[i], indptr[i + 1]):
                    v = indices[e]
                    cursor[v + 1] += last[v] != label
                    last[v] = out[cursor[v + 1] - 1] = label
                    total[cursor[v + 1] - 1] += <float>weights[i] * values[e]
    return offsets[: n_features + 1], outputs, sums


cdef struct Old:
    const int32_t *dense_row
    const int64_t *offsets
    const int32_t *outputs
    const int32_t *new_output
    const float *weights
    const float *counts
    Py_ssize_t width, n_dense


cdef inline Py_ssize_t merge_row(
    const Old *old,
    Py_ssize_t v,
    const int32_t *added,
    const float *sums,
    Py_ssize_t n_added,
    float decay,
    int32_t *outputs,
    float *weights,
    float *counts,
) noexcept nogil:
    """Write old feature v's entries, with the added ones among them, and return their number.
    Of a dense row, only those with a count are taken."""
    cdef Py_ssize_t k, at, output, first = 0, length = 0, j = 0, n = 0
    cdef bint is_added, is_dense = v >= 0 and old.dense_row[v] >= 0
    if is_dense:
        first, length = old.dense_row[v] * old.width, old.width
    elif v >= 0:
        first, length = old.n_dense + old.offsets[v], old.offsets[v + 1] - old.offsets[v]
    for k in range(length):
        at = first + k
        output = old.new_output[k if is_dense else old.outputs[at - old.n_dense]]
        while j < n_added and added[j] < output:
            outputs[n], weights[n], counts[n] = added[j], 0, sums[j]
            j, n = j + 1, n + 1
        is_added = j < n_added and added[j] == output
        if is_added or not is_dense or old.counts[at]:
            outputs[n], weights[n] = output, decay * old.weights[at]
            counts[n] = decay * old.counts[at] + (sums[j] if is_added else 0)
            j, n = j + is_added, n + 1
    for j in range(j, n_added):
        outputs[n], weights[n], counts[n] = added[j], 0, sums[j]
        n += 1
    return n


@cython.boundscheck(False)
def merge(
    const int32_t[::1] dense_row,
    const int64_t[::1] offsets,
    const int32_t[::1] outputs,
    const float[::1] weights,
    const float[::1] counts,
    const int64_t[::1] old_feature,
    const int32_t[::1] new_output,
    const int64_t[::1] added_offsets,
    const int32_t[::1] added,
    const float[::1] sums,
    const uint8_t[::1] always_common,
    Py_ssize_t width,
    double max_sparse,
    float decay,
):
    cdef Old old = Old(
        &dense_row[0], &offsets[0], &outputs[0], &new_output[0], &weights[0], &counts[0],
        new_output.shape[0], weights.shape[0] - outputs.shape[0],
    )
    cdef Py_ssize_t u, v, k, n, n_added, at, n_features = old_feature.shape[0]
    cdef Py_ssize_t n_common = 0, n_entries = 0
    cdef bint was_dense, same_outputs = old.width == width
    cdef int32_t[::1] row_outputs = np.empty(width, np.int32)
    cdef float[:, ::1] row = np.empty((2, width), np.float32)
    rows_array, offsets_array = np.empty(n_features, np.int32), np.zeros(n_features + 1, np.int64)
    cdef int32_t[::1] new_row = rows_array
    cdef int64_t[::1] new_offsets = offsets_array
    with nogil:
        for u in range(n_features):
            v, at = old_feature[u], added_offsets[u]
            n_added, was_dense = added_offsets[u + 1] - at, v >= 0 and dense_row[v] >= 0
            if always_common[u] or (was_dense and same_outputs):
                n = width + 1
            elif v >= 0 and not (n_added or was_dense):
                n = offsets[v + 1] - offsets[v]
            else:
                n = merge_row(
                    &old, v, &added[at], &sums[at], n_added, 1,
                    &row_outputs[0], &row[0, 0], &row[1, 0],
                )
            # A dense row has weights for outputs that it was not seen with, so it is kept longer.
            if n > (max_sparse / 2 if was_dense else max_sparse):
                new_row[u], n_common = n_common, n_common + 1
            else:
                new_row[u], n_entries = -1, n_entries + n
            new_offsets[u + 1] = n_entries

    cdef Py_ssize_t start, n_dense = n_common * width
    outputs_array = np.empty(n_entries, np.int32)
    weights_array = np.zeros(n_dense + n_entries, np.float32)
    counts_array = np.zeros(n_dense + n_entries, np.float32)
    cdef int32_t[::1] new_outputs = outputs_array
    cdef float[::1] new_weights = weights_array, new_counts = counts_array
    with nogil:
        for u in range(n_features):
            v, at = old_feature[u], added_offsets[u]
            n_added, start = added_offsets[u + 1] - at, new_row[u] * width
            if new_row[u] < 0:
                start = new_offsets[u]
                merge_row(
                    &old, v, &added[at], &sums[at], n_added, decay, &new_outputs[start],
                    &new_weights[n_dense + start], &new_counts[n_dense + start],
                )
                continue
            if v >= 0 and dense_row[v] >= 0:
                n = dense_row[v] * old.width
                if same_outputs:
                    for k in range(width):
                        new_weights[start + k] = decay * weights[n + k]
                        new_counts[start + k] = decay * counts[n + k]
                else:
                    for k in range(old.width):
                        new_weights[start + new_output[k]] = decay * weights[n + k]
                        new_counts[start + new_output[k]] = decay * counts[n + k]
            elif v >= 0:
                for k in range(offsets[v], offsets[v + 1]):
                    new_weights[start + new_output[outputs[k]]] = decay * weights[old.n_dense + k]
                    new_counts[start + new_output[outputs[k]]] = decay * counts[old.n_dense + k]
            for k in range(at, at + n_added):
                new_counts[start + added[k]] += sums[k]
    return rows_array, offsets_array, outputs_array, weights_array, counts_array


cdef inline Py_ssize_t first_at_least(
    const int32_t *outputs, Py_ssize_t low, Py_ssize_t high, Py_ssize_t wanted
) noexcept nogil:
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) // 2
        if outputs[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@cython.boundscheck(False)
def copy_block(
    const int32_t[::1] dense_row,
    const int64_t[::1] offsets,
    const int32_t[::1] outputs,
    float[:, ::1] dense,
    float[::1] sparse,
    const int64_t[::1] features,
    const float[::1] scales,
    Py_ssize_t first,
    Py_ssize_t stop,
    int32_t[::1] row_of_column,
    float[:, ::1] table,
    bint back,
):
    cdef Py_ssize_t j, k, v, low, high, n_rows = 1, width = table.shape[1]
    cdef float *row
    cdef float *weights
    cdef float scale
    with nogil:
        for k in range(width):
            table[0, k] = -0.0
        for j in range(features.shape[0]):
            if back and not row_of_column[j]:
                continue
            v, row, scale = features[j], &table[n_rows, 0], scales[j] if back else 1 / scales[j]
            low = high = 0
            if dense_row[v] < 0:
                low = high = first_at_least(&outputs[0], offsets[v], offsets[v + 1], first)
                while high < offsets[v + 1] and outputs[high] < stop:
                    high += 1
                if low == high:
                    row_of_column[j] = 0
                    continue
            row_of_column[j], n_rows = n_rows, n_rows + 1
            weights = &dense[dense_row[v], first] if dense_row[v] >= 0 else NULL
            if back:
                for k in range(stop - first if weights else 0):
                    weights[k] = scale * row[k]
                for k in range(low, high):
                    sparse[k] = scale * row[outputs[k] - first]
                continue
            memcpy(row, &table[0, 0], width * sizeof(float))
            # Adding 0 turns -0.0, which marks a weight that is not stored, into 0.
            for k in range(stop - first if weights else 0):
                row[k] = scale * weights[k] + <float>0
            for k in range(low, high):
                row[outputs[k] - first] = scale * sparse[k] + <float>0


def draw_features(
    const int32_t[::1] dense_row,
    const int64_t[::1] offsets,
    const int32_t[::1] outputs,
    const float[:, ::1] dense,
    const float[::1] sparse,
    Py_ssize_t first,
    Py_ssize_t stop,
    const double[::1] steps,
    double[::1] left,
    int64_t[::1] cursors,
    const int64_t[::1] ends,
    int32_t[::1] out,
):
    cdef Py_ssize_t v, k, label
    cdef bint is_dense
    with nogil:
        for v in range(first, stop):
            is_dense = dense_row[v] >= 0
            for k in range(dense.shape[1] if is_dense else offsets[v + 1] - offsets[v]):
                label = k if is_dense else outputs[offsets[v] + k]
                left[label] -= fabsf(dense[dense_row[v], k] if is_dense else sparse[offsets[v] + k])
                while left[label] < 0 and cursors[label] < ends[label]:
                    out[cursors[label]] = v
                    cursors[label] += 1
                    left[label] += steps[label]
