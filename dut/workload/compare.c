#include "dut/workload/compare.h"

#include "common/base/memory.h"

#include <math.h>
#include <string.h>

int compare_find_top1(const float *logits, int class_count)
{
    int best_index = 0;
    for (int i = 0; i < class_count; i++) {
        if (isnan(logits[i]))
            return -1;
        if (logits[i] > logits[best_index])
            best_index = i;
    }
    return best_index;
}

static uint32_t get_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Accumulates the wrong values of an output, which is treated as a matrix whose columns are its last axis. */
struct error_statistics {
    int value_count, nan_count, infinity_count;
    int row_count, column_count;                        /* Of those that have a wrong value. */
    int first_row, last_row, first_column, last_column; /* The bounding box of the wrong values. */
    double max_difference;                              /* Among the finite values. */
    bool *is_column_wrong;
    struct wrong_value *listed_values; /* May be nullptr. */
};

/* Adds a row that has at least one wrong value. Rows must be added in ascending order. */
static void add_wrong_row(struct error_statistics *errors, const float *values, const float *golden, int row, int width)
{
    if (errors->row_count == 0)
        errors->first_row = row;
    errors->last_row = row;
    errors->row_count++;
    for (int column = 0; column < width; column++) {
        float value = values[column];
        if (get_bits(value) == get_bits(golden[column]))
            continue;
        if (errors->listed_values && errors->value_count < COMPARE_MAX_LISTED_VALUES)
            errors->listed_values[errors->value_count] = (struct wrong_value){(uint32_t)row * width + column, value};
        errors->first_column = errors->value_count ? MIN(errors->first_column, column) : column;
        errors->last_column = MAX(errors->last_column, column);
        errors->value_count++;
        if (!errors->is_column_wrong[column])
            errors->column_count++;
        errors->is_column_wrong[column] = true;
        if (isnan(value))
            errors->nan_count++;
        else if (isinf(value))
            errors->infinity_count++;
        else
            errors->max_difference = MAX(errors->max_difference, fabs((double)value - golden[column]));
    }
}

/* Returns the `shape` of the SDC details: the spatial pattern of the wrong values. */
static const char *get_error_shape(const struct error_statistics *errors)
{
    if (errors->value_count == 1)
        return "single";
    if (errors->row_count == 1)
        return "row";
    if (errors->column_count == 1)
        return "column";
    /* Rounding hides some small errors, so a block needs to fill only half of its bounding box. */
    double box_height = errors->last_row - errors->first_row + 1.0;
    double box_width = errors->last_column - errors->first_column + 1.0;
    return 2.0 * errors->value_count > box_height * box_width ? "block" : "scattered";
}

/* Appends one input's top-1 classes to the array `inputs`. Returns true if the class has changed. */
static bool append_class_change(json_t *inputs, const float *logits, const float *golden, int class_count,
                                int input_index)
{
    int expected_class = compare_find_top1(golden, class_count);
    int actual_class = compare_find_top1(logits, class_count);
    json_array_append_new(
        inputs, JSON_OBJECT({"input", json_integer(input_index)}, {"class_before", json_integer(expected_class)},
                            {"class_after", actual_class < 0 ? json_null() : json_integer(actual_class)}));
    return actual_class != expected_class;
}

/* Takes ownership of `inputs`, which may be nullptr. */
static json_t *format_details(const struct error_statistics *errors, json_t *inputs, int listed_count)
{
    bool has_finite_value = errors->value_count > errors->nan_count + errors->infinity_count;
    return JSON_OBJECT({"wrong_values", json_integer(errors->value_count)},
                       {"max_difference", has_finite_value ? json_real(errors->max_difference) : json_null()},
                       {"nans", json_integer(errors->nan_count)}, {"infs", json_integer(errors->infinity_count)},
                       {"shape", json_from_text(get_error_shape(errors))}, {"rows", json_integer(errors->row_count)},
                       {"columns", json_integer(errors->column_count)}, {"inputs", inputs},
                       {"listed", errors->listed_values ? json_integer(listed_count) : nullptr});
}

struct output_difference compare_outputs(const struct plan *plan, const void *output, const void *golden,
                                         int first_input_index, struct wrong_value *listed_values)
{
    const struct tensor *tensor = plan_get_output(plan);
    const int width = tensor_get_dim(tensor, -1);
    const size_t row_size = width * dtype_get_size(tensor->type);
    float *row_values = memory_allocate_zeroed(width, 2 * sizeof *row_values);
    float *row_golden = row_values + width;
    struct error_statistics errors = {.is_column_wrong = memory_allocate_zeroed(width, sizeof(bool)),
                                      .listed_values = listed_values};
    /* A whole model's output has one row of logits for each input. Only kernels have output checksums. */
    const bool has_classes = !plan->has_output_checksums;
    json_t *inputs = has_classes ? json_array() : nullptr;
    enum sdc_severity severity = has_classes ? SDC_SEVERITY_TOLERABLE : SDC_SEVERITY_UNKNOWN;

    for (int row = 0; row < tensor_get_row_count(tensor); row++) {
        const char *output_bytes = (const char *)output + row * row_size;
        const char *golden_bytes = (const char *)golden + row * row_size;
        if (memcmp(output_bytes, golden_bytes, row_size) == 0)
            continue;
        dtype_decode_values(row_values, output_bytes, tensor->type, width);
        dtype_decode_values(row_golden, golden_bytes, tensor->type, width);
        add_wrong_row(&errors, row_values, row_golden, row, width);
        if (has_classes && append_class_change(inputs, row_values, row_golden, width, first_input_index + row))
            severity = SDC_SEVERITY_CRITICAL;
    }
    free(row_values);
    free(errors.is_column_wrong);
    int listed_count = listed_values ? MIN(errors.value_count, COMPARE_MAX_LISTED_VALUES) : 0;
    return (struct output_difference){.severity = severity,
                                      .has_nan = errors.nan_count > 0,
                                      .listed_count = listed_count,
                                      .details = format_details(&errors, inputs, listed_count)};
}
