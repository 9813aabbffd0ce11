/* Checks an iteration's output against the golden one. A large output stays on the device, which returns its checksums.
 * Those checksums are computed in the beam too, so only a bit-for-bit comparison on the host establishes an SDC. */
#pragma once

#include "dut/workload/scrub.h"

/* It owns its three buffers. A zeroed checker may be closed. */
struct output_checker {
    struct scrubber *scrubber; /* Borrowed. It holds the engine and the golden outputs. */
    /* The last output, in its dtype. If the plan has output checksums, only output_checker_fetch_output fills it. */
    char *output;
    char *golden_checksums; /* Of each batch's golden output. */
    void *guard_checksums;  /* Of the guarded weights, when they are intact. */
};

/* The scrubber must be open. The caller calls output_checker_close, also after a failure. */
[[nodiscard]] bool output_checker_open(struct output_checker *checker, struct scrubber *scrubber, struct error *err);
void output_checker_close(struct output_checker *checker);
/* Recomputes the expected checksums, which an upset may have corrupted. The weights and the golden outputs must just
 * have been scrubbed. This overwrites `output`. */
[[nodiscard]] bool output_checker_refresh(struct output_checker *checker, struct error *err);

/* Returns the golden output of a batch, in its dtype. */
const char *output_checker_get_golden(const struct output_checker *checker, int batch_index);
/* Compares the output checksums if the plan has them, and otherwise the whole output. */
bool output_checker_passes_fast_check(const struct output_checker *checker, int batch_index);
/* Copies the output from the device, if the inference has not already done so. */
[[nodiscard]] bool output_checker_fetch_output(struct output_checker *checker, struct error *err);
/* Compares the fetched output with the golden one, bit for bit. */
bool output_checker_matches_golden(const struct output_checker *checker, int batch_index);
/* Returns true if the guarded weights were intact at the end of the last inference, or if there are none. */
bool output_checker_is_guard_intact(const struct output_checker *checker);
