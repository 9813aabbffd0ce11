/* OP_AFFINE, OP_GATE and OP_EXCITE. Each kernel has one thread for each pack of its output. */
#include "dut/engine/cuda/fusion.cuh"

#include <assert.h>

/* The input and the output may be the same memory. */
static __global__ void affine_kernel(affine_stage stage)
{
    const pack_position position = stage.out.get_thread_position();
    if (position.row < stage.out.rows)
        stage.out.store(position, stage.compute_pack<true>(position, stage.out.width - position.column));
}

bool cuda_enqueue_affine_stage(const cuda_queue &queue, const affine_stage &stage)
{
    const struct epilogue &epilogue = stage.out.epilogue;
    const bool changes_values =
        stage.bias || epilogue.clamps[SITE_RESULT].column_count || has_steps_after_result_clamp(epilogue);
    if (!changes_values && stage.in.data == stage.out.data)
        return true;
    return launch_kernel(queue, affine_kernel, stage.out.get_launch_config(), stage);
}

bool cuda_enqueue_affine(const cuda_queue &queue, const bound_op &bound)
{
    return cuda_enqueue_affine_stage(queue, make_affine_stage(bound, get_input_matrix(bound)));
}

static __global__ void gate_kernel(prologue input)
{
    const output_matrix &out = input.gate_output;
    const pack_position position = out.get_thread_position();
    if (position.row < out.rows)
        out.store(position, input.compute_pack(position, out.width - position.column));
}

bool cuda_enqueue_fused_gate(const cuda_queue &queue, const prologue &input)
{
    assert(input.has_gate);
    return launch_kernel(queue, gate_kernel, input.gate_output.get_launch_config(), input);
}

bool cuda_enqueue_gate(const cuda_queue &queue, const bound_op &bound)
{
    return cuda_enqueue_fused_gate(
        queue, {.affine = make_identity_stage(bound), .has_gate = true, .gate_output = get_output_matrix(bound)});
}

/* `in` is (B * rows_per_image, width), and `gate` is (B, width). */
static __global__ void excite_kernel(output_matrix out, matrix in, matrix gate, int rows_per_image)
{
    const pack_position position = out.get_thread_position();
    if (position.row >= out.rows)
        return;
    const raw_pack raw_input = in.load_raw(position);
    const pack factor = gate.load({position.row / rows_per_image, position.column});
    pack x = decode_pack(raw_input, in.type);
    UNROLLED (i, PACK_SIZE)
        x.values[i] *= factor.values[i];
    out.store_with_epilogue(position, x);
}

bool cuda_enqueue_excite(const cuda_queue &queue, const bound_op &bound)
{
    const output_matrix out = get_output_matrix(bound);
    const matrix gate = make_matrix(bound.gate, &bound.tensors[bound.op->gate]);
    return launch_kernel(queue, excite_kernel, out.get_launch_config(), out, get_input_matrix(bound), gate,
                         out.rows / gate.rows);
}
