/* Treats the input as a log file, as libLogHelper's datagrams and as printed lines. Nothing may fail, every #SDC line
 * must become an event, and the progress must stay plausible. */
#include "common/base/clock.h"
#include "common/protocol/frame.h"
#include "dut/agent/line_protocol.h"
#include "host/beam/timezone.h"
#include "host/import/log_store.h"
#include "host/store/store.h"

#include <stdlib.h>

static void ignore_problem(void *, int, const char *)
{
}

static void fuzz_log_import(struct db *db, struct string_view content)
{
    struct log_file file;
    struct log_line line;
    if (!log_file_parse_metadata(&file, "2023_10_29_01_30_00_b_ECC_ON_a.log", content, &(struct error){}))
        return;
    int64_t sdc_line_count = 0;
    for (struct string_view remaining = content; log_line_parse_next(&remaining, &line);)
        sdc_line_count += line.kind == LOG_SDC;
    db_run_script(db, "BEGIN");
    const struct log_store_options options = {
        .board_id = 1, .severity_rule = &(struct severity_rule){}, .on_problem = ignore_problem};
    log_store_import_run(db, &file, &options);
    if (db_query_integer(
            db, -1,
            "SELECT count(*) FROM events WHERE class != 'due' AND json_extract(details, '$.unconfirmed') ISNULL") !=
            sdc_line_count ||
        db_query_integer(db, true,
                         "SELECT ended_us < started_us OR busy_ns / 1000 > ended_us - started_us + 1 FROM runs"))
        abort();
    db_run_script(db, "ROLLBACK");
}

/* Every record that is formatted must parse again. */
static void check_record([[maybe_unused]] void *owner, const struct record *record, struct string_view payload)
{
    json_auto_t *body = record_format_json(record);
    size_t frame_size;
    free(frame_encode(&(struct message){.body = body, .payload = (uint8_t *)payload.data, .payload_size = payload.size},
                      &frame_size));
    struct record parsed;
    if (!record_parse_json(&parsed, body, &(struct error){}))
        abort();
}

/* Passes each line of `remaining` to a live run, as a datagram if `uses_log_helper` and otherwise as a printed line. */
static void fuzz_live_run(struct string_view remaining, bool uses_log_helper)
{
    const struct start_command command = {
        .workload = "w", .shell_command = "c", .uses_log_helper = uses_log_helper, .load_timeout_us = SECOND_US};
    int64_t now_ns = SECOND_NS;
    struct external_run *run = external_run_create(&command, now_ns, check_record, nullptr);
    struct line_protocol protocol = {.run = run};
    while (remaining.size) {
        const char *newline = memchr(remaining.data, '\n', remaining.size);
        struct string_view line = {remaining.data, newline ? (size_t)(newline + 1 - remaining.data) : remaining.size};
        remaining = string_view_drop_prefix(remaining, line.size);
        now_ns += (int64_t)(line.size % 4) * SECOND_NS;
        if (uses_log_helper)
            external_run_handle_datagram(run, line, now_ns);
        else
            line_protocol_handle_line(&protocol, line, now_ns);
        struct progress progress = external_run_get_progress(run);
        if (!progress_is_plausible(&progress, now_ns))
            abort();
    }
    struct record exit_record = {.type = RECORD_EXITED, .time_ns = now_ns, .exited = {.output = ""}};
    external_run_finish(run, &exit_record.exited, now_ns, false);
    check_record(nullptr, &exit_record, (struct string_view){});
    external_run_free(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct db db;
    struct error err;
    if (!db.handle && !(timezone_select("Europe/London", &err) && store_open_temporary(&db, &err)))
        abort();
    struct string_view content = {(const char *)data, size};
    fuzz_log_import(&db, content);
    fuzz_live_run(content, true);
    fuzz_live_run(content, false);
    return 0;
}
