/* The last section of the HTML report, which records where its numbers come from. */
#pragma once

#include "host/accounting/dataset.h"

#include <stdio.h>

/* Writes HTML tables of the setups and, for each campaign, of its count log, imported logs, nominal flux, positions,
 * exclusions, operator notes and daemon versions. Empty tables are omitted. */
void provenance_write_tables(FILE *out, const struct dataset *dataset);
