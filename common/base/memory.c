#include "common/base/memory.h"

#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

[[noreturn]] static void abort_out_of_memory(size_t count, size_t item_size)
{
    fprintf(stderr, "out of memory: cannot allocate %zu x %zu bytes\n", count, item_size);
    abort();
}

void *memory_allocate_zeroed(size_t count, size_t item_size)
{
    void *block = calloc(MAX(count, 1), item_size);
    if (!block)
        abort_out_of_memory(count, item_size);
    return block;
}

void *memory_resize(void *block, size_t size)
{
    void *resized = realloc(block, MAX(size, 1));
    if (!resized)
        abort_out_of_memory(1, size);
    return resized;
}

void *memory_copy(const void *bytes, size_t size)
{
    void *copy = memory_resize(nullptr, size);
    return size ? memcpy(copy, bytes, size) : copy;
}

void *memory_grow_array(void *items, size_t count, size_t item_size)
{
    bool is_full = (count & (count - 1)) == 0;
    if (items && !is_full)
        return items;
    size_t capacity = MAX(2 * count, 1), size;
    if (ckd_mul(&size, capacity, item_size))
        abort_out_of_memory(capacity, item_size);
    return memory_resize(items, size);
}
