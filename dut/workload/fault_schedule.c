#include "dut/workload/fault_schedule.h"

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/protocol/field_reader.h"
#include "dut/engine/fault.h"
#include "dut/workload/compare.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char *const kind_spellings[] = {[SCHEDULED_FAULT_ACTIVATION] = "activation",
                                             [SCHEDULED_FAULT_WEIGHT] = "weight",
                                             [SCHEDULED_FAULT_CRASH] = "crash",
                                             [SCHEDULED_FAULT_HANG] = "hang"};

/* Parses the next line of the schedule into `next_fault`. At the end of the file, its time becomes INT64_MAX. */
static void read_next_fault(struct fault_schedule *schedule)
{
    char time_text[24], kind_text[16], position_text[32], bit_text[4];
    if (fscanf(schedule->schedule_file, "%23s %15s %31s %3s", time_text, kind_text, position_text, bit_text) != 4) {
        schedule->next_fault.time_ns = INT64_MAX;
        return;
    }
    double position = strtod(position_text, nullptr);
    schedule->next_fault = (struct scheduled_fault){
        .time_ns = strtoll(time_text, nullptr, 10),
        .kind = spelling_find_index(kind_text, kind_spellings, COUNT_OF(kind_spellings), SCHEDULED_FAULT_ACTIVATION),
        .position = MIN(MAX(position, 0), 1),
        .bit_index = (int)(strtol(bit_text, nullptr, 10) & 31)};
}

bool fault_schedule_open(struct fault_schedule *schedule, const char *path, struct error *err)
{
    *schedule = (struct fault_schedule){.schedule_file = fopen(path, "re")};
    if (!schedule->schedule_file)
        return fail_errno(err, "cannot open --strikes %s", path);
    char *truth_path = text_format("%s.truth", path);
    schedule->truth_file = fopen(truth_path, "ae");
    bool ok = schedule->truth_file || fail_errno(err, "cannot open the ground-truth file %s", truth_path);
    free(truth_path);
    read_next_fault(schedule);
    return ok;
}

void fault_schedule_close(struct fault_schedule *schedule)
{
    if (schedule->schedule_file)
        fclose(schedule->schedule_file);
    if (schedule->truth_file)
        fclose(schedule->truth_file);
}

/* Appends an event of the current iteration to the ground truth. */
static void record_truth(struct fault_schedule *schedule, const struct progress *progress, const char *event)
{
    fprintf(schedule->truth_file, "%s %lld %d %lld\n", event, (long long)clock_get_monotonic_ns(), getpid(),
            (long long)progress->iteration_count + 1);
    fflush(schedule->truth_file);
}

/* Maps a position from 0 to 1 to an index below `count`. */
static size_t scale_position(double position, size_t count)
{
    return MIN((size_t)(position * (double)count), count - 1);
}

static size_t get_loaded_element_count(const struct tensor *tensor)
{
    return tensor_is_loaded(tensor) ? tensor->element_count : 0;
}

/* Sets the fault's tensor and index to the element at `position` among the elements of all weights. */
static void locate_weight(struct fault *fault, const struct plan *plan, double position)
{
    size_t total_count = 0;
    for (size_t i = 0; i < plan->tensor_count; i++)
        total_count += get_loaded_element_count(&plan->tensors[i]);
    fault->index = scale_position(position, total_count);
    fault->tensor = 0;
    while (fault->index >= get_loaded_element_count(&plan->tensors[fault->tensor])) {
        fault->index -= get_loaded_element_count(&plan->tensors[fault->tensor]);
        fault->tensor++;
    }
}

/* Flips the scheduled bit in a weight, or in the result of operation `op_index`, which has just run. */
static bool inject_bit_flip(struct engine *engine, size_t op_index, const struct scheduled_fault *scheduled,
                            struct error *err)
{
    const struct plan *plan = engine->plan;
    struct fault fault = {.op_index = op_index, .count = 1};
    if (scheduled->kind == SCHEDULED_FAULT_WEIGHT) {
        fault.target = FAULT_IN_WEIGHTS;
        locate_weight(&fault, plan, scheduled->position);
    } else {
        fault.target = FAULT_IN_ACTIVATIONS;
        fault.tensor = plan->ops[op_index].output;
        fault.index = scale_position(scheduled->position, plan_get_result(plan, op_index)->element_count);
    }
    size_t element_bit_count = CHAR_BIT * dtype_get_size(plan->tensors[fault.tensor].type);
    fault.bit_mask = 1U << (scheduled->bit_index % element_bit_count);
    return fault_apply(engine, &fault, nullptr, err);
}

/* Records the scheduled crash or hang in the ground truth, and then raises SIGSEGV or sleeps forever. */
[[noreturn]] static void crash_or_hang(struct fault_schedule *schedule, const struct progress *progress)
{
    enum scheduled_fault_kind kind = schedule->next_fault.kind;
    record_truth(schedule, progress, kind_spellings[kind]);
    if (kind == SCHEDULED_FAULT_CRASH) {
        prctl(PR_SET_DUMPABLE, 0); /* A simulated crash needs no core file. */
        signal(SIGSEGV, SIG_DFL);
        volatile char *inaccessible = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        *inaccessible = 1;
    }
    while (true)
        pause();
}

/* The state of fault_schedule_run_inference. */
struct faulty_inference {
    struct engine *engine;
    const struct progress *progress;
    int64_t exposure_start_ns;
    bool has_bit_flip;
};

/* Injects every fault that is due, after the main computation of an operation.
 *
 * A fault is skipped if the accounting counts no exposure at its time. So a bit flip must fall within an iteration, and
 * a crash or a hang after the end of the first one. */
static bool inject_due_faults(struct fault_schedule *schedule, struct faulty_inference *inference, size_t op_index,
                              struct error *err)
{
    const struct progress *progress = inference->progress;
    const struct scheduled_fault *fault = &schedule->next_fault;
    for (; fault->time_ns <= progress->last_step_ns; read_next_fault(schedule)) {
        if (fault->kind == SCHEDULED_FAULT_CRASH || fault->kind == SCHEDULED_FAULT_HANG) {
            if (progress->iteration_count > 0 && fault->time_ns > progress->first_iteration_end_ns)
                crash_or_hang(schedule, progress);
        } else if (fault->time_ns >= inference->exposure_start_ns) {
            inference->has_bit_flip = true;
            if (!inject_bit_flip(inference->engine, op_index, fault, err))
                return false;
        }
    }
    return true;
}

static void record_wrong_output(struct fault_schedule *schedule, const struct output_checker *checker,
                                const struct progress *progress, int batch_index)
{
    struct output_difference difference = compare_outputs(checker->scrubber->engine->plan, checker->output,
                                                          output_checker_get_golden(checker, batch_index), 0, nullptr);
    record_truth(schedule, progress, difference.severity == SDC_SEVERITY_CRITICAL ? "critical" : "tolerable");
    json_decref(difference.details);
}

bool fault_schedule_run_inference(struct fault_schedule *schedule, struct output_checker *checker,
                                  struct iteration_timer *timer, int batch_index, struct error *err)
{
    struct engine *engine = checker->scrubber->engine;
    const struct plan *plan = engine->plan;
    if (!engine_select_batch(engine, batch_index, err))
        return false;
    /* A kernel's exposure excludes the copying of its input. */
    struct faulty_inference inference = {.engine = engine,
                                         .progress = &timer->progress,
                                         .exposure_start_ns = plan->has_output_checksums ? clock_get_monotonic_ns()
                                                                                         : timer->iteration_start_ns};
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        /* Faults are injected before the epilogue, so that its clamps see them. */
        const struct op computation = op_strip_epilogue(&plan->ops[op_index]);
        const struct op epilogue = op_extract_epilogue(&plan->ops[op_index]);
        if (!engine_run_op(engine, &computation, err))
            return false;
        iteration_timer_step(timer, plan_get_op_name(plan, op_index + 1));
        if (!inject_due_faults(schedule, &inference, op_index, err) || !engine_run_op(engine, &epilogue, err))
            return false;
    }
    engine->compute_ns = timer->progress.last_step_ns - inference.exposure_start_ns;
    if (!engine_finish_inference(engine, checker->output, err) || !output_checker_fetch_output(checker, err))
        return false;

    if (inference.has_bit_flip)
        record_truth(schedule, &timer->progress, "struck");
    if (!output_checker_matches_golden(checker, batch_index))
        record_wrong_output(schedule, checker, &timer->progress, batch_index);
    return true;
}
