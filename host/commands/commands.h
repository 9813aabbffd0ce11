/* The entry points of beamrig's commands. Each takes its own name as argv[0], prints its result on standard output, and
 * returns false with `err` set if it fails. */
#pragma once

#include "common/cli/cli.h"
#include "host/commands/command_output.h"
#include "host/commands/database_access.h"

/* Setting up and operating a campaign. */
bool command_demo(int argc, char **argv, struct error *err);
bool command_init(int argc, char **argv, struct error *err);
bool command_check(int argc, char **argv, struct error *err);
bool command_status(int argc, char **argv, struct error *err);
bool command_note(int argc, char **argv, struct error *err);
bool command_power(int argc, char **argv, struct error *err);
/* These two send the daemon the command that argv[0] names. */
bool command_control_boards(int argc, char **argv, struct error *err);
bool command_control_campaign(int argc, char **argv, struct error *err);

/* Importing, exporting and correcting data. */
bool command_import(int argc, char **argv, struct error *err);
bool command_export(int argc, char **argv, struct error *err);
bool command_positions(int argc, char **argv, struct error *err);
bool command_beam(int argc, char **argv, struct error *err);
bool command_offset(int argc, char **argv, struct error *err);
bool command_exclude(int argc, char **argv, struct error *err);

/* Analysis. */
bool command_events(int argc, char **argv, struct error *err);
bool command_journal(int argc, char **argv, struct error *err);
bool command_fluence(int argc, char **argv, struct error *err);
bool command_fit(int argc, char **argv, struct error *err);
bool command_compare(int argc, char **argv, struct error *err);
bool command_plan(int argc, char **argv, struct error *err);
bool command_audit(int argc, char **argv, struct error *err);
bool command_report(int argc, char **argv, struct error *err);

/* Entries of a struct cli_option table that several commands share. */

#define CLI_DATABASE(path) CLI_TEXT("db", "FILE", path, "the campaign's database (default " DEFAULT_DATABASE_PATH ")")

/* The targets are the arguments of timezone_parse_span. */
#define CLI_SPAN(from, to, timezone_name)                                                                              \
    CLI_TEXT("from", "TIME", from, "the start of the time span, such as 2023-12-07T10:36:00Z"),                        \
        CLI_TEXT("to", "TIME", to, "the end of the time span"),                                                        \
        CLI_TEXT("timezone", "ZONE", timezone_name, "the time zone of times that have neither Z nor a UTC offset")
