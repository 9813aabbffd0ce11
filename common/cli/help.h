/* Generates --help, the man page (--manual) and shell completions (--complete) from the tables of cli_tables.h.
 * Everything is printed to standard output. */
#pragma once

#include "common/cli/cli_tables.h"

/* Prints the --help of one command. */
void help_print_options(const char *usage, const struct cli_option *options);
/* Prints the --help of a program that has subcommands. */
void help_print_commands(const char *summary, const struct cli_command *commands);

/* Prints a man page in roff. Each command is run with --manual in a child process, where cli_parse calls
 * help_print_manual_section. A program without subcommands passes one command whose name is empty. */
bool help_print_manual(const char *summary, const struct cli_command *commands, struct error *err);
void help_print_manual_section(const char *usage, const struct cli_option *options);

/* These print the completions of the word being typed, one on each line, followed by a tab and its description. If
 * they print nothing, the shell completes a file name. The last of `arguments` is the word being typed. */
void help_complete_command(const char *prefix, const struct cli_command *commands);
void help_complete_argument(struct cli_operands arguments, const char *usage, const struct cli_option *options);
