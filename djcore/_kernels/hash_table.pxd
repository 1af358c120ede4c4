"""A hash table that numbers byte strings in the order of their arrival."""

from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from djcore._kernels.utf8 cimport PADDING, Buffer, leading, load, reserve

cdef struct Slot:
    uint64_t key  # Zero in an empty slot.
    uint32_t term
    uint32_t position  # The term's position in the last row that had it.

cdef struct Table:
    Slot *slots
    int shift  # 64 less the number of bits in a slot's index.
    uint64_t mask
    Py_ssize_t size
    Buffer blob, offsets


cdef inline uint64_t key_of(const uint8_t *p, Py_ssize_t n) noexcept nogil:
    """Up to seven bytes are their own key, beside their length. More are hashed."""
    cdef uint64_t h = n
    cdef Py_ssize_t i = 0
    if n < 8:
        return leading(p, n) | <uint64_t>(n + 1) << 56
    while i < n - 8:
        h = (h ^ load(p + i)) * 0xBF58476D1CE4E5B9ULL
        h ^= h >> 29
        i += 8
    h = (h * 0x94D049BB133111EBULL ^ load(p + n - 8)) * 0xBF58476D1CE4E5B9ULL
    return h | <uint64_t>1 << 63


cdef inline uint64_t first_slot(const Table *table, uint64_t key) noexcept nogil:
    return ((key ^ key >> 29) * 0x9E3779B97F4A7C15ULL) >> table.shift


cdef inline bint term_equals(
    const Table *table, uint32_t term, const uint8_t *p, Py_ssize_t n
) noexcept nogil:
    cdef const int64_t *offsets = <int64_t *>table.offsets.data + term
    cdef const uint8_t *stored = <uint8_t *>table.blob.data + offsets[0]
    cdef Py_ssize_t i = 0
    if offsets[1] - offsets[0] != n:
        return False
    while i < n - 8:
        if load(stored + i) != load(p + i):
            return False
        i += 8
    return load(stored + n - 8) == load(p + n - 8)


cdef inline Slot *probe(
    const Table *table, uint64_t key, const uint8_t *p, Py_ssize_t n
) noexcept nogil:
    """The string's slot, or the empty one where it would go."""
    cdef uint64_t index = first_slot(table, key)
    cdef Slot *slot
    while True:
        slot = table.slots + index
        if slot.key == key:
            if n < 8 or term_equals(table, slot.term, p, n):
                return slot
        elif not slot.key:
            return slot
        index = (index + 1) & table.mask


cdef inline int reserve_terms(Table *table, Py_ssize_t n_more) except -1 nogil:
    """Grow so that this many more terms leave a third of the slots empty."""
    cdef Py_ssize_t size = table.size + n_more
    cdef Slot *old = table.slots
    cdef Slot *slots
    cdef uint64_t k, index, n_old = table.mask + 1 if old else 0
    cdef int bits = 4
    if old and 3 * <uint64_t>size <= 2 * n_old:
        return 0
    if size > INT32_MAX:
        raise ValueError("There are more than 2**31 distinct terms.")
    while <Py_ssize_t>2 << bits < 3 * size:
        bits += 1
    reserve(&table.offsets, 8 * ((<size_t>2 << bits) // 3 + 1))
    (<int64_t *>table.offsets.data)[0] = 0
    slots = <Slot *>calloc(<size_t>1 << bits, sizeof(Slot))
    if slots == NULL:
        raise MemoryError()
    table.slots, table.shift, table.mask = slots, 64 - bits, (<uint64_t>1 << bits) - 1
    for k in range(n_old):
        if old[k].key:
            index = first_slot(table, old[k].key)
            while slots[index].key:
                index = (index + 1) & table.mask
            slots[index] = old[k]
    free(old)
    return 0


cdef inline int insert(
    Table *table, Slot *slot, uint64_t key, const uint8_t *p, Py_ssize_t n
) except -1 nogil:
    cdef int64_t *offsets = <int64_t *>table.offsets.data + table.size
    reserve(&table.blob, offsets[0] + n + PADDING)
    memcpy(<uint8_t *>table.blob.data + offsets[0], p, n)
    offsets[1] = offsets[0] + n
    slot.key, slot.term = key, table.size
    table.size += 1
    return 0


cdef inline void clear(Table *table) noexcept nogil:
    free(table.slots)
    free(table.blob.data)
    free(table.offsets.data)
    memset(table, 0, sizeof(Table))
