#include "host/import/radiation_setup.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/string_view.h"
#include "host/yaml/yaml_reader.h"

#include <ctype.h>
#include <math.h>

/* The input. The YAML reader requires each struct to start with `line`. `ignored` receives the keys that are known but
 * have no equivalent. */

struct machine_reference {
    int line;
    bool is_enabled;
    const char *path;
};

struct server_file {
    int line;
    const char *address, *ignored;
    struct yaml_list machines; /* of struct machine_reference */
};

struct machine_file {
    int line;
    const char *address, *name, *user_name, *switch_address, *switch_model, *ignored;
    double port, outlet, boot_timeout_s, hang_timeout_s; /* NaN if absent */
    bool is_reboot_disabled;
    struct yaml_list benchmark_paths;
};

struct benchmark {
    const char *name, *command, *kill_command;
};

static const struct yaml_field machine_reference_fields[] = {
    YAML_FIELD(machine_reference, "cfg_file", path, YAML_FIELD_STRING, .required = true),
    YAML_FIELD(machine_reference, "enabled", is_enabled, YAML_FIELD_BOOLEAN, .required = true),
    {},
};
static const struct yaml_field server_fields[] = {
    YAML_FIELD(server_file, "machines", machines, YAML_FIELD_MAPPING_LIST, .required = true,
               .fields = machine_reference_fields, .item_size = sizeof(struct machine_reference)),
    YAML_FIELD(server_file, "server_ip", address, YAML_FIELD_STRING, .required = true),
    YAML_FIELD(server_file, "server_log_file", ignored, YAML_FIELD_STRING),
    YAML_FIELD(server_file, "server_log_store_dir", ignored, YAML_FIELD_STRING),
    {},
};
static const struct yaml_field machine_fields[] = {
    YAML_FIELD(machine_file, "ip", address, YAML_FIELD_STRING, .required = true),
    YAML_FIELD(machine_file, "receive_port", port, YAML_FIELD_INTEGER, .required = true, .min = 1, .max = 65535),
    YAML_FIELD(machine_file, "hostname", name, YAML_FIELD_STRING, .required = true),
    YAML_FIELD(machine_file, "username", user_name, YAML_FIELD_STRING, .required = true),
    YAML_FIELD(machine_file, "password", ignored, YAML_FIELD_STRING),
    YAML_FIELD(machine_file, "power_switch_ip", switch_address, YAML_FIELD_STRING),
    YAML_FIELD(machine_file, "power_switch_port", outlet, YAML_FIELD_INTEGER, .min = 0, .max = 999),
    YAML_FIELD(machine_file, "power_switch_model", switch_model, YAML_FIELD_STRING),
    YAML_FIELD(machine_file, "boot_waiting_time", boot_timeout_s, YAML_FIELD_NUMBER, .min = 0, .max = 86400),
    YAML_FIELD(machine_file, "max_timeout_time", hang_timeout_s, YAML_FIELD_NUMBER, .min = 0.5, .max = 86400),
    YAML_FIELD(machine_file, "disable_os_soft_reboot", is_reboot_disabled, YAML_FIELD_BOOLEAN),
    YAML_FIELD(machine_file, "json_files", benchmark_paths, YAML_FIELD_STRING_LIST, .required = true),
    {},
};

/* The output. Machines share workloads and switches, so those are collected first and formatted at the end. */

struct name {
    char text[64];
};

struct workload {
    struct name name;
    char *command, *kill_command;
    double hang_timeout_s; /* the longest of the machines that run it; 0 if none has one */
};

/* In the order of switch_model_names. */
enum switch_model : uint8_t { SWITCH_MODEL_LINDY, SWITCH_MODEL_IOCONTROL };
/* As radiation-setup spells them. */
static const char *const switch_model_names[] = {"lindy", "default", nullptr};

struct power_switch {
    struct name name;
    char *address;
    enum switch_model model;
};

struct converter {
    const char *server_path;
    struct converted_setup *setup;
    struct workload *workloads;
    size_t workload_count;
    struct power_switch *switches;
    size_t switch_count;
    double boot_timeout_s; /* the longest of any machine */
};

/* Appends a sentence, with printf arguments, about something that the user must check or complete. */
#define add_todo_item(converter, ...)                                                                                  \
    json_array_append_new((converter)->setup->todo_items, json_from_format(__VA_ARGS__))

/* Finds the file that `referrer_path` names as `path`, and returns a new string. Paths are relative to the server's
 * working directory, and are often those of another computer, so the referrer's directory is searched as well. If the
 * file is not found, the first candidate is returned, for the error message. */
static char *resolve_referenced_path(const struct converter *converter, const char *referrer_path, const char *path)
{
    const struct {
        const char *sibling, *path;
    } candidates[] = {{converter->server_path, path}, {referrer_path, path}, {referrer_path, basename(path)}};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        char *resolved = path_resolve_sibling(candidates[i].sibling, candidates[i].path);
        if (path_exists(resolved))
            return resolved;
        free(resolved);
    }
    return path_resolve_sibling(converter->server_path, path);
}

/* Replaces the characters that a campaign file does not allow in a name, and appends `suffix_number` if it is above 1.
 */
static struct name make_valid_name(const char *text, int suffix_number)
{
    constexpr int MAX_STEM_LENGTH = 55;
    struct name name;
    snprintf(name.text, sizeof name.text, "%.*s", MAX_STEM_LENGTH, text[0] ? text : "unnamed");
    for (char *c = name.text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-", *c))
            *c = '_';
    if (suffix_number > 1)
        text_append(name.text, sizeof name.text, "-%d", suffix_number);
    return name;
}

/* Returns a new string without "nohup" and "&". beamrig runs a command in the foreground, to observe its exit. */
static char *make_foreground_command(const char *text)
{
    struct string_view command = string_view_trim((struct string_view){text, strlen(text)});
    string_view_consume_prefix(&command, "nohup ");
    if (command.size > 0 && command.data[command.size - 1] == '&')
        command.size--;
    return string_view_copy(string_view_trim(command), command.size);
}

static struct workload *find_workload(const struct converter *converter, const char *name)
{
    for (size_t i = 0; i < converter->workload_count; i++)
        if (text_equals(converter->workloads[i].name.text, name))
            return &converter->workloads[i];
    return nullptr;
}

static struct workload *add_workload(struct converter *converter, struct name name, const struct benchmark *benchmark)
{
    struct workload *workload = APPEND(converter->workloads, converter->workload_count);
    *workload = (struct workload){
        .name = name, .command = text_copy(benchmark->command), .kill_command = text_copy(benchmark->kill_command)};
    if (!text_equals(name.text, benchmark->name))
        add_todo_item(converter,
                      "The benchmark '%s' is renamed to %s, because another benchmark has its name, or it has "
                      "characters other than letters, digits, '.', '_' and '-'.",
                      benchmark->name, name.text);
    if (strstr(benchmark->command, "sudo ") || strstr(benchmark->kill_command, "sudo "))
        add_todo_item(converter, "The workload %s uses sudo; configure the board so that sudo asks for no password.",
                      name.text);
    return workload;
}

/* Benchmarks with the same name and commands are one workload. With other commands, the name gets a numeric suffix. The
 * result is valid until the next call. */
static struct workload *find_or_add_workload(struct converter *converter, const struct benchmark *benchmark)
{
    for (int suffix_number = 1;; suffix_number++) {
        struct name name = make_valid_name(benchmark->name, suffix_number);
        struct workload *existing = find_workload(converter, name.text);
        if (!existing)
            return add_workload(converter, name, benchmark);
        if (text_equals(existing->command, benchmark->command) &&
            text_equals(existing->kill_command, benchmark->kill_command))
            return existing;
    }
}

/* Converts one element of a benchmark file, and adds its workload's name to the array `workload_names`.
 * `hang_timeout_s` is the machine's `max_timeout_time`, or NaN if it has none. */
static bool convert_benchmark(struct converter *converter, json_t *element, double hang_timeout_s,
                              json_t *workload_names, struct error *err)
{
    const char *name, *command_text, *kill_text;
    json_error_t json_error;
    if (json_unpack_ex(element, &json_error, 0, "{s:s, s:s, s:s}", "exec", &command_text, "killcmd", &kill_text,
                       "codename", &name) != 0)
        return fail(err, "expected an object with the strings 'exec', 'killcmd' and 'codename': %s", json_error.text);
    char *command = make_foreground_command(command_text), *kill_command = make_foreground_command(kill_text);
    struct workload *workload = find_or_add_workload(converter, &(struct benchmark){name, command, kill_command});
    free(command);
    free(kill_command);
    workload->hang_timeout_s = fmax(workload->hang_timeout_s, hang_timeout_s);
    if (!json_array_contains_text(workload_names, workload->name.text))
        json_array_append_new(workload_names, json_from_text(workload->name.text));
    return true;
}

static bool convert_benchmark_file(struct converter *converter, const char *path, double hang_timeout_s,
                                   json_t *workload_names, struct error *err)
{
    constexpr size_t MAX_FILE_SIZE = 1 << 20;
    constexpr size_t MAX_BENCHMARK_COUNT = 100;
    char *text = file_read_text(path, MAX_FILE_SIZE, err);
    if (!text)
        return false;
    json_error_t json_error;
    json_auto_t *benchmarks = json_parse_text(text, &json_error);
    free(text);
    if (!benchmarks)
        return fail(err, "%s:%d: not valid JSON: %s", path, json_error.line, json_error.text);
    size_t benchmark_count = json_array_size(benchmarks);
    if (benchmark_count == 0 || benchmark_count > MAX_BENCHMARK_COUNT)
        return fail(err, "%s: expected a JSON array of 1 to %zu benchmarks, found %zu", path, MAX_BENCHMARK_COUNT,
                    benchmark_count);
    for (size_t i = 0; i < benchmark_count; i++)
        if (!convert_benchmark(converter, json_array_get(benchmarks, i), hang_timeout_s, workload_names, err))
            return fail_with_context(err, "%s: benchmark %zu", path, i + 1);
    return true;
}

/* The result is valid until the next call. */
static const struct power_switch *find_or_add_switch(struct converter *converter, const char *address,
                                                     enum switch_model model)
{
    for (size_t i = 0; i < converter->switch_count; i++)
        if (text_equals(converter->switches[i].address, address))
            return &converter->switches[i];
    struct power_switch *added = APPEND(converter->switches, converter->switch_count);
    *added = (struct power_switch){.address = text_copy(address), .model = model};
    snprintf(added->name.text, sizeof added->name.text, "switch-%zu", converter->switch_count);
    if (model == SWITCH_MODEL_LINDY)
        add_todo_item(converter, "Put the password of the Lindy switch at %s in %s.password, beside the campaign file.",
                      address, added->name.text);
    return added;
}

/* Returns null if the machine has no usable power switch. */
static const struct power_switch *convert_switch(struct converter *converter, const struct machine_file *machine,
                                                 const char *board_name)
{
    const char *model_name = machine->switch_model ? machine->switch_model : "";
    int model = text_find_choice(model_name, switch_model_names);
    if (model >= 0 && machine->switch_address && machine->outlet >= 1)
        return find_or_add_switch(converter, machine->switch_address, model);
    add_todo_item(
        converter,
        "The board %s has no power switch, because `power_switch_ip` or `power_switch_port` is missing, or "
        "`power_switch_model` '%s' is neither 'lindy' nor 'default'; docs/power.md lists the supported types.",
        board_name, model_name);
    return nullptr;
}

/* Adds an agentless board. radiation-setup starts the next benchmark every hour, which becomes the time slice. */
static void add_board(struct converter *converter, const struct machine_file *machine, json_t *workload_names)
{
    struct name name = make_valid_name(machine->name, 1);
    if (!text_equals(name.text, machine->name))
        add_todo_item(
            converter,
            "The board '%s' is renamed to %s, because a name has at most 55 letters, digits, '.', '_' and '-'.",
            machine->name, name.text);
    const struct power_switch *power_switch = convert_switch(converter, machine, name.text);

    char *user = text_quote_for_shell(machine->user_name), *host = text_quote_for_shell(machine->address);
    json_t *agentless = JSON_OBJECT(
        {"address", json_from_text(machine->address)}, {"port", json_integer((int)machine->port)},
        {"shell", json_from_format("ssh -T -o BatchMode=yes -o ConnectTimeout=4 -l %s -- %s sh", user, host)},
        {"reboot", machine->is_reboot_disabled ? nullptr : json_from_text("sudo -n /sbin/reboot")});
    json_t *board =
        JSON_OBJECT({"name", json_from_text(name.text)}, {"workloads", json_incref(workload_names)},
                    {"turn_time", json_array_size(workload_names) > 1 ? json_from_text("1h") : nullptr},
                    {"switch", power_switch ? json_from_text(power_switch->name.text) : nullptr},
                    {"outlet", power_switch ? json_integer((int)machine->outlet) : nullptr}, {"agentless", agentless});
    json_array_append_new(converter->setup->boards, board);
    add_todo_item(
        converter,
        "beamrig logs in to the board %s with an ssh key, so its password is not converted: run `ssh-copy-id %s@%s` as "
        "the daemon's user.",
        name.text, user, host);
    converter->boot_timeout_s = fmax(converter->boot_timeout_s, machine->boot_timeout_s);
    free(host);
    free(user);
}

static void report_unknown_keys(struct converter *converter, const struct yaml_reader *reader)
{
    if (reader->unknown_keys[0])
        add_todo_item(converter, "The file %s has keys with no equivalent, which are not converted: %s.", reader->path,
                      reader->unknown_keys);
}

static bool convert_machine_file(struct converter *converter, const char *path, struct error *err)
{
    struct yaml_reader reader;
    struct machine_file machine = {};
    json_auto_t *workload_names = json_array();
    bool ok = yaml_reader_read_file_lenient(&reader, path, machine_fields, &machine, err);
    const char *const *benchmark_paths = (const char *const *)machine.benchmark_paths.items;
    for (size_t i = 0; ok && i < machine.benchmark_paths.count; i++) {
        char *benchmark_path = resolve_referenced_path(converter, path, benchmark_paths[i]);
        ok = convert_benchmark_file(converter, benchmark_path, machine.hang_timeout_s, workload_names, err) ||
             fail_with_context(err, "%s: json_files", path);
        free(benchmark_path);
    }
    if (ok) {
        add_board(converter, &machine, workload_names);
        report_unknown_keys(converter, &reader);
    }
    yaml_reader_close(&reader);
    return ok;
}

static void add_general_todo_items(struct converter *converter, const struct server_file *server)
{
    add_todo_item(converter, "To compute fluence, add the count log, its time zone and the facility factor under "
                             "`beam`, and each board's distance under `positions`.");
    add_todo_item(
        converter,
        "The boards send their logs to %s. Assign that address to this computer, or change `serverip` in each "
        "board's /etc/radiation-benchmarks.conf.",
        server->address);
    add_todo_item(converter, "Each workload's `hang` timeout is its `max_timeout_time`. Remove it to have the timeout "
                             "derived from the iteration times, which detects a hang sooner.");
}

static bool convert_server_file(struct converter *converter, struct error *err)
{
    const char *server_path = converter->server_path;
    struct yaml_reader reader;
    struct server_file server = {};
    bool ok = yaml_reader_read_file_lenient(&reader, server_path, server_fields, &server, err);
    if (ok) {
        add_general_todo_items(converter, &server);
        report_unknown_keys(converter, &reader);
    }
    const struct machine_reference *machines = server.machines.items;
    for (size_t i = 0; ok && i < server.machines.count; i++) {
        if (!machines[i].is_enabled) {
            add_todo_item(converter, "The machine file %s does not have `enabled: true`, so it is not converted.",
                          machines[i].path);
            continue;
        }
        char *path = resolve_referenced_path(converter, server_path, machines[i].path);
        ok = convert_machine_file(converter, path, err) ||
             fail_with_context(err, "%s:%d", server_path, machines[i].line);
        free(path);
    }
    yaml_reader_close(&reader);
    if (ok && json_array_size(converter->setup->boards) == 0)
        return fail(err, "%s: no machine is enabled; set `enabled: true` for at least one", server_path);
    return ok;
}

static json_t *format_workload(const struct workload *workload)
{
    return JSON_OBJECT({"name", json_from_text(workload->name.text)}, {"command", json_from_text(workload->command)},
                       {"kill", json_from_text(workload->kill_command)}, {"reports", json_from_text("libLogHelper")},
                       {"hang", workload->hang_timeout_s > 0 ? json_real(workload->hang_timeout_s) : nullptr});
}

static json_t *format_switch(const struct power_switch *power_switch)
{
    bool is_lindy = power_switch->model == SWITCH_MODEL_LINDY;
    const char *name = power_switch->name.text;
    return JSON_OBJECT({"name", json_from_text(name)}, {"type", json_from_text(is_lindy ? "lindy" : "iocontrol")},
                       {"url", json_from_format("http://%s", power_switch->address)},
                       {"user", is_lindy ? json_from_text("snmp") : nullptr},
                       {"password_file", is_lindy ? json_from_format("%s.password", name) : nullptr});
}

bool radiation_setup_convert(struct converted_setup *setup, const char *server_path, struct error *err)
{
    constexpr double MIN_BOOT_TIMEOUT_S = 180;
    *setup = (struct converted_setup){
        .workloads = json_array(), .switches = json_array(), .boards = json_array(), .todo_items = json_array()};
    struct converter converter = {.server_path = server_path, .setup = setup, .boot_timeout_s = MIN_BOOT_TIMEOUT_S};
    bool ok = convert_server_file(&converter, err);

    setup->timeouts = JSON_OBJECT({"boot", json_real(converter.boot_timeout_s)});
    for (size_t i = 0; i < converter.workload_count; i++) {
        json_array_append_new(setup->workloads, format_workload(&converter.workloads[i]));
        free(converter.workloads[i].command);
        free(converter.workloads[i].kill_command);
    }
    for (size_t i = 0; i < converter.switch_count; i++) {
        json_array_append_new(setup->switches, format_switch(&converter.switches[i]));
        free(converter.switches[i].address);
    }
    free(converter.workloads);
    free(converter.switches);
    return ok;
}

void converted_setup_free(struct converted_setup *setup)
{
    json_decref(setup->workloads);
    json_decref(setup->switches);
    json_decref(setup->boards);
    json_decref(setup->timeouts);
    json_decref(setup->todo_items);
    *setup = (struct converted_setup){};
}
