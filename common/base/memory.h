/* Allocation and array helpers. The allocators abort when memory is exhausted, so they never return nullptr, even for
 * a size of 0. The caller releases their results with free. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <sys/param.h> /* MIN, MAX, howmany, roundup */

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

/* Evaluates to -1, 0 or 1, for qsort. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Like calloc. */
[[nodiscard, gnu::returns_nonnull, gnu::malloc]] void *memory_allocate_zeroed(size_t count, size_t item_size);
/* Like realloc. */
[[nodiscard, gnu::returns_nonnull]] void *memory_resize(void *block, size_t size);
/* Returns a new block with a copy of `bytes`. */
[[nodiscard, gnu::returns_nonnull, gnu::malloc]] void *memory_copy(const void *bytes, size_t size);

/* Returns the array with capacity for one more item than `count`. The capacity doubles whenever `count` is a power of
 * two, so it need not be stored. `items` must be nullptr or come from this function. */
[[nodiscard, gnu::returns_nonnull]] void *memory_grow_array(void *items, size_t count, size_t item_size);

/* Allocates one zeroed object. */
#define NEW(type) ((type *)memory_allocate_zeroed(1, sizeof(type)))
/* Appends one uninitialized item to a heap array, increments `count`, and evaluates to the item's address. */
#define APPEND(items, count) ((items) = memory_grow_array((items), (count), sizeof *(items)), &(items)[(count)++])
