#include "host/store/backup.h"

#include "common/base/file.h"
#include "host/store/store.h"

#include <stdlib.h>

static bool vacuum_into(struct db *db, const char *path, struct error *err)
{
    /* The "./" keeps SQLite from reading a relative path that starts with "file:" as a URI. */
    char *literal_path = path_resolve_sibling("./", path);
    db_run(db, "VACUUM INTO ?", db_text(literal_path));
    free(literal_path);
    return !db->failed || fail(err, "%s", db->error.message);
}

bool backup_copy_database(const char *database_path, const char *backup_path, struct error *err)
{
    struct db db;
    struct atomic_file backup;
    bool ok = store_open(&db, database_path, STORE_READ, err) && atomic_file_open(&backup, backup_path, err);
    if (ok) {
        bool is_complete = vacuum_into(&db, backup.temporary_path, err);
        ok = atomic_file_close(&backup, is_complete, err);
    }
    db_close(&db);
    return ok;
}
