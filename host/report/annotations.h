/* Lists what operators have entered about a campaign, as table rows for commands and for the report. Each function
 * returns a new array of objects, and runs in the caller's transaction. Each has an array of table columns. */
#pragma once

#include "common/format/table.h"
#include "host/store/db.h"

/* The position of each board over time, after later entries have overridden earlier ones. */
[[nodiscard]] json_t *annotations_list_positions(struct db *db);
extern const struct table_column annotations_position_columns[];

/* The exclusions, including those that were undone. */
[[nodiscard]] json_t *annotations_list_exclusions(struct db *db);
extern const struct table_column annotations_exclusion_columns[];

/* The nominal flux marks, including those that were undone. */
[[nodiscard]] json_t *annotations_list_beam_marks(struct db *db);
extern const struct table_column annotations_beam_mark_columns[];

/* The active count source. The array is empty if there is none. */
[[nodiscard]] json_t *annotations_list_count_sources(struct db *db);
extern const struct table_column annotations_count_source_columns[];

/* The sets of imported logs. */
[[nodiscard]] json_t *annotations_list_log_sets(struct db *db);
extern const struct table_column annotations_log_set_columns[];
