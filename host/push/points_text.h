/* Writes time series points in InfluxDB's line protocol and in Prometheus's text exposition format. */
#pragma once

#include "host/push/points.h"

#include <stdio.h>

/* Writes one line for each point that has a field. */
void points_write_line_protocol(FILE *out, const struct point_list *points);

/* Writes each numeric field as a gauge named MEASUREMENT_FIELD, which requires the field to have a `help` text. The
 * string fields of a point become labels of the gauge MEASUREMENT_info, whose value is always 1. */
void points_write_prometheus(FILE *out, const struct point_list *points);
