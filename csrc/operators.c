/* The operators of the domain "ollaya": each checks its shapes, and shares a kernel's work among ONNX Runtime's threads. */
#include <stdlib.h>
#include <string.h>

#include "kernels.h"
#include "lanes.h"
#include "ort.h"

static const ort_api *ort;

typedef struct { void *data; size_t rows, width, size; } tensor; /* data is NULL for an input left out */

enum { MOST_INPUTS = 12, BAND = 32 };

typedef struct node node;
typedef struct { ort_context *context; ort_status *failure; const node *node; tensor in[MOST_INPUTS]; } call;

struct node {
    void (*run)(call *);
    int64_t bits, block, columns, gated, activation, rms, heads, causal, window;
    float epsilon, scale;
};

/* ---- Calls into ONNX Runtime. The first failure is kept, and nothing runs after it. */

static int check(call *c, ort_status *status) {
    if (status && c->failure) ort->ReleaseStatus(status);
    else if (status) c->failure = status;
    return !c->failure;
}

static int require(call *c, int condition, const char *otherwise) {
    return check(c, condition ? NULL : ort->CreateStatus(ORT_FAIL, otherwise));
}

static tensor input(call *c, size_t index) {
    tensor t = {0};
    const ort_value *value = NULL;
    ort_shape *shape;
    if (!check(c, ort->KernelContext_GetInput(c->context, index, &value)) || !value) return t;
    if (!check(c, ort->GetTensorTypeAndShape(value, &shape))) return t;
    int64_t dims[3] = {1, 1, 1};
    size_t rank = 0;
    check(c, ort->GetDimensionsCount(shape, &rank));
    if (require(c, rank >= 1 && rank <= 3, "an input must have one to three axes"))
        check(c, ort->GetDimensions(shape, dims + 3 - rank, rank));
    ort->ReleaseTensorTypeAndShapeInfo(shape);
    t.rows = dims[0] * dims[1], t.width = dims[2], t.size = t.rows * t.width;
    check(c, ort->GetTensorMutableData(value, &t.data));
    return t;
}

static void *output(call *c, size_t index, size_t rows, size_t width) {
    ort_value *value;
    void *data = NULL;
    if (check(c, ort->KernelContext_GetOutput(c->context, index, (int64_t[]){rows, width}, 2, &value)))
        check(c, ort->GetTensorMutableData(value, &data));
    return data;
}

static int absent_or(tensor t, size_t size) { return !t.data || t.size == size; }

/* ---- Sharing units of work. Input 0 of every operator is the number of threads. */

typedef void unit_of_work(const ol_kernels *, const void *job, size_t unit, float *scratch);
typedef struct { ol_lanes lanes; unit_of_work *work; const void *job; float *scratch; size_t floats; } shared;

static void run_lane(void *argument, size_t lane) {
    shared *s = argument;
    float *scratch = s->floats ? s->scratch + lane * s->floats : NULL;
    for (size_t moved = 0, unit, stop; ol_take(&s->lanes, lane, &moved, &unit, &stop);)
        while (unit < stop) s->work(ol_selected, s->job, unit++, scratch);
}

static void share(call *c, unit_of_work *work, const void *job, size_t units, size_t scratch_floats) {
    if (!require(c, c->in[0].size == 1 && *(int64_t *)c->in[0].data > 0, "there must be a thread") || !units) return;
    shared s;
    s.work = work, s.job = job, s.floats = ol_ceil(scratch_floats, OL_LINE) * OL_LINE;
    ol_deal(&s.lanes, *(int64_t *)c->in[0].data, units);
    s.scratch = s.floats ? aligned_alloc(OL_LINE, s.lanes.count * s.floats * sizeof(float)) : NULL;
    if (require(c, s.scratch || !s.floats, "out of memory"))
        check(c, ort->KernelContext_ParallelFor(c->context, run_lane, s.lanes.count, 0, &s));
    free(s.scratch);
}

/* ---- Quantize(threads, x) -> tiles, and Norm(threads, x, gain, bias?) -> tiles, y */

static void quantize_unit(const ol_kernels *kernels, const void *job, size_t unit, float *scratch) {
    kernels->quantize(job, unit);
}

static void run_quantize(call *c) {
    const node *n = c->node;
    tensor x = c->in[1], gain = c->in[2], bias = c->in[3];
    if (!require(c, absent_or(gain, x.width) && absent_or(bias, x.width), "the norm does not fit its input")) return;
    size_t tiles = ol_ceil(x.rows, OL_TILE);
    ol_format format = ol_format_of(n->bits, n->block, x.width);
    ol_quantize job = {
        .tiles = output(c, 0, tiles, format.tile_bytes),
        .y = gain.data ? output(c, 1, x.rows, x.width) : NULL,
        .x = x.data, .gain = gain.data, .bias = bias.data, .rows = x.rows, .format = format,
        .rms = n->rms, .epsilon = n->epsilon,
    };
    share(c, quantize_unit, &job, tiles, 0);
}

/* ---- Product(threads, x, tiles, panels, bias?, residual?) -> y. Of x, only the shape is read. */

typedef struct { ol_product job; size_t tiles, panels, band; } product_plan;

/* A panel meets a band of tiles while it is in the L2 cache, and each row fetches a share of the next panel. */
static void product_unit(const ol_kernels *kernels, const void *argument, size_t unit, float *scratch) {
    const product_plan *p = argument;
    size_t first = unit / (p->band * p->panels) * p->band, band = ol_min(p->band, p->tiles - first);
    size_t panel = (unit - first * p->panels) / band, tile = (unit - first * p->panels) % band;
    size_t bytes = p->job.format.panel_bytes, rows = ol_min(band * OL_TILE, p->job.rows - first * OL_TILE);
    size_t from = bytes / OL_LINE * tile * OL_TILE / rows, to = bytes / OL_LINE * ol_min((tile + 1) * OL_TILE, rows) / rows;
    const uint8_t *next = p->job.panels + (panel + 1) % p->panels * bytes;
    kernels->product(&p->job, panel, first + tile, next + from * OL_LINE, to - from);
}

static void run_product(call *c) {
    const node *n = c->node;
    tensor x = c->in[1], tiles = c->in[2], panels = c->in[3], bias = c->in[4], residual = c->in[5];
    ol_format format = ol_format_of(n->bits, n->block, x.width);
    product_plan p = {.tiles = ol_ceil(x.rows, OL_TILE), .panels = ol_panels(n->columns, n->gated)};
    int fits = tiles.size == p.tiles * format.tile_bytes && panels.size == p.panels * format.panel_bytes;
    if (!require(c, fits && absent_or(bias, n->columns) && absent_or(residual, x.rows * n->columns), "the product's shapes differ"))
        return;
    p.band = p.tiles ? ol_ceil(p.tiles, ol_ceil(p.tiles, BAND)) : 1;
    p.job = (ol_product){
        .y = output(c, 0, x.rows, n->columns), .tiles = tiles.data, .panels = panels.data, .bias = bias.data,
        .residual = residual.data, .rows = x.rows, .columns = n->columns, .format = format,
        .gated = n->gated, .activation = n->activation,
    };
    share(c, product_unit, &p, p.tiles * p.panels, 0);
}

/* ---- Dense(threads, x, w, bias?) -> y */

static void dense_unit(const ol_kernels *kernels, const void *job, size_t unit, float *scratch) {
    kernels->dense(job, unit);
}

static void run_dense(call *c) {
    tensor x = c->in[1], w = c->in[2], bias = c->in[3];
    if (!require(c, x.width == w.width && absent_or(bias, w.rows), "the dense layer's shapes differ")) return;
    ol_dense job = {output(c, 0, x.rows, w.rows), x.data, w.data, bias.data, x.rows, w.rows, x.width, c->node->activation};
    share(c, dense_unit, &job, ol_panels(w.rows, 0), 0);
}

/* ---- Attention(threads, q, k, v, offsets, query offsets, positions, cos?, sin?, buckets?, keys?, queries?) -> y */

static void attention_unit(const ol_kernels *kernels, const void *argument, size_t unit, float *scratch) {
    const ol_attention *job = argument;
    kernels->attention(job, unit / job->heads, unit % job->heads, scratch);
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

static int buckets_fit(const ol_attention *job, tensor buckets, tensor keys, tensor queries) {
    if (keys.size != queries.size || keys.rows != job->heads * job->size || buckets.size % 2 == 0) return 0;
    for (size_t i = 0; i < buckets.size; i++)
        if (job->buckets[i] < (i ? job->buckets[i - 1] : 0)) return 0;
    return (size_t)job->buckets[buckets.size - 1] + OL_RELATIVE_PADDING < keys.width && job->longest <= (size_t)job->reach + 1;
}

static void run_attention(call *c) {
    const node *n = c->node;
    const tensor *in = c->in, q = in[1], k = in[2], v = in[3], cos = in[7], sin = in[8], buckets = in[9];
    int fits = n->heads > 0 && q.width % n->heads == 0 && k.width == q.width && v.width == q.width && v.rows == k.rows &&
               in[4].size > 1 && in[5].size == in[4].size && in[6].size == q.rows &&
               cos.size == sin.size && absent_or(cos, k.rows * (q.width / n->heads / 2));
    if (!require(c, fits, "attention's shapes differ")) return;
    ol_attention job = {
        .y = output(c, 0, q.rows, q.width), .q = q.data, .k = k.data, .v = v.data, .cos = cos.data, .sin = sin.data,
        .offsets = in[4].data, .query_offsets = in[5].data, .positions = in[6].data,
        .buckets = buckets.data, .relative_keys = in[10].data, .relative_queries = in[11].data,
        .heads = n->heads, .size = q.width / n->heads, .table_width = in[10].width, .reach = buckets.size / 2,
        .window = n->window, .causal = n->causal, .scale = n->scale,
    };
    size_t rows = in[4].size - 1;
    job.longest = longest_row(&job, rows, k.rows, q.rows);
    if (require(c, job.longest, "attention's offsets do not match its rows") &&
        require(c, !job.buckets || buckets_fit(&job, buckets, in[10], in[11]), "a row is longer than its relative positions"))
        share(c, attention_unit, &job, rows * job.heads, ol_selected->attention_scratch(&job));
}

/* ---- Registration. A signature has a letter a tensor: float, bytes or int64, in lower case if it is optional. */

typedef struct { ort_operator base; const char *name, *inputs, *outputs; void (*run)(call *); } definition;

static definition definitions[] = {
    {.name = "Quantize", "IF", "B", run_quantize},
    {.name = "Norm", "IFFf", "BF", run_quantize},
    {.name = "Product", "IFBBff", "F", run_product},
    {.name = "Dense", "IFFf", "F", run_dense},
    {.name = "Attention", "IFFFIIIffiff", "F", run_attention},
};

#define OF(op) ((const definition *)(op))
static int element(char letter) { return strchr("Ff", letter) ? ORT_FLOAT : strchr("Bb", letter) ? ORT_UINT8 : ORT_INT64; }
static const char *name(const ort_operator *op) { return OF(op)->name; }
static const char *provider(const ort_operator *op) { return "CPUExecutionProvider"; }
static int input_type(const ort_operator *op, size_t i) { return element(OF(op)->inputs[i]); }
static int output_type(const ort_operator *op, size_t i) { return element(OF(op)->outputs[i]); }
static size_t input_count(const ort_operator *op) { return strlen(OF(op)->inputs); }
static size_t output_count(const ort_operator *op) { return strlen(OF(op)->outputs); }
static int input_presence(const ort_operator *op, size_t i) { return OF(op)->inputs[i] >= 'a' ? ORT_OPTIONAL : ORT_REQUIRED; }
static int output_presence(const ort_operator *op, size_t i) { return ORT_REQUIRED; }
static int input_memory(const ort_operator *op, size_t i) { return 0; }

static ort_status *create(const ort_operator *op, const ort_api *api, const ort_node *info, void **made) {
    node *n = *made = malloc(sizeof *n);
    if (!n) return ort->CreateStatus(ORT_FAIL, "out of memory");
    *n = (node){.run = OF(op)->run, .bits = 16, .block = OL_LONGEST_BLOCK};
#define READ(type, field) ort->ReleaseStatus(ort->KernelInfoGetAttribute_##type(info, #field, &n->field)) /* may be absent */
    READ(int64, bits), READ(int64, block), READ(int64, columns), READ(int64, gated), READ(int64, activation), READ(int64, rms);
    READ(int64, heads), READ(int64, causal), READ(int64, window), READ(float, epsilon), READ(float, scale);
    return NULL;
}

static ort_status *compute(void *made, ort_context *context) {
    call c = {.context = context, .node = made};
    size_t count = 0;
    check(&c, ort->KernelContext_GetInputCount(context, &count));
    for (size_t i = 0; i < ol_min(count, MOST_INPUTS); i++) c.in[i] = input(&c, i);
    if (require(&c, ol_is_format(c.node->bits, c.node->block), "no such format")) c.node->run(&c);
    return c.failure;
}

/* ONNX Runtime calls this for each session, always with Python's lock held. The domain lives as long as the process. */
__attribute__((visibility("default"))) ort_status *RegisterCustomOps(ort_options *options, const ort_api_base *base) {
    static ort_domain *domain;
    call c = {0};
    if (!domain) {
        ort = base->GetApi(ORT_VERSION);
        check(&c, ort->CreateCustomOpDomain("ollaya", &domain));
        for (definition *d = definitions; !c.failure && d < definitions + sizeof definitions / sizeof *d; d++) {
            d->base = (ort_operator){
                .version = ORT_VERSION, .name = name, .provider = provider, .create = create, .compute = compute, .destroy = free,
                .input_type = input_type, .input_count = input_count, .input_presence = input_presence, .input_memory = input_memory,
                .output_type = output_type, .output_count = output_count, .output_presence = output_presence,
            };
            check(&c, ort->CustomOpDomain_Add(domain, &d->base));
        }
    }
    return c.failure ? c.failure : ort->AddCustomOpDomain(options, domain);
}
