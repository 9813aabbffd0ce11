/* A model that is one matrix product: an input (B, rows, depth) times the transpose of a weight (columns, depth). */
#include "dut/engine/builder.h"
#include "dut/models/config_reader.h"
#include "dut/models/family.h"

static constexpr int MAX_DIM = 1 << 30;

static bool supports_config(const json_t *config)
{
    return text_equals(json_get_text(config, "architecture"), "gemm");
}

static bool build_plan(struct plan *plan, const json_t *config, int batch_size, struct error *err)
{
    int row_count = 1, column_count = 1, depth = 1;
    struct config_reader reader = config_reader_open(config, err);
    config_reader_read_size(&reader, "rows", &row_count, MAX_DIM);
    config_reader_read_size(&reader, "columns", &column_count, MAX_DIM);
    config_reader_read_size(&reader, "depth", &depth, MAX_DIM);
    if (!config_reader_close(&reader))
        return false;

    struct builder builder;
    const tensor_id input = builder_begin_plan(&builder, plan, SHAPE(batch_size, row_count, depth));
    plan->output =
        builder_add_linear(&builder, "gemm", input, (struct linear_options){.width = column_count, .no_bias = true});
    return true;
}

const struct family gemm_family = {.supports_config = supports_config, .build_plan = build_plan};
