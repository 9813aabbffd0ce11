#include "host/push/destination.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/net/http.h"

#include <ctype.h>
#include <string.h>

static constexpr long REQUEST_TIMEOUT_S = 10;
static constexpr size_t MAX_SECRET_FILE_BYTES = 8192;

static const char *const format_names[] = {
    [DESTINATION_FORMAT_JSON] = "json",           [DESTINATION_FORMAT_INFLUX] = "influx",
    [DESTINATION_FORMAT_NTFY] = "ntfy",           [DESTINATION_FORMAT_SLACK] = "slack",
    [DESTINATION_FORMAT_HEARTBEAT] = "heartbeat",
};

struct destination destination_copy(const struct destination *destination)
{
    struct destination copy = *destination;
    copy.strings = (struct string_pool){};
    const char **strings[] = {
        &copy.name,
        &copy.url,
        &copy.user,
        &copy.proxy,
        &copy.ca_path,
        &copy.token.path,
        &copy.password.path,
        &copy.token.environment_variable,
        &copy.password.environment_variable,
    };
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (*strings[i])
            *strings[i] = string_pool_intern(&copy.strings, *strings[i]);
    copy.board_names = memory_allocate_zeroed(copy.board_count, sizeof *copy.board_names);
    for (size_t i = 0; i < copy.board_count; i++)
        copy.board_names[i] = string_pool_intern(&copy.strings, destination->board_names[i]);
    return copy;
}

void destination_free(struct destination *destination)
{
    free(destination->board_names);
    string_pool_close(&destination->strings);
}

void destination_list_free(struct destination_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        destination_free(&list->items[i]);
    free(list->items);
    *list = (struct destination_list){};
}

static bool optional_string_equals(const char *a, const char *b)
{
    return (!a && !b) || text_equals(a, b);
}

static bool secret_source_equals(struct secret_source a, struct secret_source b)
{
    return optional_string_equals(a.path, b.path) &&
           optional_string_equals(a.environment_variable, b.environment_variable);
}

bool destination_equals(const struct destination *a, const struct destination *b)
{
    if (a->board_count != b->board_count)
        return false;
    for (size_t i = 0; i < a->board_count; i++)
        if (!text_equals(a->board_names[i], b->board_names[i]))
            return false;
    return text_equals(a->name, b->name) && text_equals(a->url, b->url) && a->receives_alerts == b->receives_alerts &&
           a->format == b->format && a->interval_s == b->interval_s && optional_string_equals(a->user, b->user) &&
           optional_string_equals(a->proxy, b->proxy) && optional_string_equals(a->ca_path, b->ca_path) &&
           secret_source_equals(a->token, b->token) && secret_source_equals(a->password, b->password);
}

const char *destination_format_get_name(enum destination_format format)
{
    return format_names[format];
}

bool destination_format_parse(const char *name, enum destination_format *format)
{
    for (size_t i = 0; i < COUNT_OF(format_names); i++) {
        if (text_equals(name, format_names[i])) {
            *format = (enum destination_format)i;
            return true;
        }
    }
    return false;
}

enum destination_format destination_format_detect(const char *url, bool receives_alerts)
{
    if (!receives_alerts) {
        /* These are the write endpoints of InfluxDB and of Grafana Live. */
        bool is_influx = strstr(url, "/write?") || strstr(url, "/api/live/push/");
        return is_influx ? DESTINATION_FORMAT_INFLUX : DESTINATION_FORMAT_JSON;
    }
    if (strstr(destination_get_url_origin(url).text, "ntfy"))
        return DESTINATION_FORMAT_NTFY;
    return strstr(url, "slack") ? DESTINATION_FORMAT_SLACK : DESTINATION_FORMAT_JSON;
}

struct text_line destination_get_url_origin(const char *url)
{
    struct text_line origin = {};
    if (strncasecmp(url, "http://", strlen("http://")) != 0 && strncasecmp(url, "https://", strlen("https://")) != 0)
        return origin;
    size_t scheme_length = strcspn(url, ":") + strlen("://");
    size_t authority_length = strcspn(url + scheme_length, "/?#");
    if (authority_length > 0)
        snprintf(origin.text, sizeof origin.text, "%.*s", (int)(scheme_length + authority_length), url);
    return origin;
}

void http_request_add_header(struct http_request *request, const char *name, const char *value)
{
    char *line = text_format("%s: %s", name, value);
    for (char *character = line; *character; character++)
        if (iscntrl((unsigned char)*character))
            *character = ' ';
    request->headers = curl_slist_append(request->headers, line);
    free(line);
}

void http_request_free(struct http_request *request)
{
    free(request->body);
    curl_slist_free_all(request->headers);
    *request = (struct http_request){};
}

/* Sets `*secret` to the first line of the source, which the caller frees, or to nullptr if no source is configured. */
static bool read_secret(struct secret_source source, char **secret, struct error *err)
{
    *secret = nullptr;
    if (source.path) {
        *secret = file_read_text(source.path, MAX_SECRET_FILE_BYTES, err);
        if (!*secret)
            return false;
    } else if (source.environment_variable) {
        const char *value = getenv(source.environment_variable);
        if (!value)
            return fail(err, "the environment variable %s is not set; set it, or use 'token_file' or 'password_file'",
                        source.environment_variable);
        *secret = text_copy(value);
    }
    if (*secret)
        (*secret)[strcspn(*secret, "\r\n")] = '\0';
    return true;
}

static bool add_credentials(const struct destination *destination, struct http_request *request, CURL *handle,
                            struct error *err)
{
    char *token = nullptr;
    char *password = nullptr;
    bool ok = read_secret(destination->token, &token, err) && read_secret(destination->password, &password, err);
    if (token) {
        bool is_influxdb_2 = strstr(destination->url, "/api/v2/");
        char *authorization = text_format("%s %s", is_influxdb_2 ? "Token" : "Bearer", token);
        http_request_add_header(request, "Authorization", authorization);
        free(authorization);
    }
    curl_easy_setopt(handle, CURLOPT_USERNAME, destination->user);
    curl_easy_setopt(handle, CURLOPT_PASSWORD, password);
    free(token);
    free(password);
    return ok;
}

/* libcurl's write callback. */
static size_t discard_response_data(char *, size_t size, size_t count, void *)
{
    return size * count;
}

bool destination_prepare_transfer(const struct destination *destination, struct http_request *request, CURL *handle,
                                  struct error *err)
{
    http_set_common_options(handle, destination->url);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, REQUEST_TIMEOUT_S);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, discard_response_data);
    curl_easy_setopt(handle, CURLOPT_PROXY, destination->proxy);
    if (destination->ca_path)
        curl_easy_setopt(handle, CURLOPT_CAINFO, destination->ca_path);
    if (request->body) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
        http_request_add_header(request, "Content-Type", request->content_type);
        /* An empty value disables "Expect: 100-continue", which would add a round trip to every large request. */
        request->headers = curl_slist_append(request->headers, "Expect:");
    }
    bool ok = add_credentials(destination, request, handle, err);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, request->headers);
    return ok;
}

static enum http_outcome classify_http_status(long status, bool has_retry_after)
{
    if (status / 100 == 2)
        return HTTP_OUTCOME_ACCEPTED;
    /* Request Timeout, Too Many Requests and Service Unavailable. */
    if (has_retry_after || status == 408 || status == 429 || status == 503)
        return HTTP_OUTCOME_UNAVAILABLE;
    /* Bad Request, Conflict, Content Too Large, Unsupported Media Type and Unprocessable Content. */
    if (status == 400 || status == 409 || status == 413 || status == 415 || status == 422)
        return HTTP_OUTCOME_INVALID_BODY;
    return HTTP_OUTCOME_FAILED;
}

struct http_result destination_get_transfer_result(CURL *handle, CURLcode code)
{
    struct http_result result = {.outcome = HTTP_OUTCOME_UNAVAILABLE};
    if (code != CURLE_OK) {
        error_set(&result.error, "%s", curl_easy_strerror(code));
        return result;
    }
    long status = 0;
    curl_off_t retry_after_s = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &retry_after_s);
    result.retry_after_s = (double)retry_after_s;
    result.outcome = classify_http_status(status, retry_after_s > 0);
    if (status / 100 == 3)
        error_set(&result.error, "HTTP status %ld: redirects are not followed; set 'url' to the final URL", status);
    else if (result.outcome != HTTP_OUTCOME_ACCEPTED)
        error_set(&result.error, "HTTP status %ld", status);
    return result;
}

bool destination_send_blocking(const struct destination *destination, struct http_request *request, struct error *err)
{
    CURL *handle = curl_easy_init();
    bool ok = destination_prepare_transfer(destination, request, handle, err);
    if (ok) {
        struct http_result result = destination_get_transfer_result(handle, curl_easy_perform(handle));
        ok = result.outcome == HTTP_OUTCOME_ACCEPTED;
        *err = result.error;
    }
    curl_easy_cleanup(handle);
    return ok;
}
