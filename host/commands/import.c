/* `beamrig import`: parses the command line, and runs one of the subcommands in importers.h. */
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"
#include "host/commands/importers.h"

#include <math.h>

enum import_kind : uint8_t { IMPORT_COUNTS, IMPORT_POSITIONS, IMPORT_LOGS, IMPORT_RADIATION_SETUP };
static const char *const import_kind_names[] = {"counts", "positions", "logs", "radiation-setup", nullptr};

static json_t *(*const importers[])(const struct import_request *, struct error *) = {
    [IMPORT_COUNTS] = import_counts,
    [IMPORT_POSITIONS] = import_positions,
    [IMPORT_LOGS] = import_logs,
    [IMPORT_RADIATION_SETUP] = import_radiation_setup,
};

/* Rejects an option of another subcommand, which would otherwise be silently ignored. */
static bool check_options_apply(const struct import_request *request, enum import_kind kind, struct error *err)
{
    const struct {
        const char *name;
        bool is_given, applies;
    } options[] = {
        {"column", request->column != nullptr, kind == IMPORT_COUNTS},
        {"values", request->reading_kind != READINGS_UNKNOWN, kind == IMPORT_COUNTS},
        {"correct-zone", request->correct_timezone, kind == IMPORT_COUNTS},
        {"replace", request->replace, kind == IMPORT_COUNTS || kind == IMPORT_LOGS},
        {"facility-factor", !isnan(request->facility_factor), kind == IMPORT_POSITIONS},
        {"facility-distance", !isnan(request->facility_distance_m), kind == IMPORT_POSITIONS},
        {"critical", request->critical_pattern != nullptr, kind == IMPORT_LOGS},
        {"output", request->output_path != nullptr, kind == IMPORT_RADIATION_SETUP},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_given && !options[i].applies)
            return fail(err, "--%s does not apply to `beamrig import %s`; see --help", options[i].name,
                        import_kind_names[kind]);
    return true;
}

/* `operands` are the subcommand's name and the paths. */
static json_t *run_import(struct import_request *request, struct cli_operands operands, struct error *err)
{
    int kind = operands.count > 0 ? text_find_choice(operands.values[0], import_kind_names) : -1;
    if (kind < 0 || operands.count < 2) {
        error_set(err,
                  "expected what to import (%s) and at least one path, as in `beamrig import counts --timezone "
                  "Europe/London countlog-*.txt`",
                  text_join_choices(import_kind_names).text);
        return nullptr;
    }
    request->paths = (struct cli_operands){operands.values + 1, operands.count - 1};
    if (!check_options_apply(request, kind, err) ||
        !timezone_select(request->timezone_name ? request->timezone_name : "UTC", err))
        return nullptr;
    return importers[kind](request, err);
}

bool command_import(int argc, char **argv, struct error *err)
{
    /* Only the summary of positions has rows. */
    static const struct table_column position_columns[] = {
        {"dut", "board", false},
        {"from", "from", false},
        {"to", "to", false},
        {"facility_factor", "facility factor", true},
        {"attenuation", "attenuation", true},
        {},
    };
    struct import_request request = {
        .database_path = DEFAULT_DATABASE_PATH, .facility_factor = NAN, .facility_distance_m = NAN};
    int date_order = DATE_ORDER_UNKNOWN, reading_kind = READINGS_UNKNOWN;
    bool as_json = false;
    struct cli_operands operands;
    const struct cli_option option_table[] = {
        CLI_DATABASE(&request.database_path),
        CLI_TEXT("timezone", "ZONE", &request.timezone_name, "the time zone of the files, such as Europe/London"),
        CLI_CHOICE("dates", &date_order, date_order_names,
                   "the order of dates such as 07/12/2023: day-first or month-first (default: inferred)"),
        CLI_TEXT("column", "NAME", &request.column, "counts: the heading or number of the column to read"),
        CLI_CHOICE("values", &reading_kind, reading_kind_names,
                   "counts: total, interval, rate (per second) or flux (n/cm2/s) (default: inferred)"),
        CLI_FLAG("replace", &request.replace,
                 "counts: use these instead of all stored counts; logs: read already imported logs again"),
        CLI_FLAG("correct-zone", &request.correct_timezone,
                 "counts: stop using the stored counts that were read in another time zone"),
        CLI_NUMBER("facility-factor", &request.facility_factor, 1e-6, 1e15,
                   "positions: n/cm2 per monitor count, for rows without a facility factor"),
        CLI_NUMBER("facility-distance", &request.facility_distance_m, 0.01, 500,
                   "positions: metres from the source to the reference point, for rows without an attenuation"),
        CLI_TEXT("critical", "PATTERN", &request.critical_pattern,
                 "logs: a regular expression that matches critical #ERR lines (default: the word 'critical')"),
        CLI_TEXT("output", "FILE", &request.output_path, "radiation-setup: the file to write (default campaign.yaml)"),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv,
              "import counts|positions|logs --timezone ZONE PATH...\n"
              "       beamrig import radiation-setup server_parameters.yaml [--output FILE]",
              option_table, &operands);
    request.date_order = date_order;
    request.reading_kind = reading_kind;

    json_auto_t *summary = run_import(&request, operands, err);
    if (!summary)
        return false;
    command_print_result(summary, as_json, position_columns, "positions");
    return true;
}
