/* Command-line parsing, driven by tables of commands and options. An invalid command line prints one message and
 * exits with status 2. Parsed strings point into argv. */
#pragma once

#include "common/cli/cli_tables.h"

/* Stores each option's value in its target. `options` ends with a zeroed entry. If `operands` is nullptr, any operand
 * is an error. A command must have no side effects before this call: it is also run only to print its help, its man
 * page section or its completions (help.h), and this function then exits. */
void cli_parse(int argc, char **argv, const char *usage, const struct cli_option *options,
               struct cli_operands *operands);

/* Runs the command that the first argument names, prints its error if it fails, and returns the exit status.
 * `commands` ends with a zeroed entry. */
int cli_dispatch(int argc, char **argv, const char *summary, const struct cli_command *commands);
/* Like cli_dispatch, for a program that has no subcommands. */
int cli_run(int argc, char **argv, const char *summary, bool (*run)(int argc, char **argv, struct error *err));
