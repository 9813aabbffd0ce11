/* `beamrig fluence`: prints the fluence that reached one board during a time span. */
#include "host/accounting/board_fluence.h"
#include "host/beam/timezone.h"
#include "host/commands/commands.h"

struct fluence_request {
    const char *board_name;
    struct time_span span;
};

/* The command reports what physically reached the board. Excluded fluence is therefore included in the total and also
 * given separately, and the times with the beam on or unknown include excluded time. */
static struct fluence_totals load_totals(struct db *db, const struct fluence_request *request)
{
    struct time_span span = request->span;
    struct beam_history beam = {};
    beam_history_load(&beam, db, 0);
    struct board_fluence board = board_fluence_load(db, &beam, request->board_name);
    double excluded_fluence = board_fluence_get_totals_between(&board, span.from_us, span.to_us).excluded_fluence;
    board_fluence_ignore_exclusions(&board);
    struct fluence_totals totals = board_fluence_get_totals_between(&board, span.from_us, span.to_us);
    totals.excluded_fluence = excluded_fluence;
    board_fluence_close(&board);
    beam_history_close(&beam);
    return totals;
}

/* Returns a new object with the output of the command, or nullptr after a failure. */
static json_t *query_fluence(struct db *db, void *context, struct error *err)
{
    const struct fluence_request *request = context;
    if (!database_check_board_exists(db, request->board_name, err))
        return nullptr;
    struct fluence_totals totals = load_totals(db, request);
    bool has_known_beam = totals.unknown_us < (double)(request->span.to_us - request->span.from_us);

    json_t *json = json_object();
    json_object_set_new(json, "dut", json_from_text(request->board_name));
    json_object_set_new(json, "from", json_from_text(clock_format_utc(request->span.from_us).text));
    json_object_set_new(json, "to", json_from_text(clock_format_utc(request->span.to_us).text));
    json_object_set_new(json, "fluence", has_known_beam ? json_real(totals.fluence) : json_null());
    json_object_set_new(json, "beam_on_s", json_real(totals.beam_on_us / 1e6));
    json_object_set_new(json, "unknown_beam_s", json_real(totals.unknown_us / 1e6));
    json_object_set_new(json, "excluded_fluence", json_real(totals.excluded_fluence));
    json_object_set_new(json, "nominal", json_boolean(totals.nominal_us > 0));
    return json;
}

static void print_table(json_t *result)
{
    static const struct table_column columns[] = {
        {"dut", "board", false},
        {"from", "from", false},
        {"to", "to", false},
        {"fluence", "n/cm2", true},
        {"beam_on_s", "beam on, s", true},
        {"unknown_beam_s", "unknown, s", true},
        {"excluded_fluence", "excluded n/cm2", true},
        {},
    };
    json_auto_t *rows = json_pack("[O]", result);
    table_print_simulated_warning(stdout, result);
    table_print(stdout, columns, rows);
    if (json_get_boolean(result, "nominal"))
        puts("The fluence is nominal: some or all of it comes from a flux that an operator entered and no monitor "
             "measured.");
}

bool command_fluence(int argc, char **argv, struct error *err)
{
    const char *database_path = nullptr, *from = nullptr, *to = nullptr, *timezone_name = nullptr;
    struct fluence_request request = {};
    bool as_json = false;
    const struct cli_option cli_options[] = {
        CLI_DATABASE(&database_path),
        CLI_TEXT("dut", "NAME", &request.board_name, "name of the board"),
        CLI_SPAN(&from, &to, &timezone_name),
        CLI_JSON(&as_json),
        {},
    };
    cli_parse(argc, argv, "fluence --dut NAME --from TIME --to TIME", cli_options, nullptr);
    if (!request.board_name || !from || !to)
        return fail(err, "--dut, --from and --to are all required, as in --dut board-a --from 2023-12-07T10:00Z --to "
                         "2023-12-07T11:00Z");
    if (!timezone_parse_span(from, to, timezone_name, &request.span, err))
        return false;

    json_auto_t *result = database_run_read(database_path, query_fluence, &request, err);
    if (!result)
        return false;
    if (as_json)
        json_print(result);
    else
        print_table(result);
    return true;
}
