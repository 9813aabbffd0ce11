#include "dut/workload/workload.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "dut/workload/backend_loader.h"
#include "dut/workload/compare.h"

#include <xxhash.h>

/* This many consecutive SDCs, or false alarms, that no scrub explains are a persistent error. */
static constexpr int MAX_STREAK_LENGTH = 3;

static void on_engine_progress(void *context, size_t completed_op_count)
{
    struct workload *workload = context;
    iteration_timer_step(workload->timer, plan_get_op_name(&workload->plan, completed_op_count));
}

/* Restoring many chunks takes long, and must not look like a hang. */
static void on_chunk_restored(void *context)
{
    struct iteration_timer *timer = context;
    if (timer->progress.start_ns)
        iteration_timer_step(timer, "(restoring)");
}

/* Sends a `repair` record with what a scrub has restored. `trigger` is the reason for that scrub. */
static void report_repair(struct workload *workload, enum repair_trigger trigger, const struct scrub_findings *findings)
{
    const struct record record = {.type = RECORD_REPAIR,
                                  .repair = {.trigger = trigger,
                                             .iteration = workload->timer->progress.iteration_count,
                                             .word_count = findings->word_count,
                                             .flips = findings->flips}};
    client_send_record(workload->client, record, nullptr, 0);
}

/* Scrubs all memories, appends what it finds to `flips`, and reports that if there is anything or if `always_reports`.
 * An inference that was launched in advance has used the same corrupted memory, so it is discarded, and adds no
 * exposure. */
static bool scrub_all_memories(struct workload *workload, enum repair_trigger trigger, json_t *flips,
                               bool always_reports, struct error *err)
{
    struct scrub_findings findings = {.flips = flips};
    bool ok = engine_drain_pipeline(&workload->engine, on_engine_progress, workload, err);
    for (int memory = 0; ok && memory < SCRUB_MEMORY_COUNT; memory++)
        ok = scrub_check(&workload->scrubber, memory, &findings, err);
    if (findings.word_count || always_reports)
        report_repair(workload, trigger, &findings);
    workload->scrub_due_ns = clock_get_monotonic_ns() + workload->scrub_period_ns;
    return ok;
}

bool workload_scrub(struct workload *workload, enum repair_trigger trigger, struct error *err)
{
    json_auto_t *flips = json_array();
    return scrub_all_memories(workload, trigger, flips, false, err);
}

/* The golden outputs are in host memory, so this does not disturb the device. */
static bool scrub_golden_outputs(struct workload *workload, struct error *err)
{
    json_auto_t *flips = json_array();
    struct scrub_findings findings = {.flips = flips};
    bool ok = scrub_check(&workload->scrubber, SCRUB_GOLDEN, &findings, err);
    if (findings.word_count)
        report_repair(workload, REPAIR_TRIGGER_GOLDEN, &findings);
    return ok;
}

/* Sends the setup: everything in which two runs must agree to be pooled. */
static void report_ready(struct workload *workload, const struct workload_options *options)
{
    static const char *const manifest_keys[] = {
        "model",   "seeded_weights", "weights_hash", "inputs_hash", "precision",      "hardening", "batch",
        "backend", "device",         "libraries",    "kernel",      "hardening_hash", "guarded"};
    json_auto_t *setup = JSON_OBJECT({"scrub_period_s", json_real(options->scrub_period_s)},
                                     {"ecc", json_from_text(workload->engine.identity.ecc)});
    for (size_t i = 0; i < COUNT_OF(manifest_keys); i++) {
        json_t *value = json_object_get(workload->bundle.manifest, manifest_keys[i]);
        if (value)
            json_object_set(setup, manifest_keys[i], value);
    }
    enum fault_injection fault_injection =
        options->fault_schedule_path ? FAULT_INJECTION_ENABLED : FAULT_INJECTION_DISABLED;
    const struct record record = {.type = RECORD_READY, .ready = {.setup = setup, .fault_injection = fault_injection}};
    client_send_record(workload->client, record, nullptr, 0);
}

static bool load_bundle(struct workload *workload, const struct workload_options *options, struct error *err)
{
    struct bundle *bundle = &workload->bundle;
    struct engine *engine = &workload->engine;
    if (!bundle_open(bundle, options->bundle_path, err) ||
        !model_variant_build_plan(&bundle->variant, &bundle->model, bundle->batch_size, &workload->plan, err))
        return false;
    const struct backend *backend = backend_load(bundle->backend, err);
    return backend &&
           engine_open(engine, &workload->plan, backend, (int)options->thread_count, bundle->batch_count, err) &&
           bundle_check_engine(bundle, engine, err) && scrub_open(&workload->scrubber, engine, bundle, err) &&
           engine_prepare_inference(engine, err);
}

bool workload_open(struct workload *workload, struct client *client, struct iteration_timer *timer,
                   const struct workload_options *options, struct error *err)
{
    *workload = (struct workload){
        .client = client, .timer = timer, .scrub_period_ns = (int64_t)(options->scrub_period_s * 1e9)};
    if (!load_bundle(workload, options, err))
        return false;
    if (options->fault_schedule_path &&
        !fault_schedule_open(&workload->fault_schedule, options->fault_schedule_path, err))
        return false;
    workload->batch_index = (int)(options->first_batch % workload->bundle.batch_count);
    workload->scrubber.on_restored = on_chunk_restored;
    workload->scrubber.context = timer;
    report_ready(workload, options);

    /* A later scrub makes no step while it runs, so the hang timeout must allow for the duration of this one. */
    int64_t scrub_start_ns = clock_get_monotonic_ns();
    bool ok = workload_scrub(workload, REPAIR_TRIGGER_START, err) &&
              output_checker_open(&workload->checker, &workload->scrubber, err);
    timer->progress.max_step_interval_ns = clock_get_monotonic_ns() - scrub_start_ns;
    return ok;
}

void workload_close(struct workload *workload)
{
    fault_schedule_close(&workload->fault_schedule);
    output_checker_close(&workload->checker);
    scrub_close(&workload->scrubber);
    engine_close(&workload->engine);
    plan_free(&workload->plan);
    bundle_close(&workload->bundle);
    json_decref(workload->streak.last_flips);
}

static int get_next_batch_index(const struct workload *workload)
{
    return (workload->batch_index + 1) % workload->bundle.batch_count;
}

/* Runs the current batch. `is_scrub_due` is true if a periodic scrub follows this iteration. */
static bool run_inference(struct workload *workload, bool is_scrub_due, struct error *err)
{
    if (workload->fault_schedule.schedule_file)
        return fault_schedule_run_inference(&workload->fault_schedule, &workload->checker, workload->timer,
                                            workload->batch_index, err);
    /* A GPU runs the next batch while this one is checked, unless that inference is likely to be discarded. */
    bool is_error_likely = !workload->has_matched_golden || workload->streak.length || workload->false_alarm_count;
    bool should_pipeline = !is_error_likely && !is_scrub_due && !workload->is_stopping;
    int next_batch_index = should_pipeline ? get_next_batch_index(workload) : ENGINE_NO_BATCH;
    return engine_run_pipelined(&workload->engine, workload->batch_index, next_batch_index, workload->checker.output,
                                on_engine_progress, workload, err);
}

/* Moves the start of a kernel's iteration forward, so that its busy time is only the device's compute time. Copying and
 * checking can take as long as a short kernel does, and do not expose it.
 *
 * With pipelining, the device may have computed for longer than this iteration has lasted on the host. The remainder is
 * then carried over to the next iteration. */
static void limit_busy_time_to_compute_time(struct workload *workload)
{
    struct iteration_timer *timer = workload->timer;
    const int64_t now_ns = clock_get_monotonic_ns();
    const int64_t compute_ns = MAX(workload->engine.compute_ns, 0);
    const int64_t available_ns = workload->uncredited_ns + compute_ns;
    const int64_t credited_ns = MIN(available_ns, now_ns - timer->iteration_start_ns);
    workload->uncredited_ns = MIN(available_ns - credited_ns, compute_ns);
    timer->iteration_start_ns = now_ns - credited_ns;
}

/* Counts the iteration and its time. `may_be_repeat` is true if its wrong output may come from an earlier upset, in
 * which case its time is not exposure unless a correct iteration follows. */
static void end_iteration(struct workload *workload, bool may_be_repeat)
{
    struct iteration_timer *timer = workload->timer;
    const int64_t start_ns = timer->iteration_start_ns;
    if (workload->plan.has_output_checksums)
        limit_busy_time_to_compute_time(workload);
    iteration_timer_end(timer, may_be_repeat);
    workload->checked_ns += timer->progress.last_iteration_end_ns - start_ns;
}

/* Returns a new object that says what the clamps changed in the last inference. It is empty if the plan has no clamps.
 */
static json_t *format_clamp_details(const struct workload *workload)
{
    struct clamp_summary summary = clamps_summarize_inference(&workload->engine);
    json_t *details = json_object();
    if (workload->plan.counter_count)
        json_object_set_new(details, "clamps", json_integer(summary.clamped_count));
    if (summary.clamped_count) {
        struct site_name site = clamps_get_site_name(&workload->plan, summary.first_op_index, summary.first_site);
        json_object_set_new(details, "clamped_at", json_from_text(site.text));
    }
    return details;
}

/* Sends the SDC record. Its payload is all logits in fp32 or, for a kernel's large output, a list of the wrong values.
 * Returns true if the output has a NaN. */
static bool report_sdc(struct workload *workload)
{
    const struct tensor *tensor = plan_get_output(&workload->plan);
    const char *output = workload->checker.output;
    const bool lists_wrong_values = workload->plan.has_output_checksums;
    size_t payload_size = lists_wrong_values ? COMPARE_MAX_LISTED_VALUES * sizeof(struct wrong_value)
                                             : tensor->element_count * sizeof(float);
    void *payload = memory_allocate_zeroed(1, payload_size);

    const char *golden = output_checker_get_golden(&workload->checker, workload->batch_index);
    const int first_input_index = workload->batch_index * workload->bundle.batch_size;
    struct output_difference difference =
        compare_outputs(&workload->plan, output, golden, first_input_index, lists_wrong_values ? payload : nullptr);
    if (lists_wrong_values)
        payload_size = difference.listed_count * sizeof(struct wrong_value);
    else
        dtype_decode_values(payload, output, tensor->type, tensor->element_count);

    json_auto_t *details = difference.details;
    json_object_update_new(details, format_clamp_details(workload));
    json_object_set_new(details, "batch", json_integer(workload->batch_index));
    const struct record record = {.type = RECORD_SDC,
                                  .sdc = {.iteration = workload->timer->progress.iteration_count + 1,
                                          .severity = difference.severity,
                                          .details = details}};
    client_send_record(workload->client, record, payload, payload_size);
    free(payload);
    return difference.has_nan;
}

/* Adds the latest SDC to the streak, and returns true if the error is persistent. `flips` is what the scrub after it
 * found.
 *
 * Flips that differ from the previous ones are a new upset, and start a new streak. Otherwise the error is persistent
 * if the same wrong output has occurred twice, or after MAX_STREAK_LENGTH wrong outputs. Outputs with NaN are never
 * treated as the same, because unrelated upsets also give identical all-NaN outputs. */
static bool extend_streak(struct workload *workload, json_t *flips, bool has_nan)
{
    struct workload_streak *streak = &workload->streak;
    bool has_new_flips = json_array_size(flips) > 0 && !json_equal(flips, streak->last_flips);
    if (streak->length == 0 || has_new_flips) {
        streak->length = 0;
        streak->first_iteration = workload->timer->progress.iteration_count;
    }
    uint64_t output_hash =
        XXH3_64bits(workload->checker.output, tensor_get_byte_size(plan_get_output(&workload->plan)));
    bool is_same_output = streak->length > 0 && !has_nan && output_hash == streak->last_output_hash;
    streak->length++;
    streak->last_output_hash = output_hash;
    json_decref(streak->last_flips);
    streak->last_flips = json_incref(flips);
    return is_same_output || streak->length == MAX_STREAK_LENGTH;
}

/* Reports that the output is still wrong after scrubbing, sets `err`, and returns false. */
static bool fail_with_persistent_error(struct workload *workload, struct error *err)
{
    const struct record record = {.type = RECORD_PERSISTENT_ERROR,
                                  .persistent_error = {.has_matched_golden = workload->has_matched_golden,
                                                       .first_iteration = workload->streak.first_iteration,
                                                       .batch_index = workload->batch_index}};
    client_send_record(workload->client, record, nullptr, 0);
    if (workload->has_matched_golden)
        return fail(
            err, "the output is still wrong after the weights and inputs were restored, so the workload must restart");
    return fail(err,
                "no iteration has produced the golden output of the bundle %s: either the device is damaged, or the "
                "bundle must be made again on it with `beamrig-dut golden`",
                workload->bundle.model.weights.path);
}

/* The SDC is reported before the device is used again, because the same upset may have disabled it. The batch index is
 * not advanced, so that the next iteration shows whether the scrub has removed the error. */
static bool handle_sdc(struct workload *workload, struct error *err)
{
    bool has_nan = report_sdc(workload);
    end_iteration(workload, workload->streak.length > 0 || !workload->has_matched_golden);
    workload->sdc_count++;

    json_auto_t *flips = json_array();
    if (!scrub_all_memories(workload, REPAIR_TRIGGER_SDC, flips, false, err))
        return false;
    if (extend_streak(workload, flips, has_nan))
        return fail_with_persistent_error(workload, err);
    return true;
}

/* After a correct output, scrubs if anything still indicated an upset: a wrong checksum of that output, a clamp
 * that changed a value, or a changed guarded weight. */
static bool handle_alarms(struct workload *workload, bool had_wrong_checksum, struct error *err)
{
    const bool has_clamped = clamps_summarize_inference(&workload->engine).clamped_count > 0;
    enum repair_trigger trigger;
    if (had_wrong_checksum) {
        trigger = REPAIR_TRIGGER_CHECKER;
    } else if (has_clamped) {
        trigger = REPAIR_TRIGGER_CLAMP;
    } else if (!output_checker_is_guard_intact(&workload->checker)) {
        trigger = REPAIR_TRIGGER_GUARD;
    } else {
        workload->false_alarm_count = 0;
        return true;
    }
    workload->false_alarm_count++;

    json_auto_t *flips = json_array();
    if (has_clamped)
        json_array_append_new(flips, format_clamp_details(workload));
    const size_t size_before_scrub = json_array_size(flips);
    /* A transient upset leaves nothing to restore, but is still an event. Its repeats are not. */
    const bool always_reports = trigger != REPAIR_TRIGGER_GUARD && workload->false_alarm_count == 1;
    if (!scrub_all_memories(workload, trigger, flips, always_reports, err) ||
        !output_checker_refresh(&workload->checker, err))
        return false;
    if (json_array_size(flips) > size_before_scrub)
        workload->false_alarm_count = 0; /* The scrub has found the cause. */
    if (workload->false_alarm_count >= MAX_STREAK_LENGTH)
        return fail(err,
                    "the device's checks keep failing although its outputs are correct, so the workload must restart");
    return true;
}

bool workload_run_iteration(struct workload *workload, struct error *err)
{
    struct output_checker *checker = &workload->checker;
    iteration_timer_begin(workload->timer);
    const bool is_scrub_due = workload->timer->iteration_start_ns >= workload->scrub_due_ns;
    if (!run_inference(workload, is_scrub_due, err))
        return false;
    const bool has_failed_fast_check = !output_checker_passes_fast_check(checker, workload->batch_index);
    if (has_failed_fast_check) {
        /* The golden outputs are in the beam too, so they are restored before a mismatch counts as an SDC. */
        if (!output_checker_fetch_output(checker, err) || !scrub_golden_outputs(workload, err))
            return false;
        if (!output_checker_matches_golden(checker, workload->batch_index))
            return handle_sdc(workload, err);
    }

    end_iteration(workload, false);
    workload->has_matched_golden = true;
    workload->streak.length = 0;
    workload->batch_index = get_next_batch_index(workload);
    if (!handle_alarms(workload, has_failed_fast_check && workload->plan.has_output_checksums, err))
        return false;
    return !is_scrub_due || workload_scrub(workload, REPAIR_TRIGGER_PERIODIC, err);
}
