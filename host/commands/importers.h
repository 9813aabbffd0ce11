/* The four subcommands of `beamrig import`, each in a file import_*.c. */
#pragma once

#include "common/base/json.h"
#include "common/cli/cli.h"
#include "host/beam/readings.h"
#include "host/beam/timestamp.h"

/* The parsed command line. All strings are borrowed. */
struct import_request {
    const char *database_path;
    struct cli_operands paths; /* at least one */
    const char *timezone_name; /* the caller has selected it; null if none was given, and UTC is selected */
    enum date_order date_order;
    bool replace; /* for counts and logs */
    /* For counts. */
    const char *column;
    enum reading_kind reading_kind;
    bool correct_timezone;
    /* For positions; NaN if not given. */
    double facility_factor, facility_distance_m;
    /* For logs; may be null. */
    const char *critical_pattern;
    /* For radiation-setup; may be null. */
    const char *output_path;
};

/* Each returns its summary as a new object, whose `notes` are the text for people, or null on failure. */
[[nodiscard]] json_t *import_counts(const struct import_request *request, struct error *err);
[[nodiscard]] json_t *import_positions(const struct import_request *request, struct error *err);
[[nodiscard]] json_t *import_logs(const struct import_request *request, struct error *err);
[[nodiscard]] json_t *import_radiation_setup(const struct import_request *request, struct error *err);
