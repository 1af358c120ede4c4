"""Turns Python's strings into one buffer of UTF-8, which the other kernels read without the GIL."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from djcore._kernels cimport utf8
from djcore._kernels.utf8 cimport PADDING, UNSTABLE, VARIANT, Buffer, decode, load, reserve, width

cdef extern from "Python.h":
    bint PyUnicode_Check(object text)
    Py_ssize_t PyUnicode_GetLength(object text) except -1
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL
    bytes PyUnicode_AsEncodedString(object text, const char *encoding, const char *errors)
    str PyUnicode_DecodeUTF8(const char *data, Py_ssize_t size, const char *errors)
    bytes PyBytes_FromStringAndSize(const char *data, Py_ssize_t size)

KINDS = {
    "other": utf8.OTHER,
    "space": utf8.SPACE,
    "letter": utf8.LETTER,
    "syllable": utf8.SYLLABLE,
    "unspaced": utf8.UNSPACED,
    "mark": utf8.MARK,
    "joiner": utf8.JOINER,
    "emoji": utf8.EMOJI,
    "modifier": utf8.MODIFIER,
    "flag": utf8.FLAG,
    "keycap": utf8.KEYCAP,
    "unstable": UNSTABLE,
    "variant": VARIANT,
}

cdef uint64_t ONES = 0x0101010101010101ULL, HIGH_BITS = 0x8080808080808080ULL
# Positions in a document are 32-bit.
cdef Py_ssize_t MAX_BYTES = 1 << 30
cdef object is_ascii = str.isascii


def take(iterator, Py_ssize_t size, Py_ssize_t position, convert):
    cdef list texts = []
    for text in iterator:
        if not PyUnicode_Check(text):
            text = convert(text, position + len(texts))
        texts.append(text)
        # Even an empty document takes some time and memory.
        size -= PyUnicode_GetLength(text) + 16
        if size <= 0:
            return texts, True
    return texts, False


cdef int classify_characters(bytes encoded, uint8_t *kinds, classify) except -1:
    """Enter the text's characters in the table, and return the union of their entries."""
    cdef const uint8_t *p = encoded
    cdef const uint8_t *end = p + len(encoded)
    cdef uint32_t code
    cdef int found = 0
    while p < end:
        if end - p >= 8 and not load(p) & HIGH_BITS:
            p += 8
            continue
        code = decode(p)
        if not kinds[code]:
            kinds[code] = classify(code)
        found |= kinds[code]
        p += width(p[0])
    return found


cdef void lower_ascii(uint8_t *p, Py_ssize_t n) noexcept nogil:
    cdef uint64_t word, low
    cdef Py_ssize_t i
    for i in range(0, n, 8):
        memcpy(&word, p + i, 8)
        low = word & ~HIGH_BITS
        word |= ((low + (128 - 65) * ONES) & ~(low + (127 - 90) * ONES) & ~word & HIGH_BITS) >> 2
        memcpy(p + i, &word, 8)


cdef Py_ssize_t pack_into(
    list texts, bint lowercase, uint8_t *kinds, classify, normalize, Buffer *out, int64_t *ends
) except -1:
    cdef Py_ssize_t i, size, used = 0
    cdef const char *data
    cdef bytes encoded
    cdef int found
    reserve(out, PADDING)
    for i, text in enumerate(texts):
        if is_ascii(text):
            data = PyUnicode_AsUTF8AndSize(text, &size)
        else:
            # The call above would leave a copy inside the caller's string.
            encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass")
            found = classify_characters(encoded, kinds, classify)
            if found & (UNSTABLE | VARIANT):
                encoded = normalize(text, lowercase, found & VARIANT != 0).encode()
                classify_characters(encoded, kinds, classify)
            data, size = encoded, len(encoded)
        if size > MAX_BYTES:
            raise ValueError(f"A document has {size:,} bytes, and the limit is {MAX_BYTES:,}.")
        reserve(out, used + size + PADDING)
        memcpy(<char *>out.data + used, data, size)
        used += size
        ends[i] = used
    memset(<char *>out.data + used, 0, PADDING)
    if lowercase:
        lower_ascii(<uint8_t *>out.data, used)
    return used


def pack(list texts, bint lowercase, uint8_t[::1] kinds, classify, normalize):
    ends = np.empty(len(texts), np.int64)
    cdef int64_t[::1] end = ends
    cdef Buffer out = Buffer(NULL, 0)
    try:
        size = pack_into(
            texts, lowercase, &kinds[0], classify, normalize, &out, &end[0] if texts else NULL
        )
        return PyBytes_FromStringAndSize(<char *>out.data, size + PADDING), ends
    finally:
        free(out.data)


def unpack(const uint8_t[::1] blob, const int64_t[::1] offsets):
    cdef Py_ssize_t i
    return [
        PyUnicode_DecodeUTF8(<const char *>&blob[offsets[i]], offsets[i + 1] - offsets[i], NULL)
        for i in range(offsets.shape[0] - 1)
    ]
