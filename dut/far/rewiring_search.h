/* Chooses which weights to rewire and which to forget: Algorithm 1 of the Forget and Rewire paper. rewiring_search.c
 * describes the steps, and dut/harden/rewiring.h the result. Not thread-safe. */
#pragma once

#include "dut/far/evaluator.h"

/* How a weight's sensitivity is scored. */
enum sensitivity_metric : uint8_t {
    SENSITIVITY_GRADIENT, /* |gradient|, as in the paper */
    SENSITIVITY_EFFECT,   /* |gradient * weight|, because a bit flip changes a float in proportion to its magnitude */
};

/* The spellings in --rank and in the file, indexed by the enum. The list ends with nullptr. */
extern const char *const sensitivity_metric_names[];

struct rewiring_search_options {
    enum sensitivity_metric metric;
    const char *layer_patterns; /* comma-separated, as for fnmatch; nullptr selects all linear layers */
    double rewired_fraction;    /* of the selected layers' weights */
    double dead_fraction;       /* of each layer's inputs that count as nearly dead */
    double max_accuracy_loss;   /* as a difference of two fractions */
    int64_t copy_count;         /* of each rewired weight, including the original */
    int64_t round_count;
};

/* Why a search rewired fewer weights than requested. */
enum search_stop_reason : uint8_t {
    SEARCH_STOP_NONE,
    SEARCH_STOP_ACCURACY_BUDGET,
    SEARCH_STOP_NO_DEAD_INPUTS,
};

enum weight_state : uint8_t {
    WEIGHT_STATE_AVAILABLE,
    WEIGHT_STATE_REWIRED,
    WEIGHT_STATE_FORGOTTEN,
    WEIGHT_STATE_INELIGIBLE, /* its neuron has too few weights left that may be forgotten */
};

/* One rewired weight and the `copy_count` - 1 weights that were forgotten for it, with what is needed to undo that. */
struct search_step {
    struct weight_ref weight;
    uint32_t forgotten_indices[OP_MAX_COPIES - 1];
    float forgotten_values[OP_MAX_COPIES - 1];
};

/* The search's state for the evaluator's layer with the same index. */
struct search_layer {
    bool is_selected;
    enum weight_state *weight_states;
    float *input_rms;        /* the root mean square of each input in the plain model */
    uint32_t *inputs_by_rms; /* ascending; the first `dead_input_count` are the nearly dead inputs */
    int dead_input_count;
};

/* Borrows the evaluator and the options, and owns the rest. A zeroed search, or one that failed to open, may be
 * closed. */
struct rewiring_search {
    struct evaluator *evaluator;
    const struct rewiring_search_options *options;
    struct search_layer *layers;
    size_t selected_weight_count; /* in the selected layers */
    int *sample_indices;          /* of the inputs that gave the current gradients */
    struct search_step *steps;
    size_t step_count;
    int restriction_level; /* each level divides by 4 the number of weights that one neuron may forget */

    /* The results. */
    double plain_accuracy, rewired_accuracy;
    int accepted_round_count;
    enum search_stop_reason stop_reason;
    struct rewiring rewiring;
    float *plain_ranking_gradients; /* of the weights in the rewiring's `plain_ranking` */
};

/* Measures the plain model's accuracy, gradients and nearly dead inputs, and ranks its weights. The evaluator must be a
 * newly opened one of the plain model. */
[[nodiscard]] bool rewiring_search_open(struct rewiring_search *search, struct evaluator *evaluator,
                                        const struct rewiring_search_options *options, struct error *err);
/* Runs the rounds of the search and fills in the results, apart from the rewiring's description. Each round rewires
 * more sensitive weights (replaces them with several copies), and forgets (sets to zero) as many unimportant ones as
 * there are new copies. The forgotten weights remain zero in the evaluator's model. */
[[nodiscard]] bool rewiring_search_run(struct rewiring_search *search, struct error *err);
void rewiring_search_close(struct rewiring_search *search);

/* Returns the fraction of the selected layers' weights that are rewired. */
static inline double rewiring_search_get_rewired_fraction(const struct rewiring_search *search)
{
    return (double)search->step_count / (double)search->selected_weight_count;
}

/* Output, in rewiring_search_file.c. */

/* Writes the current gradients, which are the plain model's until rewiring_search_run, as safetensors. */
[[nodiscard]] bool rewiring_search_save_gradients(const struct rewiring_search *search, const char *path,
                                                  struct error *err);
/* Sets the rewiring's description, and writes the rewiring's file. Call it once, after rewiring_search_run. */
[[nodiscard]] bool rewiring_search_save_result(struct rewiring_search *search, const char *path, struct error *err);
