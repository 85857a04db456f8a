/* What a statement does to its transaction, its session and prepared statements. Pure. */
#ifndef PQBI_SQL_CLASSIFY_H
#define PQBI_SQL_CLASSIFY_H

#include "pqbatch.h"
#include "sql/scan.h"

/* Transaction control is recognised only when the whole statement is well formed. */
typedef enum {
    PQBI_SQL_PLAIN,   /* SELECT, INSERT, UPDATE, DELETE, MERGE, WITH, VALUES, TABLE, ( */
    PQBI_SQL_UTILITY, /* all else, the empty statement and COPY with a server file included */
    PQBI_SQL_COPY_IN,
    PQBI_SQL_COPY_OUT,
    /* Transaction control, from here on. */
    PQBI_SQL_BEGIN,    /* or START TRANSACTION */
    PQBI_SQL_COMMIT,   /* or END; not COMMIT PREPARED */
    PQBI_SQL_ROLLBACK, /* or ABORT; not ROLLBACK PREPARED */
    PQBI_SQL_PREPARE_TRANSACTION,
    PQBI_SQL_SAVEPOINT,
    PQBI_SQL_RELEASE,
    PQBI_SQL_ROLLBACK_TO
} pqbi_sql_kind;

enum {
    /* A utility statement that acts differently in a pipeline's implicit transaction than
     * between BEGIN and COMMIT. Set unless the statement is known to act the same. */
    PQBI_SQL_NEEDS_BLOCK = 1,
    /* Outside a block it may commit some or all of its work before the Sync: CALL, DO, VACUUM,
     * anything CONCURRENTLY, CREATE DATABASE, COMMIT PREPARED and the like. */
    PQBI_SQL_MAY_COMMIT = 2,
    /* Statements parsed before it may mean something else after it: DDL, SELECT INTO, DO,
     * DISCARD, DEALLOCATE, and SET, RESET or set_config of a setting that parsing reads. */
    PQBI_SQL_CHANGES_MEANING = 4,
    /* May drop prepared statements: DEALLOCATE and DISCARD ALL. */
    PQBI_SQL_DEALLOCATES = 8,
    /* A rollback does not undo it, so a second attempt would show: PREPARE, DEALLOCATE, FETCH,
     * MOVE, CLOSE, and calls that take or release a session's advisory lock. */
    PQBI_SQL_UNREPEATABLE = 16,
    /* A plain statement that must be parsed each time, since a literal such as 'now' is
     * evaluated by the parser, or since it may have no generic plan. */
    PQBI_SQL_NEVER_PREPARE = 32,
    /* COMMIT or ROLLBACK ... AND CHAIN. */
    PQBI_SQL_AND_CHAIN = 64,
    /* A savepoint would refuse it or undo it: SET TRANSACTION, the like, and pg_export_snapshot. */
    PQBI_SQL_NEEDS_TOP_LEVEL = 128,
    /* It may set transaction_read_only from within, which the release of a savepoint undoes. */
    PQBI_SQL_MAY_SET_READ_ONLY = 256,
    /* It changes meanings only by a setting or the role, or by creating or dropping a table. */
    PQBI_SQL_KEEPS_DEFINITIONS = 512,
    /* SET, RESET or set_config that names statement_timeout. */
    PQBI_SQL_SETS_TIMEOUT = 1024
};

/* What a statement may do to data, as far as its text shows. A query that calls f() has both. */
enum {
    PQBI_SQL_QUERIES = 1, /* a load balancer may take it for a read, and send it to a standby */
    PQBI_SQL_WRITES = 2,
    PQBI_SQL_SHOWS = 4 /* SHOW, which it may send there too */
};

/* What it leaves in its session, as far as its text shows. */
typedef enum {
    PQBI_REACH_NOTHING,
    PQBI_REACH_SETTING,
    PQBI_REACH_LISTENING,
    PQBI_REACH_STATEMENTS,
    PQBI_REACH_CURSOR,
    PQBI_REACH_TEMPORARY,
    PQBI_REACH_LOCK
} pqbi_reach;

typedef struct pqbi_sql_class {
    pqbi_sql_kind kind;
    unsigned traits;
    unsigned access;
    pqbi_reach reach;
} pqbi_sql_class;

/* It also takes a command tag. Where that does not tell (SET), it assumes the worst. */
pqbi_sql_class pqbi_classify(const char *sql, pqbi_dialect dialect);

/*
 * The savepoint that a SAVEPOINT, RELEASE or ROLLBACK TO names. False if the client cannot be
 * sure of the name.
 */
bool pqbi_savepoint_name(const char *sql, pqbi_dialect dialect, char name[PQBI_NAME_SIZE]);

static inline bool pqbi_sql_is_control(pqbi_sql_kind kind)
{
    return kind >= PQBI_SQL_BEGIN;
}

/* Each is one token. But the name of a SET LOCAL is all of its words and dots, as one word. */
typedef struct pqbi_local_setting {
    pqbi_token name;
    pqbi_token value;
} pqbi_local_setting;

enum { PQBI_MOST_LOCAL_SETTINGS = 8 };

/*
 * Counts and lists the settings that a SET LOCAL, or a SELECT of set_config(..., true), gives
 * constants or parameters. 0 if the statement may do anything else.
 */
size_t pqbi_read_local_settings(const char *sql, pqbi_sql_class what, pqbi_dialect dialect,
                                pqbi_local_setting settings[PQBI_MOST_LOCAL_SETTINGS]);

/* script.c: splits a script where psql does. The pointers are as pqb_split's offsets. */
typedef struct pqbi_piece {
    pqb_piece kind;
    const char *start;
    const char *mark;
    const char *end;
} pqbi_piece;

pqbi_piece pqbi_split(const char *text, pqbi_dialect dialect);

#endif
