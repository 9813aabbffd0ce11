/* Runs shell commands on an agentless board, through the campaign file's `shell` command, such as `ssh board sh`.
 *
 * The script goes to that command's standard input, so it needs no second level of quoting, and `pkill -f` on the board
 * cannot match it. The exit status of ssh does not show whether the board was reached, so the script's last line prints
 * a marker. The functions run on the event loop's thread. */
#pragma once

#include "common/process/subprocess.h"
#include "host/config/config.h"

constexpr size_t BOOT_ID_SIZE = 40;

struct shell_result {
    bool is_complete;           /* The script ran to its end on the board. If not, only `output` is set. */
    int exit_status;            /* Of its last command. */
    char boot_id[BOOT_ID_SIZE]; /* Changes each time the board's kernel boots. Empty if the board has none. */
    char output[2048];          /* The end of the error output of the commands, and of the `shell` command itself. */
};

/* Starts a subprocess in `slot` that runs `commands` in order, each in a shell of its own. With no commands, it only
 * checks that the board is reachable. `on_done` must pass the output to remote_shell_parse_output. */
void remote_shell_run_commands(struct subprocess **slot, uv_loop_t *loop, const struct agentless_settings *settings,
                               const char *const *commands, size_t command_count, subprocess_callback *on_done,
                               void *owner);
struct shell_result remote_shell_parse_output(const char *output);
