/* Reads and validates a model's options from its config.json.
 *
 * Each read function leaves its destination unchanged if the key is absent or invalid, so the caller sets defaults
 * first. The reader keeps the first error and ignores later ones, so the caller checks once, in config_reader_close. */
#pragma once

#include "common/base/json.h"

constexpr int CONFIG_MAX_STAGES = 4;
constexpr int CONFIG_MAX_WIDTH = 8192;
constexpr int CONFIG_MAX_HIDDEN_WIDTH = 65536;
constexpr int CONFIG_MAX_DEPTH = 128;
constexpr int CONFIG_MAX_CLASSES = 65536;
constexpr int CONFIG_MAX_IMAGE_CHANNELS = 16;
constexpr int CONFIG_MAX_IMAGE_SIDE_PX = 2048;
constexpr int CONFIG_MAX_PATCH_SIDE_PX = 64;

struct config_reader {
    json_t *unread_options; /* owned; a read removes its key, so that unsupported keys remain at the end */
    struct error *err;
    bool has_failed;
};

/* The input and output sizes of an image classifier. */
struct classifier_shape {
    int channel_count, height, width;
    int class_count;
};

/* Reads the members of `object`, which may be nullptr. */
[[nodiscard]] struct config_reader config_reader_open(const json_t *object, struct error *err);
/* Reads a timm config's `model_args`, and fills in `shape`. The default image is a square of `default_side_px`. */
[[nodiscard]] struct config_reader config_reader_open_timm(const json_t *config, int default_side_px,
                                                           struct classifier_shape *shape, struct error *err);
/* Records an error for a `model_args` key that nothing has read, because it may change the model's results. */
void config_reader_reject_unread(struct config_reader *reader);
/* Frees the reader. Returns false if it has recorded an error. */
[[nodiscard]] bool config_reader_close(struct config_reader *reader);

/* Reads an integer from 1 to `max`. */
void config_reader_read_size(struct config_reader *reader, const char *key, int *size, int max);
/* Reads two integers from 1 to `max`: one number for both, or the last two items of a list. */
void config_reader_read_size_pair(struct config_reader *reader, const char *key, int *height, int *width, int max);
/* Reads a list with one integer from `min` to `max` for each stage. Returns the list's length, or CONFIG_MAX_STAGES if
 * the key is absent. */
int config_reader_read_stage_list(struct config_reader *reader, const char *key, int values[CONFIG_MAX_STAGES], int min,
                                  int max);
void config_reader_read_positive_number(struct config_reader *reader, const char *key, double *number);
void config_reader_read_bool(struct config_reader *reader, const char *key, bool *value);
/* Returns the index of the key's string in `choices`, which ends with nullptr, or else `default_index`. */
int config_reader_read_choice(struct config_reader *reader, const char *key, const char *const *choices,
                              int default_index);

/* Records the formatted error unless `condition` holds. Returns false if the reader has recorded any error. */
[[gnu::format(printf, 3, 4)]] bool config_reader_require(struct config_reader *reader, bool condition,
                                                         const char *format, ...);
/* Returns the hidden width of an MLP, rounded down as in timm. Records an error if it is out of range. */
int config_reader_compute_mlp_width(struct config_reader *reader, int width, double mlp_ratio);
