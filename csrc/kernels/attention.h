/* Attention for one head of one row, in float32.
 *
 * Queries go in blocks, one to a lane, so scores are [keys][BLOCK] and the softmax needs no sum across lanes. A block
 * meets only the keys that its window or causality lets one of its queries see.
 */

enum { BLOCK = 2 * LANES, STRIP = LANES == 8 ? 4 : 8 }; /* STRIP by BLOCK sums fit in the registers */
#define HIDDEN (-1e30f)

/* c[i][..] = sum over k of a[i * a_row + k * a_step] * b[k][..], for `vectors` vectors and `rows` up to a whole strip. */
INLINE void strips(float *c, size_t c_row, const float *a, size_t a_row, size_t a_step, const float *b, size_t b_row,
                   size_t rows, size_t depth, int vectors) {
    for (size_t first = 0; first < rows; first += STRIP) {
        vf s[STRIP][2];
        UNROLL for (int i = 0; i < STRIP; i++) s[i][0] = s[i][1] = splat(0);
        for (size_t k = 0; k < depth; k++)
            UNROLL for (int i = 0; i < STRIP; i++)
                UNROLL for (int j = 0; j < vectors; j++)
                    s[i][j] = fused(splat(a[(first + i) * a_row + k * a_step]), load(b + k * b_row + j * LANES), s[i][j]);
        UNROLL for (int i = 0; i < STRIP; i++)
            UNROLL for (int j = 0; j < vectors; j++) store(c + (first + i) * c_row + j * LANES, s[i][j]);
    }
}

/* One task's sizes and scratch arrays. `wide` is the head's size in whole blocks. */
typedef struct {
    size_t wide, length, head;
    float *keys, *values; /* [length + STRIP][wide] */
    float *rows;          /* [BLOCK][wide]: the queries, and later their results */
    float *queries;       /* [wide][BLOCK] */
    float *scores;        /* [length + STRIP][BLOCK] */
    float *of_queries;    /* [BLOCK][table_width]: the queries times the relative keys */
    float *of_keys;       /* [length + STRIP][table_width]: the keys times the relative queries */
} workspace;

static size_t attention_scratch(const ol_attention *job) {
    size_t wide = ol_ceil(job->size, BLOCK) * BLOCK, tall = job->longest + STRIP;
    return tall * (2 * wide + BLOCK + job->table_width) + BLOCK * (2 * wide + job->table_width);
}

/* out[wide] = x[size] * factor, turned by the angles of `token` if that is not negative. */
INLINE void fetch(float *out, const float *x, const ol_attention *job, size_t wide, int64_t token, float factor) {
    size_t size = job->size, half = size / 2;
    if (token < 0 || !job->cos)
        for (size_t i = 0; i < size; i += LANES) store(out + i, load_some(x + i, size - i) * factor);
    else
        for (size_t i = 0, n = half; i < half; i += LANES, n -= LANES) {
            vf cos = load_some(job->cos + token * half + i, n) * factor, sin = load_some(job->sin + token * half + i, n) * factor;
            vf a = load_some(x + i, n), b = load_some(x + half + i, n);
            store_some(out + i, fused(a, cos, -(b * sin)), n), store_some(out + half + i, fused(b, cos, a * sin), n);
        }
    for (size_t i = size; i < wide; i++) out[i] = 0;
}

/* out[c][r] = x[r][c] for a square of LANES, by exchanging ever larger off-diagonal blocks. */
INLINE void transpose(float *out, size_t out_row, const float *x, size_t x_row) {
    vf v[LANES];
    UNROLL for (int i = 0; i < LANES; i++) v[i] = load(x + i * x_row);
    UNROLL for (int stride = 1; stride < LANES; stride *= 2)
        UNROLL for (int i = 0; i < LANES; i++)
            if (!(i & stride)) {
                vi upper = (iota() & stride) != 0;
                vf a = v[i], b = v[i + stride];
                v[i] = choose(upper, swapped(b, stride), a), v[i + stride] = choose(upper, b, swapped(a, stride));
            }
    UNROLL for (int i = 0; i < LANES; i++) store(out + i * out_row, v[i]);
}

/* out[STRIP][table_width] = x[STRIP][wide] times this head's table, in the buckets of the distances `from` to `to`.
 * PERF: a strip of tokens meets little more than half of its row's buckets. */
static void by_bucket(float *out, const float *x, const float *tables, const ol_attention *job, const workspace *w,
                      int64_t from, int64_t to) {
    size_t width = job->table_width;
    const float *table = tables + w->head * job->size * width;
    int64_t c = job->buckets[job->reach + from], last = job->buckets[job->reach + to];
    for (; c + LANES <= last; c += BLOCK) strips(out + c, width, x, w->wide, 1, table + c, width, STRIP, job->size, 2);
    if (c <= last) strips(out + c, width, x, w->wide, 1, table + c, width, STRIP, job->size, 1);
}

static void add_relative(const ol_attention *job, const workspace *w, const int32_t *at, size_t count, int64_t first,
                         int64_t keys) {
    size_t width = job->table_width;
    for (size_t i = 0; i < count; i += STRIP) {
        int64_t low = at[i], high = at[i];
        for (size_t n = i; n < ol_min(i + STRIP, count); n++) low = at[n] < low ? at[n] : low, high = at[n] > high ? at[n] : high;
        by_bucket(w->of_queries + i * width, w->rows + i * w->wide, job->relative_keys, job, w, low - (first + keys - 1), high - first);
    }
    const float scale = job->scale;
    for (size_t i = 0; i < count; i++) {
        const int64_t *bucket = job->buckets + job->reach + at[i] - first;
        const float *of_query = w->of_queries + i * width, *of_key = w->of_keys + first * width;
        for (int64_t j = 0; j < keys; j++, of_key += width) w->scores[j * BLOCK + i] += of_query[bucket[-j]] + of_key[bucket[-j]] * scale;
    }
}

static void add_bias(const ol_attention *job, const workspace *w, const int32_t *at, size_t count, size_t first, size_t keys) {
    const float *bias = job->bias + w->head * (2 * job->bias_reach + 1) + job->bias_reach - first;
    size_t in_order = 0; /* whole vectors of queries whose biases lie side by side */
    while (in_order < count && at[in_order] == at[0] + (int32_t)in_order) in_order++;
    in_order -= in_order % LANES;
    for (float *scores = w->scores; scores < w->scores + keys * BLOCK; scores += BLOCK, bias--) {
        for (size_t i = 0; i < in_order; i += LANES) store(scores + i, load(scores + i) + load(bias + at[i]));
        for (size_t i = in_order; i < count; i++) scores[i] += bias[at[i]];
    }
}

/* Scores become e^(score - the query's highest), and `inverse` gets 1 / their sum. */
INLINE void soften(float *scores, float *inverse, const ol_attention *job, vi at, size_t first, size_t keys) {
    vf top = splat(HIDDEN), sum = {0};
    if (job->causal || job->window) {
        int32_t reach = job->window ? (int32_t)job->window : 1 << 30;
        vi from = at - reach, to = job->causal ? at : at + reach;
        for (size_t j = 0; j < keys; j++) {
            int32_t key = (int32_t)(first + j);
            store(scores + j * BLOCK, choose((from <= key) & (to >= key), load(scores + j * BLOCK), splat(HIDDEN)));
        }
    }
    for (size_t j = 0; j < keys; j++) top = larger(load(scores + j * BLOCK), top);
    for (size_t j = 0; j < keys; j++) {
        /* PERF: e^-50 is as good as nothing, and its products stay clear of the slow denormal numbers. */
        vf weight = exponential(larger(splat(-50), load(scores + j * BLOCK) - top));
        store(scores + j * BLOCK, weight), sum += weight;
    }
    store(inverse, 1 / sum);
}

/* The `count` queries from index `query` on, which fill `vectors` vectors. Their row's keys start at token `base`. */
INLINE void attend(const ol_attention *job, const workspace *w, int64_t base, size_t query, size_t count, int vectors) {
    size_t size = job->size, wide = w->wide, width = job->heads * size;
    int32_t at[BLOCK];
    int64_t low = INT64_MAX, high = 0;
    for (size_t i = 0; i < (size_t)vectors * LANES; i++) {
        at[i] = (int32_t)job->positions[query + ol_min(i, count - 1)];
        low = at[i] < low ? at[i] : low, high = at[i] > high ? at[i] : high;
        if (i < count) fetch(w->rows + i * wide, job->q + (query + i) * width + w->head * size, job, wide, base + at[i], job->scale);
        else memset(w->rows + i * wide, 0, wide * sizeof(float));
    }
    for (int j = 0; j < vectors; j++)
        for (size_t d = 0; d < wide; d += LANES)
            transpose(w->queries + d * BLOCK + j * LANES, BLOCK, w->rows + j * LANES * wide + d, wide);

    size_t first = job->window && low > job->window ? low - job->window : 0;
    size_t keys = ol_min(w->length, job->causal ? (size_t)high + 1 : job->window ? (size_t)(high + job->window + 1) : SIZE_MAX) - first;
    strips(w->scores, BLOCK, w->keys + first * wide, wide, 1, w->queries, BLOCK, keys, size, vectors);
    if (job->buckets) add_relative(job, w, at, count, first, keys);
    if (job->bias) add_bias(job, w, at, count, first, keys);
    float inverse[BLOCK];
    for (int j = 0; j < vectors; j++) soften(w->scores + j * LANES, inverse + j * LANES, job, load_words(at + j * LANES), first, keys);

    for (size_t d = 0; d < wide; d += BLOCK)
        strips(w->rows + d, wide, w->scores, 1, BLOCK, w->values + first * wide + d, wide, count, keys, 2);
    for (size_t i = 0; i < count; i++)
        for (size_t d = 0; d < size; d += LANES)
            store_some(job->y + (query + i) * width + w->head * size + d, load(w->rows + i * wide + d) * inverse[i], size - d);
}

static void attention(const ol_attention *job, size_t row, size_t head, float *scratch) {
    int64_t base = job->offsets[row];
    size_t length = job->offsets[row + 1] - base, tall = length + STRIP, size = job->size;
    size_t wide = ol_ceil(size, BLOCK) * BLOCK;
    workspace w = {.wide = wide, .length = length, .head = head, .keys = scratch};
    w.values = w.keys + tall * wide, w.rows = w.values + tall * wide, w.queries = w.rows + BLOCK * wide;
    w.scores = w.queries + wide * BLOCK, w.of_queries = w.scores + tall * BLOCK;
    w.of_keys = w.of_queries + job->table_width * BLOCK;

    /* PERF: a head's keys lie a page apart, where they would share one set of the cache. */
    for (size_t j = 0; j < length; j++) {
        size_t at = ((base + j) * job->heads + head) * size;
        fetch(w.keys + j * wide, job->k + at, job, wide, base + j, 1);
        fetch(w.values + j * wide, job->v + at, job, wide, -1, 1);
    }
    memset(w.keys + length * wide, 0, STRIP * wide * sizeof(float));
    /* PERF: a short row waits mostly for its inputs, which another core wrote. This thread's next task is the next head. */
    for (size_t j = 0; length <= 128 && head + 1 < job->heads && j < length; j++)
        for (size_t d = 0, at = ((base + j) * job->heads + head + 1) * size; d < size; d += OL_LINE / sizeof(float)) {
            __builtin_prefetch(job->k + at + d, 0, 2), __builtin_prefetch(job->v + at + d, 0, 2);
            if (job->query_offsets != job->offsets) continue;
            __builtin_prefetch(job->q + at + d, 0, 2), __builtin_prefetch(job->y + at + d, 0, 2);
        }

    for (int64_t j = 0, last = length - 1; job->buckets && j <= last; j += STRIP)
        by_bucket(w.of_keys + j * job->table_width, w.keys + j * wide, job->relative_queries, job, &w,
                  -(int64_t)ol_min(j + STRIP - 1, last), last - j);
    for (int64_t query = job->query_offsets[row], end = job->query_offsets[row + 1]; query < end; query += BLOCK) {
        size_t count = ol_min(BLOCK, end - query);
        if (count > LANES) attend(job, &w, base, query, count, 2);
        else attend(job, &w, base, query, count, 1);
    }
}
