#include "daemon/push/http_multi.h"

#include "common/base/memory.h"
#include "common/process/event_loop.h"

/* A socket that libcurl has asked the loop to poll. */
struct polled_socket {
    uv_poll_t poll;
    curl_socket_t socket;
    struct http_multi *multi;
};

/* Passes a socket event or a timeout to libcurl, and then reports each transfer that has ended. */
static void advance_transfers(struct http_multi *multi, curl_socket_t socket, int curl_events)
{
    int remaining_count;
    curl_multi_socket_action(multi->handle, socket, curl_events, &remaining_count);
    for (const CURLMsg *message; (message = curl_multi_info_read(multi->handle, &remaining_count));) {
        /* Removing the handle invalidates `message`. */
        CURL *transfer = message->easy_handle;
        CURLcode code = message->data.result;
        char *owner;
        curl_easy_getinfo(transfer, CURLINFO_PRIVATE, &owner);
        curl_multi_remove_handle(multi->handle, transfer);
        multi->on_transfer_done(owner, code);
    }
}

static void on_socket_ready(uv_poll_t *poll, int status, int uv_events)
{
    const struct polled_socket *polled = poll->data;
    int curl_events =
        (uv_events & UV_READABLE ? CURL_CSELECT_IN : 0) | (uv_events & UV_WRITABLE ? CURL_CSELECT_OUT : 0);
    advance_transfers(polled->multi, polled->socket, status < 0 ? CURL_CSELECT_ERR : curl_events);
}

/* libcurl's CURLMOPT_SOCKETFUNCTION: starts, changes or stops the polling of a socket. `socket_context` is the pointer
 * that was given to curl_multi_assign, or nullptr for a new socket. */
static int on_socket_change(CURL *, curl_socket_t socket, int action, void *multi_context, void *socket_context)
{
    struct http_multi *multi = multi_context;
    struct polled_socket *polled = socket_context;
    if (action == CURL_POLL_REMOVE) {
        if (polled)
            event_loop_close_and_free_handle(&polled->poll);
        return 0;
    }
    if (!polled) {
        polled = NEW(struct polled_socket);
        *polled = (struct polled_socket){.poll.data = polled, .socket = socket, .multi = multi};
        if (uv_poll_init_socket(multi->loop, &polled->poll, socket) != 0) {
            free(polled);
            return 0; /* This transfer will time out. Returning an error would abort all the others too. */
        }
        curl_multi_assign(multi->handle, socket, polled);
    }
    int uv_events = (action & CURL_POLL_IN ? UV_READABLE : 0) | (action & CURL_POLL_OUT ? UV_WRITABLE : 0);
    uv_poll_start(&polled->poll, uv_events, on_socket_ready);
    return 0;
}

static void on_timeout(uv_timer_t *timer)
{
    advance_transfers(timer->data, CURL_SOCKET_TIMEOUT, 0);
}

/* libcurl's CURLMOPT_TIMERFUNCTION. A negative `timeout_ms` cancels the timer. */
static int on_timeout_change(CURLM *, long timeout_ms, void *multi_context)
{
    struct http_multi *multi = multi_context;
    return timeout_ms < 0 ? uv_timer_stop(&multi->timer) : uv_timer_start(&multi->timer, on_timeout, timeout_ms, 0);
}

void http_multi_open(struct http_multi *multi, uv_loop_t *loop, http_multi_callback *on_transfer_done)
{
    *multi = (struct http_multi){
        .loop = loop,
        .handle = curl_multi_init(),
        .timer.data = multi,
        .on_transfer_done = on_transfer_done,
    };
    if (!multi->handle)
        abort();
    uv_timer_init(loop, &multi->timer);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETFUNCTION, on_socket_change);
    curl_multi_setopt(multi->handle, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERFUNCTION, on_timeout_change);
    curl_multi_setopt(multi->handle, CURLMOPT_TIMERDATA, multi);
}

void http_multi_close(struct http_multi *multi)
{
    curl_multi_cleanup(multi->handle);
}

void http_multi_start_transfer(struct http_multi *multi, CURL *transfer, void *owner)
{
#if LIBCURL_VERSION_NUM >= 0x075700
    /* Without this option, a transfer that times out waits for its DNS lookup, which blocks every other transfer. */
    curl_easy_setopt(transfer, CURLOPT_QUICK_EXIT, 1L);
#endif
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, owner);
    curl_multi_add_handle(multi->handle, transfer);
}

void http_multi_cancel_transfer(struct http_multi *multi, CURL *transfer)
{
    curl_multi_remove_handle(multi->handle, transfer);
}
