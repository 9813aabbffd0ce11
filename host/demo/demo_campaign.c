#include "host/demo/demo_campaign.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/net/address.h"
#include "common/protocol/cipher.h"
#include "host/accounting/board_fluence.h"
#include "host/store/demo_queries.h"
#include "host/store/store.h"

#include <assert.h>
#include <math.h>
#include <sched.h>

#define CAMPAIGN_FILE_NAME "campaign.yaml"
#define KEY_FILE_NAME "campaign.key"
#define DAEMON_LOG_NAME "beamrigd.log"
#define COUNT_LOG_DIRECTORY_NAME "counts"

struct demo_board_name demo_campaign_get_board_name(int board_index)
{
    assert(board_index >= 0 && board_index < DEMO_MAX_BOARDS);
    struct demo_board_name name;
    snprintf(name.text, sizeof name.text, "board-%c", 'a' + board_index);
    return name;
}

struct demo_path demo_campaign_get_path(const struct demo_campaign *campaign, const char *file_name)
{
    struct demo_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", campaign->directory, file_name);
    return path;
}

struct demo_path demo_campaign_get_board_path(const struct demo_campaign *campaign, int board_index,
                                              const char *extension)
{
    struct demo_path path;
    snprintf(path.text, sizeof path.text, "%s/%s.%s", campaign->directory,
             demo_campaign_get_board_name(board_index).text, extension);
    return path;
}

/* Returns the board's distance behind the facility's reference point. */
static int get_board_distance_cm(int board_index)
{
    return 50 + 40 * board_index;
}

/* Creates the directory `requested_path` (--dir), or a temporary one if that is nullptr. Returns its absolute path as a
 * new string, or nullptr on failure. */
static char *create_directory(const char *requested_path, struct error *err)
{
    char *path;
    bool ok;
    if (requested_path) {
        path = text_copy(requested_path);
        ok = path_create_directories(path, err);
    } else {
        const char *parent = getenv("TMPDIR");
        path = text_format("%s/beamrig-demo-XXXXXX", parent ? parent : "/tmp");
        ok = mkdtemp(path) || fail_errno(err, "cannot create the temporary directory '%s'", path);
    }
    char *absolute_path = ok ? realpath(path, nullptr) : nullptr;
    if (ok && !absolute_path)
        error_set_errno(err, "cannot resolve the directory '%s'", path);
    free(path);
    return absolute_path;
}

static bool check_directory_is_unused(const struct demo_campaign *campaign, struct error *err)
{
    if (path_exists(campaign->database_path) ||
        path_exists(demo_campaign_get_path(campaign, CAMPAIGN_FILE_NAME).text) ||
        path_exists(demo_campaign_get_path(campaign, COUNT_LOG_DIRECTORY_NAME).text))
        return fail(err, "the directory '%s' already holds a campaign; choose another --dir, or delete it",
                    campaign->directory);
    return true;
}

/* A real model shares the available cores between the boards. The built-in one is too small to gain from threads. */
static int choose_threads_per_board(const struct demo_options *options)
{
    constexpr int MAX_THREADS = 32;
    cpu_set_t cores;
    if (!options->model || sched_getaffinity(0, sizeof cores, &cores) != 0)
        return 1;
    int cores_per_board = CPU_COUNT(&cores) / (int)options->board_count;
    return MIN(MAX(cores_per_board, 1), MAX_THREADS);
}

bool demo_campaign_open(struct demo_campaign *campaign, const struct demo_options *options, struct error *err)
{
    assert(options->board_count >= 1 && options->board_count <= DEMO_MAX_BOARDS);
    *campaign = (struct demo_campaign){.options = options, .threads_per_board = choose_threads_per_board(options)};
    /* An invalid --listen is reported now, and not by the daemon after the bundles have been built. */
    if (!address_parse(&(struct address){}, options->listen_address, ADDRESS_STATUS_PORT, err))
        return false;
    if (!options->count_log_path)
        beam_simulator_generate(&campaign->beam, options->duration_s, options->seed);
    else if (!beam_simulator_load_log(&campaign->beam, options->duration_s, options->count_log_path, err))
        return false;

    campaign->directory = create_directory(options->directory, err);
    if (!campaign->directory)
        return false;
    campaign->database_path = text_copy(demo_campaign_get_path(campaign, "campaign.db").text);
    return check_directory_is_unused(campaign, err);
}

/* Writes `prefix` and `value` as one line, and releases `value`. JSON is valid YAML, and quotes any string safely. */
static void write_json_line(FILE *out, const char *prefix, json_t *value)
{
    fputs(prefix, out);
    json_dumpf(value, out, JSON_ENCODE_ANY);
    fputc('\n', out);
    json_decref(value);
}

static void write_workloads(FILE *out, const struct demo_campaign *campaign)
{
    fputs("workloads:\n", out);
    for (size_t i = 0; i < campaign->workload_count; i++) {
        const struct demo_workload *workload = &campaign->workloads[i];
        write_json_line(
            out, "  - ",
            JSON_OBJECT({"name", json_from_text(workload->name)},
                        {"threads", json_integer(campaign->threads_per_board)},
                        {"bundle", json_from_text(demo_campaign_get_path(campaign, workload->bundle_name).text)},
                        {"baseline", workload->is_hardened ? json_from_text(DEMO_BASELINE_WORKLOAD) : nullptr}));
    }
}

/* Every board runs every workload. */
static void write_boards(FILE *out, const struct demo_campaign *campaign)
{
    constexpr double SLICES_PER_WORKLOAD = 3;
    constexpr double MIN_TIME_SLICE_S = 1;
    double time_slice_s =
        fmax(campaign->options->duration_s / SLICES_PER_WORKLOAD / (double)campaign->workload_count, MIN_TIME_SLICE_S);
    fputs("boards:\n", out);
    for (int board_index = 0; board_index < campaign->options->board_count; board_index++) {
        fprintf(out, "  - {name: %s, workloads: [", demo_campaign_get_board_name(board_index).text);
        for (size_t i = 0; i < campaign->workload_count; i++)
            fprintf(out, "%s%s", i > 0 ? ", " : "", campaign->workloads[i].name);
        fputc(']', out);
        if (campaign->workload_count > 1)
            fprintf(out, ", turn_time: %.0fs", time_slice_s);
        fputs("}\n", out);
    }
}

/* The file tells the daemon that the campaign is simulated, but nothing about the injected faults. */
static bool write_campaign_file(const struct demo_campaign *campaign, struct error *err)
{
    const struct demo_options *options = campaign->options;
    struct atomic_file file;
    if (!atomic_file_open(&file, demo_campaign_get_path(campaign, CAMPAIGN_FILE_NAME).text, err))
        return false;
    FILE *out = file.stream;
    fputs("name: demo\nsimulated: true\nagents: 127.0.0.1:0\n", out);
    write_json_line(out, "status: ", json_from_text(options->listen_address));
    fprintf(out, "beam: {counts: %s, timezone: UTC, facility_factor: %g, facility_distance_m: %g}\n",
            COUNT_LOG_DIRECTORY_NAME, DEMO_FACILITY_FACTOR, DEMO_FACILITY_DISTANCE_M);
    write_workloads(out, campaign);
    write_boards(out, campaign);
    if (options->push_url)
        write_json_line(
            out, "push: ",
            json_pack("[{s:s, s:o, s:i}]", "name", "push", "url", json_from_text(options->push_url), "every", 1));
    fputs("positions:\n", out);
    for (int board_index = 0; board_index < options->board_count; board_index++)
        fprintf(out, "  - {board: %s, distance_cm: %d}\n", demo_campaign_get_board_name(board_index).text,
                get_board_distance_cm(board_index));
    return atomic_file_close(&file, true, err);
}

/* Sets `err` to the error in the daemon's log, and returns false. */
static bool fail_with_daemon_error(const struct demo_campaign *campaign, struct error *err)
{
    return process_report_daemon_exit(demo_campaign_get_path(campaign, DAEMON_LOG_NAME).text, err);
}

bool demo_campaign_poll(struct demo_campaign *campaign, struct error *err)
{
    if (!beam_simulator_update_log(&campaign->beam, err))
        return false;
    return process_is_running(&campaign->daemon) || fail_with_daemon_error(campaign, err);
}

/* The daemon chooses free ports, and stores them in the database once it is listening. Until then the database may not
 * exist, so a failure to open it is not an error. */
static bool wait_for_daemon_addresses(struct demo_campaign *campaign, struct daemon_addresses *addresses,
                                      struct error *err)
{
    while (demo_campaign_poll(campaign, err)) {
        struct db db;
        bool is_listening = store_open(&db, campaign->database_path, STORE_READ, &(struct error){}) &&
                            demo_queries_load_addresses(&db, addresses);
        db_close(&db);
        if (is_listening)
            return true;
        clock_sleep_ms(DEMO_POLL_INTERVAL_MS);
    }
    return false;
}

static bool start_daemon(struct demo_campaign *campaign, struct error *err)
{
    struct demo_path campaign_file = demo_campaign_get_path(campaign, CAMPAIGN_FILE_NAME);
    const char *const argv[] = {"beamrigd", campaign_file.text, nullptr};
    return process_start(&campaign->daemon, argv, demo_campaign_get_path(campaign, DAEMON_LOG_NAME).text, false, err);
}

/* Writes the board's fault schedule, unless --no-faults is given, and starts its agent. `seed` determines the faults.
 * `strikes` is the released name of a fault schedule. */
static bool start_agent(struct demo_campaign *campaign, int board_index, const char *daemon_address, uint64_t seed,
                        struct error *err)
{
    struct demo_board_name name = demo_campaign_get_board_name(board_index);
    struct demo_path key_path = demo_campaign_get_path(campaign, KEY_FILE_NAME);
    struct demo_path schedule_path = demo_campaign_get_board_path(campaign, board_index, "strikes");
    struct demo_path log_path = demo_campaign_get_board_path(campaign, board_index, "log");
    const char *argv[11] = {"beamrig-dut", "agent",   "--host", daemon_address,
                            "--name",      name.text, "--key",  key_path.text};
    size_t argument_count = 8;
    if (!campaign->options->no_faults) {
        double distance_m = get_board_distance_cm(board_index) / 100.0;
        double attenuation = board_fluence_compute_attenuation(DEMO_FACILITY_DISTANCE_M, distance_m);
        if (!beam_simulator_write_fault_schedule(&campaign->beam, schedule_path.text, campaign->cross_sections,
                                                 attenuation, seed, err))
            return false;
        argv[argument_count++] = "--strikes";
        argv[argument_count++] = schedule_path.text;
    }
    argv[argument_count] = nullptr;
    return process_start(&campaign->agents[board_index], argv, log_path.text, false, err);
}

bool demo_campaign_start(struct demo_campaign *campaign, struct error *err)
{
    assert(campaign->workload_count > 0);
    struct demo_path key_path = demo_campaign_get_path(campaign, KEY_FILE_NAME);
    struct demo_path count_log_directory = demo_campaign_get_path(campaign, COUNT_LOG_DIRECTORY_NAME);
    if (!write_campaign_file(campaign, err))
        return false;
    if (!path_exists(key_path.text) && !cipher_create_key_file(key_path.text, err))
        return false;
    struct daemon_addresses addresses;
    if (!beam_simulator_start_log(&campaign->beam, count_log_directory.text, err) || !start_daemon(campaign, err) ||
        !wait_for_daemon_addresses(campaign, &addresses, err))
        return false;
    campaign->status_url = text_format("http://%s", addresses.status);

    /* The complement gives the boards a random sequence that differs from the beam's. */
    uint64_t random_state = ~(uint64_t)campaign->options->seed;
    for (int board_index = 0; board_index < campaign->options->board_count; board_index++)
        if (!start_agent(campaign, board_index, addresses.agents, random_next(&random_state), err))
            return false;
    return true;
}

/* The agents exit before the daemon, so that it can still receive their last records. */
static void terminate_processes(struct demo_campaign *campaign)
{
    for (int board_index = 0; board_index < DEMO_MAX_BOARDS; board_index++)
        process_send_signal(&campaign->agents[board_index], SIGTERM);
    for (int board_index = 0; board_index < DEMO_MAX_BOARDS; board_index++)
        process_wait_for_exit(&campaign->agents[board_index]);
    process_send_signal(&campaign->daemon, SIGTERM);
    process_wait_for_exit(&campaign->daemon);
    process_send_signal(&campaign->bundle_builder, SIGTERM);
    process_wait_for_exit(&campaign->bundle_builder);
}

bool demo_campaign_stop(struct demo_campaign *campaign, const volatile sig_atomic_t *interrupt_count, struct error *err)
{
    process_send_signal(&campaign->daemon, SIGINT);
    sig_atomic_t initial_interrupt_count = *interrupt_count;
    bool ok = true;
    while (ok && *interrupt_count == initial_interrupt_count && process_is_running(&campaign->daemon)) {
        ok = beam_simulator_update_log(&campaign->beam, err);
        clock_sleep_ms(DEMO_POLL_INTERVAL_MS);
    }
    terminate_processes(campaign);
    return ok && (campaign->daemon.status == 0 || fail_with_daemon_error(campaign, err));
}

void demo_campaign_close(struct demo_campaign *campaign)
{
    terminate_processes(campaign);
    beam_simulator_close(&campaign->beam);
    free(campaign->directory);
    free(campaign->database_path);
    free(campaign->status_url);
}
