/* `beamrig demo`: runs a simulated campaign with a real daemon and real agents, shows its progress, and compares the
 * measured rates with the injected ones. host/demo/ has its parts. */
#include "common/base/clock.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/commands/importers.h"
#include "host/demo/bundles.h"
#include "host/demo/demo_campaign.h"
#include "host/demo/ground_truth.h"
#include "host/report/status_text.h"

#include <signal.h>
#include <sys/ioctl.h>

/* The first signal ends the campaign in order, and the second stops waiting for the boards. */
static volatile sig_atomic_t interrupt_count;

static void on_interrupt(int)
{
    interrupt_count++;
}

static bool can_redraw_status(FILE *out, const struct demo_campaign *campaign)
{
    constexpr int MIN_COLUMN_COUNT = 80;
    constexpr int HEADER_LINE_COUNT = 3;
    struct winsize window;
    return ioctl(fileno(out), TIOCGWINSZ, &window) == 0 && window.ws_col >= MIN_COLUMN_COUNT &&
           window.ws_row > campaign->options->board_count + HEADER_LINE_COUNT;
}

/* Prints the campaign's status, after erasing the last `previous_line_count` lines of the terminal. Returns how many
 * lines the next call must erase, which is 0 unless `out` is a terminal that the status fits. */
static int print_progress(FILE *out, const struct demo_campaign *campaign, int previous_line_count, double elapsed_s)
{
    struct campaign_status status;
    if (!status_load_file(&status, campaign->database_path, &(struct error){}))
        return previous_line_count;
    bool can_redraw = can_redraw_status(out, campaign);
    if (previous_line_count > 0)
        fprintf(out, "\r\033[%dA\033[J", previous_line_count); /* cursor up, and erase below */
    if (can_redraw)
        fputs("\033[?7l", out); /* line wrapping off, because a wrapped line would be miscounted */
    fprintf(out, "\n%.0f s of %.0f. ", elapsed_s, campaign->options->duration_s);
    int line_count = 1 + status_print(out, &status);
    if (can_redraw)
        fputs("\033[?7h", out); /* line wrapping on */
    fflush(out);
    status_free(&status);
    return can_redraw ? line_count : 0;
}

/* Keeps the campaign running, and shows its progress, until its duration has passed or a signal arrives. */
static bool monitor_campaign(struct demo_campaign *campaign, FILE *out, struct error *err)
{
    constexpr int POLL_INTERVAL_MS = 20;
    constexpr double REDRAW_INTERVAL_S = 0.5;
    constexpr double LOG_INTERVAL_S = 5;
    double elapsed_s = 0, next_print_s = REDRAW_INTERVAL_S;
    int line_count = 0;
    while (interrupt_count == 0 && elapsed_s < campaign->options->duration_s) {
        elapsed_s = (double)(clock_get_monotonic_ns() - campaign->beam.start_monotonic_ns) / 1e9;
        if (!demo_campaign_poll(campaign, err))
            return false;
        if (elapsed_s >= next_print_s) {
            line_count = print_progress(out, campaign, line_count, elapsed_s);
            next_print_s = elapsed_s + (line_count > 0 ? REDRAW_INTERVAL_S : LOG_INTERVAL_S);
        }
        clock_sleep_ms(POLL_INTERVAL_MS);
    }
    return true;
}

static void print_model(FILE *out, const struct demo_options *options)
{
    fprintf(out, "Model: %s, on %s.\n",
            options->model ? options->model : "a small built-in ViT with seeded weights (--model names a real one)",
            options->image_directory ? options->image_directory : "seeded inputs");
    fflush(out);
}

static void print_conditions(FILE *out, const struct demo_campaign *campaign)
{
    const struct demo_options *options = campaign->options;
    if (options->count_log_path)
        fprintf(out, "Beam: %s, replayed from %s.\n", options->count_log_path,
                clock_format_utc(campaign->beam.replay_start_us).text);
    else
        fputs("Beam: simulated, at ChipIR's flux, with short interruptions.\n", out);
    if (options->no_faults)
        fputs("Faults: none.\n", out);
    else
        fprintf(out,
                "Faults: bit flips at %.2g cm2, crashes and hangs at %.2g cm2. The daemon must detect them itself.\n",
                campaign->cross_sections.bit_flip_cm2, campaign->cross_sections.due_cm2);
    fprintf(out, "Live page: %s\n", campaign->status_url);
    fflush(out);
}

/* The reading that covers the end of the last run is written after the daemon has exited, as in a real campaign, so it
 * has to be imported. */
static bool import_last_readings(struct demo_campaign *campaign, struct error *err)
{
    if (!beam_simulator_finish_log(&campaign->beam, err))
        return false;
    const struct import_request request = {
        .database_path = campaign->database_path,
        .paths = {&campaign->beam.log_directory, 1},
        .timezone_name = "UTC",
    };
    json_auto_t *summary = import_counts(&request, err);
    return summary != nullptr;
}

static bool print_results(const struct demo_campaign *campaign, bool as_json, struct error *err)
{
    json_auto_t *comparison = ground_truth_compare(campaign, err);
    if (!comparison)
        return false;
    if (as_json) {
        json_print(comparison);
        return true;
    }
    putchar('\n');
    ground_truth_print(comparison, campaign->workload_count > 1);
    puts("\nThe injected FIT is the true rate. With few events the measured FIT varies widely, so compare with its "
         "interval.");
    printf("For details, run `beamrig events`, `fit` or `report` with --db %s\n", campaign->database_path);
    return true;
}

static bool run_demo(struct demo_campaign *campaign, bool as_json, struct error *err)
{
    FILE *progress_out = as_json ? stderr : stdout;
    print_model(progress_out, campaign->options);
    if (!bundles_create_all(campaign, &interrupt_count, err) || !demo_campaign_start(campaign, err))
        return false;
    print_conditions(progress_out, campaign);
    return monitor_campaign(campaign, progress_out, err) && demo_campaign_stop(campaign, &interrupt_count, err) &&
           import_last_readings(campaign, err) && print_results(campaign, as_json, err);
}

bool command_demo(int argc, char **argv, struct error *err)
{
    struct demo_options options = {
        .duration_s = 30, .seed = 1, .board_count = 2, .device = "cpu", .listen_address = "127.0.0.1:0"};
    bool as_json = false;
    const struct cli_option option_table[] = {
        CLI_TEXT("dir", "DIR", &options.directory,
                 "the directory for campaign.db and the other files (default: a new temporary one)"),
        CLI_SECONDS("duration", &options.duration_s, 1, 86400, "how long the campaign runs (default 30s)"),
        CLI_INTEGER("seed", &options.seed, 0, 1e15, "the random seed of the beam and the injected faults (default 1)"),
        CLI_INTEGER("duts", &options.board_count, 1, DEMO_MAX_BOARDS, "the number of boards (default 2)"),
        CLI_FLAG("no-faults", &options.no_faults, "inject no faults"),
        CLI_TEXT("listen", "ADDR:PORT", &options.listen_address,
                 "the address of the live page (default: a free port on the loopback interface)"),
        CLI_TEXT("push", "URL", &options.push_url, "send status and events to this URL, as JSON or to InfluxDB"),
        CLI_TEXT("model", "M", &options.model, "a Hugging Face name or a directory (default: a small seeded ViT)"),
        CLI_TEXT("images", "DIR", &options.image_directory,
                 "a directory of JPEG and PNG inputs (default: seeded inputs)"),
        CLI_TEXT("harden", "LIST", &options.hardening_list,
                 "also run the model with each of these hardenings, such as maximals,far,maximals+far"),
        CLI_TEXT("kernel", "LIST", &options.kernel_list,
                 "also run each of these kernels: mlp, attention, block, layernorm or gemm"),
        CLI_TEXT("counts", "FILE", &options.count_log_path, "replay this ChipIR count log as the beam"),
        CLI_TEXT("device", "NAME", &options.device, "the device that runs the workloads: cpu (the default) or cuda"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "demo [--duration 30s] [--model M --images DIR] [--counts FILE]", option_table, nullptr);
    signal(SIGINT, on_interrupt);
    signal(SIGTERM, on_interrupt);
    signal(SIGHUP, on_interrupt);

    struct demo_campaign campaign = {};
    bool ok = timezone_select("UTC", err) && demo_campaign_open(&campaign, &options, err) &&
              run_demo(&campaign, as_json, err);
    demo_campaign_close(&campaign);
    return ok;
}
