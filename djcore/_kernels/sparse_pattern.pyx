"""Passes over the values of a `SparsityPattern`, for the features from `first` to `stop`.

sparse_weights.pyx describes the pattern. `values` has the dense rows, and then the other entries.
"""

from libc.stdint cimport int32_t, int64_t

from djcore._kernels.dispatch cimport index, primitives, real


cdef struct Row:
    # Of one feature's values. A dense row has no `outputs`.
    Py_ssize_t start, n
    const int32_t *outputs


cdef struct Layout:
    const int32_t *dense_row
    const int64_t *offsets
    const int32_t *outputs
    Py_ssize_t n_dense, n_entries, width


cdef class Pattern:
    cdef Layout layout
    # Keeps the memory that `layout` points into.
    cdef object arrays

    def __init__(
        self, const int32_t[::1] dense_row, const int64_t[::1] offsets, const int32_t[::1] outputs,
        Py_ssize_t n_dense, Py_ssize_t width,
    ):
        self.arrays = dense_row, offsets, outputs
        self.layout = Layout(NULL, &offsets[0], NULL, n_dense, outputs.shape[0], width)
        if dense_row.shape[0]:
            self.layout.dense_row = &dense_row[0]
        if outputs.shape[0]:
            self.layout.outputs = &outputs[0]


cdef inline Row row_of(Layout p, Py_ssize_t v) noexcept nogil:
    cdef Row row
    if p.dense_row[v] >= 0:
        row.start, row.n, row.outputs = p.dense_row[v] * p.width, p.width, NULL
    else:
        row.start, row.n = p.n_dense + p.offsets[v], p.offsets[v + 1] - p.offsets[v]
        row.outputs = p.outputs + p.offsets[v]
    return row


cdef inline double dot(Row row, const real *values, const double *by_output) noexcept nogil:
    cdef Py_ssize_t k
    cdef double even = 0, odd = 0
    values += row.start
    if row.outputs:
        for k in range(row.n):
            even += values[k] * by_output[row.outputs[k]]
        return even
    for k in range(0, row.n - 1, 2):
        even += values[k] * by_output[k]
        odd += values[k + 1] * by_output[k + 1]
    return even + odd + (values[row.n - 1] * by_output[row.n - 1] if row.n & 1 else 0)


def feature_sums(
    Pattern pattern, Py_ssize_t first, Py_ssize_t stop,
    const real[::1] values, const double[::1] by_output, real[::1] out,
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t v
    with nogil:
        for v in range(first, stop):
            out[v] = <real>dot(row_of(p, v), &values[0], &by_output[0])


def output_sums(
    Pattern pattern, Py_ssize_t first, Py_ssize_t stop,
    const real[::1] values, const double[::1] by_feature, double[::1] out,
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t v, k
    cdef Row row
    cdef double factor
    with nogil:
        for v in range(first, stop):
            row, factor = row_of(p, v), by_feature[v]
            if row.outputs:
                for k in range(row.n):
                    out[row.outputs[k]] += factor * values[row.start + k]
            else:
                for k in range(row.n):
                    out[k] += factor * values[row.start + k]


def totals(
    Pattern pattern, Py_ssize_t first, Py_ssize_t stop,
    const float[::1] values, double[::1] by_feature, double[:, ::1] out,
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t v, k, output
    cdef Row row
    cdef double x, total
    with nogil:
        for v in range(first, stop):
            row, total = row_of(p, v), 0
            for k in range(row.n):
                x, output = values[row.start + k], row.outputs[k] if row.outputs else k
                total += x
                out[0, output] += x
                out[1, output] += x * x
            by_feature[v] = total


def scale_outputs(
    Pattern pattern, const float[::1] values, const float[::1] by_output, float[::1] out
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t j, k
    with nogil:
        for j in range(p.n_dense // p.width):
            for k in range(p.width):
                out[j * p.width + k] = values[j * p.width + k] * by_output[k]
        for k in range(p.n_entries):
            out[p.n_dense + k] = values[p.n_dense + k] * by_output[p.outputs[k]]


def log_ratios(
    Pattern pattern, Py_ssize_t first, Py_ssize_t stop,
    const float[::1] counts, const double[::1] by_feature, double slope, double floor,
    const float[::1] by_output, float[::1] out, double[::1] sums,
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t v, k, low = p.n_dense, high = 0
    cdef Py_ssize_t start = p.n_dense + p.offsets[first], end = p.n_dense + p.offsets[stop]
    cdef Row row
    cdef float factor, own, total
    cdef double own_sum = 0, pooled_sum = 0
    with nogil:
        for v in range(first, stop):
            row, factor = row_of(p, v), <float>min(1 / (slope * by_feature[v] + floor), 1e30)
            if row.outputs:
                for k in range(row.start, row.start + row.n):
                    out[k] = 1 + counts[k] * by_output[row.outputs[k - row.start]] * factor
            elif row.n:
                low, high = min(low, row.start), row.start + row.n
                for k in range(row.n):
                    out[row.start + k] = 1 + counts[row.start + k] * by_output[k] * factor
        if high > low:
            primitives(sizeof(float)).log(&out[low], high - low, &out[low])
        if end > start:
            primitives(sizeof(float)).log(&out[start], end - start, &out[start])
        for v in range(first, stop):
            row, own, total = row_of(p, v), 0, 0
            for k in range(row.start, row.start + row.n):
                own += out[k] * counts[k]
                total += out[k]
            own_sum += own
            pooled_sum += total * by_feature[v]
    sums[0], sums[1] = own_sum, pooled_sum


def normalizer_sums(
    Pattern pattern, Py_ssize_t first, Py_ssize_t stop,
    const float[::1] ratios, const double[::1] counts, const double[::1] multipliers,
    double[::1] q, double[:, ::1] out,
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t v, k, output
    cdef Row row
    cdef double x, share, slope, shares = 0, slopes = 0
    with nogil:
        for v in range(first, stop):
            row = row_of(p, v)
            if row.outputs or not row.n:
                x = 1
                for k in range(row.n):
                    x += (ratios[row.start + k] - 1) * multipliers[row.outputs[k]]
            else:
                x = dot(row, &ratios[0], &multipliers[0])
            x = 1 / max(x, 1e-6)
            q[v] = share = counts[v] * x
            slope = share * x
            if row.outputs or not row.n:
                shares += share
                slopes += slope
                for k in range(row.n):
                    x, output = ratios[row.start + k], row.outputs[k]
                    out[0, output] += share * (x - 1)
                    out[1, output] += slope * (x * x - 1)
            else:
                for k in range(row.n):
                    x = ratios[row.start + k]
                    out[0, k] += share * x
                    out[1, k] += slope * x * x
        for k in range(p.width):
            out[0, k] += shares
            out[1, k] += slopes


def list_outputs(
    const int64_t[::1] indptr, const index[::1] features, int64_t[::1] cursors, int32_t[::1] outputs
):
    cdef Py_ssize_t output, e, v
    with nogil:
        for output in range(indptr.shape[0] - 1):
            for e in range(indptr[output], indptr[output + 1]):
                v = features[e]
                if cursors[v] >= 0:
                    outputs[cursors[v]] = <int32_t>output
                    cursors[v] += 1


def scatter(
    Pattern pattern, Py_ssize_t first_output, const int64_t[::1] indptr, const index[::1] features,
    const real[::1] entries, real[::1] out,
):
    cdef Layout p = pattern.layout
    cdef Py_ssize_t j, e, low, high, middle, output
    cdef Row row
    with nogil:
        for j in range(indptr.shape[0] - 1):
            output = first_output + j
            for e in range(indptr[j], indptr[j + 1]):
                row = row_of(p, features[e])
                if not row.n:
                    continue
                if not row.outputs:
                    out[row.start + output] = entries[e]
                    continue
                low, high = 0, row.n - 1
                while low < high:
                    middle = (low + high) // 2
                    if row.outputs[middle] < output:
                        low = middle + 1
                    else:
                        high = middle
                if row.outputs[low] == output:
                    out[row.start + low] = entries[e]
