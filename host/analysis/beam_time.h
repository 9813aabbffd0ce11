/* Divides the duration of a campaign by what each board was doing, to show how much of the beam time was used. */
#pragma once

#include "host/accounting/dataset.h"

/* The beam is on in the first four categories. */
enum beam_time_category : uint8_t {
    BEAM_TIME_CHECKED,    /* In checked iterations. */
    BEAM_TIME_UNCHECKED,  /* In a run, between iterations. */
    BEAM_TIME_RECOVERING, /* From a failure to the end of the next first iteration. */
    BEAM_TIME_IDLE,       /* Loading, stopped, or running a workload that the query does not select. */
    BEAM_TIME_EXCLUDED,
    BEAM_TIME_UNKNOWN_BEAM,
    BEAM_TIME_BEAM_OFF,
};

constexpr size_t BEAM_TIME_CATEGORY_COUNT = BEAM_TIME_BEAM_OFF + 1;

struct board_beam_time {
    const char *board_name; /* Borrowed from the dataset. */
    double durations_s[BEAM_TIME_CATEGORY_COUNT];
    double used_fraction; /* The checked time divided by the time with the beam on. NaN if the beam was never on. */
};

struct beam_time_list {
    struct board_beam_time *items;
    size_t count;
};

/* Returns an item for each campaign and board that has a selected series. It covers the time from the first run of that
 * campaign to its last. The caller frees `items`. */
[[nodiscard]] struct beam_time_list beam_time_compute(const struct dataset *dataset);
