#include "common/process/subprocess.h"

#include "common/base/memory.h"
#include "common/process/event_loop.h"
#include "common/process/spawn.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* These two follow the shell's conventions for exit statuses. */
static constexpr int STATUS_CANNOT_START = 127;
static constexpr int STATUS_SIGNAL_BASE = 128;
static constexpr off_t OUTPUT_TAIL_SIZE = 8192;

struct subprocess {
    struct subprocess **slot; /* nullptr once it is cancelled */
    struct watched_process process;
    int output_fd;
    subprocess_callback *on_done;
    void *owner;
};

/* The memory is freed on a later iteration of the loop. */
static void close_subprocess(struct subprocess *subprocess)
{
    close(subprocess->output_fd);
    event_loop_close_and_free_handle(&subprocess->process.handle);
}

void subprocess_detach(struct subprocess **slot)
{
    if (*slot)
        close_subprocess(*slot);
    *slot = nullptr;
}

void subprocess_kill(struct subprocess **slot)
{
    if (*slot)
        kill(-(*slot)->process.pid, SIGKILL);
}

/* The process stays watched until it exits, or it would remain a zombie. */
void subprocess_cancel(struct subprocess **slot)
{
    if (!*slot)
        return;
    subprocess_kill(slot);
    (*slot)->slot = nullptr;
    *slot = nullptr;
}

void subprocess_trim_output(struct subprocess *subprocess)
{
    assert(subprocess);
    struct stat status;
    if (fstat(subprocess->output_fd, &status) == 0 && status.st_size > OUTPUT_TAIL_SIZE)
        fallocate(subprocess->output_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  status.st_size - OUTPUT_TAIL_SIZE);
}

/* Reads the end of the file as a string, without trailing newlines and with spaces in place of NUL bytes. */
static void read_output_tail(int fd, char output[static OUTPUT_TAIL_SIZE])
{
    off_t offset = MAX(lseek(fd, 0, SEEK_END) - (OUTPUT_TAIL_SIZE - 1), 0);
    ssize_t length = pread(fd, output, OUTPUT_TAIL_SIZE - 1, offset);
    length = MAX(length, 0);
    while (length > 0 && output[length - 1] == '\n')
        length--;
    for (ssize_t i = 0; i < length; i++)
        if (output[i] == '\0')
            output[i] = ' ';
    output[length] = '\0';
}

static void on_process_exit(void *owner, int exit_status, int signal_number)
{
    struct subprocess *subprocess = owner;
    if (!subprocess->slot) {
        close_subprocess(subprocess);
        return;
    }
    char output[OUTPUT_TAIL_SIZE];
    read_output_tail(subprocess->output_fd, output);
    subprocess_detach(subprocess->slot);
    subprocess->on_done(subprocess->owner, signal_number ? STATUS_SIGNAL_BASE + signal_number : exit_status, output);
}

/* Input and output are in-memory files. Unlike pipes they need no reader, and unlike temporary files they work on a
 * read-only root file system. */
void subprocess_start(struct subprocess **slot, uv_loop_t *loop, const char *const *argv, const char *input,
                      subprocess_callback *on_done, void *owner)
{
    struct subprocess *subprocess = NEW(struct subprocess);
    *subprocess = (struct subprocess){
        .slot = slot, .output_fd = memfd_create("output", MFD_CLOEXEC), .on_done = on_done, .owner = owner};
    *slot = subprocess;
    int input_fd = memfd_create("input", MFD_CLOEXEC);
    if (input)
        (void)!pwrite(input_fd, input, strlen(input), 0);

    const int fds[] = {input_fd, subprocess->output_fd, subprocess->output_fd};
    const struct spawn_options options = {
        .argv = argv, .fds = fds, .fd_count = COUNT_OF(fds), .group = SPAWN_NEW_SESSION};
    struct error err;
    bool is_started =
        spawn_start_watched_process(&subprocess->process, loop, &options, on_process_exit, subprocess, &err);
    close(input_fd);
    if (!is_started) {
        subprocess_detach(slot);
        on_done(owner, STATUS_CANNOT_START, err.message);
    }
}
