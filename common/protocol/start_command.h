/* The daemon's command to start a workload. The agent echoes it in the `started` record.
 *
 * A start_command borrows all of its strings, after parsing from the JSON object. Use start_command_clone to keep one.
 */
#pragma once

#include "common/base/json.h"

constexpr size_t START_COMMAND_MAX_ARGUMENT_COUNT = 32;

/* Options for `beamrig-dut run`. For an external program they are not executed: they only identify the workload. */
struct workload_arguments {
    const char *items[START_COMMAND_MAX_ARGUMENT_COUNT];
    size_t count;
};

struct start_command {
    const char *workload; /* Its name in the campaign file. */
    struct workload_arguments arguments;
    int64_t hang_timeout_us; /* The minimum hang timeout. The agent enforces it while the daemon is unreachable. */
    int64_t first_batch;     /* The index of the batch to start from. */

    /* The shell command of an external program, or nullptr for a bundle. The other fields below apply only with it. */
    const char *shell_command;
    const char *kill_command;     /* Ends the program on an agentless board; may be nullptr. */
    const char *critical_pattern; /* A regular expression that marks an SDC as critical; may be nullptr. */
    bool uses_log_helper;         /* It reports in libLogHelper's datagrams, not in lines or through libbeamrig. */
    bool has_fixed_hang_timeout;  /* The hang timeout does not adapt to the interval between its reports. */
    int64_t load_timeout_us;
};

/* Requires `workload` and `arguments`, which are all that the database keeps of a run's command. Absent times and
 * indices are 0. On failure, `err` names the field. */
[[nodiscard]] bool start_command_parse_json(struct start_command *command, const json_t *json, struct error *err);
/* Returns a new object, which is a complete `start` message. */
[[nodiscard]] json_t *start_command_format_json(const struct start_command *command);

/* Returns a deep copy in a single allocation, which the caller releases with free(). */
[[nodiscard]] struct start_command *start_command_clone(const struct start_command *command);
/* Returns true if both commands have the same workload name and arguments. */
bool start_command_is_same_workload(const struct start_command *a, const struct start_command *b);

/* Parses an array of strings. */
[[nodiscard]] bool workload_arguments_parse_json(struct workload_arguments *arguments, const json_t *json,
                                                 struct error *err);
/* Returns `count`, limited to the strings that `items` holds. An agent keeps a command for hours in memory that is in
 * the beam, so a bit flip may have increased `count`. */
size_t workload_arguments_get_count(const struct workload_arguments *arguments);

/* Returns a new array. */
[[nodiscard]] json_t *workload_arguments_format_json(const struct workload_arguments *arguments);
