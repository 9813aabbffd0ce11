/* `beamrig status`: prints the status of a campaign, from its database or from the HTTP server of its daemon. */
#include "common/base/text.h"
#include "common/format/table.h"
#include "common/net/http.h"
#include "host/commands/commands.h"
#include "host/control/control.h"
#include "host/report/status_json.h"
#include "host/report/status_text.h"

#include <stdlib.h>
#include <unistd.h>

static constexpr long HTTP_TIMEOUT_S = 10;
static constexpr int CONTROL_TIMEOUT_S = 3;
static constexpr int WATCH_INTERVAL_MS = 1000;

struct status_source {
    const char *database_path;
    const char *url; /* If it is set, the database is not used. */
};

/* Returns the URL of the JSON status, from that URL itself or from the URL of the status page. The caller frees it. */
static char *get_status_url(const char *url)
{
    if (text_ends_with(url, ".json"))
        return text_copy(url);
    return text_format("%s%sstatus.json", url, text_ends_with(url, "/") ? "" : "/");
}

/* Returns the status of a running daemon as a new object, or nullptr. */
static json_t *download_status_json(const char *base_url, struct error *err)
{
    static const size_t max_response_bytes = 16 << 20;
    char *url = get_status_url(base_url);
    char *body = nullptr;
    size_t body_size = 0;
    long http_status;
    FILE *body_stream = open_memstream(&body, &body_size);
    CURL *request = http_create_get_request(url, body_stream, HTTP_TIMEOUT_S);
    http_limit_response_size(request, &max_response_bytes);
    bool ok = http_perform_request(request, &http_status, err) ||
              fail_with_context(err, "cannot get the status from %s; check that beamrigd is running", url);
    fclose(body_stream);

    json_auto_t *json = json_loadb(body, body_size, 0, nullptr);
    if (ok && !json_is_array(json_object_get(json, "duts")))
        ok = fail(err, "the response from %s is not a beamrig status; set --url to the status address of the daemon",
                  url);
    free(body);
    free(url);
    return ok ? json_incref(json) : nullptr;
}

/* Adds the alerts and destinations of the running daemon. If it does not respond, that becomes an alert. */
static void query_daemon_status(struct campaign_status *status, const char *database_path)
{
    struct control_status control_status;
    struct error err;
    if (control_get_status(database_path, CONTROL_TIMEOUT_S, &control_status, &err)) {
        status_set_daemon_status(status, daemon_status_copy(&control_status.daemon));
        control_status_free(&control_status);
        return;
    }
    struct alert alert = {
        .kind = ALERT_UNREACHABLE,
        .key = alert_key_format(ALERT_UNREACHABLE, nullptr),
        .text = text_format("cannot get the active alerts from the daemon: %s", err.message),
        .since_us = status->time_us,
    };
    alert_list_append(&status->daemon.alerts, &alert);
    free(alert.text);
}

/* After success, the caller must call status_free. */
static bool get_status(struct campaign_status *status, const struct status_source *source, struct error *err)
{
    if (source->url) {
        json_auto_t *json = download_status_json(source->url, err);
        return json && (status_parse_json(status, json, err) || fail_with_context(err, "%s", source->url));
    }
    struct db db;
    bool ok = database_open_for_query(&db, source->database_path, err) && status_load(status, &db, err);
    db_close(&db);
    if (ok && status->is_daemon_running)
        query_daemon_status(status, source->database_path);
    return ok;
}

static bool print_status_json(const struct status_source *source, struct error *err)
{
    json_auto_t *json = nullptr;
    struct campaign_status status;
    if (source->url) {
        /* It is not parsed, so that the fields of a newer daemon are preserved. */
        json = download_status_json(source->url, err);
    } else if (get_status(&status, source, err)) {
        json = status_format_json(&status);
        status_free(&status);
    }
    if (json)
        json_print(json);
    return json != nullptr;
}

static bool print_status_text(FILE *out, const struct status_source *source, struct error *err)
{
    struct campaign_status status;
    if (!get_status(&status, source, err))
        return false;
    if (status.campaign.is_simulated)
        fputs(TABLE_SIMULATED_WARNING "\n", out);
    status_print(out, &status);
    status_free(&status);
    return true;
}

/* Prints the status repeatedly, until standard output is closed. Each is rendered before the screen is cleared, to
 * avoid flicker. If there is an error, it replaces the previous status, which would otherwise appear to be current. */
static void watch_status(const struct status_source *source)
{
    const char *separator = isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n"; /* The escape codes clear the screen. */
    for (;; clock_sleep_ms(WATCH_INTERVAL_MS)) {
        char *text;
        size_t size;
        struct error err;
        FILE *out = open_memstream(&text, &size);
        if (!print_status_text(out, source, &err)) {
            fputs("NO STATUS: ", out);
            text_write_printable(out, err.message);
            fputc('\n', out);
        }
        fclose(out);
        printf("%s%s\n%s", separator, clock_format_utc(clock_get_utc_us()).text, text);
        free(text);
        if (fflush(stdout) != 0)
            return;
    }
}

bool command_status(int argc, char **argv, struct error *err)
{
    struct status_source source = {};
    bool prints_json = false;
    bool is_watching = false;
    const struct cli_option options[] = {
        CLI_DATABASE(&source.database_path),
        CLI_TEXT("url", "URL", &source.url, "query the daemon at this address instead, such as http://127.0.0.1:7412"),
        CLI_FLAG("watch", &is_watching, "refresh the status every second, until Ctrl-C"),
        CLI_JSON(&prints_json),
        {},
    };
    cli_parse(argc, argv, "status [--db FILE | --url URL]", options, nullptr);
    if (source.database_path && source.url)
        return fail(err, "specify --db or --url, not both");
    if (is_watching && prints_json)
        return fail(err, "--watch cannot be combined with --json; run `beamrig status --json` repeatedly instead");
    if (!source.database_path)
        source.database_path = "campaign.db";

    if (is_watching) {
        watch_status(&source);
        return true;
    }
    return prints_json ? print_status_json(&source, err) : print_status_text(stdout, &source, err);
}
