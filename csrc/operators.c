/* Each operator checks its shapes, and shares a kernel's work among threads. */
#include "operators.h"

#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "lanes.h"

static int absent_or(ol_tensor t, size_t size) { return !t.data || t.size == size; }

static int has_format(ol_call *c) {
    return ol_require(c, ol_is_format(c->attributes->bits, c->attributes->block), "no such format");
}

/* ---- Sharing units of work */

typedef void units_of_work(const void *job, size_t unit, size_t stop, float *scratch);
typedef struct { ol_lanes lanes; units_of_work *work; const void *job; float *scratch; size_t floats; } shared;

static void run_lane(void *argument, size_t lane) {
    shared *s = argument;
    float *scratch = s->floats ? s->scratch + lane * s->floats : NULL;
    for (size_t moved = 0, unit, stop; ol_take(&s->lanes, lane, &moved, &unit, &stop);) s->work(s->job, unit, stop, scratch);
}

static void share(ol_call *c, units_of_work *work, const void *job, size_t units, size_t scratch_floats) {
    if (c->failure || !units) return;
    shared s;
    s.work = work, s.job = job, s.floats = ol_ceil(scratch_floats, OL_LINE) * OL_LINE;
    ol_deal(&s.lanes, c->threads, units);
    s.scratch = s.floats ? aligned_alloc(OL_LINE, s.lanes.count * s.floats * sizeof(float)) : NULL;
    if (!ol_require(c, s.scratch || !s.floats, "out of memory")) return;
    if (s.lanes.count == 1) work(job, 0, units, s.scratch);
    else c->parallel(c, run_lane, &s, s.lanes.count);
    free(s.scratch);
}

/* ---- Quantize(threads, x) -> tiles, and Norm(threads, x, gain, bias?) -> tiles, y */

enum { VALUES_A_THREAD = 3000 }; /* PERF: fewer take no longer than handing them to another thread */

static void quantize_units(const void *job, size_t unit, size_t stop, float *scratch) {
    while (unit < stop) ol_selected->quantize(job, unit++);
}

static void run_quantize(ol_call *c) {
    const ol_attributes *n = c->attributes;
    ol_tensor x = c->in[1], gain = c->in[2], bias = c->in[3];
    ol_require(c, absent_or(gain, x.width) && absent_or(bias, x.width), "the norm does not fit its input");
    if (!has_format(c)) return;
    ol_format format = ol_format_of(n->bits, n->block, x.width);
    ol_tiling tiling = ol_selected->tiling(&format, x.rows);
    ol_quantize job = {
        .tiles = c->output(c, 0, tiling.count, tiling.bytes),
        .y = gain.data ? c->output(c, 1, x.rows, x.width) : NULL,
        .x = x.data, .gain = gain.data, .bias = bias.data, .format = format, .tiling = tiling,
        .rms = n->rms, .epsilon = n->epsilon,
    };
    c->threads = ol_min(c->threads, 1 + x.size / VALUES_A_THREAD);
    share(c, quantize_units, &job, tiling.count, 0);
}

/* ---- Product(threads, x, tiles, residual?, then panels and bias? for each of up to three matrices) -> y for each.
 * Of x, only the shape is read. */

enum { MOST_MATRICES = 3, TALLEST_BAND = 32, SHORTEST_BAND = 8 }; /* a band is in tiles */

/* A unit is a panel and a group of tiles, and a band is some groups. The matrices' panels take turns, so that a thread
 * computes the queries, keys and values of the heads that it will attend with. */
typedef struct { ol_product jobs[MOST_MATRICES]; size_t matrices, panels, groups, band; } product_plan;

/* A panel meets a band while it is in the L2 cache, and each group fetches a share of the next panel. */
static void product_units(const void *argument, size_t unit, size_t stop, float *scratch) {
    const product_plan *p = argument;
    size_t turns = p->matrices * p->panels, bytes = p->jobs->format.panel_bytes, lines = bytes / OL_LINE;
    while (unit < stop) {
        size_t first = unit / (p->band * turns) * p->band, band = ol_min(p->band, p->groups - first);
        size_t turn = (unit - first * turns) / band, following = turn + 1 < turns ? turn + 1 : 0, each = ol_ceil(lines, band);
        const uint8_t *next = p->jobs[following % p->matrices].panels + following / p->matrices * bytes;
        const ol_product *job = &p->jobs[turn % p->matrices];
        for (size_t panel = turn / p->matrices, i = (unit - first * turns) % band; i < band && unit < stop; i++, unit++) {
            size_t from = ol_min(i * each, lines);
            ol_selected->product(job, panel, (first + i) * job->tiling.group, next + from * OL_LINE, ol_min(each, lines - from));
        }
    }
}

/* PERF: given enough rows, each thread gets bands of its own, so that no activations cross between cores. */
static size_t band_of(const ol_tiling *tiling, size_t threads) {
    if (tiling->group > 1 || !tiling->count) return 1;
    size_t bands = ol_ceil(tiling->count, TALLEST_BAND);
    return ol_ceil(tiling->count, tiling->count < threads * SHORTEST_BAND ? bands : ol_ceil(bands, threads) * threads);
}

static void run_product(ol_call *c) {
    const ol_attributes *n = c->attributes;
    ol_tensor x = c->in[1], tiles = c->in[2], residual = c->in[3];
    if (!has_format(c)) return;
    ol_format format = ol_format_of(n->bits, n->block, x.width);
    ol_tiling tiling = ol_selected->tiling(&format, x.rows);
    product_plan p = {.panels = ol_panels(n->columns, n->gated), .groups = ol_ceil(tiling.count, tiling.group)};
    int fits = tiles.size == tiling.count * tiling.bytes && absent_or(residual, x.rows * n->columns);
    for (const ol_tensor *panels = c->in + 4; p.matrices < MOST_MATRICES && panels->data; panels += 2, p.matrices++) {
        ol_tensor bias = panels[1];
        fits &= panels->size == p.panels * format.panel_bytes && absent_or(bias, n->columns);
        p.jobs[p.matrices] = (ol_product){
            .y = c->output(c, p.matrices, x.rows, n->columns), .tiles = tiles.data, .panels = panels->data, .bias = bias.data,
            .residual = residual.data, .columns = n->columns, .format = format, .tiling = tiling,
            .gated = n->gated, .activation = n->activation,
        };
    }
    p.band = band_of(&tiling, c->threads);
    if (ol_require(c, fits, "the product's shapes differ")) share(c, product_units, &p, p.groups * p.matrices * p.panels, 0);
}

/* ---- Attention(threads, q, k, v, offsets, query offsets, positions, cos?, sin?, buckets?, keys?, queries?, bias?) -> y */

static void attention_units(const void *argument, size_t unit, size_t stop, float *scratch) {
    const ol_attention *job = argument;
    for (; unit < stop; unit++) ol_selected->attention(job, unit / job->heads, unit % job->heads, scratch);
}

/* The longest row, or 0 unless the offsets cover the keys and queries and each query lies in its row. */
static size_t longest_row(const ol_attention *job, size_t rows, int64_t keys, int64_t queries) {
    const int64_t *k = job->offsets, *q = job->query_offsets;
    int64_t longest = 0;
    if (k[0] || q[0] || k[rows] != keys || q[rows] != queries) return 0;
    for (size_t r = 0; r < rows; r++) {
        if (k[r + 1] <= k[r] || q[r + 1] < q[r] || q[r + 1] > queries) return 0;
        for (int64_t i = q[r]; i < q[r + 1]; i++)
            if (job->positions[i] < 0 || job->positions[i] >= k[r + 1] - k[r]) return 0;
        if (k[r + 1] - k[r] > longest) longest = k[r + 1] - k[r];
    }
    return longest;
}

static int buckets_fit(const ol_attention *job, ol_tensor buckets, ol_tensor keys, ol_tensor queries) {
    if (keys.size != queries.size || keys.rows != job->heads * job->size || buckets.size % 2 == 0) return 0;
    for (size_t i = 0; i < buckets.size; i++)
        if (job->buckets[i] < (i ? job->buckets[i - 1] : 0)) return 0;
    return (size_t)job->buckets[buckets.size - 1] + OL_RELATIVE_PADDING < keys.width && job->longest <= (size_t)job->reach + 1;
}

static void run_attention(ol_call *c) {
    const ol_attributes *n = c->attributes;
    const ol_tensor *in = c->in, q = in[1], k = in[2], v = in[3], cos = in[7], sin = in[8], buckets = in[9], bias = in[12];
    int fits = n->heads > 0 && q.width % n->heads == 0 && k.width == q.width && v.width == q.width && v.rows == k.rows &&
               in[4].size > 1 && in[5].size == in[4].size && in[6].size == q.rows &&
               cos.size == sin.size && absent_or(cos, k.rows * (q.width / n->heads / 2));
    if (!ol_require(c, fits, "attention's shapes differ")) return;
    ol_attention job = {
        .y = c->output(c, 0, q.rows, q.width), .q = q.data, .k = k.data, .v = v.data, .cos = cos.data, .sin = sin.data,
        .offsets = in[4].data, .query_offsets = in[5].data, .positions = in[6].data,
        .buckets = buckets.data, .relative_keys = in[10].data, .relative_queries = in[11].data,
        .heads = n->heads, .size = q.width / n->heads, .table_width = in[10].width, .reach = buckets.size / 2,
        .bias = bias.data, .bias_reach = bias.width / 2, .window = n->window, .causal = n->causal, .scale = n->scale,
    };
    size_t rows = in[4].size - 1;
    job.longest = longest_row(&job, rows, k.rows, q.rows);
    int in_reach = (!job.buckets || buckets_fit(&job, buckets, in[10], in[11])) &&
                   (!job.bias || (bias.rows == job.heads && bias.width % 2 && job.longest <= (size_t)job.bias_reach + 1));
    if (ol_require(c, job.longest, "attention's offsets do not match its rows") &&
        ol_require(c, in_reach, "a row is longer than its relative positions"))
        share(c, attention_units, &job, rows * job.heads, ol_selected->attention_scratch(&job));
}

/* ---- Mean(threads, x, offsets) -> y: each row's mean over its tokens */

typedef struct { float *y; const float *x; const int64_t *offsets; size_t width; } mean_job;

static void mean_units(const void *argument, size_t row, size_t stop, float *scratch) {
    const mean_job *job = argument;
    for (; row < stop; row++) {
        float *restrict y = memset(job->y + row * job->width, 0, job->width * sizeof *y);
        int64_t first = job->offsets[row], end = job->offsets[row + 1];
        for (int64_t token = first; token < end; token++)
            for (size_t i = 0; i < job->width; i++) y[i] += job->x[token * job->width + i];
        for (size_t i = 0; i < job->width; i++) y[i] /= (float)(end - first);
    }
}

static void run_mean(ol_call *c) {
    ol_tensor x = c->in[1], bounds = c->in[2];
    const int64_t *offsets = bounds.data;
    int fits = bounds.size > 1 && offsets[0] == 0 && offsets[bounds.size - 1] == (int64_t)x.rows;
    for (size_t r = 1; r < bounds.size; r++) fits &= offsets[r] > offsets[r - 1];
    if (!ol_require(c, fits, "the mean's offsets do not match its rows")) return;
    mean_job job = {c->output(c, 0, bounds.size - 1, x.width), x.data, offsets, x.width};
    share(c, mean_units, &job, bounds.size - 1, 0);
}

const ol_operator ol_operators[OL_OPERATORS] = {
    {"Quantize", "IF", "B", run_quantize},
    {"Norm", "IFFf", "BF", run_quantize},
    {"Product", "IFBfBfbfbf", "Fff", run_product},
    {"Attention", "IFFFIIIffifff", "F", run_attention},
    {"Mean", "IFI", "F", run_mean},
};
