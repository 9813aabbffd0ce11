#include "dut/client/client.h"

#include "common/base/clock.h"
#include "common/protocol/frame.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

bool client_open(struct client *client, struct error *err)
{
    *client = (struct client){.output = stdout};
    const char *agent_pid = getenv(CHANNEL_AGENT_PID_VARIABLE);
    if (!agent_pid)
        return true;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* The agent may have died before that call. */
    if (getppid() != strtol(agent_pid, nullptr, 10))
        return fail(err, "the agent that started this workload (%s=%s) is no longer its parent process",
                    CHANNEL_AGENT_PID_VARIABLE, agent_pid);
    struct channel_page *page = mmap(nullptr, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, CHANNEL_PAGE_FD, 0);
    if (page == MAP_FAILED)
        return fail_errno(err, "cannot map the agent's progress page, descriptor %d", CHANNEL_PAGE_FD);
    FILE *output = fdopen(CHANNEL_MESSAGE_FD, "wb");
    if (!output)
        return fail_errno(err, "cannot open the agent's pipe, descriptor %d", CHANNEL_MESSAGE_FD);
    *client = (struct client){.output = output, .page = page};
    return true;
}

void client_close(struct client *client)
{
    if (client->page) {
        munmap(client->page, sizeof *client->page);
        fclose(client->output);
    }
}

static void send_message(struct client *client, const struct message *message)
{
    if (client->page) {
        size_t size;
        uint8_t *frame = frame_encode(message, &size);
        fwrite(frame, 1, size, client->output);
        free(frame);
    } else {
        json_dumpf(message->body, client->output, JSON_REAL_PRECISION(9));
        fputc('\n', client->output);
    }
    fflush(client->output);
}

void client_send_record(struct client *client, struct record record, const void *payload, size_t payload_size)
{
    record.time_ns = clock_get_monotonic_ns();
    json_auto_t *body = record_format_json(&record);
    send_message(client, &(struct message){.body = body, .payload = (uint8_t *)payload, .payload_size = payload_size});
}

void client_send_exit_report(struct client *client, struct exit_report report)
{
    report.time_ns = clock_get_monotonic_ns();
    json_auto_t *body = exit_report_format_json(&report);
    send_message(client, &(struct message){.body = body});
}
