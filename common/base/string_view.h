/* A borrowed range of bytes, and functions that parse one without allocating. The bytes are not NUL-terminated, and
 * may not be valid text. The consume functions advance the view past what they read. */
#pragma once

#include "common/base/json.h"

#include <assert.h>
#include <string.h>

struct string_view {
    const char *data;
    size_t size;
};

/* Returns the view without its first `count` bytes. Requires count <= view.size. */
static inline struct string_view string_view_drop_prefix(struct string_view view, size_t count)
{
    return count ? (struct string_view){view.data + count, view.size - count} : view;
}

/* Returns whether the view starts with `prefix`, and if so consumes it. */
static inline bool string_view_consume_prefix(struct string_view *view, const char *prefix)
{
    size_t size = strlen(prefix);
    bool has_prefix = view->size >= size && memcmp(view->data, prefix, size) == 0;
    if (has_prefix)
        *view = string_view_drop_prefix(*view, size);
    return has_prefix;
}

static inline bool string_view_equals(struct string_view view, const char *text)
{
    return string_view_consume_prefix(&view, text) && view.size == 0;
}

/* Returns the first occurrence of `text`, or nullptr. */
static inline const char *string_view_find(struct string_view view, const char *text)
{
    assert(view.size <= PTRDIFF_MAX);
    return view.size ? memmem(view.data, view.size, text, strlen(text)) : nullptr;
}

/* Returns the view without spaces and control characters at either end. */
struct string_view string_view_trim(struct string_view view);
/* Consumes and returns the next whitespace-delimited word, which is empty if there is none. */
struct string_view string_view_consume_word(struct string_view *view);
/* Consumes all leading digits and returns their value, or -1 if there are none or more than 18. */
int64_t string_view_consume_integer(struct string_view *view);
/* Consumes a number such as -1.5e3, with a point or a comma as its decimal separator. Returns NaN if there is none. */
double string_view_consume_number(struct string_view *view);

/* Returns a string of at most the first `max_size` bytes, with spaces in place of NUL bytes. The caller frees it. */
[[nodiscard]] char *string_view_copy(struct string_view view, size_t max_size);
/* Like string_view_copy, but returns a new JSON string. */
[[nodiscard]] json_t *string_view_to_json(struct string_view view, size_t max_size);
