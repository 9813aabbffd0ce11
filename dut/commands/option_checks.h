/* Validation of option values that several commands share. */
#pragma once

#include "common/base/error.h"

/* Fails unless a file can be created at `path`, so that a wrong path is reported before a long computation. It leaves
 * no file behind, and does not change an existing one. */
[[nodiscard]] bool option_check_output_path(const char *path, struct error *err);
/* Parses `text`, the comma-separated value of --`option_name`, and sets is_selected[i] for each choices[i] in it.
 * `choices` ends with nullptr. */
[[nodiscard]] bool option_parse_choices(const char *option_name, const char *text, const char *const *choices,
                                        bool *is_selected, struct error *err);
