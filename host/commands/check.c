/* `beamrig check`: verifies that a campaign is ready before the beam starts. It switches no outlet and records no run.
 * It continues after a failed check, so that one invocation lists every problem. */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/protocol/cipher.h"
#include "host/commands/commands.h"
#include "host/config/config.h"
#include "host/control/control.h"
#include "host/control/process.h"
#include "host/import/count_log.h"
#include "host/power/outlet_control.h"
#include "host/push/payload.h"
#include "host/report/status.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <sys/stat.h>

/* How long all agents together have to connect. */
static constexpr int64_t AGENT_TIMEOUT_NS = 3 * SECOND_NS;
static constexpr int CONTROL_TIMEOUT_S = 10;
static constexpr int POLL_INTERVAL_MS = 50;
static constexpr int MIN_FREE_DISK_GIB = 2;

enum check_outcome : uint8_t { CHECK_PASSED, CHECK_WARNING, CHECK_FAILED };

static const struct {
    const char *json_name, *label;
} outcome_names[] = {
    [CHECK_PASSED] = {"ok", "ok"},
    [CHECK_WARNING] = {"warning", "warning"},
    [CHECK_FAILED] = {"failed", "FAILED"},
};

struct check_result {
    enum check_outcome outcome;
    char detail[1024];
};

struct check_report {
    json_t *results; /* The array `checks` of the JSON output. */
    int failure_count;
    bool prints_json;
};

[[gnu::format(printf, 2, 3)]] static struct check_result make_result(enum check_outcome outcome, const char *format,
                                                                     ...)
{
    struct check_result result = {.outcome = outcome};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(result.detail, sizeof result.detail, format, arguments);
    va_end(arguments);
    return result;
}

static struct check_result make_failure(const struct error *err)
{
    return make_result(CHECK_FAILED, "%s", err->message);
}

/* Adds a result to the report, and prints it at once unless the output is JSON. `subject` names the board or the
 * destination that was checked, and may be nullptr. Returns false if the check failed. */
static bool report_result(struct check_report *report, const char *check_name, const char *subject,
                          struct check_result result)
{
    if (result.outcome == CHECK_FAILED)
        report->failure_count++;
    json_array_append_new(report->results,
                          JSON_OBJECT({"check", json_from_text(check_name)}, {"subject", json_from_text(subject)},
                                      {"result", json_from_text(outcome_names[result.outcome].json_name)},
                                      {"detail", json_from_text(result.detail)}));
    if (!report->prints_json) {
        printf("%-9s%-10s", outcome_names[result.outcome].label, check_name);
        if (subject)
            printf("%s: ", subject);
        text_write_printable(stdout, result.detail);
        putchar('\n');
        fflush(stdout);
    }
    return result.outcome != CHECK_FAILED;
}

static struct check_result check_key(const char *path)
{
    struct error err;
    if (!cipher_read_key_file(&(struct cipher_key){}, path, &err))
        return make_failure(&err);
    struct stat file_status;
    if (stat(path, &file_status) == 0 && (file_status.st_mode & S_IRWXO))
        return make_result(CHECK_WARNING, "every user of this host can access %s; run `chmod 600` on it", path);
    return make_result(CHECK_PASSED, "%s", path);
}

static struct check_result check_disk_space(const char *database_path)
{
    double free_gib = path_get_free_space_gib(database_path);
    if (isnan(free_gib)) {
        struct error err;
        error_set_errno(&err, "cannot get the free space in the directory of %s", database_path);
        return make_failure(&err);
    }
    return make_result(free_gib < MIN_FREE_DISK_GIB ? CHECK_FAILED : CHECK_PASSED,
                       "%.1f GiB is free for the database; the minimum is %d GiB", free_gib, MIN_FREE_DISK_GIB);
}

static struct check_result check_count_log(const struct config *config)
{
    constexpr double MAX_CLOCK_SKEW_S = 10;
    if (!config->counts_path)
        return make_result(CHECK_WARNING, "'beam.counts' is not set, so there will be no rates until you run `beamrig "
                                          "import counts` or `beamrig beam`");
    struct count_options options = config_get_count_options(config);
    struct count_batch batch = {};
    struct error err;
    bool ok = count_log_read_all(config->counts_path, &options, &batch, &err) &&
              count_batch_finalize(&batch, &options, READINGS_UNKNOWN, &err);
    int64_t last_reading_us = ok ? batch.readings.items[batch.readings.count - 1].time_us : 0;
    free(batch.readings.items);
    if (!ok)
        return make_failure(&err);

    /* In a log with one count for each minute, the last line can be for a minute that began two minutes ago. */
    double max_age_s = batch.kind == READINGS_INTERVAL ? 130 : 60;
    double age_s = (double)(clock_get_utc_us() - last_reading_us) / 1e6;
    if (age_s > max_age_s || age_s < -MAX_CLOCK_SKEW_S)
        return make_result(CHECK_FAILED,
                           "the last reading is from %s, %.0f minutes %s; check that the log is being written, that "
                           "'beam.timezone' is correct, and that this host's clock is correct",
                           clock_format_utc(last_reading_us).text, fabs(age_s) / 60,
                           age_s > 0 ? "ago" : "in the future");
    if (batch.skipped_line_count > 0)
        return make_result(CHECK_WARNING, "%zu lines of the count log were skipped, the first at %s",
                           batch.skipped_line_count, batch.first_skip_reason.message);
    return make_result(CHECK_PASSED, "the last reading is %.0f s old", fmax(age_s, 0));
}

static struct check_result check_destination(const struct destination *destination, const char *campaign_name)
{
    struct http_request request = payload_format_test(destination, campaign_name);
    struct error err;
    bool ok = destination_send_blocking(destination, &request, &err);
    http_request_free(&request);
    if (!ok)
        return make_failure(&err);
    return make_result(CHECK_PASSED, "accepted a test request in the format %s",
                       destination_format_get_name(destination->format));
}

static void check_all_destinations(struct check_report *report, const struct config *config)
{
    struct destination_list destinations = config_create_destinations(config);
    for (size_t i = 0; i < destinations.count; i++) {
        const struct destination *destination = &destinations.items[i];
        report_result(report, destination->receives_alerts ? "alerts" : "push", destination->name,
                      check_destination(destination, config->name));
    }
    destination_list_free(&destinations);
}

/* Returns true if the database has a complete position for the board, as it does after `beamrig import positions`. */
static bool has_stored_position(const char *database_path, const char *board_name)
{
    struct campaign_status status;
    if (!status_load_file(&status, database_path, &(struct error){}))
        return false;
    const struct board_status *board = status_find_board(&status, board_name);
    bool has_position = board && board->has_position;
    status_free(&status);
    return has_position;
}

static struct check_result check_position(const struct config *config, const char *board_name)
{
    const struct config_position *position = config_find_position(config, board_name, clock_get_utc_us());
    if (position && !isnan(position->facility_factor) && !isnan(position->attenuation))
        return make_result(CHECK_PASSED, "attenuation %.4g, facility factor %.4g", position->attenuation,
                           position->facility_factor);
    if (has_stored_position(config->database_path, board_name))
        return make_result(CHECK_PASSED, "stored in the database; see `beamrig positions`");
    if (!position)
        return make_result(CHECK_FAILED, "no entry under 'positions' covers the current time; add one");
    return make_result(CHECK_FAILED, "the position on line %d has no %s; add it", position->line,
                       isnan(position->attenuation) ? "'distance_cm' or 'attenuation'" : "'facility_factor'");
}

static struct check_result check_switch(const struct config *config, const struct config_board *board)
{
    struct outlet *outlet = config_create_outlet(config, board);
    if (!outlet)
        return make_result(CHECK_WARNING,
                           "no switch is configured, so the daemon cannot power cycle the board if it hangs");
    enum outlet_state state;
    struct error err;
    bool ok = outlet_read_state(outlet, &state, &err);
    outlet_free(outlet);
    if (!ok)
        return make_failure(&err);
    if (state == OUTLET_UNKNOWN)
        return make_result(CHECK_WARNING, "the switch does not report its state; test it with `beamrig power %s cycle`",
                           board->name);
    return make_result(state == OUTLET_ON ? CHECK_PASSED : CHECK_FAILED, "outlet %g of switch '%s' is %s",
                       board->outlet, board->switch_name, state == OUTLET_ON ? "on" : "off");
}

/* The result is CHECK_FAILED exactly if the board is not connected. */
static struct check_result evaluate_connection(const struct control_status *status, const char *board_name)
{
    const struct board_connection_status *board = control_status_find_board(status, board_name);
    if (!board || (!board->is_connected && !board->is_agentless))
        return make_result(CHECK_FAILED,
                           "not connected; check that the agent is running with this --name, this --host and the "
                           "campaign's key (the daemon has rejected %" PRId64 " connections)",
                           status->daemon.rejected_connection_count);
    if (!board->is_connected)
        return make_result(CHECK_FAILED, "%s", board->shell_error);
    if (board->is_agentless)
        return make_result(CHECK_PASSED, "the board is agentless, and its shell responds");
    if (!board->is_spooling)
        return make_result(CHECK_WARNING, "connected, but the agent cannot write its spool, so it keeps unsent records "
                                          "only in memory; check its --spool directory");
    if (!board->can_reboot)
        return make_result(CHECK_WARNING,
                           "connected, but the agent has no --reboot-with, so it cannot reboot the board");
    return make_result(CHECK_PASSED, "connected");
}

/* Polls the daemon until the board is connected or `deadline_ns` has passed. */
static struct check_result check_agent(const char *database_path, const char *board_name, int64_t deadline_ns)
{
    for (;; clock_sleep_ms(POLL_INTERVAL_MS)) {
        struct control_status status;
        struct error err;
        if (!control_get_status(database_path, CONTROL_TIMEOUT_S, &status, &err))
            return make_failure(&err);
        struct check_result result = evaluate_connection(&status, board_name);
        control_status_free(&status);
        if (result.outcome != CHECK_FAILED || clock_get_monotonic_ns() > deadline_ns)
            return result;
    }
}

/* Has the board's agent run a bundle for a few iterations, or check the syntax of a command. */
static struct check_result check_workload(const struct config *config, const char *board_name,
                                          const struct config_workload *workload)
{
    struct start_command *command = config_create_start_command(config, workload);
    const struct control_request request = {
        .type = CONTROL_REQUEST_VERIFY, .board_name = board_name, .command = *command};
    int timeout_s = (int)(3 * config->timeouts.load_s) + 1;
    struct control_response response;
    struct error err;
    bool ok = control_send_command(config->database_path, &request, timeout_s, &response, &err);
    free(command);
    if (!ok)
        return make_failure(&err);
    if (workload->command)
        return make_result(CHECK_WARNING,
                           "the command of workload '%s' is allowed, but was not run; start the daemon to test it",
                           workload->name);
    return make_result(CHECK_PASSED, "the bundle %s reproduces its golden outputs", workload->bundle);
}

/* If no daemon is running, starts a temporary one that starts no workload and switches no power. */
static struct check_result check_daemon(const struct config *config, struct process *temporary_daemon)
{
    if (control_is_daemon_listening(config->database_path))
        return make_result(CHECK_PASSED, "running");
    char *log_path = text_format("%s-check.log", config->database_path);
    const char *argv[] = {"beamrigd", "--hold", "--", config->reader.path, nullptr};
    struct error err;
    bool ok = process_start(temporary_daemon, argv, log_path, false, &err);
    for (; ok && !control_is_daemon_listening(config->database_path); clock_sleep_ms(POLL_INTERVAL_MS))
        ok = process_is_running(temporary_daemon) || process_report_daemon_exit(log_path, &err);
    free(log_path);
    return ok ? make_result(CHECK_PASSED, "not running; a temporary daemon started successfully") : make_failure(&err);
}

static void check_agent_and_workloads(struct check_report *report, const struct config *config,
                                      const struct config_board *board, int64_t deadline_ns)
{
    if (!report_result(report, "agent", board->name, check_agent(config->database_path, board->name, deadline_ns)))
        return;
    for (size_t i = 0; i < board->workloads.count; i++)
        report_result(report, "bundle", board->name,
                      check_workload(config, board->name, config_get_board_workload(config, board, i)));
}

static void check_campaign(struct check_report *report, const struct config *config)
{
    bool has_key = report_result(report, "key", nullptr, check_key(config->key_path));
    report_result(report, "disk", nullptr, check_disk_space(config->database_path));
    report_result(report, "counts", nullptr, check_count_log(config));
    check_all_destinations(report, config);
    struct process temporary_daemon = {};
    bool has_daemon = has_key && report_result(report, "daemon", nullptr, check_daemon(config, &temporary_daemon));

    int64_t agent_deadline_ns = clock_get_monotonic_ns() + AGENT_TIMEOUT_NS;
    for (size_t i = 0; i < config->boards.count; i++) {
        const struct config_board *board = config_get_board(config, i);
        report_result(report, "position", board->name, check_position(config, board->name));
        report_result(report, "switch", board->name, check_switch(config, board));
        if (has_daemon)
            check_agent_and_workloads(report, config, board, agent_deadline_ns);
    }
    process_send_signal(&temporary_daemon, SIGTERM);
    process_wait_for_exit(&temporary_daemon);
}

bool command_check(int argc, char **argv, struct error *err)
{
    bool prints_json = false;
    struct cli_operands operands;
    cli_parse(argc, argv, "check [CAMPAIGN.yaml]", (const struct cli_option[]){CLI_JSON(&prints_json), {}}, &operands);
    if (operands.count > 1)
        return fail(err, "expected at most one campaign file, but got %d arguments", operands.count);
    const char *path = operands.count > 0 ? operands.values[0] : "campaign.yaml";

    json_auto_t *results = json_array();
    struct check_report report = {.results = results, .prints_json = prints_json};
    struct config config;
    bool is_loaded = config_load(&config, path, nullptr, err);
    report_result(&report, "config", nullptr, is_loaded ? make_result(CHECK_PASSED, "%s", path) : make_failure(err));
    if (is_loaded)
        check_campaign(&report, &config);
    config_close(&config);

    bool is_ready = report.failure_count == 0;
    if (prints_json) {
        json_auto_t *summary = JSON_OBJECT({"ready", json_boolean(is_ready)}, {"checks", json_incref(results)});
        json_print(summary);
    } else if (is_ready) {
        puts("Ready for the beam.");
    }
    return is_ready || fail(err, "%d of %zu checks failed", report.failure_count, json_array_size(results));
}
