/* Pictures for Qwen's vision tower: Pillow's antialiased bicubic resize, bit for bit, then normalised patches.
 * Pixels are packed 8-bit RGB. Build with -ffp-contract=off: a fused multiply-add would change the weights. */
#ifndef OLLAYA_RESIZE_H
#define OLLAYA_RESIZE_H

#include <stddef.h>
#include <stdint.h>

enum {
    OL_PATCH = 16,                                /* pixels along a patch's side */
    OL_PATCH_VALUES = 3 * 2 * OL_PATCH * OL_PATCH /* channel, two identical frames, y, x */
};

/* How many neighbouring inputs each output reads when `m` samples become `n`. Never more than `m`. */
size_t ol_bicubic_taps(size_t m, size_t n);

/* The filter from `m` samples to `n`, in fixed point.
 * first: [n] the first input of each output; weights: [n, ol_bicubic_taps(m, n)]. */
void ol_bicubic_filter(int32_t *first, int32_t *weights, size_t m, size_t n);

/* out: [rows, n, 3]; in: [rows, m, 3]. */
void ol_resize_width(uint8_t *out, const uint8_t *in, size_t rows, size_t m, size_t n, const int32_t *first,
                     const int32_t *weights, size_t taps);

/* out: [n, stride]; in: [m, stride], where `stride` is a row's bytes. */
void ol_resize_height(uint8_t *out, const uint8_t *in, size_t stride, size_t n, const int32_t *first,
                      const int32_t *weights, size_t taps);

/* Patches with values in [-1, 1], in blocks of 2 x 2: the blocks row by row, and row by row within a block.
 * out: [height * width / 256, OL_PATCH_VALUES]; in: [height, width, 3], both sides multiples of 32. */
void ol_patches(float *out, const uint8_t *in, size_t height, size_t width);

#endif
