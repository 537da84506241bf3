# distutils: sources = csrc/resize.c
# cython: boundscheck = False
"""Resizing and patching of 8-bit RGB pictures, shaped [height, width, 3]."""

import numpy as np

from libc.stdint cimport int32_t, uint8_t


cdef extern from "resize.h" nogil:
    enum:
        OL_PATCH
        OL_PATCH_VALUES
    size_t ol_bicubic_taps(size_t m, size_t n)
    void ol_bicubic_filter(int32_t *first, int32_t *weights, size_t m, size_t n)
    void ol_resize_width(uint8_t *out, const uint8_t *pixels, size_t rows, size_t m, size_t n, const int32_t *first,
                         const int32_t *weights, size_t taps)
    void ol_resize_height(uint8_t *out, const uint8_t *pixels, size_t stride, size_t n, const int32_t *first,
                          const int32_t *weights, size_t taps)
    void ol_patches(float *out, const uint8_t *pixels, size_t height, size_t width)


cdef _check(const uint8_t[:, :, ::1] rgb):
    if rgb.shape[0] == 0 or rgb.shape[1] == 0 or rgb.shape[2] != 3:
        raise ValueError("a picture is [height, width, 3], with at least one pixel")


cdef _resize_axis(rgb, int axis, Py_ssize_t n):
    cdef const uint8_t[:, :, ::1] pixels = rgb
    cdef Py_ssize_t height = pixels.shape[0], width = pixels.shape[1], m = pixels.shape[axis]
    if m == n:
        return rgb
    cdef size_t taps = ol_bicubic_taps(m, n)
    cdef int32_t[::1] first = np.empty(n, np.int32)
    cdef int32_t[::1] weights = np.empty(n * taps, np.int32)
    result = np.empty((height, n, 3) if axis else (n, width, 3), np.uint8)
    cdef uint8_t[:, :, ::1] out = result
    with nogil:
        ol_bicubic_filter(&first[0], &weights[0], m, n)
        if axis:
            ol_resize_width(&out[0, 0, 0], &pixels[0, 0, 0], height, m, n, &first[0], &weights[0], taps)
        else:
            ol_resize_height(&out[0, 0, 0], &pixels[0, 0, 0], 3 * width, n, &first[0], &weights[0], taps)
    return result


def resize(rgb not None, int height, int width):
    _check(rgb)
    if height < 1 or width < 1:
        raise ValueError("a picture cannot be resized to nothing")
    return _resize_axis(_resize_axis(rgb, 1, width), 0, height)


def patches(const uint8_t[:, :, ::1] rgb not None):
    _check(rgb)
    cdef Py_ssize_t height = rgb.shape[0], width = rgb.shape[1], side = OL_PATCH
    if height % (2 * side) or width % (2 * side):
        raise ValueError(f"a picture's sides must be multiples of {2 * side}")
    result = np.empty((height * width // (side * side), OL_PATCH_VALUES), np.float32)
    cdef float[:, ::1] out = result
    with nogil:
        ol_patches(&out[0, 0], &rgb[0, 0, 0], height, width)
    return result
