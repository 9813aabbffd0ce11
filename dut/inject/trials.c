/* The operations before a fault are the same as in a fault-free inference, so they need not run for each trial. The
 * trials run in order of input and then of operation. The runner keeps a snapshot of the fault-free activations, moves
 * it forward to each trial's operation, and resumes the inference from there. */
#include "dut/inject/trials.h"

#include "common/base/memory.h"
#include "common/cli/progress_bar.h"
#include "dut/workload/compare.h"

#include <assert.h>
#include <string.h>

static constexpr int NO_INPUT = -1;

struct trial_runner {
    struct job *job;
    struct trials *trials;
    int input_index; /* to which the golden logits and the snapshot belong, or NO_INPUT */
    float *golden_logits;
    float *faulty_logits;
    void *encoded_logits; /* the faulty logits in the plan's dtype */
    void *snapshot;       /* the fault-free activations just before operation `snapshot_op_index` */
    size_t snapshot_op_index;
};

/* A snapshot excludes the diagnostics at the start of the arena, because their clamp counters must never decrease. */
static size_t get_snapshot_size(const struct plan *plan)
{
    return plan->activations_size - plan->diagnostics_size;
}

static bool save_snapshot(struct trial_runner *runner, struct error *err)
{
    struct engine *engine = &runner->job->engine;
    return engine_read_arena(engine, ARENA_ACTIVATIONS, engine->plan->diagnostics_size, runner->snapshot,
                             get_snapshot_size(engine->plan), err);
}

static bool restore_snapshot(struct trial_runner *runner, struct error *err)
{
    struct engine *engine = &runner->job->engine;
    return engine_write_arena(engine, ARENA_ACTIVATIONS, engine->plan->diagnostics_size, runner->snapshot,
                              get_snapshot_size(engine->plan), err);
}

/* Computes the input's golden logits, and leaves the engine just before its first operation on that input. */
static bool begin_input(struct trial_runner *runner, int input_index, struct error *err)
{
    struct job *job = runner->job;
    runner->input_index = input_index;
    runner->snapshot_op_index = 0;
    if (!job_infer_batch(job, input_index, runner->golden_logits, err) || !job_check_bounds(job, err))
        return false;
    if (compare_find_top1(runner->golden_logits, runner->trials->class_count) < 0)
        return fail(err, "the output for input %d contains NaN without any fault; check the weights and that input",
                    input_index);
    int engine_batch_index;
    return job_stage_batch(job, input_index, &engine_batch_index, err) &&
           engine_select_batch(&job->engine, engine_batch_index, err);
}

/* Leaves the engine and the snapshot in the fault-free state just before the trial's operation. */
static bool seek_to_fault(struct trial_runner *runner, const struct trial *trial, struct error *err)
{
    const bool is_new_input = trial->input_index != runner->input_index;
    if (is_new_input ? !begin_input(runner, trial->input_index, err) : !restore_snapshot(runner, err))
        return false;
    const size_t start_op_index = runner->snapshot_op_index;
    const size_t fault_op_index = trial->fault.op_index;
    assert(start_op_index <= fault_op_index);
    if (!is_new_input && start_op_index == fault_op_index)
        return true;
    runner->snapshot_op_index = fault_op_index;
    return engine_run_ops(&runner->job->engine, start_op_index, fault_op_index, err) && save_snapshot(runner, err);
}

/* Runs the fault's operation and all later ones, sets `faulty_logits`, and restores a weight that the fault changed. */
static bool finish_with_fault(struct trial_runner *runner, const struct fault *fault, struct error *err)
{
    struct engine *engine = &runner->job->engine;
    uint32_t original_bits = 0;
    if (!fault_run_op(engine, fault, &original_bits, err) ||
        !engine_run_ops(engine, fault->op_index + 1, engine->plan->op_count, err) ||
        !engine_finish_inference(engine, runner->encoded_logits, err))
        return false;
    dtype_decode_values(runner->faulty_logits, runner->encoded_logits, plan_get_output(engine->plan)->type,
                        runner->trials->class_count);
    return fault->target != FAULT_IN_WEIGHTS || fault_undo(engine, fault, original_bits, err);
}

static enum trial_outcome classify_outcome(const float *faulty_logits, const float *golden_logits, int class_count)
{
    if (memcmp(faulty_logits, golden_logits, class_count * sizeof(float)) == 0)
        return TRIAL_OUTCOME_MASKED;
    if (compare_find_top1(faulty_logits, class_count) == compare_find_top1(golden_logits, class_count))
        return TRIAL_OUTCOME_TOLERABLE;
    return TRIAL_OUTCOME_CRITICAL;
}

static bool run_trial(struct trial_runner *runner, size_t trial_index, struct error *err)
{
    struct trials *trials = runner->trials;
    struct trial *trial = &trials->items[trial_index];
    if (!seek_to_fault(runner, trial, err) || !finish_with_fault(runner, &trial->fault, err))
        return false;
    trial->clamped_count = clamps_summarize_inference(&runner->job->engine).clamped_count;
    trial->outcome = classify_outcome(runner->faulty_logits, runner->golden_logits, trials->class_count);
    if (trials->logits)
        memcpy(trials->logits + trial_index * trials->class_count, runner->faulty_logits,
               trials->class_count * sizeof(float));
    return true;
}

/* Compares two indices into the array of trials `context`. */
static int compare_by_input_and_op(const void *a, const void *b, void *context)
{
    const struct trial *items = context;
    const struct trial *left = &items[*(const size_t *)a];
    const struct trial *right = &items[*(const size_t *)b];
    if (left->input_index != right->input_index)
        return COMPARE(left->input_index, right->input_index);
    return COMPARE(left->fault.op_index, right->fault.op_index);
}

static bool run_all_trials(struct trials *trials, struct job *job, struct error *err)
{
    size_t *run_order = memory_allocate_zeroed(trials->count, sizeof *run_order);
    for (size_t i = 0; i < trials->count; i++)
        run_order[i] = i;
    qsort_r(run_order, trials->count, sizeof *run_order, compare_by_input_and_op, trials->items);

    struct trial_runner runner = {
        .job = job,
        .trials = trials,
        .input_index = NO_INPUT,
        .golden_logits = memory_allocate_zeroed(trials->class_count, sizeof(float)),
        .faulty_logits = memory_allocate_zeroed(trials->class_count, sizeof(float)),
        .encoded_logits = memory_allocate_zeroed(trials->class_count, sizeof(float)),
        .snapshot = memory_resize(nullptr, job->plan.activations_size),
    };
    bool ok = true;
    for (size_t i = 0; ok && i < trials->count; i++) {
        progress_bar_update(trials->hardening_name.text, (double)i, (double)trials->count);
        ok = run_trial(&runner, run_order[i], err);
    }
    progress_bar_clear();
    free(runner.snapshot);
    free(runner.encoded_logits);
    free(runner.faulty_logits);
    free(runner.golden_logits);
    free(run_order);
    return ok;
}

/* Fills in each trial, apart from its results. */
static void generate_trials(struct trials *trials, const struct job *job, const struct fault_sampler *sampler,
                            uint64_t seed)
{
    const struct plan *plan = &job->plan;
    for (size_t i = 0; i < trials->count; i++) {
        struct trial *trial = &trials->items[i];
        struct fault *fault = &trial->fault;
        *fault = fault_sampler_generate_fault(sampler, seed, i, job->inputs.count, &trial->input_index);
        const struct op *op = &plan->ops[fault->op_index];
        if (fault->count == 1)
            rewiring_redirect_to_copy(&job->source.variant.rewiring, plan, op, &fault->tensor, &fault->index);
        trial->block_index = op->block_index;
        trial->module_name = string_pool_intern(&trials->names, plan_get_op_module(plan, fault->op_index));
        trial->tensor_name = string_pool_intern(&trials->names, plan->tensors[fault->tensor].name);
    }
}

bool trials_run(struct trials *trials, struct job *job, const struct trial_options *options, struct error *err)
{
    assert(plan_get_batch_size(&job->plan) == 1);
    *trials = (struct trials){
        .hardening_name = model_variant_get_hardening_name(&job->source.variant),
        .items = memory_allocate_zeroed(options->count, sizeof *trials->items),
        .count = options->count,
        .class_count = tensor_get_dim(plan_get_output(&job->plan), -1),
    };
    if (options->keeps_logits)
        trials->logits = memory_allocate_zeroed(trials->count, trials->class_count * sizeof(float));

    struct fault_sampler sampler;
    const bool is_open = fault_sampler_open(&sampler, &job->plan, options->filter, err);
    if (is_open)
        generate_trials(trials, job, &sampler, options->seed);
    fault_sampler_close(&sampler);
    return is_open && run_all_trials(trials, job, err);
}

void trials_close(struct trials *trials)
{
    free(trials->items);
    free(trials->logits);
    string_pool_close(&trials->names);
}
