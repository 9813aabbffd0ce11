/* Reads the typed fields of one JSON object, and names the first field that is missing or has the wrong type.
 *
 * The wire parsers use this in place of json_unpack_ex, which allocates for every key that it reads and does not name
 * the key in a type error. A parser reads all of its fields and then checks `is_valid` once. Nothing is allocated:
 * returned strings and values are borrowed from the object. */
#pragma once

#include "common/base/json.h"

struct field_reader {
    const json_t *object;
    const char *subject; /* Names the object in an error message, such as "'sdc' record". */
    struct error *err;   /* Set by the first failure only. */
    bool is_valid;       /* False after any failure. */
};

/* Returns a reader of `object`. The reader is already invalid if `object` is not a JSON object. */
struct field_reader field_reader_make(const json_t *object, const char *subject, struct error *err);

/* Records that field `key` is not what the parser expects. `expected` is a noun phrase, such as "an integer". */
void field_reader_reject_field(struct field_reader *reader, const char *key, const char *expected);

/* Records the failure of a parser of a nested value. */
void field_reader_add_error(struct field_reader *reader, const struct error *nested_error);

/* Required fields. If the field is missing or has the wrong type, these record the failure and return 0, false, "" or
 * nullptr. */
int64_t field_reader_get_integer(struct field_reader *reader, const char *key);
bool field_reader_get_boolean(struct field_reader *reader, const char *key);
const char *field_reader_get_string(struct field_reader *reader, const char *key);
json_t *field_reader_get_object(struct field_reader *reader, const char *key);
json_t *field_reader_get_array(struct field_reader *reader, const char *key);

/* Returns true if the field exists and is not null. */
bool field_reader_has_field(const struct field_reader *reader, const char *key);

/* Optional fields. If the field is missing or null, these return `fallback`, NAN, false or nullptr. A field of the
 * wrong type is still a failure. */
int64_t field_reader_get_optional_integer(struct field_reader *reader, const char *key, int64_t fallback);
double field_reader_get_optional_number(struct field_reader *reader, const char *key);
bool field_reader_get_optional_boolean(struct field_reader *reader, const char *key);
const char *field_reader_get_optional_string(struct field_reader *reader, const char *key);

/* Converts a wire spelling to its enum value: returns the index of `text` among the `count` entries of `spellings`, or
 * `fallback` if there is none. Entries may be nullptr. */
int spelling_find_index(const char *text, const char *const *spellings, size_t count, int fallback);
