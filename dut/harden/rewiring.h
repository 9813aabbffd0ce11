/* Forget and Rewire hardening (Nazari et al., USENIX Security 2024): the weights that dut/far chose, their file format,
 * and the pass that applies them to a plan. docs/rewiring.md describes the method and the file.
 *
 * A sensitive weight is "rewired": it is stored as `copy_count` copies, and the layer uses their mean, so a bit flip in
 * one copy has 1 / copy_count of its effect. In the paper, each extra copy occupies the storage of another weight of
 * the same neuron whose input is nearly always 0. That weight is "forgotten". Here the copies are a separate tensor,
 * the forgotten weights are zeroed, and each inference writes the mean into the matrix before the product.
 *
 * Independently of that, the "guard" checksums the most sensitive weights after each inference. */
#pragma once

#include "common/base/memory.h"
#include "dut/engine/plan.h"
#include "dut/models/safetensors_writer.h"

/* One linear layer. Indices are flat indices into its weight matrix. */
struct rewired_layer {
    char name[TENSOR_NAME_SIZE]; /* of the operation */
    size_t rewired_count;
    uint32_t *rewired_indices;   /* shape (rewired_count), ascending */
    uint32_t *forgotten_indices; /* shape (rewired_count, copy_count - 1) */
};

/* Identifies a stored weight. An `index` below the size of the layer's matrix is into that matrix; a larger one, minus
 * that size, is into the layer's copies. This is also the layout of a row of a stored ranking. */
struct weight_ref {
    uint32_t layer, index;
};

/* Orders weights by layer and then by index. Returns -1, 0 or 1. */
static inline int rewiring_compare_weight_refs(struct weight_ref a, struct weight_ref b)
{
    return a.layer != b.layer ? COMPARE(a.layer, b.layer) : COMPARE(a.index, b.index);
}

struct weight_ranking {
    struct weight_ref *weights; /* in order of decreasing sensitivity */
    size_t count;
};

/* Owns its description and arrays. A zeroed rewiring does nothing, and may be closed. */
struct rewiring {
    json_t *description;                   /* how it was made; stored verbatim in its file and in bundles */
    const char *model_name, *weights_hash; /* of the model that it is for; borrowed from a parsed description */
    int copy_count;                        /* of each rewired weight, including the original */
    struct rewired_layer *layers;
    size_t layer_count;
    struct weight_ranking plain_ranking, rewired_ranking; /* of the model before and after rewiring */

    /* The user's choices, which the rewiring's file does not store. */
    bool is_applied;      /* false if only the ranking is used */
    size_t guarded_count; /* of top-ranked weights that the guard checks */
};

/* Returns the ranking of the model that runs. */
static inline const struct weight_ranking *rewiring_get_active_ranking(const struct rewiring *rewiring)
{
    return rewiring->is_applied ? &rewiring->rewired_ranking : &rewiring->plain_ranking;
}

/* Storage, in rewiring_file.c. After either of the first two, the caller calls rewiring_close, also on failure. */

/* Reads a file that `beamrig-dut far` wrote. */
[[nodiscard]] bool rewiring_read_file(struct rewiring *rewiring, const char *path, struct error *err);
/* Reads the tensors that `description` lists from an open file, such as a bundle. Keeps a reference to
 * `description`. */
[[nodiscard]] bool rewiring_load_tensors(struct rewiring *rewiring, const struct safetensors *file, json_t *description,
                                         struct error *err);
/* Writes the rewiring after the tensors in `list`, and frees that list. */
[[nodiscard]] bool rewiring_write_file(const struct rewiring *rewiring, struct safetensors_list *list, const char *path,
                                       struct error *err);
void rewiring_close(struct rewiring *rewiring);
/* Hashes the parts that are in use: the rewired, forgotten and guarded weights. Bundles store a hash of this value. */
uint64_t rewiring_compute_hash(const struct rewiring *rewiring);

/* The pass, in rewiring.c. */

/* Adds the copies, the index tensors and the guard to the plan, with the origin TENSOR_HARDENING. Call it before
 * plan_allocate_memory. Fails if the rewiring is for another architecture. */
[[nodiscard]] bool rewiring_add_to_plan(const struct rewiring *rewiring, struct plan *plan, struct error *err);
/* If the tensor `id` is a rewired matrix, zeroes its forgotten weights in `values`. */
void rewiring_zero_forgotten_weights(const struct rewiring *rewiring, const struct plan *plan, tensor_id id,
                                     float *values);
/* Returns the bytes of a tensor that rewiring_add_to_plan added. If that tensor has a `sources[0]`, `matrix` must hold
 * the fp32 values of that source. The plan's memory must be allocated. The caller frees the result. */
[[nodiscard]] void *rewiring_build_tensor(const struct rewiring *rewiring, const struct plan *plan, tensor_id id,
                                          const float *matrix);
/* Returns the linear operation of a layer, or nullptr if the plan has none with that name. */
const struct op *rewiring_find_layer_op(const struct rewiring *rewiring, const struct plan *plan, size_t layer_index);

/* Returns the index in the matrix at which the paper's layout stores one of the layer's copies: a weight's first copy
 * is at the weight's own index, and its other copies are at those of its forgotten weights. */
static inline uint32_t rewiring_get_copy_matrix_index(const struct rewiring *rewiring,
                                                      const struct rewired_layer *layer, size_t copy_index)
{
    const size_t weight = copy_index / rewiring->copy_count;
    const size_t copy = copy_index % rewiring->copy_count;
    if (copy == 0)
        return layer->rewired_indices[weight];
    return layer->forgotten_indices[weight * (rewiring->copy_count - 1) + copy - 1];
}

/* Maps a fault's location in the plain model to the same storage in the rewired one. If element `*index` of tensor
 * `*id` is where the paper's layout stores one of the copies of `op`, changes both to identify that copy. */
void rewiring_redirect_to_copy(const struct rewiring *rewiring, const struct plan *plan, const struct op *op,
                               tensor_id *id, size_t *index);
