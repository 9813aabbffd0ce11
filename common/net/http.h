/* HTTP requests with libcurl: the options that all requests share, and a blocking GET. */
#pragma once

#include "common/base/error.h"

#include <curl/curl.h>
#include <stdio.h>

/* Sets the URL, the user agent and the certificate authorities. Aborts if `request` is nullptr, which is how
 * curl_easy_init reports exhausted memory. */
void http_set_common_options(CURL *request, const char *url);
/* Returns a GET request that writes the response's body to `out`. The caller may set more options, and then passes it
 * to http_perform_request. It fails after `idle_timeout_s` without data. */
[[nodiscard]] CURL *http_create_get_request(const char *url, FILE *out, long idle_timeout_s);
/* Performs the request, which blocks, and frees it. Sets `status` to the HTTP status, or to 0 if there was no response.
 */
bool http_perform_request(CURL *request, long *status, struct error *err);
/* Makes the request fail when its response exceeds `*max_bytes`, with or without a Content-Length header. `max_bytes`
 * must outlive the request. */
void http_limit_response_size(CURL *request, const size_t *max_bytes);
