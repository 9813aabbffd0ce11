/* Converts the text of count logs to readings: determines the date order, applies the selected time zone, and infers
 * what kind of values they are. No I/O. A batch and its cursors belong to one thread. */
#pragma once

#include "host/import/count_row.h"

/* The user's options, and what is known before any log is read. */
struct count_options {
    const char *column;             /* a heading or a number; null for the default column */
    enum reading_kind kind;         /* READINGS_UNKNOWN to infer it */
    enum date_order date_order;     /* DATE_ORDER_UNKNOWN to infer it */
    bool has_timezone;              /* the user chose the selected zone, so times need no UTC offset */
    bool is_growing;                /* the log is being written, so an unterminated last line may be incomplete */
    struct time_span expected_span; /* the campaign's, which helps to infer the date order; may be zero */
};

/* The readings of one or more files. Zero-initialize it; the owner frees `readings.items`. */
struct count_batch {
    struct readings readings;
    enum reading_kind kind;          /* as a format or a heading states it; final after count_batch_finalize */
    enum reading_kind detected_kind; /* of the files so far whose kind is certain, to reject a mixture */
    size_t skipped_line_count;
    size_t conflict_count;                    /* rows that repeat a time with a different value */
    struct reading_conflict conflict_example; /* valid if `conflict_count` is above 0 */
    struct error first_skip_reason;           /* the file, line and error of the first skipped line */
    char format_name[120];                    /* of the last file, for messages */
    char value_heading[80];                   /* of the last file; empty if it has no header */
};

/* The state of parsing one file, which lets a growing file be parsed in parts. It owns no memory. */
struct count_cursor {
    size_t line_number; /* of the next line */
    struct count_layout layout;
    enum date_order date_order;
    struct time_span file_name_date; /* midnight UTC of the date in the file's name, as both ends; or zero */
    int64_t last_time_us;            /* of the last row */
};

/* Returns the cursor for the start of the file at `path`. */
struct count_cursor count_text_make_cursor(const char *path);

/* Parses `text`, which continues the file at `cursor`, and appends its rows to `batch`. Modifies `text`. Invalid lines
 * are skipped and counted. Sets `consumed_size` to the end of the last terminated line, where the next call must
 * resume. On failure, `cursor` and the batch's readings are unchanged. */
bool count_text_parse(struct count_cursor *cursor, const char *path, char *text, const struct count_options *options,
                      struct count_batch *batch, size_t *consumed_size, struct error *err);

/* Sorts the batch and determines its `kind`. Fails if the kind cannot be determined, or if the readings are
 * inconsistent. `previous_kind` is that of the campaign's earlier readings, or READINGS_UNKNOWN. */
bool count_batch_finalize(struct count_batch *batch, const struct count_options *options,
                          enum reading_kind previous_kind, struct error *err);
