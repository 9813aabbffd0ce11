#include "host/config/schema.h"

#include "host/config/config.h"
#include "host/store/event_types.h"

const char *const config_push_formats[] = {"auto", "json", "influx", nullptr};
const char *const config_alert_formats[] = {"auto", "json", "ntfy", "slack", "heartbeat", nullptr};

static const char *const report_protocol_names[] = {
    [REPORT_PROTOCOL_BEAMRIG] = "beamrig",
    [REPORT_PROTOCOL_LOG_HELPER] = "libLogHelper",
    nullptr,
};

static const struct yaml_field beam_fields[] = {
    YAML_FIELD(config_beam, "counts", counts, YAML_FIELD_STRING),
    YAML_FIELD(config_beam, "timezone", timezone, YAML_FIELD_STRING),
    YAML_FIELD(config_beam, "column", column, YAML_FIELD_STRING),
    YAML_FIELD(config_beam, "values", reading_kind, YAML_FIELD_CHOICE, .choices = reading_kind_names),
    YAML_FIELD(config_beam, "dates", date_order, YAML_FIELD_CHOICE, .choices = date_order_names),
    YAML_FIELD(config_beam, "calibration_percent", calibration_percent, YAML_FIELD_NUMBER, .min = 0, .max = 100),
    YAML_FIELD(config_beam, "facility_factor", facility_factor, YAML_FIELD_NUMBER, .min = 1e-6, .max = 1e15),
    YAML_FIELD(config_beam, "facility_distance_m", facility_distance_m, YAML_FIELD_NUMBER, .min = 0.01, .max = 500),
    {},
};

static const struct yaml_field timeout_fields[] = {
    YAML_FIELD(config_timeouts, "hang", hang_s, YAML_FIELD_DURATION, .min = 0.5, .max = 86400, .default_value = 2),
    YAML_FIELD(config_timeouts, "load", load_s, YAML_FIELD_DURATION, .min = 0.5, .max = 86400, .default_value = 120),
    YAML_FIELD(config_timeouts, "silence", silence_s, YAML_FIELD_DURATION, .min = 1, .max = 86400, .default_value = 5),
    YAML_FIELD(config_timeouts, "boot", boot_s, YAML_FIELD_DURATION, .min = 1, .max = 86400, .default_value = 180),
    YAML_FIELD(config_timeouts, "outage", outage_s, YAML_FIELD_DURATION, .min = 1, .max = 86400, .default_value = 600),
    {},
};

static const struct yaml_field backup_fields[] = {
    YAML_FIELD(config_backups, "folder", directory, YAML_FIELD_STRING),
    YAML_FIELD(config_backups, "every", interval_s, YAML_FIELD_DURATION, .min = 1, .max = 1e6, .default_value = 3600),
    YAML_FIELD(config_backups, "keep", keep_count, YAML_FIELD_INTEGER, .min = 0, .max = 1000, .default_value = 3),
    {},
};

static const struct yaml_field workload_fields[] = {
    YAML_FIELD(config_workload, "name", name, YAML_FIELD_NAME, .required = true),
    YAML_FIELD(config_workload, "bundle", bundle, YAML_FIELD_STRING),
    YAML_FIELD(config_workload, "command", command, YAML_FIELD_STRING),
    YAML_FIELD(config_workload, "reports", report_protocol, YAML_FIELD_CHOICE, .choices = report_protocol_names),
    YAML_FIELD(config_workload, "kill", kill_command, YAML_FIELD_STRING),
    YAML_FIELD(config_workload, "critical", critical_pattern, YAML_FIELD_STRING),
    YAML_FIELD(config_workload, "hang", hang_timeout_s, YAML_FIELD_DURATION, .min = 0.5, .max = 86400),
    YAML_FIELD(config_workload, "baseline", baseline, YAML_FIELD_NAME),
    YAML_FIELD(config_workload, "threads", thread_count, YAML_FIELD_INTEGER, .min = 1, .max = 32),
    YAML_FIELD(config_workload, "scrub_every", scrub_interval_s, YAML_FIELD_DURATION, .min = 0, .max = 1e6),
    {},
};

static const struct yaml_field switch_fields[] = {
    YAML_FIELD(config_switch, "name", name, YAML_FIELD_NAME, .required = true),
    YAML_FIELD(config_switch, "type", type, YAML_FIELD_NAME, .required = true),
    YAML_FIELD(config_switch, "url", url, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "user", user, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "password_file", password_file, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "on", on_request, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "off", off_request, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "state", state_request, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "on_text", on_text, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "header", header, YAML_FIELD_STRING),
    YAML_FIELD(config_switch, "digest", uses_digest_auth, YAML_FIELD_BOOLEAN),
    YAML_FIELD(config_switch, "timeout", timeout_s, YAML_FIELD_DURATION, .min = 0.1, .max = 60, .default_value = 5),
    YAML_FIELD(config_switch, "off_time", off_duration_s, YAML_FIELD_DURATION, .min = 0.1, .max = 120,
               .default_value = 4),
    {},
};

static const struct yaml_field agentless_fields[] = {
    YAML_FIELD(config_agentless, "address", address, YAML_FIELD_STRING),
    YAML_FIELD(config_agentless, "port", port, YAML_FIELD_INTEGER, .min = 1, .max = 65535),
    YAML_FIELD(config_agentless, "shell", shell_command, YAML_FIELD_STRING),
    YAML_FIELD(config_agentless, "reboot", reboot_command, YAML_FIELD_STRING),
    {},
};

static const struct yaml_field board_fields[] = {
    YAML_FIELD(config_board, "name", name, YAML_FIELD_NAME, .required = true),
    YAML_FIELD(config_board, "workloads", workloads, YAML_FIELD_NAME_LIST, .required = true),
    YAML_FIELD(config_board, "turn_time", time_slice_s, YAML_FIELD_DURATION, .min = 1, .max = 1e7),
    YAML_FIELD(config_board, "turn_fluence", time_slice_fluence, YAML_FIELD_NUMBER, .min = 1, .max = 1e20),
    YAML_FIELD(config_board, "turn_events", time_slice_events, YAML_FIELD_INTEGER, .min = 1, .max = 1e9),
    YAML_FIELD(config_board, "switch", switch_name, YAML_FIELD_NAME),
    YAML_FIELD(config_board, "outlet", outlet, YAML_FIELD_INTEGER, .min = 1, .max = 999),
    YAML_FIELD(config_board, "agentless", agentless, YAML_FIELD_MAPPING, .fields = agentless_fields),
    {},
};

static const struct yaml_field position_fields[] = {
    YAML_FIELD(config_position, "board", board, YAML_FIELD_NAME, .required = true),
    YAML_FIELD(config_position, "from", from, YAML_FIELD_STRING),
    YAML_FIELD(config_position, "to", to, YAML_FIELD_STRING),
    YAML_FIELD(config_position, "distance_cm", distance_cm, YAML_FIELD_NUMBER, .min = -1e4, .max = 1e4),
    YAML_FIELD(config_position, "transmission", transmission, YAML_FIELD_NUMBER, .min = 1e-6, .max = 1),
    YAML_FIELD(config_position, "attenuation", attenuation, YAML_FIELD_NUMBER, .min = 1e-6, .max = 2),
    YAML_FIELD(config_position, "facility_factor", facility_factor, YAML_FIELD_NUMBER, .min = 1e-6, .max = 1e15),
    {},
};

#define COMMON_DESTINATION_FIELDS                                                                                      \
    YAML_FIELD(config_destination, "name", name, YAML_FIELD_NAME, .required = true),                                   \
        YAML_FIELD(config_destination, "url", url, YAML_FIELD_STRING, .required = true),                               \
        YAML_FIELD(config_destination, "token_file", token_file, YAML_FIELD_STRING),                                   \
        YAML_FIELD(config_destination, "token_env", token_env, YAML_FIELD_NAME),                                       \
        YAML_FIELD(config_destination, "user", user, YAML_FIELD_STRING),                                               \
        YAML_FIELD(config_destination, "password_file", password_file, YAML_FIELD_STRING),                             \
        YAML_FIELD(config_destination, "password_env", password_env, YAML_FIELD_NAME),                                 \
        YAML_FIELD(config_destination, "ca_file", ca_file, YAML_FIELD_STRING),                                         \
        YAML_FIELD(config_destination, "proxy", proxy, YAML_FIELD_STRING)

static const struct yaml_field push_fields[] = {
    COMMON_DESTINATION_FIELDS,
    YAML_FIELD(config_destination, "format", format_index, YAML_FIELD_CHOICE, .choices = config_push_formats),
    YAML_FIELD(config_destination, "every", interval_s, YAML_FIELD_DURATION, .min = 1, .max = 86400,
               .default_value = 5),
    {},
};

static const struct yaml_field alert_fields[] = {
    COMMON_DESTINATION_FIELDS,
    YAML_FIELD(config_destination, "format", format_index, YAML_FIELD_CHOICE, .choices = config_alert_formats),
    YAML_FIELD(config_destination, "every", interval_s, YAML_FIELD_DURATION, .min = 1, .max = 86400,
               .default_value = 60),
    YAML_FIELD(config_destination, "boards", boards, YAML_FIELD_NAME_LIST),
    {},
};

static const struct yaml_field alert_threshold_fields[] = {
    YAML_FIELD(config_alert_thresholds, "idle", idle_s, YAML_FIELD_DURATION, .min = 1, .max = 1e7,
               .default_value = 300),
    YAML_FIELD(config_alert_thresholds, "beam_off", beam_off_s, YAML_FIELD_DURATION, .min = 1, .max = 1e7,
               .default_value = 300),
    YAML_FIELD(config_alert_thresholds, "disk_gib", disk_gib, YAML_FIELD_NUMBER, .min = 0, .max = 1e9,
               .default_value = 2),
    {},
};

static const struct yaml_field target_fields[] = {
    YAML_FIELD(config_target, "class", class, YAML_FIELD_CHOICE, .choices = rate_class_names),
    YAML_FIELD(config_target, "events", event_count, YAML_FIELD_INTEGER, .min = 1, .max = 1e12),
    YAML_FIELD(config_target, "within_percent", within_percent, YAML_FIELD_NUMBER, .min = 0.01, .max = 1000),
    {},
};

const struct yaml_field config_schema[] = {
    YAML_FIELD(config, "name", name, YAML_FIELD_STRING, .required = true),
    YAML_FIELD(config, "version", version, YAML_FIELD_NUMBER, .min = 1, .max = 1),
    YAML_FIELD(config, "simulated", simulated, YAML_FIELD_BOOLEAN),
    YAML_FIELD(config, "database", database, YAML_FIELD_STRING),
    YAML_FIELD(config, "key_file", key_file, YAML_FIELD_STRING),
    YAML_FIELD(config, "agents", agents, YAML_FIELD_STRING),
    YAML_FIELD(config, "status", status, YAML_FIELD_STRING),
    YAML_FIELD(config, "beam", beam, YAML_FIELD_MAPPING, .fields = beam_fields),
    YAML_FIELD(config, "timeouts", timeouts, YAML_FIELD_MAPPING, .fields = timeout_fields),
    YAML_FIELD(config, "workloads", workloads, YAML_FIELD_MAPPING_LIST, .required = true, .fields = workload_fields,
               .item_size = sizeof(struct config_workload)),
    YAML_FIELD(config, "push", push, YAML_FIELD_MAPPING_LIST, .fields = push_fields,
               .item_size = sizeof(struct config_destination)),
    YAML_FIELD(config, "alerts", alerts, YAML_FIELD_MAPPING_LIST, .fields = alert_fields,
               .item_size = sizeof(struct config_destination)),
    YAML_FIELD(config, "watch", alert_thresholds, YAML_FIELD_MAPPING, .fields = alert_threshold_fields),
    YAML_FIELD(config, "target", target, YAML_FIELD_MAPPING, .fields = target_fields),
    YAML_FIELD(config, "backups", backups, YAML_FIELD_MAPPING, .fields = backup_fields),
    YAML_FIELD(config, "switches", switches, YAML_FIELD_MAPPING_LIST, .fields = switch_fields,
               .item_size = sizeof(struct config_switch)),
    YAML_FIELD(config, "boards", boards, YAML_FIELD_MAPPING_LIST, .required = true, .fields = board_fields,
               .item_size = sizeof(struct config_board)),
    YAML_FIELD(config, "positions", positions, YAML_FIELD_MAPPING_LIST, .fields = position_fields,
               .item_size = sizeof(struct config_position)),
    {},
};
