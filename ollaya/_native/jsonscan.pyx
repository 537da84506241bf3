# cython: boundscheck=False, wraparound=False
"""One pass over JSON text, to learn what parsing it would take before anything is allocated."""


def measure(const unsigned char[::1] text not None):
    """The deepest nesting, and the digits of the longest integer. The text need not be valid."""
    cdef Py_ssize_t size = text.shape[0], i = 0, start, depth = 0, deepest = 0, longest = 0
    cdef unsigned char c
    with nogil:
        while i < size:
            c = text[i]
            i += 1
            if c == c'"':
                while i < size and text[i] != c'"':
                    i += 2 if text[i] == c'\\' else 1
                i += 1
            elif c == c'[' or c == c'{':
                depth += 1
                deepest = max(deepest, depth)
            elif c == c']' or c == c'}':
                depth -= 1
            elif is_digit(c):
                start = i - 1
                while i < size and is_digit(text[i]):
                    i += 1
                if i == size or not is_float_mark(text[i]):
                    longest = max(longest, i - start)
                while i < size and (is_digit(text[i]) or is_float_mark(text[i])):
                    i += 1
    return deepest, longest


cdef inline bint is_digit(unsigned char c) noexcept nogil:
    return c'0' <= c <= c'9'


cdef inline bint is_float_mark(unsigned char c) noexcept nogil:
    return c == c'.' or c == c'e' or c == c'E' or c == c'+' or c == c'-'
