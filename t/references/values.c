/* A reference gives what waiting, reading the column as text and passing it on would. */
#include "ways.h"

#include <string.h>

static PGresult *must_succeed(PGconn *pg, const char *sql, int count, const char *value)
{
    PGresult *const result = PQexecParams(pg, sql, count, NULL, &value, NULL, NULL, 0);

    CHECK_STR(PQresultErrorMessage(result), "");
    return result;
}

/* With plain libpq, and then cold and warm. Each run is rolled back. */
static void compare(const test_session *s, const char *source, size_t column, const char *user,
                    int64_t warm_trips)
{
    test_context("%s; %s", source, user);
    test_query(s->pg, "BEGIN");
    PGresult *const first = must_succeed(s->pg, source, 0, NULL);
    PGresult *const second =
        must_succeed(s->pg, user, 1,
                     PQgetisnull(first, 0, (int)column) ? NULL : PQgetvalue(first, 0, (int)column));
    test_query(s->pg, "ROLLBACK");

    pqb_batch_clear(s->batch);
    pqb_add(s->batch, source);
    const char *const placeholder = NULL;
    pqb_add_params(s->batch, user, 1, NULL, &placeholder, NULL, NULL, 0);
    pqb_set_ref(s->batch, 0, 0, column);
    /* A statement may be learnt only when it repeats; and behind a proxy, the first run that
     * carries waits before it lets its savepoint go. */
    for (int run = 0; run < 4; run++) {
        test_query(s->pg, "BEGIN");
        const int64_t trips = trips_of(s, PQB_OK);
        test_query(s->pg, "ROLLBACK");
        CHECK(trips > 0);
        if (run == 3)
            CHECK_INT(trips, warm_trips);
        if (PQfformat(pqb_result(s->batch, 0), 0) == 0)
            CHECK_STR(picture_of(pqb_result(s->batch, 0)), picture_of(first));
        CHECK_STR(picture_of(pqb_result(s->batch, 1)), picture_of(second));
    }
    PQclear(first);
    PQclear(second);
}

static void compare_every_type(unsigned flags)
{
    enum { CARRIED = 18 }; /* the first so many */
    static const char *const cases[][2] = {
        {"int2", "-32768"},
        {"int8", "9223372036854775807"},
        {"numeric", "1.500"},
        {"float4", "0.1"},
        {"float8", "'-Infinity'"},
        {"float8", "1e-310"},
        {"bool", "true"},
        {"text", "''"},
        {"text", "'NULL'"},
        {"text", "E' a\\\\\"b'' {,} \\n\\u00e9'"},
        {"varchar", "'1'"},
        {"char(5)", "'ab'"},
        {"bytea", "'\\x00ff'"},
        {"uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"},
        {"timestamptz", "'2024-02-29 10:00:00.123456+05'"},
        {"date", "'0044-03-15 BC'"},
        {"timestamp", "'infinity'"},
        {"jsonb", "'\"x\"'"},
        {"\"char\"", "'x'"},
        {"name", "'n'"},
        {"interval", "'1 mon -2 days 3 s'"},
        {"inet", "'10.0.0.1'"},
        {"money", "12.5"},
        {"bit varying", "'101'"},
        {"json", "'{\"a\" : 1}'"},
        {"box", "'(1,1),(0,0)'"},
        {"regclass", "'pg_class'"},
        {"int[]", "'[0:1][1:1]={{1},{NULL}}'"},
        {"text[]", "ARRAY['', 'NULL', NULL]"},
        {"int4range", "'[1,5)'"},
        {"mood", "'so so'"},
        {"mood[]", "'{sad}'"},
        {"pair", "ROW(NULL, NULL)"},
        {"pair", "ROW(1, 'a \"b\"')"},
        {"code", "'abc'"},
        {"codes", "'{a}'"},
        {"\"Odd \"\"one\"", "7"},
    };
    observe("CREATE TYPE mood AS ENUM ('sad', 'so so'); CREATE TYPE pair AS (a int, b text);"
            "CREATE DOMAIN code AS varchar(3); CREATE DOMAIN codes AS code[];"
            "CREATE DOMAIN \"Odd \"\"one\" AS int");
    test_session s = test_open(flags);
    test_learn_route(&s);

    for (size_t n = 0; n < 2 * COUNT_OF(cases); n++) {
        const char *const type = cases[n / 2][0];
        /* Only the server can turn these from binary into text. A domain comes as its base. */
        const bool asks = flags != 0 && n % 2 == 0 && strcmp(type, "code") != 0 && type[1] != 'O';
        const char *const source =
            test_format("SELECT 0, CAST(%s AS %s)", n % 2 ? "NULL" : cases[n / 2][1], type);
        compare(&s, source, 1, test_format("SELECT $1::%s, num_nulls($1::%s)", type, type),
                n / 2 < CARRIED ? 1 : 2 + asks);
        if (n % 2 == 0)
            compare(&s, source, 1, "SELECT $1 || ''", 1);
    }
    test_close(&s);
}

SCENARIO(every_type_and_its_null)
{
    compare_every_type(0);
}

SCENARIO(every_type_from_binary_rows)
{
    compare_every_type(PQB_BINARY_RESULTS);
}

static test_session open_with_rows(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY, v varchar(9), \"returning\" int);"
            "INSERT INTO t VALUES (1, 'one', 10), (2, 'two', 20); CREATE TABLE u AS TABLE t;"
            "CREATE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT 2';"
            "CREATE PROCEDURE p(INOUT a int) LANGUAGE sql AS 'SELECT a + 1'");
    test_session s = test_open(0);
    test_learn_route(&s);
    return s;
}

SCENARIO(every_kind_of_source)
{
    static const struct {
        const char *sql;
        size_t column;
        int64_t trips;
    } cases[] = {
        {"SELECT * FROM t WHERE id = 1 FOR UPDATE; -- the end", 2, 1},
        {"SELECT id, id, v FROM t WHERE 1 = 1 ORDER BY id DESC LIMIT 1", 1, 1},
        {"(SELECT max(id) FROM t WHERE 1 = 1) UNION (SELECT 2)", 0, 1},
        {"SELECT id, id, v FROM t ORDER BY id DESC LIMIT 1", 1, 2},
        {"(SELECT max(id) FROM t) UNION (SELECT 2)", 0, 2},
        {"VALUES (1, 'a')", 1, 1},
        {"WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < 3) SELECT max(n) "
         "FROM r",
         0, 2},
        {"WITH a AS (DELETE FROM t WHERE id = 1 RETURNING v), b AS MATERIALIZED (TABLE a) TABLE b",
         0, 2},
        {"WITH a AS (SELECT 7 AS n) INSERT INTO t SELECT n FROM a RETURNING id", 0, 1},
        {"INSERT INTO public.t VALUES (3, 'x') RETURNING *", 1, 1},
        {"INSERT INTO t AS o VALUES (1) ON CONFLICT (id) DO UPDATE SET v = 'y' RETURNING 5, *, 6",
         4, 2},
        {"UPDATE ONLY t o SET v = 'z' WHERE o.returning = 10 RETURNING id + 1 AS returning, *", 0,
         1},
        {"UPDATE t SET v = 'z' WHERE id = 1 RETURNING f(), v", 1, 1},
        {"UPDATE t SET v = 'z' WHERE id = 1 RETURNING lower(v)", 0, 2},
        {"UPDATE t SET v = 'z' WHERE (t.id = 1) RETURNING t.v AS w", 0, 1},
        {"UPDATE u SET id = id + 1 WHERE v = 'one' RETURNING *, id - 1", 3, 2},
        {"UPDATE t SET v = u.v FROM u WHERE t.id = 1 AND u.id = 2 RETURNING u.*", 1, 2},
        {"DELETE FROM t WHERE id = 2 RETURNING t", 0, 1},
        {"DELETE FROM t USING u WHERE t.id = 1 AND u.id = 2 RETURNING *", 4, 2},
        {"DELETE FROM t WHERE id = 2 RETURNING f()", 0, 2},
        {"DELETE FROM t WHERE id = 2 RETURNING (t.*), 5", 1, 2},
        {"DELETE FROM t WHERE id = 2 RETURNING t.* AS whole, 5", 1, 2},
        {"SHOW work_mem", 0, 2},
        {"CALL p(1)", 0, 2},
    };
    test_session s = open_with_rows();

    for (size_t n = 0; n < COUNT_OF(cases); n++)
        compare(&s, cases[n].sql, cases[n].column, "SELECT $1::text, count(*) FROM t",
                cases[n].trips);
    test_close(&s);
}

/* Nothing in these texts shows that the column has a new value each time. */
SCENARIO(a_volatile_column_is_evaluated_once)
{
    static const char *const sources[] = {
        "INSERT INTO stamped VALUES (1) RETURNING stamp",
        "INSERT INTO stamped VALUES (1) RETURNING stamp, *",
        "INSERT INTO t VALUES (1) RETURNING t.ticket",
        "INSERT INTO t VALUES (1) RETURNING length(id)",
        "INSERT INTO t VALUES (1) RETURNING ## id",
        "INSERT INTO t VALUES (1) RETURNING t::int8",
        "INSERT INTO t VALUES (1) RETURNING t + 1",
    };
    observe("CREATE TABLE t (id int); CREATE SEQUENCE s;"
            "CREATE VIEW stamped AS SELECT id, nextval('s') AS stamp FROM t;"
            "CREATE FUNCTION ticket(t) RETURNS int8 LANGUAGE sql AS $$SELECT nextval('s')$$;"
            "CREATE FUNCTION length(int) RETURNS int8 LANGUAGE sql AS $$SELECT nextval('s')$$;"
            "CREATE OPERATOR ## (RIGHTARG = int, FUNCTION = length);"
            "CREATE FUNCTION plus(t, int) RETURNS int8 LANGUAGE sql AS $$SELECT nextval('s')$$;"
            "CREATE OPERATOR + (LEFTARG = t, RIGHTARG = int, FUNCTION = plus);"
            "CREATE CAST (t AS int8) WITH FUNCTION ticket");
    test_session s = test_open(0);

    for (size_t n = 0; n < 4 * COUNT_OF(sources); n++) {
        test_context("%s, run %zu", sources[n / 4], n % 4);
        FILL(s.batch, sources[n / 4]);
        pqb_add(s.batch, "SELECT $1::int8", pqb_ref(0, 0));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 1), first_value(s.batch, 0));
    }
    test_close(&s);
}

/* The server carries a value only where the planner has no use for it, and one table types it. */
SCENARIO(every_place_for_a_reference)
{
    static const char *const carried[] = {
        "SELECT $1",
        "SELECT $1 UNION SELECT id FROM t ORDER BY 1",
        "SELECT id + $1 FROM t JOIN u USING (id) ORDER BY 1",
        "SELECT ($1)::int, CAST($1 AS int8), CASE WHEN false THEN 1 ELSE $1 END, $1 AS a, '$1'",
        "SELECT generate_series(1, $1::int)",
        "SELECT v FROM t WHERE id = $1 /* $1 */",
        "SELECT v FROM public.t AS o WHERE ($1 = o.id) AND o.returning IN ($1, 10) FOR SHARE",
        "SELECT * FROM pair WHERE b = $1 AND a = $1 ORDER BY a LIMIT 1",
        "INSERT INTO t VALUES ($1 + 5) RETURNING *",
        "INSERT INTO t (v, id) VALUES ($1, 9), ('b', 10) RETURNING v",
        "INSERT INTO t VALUES ($1) ON CONFLICT (id) DO UPDATE SET v = $1 + 1 RETURNING v",
        "INSERT INTO pair SELECT $1, id + 5 FROM t WHERE v <> '' RETURNING *",
        "UPDATE t SET id = $1 + 7 WHERE id = $1 RETURNING *, $1",
        "UPDATE t SET v = $1 WHERE id > 0 RETURNING v",
        "DELETE FROM t WHERE id = $1::int RETURNING v",
    };
    static const char *const awaited[] = {
        "SELECT id FROM t WHERE v LIKE $1",
        "SELECT v FROM t WHERE id >= $1 ORDER BY 1",
        "SELECT v FROM t WHERE id = ANY (ARRAY[$1::int])",
        "SELECT v FROM t WHERE id = $1 AND true OR id = 2 ORDER BY 1",
        "SELECT v FROM u WHERE id = $1",
        "SELECT * FROM pair WHERE a = $1",
        "SELECT * FROM pair WHERE b = $1 AND a = 1",
        "SELECT * FROM pair WHERE c = $1",
        "SELECT * FROM parted WHERE id = $1",
        "SELECT t.v FROM t JOIN u USING (id) WHERE id = $1",
        "SELECT id + $1 FROM t GROUP BY id + $1 ORDER BY 1",
        "SELECT id FROM t ORDER BY id LIMIT $1",
        "SELECT (SELECT count(*) FROM t WHERE id > $1::int)",
        "SELECT generate_series(1, $1)",
        "INSERT INTO pair SELECT id, 7 FROM t WHERE id > $1 RETURNING *",
        "UPDATE t SET (v, id) = ('w', $1 + 7) WHERE id = 1 RETURNING *",
        "WITH gone AS (DELETE FROM t WHERE id = $1 RETURNING v) SELECT * FROM gone",
        "CALL p($1)",
    };
    observe("CREATE TABLE pair (a int, b int, c int, PRIMARY KEY (a, b) INCLUDE (c));"
            "CREATE UNIQUE INDEX ON pair (c) WHERE c > 0; INSERT INTO pair VALUES (1, 1, 1);"
            "CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);"
            "CREATE TABLE part PARTITION OF parted DEFAULT");
    test_session s = open_with_rows();

    for (size_t n = 0; n < COUNT_OF(carried); n++)
        compare(&s, "SELECT 1", 0, carried[n], 1);
    for (size_t n = 0; n < COUNT_OF(awaited); n++)
        compare(&s, "SELECT 1", 0, awaited[n], 2);
    compare(&s, "SELECT '{2,5}'", 0, "SELECT 2 = ANY (($1))", 2);
    test_close(&s);
}

SCENARIO(a_reference_keeps_its_explicit_type_and_its_binary_neighbours)
{
    test_session s = test_open(0);

    pqb_add(s.batch, "SELECT '7', 8");
    pqb_add(s.batch, "SELECT format('%s %s %s %s', pg_typeof($1), $2, $3, $4::int)",
            pqb_typed(INT8_OID, pqb_ref(0, 0)), pqb_bytes("\0a", 2),
            pqb_typed(TEXT_OID, pqb_lend(pqb_text_n(repeated('x', 100), 70))), pqb_ref(0, 1));
    for (int run = 0; run < 3; run++) {
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 1), test_format("bigint \\x0061 %s 8", repeated('x', 70)));
    }
    test_close(&s);
}

static void count_rows(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)batch, (void)i;
    *(int *)data += PQntuples(rows);
}

SCENARIO(a_source_need_not_keep_its_rows)
{
    test_session s = open_shop(PQB_DISCARD_ROWS);
    int rows = 0;

    add_order(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(trips_of(&s, PQB_OK), 1);
    CHECK_INT(pqb_row_count(s.batch, 0), 0);

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, ADD_ORDER, pqb_int(2));
    pqb_on_rows(s.batch, count_rows, &rows);
    pqb_add(s.batch, ADD_LINE, pqb_ref(0, 0), pqb_int(1));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(rows, 1);
    CHECK_SEEN("SELECT of FROM line ORDER BY of", "1,2,3");
    test_close(&s);
}

SCENARIO(a_reference_outlasts_a_commit_and_a_rollback)
{
    test_session s = open_with_ids(0);

    FILL(s.batch, "BEGIN", "SELECT 1", "SAVEPOINT a", "SELECT 2", "ROLLBACK TO a");
    pqb_add(s.batch, INSERT_ID, pqb_ref(3, 0));
    pqb_add(s.batch, "COMMIT");
    pqb_add(s.batch, INSERT_ID, pqb_ref(1, 0));
    for (int run = 0; run < 2; run++) {
        observe("DELETE FROM t");
        CHECK(trips_of(&s, PQB_OK) > 0);
        CHECK_SEEN(IDS, "1,2");
    }
    test_close(&s);
}

SCENARIO(a_parameter_shows_what_was_passed_on)
{
    test_session s = open_shop(0);
    const char *bytes = NULL;
    size_t length = 0;

    add_order(s.batch, 1, 1);
    CHECK_INT(pqb_parameter(s.batch, 1, 0, &bytes, &length, NULL), PQB_E_PENDING);
    for (int run = 1; run <= 2; run++) {
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_OK(pqb_parameter(s.batch, 1, 0, &bytes, &length, NULL));
        CHECK_STR(test_format("%.*s", (int)length, bytes), test_format("%d", run));
    }
    test_close(&s);
}

SCENARIO(calls_that_save_glue)
{
    test_session s = test_open(0);
    const char *text = NULL;

    CHECK(pqb_last_index(s.batch) == PQB_NO_STATEMENT && pqb_last_index(NULL) == PQB_NO_STATEMENT);
    pqb_add(s.batch, "SELECT $1 AS a, $2 AS \"B\", 'c' AS a", pqb_text_or_null(NULL),
            pqb_text_or_null("b"));
    pqb_expect(s.batch, 1, 1);
    CHECK_INT(pqb_last_index(s.batch), 0);
    CHECK(pqb_column(s.batch, 0, "a") == PQB_NO_COLUMN);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_get_text(s.batch, 0, 0, pqb_column(s.batch, 0, "a"), &text, NULL), PQB_E_NULL);
    CHECK_OK(pqb_get_text(s.batch, 0, 0, pqb_column(s.batch, 0, "B"), &text, NULL));
    CHECK_STR(text, "b");
    CHECK_INT(pqb_get_text(s.batch, 0, 0, pqb_column(s.batch, 0, "b"), &text, NULL), PQB_E_RANGE);
    CHECK(pqb_column(s.batch, 0, "pqb:carry") == PQB_NO_COLUMN);
    CHECK(pqb_column(s.batch, 1, "a") == PQB_NO_COLUMN &&
          pqb_column(NULL, 0, "a") == PQB_NO_COLUMN);
    CHECK(pqb_column(s.batch, 0, NULL) == PQB_NO_COLUMN);
    test_close(&s);
}
