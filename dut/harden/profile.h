/* Range profiles for MaxiMals: the minimum and maximum value at each clamp site, measured with no fault and no clamp.
 * A `profiler` measures them on an engine; a `profile` holds the result and is stored as a JSON file; and
 * profile_derive_bounds turns a profile into clamp bounds. Not thread-safe. */
#pragma once

#include "dut/harden/clamps.h"

/* A range is empty, which means "not measured", if low > high. */
struct profile_range {
    double low, high;
};

struct profile_site {
    struct site_name name;
    struct profile_range range;
};

/* Owns its strings and `sites`. A zeroed profile may be freed. */
struct profile {
    char *model_name;   /* nullptr until profile_set_origin or profile_read_file */
    char *weights_hash; /* identifies the weights for which the ranges are valid */
    enum precision precision;
    int input_count;
    struct profile_range paper_range; /* over all the sites that the MaxiMals paper clamps */
    struct profile_site *sites;
    size_t site_count;
};

/* Accumulates ranges over several batches. A zeroed profiler may be closed. */
struct profiler {
    struct engine *engine; /* borrowed */
    struct profile_range paper_range;
    struct profile_range (*site_ranges)[SITE_COUNT]; /* indexed by operation, then by site */
    float *tensor_values;                            /* scratch buffer that holds the plan's largest result */
};

void profiler_open(struct profiler *profiler, struct engine *engine);
void profiler_close(struct profiler *profiler);
/* Runs one batch of the engine's input arena and widens the ranges. Fails if a value is NaN or infinite. */
[[nodiscard]] bool profiler_measure_batch(struct profiler *profiler, int batch_index, struct error *err);
/* Returns the ranges measured so far. The caller calls profile_free. */
[[nodiscard]] struct profile profiler_get_profile(const struct profiler *profiler);

/* Records what was profiled, which a profile file must state. Copies the strings. */
void profile_set_origin(struct profile *profile, const char *model_name, const char *weights_hash, int input_count);
void profile_free(struct profile *profile);

/* Returns the range of the site with that name (see clamps_get_site_name), or an empty range. */
struct profile_range profile_find_site_range(const struct profile *profile, const char *site_name);
/* Returns the bounds of CLAMP_MODE_PAPER: `paper_range` with the margin, rounded to integers as in the paper. */
struct profile_range profile_get_paper_bounds(const struct profile *profile);
/* Returns bounds for clamps_set_bounds, as a new reference: each range is extended to include 0 and multiplied by the
 * paper's margin of 1.3. A bound whose range is empty is omitted, which clamps_set_bounds reports; for
 * CLAMP_MODE_PAPER the result is then nullptr. */
[[nodiscard]] json_t *profile_derive_bounds(const struct profile *profile, const struct plan *plan,
                                            enum clamp_mode mode);

/* Returns the profile's fields as a new object, without the file's `format` and `version`. */
[[nodiscard]] json_t *profile_format_json(const struct profile *profile);
[[nodiscard]] bool profile_write_file(const struct profile *profile, const char *path, struct error *err);
/* Fails if the file is not a profile, or was measured on weights other than those with `weights_hash`. The caller calls
 * profile_free, also after a failure. */
[[nodiscard]] bool profile_read_file(struct profile *profile, const char *path, const char *weights_hash,
                                     struct error *err);
