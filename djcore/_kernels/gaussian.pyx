"""Row-wise passes for Gaussian columns."""

from libc.math cimport INFINITY, NAN, exp, log
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free

from djcore._kernels.dispatch cimport dj_dense, dj_primitives, dj_gaussian_rows, primitives, real

cdef enum:
    CACHE_LINE = 64
    # A batch is a multiple of the microkernel's rows, and its features should stay in the L2 cache.
    BATCH_UNIT = 12
    MAX_BATCH = 120
    BATCH_BYTES = 200000
    # Rows whose sums for one column are kept in registers.
    CHUNK = 8


def column_moments(const real[:, :] X, const double[:] sample_weight, double[:, ::1] out):
    cdef Py_ssize_t chunk, i, j, n = X.shape[0], width = X.shape[1]
    cdef Py_ssize_t n_chunks = (n + CHUNK - 1) // CHUNK
    cdef double x, low, high, weight_sum, total, offset
    with nogil:
        for j in range(width):
            out[0, j], out[1, j], out[2, j], out[3, j], out[4, j] = INFINITY, -INFINITY, 0, 0, 0
        for chunk in range(n_chunks):
            for j in range(width):
                low, high = out[0, j], out[1, j]
                for i in range(chunk * CHUNK, min(chunk * CHUNK + CHUNK, n)):
                    x = X[i, j]
                    low = x if x < low else low
                    high = x if x > high else high
                out[0, j], out[1, j] = low, high
        for chunk in range(n_chunks):
            for j in range(width):
                low, weight_sum, total = out[0, j], 0, 0
                for i in range(chunk * CHUNK, min(chunk * CHUNK + CHUNK, n)):
                    x = X[i, j] - low
                    if x == x:
                        weight_sum += sample_weight[i]
                        total += sample_weight[i] * x
                out[2, j] += weight_sum
                out[3, j] += total
        for j in range(width):
            if out[2, j] > 0:
                out[3, j] /= out[2, j]
            if out[0, j] > out[1, j]:
                out[0, j] = out[1, j] = NAN
        for chunk in range(n_chunks):
            for j in range(width):
                low, offset, total = out[0, j], out[3, j], 0
                for i in range(chunk * CHUNK, min(chunk * CHUNK + CHUNK, n)):
                    x = X[i, j] - low - offset
                    if x == x:
                        total += sample_weight[i] * (x * x)
                out[4, j] += total


def standardize(
    const real[:, :] X,
    const int64_t[::1] columns,
    const double[::1] center,
    const double[::1] std,
    double max_z,
    double[:, ::1] out,
):
    cdef Py_ssize_t i, j, width = columns.shape[0]
    cdef double z
    cdef bint has_missing = False
    with nogil:
        for i in range(X.shape[0]):
            for j in range(width):
                z = (X[i, columns[j]] - center[j]) / std[j]
                z = max_z if z > max_z else z
                z = -max_z if z < -max_z else z
                has_missing |= z != z
                out[i, j] = z
    return has_missing


def pack(
    const double[:, :] mean, const double[:, :] variance, double floor, double min_excess,
    double[::1] theta,
):
    cdef Py_ssize_t j, l, width = mean.shape[1], half = theta.shape[0] // 2
    cdef double excess
    with nogil:
        for l in range(mean.shape[0]):
            for j in range(width):
                excess = variance[l, j] - floor
                excess = min_excess if excess < min_excess else excess
                theta[l * width + j] = mean[l, j] / (floor + excess)
                theta[half + l * width + j] = -log(excess / (1 - floor))


def unpack(const double[:, :, :] theta, double floor, double[:, :, ::1] out, double[:, ::1] terms):
    cdef Py_ssize_t j, l, width = theta.shape[2]
    cdef double linear, variance, log_partition, total, prior_loss = 0
    with nogil:
        for l in range(theta.shape[1]):
            total = 0
            for j in range(width):
                linear, variance = theta[0, l, j], floor + (1 - floor) * exp(-theta[1, l, j])
                log_partition = (linear * (linear * variance) + log(variance)) / 2
                out[0, l, j], out[1, l, j] = variance, linear * variance
                terms[j, l], terms[width + j, l] = linear, -0.5 / variance
                terms[2 * width + j, l] = -log_partition
                total += log_partition
                prior_loss += 0.5 / variance + log_partition - 0.5
            terms[3 * width, l] = -total
    return prior_loss


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept:
    return (n + unit - 1) // unit * unit


cdef inline Py_ssize_t stride_for(Py_ssize_t n, Py_ssize_t itemsize) noexcept:
    """Long rows take an odd number of cache lines, or a column would fall in few cache sets."""
    if n * itemsize <= 2 * CACHE_LINE:
        return n
    return (round_up(n * itemsize, CACHE_LINE) | CACHE_LINE) // itemsize


cdef class FeatureProducts:
    cdef const dj_primitives *kernels
    cdef const float[:, ::1] floats
    cdef const double[:, ::1] doubles
    cdef const double[:, ::1] scaling
    cdef dj_gaussian_rows rows
    cdef dj_dense features
    cdef Py_ssize_t batch, n_components, width, stride, itemsize
    cdef void *memory
    # These three have `width` columns, of which those past the components' are padding.
    cdef char *table
    cdef char *block
    cdef double *sums

    def __cinit__(
        self, X, const double[:, ::1] scaling, double max_z, bint has_missing,
        Py_ssize_t n_components, bint use_float32=False,
    ):
        cdef Py_ssize_t width = scaling.shape[1], n_features = (2 + has_missing) * width + 1
        self.scaling = scaling
        self.rows = dj_gaussian_rows(
            len(X), width, NULL, X.itemsize == 4, has_missing, NULL, NULL, max_z
        )
        if self.rows.is_float:
            self.floats = X
        else:
            self.doubles = X
        if width:
            self.rows.center, self.rows.scale = &scaling[0, 0], &scaling[1, 0]

        self.itemsize = sizeof(float) if use_float32 else sizeof(double)
        self.kernels = primitives(self.itemsize)
        self.n_components, self.width = n_components, round_up(n_components, self.kernels.lanes)
        self.stride = stride_for(self.width, self.itemsize)
        self.features = dj_dense(0, n_features, stride_for(n_features, self.itemsize), NULL)
        self.batch = BATCH_BYTES // (n_features * self.itemsize) // BATCH_UNIT * BATCH_UNIT
        self.batch = min(max(self.batch, 2 * BATCH_UNIT), MAX_BATCH, self.rows.n_rows)

        cdef Py_ssize_t cells = n_features * self.stride
        cdef Py_ssize_t table_bytes = round_up(cells * self.itemsize, CACHE_LINE)
        cdef Py_ssize_t sums_bytes = round_up(cells * sizeof(double), CACHE_LINE)
        cdef Py_ssize_t block_bytes = round_up(self.batch * self.stride * self.itemsize, CACHE_LINE)
        cdef Py_ssize_t feature_bytes = self.batch * self.features.stride * self.itemsize
        self.memory = calloc(CACHE_LINE + table_bytes + sums_bytes + block_bytes + feature_bytes, 1)
        if self.memory == NULL:
            raise MemoryError
        self.table = <char *>self.memory + (-<uintptr_t>self.memory) % CACHE_LINE
        self.sums = <double *>(self.table + table_bytes)
        self.block = self.table + table_bytes + sums_bytes
        self.features.values = self.block + block_bytes

    def __dealloc__(self):
        free(self.memory)

    cdef void read_table(self, const double[:, ::1] table, real *out) noexcept nogil:
        cdef Py_ssize_t f, l, last = table.shape[0] - 1
        for f in range(table.shape[0]):
            for l in range(self.n_components):
                out[f * self.stride + l] = <real>table[f, l]
        # The last feature is 1, so the padding gets no responsibility.
        for l in range(self.n_components, self.width):
            out[last * self.stride + l] = -INFINITY

    cdef void write_sums(self, double[:, ::1] out) noexcept nogil:
        cdef Py_ssize_t f, l
        for f in range(out.shape[0]):
            for l in range(self.n_components):
                out[f, l] = self.sums[f * self.stride + l]

    cdef Py_ssize_t load_batch(self, Py_ssize_t start) noexcept nogil:
        """Make the features of the batch from row `start`, and return its length."""
        cdef dj_gaussian_rows rows = self.rows
        rows.n_rows = self.features.n_rows = min(self.batch, self.rows.n_rows - start)
        if rows.width and rows.is_float:
            rows.values = &self.floats[start, 0]
        elif rows.width:
            rows.values = &self.doubles[start, 0]
        self.kernels.gaussian_features(&rows, <void *>self.features.values, self.features.stride)
        return rows.n_rows

    cdef void score_batch(self) noexcept nogil:
        self.kernels.dense_product(&self.features, self.table, self.width, self.stride, self.block)

    cdef void sum_batch(self) noexcept nogil:
        self.kernels.dense_transposed_product(
            &self.features, self.block, self.width, self.stride, self.sums
        )

    def product(self, const double[:, ::1] table, double[:, :] out, bint add):
        cdef Py_ssize_t i, l, n, start = 0
        cdef double *block = <double *>self.block
        with nogil:
            self.read_table(table, <double *>self.table)
            while start < self.rows.n_rows:
                n = self.load_batch(start)
                self.score_batch()
                for i in range(n):
                    for l in range(self.n_components):
                        if add:
                            out[start + i, l] += block[i * self.stride + l]
                        else:
                            out[start + i, l] = block[i * self.stride + l]
                start += n

    def transposed_product(self, const double[:, :] R, double[:, ::1] sums):
        cdef Py_ssize_t i, l, n, start = 0
        cdef double *block = <double *>self.block
        with nogil:
            while start < self.rows.n_rows:
                n = self.load_batch(start)
                for i in range(n):
                    for l in range(self.n_components):
                        block[i * self.stride + l] = R[start + i, l]
                self.sum_batch()
                start += n
            self.write_sums(sums)

    def e_step(
        self, const double[:, ::1] table, const double[::1] sample_weight, double[:, ::1] sums
    ):
        cdef Py_ssize_t n, start = 0
        cdef double log_likelihood = 0
        with nogil:
            if self.itemsize == sizeof(float):
                self.read_table(table, <float *>self.table)
            else:
                self.read_table(table, <double *>self.table)
            while start < self.rows.n_rows:
                n = self.load_batch(start)
                self.score_batch()
                log_likelihood += self.kernels.responsibilities(
                    self.block, n, self.width, self.stride, &sample_weight[start]
                )
                self.sum_batch()
                start += n
            self.write_sums(sums)
        return log_likelihood


def gradients(
    const double[:, :] z,
    const unsigned char[:, :] observed,
    const double[:, ::1] mean,
    const double[:, ::1] inverse_std,
    const double[:, :, ::1] scale,
    const double[:, :] R,
    double[:, :] out,
):
    cdef Py_ssize_t i, j, l, at, width = z.shape[1]
    cdef double u, r
    cdef bint has_missing = observed is not None
    with nogil:
        for i in range(z.shape[0]):
            for l in range(mean.shape[0]):
                at = 2 * l * width
                for j in range(width):
                    r = 0 if has_missing and not observed[i, j] else R[i, l]
                    u = (z[i, j] - mean[l, j]) * inverse_std[l, j]
                    out[i, at + j] = r * scale[l, 0, j] * u
                    out[i, at + width + j] = r * scale[l, 1, j] * (u * u - 1)
