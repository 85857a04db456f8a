/* The classifier, against fixed cases and against what the server does with them. */
#include "dice.h"
#include "sql/classify.h"

#include <string.h>

enum {
    BLOCK = PQBI_SQL_NEEDS_BLOCK,
    COMMITS = PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_MAY_COMMIT,
    MEANING = PQBI_SQL_CHANGES_MEANING,
    DROPS = PQBI_SQL_DEALLOCATES,
    ONCE = PQBI_SQL_UNREPEATABLE,
    FRESH = PQBI_SQL_NEVER_PREPARE,
    TOP = PQBI_SQL_NEEDS_TOP_LEVEL,
    READ_ONLY = PQBI_SQL_MAY_SET_READ_ONLY
};

typedef struct {
    const char *sql;
    unsigned traits;
} example;

static const pqbi_dialect standard = {0, true};

static const example plain_examples[] = {
    {"; /* COPY */ ;sElEcT 1;", 0},
    {"(VALUES (1))", 0},
    {"TABLE t", 0},
    {"INSERT INTO t SELECT 1", 0},
    {"WITH w AS (INSERT INTO t VALUES (1) RETURNING a) INSERT INTO t SELECT a FROM w", 0},
    {"MERGE INTO t USING t u ON false WHEN MATCHED THEN DELETE", 0},
    {"SELECT 1 INTO n", MEANING},
    {"WITH w AS (SELECT 1 AS insert) SELECT insert INTO n FROM w", MEANING},
    {"SELECT set_config('app.user', $1, true), set_config('work_mem', $2, false)", 0},
    {"SELECT set_config('statement_timeout', $1, true)", PQBI_SQL_SETS_TIMEOUT},
    {"SELECT pg_catalog.set_config('Search_Path', '', false)", MEANING},
    {"SELECT \"set_config\"($1, $2, false)", MEANING | READ_ONLY},
    {"SELECT set_config('time' || 'zone', $1, false)", MEANING | READ_ONLY},
    {"SELECT set_config('transaction_read_only', 'on', true)", READ_ONLY},
    {"UPDATE pg_settings SET setting = $1 WHERE name = $2", MEANING | READ_ONLY},
    {"SELECT * FROM pg_settings", 0},
    {"UPDATE ONLY pg_catalog.\"pg_settings\" s SET setting = $1", MEANING | READ_ONLY},
    {"UPDATE t SET a = (SELECT count(*) FROM pg_settings)", 0},
    {"SELECT pg_advisory_lock(1)", ONCE},
    {"SELECT pg_advisory_unlock_all()", ONCE},
    {"SELECT pg_advisory_xact_lock(1)", 0},
    {"SELECT pg_export_snapshot()", ONCE | FRESH | TOP},
    {"SELECT ' NOW '::timestamp", FRESH},
    {"SELECT timestamp 'tomorrow 10:00'", FRESH},
    {"SELECT $x$[yesterday,)$x$::daterange", FRESH},
    {"SELECT E'\\x6eow'::date", FRESH},
    {"SELECT E'\\ttoday'::date", FRESH},
    {"SELECT 'no'\n'w'::date", FRESH},
    {"SELECT now(), 'known', 'it''s', E'a\\n', '\\x00' AS \"now\" -- 'now'", 0},
};

/* All of these can run, in this order, where there is a table t and a procedure p. */
static const example utility_examples[] = {
    {"", 0},
    {"SHOW work_mem", 0},
    {"SET statement_timeout = 0", PQBI_SQL_SETS_TIMEOUT},
    {"SET SESSION work_mem TO '5MB'", 0},
    {"SET app.role = 1", 0},
    {"SET role.x = 1", 0},
    {"SET local.x = 1", 0},
    {"SET LOCAL session.x = 1", BLOCK},
    {"RESET work_mem", 0},
    {"SET LOCAL work_mem = '5MB'", BLOCK},
    {"SET LOCAL search_path = public", BLOCK | MEANING},
    {"SET \"DateStyle\" = iso", MEANING},
    {"SET TIME ZONE 'UTC'", MEANING},
    {"SET SCHEMA 'public'", MEANING},
    {"SET NAMES 'UTF8'", MEANING},
    {"SET ROLE NONE", MEANING},
    {"SET SESSION SESSION AUTHORIZATION DEFAULT", MEANING},
    {"RESET ALL", MEANING},
    {"SET SESSION CHARACTERISTICS AS TRANSACTION READ WRITE", 0},
    {"SET TRANSACTION READ ONLY", BLOCK | TOP},
    {"SET transaction_read_only = on", BLOCK | TOP},
    {"SET CONSTRAINTS ALL DEFERRED", BLOCK},
    {"LOCK t", BLOCK},
    {"LISTEN c", 0},
    {"NOTIFY c", 0},
    {"UNLISTEN c", 0},
    {"TRUNCATE t", 0},
    {"CHECKPOINT", 0},
    {"EXPLAIN ANALYZE INSERT INTO t SELECT length('now')", 0},
    {"EXPLAIN (ANALYZE) CREATE TABLE e AS SELECT 1", MEANING},
    {"PREPARE transaction AS SELECT 1", ONCE},
    {"EXECUTE transaction", 0},
    {"DEALLOCATE transaction", MEANING | DROPS | ONCE},
    {"DECLARE c CURSOR WITH HOLD FOR SELECT 1", BLOCK},
    {"FETCH c", ONCE},
    {"MOVE c", ONCE},
    {"CLOSE c", ONCE},
    {"CREATE TABLE n (a int)", BLOCK | MEANING},
    {"ALTER TABLE n ADD b int", BLOCK | MEANING},
    {"GRANT ALL ON n TO PUBLIC", BLOCK | MEANING},
    {"CREATE UNIQUE INDEX CONCURRENTLY i ON t (a)", COMMITS | MEANING},
    {"REINDEX TABLE CONCURRENTLY t", COMMITS},
    {"DROP INDEX CONCURRENTLY i", COMMITS | MEANING},
    {"DROP DATABASE IF EXISTS missing", COMMITS | MEANING},
    {"ALTER SYSTEM RESET work_mem", COMMITS | MEANING},
    {"VACUUM t", COMMITS},
    {"ANALYZE t, n", COMMITS},
    {"CLUSTER", COMMITS},
    {"CALL p()", COMMITS | READ_ONLY},
    {"DO 'BEGIN END'", COMMITS | MEANING | READ_ONLY},
    {"COPY t TO '/dev/null'", 0},
    {"DISCARD TEMP", BLOCK | MEANING | ONCE},
    {"DISCARD ALL", COMMITS | MEANING | DROPS | ONCE},
};

static void check_class(example given, pqbi_sql_kind kind)
{
    const pqbi_sql_class found = pqbi_classify(given.sql, standard);

    test_context("%s", given.sql);
    CHECK_INT(found.kind, kind);
    CHECK_INT(found.traits & ~(unsigned)PQBI_SQL_KEEPS_DEFINITIONS, given.traits);
}

SCENARIO(traits)
{
    for (size_t i = 0; i < COUNT_OF(plain_examples); i++)
        check_class(plain_examples[i], PQBI_SQL_PLAIN);
    for (size_t i = 0; i < COUNT_OF(utility_examples); i++)
        check_class(utility_examples[i], PQBI_SQL_UTILITY);
    check_class((example){"COMMIT PREPARED 'x'", COMMITS}, PQBI_SQL_UTILITY);
    check_class((example){"ROLLBACK PREPARED 'x'", COMMITS}, PQBI_SQL_UTILITY);
    check_class((example){"SELEC 3", BLOCK}, PQBI_SQL_UTILITY);
    check_class((example){"END WORK AND CHAIN", PQBI_SQL_AND_CHAIN}, PQBI_SQL_COMMIT);
    check_class((example){"ABORT AND NO CHAIN", 0}, PQBI_SQL_ROLLBACK);
    check_class((example){"\vCOMMIT", 0}, PQBI_SQL_COMMIT);
}

SCENARIO(access)
{
    enum { QUERIES = PQBI_SQL_QUERIES, WRITES = PQBI_SQL_WRITES, EITHER = QUERIES | WRITES };
    static const example cases[] = {
        {"SELECT count(*), 'update' FROM t WHERE a IN (1) AND (b = ANY ($1))", QUERIES},
        {"WITH w AS (TABLE t) SELECT * FROM w", QUERIES},
        {"SELECT f(1)", EITHER},
        {"SELECT s.count(1)", EITHER},
        {"SELECT \"count\"(1)", EITHER},
        {"SELECT * FROM t FOR SHARE", EITHER},
        {"SELECT 1 INTO n", EITHER},
        {"WITH w AS (DELETE FROM t) SELECT 1", EITHER},
        {"COPY t TO STDOUT", EITHER},
        {"EXECUTE p", EITHER},
        {"INSERT INTO t SELECT 1", WRITES},
        {"update t SET a = 1", WRITES},
        {"COPY t FROM STDIN", WRITES},
        {"SET work_mem = '5MB'", 0},
        {"SHOW work_mem", PQBI_SQL_SHOWS},
        {"LOCK t", WRITES},
        {"COMMIT", 0},
        {"", 0}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].sql);
        CHECK_INT(pqbi_classify(cases[i].sql, standard).access, cases[i].traits);
    }
}

SCENARIO(savepoint_names)
{
    static const char *const cases[][2] = {{"SAVEPOINT One", "one"},
                                           {"RELEASE SAVEPOINT \"One\";", "One"},
                                           {"RELEASE savepoint", "savepoint"},
                                           {"ROLLBACK WORK TO SAVEPOINT savepoint", "savepoint"}};
    char name[PQBI_NAME_SIZE];

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        CHECK(pqbi_savepoint_name(cases[i][0], standard, name));
        CHECK_STR(name, cases[i][1]);
    }
    CHECK(!pqbi_savepoint_name("COMMIT", standard, name));
    CHECK(!pqbi_savepoint_name("SAVEPOINT U&\"!0061\" UESCAPE '!'", standard, name));
}

static void count_warning(void *warnings, const PGresult *notice)
{
    *(int *)warnings += strcmp(PQresultErrorField(notice, PG_DIAG_SEVERITY), "WARNING") == 0;
}

static bool has_state(const PGresult *result, const char *sqlstate)
{
    const char *found = PQresultErrorField(result, PG_DIAG_SQLSTATE);

    return found && strcmp(found, sqlstate) == 0;
}

/* Runs it in a block that is rolled back, and returns its result. */
static PGresult *try_in_block(PGconn *pg, const char *sql)
{
    test_query(pg, "BEGIN; SAVEPOINT s");
    PGresult *result = PQexecParams(pg, sql, 0, NULL, NULL, NULL, NULL, 0);
    PQclear(PQexec(pg, "ROLLBACK"));
    return result;
}

SCENARIO(changes_that_keep_definitions)
{
    static const struct {
        const char *sql;
        bool keeps;
    } cases[] = {{"SET search_path = s", true},
                 {"SET", true},
                 {"RESET ROLE", true},
                 {"SELECT 1 INTO n", true},
                 {"CREATE LOCAL TEMP TABLE n ()", true},
                 {"DROP TABLE", true},
                 {"DISCARD TEMP", true},
                 {"DISCARD ALL", false},
                 {"ALTER TABLE t ADD b int", false},
                 {"CREATE TRIGGER", false},
                 {"DO 'BEGIN END'", false}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].sql);
        CHECK_INT(pqbi_classify(cases[i].sql, standard).traits &
                      (MEANING | PQBI_SQL_KEEPS_DEFINITIONS),
                  MEANING | (cases[i].keeps ? PQBI_SQL_KEEPS_DEFINITIONS : 0));
    }
}

static unsigned traits_of_tag(const char *tag)
{
    return pqbi_classify(tag, standard).traits;
}

SCENARIO(traits_agree_with_server)
{
    PGconn *pg = test_connect();
    int warnings = 0;

    observe("CREATE TABLE t (a int); CREATE PROCEDURE p() LANGUAGE sql AS ''");
    PQsetNoticeReceiver(pg, count_warning, &warnings);
    for (size_t i = 0; i < COUNT_OF(utility_examples); i++) {
        const char *sql = utility_examples[i].sql;
        const unsigned traits = pqbi_classify(sql, standard).traits;

        test_context("%s", sql);
        if (!(traits & ONCE)) {
            PGresult *tried = try_in_block(pg, sql);
            CHECK(!has_state(tried, "25001") || (traits & PQBI_SQL_MAY_COMMIT));
            PQclear(tried);
        }
        warnings = 0;
        PGresult *result = PQexecParams(pg, sql, 0, NULL, NULL, NULL, NULL, 0);
        if (warnings > 0 || has_state(result, "25P01")) {
            CHECK(traits & BLOCK);
        } else {
            CHECK_STR(PQresultErrorMessage(result), "");
            const unsigned of_tag = traits_of_tag(PQcmdStatus(result));
            if (strcmp(PQcmdStatus(result), "EXPLAIN") != 0)
                CHECK_INT(traits & (MEANING | DROPS) & ~of_tag, 0);
        }
        PQclear(result);
    }
    CHECK_INT(traits_of_tag("SELECT 1") | traits_of_tag("DELETE 0") | traits_of_tag("COMMIT") |
                  traits_of_tag(""),
              0);
    PQfinish(pg);
}

SCENARIO(copy_agrees_with_server)
{
    static const char *const cases[] = {"/* c */ ;COPY t FROM STDIN",
                                        "COPY t (a) TO STDOUT (FORMAT csv)",
                                        "COPY t FROM STDOUT",
                                        "COPY t TO STDIN",
                                        "COPY BINARY t TO STDOUT",
                                        "COPY public.to FROM stdin WHERE a IS DISTINCT FROM 1",
                                        "COPY (SELECT 'to' FROM stdin) TO STDOUT",
                                        "COPY stdin TO stdout",
                                        "COPY (SELECT * FROM stdin) TO '/dev/null'",
                                        "COPY t FROM 'stdin'",
                                        "COPY t FROM PROGRAM STDIN",
                                        "SELECT 'COPY t' FROM stdin"};

    observe("CREATE TABLE t (a int); CREATE TABLE \"to\" (a int); CREATE TABLE stdin (a int)");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        PGconn *pg = test_connect();
        PGresult *result = PQexec(pg, cases[i]);
        const pqbi_sql_kind kind = pqbi_classify(cases[i], standard).kind;

        test_context("%s", cases[i]);
        CHECK_INT(kind == PQBI_SQL_COPY_IN, PQresultStatus(result) == PGRES_COPY_IN);
        CHECK_INT(kind == PQBI_SQL_COPY_OUT, PQresultStatus(result) == PGRES_COPY_OUT);
        PQclear(result);
        PQfinish(pg);
    }
}

static const char *random_control(dice *d)
{
    static const char *const verbs[] = {"BEGIN",   "START",    "COMMIT",   "end",
                                        "ABORT",   "PREPARE",  "ROLLBACK", "; Rollback",
                                        "RELEASE", "SAVEPOINT"};
    static const char *const words[] = {"WORK",
                                        "TRANSACTION",
                                        "TRANSACTION",
                                        "TO s",
                                        "TO SAVEPOINT",
                                        "SAVEPOINT",
                                        "s",
                                        "\"s\"",
                                        "AND CHAIN",
                                        "AND NO CHAIN",
                                        "READ ONLY",
                                        "READ",
                                        "WRITE",
                                        "NOT DEFERRABLE",
                                        ",",
                                        ";",
                                        "ISOLATION LEVEL SERIALIZABLE",
                                        "ISOLATION LEVEL READ UNCOMMITTED",
                                        "/**/",
                                        "'g'"};
    const char *sql = PICK(d, verbs);

    for (int left = roll(d, 4); left > 0; left--)
        sql = test_format("%s %s", sql, PICK(d, words));
    return sql;
}

SCENARIO(control_agrees_with_server)
{
    static const char *const tags[] = {[PQBI_SQL_BEGIN] = "BEGIN START TRANSACTION",
                                       [PQBI_SQL_COMMIT] = "COMMIT",
                                       [PQBI_SQL_ROLLBACK] = "ROLLBACK",
                                       [PQBI_SQL_PREPARE_TRANSACTION] = "PREPARE TRANSACTION",
                                       [PQBI_SQL_SAVEPOINT] = "SAVEPOINT",
                                       [PQBI_SQL_RELEASE] = "RELEASE",
                                       [PQBI_SQL_ROLLBACK_TO] = "ROLLBACK"};
    PGconn *pg = test_connect();
    dice d = {1};

    test_query(pg, "SET client_min_messages = error");
    for (int left = test_full() ? 50000 : 2000; left > 0; left--) {
        const char *sql = random_control(&d);
        const pqbi_sql_class what = pqbi_classify(sql, standard);

        test_context("%s", sql);
        test_query(pg, "BEGIN; SAVEPOINT s");
        PGresult *result = PQexecParams(pg, sql, 0, NULL, NULL, NULL, NULL, 0);
        CHECK_INT(pqbi_sql_is_control(what.kind), !has_state(result, "42601"));
        if (PQresultStatus(result) == PGRES_COMMAND_OK) {
            const bool ends = what.kind == PQBI_SQL_COMMIT || what.kind == PQBI_SQL_ROLLBACK ||
                              what.kind == PQBI_SQL_PREPARE_TRANSACTION;
            CHECK_CONTAINS(tags[what.kind], PQcmdStatus(result));
            CHECK_INT(PQtransactionStatus(pg) == PQTRANS_IDLE,
                      ends && !(what.traits & PQBI_SQL_AND_CHAIN));
        }
        PQclear(result);
        test_query(pg, what.kind == PQBI_SQL_PREPARE_TRANSACTION ? "ROLLBACK PREPARED 'g'"
                                                                 : "ROLLBACK");
    }
    PQfinish(pg);
}
