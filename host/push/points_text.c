#include "host/push/points_text.h"

#include "common/base/memory.h"

#include <assert.h>
#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static char replace_control_character(char character)
{
    return iscntrl((unsigned char)character) ? ' ' : character;
}

/* Escapes a tag value for the line protocol. The protocol cannot represent a newline, so control characters become
 * spaces. It also cannot represent a backslash that precedes a delimiter or another backslash, so that becomes '/'. */
static void write_tag_value(FILE *out, const char *text)
{
    for (; *text; text++) {
        char character = replace_control_character(text[0]);
        char next_character = replace_control_character(text[1]); /* The terminator becomes a space too. */
        if (character == '\\' && strchr(", =\\", next_character))
            character = '/';
        if (strchr(", =", character))
            fputc('\\', out);
        fputc(character, out);
    }
}

/* Writes `text` in double quotes. A newline becomes `newline_replacement`, and any other control character a space. */
static void write_quoted_string(FILE *out, const char *text, const char *newline_replacement)
{
    fputc('"', out);
    for (; *text; text++) {
        if (*text == '\n') {
            fputs(newline_replacement, out);
            continue;
        }
        if (*text == '"' || *text == '\\')
            fputc('\\', out);
        fputc(replace_control_character(*text), out);
    }
    fputc('"', out);
}

static void write_point_line(FILE *out, const struct point *point)
{
    fputs(point->measurement, out);
    for (size_t i = 0; i < point->tag_count; i++) {
        if (!point->tags[i].value[0])
            continue; /* An empty tag value is a syntax error. */
        fprintf(out, ",%s=", point->tags[i].key);
        write_tag_value(out, point->tags[i].value);
    }
    for (size_t i = 0; i < point->field_count; i++) {
        const struct point_field *field = &point->fields[i];
        fprintf(out, "%c%s=", i == 0 ? ' ' : ',', field->key);
        if (field->text)
            write_quoted_string(out, field->text, " ");
        else
            fprintf(out, "%.15g", field->number);
    }
    fprintf(out, " %" PRId64 "\n", point->time_ns);
}

void points_write_line_protocol(FILE *out, const struct point_list *points)
{
    for (size_t i = 0; i < points->count; i++)
        if (points->items[i].field_count > 0)
            write_point_line(out, &points->items[i]);
}

/* The samples of one metric name, which Prometheus requires to be consecutive. */
struct metric_family {
    const char *measurement, *suffix;
    FILE *stream; /* Writes to `text`. */
    char *text;
    size_t text_size;
};

/* The families are allocated one by one, because each stream holds the address of its `text`. */
struct metric_family_list {
    struct metric_family **items;
    size_t count;
};

/* Returns the stream of the metric MEASUREMENT_SUFFIX. A new family starts with its HELP and TYPE lines. */
static FILE *get_family_stream(struct metric_family_list *families, const char *measurement, const char *suffix,
                               const char *help)
{
    assert(help);
    for (size_t i = 0; i < families->count; i++)
        if (strcmp(families->items[i]->suffix, suffix) == 0 &&
            strcmp(families->items[i]->measurement, measurement) == 0)
            return families->items[i]->stream;

    struct metric_family *family = NEW(struct metric_family);
    *APPEND(families->items, families->count) = family;
    family->measurement = measurement;
    family->suffix = suffix;
    family->stream = open_memstream(&family->text, &family->text_size);
    fprintf(family->stream, "# HELP %s_%s %s.\n# TYPE %s_%s gauge\n", measurement, suffix, help, measurement, suffix);
    return family->stream;
}

static void write_label(FILE *out, const char *key, const char *value, bool is_first)
{
    fprintf(out, "%s%s=", is_first ? "" : ",", key);
    write_quoted_string(out, value, "\\n");
}

/* Writes the metric name and the point's tags as labels, and leaves the label list open. */
static void begin_sample(FILE *out, const struct point *point, const char *suffix)
{
    fprintf(out, "%s_%s{", point->measurement, suffix);
    for (size_t i = 0; i < point->tag_count; i++)
        write_label(out, point->tags[i].key, point->tags[i].value, i == 0);
}

static void add_point_samples(struct metric_family_list *families, const struct point *point)
{
    bool has_string_field = false;
    for (size_t i = 0; i < point->field_count; i++) {
        const struct point_field *field = &point->fields[i];
        if (field->text) {
            has_string_field = true;
            continue;
        }
        FILE *out = get_family_stream(families, point->measurement, field->key, field->help);
        begin_sample(out, point, field->key);
        fprintf(out, "} %.15g\n", field->number);
    }
    if (!has_string_field)
        return;

    FILE *out = get_family_stream(families, point->measurement, "info", "Always 1. The labels hold the string fields");
    begin_sample(out, point, "info");
    for (size_t i = 0; i < point->field_count; i++)
        if (point->fields[i].text)
            write_label(out, point->fields[i].key, point->fields[i].text, false); /* Every point has a tag. */
    fputs("} 1\n", out);
}

void points_write_prometheus(FILE *out, const struct point_list *points)
{
    struct metric_family_list families = {};
    for (size_t i = 0; i < points->count; i++)
        add_point_samples(&families, &points->items[i]);
    for (size_t i = 0; i < families.count; i++) {
        struct metric_family *family = families.items[i];
        fclose(family->stream);
        fputs(family->text, out);
        free(family->text);
        free(family);
    }
    free(families.items);
}
