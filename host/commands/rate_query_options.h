/* The command-line options that `fit`, `compare`, `plan`, `audit` and `report` share, and the function that turns them
 * into a dataset. The options borrow their strings from argv. */
#pragma once

#include "common/cli/cli.h"
#include "common/format/table.h"
#include "host/analysis/compare.h"

struct rate_query_options {
    struct cli_list database_paths;
    struct cli_list boards, workloads, models, hardenings, precisions, ecc_states, classes, causes;
    struct cli_list field_filters; /* Each is FIELD=VALUE. */
    struct cli_list group_keys;
    const char *from, *to, *timezone;
    bool pools_setups;
    double tolerance, calibration_percent; /* NaN if not given. */
    struct rate_parameters parameters;
    int format; /* An enum table_format. */
    bool as_json;
};

#define DEFAULT_RATE_QUERY_OPTIONS                                                                                     \
    ((struct rate_query_options){.tolerance = NAN, .calibration_percent = NAN, .parameters = DEFAULT_RATE_PARAMETERS})

/* Each of these macros expands to several struct cli_option that store their values in `options`. */
// clang-format off
#define CLI_RATE_FILTERS(options)                                                                                      \
    CLI_LIST("db", "FILE", &(options).database_paths,                                                                  \
             "campaign database (default campaign.db); repeat the option to combine campaigns"),                       \
    CLI_LIST("dut", "NAMES", &(options).boards, "select these boards; every NAMES is a comma-separated list"),         \
    CLI_LIST("board", "NAMES", &(options).boards, "alias of --dut"),                                                   \
    CLI_LIST("workload", "NAMES", &(options).workloads, "select these workloads"),                                     \
    CLI_LIST("model", "NAMES", &(options).models, "select these models"),                                              \
    CLI_LIST("hardening", "NAMES", &(options).hardenings, "select these hardening methods, such as none or maximals"), \
    CLI_LIST("precision", "NAMES", &(options).precisions, "select these precisions, such as fp32"),                    \
    CLI_LIST("ecc", "NAMES", &(options).ecc_states, "select these ECC states: on, off or unknown"),                    \
    CLI_LIST("where", "FIELD=VALUE", &(options).field_filters, "select runs by any setup field, such as batch=4"),     \
    CLI_TEXT("from", "TIME", &(options).from, "start of the time span, such as 2023-12-07T10:36:00Z"),                 \
    CLI_TEXT("to", "TIME", &(options).to, "end of the time span"),                                                     \
    CLI_TEXT("timezone", "ZONE", &(options).timezone,                                                                  \
             "time zone of times without Z or a UTC offset, and of days and hours in the output"),                     \
    CLI_NUMBER("tolerance", &(options).tolerance, 0, 1e300,                                                            \
               "do not count tolerable SDCs in which every value is within X of the golden output")
#define CLI_RATE_GROUPING(options)                                                                                     \
    CLI_LIST("by", "KEYS", &(options).group_keys,                                                                      \
             "group rows by these keys: board, workload, campaign, cause, hour, day or any setup field"),              \
    CLI_FLAG("pool", &(options).pools_setups, "combine runs in one row even if their setups differ"),                  \
    CLI_NUMBER("confidence", &(options).parameters.confidence, 0.01, 0.999999999,                                      \
               "confidence level of the intervals (default 0.95)"),                                                    \
    CLI_NUMBER("flux", &(options).parameters.reference_flux, 1e-9, 1e15,                                               \
               "reference flux for FIT, in n/cm2/h (default 13)"),                                                     \
    CLI_NUMBER("calibration", &(options).calibration_percent, 0, 100,                                                  \
               "uncertainty of the fluence in percent; it is quoted, and does not change the intervals")
#define CLI_RATE_OUTPUT(options)                                                                                       \
    CLI_LIST("class", "NAMES", &(options).classes, "select these event classes: sdc, critical_sdc or due"),            \
    CLI_LIST("cause", "NAMES", &(options).causes, "select only DUEs, with these causes"),                              \
    CLI_CHOICE("format", &(options).format, table_format_names,                                                        \
               "output format: table (default), csv, json, markdown or latex"),                                        \
    CLI_JSON(&(options).as_json)
// clang-format on

/* Returns true if any option that selects or groups the contents of a database was given. */
bool rate_query_options_use_database(const struct rate_query_options *options);
/* Returns the output format, which is TABLE_JSON for both --json and --format json. */
enum table_format rate_query_options_get_format(const struct rate_query_options *options);

/* Computes a result from `dataset` and stores it in `context`. The result must not point into the dataset. */
typedef bool (*rate_query_callback)(const struct dataset *dataset, void *context, struct error *err);

/* Opens the databases, loads the dataset that the options describe, calls `on_dataset`, and closes everything. A read
 * error is detected only after the callback, so the caller must print nothing until this has returned true, and must
 * release the callback's result in either case. */
[[nodiscard]] bool rate_query_execute(const struct rate_query_options *options, rate_query_callback on_dataset,
                                      void *context, struct error *err);

/* Finds the pairs of `table` with the two workloads in `names`, or every baseline and hardened pair if `names` is
 * empty. Fails if there is none. The caller frees `pairs->items`. */
[[nodiscard]] bool rate_query_select_pairs(struct rate_pairs *pairs, const struct rate_table *table,
                                           struct cli_operands names, struct error *err);
