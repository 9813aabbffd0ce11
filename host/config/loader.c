/* config_load: reads the campaign file, applies its defaults, and validates it. */
#include "host/config/config.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/beam/timezone.h"
#include "host/config/schema.h"
#include "host/config/validate.h"
#include "host/import/count_log.h"

/* Fails if `config` differs from `running` in something that a reload cannot change. */
static bool check_reloadable(const struct config *config, const struct config *running, struct error *err)
{
    const struct {
        const char *key, *new_value, *old_value;
    } restart_keys[] = {
        {"database", config->database_path, running->database_path},
        {"key_file", config->key_path, running->key_path},
        {"agents", config->agents, running->agents},
        {"status", config->status, running->status},
        {"simulated", config->simulated ? "true" : "false", running->simulated ? "true" : "false"},
        {"counts", config->beam.counts, running->beam.counts},
        {"timezone", config->beam.timezone, running->beam.timezone},
        {"column", config->beam.column, running->beam.column},
        {"values", reading_kind_names[config->beam.reading_kind], reading_kind_names[running->beam.reading_kind]},
        {"dates", date_order_names[config->beam.date_order], date_order_names[running->beam.date_order]},
    };
    for (size_t i = 0; i < COUNT_OF(restart_keys); i++) {
        const char *new_value = restart_keys[i].new_value;
        const char *old_value = restart_keys[i].old_value;
        /* The values are not in the message, which is journalled: `counts` may be a URL with a secret path. */
        if ((new_value || old_value) && !text_equals(new_value, old_value))
            return fail(
                err,
                "%s: a change of '%s' needs a restart of the daemon; send it SIGTERM, which leaves the workloads "
                "running, and start it again",
                config->reader.path, restart_keys[i].key);
    }
    for (size_t i = 0; i < config->boards.count; i++) {
        const struct config_board *new_board = config_get_board(config, i);
        const struct config_board *old_board = config_find_board(running, new_board->name);
        if (old_board && (new_board->agentless.address != nullptr) != (old_board->agentless.address != nullptr))
            return fail(err, "%s:%d: adding or removing 'agentless' for board '%s' needs a restart of the daemon",
                        config->reader.path, new_board->line, new_board->name);
    }
    return true;
}

static bool select_timezone(const struct config_beam *beam, struct error *err)
{
    if (beam->counts && !beam->timezone)
        return fail(err, "'counts' requires 'timezone', because a count log does not state its time zone; add it under "
                         "'beam', such as 'timezone: Europe/London'");
    return !beam->timezone || timezone_select(beam->timezone, err);
}

/* Applies the default paths, and resolves each path against the directory of the campaign file. */
static void resolve_paths(struct config *config)
{
    const char *config_path = config->reader.path;
    const char *counts = config->beam.counts;
    config->database_path = path_resolve_sibling(config_path, config->database ? config->database : "campaign.db");
    config->key_path = path_resolve_sibling(config_path, config->key_file ? config->key_file : "campaign.key");
    config->backups_path =
        path_resolve_sibling(config_path, config->backups.directory ? config->backups.directory : "backups");
    if (counts)
        config->counts_path = count_log_is_url(counts) ? text_copy(counts) : path_resolve_sibling(config_path, counts);
}

/* Applies the default listening addresses, and parses both. */
static bool parse_addresses(struct config *config, struct error *err)
{
    if (!config->agents)
        config->agents = "0.0.0.0:" ADDRESS_AGENT_PORT;
    if (!config->status)
        config->status = "127.0.0.1:" ADDRESS_STATUS_PORT;
    if (!address_parse(&config->agents_address, config->agents, ADDRESS_AGENT_PORT, err))
        return fail_with_context(err, "%s: invalid 'agents'", config->reader.path);
    if (!address_parse(&config->status_address, config->status, ADDRESS_STATUS_PORT, err))
        return fail_with_context(err, "%s: invalid 'status'", config->reader.path);
    return true;
}

bool config_load(struct config *config, const char *path, const struct config *running, struct error *err)
{
    *config = (struct config){};
    if (!yaml_reader_read_file(&config->reader, path, config_schema, config, err))
        return false;
    resolve_paths(config);
    if (!parse_addresses(config, err))
        return false;
    if (running && !check_reloadable(config, running, err))
        return false;
    if (!running && !select_timezone(&config->beam, err))
        return fail_with_context(err, "%s:%d", path, config->beam.line);
    return config_validate(config, err);
}
