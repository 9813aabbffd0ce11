#include "dut/workload/golden.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/cli/progress_bar.h"

#include <math.h>
#include <string.h>

double golden_get_tolerance(enum precision precision)
{
    switch (precision) {
    case PRECISION_FP32:
        return 1e-4;
    case PRECISION_BF16:
        return 8e-2;
    case PRECISION_TF32:
    case PRECISION_FP16:
        break;
    }
    return 2e-2;
}

/* Runs the plan one operation at a time, and checks each result. */
struct stepwise_check {
    struct engine *engine;
    struct engine *reference;        /* The same plan in fp32 on the CPU, or nullptr. */
    float *values, *expected_values; /* The latest result of each engine. Each buffer fits the largest result. */
    double max_disagreement;
};

/* Fails if `values`, the result of the operation that writes `tensor`, has a NaN or an infinity. */
static bool check_finite(const float *values, const struct tensor *tensor, struct error *err)
{
    for (size_t i = 0; i < tensor->element_count; i++)
        if (!isfinite(values[i]))
            return fail(err,
                        "tensor '%s' is not finite: element %zu is %g; look for NaN or infinity in that operation's "
                        "weights and in the inputs, and if fp16 overflows, use --precision bf16 or fp32",
                        tensor->name, i, values[i]);
    return true;
}

/* Compares the GPU's result for `tensor` with the CPU reference's, both in `check`. Their disagreement is the largest
 * absolute difference, divided by the largest magnitude of the reference. */
static bool check_within_tolerance(struct stepwise_check *check, const struct tensor *tensor, struct error *err)
{
    float max_magnitude = 1e-30F; /* Avoids a division by zero. */
    float max_difference = 0;
    for (size_t i = 0; i < tensor->element_count; i++) {
        max_magnitude = MAX(max_magnitude, fabsf(check->expected_values[i]));
        max_difference = MAX(max_difference, fabsf(check->values[i] - check->expected_values[i]));
    }
    double disagreement = max_difference / max_magnitude;
    check->max_disagreement = MAX(check->max_disagreement, disagreement);
    enum precision precision = check->engine->plan->precision;
    if (disagreement <= golden_get_tolerance(precision))
        return true;
    return fail(err,
                "the GPU disagrees with the CPU reference in tensor '%s' by %.2g times its largest magnitude, but the "
                "tolerance for --precision %s is %g; make sure that the beam is off, or use a higher precision",
                tensor->name, disagreement, precision_names[precision], golden_get_tolerance(precision));
}

/* Runs one operation, and reads its result into `values`. */
static bool run_and_read_op(struct engine *engine, size_t op_index, float *values, struct error *err)
{
    const struct tensor *result = plan_get_result(engine->plan, op_index);
    return engine_run_op(engine, &engine->plan->ops[op_index], err) &&
           engine_read_values(engine, result, values, err) && check_finite(values, result, err);
}

static bool check_op(struct stepwise_check *check, size_t op_index, struct error *err)
{
    if (!run_and_read_op(check->engine, op_index, check->values, err))
        return false;
    if (!check->reference)
        return true;
    /* The reference continues from the GPU's result. Rounding errors therefore do not accumulate, and a failure names
     * the operation that caused it. */
    const struct tensor *reference_result = plan_get_result(check->reference->plan, op_index);
    return run_and_read_op(check->reference, op_index, check->expected_values, err) &&
           check_within_tolerance(check, reference_result, err) &&
           engine_write_values(check->reference, reference_result, check->values, err);
}

/* Checks each operation of one batch. The last result must equal `golden`, that batch's golden output, bit for bit. */
static bool check_batch(struct stepwise_check *check, int batch_index, const float *golden, struct error *err)
{
    const struct plan *plan = check->engine->plan;
    if (!engine_select_batch(check->engine, batch_index, err) ||
        (check->reference && !engine_select_batch(check->reference, batch_index, err)))
        return false;
    for (size_t op_index = 0; op_index < plan->op_count; op_index++)
        if (!check_op(check, op_index, err))
            return false;
    /* The golden output came from a whole inference, which on a GPU is a graph with fused kernels. */
    if (memcmp(golden, check->values, plan_get_output(plan)->element_count * sizeof *golden) != 0)
        return fail(err, "the output of a whole inference differs from that of running its operations separately; make "
                         "sure that the beam is off, and if it is, report this as a bug");
    return true;
}

/* Checks every batch against `golden`, the outputs of all batches. `reference` is the CPU engine to compare with, or
 * nullptr; `max_disagreement` receives the largest relative difference from it, or NAN. */
static bool check_all_batches(struct job *job, struct engine *reference, const float *golden, double *max_disagreement,
                              struct error *err)
{
    const size_t buffer_size = plan_get_max_result_elements(&job->plan) * sizeof(float);
    const size_t output_count = plan_get_output(&job->plan)->element_count;
    struct stepwise_check check = {.engine = &job->engine,
                                   .reference = reference,
                                   .values = memory_resize(nullptr, buffer_size),
                                   .expected_values = memory_resize(nullptr, buffer_size)};
    bool ok = true;
    for (int i = 0; ok && i < job->batch_count; i++) {
        progress_bar_update("checking", i, job->batch_count);
        ok = check_batch(&check, i, golden + i * output_count, err) || fail_with_context(err, "batch %d", i);
    }
    progress_bar_clear();
    *max_disagreement = reference ? check.max_disagreement : NAN;
    free(check.expected_values);
    free(check.values);
    return ok;
}

/* Checks every operation's result, and on a GPU compares it with the CPU's. */
static bool check_stepwise(struct job *job, const char *device, const float *golden, double *max_disagreement,
                           struct error *err)
{
    if (text_equals(device, "cpu"))
        return check_all_batches(job, nullptr, golden, max_disagreement, err);
    struct plan reference_plan = {};
    struct engine reference = {};
    bool ok = job_open_reference(job, &reference_plan, &reference, err) &&
              check_all_batches(job, &reference, golden, max_disagreement, err);
    engine_close(&reference);
    plan_free(&reference_plan);
    return ok;
}

/* Runs every batch again, requires the same bits, and measures the mean time of an iteration. It also requires that no
 * clamp changes a value, so that a hardened model's golden output is that of the unhardened one. */
static bool check_repeatable(struct job *job, const float *golden, double *iteration_ms, struct error *err)
{
    const size_t output_count = plan_get_output(&job->plan)->element_count;
    float *output = memory_allocate_zeroed(output_count, sizeof *output);
    int64_t start_ns = clock_get_monotonic_ns();
    bool ok = true;
    for (int i = 0; ok && i < job->batch_count; i++) {
        progress_bar_update("repeating", i, job->batch_count);
        ok = job_infer_batch(job, i, output, err) && job_check_bounds(job, err);
        if (ok && memcmp(golden + i * output_count, output, output_count * sizeof *output) != 0)
            ok = fail(err,
                      "two runs of batch %d gave different outputs, so this device cannot be checked bit for bit; make "
                      "sure that the beam is off",
                      i);
    }
    progress_bar_clear();
    *iteration_ms = (double)(clock_get_monotonic_ns() - start_ns) / 1e6 / job->batch_count;
    free(output);
    return ok;
}

/* Validates `outputs`, those of all batches, and writes the bundle to `path`. Returns its manifest, or nullptr. */
static json_t *validate_and_write(struct job *job, const char *device, const float *outputs, const char *path,
                                  struct error *err)
{
    struct bundle_contents contents = {.source = &job->source,
                                       .engine = &job->engine,
                                       .backend = device,
                                       .inputs = job->input_values,
                                       .outputs = outputs,
                                       .batch_count = job->batch_count,
                                       .input_names = job->inputs.names};
    if (!check_repeatable(job, outputs, &contents.iteration_ms, err) ||
        !check_stepwise(job, device, outputs, &contents.cpu_disagreement, err))
        return nullptr;
    contents.weights_hash = job_get_weights_hash(job);
    return bundle_write(path, &contents, err);
}

json_t *golden_create_bundle(const struct job_options *options, const char *path, struct error *err)
{
    struct job job;
    float *outputs = job_open(&job, options, err) ? job_infer_all(&job, err) : nullptr;
    json_t *manifest = outputs ? validate_and_write(&job, options->device, outputs, path, err) : nullptr;
    free(outputs);
    job_close(&job);
    return manifest;
}
