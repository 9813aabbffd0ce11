/* Stages that a kernel can run on its input, so that it also does the work of the preceding operations.
 *
 * A stage hands its values on in registers, but rounds them as a store would. Fused and stepwise execution therefore
 * give the same bits. */
#pragma once

#include "dut/engine/cuda/epilogue.cuh"

/* in * scale + bias, and then the epilogue of `out`. This is an OP_AFFINE, or the part of an OP_LINEAR that follows the
 * cuBLAS product. `scale` may be nullptr, and then so may `bias`. */
struct affine_stage {
    matrix in;
    const float *scale, *bias;
    output_matrix out;

    /* Returns the first `count` values at `position`. The others are zero before the activation, so no clamp counts
     * them. */
    template <bool HAS_ACTIVATION = false>
    DEVICE_INLINE pack compute_pack(pack_position position, int count) const
    {
        const raw_pack raw_input = load_raw_pack(in.get_address(position), in.type, count);
        const raw_pack raw_residual = out.load_residual(position);
        const pack addend = bias ? load_floats(bias + position.column, count) : pack{};
        pack x = decode_pack(raw_input, in.type);
        if (scale) {
            const pack factor = load_floats(scale + position.column, count);
            UNROLLED (i, PACK_SIZE)
                x.values[i] = fmaf(x.values[i], factor.values[i], addend.values[i]);
        } else if (bias) {
            UNROLLED (i, PACK_SIZE)
                x.values[i] += addend.values[i];
        }
        return out.apply_epilogue<HAS_ACTIVATION>(x, raw_residual, position.column);
    }
};

/* Returns the stage that applies the scale, the bias and the epilogue of `bound` to `in`. */
inline affine_stage make_affine_stage(const bound_op &bound, const matrix &in)
{
    return {.in = in, .scale = bound.scale, .bias = bound.bias, .out = get_output_matrix(bound)};
}

/* Returns the stage that only loads the input of `bound`. */
inline affine_stage make_identity_stage(const bound_op &bound)
{
    const matrix in = get_input_matrix(bound);
    return {.in = in, .scale = nullptr, .bias = nullptr, .out = {in, nullptr, nullptr, {}}};
}

/* What a gate kernel or a layer norm kernel computes first: an affine stage without an activation, and then an optional
 * OP_GATE. */
struct prologue {
    affine_stage affine;
    bool has_gate;
    output_matrix gate_output;

    /* Whether it only loads its input. Only an identity stage has no counters. */
    bool is_identity() const
    {
        return !has_gate && !affine.out.counters;
    }

    /* `count` is the number of columns from `position` to the end of the output's row. */
    DEVICE_INLINE pack compute_pack(pack_position position, int count) const
    {
        const dtype type = affine.in.type;
        pack x = round_pack(affine.compute_pack(position, count), type);
        if (!has_gate)
            return x;
        const pack second_half =
            round_pack(affine.compute_pack({position.row, gate_output.width + position.column}, count), type);
        UNROLLED (i, PACK_SIZE)
            x.values[i] = silu(x.values[i]) * second_half.values[i];
        return round_pack(gate_output.apply_epilogue(x, gate_output.load_residual(position), position.column), type);
    }
};

/* Queues the matrix product of an OP_LINEAR, without its scale, bias and epilogue. Sets `product` to where the result
 * will be: the output tensor, or a padded scratch buffer. `is_input_padded` means that the previous kernel has written
 * the input to cuda_get_padded_input. */
bool cuda_enqueue_product(const cuda_queue &queue, const bound_op &bound, bool is_input_padded, matrix *product);
/* Returns the scratch buffer from which an OP_LINEAR reads its zero-padded input. `data` is nullptr if it has none. */
matrix cuda_get_padded_input(const cuda_queue &queue, const bound_op &bound);
/* Queues a copy of the patches of `in`, from `first_patch` on, to the rows of `out`, with zeros for padding (im2col).
 */
bool cuda_enqueue_patch_gather(const cuda_queue &queue, const matrix &out, const matrix &in,
                               const struct patches &patches, int first_patch);

/* Queues a kernel that runs and stores `stage`, unless that would change nothing. */
bool cuda_enqueue_affine_stage(const cuda_queue &queue, const affine_stage &stage);
/* `input` must have a gate. */
bool cuda_enqueue_fused_gate(const cuda_queue &queue, const prologue &input);
/* Normalizes the values of `input`, and writes them to `out`, which replaces the output tensor and may have padding.
 * With `stores_input`, it also writes the values of `input` to the operation's input tensor. */
bool cuda_enqueue_fused_layer_norm(const cuda_queue &queue, const bound_op &bound, const prologue &input,
                                   bool stores_input, const matrix &out);
/* `qkv` may have a bias and a clamp at SITE_RESULT, and nothing else. The same clamp is all that `bound` may have. */
bool cuda_enqueue_fused_attention(const cuda_queue &queue, const bound_op &bound, const affine_stage &qkv);
