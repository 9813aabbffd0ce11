#include "common/base/string_view.h"

#include "common/base/memory.h"

#include <math.h>

/* Any number of 18 digits fits in an int64_t. */
static constexpr size_t MAX_DIGIT_COUNT = 18;
static constexpr int64_t MAX_EXPONENT = 99;

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_blank(char c)
{
    return (unsigned char)c <= ' ';
}

struct string_view string_view_trim(struct string_view view)
{
    while (view.size && is_blank(view.data[view.size - 1]))
        view.size--;
    while (view.size && is_blank(view.data[0]))
        view = string_view_drop_prefix(view, 1);
    return view;
}

struct string_view string_view_consume_word(struct string_view *view)
{
    *view = string_view_trim(*view);
    struct string_view word = {view->data, 0};
    while (word.size < view->size && !is_blank(word.data[word.size]))
        word.size++;
    *view = string_view_drop_prefix(*view, word.size);
    return word;
}

int64_t string_view_consume_integer(struct string_view *view)
{
    uint64_t value = 0;
    size_t digit_count = 0;
    for (; digit_count < view->size && is_digit(view->data[digit_count]); digit_count++)
        value = value * 10 + (view->data[digit_count] - '0');
    *view = string_view_drop_prefix(*view, digit_count);
    return digit_count && digit_count <= MAX_DIGIT_COUNT ? (int64_t)value : -1;
}

/* Consumes an exponent such as e-5, if there is one, and returns the factor that it stands for, or NaN if invalid. */
static double consume_exponent(struct string_view *view)
{
    if (!string_view_consume_prefix(view, "e") && !string_view_consume_prefix(view, "E"))
        return 1;
    double sign = string_view_consume_prefix(view, "-") ? -1 : 1;
    string_view_consume_prefix(view, "+");
    int64_t exponent = string_view_consume_integer(view);
    return exponent < 0 || exponent > MAX_EXPONENT ? NAN : pow(10, sign * (double)exponent);
}

/* strtod is not used: it would need a NUL-terminated copy of each of the millions of numbers in a log archive, and it
 * does not accept the decimal comma that a board's locale may have written. */
double string_view_consume_number(struct string_view *view)
{
    double sign = string_view_consume_prefix(view, "-") ? -1 : 1;
    int64_t integer_part = string_view_consume_integer(view);
    double value = (double)integer_part, digit_weight = 1;
    if (string_view_consume_prefix(view, ".") || string_view_consume_prefix(view, ",")) {
        while (view->size && is_digit(view->data[0])) {
            digit_weight *= 0.1;
            value += digit_weight * (view->data[0] - '0');
            *view = string_view_drop_prefix(*view, 1);
        }
    }
    value *= consume_exponent(view);
    return integer_part < 0 ? NAN : sign * value;
}

char *string_view_copy(struct string_view view, size_t max_size)
{
    size_t size = MIN(view.size, max_size);
    char *text = memory_allocate_zeroed(size + 1, 1);
    for (size_t i = 0; i < size; i++)
        text[i] = (char)(view.data[i] ? view.data[i] : ' ');
    return text;
}

json_t *string_view_to_json(struct string_view view, size_t max_size)
{
    char *text = string_view_copy(view, max_size);
    json_t *value = json_from_text(text);
    free(text);
    return value;
}
