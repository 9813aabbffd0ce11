/* The daemon's read-only HTTP server: the status page, /status.json and /metrics. Each connection has a thread of its
 * own, so a client can delay neither supervision nor another client. */
#pragma once

#include "daemon/monitor/status_poller.h"

/* A zero-initialized server may be stopped. */
struct http_server {
    struct MHD_Daemon *handle;
    struct status_poller *poller;
    bool is_on_loopback;

    /* The parts of the page are rendered once for all clients. Each mutex guards the other members of its struct. */
    struct {
        uv_mutex_t mutex;
        json_t *html_by_id;
        int64_t snapshot_version;
    } section_cache;
    struct {
        uv_mutex_t mutex;
        json_t *html;
        int64_t expires_ns;
    } figure_cache;
};

/* Takes ownership of `listen_socket`. `poller` must outlive the server. The caller calls http_server_stop, also after
 * a failure. */
[[nodiscard]] bool http_server_start(struct http_server *server, int listen_socket, struct status_poller *poller,
                                     struct error *err);
/* Closes every connection, and joins the threads. */
void http_server_stop(struct http_server *server);
