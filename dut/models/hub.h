/* Downloads model files from the Hugging Face hub. The cache has the layout of the huggingface_hub library and follows
 * its environment variables, so each program reuses the other's files. Downloads block the calling thread. */
#pragma once

#include "common/base/error.h"

/* Returns whether `text` has the form OWNER/NAME or OWNER/NAME@REVISION. */
bool hub_is_model_name(const char *text);
/* Returns the path of `file_name` in the cache, after downloading it if necessary, or nullptr on failure. The caller
 * frees the path. `model_name` must satisfy hub_is_model_name. */
[[nodiscard]] char *hub_fetch_file(const char *model_name, const char *file_name, struct error *err);
