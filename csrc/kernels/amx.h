/* The product of several tiles and one panel on AMX, with the bits of the vector kernels.
 *
 * AMX multiplies bytes. A 16-bit value is a signed high byte and an unsigned low one, so four products of bytes give
 * (high·high << 16) + ((high·low + low·high) << 8) + low·low, which is exact because a block's sum fits 32 bits.
 * Activations are split as they are quantised. Weights are split here, so that panels stay the same on every instruction
 * set. A strip of them, which is one block of half a panel, stays in the L1 cache while the tiles stream past it from L2.
 * Meanwhile the vector unit splits the next strip, and turns the last tile's sums into results.
 */

enum { MOST_TILES = 32, MOST_TILE_BYTES = 1280 << 10 }; /* at once, of an L2 cache of 2 MiB */

static ol_tiling amx_tiling(const ol_format *f, size_t rows) {
    ol_tiling t = tiling(f, rows);
    if (!on_squares(f, rows)) return t;
    size_t count = ol_ceil(rows, TILE), most = ol_min(MOST_TILES, ol_ceil(MOST_TILE_BYTES, t.bytes));
    return (ol_tiling){rows, count, t.bytes, TILE, ol_even_part(count, most)};
}

/* The high bytes and the low bytes of two lines of 16-bit values. Both sides of a product mix them in this order. */
INLINE void split(int32_t *high, int32_t *low, const int32_t *first, const int32_t *second) {
    UNROLL for (int i = 0; i < SIDE; i += LANES) {
        vu a = (vu)load_words(first + i), b = (vu)load_words(second + i);
        vi lows = 0x00ff00ff + (vi){0};
        store((float *)high + i, choose(lows, (vf)(a >> 8), (vf)b)), store((float *)low + i, choose(lows, (vf)a, (vf)(b << 8)));
    }
}

/* One row's block of a tile, in place. */
static void split_row(int32_t *block, size_t words) {
    for (size_t done = 0; done < words; done += STEP) {
        int32_t *first = block + done * TILE, *second = first + OL_CHUNK * TILE;
        split(first, second, first, second);
    }
}

/* A strip as it is multiplied: for each step, a square of high bytes and one of low bytes. */
typedef int32_t strip[OL_LONGEST_BLOCK / STEP][2][SIDE][SIDE];
typedef struct { strip *to; const int32_t *from; size_t line, lines; } splitting;

/* Past the last block there is nothing to split. */
INLINE splitting to_split(strip *strips, const int32_t *panel, const ol_format *f, size_t block, size_t half) {
    if (block == f->blocks) return (splitting){0};
    return (splitting){strips + half, panel + block * f->block * OL_PANEL + half * SIDE, 0, ol_block_words(f, block) / 2};
}

INLINE void split_lines(splitting *s, size_t count) {
    for (size_t end = ol_min(s->line + count, s->lines); s->line < end; s->line++) {
        size_t step = s->line / SIDE, k = s->line % SIDE;
        const int32_t *first = s->from + (step * STEP + k) * OL_PANEL;
        split((*s->to)[step][0][k], (*s->to)[step][1][k], first, first + OL_CHUNK * OL_PANEL);
        __builtin_prefetch(first + STEP * OL_PANEL), __builtin_prefetch(first + (STEP + OL_CHUNK) * OL_PANEL);
    }
}

/* The result for `row` and a vector from `column` on, from its whole sums. It fetches that of the next panel. */
INLINE void finish_vector(const ol_product *job, vf sum, vf gate, size_t row, size_t column) {
    if (column >= job->columns) return;
    size_t at = row * job->columns + column, count = job->columns - column;
    vf biased = sum + (job->bias ? load_some(job->bias + column, count) : splat(0));
    finish_some(job, biased, gate, at, count, job->activation);
    __builtin_prefetch(job->y + at + panel_columns(job), 0, 2);
    if (job->residual) __builtin_prefetch(job->residual + at + panel_columns(job), 0, 2);
}

/* One tile's sums over one block, for the rows from `row` up to `end`. At 16 bits the squares are the three products of
 * bytes for one `half` of the panel, and at 8 bits they are its two halves. `out` has the earlier blocks' sums. */
typedef struct {
    const int32_t (*sums)[SIDE][SIDE];
    float (*out)[OL_PANEL];
    const float *a_scales, *w_scales;
    size_t row, end, block, half;
} waiting;

INLINE void settle(waiting *w, size_t count, const ol_product *job, size_t panel, int bits) {
    const size_t columns = bits == 16 ? SIDE : OL_PANEL;
    for (size_t row = w->row, end = w->row = ol_min(row + count, w->end); row < end; row++)
        UNROLL for (size_t i = 0; i < columns; i += LANES) {
            size_t r = row % TILE, c = w->half * SIDE + i;
#define SUMS(square) (vu) load_words(&w->sums[square][r][i % SIDE])
            vu sum = bits == 16 ? (SUMS(0) << 16) + (SUMS(1) << 8) + SUMS(2) : SUMS(i / SIDE);
            vf y = add_scaled(w->block ? load(&w->out[r][c]) : splat(0), (vi)sum, load(w->w_scales + c), w->a_scales[r]);
            if (w->block + 1 < job->format.blocks || (job->gated && c < SIDE)) store(&w->out[r][c], y);
            else if (job->gated) finish_vector(job, load(&w->out[r][c - SIDE]), y, row, panel * SIDE + c - SIDE);
            else finish_vector(job, y, y, row, panel * OL_PANEL + c);
        }
}

/* Squares 0 to 2 are sums, 3 activations, and 4 and 5 weights.
 * PERF: while a core's other hyperthread is busy, each square that holds values slows the others. With all eight in use
 * a step takes twice as long as here, where the weights are cleared after their last use. */
INLINE void step16(const int32_t *a, const int32_t *w) {
    STREAM_SQUARE(3, a, OL_LINE);
    LOAD_SQUARE(4, w, OL_LINE);
    DOT_SQUARES(ss, 0, 3, 4);
    LOAD_SQUARE(5, w + SIDE * SIDE, OL_LINE);
    DOT_SQUARES(su, 1, 3, 5);
    STREAM_SQUARE(3, a + SIDE * SIDE, OL_LINE);
    DOT_SQUARES(us, 1, 3, 4);
    ZERO_SQUARE(4);
    DOT_SQUARES(uu, 2, 3, 5);
    ZERO_SQUARE(5);
}

INLINE void step8(const int32_t *a, const int32_t *w) {
    STREAM_SQUARE(3, a, OL_LINE);
    LOAD_SQUARE(4, w, 4 * OL_PANEL);
    DOT_SQUARES(ss, 0, 3, 4);
    LOAD_SQUARE(4, w + SIDE, 4 * OL_PANEL);
    DOT_SQUARES(ss, 1, 3, 4);
}

INLINE void multiply_squares(const ol_product *job, size_t panel, size_t first, const uint8_t *next, size_t lines, int bits) {
    const ol_format *f = &job->format;
    const size_t halves = bits == 16 ? 2 : 1, stride = bits == 16 ? STEP : OL_CHUNK;
    const size_t tiles = ol_min(job->tiling.group, job->tiling.count - first), lines_a_step = ol_ceil(SIDE, tiles);
    const int32_t *weights = (const int32_t *)(job->panels + panel * f->panel_bytes);
    _Alignas(OL_LINE) strip strips[2];
    _Alignas(OL_LINE) int32_t sums[3][SIDE][SIDE];
    _Alignas(OL_LINE) float out[MOST_TILES][TILE][OL_PANEL];
    splitting coming = bits == 16 ? to_split(strips, weights, f, 0, 0) : (splitting){0};
    prefetch ahead = {next, next + lines * OL_LINE, ol_ceil(lines, halves * tiles * f->words / stride + coming.lines / SIDE)};
    while (coming.line < coming.lines) split_lines(&coming, SIDE), fetch_ahead(&ahead);
    waiting last = {0};
    for (size_t block = 0; block < f->blocks; block++)
        for (size_t half = 0; half < halves; half++) {
            size_t done = block * f->block, steps = ol_block_words(f, block) / stride, rows_a_step = ol_ceil(TILE, steps);
            const float *w_scales = (const float *)weights + f->words * OL_PANEL + block * OL_PANEL_TRAILER;
            if (bits == 16) coming = to_split(strips, weights, f, block + half, !half);
            for (size_t t = 0, row = first * TILE; t < tiles; t++, row += TILE) {
                const int32_t *tile = (const int32_t *)(job->tiles + (first + t) * job->tiling.bytes), *a = tile + done * TILE;
                const float *a_scales = (const float *)tile + f->words * TILE + block * OL_TILE_TRAILER;
                __builtin_prefetch(a_scales);
                for (size_t step = 0; step < steps; step++, a += stride * TILE) {
                    if (bits == 16) step16(a, (const int32_t *)strips[half][step]);
                    else step8(a, weights + (done + step * stride) * OL_PANEL);
                    fetch_ahead(&ahead);
                    split_lines(&coming, lines_a_step);
                    settle(&last, rows_a_step, job, panel, bits);
                }
                STORE_SQUARE(sums[0], 0); ZERO_SQUARE(0); STORE_SQUARE(sums[1], 1); ZERO_SQUARE(1);
                if (bits == 16) { STORE_SQUARE(sums[2], 2); ZERO_SQUARE(2); }
                last = (waiting){sums, out[t], a_scales, w_scales, row, ol_min(row + TILE, job->tiling.rows), block, half};
            }
        }
    settle(&last, TILE, job, panel, bits);
}

static void amx_product(const ol_product *shared, size_t panel, size_t tile, const uint8_t *next, size_t lines) {
    if (!on_squares(&shared->format, shared->tiling.rows)) {
        product(shared, panel, tile, next, lines);
        return;
    }
    const ol_product job = *shared; /* PERF: a copy need not be read again after each instruction that touches memory */
    take_squares();
    if (job.format.bits == 16) multiply_squares(&job, panel, tile, next, lines, 16);
    else multiply_squares(&job, panel, tile, next, lines, 8);
    release_squares();
}

static double amx_spin(int bits, size_t rounds) {
    _Alignas(OL_LINE) uint32_t noise[SIDE * SIDE]; /* zeros would draw less power, and so run at a higher clock */
    for (uint32_t i = 0; i < SIDE * SIDE; i++) noise[i] = (i + 1) * 0x9e3779b1u;
    take_squares();
    LOAD_SQUARE(4, noise, OL_LINE); LOAD_SQUARE(5, noise, OL_LINE);
    for (size_t round = 0; round < rounds; round++) {
        DOT_SQUARES(ss, 0, 4, 5); DOT_SQUARES(ss, 1, 4, 5); DOT_SQUARES(ss, 2, 4, 5); DOT_SQUARES(ss, 3, 4, 5);
    }
    release_squares();
    return 2.0 * (double)rounds * SIDE * SIDE * OL_LINE * (bits == 16 ? 1 : 4);
}
