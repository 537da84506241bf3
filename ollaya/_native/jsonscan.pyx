# cython: boundscheck=False, wraparound=False
"""One pass over JSON text, to learn what parsing it would take before anything is allocated."""

cdef enum:
    WORD_DIGITS = 20  # of a 64-bit integer


def measure(const unsigned char[::1] text not None):
    """The fields of a `jsontext.Shape`. The text need not be valid."""
    cdef Py_ssize_t size = text.shape[0], i = 0, start, depth = 0, deepest = 0, longest = 0
    cdef Py_ssize_t containers = 0, values = 0, wide = 0
    cdef unsigned char c
    cdef bint is_wide
    with nogil:
        while i < size:
            c = text[i]
            i += 1
            if c == c'"':
                start, is_wide = i, False
                while i < size and text[i] != c'"':
                    if text[i] == c'\\' and i + 1 < size:
                        i += 1
                        is_wide |= text[i] == c'u'
                    is_wide |= text[i] > 127
                    i += 1
                wide += i - start if is_wide else 0
                values += 1
                i += 1
            elif c == c'[' or c == c'{':
                containers += 1
                values += 1
                depth += 1
                deepest = max(deepest, depth)
            elif c == c']' or c == c'}':
                depth -= 1
            elif c == c't' or c == c'f' or c == c'n':  # the first letter of true, false or null, and no later one
                values += 1
            elif is_digit(c):
                values += 1
                start = i - 1
                while i < size and is_digit(text[i]):
                    i += 1
                if i == size or not is_float_mark(text[i]):
                    longest = max(longest, i - start)
                    values += max(0, i - start - WORD_DIGITS)
                while i < size and (is_digit(text[i]) or is_float_mark(text[i])):
                    i += 1
    return deepest, longest, values, containers, wide


cdef inline bint is_digit(unsigned char c) noexcept nogil:
    return c'0' <= c <= c'9'


cdef inline bint is_float_mark(unsigned char c) noexcept nogil:
    return c == c'.' or c == c'e' or c == c'E' or c == c'+' or c == c'-'
