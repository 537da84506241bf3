# cython: boundscheck=False, wraparound=False, cdivision=True
"""A text's n-grams as hashes, and their TF-IDF vector. Stored models hold these hashes, so they never change."""

import numpy as np

from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport Py_UNICODE_ISALNUM, Py_UNICODE_ISSPACE, Py_UNICODE_TOLOWER
from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memset

cdef enum:
    WORDS = 0  # the lowest bit of a key tells its kind
    CHARACTERS = 1
    SPELLED = 600  # characters at a text's start whose n-grams count; in a longer text the words say enough
    SHINGLED = 400  # words

cdef uint64_t SEED = 14695981039346656037ULL


cdef inline uint64_t add(uint64_t state, uint64_t value) noexcept nogil:
    return (state ^ value) * 1099511628211ULL  # FNV-1a


cdef inline uint32_t key(uint64_t state, uint32_t kind) noexcept nogil:
    return <uint32_t> (((state ^ state >> 29) * 0xBF58476D1CE4E5B9ULL) >> 33) << 1 | kind


cdef inline bint in_word(Py_UCS4 c) noexcept:
    """The marks of alphabets belong to words. An ideograph is a token by itself, as a symbol is."""
    cdef uint32_t code = c
    return 0x300 <= code < 0x2000 or (Py_UNICODE_ISALNUM(c) and not 0x2E80 <= code < 0xA000)


cdef inline Py_ssize_t token_end(str text, Py_ssize_t start, uint64_t *hashed) noexcept:
    cdef Py_ssize_t end = start
    hashed[0] = SEED
    while end == start or (end < len(text) and in_word(text[start]) and in_word(text[end])):
        hashed[0] = add(hashed[0], <uint32_t> Py_UNICODE_TOLOWER(text[end]))
        end += 1
    return end


cdef bytes room_for(Py_ssize_t count):
    """For so many 32-bit values. PERF: making an array, and a view of it, takes as long as reading a short text."""
    return PyBytes_FromStringAndSize(NULL, 4 * count)


cdef inline void *start_of(bytes memory) noexcept:
    return <char *> memory


cdef Py_ssize_t distinct(uint32_t *found, Py_ssize_t count) except -1:
    """Sorts in place, a byte at a time, and returns how many are left."""
    cdef bytes spare = room_for(count)
    cdef uint32_t *other = <uint32_t *> start_of(spare)
    cdef uint32_t[256] places
    cdef uint32_t total, shift
    cdef Py_ssize_t i, kept = 0
    for shift in range(0, 32, 8):
        memset(places, 0, sizeof(places))
        for i in range(count):
            places[found[i] >> shift & 255] += 1
        total = 0
        for i in range(256):
            places[i], total = total, total + places[i]
        for i in range(count):
            other[places[found[i] >> shift & 255]] = found[i]
            places[found[i] >> shift & 255] += 1
        found, other = other, found
    for i in range(count):
        if not kept or found[i] != found[kept - 1]:
            found[kept] = found[i]
            kept += 1
    return kept


cdef bytes keys_of(str text):
    cdef bytes found = room_for(2 * len(text) + 6 * min(len(text), SPELLED) + 6)
    cdef uint32_t *out = <uint32_t *> start_of(found)
    cdef Py_ssize_t start = 0, end, first, at, count = 0
    cdef uint64_t token, previous = 0, gram
    while start < len(text):
        if Py_UNICODE_ISSPACE(text[start]):
            start += 1
            continue
        end = token_end(text, start, &token)
        out[count] = key(token, WORDS)
        count += 1
        if previous:
            out[count] = key(add(previous * 3, token), WORDS)
            count += 1
        for first in range(start - 1, min(end, SPELLED)):  # two to four characters, with the token's edges
            gram = SEED
            for at in range(first, min(first + 4, end + 1)):
                gram = add(gram, <uint32_t> Py_UNICODE_TOLOWER(text[at]) if start <= at < end else 32)
                if at > first:
                    out[count] = key(gram, CHARACTERS)
                    count += 1
        previous, start = token, end
    return found[: 4 * distinct(out, count)]


def keys(str text not None):
    return np.frombuffer(keys_of(text), np.uint32)


def shingles(str text not None):
    cdef uint32_t[SHINGLED] out
    cdef Py_ssize_t start = 0, count = 0
    cdef uint64_t word, second = 0, first = 0
    while start < len(text) and count < SHINGLED:
        if not (in_word(text[start]) or Py_UNICODE_ISALNUM(text[start])):
            start += 1
            continue
        start = token_end(text, start, &word)
        if first:
            out[count] = key(add(add(first * 3, second), word), WORDS)
            count += 1
        first, second = second, word
    return np.frombuffer((<char *> out)[: 4 * distinct(out, count)], np.uint32)


cdef class Vocabulary:
    cdef const uint32_t[::1] keys
    cdef const float[::1] idf

    def __cinit__(self, const uint32_t[::1] keys not None, const float[::1] idf not None):
        if keys.shape[0] != idf.shape[0]:
            raise ValueError("each n-gram of the vocabulary needs a weight")
        self.keys, self.idf = keys, idf

    def tfidf(self, str text not None):
        cdef bytes own = keys_of(text)
        cdef Py_ssize_t i, half, count = 0, total = len(own) // 4, left = self.keys.shape[0]
        cdef bytes positions = room_for(total), values = room_for(total)
        cdef const uint32_t *found = <uint32_t *> start_of(own)
        cdef const uint32_t *known = &self.keys[0]
        cdef const float *idf = &self.idf[0]
        cdef int32_t *position = <int32_t *> memset(start_of(positions), 0, 4 * total)
        cdef float *value = <float *> start_of(values)
        cdef double[2] squares = [1e-12, 1e-12]
        while left > 1:  # PERF: all the binary searches go in step and without a branch, so that their loads overlap
            half = left // 2
            for i in range(total):
                position[i] += half * (known[position[i] + half] <= found[i])
            left -= half
        for i in range(total if left else 0):
            if known[position[i]] == found[i]:
                position[count] = position[i]
                squares[found[i] & 1] += idf[position[i]] * idf[position[i]]
                count += 1
        for i in range(count):
            value[i] = idf[position[i]] / sqrt(2 * squares[known[position[i]] & 1])
        return positions[: 4 * count], values[: 4 * count], count, total
