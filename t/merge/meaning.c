/* Merged SQL means what the statement meant, whatever privileges, casts and operators there are. */
#include "twin.h"

#define ADD_COUNTING_TRIGGER                                                                       \
    "CREATE TABLE log (n int8); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql"           \
    " SET search_path = public"                                                                    \
    " AS 'BEGIN INSERT INTO log SELECT count(*) FROM t; RETURN NULL; END';"                        \
    "CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()"

static void run_rows(test_session *s, const char *sql, const char *values, int status)
{
    test_session source = {.pg = test_observer(), .batch = s->batch};

    test_context("%s", sql);
    pqb_batch_clear(s->batch);
    add_rows(&source, sql, values);
    CHECK_RUN(s->conn, s->batch, status);
}

static void merge_rows(test_session *s, const char *sql, const char *values)
{
    run_rows(s, sql, values, PQB_OK);
    check_merged(s->batch, NULL);
}

/* ---- Privileges ---- */

static const char with_default[] = "INSERT INTO t (id, r) VALUES ($1, DEFAULT)";

/* A session of a role that has only the privileges which the grants give it. */
static test_session open_as_clerk(const char *grants)
{
    observe("SET client_min_messages = error; DROP TABLE IF EXISTS t;"
            "DO 'BEGIN CREATE ROLE clerk; CREATE ROLE chief;"
            " EXCEPTION WHEN duplicate_object THEN END';"
            "REVOKE chief FROM clerk; GRANT USAGE ON SCHEMA public TO clerk, chief;"
            "CREATE TABLE t (id int, r int DEFAULT 7, n int); CREATE UNIQUE INDEX ON t (n);"
            "GRANT ALL ON t TO chief");
    observe(grants);
    const test_session s = test_open(PQB_MERGE);
    test_query(s.pg, "SET ROLE clerk");
    return s;
}

static void check_denied(test_session *s, const char *sql, const char *values)
{
    run_rows(s, sql, values, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s->batch), "42501");
    CHECK_INT(pqb_error_index(s->batch), 0);
}

SCENARIO(default_needs_the_privilege_to_insert)
{
    test_session s = open_as_clerk("GRANT INSERT (id) ON t TO clerk");

    check_denied(&s, with_default, "SELECT g" FORTY);
    check_denied(&s, "INSERT INTO t VALUES ($1, DEFAULT)", "SELECT g" FORTY);
    check_denied(&s, "INSERT INTO t (r) VALUES (DEFAULT)", "SELECT" FORTY);
    CHECK_SEEN("SELECT count(*) FROM t", "0");
    merge_rows(&s, "INSERT INTO t (id) VALUES ($1)", "SELECT g" FORTY);
    merge_rows(&s, "INSERT INTO t VALUES (DEFAULT)", "SELECT" FORTY);
    test_close(&s);
}

SCENARIO(a_privilege_is_lost_later)
{
    /* None of these changes a row of pg_attribute, or shows in a statement's text. */
    static const struct {
        const char *grant;
        const char *elsewhere;
        const char *here;
    } losses[] = {
        {"GRANT INSERT ON t TO clerk", "REVOKE INSERT ON t FROM clerk", "SELECT"},
        {"GRANT chief TO clerk", "REVOKE chief FROM clerk", "SELECT"},
        {"CREATE OR REPLACE PROCEDURE demote() LANGUAGE sql AS 'SET ROLE clerk'", "SELECT",
         "CALL demote()"},
    };

    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        test_session s = open_as_clerk("GRANT INSERT (id) ON t TO PUBLIC");
        observe(losses[i].grant);
        if (losses[i].here[0] == 'C')
            test_query(s.pg, "SET ROLE chief");
        merge_rows(&s, with_default, "SELECT g" FORTY);
        observe(losses[i].elsewhere);
        test_query(s.pg, losses[i].here);
        check_denied(&s, with_default, "SELECT g" FORTY);
        CHECK_SEEN("SELECT count(*) FROM t", "40");
        test_close(&s);
    }
}

static void check_refused_rows(test_session *s, const char *sql)
{
    pqb_batch_clear(s->batch);
    add_rows(s, sql, "SELECT g, g" FORTY);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    check_merged(s->batch, "SELECT on the whole table");
}

SCENARIO(each_column_privilege_counts)
{
    static const char *const privileges[] = {"SELECT (id)", "SELECT (r)", "SELECT (n)",
                                             "INSERT (id)", "INSERT (r)", "INSERT (n)",
                                             "UPDATE (id)", "UPDATE (r)"};
    static const char *const statements[] = {
        "INSERT INTO t VALUES ($1, DEFAULT, $2) ON CONFLICT DO NOTHING RETURNING r",
        "INSERT INTO t (id, n) VALUES ($1, $2) ON CONFLICT (n) DO UPDATE SET r = $1, id = DEFAULT",
        "INSERT INTO t (id, n) VALUES ($1, $2) ON CONFLICT (n) DO UPDATE SET id = t.id + $1",
        "UPDATE t SET r = DEFAULT WHERE n = $1 AND id <> $2",
        "DELETE FROM t WHERE n = $1 AND n = $2 RETURNING *",
        "SELECT id FROM t WHERE n = $1 AND n = $2 ORDER BY r",
    };
    const char *const values[] = {"1", "1"};

    for (size_t p = 0; p < COUNT_OF(privileges); p++) {
        test_session s = open_as_clerk(test_format(
            "GRANT SELECT (id, r, n), INSERT (id, r, n), UPDATE (id, r), DELETE ON t TO clerk;"
            "REVOKE %s ON t FROM clerk",
            privileges[p]));
        for (size_t i = 0; i < COUNT_OF(statements); i++) {
            PGresult *const alone =
                PQexecParams(s.pg, statements[i], 2, NULL, values, NULL, NULL, 0);
            if (PQresultStatus(alone) == PGRES_FATAL_ERROR)
                check_denied(&s, statements[i], "SELECT g, g" FORTY);
            else if (statements[i][0] == 'U' || statements[i][0] == 'D')
                check_refused_rows(&s, statements[i]);
            else
                merge_rows(&s, statements[i], "SELECT g, g" FORTY);
            PQclear(alone);
        }
        test_close(&s);
    }
}

/* ---- Casts ---- */

static void create_cast(const char *from, const char *to, const char *result)
{
    static int casts;

    casts++;
    observe(test_format("CREATE FUNCTION cast_%d(%s) RETURNS %s IMMUTABLE RETURN '%s'::%s;"
                        "CREATE CAST (%s AS %s) WITH FUNCTION cast_%d AS IMPLICIT",
                        casts, from, to, result, to, from, to, casts));
}

SCENARIO(a_cast_from_text_to_an_array)
{
    static const char insert[] = "INSERT INTO t VALUES ($1)";

    observe("CREATE TABLE t (a text[])");
    test_session s = test_open(PQB_MERGE);
    merge_rows(&s, insert, "SELECT '{a,b}'" FORTY);
    create_cast("text", "text[]", "{cast}");
    test_session late = test_open(PQB_MERGE);
    run_rows(&late, insert, "SELECT '{a,b}'" FORTY, PQB_OK);
    CHECK_SEEN("SELECT DISTINCT a FROM t", "{a,b}");
    test_close(&late);
    for (int i = 0; i < 2; i++) {
        run_rows(&s, insert, "SELECT '{a,b}'" FORTY, PQB_OK);
        CHECK_SEEN("SELECT DISTINCT a FROM t", "{a,b}");
        check_merged(s.batch, i == 0 ? "attempt failed" : "cast from text");
    }
    run_rows(&s, "SELECT 1 FROM t WHERE a = $1", "SELECT '{a,b}'" FORTY, PQB_OK);
    CHECK_INT(pqb_affected(s.batch, 0), 160);
    test_close(&s);
}

/* ---- All the SQL that the library writes ---- */

#define KEY(n) "md5(concat(" n "))::uuid"

/* Uses no operator but = on the keys, so that whatever else is reached is the library's doing. */
static void merge_every_kind(test_session *s)
{
    merge_rows(s, "INSERT INTO t VALUES ($1, $2, DEFAULT, $3)",
               "SELECT " KEY("g") ", g, ARRAY[g]" FORTY);
    merge_rows(s, "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING",
               "SELECT " KEY("g + 20") FORTY);
    CHECK_INT(pqb_affected(s->batch, 19), 0);
    CHECK_INT(pqb_affected(s->batch, 20), 1);
    merge_rows(s, "INSERT INTO t VALUES ($1) ON CONFLICT (k) DO UPDATE SET n = $2",
               "SELECT " KEY("g") ", 2 * g" FORTY);
    CHECK_SEEN("SELECT sum(n) FROM t", "1640");
    merge_rows(s, "UPDATE t SET n = $2 WHERE k = $1", "SELECT " KEY("g") ", 3 * g" FORTY);
    merge_rows(s, "SELECT n FROM t WHERE k = $1", "SELECT " KEY("g") FORTY);
    CHECK_STR(PQgetvalue(pqb_result(s->batch, 39), 0, 0), "120");
    merge_rows(s, "DELETE FROM t WHERE k = $1", "SELECT " KEY("g + 40") FORTY);
    CHECK_SEEN("SELECT count(*), sum(n), sum(a[1]) FROM t", "40|2460|820");

    /* The server must compare these keys, and finds two that are equal. */
    static const char update[] = "UPDATE clock SET n = $2 WHERE k = $1";
    merge_rows(s, update, "SELECT make_time(1, g, 0), g" FORTY);
    run_rows(s, update, "SELECT CASE g WHEN 2 THEN '1:1' ELSE concat('1:', g, ':0') END, g" FORTY,
             PQB_OK);
    check_merged(s->batch, "attempt failed");
    CHECK_SEEN("SELECT n FROM clock", "2");

    /* Summed, with keys of both kinds. */
    merge_rows(s, "UPDATE t SET n = COALESCE(n, $2) WHERE k = $1 RETURNING n",
               "SELECT " KEY("g / 8") ", g" FORTY);
    CHECK_STR(PQgetvalue(pqb_result(s->batch, 39), 0, 0), "15");
    merge_rows(s, "UPDATE clock SET n = GREATEST(n, $2) WHERE k = $1", "SELECT '1:1', g" FORTY);
    CHECK_SEEN("SELECT n FROM clock", "40");

    /* These reach further: by a trigger, a view, a policy, and foreign keys. */
    merge_rows(s, "INSERT INTO twig VALUES ($1, $2)", "SELECT " KEY("g") ", " KEY("1") FORTY);
    merge_rows(s, "INSERT INTO tree VALUES ($1, $2)", "SELECT " KEY("g") ", " KEY("1") FORTY);
    merge_rows(s, "INSERT INTO leaf VALUES ((SELECT k FROM trees WHERE k = $1))",
               "SELECT " KEY("g") FORTY);
    merge_rows(s, "UPDATE tree SET k = $1, up = $1 WHERE k = $1", "SELECT " KEY("g") FORTY);
    merge_rows(s, "WITH w AS (SELECT $1::integer AS n) TABLE w", "SELECT g" FORTY);
    CHECK_SEEN("SELECT count(*) FROM leaf", "40");
    merge_rows(s, "DELETE FROM tree WHERE k = $1", "SELECT " KEY("g") FORTY);
    CHECK_SEEN("SELECT count(*), (SELECT count(*) FROM trail) FROM leaf", "0|80");

    /* The guard still sees a change. */
    observe(ADD_COUNTING_TRIGGER);
    run_rows(s, "INSERT INTO t VALUES ($1) ON CONFLICT DO NOTHING", "SELECT " KEY("-g") FORTY,
             PQB_OK);
    CHECK_SEEN("SELECT count(DISTINCT n) FROM log", "40");
}

/* Has something for every part of the questions and of the guard to find. */
static void create_tables(void)
{
    observe("CREATE FUNCTION one() RETURNS int IMMUTABLE RETURN 1;"
            "CREATE DOMAIN positive AS int CHECK (VALUE >= one());"
            "CREATE TABLE t (k uuid PRIMARY KEY, n int CHECK (n > 0), d positive DEFAULT one(), a "
            "int[])"
            " PARTITION BY HASH (k);"
            "CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
            "CREATE TABLE clock (k time PRIMARY KEY, n int); INSERT INTO clock VALUES ('1:1')");
    observe(
        "CREATE TABLE tree (k uuid PRIMARY KEY, up uuid);"
        "CREATE TABLE twig (k uuid PRIMARY KEY, up uuid REFERENCES twig);"
        "CREATE TABLE leaf (k uuid REFERENCES tree ON DELETE CASCADE); CREATE TABLE trail (k uuid);"
        "ALTER TABLE tree ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON tree USING (true);"
        "CREATE VIEW trees AS TABLE tree;"
        "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN INSERT INTO public.trail VALUES (NEW.k); RETURN NULL; END';"
        "CREATE TRIGGER keep AFTER INSERT ON tree FOR EACH ROW EXECUTE FUNCTION keep();"
        "CREATE TRIGGER told AFTER UPDATE ON tree FOR EACH ROW EXECUTE FUNCTION keep();"
        "COMMENT ON TRIGGER told ON tree IS 'pqbatch: may merge'");
}

SCENARIO(casts_between_built_in_types)
{
    static const char *const casts[][3] = {
        {"text", "int4", "0"}, {"text", "int8", "0"},      {"text", "oid", "0"},
        {"text", "bool", "f"}, {"int4", "text", "0"},      {"xid", "text", "0"},
        {"oid", "text", "0"},  {"text[]", "name[]", "{}"}, {"int8[]", "oid[]", "{}"},
    };
    test_session s = test_open(PQB_MERGE);

    create_tables();
    for (size_t i = 0; i < COUNT_OF(casts); i++)
        create_cast(casts[i][0], casts[i][1], casts[i][2]);
    merge_every_kind(&s);
    test_close(&s);
}

SCENARIO(every_name_is_taken_ahead_of_pg_catalog)
{
    test_session s = test_open(PQB_MERGE);

    create_tables();
    observe("CALL traps.shadow_operators('public', '{uuid, time, timetz, interval}');"
            "CALL traps.shadow_functions('public'); CALL traps.shadow_types_and_tables('public')");
    test_query(s.pg, "CALL traps.shadow_types_and_tables('pg_temp');"
                     "SET search_path = public, pg_catalog");
    merge_every_kind(&s);
    test_close(&s);
}

/* ---- Operators ---- */

#define OPERATOR(name, left, right, type, result)                                                  \
    "CREATE FUNCTION f(a " left ", b " right ") RETURNS " type " IMMUTABLE RETURN " result ";"     \
    "CREATE OPERATOR " name " (FUNCTION = f, LEFTARG = " left ", RIGHTARG = " right ");"

/* public comes after pg_catalog, so this operator wins by its signature alone. */
SCENARIO(the_equality_of_a_key_is_redefined)
{
    static const char schema[] =
        OPERATOR("=", "varchar", "varchar", "bool",
                 "lower(a) = lower(b)") "CREATE TABLE t (k varchar UNIQUE, id int UNIQUE, n int); "
                                        "INSERT INTO t VALUES ('a', 1, 0)";
    static const twin_case cases[] = {
        {.sql = "UPDATE t SET n = n + 1 WHERE k = $1",
         .values = "SELECT CASE g WHEN 1 THEN 'a' WHEN 2 THEN 'A' ELSE g::text END" FORTY,
         .why = "operator of your own"},
        {.sql = "UPDATE t SET n = n + 1 WHERE id = $1", .values = "SELECT g" FORTY},
    };
    twin_table(schema, cases, COUNT_OF(cases));
}

SCENARIO(the_plus_of_a_counter_is_redefined)
{
    static const char schema[] = OPERATOR(
        "+", "int2", "int4", "int4",
        "a * 2") "CREATE TABLE t (k int UNIQUE, n int2); SET search_path = public, pg_catalog";
    static const twin_case cases[] = {
        {.sql = "INSERT INTO t VALUES ($1, 1) ON CONFLICT (k) DO UPDATE SET n = t.n + 1",
         .values = "SELECT g % 10" FORTY},
    };
    twin_table(schema, cases, COUNT_OF(cases));
}

/* The original's parameter has no type yet, and so never meets this operator. */
SCENARIO(an_operator_takes_a_domain_and_its_base_type)
{
    static const char schema[] =
        "CREATE DOMAIN d AS int; CREATE TABLE t (k d);"
        "INSERT INTO t VALUES (0);" OPERATOR("<", "d", "int", "bool", "false");
    static const twin_case cases[] = {
        {.sql = "SELECT k FROM t WHERE k < $1",
         .values = "SELECT g" FORTY,
         .why = "operator of your own"},
    };
    twin_table(schema, cases, COUNT_OF(cases));
}

SCENARIO(an_extension_brings_its_own_equality)
{
    static const twin_case cases[] = {
        {.sql = "UPDATE t SET n = n + 1 WHERE k = $1", .values = "SELECT 'a' || g" FORTY},
    };
    twin_table("CREATE EXTENSION citext; CREATE TABLE t (k citext UNIQUE, n int);"
               "INSERT INTO t VALUES ('A1', 0)",
               cases, COUNT_OF(cases));
}

SCENARIO(the_remainder_is_redefined)
{
    static const twin_case cases[] = {
        {.sql = "INSERT INTO t VALUES ($1) ON CONFLICT (k) DO UPDATE SET n = $2",
         .values = "SELECT g, g" FORTY},
    };
    twin_table(OPERATOR("%", "int4", "int4", "int4",
                        "0") "CREATE TABLE t (k int UNIQUE, n int); INSERT INTO t SELECT g" FORTY
                             ";"
                             "SET search_path = public, pg_catalog",
               cases, COUNT_OF(cases));
}

/* An operator that might write stops only the statements that could be using it. */
SCENARIO(keywords_stand_for_operators)
{
    static const struct {
        const char *sign;
        const char *expression;
    } cases[] = {
        {"=", "$1 IN (1, 2)"},
        {"<>", "$1 NOT IN (1, 2)"},
        {"<>", "$1 != 1"},
        {"=", "CASE $1::int WHEN 1 THEN true END"},
        {"=", "NULLIF($1, 1) IS NULL"},
        {"=", "$1 IS DISTINCT FROM 1"},
        {">=", "$1 BETWEEN 1 AND 2"},
        {"<=", "$1 BETWEEN 1 AND 2"},
        {"<", "$1 NOT BETWEEN 1 AND 2"},
        {">", "$1 NOT BETWEEN 1 AND 2"},
        {"~~", "$1 LIKE '1'"},
        {"!~~", "$1 NOT LIKE '1'"},
        {"~~*", "$1 ILIKE '1'"},
        {"!~~*", "$1 NOT ILIKE '1'"},
        {"~", "$1 SIMILAR TO '1'"},
        {"!~", "$1 NOT SIMILAR TO '1'"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const twin_case both[] = {
            {.sql = "INSERT INTO t VALUES ($1::int IS NULL)", .values = "SELECT g" FORTY},
            {.sql = test_format("INSERT INTO t VALUES (%s)", cases[i].expression),
             .values = "SELECT g" FORTY,
             .why = "function or operator"}};
        twin_table(
            test_format("CREATE TABLE t (b bool); CREATE FUNCTION f(point, point) RETURNS bool"
                        " VOLATILE RETURN true;"
                        "CREATE OPERATOR %s (FUNCTION = f, LEFTARG = point, RIGHTARG = point)",
                        cases[i].sign),
            both, COUNT_OF(both));
    }
}
