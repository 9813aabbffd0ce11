/* The operations that a backend implements. Activations are channels-last: (B, ..., C), where B is the batch size and
 * C the channel count. An operation is a plain value that refers to tensors by id. */
#pragma once

#include "dut/engine/geometry.h"
#include "dut/engine/tensor.h"

#include <math.h>

/* Unless stated otherwise, `scale` and `bias` are optional and have one value for each channel. Such a scale requires a
 * bias. T is the token count. */
enum op_kind {
    OP_LINEAR,     /* (input x transpose(weight)) * scale + bias. With `patches`, it is a convolution. */
    OP_DEPTHWISE,  /* Convolves `patches` with `weight` (size, size, C) and adds `bias`. Without them, averages. */
    OP_ATTENTION,  /* (B, ..., 3 * C), which holds q, k and v -> (B, ..., C). See struct op. */
    OP_LAYER_NORM, /* Normalizes over the channels, with `scale` and `bias`. */
    OP_AFFINE,     /* input * scale + bias. It is the only operation whose output may be its input. */
    OP_GATE,       /* SwiGLU, (..., 2 * C) -> (..., C): the SiLU of the first half, times the second half. */
    OP_EXCITE,     /* input * `gate` (B, C): the last step of squeeze-and-excitation. */
    OP_EMBED,      /* (B, ..., C) -> (B, T, C): prepends the class token `weight`, and adds positions `bias` (T, C). */
    OP_POOL,       /* (B, ..., C) -> (B, C): the mean of a range of tokens. */
    OP_CHECKSUM,   /* One checksum for each segment of the input, or of the weight words that `indices` selects. */
};

enum activation {
    ACTIVATION_NONE,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SILU,
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH
};

/* The maximum number of copies of a rewired weight. */
constexpr int OP_MAX_COPIES = 16;

/* The points of an epilogue at which values can be clamped. See struct epilogue. */
enum clamp_site { SITE_RESULT, SITE_RESIDUAL, SITE_SUM, SITE_COUNT };

/* Limits values to [low, high]. The range must contain 0, which replaces NaN. */
struct clamp {
    int column_count;  /* It applies to this many leading channels. 0 disables it. */
    int counter_index; /* The word of the plan's diagnostics that counts the replaced values. */
    float low, high;
};

/* False for NaN. */
ENGINE_INLINE bool clamp_is_in_range(const struct clamp *clamp, float value)
{
    return value >= clamp->low && value <= clamp->high;
}

/* Returns what replaces a `value` that is not in range: the nearer bound, or 0 for NaN. */
ENGINE_INLINE float clamp_get_replacement(const struct clamp *clamp, float value)
{
    if (value > 0)
        return clamp->high;
    return value < 0 ? clamp->low : 0;
}

/* The elementwise steps that end every operation, in the same kernel. With each site standing for its clamp:
 *
 *     output = SITE_SUM(activation(SITE_RESULT(result)) + SITE_RESIDUAL(residual))
 *
 * A zeroed epilogue changes nothing. */
struct epilogue {
    enum activation activation;
    tensor_id residual;
    struct clamp clamps[SITE_COUNT];
};

struct op {
    enum op_kind kind;
    tensor_id output, input, gate, weight, scale, bias;
    /* A rewired OP_LINEAR first sets weight[indices[i]] to the mean of row i of `copies`. */
    tensor_id indices, copies;
    struct epilogue epilogue;

    struct patches patches;
    /* OP_ATTENTION has three optional operands:
     * - `weight` (T - 1, head size / 2, 2) has the cosines and sines of a rotary position embedding, which applies to
     *   q and k of every token but the class token.
     * - `scale` (head_count) selects cosine attention: a score is the cosine of q and k, times its head's scale.
     * - `bias` is a relative position bias table; see windows_get_bias_index. */
    struct windows windows;
    int head_count;
    float epsilon;                /* OP_LAYER_NORM */
    int first_token, token_count; /* OP_POOL */

    /* Annotations that builders leave for passes. */
    int block_index;                        /* Counts through the whole model. -1 outside any block. */
    int module_name_offset;                 /* The length of the block's prefix in the operation's name. */
    int maximals_column_counts[SITE_COUNT]; /* The channels that the MaxiMals paper clamps at each site. */

    /* plan_allocate_memory sets the remaining fields, for a backend that fuses operations. */
    bool feeds_only_next; /* The result is the next operation's input, and has no other reader. */
    /* One kernel can run this operation and the previous one, row by row. The memory that such a kernel reads does not
     * overlap the memory that it writes. */
    bool fuses_with_previous;
};

/* Returns the Euclidean norm by which cosine attention divides a vector. The lower limit is that of PyTorch's
 * `normalize`. NaN propagates. */
ENGINE_INLINE float op_compute_cosine_norm(float sum_of_squares)
{
    return sum_of_squares < 1e-24F ? 1e-12F : sqrtf(sum_of_squares);
}

/* Sums in double precision, so that the mean of equal copies is exactly their value, even if that is -0. */
ENGINE_INLINE float op_average_copies(const float *copies, int count)
{
    double sum = copies[0];
    for (int i = 1; i < count; i++)
        sum += copies[i];
    return (float)(sum / count);
}

/* Returns `op` without its epilogue. Running that and then op_extract_epilogue(op) gives the same bits as running
 * `op`, and lets a pass read or change the result in between. */
static inline struct op op_strip_epilogue(const struct op *op)
{
    const struct epilogue empty = {};
    struct op stripped = *op;
    stripped.epilogue = empty;
    return stripped;
}

/* Returns an operation that applies only the epilogue of `op`, in place on its output. */
static inline struct op op_extract_epilogue(const struct op *op)
{
    struct op extracted = *op;
    extracted.kind = OP_AFFINE;
    extracted.input = op->output;
    extracted.scale = extracted.bias = 0;
    return extracted;
}
