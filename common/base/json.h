/* Additions to jansson, for open-ended data and for building output. Functions that return a json_t return a new
 * reference unless they say otherwise. */
#pragma once

#include "common/base/error.h"
#include "common/base/text.h"

#include <jansson.h>
#include <stdint.h>

/* These read an optional member, and give nullptr, 0 or false if it is missing or has another type. Strings are
 * borrowed from the object. Decode a record that has required fields with json_unpack_ex instead. */
#define json_get_text(object, key) json_string_value(json_object_get((object), (key)))
#define json_get_integer(object, key) ((int64_t)json_integer_value(json_object_get((object), (key))))
#define json_get_number(object, key) json_number_value(json_object_get((object), (key)))
#define json_get_boolean(object, key) json_is_true(json_object_get((object), (key)))

/* Like json_get_text, but returns `fallback` in place of nullptr. */
static inline const char *json_get_text_or(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_get_text(object, key);
    return text ? text : fallback;
}

struct json_field {
    const char *key;
    json_t *value;
};

/* Builds an object: JSON_OBJECT({"name", json_from_text(name)}, ...). It takes over the reference to each value, and
 * omits a field whose value is nullptr. */
#define JSON_OBJECT(...) json_from_fields((const struct json_field[]){__VA_ARGS__, {}})
/* Implements JSON_OBJECT. `fields` ends with a zeroed entry. */
json_t *json_from_fields(const struct json_field *fields);

/* Returns a new reference to `value`, or JSON null if it is nullptr. */
static inline json_t *json_or_null(json_t *value)
{
    return value ? json_incref(value) : json_null();
}

/* Returns a JSON string, or JSON null if `text` is nullptr. If `text` is not valid UTF-8, as a path or a program's
 * output may not be, each non-ASCII byte becomes a question mark. */
json_t *json_from_text(const char *text);
/* Like json_from_text, with a printf format. */
[[gnu::format(printf, 1, 2)]] json_t *json_from_format(const char *format, ...);
/* Returns a JSON number, or JSON null for NaN and the infinities. */
json_t *json_from_finite(double number);

/* `array` may be nullptr, which contains nothing. */
bool json_array_contains(const json_t *array, const json_t *value);
bool json_array_contains_text(const json_t *array, const char *text);
/* Joins an array of strings with ", ". */
struct text_line json_join_strings(const json_t *texts);
/* Appends to the array `keys` each key whose value differs between the objects `a` and `b`, unless it is listed. */
void json_add_differing_keys(json_t *keys, json_t *a, json_t *b);
/* Returns a borrowed reference to the member `key`, which is first set to `create_value()` if it is missing. */
json_t *json_get_or_create(json_t *object, const char *key, json_t *(*create_value)(void));

/* Like json_loads, but skips a UTF-8 byte order mark. */
json_t *json_parse_text(const char *text, json_error_t *parse_error);
/* Reads a file of at most 16 MiB that contains one object. Returns nullptr on failure. */
json_t *json_read_object(const char *path, struct error *err);
/* Prints the value to standard output, indented and with 15 significant digits: the format of --json. */
void json_print(const json_t *value);
