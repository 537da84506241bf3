#include "resize.h"

#include <math.h>
#include <string.h>

/* Weights have 22 fractional bits, which leaves an int32 room for a byte and for the filter's overshoot. */
enum { BITS = 22, HALF = 1 << (BITS - 1), STRIP = 512 };

static double bicubic(double t) {
    t = fabs(t);
    if (t < 1) return (1.5 * t - 2.5) * t * t + 1;
    if (t < 2) return (((t - 5) * t + 8) * t - 4) * -0.5;
    return 0;
}

static inline uint8_t to_byte(int32_t sum) {
    sum >>= BITS;
    return (uint8_t)(sum < 0 ? 0 : sum > 255 ? 255 : sum);
}

/* The inputs from `begin` up to `end` make an output that lies at `centre`. */
typedef struct {
    double centre, stretch;
    size_t begin, end;
} window;

static window window_of(size_t i, size_t m, size_t n) {
    double scale = (double)m / (double)n, stretch = fmax(scale, 1), centre = ((double)i + 0.5) * scale;
    return (window){centre, stretch, (size_t)fmax(centre - 2 * stretch + 0.5, 0),
                    (size_t)fmin(centre + 2 * stretch + 0.5, (double)m)};
}

static double weight_at(window w, size_t x) { return bicubic(((double)x - w.centre + 0.5) * (1 / w.stretch)); }

size_t ol_bicubic_taps(size_t m, size_t n) {
    size_t taps = 0;
    for (size_t i = 0; i < n; i++) {
        window w = window_of(i, m, n);
        if (w.end - w.begin > taps) taps = w.end - w.begin;
    }
    return taps;
}

void ol_bicubic_filter(int32_t *first, int32_t *weights, size_t m, size_t n) {
    size_t taps = ol_bicubic_taps(m, n);
    memset(weights, 0, n * taps * sizeof *weights);
    for (size_t i = 0; i < n; i++) {
        window w = window_of(i, m, n);
        /* Short windows are padded with zeros, on the left at the far edge, so that all are read alike. */
        size_t start = w.begin + taps > m ? m - taps : w.begin;
        double total = 0;
        for (size_t x = w.begin; x < w.end; x++) total += weight_at(w, x);
        for (size_t x = w.begin; x < w.end; x++) {
            double share = weight_at(w, x) / total;
            weights[i * taps + x - start] = (int32_t)(share * (1 << BITS) + (share < 0 ? -0.5 : 0.5));
        }
        first[i] = (int32_t)start;
    }
}

static inline void resize_row(uint8_t *restrict out, const uint8_t *in, size_t n, const int32_t *first,
                              const int32_t *weights, size_t taps) {
    for (size_t i = 0; i < n; i++, out += 3, weights += taps) {
        const uint8_t *pixel = in + 3 * (size_t)first[i];
        int32_t red = HALF, green = HALF, blue = HALF;
        for (size_t k = 0; k < taps; k++, pixel += 3) {
            red += weights[k] * pixel[0];
            green += weights[k] * pixel[1];
            blue += weights[k] * pixel[2];
        }
        out[0] = to_byte(red);
        out[1] = to_byte(green);
        out[2] = to_byte(blue);
    }
}

void ol_resize_width(uint8_t *out, const uint8_t *in, size_t rows, size_t m, size_t n, const int32_t *first,
                     const int32_t *weights, size_t taps) {
    for (size_t y = 0; y < rows; y++, out += 3 * n, in += 3 * m) {
        /* Sides move to the nearest multiple of 32, so these two counts are nearly all; as constants they unroll. */
        if (taps == 4) resize_row(out, in, n, first, weights, 4);
        else if (taps == 5) resize_row(out, in, n, first, weights, 5);
        else resize_row(out, in, n, first, weights, taps);
    }
}

/* `count` bytes of one output row, from the same columns of `taps` input rows. */
static void resize_strip(uint8_t *restrict out, const uint8_t *in, size_t count, size_t stride,
                         const int32_t *weights, size_t taps) {
    int32_t sums[STRIP];
    for (size_t x = 0; x < count; x++) sums[x] = HALF;
    for (size_t k = 0; k < taps; k++, in += stride) {
        /* In two halves the products are 16 x 16 bits, which every vector unit has; SSE2 lacks 32 x 32. */
        int16_t high = (int16_t)(weights[k] >> 11), low = (int16_t)(weights[k] & 2047);
        for (size_t x = 0; x < count; x++) sums[x] += high * (int16_t)in[x] * 2048 + low * (int16_t)in[x];
    }
    for (size_t x = 0; x < count; x++) out[x] = to_byte(sums[x]);
}

void ol_resize_height(uint8_t *out, const uint8_t *in, size_t stride, size_t n, const int32_t *first,
                      const int32_t *weights, size_t taps) {
    for (size_t i = 0; i < n; i++)
        for (size_t x = 0; x < stride; x += STRIP)
            resize_strip(out + i * stride + x, in + (size_t)first[i] * stride + x,
                         stride - x < STRIP ? stride - x : STRIP, stride, weights + i * taps, taps);
}

static void one_patch(float *restrict out, const uint8_t *in, size_t stride, const float *levels) {
    enum { FRAME = OL_PATCH * OL_PATCH };
    for (size_t channel = 0; channel < 3; channel++, out += 2 * FRAME) {
        for (size_t y = 0; y < OL_PATCH; y++)
            for (size_t x = 0; x < OL_PATCH; x++) out[y * OL_PATCH + x] = levels[in[y * stride + 3 * x + channel]];
        memcpy(out + FRAME, out, FRAME * sizeof *out);
    }
}

void ol_patches(float *out, const uint8_t *in, size_t height, size_t width) {
    float levels[256];
    /* The processor's own order of roundings; (v - 127.5) / 127.5 differs in half of the values. */
    for (int v = 0; v < 256; v++) levels[v] = ((float)(v * (1.0 / 255)) - 0.5f) / 0.5f;
    for (size_t top = 0; top < height; top += 2 * OL_PATCH)
        for (size_t left = 0; left < width; left += 2 * OL_PATCH)
            for (size_t k = 0; k < 4; k++, out += OL_PATCH_VALUES) {
                size_t y = top + k / 2 * OL_PATCH, x = left + k % 2 * OL_PATCH;
                one_patch(out, in + 3 * (y * width + x), 3 * width, levels);
            }
}
