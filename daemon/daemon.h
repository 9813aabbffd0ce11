/* Constructs and connects the parts of beamrigd, runs its event loop, and shuts the parts down in order. */
#pragma once

#include "common/base/error.h"

/* Runs the campaign of the file `config_path` on the calling thread, until it is stopped or a signal ends the daemon.
 * With `is_passive`, the daemon stores what agents send, but starts no workload and switches no power. */
[[nodiscard]] bool daemon_run(const char *config_path, bool is_passive, struct error *err);
