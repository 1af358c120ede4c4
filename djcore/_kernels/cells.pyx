"""Splits delimited text into cells, and reads columns of cells.

pandas.read_csv cannot do this: it either converts a column and loses its spelling, as of the code
007, or gives strings that then take several times as long to convert.
"""

from cpython.object cimport PyObject
from libc.float cimport LDBL_EPSILON
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memchr, memcmp, memset

cdef extern from "Python.h":
    const char *PyUnicode_AsUTF8AndSize(object text, Py_ssize_t *size) except NULL
    object PyUnicode_DecodeUTF8(const char *text, Py_ssize_t size, const char *errors)
    double PyOS_string_to_double(const char *text, char **end, PyObject *overflow) except? -1

cdef enum:
    CACHE_BITS = 11
    CACHE_SIZE = 1 << CACHE_BITS
    MAX_SHARED_SIZE = 40
    # 10^27 is the largest power of ten that 64 bits of mantissa hold, and 10^22 for 53 bits.
    MAX_LONG_POWER = 27
    MAX_POWER = 22

cdef struct Recent:
    const char *start
    Py_ssize_t size
    # Borrowed from the output array.
    PyObject *cell

cdef long double LONG_POWERS[MAX_LONG_POWER + 1]
cdef double POWERS[MAX_LONG_POWER + 1]
for _k in range(MAX_LONG_POWER + 1):
    LONG_POWERS[_k] = 10 * LONG_POWERS[_k - 1] if _k else 1
    POWERS[_k] = <double>LONG_POWERS[_k]


cdef inline Py_ssize_t slot_of(uint64_t key) noexcept:
    return (key * 0x9E3779B97F4A7C15ULL) >> (64 - CACHE_BITS)


cdef inline object shared_cell(const char *start, Py_ssize_t size, Recent *cache):
    """Equal cells mostly share one object, which saves memory and speeds up later passes."""
    cdef uint64_t key = size
    cdef Py_ssize_t k
    if size > MAX_SHARED_SIZE:
        return PyUnicode_DecodeUTF8(start, size, "surrogatepass")
    for k in range(size):
        key = key * 33 + start[k]
    cdef Recent *recent = cache + slot_of(key)
    if recent.cell != NULL and recent.size == size and memcmp(recent.start, start, size) == 0:
        return <object>recent.cell
    cell = PyUnicode_DecodeUTF8(start, size, "surrogatepass")
    recent[0] = Recent(start, size, <PyObject *>cell)
    return cell


cdef inline bint is_visible(const char *start, const char *end) noexcept:
    """False if it may be all spaces. Unicode's other spaces start with the bytes left out here."""
    cdef unsigned char byte
    while start < end:
        byte = start[0]
        if 32 < byte < 127 or (byte > 0xC2 and not 0xE1 <= byte <= 0xE3):
            return True
        start += 1
    return False


def split_cells(bytes text, char delimiter, quotes, object[:, ::1] cells, int64_t[::1] lines):
    cdef const char *p = text
    cdef const char *stop = p + len(text)
    cdef const char *start
    cdef const char *end
    cdef Py_ssize_t width = cells.shape[0], row = 0, line = 0, n_breaks, column
    cdef bint plain = quotes is False, undecided = quotes is None, visible, doubled
    cdef Recent cache[CACHE_SIZE]
    if p == stop or (stop - 1)[0] != b"\n":
        raise ValueError("The text must end in a line break.")
    memset(cache, 0, sizeof(cache))
    while p < stop and row < cells.shape[1]:
        if p[0] == b"\n":
            p, line = p + 1, line + 1
            continue
        n_breaks, visible = 1, False
        for column in range(width):
            start, doubled = p, False
            while p[0] == b" ":
                p += 1
            if p[0] == b'"' and not plain:
                if undecided:
                    return row, line
                start = p = p + 1
                while p < stop and (p[0] != b'"' or p[1] == b'"'):
                    n_breaks += p[0] == b"\n"
                    doubled |= p[0] == b'"'
                    p += 1 + (p[0] == b'"')
                if p >= stop:
                    return row, line
                end, p = p, p + 1
            else:
                start = p
                while p[0] != delimiter and p[0] != b"\n":
                    p += 1
                end = p
            if p[0] != (delimiter if column + 1 < width else <char>b"\n"):
                return row, line
            p += 1
            visible = visible or is_visible(start, end)
            if doubled:
                cell = PyUnicode_DecodeUTF8(start, end - start, "surrogatepass")
                cells[column, row] = cell.replace('""', '"')
            else:
                cells[column, row] = shared_cell(start, end - start, cache)
        if not visible:
            break
        lines[row] = line
        row, line = row + 1, line + n_breaks
    return row, line


cdef inline bint is_digit(char c) noexcept:
    return <unsigned char>(c - 48) < 10


cdef double plain_number(const char *p, const char *stop, char decimal) except? -1:
    """Correctly rounded. The text ends in a zero byte."""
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
    while is_digit(p[0]):
        digits = 10 * digits + (p[0] - 48)
        n_digits, p = n_digits + (n_digits > 0 or digits > 0), p + 1
    if p[0] == decimal and is_digit(p[1]):
        p += 1
        while is_digit(p[0]):
            digits = 10 * digits + (p[0] - 48)
            n_digits, power, p = n_digits + (n_digits > 0 or digits > 0), power - 1, p + 1
    if (p[0] == b"e" or p[0] == b"E") and (p[1] == b"+" or p[1] == b"-") and is_digit(p[2]):
        first = p = p + 2
        while is_digit(p[0]) and p - first < 4:
            exponent, p = 10 * exponent + (p[0] - 48), p + 1
        power += -exponent if (first - 1)[0] == b"-" else exponent
    while p[0] == b" ":
        p += 1
    if p != stop:
        return NAN
    if n_digits <= 15 and -MAX_POWER <= power <= 0:
        return sign * (<double>digits / POWERS[-power])
    if n_digits <= 19 and -MAX_LONG_POWER <= power <= MAX_LONG_POWER:
        value = <long double>digits
        value = value / LONG_POWERS[-power] if power < 0 else value * LONG_POWERS[power]
        # Rounding twice is safe unless the first result is near the middle of two doubles.
        if <double>(value * (1 + 2 * LDBL_EPSILON)) == <double>(value * (1 - 2 * LDBL_EPSILON)):
            return sign * <double>value
    if memchr(start, b",", stop - start):
        return NAN
    return PyOS_string_to_double(start, &unread, NULL)


def parse_floats(object[:] cells, char decimal, double[::1] out):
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


def factorize(object[:] cells, int64_t[::1] codes):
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
