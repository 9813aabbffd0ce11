#include "dut/harden/clamps.h"

#include "common/base/memory.h"

#include <string.h>

struct site_name clamps_get_site_name(const struct plan *plan, size_t op_index, enum clamp_site site)
{
    static const char *const suffixes[SITE_COUNT] = {
        [SITE_RESULT] = "", [SITE_RESIDUAL] = " shortcut", [SITE_SUM] = " sum"};
    struct site_name name;
    snprintf(name.text, sizeof name.text, "%s%s", plan_get_op_name(plan, op_index), suffixes[site]);
    return name;
}

int clamps_get_column_count(const struct plan *plan, size_t op_index, enum clamp_site site, enum clamp_mode mode)
{
    const struct op *op = &plan->ops[op_index];
    switch (mode) {
    case CLAMP_MODE_NONE:
        return 0;
    case CLAMP_MODE_PAPER:
        return op->maximals_column_counts[site];
    case CLAMP_MODE_TIGHT:
        break;
    }
    const bool is_used = site == SITE_RESULT || (site == SITE_SUM && op->epilogue.residual);
    return is_used ? tensor_get_dim(plan_get_result(plan, op_index), -1) : 0;
}

void clamps_add_to_plan(struct plan *plan, enum clamp_mode mode)
{
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        struct clamp *clamps = plan->ops[op_index].epilogue.clamps;
        for (int site = 0; site < SITE_COUNT; site++)
            clamps[site].column_count = clamps_get_column_count(plan, op_index, site, mode);
    }
}

static bool set_site_bounds(struct plan *plan, size_t op_index, enum clamp_site site, const json_t *bounds,
                            struct error *err)
{
    const struct site_name name = clamps_get_site_name(plan, op_index, site);
    const json_t *range = json_is_object(bounds) ? json_object_get(bounds, name.text) : bounds;
    double low, high;
    if (json_unpack((json_t *)range, "[F, F]", &low, &high) != 0 || low > 0 || high < 0)
        return fail(err, "the profile has no valid range for site '%s'; create it again with `beamrig-dut profile`",
                    name.text);
    /* The bounds must be representable in the plan's precision. fabs turns an upper bound of -0 into 0. */
    const double max_value = dtype_get_max_value(precision_get_dtype(plan->precision));
    struct clamp *clamp = &plan->ops[op_index].epilogue.clamps[site];
    clamp->low = (float)fmax(low, -max_value);
    clamp->high = (float)fmin(fabs(high), max_value);
    return true;
}

bool clamps_set_bounds(struct plan *plan, const json_t *bounds, struct error *err)
{
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        for (int site = 0; site < SITE_COUNT; site++) {
            const bool is_enabled = plan->ops[op_index].epilogue.clamps[site].column_count > 0;
            if (is_enabled && !set_site_bounds(plan, op_index, site, bounds, err))
                return false;
        }
    }
    return true;
}

json_t *clamps_parse_bounds(const char *text, struct error *err)
{
    char *copy = text_copy(text);
    char *high_text = copy;
    const char *low_text = strsep(&high_text, ",");
    double low, high;
    const bool is_parsed = high_text && text_parse_number(low_text, &low) && text_parse_number(high_text, &high);
    free(copy);
    if (is_parsed && low <= 0 && high >= 0 && low < high)
        return json_pack("[f, f]", low, high);
    error_set(err, "invalid --bounds '%s': expected LOW,HIGH with 0 between them, such as --bounds=-301,162", text);
    return nullptr;
}

struct clamp_summary clamps_summarize_inference(const struct engine *engine)
{
    const struct plan *plan = engine->plan;
    struct clamp_summary summary = {};
    /* This runs after every iteration, and in almost all of them no counter has changed. */
    if (memcmp(engine->diagnostics, engine->previous_counters, plan->counter_count * sizeof(uint32_t)) == 0)
        return summary;
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        for (int site = 0; site < SITE_COUNT; site++) {
            const uint32_t count = engine_get_clamp_count(engine, &plan->ops[op_index].epilogue.clamps[site]);
            if (count > 0 && summary.clamped_count == 0) {
                summary.first_op_index = op_index;
                summary.first_site = site;
            }
            summary.clamped_count += count;
        }
    }
    return summary;
}
