"""Row-wise passes for Gaussian columns."""

from libc.math cimport INFINITY, NAN, exp, log
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free

from djcore._kernels.dispatch cimport dj_dense, dj_primitives, dj_reals, primitives, real

cdef enum:
    CACHE_LINE = 64
    # A run is whole tiles of the products, and its features should stay in the second cache.
    TILE = 12
    LONGEST_RUN = 120
    RUN_BYTES = 200000
    # Rows whose sums for one column are kept in registers.
    BAND = 8


def survey(const real[:, :] raw, const double[:] weights, double[:, ::1] out):
    """Fill `out` with the fields of `Moments` in sources/_normal.py. NaN is a gap."""
    cdef Py_ssize_t band, i, j, n = raw.shape[0], width = raw.shape[1]
    cdef Py_ssize_t n_bands = (n + BAND - 1) // BAND
    cdef double x, low, high, mass, total, offset
    with nogil:
        for j in range(width):
            out[0, j], out[1, j], out[2, j], out[3, j], out[4, j] = INFINITY, -INFINITY, 0, 0, 0
        for band in range(n_bands):
            for j in range(width):
                low, high = out[0, j], out[1, j]
                for i in range(band * BAND, min(band * BAND + BAND, n)):
                    x = raw[i, j]
                    low = x if x < low else low
                    high = x if x > high else high
                out[0, j], out[1, j] = low, high
        for band in range(n_bands):
            for j in range(width):
                low, mass, total = out[0, j], 0, 0
                for i in range(band * BAND, min(band * BAND + BAND, n)):
                    x = raw[i, j] - low
                    if x == x:
                        mass += weights[i]
                        total += weights[i] * x
                out[2, j] += mass
                out[3, j] += total
        for j in range(width):
            if out[2, j] > 0:
                out[3, j] /= out[2, j]
            if out[0, j] > out[1, j]:
                out[0, j] = out[1, j] = NAN
        for band in range(n_bands):
            for j in range(width):
                low, offset, total = out[0, j], out[3, j], 0
                for i in range(band * BAND, min(band * BAND + BAND, n)):
                    x = raw[i, j] - low - offset
                    if x == x:
                        total += weights[i] * (x * x)
                out[4, j] += total


def standardize(
    const real[:, :] raw,
    const int64_t[::1] columns,
    const double[::1] centre,
    const double[::1] spread,
    double farthest,
    double[:, ::1] out,
):
    """Write z, and return whether any is NaN."""
    cdef Py_ssize_t i, j, width = columns.shape[0]
    cdef double z
    cdef bint gaps = False
    with nogil:
        for i in range(raw.shape[0]):
            for j in range(width):
                z = (raw[i, columns[j]] - centre[j]) / spread[j]
                z = farthest if z > farthest else z
                z = -farthest if z < -farthest else z
                gaps |= z != z
                out[i, j] = z
    return gaps


def pack(
    const double[:, :] mean, const double[:, :] variance, double floor, double least,
    double[::1] theta,
):
    """Write a diagonal family's theta, with each variance at least `least` above the floor."""
    cdef Py_ssize_t j, l, width = mean.shape[1], half = theta.shape[0] // 2
    cdef double excess
    with nogil:
        for l in range(mean.shape[0]):
            for j in range(width):
                excess = variance[l, j] - floor
                excess = least if excess < least else excess
                theta[l * width + j] = mean[l, j] / (floor + excess)
                theta[half + l * width + j] = -log(excess / (1 - floor))


def unpack(const double[:, :, :] theta, double floor, double[:, :, ::1] out, double[:, ::1] terms):
    """From a diagonal family's theta, write the variances and means to `out`, and the `terms`.

    Returns the `surprise`. `Diagonal` in sources/_normal_diagonal.py defines those two.
    """
    cdef Py_ssize_t j, l, width = theta.shape[2]
    cdef double linear, variance, partition, total, surprise = 0
    with nogil:
        for l in range(theta.shape[1]):
            total = 0
            for j in range(width):
                linear, variance = theta[0, l, j], floor + (1 - floor) * exp(-theta[1, l, j])
                partition = (linear * (linear * variance) + log(variance)) / 2
                out[0, l, j], out[1, l, j] = variance, linear * variance
                terms[j, l], terms[width + j, l] = linear, -0.5 / variance
                terms[2 * width + j, l] = -partition
                total += partition
                surprise += 0.5 / variance + partition - 0.5
            terms[3 * width, l] = -total
    return surprise


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t unit) noexcept:
    return (n + unit - 1) // unit * unit


cdef inline Py_ssize_t stride_for(Py_ssize_t n, Py_ssize_t itemsize) noexcept:
    """Long rows take an odd number of cache lines, or a column would fall in few cache sets."""
    if n * itemsize <= 2 * CACHE_LINE:
        return n
    return (round_up(n * itemsize, CACHE_LINE) | CACHE_LINE) // itemsize


cdef class Runs:
    """Products with the features of rows, which are made a run at a time and never kept.

    `normal_features` in src_c/primitives.h defines the features. A `table` and `sums` have a row
    for each of them, and a column for each component. `raw` is C-contiguous. An instance serves
    one call.
    """

    cdef const dj_primitives *kernels
    cdef const float[:, ::1] singles
    cdef const double[:, ::1] doubles
    cdef const double[:, ::1] units
    cdef dj_reals rows
    cdef dj_dense features
    cdef Py_ssize_t run, n_components, width, stride, itemsize
    cdef void *memory
    # These three have `width` columns, of which those past the components' are padding.
    cdef char *table
    cdef char *block
    cdef double *sums

    def __cinit__(
        self, raw, const double[:, ::1] units, double farthest, bint gaps, Py_ssize_t n_components,
        bint single=False,
    ):
        """`units` is the centres and the scales. With `single`, `expect` works in float32."""
        cdef Py_ssize_t width = units.shape[1], n_features = (2 + gaps) * width + 1
        self.units = units
        self.rows = dj_reals(len(raw), width, NULL, raw.itemsize == 4, gaps, NULL, NULL, farthest)
        if self.rows.single:
            self.singles = raw
        else:
            self.doubles = raw
        if width:
            self.rows.centre, self.rows.scale = &units[0, 0], &units[1, 0]

        self.itemsize = sizeof(float) if single else sizeof(double)
        self.kernels = primitives(self.itemsize)
        self.n_components, self.width = n_components, round_up(n_components, self.kernels.lanes)
        self.stride = stride_for(self.width, self.itemsize)
        self.features = dj_dense(0, n_features, stride_for(n_features, self.itemsize), NULL)
        self.run = RUN_BYTES // (n_features * self.itemsize) // TILE * TILE
        self.run = min(max(self.run, 2 * TILE), LONGEST_RUN, self.rows.n_rows)

        cdef Py_ssize_t cells = n_features * self.stride
        cdef Py_ssize_t of_table = round_up(cells * self.itemsize, CACHE_LINE)
        cdef Py_ssize_t of_sums = round_up(cells * sizeof(double), CACHE_LINE)
        cdef Py_ssize_t of_block = round_up(self.run * self.stride * self.itemsize, CACHE_LINE)
        cdef Py_ssize_t of_features = self.run * self.features.stride * self.itemsize
        self.memory = calloc(CACHE_LINE + of_table + of_sums + of_block + of_features, 1)
        if self.memory == NULL:
            raise MemoryError
        self.table = <char *>self.memory + (-<uintptr_t>self.memory) % CACHE_LINE
        self.sums = <double *>(self.table + of_table)
        self.block = self.table + of_table + of_sums
        self.features.values = self.block + of_block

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

    cdef Py_ssize_t advance(self, Py_ssize_t start) noexcept nogil:
        """Make the features of the run from row `start`, and return its length."""
        cdef dj_reals rows = self.rows
        rows.n_rows = self.features.n_rows = min(self.run, self.rows.n_rows - start)
        if rows.width and rows.single:
            rows.values = &self.singles[start, 0]
        elif rows.width:
            rows.values = &self.doubles[start, 0]
        self.kernels.normal_features(&rows, <void *>self.features.values, self.features.stride)
        return rows.n_rows

    cdef void score_run(self) noexcept nogil:
        self.kernels.dense_product(&self.features, self.table, self.width, self.stride, self.block)

    cdef void sum_run(self) noexcept nogil:
        self.kernels.dense_transposed_product(
            &self.features, self.block, self.width, self.stride, self.sums
        )

    def product(self, const double[:, ::1] table, double[:, :] out, bint add):
        """Write, or add, the features times the table."""
        cdef Py_ssize_t i, l, n, start = 0
        cdef double *block = <double *>self.block
        with nogil:
            self.read_table(table, <double *>self.table)
            while start < self.rows.n_rows:
                n = self.advance(start)
                self.score_run()
                for i in range(n):
                    for l in range(self.n_components):
                        if add:
                            out[start + i, l] += block[i * self.stride + l]
                        else:
                            out[start + i, l] = block[i * self.stride + l]
                start += n

    def transposed_product(self, const double[:, :] R, double[:, ::1] sums):
        """Write the sums of the features, weighted by each column of R."""
        cdef Py_ssize_t i, l, n, start = 0
        cdef double *block = <double *>self.block
        with nogil:
            while start < self.rows.n_rows:
                n = self.advance(start)
                for i in range(n):
                    for l in range(self.n_components):
                        block[i * self.stride + l] = R[start + i, l]
                self.sum_run()
                start += n
            self.write_sums(sums)

    def expect(self, const double[:, ::1] table, const double[::1] weights, double[:, ::1] sums):
        """Both products, with the weighted softmax of the first as R. Return the log-likelihood."""
        cdef Py_ssize_t n, start = 0
        cdef double likelihood = 0
        with nogil:
            if self.itemsize == sizeof(float):
                self.read_table(table, <float *>self.table)
            else:
                self.read_table(table, <double *>self.table)
            while start < self.rows.n_rows:
                n = self.advance(start)
                self.score_run()
                likelihood += self.kernels.responsibilities(
                    self.block, n, self.width, self.stride, &weights[start]
                )
                self.sum_run()
                start += n
            self.write_sums(sums)
        return likelihood


def slopes(
    const double[:, :] z,
    const unsigned char[:, :] seen,
    const double[:, ::1] mean,
    const double[:, ::1] inverse_spread,
    const double[:, :, ::1] scale,
    const double[:, :] R,
    double[:, :] out,
):
    """With u = (z - mean) / spread, write R * scale * (u, u^2 - 1) for each component in turn.

    `seen` may be None.
    """
    cdef Py_ssize_t i, j, l, at, width = z.shape[1]
    cdef double u, r
    cdef bint gaps = seen is not None
    with nogil:
        for i in range(z.shape[0]):
            for l in range(mean.shape[0]):
                at = 2 * l * width
                for j in range(width):
                    r = 0 if gaps and not seen[i, j] else R[i, l]
                    u = (z[i, j] - mean[l, j]) * inverse_spread[l, j]
                    out[i, at + j] = r * scale[l, 0, j] * u
                    out[i, at + width + j] = r * scale[l, 1, j] * (u * u - 1)
