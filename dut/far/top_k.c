#include "dut/far/top_k.h"

#include "common/base/memory.h"

struct top_k top_k_create(size_t k)
{
    return (struct top_k){.items = memory_allocate_zeroed(2 * k + 1, sizeof(struct scored_weight)), .k = k};
}

static int compare_by_decreasing_score(const void *a, const void *b)
{
    const struct scored_weight *left = a, *right = b;
    if (left->score != right->score)
        return COMPARE(right->score, left->score);
    return rewiring_compare_weight_refs(left->weight, right->weight);
}

void top_k_sort_and_trim(struct top_k *top)
{
    qsort(top->items, top->count, sizeof *top->items, compare_by_decreasing_score);
    if (top->count > top->k) {
        top->threshold = top->items[top->k].score;
        top->count = top->k;
    }
}
