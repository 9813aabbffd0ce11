/* String helpers, and the parsing and formatting of the numbers and durations that users type and read. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

/* These return a new string, which the caller frees. They abort when memory is exhausted. */
[[nodiscard, gnu::format(printf, 1, 2), gnu::returns_nonnull, gnu::malloc]] char *text_format(const char *format, ...);
[[nodiscard, gnu::format(printf, 1, 0), gnu::returns_nonnull]] char *text_format_va_list(const char *format,
                                                                                         va_list args);
#define text_copy(text) text_format("%s", (text))

/* Returns false if either string is nullptr. */
bool text_equals(const char *a, const char *b);
/* Ignores case. */
bool text_ends_with(const char *text, const char *suffix);

/* Returns the number of UTF-8 code points. */
int text_count_characters(const char *text);
/* Writes `text` with spaces in place of control characters, so that it cannot control a terminal or forge a line. */
void text_write_printable(FILE *out, const char *text);

/* Returns false unless the whole text is one finite decimal number. */
bool text_parse_number(const char *text, double *number);
/* Parses a duration such as "500ms", "30s", "10 min", "2h" or "1d". A number without a unit is seconds. */
bool text_parse_duration(const char *text, double *seconds);

/* A formatted number, returned by value so that nothing has to be freed. */
struct number_text {
    char text[32];
};

/* Formats a number for display, with at least three significant digits. */
struct number_text text_format_number(double value);
/* Formats a duration for text_parse_duration, in the largest of h, min and s that gives a whole number. */
struct number_text text_format_duration(double seconds);

/* Returns the index of `text` in `choices`, ignoring case, or -1. `choices` ends with nullptr. */
int text_find_choice(const char *text, const char *const *choices);

/* A short formatted text, returned by value and truncated if it does not fit. */
struct text_line {
    char text[300];
};

/* Joins `choices`, which ends with nullptr, as "a, b or c". */
struct text_line text_join_choices(const char *const *choices);
/* Appends to the string in `buffer`, and truncates the result to `buffer_size` bytes. */
[[gnu::format(printf, 3, 4)]] void text_append(char *buffer, size_t buffer_size, const char *format, ...);
/* Returns `text` as one word for a POSIX shell, quoted if necessary. The caller frees it. */
[[nodiscard]] char *text_quote_for_shell(const char *text);

/* Finds a "did you mean" suggestion: sets `*best` to `candidate` if that is closer to the misspelled `input`. Call it
 * for each candidate. `*best` starts as nullptr, and remains so if no candidate is close. */
void text_update_suggestion(const char **best, const char *input, const char *candidate);
