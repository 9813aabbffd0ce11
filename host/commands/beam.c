/* `beamrig beam`: records the nominal state of the beam for times without monitor readings, undoes such a mark, or
 * lists the marks. A change is journalled, and alters no recorded data. */
#include "common/base/text.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/report/annotations.h"
#include "host/store/beam_marks.h"
#include "host/store/journal.h"

#include <math.h>

enum mark_state : uint8_t { MARK_STATE_ON, MARK_STATE_OFF, MARK_STATE_UNKNOWN };
static const char *const mark_state_names[] = {"on", "off", "unknown", nullptr};

struct mark {
    enum mark_state state;
    int64_t time_us;
    double flux; /* of a mark that is on, in n/cm2/s; NaN to reuse the previous one's */
};

struct beam_options {
    const char *database_path, *time, *timezone_name;
    double flux;     /* NaN without --flux */
    int64_t undo_id; /* 0 without --undo */
    struct cli_operands operands;
};

static json_t *list_marks(struct db *db, void *, struct error *)
{
    return JSON_OBJECT({"marks", annotations_list_beam_marks(db)});
}

/* Returns the flux to store: 0 if the beam is off, and NaN if it is unknown, or is on with no flux to reuse. */
static double resolve_mark_flux(struct db *db, const struct mark *mark)
{
    switch (mark->state) {
    case MARK_STATE_ON:
        return isnan(mark->flux) ? beam_marks_get_last_flux(db, mark->time_us) : mark->flux;
    case MARK_STATE_OFF:
        return 0;
    case MARK_STATE_UNKNOWN:
        break;
    }
    return NAN;
}

/* Stores and journals a mark: the state of the beam from a time on, as an operator entered it. `context` is a struct
 * mark. Returns the list of marks, or nullptr on failure. */
static json_t *add_mark(struct db *db, void *context, struct error *err)
{
    const struct mark *mark = context;
    double flux = resolve_mark_flux(db, mark);
    if (mark->state == MARK_STATE_ON && isnan(flux)) {
        error_set(err,
                  "no earlier mark has a flux to reuse; pass --flux, in n/cm2/s at the facility's reference point");
        return nullptr;
    }
    beam_marks_add_mark(db, mark->time_us, flux);
    journal_table_add_command(db, JOURNAL_KIND_BEAM, "nominally %s from %s", mark_state_names[mark->state],
                              clock_format_utc(mark->time_us).text);
    return list_marks(db, nullptr, err);
}

/* Undoes the mark whose id `context` points to. Returns the list of marks, or nullptr if it is not active. */
static json_t *undo_mark(struct db *db, void *context, struct error *err)
{
    long long id = *(const int64_t *)context;
    if (!beam_marks_undo_mark(db, id, clock_get_utc_us())) {
        error_set(err, "--undo %lld: no active mark has this id; `beamrig beam` lists them", id);
        return nullptr;
    }
    journal_table_add_command(db, JOURNAL_KIND_BEAM, "%lld is undone", id);
    return list_marks(db, nullptr, err);
}

static bool parse_mark(const struct beam_options *options, struct mark *mark, struct error *err)
{
    if (options->operands.count != 1)
        return fail(err, "expected one beam state (on, off or unknown), as in `beamrig beam on --flux 5e6`");
    const char *state_name = options->operands.values[0];
    int state = text_find_choice(state_name, mark_state_names);
    if (state < 0)
        return fail(err, "invalid beam state '%s': expected on, off or unknown", state_name);
    if (options->undo_id)
        return fail(err, "--undo cannot be combined with the beam state '%s'", state_name);
    if (state != MARK_STATE_ON && !isnan(options->flux))
        return fail(err, "--flux applies only to the beam state 'on', not '%s'", state_name);

    *mark = (struct mark){.state = state, .time_us = clock_get_utc_us(), .flux = options->flux};
    bool has_timezone = options->timezone_name != nullptr;
    return !options->time || timezone_parse_time(options->time, has_timezone, &mark->time_us, err);
}

static json_t *run_beam(struct beam_options *options, struct error *err)
{
    if (options->operands.count > 0 || options->time || !isnan(options->flux)) {
        struct mark mark;
        if (!parse_mark(options, &mark, err))
            return nullptr;
        return database_run_update(options->database_path, STORE_WRITE, add_mark, &mark, err);
    }
    if (options->undo_id)
        return database_run_update(options->database_path, STORE_WRITE, undo_mark, &options->undo_id, err);
    return database_run_read(options->database_path, list_marks, nullptr, err);
}

bool command_beam(int argc, char **argv, struct error *err)
{
    struct beam_options options = {.flux = NAN};
    bool as_json = false;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&options.database_path),
        CLI_NUMBER("flux", &options.flux, 1e-9, 1e15,
                   "with on: the flux in n/cm2/s at the facility's reference point (default: the previous mark's)"),
        CLI_TEXT("at", "TIME", &options.time, "the time from which the mark applies (default: now)"),
        CLI_TEXT("timezone", "ZONE", &options.timezone_name, "the time zone of --at, if it has no Z or UTC offset"),
        CLI_INTEGER("undo", &options.undo_id, 1, 1e15, "undo the mark with this id"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "beam [on --flux X | off | unknown] [--at TIME] | --undo ID", option_table,
              &options.operands);
    if (options.timezone_name && !timezone_select(options.timezone_name, err))
        return false;
    json_auto_t *result = run_beam(&options, err);
    if (!result)
        return false;
    command_print_result(result, as_json, annotations_beam_mark_columns, "marks");
    return true;
}
