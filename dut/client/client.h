/* The built-in workload's end of the channel to its agent. Without an agent, messages are printed on standard output as
 * lines of JSON. */
#pragma once

#include "common/protocol/records.h"
#include "dut/client/channel.h"

#include <stdio.h>

struct client {
    FILE *output;
    struct channel_page *page; /* nullptr without an agent. */
};

/* Connects to the agent, if one started this process, and arranges for the process to be killed if the agent dies.
 * After success the caller calls client_close. */
[[nodiscard]] bool client_open(struct client *client, struct error *err);
void client_close(struct client *client);

/* Sends the record with the current time. The record is in the agent's pipe when this returns, so a crash cannot lose
 * it. `payload` may be nullptr, and is dropped without an agent. */
void client_send_record(struct client *client, struct record record, const void *payload, size_t payload_size);
/* The same for the exit report, which is the last message. */
void client_send_exit_report(struct client *client, struct exit_report report);
