/* Backpropagation over the plan of a plain ViT, on the CPU backend. It computes the gradient of the cross-entropy loss
 * with respect to every weight of every linear layer, which measures how sensitive the model is to that weight.
 * Call the functions from one thread; they use the engine's thread count internally. */
#pragma once

#include "dut/engine/engine.h"

/* One linear operation, whose matrix has the shape (neurons, input_count). */
struct gradient_layer {
    size_t op_index;
    size_t weight_count;
    int input_count; /* of each neuron */

    /* These point into the engine's memory, so writing to them changes the model. */
    float *matrix;
    float *copies; /* of the rewired weights, or nullptr */

    /* Sums over the backward passes since gradient_reset_sums. */
    float *gradient;           /* for each weight */
    double *input_square_sums; /* for each input, over all rows (tokens) */
    double row_count;
};

/* Borrows the engine, which must outlive it, and owns the rest. A zeroed struct, or one that failed to open, may be
 * closed. */
struct gradients {
    struct engine *engine;
    struct gradient_layer *layers; /* in the order of the plan */
    size_t layer_count;
    /* An input's loss is capped at this value, and an input above it contributes no gradient. Initially infinite. */
    double max_input_loss;
    float **pre_activations;    /* for each operation, the input of its activation function; nullptr if it has none */
    char *activation_gradients; /* has the layout of the activations arena */
};

/* The engine must use the CPU backend, and its plan must keep all activations. Fails if the plan has an operation that
 * a plain ViT does not have. */
[[nodiscard]] bool gradient_open(struct gradients *gradients, struct engine *engine, struct error *err);
void gradient_close(struct gradients *gradients);
/* Zeroes each layer's sums. */
void gradient_reset_sums(struct gradients *gradients);

/* Runs the selected batch from `first_op_index` on, reusing the results of earlier operations. Returns the logits,
 * which are in the engine's memory. */
const float *gradient_run_forward(struct gradients *gradients, size_t first_op_index);
/* Returns the summed loss of the first `input_count` inputs of the last forward pass, or infinity if that is NaN. */
double gradient_compute_loss(const struct gradients *gradients, const int *labels, int input_count);
/* Adds the gradient of that loss to each layer's sums. */
void gradient_run_backward(struct gradients *gradients, const int *labels, int input_count);
