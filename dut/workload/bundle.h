/* A bundle is one checksummed safetensors file with everything that a board needs to run and check a workload: the
 * weights, the inputs, the golden outputs and a JSON manifest. docs/workloads.md has the format. Weights are stored by
 * name, so that a later version can arrange them differently in memory. */
#pragma once

#include "dut/workload/model_variant.h"

/* It owns its model, its variant, its manifest and `weights_hash`. A zeroed bundle may be closed. */
struct bundle {
    struct model model; /* `model.weights` is the bundle's file. */
    struct model_variant variant;
    json_t *manifest;
    int batch_size, batch_count;
    bool has_kernel_only; /* It stores the weights and the inputs of one kernel, not those of a whole model. */
    /* Identifies the weights of the whole original model. For a model that is not from a bundle file, it is nullptr
     * until job_source_get_weights_hash computes it. */
    char *weights_hash;

    /* These are borrowed from the manifest. */
    const char *backend;            /* "cpu" or "cuda". */
    const char *device, *libraries; /* The identity of the engine that computed the golden outputs. */
    json_t *input_names;            /* The paths of the images, or nullptr. */
};

/* Maps the file, verifies its checksum and parses its manifest. The caller calls bundle_close, also after a failure. */
[[nodiscard]] bool bundle_open(struct bundle *bundle, const char *path, struct error *err);
void bundle_close(struct bundle *bundle);

/* Fails if the golden outputs were computed on another device, or with other libraries, than those of `engine`. */
[[nodiscard]] bool bundle_check_engine(const struct bundle *bundle, const struct engine *engine, struct error *err);

/* Returns the shape with which a plan's input or output is stored: all batches, concatenated along the first axis. */
struct shape bundle_get_stored_shape(const struct tensor *tensor, int batch_count);

/* What bundle_write stores. Everything is borrowed. */
struct bundle_contents {
    const struct bundle *source; /* Supplies the model and the variant. */
    const struct engine *engine; /* The one that computed `outputs`. */
    const char *backend, *weights_hash;
    const float *inputs, *outputs; /* Of all batches. */
    int batch_count;
    json_t *input_names; /* May be nullptr. */
    double iteration_ms;
    double cpu_disagreement; /* The largest relative difference from the CPU reference; NAN for the CPU itself. */
};

/* Writes the file atomically. Returns a new reference to its manifest, or nullptr on failure. */
[[nodiscard]] json_t *bundle_write(const char *path, const struct bundle_contents *contents, struct error *err);
/* Returns a new object for display: the manifest without the model's configs and any per-site bounds. */
[[nodiscard]] json_t *bundle_summarize_manifest(json_t *manifest);
