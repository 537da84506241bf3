#include "executor.h"

#include <stdlib.h>
#include <string.h>

#include "lanes.h"
#include "threads.h"

/* ---- ONNX's own operators, as far as the encoders use them. Like ours, they leave input 0 to the threads. */

static float from_bits(uint32_t bits) { float x; memcpy(&x, &bits, sizeof x); return x; }

static float from_float16(uint16_t half) {
    uint32_t rest = half & 0x7fff;
    float size = rest < 0x400 ? (float)rest * 0x1p-24f : from_bits((rest << 13) + (rest < 0x7c00 ? 112u << 23 : 224u << 23));
    return half >> 15 ? -size : size;
}

/* Gather(threads, table, indices) -> the table's rows, as floats */
static void run_gather(ol_call *c) {
    const ol_tensor table = c->in[1];
    const int64_t *indices = c->in[2].data;
    size_t count = c->in[2].size, width = table.width;
    float *y = c->output(c, 0, count, width);
    for (size_t r = 0; r < count && ol_require(c, (uint64_t)indices[r] < table.rows, "an index is outside its table"); r++) {
        const uint16_t *halves = table.data;
        size_t at = indices[r] * width;
        if (table.kind == OL_FLOAT) memcpy(y, (const float *)table.data + at, width * sizeof *y);
        else if (table.kind == OL_FLOAT16) for (size_t i = 0; i < width; i++) y[i] = from_float16(halves[at + i]);
        else for (size_t i = 0; i < width; i++) y[i] = from_bits((uint32_t)halves[at + i] << 16);
        y += width;
    }
}

/* Add(threads, a, b) -> y */
static void run_add(ol_call *c) {
    const ol_tensor a = c->in[1], b = c->in[2];
    float *y = c->output(c, 0, a.rows, a.width);
    if (!ol_require(c, a.rows == b.rows && a.width == b.width, "the sum's shapes differ")) return;
    for (size_t i = 0; i < a.size; i++) y[i] = ((const float *)a.data)[i] + ((const float *)b.data)[i];
}

/* Concat(threads, a, b, c) -> the three side by side */
static void run_concat(ol_call *c) {
    const ol_tensor *in = c->in;
    float *y = c->output(c, 0, in[1].rows, in[1].width + in[2].width + in[3].width);
    if (!ol_require(c, in[1].rows == in[2].rows && in[1].rows == in[3].rows, "the parts' shapes differ")) return;
    for (size_t r = 0; r < in[1].rows; r++)
        for (const ol_tensor *part = in + 1; part <= in + 3; y += part++->width)
            memcpy(y, (const float *)part->data + r * part->width, part->width * sizeof *y);
}

enum { ANY_FLOATS = 'T' };
static const ol_operator standard[] = {
    {"Gather", "ITI", "F", run_gather},
    {"Add", "IFF", "F", run_add},
    {"Concat", "IFFF", "F", run_concat},
};

const ol_operator *ol_find_operator(const char *name) {
    for (size_t i = 0; i < OL_OPERATORS + sizeof standard / sizeof *standard; i++) {
        const ol_operator *each = i < OL_OPERATORS ? &ol_operators[i] : &standard[i - OL_OPERATORS];
        if (!strcmp(each->name, name)) return each;
    }
    return NULL;
}

/* ---- A run */

typedef struct { ol_call call; const ol_step *step; ol_slot *slots; ol_helper *helpers[OL_MOST_LANES]; size_t helping; } run;

static char required(char letter) { return letter & ~0x20; }

static int fits(char letter, const ol_tensor *t) {
    if (!t->data) return letter != required(letter);
    return letter == ANY_FLOATS ? t->kind != OL_BYTES && t->kind != OL_INT64 : t->kind == required(letter);
}

static void *output(ol_call *c, size_t index, size_t rows, size_t width) {
    const run *r = (run *)c;
    if (!ol_require(c, r->step->outputs[index] >= 0, "an output has no slot")) return NULL;
    ol_slot *slot = &r->slots[r->step->outputs[index]];
    char kind = required(r->step->operator->outputs[index]);
    size_t bytes = (rows * width * (kind == OL_FLOAT ? sizeof(float) : 1) / OL_LINE + 1) * OL_LINE;
    if (bytes > slot->capacity) {
        free(slot->buffer);
        slot->buffer = aligned_alloc(OL_LINE, bytes);
        slot->capacity = ol_require(c, slot->buffer != NULL, "out of memory") ? bytes : 0;
    }
    slot->tensor = (ol_tensor){slot->buffer, rows, width, rows * width, kind};
    return slot->buffer;
}

static void parallel(ol_call *c, ol_lane *lane, void *argument, size_t lanes) {
    ol_run_lanes(((run *)c)->helpers, lanes - 1, lane, argument);
}

const char *ol_execute(const ol_step *steps, size_t count, ol_slot *slots, size_t threads) {
    run r;
    r.call = (ol_call){.output = output, .parallel = parallel}, r.slots = slots;
    r.helping = threads > 1 ? ol_take_helpers(r.helpers, ol_min(threads, OL_MOST_LANES) - 1) : 0;
    for (r.step = steps; r.step < steps + count && !r.call.failure; r.step++) {
        const char *signature = r.step->operator->inputs;
        memset(r.call.in, 0, sizeof r.call.in);
        for (size_t i = 1; signature[i]; i++) {
            if (r.step->inputs[i] >= 0) r.call.in[i] = slots[r.step->inputs[i]].tensor;
            ol_require(&r.call, fits(signature[i], &r.call.in[i]), "an input is missing, or of another type");
        }
        r.call.attributes = &r.step->attributes, r.call.threads = 1 + r.helping;
        if (!r.call.failure) r.step->operator->run(&r.call);
    }
    if (r.helping) ol_release_helpers(r.helpers, r.helping);
    return r.call.failure;
}

void ol_trim(ol_slot *slots, size_t count, size_t most) {
    size_t held = 0;
    for (size_t i = 0; i < count; i++) held += slots[i].capacity;
    for (size_t i = 0; i < count && held > most; i++)
        if (slots[i].buffer) free(slots[i].buffer), slots[i] = (ol_slot){0};
}
