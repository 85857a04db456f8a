/*
 * Another connection changes what a cached statement rests on. The statement must then do what
 * PQexecParams does. PQB_TEST_POOLER_NO sets that option, for a run through PgBouncer.
 */
#include "support.h"

#include <stdlib.h>
#include <string.h>

typedef struct change {
    const char *before, *sql, *warm_value, *ddl, *value;
} change;

#define TABLE_OF(type) "CREATE TABLE t (k int, a " type ")"
#define BECOMES(type) "ALTER TABLE t ALTER a TYPE " type " USING a::text::" type
#define NAMES "CREATE TABLE t (k int, a text); INSERT INTO t VALUES (1, 'Ann'), (2, 'bob')"
#define STORE "INSERT INTO t (k, a) VALUES (1, $1)"
#define NOON "2026-03-04 12:34"
#define PAIR "CREATE TYPE pair AS (n int, d date);" TABLE_OF("pair") "; INSERT INTO t VALUES (1)"
#define NEW_FIELD "ALTER TYPE pair DROP ATTRIBUTE d, ADD ATTRIBUTE d timestamp"

static const change changes[] = {
    {TABLE_OF("date"), STORE, "2026-03-04", BECOMES("timestamp"), NOON},
    {TABLE_OF("date"), "INSERT INTO t VALUES (1, $1)", "2026-03-04", BECOMES("timestamp"), NOON},
    {TABLE_OF("date"), "INSERT INTO public.t SELECT 1, $1", NULL, BECOMES("timestamp"), NOON},
    {TABLE_OF("date") "; INSERT INTO t VALUES (1)", "UPDATE t SET a = $1", "2026-03-04",
     BECOMES("timestamp"), NOON},
    {TABLE_OF("date"), "WITH i AS (" STORE " RETURNING k) SELECT k FROM i", "2026-03-04",
     BECOMES("timestamp"), NOON},
    {TABLE_OF("date"), "WITH i (n) AS (" STORE " RETURNING k) TABLE i", "2026-03-04",
     BECOMES("timestamp"), NOON},
    {TABLE_OF("date") "; CREATE VIEW v AS TABLE t", "INSERT INTO v VALUES (1, $1)", "2026-03-04",
     "DROP VIEW v; " BECOMES("timestamp") "; CREATE VIEW v AS TABLE t", NOON},
    {TABLE_OF("date"), "INSERT INTO t SELECT * FROM (SELECT 1, NULL::date) s UNION SELECT 1, $1",
     "2026-03-04", BECOMES("timestamp"), NOON},
    {TABLE_OF("date"), "INSERT INTO t SELECT (1 IS DISTINCT FROM 2)::int, $1 WHERE true",
     "2026-03-04", BECOMES("timestamp"), NOON},
    {TABLE_OF("date[]"), STORE, "{}", BECOMES("timestamp[]"), "{" NOON "}"},
    {PAIR, "INSERT INTO t (a.d) VALUES ($1)", "2026-03-04", NEW_FIELD, NOON},
    {PAIR, "INSERT INTO t VALUES (1, ROW(1, $1))", "2026-03-04", NEW_FIELD, NOON},
    {PAIR, "UPDATE t SET k = 2, a.d = $1", "2026-03-04", NEW_FIELD, NOON},
    {PAIR, "UPDATE t SET a = (1, $1)", "2026-03-04", NEW_FIELD, NOON},
    {TABLE_OF("float4"), STORE, "1.5", BECOMES("float8"), "3.141592653589793"},
    {TABLE_OF("float4"), STORE, "1", BECOMES("float8"), "16777217"},
    {TABLE_OF("float8"), STORE, "1.5", BECOMES("numeric"), "0.12345678901234567890"},
    {TABLE_OF("timestamptz"), STORE, NOON, BECOMES("timestamp"), NOON "+07"},
    {TABLE_OF("int"), STORE, "7", BECOMES("text"), "007"},
    {TABLE_OF("int"), STORE, "7", BECOMES("text"), "-0"},
    {TABLE_OF("int"), STORE, "7", BECOMES("bigint"), "5000000000"},
    {TABLE_OF("int2"), STORE, "7", BECOMES("int"), "40000"},
    {TABLE_OF("int"), STORE, "7", BECOMES("numeric"), "1.5"},
    {TABLE_OF("bool"), STORE, "true", BECOMES("text"), "yes"},
    {TABLE_OF("text"), STORE, "7", BECOMES("int"), "8"},
    {TABLE_OF("char(4)"), STORE, "a", BECOMES("text"), "a  "},
    {TABLE_OF("jsonb"), STORE, "{}", BECOMES("json"), "{\"b\":1,  \"a\":2}"},
    {TABLE_OF("uuid"), STORE, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", BECOMES("text"),
     "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"},
    {"CREATE DOMAIN d AS int NOT NULL;" TABLE_OF("d"), STORE, "7", BECOMES("int"), NULL},
    {TABLE_OF("float4") "; INSERT INTO t VALUES (1)", "UPDATE t SET a = coalesce($1, a)", NULL,
     BECOMES("numeric") "; UPDATE t SET a = 1234567.89", NULL},
    {NAMES, "SELECT k FROM t WHERE coalesce($1, a) = 'ANN'", NULL, BECOMES("citext"), NULL},
    {NAMES, "UPDATE t SET k = 7, a = $1 WHERE a = $1", "Ann", BECOMES("citext"), "ANN"},
    {NAMES, "UPDATE t SET k = (a = $1)::int", "Ann", BECOMES("citext"), "ANN"},
    {NAMES, "UPDATE t SET a = $1 WHERE k = 1", "Ann", BECOMES("char(5)"), "Ann "},
    {NAMES, "SELECT k FROM t WHERE a = $1", "Ann", BECOMES("citext"), "ANN"},
    {NAMES, "SELECT k FROM t WHERE a = $1", "Ann", BECOMES("char(5)"), "Ann "},
    {NAMES, "DELETE FROM t WHERE \"a\" = ANY ($1)", "{x}", BECOMES("citext"), "{ANN}"},
    {NAMES "; CREATE TABLE u AS SELECT 1 AS k",
     "SELECT mode FROM (SELECT 1 AS mode) m, u JOIN t AS x USING (k) WHERE x.a IN ($1)", "Ann",
     BECOMES("citext"), "ANN"},
    {NAMES, "SELECT 1 WHERE EXISTS (SELECT FROM t WHERE a IS NOT DISTINCT FROM $1)", "Ann",
     BECOMES("citext"), "ANN"},
    {"CREATE TABLE t (a int, b int); INSERT INTO t VALUES (1, 2);"
     "CREATE FUNCTION f(int) RETURNS SETOF t LANGUAGE plpgsql AS 'BEGIN RETURN QUERY TABLE t; END'",
     "SELECT * FROM f($1)", "1", "ALTER TABLE t DROP b, ADD c int DEFAULT 3", "1"},
    {"CREATE TYPE pair AS (a int, b int); CREATE TABLE t (x pair); INSERT INTO t VALUES ('(1,2)')",
     "SELECT (x).*, $1::int FROM t", "1", "ALTER TYPE pair ADD ATTRIBUTE c int", "1"},
    {TABLE_OF("int") "; CREATE FUNCTION f(numeric) RETURNS int LANGUAGE sql AS 'SELECT 1'",
     "SELECT f($1::int)", "1", "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 2'",
     "1"},
    {TABLE_OF("int") "; CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 1'",
     "SELECT f($1)", "1", "CREATE FUNCTION f(text) RETURNS int LANGUAGE sql AS 'SELECT 2'", "1"},
    /* The user's own schema comes first in the search_path, once there is one. */
    {TABLE_OF("date"), STORE, "2026-03-04",
     "CREATE SCHEMA AUTHORIZATION CURRENT_USER CREATE TABLE t (k int, a timestamp)", NOON},
};

static void drop_own_schema(void)
{
    observe(test_format("DROP SCHEMA IF EXISTS %s CASCADE", observe("SELECT quote_ident(user)")));
}

#define SPEAK_SPANISH "SET lc_messages = 'C.utf8'"
static bool in_spanish;

static test_session open_session(unsigned flags)
{
    test_session s = test_open(flags);

    if (in_spanish)
        test_query(s.pg, SPEAK_SPANISH);
    if (getenv("PQB_TEST_POOLER_NO"))
        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    return s;
}

static const char *text_of(const PGresult *result)
{
    const char *text = PQcmdStatus((PGresult *)result);

    for (int column = 0; column < PQnfields(result); column++) {
        text = test_format("%s %s:", text, PQfname(result, column));
        for (int row = 0; row < PQntuples(result); row++)
            text = test_format("%s %s", text, PQgetvalue(result, row, column));
    }
    return PQnfields(result) > 0 ? test_format("%s", text) : "";
}

static void fill_with(pqb_batch *batch, const char *sql, const char *value, int count)
{
    pqb_batch_clear(batch);
    for (int n = 0; n < count; n++)
        pqb_add(batch, sql, pqb_text_or_null(value));
}

static void try_change(const change *c, unsigned flags, bool in_transaction, int count)
{
    test_context("%s; %s; %s", c->before, c->sql, c->ddl);
    observe(c->before);
    test_session s = open_session(flags);
    fill_with(s.batch, c->sql, c->warm_value, count);
    for (int run = 0; run < 4; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    observe(c->ddl);

    const char *result = "";
    observe("BEGIN");
    for (int n = 0; n < count; n++) {
        PGresult *const fresh =
            PQexecParams(test_observer(), c->sql, 1, NULL, &c->value, NULL, NULL, 0);
        CHECK_STR(PQresultErrorMessage(fresh), "");
        result = text_of(fresh);
        PQclear(fresh);
    }
    const char *const stored = observe("SELECT t::text FROM t ORDER BY 1");
    observe("ROLLBACK");

    fill_with(s.batch, c->sql, c->value, count);
    if (in_transaction)
        test_query(s.pg, "BEGIN");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    if (in_transaction)
        test_query(s.pg, "COMMIT");
    if (*result != '\0')
        CHECK_STR(text_of(pqb_result(s.batch, (size_t)count - 1)), result);
    CHECK_SEEN("SELECT t::text FROM t ORDER BY 1", stored);
    test_close(&s);
    drop_own_schema();
    observe("DROP TABLE IF EXISTS t, u CASCADE; DROP TYPE IF EXISTS d, pair;"
            "DROP FUNCTION IF EXISTS f(int), f(numeric), f(text)");
}

static void try_changes(unsigned flags, bool in_transaction, int count)
{
    observe("SET client_min_messages = warning; CREATE EXTENSION citext");
    drop_own_schema();
    for (size_t n = 0; n < COUNT_OF(changes); n++)
        try_change(&changes[n], flags, in_transaction, count);
}

SCENARIO(a_lone_statement_follows_each_change)
{
    try_changes(0, false, 1);
}

SCENARIO(a_run_in_the_callers_transaction_follows_each_change)
{
    try_changes(0, true, 10);
}

SCENARIO(independent_statements_follow_each_change)
{
    try_changes(PQB_INDEPENDENT, false, 10);
}

SCENARIO(the_servers_language_makes_no_difference)
{
    PGconn *const pg = test_connect();
    PQclear(PQexec(pg, SPEAK_SPANISH));
    PQclear(PQexec(pg, "SELECT 1/0"));
    in_spanish = strstr(PQerrorMessage(pg), "por cero") != NULL;
    PQfinish(pg);
    if (!in_spanish)
        test_skip("this server does not give its messages in Spanish");
    try_changes(0, false, 2);
}

SCENARIO(one_odd_value_among_plain_ones_is_kept)
{
    test_session s = open_session(0);
    observe(TABLE_OF("int"));
    fill_with(s.batch, STORE, "7", 3);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    observe(BECOMES("text"));
    pqb_add(s.batch, STORE, pqb_text("007"));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT a, count(*) FROM t GROUP BY a ORDER BY 2", "007|1,7|6");
    test_close(&s);
}

/* The migration starts with a lock that lets queries pass, and goes on once the batch waits. */
SCENARIO(a_change_that_the_statement_waits_for_is_seen)
{
    static const struct {
        const char *sql, *lock;
    } cases[] = {
        {STORE " RETURNING a", "CREATE INDEX ON t (k)"},
        {"UPDATE t SET a = $1 RETURNING a", "CREATE INDEX ON t (k)"},
        {"INSERT INTO v VALUES (1, $1) RETURNING k", "CREATE INDEX ON t (k)"},
        {"WITH u AS (UPDATE t SET a = $1 RETURNING a) SELECT a FROM u", "CREATE INDEX ON t (k)"},
        {"WITH d AS (DELETE FROM o USING t) UPDATE t SET a = $1 RETURNING a",
         "CREATE INDEX ON t (k)"},
        {"SELECT coalesce($1, a) FROM t FOR UPDATE", "LOCK t IN EXCLUSIVE MODE"}};
    PGconn *const other = test_connect();

    observe("CREATE TABLE o ()");
    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        const bool uses_view = strstr(cases[n].sql, " v ") != NULL;
        test_context("%s", cases[n].sql);
        observe(TABLE_OF("date") "; INSERT INTO t VALUES (1)");
        if (uses_view)
            observe("CREATE VIEW v AS TABLE t");
        test_session s = open_session(0);
        fill_with(s.batch, cases[n].sql, NOON, 2);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        test_query(other, test_format("BEGIN; %s", cases[n].lock));
        CHECK_OK(pqb_seal(s.conn, s.batch));
        AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
        test_query(other, uses_view ? "ALTER TABLE t ADD b int" : BECOMES("timestamp"));
        test_query(other, "COMMIT");
        CHECK_OK(pqb_wait(s.conn, s.batch));
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 1), 0, 0), uses_view ? "1" : NOON ":00");
        test_close(&s);
        observe("SET client_min_messages = warning; DROP TABLE t CASCADE");
    }
    PQfinish(other);
}

/* Each statement is overtaken by others that succeed, so none could have a second attempt. */
SCENARIO(an_independent_stream_loses_no_row_to_a_change)
{
    test_session s = open_session(0);
    observe(TABLE_OF("date") "; CREATE TABLE u (k int)");
    for (int run = 0; run < 2; run++) {
        pqb_stream *const stream = pqb_stream_new(s.conn, PQB_INDEPENDENT);
        CHECK_OK(pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 10));
        for (int n = 0; n < 30; n++) {
            pqb_add(pqb_stream_next(stream), STORE, pqb_text(NOON));
            pqb_add(pqb_stream_next(stream), "INSERT INTO u VALUES ($1)", pqb_int(n));
        }
        CHECK_OK(pqb_stream_finish(stream));
        pqb_stream_free(stream);
        observe(BECOMES("timestamp"));
    }
    CHECK_SEEN("SELECT count(*) FROM t WHERE a = '" NOON "'", "30");
    test_close(&s);
}

SCENARIO(independent_writes_of_one_form_stay_prepared_and_in_order)
{
    test_session s = open_session(PQB_INDEPENDENT);
    observe(TABLE_OF("date") "; ALTER TABLE t ADD id serial");
    for (int n = 0; n < 20; n++)
        pqb_add(s.batch, "INSERT INTO t (k, a) VALUES ($1, $2)", pqb_int(n),
                pqb_text_or_null(n % 2 == 0 ? NOON : NULL));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    const int64_t hits = pqb_counter(s.conn, PQB_COUNT_CACHE_HITS);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    if (getenv("PQB_TEST_POOLER_NO") == NULL)
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS) - hits, 20);

    observe("TRUNCATE t RESTART IDENTITY; " BECOMES("timestamp"));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(*), count(*) FILTER (WHERE a = '" NOON "') FROM t WHERE id = k + 1",
               "20|10");
    test_close(&s);
}

/* Only the statement on public.t can be led astray, so the others stay prepared. */
SCENARIO(a_table_that_hides_another_is_seen)
{
    static const char *const statements[] = {"INSERT INTO \"t\" VALUES ($1)",
                                             "INSERT INTO public.t VALUES (-$1::int)",
                                             "INSERT INTO own VALUES ($1)"};

    if (getenv("PQB_TEST_POOLER_NO"))
        test_skip("a pooler keeps no search_path");
    observe("CREATE SCHEMA tenant CREATE TABLE own (k int); CREATE TABLE t (k int)");
    test_session s = open_session(0);
    test_query(s.pg, "SET search_path = tenant, public");
    for (int run = 1; run <= 5; run++) {
        const int64_t hits = pqb_counter(s.conn, PQB_COUNT_CACHE_HITS);
        if (run == 5)
            observe("CREATE TABLE tenant.t (k int)");
        pqb_batch_clear(s.batch);
        for (size_t i = 0; i < COUNT_OF(statements); i++)
            pqb_add(s.batch, statements[i], pqb_int(run));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        if (run == 5)
            CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS) - hits, 2);
    }
    CHECK_SEEN("SELECT k FROM tenant.t", "5");
    CHECK_SEEN("SELECT min(k), max(k) FROM public.t", "-5|4");
    observe("SET client_min_messages = warning; DROP SCHEMA tenant CASCADE");
    test_close(&s);
}

SCENARIO(independent_updates_that_only_store_a_text_stay_prepared)
{
    test_session s = open_session(PQB_INDEPENDENT);
    observe(NAMES);
    fill_with(s.batch, "UPDATE t SET a = $1 WHERE k = 1", "Ann", 10);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    const int64_t hits = pqb_counter(s.conn, PQB_COUNT_CACHE_HITS);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    if (getenv("PQB_TEST_POOLER_NO") == NULL)
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS) - hits, 10);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    test_close(&s);
}

/* The check names a DELETE for the sake of its lock. */
SCENARIO(the_check_needs_no_privilege_and_meets_no_rule)
{
    observe(TABLE_OF(
        "date") "; CREATE RULE r AS ON DELETE TO t DO ALSO NOTIFY gone;"
                "GRANT USAGE ON SCHEMA public TO pg_monitor; GRANT INSERT ON t TO pg_monitor");
    test_session s = open_session(0);
    if (getenv("PQB_TEST_POOLER_NO") == NULL)
        test_query(s.pg, "SET ROLE pg_monitor");
    fill_with(s.batch, STORE, NOON, 2);
    for (int run = 0; run < 3; run++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    CHECK_SEEN("SELECT count(*) FROM t", "6");
    test_close(&s);
}

/* A batch with another behind it has no second attempt, so a needless failure would show. */
SCENARIO(harmless_changes_cost_nothing)
{
    static const char *const statements[] = {
        "INSERT INTO t VALUES (1, $1, 'x')",
        "INSERT INTO t SELECT 1, $1 WHERE true",
        "INSERT INTO t AS t VALUES (1, $1) ON CONFLICT DO NOTHING",
        "UPDATE ONLY t SET b = 'y' WHERE a < $1 RETURNING k",
        "DELETE FROM t USING t AS u WHERE t.a = $1 AND u.b IS DISTINCT FROM t.b",
        "SELECT count(*) AS from, extract(year FROM max(a)) FROM t WHERE a = $1 GROUP BY k, b",
        "SELECT percentile_disc FROM (SELECT 1 percentile_disc) s, t WHERE a = $1 FOR UPDATE OF t",
        "SELECT n FROM t, generate_series(1, 2) AS g (n) WHERE a = $1 ORDER BY k, n",
        "WITH x AS (SELECT a FROM t), t AS (SELECT a FROM x) (SELECT a FROM t WHERE a = $1)",
        "SELECT a FROM t WHERE k = 1 UNION SELECT $1"};
    test_session s = open_session(0);
    observe("CREATE TABLE t (k int, a timestamp, b varchar(5))");
    for (size_t n = 0; n < 2 * COUNT_OF(statements); n++)
        pqb_add(s.batch, statements[n / 2], pqb_text(NOON));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    const int64_t hits = pqb_counter(s.conn, PQB_COUNT_CACHE_HITS);
    const int64_t waits = round_trips(s.conn);

    observe("ALTER TABLE t ADD c int, ALTER b TYPE varchar(9); CREATE INDEX ON t (a); ANALYZE t");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(round_trips(s.conn) - waits, 1);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS) - hits, pqb_batch_size(s.batch));
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_PREPARES), COUNT_OF(statements));
    test_close(&s);
}

SCENARIO(new_connections_see_a_new_column)
{
    observe(TABLE_OF("int"));
    for (int columns = 2; columns < 5; columns++) {
        test_session s = open_session(0);
        FILL(s.batch, "SELECT * FROM t", "SELECT * FROM t");
        for (int run = 0; run < 4; run++)
            CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_INT(PQnfields(pqb_result(s.batch, 1)), columns);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
        observe(test_format("ALTER TABLE t ADD c%d int", columns));
        test_close(&s);
    }
}

SCENARIO(more_statements_than_the_cache_holds_fail_nothing)
{
    test_session s = open_session(PQB_INDEPENDENT);
    for (int n = 0; n < 300; n++) {
        FILL(s.batch, test_format("SELECT %d", n), test_format("SELECT %d", n));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    }
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    test_close(&s);
}

SCENARIO(what_has_no_generic_plan_commits)
{
    static const struct {
        const char *sql;
        bool is_foreseen;
    } cases[] = {
        {"INSERT INTO t VALUES (1, 'open') ON CONFLICT (k) WHERE a = $1 DO UPDATE SET k = 1", true},
        {"SELECT FROM t FULL JOIN t u ON t.k = u.k OR $1 = 'shut'", true},
        {"SELECT FROM t LEFT JOIN t u USING (k) WHERE $1 = 'shut' OR u.k > 0 FOR UPDATE", false}};
    observe(TABLE_OF("text") "; CREATE UNIQUE INDEX ON t (k) WHERE a = 'open'");
    for (size_t n = 0; n < 4 * COUNT_OF(cases); n++) {
        test_context("%s (%zu)", cases[n / 4].sql, n % 4);
        test_session s = open_session(n % 2 ? PQB_INDEPENDENT : 0);
        /* With a type, the value leaves even an independent statement prepared. */
        for (int count = n % 4 < 2 ? 20 : 1; count > 0; count--)
            pqb_add(s.batch, cases[n / 4].sql, pqb_typed(TEXT_OID, pqb_text("open")));
        for (int run = 0; run < 10; run++)
            CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS) == 0, cases[n / 4].is_foreseen);
        test_close(&s);
    }
}
