#include "common/protocol/records.h"

#include "common/base/memory.h"
#include "common/protocol/field_reader.h"

#include <assert.h>

static const char *const type_spellings[] = {
    [RECORD_UNKNOWN] = nullptr,
    [RECORD_SDC] = "sdc",
    [RECORD_PROGRESS] = "progress",
    [RECORD_STARTED] = "started",
    [RECORD_READY] = "ready",
    [RECORD_NOTE] = "note",
    [RECORD_REPAIR] = "repair",
    [RECORD_PERSISTENT_ERROR] = "outlasted",
    [RECORD_ENDING] = "ending",
    [RECORD_EXITED] = "exited",
    [RECORD_XID] = "xid",
    [RECORD_TELEMETRY] = "telemetry",
    [RECORD_AGENT_RESTART] = "born",
};

static const char *const trigger_spellings[] = {
    [REPAIR_TRIGGER_UNKNOWN] = "unknown", [REPAIR_TRIGGER_START] = "start",       [REPAIR_TRIGGER_SDC] = "sdc",
    [REPAIR_TRIGGER_GOLDEN] = "golden",   [REPAIR_TRIGGER_PERIODIC] = "periodic", [REPAIR_TRIGGER_END] = "end",
    [REPAIR_TRIGGER_CLAMP] = "clamp",     [REPAIR_TRIGGER_GUARD] = "guard",       [REPAIR_TRIGGER_CHECKER] = "checker",
};

const char *repair_record_get_trigger_text(const struct repair_record *repair)
{
    if (repair->trigger >= COUNT_OF(trigger_spellings)) /* A bit flip. */
        return trigger_spellings[REPAIR_TRIGGER_UNKNOWN];
    if (repair->trigger == REPAIR_TRIGGER_UNKNOWN && repair->trigger_text)
        return repair->trigger_text;
    return trigger_spellings[repair->trigger];
}

/* Each parse function reports a failure through `fields`. Each format function adds its fields to `body`. */

static struct progress parse_progress(struct field_reader *fields)
{
    return progress_parse_json(field_reader_get_array(fields, "progress"));
}

static void parse_sdc(struct sdc_record *sdc, struct field_reader *fields, json_t *body)
{
    *sdc = (struct sdc_record){.iteration = field_reader_get_integer(fields, "iteration"), .details = body};
    if (field_reader_has_field(fields, "critical"))
        sdc->severity = field_reader_get_boolean(fields, "critical") ? SDC_SEVERITY_CRITICAL : SDC_SEVERITY_TOLERABLE;
    /* The protocol's name for an SDC that an external program reported, instead of the built-in workload. */
    sdc->is_external = field_reader_get_optional_boolean(fields, "guest");
    sdc->repeat_of_iteration = field_reader_get_optional_integer(fields, "repeat_of", 0);
}

static void format_sdc(json_t *body, const struct sdc_record *sdc)
{
    json_object_set_new(body, "iteration", json_integer(sdc->iteration));
    if (sdc->is_external)
        json_object_set_new(body, "guest", json_true());
    if (sdc->severity != SDC_SEVERITY_UNKNOWN)
        json_object_set_new(body, "critical", json_boolean(sdc->severity == SDC_SEVERITY_CRITICAL));
    if (sdc->details)
        json_object_update_missing(body, sdc->details);
    if (sdc->repeat_of_iteration)
        json_object_set_new(body, "repeat_of", json_integer(sdc->repeat_of_iteration));
}

static void parse_started(struct started_record *started, struct field_reader *fields)
{
    const json_t *command = field_reader_get_object(fields, "order");
    started->pid = field_reader_get_optional_integer(fields, "pid", 0);
    struct error err;
    if (!start_command_parse_json(&started->command, command, &err))
        field_reader_add_error(fields, &err);
}

static void format_started(json_t *body, const struct started_record *started)
{
    json_object_set_new(body, "order", start_command_format_json(&started->command));
    json_object_set_new(body, "pid", json_integer(started->pid));
}

static void parse_ready(struct ready_record *ready, struct field_reader *fields)
{
    *ready = (struct ready_record){.setup = field_reader_get_object(fields, "setup")};
    if (field_reader_has_field(fields, "simulated"))
        ready->fault_injection =
            field_reader_get_boolean(fields, "simulated") ? FAULT_INJECTION_ENABLED : FAULT_INJECTION_DISABLED;
}

static void format_ready(json_t *body, const struct ready_record *ready)
{
    if (ready->fault_injection != FAULT_INJECTION_UNREPORTED)
        json_object_set_new(body, "simulated", json_boolean(ready->fault_injection == FAULT_INJECTION_ENABLED));
    json_object_set(body, "setup", ready->setup);
}

static void parse_repair(struct repair_record *repair, struct field_reader *fields)
{
    repair->trigger_text = field_reader_get_string(fields, "occasion");
    repair->trigger = spelling_find_index(repair->trigger_text, trigger_spellings, COUNT_OF(trigger_spellings),
                                          REPAIR_TRIGGER_UNKNOWN);
    repair->iteration = field_reader_get_integer(fields, "iteration");
    repair->word_count = field_reader_get_integer(fields, "words");
    repair->flips = field_reader_get_array(fields, "flips");
}

static void format_repair(json_t *body, const struct repair_record *repair)
{
    json_object_set_new(body, "occasion", json_from_text(repair_record_get_trigger_text(repair)));
    json_object_set_new(body, "iteration", json_integer(repair->iteration));
    json_object_set_new(body, "words", json_integer(repair->word_count));
    json_object_set(body, "flips", repair->flips);
}

static void parse_persistent_error(struct persistent_error_record *error, struct field_reader *fields)
{
    error->has_matched_golden = field_reader_get_boolean(fields, "ever_right");
    if (error->has_matched_golden)
        error->first_iteration = field_reader_get_integer(fields, "iteration");
    else
        error->first_iteration = field_reader_get_optional_integer(fields, "iteration", 0);
    error->batch_index = field_reader_get_optional_integer(fields, "batch", 0);
}

static void format_persistent_error(json_t *body, const struct persistent_error_record *error)
{
    if (error->has_matched_golden || error->first_iteration) {
        json_object_set_new(body, "iteration", json_integer(error->first_iteration));
        json_object_set_new(body, "batch", json_integer(error->batch_index));
    }
    json_object_set_new(body, "ever_right", json_boolean(error->has_matched_golden));
}

static void parse_exit_report(struct exit_report *report, struct field_reader *fields)
{
    json_t *json = field_reader_get_object(fields, "last_words");
    struct error err;
    if (!exit_report_parse_json(report, json, &err))
        field_reader_add_error(fields, &err);
}

static void parse_ending(struct ending_record *ending, struct field_reader *fields)
{
    parse_exit_report(&ending->exit_report, fields);
    ending->progress = parse_progress(fields);
}

static void format_ending(json_t *body, const struct ending_record *ending)
{
    json_object_set_new(body, "last_words", exit_report_format_json(&ending->exit_report));
    json_object_set_new(body, "progress", progress_format_json(&ending->progress));
}

static void parse_exited(struct exited_record *exited, struct field_reader *fields)
{
    *exited = (struct exited_record){.progress = parse_progress(fields)};
    exited->exit_status = field_reader_get_optional_integer(fields, "status", 0);
    exited->signal_number = field_reader_get_optional_integer(fields, "signal", 0);
    exited->kill_reason = kill_reason_parse(field_reader_get_optional_string(fields, "killed_for"));
    exited->has_exit_report = field_reader_has_field(fields, "last_words");
    if (exited->has_exit_report)
        parse_exit_report(&exited->exit_report, fields);
    const char *output = field_reader_get_optional_string(fields, "output");
    exited->output = output ? output : "";
    exited->report_interval_ns = field_reader_get_optional_integer(fields, "spacing_ns", 0);
}

static void format_exited(json_t *body, const struct exited_record *exited)
{
    json_object_set_new(body, "status", json_integer(exited->exit_status));
    json_object_set_new(body, "signal", json_integer(exited->signal_number));
    if (exited->kill_reason != KILL_REASON_NONE)
        json_object_set_new(body, "killed_for", json_from_text(kill_reason_get_text(exited->kill_reason)));
    if (exited->has_exit_report)
        json_object_set_new(body, "last_words", exit_report_format_json(&exited->exit_report));
    json_object_set_new(body, "output", json_from_text(exited->output));
    json_object_set_new(body, "progress", progress_format_json(&exited->progress));
    if (exited->report_interval_ns)
        json_object_set_new(body, "spacing_ns", json_integer(exited->report_interval_ns));
}

static void parse_xid(struct xid_record *xid, struct field_reader *fields)
{
    xid->code = (int)field_reader_get_integer(fields, "code");
    xid->line = field_reader_get_string(fields, "line");
}

static void format_xid(json_t *body, const struct xid_record *xid)
{
    json_object_set_new(body, "code", json_integer(xid->code));
    json_object_set_new(body, "line", json_from_text(xid->line));
}

static json_t *parse_telemetry_readings(struct field_reader *fields)
{
    json_t *readings = field_reader_get_object(fields, "readings");
    struct telemetry telemetry;
    struct error err;
    if (!telemetry_parse_json(&telemetry, readings, &err))
        field_reader_add_error(fields, &err);
    return readings;
}

/* Fills the union member that `record->type` selects. */
static void parse_type_fields(struct record *record, struct field_reader *fields, json_t *body)
{
    switch (record->type) {
    case RECORD_UNKNOWN:
        record->unknown_body = body;
        field_reader_reject_field(fields, "type", "a record type that this version defines");
        break;
    case RECORD_SDC:
        parse_sdc(&record->sdc, fields, body);
        break;
    case RECORD_PROGRESS:
        record->progress = parse_progress(fields);
        break;
    case RECORD_STARTED:
        parse_started(&record->started, fields);
        break;
    case RECORD_READY:
        parse_ready(&record->ready, fields);
        break;
    case RECORD_NOTE:
        record->note_text = field_reader_get_string(fields, "text");
        break;
    case RECORD_REPAIR:
        parse_repair(&record->repair, fields);
        break;
    case RECORD_PERSISTENT_ERROR:
        parse_persistent_error(&record->persistent_error, fields);
        break;
    case RECORD_ENDING:
        parse_ending(&record->ending, fields);
        break;
    case RECORD_EXITED:
        parse_exited(&record->exited, fields);
        break;
    case RECORD_XID:
        parse_xid(&record->xid, fields);
        break;
    case RECORD_TELEMETRY:
        record->telemetry_readings = parse_telemetry_readings(fields);
        break;
    case RECORD_AGENT_RESTART:
        record->clock_offset_us = field_reader_get_integer(fields, "offset_us");
        break;
    }
}

bool record_parse_json(struct record *record, json_t *body, struct error *err)
{
    struct field_reader fields = field_reader_make(body, "record", err);
    const char *type_text = field_reader_get_string(&fields, "type");
    record->type = spelling_find_index(type_text, type_spellings, COUNT_OF(type_spellings), RECORD_UNKNOWN);
    record->sequence = field_reader_get_optional_integer(&fields, "sequence", 0);
    record->time_ns = field_reader_get_integer(&fields, "time_ns");
    parse_type_fields(record, &fields, body);
    return fields.is_valid || fail_with_context(err, "'%s' message", type_text);
}

/* Adds the fields of the union member that `record->type` selects. */
static void format_type_fields(json_t *body, const struct record *record)
{
    switch (record->type) {
    case RECORD_UNKNOWN:
        json_object_update(body, record->unknown_body);
        break;
    case RECORD_SDC:
        format_sdc(body, &record->sdc);
        break;
    case RECORD_PROGRESS:
        json_object_set_new(body, "progress", progress_format_json(&record->progress));
        break;
    case RECORD_STARTED:
        format_started(body, &record->started);
        break;
    case RECORD_READY:
        format_ready(body, &record->ready);
        break;
    case RECORD_NOTE:
        json_object_set_new(body, "text", json_from_text(record->note_text));
        break;
    case RECORD_REPAIR:
        format_repair(body, &record->repair);
        break;
    case RECORD_PERSISTENT_ERROR:
        format_persistent_error(body, &record->persistent_error);
        break;
    case RECORD_ENDING:
        format_ending(body, &record->ending);
        break;
    case RECORD_EXITED:
        format_exited(body, &record->exited);
        break;
    case RECORD_XID:
        format_xid(body, &record->xid);
        break;
    case RECORD_TELEMETRY:
        json_object_set(body, "readings", record->telemetry_readings);
        break;
    case RECORD_AGENT_RESTART:
        json_object_set_new(body, "offset_us", json_integer(record->clock_offset_us));
        break;
    }
}

json_t *record_format_json(const struct record *record)
{
    assert(record->type < COUNT_OF(type_spellings));
    json_t *body = json_object();
    if (record->type != RECORD_UNKNOWN)
        json_object_set_new(body, "type", json_from_text(type_spellings[record->type]));
    format_type_fields(body, record);
    json_object_set_new(body, "time_ns", json_integer(record->time_ns));
    if (record->sequence)
        json_object_set_new(body, "sequence", json_integer(record->sequence));
    return body;
}
