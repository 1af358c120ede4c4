"""Finds the words of a normalised document.

Each finder writes every word's start and stop to `spans`, which has room for 2 n + 2 numbers,
and returns how many words there are.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from djcore._kernels.utf8 cimport (
    EMOJI, FLAG, JOINER, KEYCAP, KIND, LETTER, MARK, MODIFIER, OTHER, SYLLABLE, UNSPACED,
    decode, leading, load, width,
)


cdef inline bint is_ascii(const uint8_t *text, Py_ssize_t n) noexcept nogil:
    cdef uint64_t seen = leading(text + (n & ~7), n & 7)
    cdef Py_ssize_t i
    for i in range(n >> 3):
        seen |= load(text + 8 * i)
    return not seen & 0x8080808080808080ULL


cdef inline Py_ssize_t ascii_words(
    const uint8_t *text, Py_ssize_t n, const uint8_t *kinds, int32_t *spans
) noexcept nogil:
    # No branch depends on the text: a misprediction at each word's ends would cost more.
    cdef Py_ssize_t i, n_bounds = 0, n_words = 0
    cdef int32_t start, stop
    cdef int inside, before = 0
    for i in range(n):
        inside = kinds[text[i]] == LETTER
        spans[n_bounds] = i
        n_bounds += inside ^ before
        before = inside
    spans[n_bounds] = n
    for i in range((n_bounds + 1) >> 1):
        start, stop = spans[2 * i], spans[2 * i + 1]
        spans[2 * n_words], spans[2 * n_words + 1] = start, stop
        n_words += stop - start > 1
    return n_words


cdef inline int kind_at(
    const uint8_t *text, Py_ssize_t i, Py_ssize_t n, const uint8_t *kinds
) noexcept nogil:
    return kinds[decode(text + i)] & KIND if i < n else OTHER


cdef inline Py_ssize_t emoji_stop(
    const uint8_t *text, Py_ssize_t i, Py_ssize_t n, const uint8_t *kinds
) noexcept nogil:
    """Pass over the modifiers and the joined emoji that start at i."""
    cdef int kind
    while True:
        kind = kind_at(text, i, n, kinds)
        if kind == JOINER and kind_at(text, i + 3, n, kinds) == EMOJI:
            i += 3
        elif kind != MODIFIER:
            return i
        i += width(text[i])


cdef inline Py_ssize_t unicode_words(
    const uint8_t *text, Py_ssize_t n, const uint8_t *kinds, int32_t *spans
) noexcept nogil:
    cdef Py_ssize_t i = 0, start, first, second, n_words = 0
    cdef int kind, following
    while i < n:
        start = i
        kind = kind_at(text, i, n, kinds)
        i += width(text[i])
        following = kind_at(text, i, n, kinds)
        if following == KEYCAP and i == start + 1 and text[start] in b"0123456789#*":
            i += 3
        elif kind == LETTER or kind == SYLLABLE:
            first = second = i
            while True:
                while second < n and text[second] < 0x80 and kinds[text[second]] == LETTER:
                    i = second = second + 1
                following = kind_at(text, second, n, kinds)
                if following not in (LETTER, SYLLABLE, MARK, JOINER):
                    break
                second += width(text[second])
                # A joiner belongs to a word only if more of the word follows.
                if following != JOINER:
                    i = second
            if following == KEYCAP and i > first and text[i - 1] in b"0123456789":
                i -= 1
            if i == first and kind == LETTER:
                continue
        elif kind == UNSPACED:
            while kind_at(text, i, n, kinds) == MARK:
                i += width(text[i])
            second = start
            while kind_at(text, i, n, kinds) == UNSPACED:
                if second > start:
                    spans[2 * n_words], spans[2 * n_words + 1] = start, i
                    n_words += 1
                start, second = second, i
                i += width(text[i])
                while kind_at(text, i, n, kinds) == MARK:
                    i += width(text[i])
        elif kind == FLAG:
            if following == FLAG:
                i += 4
        elif kind == EMOJI or kind == MODIFIER:
            i = emoji_stop(text, i, n, kinds)
        else:
            continue
        spans[2 * n_words], spans[2 * n_words + 1] = start, i
        n_words += 1
    return n_words


cdef inline Py_ssize_t find_words(
    const uint8_t *text, Py_ssize_t n, const uint8_t *kinds, int32_t *spans
) noexcept nogil:
    if is_ascii(text, n):
        return ascii_words(text, n, kinds, spans)
    return unicode_words(text, n, kinds, spans)
