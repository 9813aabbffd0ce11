/* The two tables of the HTML report that summarize SDCs. Both functions write HTML. */
#pragma once

#include "host/analysis/compare.h"

#include <stdio.h>

/* Writes a row for each group of the dataset, with its SDC and DUE rates and the magnitude of its SDCs. */
void summary_tables_write_severity(FILE *out, const struct dataset *dataset);
/* Writes a row for each baseline and hardened pair, with the critical share of each and the ratio of their critical SDC
 * rates, followed by the conclusion for each pair. Writes only a note if there is no pair. */
void summary_tables_write_hardening(FILE *out, const struct rate_table *table);
