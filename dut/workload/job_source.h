/* Resolves a job's options to a model and a model variant, and rejects combinations of options that conflict. */
#pragma once

#include "dut/workload/job_options.h"

/* Opens the model or the bundle that the options name, and applies the options to `source->variant`. Bounds that need a
 * profile are left unset. For a model that is not a bundle, only `model` and `variant` are set.
 *
 * `source` must be zeroed, and the caller calls bundle_close, also after a failure. */
[[nodiscard]] bool job_source_open(struct bundle *source, const struct job_options *options, struct error *err);

/* Returns the hash of the whole original model's weights, whatever the variant. `source` owns the string. A bundle
 * file stores the hash; for any other model, the first call reads every weight. */
const char *job_source_get_weights_hash(struct bundle *source);
