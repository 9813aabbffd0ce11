/* A scripted benchmark for the tests of libbeamrig. Its arguments are pairs of an action and a number, which it
 * performs in order; run_action lists them. */
#include <beamrig.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A `count` of -1 iterates forever. */
static void run_iterations(struct beamrig *rig, long count, long duration_us)
{
    for (long i = 0; i != count; i++) {
        beamrig_begin_iteration(rig);
        if (duration_us)
            usleep(duration_us);
        beamrig_end_iteration(rig);
    }
}

static double get_cpu_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Runs empty iterations, and adds a note with the CPU time of one. */
static void measure_overhead(struct beamrig *rig, long iteration_count)
{
    double start_ns = get_cpu_time_ns();
    run_iterations(rig, iteration_count, 0);
    char text[80];
    snprintf(text, sizeof text, "%.1f ns", (get_cpu_time_ns() - start_ns) / (double)iteration_count);
    beamrig_note(rig, text);
}

/* Reports an SDC in every second iteration, with a payload of ascending bytes. It then states how many of them the
 * library rejected, in a note and on standard error. */
static void report_sdc_burst(struct beamrig *rig, long sdc_count, size_t payload_size)
{
    unsigned char *payload = malloc(payload_size);
    for (size_t i = 0; payload && i < payload_size; i++)
        payload[i] = i % 251;
    long rejected_count = 0;
    for (long i = 0; i < sdc_count; i++) {
        run_iterations(rig, 2, 0);
        if (beamrig_sdc(rig, BEAMRIG_TOLERABLE, 1, "one\nof many \xff", payload, payload_size) != 0)
            rejected_count++;
    }
    free(payload);
    char text[80];
    snprintf(text, sizeof text, "%ld rejected", rejected_count);
    beamrig_note(rig, text);
    fprintf(stderr, "%s\n", text);
}

static void run_action(struct beamrig *rig, const char *action, long number)
{
    if (strcmp(action, "iterate") == 0)
        run_iterations(rig, number, 2000);
    else if (strcmp(action, "time") == 0)
        measure_overhead(rig, number);
    else if (strcmp(action, "critical") == 0)
        beamrig_sdc(rig, BEAMRIG_CRITICAL, number, "wrong=7 is text", "\0\1\2", 3);
    else if (strcmp(action, "tolerable") == 0)
        beamrig_sdc(rig, BEAMRIG_TOLERABLE, number, "wrong=7 is text", "\0\1\2", 3);
    else if (strcmp(action, "small-sdcs") == 0)
        report_sdc_burst(rig, number, 1000);
    else if (strcmp(action, "oversized-sdcs") == 0)
        report_sdc_burst(rig, number, 9 << 20);
    else if (strcmp(action, "fatal") == 0)
        beamrig_fatal(rig, "an illegal address");
    else if (strcmp(action, "signal") == 0)
        raise((int)number);
}

int main(int argc, char **argv)
{
    struct beamrig *rig = beamrig_open("model=toy batch=4");
    for (int i = 1; i + 1 < argc; i += 2)
        run_action(rig, argv[i], strtol(argv[i + 1], nullptr, 10));
    beamrig_close(rig);
    return 0;
}
