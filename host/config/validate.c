#include "host/config/validate.h"

#include "common/base/text.h"
#include "common/external/severity_rule.h"
#include "host/accounting/board_fluence.h"
#include "host/beam/timezone.h"
#include "host/import/count_log.h"
#include "host/statistics/poisson.h"
#include "host/store/event_types.h"

#include <arpa/inet.h>
#include <math.h>
#include <string.h>

static constexpr size_t MAX_COMMAND_BYTES = 8000;

/* Completes an error message about a password in a URL. */
#define STORED_FILE_REASON "because this file is stored in the database"

/* Prefixes the error with the file name and `line`. Returns false. */
static bool fail_at_line(const struct config *config, int line, struct error *err)
{
    return fail_with_context(err, "%s:%d", config->reader.path, line);
}

static bool check_counts_url(const char *counts, struct error *err)
{
    if (!counts || !count_log_is_url(counts))
        return true;
    const char *authority = strstr(counts, "//") + 2;
    bool has_credentials = authority[strcspn(authority, "@/")] == '@';
    return !has_credentials || fail(err, "the URL in 'counts' must not contain a password, " STORED_FILE_REASON);
}

static bool check_bundle_keys(const struct config_workload *workload, struct error *err)
{
    bool has_command_keys = workload->report_protocol != REPORT_PROTOCOL_BEAMRIG || workload->kill_command ||
                            workload->critical_pattern || !isnan(workload->hang_timeout_s);
    return !has_command_keys || fail(err,
                                     "'reports', 'kill', 'critical' and 'hang' are for a command, but workload '%s' "
                                     "has 'bundle'; remove them",
                                     workload->name);
}

static bool check_command_keys(const struct config_workload *workload, struct error *err)
{
    if (!isnan(workload->thread_count) || !isnan(workload->scrub_interval_s))
        return fail(err, "'threads' and 'scrub_every' are for a bundle, but workload '%s' has 'command'; remove them",
                    workload->name);
    if (strlen(workload->command) > MAX_COMMAND_BYTES)
        return fail(err, "'command' has %zu bytes, and the limit is %zu; move it to a script",
                    strlen(workload->command), MAX_COMMAND_BYTES);
    struct severity_rule rule;
    bool is_pattern_valid = severity_rule_open(&rule, workload->critical_pattern, err);
    severity_rule_close(&rule);
    return is_pattern_valid;
}

static bool check_workload(const struct config *config, const struct config_workload *workload, struct error *err)
{
    const struct config_workload *first_with_name = config_find_workload(config, workload->name);
    if (first_with_name != workload)
        return fail(err, "the workload '%s' is already on line %d; give each workload a unique name", workload->name,
                    first_with_name->line);
    const struct config_workload *baseline = config_find_workload(config, workload->baseline);
    if (workload->baseline && (!baseline || baseline->baseline))
        return fail(err, "'baseline' must name another workload that has no 'baseline' of its own, not '%s'",
                    workload->baseline);
    if (workload->bundle && workload->command)
        return fail(err, "workload '%s' can have 'bundle' or 'command', but not both; remove one", workload->name);
    if (!workload->bundle && !workload->command)
        return fail(err, "'bundle' is missing from workload '%s'; set it, or set 'command' to run an external program",
                    workload->name);
    return workload->bundle ? check_bundle_keys(workload, err) : check_command_keys(workload, err);
}

/* Checks that the value of `key`, if it is present, starts with an HTTP method and a path. */
static bool check_request_template(const char *key, const char *request, struct error *err)
{
    if (!request)
        return true;
    size_t method_length = strspn(request, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return (method_length > 0 && strncmp(request + method_length, " /", 2) == 0) ||
           fail(err, "'%s' must be an HTTP method, a path and an optional body, such as 'GET /set?port={outlet}&to=1'",
                key);
}

static bool check_switch_url(const struct config_switch *power_switch, struct error *err)
{
    const char *url = power_switch->url;
    if (text_equals(power_switch->type, SWITCH_TYPE_COMMAND))
        return !url || fail(err, "switch '%s' has the type 'command', which takes no 'url'; remove that key",
                            power_switch->name);
    if (!url || (strncmp(url, "http://", strlen("http://")) != 0 && strncmp(url, "https://", strlen("https://")) != 0))
        return fail(err, "switch '%s' needs a 'url' that starts with http:// or https://, such as http://192.168.1.100",
                    power_switch->name);
    return !strchr(url, '@') ||
           fail(err, "set 'user' and 'password_file', not a password in 'url', " STORED_FILE_REASON);
}

/* Checks the keys that define requests. A built-in driver allows none of them, and the other types require some. */
static bool check_switch_requests(const struct config_switch *power_switch, struct error *err)
{
    if (switch_driver_find(power_switch->type)) {
        bool has_request_keys = power_switch->on_request || power_switch->off_request || power_switch->state_request ||
                                power_switch->on_text || power_switch->header || power_switch->uses_digest_auth;
        return !has_request_keys || fail(err,
                                         "'on', 'off', 'state', 'on_text', 'header' and 'digest' are for the switch "
                                         "types 'http' and 'command', not '%s'; remove them",
                                         power_switch->type);
    }
    if (!power_switch->on_request || !power_switch->off_request)
        return fail(err, "switch '%s' lacks the key '%s', which the type '%s' requires; add it", power_switch->name,
                    power_switch->on_request ? "off" : "on", power_switch->type);
    if (power_switch->state_request && !power_switch->on_text)
        return fail(err,
                    "switch '%s' has 'state' but no 'on_text'; set 'on_text' to text that the response to 'state' "
                    "contains only while the outlet is on",
                    power_switch->name);
    if (power_switch->on_text && !power_switch->state_request)
        return fail(err,
                    "switch '%s' has 'on_text' but no 'state'; set 'state' to the request that reads the outlet's "
                    "state, or remove 'on_text'",
                    power_switch->name);
    if (text_equals(power_switch->type, SWITCH_TYPE_COMMAND))
        return true;
    return check_request_template("on", power_switch->on_request, err) &&
           check_request_template("off", power_switch->off_request, err) &&
           check_request_template("state", power_switch->state_request, err);
}

static bool check_switch(const struct config *config, const struct config_switch *power_switch, struct error *err)
{
    const struct config_switch *first_with_name = config_find_switch(config, power_switch->name);
    if (first_with_name != power_switch)
        return fail(err, "the switch '%s' is already on line %d; give each switch a unique name", power_switch->name,
                    first_with_name->line);
    return switch_driver_check_type(power_switch->type, err) && check_switch_url(power_switch, err) &&
           check_switch_requests(power_switch, err);
}

static bool check_board_outlet(const struct config *config, const struct config_board *board, struct error *err)
{
    bool has_outlet = !isnan(board->outlet);
    if (board->switch_name && !has_outlet)
        return fail(err, "board '%s' has 'switch' but no 'outlet'; set both or neither", board->name);
    if (has_outlet && !board->switch_name)
        return fail(err, "board '%s' has 'outlet' but no 'switch'; set both or neither", board->name);
    if (!board->switch_name)
        return true;
    for (const struct config_board *other = config->boards.items; other < board; other++)
        if (text_equals(other->switch_name, board->switch_name) && other->outlet == board->outlet)
            return fail(err,
                        "outlet %g of switch '%s' is already used by board '%s', so a power cycle would cut both; "
                        "give each board its own outlet",
                        board->outlet, board->switch_name, other->name);
    const struct config_switch *power_switch = config_find_switch(config, board->switch_name);
    if (!power_switch)
        return fail(err, "no switch is named '%s'; add it under 'switches'", board->switch_name);
    if (text_equals(power_switch->type, "lindy") && board->outlet > SWITCH_MASK_LENGTH)
        return fail(err, "'outlet' must be at most %d for a switch of type 'lindy', not %g", SWITCH_MASK_LENGTH,
                    board->outlet);
    return true;
}

static bool check_board_workloads(const struct config *config, const struct config_board *board, struct error *err)
{
    const char *const *names = board->workloads.items;
    for (size_t i = 0; i < board->workloads.count; i++) {
        if (!config_find_workload(config, names[i]))
            return fail(err, "no workload is named '%s'; add it under 'workloads'", names[i]);
        for (size_t j = 0; j < i; j++)
            if (text_equals(names[i], names[j]))
                return fail(err, "'%s' is listed twice in 'workloads' of board '%s'; remove one", names[i],
                            board->name);
    }
    int limit_count =
        !isnan(board->time_slice_s) + !isnan(board->time_slice_fluence) + !isnan(board->time_slice_events);
    if (limit_count > 1 || (limit_count == 0 && board->workloads.count > 1))
        return fail(
            err,
            "set exactly one of 'turn_time', 'turn_fluence' and 'turn_events' for board '%s', which has %d of them",
            board->name, limit_count);
    return true;
}

/* Returns the first required key that the entry lacks, or nullptr if it has them all. */
static const char *find_missing_agentless_key(const struct config_agentless *agentless)
{
    if (!agentless->address)
        return "address";
    if (isnan(agentless->port))
        return "port";
    return agentless->shell_command ? nullptr : "shell";
}

/* Checks the `agentless` entry, if there is one: it describes a board that is controlled through a shell. */
static bool check_agentless(const struct config *config, const struct config_board *board, struct error *err)
{
    const struct config_agentless *agentless = &board->agentless;
    if (!agentless->address && !agentless->shell_command && !agentless->reboot_command && isnan(agentless->port))
        return true;
    const char *missing_key = find_missing_agentless_key(agentless);
    if (missing_key)
        return fail(err, "'agentless' needs 'address', 'port' and 'shell'; add '%s' for board '%s'", missing_key,
                    board->name);
    struct in_addr address;
    if (inet_pton(AF_INET, agentless->address, &address) != 1 || address.s_addr == htonl(INADDR_ANY))
        return fail(err, "'address' must be the board's IPv4 address, such as 192.168.1.6, not '%s'",
                    agentless->address);
    for (const struct config_board *other = config->boards.items; other < board; other++)
        if (other->agentless.port == agentless->port)
            return fail(err, "port %g is already used by board '%s'; each board needs its own port", agentless->port,
                        other->name);
    for (size_t i = 0; i < board->workloads.count; i++) {
        const struct config_workload *workload = config_get_board_workload(config, board, i);
        if (workload->report_protocol != REPORT_PROTOCOL_LOG_HELPER || !workload->kill_command)
            return fail(err,
                        "board '%s' has no agent, so workload '%s' needs the keys 'command', 'kill' and "
                        "'reports: libLogHelper'",
                        board->name, workload->name);
    }
    return true;
}

static bool check_board(const struct config *config, const struct config_board *board, struct error *err)
{
    const struct config_board *first_with_name = config_find_board(config, board->name);
    if (first_with_name != board)
        return fail(err, "the board '%s' is already on line %d; give each board a unique name", board->name,
                    first_with_name->line);
    return check_board_outlet(config, board, err) && check_board_workloads(config, board, err) &&
           check_agentless(config, board, err);
}

/* Sets `from_us` and `to_us`, and checks that the span does not overlap an earlier entry for the same board. */
static bool parse_position_span(const struct config *config, struct config_position *position, struct error *err)
{
    bool has_timezone = config->beam.timezone != nullptr;
    position->to_us = INT64_MAX;
    if (position->from && !timezone_parse_time(position->from, has_timezone, &position->from_us, err))
        return false;
    if (position->to && !timezone_parse_time(position->to, has_timezone, &position->to_us, err))
        return false;
    if (position->from_us >= position->to_us)
        return fail(err, "'from' (%s) must be earlier than 'to' (%s)", position->from ? position->from : "1970-01-01",
                    position->to);
    for (const struct config_position *other = config->positions.items; other < position; other++) {
        bool overlaps = other->from_us < position->to_us && position->from_us < other->to_us;
        if (overlaps && text_equals(other->board, position->board))
            return fail(err,
                        "this position of board '%s' overlaps the one on line %d; set 'to' in the earlier entry and "
                        "'from' in the later one",
                        other->board, other->line);
    }
    return true;
}

/* Sets `facility_factor` and `attenuation`, where the entry does not state them. */
static bool derive_position_factors(const struct config *config, struct config_position *position, struct error *err)
{
    double reference_distance_m = config->beam.facility_distance_m;
    double distance_m = position->distance_cm / 100;
    if (isnan(position->facility_factor))
        position->facility_factor = config->beam.facility_factor;
    if (!isnan(position->attenuation))
        return (isnan(distance_m) && isnan(position->transmission)) ||
               fail(err, "set either 'attenuation', or 'distance_cm' with an optional 'transmission', but not both");
    if (!isnan(distance_m) && isnan(reference_distance_m))
        return fail(err, "'distance_cm' needs 'facility_distance_m'; set that under 'beam'");
    if (distance_m <= -reference_distance_m)
        return fail(err, "'distance_cm' is %g, which is behind the neutron source; it must be greater than %g",
                    position->distance_cm, -100 * reference_distance_m);
    double transmission = isnan(position->transmission) ? 1 : position->transmission;
    position->attenuation = board_fluence_compute_attenuation(reference_distance_m, distance_m) * transmission;
    return true;
}

/* Sets `event_count` from `within_percent`, if that is given. */
static bool derive_target_event_count(struct config_target *target, struct error *err)
{
    constexpr double CONFIDENCE = 0.95;
    bool has_event_count = !isnan(target->event_count);
    bool has_precision = !isnan(target->within_percent);
    bool has_only_class = target->class != EVENT_CLASS_SDC && !has_event_count && !has_precision;
    if ((has_event_count && has_precision) || has_only_class)
        return fail(err, "set exactly one of 'events' and 'within_percent' under 'target'");
    if (has_precision)
        target->event_count = (double)poisson_find_sample_size(target->within_percent / 100, CONFIDENCE);
    return true;
}

/* Indexes the entries of `push` followed by those of `alerts`, which share one namespace. */
static const struct config_destination *get_destination(const struct config *config, size_t index)
{
    const struct config_destination *push = config->push.items;
    const struct config_destination *alerts = config->alerts.items;
    return index < config->push.count ? &push[index] : &alerts[index - config->push.count];
}

static bool check_destination(const struct config *config, size_t index, struct error *err)
{
    const struct config_destination *destination = get_destination(config, index);
    for (size_t i = 0; i < index; i++)
        if (text_equals(get_destination(config, i)->name, destination->name))
            return fail(err, "the destination '%s' is already on line %d; give each destination a unique name",
                        destination->name, get_destination(config, i)->line);

    struct text_line origin = destination_get_url_origin(destination->url);
    if (!origin.text[0])
        return fail(err, "the 'url' of destination '%s' must start with http:// or https://", destination->name);
    if (strchr(origin.text, '@') || (destination->proxy && strchr(destination->proxy, '@')))
        return fail(err,
                    "set 'user' and 'password_file' (for a proxy, the environment variable https_proxy), and not a "
                    "password in 'url' or 'proxy', " STORED_FILE_REASON);

    int token_count = (destination->token_file != nullptr) + (destination->token_env != nullptr);
    int password_count = (destination->password_file != nullptr) + (destination->password_env != nullptr);
    if (token_count + password_count > 1 || (destination->user != nullptr) != (password_count > 0))
        return fail(
            err,
            "invalid credentials for destination '%s'; set one of 'token_file' and 'token_env', or 'user' with one "
            "of 'password_file' and 'password_env'",
            destination->name);

    const char *const *board_names = destination->boards.items;
    for (size_t i = 0; i < destination->boards.count; i++)
        if (!config_find_board(config, board_names[i]))
            return fail(err, "no board is named '%s'; correct 'boards' of destination '%s'", board_names[i],
                        destination->name);
    return true;
}

bool config_validate(struct config *config, struct error *err)
{
    if (!check_counts_url(config->beam.counts, err))
        return fail_at_line(config, config->beam.line, err);

    const struct config_workload *workloads = config->workloads.items;
    for (size_t i = 0; i < config->workloads.count; i++)
        if (!check_workload(config, &workloads[i], err))
            return fail_at_line(config, workloads[i].line, err);

    const struct config_switch *switches = config->switches.items;
    for (size_t i = 0; i < config->switches.count; i++)
        if (!check_switch(config, &switches[i], err))
            return fail_at_line(config, switches[i].line, err);

    const struct config_board *boards = config->boards.items;
    for (size_t i = 0; i < config->boards.count; i++)
        if (!check_board(config, &boards[i], err))
            return fail_at_line(config, boards[i].line, err);

    struct config_position *positions = config->positions.items;
    for (size_t i = 0; i < config->positions.count; i++)
        if (!parse_position_span(config, &positions[i], err) || !derive_position_factors(config, &positions[i], err))
            return fail_at_line(config, positions[i].line, err);

    if (!derive_target_event_count(&config->target, err))
        return fail_at_line(config, config->target.line, err);

    for (size_t i = 0; i < config->push.count + config->alerts.count; i++)
        if (!check_destination(config, i, err))
            return fail_at_line(config, get_destination(config, i)->line, err);
    return true;
}
