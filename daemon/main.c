/* The command line of beamrigd. */
#include "common/cli/cli.h"
#include "daemon/daemon.h"
#include "host/power/outlet_control.h"
#include "host/store/board_types.h"

#include <errno.h>
#include <signal.h>

/* Unlike SIG_IGN, an empty handler is not inherited by the commands that a switch of type `command` runs. */
static void on_ignored_signal(int)
{
}

/* The subprocess in which a board performs a power action. It reads the outlet as JSON from standard input. It ignores
 * SIGTERM, so that stopping the daemon's service does not leave the outlet off in the middle of a power cycle. */
static bool run_power_action(const char *action_name, struct error *err)
{
    program_invocation_short_name = "power switch"; /* The prefix of its error, which becomes the text of an alert. */
    signal(SIGTERM, on_ignored_signal);
    enum power_action action = power_action_parse(action_name);
    json_auto_t *json = action == POWER_ACTION_NONE ? nullptr : json_loadf(stdin, 0, nullptr);
    if (!json)
        return fail(err, "--switch is for the daemon's own use; run `beamrig power BOARD on|off|cycle` instead");
    struct outlet *outlet = outlet_parse_json(json, err);
    bool ok = outlet && outlet_run_action(outlet, action, err);
    outlet_free(outlet);
    return ok;
}

static bool run_command_line(int argc, char **argv, struct error *err)
{
    struct cli_operands operands;
    const char *power_action_name = nullptr;
    bool is_passive = false;
    const struct cli_option options[] = {
        CLI_FLAG("hold", &is_passive,
                 "accept agents, but start no workload and switch no power; `beamrig check` uses this"),
        CLI_TEXT("switch", "ACTION", &power_action_name, "internal: perform one power action for the daemon"),
        {},
    };
    cli_parse(
        argc, argv,
        "[CAMPAIGN.yaml]\n\nRuns the campaign that the file describes (default campaign.yaml). Ctrl-C or `beamrig "
        "stop` ends the campaign. SIGTERM ends only the daemon: the workloads keep running, and the next daemon "
        "takes them over.",
        options, &operands);
    if (operands.count > 1)
        return fail(err, "unexpected argument '%s': expected at most one campaign file", operands.values[1]);
    if (power_action_name)
        return run_power_action(power_action_name, err);
    return daemon_run(operands.count ? operands.values[0] : "campaign.yaml", is_passive, err);
}

int main(int argc, char **argv)
{
    return cli_run(argc, argv, "supervise the boards of a neutron-beam campaign, and store their events",
                   run_command_line);
}
