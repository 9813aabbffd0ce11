/* Maps a device name to its backend. The CUDA backend is a plugin, so that the program starts on a machine without
 * CUDA, and the agent never loads it. */
#pragma once

#include "common/base/error.h"

struct backend;

/* Returns the backend for `device`, which is "cpu" or "cuda". It stays valid until the process exits. Returns nullptr
 * and sets `err` if the name is unknown or the plugin cannot be loaded: it never substitutes the CPU for a GPU. */
[[nodiscard]] const struct backend *backend_load(const char *device, struct error *err);
