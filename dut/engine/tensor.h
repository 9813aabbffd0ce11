/* The description of a row-major tensor: its shape, the origin of its values, and its location in device memory.
 * A plan owns its tensors, and a tensor owns no memory. */
#pragma once

#include "dut/engine/dtype.h"

/* The three allocations in which an engine keeps all tensors. */
enum arena {
    ARENA_WEIGHTS,
    ARENA_INPUTS, /* Every input batch, contiguously. */
    ARENA_ACTIVATIONS,
    ARENA_NONE, /* The tensor is not on the device. */
};

constexpr int ARENA_COUNT = ARENA_NONE;
constexpr int TENSOR_NAME_SIZE = 96;
constexpr int TENSOR_MAX_RANK = 4;
constexpr int TENSOR_MAX_SOURCES = 5;

struct shape {
    int rank;
    int64_t dims[TENSOR_MAX_RANK];
};

/* A shape from its dimensions, as in SHAPE(batch_size, token_count, width). For C only. */
#define SHAPE(...) ((struct shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

/* An index into a plan's tensors. 0 means no tensor. */
typedef int tensor_id;

enum tensor_origin {
    TENSOR_ACTIVATION,   /* The input, or the result of an operation. */
    TENSOR_CHECKPOINT,   /* A weight that is read from a checkpoint, under timm's name. */
    TENSOR_DERIVED,      /* A weight that is computed from its sources before the first inference. */
    TENSOR_CONCATENATED, /* A view of its sources, which are contiguous in the weights arena. */
    TENSOR_HARDENING,    /* A weight that a hardening pass adds. */
};

#define TENSOR_DERIVED_PREFIX "derived."

/* The role of a weight determines its seeded values and its dtype. Only matrices are stored in half precision.
 * WEIGHT_BIAS covers every additive weight, including embeddings. */
enum weight_role { WEIGHT_MATRIX, WEIGHT_SCALE, WEIGHT_BIAS, WEIGHT_INDEX };

struct tensor;
/* Computes a derived tensor into `values`, which the caller has zeroed. sources[i] has the values of
 * tensor->sources[i], or is nullptr if that id is 0. */
typedef void tensor_derive_function(float *values, const struct tensor *tensor, const float *const *sources);

struct tensor {
    char name[TENSOR_NAME_SIZE];
    enum tensor_origin origin;
    enum weight_role role;
    struct shape shape;
    size_t element_count;
    tensor_id sources[TENSOR_MAX_SOURCES]; /* Of a derived or concatenated tensor. */
    tensor_derive_function *derive;
    double derive_parameters[4];

    /* plan_allocate_memory sets the remaining fields. */
    bool is_stored; /* A bundle contains its values. */
    enum dtype type;
    enum arena arena;
    size_t offset; /* In bytes, from the start of the arena. */
};

static inline size_t tensor_get_byte_size(const struct tensor *tensor)
{
    return tensor->element_count * dtype_get_size(tensor->type);
}

/* Returns the size of one axis. A negative `axis` counts from the end, so -1 is the last. */
static inline int tensor_get_dim(const struct tensor *tensor, int axis)
{
    return (int)tensor->shape.dims[axis < 0 ? tensor->shape.rank + axis : axis];
}

/* Returns the product of all dimensions but the last. */
static inline int tensor_get_row_count(const struct tensor *tensor)
{
    return (int)(tensor->element_count / tensor_get_dim(tensor, -1));
}

/* Whether the tensor's values must be copied to the weights arena. Those of a concatenated view are not. */
static inline bool tensor_is_loaded(const struct tensor *tensor)
{
    return tensor->arena == ARENA_WEIGHTS && tensor->is_stored;
}
