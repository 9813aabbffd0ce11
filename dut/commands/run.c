/* `beamrig-dut run`: the built-in workload's process. An agent starts it, and it can also be run by hand. */
#include "dut/commands/commands.h"
#include "dut/workload/workload.h"

#include <signal.h>

static volatile sig_atomic_t is_stop_requested;

static void on_signal([[maybe_unused]] int signal_number)
{
    is_stop_requested = true;
}

static int64_t get_elapsed_ns(const struct progress *progress)
{
    return progress->last_iteration_end_ns - progress->start_ns;
}

/* `failure` is nullptr if the workload ends normally. */
static enum exit_reason get_exit_reason(const struct workload *workload, const struct error *failure)
{
    if (!failure)
        return EXIT_REASON_STOPPED;
    if (failure->device_name[0])
        return EXIT_REASON_DEVICE_ERROR;
    return workload->has_matched_golden ? EXIT_REASON_RESTART : EXIT_REASON_START_FAILED;
}

/* The daemon classifies the run by this report, even if the exit that follows hangs or crashes. */
static void send_exit_report(const struct workload *workload, const struct error *failure)
{
    const struct progress *progress = &workload->timer->progress;
    const double elapsed_ns = (double)get_elapsed_ns(progress);
    json_auto_t *statistics = JSON_OBJECT(
        {"iterations", json_integer(progress->iteration_count)}, {"sdcs", json_integer(workload->sdc_count)},
        {"duty_cycle", json_from_finite((double)progress->busy_ns / elapsed_ns)},
        {"checked_share", json_from_finite((double)workload->checked_ns / elapsed_ns)},
        {"elapsed_s", json_real(elapsed_ns / 1e9)});
    struct exit_report report = {.reason = get_exit_reason(workload, failure), .details = statistics};
    if (failure)
        report.message = failure->message;
    if (report.reason == EXIT_REASON_DEVICE_ERROR) {
        report.device_error_name = failure->device_name;
        report.device_error_code = failure->device_code;
    }
    client_send_exit_report(workload->client, report);
}

/* Iterates until a limit is reached or a signal arrives, and then scrubs once more. */
static bool run_iterations(struct workload *workload, int64_t max_iteration_count, double max_duration_s,
                           struct error *err)
{
    const struct progress *progress = &workload->timer->progress;
    while (progress->iteration_count < max_iteration_count) {
        const bool should_stop = is_stop_requested || (double)get_elapsed_ns(progress) > max_duration_s * 1e9;
        /* An inference that has already been launched is still checked. */
        if (should_stop && !engine_has_pending_inference(&workload->engine))
            break;
        workload->is_stopping = should_stop || progress->iteration_count + 1 == max_iteration_count;
        if (!workload_run_iteration(workload, err))
            return false;
    }
    return workload_scrub(workload, REPAIR_TRIGGER_END, err);
}

bool command_run(int argc, char **argv, struct error *err)
{
    struct workload_options options = {.scrub_period_s = 60};
    int64_t max_iteration_count = INT64_MAX;
    double max_duration_s = 1e9;
    const struct cli_option cli_options[] = {
        CLI_TEXT("bundle", "FILE", &options.bundle_path,
                 "a bundle from `beamrig-dut golden`, which also selects the device"),
        CLI_INTEGER("iterations", &max_iteration_count, 1, 1e15, "stop after N iterations"),
        CLI_SECONDS("duration", &max_duration_s, 0, 1e9, "stop after this duration"),
        CLI_SECONDS("scrub-every", &options.scrub_period_s, 0, 1e6,
                    "interval between scrubs, which find bit flips that changed no output (default 60s)"),
        CLI_INTEGER("first-batch", &options.first_batch, 0, 1e9, "index of the batch to start with (default 0)"),
        CLI_INTEGER("threads", &options.thread_count, 1, 32, "CPU threads (default: one for each core)"),
        CLI_TEXT("strikes", "FILE", &options.fault_schedule_path,
                 "inject the faults listed in FILE; for simulated campaigns only"),
        {},
    };
    cli_parse(argc, argv, "run --bundle FILE", cli_options, nullptr);
    if (!options.bundle_path)
        return fail(err, "--bundle is required: set it to a bundle that `beamrig-dut golden` created");

    struct client client;
    if (!client_open(&client, err))
        return false;
    signal(SIGINT, on_signal);
    signal(SIGTERM, on_signal);

    struct iteration_timer timer = {.page = client.page};
    struct workload workload;
    bool ok = workload_open(&workload, &client, &timer, &options, err) &&
              run_iterations(&workload, max_iteration_count, max_duration_s, err);
    send_exit_report(&workload, ok ? nullptr : err);
    workload_close(&workload);
    client_close(&client);
    return ok;
}
