/* Runs concurrent HTTP transfers on a libuv loop, through libcurl's multi interface. Use it only on the loop's thread.
 */
#pragma once

#include <curl/curl.h>
#include <uv.h>

/* Called when a transfer has ended. `owner` is the argument of http_multi_start_transfer. */
typedef void http_multi_callback(void *owner, CURLcode code);

/* It must not be moved while it is open. */
struct http_multi {
    uv_loop_t *loop;
    CURLM *handle;
    uv_timer_t timer;
    http_multi_callback *on_transfer_done;
};

void http_multi_open(struct http_multi *multi, uv_loop_t *loop, http_multi_callback *on_transfer_done);
/* Requires that no transfer is in progress. Call it before closing the loop, which closes the timer. */
void http_multi_close(struct http_multi *multi);

/* The caller keeps ownership of `transfer`, and may free it once it has ended or has been cancelled. */
void http_multi_start_transfer(struct http_multi *multi, CURL *transfer, void *owner);
/* The callback is not called for a cancelled transfer. */
void http_multi_cancel_transfer(struct http_multi *multi, CURL *transfer);
