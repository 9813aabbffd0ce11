/* `beamrig-dut agent`: parses the options, and runs the agent. */
#include "dut/agent/agent.h"
#include "common/base/file.h"
#include "dut/commands/commands.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static constexpr size_t MAX_BOARD_NAME_LENGTH = 63;

/* The name is also part of the spool's file name. */
static bool check_board_name(const char *name, struct error *err)
{
    if (name[0] && !strchr(name, '/') && strlen(name) <= MAX_BOARD_NAME_LENGTH)
        return true;
    return fail(err,
                "invalid board name '%s': expected 1 to %zu characters without '/'; set --name to the board's name in "
                "the campaign file",
                name, MAX_BOARD_NAME_LENGTH);
}

bool command_agent(int argc, char **argv, struct error *err)
{
    char host_name[256] = "";
    gethostname(host_name, sizeof host_name - 1);
    struct agent_options options = {.board_name = host_name, .kernel_log_path = "/dev/kmsg", .log_port = 1024};
    const char *daemon_host = nullptr, *key_path = "campaign.key";
    const struct cli_option cli_options[] = {
        CLI_TEXT("host", "HOST[:PORT]", &daemon_host, "the address of beamrigd (default port " ADDRESS_AGENT_PORT ")"),
        CLI_TEXT("name", "NAME", &options.board_name,
                 "this board's name in the campaign file (default: its host name)"),
        CLI_TEXT("key", "FILE", &key_path, "a copy of the campaign's key file (default campaign.key)"),
        CLI_TEXT("spool", "DIR", &options.spool_directory,
                 "directory for records that the daemon has not committed (default: spool, next to the key file)"),
        CLI_TEXT("reboot-with", "PROGRAM", &options.reboot_program,
                 "allow the daemon to reboot this machine by running PROGRAM"),
        CLI_FLAG("allow-commands", &options.allows_commands,
                 "allow anyone who has the key to run any shell command here, as a workload"),
        CLI_INTEGER("log-port", &options.log_port, 1, 65535,
                    "loopback UDP port for libLogHelper; must equal its serverport (default 1024)"),
        CLI_TEXT("kernel-log", "FILE", &options.kernel_log_path,
                 "the log to search for Xid errors (default /dev/kmsg)"),
        CLI_TEXT("strikes", "FILE", &options.fault_schedule_path,
                 "inject the faults listed in FILE; only a simulated campaign accepts such an agent"),
        {},
    };
    cli_parse(argc, argv, "agent --host HOST [--name NAME] [--key FILE]", cli_options, nullptr);
    if (!daemon_host)
        return fail(err, "--host is required: set it to the address of the machine that runs beamrigd");
    if (!check_board_name(options.board_name, err))
        return false;

    char *default_spool_directory = path_resolve_sibling(key_path, "spool");
    if (!options.spool_directory)
        options.spool_directory = default_spool_directory;
    bool ok = address_parse(&options.daemon_address, daemon_host, ADDRESS_AGENT_PORT, err) &&
              cipher_read_key_file(&options.key, key_path, err) && agent_run(&options, err);
    free(default_spool_directory);
    return ok;
}
