"""Splits delimited text into cells, and reads columns of cells.

pandas.read_csv cannot do this: it either converts a column and loses its spelling, as of the code
007, or gives strings that then take several times as long to convert.
"""

from cpython.object cimport PyObject
from libc.float cimport LDBL_EPSILON
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memchr, memcpy, memset

import numpy as np

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL
    object PyUnicode_DecodeUTF8(const char *text, Py_ssize_t size, const char *errors)
    double PyOS_string_to_double(const char *text, char **end, PyObject *overflow) except? -1

cdef enum:
    CACHE_BITS = 11
    CACHE_SIZE = 1 << CACHE_BITS
    # Longer cells become strings at once.
    MAX_FIXED_SIZE = 40
    WORD = 8
    # 10^27 is the largest power of ten that 64 bits of mantissa hold, and 10^22 for 53 bits.
    MAX_LONG_POWER = 27
    MAX_POWER = 22

cdef long double LONG_POWERS[MAX_LONG_POWER + 1]
cdef double POWERS[MAX_LONG_POWER + 1]
for _k in range(MAX_LONG_POWER + 1):
    LONG_POWERS[_k] = 10 * LONG_POWERS[_k - 1] if _k else 1
    POWERS[_k] = <double>LONG_POWERS[_k]


cdef inline Py_ssize_t slot_of(uint64_t key) noexcept:
    return (key * 0x9E3779B97F4A7C15ULL) >> (64 - CACHE_BITS)


cdef inline bint is_visible(const char *start, const char *end) noexcept:
    """False if it may be all spaces. Unicode's other spaces start with the bytes left out here."""
    cdef unsigned char byte
    while start < end:
        byte = start[0]
        if 32 < byte < 127 or (byte > 0xC2 and not 0xE1 <= byte <= 0xE3):
            return True
        start += 1
    return False


def split_cells(bytes text, char delimiter, quotes, Py_ssize_t width):
    cdef const char *base = text
    cdef const char *p = base
    cdef const char *stop = p + len(text)
    cdef const char *start
    cdef const char *end
    cdef Py_ssize_t row = 0, line = 0, n_bytes = 0, capacity = 0, n_breaks, column, k
    cdef bint plain = quotes is False, undecided = quotes is None, visible, is_regular = True
    if not 0 < len(text) < 2**31 or (stop - 1)[0] != b"\n":
        raise ValueError("The text must end in a line break, and be under 2 GiB.")
    while p < stop and capacity < len(text) // width:
        p, capacity = <const char *>memchr(p, b"\n", stop - p) + 1, capacity + 1
    p = base
    linenos = np.empty(capacity, np.int64)
    cdef int64_t[::1] lines = linenos
    cdef int32_t[:, :, ::1] spans = np.empty((width, capacity, 2), np.int32)
    # The longest cell of each column. Cells that fixed-width bytes cannot hold count as too long.
    cdef int64_t[::1] sizes = np.full(width, 1 if b"\0" not in text else 2**31, np.int64)
    cdef unsigned char[::1] has_doubled = np.zeros(width, np.uint8)
    while is_regular and p < stop and row < capacity:
        if p[0] == b"\n":
            p, line, n_bytes = p + 1, line + 1, n_bytes + 1
            continue
        n_breaks, visible, is_regular = 1, False, False
        for column in range(width):
            while p[0] == b" ":
                p += 1
            if p[0] == b'"' and not plain:
                start = p = p + 1
                p = <const char *>memchr(p, b'"', stop - p)
                while p != NULL and p[1] == b'"':
                    has_doubled[column], p = True, <const char *>memchr(p + 2, b'"', stop - p - 2)
                if undecided or p == NULL:
                    break
                end, p = p, p + 1
                if memchr(start, b"\n", end - start):
                    for k in range(end - start):
                        n_breaks += start[k] == b"\n"
            else:
                start = p
                while p[0] != delimiter and p[0] != b"\n":
                    p += 1
                end = p
            if p[0] != (delimiter if column + 1 < width else <char>b"\n"):
                break
            p += 1
            visible = visible or is_visible(start, end)
            spans[column, row, 0], spans[column, row, 1] = start - base, end - start
            sizes[column] = max(sizes[column], end - start)
        else:
            if visible:
                lines[row], n_bytes = line, p - base
                row, line, is_regular = row + 1, line + n_breaks, True
    columns = [
        as_strings(base, spans[column, :row], has_doubled[column] and not plain)
        if has_doubled[column] or sizes[column] > MAX_FIXED_SIZE
        else as_bytes(base, stop, spans[column, :row], sizes[column])
        for column in range(width)
    ]
    return columns, linenos[:row], line, n_bytes


cdef as_strings(const char *base, const int32_t[:, ::1] spans, bint has_doubled):
    cdef Py_ssize_t i
    cdef const char *start
    result = np.empty(spans.shape[0], object)
    cdef object[::1] cells = result
    for i in range(spans.shape[0]):
        start = base + spans[i, 0]
        cell = PyUnicode_DecodeUTF8(start, spans[i, 1], "surrogatepass")
        if has_doubled and spans[i, 0] and (start - 1)[0] == b'"':
            cell = cell.replace('""', '"')
        cells[i] = cell
    return result


cdef as_bytes(const char *base, const char *stop, const int32_t[:, ::1] spans, Py_ssize_t size):
    """Each is padded with zeros to whole words, and is copied a word at a time."""
    cdef Py_ssize_t i, k, n_words = size // WORD + 1
    cdef uint64_t word, mask
    cdef const char *start
    cdef unsigned char masks[2 * (MAX_FIXED_SIZE + WORD)]
    cdef unsigned char *middle = masks + MAX_FIXED_SIZE + WORD
    memset(masks, 255, MAX_FIXED_SIZE + WORD)
    memset(middle, 0, MAX_FIXED_SIZE + WORD)
    result = np.zeros(spans.shape[0] * n_words, np.uint64)
    cdef uint64_t[::1] words = result
    for i in range(spans.shape[0]):
        start = base + spans[i, 0]
        if stop - start < WORD * n_words:
            memcpy(&words[i * n_words], start, spans[i, 1])
            continue
        for k in range(n_words):
            memcpy(&word, start + WORD * k, WORD)
            memcpy(&mask, middle - spans[i, 1] + WORD * k, WORD)
            words[i * n_words + k] = word & mask
    return result.view(f"S{WORD * n_words}")


cdef inline bint is_digit(char c) noexcept:
    return <unsigned char>(c - 48) < 10


cdef double plain_number(const char *p, const char *stop, char decimal) except? -1:
    """Correctly rounded. The text ends in a zero byte: at `stop`, unless that is NULL."""
    cdef uint64_t digits = 0
    cdef Py_ssize_t n_digits = 0, power = 0, exponent = 0
    cdef long double value
    cdef const char *first
    cdef char *unread
    while p[0] == b" ":
        p += 1
    cdef const char *start = p
    cdef double sign = -1 if p[0] == b"-" else 1
    p += p[0] == b"-"
    if not is_digit(p[0]) or (p[0] == b"0" and is_digit(p[1])):
        return NAN
    first = p
    while is_digit(p[0]):
        digits, p = 10 * digits + (p[0] - 48), p + 1
    n_digits = p - first - (first[0] == b"0")
    if p[0] == decimal and is_digit(p[1]):
        first = p = p + 1
        while not n_digits and p[0] == b"0":
            p += 1
        n_digits -= p - first
        while is_digit(p[0]):
            digits, p = 10 * digits + (p[0] - 48), p + 1
        n_digits, power = n_digits + (p - first), first - p
    if (p[0] == b"e" or p[0] == b"E") and (p[1] == b"+" or p[1] == b"-") and is_digit(p[2]):
        first = p = p + 2
        while is_digit(p[0]) and p - first < 4:
            exponent, p = 10 * exponent + (p[0] - 48), p + 1
        power += -exponent if (first - 1)[0] == b"-" else exponent
    while p[0] == b" ":
        p += 1
    if p[0] or (stop != NULL and p != stop):
        return NAN
    if n_digits <= 15 and -MAX_POWER <= power <= 0:
        return sign * (<double><int64_t>digits / POWERS[-power])
    if n_digits <= 19 and -MAX_LONG_POWER <= power <= MAX_LONG_POWER:
        value = <long double>digits
        value = value / LONG_POWERS[-power] if power < 0 else value * LONG_POWERS[power]
        # Rounding twice is safe unless the first result is near the middle of two doubles.
        if <double>(value * (1 + 2 * LDBL_EPSILON)) == <double>(value * (1 - 2 * LDBL_EPSILON)):
            return sign * <double>value
    if memchr(start, b",", p - start):
        return NAN
    return PyOS_string_to_double(start, &unread, NULL)


cdef inline double short_integer(const unsigned char *text) noexcept:
    """Up to seven digits and zero bytes after them, with no branch on their number; or else -1."""
    cdef int k
    cdef unsigned int digit, value = 0
    cdef bint invalid = text[0] == 0 or text[WORD - 1] or ((text[0] == 48) & (text[1] != 0))
    if invalid:
        return -1
    for k in range(WORD - 1):
        digit = text[k] - 48
        invalid |= (digit > 9) & (text[k] != 0)
        value += (9 * value + digit) * (text[k] != 0)
    return -1 if invalid else <double>value


def parse_bytes(const uint64_t[:, ::1] cells, char decimal, double[::1] out):
    cdef Py_ssize_t i
    cdef const char *text
    cdef double value
    for i in range(cells.shape[0]):
        text = <const char *>&cells[i, 0]
        value = short_integer(<const unsigned char *>text)
        if value >= 0:
            out[i] = value
            continue
        out[i] = NAN if text[WORD * cells.shape[1] - 1] else plain_number(text, NULL, decimal)


cdef inline decoded(const uint64_t[:, ::1] cells, Py_ssize_t i):
    cdef const char *text = <const char *>&cells[i, 0]
    cdef const char *end = <const char *>memchr(text, 0, WORD * cells.shape[1])
    return PyUnicode_DecodeUTF8(text, end - text if end else WORD * cells.shape[1], "surrogatepass")


def decode_bytes(const uint64_t[:, ::1] cells):
    cdef Py_ssize_t i
    return [decoded(cells, i) for i in range(cells.shape[0])]


def factorize_bytes(const uint64_t[:, ::1] cells, int64_t[::1] codes):
    cdef int64_t recent[CACHE_SIZE]
    cdef Py_ssize_t i, k, row, slot, n_words = cells.shape[1]
    cdef uint64_t key, differs
    cdef dict found = {}
    memset(recent, 255, sizeof(recent))
    for i in range(cells.shape[0]):
        key = differs = 0
        for k in range(n_words):
            key = 31 * key + cells[i, k]
        slot = slot_of(key ^ (key >> 32))
        row = recent[slot]
        for k in range(n_words if row >= 0 else 0):
            differs |= cells[i, k] ^ cells[row, k]
        if row >= 0 and not differs:
            codes[i] = codes[row]
            continue
        recent[slot], codes[i] = i, found.setdefault(decoded(cells, i), len(found))
    return list(found)


def parse_objects(object[:] cells, char decimal, double[::1] out):
    cdef Py_ssize_t i, size
    cdef const char *text
    for i in range(cells.shape[0]):
        cell = cells[i]
        try:
            if type(cell) is str:
                text = PyUnicode_AsUTF8AndSize(cell, &size)
                out[i] = plain_number(text, text + size, decimal)
            else:
                out[i] = cell if isinstance(cell, (float, int)) else NAN
        except (OverflowError, UnicodeError):
            out[i] = NAN


def factorize_objects(object[:] cells, int64_t[::1] codes):
    cdef PyObject *recent[CACHE_SIZE]
    cdef int64_t recent_codes[CACHE_SIZE]
    cdef Py_ssize_t i, slot
    cdef dict found = {}
    memset(recent, 0, sizeof(recent))
    for i in range(cells.shape[0]):
        cell = cells[i]
        slot = slot_of(<uintptr_t><PyObject *>cell)
        if recent[slot] != <PyObject *>cell:
            if type(cell) is not str and cell is not None:
                return None
            recent[slot], recent_codes[slot] = <PyObject *>cell, found.setdefault(cell, len(found))
        codes[i] = recent_codes[slot]
    return list(found)
