/* The subcommands of beamrig-dut. Each parses its own arguments, prints its results to standard output, and returns
 * false with `err` set on failure. main.c maps the commands' names to these functions. */
#pragma once

#include "common/base/json.h"
#include "common/cli/cli.h"

bool command_infer(int argc, char **argv, struct error *err);
bool command_bench(int argc, char **argv, struct error *err);
bool command_golden(int argc, char **argv, struct error *err);
bool command_inspect(int argc, char **argv, struct error *err);
bool command_suite(int argc, char **argv, struct error *err);
bool command_profile(int argc, char **argv, struct error *err);
bool command_inject(int argc, char **argv, struct error *err);
bool command_far(int argc, char **argv, struct error *err);
bool command_stress(int argc, char **argv, struct error *err);
bool command_run(int argc, char **argv, struct error *err);
bool command_telemetry(int argc, char **argv, struct error *err);
bool command_agent(int argc, char **argv, struct error *err);

/* Prints a bundle's manifest, as `inspect` does. Defined in golden.c. */
void command_print_bundle_summary(const char *path, json_t *manifest, bool as_json);
