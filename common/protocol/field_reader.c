#include "common/protocol/field_reader.h"

#include <math.h>
#include <string.h>

struct field_reader field_reader_make(const json_t *object, const char *subject, struct error *err)
{
    struct field_reader reader = {.object = object, .subject = subject, .err = err, .is_valid = json_is_object(object)};
    if (!reader.is_valid)
        error_set(err, "invalid %s: expected a JSON object", subject);
    return reader;
}

void field_reader_reject_field(struct field_reader *reader, const char *key, const char *expected)
{
    if (!reader->is_valid)
        return;
    reader->is_valid = false;
    if (json_object_get(reader->object, key))
        error_set(reader->err, "invalid %s: field '%s' must be %s", reader->subject, key, expected);
    else
        error_set(reader->err, "invalid %s: required field '%s' is missing", reader->subject, key);
}

void field_reader_add_error(struct field_reader *reader, const struct error *nested_error)
{
    if (reader->is_valid)
        error_set(reader->err, "%s", nested_error->message);
    reader->is_valid = false;
}

/* Returns nullptr if the field is missing or null. */
static json_t *find_field(const struct field_reader *reader, const char *key)
{
    json_t *value = json_object_get(reader->object, key);
    return json_is_null(value) ? nullptr : value;
}

bool field_reader_has_field(const struct field_reader *reader, const char *key)
{
    return find_field(reader, key) != nullptr;
}

int64_t field_reader_get_integer(struct field_reader *reader, const char *key)
{
    const json_t *value = find_field(reader, key);
    if (!json_is_integer(value))
        field_reader_reject_field(reader, key, "an integer");
    return json_integer_value(value);
}

bool field_reader_get_boolean(struct field_reader *reader, const char *key)
{
    const json_t *value = find_field(reader, key);
    if (!json_is_boolean(value))
        field_reader_reject_field(reader, key, "true or false");
    return json_is_true(value);
}

const char *field_reader_get_string(struct field_reader *reader, const char *key)
{
    const json_t *value = find_field(reader, key);
    if (json_is_string(value))
        return json_string_value(value);
    field_reader_reject_field(reader, key, "a string");
    return "";
}

json_t *field_reader_get_object(struct field_reader *reader, const char *key)
{
    json_t *value = find_field(reader, key);
    if (json_is_object(value))
        return value;
    field_reader_reject_field(reader, key, "an object");
    return nullptr;
}

json_t *field_reader_get_array(struct field_reader *reader, const char *key)
{
    json_t *value = find_field(reader, key);
    if (json_is_array(value))
        return value;
    field_reader_reject_field(reader, key, "an array");
    return nullptr;
}

int64_t field_reader_get_optional_integer(struct field_reader *reader, const char *key, int64_t fallback)
{
    const json_t *value = find_field(reader, key);
    if (json_is_integer(value))
        return json_integer_value(value);
    if (value)
        field_reader_reject_field(reader, key, "an integer");
    return fallback;
}

double field_reader_get_optional_number(struct field_reader *reader, const char *key)
{
    const json_t *value = find_field(reader, key);
    if (json_is_number(value))
        return json_number_value(value);
    if (value)
        field_reader_reject_field(reader, key, "a number");
    return NAN;
}

bool field_reader_get_optional_boolean(struct field_reader *reader, const char *key)
{
    const json_t *value = find_field(reader, key);
    if (value && !json_is_boolean(value))
        field_reader_reject_field(reader, key, "true or false");
    return json_is_true(value);
}

const char *field_reader_get_optional_string(struct field_reader *reader, const char *key)
{
    const json_t *value = find_field(reader, key);
    if (value && !json_is_string(value))
        field_reader_reject_field(reader, key, "a string");
    return json_string_value(value);
}

int spelling_find_index(const char *text, const char *const *spellings, size_t count, int fallback)
{
    for (size_t i = 0; i < count; i++)
        if (spellings[i] && strcmp(text, spellings[i]) == 0)
            return (int)i;
    return fallback;
}
