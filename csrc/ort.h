/* The little of ONNX Runtime's C interface that a library of operators needs, at API version 17.
 * Its table of functions only ever grows, so a function keeps its slot. */
#ifndef OLLAYA_ORT_H
#define OLLAYA_ORT_H

#include <stddef.h>
#include <stdint.h>

enum { ORT_VERSION = 17, ORT_FAIL = 1, ORT_FLOAT = 1, ORT_UINT8 = 2, ORT_INT64 = 7, ORT_REQUIRED = 0, ORT_OPTIONAL = 1 };

typedef struct ort_status ort_status;
typedef struct ort_options ort_options;
typedef struct ort_domain ort_domain;
typedef struct ort_value ort_value;
typedef struct ort_shape ort_shape;
typedef struct ort_node ort_node;
typedef struct ort_context ort_context;
typedef struct ort_operator ort_operator;

#define ORT_SLOT(index, result, name, ...) struct { void *before_##name[index]; result (*name)(__VA_ARGS__); }

typedef union {
    ort_status *(*CreateStatus)(int code, const char *message);
    ORT_SLOT(26, ort_status *, CreateCustomOpDomain, const char *, ort_domain **);
    ORT_SLOT(27, ort_status *, CustomOpDomain_Add, ort_domain *, const ort_operator *);
    ORT_SLOT(28, ort_status *, AddCustomOpDomain, ort_options *, ort_domain *);
    ORT_SLOT(51, ort_status *, GetTensorMutableData, const ort_value *, void **);
    ORT_SLOT(61, ort_status *, GetDimensionsCount, const ort_shape *, size_t *);
    ORT_SLOT(62, ort_status *, GetDimensions, const ort_shape *, int64_t *, size_t);
    ORT_SLOT(65, ort_status *, GetTensorTypeAndShape, const ort_value *, ort_shape **);
    ORT_SLOT(85, ort_status *, KernelInfoGetAttribute_float, const ort_node *, const char *, float *);
    ORT_SLOT(86, ort_status *, KernelInfoGetAttribute_int64, const ort_node *, const char *, int64_t *);
    ORT_SLOT(88, ort_status *, KernelContext_GetInputCount, const ort_context *, size_t *);
    ORT_SLOT(90, ort_status *, KernelContext_GetInput, const ort_context *, size_t, const ort_value **);
    ORT_SLOT(91, ort_status *, KernelContext_GetOutput, ort_context *, size_t, const int64_t *, size_t, ort_value **);
    ORT_SLOT(93, void, ReleaseStatus, ort_status *);
    ORT_SLOT(99, void, ReleaseTensorTypeAndShapeInfo, ort_shape *);
    ORT_SLOT(274, ort_status *, KernelContext_ParallelFor, const ort_context *, void (*)(void *, size_t), size_t, size_t, void *);
} ort_api;

typedef struct { const ort_api *(*GetApi)(uint32_t version); } ort_api_base;

struct ort_operator {
    uint32_t version;
    void *create_without_status;
    const char *(*name)(const ort_operator *);
    const char *(*provider)(const ort_operator *);
    int (*input_type)(const ort_operator *, size_t);
    size_t (*input_count)(const ort_operator *);
    int (*output_type)(const ort_operator *, size_t);
    size_t (*output_count)(const ort_operator *);
    void *compute_without_status;
    void (*destroy)(void *);
    int (*input_presence)(const ort_operator *, size_t);
    int (*output_presence)(const ort_operator *, size_t);
    int (*input_memory)(const ort_operator *, size_t);
    void *variadic[4];
    ort_status *(*create)(const ort_operator *, const ort_api *, const ort_node *, void **);
    ort_status *(*compute)(void *, ort_context *);
    void *infer_shape, *start_version, *end_version;
};

#endif
