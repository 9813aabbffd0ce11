#include "host/store/columns.h"

#include "common/base/memory.h"

#include <math.h>

double column_get_real(sqlite3_stmt *query, int column)
{
    return sqlite3_column_type(query, column) == SQLITE_NULL ? NAN : sqlite3_column_double(query, column);
}

char *column_copy_utf8(sqlite3_stmt *query, int column)
{
    const char *text = db_get_column_text(query, column);
    if (!text)
        return nullptr;
    json_auto_t *valid_text = json_from_text(text);
    return memory_copy(json_string_value(valid_text), json_string_length(valid_text) + 1);
}

json_t *column_parse_json(sqlite3_stmt *query, int column)
{
    const char *text = db_get_column_text(query, column);
    json_t *parsed = text ? json_loads(text, 0, nullptr) : nullptr;
    return parsed ? parsed : json_from_text(text);
}
