/* Runs a subprocess asynchronously on a libuv loop and captures its output. It is for operations that can block
 * indefinitely, or that must continue after the parent exits.
 *
 * The owner keeps a `struct subprocess *` variable, the slot, which must not move. The slot points to the subprocess
 * while it runs and is nullptr otherwise; this module frees the struct. Every function but subprocess_start accepts
 * an empty slot. */
#pragma once

#include <uv.h>

struct subprocess;

/* `status` is the exit status, 128 plus the signal number after a signal, or 127 if the program could not be started.
 * `output` is the last 8 KiB of its standard output and error, and is valid only during the call. */
typedef void subprocess_callback(void *owner, int status, const char *output);

/* Starts `argv` in a new session, with `input`, which may be nullptr, as its standard input. If the program cannot be
 * started, `on_done` is called before this function returns. */
void subprocess_start(struct subprocess **slot, uv_loop_t *loop, const char *const *argv, const char *input,
                      subprocess_callback *on_done, void *owner);
/* Kills the subprocess and its descendants. `on_done` is called later. */
void subprocess_kill(struct subprocess **slot);
/* Kills the subprocess and its descendants, and empties the slot. `on_done` is not called. */
void subprocess_cancel(struct subprocess **slot);
/* Lets the subprocess continue unwatched, and empties the slot. `on_done` is not called. */
void subprocess_detach(struct subprocess **slot);

/* Releases the memory of all but the last 8 KiB of output. Call it periodically for a long-running subprocess, which
 * must not be nullptr. */
void subprocess_trim_output(struct subprocess *subprocess);
