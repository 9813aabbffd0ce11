/* Parses the table of board positions that a group keeps in a spreadsheet; docs/fluence.md describes it. No I/O. */
#pragma once

#include "host/beam/timestamp.h"
#include "host/store/positions.h"

constexpr size_t POSITION_TABLE_MAX_SIZE = 4 << 20;

struct position_table_options {
    enum date_order date_order;     /* DATE_ORDER_UNKNOWN to infer it */
    bool has_timezone;              /* the user chose the selected zone, so times need no UTC offset */
    struct time_span expected_span; /* the campaign's, which helps to infer the date order; may be zero */
    double facility_factor;         /* for rows that have none; may be NaN */
    double facility_distance_m;     /* from the source to the reference point, for rows with no attenuation; or NaN */
};

/* A parsed table, which owns its arrays and all of their strings. */
struct position_table {
    struct position *positions; /* in the file's order; an end that is not given is that of TIME_SPAN_ALL */
    size_t position_count;
    char **unused_headings; /* of the columns that were ignored */
    size_t unused_heading_count;
};

/* Parses `text`, which it modifies. `path` is for error messages. One invalid or ambiguous row fails the whole table.
 * The caller calls position_table_free, also after a failure. */
[[nodiscard]] bool position_table_parse(struct position_table *table, const char *path, char *text,
                                        const struct position_table_options *options, struct error *err);
void position_table_free(struct position_table *table);
