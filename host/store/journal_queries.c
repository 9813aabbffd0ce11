#include "host/store/journal_queries.h"

json_t *journal_queries_list_entries(struct db *db, int64_t max_count)
{
    return db_query_json_rows(db, "SELECT * FROM (SELECT * FROM journal_log ORDER BY id DESC LIMIT ?) ORDER BY id",
                              db_int(max_count));
}
