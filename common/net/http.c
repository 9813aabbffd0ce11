#include "common/net/http.h"

#include "common/base/memory.h"

/* Returns the file of certificate authorities that the environment names, or nullptr for the system's. These are the
 * variables that Python's requests, curl and OpenSSL read. */
static const char *get_ca_bundle_path(void)
{
    static const char *const variables[] = {"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *path = getenv(variables[i]);
        if (path)
            return path;
    }
    return nullptr;
}

void http_set_common_options(CURL *request, const char *url)
{
    if (!request)
        abort();
    curl_easy_setopt(request, CURLOPT_URL, url);
    curl_easy_setopt(request, CURLOPT_USERAGENT, "beamrig/" BEAMRIG_VERSION);
    curl_easy_setopt(request, CURLOPT_NOSIGNAL, 1L);
    const char *ca_bundle_path = get_ca_bundle_path();
    if (ca_bundle_path)
        curl_easy_setopt(request, CURLOPT_CAINFO, ca_bundle_path);
}

CURL *http_create_get_request(const char *url, FILE *out, long idle_timeout_s)
{
    CURL *request = curl_easy_init();
    http_set_common_options(request, url);
    curl_easy_setopt(request, CURLOPT_WRITEDATA, out);
    curl_easy_setopt(request, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(request, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(request, CURLOPT_MAXREDIRS, 10L);
    curl_easy_setopt(request, CURLOPT_CONNECTTIMEOUT, idle_timeout_s);
    curl_easy_setopt(request, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(request, CURLOPT_LOW_SPEED_TIME, idle_timeout_s);
    return request;
}

bool http_perform_request(CURL *request, long *status, struct error *err)
{
    char reason[CURL_ERROR_SIZE] = "";
    curl_easy_setopt(request, CURLOPT_ERRORBUFFER, reason);
    CURLcode code = curl_easy_perform(request);
    curl_easy_getinfo(request, CURLINFO_RESPONSE_CODE, status);
    curl_easy_cleanup(request);
    return code == CURLE_OK || fail(err, "%s", reason[0] ? reason : curl_easy_strerror(code));
}

/* libcurl's progress callback. A non-zero result aborts the transfer. */
static int on_transfer_progress(void *max_bytes, curl_off_t announced_bytes, curl_off_t received_bytes,
                                [[maybe_unused]] curl_off_t upload_bytes, [[maybe_unused]] curl_off_t sent_bytes)
{
    return (size_t)MAX(announced_bytes, received_bytes) > *(const size_t *)max_bytes;
}

void http_limit_response_size(CURL *request, const size_t *max_bytes)
{
    curl_easy_setopt(request, CURLOPT_XFERINFOFUNCTION, on_transfer_progress);
    curl_easy_setopt(request, CURLOPT_XFERINFODATA, max_bytes);
    curl_easy_setopt(request, CURLOPT_NOPROGRESS, 0L);
}
