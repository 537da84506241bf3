# distutils: sources = csrc/heads.c
# distutils: depends = csrc/heads.h
# cython: boundscheck=True, wraparound=False, show_performance_hints=False
"""The arithmetic of trained heads. It uses no BLAS, whose sums depend on the threads and on the batch.

PERF: it keeps the GIL. A call takes microseconds, and getting the GIL back from a busy event loop takes longer.
"""

import numpy as np

from libc.math cimport INFINITY, exp, fabs, fmax, log, log1p, pow
from libc.stdint cimport int8_t, int16_t, int32_t


cdef extern from "heads.h" nogil:
    enum: OL_HEADS_WIDEST
    void ol_heads_direction(float *, const float *, const float *, const double *, size_t, size_t)
    void ol_heads_products(float *, const float *, int16_t *, const int8_t *, const float *, size_t, size_t)
    void ol_heads_rbf(float *, size_t, float)
    void ol_heads_scores(double *, const float *, const float *, size_t, size_t)
    void ol_heads_add_rows(double *, const float *, const int32_t *, const float *, double, size_t, size_t)


cdef double _BEND = 25, _FLOOR = 0.002
WIDEST, BEND, FLOOR = OL_HEADS_WIDEST, _BEND, _FLOOR


def to_directions(float[:, ::1] features not None, const float[::1] centre not None, const double[::1] lengths not None):
    cdef size_t row, parts = lengths.shape[0]
    if centre.shape[0] != features.shape[1] or centre.shape[0] % parts:
        raise ValueError("the features and the centre must have the same parts")
    cdef size_t width = centre.shape[0] // parts
    for row in range(<size_t> features.shape[0]):
        ol_heads_direction(&features[row, 0], &features[row, 0], &centre[0], &lengths[0], parts, width)


def products(const float[::1] x not None, const int8_t[:, ::1] codes not None, const float[::1] scales not None):
    cdef size_t count = codes.shape[0], width = codes.shape[1]
    if x.shape[0] != width or scales.shape[0] != count or width > OL_HEADS_WIDEST:
        raise ValueError("the shapes of the vector and the rows do not agree")
    result = np.zeros(count, np.float32)
    cdef float[::1] y = result
    cdef int16_t[::1] scratch = np.empty(width, np.int16)
    if count and width:
        ol_heads_products(&y[0], &x[0], &scratch[0], &codes[0, 0], &scales[0], count, width)
    return result


def to_rbf(float[::1] cosines not None, float gamma):
    if cosines.shape[0]:
        ol_heads_rbf(&cosines[0], cosines.shape[0], gamma)


def scores(const float[:, ::1] weights not None, const float[::1] x not None):
    if weights.shape[1] != x.shape[0]:
        raise ValueError("the shapes of the vector and the weights do not agree")
    result = np.zeros(weights.shape[0])
    cdef double[::1] y = result
    if y.shape[0] and x.shape[0]:
        ol_heads_scores(&y[0], &weights[0, 0], &x[0], y.shape[0], x.shape[0])
    return result


cdef class Linear:
    cdef const float[:, ::1] weights

    def __cinit__(self, const float[:, ::1] weights not None):
        self.weights = weights

    def scores(self, vectors):
        cdef Py_ssize_t i, count, rows = self.weights.shape[0], width = self.weights.shape[1]
        cdef bytes positions, values
        cdef const int32_t *position
        cdef double scale = pow(max(len(vectors), 1), -0.5)
        result = np.zeros(width)
        if not (rows and width):
            return result
        cdef double[::1] y = result
        for i in range(width):
            y[i] += self.weights[rows - 1, i]
        for positions, values, _, _ in vectors:
            position, count = <int32_t *> <char *> positions, len(positions) // 4
            for i in range(count):
                if not 0 <= position[i] < rows or len(values) < 4 * count:
                    raise IndexError("a position has no value, or is not a row of the weights")
            ol_heads_add_rows(&y[0], &self.weights[0, 0], position, <float *> <char *> values, scale, count, width)
        return result


def link(const double[::1] scores not None, double temperature, bias, double slope, bint ordered):
    cdef Py_ssize_t i, count = scores.shape[0]
    cdef double bent, logit, level = 0, step = 2.0 / (count - 1), top = -INFINITY, total = 0
    result = np.empty(count, np.float32)
    cdef float[::1] logits = result
    for i in range(count if ordered else 0):
        level += scores[i] * (i * step - 1)
    for i in range(count):
        bent = (scores[i] + 1.0 / count) * _BEND
        logit = log((fmax(bent, 0) + log1p(exp(-fabs(bent)))) / _BEND + _FLOOR) / temperature
        logit += slope * (level * (i * step - 1) if ordered else scores[i]) + (<double> bias[i] if bias else 0)
        logits[i], top = logit, fmax(top, logit)
    for i in range(count):
        total += exp(logits[i] - top)
    return result, 1 / total
