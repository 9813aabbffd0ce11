/* What `beamrig demo` reads from the database of the campaign that it runs. */
#pragma once

#include "host/store/db.h"

/* The addresses on which a daemon listens, as HOST:PORT. */
struct daemon_addresses {
    char agents[128], status[128];
};

/* Loads the addresses that the campaign's first daemon stored. Returns false if no daemon has started yet. */
[[nodiscard]] bool demo_queries_load_addresses(struct db *db, struct daemon_addresses *addresses);

struct workload_process {
    int64_t pid;
    char *workload;
};

/* Maps the process id of each run to its workload. It owns the array and the names. */
struct workload_process_map {
    struct workload_process *items; /* in ascending order of pid */
    size_t count;
};

/* If a process id was reused, its latest run is kept. The caller calls workload_process_map_free. */
[[nodiscard]] struct workload_process_map demo_queries_load_processes(struct db *db);
/* Returns the workload that the process ran, or null if it belongs to no run. */
const char *workload_process_map_find(const struct workload_process_map *map, int64_t pid);
void workload_process_map_free(struct workload_process_map *map);
