/* The demo's campaign: its directory and files, and the real daemon and agents that run in it as child processes. It
 * belongs to the main thread. The order of calls is demo_campaign_open, bundles_create_all, demo_campaign_start,
 * demo_campaign_poll repeatedly, demo_campaign_stop and demo_campaign_close. */
#pragma once

#include "host/control/process.h"
#include "host/demo/beam_simulator.h"

#include <limits.h>
#include <signal.h>

constexpr int DEMO_MAX_BOARDS = 26; /* board-a to board-z */
constexpr size_t DEMO_MAX_WORKLOADS = 12;
constexpr int DEMO_POLL_INTERVAL_MS = 10;
/* The name of the workload that runs the model without hardening. */
#define DEMO_BASELINE_WORKLOAD "vit"

/* The options of `beamrig demo`. Any string but `device` and `listen_address` may be null. */
struct demo_options {
    const char *directory, *model, *image_directory, *count_log_path, *device, *listen_address, *push_url;
    const char *hardening_list, *kernel_list; /* comma-separated */
    double duration_s;
    int64_t seed, board_count;
    bool no_faults;
};

struct demo_workload {
    char name[48];
    char bundle_name[64]; /* a file in the campaign's directory */
    bool is_hardened;
};

struct demo_campaign {
    const struct demo_options *options; /* borrowed */
    char *directory, *database_path;
    char *status_url; /* set by demo_campaign_start */
    int threads_per_board;
    struct beam_simulator beam;
    /* Set by bundles_create_all. */
    struct demo_workload workloads[DEMO_MAX_WORKLOADS];
    size_t workload_count;
    struct fault_cross_sections cross_sections;

    struct process bundle_builder, daemon, agents[DEMO_MAX_BOARDS];
};

/* Strings that are returned by value, so that nothing needs to be freed. */
struct demo_path {
    char text[PATH_MAX + 64];
};
struct demo_board_name {
    char text[16];
};

struct demo_board_name demo_campaign_get_board_name(int board_index);
/* Returns the path of a file in the campaign's directory. */
struct demo_path demo_campaign_get_path(const struct demo_campaign *campaign, const char *file_name);
/* Returns the path of a board's file, such as board-a.log for the extension "log". */
struct demo_path demo_campaign_get_board_path(const struct demo_campaign *campaign, int board_index,
                                              const char *extension);

/* Generates or loads the beam, and creates the directory. The caller calls demo_campaign_close, also after a failure.
 */
bool demo_campaign_open(struct demo_campaign *campaign, const struct demo_options *options, struct error *err);
/* Writes the campaign file, and starts the beam, the daemon and the agents. */
bool demo_campaign_start(struct demo_campaign *campaign, struct error *err);
/* Brings the count log up to date. Fails if the daemon has exited. */
bool demo_campaign_poll(struct demo_campaign *campaign, struct error *err);
/* Stops the daemon as an operator would, and waits while the boards finish their iterations. If a signal handler
 * increments `*interrupt_count` meanwhile, it terminates the processes at once. */
bool demo_campaign_stop(struct demo_campaign *campaign, const volatile sig_atomic_t *interrupt_count,
                        struct error *err);
/* Terminates any remaining child process and frees the memory; the files stay. A zeroed campaign may be closed. */
void demo_campaign_close(struct demo_campaign *campaign);
