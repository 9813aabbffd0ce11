#include "host/power/outlet.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

struct outlet *outlet_copy(const struct outlet *outlet)
{
    struct outlet *copy = memory_copy(outlet, sizeof *outlet);
    copy->strings = (struct string_pool){};
    const char **strings[] = {
        &copy->switch_name,       &copy->switch_type, &copy->url,           &copy->user,    &copy->password_path,
        &copy->on_request,        &copy->off_request, &copy->state_request, &copy->on_text, &copy->header,
        &copy->working_directory,
    };
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        if (*strings[i])
            *strings[i] = string_pool_intern(&copy->strings, *strings[i]);
    return copy;
}

void outlet_free(struct outlet *outlet)
{
    if (!outlet)
        return;
    string_pool_close(&outlet->strings);
    free(outlet);
}

/* Returns nullptr for nullptr, so that JSON_OBJECT omits the key. */
static json_t *format_optional_string(const char *text)
{
    return text ? json_from_text(text) : nullptr;
}

json_t *outlet_format_json(const struct outlet *outlet)
{
    return JSON_OBJECT(
        {"name", json_from_text(outlet->switch_name)}, {"type", json_from_text(outlet->switch_type)},
        {"outlet", json_integer(outlet->number)}, {"timeout_s", json_real(outlet->timeout_s)},
        {"off_s", json_real(outlet->off_duration_s)}, {"digest", json_boolean(outlet->uses_digest_auth)},
        {"directory", json_from_text(outlet->working_directory)}, {"url", format_optional_string(outlet->url)},
        {"user", format_optional_string(outlet->user)},
        {"password_file", format_optional_string(outlet->password_path)},
        {"on", format_optional_string(outlet->on_request)}, {"off", format_optional_string(outlet->off_request)},
        {"state", format_optional_string(outlet->state_request)}, {"on_text", format_optional_string(outlet->on_text)},
        {"header", format_optional_string(outlet->header)});
}

struct outlet *outlet_parse_json(json_t *json, struct error *err)
{
    struct outlet outlet = {};
    int uses_digest_auth = false;
    json_error_t json_error;
    // clang-format off
    int status = json_unpack_ex(json, &json_error, 0,
        "{s:s, s:s, s:i, s:F, s:F, s:b, s:s, s?s, s?s, s?s, s?s, s?s, s?s, s?s, s?s}",
        "name", &outlet.switch_name,
        "type", &outlet.switch_type,
        "outlet", &outlet.number,
        "timeout_s", &outlet.timeout_s,
        "off_s", &outlet.off_duration_s,
        "digest", &uses_digest_auth,
        "directory", &outlet.working_directory,
        "url", &outlet.url,
        "user", &outlet.user,
        "password_file", &outlet.password_path,
        "on", &outlet.on_request,
        "off", &outlet.off_request,
        "state", &outlet.state_request,
        "on_text", &outlet.on_text,
        "header", &outlet.header);
    // clang-format on
    if (status != 0) {
        error_set(err, "invalid outlet description: %s", json_error.text);
        return nullptr;
    }
    outlet.uses_digest_auth = uses_digest_auth;
    return outlet_copy(&outlet);
}
