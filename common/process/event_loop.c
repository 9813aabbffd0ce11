#include "common/process/event_loop.h"

#include <stdlib.h>

static void catch_signal(uv_loop_t *loop, uv_signal_t *handle, int signal_number, uv_signal_cb on_signal, void *owner)
{
    uv_signal_init(loop, handle);
    handle->data = owner;
    uv_signal_start(handle, on_signal, signal_number);
}

void event_loop_catch_signals(uv_loop_t *loop, struct event_loop_signals *signals, uv_signal_cb on_signal, void *owner)
{
    signal(SIGPIPE, SIG_IGN);
    catch_signal(loop, &signals->interrupt, SIGINT, on_signal, owner);
    catch_signal(loop, &signals->terminate, SIGTERM, on_signal, owner);
    if (signal(SIGHUP, SIG_IGN) != SIG_IGN)
        catch_signal(loop, &signals->hang_up, SIGHUP, on_signal, owner);
}

void event_loop_start_timer(uv_loop_t *loop, uv_timer_t *timer, uv_timer_cb on_tick, int period_ms, void *owner)
{
    uv_timer_init(loop, timer);
    timer->data = owner;
    uv_timer_start(timer, on_tick, 0, period_ms);
}

static void free_handle_data(uv_handle_t *handle)
{
    free(handle->data);
}

void event_loop_close_and_free_handle(void *handle)
{
    uv_close(handle, free_handle_data);
}

static void close_handle(uv_handle_t *handle, [[maybe_unused]] void *argument)
{
    if (!uv_is_closing(handle))
        uv_close(handle, nullptr);
}

void event_loop_close(uv_loop_t *loop)
{
    uv_walk(loop, close_handle, nullptr);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
}
