/* The series that a rate query selects from one or more campaigns. A dataset borrows its connections, each of which
 * must stay in a transaction until the dataset is closed. It belongs to the thread that owns those connections. */
#pragma once

#include "host/accounting/rate_query.h"

struct dataset_campaign {
    struct db *db;    /* Borrowed. */
    const char *path; /* Borrowed. Used in messages and in suggested commands. */
    struct aggregates aggregates;
};

/* To build one, zero-initialize it, set `query`, add each campaign, and call dataset_select_series. The grouping
 * (`query.group_keys`) may be changed afterwards. */
struct dataset {
    struct rate_query query;
    struct dataset_campaign *campaigns;
    size_t campaign_count;
    struct series **selected; /* In the order of their first runs. */
    size_t selected_count;
};

/* Loads the aggregates of one more campaign. */
void dataset_add_campaign(struct dataset *dataset, struct db *db, const char *path);
/* Applies the filters of the query. Fails if the campaigns must not be combined, or if the query names a key or a value
 * that no run has. Call it once, after the last campaign is added. */
[[nodiscard]] bool dataset_select_series(struct dataset *dataset, struct error *err);

/* Returns the dataset of one whole campaign, grouped by board and workload. The caller must call dataset_close. */
[[nodiscard]] struct dataset dataset_load_campaign(struct db *db);
/* Returns the same dataset with time slices of another length. The caller must call dataset_close. */
[[nodiscard]] struct dataset dataset_reload(const struct dataset *dataset, int64_t slice_length_us);
/* Also accepts a zero-initialized dataset. */
void dataset_close(struct dataset *dataset);

/* Returns the span from the first run of any campaign to the last, limited to the span of the query. */
struct time_span dataset_get_span(const struct dataset *dataset);

/* The conditions under which a result was computed. Every result includes them. */
struct rate_metadata {
    struct rate_parameters parameters;
    double calibration_percent; /* The uncertainty of the fluence, or NaN if none was given. */
    double tolerance;           /* NaN if there is none. */
    struct time_span span;
    bool has_campaign; /* False if the numbers came from the command line. */
    bool is_simulated;
};

struct rate_metadata dataset_get_metadata(const struct dataset *dataset);
/* Returns a new object with the fields `confidence` to `simulated` that begin the JSON output of each analysis. */
[[nodiscard]] json_t *rate_metadata_format_json(const struct rate_metadata *metadata);

/* Returns a new string: the workload name, followed by #2, #3 and so on for its later setups on the same board. */
[[nodiscard]] json_t *series_format_workload(const struct series *series);
