#include "dut/harden/profile.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "dut/engine/vector.h"

#include <assert.h>
#include <string.h>

static const char format_name[] = "beamrig-profile";
static constexpr int FORMAT_VERSION = 1;

/* The MaxiMals paper multiplies the profiled range by this factor, to allow for inputs that were not profiled. */
static constexpr double BOUNDS_MARGIN = 1.3;

static const struct profile_range empty_range = {.low = INFINITY, .high = -INFINITY};

static bool is_range_empty(struct profile_range range)
{
    return range.low > range.high;
}

void profiler_open(struct profiler *profiler, struct engine *engine)
{
    const struct plan *plan = engine->plan;
    *profiler = (struct profiler){
        .engine = engine,
        .paper_range = empty_range,
        .site_ranges = memory_allocate_zeroed(plan->op_count, sizeof *profiler->site_ranges),
        .tensor_values = memory_allocate_zeroed(plan_get_max_result_elements(plan), sizeof(float)),
    };
    for (size_t op_index = 0; op_index < plan->op_count; op_index++)
        for (int site = 0; site < SITE_COUNT; site++)
            profiler->site_ranges[op_index][site] = empty_range;
}

void profiler_close(struct profiler *profiler)
{
    free(profiler->site_ranges);
    free(profiler->tensor_values);
}

/* Widens `range` to include `values`. Returns false if one of them is NaN or infinite. */
VECTORISED static bool widen_range(struct profile_range *range, const float *values, int count)
{
    float negated_low, high, nan_unless_finite;
    VECTOR_REDUCE(negated_low, (float)-range->low, vector_max, i, count, -values[i]);
    VECTOR_REDUCE(high, (float)range->high, vector_max, i, count, values[i]);
    VECTOR_REDUCE(nan_unless_finite, 0, vector_add, i, count, values[i] * 0); /* infinity * 0 is NaN */
    *range = (struct profile_range){.low = -negated_low, .high = high};
    return nan_unless_finite == 0;
}

/* Adds the current values of the tensor `id` to the site's range, unless no clamp mode uses the site. */
static bool measure_site(struct profiler *profiler, size_t op_index, enum clamp_site site, tensor_id id,
                         struct error *err)
{
    const struct plan *plan = profiler->engine->plan;
    const int paper_column_count = clamps_get_column_count(plan, op_index, site, CLAMP_MODE_PAPER);
    if (!paper_column_count && !clamps_get_column_count(plan, op_index, site, CLAMP_MODE_TIGHT))
        return true;
    const struct tensor *tensor = &plan->tensors[id];
    const float *values = profiler->tensor_values;
    if (!engine_read_values(profiler->engine, tensor, profiler->tensor_values, err))
        return false;

    /* The paper may clamp only the leading columns of each row. */
    const int width = tensor_get_dim(tensor, -1);
    if (paper_column_count)
        for (size_t row_start = 0; row_start < tensor->element_count; row_start += width)
            widen_range(&profiler->paper_range, values + row_start, paper_column_count);
    return widen_range(&profiler->site_ranges[op_index][site], values, (int)tensor->element_count) ||
           fail(err, "activation '%s' is not finite; check the weights, the inputs and --precision", tensor->name);
}

/* Runs an operation and its epilogue separately, so that the result can be read before and after the epilogue. */
static bool measure_op(struct profiler *profiler, size_t op_index, struct error *err)
{
    struct engine *engine = profiler->engine;
    const struct op *op = &engine->plan->ops[op_index];
    const struct op body = op_strip_epilogue(op);
    struct op epilogue = op_extract_epilogue(op);
    memset(epilogue.epilogue.clamps, 0, sizeof epilogue.epilogue.clamps); /* the plan may already be hardened */
    return engine_run_op(engine, &body, err) && measure_site(profiler, op_index, SITE_RESULT, op->output, err) &&
           measure_site(profiler, op_index, SITE_RESIDUAL, op->epilogue.residual, err) &&
           engine_run_op(engine, &epilogue, err) && measure_site(profiler, op_index, SITE_SUM, op->output, err);
}

bool profiler_measure_batch(struct profiler *profiler, int batch_index, struct error *err)
{
    bool ok = engine_select_batch(profiler->engine, batch_index, err);
    for (size_t op_index = 0; ok && op_index < profiler->engine->plan->op_count; op_index++)
        ok = measure_op(profiler, op_index, err);
    return ok;
}

struct profile profiler_get_profile(const struct profiler *profiler)
{
    const struct plan *plan = profiler->engine->plan;
    struct profile profile = {.precision = plan->precision, .paper_range = profiler->paper_range};
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        for (int site = 0; site < SITE_COUNT; site++) {
            const struct profile_range range = profiler->site_ranges[op_index][site];
            if (!is_range_empty(range))
                *APPEND(profile.sites, profile.site_count) =
                    (struct profile_site){.name = clamps_get_site_name(plan, op_index, site), .range = range};
        }
    }
    return profile;
}

void profile_set_origin(struct profile *profile, const char *model_name, const char *weights_hash, int input_count)
{
    assert(!profile->model_name && !profile->weights_hash);
    profile->model_name = text_copy(model_name);
    profile->weights_hash = text_copy(weights_hash);
    profile->input_count = input_count;
}

void profile_free(struct profile *profile)
{
    free(profile->model_name);
    free(profile->weights_hash);
    free(profile->sites);
    *profile = (struct profile){};
}

struct profile_range profile_find_site_range(const struct profile *profile, const char *site_name)
{
    for (size_t i = 0; i < profile->site_count; i++)
        if (strcmp(profile->sites[i].name.text, site_name) == 0)
            return profile->sites[i].range;
    return empty_range;
}

/* Returns [low, high] as a new array, or nullptr for an empty range. */
static json_t *format_range(struct profile_range range)
{
    return is_range_empty(range) ? nullptr : json_pack("[f, f]", range.low, range.high);
}

/* Bounds must contain 0, because a clamp replaces NaN with 0. */
static struct profile_range add_margin(struct profile_range range)
{
    if (is_range_empty(range))
        return range;
    return (struct profile_range){.low = BOUNDS_MARGIN * MIN(0, range.low), .high = BOUNDS_MARGIN * MAX(0, range.high)};
}

struct profile_range profile_get_paper_bounds(const struct profile *profile)
{
    const struct profile_range range = add_margin(profile->paper_range);
    return (struct profile_range){.low = rint(range.low), .high = rint(range.high)};
}

json_t *profile_derive_bounds(const struct profile *profile, const struct plan *plan, enum clamp_mode mode)
{
    if (mode == CLAMP_MODE_PAPER)
        return format_range(profile_get_paper_bounds(profile));
    json_t *bounds = json_object();
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        for (int site = 0; site < SITE_COUNT; site++) {
            if (!clamps_get_column_count(plan, op_index, site, mode))
                continue;
            const struct site_name name = clamps_get_site_name(plan, op_index, site);
            json_t *range = format_range(add_margin(profile_find_site_range(profile, name.text)));
            if (range)
                json_object_set_new(bounds, name.text, range);
        }
    }
    return bounds;
}

json_t *profile_format_json(const struct profile *profile)
{
    assert(profile->model_name && profile->weights_hash);
    json_t *sites = json_object();
    for (size_t i = 0; i < profile->site_count; i++)
        json_object_set_new(sites, profile->sites[i].name.text, format_range(profile->sites[i].range));
    return JSON_OBJECT({"model", json_from_text(profile->model_name)},
                       {"weights_hash", json_from_text(profile->weights_hash)},
                       {"precision", json_from_text(precision_names[profile->precision])},
                       {"inputs", json_integer(profile->input_count)}, {"range", format_range(profile->paper_range)},
                       {"sites", sites});
}

bool profile_write_file(const struct profile *profile, const char *path, struct error *err)
{
    struct atomic_file file;
    if (!atomic_file_open(&file, path, err))
        return false;
    json_auto_t *json = JSON_OBJECT({"format", json_from_text(format_name)}, {"version", json_integer(FORMAT_VERSION)});
    json_object_update_new(json, profile_format_json(profile));
    json_dumpf(json, file.stream, JSON_INDENT(1) | JSON_REAL_PRECISION(9)); /* 9 digits identify any float */
    fputc('\n', file.stream);
    return atomic_file_close(&file, true, err);
}

/* Returns an empty range unless `json` is [low, high]. That is an error only if a clamp needs the range. */
static struct profile_range parse_range(json_t *json)
{
    struct profile_range range;
    return json_unpack(json, "[F, F]", &range.low, &range.high) == 0 ? range : empty_range;
}

static bool check_format(const json_t *json, struct error *err)
{
    if (!text_equals(json_get_text(json, "format"), format_name))
        return fail(err, "not a profile: its \"format\" is not \"%s\"; create one with `beamrig-dut profile`",
                    format_name);
    const double version = json_get_number(json, "version");
    if (version < FORMAT_VERSION)
        return fail(err, "invalid \"version\": expected the number %d, without quotes", FORMAT_VERSION);
    if (version > FORMAT_VERSION)
        return fail(err, "profile format version %g needs a newer beamrig; this one reads version %d", version,
                    FORMAT_VERSION);
    return true;
}

/* Users edit profiles, so only `weights_hash` is required. The model, the precision and the input count are
 * informational. */
static bool parse_profile(struct profile *profile, const json_t *json, const char *weights_hash, struct error *err)
{
    const char *model_name = json_get_text_or(json, "model", "unknown");
    const char *profiled_hash = json_get_text_or(json, "weights_hash", "missing");
    if (!text_equals(profiled_hash, weights_hash))
        return fail(err,
                    "this is a profile of other weights: its weights_hash is %s (model '%s'), not %s; create a profile "
                    "of this model with `beamrig-dut profile`",
                    profiled_hash, model_name, weights_hash);
    profile_set_origin(profile, model_name, profiled_hash, (int)json_get_integer(json, "inputs"));
    const int precision = text_find_choice(json_get_text_or(json, "precision", ""), precision_names);
    profile->precision = precision < 0 ? PRECISION_FP32 : (enum precision)precision;
    profile->paper_range = parse_range(json_object_get(json, "range"));

    const char *name;
    json_t *range;
    json_object_foreach (json_object_get(json, "sites"), name, range) {
        struct profile_site site = {.range = parse_range(range)};
        snprintf(site.name.text, sizeof site.name.text, "%s", name);
        *APPEND(profile->sites, profile->site_count) = site;
    }
    return true;
}

bool profile_read_file(struct profile *profile, const char *path, const char *weights_hash, struct error *err)
{
    *profile = (struct profile){};
    json_auto_t *json = json_read_object(path, err);
    if (!json)
        return false;
    return (check_format(json, err) && parse_profile(profile, json, weights_hash, err)) ||
           fail_with_context(err, "%s", path);
}
