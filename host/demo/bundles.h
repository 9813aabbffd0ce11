/* Builds the demo's workload bundles by running beamrig-dut: the baseline model, and one for each entry of --harden and
 * --kernel. */
#pragma once

#include "host/demo/demo_campaign.h"

/* Builds the bundles in the campaign's directory, and sets its `workloads`. Also sets its `cross_sections`, to suit the
 * measured time of an iteration. Blocks, and fails as soon as a signal handler makes `*interrupt_count` nonzero. */
bool bundles_create_all(struct demo_campaign *campaign, const volatile sig_atomic_t *interrupt_count,
                        struct error *err);
