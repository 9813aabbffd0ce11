/* The cache layout is:
 *
 *   CACHE/models--OWNER--NAME/refs/REVISION          a text file with the commit to which the revision resolved
 *   CACHE/models--OWNER--NAME/snapshots/COMMIT/FILE  the file at that commit
 *
 * A download takes two requests. HEAD resolves the revision to a commit and obtains the file's SHA-256. GET then
 * fetches the file at that commit; for a large file, the hub redirects it to a storage server. */
#include "dut/models/hub.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/cli/progress_bar.h"
#include "common/net/http.h"

#include <assert.h>
#include <regex.h>
#include <sodium.h>
#include <string.h>

static constexpr size_t COMMIT_HEX_LENGTH = 40;
static constexpr size_t SHA256_HEX_LENGTH = 64;
static constexpr size_t MAX_TOKEN_FILE_BYTES = 4096;
static constexpr size_t MAX_REF_FILE_BYTES = 1024;
static constexpr double DEFAULT_STALL_TIMEOUT_S = 30;
static constexpr double MAX_STALL_TIMEOUT_S = 86400;

struct download {
    const char *file_name;
    char repository[200], revision[100];
    char *repository_directory;                  /* in the cache */
    char commit[COMMIT_HEX_LENGTH + 1];          /* empty until known */
    char expected_sha256[SHA256_HEX_LENGTH + 1]; /* empty unless the hub provides one */
    bool is_redirected; /* later headers come from a storage server, whose ETag is not a SHA-256 */
    FILE *output;
    crypto_hash_sha256_state hash;
};

bool hub_is_model_name(const char *text)
{
    /* A component cannot start with a dot or contain a slash, so a name cannot leave the cache directory. */
#define NAME_COMPONENT "[A-Za-z0-9_][A-Za-z0-9._-]{0,95}"
    regex_t pattern;
    regcomp(&pattern, "^" NAME_COMPONENT "/" NAME_COMPONENT "(@" NAME_COMPONENT ")?$", REG_EXTENDED | REG_NOSUB);
    const bool matches = regexec(&pattern, text, 0, nullptr, 0) == 0;
    regfree(&pattern);
    return matches;
}

/* Returns an environment variable's value, or nullptr if it is unset or empty. */
static const char *get_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[0] ? value : nullptr;
}

static const char *get_variable_or(const char *name, const char *default_value)
{
    const char *value = get_variable(name);
    return value ? value : default_value;
}

static bool is_variable_true(const char *name)
{
    static const char *const true_values[] = {"1", "on", "yes", "true", nullptr};
    return text_find_choice(get_variable_or(name, ""), true_values) >= 0;
}

/* Returns the path in `override_variable` if that is set, or else `entry_name` in the Hugging Face home directory. A
 * leading ~ is expanded. The caller frees the result. */
static char *resolve_home_path(const char *override_variable, const char *entry_name)
{
    char *path;
    if (get_variable(override_variable))
        path = text_copy(get_variable(override_variable));
    else if (get_variable("HF_HOME"))
        path = text_format("%s/%s", get_variable("HF_HOME"), entry_name);
    else
        path = text_format("%s/huggingface/%s", get_variable_or("XDG_CACHE_HOME", "~/.cache"), entry_name);
    if (strncmp(path, "~/", 2) != 0)
        return path;
    char *expanded_path = text_format("%s%s", get_variable_or("HOME", "."), path + 1);
    free(path);
    return expanded_path;
}

/* Returns the user's access token, or nullptr if there is none. The caller frees it. */
static char *read_token(void)
{
    char *path = resolve_home_path("HF_TOKEN_PATH", "token");
    const char *variable = get_variable("HF_TOKEN");
    char *token = variable ? text_copy(variable) : file_read_text(path, MAX_TOKEN_FILE_BYTES, &(struct error){});
    if (token)
        token[strcspn(token, " \r\n")] = '\0';
    free(path);
    return token;
}

/* If `text` starts with exactly `digit_count` hexadecimal digits, after any spaces and quotes, copies them to
 * `destination`. Otherwise leaves `destination` unchanged. */
static void copy_hex_digits(char *destination, size_t digit_count, const char *text)
{
    text += strspn(text, " \t\"");
    if (strspn(text, "0123456789abcdef") == digit_count)
        snprintf(destination, digit_count + 1, "%s", text);
}

/* Returns the rest of `line` if it starts with `prefix`, in any case, or else nullptr. */
static const char *skip_prefix(const char *line, const char *prefix)
{
    const size_t length = strlen(prefix);
    return strncasecmp(line, prefix, length) == 0 ? line + length : nullptr;
}

/* libcurl calls this for each header line of each response, including redirects. */
static size_t on_header(char *bytes, size_t size, size_t count, void *context)
{
    struct download *download = context;
    char line[200];
    snprintf(line, sizeof line, "%.*s", (int)(size * count), bytes);
    const char *commit = skip_prefix(line, "x-repo-commit:");
    const char *linked_etag = skip_prefix(line, "x-linked-etag:");
    const char *etag = skip_prefix(line, "etag:");
    if (skip_prefix(line, "location: http"))
        download->is_redirected = true;
    else if (commit)
        copy_hex_digits(download->commit, COMMIT_HEX_LENGTH, commit);
    else if (linked_etag)
        copy_hex_digits(download->expected_sha256, SHA256_HEX_LENGTH, linked_etag);
    else if (etag && !download->is_redirected && !download->expected_sha256[0])
        copy_hex_digits(download->expected_sha256, SHA256_HEX_LENGTH, etag);
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct download *download = context;
    crypto_hash_sha256_update(&download->hash, (const uint8_t *)bytes, size * count);
    return fwrite(bytes, 1, size * count, download->output);
}

static int on_progress(void *context, curl_off_t total_bytes, curl_off_t received_bytes, curl_off_t, curl_off_t)
{
    const struct download *download = context;
    progress_bar_update(download->file_name, (double)received_bytes, (double)total_bytes);
    return 0;
}

/* Returns how long a request may receive no data before it fails. */
static long get_stall_timeout_s(void)
{
    double timeout_s;
    if (!text_parse_number(get_variable_or("HF_HUB_DOWNLOAD_TIMEOUT", ""), &timeout_s))
        timeout_s = DEFAULT_STALL_TIMEOUT_S;
    return (long)MIN(MAX(timeout_s, 1), MAX_STALL_TIMEOUT_S);
}

/* Creates a request for the file at the download's commit or, until that is known, at its revision. */
static CURL *create_request(const struct download *download)
{
    const char *endpoint = get_variable_or("HF_ENDPOINT", "https://huggingface.co");
    const char *separator = text_ends_with(endpoint, "/") ? "" : "/";
    const char *revision = download->commit[0] ? download->commit : download->revision;
    char *url =
        text_format("%s%s%s/resolve/%s/%s", endpoint, separator, download->repository, revision, download->file_name);
    CURL *request = http_create_get_request(url, nullptr, get_stall_timeout_s());
    char *token = read_token();
    if (token) {
        /* libcurl does not forward this credential to another host on a redirect. */
        curl_easy_setopt(request, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(request, CURLOPT_XOAUTH2_BEARER, token);
    }
    free(token);
    free(url);
    return request;
}

/* Sends the HEAD request, which sets the download's `commit` and `expected_sha256`. */
static bool fetch_metadata(struct download *download, struct error *err)
{
    CURL *request = create_request(download);
    curl_easy_setopt(request, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(request, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(request, CURLOPT_HEADERDATA, download);
    long status;
    const bool succeeded = http_perform_request(request, &status, err);
    /* A storage server may reject HEAD. The hub's redirect has already supplied the metadata by then. */
    if (download->is_redirected && download->commit[0])
        return true;
    if (!succeeded && (status == 401 || status == 403 || status == 404))
        return fail(err, "HTTP %ld; check the model name, and set HF_TOKEN if the model is private or gated", status);
    if (!succeeded)
        return false;
    return download->commit[0] || fail(err, "the response has no X-Repo-Commit header, so the server is not a model "
                                            "hub; check HF_ENDPOINT and the proxy settings");
}

/* Sends the GET request, writes the body to the download's `output`, and verifies its SHA-256. */
static bool fetch_content(struct download *download, struct error *err)
{
    CURL *request = create_request(download);
    curl_easy_setopt(request, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(request, CURLOPT_WRITEDATA, download);
    curl_easy_setopt(request, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(request, CURLOPT_XFERINFODATA, download);
    curl_easy_setopt(request, CURLOPT_NOPROGRESS, (long)is_variable_true("HF_HUB_DISABLE_PROGRESS_BARS"));

    long status;
    crypto_hash_sha256_init(&download->hash);
    const bool succeeded = http_perform_request(request, &status, err);
    progress_bar_clear();
    if (!succeeded)
        return false;

    uint8_t hash[crypto_hash_sha256_BYTES];
    char actual_sha256[SHA256_HEX_LENGTH + 1];
    crypto_hash_sha256_final(&download->hash, hash);
    sodium_bin2hex(actual_sha256, sizeof actual_sha256, hash, sizeof hash);
    if (download->expected_sha256[0] && !text_equals(download->expected_sha256, actual_sha256))
        return fail(err, "SHA-256 mismatch: expected %s, got %s; retry the download", download->expected_sha256,
                    actual_sha256);
    return true;
}

/* The caller frees the result. */
static char *format_snapshot_path(const struct download *download, const char *file_name)
{
    return text_format("%s/snapshots/%s/%s", download->repository_directory, download->commit, file_name);
}

/* The file appears in the cache only if it is complete and verified. */
static bool download_to_cache(struct download *download, struct error *err)
{
    if (!fetch_metadata(download, err))
        return false;
    char *refs_directory = text_format("%s/refs", download->repository_directory);
    char *snapshot_directory = format_snapshot_path(download, "");
    char *path = format_snapshot_path(download, download->file_name);
    struct atomic_file file;
    bool ok = path_create_directories(refs_directory, err) && path_create_directories(snapshot_directory, err) &&
              atomic_file_open(&file, path, err);
    if (ok) {
        download->output = file.stream;
        const bool is_complete = fetch_content(download, err);
        ok = atomic_file_close(&file, is_complete, err);
    }
    free(path);
    free(snapshot_directory);
    free(refs_directory);
    return ok;
}

static bool write_ref_file(const char *path, const char *commit, struct error *err)
{
    struct atomic_file file;
    if (!atomic_file_open(&file, path, err))
        return false;
    fputs(commit, file.stream);
    return atomic_file_close(&file, true, err);
}

/* Downloads the file unless it is cached. A revision that has been resolved once stays at that commit, so that a model
 * cannot change during a campaign, and so that a cached model needs no network. */
static bool ensure_cached(struct download *download, const char *cache_directory, struct error *err)
{
    char *ref_path = text_format("%s/refs/%s", download->repository_directory, download->revision);
    char *cached_commit = file_read_text(ref_path, MAX_REF_FILE_BYTES, &(struct error){});
    /* The revision may itself be a commit. */
    copy_hex_digits(download->commit, COMMIT_HEX_LENGTH, cached_commit ? cached_commit : download->revision);
    const bool is_commit_known = download->commit[0] != '\0';
    char *path = format_snapshot_path(download, download->file_name);

    bool ok;
    if (is_commit_known && path_exists(path))
        ok = true;
    else if (is_variable_true("HF_HUB_OFFLINE"))
        ok = fail(err, "the file is not in the cache '%s', and HF_HUB_OFFLINE is set; unset it to download the file",
                  cache_directory);
    else
        ok = download_to_cache(download, err) && (is_commit_known || write_ref_file(ref_path, download->commit, err));
    free(path);
    free(cached_commit);
    free(ref_path);
    return ok;
}

char *hub_fetch_file(const char *model_name, const char *file_name, struct error *err)
{
    struct download download = {.file_name = file_name, .revision = "main"};
    sscanf(model_name, "%199[^@]@%99s", download.repository, download.revision);
    const int owner_length = (int)strcspn(download.repository, "/");
    assert(download.repository[owner_length] == '/');

    const char *cache_variable = get_variable("HF_HUB_CACHE") ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";
    char *cache_directory = resolve_home_path(cache_variable, "hub");
    download.repository_directory = text_format("%s/models--%.*s--%s", cache_directory, owner_length,
                                                download.repository, download.repository + owner_length + 1);
    char *path = nullptr;
    if (ensure_cached(&download, cache_directory, err))
        path = format_snapshot_path(&download, file_name);
    else
        error_add_context(err, "cannot get '%s' of model '%s' from Hugging Face", file_name, model_name);
    free(download.repository_directory);
    free(cache_directory);
    return path;
}
