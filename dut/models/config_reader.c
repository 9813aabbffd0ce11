#include "dut/models/config_reader.h"

#include <stdlib.h>
#include <string.h>

static constexpr double MAX_NUMBER = 1e9;

bool config_reader_require(struct config_reader *reader, bool condition, const char *format, ...)
{
    if (!condition && !reader->has_failed) {
        va_list args;
        va_start(args, format);
        vsnprintf(reader->err->message, sizeof reader->err->message, format, args);
        va_end(args);
        reader->has_failed = true;
    }
    return !reader->has_failed;
}

struct config_reader config_reader_open(const json_t *object, struct error *err)
{
    struct config_reader reader = {.unread_options = json_object(), .err = err};
    json_object_update(reader.unread_options, (json_t *)object);
    return reader;
}

/* Removes the key from the unread options. Returns its value as a new reference, or nullptr if it is absent. */
static json_t *consume_option(struct config_reader *reader, const char *key)
{
    json_t *value = json_incref(json_object_get(reader->unread_options, key));
    json_object_del(reader->unread_options, key);
    return value;
}

/* Returns `value` as JSON text for an error message, truncated if it is long. */
static struct text_line format_value(const json_t *value)
{
    struct text_line line;
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    snprintf(line.text, sizeof line.text, "%.80s", text ? text : "");
    free(text);
    return line;
}

/* Does nothing if `value` is nullptr. `key` is only for the error message. */
static void parse_integer(struct config_reader *reader, const json_t *value, const char *key, int *integer, int min,
                          int max)
{
    if (!value)
        return;
    const bool is_valid =
        json_is_integer(value) && json_integer_value(value) >= min && json_integer_value(value) <= max;
    if (config_reader_require(reader, is_valid, "%s must be an integer from %d to %d, not %s", key, min, max,
                              format_value(value).text))
        *integer = (int)json_integer_value(value);
}

void config_reader_read_size(struct config_reader *reader, const char *key, int *size, int max)
{
    json_auto_t *value = consume_option(reader, key);
    parse_integer(reader, value, key, size, 1, max);
}

static void parse_size_pair(struct config_reader *reader, const json_t *value, const char *key, int *height, int *width,
                            int max)
{
    const size_t length = json_array_size(value);
    parse_integer(reader, length >= 2 ? json_array_get(value, length - 2) : value, key, height, 1, max);
    parse_integer(reader, length >= 2 ? json_array_get(value, length - 1) : value, key, width, 1, max);
}

void config_reader_read_size_pair(struct config_reader *reader, const char *key, int *height, int *width, int max)
{
    json_auto_t *value = consume_option(reader, key);
    parse_size_pair(reader, value, key, height, width, max);
}

int config_reader_read_stage_list(struct config_reader *reader, const char *key, int values[CONFIG_MAX_STAGES], int min,
                                  int max)
{
    json_auto_t *list = consume_option(reader, key);
    if (!list)
        return CONFIG_MAX_STAGES;
    const size_t length = json_array_size(list);
    if (!config_reader_require(reader, length >= 1 && length <= CONFIG_MAX_STAGES,
                               "%s must be a list of 1 to %d integers, not %s", key, CONFIG_MAX_STAGES,
                               format_value(list).text))
        return CONFIG_MAX_STAGES;
    for (size_t stage = 0; stage < length; stage++)
        parse_integer(reader, json_array_get(list, stage), key, &values[stage], min, max);
    return (int)length;
}

void config_reader_read_positive_number(struct config_reader *reader, const char *key, double *number)
{
    json_auto_t *value = consume_option(reader, key);
    const bool is_valid = json_number_value(value) > 0 && json_number_value(value) < MAX_NUMBER;
    if (value && config_reader_require(reader, is_valid, "%s must be a number above 0 and below %g, not %s", key,
                                       MAX_NUMBER, format_value(value).text))
        *number = json_number_value(value);
}

void config_reader_read_bool(struct config_reader *reader, const char *key, bool *value)
{
    json_auto_t *option = consume_option(reader, key);
    if (option && config_reader_require(reader, json_is_boolean(option), "%s must be true or false, not %s", key,
                                        format_value(option).text))
        *value = json_is_true(option);
}

int config_reader_read_choice(struct config_reader *reader, const char *key, const char *const *choices,
                              int default_index)
{
    json_auto_t *value = consume_option(reader, key);
    if (!value)
        return default_index;
    const char *name = json_is_string(value) ? json_string_value(value) : "";
    const int index = text_find_choice(name, choices);
    const bool ok = config_reader_require(reader, index >= 0, "%s '%s' is not supported; expected %s", key, name,
                                          text_join_choices(choices).text);
    return ok ? index : default_index;
}

int config_reader_compute_mlp_width(struct config_reader *reader, int width, double mlp_ratio)
{
    const double mlp_width = width * mlp_ratio;
    const bool ok = config_reader_require(reader, mlp_width >= 1 && mlp_width <= CONFIG_MAX_HIDDEN_WIDTH,
                                          "mlp_ratio %g gives an MLP width of %g; the width must be from 1 to %d",
                                          mlp_ratio, mlp_width, CONFIG_MAX_HIDDEN_WIDTH);
    return ok ? (int)mlp_width : 1;
}

/* timm stores some options at the top level of the config. A value in `model_args` takes precedence. */
static void inherit_top_level_option(struct config_reader *reader, const json_t *config, const char *key)
{
    json_t *value = json_object_get(config, key);
    if (value && !json_is_null(value) && !json_object_get(reader->unread_options, key))
        json_object_set(reader->unread_options, key, value);
}

struct config_reader config_reader_open_timm(const json_t *config, int default_side_px, struct classifier_shape *shape,
                                             struct error *err)
{
    struct config_reader reader = config_reader_open(json_object_get(config, "model_args"), err);
    inherit_top_level_option(&reader, config, "num_classes");
    inherit_top_level_option(&reader, config, "global_pool");
    *shape = (struct classifier_shape){
        .channel_count = 3, .height = default_side_px, .width = default_side_px, .class_count = 1000};

    const json_t *class_count = json_object_get(reader.unread_options, "num_classes");
    config_reader_require(&reader, !json_is_integer(class_count) || json_integer_value(class_count) != 0,
                          "num_classes is 0, so the model is not a classifier; choose a checkpoint that has a "
                          "classification head");
    config_reader_read_size(&reader, "num_classes", &shape->class_count, CONFIG_MAX_CLASSES);

    /* `input_size` is [channels, height, width]. `in_chans` and `img_size` override it. */
    const json_t *pretrained = json_object_get(config, "pretrained_cfg");
    const json_t *input_size = json_object_get(pretrained ? pretrained : config, "input_size");
    if (json_array_size(input_size) == 3)
        parse_integer(&reader, json_array_get(input_size, 0), "input_size", &shape->channel_count, 1,
                      CONFIG_MAX_IMAGE_CHANNELS);
    config_reader_read_size(&reader, "in_chans", &shape->channel_count, CONFIG_MAX_IMAGE_CHANNELS);
    parse_size_pair(&reader, input_size, "input_size", &shape->height, &shape->width, CONFIG_MAX_IMAGE_SIDE_PX);
    config_reader_read_size_pair(&reader, "img_size", &shape->height, &shape->width, CONFIG_MAX_IMAGE_SIDE_PX);
    return reader;
}

void config_reader_reject_unread(struct config_reader *reader)
{
    const char *key;
    json_t *value;
    json_object_foreach (reader->unread_options, key, value) {
        const bool is_training_only = strstr(key, "drop") && text_ends_with(key, "_rate");
        config_reader_require(reader, is_training_only,
                              "model_args.%s is not supported; docs/models.md lists the supported variants", key);
    }
}

bool config_reader_close(struct config_reader *reader)
{
    json_decref(reader->unread_options);
    return !reader->has_failed;
}
