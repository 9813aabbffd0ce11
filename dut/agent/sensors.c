#include "dut/agent/sensors.h"

#include "common/base/clock.h"
#include "common/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static constexpr int PROBE_INTERVAL_TICKS = 100;
/* /dev/kmsg returns one message, of at most this size, for each read. */
static constexpr size_t KERNEL_LOG_READ_SIZE = 8192;
/* Keeps a flood of kernel messages from blocking the loop. */
static constexpr int MAX_READS_PER_TICK = 200;

void sensors_open(struct sensors *sensors, const char *kernel_log_path)
{
    sensors->kernel_log_fd = open(kernel_log_path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (sensors->kernel_log_fd < 0)
        log_warning("cannot open the kernel log %s (--kernel-log), so Xid errors will not be reported: %s",
                    kernel_log_path, strerror(errno));
    else
        lseek(sensors->kernel_log_fd, 0, SEEK_END);
}

void sensors_close(struct sensors *sensors)
{
    subprocess_detach(&sensors->probe);
    if (sensors->kernel_log_fd >= 0)
        close(sensors->kernel_log_fd);
}

/* Reports `line` if it has an Xid error, such as "NVRM: Xid (PCI:0000:01:00): 79, pid=1234, GPU has fallen off the
 * bus." */
static void report_xid_line(struct sensors *sensors, const char *line)
{
    static const char code_prefix[] = "): ";
    const char *xid_text = strstr(line, "NVRM: Xid");
    const char *prefix = xid_text ? strstr(xid_text, code_prefix) : nullptr;
    if (!prefix)
        return;
    const struct record record = {
        .type = RECORD_XID,
        .time_ns = clock_get_monotonic_ns(),
        .xid = {.code = (int)strtol(prefix + strlen(code_prefix), nullptr, 10), .line = xid_text}};
    sensors->on_record(sensors->owner, &record);
}

static void read_kernel_log(struct sensors *sensors)
{
    if (sensors->kernel_log_fd < 0)
        return;
    char text[KERNEL_LOG_READ_SIZE + 1];
    for (int i = 0; i < MAX_READS_PER_TICK; i++) {
        ssize_t size = read(sensors->kernel_log_fd, text, KERNEL_LOG_READ_SIZE);
        if (size <= 0)
            return;
        text[size] = '\0';
        char *cursor = nullptr;
        for (char *line = strtok_r(text, "\n", &cursor); line; line = strtok_r(nullptr, "\n", &cursor))
            report_xid_line(sensors, line);
    }
}

static void on_probe_done(void *owner, int exit_status, const char *output)
{
    struct sensors *sensors = owner;
    json_auto_t *output_json = exit_status == 0 ? json_loads(output, 0, nullptr) : nullptr;
    struct telemetry telemetry;
    if (!telemetry_parse_json(&telemetry, output_json, &(struct error){}))
        telemetry = (struct telemetry){.error = output};
    sensors->is_nvml_missing = !telemetry.error && !telemetry.has_nvml;
    if (sensors->is_nvml_missing)
        return;
    json_auto_t *readings = telemetry_format_json(&telemetry);
    const struct record record = {
        .type = RECORD_TELEMETRY, .time_ns = clock_get_monotonic_ns(), .telemetry_readings = readings};
    sensors->on_record(sensors->owner, &record);
}

void sensors_tick(struct sensors *sensors)
{
    read_kernel_log(sensors);
    /* An NVML call can hang and be unkillable, so it runs in a subprocess, and there is never more than one. */
    if (sensors->is_nvml_missing || sensors->probe)
        return;
    sensors->ticks_until_probe--;
    if (sensors->ticks_until_probe > 0)
        return;
    sensors->ticks_until_probe = PROBE_INTERVAL_TICKS;
    const char *argv[] = {sensors->dut_program, "telemetry", nullptr};
    subprocess_start(&sensors->probe, sensors->loop, argv, nullptr, on_probe_done, sensors);
}

void sensors_read_now(struct sensors *sensors)
{
    read_kernel_log(sensors);
    sensors->ticks_until_probe = 0;
}
