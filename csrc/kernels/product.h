/* The product of one tile and one panel, with its bias, activation, gate and residual. */

typedef struct { const uint8_t *next, *end; size_t step; } prefetch;

/* PERF: with few rows, memory is the limit. The next panel is fetched bit by bit, so that it never stalls. */
INLINE void fetch_ahead(prefetch *p) {
    for (size_t i = 0; i < p->step && p->next < p->end; i++, p->next += OL_LINE) __builtin_prefetch(p->next, 0, 2);
}

INLINE int most_rows(int bits) { return bits == 8 ? ROWS8 : bits == 16 && PAIRS ? ROWS_IN_PAIRS : ROWS16; }

#if LANES == 8
/* PERF: with sixteen registers, a branch in a chunk costs 6%, and a loop in it spills the sums. So a chunk is straight
 * code, whose fetches step in bytes and may ask for a line again. A lone tile of few rows needs two lines a turn. */
#define UNROLL_CHUNK(turns) UNROLL
enum { STEPS_A_LINE = OL_LINE };

INLINE void fetch_in_chunk(prefetch *p, int rows, int bits) {
    __builtin_prefetch(p->next, 0, 2);
    if (rows < most_rows(bits)) __builtin_prefetch(p->next + p->step / 2, 0, 2);
    p->next += p->step;
#ifndef __clang__
    __asm__ volatile("" : "+r"(p->next)); /* or GCC gathers the fetches in bursts */
#endif
}
#else
#define UNROLL_CHUNK(turns) _Pragma(QUOTE(GCC unroll turns))
enum { STEPS_A_LINE = 1 };

INLINE void fetch_in_chunk(prefetch *p, int rows, int bits) { fetch_ahead(p); }
#endif

/* y + a block's sums, at the scales of their columns and their row. */
INLINE vf add_scaled(vf y, vi sum, vf w_scales, float a_scale) {
    return fused(__builtin_convertvector(sum, vf) * w_scales, splat(a_scale), y);
}

/* s[rows][2] += one chunk of the product. */
INLINE void multiply_chunk(sums (*s)[2], const int32_t *a, const int32_t *w, prefetch *ahead, int rows, int bits) {
    UNROLL_CHUNK(2) for (int k = 0; k < OL_CHUNK; k++, w += OL_PANEL) {
        if (k % 2 == 0) fetch_in_chunk(ahead, rows, bits);
        if (LANES == 16) { /* PERF: from L2 to L1 ahead of use, worth 2 to 3% where the loop has load slots to spare */
            __builtin_prefetch(w + 8 * OL_PANEL), __builtin_prefetch(w + 8 * OL_PANEL + LANES);
            __builtin_prefetch(a + (2 * OL_CHUNK + k) * TILE);
        }
        vi left = load_words(w), right = load_words(w + LANES);
        UNROLL for (int r = 0; r < rows; r++) {
            vi word = a[r * OL_CHUNK + k] + (vi){0};
            if (bits == 32) s[r][0] = dot_floats(s[r][0], word, left), s[r][1] = dot_floats(s[r][1], word, right);
            else s[r][0] = dot(s[r][0], word, left, bits), s[r][1] = dot(s[r][1], word, right, bits);
        }
    }
}

/* Which of s[rows][2] take their words in pairs. With VNNI, two in three makes as many adds as multiplies, which fills
 * every pipe. Without it, all do. */
INLINE int in_pairs(int r, int j) { return LANES == 8 || j == 0 || r % 3 == 0; }

/* `multiply_chunk` by Winograd's form, with the excesses left in. */
INLINE void multiply_pairs(sums (*s)[2], const int32_t *a, const int32_t *w, prefetch *ahead, int rows) {
    UNROLL_CHUNK(1) for (int k = 0; k < OL_CHUNK; k += 2, w += 2 * OL_PANEL) {
        fetch_in_chunk(ahead, rows, 16);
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
                     size_t column, prefetch *ahead, int rows, int bits) {
    const int paired = PAIRS && bits == 16;
    const int32_t *a = tile + row * OL_CHUNK, *w = panel + column;
    const float *a_scales = (const float *)(tile + f->words * TILE) + row;
    const float *w_scales = (const float *)(panel + f->words * OL_PANEL) + column;
    prefetch next = *ahead;
    for (size_t done = 0, words = f->words, block = f->block; done < words;) {
        sums s[MOST_ROWS][2];
        UNROLL for (int r = 0; r < rows; r++) s[r][0] = s[r][1] = no_sums();
        for (size_t end = ol_min(done + block, words); done < end; done += OL_CHUNK) {
            if (paired) multiply_pairs(s, a + done * TILE, w + done * OL_PANEL, &next, rows);
            else multiply_chunk(s, a + done * TILE, w + done * OL_PANEL, &next, rows, bits);
        }
        UNROLL for (int j = 0; j < 2; j++) {
            vf scales = load(w_scales + j * LANES);
            UNROLL for (int r = 0; r < rows; r++) {
                vu sum = (vu)column_sums(s[r][j], bits);
                if (paired ? in_pairs(r, j) : BIASED && bits == 8) sum -= (vu)load_words(w_scales + OL_PANEL_EXCESSES + j * LANES);
                if (paired && in_pairs(r, j)) sum -= ((const uint32_t *)a_scales)[OL_TILE_EXCESSES + r];
                float *y = &out[row + r][column + j * LANES];
                store(y, bits == 32 ? load(y) + (vf)sum : add_scaled(load(y), (vi)sum, scales, a_scales[r]));
            }
        }
        a_scales += OL_TILE_TRAILER, w_scales += OL_PANEL_TRAILER;
    }
    *ahead = next;
}

/* A copy of `multiply` for each number of rows, so that its sums stay in registers. */
INLINE void accumulate(float (*out)[OL_PANEL], const ol_product *job, size_t panel, size_t tile, size_t rows,
                       prefetch *ahead, int bits) {
    const int most = most_rows(bits);
    const int32_t *a = (const int32_t *)(job->tiles + tile * job->tiling.bytes);
    const int32_t *w = (const int32_t *)(job->panels + panel * job->format.panel_bytes);
#define ROWS(n) case n: if (n <= most) multiply(out, a, w, &job->format, r, c, ahead, n, bits); break;
    for (size_t c = 0; c < OL_PANEL; c += 2 * LANES)
        for (size_t r = 0, each = most >= MOST_ROWS ? rows : ol_even_part(rows, most); r < rows; r += each)
            switch (ol_min(each, rows - r)) {
                ROWS(1) ROWS(2) ROWS(3) ROWS(4) ROWS(5) ROWS(6) ROWS(7) ROWS(8) ROWS(9) ROWS(10) ROWS(11) ROWS(12)
            }
}

INLINE size_t panel_columns(const ol_product *job) { return job->gated ? OL_PANEL / 2 : OL_PANEL; }

/* PERF: a row of the result is a page from the next, so no hardware prefetcher follows. */
INLINE void prefetch_results(const ol_product *job, size_t panel, size_t first, size_t rows) {
    size_t column = panel * panel_columns(job), count = ol_min(panel_columns(job), job->columns - column);
    for (size_t r = 0, at = first * job->columns + column; r < rows; r++, at += job->columns)
        for (size_t c = 0; c < count; c += OL_LINE / sizeof(float)) {
            __builtin_prefetch(job->y + at + c, 0, 2);
            if (job->residual) __builtin_prefetch(job->residual + at + c, 0, 2);
        }
    if (job->bias) __builtin_prefetch(job->bias + column), __builtin_prefetch(job->bias + column + count - 1);
}

/* The `count` results from index `at` on, or a vector of them. `gate` is read only if the product is gated. */
INLINE void finish_some(const ol_product *job, vf biased, vf gate, size_t at, size_t count, ol_activation activation) {
    vf y = activate(biased, activation);
    if (job->gated) y *= gate;
    if (job->residual) y += load_some(job->residual + at, count);
    store_some(job->y + at, y, count);
}

INLINE void finish_with(float (*out)[OL_PANEL], const ol_product *job, size_t panel, size_t first, size_t rows,
                        ol_activation activation) {
    size_t column = panel * panel_columns(job), count = ol_min(panel_columns(job), job->columns - column);
    for (size_t c = 0; c < count; c += LANES) {
        vf bias = job->bias ? load_some(job->bias + column + c, count - c) : splat(0);
        for (size_t r = 0, i = first * job->columns + column + c; r < rows; r++, i += job->columns)
            finish_some(job, load(&out[r][c]) + bias, load(&out[r][c | OL_PANEL / 2]), i, count - c, activation);
    }
}

static void finish(float (*out)[OL_PANEL], const ol_product *job, size_t panel, size_t first, size_t rows) {
    if (job->activation == OL_IDENTITY) finish_with(out, job, panel, first, rows, OL_IDENTITY);
    else if (job->activation == OL_GELU) finish_with(out, job, panel, first, rows, OL_GELU);
    else finish_with(out, job, panel, first, rows, job->activation);
}

/* PERF: 14 rows are faster as 7 and 7 than as 12 and 2, since two rows cannot keep the multipliers busy. */
static ol_tiling tiling(const ol_format *f, size_t rows) {
    size_t bytes = (f->words * TILE + f->blocks * OL_TILE_TRAILER) * 4;
    return (ol_tiling){rows, ol_ceil(rows, MOST_ROWS), bytes, ol_even_part(rows, MOST_ROWS), 1};
}

static void product(const ol_product *job, size_t panel, size_t tile, const uint8_t *next, size_t lines) {
    size_t first = tile * job->tiling.height, rows = ol_min(job->tiling.height, job->tiling.rows - first);
    prefetch_results(job, panel, first, rows);
    _Alignas(OL_LINE) float out[MOST_ROWS][OL_PANEL];
    for (size_t r = 0; r < rows; r++)
        UNROLL for (size_t c = 0; c < OL_PANEL; c += LANES) store(&out[r][c], splat(0));
    size_t passes = OL_PANEL / (2 * LANES) * ol_ceil(rows, most_rows(job->format.bits));
    prefetch ahead = {next, next + lines * OL_LINE, ol_ceil(lines * STEPS_A_LINE, passes * job->format.words / 2)};
    if (job->format.bits == 16) accumulate(out, job, panel, tile, rows, &ahead, 16);
    else if (job->format.bits == 8) accumulate(out, job, panel, tile, rows, &ahead, 8);
    else accumulate(out, job, panel, tile, rows, &ahead, 32);
    finish(out, job, panel, first, rows);
}

INLINE double spin_on(size_t rounds, int bits) {
    const int count = 2 * (bits == 16 ? ROWS16 : ROWS8);
    static volatile int32_t opaque = 1;
    sums s[2 * MOST_ROWS];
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

static inline double spin(int bits, size_t rounds) { return bits == 16 ? spin_on(rounds, 16) : spin_on(rounds, 8); }
