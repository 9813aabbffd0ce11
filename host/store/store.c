#include "host/store/store.h"

#include "common/base/file.h"
#include "common/base/memory.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <pwd.h>
#include <unistd.h>

static constexpr int APPLICATION_ID = 0x4245414d; /* "BEAM" */

static const char format_1_sql[] = {
#embed "../../sql/001_campaign.sql" suffix(, 0)
};
static const char format_2_sql[] = {
#embed "../../sql/002_analysis.sql" suffix(, 0)
};
static const char format_3_sql[] = {
#embed "../../sql/003_recount.sql" suffix(, 0)
};
static const char views_sql[] = {
#embed "../../sql/views.sql" suffix(, 0)
};

/* migrations[n] converts format n to format n + 1, and an empty file has format 0. The statements of a released
 * migration never change; append a new one instead. */
static const char *const migrations[] = {format_1_sql, format_2_sql, format_3_sql};
static constexpr int CURRENT_FORMAT = COUNT_OF(migrations);

/* Reads the database's format number, and fails unless this release supports it. */
static bool read_format(struct db *db, const char *path, int64_t *format, struct error *err)
{
    db_begin_read(db);
    bool is_campaign = db_query_integer(db, 0, "PRAGMA application_id") == APPLICATION_ID;
    bool is_empty = db_query_integer(db, 0, "SELECT count(*) FROM sqlite_master") == 0;
    *format = is_campaign ? db_query_integer(db, 0, "PRAGMA user_version") : 0;
    if (!db_end_transaction(db, err))
        return false;
    if ((!is_campaign && !is_empty) || *format < 0)
        return fail(err, "%s: not a beamrig campaign database; check the path", path);
    if (*format > CURRENT_FORMAT)
        return fail(err, "%s: database format %d needs a newer beamrig; this release supports formats up to %d", path,
                    (int)*format, CURRENT_FORMAT);
    return true;
}

static void configure_for_writing(struct db *db)
{
    db_run_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864");
    /* Otherwise one large statement makes every later statement of its transaction write its undo log to a file. */
    db_run_script(db, "PRAGMA temp_store = MEMORY");
}

/* Configures the connection for writing, and applies any migrations that a database of `known_format` lacks. */
static bool migrate_to_current_format(struct db *db, int64_t known_format, struct error *err)
{
    configure_for_writing(db);
    /* The write lock is taken only if needed, so that a daemon can start while another process holds it. */
    if (known_format < CURRENT_FORMAT)
        db_begin_write(db);
    else
        db_begin_read(db);
    /* Another process may have migrated the file in the meantime. */
    int64_t format = db_query_integer(db, CURRENT_FORMAT, "PRAGMA user_version");
    if (format < CURRENT_FORMAT) {
        for (; format < CURRENT_FORMAT; format++)
            db_run_script(db, migrations[format]);
        db_run_script(db, views_sql);
        char version_sql[100];
        snprintf(version_sql, sizeof version_sql, "PRAGMA application_id = %d; PRAGMA user_version = %d",
                 APPLICATION_ID, CURRENT_FORMAT);
        db_run_script(db, version_sql);
    }
    return db_end_transaction(db, err);
}

static bool open_file(struct db *db, const char *path, enum store_mode mode, struct error *err)
{
    static const int flags_by_mode[] = {
        [STORE_READ] = SQLITE_OPEN_READONLY,
        [STORE_WRITE] = SQLITE_OPEN_READWRITE,
        [STORE_CREATE] = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
    };
    *db = (struct db){};
    if (mode != STORE_CREATE && !path_exists(path))
        return fail(err, "%s: no such file; give the path of the campaign's database with --db", path);
    /* With a directory in front, SQLite cannot interpret the path as a URI or as ":memory:". */
    char *qualified_path = path_resolve_sibling("./", path);
    bool ok = db_open(db, qualified_path, flags_by_mode[mode], err);
    free(qualified_path);
    return ok;
}

bool store_open(struct db *db, const char *path, enum store_mode mode, struct error *err)
{
    int64_t format;
    if (!open_file(db, path, mode, err) || !read_format(db, path, &format, err))
        return false;
    if (format == 0 && mode != STORE_CREATE)
        return fail(err, "%s: the database is empty; start beamrigd or run `beamrig import` first", path);
    bool is_old_format = format > 0 && format < CURRENT_FORMAT;
    if (mode == STORE_READ)
        return !is_old_format || (store_switch_to_private_copy(db, err) && migrate_to_current_format(db, format, err));
    if (is_old_format && store_has_daemon(db))
        return fail(err,
                    "%s: cannot migrate format %d to %d while an older beamrigd is using the database; restart the "
                    "daemon from this release first",
                    path, (int)format, CURRENT_FORMAT);
    return migrate_to_current_format(db, format, err);
}

/* For an empty path, SQLite creates a temporary file. */
static bool open_private_database(struct db *db, struct error *err)
{
    return db_open(db, "", SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, err);
}

bool store_open_temporary(struct db *db, struct error *err)
{
    return open_private_database(db, err) && migrate_to_current_format(db, 0, err);
}

/* Returns SQLITE_DONE on success. */
static int copy_database(struct db *destination, struct db *source)
{
    constexpr int ALL_PAGES = -1;
    sqlite3_backup *backup = sqlite3_backup_init(destination->handle, "main", source->handle, "main");
    int status = backup ? sqlite3_backup_step(backup, ALL_PAGES) : SQLITE_CANTOPEN;
    sqlite3_backup_finish(backup);
    return status;
}

static const char *get_database_path(struct db *db)
{
    return sqlite3_db_filename(db->handle, "main");
}

bool store_switch_to_private_copy(struct db *db, struct error *err)
{
    struct db copy;
    int status = open_private_database(&copy, err) ? copy_database(&copy, db) : SQLITE_CANTOPEN;
    if (status != SQLITE_DONE)
        error_set(err, "%s: cannot make a temporary copy: %s; set TMPDIR to a writable directory with free space",
                  get_database_path(db), sqlite3_errstr(status));
    copy.source_had_daemon = store_has_daemon(db);
    db_close(db);
    db_move_connection(db, copy);
    return status == SQLITE_DONE;
}

bool store_is_private(struct db *db)
{
    return get_database_path(db)[0] == '\0';
}

void store_enable_memory_map(struct db *db)
{
    db_run_script(db, "PRAGMA mmap_size = 4294967296");
}

void store_close(struct db *db)
{
    /* Leaving WAL mode needs an exclusive lock. If another connection is open, it fails at once, which is harmless. */
    if (db->handle && sqlite3_total_changes(db->handle) > 0) {
        sqlite3_busy_timeout(db->handle, 0);
        db_run_script(db, "PRAGMA journal_mode = DELETE");
    }
    db_close(db);
}

/* The lock is a separate file, because closing any descriptor of the database itself would release SQLite's POSIX locks
 * on it. */
static int open_lock_file(struct db *db, int flags)
{
    char *path = text_format("%s-lock", get_database_path(db));
    int fd = open(path, flags | O_CLOEXEC, 0666);
    free(path);
    return fd;
}

int store_acquire_daemon_lock(struct db *db, struct error *err)
{
    int fd = open_lock_file(db, O_RDWR | O_CREAT);
    if (fd >= 0 && fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0)
        return fd;
    if (errno == EAGAIN)
        error_set(err, "another beamrigd is using %s; stop it, or set another `database` in the campaign file",
                  get_database_path(db));
    else
        error_set_errno(err, "cannot lock %s-lock", get_database_path(db));
    if (fd >= 0)
        close(fd);
    return -1;
}

bool store_has_daemon(struct db *db)
{
    if (store_is_private(db))
        return db->source_had_daemon;
    int fd = open_lock_file(db, O_RDONLY);
    if (fd < 0)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    bool is_locked = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
    close(fd);
    return is_locked;
}

const char *store_get_user_name(void)
{
    const char *sudo_user = getenv("SUDO_USER");
    if (sudo_user)
        return sudo_user;
    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_name : nullptr;
}

bool store_is_simulated(struct db *db)
{
    return db_query_integer(db, false, "SELECT simulated FROM campaign");
}

bool store_has_board(struct db *db, const char *board_name)
{
    return db_query_integer(db, false,
                            "SELECT 1 FROM duts WHERE name = ?1 UNION SELECT 1 FROM positions WHERE dut = ?1",
                            db_text(board_name));
}

struct time_span store_get_time_span(struct db *db)
{
    /* Each min and max is a query of its own, so that SQLite answers it from an index. */
    sqlite3_stmt *query =
        db_query(db, "WITH source AS (SELECT id FROM count_sources WHERE in_force), "
                     "times(us) AS (SELECT min(started_us) FROM runs "
                     "UNION SELECT max(started_us) FROM runs UNION SELECT max(ended_us) FROM runs "
                     "UNION SELECT (SELECT min(time_us) FROM readings WHERE source_id = source.id) FROM source "
                     "UNION SELECT (SELECT max(time_us) FROM readings WHERE source_id = source.id) FROM source) "
                     "SELECT min(us), max(us) FROM times");
    struct time_span span = {};
    while (db_next_row(db, query))
        span = (struct time_span){sqlite3_column_int64(query, 0), sqlite3_column_int64(query, 1)};
    return span;
}

double store_get_facility_value(struct db *db, const char *key)
{
    sqlite3_stmt *query = db_query(db, "SELECT value FROM facility WHERE key = ?", db_text(key));
    double value = NAN;
    while (db_next_row(db, query))
        value = sqlite3_column_double(query, 0);
    return value;
}
