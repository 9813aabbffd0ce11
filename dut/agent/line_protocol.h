/* Parses the "@beamrig VERB [OPTION...] [TEXT]" lines of docs/programs.md, which a program prints or libbeamrig writes,
 * and passes them to an external_run. It does no I/O. */
#pragma once

#include "common/external/external_run.h"

/* The owner sets `run`, which is borrowed, and zeroes the other fields. There is nothing to free. */
struct line_protocol {
    struct external_run *run;
    /* Derived from the `begin`, `step` and `end` lines. Under an agent, libbeamrig uses the progress page instead. */
    struct progress progress;
    int64_t iteration_start_ns; /* Of the `begin` line that has no `end` yet, or 0. */
    int64_t last_iteration_ns;  /* The duration of the latest iteration. */
    int64_t total_iteration_ns;
    int64_t
        last_boundary_ns; /* The time of the latest `setup` or `end` line, where an iteration without `begin` starts. */
    int64_t iteration_offset; /* The iteration count at the latest `setup` line, from which `iteration=` counts. */
};

/* Handles one line, which arrived at `now_ns`. Returns false if it does not contain "@beamrig ". */
bool line_protocol_handle_line(struct line_protocol *protocol, struct string_view line, int64_t now_ns);
