/* The operators as ONNX Runtime's domain "ollaya", for the graphs that need its own operators too. */
#include "ort.h"

#include <stdlib.h>
#include <string.h>

#include "lanes.h"
#include "operators.h"

static const ort_api *ort;

typedef struct { const ol_operator *operator; ol_attributes attributes; } node;
typedef struct { ol_call call; ort_context *context; ort_status *failure; } ort_call;

static int check(ort_call *c, ort_status *status) {
    if (status && c->failure) ort->ReleaseStatus(status);
    else if (status) c->failure = status;
    return ol_require(&c->call, !status, "ONNX Runtime failed");
}

static ol_tensor input(ort_call *c, size_t index) {
    ol_tensor t = {0};
    const ort_value *value = NULL;
    ort_shape *shape;
    if (!check(c, ort->KernelContext_GetInput(c->context, index, &value)) || !value) return t;
    if (!check(c, ort->GetTensorTypeAndShape(value, &shape))) return t;
    int64_t dims[3] = {1, 1, 1};
    size_t rank = 0;
    check(c, ort->GetDimensionsCount(shape, &rank));
    if (ol_require(&c->call, rank >= 1 && rank <= 3, "an input must have one to three axes"))
        check(c, ort->GetDimensions(shape, dims + 3 - rank, rank));
    ort->ReleaseTensorTypeAndShapeInfo(shape);
    t.rows = dims[0] * dims[1], t.width = dims[2], t.size = t.rows * t.width;
    check(c, ort->GetTensorMutableData(value, &t.data));
    return t;
}

static void *output(ol_call *call, size_t index, size_t rows, size_t width) {
    ort_call *c = (ort_call *)call;
    ort_value *value;
    void *data = NULL;
    if (check(c, ort->KernelContext_GetOutput(c->context, index, (int64_t[]){rows, width}, 2, &value)))
        check(c, ort->GetTensorMutableData(value, &data));
    return data;
}

static void parallel(ol_call *call, ol_lane *lane, void *argument, size_t lanes) {
    ort_call *c = (ort_call *)call;
    check(c, ort->KernelContext_ParallelFor(c->context, lane, lanes, 0, argument));
}

static ort_status *compute(void *made, ort_context *context) {
    const node *n = made;
    ort_call c = {{.attributes = &n->attributes, .output = output, .parallel = parallel}, context};
    const ol_tensor *threads = c.call.in;
    size_t count = 0;
    check(&c, ort->KernelContext_GetInputCount(context, &count));
    for (size_t i = 0; i < ol_min(count, OL_MOST_INPUTS); i++) c.call.in[i] = input(&c, i);
    if (ol_require(&c.call, threads->size == 1 && *(int64_t *)threads->data > 0, "there must be a thread")) {
        c.call.threads = ol_min(*(int64_t *)threads->data, OL_MOST_LANES);
        n->operator->run(&c.call);
    }
    return c.failure || !c.call.failure ? c.failure : ort->CreateStatus(ORT_FAIL, c.call.failure);
}

/* ---- Registration */

static ort_operator registered[OL_OPERATORS];

#define OF(op) (&ol_operators[(op) - registered])
static int element(char letter) { return strchr("Ff", letter) ? ORT_FLOAT : strchr("Bb", letter) ? ORT_UINT8 : ORT_INT64; }
static int presence(char letter) { return letter >= 'a' ? ORT_OPTIONAL : ORT_REQUIRED; }
static const char *name(const ort_operator *op) { return OF(op)->name; }
static const char *provider(const ort_operator *op) { return "CPUExecutionProvider"; }
static int input_type(const ort_operator *op, size_t i) { return element(OF(op)->inputs[i]); }
static int output_type(const ort_operator *op, size_t i) { return element(OF(op)->outputs[i]); }
static size_t input_count(const ort_operator *op) { return strlen(OF(op)->inputs); }
static size_t output_count(const ort_operator *op) { return strlen(OF(op)->outputs); }
static int input_presence(const ort_operator *op, size_t i) { return presence(OF(op)->inputs[i]); }
static int output_presence(const ort_operator *op, size_t i) { return presence(OF(op)->outputs[i]); }
static int input_memory(const ort_operator *op, size_t i) { return 0; }

static ort_status *create(const ort_operator *op, const ort_api *api, const ort_node *info, void **made) {
    node *n = *made = malloc(sizeof *n);
    if (!n) return ort->CreateStatus(ORT_FAIL, "out of memory");
    *n = (node){OF(op)};
#define READ(type, field) /* it may be absent */ \
    ort->ReleaseStatus(ort->KernelInfoGetAttribute_##type(info, #field, &n->attributes.field))
    READ(int64, bits), READ(int64, block), READ(int64, columns), READ(int64, gated), READ(int64, activation), READ(int64, rms);
    READ(int64, heads), READ(int64, causal), READ(int64, window), READ(float, epsilon), READ(float, scale);
    return NULL;
}

/* ONNX Runtime calls this for each session, always with Python's lock held. The domain lives as long as the process. */
__attribute__((visibility("default"))) ort_status *RegisterCustomOps(ort_options *options, const ort_api_base *base) {
    static ort_domain *domain;
    ort_call c = {0};
    if (!domain) {
        ort = base->GetApi(ORT_VERSION);
        check(&c, ort->CreateCustomOpDomain("ollaya", &domain));
        for (ort_operator *op = registered; !c.failure && op < registered + OL_OPERATORS; op++) {
            *op = (ort_operator){
                .version = ORT_VERSION, .name = name, .provider = provider, .create = create, .compute = compute, .destroy = free,
                .input_type = input_type, .input_count = input_count, .input_presence = input_presence, .input_memory = input_memory,
                .output_type = output_type, .output_count = output_count, .output_presence = output_presence,
            };
            check(&c, ort->CustomOpDomain_Add(domain, op));
        }
    }
    return c.failure ? c.failure : ort->AddCustomOpDomain(options, domain);
}
