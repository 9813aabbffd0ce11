/* Reverse-mode differentiation. Below, "the gradient of x" means dLoss/dx.
 *
 * The forward pass keeps every operation's result. The backward pass starts with the gradient of the logits and visits
 * the operations from last to first. For each, it applies the chain rule to turn the gradient of the operation's output
 * into the gradient of its input, and adds that to what other users of the same input, such as a residual connection,
 * have contributed. A linear operation also yields the gradient of its weights.
 *
 * Every sum has a fixed order, so the results do not depend on the number of threads. */
#include "dut/far/gradient.h"

#include "common/base/memory.h"
#include "dut/engine/cpu/cpu.h"
#include "dut/engine/cpu/gemm.h"
#include "dut/engine/vector.h"

#include <assert.h>
#include <string.h>

/* The rows and the columns of the part of a matrix product that one thread computes at a time. */
static constexpr int TILE_SIZE = 384;

static bool has_backward_pass(const struct plan *plan, const struct op *op)
{
    if (op->kind == OP_ATTENTION) /* without rotary positions, cosine scores or a position bias */
        return !op->weight && !op->scale && !op->bias;
    if (op->kind == OP_LINEAR) {
        const enum activation activation = op->epilogue.activation;
        const bool has_supported_activation =
            activation == ACTIVATION_NONE || activation == ACTIVATION_GELU || activation == ACTIVATION_GELU_TANH;
        /* No gradient is propagated through a convolution, so one is allowed only on the plan's input. */
        const bool is_inner_convolution = op->patches.size && op->input != plan->input;
        return !op->scale && has_supported_activation && !is_inner_convolution;
    }
    return op->kind == OP_LAYER_NORM || op->kind == OP_EMBED || op->kind == OP_POOL;
}

static struct gradient_layer create_layer(const struct engine *engine, size_t op_index)
{
    const struct plan *plan = engine->plan;
    const struct op *op = &plan->ops[op_index];
    const size_t weight_count = plan->tensors[op->weight].element_count;
    const size_t input_count = weight_count / tensor_get_dim(plan_get_result(plan, op_index), -1);
    return (struct gradient_layer){
        .op_index = op_index,
        .weight_count = weight_count,
        .input_count = (int)input_count,
        .matrix = backend_get_address(engine, op->weight),
        .copies = backend_get_address(engine, op->copies),
        .gradient = memory_allocate_zeroed(weight_count, sizeof(float)),
        .input_square_sums = memory_allocate_zeroed(input_count, sizeof(double)),
    };
}

bool gradient_open(struct gradients *gradients, struct engine *engine, struct error *err)
{
    const struct plan *plan = engine->plan;
    assert(engine->backend == &cpu_backend && plan->keeps_activations);
    *gradients = (struct gradients){
        .engine = engine,
        .max_input_loss = INFINITY,
        .pre_activations = memory_allocate_zeroed(plan->op_count, sizeof *gradients->pre_activations),
    };
    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        const struct op *op = &plan->ops[op_index];
        if (!has_backward_pass(plan, op))
            return fail(err,
                        "Forget and Rewire supports only plain ViTs, and operation '%s' of this model has no backward "
                        "pass; choose a ViT or DeiT --model",
                        plan_get_op_name(plan, op_index));
        if (op->epilogue.activation != ACTIVATION_NONE)
            gradients->pre_activations[op_index] =
                memory_resize(nullptr, tensor_get_byte_size(plan_get_result(plan, op_index)));
        if (op->kind == OP_LINEAR)
            *APPEND(gradients->layers, gradients->layer_count) = create_layer(engine, op_index);
    }
    gradients->activation_gradients = memory_resize(nullptr, plan->activations_size);
    return true;
}

void gradient_close(struct gradients *gradients)
{
    if (!gradients->engine)
        return;
    for (size_t i = 0; i < gradients->engine->plan->op_count; i++)
        free(gradients->pre_activations[i]);
    for (size_t i = 0; i < gradients->layer_count; i++) {
        free(gradients->layers[i].gradient);
        free(gradients->layers[i].input_square_sums);
    }
    free(gradients->pre_activations);
    free(gradients->layers);
    free(gradients->activation_gradients);
}

void gradient_reset_sums(struct gradients *gradients)
{
    for (size_t i = 0; i < gradients->layer_count; i++) {
        struct gradient_layer *layer = &gradients->layers[i];
        memset(layer->gradient, 0, layer->weight_count * sizeof *layer->gradient);
        memset(layer->input_square_sums, 0, layer->input_count * sizeof *layer->input_square_sums);
        layer->row_count = 0;
    }
}

/* An operation with an activation function runs in two steps, to save the values that the function receives. */
static bool run_forward_op(struct gradients *gradients, size_t op_index, struct error *err)
{
    struct engine *engine = gradients->engine;
    const struct op *op = &engine->plan->ops[op_index];
    float *pre_activation = gradients->pre_activations[op_index];
    if (!pre_activation)
        return engine_run_op(engine, op, err);
    const struct op body = op_strip_epilogue(op);
    const struct op epilogue = op_extract_epilogue(op);
    return engine_run_op(engine, &body, err) &&
           engine_read_tensor(engine, plan_get_result(engine->plan, op_index), pre_activation, err) &&
           engine_run_op(engine, &epilogue, err);
}

const float *gradient_run_forward(struct gradients *gradients, size_t first_op_index)
{
    const struct plan *plan = gradients->engine->plan;
    struct error err;
    bool ok = true;
    for (size_t op_index = first_op_index; ok && op_index < plan->op_count; op_index++)
        ok = run_forward_op(gradients, op_index, &err);
    assert(ok); /* the CPU backend's operations cannot fail */
    return backend_get_address(gradients->engine, plan->output);
}

/* Returns one input's cross-entropy, -log(softmax(logits)[label]), capped at `max_loss`. Below the cap, and unless
 * `logit_gradient` is nullptr, also writes the gradient of the logits: softmax(logits) - one_hot(label). */
static double compute_cross_entropy(const float *logits, size_t class_count, int label, double max_loss,
                                    float *logit_gradient)
{
    /* Subtracting the largest logit keeps exp from overflowing. */
    double max_logit = -INFINITY;
    for (size_t i = 0; i < class_count; i++)
        max_logit = MAX(max_logit, logits[i]);
    double exp_sum = 0;
    for (size_t i = 0; i < class_count; i++)
        exp_sum += exp(logits[i] - max_logit);
    const double loss = log(exp_sum) + max_logit - logits[label];

    if (logit_gradient && loss <= max_loss)
        for (size_t i = 0; i < class_count; i++)
            logit_gradient[i] = (float)(exp(logits[i] - max_logit) / exp_sum - ((int)i == label));
    return loss > max_loss ? max_loss : loss;
}

/* Sums compute_cross_entropy over the first `input_count` inputs of the last forward pass. */
static double sum_losses(const struct gradients *gradients, const int *labels, int input_count, float *logit_gradients)
{
    const struct plan *plan = gradients->engine->plan;
    assert(input_count <= plan_get_batch_size(plan));
    const size_t class_count = tensor_get_dim(plan_get_output(plan), -1);
    const float *logits = backend_get_address(gradients->engine, plan->output);
    double loss = 0;
    for (int input = 0; input < input_count; input++) {
        const size_t offset = input * class_count;
        loss += compute_cross_entropy(logits + offset, class_count, labels[input], gradients->max_input_loss,
                                      logit_gradients ? logit_gradients + offset : nullptr);
    }
    return isnan(loss) ? INFINITY : loss;
}

double gradient_compute_loss(const struct gradients *gradients, const int *labels, int input_count)
{
    return sum_losses(gradients, labels, input_count, nullptr);
}

static float *get_activation_gradient(const struct gradients *gradients, tensor_id id)
{
    return (float *)(gradients->activation_gradients + gradients->engine->plan->tensors[id].offset);
}

VECTORISED static void add_scaled_vector(float *restrict sum, const float *vector, float scale, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sum[i] += scale * vector[i];
}

/* out (rows, columns) += a (rows, depth) x b (depth, columns). */
struct accumulated_product {
    float *out;
    size_t out_stride;
    struct matrix a;
    bool is_a_transposed; /* `a` is stored as (depth, rows) */
    struct matrix b;
    int rows, columns, depth;
};

/* Runs on the calling thread. */
static void accumulate_product(struct accumulated_product product)
{
    float *transposed_a = nullptr;
    if (product.is_a_transposed) {
        transposed_a = memory_resize(nullptr, sizeof *transposed_a * product.rows * product.depth);
        gemm_transpose(transposed_a, product.depth, product.a, product.depth, product.rows);
        product.a = (struct matrix){transposed_a, product.depth};
    }
    gemm_multiply((struct gemm_problem){
        .out = product.out,
        .out_stride = product.out_stride,
        .addend = {product.out, product.out_stride},
        .a = product.a,
        .b = product.b,
        .b_layout = GEMM_PLAIN,
        .rows = product.rows,
        .columns = product.columns,
        .depth = product.depth,
    });
    free(transposed_a);
}

/* Divides the output into tiles, each of which one thread computes. */
static void accumulate_product_in_parallel(struct accumulated_product product, int thread_count)
{
#pragma omp parallel for collapse(2) schedule(dynamic) num_threads(thread_count)
    for (int top = 0; top < product.rows; top += TILE_SIZE) {
        for (int left = 0; left < product.columns; left += TILE_SIZE) {
            struct accumulated_product tile = product;
            tile.out += (size_t)top * product.out_stride + left;
            tile.a = product.is_a_transposed ? matrix_get_view(product.a, 0, top) : matrix_get_view(product.a, top, 0);
            tile.b = matrix_get_view(product.b, 0, left);
            tile.rows = MIN(TILE_SIZE, product.rows - top);
            tile.columns = MIN(TILE_SIZE, product.columns - left);
            accumulate_product(tile);
        }
    }
}

/* Adds `row_count` rows of the layer's input to the statistics from which nearly dead inputs are identified. */
static void accumulate_input_squares(struct gradient_layer *layer, const float *input, int row_count)
{
    const size_t input_count = layer->input_count;
    for (int row = 0; row < row_count; row++, input += input_count)
        for (size_t i = 0; i < input_count; i++)
            layer->input_square_sums[i] += (double)input[i] * input[i];
    layer->row_count += row_count;
}

/* For Y = X W', with a row of X for each token: the gradient of W is dY' X, and that of X is dY W. */
static void backpropagate_linear(struct gradients *gradients, const struct bound_op *bound,
                                 struct gradient_layer *layer, int input_count)
{
    const struct op *op = bound->op;
    const int row_count =
        tensor_get_row_count(bound->output_tensor) / tensor_get_dim(bound->output_tensor, 0) * input_count;
    const int neuron_count = tensor_get_dim(bound->output_tensor, -1);
    const size_t depth = layer->input_count;
    const int thread_count = gradients->engine->thread_count;
    const struct matrix output_gradient = {get_activation_gradient(gradients, op->output), neuron_count};

    /* For the patch embedding, X has a row for each patch of the image. */
    float *patches = nullptr;
    if (op->patches.size) {
        patches = memory_resize(nullptr, row_count * depth * sizeof *patches);
        for (int row = 0; row < row_count; row++)
            cpu_gather_patch(patches + row * depth, bound->input, &op->patches, row);
    }
    const float *input = patches ? patches : bound->input;
    accumulate_input_squares(layer, input, row_count);

    const struct accumulated_product weight_gradient = {.out = layer->gradient,
                                                        .out_stride = depth,
                                                        .a = output_gradient,
                                                        .is_a_transposed = true,
                                                        .b = {input, depth},
                                                        .rows = neuron_count,
                                                        .columns = layer->input_count,
                                                        .depth = row_count};
    accumulate_product_in_parallel(weight_gradient, thread_count);
    if (!patches) { /* the image needs no gradient */
        const struct accumulated_product input_gradient = {.out = get_activation_gradient(gradients, op->input),
                                                           .out_stride = depth,
                                                           .a = output_gradient,
                                                           .b = {layer->matrix, depth},
                                                           .rows = row_count,
                                                           .columns = layer->input_count,
                                                           .depth = neuron_count};
        accumulate_product_in_parallel(input_gradient, thread_count);
    }
    free(patches);
}

/* GELU(x) = x * cdf(x), where cdf is the standard normal distribution function, so its derivative is
 * cdf(x) + x * pdf(x). Multiplies `gradient` by that. */
VECTORISED static void backpropagate_gelu(float *restrict gradient, const float *pre_activation, int count)
{
    constexpr float inverse_sqrt_two_pi = 0.39894228F;
    for (int i = 0; i < count; i++) {
        const float x = pre_activation[i];
        gradient[i] *= vector_normal_cdf(x) + x * inverse_sqrt_two_pi * vector_exp(-0.5F * x * x);
    }
}

/* The same for the tanh approximation, in which cdf(x) = sigmoid(slope * (x + cubic * x^3)). */
VECTORISED static void backpropagate_gelu_tanh(float *restrict gradient, const float *pre_activation, int count)
{
    constexpr float slope = 1.59576912F; /* 2 * sqrt(2 / pi) */
    constexpr float cubic = 0.044715F;
    for (int i = 0; i < count; i++) {
        const float x = pre_activation[i];
        const float cdf = vector_sigmoid(slope * x * (1 + cubic * x * x));
        gradient[i] *= cdf + x * cdf * (1 - cdf) * slope * (1 + 3 * cubic * x * x);
    }
}

/* One row of y = (x - mean) * inverse_deviation * scale + bias. Each x also affects the row's mean and variance, which
 * gives the two correction terms. */
VECTORISED static void backpropagate_layer_norm_row(float *restrict input_gradient, const float *output_gradient,
                                                    const float *input, const float *scale, int width, float epsilon)
{
    float input_sum, square_sum;
    VECTOR_REDUCE(input_sum, 0, vector_add, i, width, input[i]);
    const float mean = input_sum / (float)width;
    VECTOR_REDUCE(square_sum, 0, vector_add, i, width, (input[i] - mean) * (input[i] - mean));
    const float inverse_deviation = 1 / sqrtf(square_sum / (float)width + epsilon);

    float mean_term, covariance_sum;
    VECTOR_REDUCE(mean_term, 0, vector_add, i, width, output_gradient[i] * scale[i]);
    VECTOR_REDUCE(covariance_sum, 0, vector_add, i, width, output_gradient[i] * scale[i] * (input[i] - mean));
    for (int i = 0; i < width; i++) {
        const float variance_term = (input[i] - mean) * inverse_deviation * inverse_deviation * covariance_sum;
        input_gradient[i] +=
            inverse_deviation * (output_gradient[i] * scale[i] - (mean_term + variance_term) / (float)width);
    }
}

/* One row of p = softmax(scale * s), in place. On entry `values` holds s and `gradient` holds dp. On return they hold p
 * and ds = scale * p * (dp - sum(p * dp)). */
VECTORISED static void backpropagate_softmax_row(float *restrict gradient, float *restrict values, int count,
                                                 float scale)
{
    float exp_sum, expected_gradient;
    for (int i = 0; i < count; i++)
        values[i] *= scale;
    cpu_exponentiate_rows(values, count, 1, count, &exp_sum);
    for (int i = 0; i < count; i++)
        values[i] /= exp_sum;
    VECTOR_REDUCE(expected_gradient, 0, vector_add, i, count, values[i] * gradient[i]);
    for (int i = 0; i < count; i++)
        gradient[i] = scale * values[i] * (gradient[i] - expected_gradient);
}

/* One head of O = P V, where P = softmax(S / sqrt(head_size)) and S = Q K'. The forward pass does not keep P, so it is
 * recomputed. Then dP = dO V', the softmax gives dS, and dQ = dS K, dK = dS' Q and dV = P' dO.
 *
 * `qkv` and `qkv_gradient` point to the head's first column in arrays of shape (token_count, 3 * width), and
 * `output_gradient` likewise in one of shape (token_count, width). */
static void backpropagate_attention_head(float *qkv_gradient, const float *output_gradient, const float *qkv,
                                         int token_count, int width, int head_size)
{
    const size_t qkv_stride = 3 * (size_t)width;
    const size_t score_count = (size_t)token_count * token_count;
    const struct matrix q = {qkv, qkv_stride};
    const struct matrix k = {qkv + width, qkv_stride};
    const struct matrix v = {qkv + 2 * (size_t)width, qkv_stride};
    const struct matrix d_output = {output_gradient, width};
    float *probabilities = memory_resize(nullptr, 2 * score_count * sizeof *probabilities);
    float *score_gradient = probabilities + score_count;

    struct gemm_problem token_pairs = {.out_stride = token_count,
                                       .b_layout = GEMM_TRANSPOSED,
                                       .rows = token_count,
                                       .columns = token_count,
                                       .depth = head_size};
    token_pairs.out = probabilities; /* S */
    token_pairs.a = q;
    token_pairs.b = k;
    gemm_multiply(token_pairs);
    token_pairs.out = score_gradient; /* dP */
    token_pairs.a = d_output;
    token_pairs.b = v;
    gemm_multiply(token_pairs);
    const float scale = 1 / sqrtf((float)head_size);
    for (size_t row_start = 0; row_start < score_count; row_start += token_count)
        backpropagate_softmax_row(score_gradient + row_start, probabilities + row_start, token_count, scale);

    const struct matrix d_scores = {score_gradient, token_count};
    const struct accumulated_product parts[] = {
        {.a = d_scores, .b = k},                                                     /* dQ */
        {.a = d_scores, .is_a_transposed = true, .b = q},                            /* dK */
        {.a = {probabilities, token_count}, .is_a_transposed = true, .b = d_output}, /* dV */
    };
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        struct accumulated_product product = parts[i];
        product.out = qkv_gradient + i * width;
        product.out_stride = qkv_stride;
        product.rows = product.depth = token_count;
        product.columns = head_size;
        accumulate_product(product);
    }
    free(probabilities);
}

/* The epilogue is activation(result) + residual. For one input of the batch, this passes the output's gradient on to
 * the residual, and then turns it, in place, into the gradient of the result before the activation function. */
static void backpropagate_epilogue(const struct gradients *gradients, size_t op_index, size_t input_index)
{
    const struct plan *plan = gradients->engine->plan;
    const struct op *op = &plan->ops[op_index];
    const struct tensor *output = plan_get_result(plan, op_index);
    const size_t count = output->element_count / tensor_get_dim(output, 0);
    const size_t offset = input_index * count;
    float *gradient = get_activation_gradient(gradients, op->output) + offset;
    if (op->epilogue.residual)
        add_scaled_vector(get_activation_gradient(gradients, op->epilogue.residual) + offset, gradient, 1, count);
    if (op->epilogue.activation == ACTIVATION_GELU_TANH)
        backpropagate_gelu_tanh(gradient, gradients->pre_activations[op_index] + offset, (int)count);
    else if (op->epilogue.activation == ACTIVATION_GELU)
        backpropagate_gelu(gradient, gradients->pre_activations[op_index] + offset, (int)count);
}

/* Backpropagates one input of the batch through an operation other than OP_LINEAR, after its epilogue. */
static void backpropagate_body(const struct gradients *gradients, const struct bound_op *bound, size_t input_index)
{
    const struct op *op = bound->op;
    const int width = tensor_get_dim(bound->output_tensor, -1);
    const int batch_size = tensor_get_dim(bound->output_tensor, 0);
    const size_t output_count = bound->output_tensor->element_count / batch_size;
    const size_t input_offset = input_index * (bound->input_tensor->element_count / batch_size);
    const float *output_gradient = get_activation_gradient(gradients, op->output) + input_index * output_count;
    const float *input = (const float *)bound->input + input_offset;
    float *input_gradient = get_activation_gradient(gradients, op->input) + input_offset;

    if (op->kind == OP_LAYER_NORM) {
        for (size_t row_start = 0; row_start < output_count; row_start += width)
            backpropagate_layer_norm_row(input_gradient + row_start, output_gradient + row_start, input + row_start,
                                         bound->scale, width, op->epsilon);
    } else if (op->kind == OP_ATTENTION) {
        const int token_count = (int)(output_count / width);
        const int head_size = width / op->head_count;
        for (int column = 0; column < width; column += head_size)
            backpropagate_attention_head(input_gradient + column, output_gradient + column, input + column, token_count,
                                         width, head_size);
    } else if (op->kind == OP_POOL) {
        /* Each token of a mean gets an equal part of its gradient. */
        for (int token = op->first_token; token < op->first_token + op->token_count; token++)
            add_scaled_vector(input_gradient + (size_t)token * width, output_gradient, 1 / (float)op->token_count,
                              width);
    } else {
        /* The embedding's first output token is the class token, which does not come from its input. */
        assert(op->kind == OP_EMBED);
        add_scaled_vector(input_gradient, output_gradient + width, 1, output_count - width);
    }
}

void gradient_run_backward(struct gradients *gradients, const int *labels, int input_count)
{
    const struct plan *plan = gradients->engine->plan;
    memset(gradients->activation_gradients, 0, plan->activations_size);
    sum_losses(gradients, labels, input_count, get_activation_gradient(gradients, plan->output));

    size_t layer_index = gradients->layer_count;
    for (size_t op_index = plan->op_count; op_index-- > 0;) {
        const struct bound_op bound = backend_bind_op(gradients->engine, &plan->ops[op_index]);
        const bool is_linear = bound.op->kind == OP_LINEAR;
#pragma omp parallel for num_threads(gradients->engine->thread_count)
        for (int input_index = 0; input_index < input_count; input_index++) {
            backpropagate_epilogue(gradients, op_index, input_index);
            if (!is_linear)
                backpropagate_body(gradients, &bound, input_index);
        }
        /* A weight's gradient sums over all inputs, so the batch is one product. */
        if (is_linear)
            backpropagate_linear(gradients, &bound, &gradients->layers[--layer_index], input_count);
    }
}
