#include "common/protocol/exit_report.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

static const char *const exit_reason_spellings[] = {
    [EXIT_REASON_UNKNOWN] = "unknown",      [EXIT_REASON_STOPPED] = "stopped",
    [EXIT_REASON_RESTART] = "restart",      [EXIT_REASON_FINISHED] = "finished",
    [EXIT_REASON_ABORTED] = "aborted",      [EXIT_REASON_DEVICE_ERROR] = "device_error",
    [EXIT_REASON_START_FAILED] = "refused",
};

static const char *const kill_reason_spellings[] = {
    [KILL_REASON_NONE] = nullptr,
    [KILL_REASON_UNKNOWN] = "unknown",
    [KILL_REASON_STOP] = "stop",
    [KILL_REASON_HANG] = "hang",
    [KILL_REASON_LOAD_TIMEOUT] = "load_timeout",
    [KILL_REASON_CORRUPT_MESSAGE] = "garbled",
};

static bool parse_device_error(struct exit_report *report, const json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "'error' of an exit report", err);
    report->device_error_name = field_reader_get_string(&fields, "name");
    report->device_error_code = (int)field_reader_get_integer(&fields, "code");
    return fields.is_valid;
}

bool exit_report_parse_json(struct exit_report *report, json_t *json, struct error *err)
{
    struct field_reader fields = field_reader_make(json, "exit report", err);
    *report = (struct exit_report){.details = json};
    report->reason_text = field_reader_get_string(&fields, "reason");
    report->reason = spelling_find_index(report->reason_text, exit_reason_spellings, COUNT_OF(exit_reason_spellings),
                                         EXIT_REASON_UNKNOWN);
    report->time_ns = field_reader_get_integer(&fields, "time_ns");
    report->message = field_reader_get_optional_string(&fields, "message");
    report->requests_power_cycle = field_reader_get_optional_boolean(&fields, "power_cycle");
    if (fields.is_valid && field_reader_has_field(&fields, "error"))
        return parse_device_error(report, json_object_get(json, "error"), err);
    return fields.is_valid;
}

json_t *exit_report_format_json(const struct exit_report *report)
{
    json_t *json = JSON_OBJECT({"type", json_from_text(EXIT_REPORT_MESSAGE_TYPE)},
                               {"reason", json_from_text(exit_report_get_reason_text(report))});
    if (report->details)
        json_object_update_missing(json, report->details);
    if (report->message)
        json_object_set_new(json, "message", json_from_text(report->message));
    if (report->device_error_name)
        json_object_set_new(json, "error",
                            JSON_OBJECT({"name", json_from_text(report->device_error_name)},
                                        {"code", json_integer(report->device_error_code)}));
    json_object_set_new(json, "time_ns", json_integer(report->time_ns));
    if (report->requests_power_cycle)
        json_object_set_new(json, "power_cycle", json_true());
    return json;
}

const char *exit_report_get_reason_text(const struct exit_report *report)
{
    /* The agent holds the reason in memory that is in the beam. Aborting would lose the run's `exited` record. */
    if (report->reason >= COUNT_OF(exit_reason_spellings))
        return exit_reason_spellings[EXIT_REASON_UNKNOWN];
    if (report->reason == EXIT_REASON_UNKNOWN && report->reason_text)
        return report->reason_text;
    return exit_reason_spellings[report->reason];
}

enum kill_reason kill_reason_parse(const char *text)
{
    if (!text)
        return KILL_REASON_NONE;
    return spelling_find_index(text, kill_reason_spellings, COUNT_OF(kill_reason_spellings), KILL_REASON_UNKNOWN);
}

const char *kill_reason_get_text(enum kill_reason reason)
{
    if (reason >= COUNT_OF(kill_reason_spellings)) /* A bit flip. */
        return kill_reason_spellings[KILL_REASON_UNKNOWN];
    return kill_reason_spellings[reason];
}
