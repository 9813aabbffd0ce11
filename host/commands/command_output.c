#include "host/commands/command_output.h"

#include "common/base/text.h"

void command_print_result(const json_t *result, bool as_json, const struct table_column *columns, const char *rows_key)
{
    if (as_json) {
        json_print(result);
        return;
    }
    const json_t *rows = json_object_get(result, rows_key), *notes = json_object_get(result, "notes");
    table_print_simulated_warning(stdout, result);
    if (json_array_size(rows) > 0)
        table_print(stdout, columns, rows);
    for (size_t i = 0; i < json_array_size(notes); i++) {
        text_write_printable(stdout, json_string_value(json_array_get(notes, i)));
        putchar('\n');
    }
    if (json_array_size(rows) == 0 && json_array_size(notes) == 0)
        printf("No %s.\n", rows_key);
}
