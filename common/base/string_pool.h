/* Interned strings: equal strings share one copy, so that many rows can refer to a string cheaply. A lookup is a linear
 * search, which suits a few dozen strings. */
#pragma once

#include <stddef.h>

/* Starts zeroed. */
struct string_pool {
    char **items;
    size_t count;
};

/* Returns the pool's copy of `text`, which is valid until string_pool_close. Equal strings give equal pointers.
 * nullptr is treated as the empty string. */
const char *string_pool_intern(struct string_pool *pool, const char *text);
void string_pool_close(struct string_pool *pool);
