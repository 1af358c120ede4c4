"""What missing values add to the scores and the sums of Gaussians with full covariance matrices.

With z zero where it is missing, P a precision matrix and m the missing columns, let
c = (P mean - P z)[m]. The missing values then have the mean P[m, m]^-1 c and the covariance
P[m, m]^-1, and integrating them out adds (c' P[m, m]^-1 c - log det P[m, m]) / 2 to z's score.

The matrices are too small for LAPACK, so each operation here is on all the components at once.
"""

from libc.math cimport fabs, log
from libc.stdint cimport int64_t
from libc.stdlib cimport malloc, free
from libc.string cimport memcpy, memset


cdef inline void add_product(
    double *out, double sign, const double *a, const double *b, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        out[k] += sign * (a[k] * b[k])


cdef inline void add_multiple(double *out, double a, const double *b, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        out[k] += a * b[k]


cdef inline void multiply(
    double *out, const double *a, const double *b, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(n):
        out[k] = a[k] * b[k]


cdef class MissingBlocks:
    cdef const double[:, :] z
    cdef const int64_t[::1] rows, index
    cdef const int64_t[:, ::1] patterns
    cdef const double[:, :, ::1] precision
    cdef const double[:, ::1] linear
    cdef Py_ssize_t m, n_components
    # Each entry of these is a vector of n_components. P[m, m] = L D L', where L has a unit
    # diagonal; `factor` (m, m) has L below its diagonal and 1 / D on it.
    cdef double *factor
    cdef double *vector
    cdef double *scratch
    cdef double *per_pattern

    def __cinit__(
        self,
        const double[:, :] z,
        const int64_t[::1] rows,
        const int64_t[:, ::1] patterns,
        const int64_t[::1] index,
        const double[:, :, ::1] precision,
        const double[:, ::1] linear,
    ):
        cdef Py_ssize_t m = patterns.shape[1], n = linear.shape[1]
        self.z, self.rows, self.patterns, self.index = z, rows, patterns, index
        self.precision, self.linear, self.m, self.n_components = precision, linear, m, n
        self.factor = <double *>malloc((m * m + m + 2) * n * sizeof(double))
        if self.factor == NULL:
            raise MemoryError
        self.vector = self.factor + m * m * n
        self.scratch = self.vector + m * n
        self.per_pattern = self.scratch + n

    def __dealloc__(self):
        free(self.factor)

    cdef inline double *entry(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        return self.factor + (a * self.m + b) * self.n_components

    cdef void factorize(self, const int64_t *missing) noexcept nogil:
        cdef Py_ssize_t a, b, j, k, n = self.n_components
        cdef double *pivot
        cdef double *scaled = self.vector
        for a in range(self.m):
            # `scaled` gets row a of L D.
            for b in range(a):
                memcpy(
                    scaled + b * n, &self.precision[missing[a], missing[b], 0], n * sizeof(double)
                )
                for j in range(b):
                    add_product(scaled + b * n, -1, scaled + j * n, self.entry(b, j), n)
                multiply(self.entry(a, b), scaled + b * n, self.entry(b, b), n)
            pivot = self.entry(a, a)
            memcpy(pivot, &self.precision[missing[a], missing[a], 0], n * sizeof(double))
            for j in range(a):
                add_product(pivot, -1, scaled + j * n, self.entry(a, j), n)
            for k in range(n):
                pivot[k] = 1 / pivot[k]

    cdef void log_det_of_inverse(self, double *out) noexcept nogil:
        cdef Py_ssize_t a, k
        cdef double product
        for k in range(self.n_components):
            out[k], product = 0, 1
            for a in range(self.m):
                # One logarithm serves many factors, unless their product is near to overflow.
                if not 1e-100 < product < 1e100:
                    out[k], product = out[k] + log(product), 1
                product *= fabs(self.entry(a, a)[k])
            out[k] += log(product)

    cdef void load_coupling(self, Py_ssize_t row, const int64_t *missing) noexcept nogil:
        """Set `vector` to c."""
        cdef Py_ssize_t a, j, n = self.n_components
        for a in range(self.m):
            memcpy(self.vector + a * n, &self.linear[missing[a], 0], n * sizeof(double))
            for j in range(self.z.shape[1]):
                if self.z[row, j] != 0:
                    add_multiple(
                        self.vector + a * n, -self.z[row, j], &self.precision[missing[a], j, 0], n
                    )

    cdef void solve_lower(self, Py_ssize_t first) noexcept nogil:
        """Multiply `vector`, taken as zero before `first`, by the inverse of L."""
        cdef Py_ssize_t a, b, n = self.n_components
        for a in range(first, self.m):
            for b in range(first, a):
                add_product(self.vector + a * n, -1, self.entry(a, b), self.vector + b * n, n)

    cdef void solve(self, Py_ssize_t first) noexcept nogil:
        """As `solve_lower`, by the inverse of P[m, m]. Entries before `first` are not computed."""
        cdef Py_ssize_t a, b, k, n = self.n_components
        cdef double *x = self.vector
        cdef double *pivot
        self.solve_lower(first)
        for a in range(self.m - 1, first - 1, -1):
            pivot = self.entry(a, a)
            for k in range(n):
                x[a * n + k] *= pivot[k]
            for b in range(a + 1, self.m):
                add_product(x + a * n, -1, self.entry(b, a), x + b * n, n)

    def add_scores(self, double[:, :] out):
        cdef Py_ssize_t i, a, k, n = self.n_components
        cdef const int64_t *missing
        cdef double *pivot
        cdef double *total = self.scratch
        cdef double *y = self.vector
        with nogil:
            for i in range(self.rows.shape[0]):
                missing = &self.patterns[self.index[i], 0]
                if i == 0 or self.index[i] != self.index[i - 1]:
                    self.factorize(missing)
                    self.log_det_of_inverse(self.per_pattern)
                self.load_coupling(self.rows[i], missing)
                self.solve_lower(0)
                memcpy(total, self.per_pattern, n * sizeof(double))
                for a in range(self.m):
                    pivot = self.entry(a, a)
                    for k in range(n):
                        total[k] += y[a * n + k] * y[a * n + k] * pivot[k]
                for k in range(n):
                    out[self.rows[i], k] += total[k] / 2

    def add_sums(self, const double[:, ::1] R, double[:, ::1] first, double[:, :, ::1] half):
        cdef Py_ssize_t i, row, a, b, j, n = self.n_components, n_rows = self.rows.shape[0]
        cdef const int64_t *missing
        cdef double *weighted = self.scratch
        cdef double *weight_sum = self.per_pattern
        cdef double *x = self.vector
        with nogil:
            for i in range(n_rows):
                row, missing = self.rows[i], &self.patterns[self.index[i], 0]
                if i == 0 or self.index[i] != self.index[i - 1]:
                    self.factorize(missing)
                    memset(weight_sum, 0, n * sizeof(double))
                add_multiple(weight_sum, 1, &R[row, 0], n)
                self.load_coupling(row, missing)
                self.solve(0)
                for a in range(self.m):
                    multiply(weighted, x + a * n, &R[row, 0], n)
                    add_multiple(&first[missing[a], 0], 1, weighted, n)
                    for j in range(self.z.shape[1]):
                        if self.z[row, j] != 0:
                            add_multiple(&half[missing[a], j, 0], self.z[row, j], weighted, n)
                    self.add_column(half, missing, a, weighted)
                if i + 1 < n_rows and self.index[i + 1] == self.index[i]:
                    continue
                # The covariance is the same for all the rows of a pattern.
                for a in range(self.m):
                    memset(x, 0, self.m * n * sizeof(double))
                    for b in range(n):
                        x[a * n + b] = 1
                    self.solve(a)
                    self.add_column(half, missing, a, weight_sum)

    cdef inline void add_column(
        self, double[:, :, ::1] half, const int64_t *missing, Py_ssize_t a, const double *weights
    ) noexcept nogil:
        """Add `weights * vector` as column a of a symmetric matrix, from its diagonal down."""
        cdef Py_ssize_t b, n = self.n_components
        for b in range(a, self.m):
            add_product(
                &half[missing[a], missing[b], 0], 1 if b > a else 0.5, weights,
                self.vector + b * n, n,
            )
