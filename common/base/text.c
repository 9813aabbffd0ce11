#include "common/base/text.h"

#include "common/base/memory.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

char *text_format_va_list(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        abort();
    return text;
}

char *text_format(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = text_format_va_list(format, args);
    va_end(args);
    return text;
}

bool text_equals(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(text + length - suffix_length, suffix) == 0;
}

int text_count_characters(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += (*text & 0xc0) != 0x80; /* not a continuation byte */
    return count;
}

void text_write_printable(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(iscntrl((unsigned char)*text) ? ' ' : *text, out);
}

/* Parses a finite decimal number at the start of `text`; strtod alone would also accept hexadecimal. Returns the text
 * after the number and any spaces, or nullptr. */
static const char *parse_leading_number(const char *text, double *number)
{
    char *end;
    *number = strtod(text, &end);
    return end > text && isfinite(*number) && !strpbrk(text, "xX") ? end + strspn(end, " ") : nullptr;
}

bool text_parse_number(const char *text, double *number)
{
    return text_equals(parse_leading_number(text, number), "");
}

bool text_parse_duration(const char *text, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};

    const char *unit = parse_leading_number(text, seconds);
    for (size_t i = 0; unit && i < COUNT_OF(units); i++) {
        if (strcasecmp(unit, units[i].name) == 0) {
            *seconds *= units[i].seconds;
            return true;
        }
    }
    return false;
}

struct number_text text_format_number(double value)
{
    struct number_text number;
    double magnitude = fabs(value);
    if (magnitude == 0 || (magnitude >= 0.01 && magnitude < 1e6)) {
        int decimal_count = magnitude == 0 ? 0 : 2 - (int)floor(log10(magnitude));
        snprintf(number.text, sizeof number.text, "%.*f", MAX(decimal_count, 0), value);
    } else {
        snprintf(number.text, sizeof number.text, "%.3e", value);
    }
    return number;
}

struct number_text text_format_duration(double seconds)
{
    struct number_text number;
    if (seconds == 0 || fmod(seconds, 60) != 0)
        snprintf(number.text, sizeof number.text, "%.10gs", seconds);
    else if (fmod(seconds, 3600) != 0)
        snprintf(number.text, sizeof number.text, "%.10gmin", seconds / 60);
    else
        snprintf(number.text, sizeof number.text, "%.10gh", seconds / 3600);
    return number;
}

int text_find_choice(const char *text, const char *const *choices)
{
    for (int i = 0; choices[i]; i++)
        if (strcasecmp(text, choices[i]) == 0)
            return i;
    return -1;
}

struct text_line text_join_choices(const char *const *choices)
{
    struct text_line line = {""};
    for (int i = 0; choices[i]; i++) {
        const char *separator = choices[i + 1] ? ", " : " or ";
        text_append(line.text, sizeof line.text, "%s%s", i ? separator : "", choices[i]);
    }
    return line;
}

void text_append(char *buffer, size_t buffer_size, const char *format, ...)
{
    size_t length = strlen(buffer);
    assert(length < buffer_size);
    va_list args;
    va_start(args, format);
    vsnprintf(buffer + length, buffer_size - length, format, args);
    va_end(args);
}

static bool is_literal_shell_word(const char *text)
{
    for (const char *c = text; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._/-", *c))
            return false;
    return text[0] != '\0';
}

char *text_quote_for_shell(const char *text)
{
    if (is_literal_shell_word(text))
        return text_copy(text);
    /* Within single quotes only the quote itself is special. It becomes four characters: '\'' */
    char *quoted = memory_allocate_zeroed(4 * strlen(text) + 3, 1), *end = stpcpy(quoted, "'");
    for (const char *c = text; *c; c++)
        end = *c == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, c, 1);
    *end = '\'';
    return quoted;
}

static constexpr size_t MAX_COMPARED_LENGTH = 48;

/* Returns the Levenshtein distance between `a`, in lower case, and `b`. Only one row of the matrix is stored. */
static size_t compute_edit_distance(const char *a, const char *b)
{
    size_t row[MAX_COMPARED_LENGTH + 1], b_length = strnlen(b, MAX_COMPARED_LENGTH);
    for (size_t j = 0; j <= b_length; j++)
        row[j] = j;
    for (size_t i = 0; i < MAX_COMPARED_LENGTH && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= b_length; j++) {
            size_t substitution = diagonal + (tolower((unsigned char)a[i]) != b[j - 1]);
            diagonal = row[j];
            row[j] = MIN(substitution, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[b_length];
}

void text_update_suggestion(const char **best, const char *input, const char *candidate)
{
    /* A first suggestion may differ in half of the characters, and in three at most. */
    size_t distance_limit = *best ? compute_edit_distance(input, *best) : MIN(strlen(input) / 2, 3) + 1;
    if (compute_edit_distance(input, candidate) < distance_limit)
        *best = candidate;
}
