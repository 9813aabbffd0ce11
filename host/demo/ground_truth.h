/* Compares what the demo's campaign measured with the faults that its workloads really injected. Each workload process
 * appends those to its board's ground-truth file, which the daemon never reads. */
#pragma once

#include "common/base/json.h"
#include "host/demo/demo_campaign.h"

/* Returns the result of `beamrig demo --json` as a new object, or null on failure. Its `rows` are those of `beamrig
 * fit`, each with three more fields: `injected` events, `recorded` events including excluded ones, and the true rate
 * `injected_fit`. The campaign must have stopped. */
[[nodiscard]] json_t *ground_truth_compare(const struct demo_campaign *campaign, struct error *err);

/* Prints that result as a table on standard output. Adds the text of the column `interval` to its rows. */
void ground_truth_print(json_t *comparison, bool has_workload_column);
