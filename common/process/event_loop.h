/* Helpers for libuv loops, shared by the agent and the daemon. */
#pragma once

#include <uv.h>

struct event_loop_signals {
    uv_signal_t interrupt, terminate, hang_up;
};

/* Calls `on_signal` for SIGINT, SIGTERM and SIGHUP, with `owner` as the handle's data, and ignores SIGPIPE. If SIGHUP
 * is already ignored, as under nohup, it stays ignored. */
void event_loop_catch_signals(uv_loop_t *loop, struct event_loop_signals *signals, uv_signal_cb on_signal, void *owner);
/* Calls `on_tick` at once and then every `period_ms`, with `owner` as the timer's data. */
void event_loop_start_timer(uv_loop_t *loop, uv_timer_t *timer, uv_timer_cb on_tick, int period_ms, void *owner);
/* Closes a libuv handle, and then frees its `data`, which may be the struct that contains the handle. */
void event_loop_close_and_free_handle(void *handle);
/* Closes every open handle, runs the loop until their close callbacks have finished, and closes the loop. */
void event_loop_close(uv_loop_t *loop);
