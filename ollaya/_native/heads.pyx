# distutils: sources = csrc/heads.c
# distutils: depends = csrc/heads.h
# cython: boundscheck=True, wraparound=False, show_performance_hints=False
"""The arithmetic of trained heads. It uses no BLAS, whose sums depend on the threads and on the batch."""

import numpy as np

from libc.stdint cimport int8_t, int16_t


cdef extern from "heads.h" nogil:
    enum: OL_HEADS_WIDEST
    void ol_heads_direction(float *, const float *, const float *, const double *, size_t, size_t)
    void ol_heads_nearness(float *, const float *, int16_t *, const int8_t *, const float *, size_t, size_t, float)
    void ol_heads_scores(double *, const float *, const float *, size_t, size_t)


WIDEST = OL_HEADS_WIDEST


def to_directions(float[:, ::1] features not None, const float[::1] centre not None, const double[::1] lengths not None):
    cdef size_t row, parts = lengths.shape[0]
    if centre.shape[0] != features.shape[1] or centre.shape[0] % parts:
        raise ValueError("the features and the centre must have the same parts")
    cdef size_t width = centre.shape[0] // parts
    with nogil:
        for row in range(<size_t> features.shape[0]):
            ol_heads_direction(&features[row, 0], &features[row, 0], &centre[0], &lengths[0], parts, width)


def scores(
    const float[::1] direction not None,
    const int8_t[:, ::1] codes not None,
    const float[::1] scales not None,
    const float[:, ::1] coefficients not None,
    float sharpness,
):
    cdef size_t count = codes.shape[0], width = codes.shape[1]
    if (direction.shape[0], scales.shape[0], coefficients.shape[1]) != (width, count, count) or width > OL_HEADS_WIDEST:
        raise ValueError("the shapes of the landmarks do not agree")
    result = np.empty(coefficients.shape[0])
    cdef double[::1] y = result
    cdef float[::1] nearness = np.empty(count, np.float32)
    cdef int16_t[::1] scratch = np.empty(width, np.int16)
    with nogil:
        ol_heads_nearness(&nearness[0], &direction[0], &scratch[0], &codes[0, 0], &scales[0], count, width, sharpness)
        ol_heads_scores(&y[0], &coefficients[0, 0], &nearness[0], y.shape[0], count)
    return result
