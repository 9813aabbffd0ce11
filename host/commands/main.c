/* beamrig: the program that sets up, operates and analyses campaigns. */
#include "host/commands/commands.h"

int main(int argc, char **argv)
{
    static const struct cli_command commands[] = {
        {"demo", "run a whole campaign on this machine, with a simulated beam", command_demo},
        {"init", "write a commented campaign file and its key", command_init},
        {"check", "test the campaign file, count log, switches and boards before irradiation", command_check},
        {"status", "show the state of the beam and of each board", command_status},
        {"events", "list events with their fluence", command_events},
        {"fit", "compute cross sections and FIT rates, with exact confidence intervals", command_fit},
        {"compare", "compute the ratio of a baseline's rate to a hardened workload's", command_compare},
        {"plan", "estimate the beam hours that are still needed", command_plan},
        {"audit", "check the data for inconsistencies", command_audit},
        {"report", "write an HTML report, and figures for a paper", command_report},
        {"fluence", "compute the fluence at a board between two times", command_fluence},
        {"import", "import counts, positions or libLogHelper logs, or convert radiation-setup's files", command_import},
        {"export", "write the runs as radiation-setup's logs", command_export},
        {"positions", "list the boards' positions and factors", command_positions},
        {"beam", "record a nominal flux for times without monitor readings", command_beam},
        {"offset", "correct the clock of the count log, or of imported logs", command_offset},
        {"exclude", "exclude a time span from the rates, with a reason", command_exclude},
        {"journal", "list notes, commands, alerts and recovery actions", command_journal},
        {"pause", "stop boards' workloads, and suspend their recovery", command_control_boards},
        {"resume", "start paused boards' workloads again", command_control_boards},
        {"next", "switch boards to their next workload", command_control_boards},
        {"power", "switch a board on or off, or power-cycle it", command_power},
        {"note", "add a note to the journal", command_note},
        {"reload", "make the daemon reload the campaign file", command_control_campaign},
        {"stop", "stop the workloads, and then the daemon", command_control_campaign},
        {},
    };
    db_disable_memory_statistics();
    return cli_dispatch(argc, argv, "set up and query neutron-beam campaigns", commands);
}
