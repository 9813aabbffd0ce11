/* Treats the input as a table of positions. Parsing must give either an error message or valid positions. The first
 * byte selects the options. */
#include "common/base/text.h"
#include "host/beam/timezone.h"
#include "host/import/position_table.h"

#include <math.h>
#include <stdlib.h>

static bool is_valid_position(const struct position *position)
{
    return position->board_name[0] && position->attenuation > 0 && isfinite(position->attenuation) &&
           position->span.from_us < position->span.to_us;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool is_initialized;
    if (!is_initialized && !timezone_select("Europe/London", &(struct error){}))
        abort();
    is_initialized = true;
    if (size < 1)
        return 0;

    constexpr int64_t DECEMBER_7_2023_US = 1701907200 * SECOND_US;
    const struct position_table_options options = {
        .date_order = data[0] % 3,
        .has_timezone = true,
        .expected_span = {DECEMBER_7_2023_US, DECEMBER_7_2023_US + DAY_US},
        .facility_factor = NAN,
        .facility_distance_m = data[0] / 3 % 2 ? 13.9 : NAN,
    };
    char *text = text_format("%.*s", (int)size - 1, (const char *)data + 1);
    struct position_table table;
    struct error err = {};
    bool ok = position_table_parse(&table, "table", text, &options, &err);
    free(text);
    if (ok ? table.position_count == 0 : !err.message[0])
        abort();
    for (size_t i = 0; i < table.position_count; i++)
        if (!is_valid_position(&table.positions[i]))
            abort();
    position_table_free(&table);
    return 0;
}
