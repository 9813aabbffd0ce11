/* Reads the true class of each input, if the user's files provide one. */
#pragma once

#include "dut/workload/job.h"

/* Fills `labels`, which has an item for each of the job's inputs. They come from the tensor `labels` in the input file,
 * or from the directories that contain the images. If there is no such tensor, or all images are in one directory, this
 * succeeds and sets `has_labels` to false. */
[[nodiscard]] bool labels_read_classes(const struct job *job, int *labels, bool *has_labels, struct error *err);
