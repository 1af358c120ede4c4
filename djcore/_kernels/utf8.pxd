"""What the text kernels share. A buffer of text has PADDING readable bytes after its end."""

from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.stdlib cimport realloc

cdef extern from * nogil:
    """
    #include <stdint.h>
    #include <string.h>
    static inline uint64_t dj_load_little(const uint8_t *bytes) {
        uint64_t word;
        memcpy(&word, bytes, 8);
        return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? __builtin_bswap64(word) : word;
    }
    """
    uint64_t load "dj_load_little"(const uint8_t *bytes)
    uint64_t reverse "__builtin_bswap64"(uint64_t word)
    void prefetch "__builtin_prefetch"(const void *address)

cdef enum:
    PADDING = 8

# A character's entry in the table of kinds. Zero means that it has not been looked up yet.
cdef enum:
    OTHER = 1, SPACE, LETTER, SYLLABLE, UNSPACED, MARK, JOINER, EMOJI, MODIFIER, FLAG, KEYCAP
    KIND = 15
    UNSTABLE = 16  # Composition or case folding may change it.
    VARIANT = 32  # It is dropped or respelled.

cdef struct Buffer:
    void *data
    size_t size


cdef inline int reserve(Buffer *buffer, size_t size) except -1 nogil:
    cdef void *data
    if size > buffer.size:
        size = max(size, 2 * buffer.size)
        data = realloc(buffer.data, size)
        if data == NULL:
            raise MemoryError()
        buffer.data, buffer.size = data, size
    return 0


cdef inline int width(uint8_t lead) noexcept nogil:
    return 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)


cdef inline uint32_t decode(const uint8_t *p) noexcept nogil:
    if p[0] < 0x80:
        return p[0]
    if p[0] < 0xE0:
        return (p[0] & 31) << 6 | p[1] & 63
    if p[0] < 0xF0:
        return (p[0] & 15) << 12 | (p[1] & 63) << 6 | p[2] & 63
    return (p[0] & 7) << 18 | (p[1] & 63) << 12 | (p[2] & 63) << 6 | p[3] & 63


cdef inline uint64_t leading(const uint8_t *p, Py_ssize_t n) noexcept nogil:
    """The first n bytes, for n below 8, with the first one lowest."""
    return load(p) & ((<uint64_t>1 << 8 * n) - 1)
