/* The campaign file, parsed and validated. docs/campaign.md describes each key, and schema.c maps the keys to these
 * structs. A string that is absent is nullptr, and a number that is absent and has no default is NaN. `line` is the
 * line on which an entry starts.
 *
 * A config owns everything that it points to, until config_close. The config_create_* functions return copies, which
 * remain valid after the config has been replaced by a reload. */
#pragma once

#include "common/net/address.h"
#include "common/protocol/start_command.h"
#include "host/import/count_text.h"
#include "host/power/outlet.h"
#include "host/push/destination.h"
#include "host/yaml/yaml_reader.h"

/* How an external program reports its iterations and errors. */
enum config_report_protocol : uint8_t { REPORT_PROTOCOL_BEAMRIG, REPORT_PROTOCOL_LOG_HELPER };

/* A workload has either a `bundle` or the `command` of an external program. */
struct config_workload {
    int line;
    const char *name;
    const char *baseline; /* The name of the workload whose fluence this one matches. */

    const char *bundle; /* A path on the board. */
    double thread_count, scrub_interval_s;

    const char *command, *kill_command, *critical_pattern;
    double hang_timeout_s;
    int report_protocol; /* enum config_report_protocol */
};

struct config_switch {
    int line;
    const char *name, *type, *url, *user, *password_file;
    double timeout_s, off_duration_s;
    /* These apply only to SWITCH_TYPE_HTTP and SWITCH_TYPE_COMMAND. See struct outlet. */
    const char *on_request, *off_request, *state_request, *on_text, *header;
    bool uses_digest_auth;
};

struct config_board {
    int line;
    const char *name;
    struct yaml_list workloads; /* Of const char *: workload names, in the order in which they run. */
    /* At most one is set. It ends the time slice of a workload, after which the board runs the next. */
    double time_slice_s, time_slice_fluence, time_slice_events;
    const char *switch_name;
    double outlet;
    struct config_agentless {
        int line;
        const char *address; /* nullptr for a board that has an agent. */
        const char *shell_command, *reboot_command;
        double port;
    } agentless;
};

/* The position of a board in the beam during a time span. */
struct config_position {
    int line;
    const char *board, *from, *to;
    double distance_cm, transmission;
    /* config_load derives these from the other keys if they are absent. They remain NaN if that is not possible. */
    double attenuation, facility_factor;
    int64_t from_us, to_us; /* `from` and `to`, parsed; 0 and INT64_MAX if absent. */
};

struct config_destination {
    int line;
    const char *name, *url, *user, *token_file, *token_env, *password_file, *password_env, *ca_file, *proxy;
    int format_index; /* Into config_push_formats or config_alert_formats. */
    double interval_s;
    struct yaml_list boards; /* Of const char *: board names. */
};

struct config {
    int line;
    double version;
    const char *name, *database, *key_file, *agents, *status;
    bool simulated;
    struct config_beam {
        int line;
        const char *counts, *timezone, *column;
        int reading_kind; /* enum reading_kind */
        int date_order;   /* enum date_order */
        double facility_factor, facility_distance_m, calibration_percent;
    } beam;
    struct config_timeouts {
        int line;
        double hang_s, load_s, silence_s, boot_s, outage_s;
    } timeouts;
    struct config_backups {
        int line;
        const char *directory;
        double interval_s, keep_count;
    } backups;
    struct config_alert_thresholds {
        int line;
        double idle_s, beam_off_s, disk_gib;
    } alert_thresholds;
    struct config_target {
        int line;
        int class;          /* enum event_class */
        double event_count; /* config_load derives it from `within_percent` if that is set. */
        double within_percent;
    } target;
    struct yaml_list workloads;    /* Of struct config_workload. */
    struct yaml_list switches;     /* Of struct config_switch. */
    struct yaml_list boards;       /* Of struct config_board. */
    struct yaml_list positions;    /* Of struct config_position. */
    struct yaml_list push, alerts; /* Of struct config_destination. */

    /* Resolved against the directory of the campaign file. `counts_path` may also be a URL, or nullptr. */
    char *database_path, *key_path, *counts_path, *backups_path;
    struct address agents_address, status_address;
    struct yaml_reader reader;
};

/* The commented campaign file that `beamrig init` writes. */
extern const char config_template[];

/* Reads and validates the file at `path`, which must outlive the config. The caller calls config_close, also after a
 * failure.
 *
 * If `running` is nullptr, this also selects the time zone of the process. For a reload, `running` is the active
 * config; the call then has no side effects, and fails if the file changes a key that requires a restart. */
[[nodiscard]] bool config_load(struct config *config, const char *path, const struct config *running,
                               struct error *err);
void config_close(struct config *config);

/* These return nullptr if there is no such entry, or if the name is nullptr. */
const struct config_workload *config_find_workload(const struct config *config, const char *name);
const struct config_board *config_find_board(const struct config *config, const char *name);
const struct config_switch *config_find_switch(const struct config *config, const char *name);
const struct config_position *config_find_position(const struct config *config, const char *board_name,
                                                   int64_t time_us);

/* These require `index` to be less than the count of `config->boards` or of `board->workloads`, respectively. */
const struct config_board *config_get_board(const struct config *config, size_t index);
const struct config_workload *config_get_board_workload(const struct config *config, const struct config_board *board,
                                                        size_t index);

/* Returns the options for reading the count log while the campaign runs. They borrow from the config. */
struct count_options config_get_count_options(const struct config *config);

/* Returns the text of the file with the path of every URL replaced by asterisks, also in comments, because the path of
 * a webhook is its secret. The caller frees it. */
[[nodiscard]] char *config_format_redacted_text(const struct config *config);

/* Returns the command that starts `workload` on a board. The caller frees it. */
[[nodiscard]] struct start_command *config_create_start_command(const struct config *config,
                                                                const struct config_workload *workload);

/* Returns the power outlet of `board`, or nullptr if it has none. The caller calls outlet_free. */
[[nodiscard]] struct outlet *config_create_outlet(const struct config *config, const struct config_board *board);

/* Returns the entries of `push`, followed by those of `alerts`. The caller calls destination_list_free. */
[[nodiscard]] struct destination_list config_create_destinations(const struct config *config);

/* How the daemon controls a board that has no agent. It owns its strings. */
struct agentless_settings {
    char *address;           /* The IPv4 address from which the board sends its log datagrams. */
    char *listen_host;       /* The host part of the `agents` address, on which the daemon receives them. */
    int port;                /* The UDP port on which the daemon receives them. */
    char *shell_command;     /* Runs a script, given on its standard input, on the board: for example `ssh board sh`. */
    char *working_directory; /* For `shell_command`. */
    char *reboot_command;    /* Runs on the board. It is nullptr if the board cannot be rebooted. */
    char **kill_commands;    /* The distinct kill commands of all of the board's workloads. */
    size_t kill_command_count;
};

/* Returns nullptr if `board` has an agent. The caller calls agentless_settings_free. */
[[nodiscard]] struct agentless_settings *config_create_agentless_settings(const struct config *config,
                                                                          const struct config_board *board);
/* Accepts nullptr. */
void agentless_settings_free(struct agentless_settings *settings);
