/* A thin layer over one SQLite connection, which only one thread may use at a time. Statements are prepared once and
 * cached, and values are always bound as parameters.
 *
 * Errors are sticky: after the first failure every call does nothing and returns its default, until db_end_transaction
 * reports the error. Code inside a transaction therefore needs no error checks.
 *
 * Any directory may open and close connections and run transactions. Only host/store/ may run statements. */
#pragma once

#include "common/base/json.h"

#include <sqlite3.h>

struct db {
    sqlite3 *handle;
    struct db_statement *statements; /* the cache of prepared statements */
    size_t statement_count;
    void (*on_row)(void *context, sqlite3_value **row); /* the callback of the current db_scan_rows */
    void *on_row_context;
    bool source_had_daemon; /* this is a private copy of a database that a daemon was using */
    bool failed;            /* a statement has failed in this transaction, and `error` says why */
    struct error error;
};

/* Connections and transactions ------------------------------------------------------------------------------------- */

/* Turns off SQLite's memory statistics, which take a lock on every allocation. Call it before any connection opens. */
void db_disable_memory_statistics(void);

/* Opens any SQLite file, with the `flags` of sqlite3_open_v2; store_open is for campaign databases. The caller calls
 * db_close, also after a failure. */
bool db_open(struct db *db, const char *path, int flags, struct error *err);
/* Moves the connection `source` into `db`. SQLite holds the struct's address, so plain assignment is not enough. */
void db_move_connection(struct db *db, struct db source);
/* Sets how long a statement waits for another connection's lock before it fails. The default is 10 s. */
void db_set_busy_timeout(struct db *db, int timeout_ms);
/* Closes the connection and zeroes `db`. A zero-initialized struct may be closed. */
void db_close(struct db *db);

/* Starts a transaction whose statements all see one snapshot of the database. */
void db_begin_read(struct db *db);
/* Starts a transaction and takes the write lock, waiting up to the busy timeout for another writer to release it. */
void db_begin_write(struct db *db);
/* Commits. If any statement has failed, rolls back, sets `err` and clears the failure. */
bool db_end_transaction(struct db *db, struct error *err);
/* Makes the transaction fail with `reason`, unless it has already failed. */
void db_fail_transaction(struct db *db, const struct error *reason);

/* Statements, for host/store/ only --------------------------------------------------------------------------------- */

enum db_value_type : uint8_t { DB_END, DB_INTEGER, DB_REAL, DB_TEXT, DB_BLOB, DB_JSON, DB_NULL };

/* A value to bind to a statement's parameter. A zero-initialized one terminates an array of values. */
struct db_value {
    enum db_value_type type;
    int64_t integer; /* for DB_BLOB, the size in bytes */
    double real;
    const void *pointer;
};

/* A null pointer or a NaN is bound as NULL. Texts and blobs are borrowed, so they must stay valid while the statement
 * runs. JSON is bound as compact text with sorted keys, so that equal objects compare equal in SQL. */
#define db_int(value) ((struct db_value){.type = DB_INTEGER, .integer = (value)})
#define db_real(value) ((struct db_value){.type = DB_REAL, .real = (value)})
#define db_text(value) ((struct db_value){.type = DB_TEXT, .pointer = (value)})
#define db_json(value) ((struct db_value){.type = DB_JSON, .pointer = (value)})
#define db_blob(bytes, size) ((struct db_value){.type = DB_BLOB, .integer = (int64_t)(size), .pointer = (bytes)})
/* The integer `value` if `is_present`, and otherwise NULL. */
#define db_int_if(is_present, value)                                                                                   \
    ((struct db_value){.type = (is_present) ? DB_INTEGER : DB_NULL, .integer = (value)})

/* Binds the values to `sql` and returns the statement, which the connection owns. `sql` must be a string literal,
 * because its address is the key of the cache. Running the same `sql` again resets the earlier query. */
#define db_query(db, sql, ...)                                                                                         \
    db_query_with_values((db), "" sql, (const struct db_value[]){__VA_ARGS__ __VA_OPT__(, ){}})
/* The same with a terminated array of values. `sql` must have static storage duration. */
sqlite3_stmt *db_query_with_values(struct db *db, const char *sql, const struct db_value *values);

/* Advances to the next row. Returns false after the last row or a failure. */
bool db_next_row(struct db *db, sqlite3_stmt *query);

/* Returns a column of the current row, or null for NULL. The text is valid until the next db_next_row. */
static inline const char *db_get_column_text(sqlite3_stmt *query, int column)
{
    return (const char *)sqlite3_column_text(query, column);
}
/* Returns a copy of a column of the current row, or null for NULL. The caller frees it. */
[[nodiscard]] char *db_copy_column_text(sqlite3_stmt *query, int column);

/* Returns the current row as a new object, keyed by column name. A suffix on the name selects a conversion:
 * `details:json` is parsed as JSON, and `simulated:flag` becomes a boolean. */
json_t *db_row_to_json(sqlite3_stmt *query);

/* Runs a statement to completion. The arguments are those of db_query. */
#define db_run(db, ...) ((void)db_fetch_integer((db), db_query((db), __VA_ARGS__), 0))
/* Runs one or more statements that have no parameters, without caching them. */
void db_run_script(struct db *db, const char *sql);
/* Returns the number of rows that the last INSERT, UPDATE or DELETE changed, not counting those of triggers. */
size_t db_get_changed_row_count(const struct db *db);

/* Each db_query_* macro below takes the SQL and values of db_query. Each db_fetch_* function takes its result. */

/* Runs to completion, and returns the last value of the first column that is not NULL, or else `fallback`. */
#define db_query_integer(db, fallback, ...) db_fetch_integer((db), db_query((db), __VA_ARGS__), (fallback))
int64_t db_fetch_integer(struct db *db, sqlite3_stmt *query, int64_t fallback);

/* Returns the first row as a new object, or null if there is none. */
#define db_query_json_row(db, ...) db_fetch_json_row((db), db_query((db), __VA_ARGS__))
json_t *db_fetch_json_row(struct db *db, sqlite3_stmt *query);

/* Returns a new array with an object for each row. */
#define db_query_json_rows(db, ...) db_fetch_json_rows((db), db_query((db), __VA_ARGS__))
json_t *db_fetch_json_rows(struct db *db, sqlite3_stmt *query);

/* Calls `callback(context, row)` for each row of a query of the form `SELECT visit(COLUMNS) FROM ...`. `visit` is an
 * SQL aggregate function, so SQLite runs the whole scan in one step, at half the cost of db_next_row. Rows arrive in
 * the order of the index that is scanned. The callback must not start another scan. */
#define db_scan_rows(db, callback, context, ...)                                                                       \
    ((db)->on_row = (callback), (db)->on_row_context = (context), db_run((db), __VA_ARGS__))
