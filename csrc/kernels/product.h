/* The integer product of one tile and one panel, with its bias, activation, gate and residual. */

typedef struct { const uint8_t *next, *end; size_t step; } prefetch;

/* s[rows][2] += one chunk of the product. */
INLINE void multiply_chunk(sums (*s)[2], const int32_t *a, const int32_t *w, int rows, int bits) {
    _Pragma("GCC unroll 2") for (int k = 0; k < OL_CHUNK; k++, w += OL_PANEL) {
        if (LANES == 16) { /* PERF: from L2 to L1 ahead of use, worth 2 to 3% where the loop has load slots to spare */
            __builtin_prefetch(w + 8 * OL_PANEL), __builtin_prefetch(w + 8 * OL_PANEL + LANES);
            __builtin_prefetch(a + (2 * OL_CHUNK + k) * OL_TILE);
        }
        vi left = load_words(w), right = load_words(w + LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            vi word = a[r * OL_CHUNK + k] + (vi){0};
            s[r][0] = dot(s[r][0], word, left, bits), s[r][1] = dot(s[r][1], word, right, bits);
        }
    }
}

/* Which of s[rows][2] take their words in pairs. Two in three makes as many adds as multiplies, which fills every pipe. */
INLINE int in_pairs(int r, int j) { return j == 0 || r % 3 == 0; }

/* `multiply_chunk` for a paired format, with the excesses left in. */
INLINE void multiply_pairs(sums (*s)[2], const int32_t *a, const int32_t *w, int rows) {
    _Pragma("GCC unroll 1") for (int k = 0; k < OL_CHUNK; k += 2, w += 2 * OL_PANEL) {
        vi w0[2] = {load_words(w), load_words(w + LANES)}, w1[2] = {load_words(w + OL_PANEL), load_words(w + OL_PANEL + LANES)};
        UNROLL for (int r = 0; r < rows; r++) {
            vi a0 = a[r * OL_CHUNK + k] + (vi){0}, a1 = a[r * OL_CHUNK + k + 1] + (vi){0};
            UNROLL for (int j = 0; j < 2; j++)
                s[r][j] = in_pairs(r, j) ? dot_pair(s[r][j], a0, a1, w0[j], w1[j])
                                         : dot(dot(s[r][j], a0, w0[j], 16), a1, w1[j], 16);
        }
    }
}

/* Adds to `out` the product of `rows` rows of a tile, from `row` on, and two vectors of a panel's columns. */
INLINE void multiply(float (*out)[OL_PANEL], const int32_t *tile, const int32_t *panel, const ol_format *f, size_t row,
                     size_t column, prefetch *ahead, int rows, int bits, int paired) {
    const int32_t *a = tile + row * OL_CHUNK, *w = panel + column;
    const float *a_scales = (const float *)(tile + f->words * OL_TILE) + row;
    const float *w_scales = (const float *)(panel + f->words * OL_PANEL) + column;
    const uint8_t *next = ahead->next;
    for (size_t done = 0, words = f->words, block = f->block; done < words;) {
        sums s[OL_TILE][2];
        UNROLL for (int r = 0; r < rows; r++) s[r][0] = s[r][1] = no_sums();
        for (size_t end = ol_min(done + block, words); done < end; done += OL_CHUNK) {
            /* PERF: with few rows, memory is the limit. The next panel is fetched bit by bit, so that it never stalls. */
            for (size_t i = 0; i < ahead->step && next < ahead->end; i++, next += OL_LINE) __builtin_prefetch(next, 0, 2);
            if (paired) multiply_pairs(s, a + done * OL_TILE, w + done * OL_PANEL, rows);
            else multiply_chunk(s, a + done * OL_TILE, w + done * OL_PANEL, rows, bits);
        }
        UNROLL for (int j = 0; j < 2; j++) {
            vf scales = load(w_scales + j * LANES);
            UNROLL for (int r = 0; r < rows; r++) {
                float *y = &out[row + r][column + j * LANES];
                vu sum = (vu)column_sums(s[r][j], bits);
                if (paired ? in_pairs(r, j) : BIASED && bits == 8) sum -= (vu)load_words(w_scales + OL_PANEL + j * LANES);
                if (paired && in_pairs(r, j)) sum -= ((const uint32_t *)a_scales)[16 + r];
                store(y, fused(__builtin_convertvector((vi)sum, vf) * scales, splat(a_scales[r]), load(y)));
            }
        }
        a_scales += 32, w_scales += f->trailer * OL_PANEL;
    }
    ahead->next = next;
}

/* A copy of `multiply` for each number of rows, so that its sums stay in registers. */
INLINE void accumulate(float (*out)[OL_PANEL], const ol_product *job, size_t panel, size_t tile, size_t rows,
                       prefetch *ahead, int bits, int paired) {
    const int most = bits == 16 ? ROWS16 : ROWS8;
    const int32_t *a = (const int32_t *)(job->tiles + tile * job->format.tile_bytes);
    const int32_t *w = (const int32_t *)(job->panels + panel * job->format.panel_bytes);
#define ROWS(n) case n: if (n <= most) multiply(out, a, w, &job->format, r, c, ahead, n, bits, paired); break;
    for (size_t c = 0; c < OL_PANEL; c += 2 * LANES)
        for (size_t r = 0; r < rows; r += most)
            switch (ol_min(most, rows - r)) {
                ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6) ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
            }
}

INLINE void finish(float (*out)[OL_PANEL], const ol_product *job, size_t at, size_t column, size_t rows, size_t count,
                   ol_activation activation) {
    for (size_t c = 0; c < count; c += LANES) {
        vf bias = job->bias ? load_some(job->bias + column + c, count - c) : splat(0);
        for (size_t r = 0, i = at + c; r < rows; r++, i += job->columns) {
            vf y = activate(load(&out[r][c]) + bias, activation);
            if (job->gated) y *= load(&out[r][c + OL_PANEL / 2]);
            if (job->residual) y += load_some(job->residual + i, count - c);
            store_some(job->y + i, y, count - c);
        }
    }
}

static void product(const ol_product *job, size_t panel, size_t tile, const uint8_t *next, size_t lines) {
    size_t each = job->gated ? OL_PANEL / 2 : OL_PANEL, column = panel * each, count = ol_min(each, job->columns - column);
    size_t rows = ol_min(OL_TILE, job->rows - tile * OL_TILE), at = tile * OL_TILE * job->columns + column;
    for (size_t r = 0; r < rows; r++) /* a row of the result is a page from the next: no hardware prefetcher follows */
        for (size_t c = 0; c < count; c += OL_LINE / sizeof(float)) {
            __builtin_prefetch(job->y + at + r * job->columns + c, 0, 2);
            if (job->residual) __builtin_prefetch(job->residual + at + r * job->columns + c, 0, 2);
        }
    if (job->bias) __builtin_prefetch(job->bias + column), __builtin_prefetch(job->bias + column + count - 1);

    _Alignas(OL_LINE) float out[OL_TILE][OL_PANEL];
    for (size_t r = 0; r < rows; r++)
        UNROLL for (size_t c = 0; c < OL_PANEL; c += LANES) store(&out[r][c], splat(0));
    size_t passes = OL_PANEL / (2 * LANES) * ol_ceil(rows, job->format.bits == 16 ? ROWS16 : ROWS8);
    prefetch ahead = {next, next + lines * OL_LINE, ol_ceil(lines, passes * job->format.words / OL_CHUNK)};
    if (PAIRS && job->format.paired) accumulate(out, job, panel, tile, rows, &ahead, 16, 1);
    else if (job->format.bits == 16) accumulate(out, job, panel, tile, rows, &ahead, 16, 0);
    else accumulate(out, job, panel, tile, rows, &ahead, 8, 0);

    if (job->activation == OL_IDENTITY) finish(out, job, at, column, rows, count, OL_IDENTITY);
    else if (job->activation == OL_GELU) finish(out, job, at, column, rows, count, OL_GELU);
    else finish(out, job, at, column, rows, count, job->activation);
}

static void dense(const ol_dense *job, size_t panel) {
    size_t first = panel * OL_PANEL, count = ol_min(OL_PANEL, job->columns - first), n = job->depth;
    for (size_t r = 0; r < job->rows; r++) {
        float out[OL_PANEL] = {0};
        for (size_t c = 0; c < count; c++) {
            const float *x = job->x + r * n, *w = job->w + (first + c) * n;
            vf sum = {0};
            for (size_t i = 0; i < n; i += LANES) sum = fused(load_some(x + i, n - i), load_some(w + i, n - i), sum);
            out[c] = total(sum) + (job->bias ? job->bias[first + c] : 0);
        }
        for (size_t c = 0; c < count; c += LANES)
            store_some(job->y + r * job->columns + first + c, activate(load(out + c), job->activation), count - c);
    }
}

INLINE double spin_on(size_t rounds, int bits) {
    const int count = 2 * (bits == 16 ? ROWS16 : ROWS8);
    static volatile int32_t opaque = 1;
    sums s[2 * OL_TILE];
    vi a = opaque + (vi){0}, w = opaque + (vi){0};
    UNROLL for (int i = 0; i < count / 2; i++)
        s[2 * i] = dot(no_sums(), a, w + opaque, bits), s[2 * i + 1] = dot(no_sums(), a, w + opaque, bits);
    for (size_t round = 0; round < rounds; round++)
        UNROLL for (int i = 0; i < count / 2; i++)
            s[2 * i] = dot(s[2 * i], a, w, bits), s[2 * i + 1] = dot(s[2 * i + 1], a, w, bits);
    vi kept = {0};
    UNROLL for (int i = 0; i < count / 2; i++) kept ^= settled(s[2 * i]) ^ settled(s[2 * i + 1]);
    opaque = kept[0] & 1;
    return 2.0 * (double)rounds * count * LANES * 32 / bits;
}

static double spin(int bits, size_t rounds) { return bits == 16 ? spin_on(rounds, 16) : spin_on(rounds, 8); }
