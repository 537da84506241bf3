#include "heads.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))
#define FULL_SCALE 32767.0f
enum { LANES = 32 };

void ol_heads_direction(float *y, const float *x, const float *centre, const double *lengths, size_t parts, size_t width) {
    for (size_t part = 0; part < parts; part++, y += width, x += width, centre += width) {
        double squares = 0;
        for (size_t i = 0; i < width; i++) squares += ((double)x[i] - centre[i]) * ((double)x[i] - centre[i]);
        double scale = squares > 0 ? lengths[part] / sqrt(squares) : 0;
        for (size_t i = 0; i < width; i++) y[i] = (float)(((double)x[i] - centre[i]) * scale);
    }
}

INLINE void dots(float *y, const int16_t *x, const int8_t *codes, size_t count, size_t width) {
    for (size_t j = 0; j < count; j++, codes += width) {
        int32_t sum = 0;
        for (size_t i = 0; i < width; i++) sum += (int16_t)codes[i] * x[i];
        y[j] = (float)sum;
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void dots_avx2(float *y, const int16_t *x, const int8_t *codes, size_t count,
                                                      size_t width) {
    dots(y, x, codes, count, width);
}
#endif

void ol_heads_products(float *y, const float *x, int16_t *scratch, const int8_t *codes, const float *scales,
                       size_t count, size_t width) {
    for (size_t i = 0; i < width; i++) scratch[i] = (int16_t)lrintf(x[i] * FULL_SCALE);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) dots_avx2(y, scratch, codes, count, width);
    else
#endif
        dots(y, scratch, codes, count, width);
    for (size_t j = 0; j < count; j++) y[j] = y[j] * scales[j] / FULL_SCALE;
}

void ol_heads_rbf(float *y, size_t count, float gamma) {
    for (size_t j = 0; j < count; j++) y[j] = expf(gamma * (y[j] - 1));
}

INLINE void scores(double *y, const float *w, const float *x, size_t rows, size_t count) {
    for (size_t row = 0; row < rows; row++, w += count) {
        float lanes[LANES] = {0}; /* the compiler may not reorder one sum, but it can run these side by side */
        size_t j = 0;
        for (; j + LANES <= count; j += LANES)
            for (size_t lane = 0; lane < LANES; lane++) lanes[lane] += w[j + lane] * x[j + lane];
        for (; j < count; j++) lanes[j % LANES] += w[j] * x[j];
        y[row] = 0;
        for (size_t lane = 0; lane < LANES; lane++) y[row] += lanes[lane];
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void scores_avx2(double *y, const float *w, const float *x, size_t rows, size_t count) {
    scores(y, w, x, rows, count);
}
#endif

void ol_heads_scores(double *y, const float *w, const float *x, size_t rows, size_t count) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) scores_avx2(y, w, x, rows, count);
    else
#endif
        scores(y, w, x, rows, count);
}

/* PERF: the rows lie scattered over megabytes. Four at a time overlap their loads, and are still added in order. */
INLINE void add_rows(double *restrict y, const float *w, const int32_t *positions, const float *values, double scale,
                     size_t count, size_t width) {
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        for (size_t k = i + 12; k < i + 16 && k < count; k++)
            for (size_t j = 0; j < width; j += 16) __builtin_prefetch(w + positions[k] * width + j);
        const float *a = w + positions[i] * width, *b = w + positions[i + 1] * width;
        const float *c = w + positions[i + 2] * width, *d = w + positions[i + 3] * width;
        double p = values[i] * scale, q = values[i + 1] * scale, r = values[i + 2] * scale, s = values[i + 3] * scale;
        for (size_t j = 0; j < width; j++) y[j] = y[j] + p * a[j] + q * b[j] + r * c[j] + s * d[j];
    }
    for (; i < count; i++)
        for (size_t j = 0; j < width; j++) y[j] += values[i] * scale * w[positions[i] * width + j];
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void add_rows_avx2(double *y, const float *w, const int32_t *positions,
                                                          const float *values, double scale, size_t count, size_t width) {
    add_rows(y, w, positions, values, scale, count, width);
}
#endif

void ol_heads_add_rows(double *y, const float *w, const int32_t *positions, const float *values, double scale,
                       size_t count, size_t width) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) add_rows_avx2(y, w, positions, values, scale, count, width);
    else
#endif
        add_rows(y, w, positions, values, scale, count, width);
}
