#include "host/store/demo_queries.h"

#include "common/base/memory.h"

bool demo_queries_load_addresses(struct db *db, struct daemon_addresses *addresses)
{
    sqlite3_stmt *query = db_query(db, "SELECT agents_address, status_address FROM configs ORDER BY id");
    if (!db_next_row(db, query))
        return false;
    snprintf(addresses->agents, sizeof addresses->agents, "%s", db_get_column_text(query, 0));
    snprintf(addresses->status, sizeof addresses->status, "%s", db_get_column_text(query, 1));
    sqlite3_reset(query);
    return true;
}

struct workload_process_map demo_queries_load_processes(struct db *db)
{
    struct workload_process_map map = {};
    /* With max(), SQLite takes the other columns from the row that has the maximum. */
    sqlite3_stmt *query = db_query(db, "SELECT pid, workload, max(id) FROM runs WHERE pid GROUP BY pid ORDER BY pid");
    while (db_next_row(db, query))
        *APPEND(map.items, map.count) =
            (struct workload_process){sqlite3_column_int64(query, 0), db_copy_column_text(query, 1)};
    return map;
}

static int compare_by_pid(const void *left, const void *right)
{
    const struct workload_process *a = left, *b = right;
    return COMPARE(a->pid, b->pid);
}

const char *workload_process_map_find(const struct workload_process_map *map, int64_t pid)
{
    if (map->count == 0)
        return nullptr;
    const struct workload_process key = {.pid = pid};
    const struct workload_process *found = bsearch(&key, map->items, map->count, sizeof key, compare_by_pid);
    return found ? found->workload : nullptr;
}

void workload_process_map_free(struct workload_process_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        free(map->items[i].workload);
    free(map->items);
    *map = (struct workload_process_map){};
}
