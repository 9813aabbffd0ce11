/* Applies an operation's clamps, activation and residual to a pack, before a kernel stores it. */
#pragma once

#include "dut/engine/cuda/pack.cuh"

DEVICE_INLINE float silu(float x)
{
    return x / (1 + expf(-x));
}

DEVICE_INLINE float gelu(float x)
{
    return 0.5F * x * (1 + erff(x * 0.70710678F));
}

DEVICE_INLINE float gelu_tanh(float x)
{
    return 0.5F * x * (1 + tanhf(0.79788456F * x * fmaf(0.044715F * x, x, 1)));
}

DEVICE_INLINE pack apply_activation(pack x, enum activation activation)
{
    if (activation == ACTIVATION_GELU)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = gelu(x.values[i]);
    if (activation == ACTIVATION_GELU_TANH)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = gelu_tanh(x.values[i]);
    if (activation == ACTIVATION_SILU)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = silu(x.values[i]);
    if (activation == ACTIVATION_SIGMOID)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = 1 / (1 + expf(-x.values[i]));
    if (activation == ACTIVATION_TANH)
        UNROLLED (i, PACK_SIZE)
            x.values[i] = tanhf(x.values[i]);
    return x;
}

/* Clamps a pack that starts at `column`. `counters` is nullptr if another thread counts the same values. */
DEVICE_INLINE pack apply_clamp(pack x, const struct clamp &clamp, int column, uint32_t *counters)
{
    if (column >= clamp.column_count)
        return x;
    bool are_all_in_range = true;
    UNROLLED (i, PACK_SIZE)
        are_all_in_range &= clamp_is_in_range(&clamp, x.values[i]);
    if (are_all_in_range)
        return x;
    /* This path is rare, so its loop is not unrolled, to keep the code small. Rotating the pack by one element in each
     * iteration avoids a variable index, which would move the pack to local memory. */
    unsigned replaced_count = 0;
#pragma unroll 1
    for (int offset = 0; offset < PACK_SIZE; offset++) {
        const float value = x.values[0];
        const bool is_replaced = column + offset < clamp.column_count && !clamp_is_in_range(&clamp, value);
        UNROLLED (i, PACK_SIZE - 1)
            x.values[i] = x.values[i + 1];
        x.values[PACK_SIZE - 1] = is_replaced ? clamp_get_replacement(&clamp, value) : value;
        replaced_count += is_replaced;
    }
    if (counters)
        atomicAdd(&counters[clamp.counter_index], replaced_count);
    return x;
}

/* An operation's output, with its epilogue. A zeroed epilogue only rounds to the output's dtype. */
struct output_matrix : matrix {
    const char *residual; /* Optional. It has the output's shape and dtype, and no padding. */
    uint32_t *counters;
    struct epilogue epilogue;

    DEVICE_INLINE raw_pack load_residual(pack_position position) const
    {
        if (!residual)
            return {};
        const size_t offset = ((size_t)position.row * width + position.column) * get_element_size(type);
        return load_raw_pack(residual + offset, type, width - position.column);
    }

    /* Rounds `x` to the dtype first, so that the bits are the same as when the epilogue runs as a separate operation.
     * Activation functions would be most of a kernel's code, so they are compiled in only with HAS_ACTIVATION. */
    template <bool HAS_ACTIVATION = false>
    DEVICE_INLINE pack apply_epilogue(pack x, const raw_pack &raw_residual, int column) const
    {
        x = apply_clamp(round_pack(x, type), epilogue.clamps[SITE_RESULT], column, counters);
        if (HAS_ACTIVATION)
            x = apply_activation(x, epilogue.activation);
        if (residual) {
            const pack addend =
                apply_clamp(decode_pack(raw_residual, type), epilogue.clamps[SITE_RESIDUAL], column, counters);
            UNROLLED (i, PACK_SIZE)
                x.values[i] += addend.values[i];
        }
        return apply_clamp(x, epilogue.clamps[SITE_SUM], column, counters);
    }

    template <bool HAS_ACTIVATION = false>
    DEVICE_INLINE void store_with_epilogue(pack_position position, const pack &x) const
    {
        store(position, apply_epilogue<HAS_ACTIVATION>(x, load_residual(position), position.column));
    }
};

inline output_matrix get_output_matrix(const bound_op &bound)
{
    return {make_matrix(bound.output, bound.output_tensor), static_cast<const char *>(bound.residual), bound.counters,
            bound.op->epilogue};
}

/* Whether an epilogue has any step after the clamp at SITE_RESULT. */
inline bool has_steps_after_result_clamp(const struct epilogue &epilogue)
{
    return epilogue.activation || epilogue.residual || epilogue.clamps[SITE_SUM].column_count;
}
