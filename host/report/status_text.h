/* The campaign status as text: for a terminal, and the phrases that the status page shares with it. */
#pragma once

#include "host/report/status.h"

#include <stdio.h>

/* Prints the alerts, the destinations, the beam and a table of the boards. Returns the number of lines. */
int status_print(FILE *out, const struct campaign_status *status);

/* Returns a description such as "Beam on, 5.46e+06 n/cm2/s, 20 counts/s". */
struct text_line status_format_beam(const struct beam_status *beam);
/* Returns a duration such as "45 min" or "2.5 h", or "-" if `hours` is not finite. */
struct number_text status_format_hours(double hours);
/* Returns the confidence interval as "LOW to HIGH", or "-" if it is unknown. */
struct text_line status_format_interval(const struct estimate *estimate);
