#include "daemon/web/http_server.h"

#include "common/base/memory.h"
#include "common/net/address.h"
#include "daemon/web/status_page.h"
#include "host/push/points_text.h"
#include "host/report/html.h"
#include "host/report/status_json.h"

#include <arpa/inet.h>
#include <microhttpd.h>
#include <string.h>

static constexpr unsigned MAX_CONNECTION_COUNT = 400;
static constexpr unsigned IDLE_TIMEOUT_S = 15;
/* How long a request waits for a snapshot that is newer than the client's. */
static constexpr int LONG_POLL_TIMEOUT_MS = 1500;
/* The figures are cached for this multiple of the time that they took to render, and for at least one second. */
static constexpr int FIGURE_CACHE_FACTOR = 15;
/* Prometheus would store the values of an older snapshot as current ones. */
static constexpr int MAX_METRICS_AGE_S = 30;

static const char page_script[] = {
#embed "status_page.js" suffix(, 0)
};
static const char page_stylesheet[] = {
#embed "status_page.css" suffix(, 0)
};

/* What a handler needs to write one response. */
struct request_context {
    struct http_server *server;
    struct status_snapshot *snapshot; /* nullptr unless the resource has `uses_snapshot`. */
    FILE *body;
};

/* Takes ownership of `value`. */
static void write_json(FILE *out, json_t *value)
{
    json_dumpf(value, out, JSON_REAL_PRECISION(15));
    json_decref(value);
}

/* Returns a new reference to the sections of `snapshot`, or of a newer snapshot if those are already cached. */
static json_t *get_cached_sections(struct http_server *server, const struct status_snapshot *snapshot)
{
    uv_mutex_lock(&server->section_cache.mutex);
    if (server->section_cache.snapshot_version < snapshot->version) {
        json_decref(server->section_cache.html_by_id);
        server->section_cache.html_by_id = status_page_render_sections(snapshot);
        server->section_cache.snapshot_version = snapshot->version;
    }
    json_t *sections = json_incref(server->section_cache.html_by_id);
    uv_mutex_unlock(&server->section_cache.mutex);
    return sections;
}

/* Returns a new reference to the HTML of the figures, which is rendered again if it has expired. */
static json_t *get_cached_figures(struct http_server *server)
{
    uv_mutex_lock(&server->figure_cache.mutex);
    int64_t start_ns = clock_get_monotonic_ns();
    if (start_ns >= server->figure_cache.expires_ns) {
        json_decref(server->figure_cache.html);
        server->figure_cache.html = status_page_render_figures(server->poller->database_path);
        int64_t duration_ns = clock_get_monotonic_ns() - start_ns;
        server->figure_cache.expires_ns = start_ns + MAX(SECOND_NS, FIGURE_CACHE_FACTOR * duration_ns);
    }
    json_t *figures = json_incref(server->figure_cache.html);
    uv_mutex_unlock(&server->figure_cache.mutex);
    return figures;
}

static bool handle_page(const struct request_context *request, struct error *)
{
    json_auto_t *sections = get_cached_sections(request->server, request->snapshot);
    json_auto_t *figures = get_cached_figures(request->server);
    status_page_write(request->body, &request->snapshot->status, sections, json_string_value(figures));
    return true;
}

/* The page's script polls this resource, and replaces each section that has changed. */
static bool handle_page_update(const struct request_context *request, struct error *)
{
    const struct status_snapshot *snapshot = request->snapshot;
    int64_t age_ms = (clock_get_monotonic_ns() - snapshot->created_ns) / MILLISECOND_NS;
    write_json(request->body, JSON_OBJECT({"version", json_integer(snapshot->version)},
                                          {"sections", get_cached_sections(request->server, snapshot)},
                                          {"time", json_from_text(status_page_format_time(&snapshot->status).text)},
                                          {"age_ms", json_integer(age_ms)}));
    return true;
}

static bool handle_figures(const struct request_context *request, struct error *)
{
    write_json(request->body, JSON_OBJECT({"figures", get_cached_figures(request->server)}));
    return true;
}

/* Reads the database instead of a snapshot, so that a script sees the effect of a command that it has just run. */
static bool handle_status(const struct request_context *request, struct error *err)
{
    const struct status_poller *poller = request->server->poller;
    struct campaign_status status;
    if (!status_load_file(&status, poller->database_path, err))
        return false;
    status_set_daemon_status(&status, journal_get_status(poller->journal));
    write_json(request->body, status_format_json(&status));
    status_free(&status);
    return true;
}

static bool handle_metrics(const struct request_context *request, struct error *err)
{
    if (clock_get_monotonic_ns() - request->snapshot->created_ns >= MAX_METRICS_AGE_S * SECOND_NS)
        return fail(err, "the status has not been updated for %d s; check the daemon's log for database errors",
                    MAX_METRICS_AGE_S);
    struct point_list points = {.campaign = &request->snapshot->status.campaign};
    points_add_status(&points, &request->snapshot->status);
    points_write_prometheus(request->body, &points);
    points_free(&points);
    return true;
}

/* A resource has either a handler or static content. */
struct resource {
    const char *path, *content_type;
    bool (*handle)(const struct request_context *request, struct error *err);
    const char *static_content;
    bool uses_snapshot;
    bool allows_any_host_header;
};

static const struct resource resources[] = {
    {"/status.json", "application/json", handle_status, .allows_any_host_header = true},
    {"/", "text/html; charset=utf-8", handle_page, .uses_snapshot = true},
    {"/live.json", "application/json", handle_page_update, .uses_snapshot = true},
    {"/figures.json", "application/json", handle_figures, .uses_snapshot = true},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", handle_metrics, .uses_snapshot = true},
    {"/page.js", "text/javascript; charset=utf-8", .static_content = page_script},
    {"/page.css", "text/css", .static_content = page_stylesheet},
    {"/style.css", "text/css", .static_content = html_stylesheet},
};

static const struct resource *find_resource(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (text_equals(path, resources[i].path))
            return &resources[i];
    return nullptr;
}

/* Takes ownership of `body`. */
static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status, const char *content_type,
                                     char *body)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(strlen(body), body, MHD_RESPMEM_MUST_FREE);
    MHD_add_response_header(response, "Content-Type", content_type);
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy", "default-src 'self'; img-src data:");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_error(struct MHD_Connection *connection, unsigned status, const char *message)
{
    json_auto_t *body = JSON_OBJECT({"error", json_from_text(message)});
    return send_response(connection, status, "application/json", json_dumps(body, 0));
}

/* Returns true unless the Host header is a DNS name other than localhost. This prevents DNS rebinding, in which a web
 * site resolves its own name to the loopback address in order to read the page through a user's browser. */
static bool is_host_header_trusted(struct MHD_Connection *connection)
{
    const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    if (!header)
        return true;
    struct address address;
    if (!address_parse(&address, header, "80", &(struct error){}))
        return false;
    struct in6_addr binary_address;
    return strcasecmp(address.host, "localhost") == 0 || inet_pton(AF_INET, address.host, &binary_address) == 1 ||
           inet_pton(AF_INET6, address.host, &binary_address) == 1;
}

/* Returns the latest snapshot, or nullptr. With the query `after=VERSION`, this first waits for a newer one. */
static struct status_snapshot *wait_for_snapshot(struct status_poller *poller, struct MHD_Connection *connection)
{
    const char *last_version = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "after");
    if (last_version)
        status_poller_request_fast_updates(poller);
    return status_poller_get_snapshot(poller, last_version ? strtoll(last_version, nullptr, 10) : 0,
                                      LONG_POLL_TIMEOUT_MS);
}

static enum MHD_Result serve_dynamic_resource(struct http_server *server, struct MHD_Connection *connection,
                                              const struct resource *resource)
{
    struct request_context request = {.server = server};
    if (resource->uses_snapshot) {
        request.snapshot = wait_for_snapshot(server->poller, connection);
        if (!request.snapshot)
            return send_error(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "the daemon is starting; retry in a second");
    }
    char *body;
    size_t body_size;
    struct error err;
    request.body = open_memstream(&body, &body_size);
    bool ok = resource->handle(&request, &err);
    fclose(request.body);
    status_snapshot_release(request.snapshot);
    if (ok)
        return send_response(connection, MHD_HTTP_OK, resource->content_type, body);
    free(body);
    return send_error(connection, MHD_HTTP_SERVICE_UNAVAILABLE, err.message);
}

/* libmicrohttpd calls this once for the headers of a request, once for each part of its body, and once at its end.
 * `*request_state` is nullptr in the first call. */
static enum MHD_Result on_request(void *owner, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *, const char *, size_t *upload_size, void **request_state)
{
    struct http_server *server = owner;
    if (!text_equals(method, "GET") && !text_equals(method, "HEAD"))
        return send_error(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only; use GET or HEAD");
    /* Respond only in the last call, because an earlier response makes libmicrohttpd close the connection. */
    if (!*request_state || *upload_size) {
        *request_state = server;
        *upload_size = 0;
        return MHD_YES;
    }
    const struct resource *resource = find_resource(path);
    if (!resource)
        return send_error(connection, MHD_HTTP_NOT_FOUND, "unknown path; use /, /status.json or /metrics");
    if (server->is_on_loopback && !resource->allows_any_host_header && !is_host_header_trusted(connection))
        return send_error(connection, MHD_HTTP_FORBIDDEN,
                          "this server listens on loopback, so the Host header must be localhost or an IP address");
    if (resource->static_content)
        return send_response(connection, MHD_HTTP_OK, resource->content_type, text_copy(resource->static_content));
    return serve_dynamic_resource(server, connection, resource);
}

static bool is_bound_to_loopback(int socket)
{
    union {
        struct sockaddr generic;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } address = {.ipv6 = {}};
    getsockname(socket, &address.generic, &(socklen_t){sizeof address});
    if (address.generic.sa_family == AF_INET)
        return ntohl(address.ipv4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return IN6_IS_ADDR_LOOPBACK(&address.ipv6.sin6_addr);
}

bool http_server_start(struct http_server *server, int listen_socket, struct status_poller *poller, struct error *err)
{
    *server = (struct http_server){.poller = poller, .is_on_loopback = is_bound_to_loopback(listen_socket)};
    if (uv_mutex_init(&server->section_cache.mutex) || uv_mutex_init(&server->figure_cache.mutex))
        abort();
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
    server->handle = MHD_start_daemon(flags, 0, nullptr, nullptr, on_request, server, MHD_OPTION_LISTEN_SOCKET,
                                      listen_socket, MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTION_COUNT,
                                      MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, MHD_OPTION_END);
    return server->handle || fail(err, "cannot start the HTTP server for the status page; check the process's limits "
                                       "on threads and open files");
}

void http_server_stop(struct http_server *server)
{
    if (server->handle)
        MHD_stop_daemon(server->handle);
    json_decref(server->section_cache.html_by_id);
    json_decref(server->figure_cache.html);
}
