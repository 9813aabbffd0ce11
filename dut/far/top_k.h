/* Selects the k highest-scoring weights from a stream of millions, with memory proportional to k.
 *
 * Candidates go into a buffer of 2k + 1 items. When it is full, it is sorted and cut to k, and the best discarded score
 * becomes a threshold that rejects most later candidates in one comparison. */
#pragma once

#include "dut/harden/rewiring.h"

struct scored_weight {
    float score;
    struct weight_ref weight;
};

/* The owner frees `items`. */
struct top_k {
    struct scored_weight *items;
    size_t count, k;
    float threshold; /* a candidate must score above it */
};

[[nodiscard]] struct top_k top_k_create(size_t k);
/* Sorts the items by decreasing score, breaking ties by layer and index, and keeps at most k. Call it after the last
 * insertion. */
void top_k_sort_and_trim(struct top_k *top);

/* Ignores a score that is NaN or not above 0. */
static inline void top_k_insert(struct top_k *top, float score, size_t layer_index, size_t weight_index)
{
    if (!(score > top->threshold))
        return;
    top->items[top->count++] = (struct scored_weight){
        .score = score, .weight = {.layer = (uint32_t)layer_index, .index = (uint32_t)weight_index}};
    if (top->count > 2 * top->k)
        top_k_sort_and_trim(top);
}
