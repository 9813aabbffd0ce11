#include "common/base/string_pool.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

const char *string_pool_intern(struct string_pool *pool, const char *text)
{
    static const char empty[] = "";
    if (!text || !*text)
        return empty;
    for (size_t i = 0; i < pool->count; i++)
        if (*pool->items[i] == *text && strcmp(pool->items[i], text) == 0)
            return pool->items[i];
    return *APPEND(pool->items, pool->count) = text_copy(text);
}

void string_pool_close(struct string_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        free(pool->items[i]);
    free(pool->items);
}
