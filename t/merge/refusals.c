/* Statements that could give other results when merged go one at a time, and say why. */
#include "twin.h"

#define T "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (2, 2), (4, 4);"
#define ROWS_NOW(volatility)                                                                       \
    "CREATE FUNCTION rows_now(anyelement) RETURNS int LANGUAGE plpgsql " volatility                \
    " AS 'BEGIN RETURN (SELECT count(*) FROM t); END';"
#define TRIGGER(events, table)                                                                     \
    "CREATE TABLE log (n int8); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"           \
    " AS 'BEGIN INSERT INTO log SELECT sum(n) FROM t; RETURN NULL; END';"                          \
    "CREATE TRIGGER note AFTER " events " ON " table " FOR EACH ROW EXECUTE FUNCTION note();"

static const char insert[] = "INSERT INTO t VALUES ($1 + 100, $2)";
static const char upsert[] = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET n = $2";
static const char update[] = "UPDATE t SET n = $2 WHERE id = $1";
static const char erase[] = "DELETE FROM t WHERE id = $1 AND n <= $2";
static const char lookup[] = "SELECT n + $2 FROM t WHERE id = $1";

SCENARIO(for_the_text)
{
    static const twin_verdict cases[] = {
        VERDICT(T, "INSERT INTO t VALUES ($1 + 100, (SELECT count(*) FROM t) + $2)",
                "reads a table"),
        VERDICT(T, "INSERT INTO t SELECT $1 + 100, $2::int", "INSERT ... SELECT"),
        VERDICT(T, "WITH w AS (DELETE FROM t WHERE id = $1) SELECT $2::int", "inside WITH"),
        VERDICT(T, "INSERT INTO t VALUES ($1 + 100), ($2 + 200)", "differ in more"),
        VERDICT(T, "INSERT INTO t VALUES ($1 + 100) RETURNING $2::int", "parameter in RETURNING"),
        VERDICT(T, "INSERT INTO t VALUES ($1 + 100, $2) RETURNING cmin", "cmin"),
        VERDICT(T, "SELECT 1 FROM t a JOIN t b USING (n) WHERE a.id = $1 AND n = $2", NULL),
        VERDICT(T, "UPDATE t SET n = $2 FROM t b WHERE t.id = $1 AND b.id = 2", "FROM"),
        VERDICT(T, "UPDATE t SET n = n + 1 WHERE id = $1 OR n = $2", "by key"),
        VERDICT(T, "UPDATE t SET n = n + $2 WHERE id > $1", "by key"),
        VERDICT(T, "SELECT $1::int + $2", "by key"),
        VERDICT(T, "SELECT n + $2 FROM t WHERE id = $1 AND now() >= 'now'", "'now'"),
        VERDICT(T, "SELECT n + $2 AS größe FROM t WHERE id = $1", "double quotes"),
        VERDICT(T, "SELECT n + $2 AS \"größe\" FROM t WHERE id = $1", NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(for_the_table)
{
#define PARTED                                                                                     \
    "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);"                          \
    "CREATE TABLE part PARTITION OF t DEFAULT;"
    static const twin_verdict cases[] = {
        VERDICT(T TRIGGER("INSERT", "t"), insert, "trigger"),
        VERDICT(T TRIGGER("UPDATE", "t"), upsert, "trigger"),
        VERDICT(T TRIGGER("UPDATE", "t"), update, "trigger"),
        VERDICT(T TRIGGER("DELETE", "t"), erase, "trigger"),
        VERDICT(T TRIGGER("UPDATE OR DELETE", "t"), insert, NULL),
        VERDICT(T TRIGGER("INSERT", "t"), lookup, NULL),
        VERDICT(PARTED TRIGGER("INSERT", "part"), insert, "trigger"),
        VERDICT(T "CREATE TABLE log (n int8); CREATE RULE r AS ON INSERT TO t"
                  " DO ALSO INSERT INTO log SELECT count(*) FROM t",
                insert, "rule"),
        VERDICT(T "ALTER TABLE t RENAME TO b; CREATE VIEW t AS TABLE b", update, "view"),
        VERDICT(T "ALTER TABLE t ENABLE ROW LEVEL SECURITY", lookup, NULL),
        VERDICT(T "CREATE TABLE heir () INHERITS (t)", update, "inherit"),
        VERDICT(T "ALTER TABLE t ADD up int REFERENCES t", insert, NULL),
        VERDICT(PARTED "ALTER TABLE t ADD up int REFERENCES t", "INSERT INTO part VALUES ($1, $2)",
                "to itself"),
        VERDICT(T "CREATE TABLE c (id int REFERENCES t ON DELETE CASCADE)", erase, NULL),
        VERDICT(T "CREATE TABLE c (id int REFERENCES t ON DELETE CASCADE)", update, NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(for_a_foreign_table)
{
    observe(
        "DROP FOREIGN DATA WRAPPER IF EXISTS nothing CASCADE; CREATE FOREIGN DATA WRAPPER nothing;"
        "CREATE SERVER nowhere FOREIGN DATA WRAPPER nothing;"
        "CREATE TABLE t (id int, n int) PARTITION BY RANGE (id);"
        "CREATE TABLE near PARTITION OF t FOR VALUES FROM (0) TO (1000);"
        "CREATE FOREIGN TABLE far PARTITION OF t FOR VALUES FROM (-9) TO (0) SERVER nowhere");
    test_session s = test_open(PQB_MERGE);
    add_rows(&s, insert, "SELECT g, g" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, "foreign");
    test_close(&s);
}

SCENARIO(for_functions)
{
#define CALL "INSERT INTO t VALUES ($1 + 100, rows_now($2::int))"
    static const twin_verdict cases[] = {
        VERDICT(T ROWS_NOW("STABLE"), CALL, "function or operator"),
        VERDICT(T ROWS_NOW("VOLATILE"), CALL, "function or operator"),
        VERDICT(T "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql"
                  " AS 'INSERT INTO t VALUES ($1 + 200) RETURNING id'",
                "INSERT INTO t VALUES ($1 + 100, f($2))", "pass the result as a value"),
        VERDICT(T ROWS_NOW("STABLE"), "UPDATE t SET n = t.rows_now + $2 WHERE id = $1",
                "function or op"),
        VERDICT(T "CREATE FUNCTION twice(int) RETURNS int IMMUTABLE RETURN 2 * $1",
                "UPDATE t SET n = twice($2) + 0 * length(now()::text) WHERE id = $1", NULL),
        VERDICT(T, "INSERT INTO t VALUES (100 * $1 + generate_series(1, 2), $2)",
                "function or operator"),
        VERDICT(T "CREATE FUNCTION f(int, int) RETURNS int8 STABLE RETURN (SELECT count(*) FROM t);"
                  "CREATE OPERATOR <%> (FUNCTION = f, LEFTARG = int, RIGHTARG = int)",
                "INSERT INTO t VALUES ($1 + 100, $2 <%> 1)", "function or operator"),
        VERDICT(T ROWS_NOW("STABLE") "ALTER TABLE t ADD d int DEFAULT rows_now(0)", insert,
                "a default"),
        VERDICT(T ROWS_NOW("STABLE") "ALTER TABLE t ALTER n SET DEFAULT rows_now(0)", insert, NULL),
        VERDICT(T ROWS_NOW("STABLE") "ALTER TABLE t ADD CHECK (rows_now(0) > 0)", update,
                "a default"),
        VERDICT(T ROWS_NOW(
                    "STABLE") "CREATE DOMAIN d AS int DEFAULT rows_now(0); ALTER TABLE t ADD d d",
                insert, "a default"),
        VERDICT(T ROWS_NOW("STABLE") "CREATE DOMAIN d AS int CHECK (rows_now(0) > 0);"
                                     "CREATE TYPE c AS (d d); ALTER TABLE t ADD c c[]",
                insert, "a default"),
        VERDICT(
            T
            "CREATE TYPE e AS ENUM ('a'); ALTER TABLE t ADD e e;"
            "CREATE FUNCTION f(int) RETURNS e STABLE RETURN (SELECT 'a'::e FROM t WHERE id = 101);"
            "CREATE CAST (int AS e) WITH FUNCTION f AS ASSIGNMENT",
            "INSERT INTO t (id, e) VALUES ($1 + 100, $2::int)", "a default"),
        VERDICT(T "ALTER TABLE t ADD s serial",
                "INSERT INTO t VALUES ($1 + 100, $2 + nextval('t_s_seq'))", "sequence"),
        VERDICT(T "ALTER TABLE t ADD s serial", "UPDATE t SET s = DEFAULT, n = $2 WHERE id = $1",
                "sequence"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(for_locking_reads)
{
    static const twin_verdict cases[] = {
        VERDICT(T, "SELECT n + $2 FROM t WHERE id = $1 FOR UPDATE", "locks the rows"),
        VERDICT(T "CREATE TABLE o AS TABLE t",
                "UPDATE t SET n = (SELECT n FROM o WHERE id = $2 FOR KEY SHARE) WHERE id = $1",
                "locks the rows"),
        VERDICT(T "CREATE VIEW v AS TABLE t FOR SHARE", "SELECT n + $2 FROM v WHERE id = $1",
                "locks the rows"),
        VERDICT(T, "SELECT substring('abc' FROM n FOR $2::int) FROM t WHERE id = $1", NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(for_settings_that_a_chunk_changes)
{
#define SETTING(name) "length(current_setting(" name "))"
#define BY_DEFAULT(name) T "ALTER TABLE t ADD d int DEFAULT " SETTING(name)
    static const twin_verdict cases[] = {
        VERDICT(T, "UPDATE t SET n = $2 + " SETTING("'enable_seqscan'") " WHERE id = $1",
                "function"),
        VERDICT(T, "UPDATE t SET n = $2 + " SETTING("left('jit.', 3)") " WHERE id = $1",
                "function"),
        VERDICT(T, "UPDATE t SET n = $2 + " SETTING("'my.n', true") " WHERE id = $1", NULL),
        VERDICT(BY_DEFAULT("'lock_timeout'"), insert, "a default"),
        VERDICT(BY_DEFAULT("left('jit.', 3)"), insert, "a default"),
        VERDICT(BY_DEFAULT("'my.n', true"), insert, NULL),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(for_keys)
{
    static const twin_verdict cases[] = {
        VERDICT(T, "UPDATE t SET id = $2 + 100 WHERE id = $1", "does not assign"),
        VERDICT(T "CREATE UNIQUE INDEX ON t ((n + 1))", update, NULL),
        VERDICT(T "ALTER TABLE t ADD g int GENERATED ALWAYS AS (n) STORED UNIQUE", update, NULL),
        VERDICT(T "ALTER TABLE t ADD UNIQUE (n) DEFERRABLE", upsert, "deferrable"),
        VERDICT(T "CREATE INDEX ON t (n)", "UPDATE t SET n = $2 + 1 WHERE n = $1",
                "does not assign"),
        VERDICT(T, "DELETE FROM t WHERE n = $1 AND n = $2", "no index"),
        VERDICT(T "CREATE INDEX ON t (n)", "DELETE FROM t WHERE n = $1 AND id < $2", NULL),
        VERDICT(T, "UPDATE t SET n = $2 WHERE id = $1::float8", "another type"),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(for_the_run)
{
    const twin_case test = {insert, "SELECT g, g FROM generate_series(1, 3) g", "too short", NULL};

    observe(T);
    test_session s = test_open(PQB_MERGE);
    twin_run(&s, &test, TWIN_TEXT);
    test_close(&s);
}
