#include "host/power/switch_request.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/net/http.h"
#include "common/process/spawn.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static constexpr size_t MAX_PASSWORD_FILE_BYTES = 1024;
/* The exit status of timeout(1) when the time limit has expired. */
static constexpr int TIMEOUT_EXIT_STATUS = 124;

/* Returns the first line of the password file, an empty string if the outlet has no such file, or nullptr on failure.
 * The caller frees it. The password must never appear in a message, in the database or on a command line. */
static char *read_password(const struct outlet *outlet, struct error *err)
{
    if (!outlet->password_path)
        return text_copy("");
    char *password = file_read_text(outlet->password_path, MAX_PASSWORD_FILE_BYTES, err);
    if (password)
        password[strcspn(password, "\r\n")] = '\0';
    return password;
}

static void write_percent_encoded(FILE *out, const char *text)
{
    char *encoded = curl_easy_escape(nullptr, text, 0);
    fputs(encoded, out);
    curl_free(encoded);
}

/* Writes the value of the placeholder called `name`. Returns false if there is no such placeholder. */
static bool write_placeholder(FILE *out, const char *name, const struct outlet *outlet, const char *password)
{
    if (text_equals(name, "outlet")) {
        fprintf(out, "%d", outlet->number);
    } else if (text_equals(name, "index")) {
        fprintf(out, "%d", outlet->number - 1);
    } else if (text_equals(name, "mask")) {
        for (int number = 1; number <= SWITCH_MASK_LENGTH; number++)
            fputc(number == outlet->number ? '1' : '0', out);
    } else if (text_equals(name, "user")) {
        write_percent_encoded(out, outlet->user ? outlet->user : "");
    } else if (text_equals(name, "password")) {
        write_percent_encoded(out, password);
    } else {
        return false;
    }
    return true;
}

/* Returns a copy of `template` with each placeholder replaced. Other braces, such as those of a JSON body, are copied
 * unchanged. The caller frees the result. */
static char *expand_template(const char *template, const struct outlet *outlet, const char *password)
{
    char *expanded = nullptr;
    size_t size;
    FILE *out = open_memstream(&expanded, &size);
    while (*template) {
        char name[16] = "";
        int placeholder_length = 0;
        sscanf(template, "{%15[a-z]}%n", name, &placeholder_length);
        if (placeholder_length > 0 && write_placeholder(out, name, outlet, password))
            template += placeholder_length;
        else
            fputc(*template++, out);
    }
    fclose(out);
    return expanded;
}

/* libcurl's write callback. Appends to the response body, and discards what does not fit. */
static size_t on_response_data(const char *bytes, size_t size, size_t count, void *context)
{
    struct switch_response *response = context;
    text_append(response->body, sizeof response->body, "%.*s", (int)(size * count), bytes);
    return size * count;
}

/* The caller calls curl_slist_free_all. `body` may be nullptr. */
static struct curl_slist *create_headers(const struct outlet *outlet, const char *body, const char *password)
{
    const struct switch_driver *driver = switch_driver_find(outlet->switch_type);
    const char *header_template = driver ? driver->header : outlet->header;
    struct curl_slist *headers = curl_slist_append(nullptr, "Accept: application/json, */*");
    if (header_template) {
        char *header = expand_template(header_template, outlet, password);
        headers = curl_slist_append(headers, header);
        free(header);
    }
    if (body && body[0] == '{')
        headers = curl_slist_append(headers, "Content-Type: application/json");
    return headers;
}

static void set_credentials(CURL *handle, const struct outlet *outlet, const char *password)
{
    const struct switch_driver *driver = switch_driver_find(outlet->switch_type);
    bool uses_digest_auth = driver ? driver->uses_digest_auth : outlet->uses_digest_auth;
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, uses_digest_auth ? CURLAUTH_DIGEST : CURLAUTH_BASIC);
    curl_easy_setopt(handle, CURLOPT_USERNAME, outlet->user);
    curl_easy_setopt(handle, CURLOPT_PASSWORD, password);
}

static bool send_http_request(const struct outlet *outlet, const char *template, const char *password,
                              struct switch_response *response, struct error *err)
{
    /* Longer than any `timeout_s`, which is therefore the limit that applies. */
    constexpr long STALL_TIMEOUT_S = 3600;

    char *request = expand_template(template, outlet, password);
    char *body = request; /* What remains after the method and the path: nullptr if there is no body. */
    const char *method = strsep(&body, " ");
    const char *path = strsep(&body, " ");
    int base_url_length = (int)strlen(outlet->url) - (text_ends_with(outlet->url, "/") ? 1 : 0);
    char *url = text_format("%.*s%s", base_url_length, outlet->url, path);
    struct curl_slist *headers = create_headers(outlet, body, password);

    CURL *handle = http_create_get_request(url, nullptr, STALL_TIMEOUT_S);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_response_data);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, response);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)(1000 * outlet->timeout_s));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    /* A proxy or a redirect would send the password to a host other than the switch. */
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 0L);
    if (!text_equals(method, "GET")) {
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body ? body : "");
        curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, method);
    }
    if (outlet->user)
        set_credentials(handle, outlet, password);
    bool ok = http_perform_request(handle, &response->http_status, err);
    curl_slist_free_all(headers);
    free(url);
    free(request);

    if (response->http_status == 401 || response->http_status == 403)
        return fail(err, "HTTP %ld; check 'user' and 'password_file' of the switch", response->http_status);
    return ok;
}

/* The outlet number and the password are passed in the environment, so the shell never parses them as code. */
static bool run_shell_command(const struct outlet *outlet, const char *command, const char *password,
                              struct switch_response *response, struct error *err)
{
    char outlet_number[16];
    char timeout_s[32];
    snprintf(outlet_number, sizeof outlet_number, "%d", outlet->number);
    snprintf(timeout_s, sizeof timeout_s, "%g", outlet->timeout_s);
    setenv("OUTLET", outlet_number, true);
    setenv("PASSWORD", password, true);

    int output_fd = memfd_create("response", MFD_CLOEXEC);
    const char *argv[] = {"timeout", "--kill-after=1", timeout_s, "sh", "-c", command, nullptr};
    /* Standard error is discarded, because a failing command may print its arguments, including the password. */
    const int fds[] = {SPAWN_DEV_NULL, output_fd, SPAWN_DEV_NULL};
    const struct spawn_options options = {
        .argv = argv, .fds = fds, .fd_count = COUNT_OF(fds), .directory = outlet->working_directory};
    pid_t pid = spawn_start_process(&options, err);
    int status = 0;
    bool has_run = pid > 0 && (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid ||
                               fail_errno(err, "cannot wait for the command"));
    (void)!pread(output_fd, response->body, sizeof response->body - 1, 0);
    close(output_fd);

    if (!has_run)
        return false;
    if (!WIFEXITED(status) || WEXITSTATUS(status) == TIMEOUT_EXIT_STATUS)
        return fail(err, "the command did not exit within %s s; fix it, or increase the switch's 'timeout'", timeout_s);
    return status == 0 || fail(err, "the command exited with status %d", WEXITSTATUS(status));
}

bool switch_request_send(const struct outlet *outlet, const char *request, struct switch_response *response,
                         struct error *err)
{
    *response = (struct switch_response){};
    char *password = read_password(outlet, err);
    if (!password)
        return false;
    bool ok = outlet->url ? send_http_request(outlet, request, password, response, err)
                          : run_shell_command(outlet, request, password, response, err);
    free(password);
    return ok;
}
