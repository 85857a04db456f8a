/* Statements that read several tables: by joins, subqueries, views and policies. */
#include "twin.h"

#define TABLES                                                                                     \
    "CREATE TABLE o (id int PRIMARY KEY, name text); CREATE TABLE log (s serial, n int, d date);"  \
    "CREATE TABLE t (id int PRIMARY KEY, o int, n int); CREATE INDEX ON t (o);"                    \
    "INSERT INTO o SELECT g, 'o' || g FROM generate_series(1, 9) g;"                               \
    "INSERT INTO t SELECT 2 * g, g % 12, g FROM generate_series(1, 20) g;"
#define FUNCTION(volatility)                                                                       \
    "CREATE FUNCTION f(k int) RETURNS int8 LANGUAGE plpgsql " volatility                           \
    " AS 'BEGIN RETURN (SELECT sum(n) FROM t WHERE id <= k); END';"
#define POLICY(rule)                                                                               \
    "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (" rule ");"
#define AS_CLERK                                                                                   \
    "GRANT ALL ON SCHEMA public TO merge_clerk;"                                                   \
    "GRANT ALL ON ALL TABLES IN SCHEMA public TO merge_clerk;"                                     \
    "GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO merge_clerk; SET ROLE merge_clerk"

static const char update[] = "UPDATE t SET n = n + $2 WHERE id = $1";
static const char from_view[] = "SELECT * FROM v WHERE id = $1 AND $2 > 0";

static void run_forty(test_session *s, const char *sql, const char *why)
{
    pqb_batch_clear(s->batch);
    add_rows(s, sql, "SELECT g, g" FORTY);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    check_merged(s->batch, why);
}

SCENARIO(lookups_of_any_shape)
{
    static const char *const lookups[] = {
        "SELECT * FROM t LEFT JOIN o ON o.id = t.o AND o.id < $2 WHERE t.id = $1",
        "SELECT o.name, count(*) FROM o, t WHERE t.o = o.id AND n BETWEEN $1 AND $2 + 9"
        " GROUP BY 1 ORDER BY 1 DESC LIMIT 3",
        "SELECT (SELECT max(n) FROM t WHERE id < $1), EXISTS (TABLE log), $2::int IN (VALUES (3))",
        "WITH RECURSIVE up (k) AS (VALUES ($1::int) UNION SELECT o FROM t JOIN up ON id = k),"
        " t2 AS MATERIALIZED (SELECT id FROM o WHERE id > $2) SELECT k, (SELECT count(*) FROM t2)"
        " FROM up ORDER BY 1",
        "(SELECT id FROM t WHERE id <= $1) EXCEPT SELECT id FROM o WHERE id > $2 ORDER BY 1",
        "SELECT * FROM w WHERE id = $1 OR id = $2 + 2 ORDER BY id",
        "SELECT g, f(g) FROM generate_series($1::int, $2 + 1) g",
        "SELECT n FROM t JOIN o USING (id) WHERE id = $1 AND $2 > 0",
    };

    observe(TABLES FUNCTION("STABLE") "CREATE VIEW v AS SELECT t.id, name, rank() OVER (ORDER BY n)"
                                      " FROM t JOIN o ON o.id = t.o; CREATE VIEW w AS TABLE v");
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(lookups); i++)
        twin_run(&s, &(twin_case){.sql = lookups[i], .values = "SELECT g, g" FORTY},
                 i % 2 == 0 ? TWIN_TEXT : TWIN_BINARY_RESULTS);
    test_close(&s);
}

SCENARIO(lookups_that_might_write_or_vary)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES FUNCTION("VOLATILE"), "SELECT f($1) FROM o, t WHERE n = $2", "function"),
        VERDICT(TABLES "CREATE FUNCTION f(k int) RETURNS SETOF int LANGUAGE sql AS 'SELECT k'",
                "SELECT * FROM f($1) WHERE $2 > 0", "function"),
        VERDICT(TABLES FUNCTION("VOLATILE") "CREATE VIEW u AS SELECT id, f(id) FROM o;"
                                            "CREATE VIEW v AS TABLE u",
                from_view, "a view or subquery"),
        VERDICT(TABLES "CREATE VIEW v AS SELECT id, nextval('log_s_seq') FROM o", from_view,
                "a view or subquery"),
        VERDICT(TABLES,
                "WITH k AS (SELECT $1::int AS id) UPDATE t SET n = $2 FROM k WHERE k.id = t.id",
                "with WITH"),
        VERDICT(TABLES, "SELECT n FROM t TABLESAMPLE system (100) WHERE id = $1 AND $2 > 0",
                "usual"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_column_that_is_named_after_a_parameter)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES, "SELECT to_json(x) FROM (SELECT $1::int, name FROM o WHERE id = $2) x",
                "with AS"),
        VERDICT(TABLES,
                "WITH x AS (SELECT CASE WHEN id = $2 THEN 0 ELSE $1 END FROM o WHERE id = 1)"
                " SELECT to_json(x) FROM x",
                "with AS"),
        VERDICT(TABLES, "SELECT to_json(x) FROM (SELECT $1::int AS a, $2 + 1, abs($2), $2 b) x",
                NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

/* The question about a table's columns gives no row for it, as for the name of a WITH query. */
SCENARIO(a_view_that_has_no_columns)
{
#define GATED                                                                                      \
    "CREATE TABLE t (k int, n int8); CREATE VIEW gate AS SELECT FROM t;"                           \
    "CREATE VIEW v AS SELECT count(*) AS n FROM gate"
    static const twin_verdict cases[] = {
        VERDICT(GATED, "INSERT INTO t VALUES ($1, (SELECT n + $2 FROM v))", "no ordinary table"),
        VERDICT(GATED, "INSERT INTO t VALUES ($1, (SELECT count(*) + $2 FROM gate))",
                "no ordinary table"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_name_that_a_cast_gives)
{
#define DATED "CREATE TABLE e (k int PRIMARY KEY, date int); INSERT INTO e VALUES (1, 2), (2, 1)"
    static const twin_verdict cases[] = {
        VERDICT(DATED, "SELECT $1::date, k FROM e ORDER BY date, k", "with AS",
                "SELECT '2000-01-01'" FORTY),
        VERDICT(DATED, "SELECT $1::int AS n, k FROM e WHERE $2 > 0 ORDER BY k", NULL),
        VERDICT(DATED, "SELECT $1::int, k FROM e WHERE k = $2", NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_cast_that_stands_for_a_table)
{
    static const twin_verdict cases[] = {
        VERDICT(DATED, "SELECT to_json(x) FROM (SELECT k FROM e, CAST($1 AS int) WHERE k = $2) x",
                "with AS"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_condition_that_holds_collation_for)
{
    static const twin_verdict cases[] = {
        VERDICT(DATED, "SELECT k FROM e WHERE k = $1 AND COLLATION FOR ($2::text) = '' OR k = 2",
                NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_list_that_holds_a_parameter)
{
#define REALS TABLES "ALTER TABLE t ADD r float4 DEFAULT 0.1;"
    static const twin_verdict cases[] = {
        VERDICT(REALS, "UPDATE t SET n = 0 WHERE id = $1 AND r IN ($2, 0.1)", "IN list"),
        VERDICT(REALS, "DELETE FROM t WHERE id = $1 AND r NOT IN ($2::numeric / 10, 7)", "IN list",
                "SELECT g, 1" FORTY),
        VERDICT(REALS, "UPDATE t SET n = 0 WHERE id = $1 AND t.o IN ($2, 3, '4')", "IN list"),
        VERDICT(REALS, "UPDATE t SET n = 0 WHERE id = $1 AND r IN ($2, $1)", "IN list"),
        VERDICT(REALS, "SELECT n FROM t WHERE id = $1 AND r IN ($2, 0.1)", NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(writes_that_read_other_tables)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO log (n, d) VALUES ((SELECT n FROM t WHERE id = $1) + $2, '2020-01-01')"
                " RETURNING *"},
        {.sql = "INSERT INTO log (n, d) SELECT id + $2, ('2020-01-01') AS d FROM t WHERE o = $1"
                " ORDER BY id RETURNING s, n",
         .why = "FROM or USING"},
        {.sql = "INSERT INTO o (SELECT o, NULL FROM t WHERE id = $1 AND n < $2) ON CONFLICT DO "
                "NOTHING",
         .why = "FROM or USING"},
        {.sql = "INSERT INTO o SELECT $1, 'x' ON CONFLICT (id) DO UPDATE SET name = o.name || $2",
         .why = "FROM or USING"},
        {.sql = "INSERT INTO log (n) SELECT count(*) FROM t WHERE n < $1 UNION ALL SELECT $2",
         .why = "FROM or USING"},
        {.sql = "UPDATE t SET n = (SELECT max(id) FROM o WHERE id < $2) WHERE id = $1"
                " AND EXISTS (SELECT FROM o WHERE o.id = t.o AND o.id > 2) RETURNING *"},
        {.sql = "UPDATE t x SET n = n + length(name) + $2 FROM o WHERE o.id = x.o AND x.id = $1"
                " RETURNING x.*, name",
         .why = "FROM or USING"},
        {.sql = "DELETE FROM t USING o WHERE t.id = $1 AND o.id = t.o AND o.id < $2",
         .values = "SELECT g % 5 * 2, g / 5" FORTY,
         .why = "FROM or USING"},
        {.sql = "INSERT INTO log (n) VALUES ((SELECT max($1::int) FROM o WHERE id = 1))",
         .values = "SELECT g" FORTY,
         .why = "attempt failed"},
    };

    observe(TABLES);
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        twin_case test = cases[i];
        test.values = test.values != NULL ? test.values : "SELECT g, g" FORTY;
        twin_run(&s, &test, i % 2 == 0 ? TWIN_TEXT : TWIN_BINARY_RESULTS);
    }
    test_close(&s);
}

SCENARIO(grouping_sets)
{
#define GROUPED(sets)                                                                              \
    "SELECT $1::text AS a, n + $2, count(*) FROM t GROUP BY " sets " ORDER BY 1, 2"
    static const twin_verdict cases[] = {
        VERDICT(TABLES, GROUPED("CUBE ($1::text, n + $2)"), "usual"),
        VERDICT(TABLES, GROUPED("2, ROLLUP (1)"), "usual"),
        VERDICT(TABLES, GROUPED("GROUPING SETS ((1), (2))"), "usual"),
        VERDICT(TABLES, GROUPED("1, 2"), NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(writes_after_a_with_that_reads)
{
    static const char *const writes[] = {
        "WITH log AS (SELECT max(id) AS n FROM public.o x) -- )\n"
        "UPDATE tree SET n = (SELECT log.n + $2 FROM log) WHERE id = $1 RETURNING n",
        "WITH k AS (SELECT max(id) AS m FROM o) UPDATE t SET n = m + $2 FROM k WHERE id = $1"
        " RETURNING n, (SELECT m FROM k)",
        "WITH k AS (SELECT min(id) FROM o) INSERT INTO tree VALUES ($1 + 100, (TABLE k), $2)",
    };

    observe(TABLES "CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree, n int);"
                   "INSERT INTO tree SELECT g, CASE WHEN g > 20 THEN 20 END" FORTY);
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT_OF(writes); i++)
        twin_run(&s,
                 &(twin_case){.sql = writes[i], .values = "SELECT g, g" FORTY, .why = "with WITH"},
                 i % 2 == 0 ? TWIN_TEXT : TWIN_BINARY_RESULTS);
    test_close(&s);
}

SCENARIO(a_with_that_keeps_a_write_from_merging)
{
#define NAMED "WITH k AS (SELECT id, name FROM o WHERE id = $2 % 11) "
    static const twin_verdict cases[] = {
        VERDICT(TABLES, NAMED "INSERT INTO log (n) SELECT id + $1 FROM k", "with WITH"),
        VERDICT(TABLES, NAMED "UPDATE t SET n = (SELECT id FROM k) WHERE id = $1", "with WITH"),
        VERDICT(TABLES, NAMED "DELETE FROM t WHERE id = $1 AND id IN (SELECT id FROM k)",
                "with WITH"),
        VERDICT(TABLES,
                "WITH k AS (SELECT count(*) FROM log) INSERT INTO log (n) SELECT count + $1 + $2 "
                "FROM k",
                "with WITH"),
        VERDICT(TABLES,
                "WITH k AS (SELECT 0 * random()) INSERT INTO log (n) VALUES ((TABLE k) + $1 + $2)",
                "with WITH"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(writes_that_read_what_they_write)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES "CREATE VIEW v AS TABLE log",
                "INSERT INTO log (n) VALUES ((SELECT count(*) + $1 + $2 FROM o, ONLY (v)))",
                "reads a table"),
        VERDICT(TABLES,
                "UPDATE t SET n = $2 + (SELECT sum(n) FROM (o JOIN public.t x USING (id)))"
                " WHERE id = $1",
                "reads a table"),
        VERDICT(TABLES, "DELETE FROM t USING o, t b WHERE t.id = $1 AND b.id = $2 - 2", "USING"),
        VERDICT(
            "CREATE TABLE p (n int8) PARTITION BY LIST (n); CREATE TABLE q PARTITION OF p DEFAULT",
            "INSERT INTO p VALUES ((SELECT count(*) FROM q) + $1 + $2)", "reads a table"),
        VERDICT(TABLES FUNCTION("STABLE"), "UPDATE t SET n = (SELECT f($2)) WHERE id = $1",
                "subquery"),
        VERDICT(TABLES, "INSERT INTO log (n) VALUES ((SELECT 0 * random()) + $1 + $2)", "subquery"),
        VERDICT(TABLES, "INSERT INTO log (n) VALUES (0 * random() + (SELECT $1 + 0) + $2)", NULL),
        VERDICT(TABLES, "INSERT INTO log (n) VALUES ((SELECT count(*) + $1 + $2 table FROM log))",
                "reads a table"),
        VERDICT(TABLES,
                "INSERT INTO t VALUES ($1) ON CONFLICT (id) DO UPDATE SET n = (SELECT $2::int)",
                "subquery of DO UPDATE"),
        VERDICT(TABLES,
                "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = $2 + (SELECT "
                "max(id) FROM o WHERE id < excluded.o)",
                NULL),
        VERDICT(TABLES, "UPDATE t SET n = $2 FROM o WHERE o.id = $1 AND t.o = o.id", "FROM"),
        VERDICT(TABLES, "UPDATE t SET n = $2 FROM o WHERE t.id = $1 AND o.id = 1 RETURNING *",
                "FROM"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(row_security)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES POLICY("o > 3") AS_CLERK, update, NULL),
        VERDICT(TABLES POLICY("o IN (SELECT id FROM o)") AS_CLERK,
                "DELETE FROM t WHERE id = $1 AND n < $2", NULL, "SELECT g % 9, g" FORTY),
        VERDICT(TABLES POLICY("n < 30") AS_CLERK, "INSERT INTO t VALUES ($1 + 100, 1, $2)", NULL,
                .error = "29 42501"),
        VERDICT(TABLES POLICY("n < (SELECT count(*) FROM log) + 2") AS_CLERK,
                "INSERT INTO log (n) VALUES ((SELECT max(n) + $1 + $2 FROM t))", "reads a table"),
        VERDICT(TABLES FUNCTION("STABLE SECURITY DEFINER") POLICY("f(id) < 99") AS_CLERK,
                "DELETE FROM t WHERE id = $1 AND $2 > 0", "policy"),
        VERDICT(TABLES FUNCTION("STABLE SECURITY DEFINER") POLICY("f(id) < 99") AS_CLERK,
                "SELECT n + $2 FROM t WHERE id = $1", NULL),
        VERDICT(TABLES FUNCTION("VOLATILE") POLICY("f(id) < 99"), update, NULL),
    };

    observe("DO 'BEGIN CREATE ROLE merge_clerk; EXCEPTION WHEN duplicate_object THEN END'");
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(a_policy_that_reads_the_command_id)
{
    static const twin_verdict cases[] = {
        VERDICT(TABLES "UPDATE t SET n = 0;" POLICY(
                    "n = 0 OR cmin::text::int % 2 = 0") "CREATE POLICY q ON t FOR UPDATE WITH "
                                                        "CHECK (true);"
                                                        "CREATE POLICY r ON t FOR SELECT USING "
                                                        "(true);" AS_CLERK,
                update, "cmin", "SELECT g % 3 * 2 + 2, g" FORTY),
    };

    observe("DO 'BEGIN CREATE ROLE merge_clerk; EXCEPTION WHEN duplicate_object THEN END'");
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(what_is_read_changes)
{
    static const char copy[] = "INSERT INTO log (n) VALUES ((SELECT count(*) + $1 + $2 FROM v))";
    static const struct {
        const char *before;
        const char *sql;
        const char *change;
    } cases[] = {
        {"CREATE VIEW v AS SELECT id FROM o", copy,
         "CREATE OR REPLACE VIEW v AS SELECT n AS id FROM log"},
        {"CREATE VIEW v AS SELECT id FROM o", copy,
         "ALTER TABLE log ADD id int NOT NULL DEFAULT 1, ADD name text, INHERIT o"},
        {FUNCTION("STABLE") "CREATE VIEW v AS SELECT id, f(id) FROM o", from_view,
         "ALTER FUNCTION f VOLATILE"},
        {FUNCTION("STABLE SECURITY DEFINER") POLICY("true") AS_CLERK, update,
         "CREATE POLICY q ON t AS RESTRICTIVE USING (f(id) > 0)"},
        {FUNCTION("STABLE SECURITY DEFINER")
             POLICY("f(id) > 0") "ALTER ROLE merge_clerk BYPASSRLS;" AS_CLERK,
         update, "ALTER ROLE merge_clerk NOBYPASSRLS"},
    };

    observe("DO 'BEGIN CREATE ROLE merge_clerk; EXCEPTION WHEN duplicate_object THEN END'");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_context("%s", cases[i].change);
        observe("SET client_min_messages = warning; DROP SCHEMA public CASCADE;"
                "CREATE SCHEMA public;" TABLES);
        test_session s = test_open(PQB_MERGE);
        test_query(s.pg, cases[i].before);
        run_forty(&s, cases[i].sql, NULL);
        observe(cases[i].change);
        run_forty(&s, cases[i].sql, "attempt failed");
        run_forty(&s, cases[i].sql, "");
        CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 1);
        test_close(&s);
    }
}

SCENARIO(a_star_follows_a_composite_type)
{
    static const char *const lookups[] = {"SELECT (v).* FROM t WHERE id = $1",
                                          "SELECT * FROM f($1)",
                                          "SELECT u.* FROM t, unnest(ARRAY[v]) u WHERE id = $1"};

    observe("CREATE TYPE c AS (a int); CREATE TABLE t (id int, v c);"
            "CREATE FUNCTION f(int) RETURNS SETOF c STABLE LANGUAGE plpgsql AS 'BEGIN END'");
    test_session s = test_open(PQB_MERGE | PQB_NO_PREPARE);
    for (int width = 1; width <= 2; width++) {
        for (size_t i = 0; i < COUNT_OF(lookups); i++) {
            pqb_batch_clear(s.batch);
            add_rows(&s, lookups[i], "SELECT g" FORTY);
            CHECK_RUN(s.conn, s.batch, PQB_OK);
            CHECK_INT(PQnfields(pqb_result(s.batch, 0)), width);
        }
        observe(test_format("ALTER TYPE c ADD ATTRIBUTE b%d int", width));
    }
    /* One function named lower may return a composite value, but it stands in no FROM. */
    twin_run(&s,
             &(twin_case){.sql = "SELECT * FROM t a, t b WHERE lower(a.id::text) = $1",
                          .values = "SELECT g" FORTY},
             TWIN_TEXT);
    test_close(&s);
}
