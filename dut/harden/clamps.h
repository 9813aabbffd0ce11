/* MaxiMals hardening (Roquet et al., RADECS 2024), as a pass over a plan. docs/hardening.md describes the method.
 *
 * A clamp limits activations to the range that they have without faults, so that a huge value or a NaN cannot
 * propagate. It runs in an operation's epilogue, which has three clamp sites:
 *
 *   output = SITE_SUM(activation(SITE_RESULT(result)) + SITE_RESIDUAL(residual))
 *
 * To harden a plan, call clamps_add_to_plan, which selects the sites, and then clamps_set_bounds. The bounds come from
 * a profile (profile.h) or from the user. They stay JSON, because a bundle stores and hashes them in that form. */
#pragma once

#include "common/base/json.h"
#include "dut/engine/engine.h"

enum clamp_mode : uint8_t {
    CLAMP_MODE_NONE,
    CLAMP_MODE_PAPER, /* `maximals`: the sites that the model's builder marked, with one range for all of them */
    CLAMP_MODE_TIGHT, /* `maximals-tight`: every result and every residual sum, each with its own range */
};

struct site_name {
    char text[TENSOR_NAME_SIZE + 16];
};

/* Returns the site's key in profiles and bounds: the operation's name, followed by " shortcut" or " sum" for those
 * sites. */
struct site_name clamps_get_site_name(const struct plan *plan, size_t op_index, enum clamp_site site);
/* Returns how many leading channels `mode` clamps at that site, or 0 if it does not use the site. */
int clamps_get_column_count(const struct plan *plan, size_t op_index, enum clamp_site site, enum clamp_mode mode);

/* Enables the sites that `mode` uses. Call it before plan_allocate_memory, which gives each clamp a counter. */
void clamps_add_to_plan(struct plan *plan, enum clamp_mode mode);
/* Sets the range of each enabled clamp. `bounds` is one [low, high] for all sites, or an object with one for each site
 * name. Fails if a range is missing or does not contain 0. Call it before engine_prepare_inference. */
[[nodiscard]] bool clamps_set_bounds(struct plan *plan, const json_t *bounds, struct error *err);
/* Parses the LOW,HIGH of --bounds. Returns a new reference, or nullptr on failure. */
[[nodiscard]] json_t *clamps_parse_bounds(const char *text, struct error *err);

struct clamp_summary {
    int64_t clamped_count; /* of values, over all sites */
    /* The earliest site that changed a value. Valid only if `clamped_count` is not 0. */
    size_t first_op_index;
    enum clamp_site first_site;
};

/* Reports what the clamps changed in the engine's last inference. */
struct clamp_summary clamps_summarize_inference(const struct engine *engine);
