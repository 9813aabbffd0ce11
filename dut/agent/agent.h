/* The agent runs on the board. It starts workloads on the daemon's command, survives their crashes, and keeps their
 * records until the daemon has committed them. It never uses the GPU itself. While the daemon is unreachable, it keeps
 * the last workload running. Everything in this directory runs on one libuv loop. */
#pragma once

#include "dut/agent/agent_options.h"

/* Runs until SIGINT, SIGTERM or SIGHUP. Fails if it cannot start, or if it exits with records that are neither
 * committed nor spooled. */
[[nodiscard]] bool agent_run(const struct agent_options *options, struct error *err);
