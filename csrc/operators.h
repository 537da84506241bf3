/* The operators of the integer graphs. executor.c runs them, and so does ONNX Runtime, through ort.c. */
#ifndef OLLAYA_OPERATORS_H
#define OLLAYA_OPERATORS_H

#include <stddef.h>
#include <stdint.h>

enum { OL_MOST_INPUTS = 13, OL_MOST_OUTPUTS = 3 };

/* The kinds of tensor. A signature has one of the first three for each, in lower case if it is optional. */
enum { OL_FLOAT = 'F', OL_BYTES = 'B', OL_INT64 = 'I', OL_FLOAT16 = 'H', OL_BFLOAT16 = 'R' };

typedef struct { void *data; size_t rows, width, size; char kind; } ol_tensor; /* data is NULL for an input left out */

typedef struct {
    int64_t bits, block, columns, gated, activation, rms, heads, causal, window;
    float epsilon, scale;
} ol_attributes;

/* Runs on a thread of its own for each lane that gets one. Any lane does the work that the others leave. */
typedef void ol_lane(void *argument, size_t lane);

/* One run of one operator. Whoever runs it provides the memory and the threads. */
typedef struct ol_call ol_call;
struct ol_call {
    const ol_attributes *attributes;
    size_t threads;
    ol_tensor in[OL_MOST_INPUTS]; /* the first is the graph's input for `threads`, and is not read */
    const char *failure;          /* the first is kept, and nothing runs after it */
    void *(*output)(ol_call *, size_t index, size_t rows, size_t width);
    void (*parallel)(ol_call *, ol_lane *, void *argument, size_t lanes);
};

static inline int ol_require(ol_call *c, int condition, const char *otherwise) {
    if (!condition && !c->failure) c->failure = otherwise;
    return !c->failure;
}

typedef struct { const char *name, *inputs, *outputs; void (*run)(ol_call *); } ol_operator;

enum { OL_OPERATORS = 5 };
extern const ol_operator ol_operators[OL_OPERATORS];

#endif
