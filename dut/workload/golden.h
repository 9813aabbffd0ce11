/* Computes the golden outputs of a job, validates them, and writes the bundle. Every iteration in the beam is compared
 * with these outputs, so they must be finite, repeatable bit for bit and, on a GPU, close to the CPU's. */
#pragma once

#include "dut/workload/job.h"

/* Returns how far a GPU's result of one operation may differ from the CPU's on the same operands, as a fraction of the
 * largest magnitude in that result. */
double golden_get_tolerance(enum precision precision);

/* Writes the bundle to `path`. Returns a new reference to its manifest, or nullptr on failure. */
[[nodiscard]] json_t *golden_create_bundle(const struct job_options *options, const char *path, struct error *err);
