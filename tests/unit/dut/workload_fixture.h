/* A cmocka fixture that runs the real workload loop on a small model, with a backend whose `run` a test can replace.
 *
 * Define BUNDLE, the name of a temporary file, before including this header; and DEVICE, unless it is "cpu". A test's
 * initial state is the job_options of its bundle, or nullptr for the defaults. */
#pragma once

#include "common/base/memory.h"
#include "common/base/text.h"
#include "dut/engine/backend.h"
#include "dut/workload/golden.h"
#include "dut/workload/workload.h"

#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#ifndef DEVICE
#define DEVICE "cpu"
#endif

static struct error err;
static struct client client;
static struct iteration_timer timer;
static struct workload workload;
static struct backend faulty_backend; /* The workload's: a copy of the real one, with `run` replaced. */
static const struct backend *real_backend;
static float logit_error; /* Added to the first logit of every inference: a fault that no scrub can find. */

/* The workload's records, as lines of JSON, and how many bytes of them expect_record has consumed. */
static char *record_lines;
static size_t record_lines_size, record_lines_offset;
static json_t *last_record;

static bool run_with_logit_error(struct engine *engine, void *output, engine_progress_callback *on_progress,
                                 void *context, struct error *run_err)
{
    bool ok = real_backend->run(engine, output, on_progress, context, run_err);
    if (output)
        *(float *)output += logit_error;
    return ok;
}

/* Writes BUNDLE, with two batches of two random inputs. */
static void create_bundle(struct job_options options)
{
    options.model = options.gemm_size ? nullptr : "vit_demo_patch8_32";
    options.device = DEVICE;
    options.random_weights = true;
    options.inputs.random_count = 4;
    options.batch_size = 2;
    options.thread_count = 1;
    json_t *manifest = golden_create_bundle(&options, BUNDLE, &err);
    assert_non_null(manifest);
    json_decref(manifest);
}

/* Consumes the next record, which must have `type` and must parse as the daemon would parse it. With nullptr, there
 * must be no further record. The result is valid until the next call. */
static json_t *expect_record(const char *type)
{
    json_decref(last_record);
    const char *line = record_lines + record_lines_offset;
    size_t length = strcspn(line, "\n");
    last_record = json_loadb(line, length, 0, nullptr);
    if (length > 0)
        record_lines_offset += length + 1;
    assert_string_equal(json_get_text_or(last_record, "type", "(no record)"), type ? type : "(no record)");
    struct record record;
    struct error parse_err;
    if (type && !record_parse_json(&record, last_record, &parse_err))
        fail_msg("%s", parse_err.message);
    return last_record;
}

static int open_workload(void **state)
{
    create_bundle(*state ? *(struct job_options *)*state : (struct job_options){JOB_DEFAULTS});
    client = (struct client){.output = open_memstream(&record_lines, &record_lines_size)};
    timer = (struct iteration_timer){};
    record_lines_offset = 0;
    logit_error = 0;
    const struct workload_options options = {.bundle_path = BUNDLE, .thread_count = 2, .scrub_period_s = 1e5};
    assert_true(workload_open(&workload, &client, &timer, &options, &err));
    real_backend = workload.engine.backend;
    faulty_backend = *real_backend;
    faulty_backend.run = run_with_logit_error;
    workload.engine.backend = &faulty_backend;
    expect_record("ready");
    return 0;
}

/* Also checks that the test has consumed every record. */
static int close_workload([[maybe_unused]] void **state)
{
    expect_record(nullptr);
    workload_close(&workload);
    fclose(client.output);
    free(record_lines);
    return unlink(BUNDLE);
}

static inline void run_iterations(int count)
{
    for (int i = 0; i < count; i++)
        assert_true(workload_run_iteration(&workload, &err));
}

static inline void flip_bits(void *words, size_t word_index, uint32_t bit_mask)
{
    ((uint32_t *)words)[word_index] ^= bit_mask;
}

static inline float *get_weight_address(const char *name)
{
    return backend_get_address(&workload.engine, plan_find_tensor(&workload.plan, name));
}

/* The next record must be the repair of exactly one word. */
static inline void expect_repair(const char *trigger, const char *tensor_name, int64_t element_index, int64_t bit_mask)
{
    json_t *repair = expect_record("repair");
    json_t *flip = json_array_get(json_object_get(repair, "flips"), 0);
    assert_string_equal(json_get_text(repair, "occasion"), trigger);
    assert_int_equal(json_get_integer(repair, "words"), 1);
    assert_string_equal(json_get_text(flip, "tensor"), tensor_name);
    assert_int_equal(json_get_integer(flip, "offset"), element_index);
    assert_int_equal(json_get_integer(flip, "bits"), bit_mask);
}
