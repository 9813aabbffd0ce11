#include "dut/workload/job.h"

#include "common/base/memory.h"
#include "common/cli/progress_bar.h"
#include "dut/workload/backend_loader.h"
#include "dut/workload/job_source.h"

#include <assert.h>
#include <math.h>

static constexpr size_t GIB = (size_t)1 << 30;
/* The limit on the inputs that are in memory at one time. */
static constexpr size_t MAX_INPUTS_SIZE = 8 * GIB;

/* Writes the weights to `engine`, rounded to the dtypes of `rounding_plan`. The engine's own plan has the same tensors,
 * and either the same dtypes or fp32. */
static bool load_weights(const struct job *job, const struct plan *rounding_plan, struct engine *engine,
                         struct error *err)
{
    bool ok = true;
    for (tensor_id id = 0; ok && (size_t)id < rounding_plan->tensor_count; id++) {
        const struct tensor *rounded = &rounding_plan->tensors[id];
        const struct tensor *target = &engine->plan->tensors[id];
        if (!tensor_is_loaded(rounded))
            continue;
        void *bytes = model_variant_read_weight(&job->source.variant, &job->source.model, rounding_plan, id);
        if (rounded->type != target->type) {
            assert(target->type == DTYPE_F32);
            float *values = memory_resize(nullptr, tensor_get_byte_size(target));
            dtype_decode_values(values, bytes, rounded->type, rounded->element_count);
            free(bytes);
            bytes = values;
        }
        ok = engine_write_tensor(engine, target, bytes, err);
        free(bytes);
    }
    return ok;
}

/* Returns the number of batches whose inputs are in memory at one time. */
static int get_resident_batch_count(const struct job *job)
{
    return job->streams_inputs ? 1 : job->batch_count;
}

/* Opens the inputs, and allocates `input_values`. `input_plan` is the plan that consumes the inputs: the job's own, or
 * the part of the model that precedes a kernel. */
static bool open_inputs(struct job *job, const struct job_options *options, const struct plan *input_plan,
                        struct error *err)
{
    const int batch_size = plan_get_batch_size(input_plan);
    struct input_options input_options = options->inputs;
    if (!inputs_are_specified(&input_options) && !job->source.manifest)
        input_options.random_count =
            options->default_random_input_count ? options->default_random_input_count : 2 * (int64_t)batch_size;
    if (!inputs_open(&job->inputs, &input_options, &job->source, plan_get_input(input_plan), options->seed, err))
        return false;
    job->batch_count = howmany(job->inputs.count, batch_size);
    size_t size = get_resident_batch_count(job) * plan_get_input(&job->plan)->element_count * sizeof *job->input_values;
    if (size > MAX_INPUTS_SIZE)
        return fail(err, "%d inputs would need %zu GiB of memory, and the limit is %zu GiB; use fewer inputs",
                    job->inputs.count, size / GIB, MAX_INPUTS_SIZE / GIB);
    job->input_values = memory_allocate_zeroed(1, size);
    return true;
}

/* Reads one batch of inputs, rounded to the dtype of the plan's input. */
static bool read_batch(const struct job *job, const struct plan *plan, int batch_index, float *values,
                       struct error *err)
{
    const struct tensor *input = plan_get_input(plan);
    const int batch_size = plan_get_batch_size(plan);
    if (!inputs_read(&job->inputs, batch_index * batch_size, batch_size, values, err))
        return false;
    dtype_round_values(values, input->type, input->element_count);
    return true;
}

/* Runs every batch through `engine`, whose plan is the part of the model before the job's kernel, and stores the
 * outputs as the job's input values. */
static bool run_kernel_prefix(struct job *job, struct engine *engine, struct error *err)
{
    const struct plan *prefix = engine->plan;
    const struct tensor *output = plan_get_output(prefix);
    float *model_input = memory_allocate_zeroed(plan_get_input(prefix)->element_count, sizeof *model_input);
    bool ok = true;
    for (int i = 0; ok && i < job->batch_count; i++) {
        progress_bar_update("computing the kernel's inputs", i, job->batch_count);
        ok = read_batch(job, prefix, i, model_input, err) && engine_write_input(engine, 0, model_input, err) &&
             engine_select_batch(engine, 0, err) && engine_run_ops(engine, 0, prefix->op_count, err) &&
             engine_read_values(engine, output, job->input_values + i * output->element_count, err);
    }
    progress_bar_clear();
    free(model_input);
    return ok;
}

static bool open_engine(struct engine *engine, const struct plan *plan, const char *device, int thread_count,
                        int batch_count, struct error *err)
{
    const struct backend *backend = backend_load(device, err);
    return backend && engine_open(engine, plan, backend, thread_count, batch_count, err);
}

/* A kernel's inputs are the activations that reach it in the whole model. */
static bool compute_kernel_inputs(struct job *job, const struct job_options *options, struct error *err)
{
    const struct model_variant *variant = &job->source.variant;
    struct plan prefix = {};
    struct engine engine = {};
    bool ok = model_build_plan(&job->source.model, plan_get_batch_size(&job->plan), variant->precision, &prefix, err) &&
              kernel_extract_prefix(&prefix, variant->kernel, variant->block_index, err);
    if (ok) {
        plan_allocate_memory(&prefix);
        ok = open_inputs(job, options, &prefix, err) &&
             open_engine(&engine, &prefix, options->device, (int)options->thread_count, 1, err) &&
             load_weights(job, &prefix, &engine, err) && run_kernel_prefix(job, &engine, err);
    }
    engine_close(&engine);
    plan_free(&prefix);
    return ok;
}

/* Opens the inputs and, unless they are streamed, fills `input_values`. */
static bool prepare_inputs(struct job *job, const struct job_options *options, struct error *err)
{
    enum kernel_kind kernel = job->source.variant.kernel;
    if (kernel != KERNEL_NONE && kernel != KERNEL_GEMM && !job->source.has_kernel_only)
        return compute_kernel_inputs(job, options, err);
    if (kernel != KERNEL_NONE && options->inputs.images.count)
        return fail(err, "the %s kernel does not take images; omit them, or use --input or --random-inputs",
                    kernel_names[kernel]);
    if (!open_inputs(job, options, &job->plan, err))
        return false;
    const size_t values_per_batch = plan_get_input(&job->plan)->element_count;
    bool ok = true;
    for (int i = 0; ok && !job->streams_inputs && i < job->batch_count; i++) {
        progress_bar_update("reading inputs", i, job->batch_count);
        ok = read_batch(job, &job->plan, i, job->input_values + i * values_per_batch, err);
    }
    progress_bar_clear();
    return ok;
}

/* Opens `engine` for `plan`, and writes the job's weights and inputs to it. */
static bool load_engine(const struct job *job, const struct plan *plan, struct engine *engine, const char *device,
                        int thread_count, struct error *err)
{
    const int batch_count = get_resident_batch_count(job);
    bool ok =
        open_engine(engine, plan, device, thread_count, batch_count, err) && load_weights(job, &job->plan, engine, err);
    for (int i = 0; ok && i < batch_count; i++)
        ok = engine_write_input(engine, i, job->input_values + i * plan_get_input(plan)->element_count, err);
    return ok;
}

/* Returns the text that a bundle stores to say where its bounds came from. */
static json_t *describe_bounds_source(const struct job_options *options, const struct profile *profile)
{
    if (options->profile_path)
        return json_from_format("%s, a profile of %d inputs", options->profile_path, profile->input_count);
    return json_from_format("its own inputs%s", options->known_range ? " and the published range" : "");
}

/* Derives the clamp bounds from the value ranges in `profile`, and sets them in the job's variant and plan. The range
 * of the MaxiMals paper's clamps is first widened to include `options->known_range`, if there is one. */
static bool set_bounds_from_profile(struct job *job, const struct job_options *options, struct profile *profile,
                                    struct error *err)
{
    struct model_variant *variant = &job->source.variant;
    if (options->known_range) {
        profile->paper_range.low = fmin(profile->paper_range.low, options->known_range[0]);
        profile->paper_range.high = fmax(profile->paper_range.high, options->known_range[1]);
    }
    variant->bounds = profile_derive_bounds(profile, &job->plan, variant->clamp_mode);
    variant->bounds_source = describe_bounds_source(options, profile);
    if (clamps_set_bounds(&job->plan, variant->bounds, err))
        return true;
    return fail_with_context(err, "%s", options->profile_path ? options->profile_path : "the profile of the inputs");
}

/* If the variant clamps but has no bounds yet, derives them from --profile or from a profile of the job's own inputs.
 */
static bool derive_missing_bounds(struct job *job, const struct job_options *options, struct error *err)
{
    if (job->source.variant.clamp_mode == CLAMP_MODE_NONE || job->source.variant.bounds)
        return true;
    struct profile profile = {};
    bool ok = options->profile_path ? profile_read_file(&profile, options->profile_path, job_get_weights_hash(job), err)
                                    : job_measure_profile(job, &profile, err);
    ok = ok && set_bounds_from_profile(job, options, &profile, err);
    profile_free(&profile);
    return ok;
}

bool job_open_source(struct job *job, const struct job_options *options, struct error *err)
{
    return job_source_open(&job->source, options, err);
}

bool job_open(struct job *job, const struct job_options *options, struct error *err)
{
    *job = (struct job){.streams_inputs = options->streams_inputs};
    if (!job_open_source(job, options, err))
        return false;
    if (job->streams_inputs && job->source.variant.kernel != KERNEL_NONE)
        return fail(err, "this command needs a whole model, but --model %s holds a kernel", options->model);
    int batch_size = options->batch_size ? (int)options->batch_size : MAX(job->source.batch_size, 1);
    return model_variant_build_plan(&job->source.variant, &job->source.model, batch_size, &job->plan, err) &&
           prepare_inputs(job, options, err) &&
           load_engine(job, &job->plan, &job->engine, options->device, (int)options->thread_count, err) &&
           derive_missing_bounds(job, options, err) && engine_prepare_inference(&job->engine, err);
}

bool job_open_reference(const struct job *job, struct plan *plan, struct engine *engine, struct error *err)
{
    struct model_variant fp32_variant = job->source.variant; /* A shallow copy, which is not closed. */
    fp32_variant.precision = PRECISION_FP32;
    return model_variant_build_plan(&fp32_variant, &job->source.model, plan_get_batch_size(&job->plan), plan, err) &&
           load_engine(job, plan, engine, "cpu", job->engine.thread_count, err);
}

void job_close(struct job *job)
{
    engine_close(&job->engine);
    plan_free(&job->plan);
    inputs_close(&job->inputs);
    bundle_close(&job->source);
    free(job->input_values);
}

const char *job_get_weights_hash(struct job *job)
{
    return job_source_get_weights_hash(&job->source);
}

bool job_stage_batch(struct job *job, int batch_index, int *engine_batch_index, struct error *err)
{
    assert(batch_index >= 0 && batch_index < job->batch_count);
    if (!job->streams_inputs) {
        *engine_batch_index = batch_index;
        return true;
    }
    *engine_batch_index = 0;
    return read_batch(job, &job->plan, batch_index, job->input_values, err) &&
           engine_write_input(&job->engine, 0, job->input_values, err);
}

bool job_infer_batch(struct job *job, int batch_index, float *output, struct error *err)
{
    const struct tensor *tensor = plan_get_output(&job->plan);
    void *encoded_output = memory_resize(nullptr, tensor_get_byte_size(tensor));
    int engine_batch_index;
    bool ok = job_stage_batch(job, batch_index, &engine_batch_index, err) &&
              engine_run_inference(&job->engine, engine_batch_index, encoded_output, nullptr, nullptr, err);
    if (ok && job->plan.has_output_checksums)
        ok = engine_read_output(&job->engine, encoded_output, err);
    if (ok)
        dtype_decode_values(output, encoded_output, tensor->type, tensor->element_count);
    free(encoded_output);
    return ok;
}

float *job_infer_all(struct job *job, struct error *err)
{
    const size_t values_per_batch = plan_get_output(&job->plan)->element_count;
    float *outputs = memory_allocate_zeroed(job->batch_count, values_per_batch * sizeof *outputs);
    bool ok = true;
    for (int i = 0; ok && i < job->batch_count; i++) {
        progress_bar_update("inferring", i, job->batch_count);
        ok = job_infer_batch(job, i, outputs + i * values_per_batch, err);
    }
    progress_bar_clear();
    if (ok)
        return outputs;
    free(outputs);
    return nullptr;
}

bool job_measure_profile(struct job *job, struct profile *profile, struct error *err)
{
    struct profiler profiler;
    profiler_open(&profiler, &job->engine);
    bool ok = true;
    for (int i = 0; ok && i < job->batch_count; i++) {
        progress_bar_update("profiling", i, job->batch_count);
        int engine_batch_index;
        ok = job_stage_batch(job, i, &engine_batch_index, err) &&
             profiler_measure_batch(&profiler, engine_batch_index, err);
    }
    progress_bar_clear();
    *profile = ok ? profiler_get_profile(&profiler) : (struct profile){};
    profiler_close(&profiler);
    return ok;
}

bool job_check_bounds(struct job *job, struct error *err)
{
    struct clamp_summary summary = clamps_summarize_inference(&job->engine);
    if (summary.clamped_count == 0)
        return true;
    struct profile profile;
    if (job_measure_profile(job, &profile, err)) {
        const struct clamp *clamp = &job->plan.ops[summary.first_op_index].epilogue.clamps[summary.first_site];
        struct site_name site_name = clamps_get_site_name(&job->plan, summary.first_op_index, summary.first_site);
        struct profile_range needed = job->source.variant.clamp_mode == CLAMP_MODE_PAPER
                                          ? profile.paper_range
                                          : profile_find_site_range(&profile, site_name.text);
        error_set(err,
                  "the clamp bounds %g to %g are too tight at '%s': without any fault, these inputs need %g to %g; "
                  "widen --bounds, or create the --profile from more images, including these",
                  clamp->low, clamp->high, site_name.text, needed.low, needed.high);
    }
    profile_free(&profile);
    return false;
}
