/* Every kernel set that this CPU runs, against plain loops in double. It needs no Python, so it runs under an emulator,
 * and each array is an allocation of its exact size, so a sanitizer sees any stray access. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

static void *owned[64];
static size_t owned_count;

static void *zeros(size_t bytes) { return owned[owned_count++] = calloc(1, bytes); }

static float *noise(size_t count, double spread) {
    float *x = zeros(count * sizeof *x);
    for (size_t i = 0; i < count; i++) x[i] = (rand() / (double)RAND_MAX - 0.5) * sqrt(12) * spread;
    return x;
}

static double dot(const float *a, size_t a_step, const float *b, size_t n) {
    double sum = 0;
    for (size_t i = 0; i < n; i++) sum += (double)a[i * a_step] * b[i];
    return sum;
}

static double worse(double error, double found, double wanted) {
    return fabs(found - wanted) <= error || isnan(error) ? error : fabs(found - wanted);
}

/* norm -> product -> bias -> GELU -> gate -> residual. */
static double layer_error(const ol_kernels *k, int bits, size_t rows, size_t depth, size_t columns, int gated) {
    float *x = noise(rows * depth, 3), *gain = noise(depth, 1), *normed = noise(rows * depth, 1), *y = noise(rows * columns, 1);
    float *w = noise(columns * depth, 1 / sqrt(depth)), *times = gated ? noise(columns * depth, 0.3 / sqrt(depth)) : NULL;
    float *bias = noise(columns, 1), *residual = noise(rows * columns, 1);
    ol_format f = ol_format_of(bits, rows % 2 ? OL_LONGEST_BLOCK : OL_SHORTEST_BLOCK, depth);
    ol_tiling tiles = k->tiling(&f, rows);
    size_t panels = ol_panels(columns, gated);
    uint8_t *a = zeros(tiles.count * tiles.bytes), *b = zeros(panels * f.panel_bytes);
    k->pack(b, w, times, columns, &f);
    for (size_t t = 0; t < tiles.count; t++) k->quantize(&(ol_quantize){a, normed, x, gain, NULL, f, tiles, 1, 0}, t);
    ol_product job = {y, a, b, bias, residual, f, tiles, columns, gated, OL_GELU};
    for (size_t p = 0; p < panels; p++)
        for (size_t t = 0; t < tiles.count; t += tiles.group) k->product(&job, p, t, b, 3);

    double error = 0;
    for (size_t r = 0; r < rows; r++) {
        const float *row = x + r * depth, *in = normed + r * depth;
        double rms = sqrt(dot(row, 1, row, depth) / depth);
        for (size_t i = 0; i < depth; i++) error = worse(error, in[i], row[i] / rms * gain[i]);
        for (size_t c = 0; c < columns; c++) {
            double z = dot(in, 1, w + c * depth, depth) + bias[c], gate = gated ? dot(in, 1, times + c * depth, depth) : 1;
            error = worse(error, y[r * columns + c], z * (1 + erf(z / sqrt(2))) / 2 * gate + residual[r * columns + c]);
        }
    }
    return error;
}

static void turn(float *out, const float *x, const ol_attention *job, size_t token) {
    for (size_t half = job->size / 2, i = 0; i < half; i++) {
        float cos = job->cos[token * half + i], sin = job->sin[token * half + i];
        out[i] = x[i] * cos - x[half + i] * sin, out[half + i] = x[half + i] * cos + x[i] * sin;
    }
}

static double attention_error(const ol_kernels *k, int64_t n, size_t size, int causal, int64_t window, int relative) {
    int64_t offsets[] = {0, n}, *positions = zeros(n * 8), *buckets = zeros((2 * n - 1) * 8);
    for (int64_t i = 0; i < 2 * n - 1; i++) positions[i / 2] = i / 2, buckets[i] = i / 3;
    size_t width = relative ? buckets[2 * n - 2] + 1 + OL_RELATIVE_PADDING : 0;
    ol_attention job = {
        .y = noise(n * size, 1), .q = noise(n * size, 1), .k = noise(n * size, 1), .v = noise(n * size, 1),
        .cos = noise(n * size / 2, 0.7), .sin = noise(n * size / 2, 0.7), .buckets = relative ? buckets : NULL,
        .relative_keys = noise(size * width, 1), .relative_queries = noise(size * width, 1), .table_width = width,
        .offsets = offsets, .query_offsets = offsets, .positions = positions, .heads = 1, .size = size, .longest = n,
        .window = window, .reach = n - 1, .bias = noise(2 * n - 1, 1), .bias_reach = n - 1, .causal = causal, .scale = 0.125,
    };
    k->attention(&job, 0, 0, zeros(k->attention_scratch(&job) * sizeof(float)));

    double error = 0;
    for (int64_t i = 0; i < n; i++) {
        double sum = 0, mixed[128] = {0};
        float query[128], key[128];
        turn(query, job.q + i * size, &job, i);
        for (int64_t j = 0; j < (causal ? i + 1 : n); j++) {
            if (window && llabs(i - j) > window) continue;
            turn(key, job.k + j * size, &job, j);
            double score = dot(query, 1, key, size);
            int64_t c = buckets[i - j + n - 1];
            if (relative) score += dot(job.relative_keys + c, width, query, size) + dot(job.relative_queries + c, width, key, size);
            double weight = exp(score / 8 + job.bias[i - j + n - 1]);
            sum += weight;
            for (size_t d = 0; d < size; d++) mixed[d] += weight * job.v[j * size + d];
        }
        for (size_t d = 0; d < size; d++) error = worse(error, job.y[i * size + d], mixed[d] / sum);
    }
    return error;
}

static int passed, failed;

static void expect(const ol_kernels *k, const char *what, size_t size, double error, double bound) {
    while (owned_count) free(owned[--owned_count]);
    if (error <= bound) passed++;
    else failed++, printf("%s: %s at size %zu is off by %g\n", k->name, what, size, error);
}

int main(void) {
    static const size_t depths[] = {5, 64, 513, 1088}, lengths[] = {1, 9, 33, 70};
    const ol_kernels *k;
    for (size_t i = 0; (k = ol_supported(i)); i++) {
        for (size_t rows = 1; rows <= 50; rows += rows < 18 ? 1 : 7) {
            size_t depth = depths[rows / 2 % 4], columns = 5 * (1 + (rows - 1) % 14);
            expect(k, "int16", rows, layer_error(k, 16, rows, depth, columns, rows % 3 == 0), 0.002);
            expect(k, "int8", rows, layer_error(k, 8, rows, depth, columns, rows % 3 == 0), 0.07);
            expect(k, "float", rows, layer_error(k, 32, rows, depth, columns, rows % 3 == 0), 1e-5);
        }
        for (size_t j = 0; j < 16; j++)
            expect(k, "attention", j, attention_error(k, lengths[j / 4], j % 3 ? 64 : 22, j % 4 == 1, j % 4 == 2 ? 7 : 0, j % 4 == 3), 2e-5);
        printf("checked %s\n", k->name);
    }
    printf("kernels: %d passed, %d failed\n", passed, failed);
    return failed > 0;
}
