#include "host/store/db.h"

#include "common/base/memory.h"
#include "common/base/text.h"

#include <string.h>

static constexpr int BUSY_TIMEOUT_MS = 10000;

struct db_statement {
    const char *sql; /* compared by address */
    sqlite3_stmt *prepared;
};

/* Records `status` as the transaction's error if it is the first failure. Returns false after any failure. */
static bool check_status(struct db *db, int status)
{
    if (status != SQLITE_OK && !db->failed) {
        const char *path = sqlite3_db_filename(db->handle, "main");
        error_set(&db->error, "%s: %s", *path ? path : "a temporary copy of the database", sqlite3_errmsg(db->handle));
        db->failed = true;
    }
    return !db->failed;
}

/* The two callbacks of the SQL aggregate function `visit`, which implements db_scan_rows. */
static void on_visit_step(sqlite3_context *context, int, sqlite3_value **row)
{
    const struct db *db = sqlite3_user_data(context);
    db->on_row(db->on_row_context, row);
}

static void on_visit_final(sqlite3_context *)
{
}

void db_disable_memory_statistics(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, false);
}

/* SQLITE_DIRECTONLY keeps a view or trigger in a database file from calling the function. */
static void register_visit_function(struct db *db)
{
    constexpr int ANY_ARGUMENT_COUNT = -1;
    sqlite3_create_function(db->handle, "visit", ANY_ARGUMENT_COUNT, SQLITE_UTF8 | SQLITE_DIRECTONLY, db, nullptr,
                            on_visit_step, on_visit_final);
}

bool db_open(struct db *db, const char *path, int flags, struct error *err)
{
    *db = (struct db){};
    if (sqlite3_open_v2(path, &db->handle, flags | SQLITE_OPEN_NOMUTEX, nullptr) != SQLITE_OK)
        return fail(err, "%s: %s", path, sqlite3_errmsg(db->handle));
    sqlite3_busy_timeout(db->handle, BUSY_TIMEOUT_MS);
    register_visit_function(db);
    return true;
}

void db_move_connection(struct db *db, struct db source)
{
    *db = source;
    if (db->handle)
        register_visit_function(db);
}

void db_set_busy_timeout(struct db *db, int timeout_ms)
{
    sqlite3_busy_timeout(db->handle, timeout_ms);
}

void db_close(struct db *db)
{
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_finalize(db->statements[i].prepared);
    free(db->statements);
    sqlite3_close(db->handle);
    *db = (struct db){};
}

void db_begin_read(struct db *db)
{
    db_run(db, "BEGIN");
}

void db_begin_write(struct db *db)
{
    db_run(db, "BEGIN IMMEDIATE");
}

bool db_end_transaction(struct db *db, struct error *err)
{
    /* A query that was not read to its end would keep the snapshot open after the commit. */
    for (size_t i = 0; i < db->statement_count; i++)
        sqlite3_reset(db->statements[i].prepared);
    db_run(db, "COMMIT");
    if (!db->failed)
        return true;
    /* SQLite rolls back by itself after some errors, such as a full disk. */
    bool is_in_transaction = !sqlite3_get_autocommit(db->handle);
    if (is_in_transaction)
        sqlite3_exec(db->handle, "ROLLBACK", nullptr, nullptr, nullptr);
    *err = db->error;
    db->failed = false;
    return false;
}

void db_fail_transaction(struct db *db, const struct error *reason)
{
    if (!db->failed)
        db->error = *reason;
    db->failed = true;
}

/* Returns the cached statement for `sql`, preparing it on first use, or null after a failure. */
static sqlite3_stmt *get_prepared_statement(struct db *db, const char *sql)
{
    for (size_t i = 0; i < db->statement_count; i++)
        if (db->statements[i].sql == sql)
            return db->statements[i].prepared;
    sqlite3_stmt *prepared = nullptr;
    if (check_status(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, nullptr)))
        *APPEND(db->statements, db->statement_count) = (struct db_statement){sql, prepared};
    return prepared;
}

/* `index` counts from 1. Returns SQLite's status. */
static int bind_value(sqlite3_stmt *query, int index, const struct db_value *value)
{
    switch (value->type) {
    case DB_INTEGER:
        return sqlite3_bind_int64(query, index, value->integer);
    case DB_REAL:
        return sqlite3_bind_double(query, index, value->real);
    case DB_TEXT:
        return sqlite3_bind_text(query, index, value->pointer, -1, SQLITE_STATIC);
    case DB_BLOB:
        return sqlite3_bind_blob64(query, index, value->pointer, value->integer, SQLITE_STATIC);
    case DB_JSON:
        return sqlite3_bind_text(query, index, json_dumps(value->pointer, JSON_COMPACT | JSON_SORT_KEYS), -1, free);
    case DB_NULL:
    case DB_END:
        break;
    }
    return sqlite3_bind_null(query, index);
}

sqlite3_stmt *db_query_with_values(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *query = db->failed ? nullptr : get_prepared_statement(db, sql);
    if (!query)
        return nullptr;
    sqlite3_reset(query);
    for (int i = 0; values[i].type != DB_END; i++)
        check_status(db, bind_value(query, i + 1, &values[i]));
    return query;
}

bool db_next_row(struct db *db, sqlite3_stmt *query)
{
    if (db->failed)
        return false;
    int status = sqlite3_step(query);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        check_status(db, status);
    return status == SQLITE_ROW;
}

char *db_copy_column_text(sqlite3_stmt *query, int column)
{
    const char *text = db_get_column_text(query, column);
    return text ? text_copy(text) : nullptr;
}

/* `suffix` is the end of the column's name: ":flag", ":json" or empty. Invalid JSON is returned as a string. */
static json_t *convert_column_to_json(sqlite3_stmt *query, int column, const char *suffix)
{
    int type = sqlite3_column_type(query, column);
    if (type == SQLITE_NULL)
        return json_null();
    if (text_equals(suffix, ":flag"))
        return json_boolean(sqlite3_column_int(query, column));
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(query, column));
    if (type == SQLITE_FLOAT)
        return json_from_finite(sqlite3_column_double(query, column));
    const char *text = db_get_column_text(query, column);
    json_t *parsed = text_equals(suffix, ":json") ? json_loads(text, 0, nullptr) : nullptr;
    return parsed ? parsed : json_from_text(text);
}

json_t *db_row_to_json(sqlite3_stmt *query)
{
    json_t *row = json_object();
    for (int column = 0; column < sqlite3_column_count(query); column++) {
        const char *name = sqlite3_column_name(query, column), *suffix = strchrnul(name, ':');
        char key[64];
        snprintf(key, sizeof key, "%.*s", (int)(suffix - name), name);
        json_object_set_new(row, key, convert_column_to_json(query, column, suffix));
    }
    return row;
}

void db_run_script(struct db *db, const char *sql)
{
    if (!db->failed)
        check_status(db, sqlite3_exec(db->handle, sql, nullptr, nullptr, nullptr));
}

size_t db_get_changed_row_count(const struct db *db)
{
    return (size_t)sqlite3_changes(db->handle);
}

int64_t db_fetch_integer(struct db *db, sqlite3_stmt *query, int64_t fallback)
{
    int64_t value = fallback;
    while (db_next_row(db, query))
        if (sqlite3_column_type(query, 0) != SQLITE_NULL)
            value = sqlite3_column_int64(query, 0);
    return value;
}

json_t *db_fetch_json_row(struct db *db, sqlite3_stmt *query)
{
    json_t *row = db_next_row(db, query) ? db_row_to_json(query) : nullptr;
    sqlite3_reset(query);
    return row;
}

json_t *db_fetch_json_rows(struct db *db, sqlite3_stmt *query)
{
    json_t *rows = json_array();
    while (db_next_row(db, query))
        json_array_append_new(rows, db_row_to_json(query));
    return rows;
}
