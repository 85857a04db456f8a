/* SQL as programs write it: with literals, comments, casts and several rows. */
#include "twin.h"

#include <string.h>

/* Forty statements from a format, in which %1$s is the number g. */
#define EACH(...) "SELECT format($sql$" __VA_ARGS__ ")" FORTY
#define TEXTS(sql) EACH(sql "$sql$, g")
/* %2$s is one of these, in turn. */
#define TEXTS_WITH(sql, choices)                                                                   \
    "SELECT format($sql$" sql "$sql$, g, c[g % cardinality(c) + 1])" FORTY                         \
    ", string_to_array($list$" choices "$list$, '|') c"

#define AS_WRITTEN "might mean something else"
#define UNLIKE "no neighbour"

static const char schema[] =
    "CREATE DOMAIN days AS interval day; CREATE DOMAIN positive AS int CHECK (VALUE > 0);"
    "CREATE TABLE t (id int PRIMARY KEY, n int, small int2, big int8, x numeric, r real, f float8,"
    " note text, v varchar(3), ok bool, at timestamptz, b bytea, bits varbit, span interval,"
    " p positive, a int[], day date, price numeric(3,1));"
    "INSERT INTO t (id, n, small, r, note) SELECT g, g, g, g / 10.0, g" FORTY ";"
    "CREATE TABLE log (id int GENERATED ALWAYS AS IDENTITY, host text, n int, line text);"
    "CREATE TABLE tree (id int PRIMARY KEY, up int REFERENCES tree);"
    "CREATE TABLE spans (whole interval day, d days)";

static void run_cases(const twin_case *cases, size_t count)
{
    test_session s = test_open(PQB_MERGE);

    observe(schema);
    for (size_t i = 0; i < count; i++) {
        const int64_t resends = pqb_counter(s.conn, PQB_COUNT_RESENDS);
        twin_run(&s, &cases[i], i % 2 == 0 ? TWIN_TEXT : TWIN_BINARY_RESULTS);
        if (cases[i].error == NULL)
            CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), resends);
    }
    test_close(&s);
}

#define MERGES(query)                                                                              \
    {                                                                                              \
        .values = (query)                                                                          \
    }
#define STAYS(query, reason)                                                                       \
    {                                                                                              \
        .values = (query), .why = (reason)                                                         \
    }
#define FAILS(query, what)                                                                         \
    {                                                                                              \
        .values = (query), .error = (what)                                                         \
    }

SCENARIO(literals_merge)
{
    static const twin_case cases[] = {
        MERGES(
            TEXTS("INSERT INTO log (host, n, line) VALUES ('a%1$s', %1$s, 'it''s') RETURNING *")),
        MERGES(TEXTS_WITH("INSERT INTO public.log OVERRIDING SYSTEM VALUE VALUES (-%s, %s);",
                          "NULL|''|E'\\b\\f\\n\\r\\t\\\"\\\\\\''|$$'$$|$a$$$ $a$|'é\\'|5|-0")),
        MERGES(TEXTS_WITH("UPDATE \"t\" SET \"n\" = %1$s, \"note\" = %2$s,"
                          " \"at\" = '2026-01-02'::timestamptz WHERE \"t\".\"id\" = %1$s",
                          "NULL|'a'|'b'")),
        MERGES(TEXTS_WITH("UPDATE t SET at = %2$s WHERE id = %1$s",
                          "'2026-01-02'::timestamp with time zone|NULL|null")),
        MERGES(TEXTS_WITH("UPDATE t SET x = %2$s, r = %2$s, f = %2$s WHERE %1$s = id",
                          "1|0.1|-.5|1e3|1.E-2|16777217|-0.0|99999999999999999999|'NaN'|NULL|007")),
        MERGES(TEXTS_WITH("UPDATE t SET big = %2$s WHERE id IN (%1$s)",
                          "1|-2147483648|- 9223372036854775808|5000000000|'7'")),
        MERGES(TEXTS_WITH("UPDATE t SET ok = %2$s WHERE id = %1$s", "true|FALSE|NULL|'yes'")),
        MERGES(TEXTS_WITH("UPDATE t SET bits = %2$s, b = '\\x00ff', span = '1', p = %1$s,"
                          " a = '{%1$s}' WHERE id = %1$s",
                          "'101'|'x1F'|'1'")),
        MERGES(TEXTS("UPDATE t SET n = (t.n + -%1$s), note = note || '%1$s' WHERE id=%1$s")),
        MERGES(TEXTS("UPDATE t SET v = 'abcd%1$s'::varchar(3) WHERE id = %1$s::int8")),
        MERGES(TEXTS("SELECT id, 1 FROM t WHERE id BETWEEN %1$s AND 30 AND note LIKE '%1$s%%'"
                     " OR small IN (%1$s, 2) ORDER BY 1 LIMIT 21")),
        MERGES(TEXTS("INSERT INTO t (id, n) VALUES (%1$s, 1) ON CONFLICT (id) DO UPDATE"
                     " SET n = t.n + %1$s, note = 'n%1$s' WHERE t.small > 5 RETURNING n, 7")),
        MERGES(TEXTS_WITH("UPDATE t SET note = N'%1$s ', at = %2$s WHERE id = %1$s",
                          "DATE '2026-01-02 03:04'|NULL|'2026-01-03 04:05'::date")),
        MERGES(TEXTS("INSERT INTO log (host, line) VALUES (n'é%1$s ', interval '%1$s')")),
        MERGES(TEXTS_WITH("UPDATE t SET b = %2$s WHERE id = %1$s RETURNING b",
                          "'\\x00ff'|'\\000\\\\'|E'\\\\x005c27'|E'\\\\000\\\\377'|'\\x'")),
        MERGES(TEXTS_WITH("UPDATE t SET b = %2$s::bytea WHERE id = %1$s RETURNING b",
                          "'\\x00ff'| E'\\\\x005c27'")),
        MERGES(TEXTS("DELETE FROM t WHERE id = %1$s AND small <> 7")),
        MERGES(TEXTS("UPDATE t SET n = 1 WHERE id = %1$s AND r NOT IN ('0.1', '%1$s')")),
        MERGES(
            TEXTS("UPDATE t SET note = 'a text that is long, %1$s' WHERE id = '%1$s'::int4::INT4")),
    };
    run_cases(cases, COUNT_OF(cases));
}

SCENARIO(literals_keep_their_types)
{
    static const twin_case cases[] = {
        STAYS(TEXTS("UPDATE t SET n = %1$s.5 WHERE id = %1$s"), AS_WRITTEN),
        STAYS(TEXTS_WITH("UPDATE t SET note = %2$s WHERE id = %1$s", "007|1e3|1.50|true"),
              AS_WRITTEN),
        STAYS(TEXTS("SELECT id FROM t WHERE r = 0.%s"), AS_WRITTEN),
        STAYS(TEXTS("SELECT id FROM t WHERE small < 70000%s"), AS_WRITTEN),
        STAYS(TEXTS("UPDATE t SET r = r + 0.1 WHERE id = %s"), AS_WRITTEN),
        STAYS(TEXTS("INSERT INTO spans (whole) VALUES ('%s')"), AS_WRITTEN),
        STAYS(TEXTS("INSERT INTO spans (d) VALUES ('%s')"), AS_WRITTEN),
        STAYS(TEXTS("UPDATE t SET span = '%1$s'::interval day WHERE id = %1$s"), UNLIKE),
        STAYS(TEXTS("UPDATE t SET note = '0%1$s'::int4::text WHERE id = %1$s"), UNLIKE),
        STAYS(TEXTS("UPDATE t SET n = (small + %1$s) << 20 WHERE id = %1$s"), UNLIKE),
        STAYS(TEXTS_WITH("UPDATE t SET note = %2$s WHERE id = %1$s",
                         "'a'\n'b'|U&'\\0041'|N'a '|E'\\xC3\\xA9'|E'\\u00E9'|E'\\101'|E'\\q'"),
              UNLIKE),
        FAILS(TEXTS("UPDATE t SET ok = 1 WHERE id = %s"), "0 42804"),
        FAILS(TEXTS("UPDATE t SET day = 20260101 WHERE id = %s"), "0 42804"),
        FAILS(TEXTS("SELECT id FROM t WHERE note = %s"), "0 42883"),
        FAILS(TEXTS("UPDATE t SET n = -2147483648::int WHERE id = %s"), "0 22003"),
        FAILS(TEXTS("UPDATE t SET f = 0e9999999999 WHERE id = %s"), "0 22003"),
    };
    run_cases(cases, COUNT_OF(cases));
}

SCENARIO(a_literal_that_does_not_fit_fails_with_no_row)
{
    static const twin_case cases[] = {
        MERGES(
            TEXTS_WITH("UPDATE t SET v = %2$s, price = 98.96 WHERE id = -%1$s", "'ééé'|123|NULL")),
        MERGES(TEXTS("UPDATE t SET n = %1$s::int8, x = 9.1::numeric(3,1) WHERE id = -%1$s")),
        FAILS(TEXTS_WITH("UPDATE t SET v = %2$s WHERE id = -%1$s", "'abcd'|'a'|'b'"), "2 22001"),
        FAILS(TEXTS("UPDATE t SET price = -99.96 WHERE id = -%s"), "0 22003"),
        FAILS(TEXTS("UPDATE t SET price = 1e2 WHERE id = -%s"), "0 22003"),
        FAILS(TEXTS("UPDATE t SET x = 100::numeric(3,1) WHERE id = -%s"), "0 22003"),
        FAILS(TEXTS("UPDATE t SET n = 5000000000::int8 WHERE id = -%s"), "0 22003"),
        FAILS(TEXTS("INSERT INTO t (id) VALUES (-%s) ON CONFLICT (id) DO UPDATE SET v = 'abcd'"),
              "0 22001"),
    };
    run_cases(cases, COUNT_OF(cases));
}

SCENARIO(a_literal_chooses_a_users_operator)
{
    static const twin_case cases[] = {
        MERGES(TEXTS("SELECT id FROM t WHERE id = %s AND bits = B'1'")),
        STAYS(TEXTS_WITH("SELECT id FROM t WHERE id = %s AND bits = %s", "B'1'|x'1F'"), UNLIKE),
    };
    observe("CREATE FUNCTION same(varbit, bit) RETURNS bool IMMUTABLE RETURN true;"
            "CREATE OPERATOR = (LEFTARG = varbit, RIGHTARG = bit, FUNCTION = same)");
    run_cases(cases, COUNT_OF(cases));
}

/* The twin compares the whole message, which quotes the text at the error's position. */
SCENARIO(errors_are_those_of_the_text)
{
    static const twin_case cases[] = {
        FAILS(TEXTS_WITH("/* %1$s */ INSERT INTO log (host, n) VALUES ('a', %2$s)", "'x'|1|2|'3'"),
              "3 22P02"),
        FAILS(TEXTS_WITH("UPDATE t SET small = %2$s WHERE id = %1$s", "70000|1|2"), "2 22003"),
        FAILS(TEXTS_WITH("SELECT n FROM t WHERE id = %1$s AND n !=%2$s", "-1|1|2|3|4|5|6|7"),
              "7 42883"),
        FAILS(TEXTS_WITH("UPDATE t SET day = %2$sWHERE id = %1$s",
                         "'2026-01-02'::date|date '2026-01-02'"),
              "1 42601"),
        FAILS(TEXTS("INSERT INTO nowhere VALUES (%s)"), "0 42P01"),
        FAILS(TEXTS("INSERT INTO log (n) VALUES (%1$s), (%1$s, 2)"), "0 42601"),
        FAILS(TEXTS("INSERT INTO log (n) VALUES (%s); SELECT 1"), "0 42601"),
        FAILS(TEXTS("INSERT INTO log (n, host) VALUES (%s, $1)"), "0 08P01"),
        FAILS(TEXTS("INSERT INTO log (n) VALUES (%s) /* open"), "0 42601"),
        FAILS(TEXTS("INSERT INTO log (n) VALUES (%s . 5)"), "0 42601"),
        FAILS(TEXTS("INSERT INTO log (host) VALUES (E'%s\\0')"), "0 22021"),
    };
    run_cases(cases, COUNT_OF(cases));
}

SCENARIO(comments_and_white_space)
{
    static const twin_case cases[] = {
        MERGES("SELECT format('/* traceparent=''%s'' */ UPDATE t SET n = $1 WHERE id = $1', g), "
               "g" FORTY),
        MERGES("SELECT format('SELECT n FROM t WHERE id = $1 -- %s', g), g" FORTY),
        MERGES("SELECT format('SELECT n FROM t%sWHERE id%s=$1', repeat(E'\\n', g),"
               " repeat('/*/**/*/', g / 3)), g" FORTY),
        MERGES(TEXTS("INSERT INTO log (n)/* %1$s */VALUES (%1$s);-- %1$s")),
        STAYS(TEXTS("/*+ SeqScan(t) */ SELECT n FROM t WHERE id = %s"), UNLIKE),
        STAYS("SELECT '/*+ SeqScan(t) */ SELECT n FROM t WHERE id = $1', g" FORTY, "steer"),
        STAYS("SELECT '/*NO LOAD BALANCE*/ SELECT n FROM t WHERE id = $1', g" FORTY, "steer"),
        STAYS("SELECT 'SELECT n FROM t WHERE id = $1 /* pgdog_shard: 1 */', g" FORTY, "steer"),
    };
    run_cases(cases, COUNT_OF(cases));
}

/* The first text is read only at its first filling, and others must still find that they are like
 * it. */
SCENARIO(a_batch_that_is_filled_again_merges_alike)
{
    test_session s = test_open(PQB_MERGE);

    observe(schema);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 2));
    for (int filling = 0; filling < 4; filling++) {
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "SELECT small FROM t WHERE id = $1", pqb_int(1));
        pqb_add(s.batch, "SELECT  n FROM t WHERE id = $1", pqb_int(2));
        if (filling > 0)
            pqb_add(s.batch, "SELECT n /* why */ FROM t WHERE id = $1", pqb_int(3));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(!pqb_merged(s.batch, 0, NULL) && pqb_merged(s.batch, 1, NULL) == (filling > 0));
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 1), 0, 0), "2");
    }
    test_close(&s);
}

SCENARIO(a_lone_statement_is_sent_as_written)
{
    static const char sql[] = "/* traceparent='1' */ SELECT  current_query() WHERE user <> 'x';";
    test_session s = test_open(PQB_MERGE);
    const char *text = NULL;
    size_t length = 0;

    for (int i = 0; i < 3; i++)
        pqb_add(s.batch, sql);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OK(pqb_get_text(s.batch, 2, 0, 0, &text, NULL));
    CHECK_STR(text, sql);
    CHECK_INT(pqb_parameter(s.batch, 0, 0, &text, &length, NULL), PQB_E_RANGE);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_CACHE_HITS), 2);
    test_close(&s);
}

SCENARIO(a_prepared_text_does_not_keep_the_time)
{
    observe("CREATE TABLE t (at timestamptz)");
    test_session s = test_open(PQB_MERGE);

    pqb_add(s.batch, "INSERT INTO t VALUES ('now')");
    for (int i = 0; i < 5; i++)
        CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(DISTINCT at) FROM t", "5");
    test_close(&s);
}

/* Statement g has g % 4 + 1 rows, in which %1$s counts on and %2$s is the row's place. */
#define ROWS(head, row, tail)                                                                      \
    "SELECT $h$" head " VALUES $h$ || (SELECT string_agg(format($r$" row                           \
    "$r$, g * 10 + r, r), ', ')"                                                                   \
    " FROM generate_series(0, g % 4) r) || $t$ " tail "$t$" FORTY

SCENARIO(several_rows)
{
    static const twin_case cases[] = {
        MERGES(ROWS("INSERT INTO log", "(DEFAULT, 'h%s', %s, lower('A'))", "RETURNING *")),
        MERGES(ROWS("INSERT INTO log (n)", "(%s)", "")),
        MERGES(ROWS("INSERT INTO log (n)", "(DEFAULT)", "RETURNING id")),
        MERGES(ROWS("INSERT INTO t (id, n)", "(%s, %s)", "ON CONFLICT DO NOTHING RETURNING id")),
        MERGES(ROWS("INSERT INTO t (id, n)", "(%s, %s)",
                    "ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n RETURNING n")),
        MERGES(ROWS("INSERT INTO t (id, n)", "(%s, %s)",
                    "ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n")),
        MERGES(TEXTS(
            "INSERT INTO t (id, at) VALUES (1000%1$s, NULL), (2000%1$s, '2026-01-02'::date)")),
        STAYS(TEXTS("INSERT INTO t (id) VALUES (1), (%s0000) ON CONFLICT (id) DO UPDATE SET n = 1"),
              "repeats keys"),
        FAILS(EACH("INSERT INTO tree VALUES (%s, %s), (-%1$s, NULL)$sql$, g, g % 40 + 1"),
              "0 23503"),
        MERGES(TEXTS("INSERT INTO tree VALUES (%1$s, -%1$s), (-%1$s, %1$s)")),
        STAYS("SELECT 'INSERT INTO log (n) VALUES (1), (DEFAULT)'" FORTY, "differ in more"),
        FAILS(TEXTS("INSERT INTO t (id, n) VALUES (%1$s, 1), (%1$s, 1) ON CONFLICT (id)"
                    " DO UPDATE SET n = t.n + excluded.n"),
              "0 21000"),
    };
    run_cases(cases, COUNT_OF(cases));
}

/* Rows of parameters, whose types vary as psycopg's do. */
SCENARIO(several_rows_of_parameters)
{
    enum { INT2 = 21, INT4 = 23 };
    static const char *const texts[] = {
        "INSERT INTO t VALUES ($1, $2::INTEGER) RETURNING n",
        "INSERT INTO t VALUES ($1, $2::INTEGER), ($3, $4::INTEGER) RETURNING n",
        "INSERT INTO t VALUES ($1, $2::INTEGER),($3, $4::INTEGER),($5, $6::INTEGER) RETURNING n"};
    const pqb_value values[] = {pqb_text("a"), pqb_typed(INT2, pqb_int(1)),
                                pqb_null(),    pqb_null(),
                                pqb_text("c"), pqb_typed(INT4, pqb_int(70000))};

    observe("CREATE TABLE t (note text, n int)");
    for (int discards = 0; discards < 2; discards++) {
        test_session s = test_open(PQB_MERGE | (discards ? PQB_DISCARD_ROWS : 0));
        for (size_t i = 0; i < 30; i++)
            pqb_add_values(s.batch, texts[i % 3], 2 * (i % 3 + 1), values);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, NULL);
        for (size_t i = 0; i < 30; i++) {
            CHECK_INT(pqb_affected(s.batch, i), i % 3 + 1);
            CHECK_INT(pqb_row_count(s.batch, i), discards ? 0 : i % 3 + 1);
        }
        const char *text = NULL;
        size_t length = 0;
        CHECK_OK(pqb_parameter(s.batch, 29, 5, &text, &length, NULL));
        CHECK_STR(text, "70000");
        test_close(&s);
    }
    CHECK_SEEN("SELECT count(*), count(note), sum(n) FROM t", "120|80|1400060");
}

SCENARIO(few_statements_of_many_rows_merge_by_default)
{
    observe("CREATE TABLE t (n int)");
    test_session s = test_open(PQB_MERGE);

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 0));
    add_rows(&s, NULL,
             "SELECT 'INSERT INTO t VALUES ' || string_agg('(' || g || ')', ', ')"
             " FROM generate_series(1, 4000) g GROUP BY g % 8");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_SEEN("SELECT count(DISTINCT n) FROM t", "4000");
    test_close(&s);
}

/* Each chunk holds only 40 statements, and has to be awaited. */
SCENARIO(rows_repay_the_waits_of_independent_chunks)
{
    observe("CREATE TABLE t (a int, b int, c int, d int, e int, f int, g int, h int)");
    test_session s = test_open(PQB_MERGE | PQB_INDEPENDENT);

    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_MERGE_LEAST, 0));
    add_rows(&s, NULL,
             "SELECT 'INSERT INTO t VALUES ' || string_agg('(' || g || ',2,3,4,5,6,7,8)', ',')"
             " FROM generate_series(1, 44000) g GROUP BY g % 440");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_SEEN("SELECT count(DISTINCT a) FROM t", "44000");
    test_close(&s);
}

static void add_sized(pqb_batch *batch, const char *sql, int n, pqb_value key)
{
    enum { INT2 = 21, INT4 = 23 };
    const pqb_value number = pqb_typed(n % 2 ? INT2 : INT4, pqb_int(n % 2 ? n : n + 100000));

    pqb_add(batch, sql, n % 5 == 0 ? pqb_null() : number, key);
}

SCENARIO(casts_on_parameters)
{
    enum { INT2 = 21, INT4 = 23, UUID = 2950 };
    static const struct {
        const char *sql;
        bool merges;
    } cases[] = {
        {"UPDATE t SET a = $1::INTEGER WHERE id = $2::INTEGER", true},
        {"UPDATE t SET a = CAST($1 AS bigint) WHERE t.id = CAST($2 AS int8)", true},
        {"UPDATE t SET a = $1::INTEGER + 0 WHERE u = $2::UUID", true},
        {"UPDATE t SET a = $1::int WHERE id = $2::numeric(2, -1)", false},
        {"UPDATE t SET a = $1::public.int4 WHERE id = $2", false},
    };

    observe("CREATE DOMAIN public.int4 AS int; CREATE TABLE t (id int PRIMARY KEY, u uuid UNIQUE, "
            "a int);"
            "INSERT INTO t SELECT g, lpad(g::text, 32, '0')::uuid" FORTY);
    test_session s = test_open(PQB_MERGE | PQB_REGROUP);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const bool by_uuid = strstr(cases[i].sql, "UUID") != NULL;
        /* A negative scale came with PostgreSQL 15. */
        if (strstr(cases[i].sql, "-1)") != NULL && PQserverVersion(s.pg) < 150000)
            continue;
        test_context("%s", cases[i].sql);
        observe("UPDATE t SET a = 0");
        pqb_batch_clear(s.batch);
        for (int n = 1; n <= 40; n++) {
            const pqb_value key =
                by_uuid ? pqb_typed(UUID, pqb_text(test_format("00000000-0000-0000-0000-%012d", n)))
                        : pqb_typed(n % 3 ? INT2 : INT4, pqb_int(n));
            add_sized(s.batch, cases[i].sql, n, key);
            pqb_add(s.batch,
                    by_uuid ? "SELECT a FROM t WHERE u = $1::UUID"
                            : "SELECT a FROM t WHERE id = $1::INTEGER",
                    key);
        }
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        if (!cases[i].merges) {
            CHECK(!pqb_merged(s.batch, 0, NULL));
            continue;
        }
        check_merged(s.batch, NULL);
        CHECK_STR(PQgetvalue(pqb_result(s.batch, 3), 0, 0), "100002");
        CHECK_SEEN("SELECT count(a), sum(a) FROM t", "32|1600640");
    }
    test_close(&s);
}

SCENARIO(updates_of_a_unique_column_in_turn)
{
    observe("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, n int); INSERT INTO t SELECT g, "
            "g" FORTY);
    test_session s = test_open(PQB_MERGE | PQB_REGROUP);

    add_rows(&s, NULL,
             "SELECT format('UPDATE t SET code = %s%s WHERE id = %s', g + 1000,"
             " (ARRAY['', ', n = 1'])[g % 2 + 1], g)" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);

    /* Each takes the value that the one before it gives up. */
    pqb_batch_clear(s.batch);
    add_rows(&s, NULL,
             "SELECT format('UPDATE t SET code = %s%s WHERE id = %s', g + 999,"
             " (ARRAY['', ', n = 1'])[g % 2 + 1], g)" FORTY);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(*) FROM t WHERE code = id + 999", "40");
    test_close(&s);
}

/* The second update fails unless its plan takes the statements in turn. */
SCENARIO(a_policy_on_an_indexed_column)
{
    static const char *const updates[] = {"UPDATE t SET n = $2 WHERE id = $1",
                                          "UPDATE t SET code = $2 WHERE id = $1"};

    observe("DO 'BEGIN CREATE ROLE merge_clerk; EXCEPTION WHEN duplicate_object THEN END';"
            "GRANT ALL ON SCHEMA public TO merge_clerk; CREATE TABLE t ()");
    for (int i = 0; i < 6; i++) {
        observe(test_format(
            "DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, org int, n int, code int UNIQUE);"
            "INSERT INTO t SELECT g, g %% %d, 0 FROM generate_series(1, 200) g;"
            "CREATE INDEX ON t (org); ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
            "CREATE POLICY p ON t USING (org = current_setting('my.org')::int);"
            "GRANT ALL ON t TO merge_clerk; %s",
            (const int[]){1, 4, 40}[i / 2], i % 2 ? "ANALYZE t" : ""));
        test_session s = test_open(PQB_MERGE);
        test_query(s.pg, "SET ROLE merge_clerk; SET my.org = 0");
        for (size_t n = 0; n < COUNT_OF(updates); n++) {
            twin_run(
                &s,
                &(twin_case){.sql = updates[n],
                             .values = "SELECT g * 37 % 200, g FROM generate_series(1, 200) g"},
                TWIN_TEXT);
        }
        test_close(&s);
    }
}

/* The server tells of the change only after the second batch has been read. */
SCENARIO(strings_under_other_settings)
{
    static const struct {
        const char *setting;
        const char *literal;
        const char *hex;
    } cases[] = {
        {"SET standard_conforming_strings = off", "'\\\\\\t'", "5c09"},
        {"SET client_encoding = SJIS", "E'\x95\x5Cn'", "e8a1a86e"},
        {"SET client_encoding = LATIN1", "E'\xE9\\n'", "c3a90a"},
    };

    observe("CREATE TABLE t (n int, note text)");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_session s = test_open(PQB_MERGE);
        pqb_batch *const before = pqb_batch_new(0);
        test_context("%s", cases[i].setting);
        test_query(s.pg, "TRUNCATE t; SET escape_string_warning = off");
        pqb_add(before, cases[i].setting);
        for (int n = 0; n < 40; n++)
            pqb_add(s.batch, test_format("INSERT INTO t VALUES (%d, %s)", n, cases[i].literal));
        CHECK_OK(pqb_seal(s.conn, before));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, NULL);
        CHECK_SEEN("SELECT count(*), encode(convert_to(note, 'UTF8'), 'hex') FROM t GROUP BY 2",
                   test_format("80|%s", cases[i].hex));
        pqb_batch_free(before);
        test_close(&s);
    }
}

SCENARIO(what_only_the_server_refuses)
{
    observe("CREATE TABLE t (n int, note text)");
    test_session s = test_open(PQB_MERGE);

    test_query(s.pg, "SET backslash_quote = off");
    twin_run(&s, &(twin_case)FAILS(TEXTS("INSERT INTO t VALUES (%s, E'\\'')"), "0 22P06"),
             TWIN_TEXT);
    pqb_batch_clear(s.batch);
    for (int n = 0; n < 40; n++)
        pqb_add(s.batch, test_format("INSERT INTO t VALUES (%d) -- %s", n, n == 20 ? "\xFF" : ""));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 20);
    test_close(&s);
}

SCENARIO(users_operators_and_casts_meet_the_literal)
{
    static const twin_verdict cases[] = {
        VERDICT("CREATE TABLE t (x numeric); INSERT INTO t VALUES (1);"
                "CREATE FUNCTION f(numeric, int) RETURNS bool IMMUTABLE RETURN true;"
                "CREATE OPERATOR < (LEFTARG = numeric, RIGHTARG = int, FUNCTION = f)",
                NULL, AS_WRITTEN, TEXTS("SELECT x FROM t WHERE x < -%s")),
        VERDICT(
            "CREATE TABLE t (note text); CREATE FUNCTION f(int) RETURNS text IMMUTABLE RETURN 'f';"
            "CREATE CAST (int AS text) WITH FUNCTION f AS ASSIGNMENT",
            NULL, AS_WRITTEN, TEXTS("INSERT INTO t VALUES (%s)")),
        VERDICT("CREATE TABLE t (n int); CREATE FUNCTION f(date) RETURNS int IMMUTABLE RETURN 7;"
                "CREATE CAST (date AS int) WITH FUNCTION f AS ASSIGNMENT",
                NULL, AS_WRITTEN,
                TEXTS_WITH("INSERT INTO t VALUES (%2$s)", "'2026-01-02'::date|NULL")),
    };
    twin_verdicts(cases, COUNT_OF(cases));
}

SCENARIO(in_a_stream_with_a_bad_row)
{
    observe("CREATE TABLE t (n int CHECK (n <> 501), note text)");
    test_session s = test_open(0);
    pqb_stream *const stream = pqb_stream_new(s.conn, PQB_MERGE | PQB_INDEPENDENT);

    for (int n = 0; n < 1000; n += 2)
        pqb_add(pqb_stream_next(stream),
                test_format("INSERT INTO t VALUES (%d, 'a'), (%d, NULL)", n, n + 1));
    CHECK_INT(pqb_stream_finish(stream), PQB_E_STATEMENT);
    CHECK_CONTAINS(pqb_stream_error_message(stream), "VALUES (500, 'a'), (501, NULL)");
    CHECK_SEEN("SELECT count(*), count(note) FROM t", "998|499");
    CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_MERGED), 450, 499);
    pqb_stream_free(stream);
    test_close(&s);
}
