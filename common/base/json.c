#include "common/base/json.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static constexpr size_t MAX_FILE_SIZE = 16 << 20;

json_t *json_from_fields(const struct json_field *fields)
{
    json_t *object = json_object();
    for (; fields->key; fields++)
        if (fields->value)
            json_object_set_new(object, fields->key, fields->value);
    return object;
}

json_t *json_from_text(const char *text)
{
    json_t *value = text ? json_string(text) : json_null();
    if (value || !text)
        return value;
    char *ascii = text_copy(text);
    for (char *c = ascii; *c; c++)
        if (*c & 0x80)
            *c = '?';
    value = json_string(ascii);
    free(ascii);
    return value;
}

json_t *json_from_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = text_format_va_list(format, args);
    va_end(args);
    json_t *value = json_from_text(text);
    free(text);
    return value;
}

json_t *json_from_finite(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

bool json_array_contains(const json_t *array, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), value))
            return true;
    return false;
}

bool json_array_contains_text(const json_t *array, const char *text)
{
    json_auto_t *value = json_from_text(text);
    return json_array_contains(array, value);
}

struct text_line json_join_strings(const json_t *texts)
{
    struct text_line line = {""};
    for (size_t i = 0; i < json_array_size(texts); i++)
        text_append(line.text, sizeof line.text, "%s%s", i ? ", " : "", json_string_value(json_array_get(texts, i)));
    return line;
}

/* Appends to `keys` the keys of `object` that `other` lacks or maps to a different value. */
static void add_unmatched_keys(json_t *keys, json_t *object, const json_t *other)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (!json_equal(value, json_object_get(other, key)) && !json_array_contains_text(keys, key))
            json_array_append_new(keys, json_from_text(key));
}

void json_add_differing_keys(json_t *keys, json_t *a, json_t *b)
{
    add_unmatched_keys(keys, a, b);
    add_unmatched_keys(keys, b, a);
}

json_t *json_get_or_create(json_t *object, const char *key, json_t *(*create_value)(void))
{
    if (!json_object_get(object, key))
        json_object_set_new_nocheck(object, key, create_value());
    return json_object_get(object, key);
}

json_t *json_parse_text(const char *text, json_error_t *parse_error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text, byte_order_mark, strlen(byte_order_mark)) == 0)
        text += strlen(byte_order_mark);
    return json_loads(text, 0, parse_error);
}

json_t *json_read_object(const char *path, struct error *err)
{
    char *text = file_read_text(path, MAX_FILE_SIZE, err);
    if (!text)
        return nullptr;
    json_error_t parse_error;
    json_t *value = json_parse_text(text, &parse_error);
    free(text);
    if (json_is_object(value))
        return value;
    error_set(err, "%s:%d: not a JSON object: %s", path, value ? 1 : parse_error.line,
              value ? "found a list" : parse_error.text);
    json_decref(value);
    return nullptr;
}

void json_print(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
}
