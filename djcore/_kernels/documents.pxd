from libc.stdint cimport int64_t, uint8_t

from djcore._kernels.utf8 cimport Buffer


# Writes the normalised texts and their padding to `out`, and returns their length in bytes.
cdef Py_ssize_t pack_into(
    list texts, bint lowercase, uint8_t *kinds, classify, normalize, Buffer *out, int64_t *ends
) except -1
