/* The channel from a workload to its agent. Progress is in a page of shared memory, so it costs no system call and can
 * still be read after a crash. The built-in workload sends its records on a pipe. An external program must never block,
 * so libbeamrig appends its reports to the shared file instead.
 *
 * These names, descriptors and layouts are an interface between versions: a benchmark may link an older libbeamrig. */
#pragma once

#include "common/protocol/progress_state.h"

#include <stdatomic.h>
#include <stddef.h>

/* The agent sets this to its own process id, for the built-in workload only. */
#define CHANNEL_AGENT_PID_VARIABLE "BEAMRIG_AGENT_PID"
/* The built-in workload's pipe. */
constexpr int CHANNEL_MESSAGE_FD = 3;
/* The shared file, a memfd that starts with a channel_page. */
constexpr int CHANNEL_PAGE_FD = 4;

/* The name of an external program's shared file, by which libbeamrig recognizes it. */
#define CHANNEL_EXTERNAL_FILE_NAME "beamrig-guest"
/* The report lines of docs/programs.md start with this marker, and are appended to the file from this offset on. */
#define CHANNEL_LINE_MARKER "@beamrig "
constexpr int CHANNEL_LINES_OFFSET = 64 << 10;
/* Longer payloads and texts are truncated. */
constexpr size_t CHANNEL_MAX_PAYLOAD_SIZE = 8 << 20;
constexpr size_t CHANNEL_MAX_TEXT_SIZE = 2000;

/* A double buffer with one writer. The writer fills the inactive copy and then increments `generation`, so the active
 * copy is consistent even if the writer is killed at any moment. */
struct channel_page {
    atomic_uint generation; /* The active copy is `generation % 2`. */
    struct progress copies[2];
};

static inline void channel_publish_progress(struct channel_page *page, const struct progress *progress)
{
    unsigned next_generation = atomic_load(&page->generation) + 1;
    atomic_thread_fence(memory_order_release);
    page->copies[next_generation % 2] = *progress;
    atomic_store(&page->generation, next_generation);
}

/* Returns false if the writer published during the read, in which case `progress` may be inconsistent. */
static inline bool channel_read_progress(struct channel_page *page, struct progress *progress)
{
    unsigned generation = atomic_load(&page->generation);
    *progress = page->copies[generation % 2];
    progress->operation[sizeof progress->operation - 1] = '\0';
    atomic_thread_fence(memory_order_acquire);
    return atomic_load(&page->generation) == generation;
}
