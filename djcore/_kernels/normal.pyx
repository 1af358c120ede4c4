"""Row-wise passes for Gaussian columns."""

from libc.stdint cimport int64_t

from djcore._kernels.dispatch cimport real


def standardize(
    const real[:, :] raw,
    const int64_t[::1] columns,
    const double[::1] centre,
    const double[::1] spread,
    double farthest,
    double[:, ::1] out,
):
    """Write z and its square side by side, and return whether any is NaN."""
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
                out[i, width + j] = z * z
    return gaps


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
