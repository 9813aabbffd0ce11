#include "daemon/daemon.h"

#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/process/event_loop.h"
#include "daemon/boards/agent_listener.h"
#include "daemon/control/control_handlers.h"
#include "daemon/monitor/alert_rules.h"
#include "daemon/push/push_worker.h"
#include "daemon/storage/backup.h"
#include "daemon/storage/count_log_poller.h"
#include "daemon/web/http_server.h"
#include "host/control/control.h"
#include "host/store/destinations.h"
#include "host/store/store.h"

#include <curl/curl.h>
#include <string.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

static constexpr int TICK_INTERVAL_MS = 50;
static constexpr int TICKS_PER_MONITOR_UPDATE = 10;
/* A larger difference between the system clock and the timebase raises an alert. */
static constexpr int64_t MAX_CLOCK_STEP_US = 2 * SECOND_US;

struct daemon {
    struct config config;
    struct daemon_context context;
    struct db db; /* It belongs to the db_writer while that is running. */
    int lock_fd;  /* Marks this process as the database's daemon. -1 until the lock is held. */

    struct board_registry registry;
    struct agent_listener agent_listener;
    struct control_server control_server;
    struct control_context control_context;
    struct count_log_poller count_log_poller;
    struct backup backup;
    struct status_poller status_poller;
    struct alert_rules alert_rules;
    struct push_worker push_worker;
    struct http_server http_server;

    uv_timer_t tick_timer;
    struct event_loop_signals signals;
    uint64_t tick_count;
    int64_t stop_request_id; /* The control request that waits for the daemon to exit, or 0. */
};

/* Raises an alert while the system clock differs from the daemon's timebase by more than MAX_CLOCK_STEP_US. */
static void update_clock_alert(struct daemon *daemon)
{
    int64_t step_us = timebase_create().offset_us - daemon->context.timebase.offset_us;
    struct error alert;
    bool has_stepped = llabs(step_us) > MAX_CLOCK_STEP_US;
    if (has_stepped)
        error_set(&alert,
                  "the system clock has been set, by %+.0f s, and the stored times still follow the old setting; if "
                  "the new time is correct, restart the daemon",
                  (double)step_us / 1e6);
    journal_set_alert(&daemon->context.journal, nullptr, ALERT_CLOCK, nullptr, has_stepped ? alert.message : nullptr);
}

static void update_database_alert(struct daemon *daemon)
{
    struct error write_error;
    char *text = nullptr;
    if (db_writer_is_failing(&daemon->context.writer, &write_error))
        text = text_format("%s; the boards are still supervised and no record is lost, but the results are not up to "
                           "date until the database can be written",
                           write_error.message);
    journal_set_alert(&daemon->context.journal, nullptr, ALERT_DATABASE, nullptr, text);
    free(text);
}

/* The callback of the alert rules. `board_name` is nullptr for an alert about the whole campaign. */
static void on_rule_alert(void *owner, const char *board_name, enum alert_kind kind, const char *qualifier,
                          const char *text)
{
    struct daemon *daemon = owner;
    const struct board *board = board_name ? board_registry_find_board(&daemon->registry, board_name) : nullptr;
    if (board_name && !board)
        return; /* The board is known only from logs that were imported after the daemon started. */
    journal_set_alert(&daemon->context.journal, board ? &board->subject : nullptr, kind, qualifier, text);
}

static void evaluate_alert_rules(struct daemon *daemon)
{
    /* With a timeout of 0, this returns the latest snapshot without waiting for a newer one. */
    struct status_snapshot *snapshot = status_poller_get_snapshot(&daemon->status_poller, 0, 0);
    alert_rules_evaluate(&daemon->alert_rules, &daemon->config, snapshot);
    status_snapshot_release(snapshot);
}

/* Stores how far delivery to each destination has advanced, so that the next daemon resumes there. */
static void submit_push_progress(struct daemon *daemon)
{
    json_t *progress = push_worker_take_progress(&daemon->push_worker);
    if (!progress)
        return;
    struct db_update update = {.type = DB_UPDATE_DESTINATION_PROGRESS, .destination_progress = progress};
    db_writer_submit(&daemon->context.writer, db_update_create(&update));
}

static void on_tick(uv_timer_t *timer)
{
    struct daemon *daemon = timer->data;
    struct daemon_context *context = &daemon->context;
    board_registry_tick(&daemon->registry);
    if (context->is_stopping && !board_registry_has_active_run(&daemon->registry))
        uv_stop(&context->loop);

    update_clock_alert(daemon);
    update_database_alert(daemon);
    daemon->status_poller.last_loop_tick_ns = clock_get_monotonic_ns();
    if (daemon->tick_count++ % TICKS_PER_MONITOR_UPDATE == 0 && !context->is_passive) {
        evaluate_alert_rules(daemon);
        submit_push_progress(daemon);
    }
    backup_start_if_due(&daemon->backup, &context->loop, &daemon->config);
    sd_notify(false, "WATCHDOG=1");
}

/* Applies `daemon->config` to the parts that support a reload. */
static void apply_config(struct daemon *daemon)
{
    const struct config *config = &daemon->config;
    char *agents_address = address_format(&config->agents_address);
    char *status_address = address_format(&config->status_address);
    log_info("%s%s: agents connect to %s; the live page is at http://%s/", config->name,
             config->simulated ? " (SIMULATED)" : "", agents_address, status_address);
    free(agents_address);
    free(status_address);

    board_registry_configure(&daemon->registry, config);
    if (!daemon->context.is_passive)
        push_worker_configure(&daemon->push_worker, &daemon->status_poller, config);
}

static void on_reload(void *owner, struct config *new_config)
{
    struct daemon *daemon = owner;
    /* The file may specify port 0, in which case only the old config has the port that the system chose. */
    new_config->agents_address = daemon->config.agents_address;
    new_config->status_address = daemon->config.status_address;
    config_close(&daemon->config);
    daemon->config = *new_config;
    apply_config(daemon);
}

/* Stops every workload after its current iteration. The event loop ends when all have stopped. `user` is the operator
 * for the journal, or nullptr after a signal. */
static void begin_campaign_stop(struct daemon *daemon, const char *user)
{
    journal_add_entry(&daemon->context.journal, nullptr, JOURNAL_KIND_STOP, user,
                      "each workload finishes its iteration");
    daemon->context.is_stopping = true;
}

static void on_stop(void *owner, int64_t request_id, const char *user)
{
    struct daemon *daemon = owner;
    daemon->stop_request_id = request_id;
    begin_campaign_stop(daemon, user);
}

/* The first SIGINT stops the campaign. Any other signal ends only the daemon. */
static void on_signal(uv_signal_t *handle, int signal_number)
{
    struct daemon *daemon = handle->data;
    if (signal_number == SIGINT && !daemon->context.is_stopping && !daemon->context.is_passive) {
        begin_campaign_stop(daemon, nullptr);
        return;
    }
    log_info("exiting; the workloads keep running, and their agents keep the records for the next daemon");
    uv_stop(&daemon->context.loop);
}

static void on_request_done(void *owner, int64_t request_id, bool has_succeeded, const char *text)
{
    control_server_send_text(owner, request_id, has_succeeded, text);
}

/* Connects the parts to each other. It opens no file or socket, and starts no thread. */
static void initialize_parts(struct daemon *daemon)
{
    struct daemon_context *context = &daemon->context;
    uv_loop_init(&context->loop);
    event_loop_catch_signals(&context->loop, &daemon->signals, on_signal, daemon);
    context->timebase = timebase_create();
    journal_open(&context->journal, &context->timebase, &context->writer);
    context->on_request_done = on_request_done;
    context->request_owner = &daemon->control_server;

    daemon->lock_fd = -1;
    daemon->registry.context = context;
    daemon->agent_listener.registry = &daemon->registry;
    daemon->agent_listener.is_simulated = daemon->config.simulated;
    daemon->backup.journal = &context->journal;
    daemon->alert_rules = (struct alert_rules){.on_alert = on_rule_alert, .owner = daemon};
    daemon->control_server.on_request = control_handlers_on_request;
    daemon->control_server.owner = &daemon->control_context;
    daemon->control_context = (struct control_context){
        .server = &daemon->control_server,
        .registry = &daemon->registry,
        .journal = &context->journal,
        .config = &daemon->config,
        .on_reload = on_reload,
        .on_stop = on_stop,
        .owner = daemon,
    };
}

/* Opens and locks the database, and restores the boards from it. */
static bool open_database(struct daemon *daemon, struct error *err)
{
    if (!store_open(&daemon->db, daemon->config.database_path, STORE_CREATE, err))
        return false;
    daemon->lock_fd = store_acquire_daemon_lock(&daemon->db, err);
    return daemon->lock_fd >= 0 && board_registry_load(&daemon->registry, &daemon->db, &daemon->config, err);
}

/* Starts listening for agents, for HTTP clients and for operator commands. */
static bool open_servers(struct daemon *daemon, struct error *err)
{
    struct config *config = &daemon->config;
    int agents_fd = address_listen(&config->agents_address, err);
    if (agents_fd < 0 || !agent_listener_open(&daemon->agent_listener, agents_fd, err))
        return false;

    status_poller_start(&daemon->status_poller, config->database_path, &daemon->context.journal);
    int status_fd = address_listen(&config->status_address, err);
    if (status_fd < 0 || !http_server_start(&daemon->http_server, status_fd, &daemon->status_poller, err))
        return false;

    int control_fd = control_listen(config->database_path, err);
    return control_fd >= 0 && control_server_open(&daemon->control_server, &daemon->context.loop, control_fd, err);
}

static void start_supervision(struct daemon *daemon)
{
    struct daemon_context *context = &daemon->context;
    db_writer_start(&context->writer, &context->loop, &daemon->db, board_registry_on_committed, &daemon->registry);
    apply_config(daemon);
    if (daemon->config.counts_path)
        count_log_poller_start(&daemon->count_log_poller, &daemon->config, &context->writer);
    else
        log_warning("the campaign file does not set `beam.counts`, so the beam is unknown until you run `beamrig "
                    "import counts` or `beamrig beam`");
    event_loop_start_timer(&context->loop, &daemon->tick_timer, on_tick, TICK_INTERVAL_MS, daemon);
}

/* Pushes the last events. The db_writer must have stopped, so that those events are in the database. */
static void stop_pushing(struct daemon *daemon)
{
    status_poller_stop(&daemon->status_poller);
    push_worker_stop(&daemon->push_worker);
    json_auto_t *progress = push_worker_take_progress(&daemon->push_worker);
    if (!progress)
        return;
    db_begin_write(&daemon->db);
    destinations_save_progress(&daemon->db, progress);
    /* After a failure, the next daemon merely sends some events again. */
    struct error ignored;
    (void)db_end_transaction(&daemon->db, &ignored);
}

/* Stops the sources of updates, then the db_writer, and then the parts that read what it has committed. Fails if some
 * records could not be stored. */
static bool stop_supervision(struct daemon *daemon, struct error *err)
{
    backup_detach(&daemon->backup);
    count_log_poller_stop(&daemon->count_log_poller);
    board_registry_abandon_agentless_runs(&daemon->registry);
    bool ok = db_writer_stop(&daemon->context.writer, err);
    board_registry_send_final_acks(&daemon->registry);
    stop_pushing(daemon);
    return ok;
}

/* Closes every connection to the database, and releases the lock. */
static void close_database(struct daemon *daemon)
{
    http_server_stop(&daemon->http_server);
    status_poller_close(&daemon->status_poller);
    store_close(&daemon->db);
    if (daemon->lock_fd >= 0) {
        control_remove_socket(daemon->config.database_path);
        close(daemon->lock_fd);
    }
}

/* Fails if a board was not seen to stop its run, because it had stopped responding. */
static bool check_boards_stopped(const struct board_registry *registry, struct error *err)
{
    char names[600] = "";
    for (size_t i = 0; i < registry->board_count; i++)
        if (registry->boards[i]->supervisor.run_state != RUN_STATE_NONE)
            text_append(names, sizeof names, "%s%s", names[0] ? ", " : "", registry->boards[i]->subject.name);
    if (!names[0])
        return true;
    return fail(err,
                "the daemon has stopped, but could not stop %s. Such a board may still be running its workload and "
                "holding records: reconnect it, start the daemon, and run `beamrig stop` again",
                names);
}

/* Reports the outcome of stopping the campaign. `shutdown_error` is nullptr if the daemon shut down cleanly. */
static void report_campaign_stop(struct daemon *daemon, const struct error *shutdown_error)
{
    struct error board_error;
    const struct error *error = shutdown_error;
    if (!check_boards_stopped(&daemon->registry, &board_error)) {
        log_warning("%s", board_error.message);
        error = shutdown_error ? shutdown_error : &board_error;
    }
    control_server_send_text(&daemon->control_server, daemon->stop_request_id, !error,
                             error ? error->message : "Stopped.");
}

static void close_parts(struct daemon *daemon)
{
    alert_rules_close(&daemon->alert_rules);
    control_server_close(&daemon->control_server);
    agent_listener_close(&daemon->agent_listener);
    board_registry_close(&daemon->registry);
    event_loop_close(&daemon->context.loop);
    journal_close(&daemon->context.journal);
}

static bool run_campaign(struct daemon *daemon, struct error *err)
{
    initialize_parts(daemon);
    bool ok = cipher_read_key_file(&daemon->agent_listener.key, daemon->config.key_path, err) &&
              open_database(daemon, err) && open_servers(daemon, err);
    if (ok) {
        start_supervision(daemon);
        sd_notify(false, "READY=1");
        uv_run(&daemon->context.loop, UV_RUN_DEFAULT);
        sd_notify(false, "STOPPING=1");
        ok = stop_supervision(daemon, err);
    }
    /* The database is closed before `beamrig stop` returns, so that the operator can copy it at once. */
    close_database(daemon);
    if (daemon->context.is_stopping)
        report_campaign_stop(daemon, ok ? nullptr : err);
    close_parts(daemon);
    return ok;
}

bool daemon_run(const char *config_path, bool is_passive, struct error *err)
{
    curl_global_init(CURL_GLOBAL_DEFAULT); /* This is not thread-safe, so it precedes the start of any thread. */
    struct daemon *daemon = NEW(struct daemon);
    daemon->context.is_passive = is_passive;
    bool ok = config_load(&daemon->config, config_path, nullptr, err) && run_campaign(daemon, err);
    config_close(&daemon->config);
    free(daemon);
    return ok;
}
