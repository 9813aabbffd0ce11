/* The config_create_* functions: the settings that the daemon's modules keep, as copies that outlive the config. */
#include "host/config/config.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "host/config/schema.h"

#include <math.h>

/* Resolves `path` against the directory of the campaign file. Returns nullptr if `path` is; the caller frees it. */
static char *resolve_optional_path(const struct config *config, const char *path)
{
    return path ? path_resolve_sibling(config->reader.path, path) : nullptr;
}

static int64_t convert_seconds_to_us(double seconds)
{
    return llround(seconds * 1e6);
}

static void append_argument(struct start_command *command, const char *argument)
{
    command->arguments.items[command->arguments.count++] = argument;
}

static struct start_command *create_bundle_command(const struct config *config, const struct config_workload *workload)
{
    struct start_command command = {
        .workload = workload->name,
        .hang_timeout_us = convert_seconds_to_us(config->timeouts.hang_s),
    };
    char threads_option[48];
    char scrub_option[48];
    append_argument(&command, "--bundle");
    append_argument(&command, workload->bundle);
    if (!isnan(workload->thread_count)) {
        snprintf(threads_option, sizeof threads_option, "--threads=%g", workload->thread_count);
        append_argument(&command, threads_option);
    }
    if (!isnan(workload->scrub_interval_s)) {
        snprintf(scrub_option, sizeof scrub_option, "--scrub-every=%g", workload->scrub_interval_s);
        append_argument(&command, scrub_option);
    }
    return start_command_clone(&command);
}

/* The arguments are not executed. They are stored with each run to identify its workload, and they make an agent that
 * does not support external programs reject the command. */
static struct start_command *create_external_command(const struct config *config,
                                                     const struct config_workload *workload)
{
    bool has_fixed_hang_timeout = !isnan(workload->hang_timeout_s);
    double hang_timeout_s = has_fixed_hang_timeout ? workload->hang_timeout_s : config->timeouts.hang_s;
    struct start_command command = {
        .workload = workload->name,
        .hang_timeout_us = convert_seconds_to_us(hang_timeout_s),
        .shell_command = workload->command,
        .kill_command = workload->kill_command,
        .critical_pattern = workload->critical_pattern,
        .uses_log_helper = workload->report_protocol == REPORT_PROTOCOL_LOG_HELPER,
        .has_fixed_hang_timeout = has_fixed_hang_timeout,
        .load_timeout_us = convert_seconds_to_us(config->timeouts.load_s),
    };
    char *critical_option = nullptr;
    char hang_option[48];
    append_argument(&command, "--command");
    append_argument(&command, workload->command);
    if (command.uses_log_helper)
        append_argument(&command, "--reports=libLogHelper");
    if (workload->critical_pattern) {
        critical_option = text_format("--critical=%s", workload->critical_pattern);
        append_argument(&command, critical_option);
    }
    if (has_fixed_hang_timeout) {
        snprintf(hang_option, sizeof hang_option, "--hang=%g", hang_timeout_s);
        append_argument(&command, hang_option);
    }
    struct start_command *clone = start_command_clone(&command);
    free(critical_option);
    return clone;
}

struct start_command *config_create_start_command(const struct config *config, const struct config_workload *workload)
{
    return workload->command ? create_external_command(config, workload) : create_bundle_command(config, workload);
}

struct outlet *config_create_outlet(const struct config *config, const struct config_board *board)
{
    const struct config_switch *power_switch = config_find_switch(config, board->switch_name);
    if (!power_switch)
        return nullptr;
    char *working_directory = path_resolve_sibling(config->reader.path, ".");
    char *password_path = resolve_optional_path(config, power_switch->password_file);
    struct outlet *outlet = outlet_copy(&(struct outlet){
        .switch_name = power_switch->name,
        .switch_type = power_switch->type,
        .number = (int)board->outlet,
        .url = power_switch->url,
        .user = power_switch->user,
        .password_path = password_path,
        .timeout_s = power_switch->timeout_s,
        .off_duration_s = power_switch->off_duration_s,
        .on_request = power_switch->on_request,
        .off_request = power_switch->off_request,
        .state_request = power_switch->state_request,
        .on_text = power_switch->on_text,
        .header = power_switch->header,
        .uses_digest_auth = power_switch->uses_digest_auth,
        .working_directory = working_directory,
    });
    free(password_path);
    free(working_directory);
    return outlet;
}

static enum destination_format get_destination_format(const struct config_destination *entry, bool receives_alerts)
{
    const char *const *format_names = receives_alerts ? config_alert_formats : config_push_formats;
    enum destination_format format;
    if (destination_format_parse(format_names[entry->format_index], &format))
        return format;
    return destination_format_detect(entry->url, receives_alerts); /* The format is "auto". */
}

static struct destination create_destination(const struct config *config, const struct config_destination *entry,
                                             bool receives_alerts)
{
    char *ca_path = resolve_optional_path(config, entry->ca_file);
    char *token_path = resolve_optional_path(config, entry->token_file);
    char *password_path = resolve_optional_path(config, entry->password_file);
    struct destination destination = destination_copy(&(struct destination){
        .name = entry->name,
        .url = entry->url,
        .receives_alerts = receives_alerts,
        .format = get_destination_format(entry, receives_alerts),
        .interval_s = entry->interval_s,
        .board_names = entry->boards.items,
        .board_count = entry->boards.count,
        .user = entry->user,
        .proxy = entry->proxy,
        .ca_path = ca_path,
        .token = {token_path, entry->token_env},
        .password = {password_path, entry->password_env},
    });
    free(ca_path);
    free(token_path);
    free(password_path);
    return destination;
}

struct destination_list config_create_destinations(const struct config *config)
{
    const struct config_destination *push_entries = config->push.items;
    const struct config_destination *alert_entries = config->alerts.items;
    struct destination_list list = {};
    for (size_t i = 0; i < config->push.count; i++)
        *APPEND(list.items, list.count) = create_destination(config, &push_entries[i], false);
    for (size_t i = 0; i < config->alerts.count; i++)
        *APPEND(list.items, list.count) = create_destination(config, &alert_entries[i], true);
    return list;
}

static void add_distinct_kill_command(struct agentless_settings *settings, const char *kill_command)
{
    for (size_t i = 0; i < settings->kill_command_count; i++)
        if (text_equals(settings->kill_commands[i], kill_command))
            return;
    *APPEND(settings->kill_commands, settings->kill_command_count) = text_copy(kill_command);
}

struct agentless_settings *config_create_agentless_settings(const struct config *config,
                                                            const struct config_board *board)
{
    const struct config_agentless *entry = &board->agentless;
    if (!entry->address)
        return nullptr;
    struct agentless_settings *settings = NEW(struct agentless_settings);
    *settings = (struct agentless_settings){
        .address = text_copy(entry->address),
        .listen_host = text_copy(config->agents_address.host),
        .port = (int)entry->port,
        .shell_command = text_copy(entry->shell_command),
        .working_directory = path_resolve_sibling(config->reader.path, "."),
        .reboot_command = entry->reboot_command ? text_copy(entry->reboot_command) : nullptr,
    };
    for (size_t i = 0; i < board->workloads.count; i++)
        add_distinct_kill_command(settings, config_get_board_workload(config, board, i)->kill_command);
    return settings;
}

void agentless_settings_free(struct agentless_settings *settings)
{
    if (!settings)
        return;
    for (size_t i = 0; i < settings->kill_command_count; i++)
        free(settings->kill_commands[i]);
    free(settings->kill_commands);
    free(settings->address);
    free(settings->listen_host);
    free(settings->shell_command);
    free(settings->working_directory);
    free(settings->reboot_command);
    free(settings);
}
