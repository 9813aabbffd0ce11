/* Reduces a model's plan to a kernel: a few consecutive operations that are tested in the beam alone. Call these
 * functions before plan_allocate_memory. */
#pragma once

#include "dut/engine/plan.h"

enum kernel_kind : uint8_t { KERNEL_NONE, KERNEL_MLP, KERNEL_ATTENTION, KERNEL_BLOCK, KERNEL_LAYER_NORM, KERNEL_GEMM };
/* The name of each kind, followed by nullptr. */
extern const char *const kernel_names[];

/* Keeps only the whole block, or its first module of that kind without the residual connection around it. With
 * KERNEL_NONE and KERNEL_GEMM every operation is kept. A kernel's output is large, so its plan gets output checksums.
 */
[[nodiscard]] bool kernel_extract(struct plan *plan, enum kernel_kind kind, int block_index, struct error *err);
/* Keeps only the operations before that kernel, so that the plan's output is the kernel's input. `kind` must be neither
 * KERNEL_NONE nor KERNEL_GEMM. */
[[nodiscard]] bool kernel_extract_prefix(struct plan *plan, enum kernel_kind kind, int block_index, struct error *err);
