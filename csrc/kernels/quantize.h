/* Rows of floats to tiles and panels. Activations and weights go through the same `quantize_block`. */

enum { MOST_VALUES = OL_LONGEST_BLOCK * 4 }; /* in a block */

/* Two blocks of this length have a dot product under 2^31 (Cauchy-Schwarz), with room for the rounding. */
#define LONGEST16 46200.0f

/* A fixed orthogonal map of n values, n a power of two: scrambled signs, then Hadamard's transform. It leaves dot
 * products alone and spreads an outlier over all the values, which is what makes 8 bits enough. */
static void rotate(float *x, size_t n) {
    vf unit = splat(1 / sqrtf((float)n));
    for (size_t i = 0; i < n; i += LANES) {
        vu hash = ((vu)iota() + (uint32_t)i + 1) * 0x9e3779b1u;
        hash = (hash ^ hash >> 15) * 0x85ebca6bu;
        vf v = load(x + i) * (vf)((vu)unit | (hash & 0x80000000u));
        UNROLL for (int stride = 1; stride < LANES; stride *= 2)
            v = fused(v, choose((iota() & stride) != 0, splat(-1), splat(1)), swapped(v, stride));
        store(x + i, v);
    }
    size_t s = LANES;
    for (; 4 * s <= n; s *= 4) /* two stages a pass */
        for (float *group = x; group < x + n; group += 4 * s)
            for (float *p = group; p < group + s; p += LANES) {
                vf a = load(p), b = load(p + s), c = load(p + 2 * s), d = load(p + 3 * s);
                store(p, (a + b) + (c + d)), store(p + s, (a - b) + (c - d));
                store(p + 2 * s, (a + b) - (c + d)), store(p + 3 * s, (a - b) - (c - d));
            }
    if (s < n)
        for (float *p = x; p < x + s; p += LANES) {
            vf a = load(p), b = load(p + s);
            store(p, a + b), store(p + s, a - b);
        }
}

/* Writes `words` words, in chunks that are `stride` bytes apart, and returns their scale. Past x[count] are zeros.
 * No integer passes `widest`, before `bias` is added. */
INLINE float quantize_block(uint8_t *out, size_t stride, const float *x, size_t count, size_t words, int bits, int widest,
                            int bias) {
    typedef int16_t halves __attribute__((vector_size(LANES * 2)));
    typedef int8_t bytes __attribute__((vector_size(LANES)));
    _Alignas(OL_LINE) float copy[MOST_VALUES];
    size_t n = words * 32 / bits, per_chunk = OL_CHUNK * 32 / bits;
    if (bits == 8 || count < n) {
        for (size_t i = 0; i < n; i += LANES) store(copy + i, i < count ? load_some(x + i, count - i) : splat(0));
        x = copy;
    }
    if (bits == 8)
        for (size_t piece = MOST_VALUES, done = 0; done < n; piece /= 2)
            if (n & piece) rotate(copy + done, piece), done += piece;

    vf peaks[2] = {0}, squares[2] = {0};
    for (size_t i = 0; i < n; i += 2 * LANES)
        UNROLL for (int j = 0; j < 2; j++) {
            vf v = load(x + i + j * LANES);
            peaks[j] = larger(peaks[j], magnitude(v)), squares[j] = fused(v, v, squares[j]);
        }
    float peak = largest(larger(peaks[0], peaks[1])), length = sqrtf(total(squares[0] + squares[1]));
    if (!isfinite(length)) peak = NAN; /* and so the result is NaN, not a plausible number */
    float scale = bits == 16 && peak / widest < length / LONGEST16 ? length / LONGEST16 : peak / widest;
    float factor = scale > 1e-20f ? 1 / scale : 0;

    for (size_t first = 0; first < n; first += per_chunk, out += stride)
        UNROLL for (size_t i = 0; i < per_chunk; i += LANES) {
            vi q = nearest(load(x + first + i) * factor);
            halves h = __builtin_convertvector(q, halves);
            bytes b = __builtin_convertvector(h, bytes) ^ (int8_t)bias; /* PERF: from q, GCC goes lane by lane */
            if (bits == 16) memcpy(out + 2 * i, &h, sizeof h);
            else memcpy(out + i, &b, sizeof b);
        }
    return scale;
}

/* The same for floats, which stay as they are. */
INLINE float copy_block(uint8_t *out, size_t stride, const float *x, size_t count, size_t words) {
    for (size_t i = 0; i < words; i += LANES)
        store((float *)(out + i / OL_CHUNK * stride) + i % OL_CHUNK, i < count ? load_some(x + i, count - i) : splat(0));
    return 1;
}

/* Block `block` of the row x: [depth]. */
static float quantize_part(uint8_t *out, size_t stride, const float *x, const ol_format *f, size_t block, int is_weight) {
    size_t done = block * f->block, words = ol_block_words(f, block);
    if (f->bits == 32) return copy_block(out, stride, x + done, f->depth - done, words);
    int bias = BIASED && !is_weight ? -128 : 0;
    if (f->bits == 8) return quantize_block(out, stride, x + 4 * done, f->depth - 4 * done, words, 8, 127, bias);
    int widest = is_weight ? WIDEST_WEIGHT : WIDEST - PAIRS * WIDEST_WEIGHT;
    return quantize_block(out, stride, x + 2 * done, f->depth - 2 * done, words, 16, widest, 0);
}

static void normalize(float *y, const float *x, const ol_quantize *job) {
    size_t n = job->format.depth;
    vf sum = {0}, squares = {0};
    if (!job->rms)
        for (size_t i = 0; i < n; i += LANES) sum += load_some(x + i, n - i);
    float mean = total(sum) / (float)n;
    for (size_t i = 0; i < n; i += LANES) {
        vf centred = choose(iota() < (int32_t)(n - i), load_some(x + i, n - i) - mean, splat(0));
        squares = fused(centred, centred, squares);
    }
    float factor = 1 / sqrtf(total(squares) / (float)n + job->epsilon);
    for (size_t i = 0; i < n; i += LANES) {
        vf bias = job->bias ? load_some(job->bias + i, n - i) : splat(0);
        store_some(y + i, fused((load_some(x + i, n - i) - mean) * factor, load_some(job->gain + i, n - i), bias), n - i);
    }
}

static void quantize(const ol_quantize *job, size_t tile) {
    const ol_format *f = &job->format;
    uint8_t *out = job->tiles + tile * job->tiling.bytes;
    float *trailers = (float *)(out + f->words * TILE * 4);
    size_t top = tile * job->tiling.height, rows = ol_min(job->tiling.height, job->tiling.rows - top);
    for (size_t r = 0; r < rows; r++) {
        size_t at = (top + r) * f->depth;
        if (job->gain) normalize(job->y + at, job->x + at, job);
        const float *row = (job->gain ? job->y : job->x) + at;
        for (size_t block = 0; block < f->blocks; block++) {
            uint8_t *first = out + block * f->block * TILE * 4 + r * OL_LINE;
            float *scale = trailers + block * OL_TILE_TRAILER + r;
            *scale = quantize_part(first, TILE * OL_LINE, row, f, block, 0);
            if (PAIRS && f->bits == 16) ((int32_t *)scale)[OL_TILE_EXCESSES] = pairs_excess(first, TILE * OL_LINE, ol_block_words(f, block));
#ifdef OL_AMX
            if (f->bits == 16 && on_squares(f, job->tiling.rows)) split_row((int32_t *)first, ol_block_words(f, block));
#endif
        }
    }
}

/* `panels` is zeroed beforehand. */
static void pack(uint8_t *panels, const float *w, const float *times, size_t columns, const ol_format *f) {
    size_t each = times ? OL_PANEL / 2 : OL_PANEL;
    for (size_t column = 0; column < columns; column++)
        for (size_t half = 0; half < (times ? 2 : 1); half++) {
            int32_t *lane = (int32_t *)(panels + column / each * f->panel_bytes) + half * each + column % each;
            for (size_t block = 0, done = 0; block < f->blocks; block++, done += f->block) {
                int32_t q[OL_LONGEST_BLOCK], *trailer = lane + f->words * OL_PANEL + block * OL_PANEL_TRAILER;
                float scale = quantize_part((uint8_t *)q, OL_LINE, (half ? times : w) + column * f->depth, f, block, 1);
                size_t words = ol_block_words(f, block);
                for (size_t i = 0; i < words; i++) lane[(done + i) * OL_PANEL] = q[i];
                memcpy(trailer, &scale, sizeof scale);
                if (f->bits == 16) trailer[OL_PANEL_EXCESSES] = pairs_excess((uint8_t *)q, OL_LINE, words);
                for (size_t i = 0; f->bits == 8 && i < words * 4; i++) trailer[OL_PANEL_EXCESSES] += 128 * ((const signed char *)q)[i];
            }
        }
}
