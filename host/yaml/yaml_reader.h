/* Reads a YAML file into C structs, as described by a table of fields. Each error names the file, the line and the fix.
 * The reader owns every string and list that it stores in the target struct, until yaml_reader_close. */
#pragma once

#include "common/base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <yaml.h>

/* The YAML value that a field accepts. Each comment starts with the C type of the struct member. */
enum yaml_field_type : uint8_t {
    YAML_FIELD_STRING,       /* const char *; nullptr if absent */
    YAML_FIELD_NAME,         /* const char *, limited to letters, digits, '.', '_' and '-'; nullptr if absent */
    YAML_FIELD_CHOICE,       /* int, an index into `choices`; 0 if absent */
    YAML_FIELD_BOOLEAN,      /* bool; false if absent */
    YAML_FIELD_NUMBER,       /* double; if absent, `default_value`, or NaN if that is 0 */
    YAML_FIELD_INTEGER,      /* double, as YAML_FIELD_NUMBER but without a fractional part */
    YAML_FIELD_DURATION,     /* double, as YAML_FIELD_NUMBER but in seconds and written with a unit, such as 30s */
    YAML_FIELD_MAPPING,      /* a nested struct, described by `fields` */
    YAML_FIELD_MAPPING_LIST, /* struct yaml_list of structs of `item_size` bytes, described by `fields` */
    YAML_FIELD_NAME_LIST,    /* struct yaml_list of names; a single scalar is read as a list of one */
    YAML_FIELD_STRING_LIST,  /* struct yaml_list of strings; a single scalar is read as a list of one */
};

struct yaml_list {
    void *items;
    size_t count;
};

/* Maps one key to one struct member. A table of fields ends with a zeroed entry. The first member of every struct that
 * a table describes must be `int line`, which receives the line number of its mapping. */
struct yaml_field {
    const char *key;
    size_t offset;
    enum yaml_field_type type;
    bool required;
    double min, max, default_value;
    const struct yaml_field *fields;
    size_t item_size;
    const char *const *choices; /* Ends with nullptr. */
};

/* A table entry. The variable arguments are the field's type, followed by any other designated initializers. */
#define YAML_FIELD(struct_tag, key_name, member, ...)                                                                  \
    {.key = (key_name), .offset = offsetof(struct struct_tag, member), .type = __VA_ARGS__}

struct yaml_reader {
    const char *path; /* Borrowed from the caller. */
    char *text;       /* The contents of the file. */
    yaml_document_t document;
    void **lists; /* The `items` array of every yaml_list in the target. */
    size_t list_count;
    bool allows_unknown_keys;
    char unknown_keys[300]; /* Comma-separated. Filled only if `allows_unknown_keys`. */
};

/* Reads the file at `path` into `target`, which must be zeroed. A key that is not in `fields` is an error. The caller
 * calls yaml_reader_close, also after a failure. */
bool yaml_reader_read_file(struct yaml_reader *reader, const char *path, const struct yaml_field *fields, void *target,
                           struct error *err);

/* As yaml_reader_read_file, for the configuration of another program: unknown keys are listed in `unknown_keys`. */
bool yaml_reader_read_file_lenient(struct yaml_reader *reader, const char *path, const struct yaml_field *fields,
                                   void *target, struct error *err);

/* Frees the strings and lists of the target. Accepts a zeroed reader. */
void yaml_reader_close(struct yaml_reader *reader);
