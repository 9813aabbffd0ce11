#include "host/yaml/yaml_reader.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <assert.h>
#include <math.h>
#include <string.h>

static constexpr size_t MAX_FILE_BYTES = 1 << 20;
static constexpr int MAX_NESTING_DEPTH = 16;
static constexpr size_t MAX_MAPPING_LIST_LENGTH = 10'000;
static constexpr size_t MAX_SCALAR_LIST_LENGTH = 100;
static constexpr size_t MAX_NAME_LENGTH = 63;
static constexpr size_t MAX_FIELD_COUNT = 24;

static int get_line_number(const yaml_node_t *node)
{
    return (int)node->start_mark.line + 1;
}

/* As `fail`, with the file name and the line number of `node` as a prefix. */
#define fail_at(reader, node, err, format, ...)                                                                        \
    fail(err, "%s:%d: " format, (reader)->path, get_line_number(node), __VA_ARGS__)

/* Returns nullptr if the node is a list or a mapping. */
static const char *get_scalar(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : nullptr;
}

/* An empty string, and an unquoted ~ or null, are equivalent to an absent key. */
static bool is_null_node(const yaml_node_t *node)
{
    const char *text = get_scalar(node);
    if (!text)
        return false;
    bool is_unquoted = node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return !text[0] || (is_unquoted && (text_equals(text, "~") || text_equals(text, "null")));
}

static bool parse_boolean(const char *text, bool *value)
{
    static const char *const true_spellings[] = {"true", "yes", "on", nullptr};
    static const char *const false_spellings[] = {"false", "no", "off", nullptr};
    *value = text_find_choice(text, true_spellings) >= 0;
    return *value || text_find_choice(text, false_spellings) >= 0;
}

static bool is_valid_name(const char *text)
{
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
    return !text[length] && length <= MAX_NAME_LENGTH;
}

/* Parses a number, an integer or a duration, and checks it against the range of the field. */
static bool read_number(const struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *field,
                        double *number, struct error *err)
{
    const char *text = get_scalar(node);
    bool is_duration = field->type == YAML_FIELD_DURATION;
    if (is_duration && !text_parse_duration(text, number))
        return fail_at(reader, node, err, "'%s' must be a duration such as 30s or 10m, not '%s'", field->key, text);
    if (!is_duration && !text_parse_number(text, number))
        return fail_at(reader, node, err, "'%s' must be a number with no unit or comma, such as 1.5 or 2e5, not '%s'",
                       field->key, text);
    if (field->type == YAML_FIELD_INTEGER && *number != floor(*number))
        return fail_at(reader, node, err, "'%s' must be an integer, not %s", field->key, text);
    if (*number < field->min || *number > field->max)
        return fail_at(reader, node, err, "'%s' must be from %g to %g%s, not %s", field->key, field->min, field->max,
                       is_duration ? " seconds" : "", text);
    return true;
}

/* Stores the value of `node` in `member`, whose C type follows from the type of the field. */
static bool read_scalar(const struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *field,
                        void *member, struct error *err)
{
    const char *text = get_scalar(node);
    if (!text)
        return fail_at(reader, node, err, "'%s' must be a single value, not a list or a mapping", field->key);

    if (field->type == YAML_FIELD_BOOLEAN)
        return parse_boolean(text, member) ||
               fail_at(reader, node, err, "'%s' must be true or false, not '%s'", field->key, text);
    if (field->type == YAML_FIELD_CHOICE) {
        int *index = member;
        *index = text_find_choice(text, field->choices);
        return *index >= 0 || fail_at(reader, node, err, "'%s' must be %s, not '%s'", field->key,
                                      text_join_choices(field->choices).text, text);
    }
    if (field->type == YAML_FIELD_NAME && !is_valid_name(text))
        return fail_at(reader, node, err, "'%s' must be at most %zu letters, digits, '.', '_' or '-', not '%s'",
                       field->key, MAX_NAME_LENGTH, text);
    if (field->type == YAML_FIELD_STRING || field->type == YAML_FIELD_NAME) {
        *(const char **)member = text;
        return true;
    }
    return read_number(reader, node, field, member, err);
}

/* Sets `err` to suggest the most similar valid key, or to list all valid keys if none is similar. Returns false. */
static bool fail_unknown_key(const struct yaml_reader *reader, const yaml_node_t *key_node,
                             const struct yaml_field *fields, struct error *err)
{
    const char *key = get_scalar(key_node) ? get_scalar(key_node) : "";
    const char *suggestion = nullptr;
    char valid_keys[400] = "";
    for (const struct yaml_field *field = fields; field->key; field++) {
        text_update_suggestion(&suggestion, key, field->key);
        text_append(valid_keys, sizeof valid_keys, "%s'%s'", valid_keys[0] ? ", " : "", field->key);
    }
    if (suggestion)
        return fail_at(reader, key_node, err, "unknown key '%s'; did you mean '%s'?", key, suggestion);
    return fail_at(reader, key_node, err, "unknown key '%s'; the keys here are %s", key, valid_keys);
}

/* Sets `values[i]` to the value that the mapping `node` has for the key of `fields[i]`, if it has one. */
static bool match_keys_to_fields(struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *fields,
                                 const yaml_node_t *values[static MAX_FIELD_COUNT], struct error *err)
{
    if (node->type != YAML_MAPPING_NODE)
        return fail_at(reader, node, err, "expected a mapping, with lines such as '%s: ...'", fields[0].key);

    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key_node = yaml_document_get_node(&reader->document, pair->key);
        const char *key = get_scalar(key_node);
        size_t index = 0;
        while (fields[index].key && !text_equals(fields[index].key, key))
            index++;
        assert(index < MAX_FIELD_COUNT);

        if (fields[index].key) {
            if (values[index])
                return fail_at(reader, key_node, err,
                               "the key '%s' appears twice; remove one, or put '-' before it to start a new list entry",
                               key);
            values[index] = yaml_document_get_node(&reader->document, pair->value);
        } else if (reader->allows_unknown_keys) {
            text_append(reader->unknown_keys, sizeof reader->unknown_keys, "%s%s", reader->unknown_keys[0] ? ", " : "",
                        key ? key : "?");
        } else {
            return fail_unknown_key(reader, key_node, fields, err);
        }
    }
    return true;
}

static bool read_mapping(struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *fields,
                         void *target, struct error *err);

static bool read_list_item(struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *list_field,
                           void *item, struct error *err)
{
    if (list_field->type == YAML_FIELD_MAPPING_LIST)
        return read_mapping(reader, node, list_field->fields, item, err);
    const struct yaml_field item_field = {
        .key = list_field->key,
        .type = list_field->type == YAML_FIELD_STRING_LIST ? YAML_FIELD_STRING : YAML_FIELD_NAME,
    };
    return read_scalar(reader, node, &item_field, item, err);
}

static bool read_list(struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *field,
                      struct yaml_list *list, struct error *err)
{
    bool has_mapping_items = field->type == YAML_FIELD_MAPPING_LIST;
    bool is_sequence = node->type == YAML_SEQUENCE_NODE;
    if (has_mapping_items && !is_sequence)
        return fail_at(reader, node, err, "'%s' must be a list; start each entry with '- %s: ...'", field->key,
                       field->fields[0].key);

    size_t count = is_sequence ? node->data.sequence.items.top - node->data.sequence.items.start : 1;
    size_t min_count = field->required ? 1 : 0;
    size_t max_count = has_mapping_items ? MAX_MAPPING_LIST_LENGTH : MAX_SCALAR_LIST_LENGTH;
    if (count < min_count || count > max_count)
        return fail_at(reader, node, err, "'%s' must have from %zu to %zu entries, not %zu", field->key, min_count,
                       max_count, count);

    size_t item_size = has_mapping_items ? field->item_size : sizeof(const char *);
    *list = (struct yaml_list){memory_allocate_zeroed(count, item_size), count};
    *APPEND(reader->lists, reader->list_count) = list->items;
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *item_node =
            is_sequence ? yaml_document_get_node(&reader->document, node->data.sequence.items.start[i]) : node;
        if (!read_list_item(reader, item_node, field, (char *)list->items + i * item_size, err))
            return false;
    }
    return true;
}

/* Stores `value` in `member`, or the default of the field if `value` is nullptr. */
static bool read_field(struct yaml_reader *reader, const yaml_node_t *value, const struct yaml_field *field,
                       void *member, struct error *err)
{
    switch (field->type) {
    case YAML_FIELD_MAPPING:
        return read_mapping(reader, value, field->fields, member, err);
    case YAML_FIELD_MAPPING_LIST:
    case YAML_FIELD_NAME_LIST:
    case YAML_FIELD_STRING_LIST:
        return !value || read_list(reader, value, field, member, err);
    case YAML_FIELD_NUMBER:
    case YAML_FIELD_INTEGER:
    case YAML_FIELD_DURATION:
        *(double *)member = field->default_value != 0 ? field->default_value : NAN;
        break;
    case YAML_FIELD_STRING:
    case YAML_FIELD_NAME:
    case YAML_FIELD_CHOICE:
    case YAML_FIELD_BOOLEAN:
        break;
    }
    return !value || read_scalar(reader, value, field, member, err);
}

/* Fills the struct `target`. If `node` is nullptr, the mapping is absent and every field gets its default. The depth of
 * the recursion is bounded by the field tables, not by the file. */
static bool read_mapping(struct yaml_reader *reader, const yaml_node_t *node, const struct yaml_field *fields,
                         void *target, struct error *err)
{
    const yaml_node_t *values[MAX_FIELD_COUNT] = {};
    int line = node ? get_line_number(node) : 1;
    *(int *)target = line;
    if (node && !match_keys_to_fields(reader, node, fields, values, err))
        return false;

    for (size_t i = 0; fields[i].key; i++) {
        assert(i < MAX_FIELD_COUNT);
        const yaml_node_t *value = values[i] && !is_null_node(values[i]) ? values[i] : nullptr;
        if (!value && fields[i].required)
            return fail(err, "%s:%d: the required key '%s' is missing; add it", reader->path, line, fields[i].key);
        if (!read_field(reader, value, &fields[i], (char *)target + fields[i].offset, err))
            return false;
    }
    return true;
}

static void init_parser(yaml_parser_t *parser, const char *text)
{
    yaml_parser_initialize(parser);
    yaml_parser_set_input_string(parser, (const unsigned char *)text, strlen(text));
}

/* Sets `err` from the error of a libyaml parser. Returns false. */
static bool fail_syntax_error(const struct yaml_reader *reader, const yaml_parser_t *parser, struct error *err)
{
    if (parser->error == YAML_READER_ERROR)
        return fail(err, "%s: invalid UTF-8 at byte %zu; save the file as UTF-8", reader->path, parser->problem_offset);
    return fail(err, "%s:%zu: not valid YAML: %s; indent with spaces, and quote strings that contain ':' or '#'",
                reader->path, parser->problem_mark.line + 1, parser->problem);
}

/* Rejects deep nesting, which libyaml loads in quadratic time, and a second document, which it would ignore. */
static bool check_document_structure(const struct yaml_reader *reader, struct error *err)
{
    yaml_parser_t parser;
    init_parser(&parser, reader->text);
    int depth = 0;
    int root_count = 0;
    bool ok = true;
    for (bool is_at_end = false; ok && !is_at_end;) {
        yaml_event_t event;
        ok = yaml_parser_parse(&parser, &event) || fail_syntax_error(reader, &parser, err);
        is_at_end = event.type == YAML_STREAM_END_EVENT;
        if (event.type == YAML_SEQUENCE_START_EVENT || event.type == YAML_MAPPING_START_EVENT) {
            if (depth == 0)
                root_count++;
            depth++;
        } else if (event.type == YAML_SEQUENCE_END_EVENT || event.type == YAML_MAPPING_END_EVENT) {
            depth--;
        }
        size_t line = event.start_mark.line + 1;
        if (depth > MAX_NESTING_DEPTH)
            ok = fail(err, "%s:%zu: lists and mappings are nested more than %d deep; check for unclosed brackets",
                      reader->path, line, MAX_NESTING_DEPTH);
        if (root_count > 1)
            ok = fail(err, "%s:%zu: a second document starts here; remove the '---'", reader->path, line);
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ok;
}

/* Loads the file at `reader->path`, and fills `target` from its root mapping. */
static bool read_document(struct yaml_reader *reader, const struct yaml_field *fields, void *target, struct error *err)
{
    reader->text = file_read_text(reader->path, MAX_FILE_BYTES, err);
    if (!reader->text || !check_document_structure(reader, err))
        return false;
    yaml_parser_t parser;
    init_parser(&parser, reader->text);
    bool ok = yaml_parser_load(&parser, &reader->document) || fail_syntax_error(reader, &parser, err);
    yaml_parser_delete(&parser);
    return ok && read_mapping(reader, yaml_document_get_root_node(&reader->document), fields, target, err);
}

bool yaml_reader_read_file(struct yaml_reader *reader, const char *path, const struct yaml_field *fields, void *target,
                           struct error *err)
{
    *reader = (struct yaml_reader){.path = path};
    return read_document(reader, fields, target, err);
}

bool yaml_reader_read_file_lenient(struct yaml_reader *reader, const char *path, const struct yaml_field *fields,
                                   void *target, struct error *err)
{
    *reader = (struct yaml_reader){.path = path, .allows_unknown_keys = true};
    return read_document(reader, fields, target, err);
}

void yaml_reader_close(struct yaml_reader *reader)
{
    for (size_t i = 0; i < reader->list_count; i++)
        free(reader->lists[i]);
    free(reader->lists);
    yaml_document_delete(&reader->document);
    free(reader->text);
}
