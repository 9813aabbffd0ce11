/* Tests of the wire messages. Each goes from the real format function, through a frame, to the real parser. */
#include "common/base/memory.h"
#include "common/protocol/agent_message.h"
#include "common/protocol/daemon_message.h"
#include "common/protocol/frame.h"

#include "tests/unit/unit.h"

#include <math.h>
#include <string.h>

static constexpr int64_t TIME_NS = 5000;

static const struct progress sample_progress = {10, 900, 50, 30, 1000, 1100, 2000, 2010, "head"};
static const struct start_command external_command = {.workload = "filter",
                                                      .arguments = {{"--command", "./filter"}, 2},
                                                      .hang_timeout_us = 5,
                                                      .first_batch = 3,
                                                      .shell_command = "./filter",
                                                      .kill_command = "./stop-filter",
                                                      .critical_pattern = "sign",
                                                      .uses_log_helper = true,
                                                      .has_fixed_hang_timeout = true,
                                                      .load_timeout_us = 7};

static struct error err;
static struct message received; /* Owns what the latest parsed value borrows. */

static int free_received([[maybe_unused]] void **state)
{
    message_free(&received);
    return 0;
}

/* Encodes `body` as a frame, and decodes that into `received`. It releases `body`, and returns the decoded one. */
static json_t *transmit(json_t *body)
{
    size_t size;
    uint8_t *frame = frame_encode(&(struct message){.body = body}, &size);
    json_decref(body);
    message_free(&received);
    assert_true(frame_decode(&received, frame + FRAME_LENGTH_SIZE, size - FRAME_LENGTH_SIZE, &err));
    free(frame);
    return received.body;
}

/* Parses JSON that is written with single quotes, into a new reference. */
static json_t *parse_text(const char *text)
{
    char *copy = text_copy(text);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *json = json_loads(copy, 0, nullptr);
    free(copy);
    assert_non_null(json);
    return json;
}

/* Checks the released spelling of the latest message, including the order of its keys. */
static void assert_received_text(const char *expected_text)
{
    json_auto_t *expected = parse_text(expected_text);
    char *compact_text = json_dumps(expected, JSON_COMPACT);
    assert_string_equal(received.body_text, compact_text);
    free(compact_text);
}

static struct agent_message transmit_agent_message(struct agent_message message)
{
    struct agent_message parsed;
    if (!agent_message_parse_json(&parsed, transmit(agent_message_format_json(&message)), &err))
        fail_msg("%s", err.message);
    assert_int_equal(parsed.type, message.type);
    return parsed;
}

static struct record transmit_record(struct record record)
{
    record.sequence = 7;
    record.time_ns = TIME_NS;
    struct record parsed =
        transmit_agent_message((struct agent_message){.type = AGENT_MESSAGE_RECORD, .record = record}).record;
    assert_int_equal(parsed.type, record.type);
    assert_int_equal(parsed.sequence, 7);
    assert_int_equal(parsed.time_ns, TIME_NS);
    return parsed;
}

static struct daemon_message transmit_daemon_message(struct daemon_message message)
{
    struct daemon_message parsed;
    if (!daemon_message_parse_json(&parsed, transmit(daemon_message_format_json(&message)), &err))
        fail_msg("%s", err.message);
    assert_int_equal(parsed.type, message.type);
    return parsed;
}

static void assert_sample_progress(const struct progress *progress)
{
    assert_memory_equal(progress, &sample_progress, sizeof sample_progress);
}

static void assert_external_command(const struct start_command *command)
{
    assert_true(start_command_is_same_workload(command, &external_command));
    assert_int_equal(command->hang_timeout_us, 5);
    assert_int_equal(command->first_batch, 3);
    assert_string_equal(command->shell_command, "./filter");
    assert_string_equal(command->kill_command, "./stop-filter");
    assert_string_equal(command->critical_pattern, "sign");
    assert_true(command->uses_log_helper);
    assert_true(command->has_fixed_hang_timeout);
    assert_int_equal(command->load_timeout_us, 7);
}

TEST(test_sdc_record_keeps_its_fields_and_details)
{
    json_auto_t *details = parse_text("{'wrong_values': 2}");
    const struct sdc_record sent = {.iteration = 9,
                                    .severity = SDC_SEVERITY_CRITICAL,
                                    .is_external = true,
                                    .repeat_of_iteration = 8,
                                    .details = details};
    struct sdc_record sdc = transmit_record((struct record){.type = RECORD_SDC, .sdc = sent}).sdc;
    assert_received_text("{'type':'sdc', 'iteration':9, 'guest':true, 'critical':true, 'wrong_values':2, 'repeat_of':8,"
                         " 'time_ns':5000, 'sequence':7}");
    assert_int_equal(sdc.iteration, 9);
    assert_true(sdc.is_external);
    assert_int_equal(sdc.repeat_of_iteration, 8);
    assert_int_equal(json_get_integer(sdc.details, "wrong_values"), 2);

    for (enum sdc_severity severity = SDC_SEVERITY_UNKNOWN; severity <= SDC_SEVERITY_CRITICAL; severity++) {
        sdc = transmit_record((struct record){.type = RECORD_SDC, .sdc = {.iteration = 1, .severity = severity}}).sdc;
        assert_int_equal(sdc.severity, severity);
        assert_false(sdc.is_external);
        assert_int_equal(sdc.repeat_of_iteration, 0);
    }
}

TEST(test_progress_note_xid_and_restart_records_keep_their_fields)
{
    struct record record = transmit_record((struct record){.type = RECORD_PROGRESS, .progress = sample_progress});
    assert_received_text(
        "{'type':'progress', 'progress':[10,900,50,30,1000,1100,2000,2010,'head'], 'time_ns':5000, 'sequence':7}");
    assert_sample_progress(&record.progress);

    record = transmit_record((struct record){.type = RECORD_NOTE, .note_text = "fan is off"});
    assert_received_text("{'type':'note', 'text':'fan is off', 'time_ns':5000, 'sequence':7}");
    assert_string_equal(record.note_text, "fan is off");

    record = transmit_record((struct record){.type = RECORD_XID, .xid = {.code = 79, .line = "NVRM: Xid"}});
    assert_received_text("{'type':'xid', 'code':79, 'line':'NVRM: Xid', 'time_ns':5000, 'sequence':7}");
    assert_int_equal(record.xid.code, 79);
    assert_string_equal(record.xid.line, "NVRM: Xid");

    record = transmit_record((struct record){.type = RECORD_AGENT_RESTART, .clock_offset_us = -12});
    assert_received_text("{'type':'born', 'offset_us':-12, 'time_ns':5000, 'sequence':7}");
    assert_int_equal(record.clock_offset_us, -12);
}

TEST(test_started_and_ready_records_keep_their_fields)
{
    struct record record =
        transmit_record((struct record){.type = RECORD_STARTED, .started = {.command = external_command, .pid = 42}});
    assert_external_command(&record.started.command);
    assert_int_equal(record.started.pid, 42);

    json_auto_t *setup = parse_text("{'model':'m'}");
    for (enum fault_injection value = FAULT_INJECTION_UNREPORTED; value <= FAULT_INJECTION_ENABLED; value++) {
        record =
            transmit_record((struct record){.type = RECORD_READY, .ready = {.setup = setup, .fault_injection = value}});
        assert_true(json_equal(record.ready.setup, setup));
        assert_int_equal(record.ready.fault_injection, value);
    }
    assert_received_text("{'type':'ready', 'simulated':true, 'setup':{'model':'m'}, 'time_ns':5000, 'sequence':7}");
}

TEST(test_repair_record_keeps_every_trigger_including_an_unknown_one)
{
    static const char *const spellings[] = {"ecc", "start", "sdc",   "golden", "periodic",
                                            "end", "clamp", "guard", "checker"};
    json_auto_t *flips = parse_text("[{'bits':4}]");
    for (enum repair_trigger trigger = REPAIR_TRIGGER_UNKNOWN; trigger <= REPAIR_TRIGGER_CHECKER; trigger++) {
        const struct repair_record sent = {
            .trigger = trigger, .trigger_text = "ecc", .iteration = 4, .word_count = 2, .flips = flips};
        struct repair_record repair = transmit_record((struct record){.type = RECORD_REPAIR, .repair = sent}).repair;
        assert_int_equal(repair.trigger, trigger);
        assert_string_equal(repair_record_get_trigger_text(&repair), spellings[trigger]);
        assert_int_equal(repair.iteration, 4);
        assert_int_equal(repair.word_count, 2);
        assert_true(json_equal(repair.flips, flips));
    }
}

TEST(test_persistent_error_record_keeps_its_fields_with_and_without_an_iteration)
{
    struct record sent = {.type = RECORD_PERSISTENT_ERROR,
                          .persistent_error = {.has_matched_golden = true, .first_iteration = 8, .batch_index = 3}};
    struct persistent_error_record error = transmit_record(sent).persistent_error;
    assert_received_text(
        "{'type':'outlasted', 'iteration':8, 'batch':3, 'ever_right':true, 'time_ns':5000, 'sequence':7}");
    assert_true(error.has_matched_golden);
    assert_int_equal(error.first_iteration, 8);
    assert_int_equal(error.batch_index, 3);

    error = transmit_record((struct record){.type = RECORD_PERSISTENT_ERROR}).persistent_error;
    assert_received_text("{'type':'outlasted', 'ever_right':false, 'time_ns':5000, 'sequence':7}");
    assert_false(error.has_matched_golden);
}

TEST(test_ending_record_keeps_its_exit_report)
{
    json_auto_t *statistics = parse_text("{'sdcs':1}");
    const struct exit_report sent = {.reason = EXIT_REASON_DEVICE_ERROR,
                                     .time_ns = 4000,
                                     .message = "launch failed",
                                     .device_error_name = "cudaErrorLaunchFailure",
                                     .device_error_code = 719,
                                     .requests_power_cycle = true,
                                     .details = statistics};
    struct ending_record ending =
        transmit_record(
            (struct record){.type = RECORD_ENDING, .ending = {.exit_report = sent, .progress = sample_progress}})
            .ending;
    assert_sample_progress(&ending.progress);
    const struct exit_report *report = &ending.exit_report;
    assert_int_equal(report->reason, EXIT_REASON_DEVICE_ERROR);
    assert_int_equal(report->time_ns, 4000);
    assert_string_equal(report->message, "launch failed");
    assert_string_equal(report->device_error_name, "cudaErrorLaunchFailure");
    assert_int_equal(report->device_error_code, 719);
    assert_true(report->requests_power_cycle);

    /* The agent formats a report that it has parsed, which must not change it. */
    transmit(exit_report_format_json(report));
    assert_received_text("{'type':'ending', 'reason':'device_error', 'sdcs':1, 'message':'launch failed',"
                         " 'error':{'name':'cudaErrorLaunchFailure', 'code':719}, 'time_ns':4000, 'power_cycle':true}");
}

TEST(test_exit_reason_keeps_every_spelling_and_an_unknown_one_is_not_stopped)
{
    static const char *const spellings[] = {"overheated", "stopped",      "restart", "finished",
                                            "aborted",    "device_error", "refused"};
    for (enum exit_reason reason = EXIT_REASON_UNKNOWN; reason <= EXIT_REASON_START_FAILED; reason++) {
        const struct exit_report sent = {.reason = reason, .reason_text = "overheated", .time_ns = 1};
        struct exit_report report;
        assert_true(exit_report_parse_json(&report, transmit(exit_report_format_json(&sent)), &err));
        assert_int_equal(report.reason, reason);
        assert_string_equal(exit_report_get_reason_text(&report), spellings[reason]);
        assert_null(report.message);
        assert_null(report.device_error_name);
    }
}

TEST(test_kill_reason_keeps_every_spelling)
{
    static const char *const spellings[] = {nullptr, "unknown", "stop", "hang", "load_timeout", "garbled"};
    for (enum kill_reason reason = KILL_REASON_UNKNOWN; reason <= KILL_REASON_CORRUPT_MESSAGE; reason++) {
        const struct daemon_message sent = {.type = DAEMON_MESSAGE_KILL, .kill_reason = reason};
        assert_int_equal(transmit_daemon_message(sent).kill_reason, reason);
        assert_string_equal(json_get_text(received.body, "reason"), spellings[reason]);
    }
    assert_int_equal(kill_reason_parse("overheated"), KILL_REASON_UNKNOWN);
    assert_int_equal(kill_reason_parse(nullptr), KILL_REASON_NONE);
}

TEST(test_exited_record_keeps_its_required_and_optional_fields)
{
    struct record sent = {.type = RECORD_EXITED,
                          .exited = {.exit_status = 3, .output = "log", .progress = sample_progress}};
    struct exited_record exited = transmit_record(sent).exited;
    assert_received_text("{'type':'exited', 'status':3, 'signal':0, 'output':'log',"
                         " 'progress':[10,900,50,30,1000,1100,2000,2010,'head'], 'time_ns':5000, 'sequence':7}");
    assert_int_equal(exited.exit_status, 3);
    assert_string_equal(exited.output, "log");
    assert_sample_progress(&exited.progress);
    assert_int_equal(exited.kill_reason, KILL_REASON_NONE);
    assert_false(exited.has_exit_report);

    sent.exited.signal_number = 9;
    sent.exited.kill_reason = KILL_REASON_HANG;
    sent.exited.has_exit_report = true;
    sent.exited.exit_report = (struct exit_report){.reason = EXIT_REASON_RESTART, .time_ns = 4000};
    sent.exited.report_interval_ns = 60;
    exited = transmit_record(sent).exited;
    assert_int_equal(exited.signal_number, 9);
    assert_int_equal(exited.kill_reason, KILL_REASON_HANG);
    assert_true(exited.has_exit_report);
    assert_int_equal(exited.exit_report.reason, EXIT_REASON_RESTART);
    assert_int_equal(exited.report_interval_ns, 60);
}

static struct telemetry transmit_telemetry(const struct telemetry *sent)
{
    json_auto_t *readings = telemetry_format_json(sent);
    struct record record = transmit_record((struct record){.type = RECORD_TELEMETRY, .telemetry_readings = readings});
    struct telemetry telemetry;
    assert_true(telemetry_parse_json(&telemetry, record.telemetry_readings, &err));
    return telemetry;
}

TEST(test_telemetry_keeps_available_and_unavailable_readings)
{
    const int64_t none = GPU_READING_UNAVAILABLE;
    const struct telemetry sent = {.has_nvml = true,
                                   .gpu_count = 2,
                                   .gpus = {{0, 61, 70.5, 1500, 7000, ECC_MODE_DISABLED, 12, 0},
                                            {2, NAN, NAN, none, none, ECC_MODE_UNAVAILABLE, none, none}}};
    struct telemetry telemetry = transmit_telemetry(&sent);
    assert_received_text(
        "{'type':'telemetry', 'readings':{'nvml':true, 'gpus':[{'index':0, 'temperature_c':61,"
        " 'power_w':70.5, 'sm_clock_mhz':1500, 'memory_clock_mhz':7000, 'ecc':false, 'ecc_corrected':12,"
        " 'ecc_uncorrected':0}, {'index':2}]}, 'time_ns':5000, 'sequence':7}");
    assert_int_equal(telemetry.gpu_count, 2);
    for (size_t i = 0; i < telemetry.gpu_count; i++) {
        json_auto_t *expected = gpu_reading_format_json(&sent.gpus[i]);
        json_auto_t *actual = gpu_reading_format_json(&telemetry.gpus[i]);
        assert_true(json_equal(actual, expected));
    }
    assert_true(isnan(telemetry.gpus[1].temperature_c));

    assert_string_equal(transmit_telemetry(&(struct telemetry){.error = "NVML failed"}).error, "NVML failed");
    assert_false(transmit_telemetry(&(struct telemetry){}).has_nvml);
}

TEST(test_telemetry_rejects_an_array_and_too_many_gpus)
{
    struct telemetry telemetry;
    json_auto_t *array = parse_text("[{'temperature_c':61}]");
    assert_false(telemetry_parse_json(&telemetry, array, &err));

    json_auto_t *readings = parse_text("{'nvml':true, 'gpus':[]}");
    for (size_t i = 0; i <= TELEMETRY_MAX_GPU_COUNT; i++)
        json_array_append_new(json_object_get(readings, "gpus"), parse_text("{'index':0}"));
    assert_false(telemetry_parse_json(&telemetry, readings, &err));
    assert_non_null(strstr(err.message, "'gpus'"));
    assert_int_equal(telemetry.gpu_count, 0);
}

TEST(test_hello_keeps_each_flag)
{
    for (int flag_index = 0; flag_index < 4; flag_index++) {
        const struct hello_message sent = {.board_name = "a",
                                           .agent_id = "f266",
                                           .is_spooling = flag_index == 0,
                                           .has_previous_records = flag_index == 1,
                                           .injects_faults = flag_index == 2,
                                           .can_reboot = flag_index == 3,
                                           .time_ns = TIME_NS};
        struct hello_message hello =
            transmit_agent_message((struct agent_message){.type = AGENT_MESSAGE_HELLO, .hello = sent}).hello;
        assert_string_equal(hello.board_name, "a");
        assert_string_equal(hello.agent_id, "f266");
        assert_int_equal(hello.is_spooling, sent.is_spooling);
        assert_int_equal(hello.has_previous_records, sent.has_previous_records);
        assert_int_equal(hello.injects_faults, sent.injects_faults);
        assert_int_equal(hello.can_reboot, sent.can_reboot);
        assert_int_equal(hello.time_ns, TIME_NS);
    }
    assert_received_text("{'type':'hello', 'name':'a', 'agent':'f266', 'spooling':false, 'past':false,"
                         " 'simulated':false, 'can_reboot':true, 'time_ns':5000}");
}

TEST(test_heartbeat_verify_result_and_goodbye_keep_their_fields)
{
    struct agent_message sent = {.type = AGENT_MESSAGE_HEARTBEAT, .heartbeat = {.time_ns = TIME_NS}};
    assert_false(transmit_agent_message(sent).heartbeat.is_running);
    assert_received_text("{'type':'heartbeat', 'time_ns':5000}");
    sent.heartbeat = (struct heartbeat_message){
        .time_ns = TIME_NS, .is_running = true, .is_throttled = true, .progress = sample_progress};
    struct heartbeat_message heartbeat = transmit_agent_message(sent).heartbeat;
    assert_int_equal(heartbeat.time_ns, TIME_NS);
    assert_true(heartbeat.is_running);
    assert_true(heartbeat.is_throttled);
    assert_sample_progress(&heartbeat.progress);

    sent = (struct agent_message){.type = AGENT_MESSAGE_VERIFY_RESULT, .verify_result = {.request_id = 4}};
    assert_null(transmit_agent_message(sent).verify_result.error);
    assert_received_text("{'type':'verified', 'id':4, 'problem':null}");
    sent.verify_result.error = "no bundle";
    struct verify_result result = transmit_agent_message(sent).verify_result;
    assert_int_equal(result.request_id, 4);
    assert_string_equal(result.error, "no bundle");

    transmit_agent_message((struct agent_message){.type = AGENT_MESSAGE_GOODBYE});
    assert_received_text("{'type':'goodbye'}");
}

TEST(test_welcome_ack_and_rejection_keep_their_fields)
{
    struct daemon_message message = transmit_daemon_message(
        (struct daemon_message){.type = DAEMON_MESSAGE_WELCOME,
                                .welcome = {.committed_sequence = 1, .received_sequence = 2, .clock_offset_us = 3}});
    assert_received_text("{'type':'welcome', 'committed':1, 'received':2, 'offset_us':3}");
    assert_int_equal(message.welcome.committed_sequence, 1);
    assert_int_equal(message.welcome.received_sequence, 2);
    assert_int_equal(message.welcome.clock_offset_us, 3);

    message = transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_ACK, .committed_sequence = 6});
    assert_received_text("{'type':'ack', 'committed':6}");
    assert_int_equal(message.committed_sequence, 6);

    message = transmit_daemon_message((struct daemon_message){
        .type = DAEMON_MESSAGE_REJECTION, .rejection = {.reason = "why", .is_spool_unknown = true}});
    assert_received_text("{'type':'refused', 'reason':'why', 'unknown_past':true}");
    assert_string_equal(message.rejection.reason, "why");
    assert_true(message.rejection.is_spool_unknown);
}

TEST(test_commands_keep_their_fields)
{
    struct daemon_message message =
        transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_START, .start = external_command});
    assert_received_text("{'type':'start', 'workload':'filter', 'arguments':['--command','./filter'],"
                         " 'command':'./filter', 'log_helper':true, 'critical':'sign', 'kill':'./stop-filter',"
                         " 'fixed_hang':true, 'hang_us':5, 'load_us':7, 'first_batch':3}");
    assert_external_command(&message.start);

    const struct start_command bundle_command = {
        .workload = "w", .arguments = {{"--bundle", "b"}, 2}, .hang_timeout_us = 5};
    message = transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_START, .start = bundle_command});
    assert_received_text(
        "{'type':'start', 'workload':'w', 'arguments':['--bundle','b'], 'hang_us':5, 'first_batch':0}");
    assert_null(message.start.shell_command);
    assert_false(start_command_is_same_workload(&message.start, &external_command));

    const struct verify_command verify = {.request_id = 4, .shell_command = "c", .arguments = {{"x"}, 1}};
    message = transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_VERIFY, .verify = verify});
    assert_received_text("{'type':'verify', 'id':4, 'command':'c', 'arguments':['x']}");
    assert_int_equal(message.verify.request_id, 4);
    assert_string_equal(message.verify.shell_command, "c");
    assert_int_equal(message.verify.arguments.count, 1);
    assert_string_equal(message.verify.arguments.items[0], "x");

    transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_STOP});
    assert_received_text("{'type':'stop', 'reason':null}");
    transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_REBOOT});
    assert_received_text("{'type':'reboot', 'reason':null}");
}

TEST(test_start_command_clone_outlives_the_message)
{
    struct daemon_message message =
        transmit_daemon_message((struct daemon_message){.type = DAEMON_MESSAGE_START, .start = external_command});
    struct start_command *clone = start_command_clone(&message.start);
    message_free(&received);
    assert_external_command(clone);
    free(clone);
}

typedef bool body_parser(json_t *body);

static bool parse_agent_body(json_t *body)
{
    struct agent_message message;
    return agent_message_parse_json(&message, body, &err);
}

static bool parse_daemon_body(json_t *body)
{
    struct daemon_message message;
    return daemon_message_parse_json(&message, body, &err);
}

static void assert_error_names_field(const char *key, const char *problem)
{
    char *expected = text_format("'%s' %s", key, problem);
    if (!strstr(err.message, expected))
        fail_msg("expected \"%s\" in \"%s\"", expected, err.message);
    free(expected);
}

/* `object` is `body` or is nested in it. Removing any of its fields, or changing the field's type, must be an error
 * that names the field. */
static void assert_fields_are_required(body_parser *parse_body, json_t *body, json_t *object)
{
    json_auto_t *original = json_copy(object);
    const char *key;
    json_t *value;
    json_object_foreach (original, key, value) {
        if (text_equals(key, "type"))
            continue;
        json_object_del(object, key);
        assert_false(parse_body(body));
        assert_error_names_field(key, "is missing");
        json_object_set_new(object, key, json_real(0.5));
        assert_false(parse_body(body));
        assert_error_names_field(key, "must be");
        json_object_set(object, key, value);
        assert_true(parse_body(body));
        /* A setup has no required field, and is empty in these tests. */
        if (json_is_object(value))
            assert_fields_are_required(parse_body, body, value);
    }
}

TEST(test_missing_or_mistyped_required_field_is_an_error_that_names_it)
{
    /* Each message has only its required fields. */
    static const char *const agent_bodies[] = {
        "{'type':'hello', 'name':'a', 'agent':'f266', 'time_ns':1}",
        "{'type':'heartbeat', 'time_ns':1}",
        "{'type':'verified', 'id':1}",
        "{'type':'started', 'time_ns':1, 'order':{'workload':'w', 'arguments':[]}}",
        "{'type':'ready', 'time_ns':1, 'setup':{}}",
        "{'type':'progress', 'time_ns':1, 'progress':[]}",
        "{'type':'sdc', 'time_ns':1, 'iteration':1}",
        "{'type':'note', 'time_ns':1, 'text':'t'}",
        "{'type':'repair', 'time_ns':1, 'occasion':'sdc', 'iteration':1, 'words':1, 'flips':[]}",
        "{'type':'outlasted', 'time_ns':1, 'ever_right':true, 'iteration':1}",
        "{'type':'ending', 'time_ns':1, 'last_words':{'reason':'stopped', 'time_ns':1}, 'progress':[]}",
        "{'type':'exited', 'time_ns':1, 'progress':[]}",
        "{'type':'xid', 'time_ns':1, 'code':79, 'line':'l'}",
        "{'type':'telemetry', 'time_ns':1, 'readings':{'nvml':true, 'gpus':[]}}",
        "{'type':'born', 'time_ns':1, 'offset_us':1}",
    };
    static const char *const daemon_bodies[] = {
        "{'type':'welcome', 'committed':1, 'received':1, 'offset_us':1}",
        "{'type':'ack', 'committed':1}",
        "{'type':'refused', 'reason':'r'}",
        "{'type':'start', 'workload':'w', 'arguments':[]}",
        "{'type':'verify', 'id':1, 'arguments':[]}",
        "{'type':'kill', 'reason':'hang'}",
    };
    for (size_t i = 0; i < COUNT_OF(agent_bodies); i++) {
        json_auto_t *body = parse_text(agent_bodies[i]);
        assert_fields_are_required(parse_agent_body, body, body);
    }
    for (size_t i = 0; i < COUNT_OF(daemon_bodies); i++) {
        json_auto_t *body = parse_text(daemon_bodies[i]);
        assert_fields_are_required(parse_daemon_body, body, body);
    }
}

TEST(test_start_command_rejects_invalid_arguments)
{
    json_auto_t *body = parse_text("{'type':'start', 'workload':'w', 'arguments':['a', 1]}");
    assert_false(parse_daemon_body(body));
    assert_error_names_field("arguments", "must be");

    json_t *arguments = json_object_get(body, "arguments");
    json_array_clear(arguments);
    for (size_t i = 0; i < START_COMMAND_MAX_ARGUMENT_COUNT; i++)
        json_array_append_new(arguments, json_string("a"));
    assert_true(parse_daemon_body(body));
    json_array_append_new(arguments, json_string("a"));
    assert_false(parse_daemon_body(body));
}

TEST(test_damaged_record_keeps_the_fields_that_are_intact)
{
    json_auto_t *body = parse_text("{'type':'sdc', 'sequence':7, 'time_ns':5000, 'itQration':9, 'critical':true}");
    struct record record;
    assert_false(record_parse_json(&record, body, &err));
    assert_int_equal(record.type, RECORD_SDC);
    assert_int_equal(record.sequence, 7);
    assert_int_equal(record.time_ns, TIME_NS);
    assert_int_equal(record.sdc.severity, SDC_SEVERITY_CRITICAL);
}

TEST(test_message_of_an_unknown_type_is_an_error_and_can_be_forwarded_unchanged)
{
    json_auto_t *body = parse_text("{'type':'trace', 'site':'head', 'time_ns':5000, 'sequence':7}");
    struct record record;
    assert_false(record_parse_json(&record, body, &err));
    assert_non_null(strstr(err.message, "'trace'"));
    assert_int_equal(record.type, RECORD_UNKNOWN);
    assert_int_equal(record.sequence, 7);
    assert_true(json_equal(transmit(record_format_json(&record)), body));

    assert_false(parse_daemon_body(body));
    assert_non_null(strstr(err.message, "'trace'"));
}

/* Flips a high bit of a one-byte enum, which makes its value invalid. */
static void flip_enum_bit(void *value)
{
    *(uint8_t *)value ^= 0x40;
}

TEST(test_bit_flip_in_an_enum_is_formatted_as_unknown)
{
    struct exit_report report = {.reason = EXIT_REASON_STOPPED};
    struct repair_record repair = {.trigger = REPAIR_TRIGGER_SDC};
    enum kill_reason kill_reason = KILL_REASON_HANG;
    flip_enum_bit(&report.reason);
    flip_enum_bit(&repair.trigger);
    flip_enum_bit(&kill_reason);

    assert_string_equal(exit_report_get_reason_text(&report), "unknown");
    assert_string_equal(repair_record_get_trigger_text(&repair), "unknown");
    assert_string_equal(kill_reason_get_text(kill_reason), "unknown");
}

TEST(test_bit_flip_in_the_argument_count_adds_no_arguments)
{
    struct start_command command = external_command;
    command.arguments.count |= 1 << 20;

    json_auto_t *json = workload_arguments_format_json(&command.arguments);
    assert_int_equal(json_array_size(json), external_command.arguments.count);
    struct start_command *clone = start_command_clone(&command);
    assert_true(start_command_is_same_workload(clone, &external_command));
    free(clone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_sdc_record_keeps_its_fields_and_details),
        cmocka_unit_test(test_progress_note_xid_and_restart_records_keep_their_fields),
        cmocka_unit_test(test_started_and_ready_records_keep_their_fields),
        cmocka_unit_test(test_repair_record_keeps_every_trigger_including_an_unknown_one),
        cmocka_unit_test(test_persistent_error_record_keeps_its_fields_with_and_without_an_iteration),
        cmocka_unit_test(test_ending_record_keeps_its_exit_report),
        cmocka_unit_test(test_exit_reason_keeps_every_spelling_and_an_unknown_one_is_not_stopped),
        cmocka_unit_test(test_kill_reason_keeps_every_spelling),
        cmocka_unit_test(test_exited_record_keeps_its_required_and_optional_fields),
        cmocka_unit_test(test_telemetry_keeps_available_and_unavailable_readings),
        cmocka_unit_test(test_telemetry_rejects_an_array_and_too_many_gpus),
        cmocka_unit_test(test_hello_keeps_each_flag),
        cmocka_unit_test(test_heartbeat_verify_result_and_goodbye_keep_their_fields),
        cmocka_unit_test(test_welcome_ack_and_rejection_keep_their_fields),
        cmocka_unit_test(test_commands_keep_their_fields),
        cmocka_unit_test(test_start_command_clone_outlives_the_message),
        cmocka_unit_test(test_missing_or_mistyped_required_field_is_an_error_that_names_it),
        cmocka_unit_test(test_start_command_rejects_invalid_arguments),
        cmocka_unit_test(test_damaged_record_keeps_the_fields_that_are_intact),
        cmocka_unit_test(test_message_of_an_unknown_type_is_an_error_and_can_be_forwarded_unchanged),
        cmocka_unit_test(test_bit_flip_in_an_enum_is_formatted_as_unknown),
        cmocka_unit_test(test_bit_flip_in_the_argument_count_adds_no_arguments),
    };
    return cmocka_run_group_tests(tests, nullptr, free_received);
}
