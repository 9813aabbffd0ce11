/* The number and the order of the random draws define what a seed means. Changing either changes published results. */
#include "dut/inject/fault_sampler.h"

#include "common/base/memory.h"
#include "common/base/random.h"

#include <assert.h>
#include <string.h>

static constexpr double MIN_LARGE_MAGNITUDE = 1e3;

static bool has_candidate(const struct fault_candidate_list *list, tensor_id id)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].tensor == id)
            return true;
    return false;
}

static size_t get_element_count(const struct fault_candidate_list *list)
{
    return list->count ? list->items[list->count - 1].end_position : 0;
}

/* Does nothing if `id` is 0, which is an absent operand. */
static void add_candidate(struct fault_sampler *sampler, enum fault_target target, size_t op_index, tensor_id id)
{
    if (!id)
        return;
    const struct tensor *tensor = &sampler->plan->tensors[id];
    if (tensor->origin == TENSOR_CONCATENATED) {
        /* Report a fault under the checkpoint's tensor, not under the view that joins several. */
        for (int i = 0; i < TENSOR_MAX_SOURCES && tensor->sources[i]; i++)
            add_candidate(sampler, target, op_index, tensor->sources[i]);
        return;
    }
    struct fault_candidate_list *list = &sampler->candidates[target];
    /* A weight that several operations share counts once, for the first of them. */
    if (target == FAULT_IN_WEIGHTS && has_candidate(list, id))
        return;
    const size_t end_position = get_element_count(list) + tensor->element_count;
    *APPEND(list->items, list->count) =
        (struct fault_candidate){.op_index = op_index, .tensor = id, .end_position = end_position};
}

static bool is_op_admitted(const struct plan *plan, size_t op_index, const struct fault_filter *filter)
{
    const int block_index = plan->ops[op_index].block_index;
    return block_index >= filter->first_block && block_index <= filter->last_block &&
           (!filter->module || strstr(plan_get_op_module(plan, op_index), filter->module));
}

bool fault_sampler_open(struct fault_sampler *sampler, const struct plan *plan, const struct fault_filter *filter,
                        struct error *err)
{
    *sampler = (struct fault_sampler){.plan = plan, .filter = filter};
    const int bit_count = 8 * (int)dtype_get_size(precision_get_dtype(plan->precision));
    if (filter->last_bit >= bit_count)
        return fail(err, "--bit must be from 0 to %d with --precision %s, not %d", bit_count - 1,
                    precision_names[plan->precision], filter->last_bit);

    for (size_t op_index = 0; op_index < plan->op_count; op_index++) {
        if (!is_op_admitted(plan, op_index, filter))
            continue;
        const struct op *op = &plan->ops[op_index];
        add_candidate(sampler, FAULT_IN_ACTIVATIONS, op_index, op->output);
        add_candidate(sampler, FAULT_IN_MEMORY, op_index, op->output);
        add_candidate(sampler, FAULT_IN_WEIGHTS, op_index, op->weight);
        add_candidate(sampler, FAULT_IN_WEIGHTS, op_index, op->scale);
        add_candidate(sampler, FAULT_IN_WEIGHTS, op_index, op->bias);
    }
    for (int target = 0; target < FAULT_TARGET_COUNT; target++)
        if (filter->targets[target] && sampler->candidates[target].count == 0)
            return fail(err,
                        "no %s match --layer and --module; run without those options and with `--by layer,module` to "
                        "list the valid values",
                        target == FAULT_IN_WEIGHTS ? "weights" : "activations");
    return true;
}

void fault_sampler_close(struct fault_sampler *sampler)
{
    for (int target = 0; target < FAULT_TARGET_COUNT; target++)
        free(sampler->candidates[target].items);
}

/* Treats `*counter` as a mixed-radix number, whose lowest digit selects among the enabled choices. Returns the index of
 * that choice, and removes the digit from `*counter`. */
static int select_round_robin(const bool *is_enabled, int choice_count, size_t *counter)
{
    int enabled_choices[MAX(FAULT_KIND_COUNT, FAULT_TARGET_COUNT)];
    size_t enabled_count = 0;
    for (int choice = 0; choice < choice_count; choice++)
        if (is_enabled[choice])
            enabled_choices[enabled_count++] = choice;
    assert(enabled_count > 0);
    const int selected = enabled_choices[*counter % enabled_count];
    *counter /= enabled_count;
    return selected;
}

/* Returns a uniform integer from `min` to `max`, inclusive. */
static int sample_integer(uint64_t *random_state, int min, int max)
{
    return min + (int)(random_next_uniform(random_state) * (max - min + 1));
}

/* Sets the fault's operation, tensor and index to a uniformly chosen element among the candidates of its target. */
static void sample_location(const struct fault_sampler *sampler, struct fault *fault, uint64_t *random_state)
{
    const struct fault_candidate_list *list = &sampler->candidates[fault->target];
    const size_t position = (size_t)(random_next_uniform(random_state) * (double)get_element_count(list));
    const struct fault_candidate *candidate = list->items;
    while (candidate->end_position <= position)
        candidate++;
    const size_t start_position = candidate->end_position - sampler->plan->tensors[candidate->tensor].element_count;
    fault->op_index = candidate->op_index;
    fault->tensor = candidate->tensor;
    fault->index = position - start_position;
}

/* A row is the weights of one neuron in a weight matrix, and otherwise one vector along the last axis, such as a
 * token. */
static size_t get_row_length(const struct tensor *tensor)
{
    if (tensor->origin != TENSOR_ACTIVATION && tensor->role == WEIGHT_MATRIX)
        return tensor->element_count / tensor_get_dim(tensor, 0);
    return tensor_get_dim(tensor, -1);
}

/* Sets the fault's `count`, and its `bit_mask` or `value`, according to its kind. */
static void sample_effect(struct fault *fault, const struct tensor *tensor, const struct fault_filter *filter,
                          uint64_t *random_state)
{
    const int bit_count = 8 * (int)dtype_get_size(tensor->type);
    const int bit = filter->first_bit == FAULT_FILTER_ANY_BIT
                        ? sample_integer(random_state, 0, bit_count - 1)
                        : sample_integer(random_state, filter->first_bit, filter->last_bit);
    fault->count = 1;
    switch (fault->kind) {
    case FAULT_BIT:
        fault->bit_mask = 1U << bit;
        break;
    case FAULT_BITS: {
        /* `bit` is the highest flipped bit, unless there are too few bits below it. */
        const int flip_count = sample_integer(random_state, 2, 4);
        const int lowest_bit = MAX(bit + 1 - flip_count, 0);
        fault->bit_mask = ((1U << flip_count) - 1) << lowest_bit;
        break;
    }
    case FAULT_ROW:
        fault->count = get_row_length(tensor);
        fault->index -= fault->index % fault->count;
        fault->bit_mask = 1U << bit;
        break;
    case FAULT_NAN:
        fault->value = NAN;
        break;
    case FAULT_LARGE: {
        /* The magnitude is log-uniform up to the dtype's maximum. The parity of `bit` serves as a random sign. */
        const double max_ratio = dtype_get_max_value(tensor->type) / MIN_LARGE_MAGNITUDE;
        const double magnitude = MIN_LARGE_MAGNITUDE * pow(max_ratio, random_next_uniform(random_state));
        fault->value = (float)(bit % 2 ? magnitude : -magnitude);
        break;
    }
    }
}

struct fault fault_sampler_generate_fault(const struct fault_sampler *sampler, uint64_t seed, size_t fault_index,
                                          int input_count, int *input_index)
{
    assert(input_count > 0);
    /* Each fault has its own random stream, whose state is a hash of the seed and the index. */
    uint64_t hash_input = random_next(&seed) + fault_index;
    uint64_t random_state = random_next(&hash_input);

    struct fault fault = {};
    size_t counter = fault_index;
    fault.kind = select_round_robin(sampler->filter->kinds, FAULT_KIND_COUNT, &counter);
    fault.target = select_round_robin(sampler->filter->targets, FAULT_TARGET_COUNT, &counter);
    *input_index = sample_integer(&random_state, 0, input_count - 1);
    sample_location(sampler, &fault, &random_state);
    sample_effect(&fault, &sampler->plan->tensors[fault.tensor], sampler->filter, &random_state);
    return fault;
}
