/* A destination is a URL to which the daemon sends either the status and events, or alerts. This module describes one,
 * configures a libcurl handle to send it a request, and classifies the result. */
#pragma once

#include "common/base/error.h"
#include "common/base/string_pool.h"
#include "common/base/text.h"

#include <curl/curl.h>
#include <stdint.h>

enum destination_format : uint8_t {
    DESTINATION_FORMAT_JSON,
    DESTINATION_FORMAT_INFLUX, /* InfluxDB's line protocol; for the status and events only. */
    DESTINATION_FORMAT_NTFY,   /* For alerts only, as are the formats below. */
    DESTINATION_FORMAT_SLACK,
    DESTINATION_FORMAT_HEARTBEAT, /* A periodic GET request. The receiver raises an alarm when the requests stop. */
};

/* Where a token or a password is read from. At most one member is set. */
struct secret_source {
    const char *path, *environment_variable;
};

/* Optional strings are nullptr. */
struct destination {
    const char *name, *url;
    bool receives_alerts; /* Otherwise it receives the status and events. */
    enum destination_format format;
    double interval_s; /* Between periodic status updates, or between heartbeats. */
    /* It receives the alerts of these boards and of the campaign as a whole. An empty list selects every board. */
    const char **board_names;
    size_t board_count;
    const char *user, *proxy, *ca_path;
    struct secret_source token, password;
    struct string_pool strings; /* Owns the strings of a result of destination_copy. */
};

struct destination_list {
    struct destination *items;
    size_t count;
};

/* Returns a copy that owns its strings and `board_names`. The caller calls destination_free. */
[[nodiscard]] struct destination destination_copy(const struct destination *destination);
void destination_free(struct destination *destination);
/* Frees every destination, and leaves the list empty. */
void destination_list_free(struct destination_list *list);
bool destination_equals(const struct destination *a, const struct destination *b);

/* Returns the spelling that the campaign file and the status use. */
const char *destination_format_get_name(enum destination_format format);
/* Returns false if `name` is not the name of a format. */
[[nodiscard]] bool destination_format_parse(const char *name, enum destination_format *format);
/* Returns the default format for a URL, from the service that it appears to belong to. */
enum destination_format destination_format_detect(const char *url, bool receives_alerts);

/* Returns the scheme, host and port of `url`, without the path, which is often a secret. The result is empty unless
 * `url` is an HTTP or HTTPS URL. */
struct text_line destination_get_url_origin(const char *url);

/* The content of a request. It owns `body` and `headers`. A zeroed one is a GET request. */
struct http_request {
    char *body;
    const char *content_type;
    struct curl_slist *headers;
};

/* Control characters are replaced with spaces, so `value` cannot inject another header. */
void http_request_add_header(struct http_request *request, const char *name, const char *value);
/* Leaves the request zeroed. */
void http_request_free(struct http_request *request);

/* Configures `handle`, a new libcurl handle, to send `request`, which must outlive the transfer. Fails if a secret
 * cannot be read. Secrets are read on every call, so that they can be rotated while the daemon runs. */
[[nodiscard]] bool destination_prepare_transfer(const struct destination *destination, struct http_request *request,
                                                CURL *handle, struct error *err);

enum http_outcome : uint8_t {
    HTTP_OUTCOME_ACCEPTED,
    HTTP_OUTCOME_UNAVAILABLE,  /* There was no response, or the server asks for a later retry. */
    HTTP_OUTCOME_INVALID_BODY, /* The server rejects this body, so a retry of the same body will fail too. */
    HTTP_OUTCOME_FAILED,       /* Any other error status. The cause may be the body or the server. */
};

struct http_result {
    enum http_outcome outcome;
    double retry_after_s; /* From the Retry-After header; 0 if there is none. */
    struct error error;   /* Its message is empty if the request was accepted. */
};

/* Classifies a finished transfer, for which libcurl has returned `code`. */
struct http_result destination_get_transfer_result(CURL *handle, CURLcode code);

/* Sends `request` and blocks until the destination has accepted it or the transfer has failed. */
[[nodiscard]] bool destination_send_blocking(const struct destination *destination, struct http_request *request,
                                             struct error *err);
