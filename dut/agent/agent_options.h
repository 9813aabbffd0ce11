/* The settings of an agent, from its command line. */
#pragma once

#include "common/net/address.h"
#include "common/protocol/cipher.h"

/* The strings are borrowed. */
struct agent_options {
    const char *board_name;
    const char *spool_directory;
    const char *kernel_log_path;
    const char *reboot_program;      /* nullptr if the daemon may not reboot the board. */
    const char *fault_schedule_path; /* nullptr unless faults are to be injected. */
    bool allows_commands;            /* The daemon may start external programs. */
    int64_t log_port;                /* The UDP port on which libLogHelper's datagrams arrive. */
    struct address daemon_address;
    struct cipher_key key;
};
