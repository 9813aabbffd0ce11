/* `beamrig-dut bench`: measures a model's inference time and, optionally, the overhead of its hardening. */
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/statistics/interval.h"
#include "common/statistics/median.h"
#include "dut/commands/commands.h"
#include "dut/workload/job.h"

#include <assert.h>

static constexpr size_t MAX_ITERATIONS = 100000;
static constexpr size_t MIN_ITERATIONS = 3;
static constexpr size_t MIN_PAIRED_ITERATIONS = 6; /* the fewest whose range is a 95% interval for the median */
static constexpr double SLOW_INFERENCE_MS = 2000;  /* a slower model needs only one iteration */

/* The indices of the jobs of a benchmark. */
static constexpr size_t MEASURED_JOB = 0;
static constexpr size_t BASELINE_JOB = 1; /* the unhardened model, with --beside-plain */

struct benchmark {
    struct job jobs[2];
    size_t job_count;
    /* Two jobs alternate after every operation instead of every inference. A CPU needs this, because its speed drifts
     * by more during one inference than a hardening costs. */
    bool interleaves_ops;
    void *output;

    /* These have an item for each iteration. */
    double *times_ms;
    double *compute_times_ms; /* the part that the engine spent in operations */
    double *time_ratios;      /* the measured job's time over the baseline's */
    size_t iteration_count;
};

struct benchmark_result {
    double median_ms, min_ms, max_ms;
    bool has_compute_time; /* only for a kernel, whose output check takes a significant part of the time */
    double compute_ms;
    bool has_overhead;
    double overhead; /* relative to the baseline; 0.01 is 1% slower */
    struct interval overhead_interval;
};

/* Runs one operation of an inference. The first also selects the batch, and the last also fetches the output. */
static bool run_single_op(struct job *job, int batch_index, size_t op_index, void *output, struct error *err)
{
    struct engine *engine = &job->engine;
    if (op_index == 0 && !engine_select_batch(engine, batch_index, err))
        return false;
    if (!engine_run_op(engine, &job->plan.ops[op_index], err))
        return false;
    return op_index + 1 < job->plan.op_count || engine_finish_inference(engine, output, err);
}

/* Runs a whole inference or, if operations are interleaved, operation `step`. Adds its duration to `time_ms`. */
static bool time_step(const struct benchmark *benchmark, struct job *job, size_t iteration, size_t step,
                      double *time_ms, struct error *err)
{
    const int batch_index = (int)(iteration % job->batch_count);
    const int64_t start_ns = clock_get_monotonic_ns();
    const bool ok = benchmark->interleaves_ops
                        ? run_single_op(job, batch_index, step, benchmark->output, err)
                        : engine_run_inference(&job->engine, batch_index, benchmark->output, nullptr, nullptr, err);
    *time_ms += (double)(clock_get_monotonic_ns() - start_ns) / MILLISECOND_NS;
    return ok;
}

/* Runs one inference of each job, and sets `times_ms` by job index. The order of the jobs alternates, so that neither
 * always benefits from the other's warm caches. */
static bool time_iteration(struct benchmark *benchmark, size_t iteration, double times_ms[2], struct error *err)
{
    const size_t step_count = benchmark->interleaves_ops ? benchmark->jobs[MEASURED_JOB].plan.op_count : 1;
    times_ms[MEASURED_JOB] = times_ms[BASELINE_JOB] = 0;
    for (size_t step = 0; step < step_count; step++) {
        for (size_t i = 0; i < benchmark->job_count; i++) {
            const size_t job_index = (iteration + step + i) % benchmark->job_count;
            if (!time_step(benchmark, &benchmark->jobs[job_index], iteration, step, &times_ms[job_index], err))
                return false;
        }
    }
    return true;
}

static size_t get_min_iterations(const struct benchmark *benchmark, double warm_up_ms)
{
    if (benchmark->job_count > 1)
        return MIN_PAIRED_ITERATIONS;
    return warm_up_ms > SLOW_INFERENCE_MS ? 1 : MIN_ITERATIONS;
}

/* After one warm-up iteration, records iterations for `duration_s`. */
static bool record_iterations(struct benchmark *benchmark, double duration_s, struct error *err)
{
    double times_ms[2];
    if (!time_iteration(benchmark, 0, times_ms, err))
        return false;
    const size_t min_iterations = get_min_iterations(benchmark, times_ms[MEASURED_JOB]);
    double total_ms = 0;
    for (size_t i = 0; i < MAX_ITERATIONS && (i < min_iterations || total_ms < 1000 * duration_s); i++) {
        if (!time_iteration(benchmark, i, times_ms, err))
            return false;
        benchmark->times_ms[i] = times_ms[MEASURED_JOB];
        benchmark->compute_times_ms[i] = (double)benchmark->jobs[MEASURED_JOB].engine.compute_ns / MILLISECOND_NS;
        if (benchmark->job_count > 1)
            benchmark->time_ratios[i] = times_ms[MEASURED_JOB] / times_ms[BASELINE_JOB];
        benchmark->iteration_count++;
        total_ms += times_ms[MEASURED_JOB] + times_ms[BASELINE_JOB];
    }
    return true;
}

static int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* Returns a distribution-free 95% confidence interval for the median, and sorts `values`. The number of values below
 * the true median is binomial, with a standard deviation of sqrt(count) / 2, so the limits are the values whose ranks
 * are 1.96 such deviations from the middle. */
static struct interval compute_median_interval(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare_doubles);
    const double low_rank = floor(((double)count - 1.96 * sqrt((double)count)) / 2); /* counting from 1 */
    const size_t low_index = (size_t)fmax(low_rank - 1, 0);
    return (struct interval){.low = values[low_index], .high = values[count - 1 - low_index]};
}

/* Reorders the benchmark's arrays. */
static struct benchmark_result summarize_iterations(struct benchmark *benchmark)
{
    const size_t count = benchmark->iteration_count;
    assert(count > 0);
    struct benchmark_result result = {
        .median_ms = median_select(benchmark->times_ms, count),
        .min_ms = INFINITY,
        .has_compute_time = benchmark->jobs[MEASURED_JOB].plan.has_output_checksums && !benchmark->interleaves_ops,
        .compute_ms = median_select(benchmark->compute_times_ms, count),
        .has_overhead = benchmark->job_count > 1,
    };
    for (size_t i = 0; i < count; i++) {
        result.min_ms = fmin(result.min_ms, benchmark->times_ms[i]);
        result.max_ms = fmax(result.max_ms, benchmark->times_ms[i]);
    }
    if (result.has_overhead) {
        result.overhead = median_select(benchmark->time_ratios, count) - 1;
        const struct interval ratio = compute_median_interval(benchmark->time_ratios, count);
        result.overhead_interval = (struct interval){.low = ratio.low - 1, .high = ratio.high - 1};
    }
    return result;
}

/* `kernel_name` is nullptr for a whole model. */
static void print_json(const struct benchmark *benchmark, const struct benchmark_result *result,
                       const char *kernel_name)
{
    const struct job *job = &benchmark->jobs[MEASURED_JOB];
    const struct model *model = &job->source.model;
    json_auto_t *json =
        JSON_OBJECT({"median_ms", json_real(result->median_ms)}, {"min_ms", json_real(result->min_ms)},
                    {"max_ms", json_real(result->max_ms)},
                    {"operations_ms", result->has_compute_time ? json_real(result->compute_ms) : nullptr},
                    {"iterations", json_integer((json_int_t)benchmark->iteration_count)},
                    {"model", json_from_text(model->name)}, {"seeded_weights", json_boolean(model->has_random_weights)},
                    {"kernel", kernel_name ? json_from_text(kernel_name) : nullptr},
                    {"hardening", json_from_text(model_variant_get_hardening_name(&job->source.variant).text)},
                    {"batch", json_integer(plan_get_batch_size(&job->plan))},
                    {"precision", json_from_text(precision_names[job->plan.precision])},
                    {"device", json_from_text(job->engine.identity.device)},
                    {"libraries", json_from_text(job->engine.identity.libraries)},
                    {"threads", json_integer(job->engine.thread_count)},
                    {"weights_bytes", json_integer((json_int_t)job->plan.weights_size)},
                    {"live_bytes", json_integer((json_int_t)job->plan.peak_live_size)},
                    {"activations_bytes", json_integer((json_int_t)job->plan.activations_size)});
    if (result->has_overhead)
        json_object_update_new(json, JSON_OBJECT({"overhead", json_real(result->overhead)},
                                                 {"overhead_low", json_real(result->overhead_interval.low)},
                                                 {"overhead_high", json_real(result->overhead_interval.high)}));
    json_print(json);
}

static void print_text(const struct benchmark *benchmark, const struct benchmark_result *result,
                       const char *kernel_name)
{
    const struct job *job = &benchmark->jobs[MEASURED_JOB];
    const struct model *model = &job->source.model;
    const struct text_line hardening = model_variant_get_hardening_name(&job->source.variant);
    const int batch_size = plan_get_batch_size(&job->plan);
    printf("%s%s, ", kernel_name ? kernel_name : model->name, model->has_random_weights ? " (random weights)" : "");
    if (!text_equals(hardening.text, "none"))
        printf("%s, ", hardening.text);
    printf("batch %d, %s, on %s\n", batch_size, precision_names[job->plan.precision], job->engine.identity.device);
    printf("median %.3f ms over %zu iterations (%.3f to %.3f), %.1f inputs per second\n", result->median_ms,
           benchmark->iteration_count, result->min_ms, result->max_ms, 1000 * batch_size / result->median_ms);
    if (result->has_compute_time)
        printf("%.3f ms for the kernel alone, excluding the output check\n", result->compute_ms);
    if (result->has_overhead)
        printf("%+.2f%% time relative to the unhardened model (95%% interval %+.2f to %+.2f)\n", 100 * result->overhead,
               100 * result->overhead_interval.low, 100 * result->overhead_interval.high);
}

/* The benchmark's jobs must be open. */
static bool run_benchmark(struct benchmark *benchmark, double duration_s, bool as_json, struct error *err)
{
    const struct job *job = &benchmark->jobs[MEASURED_JOB];
    benchmark->output = memory_allocate_zeroed(1, tensor_get_byte_size(plan_get_output(&job->plan)));
    benchmark->times_ms = memory_allocate_zeroed(MAX_ITERATIONS, sizeof(double));
    benchmark->compute_times_ms = memory_allocate_zeroed(MAX_ITERATIONS, sizeof(double));
    benchmark->time_ratios = memory_allocate_zeroed(MAX_ITERATIONS, sizeof(double));
    if (!record_iterations(benchmark, duration_s, err))
        return false;

    const struct benchmark_result result = summarize_iterations(benchmark);
    json_auto_t *variant = model_variant_format_json(&job->source.variant, &job->plan);
    const char *kernel_name = json_get_text(variant, "kernel");
    if (as_json)
        print_json(benchmark, &result, kernel_name);
    else
        print_text(benchmark, &result, kernel_name);
    return true;
}

static void close_benchmark(struct benchmark *benchmark)
{
    free(benchmark->time_ratios);
    free(benchmark->compute_times_ms);
    free(benchmark->times_ms);
    free(benchmark->output);
    job_close(&benchmark->jobs[BASELINE_JOB]);
    job_close(&benchmark->jobs[MEASURED_JOB]);
}

static bool open_baseline_job(struct job *job, struct job_options options, struct error *err)
{
    options.hardening = "none";
    options.profile_path = options.bounds = options.rewiring_path = nullptr;
    options.guarded_count = 0;
    return job_open(job, &options, err);
}

bool command_bench(int argc, char **argv, struct error *err)
{
    struct job_options job_options = {JOB_DEFAULTS, .device = "cpu"};
    double duration_s = 3;
    bool has_baseline = false, as_json = false;
    const struct cli_option cli_options[] = {
        JOB_CLI_OPTIONS(job_options),
        CLI_SECONDS("duration", &duration_s, 0, 3600, "duration of the measurement (default 3s)"),
        CLI_FLAG("beside-plain", &has_baseline,
                 "alternate with the unhardened model, and report the hardening's overhead"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "bench --model M [--random-weights] [--batch N] [--harden NAME] [IMAGE...]", cli_options,
              &job_options.inputs.images);
    job_options.default_random_input_count = MAX(job_options.batch_size, 1);

    struct benchmark benchmark = {
        .job_count = has_baseline ? 2 : 1,
        .interleaves_ops = has_baseline && text_equals(job_options.device, "cpu"),
    };
    const bool ok = job_open(&benchmark.jobs[MEASURED_JOB], &job_options, err) &&
                    (!has_baseline || open_baseline_job(&benchmark.jobs[BASELINE_JOB], job_options, err)) &&
                    run_benchmark(&benchmark, duration_s, as_json, err);
    close_benchmark(&benchmark);
    return ok;
}
