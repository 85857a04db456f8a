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
    " p positive, a int[], day date);"
    "INSERT INTO t (id, n, small, r, note) SELECT g, g, g, g / 10.0, g" FORTY ";"
    "CREATE TABLE log (id int GENERATED ALWAYS AS IDENTITY, host text, n int, line text);"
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
                          "NULL|''|E'\\n\\x41\\101\\u0041\\\\\\'\\q'|$$'$$|$a$$$ $a$|'é\\'|5|-0")),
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
                          "B'101'|x'1F'|'1'")),
        MERGES(TEXTS("UPDATE t SET n = (t.n + -%1$s), note = note || '%1$s' WHERE id=%1$s")),
        MERGES(TEXTS("UPDATE t SET v = 'abcd%1$s'::varchar(3) WHERE id = %1$s::int8")),
        MERGES(TEXTS("SELECT id, 1 FROM t WHERE id BETWEEN %1$s AND 30 AND note LIKE '%1$s%%'"
                     " OR small IN (%1$s, 2) ORDER BY 1 LIMIT 21")),
        MERGES(TEXTS("INSERT INTO t (id, n) VALUES (%1$s, 1) ON CONFLICT (id) DO UPDATE"
                     " SET n = t.n + %1$s, note = 'n%1$s' WHERE t.small > 5 RETURNING n, 7")),
        MERGES(TEXTS("DELETE FROM t WHERE id = %1$s AND small <> 7")),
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
        STAYS(TEXTS("UPDATE t SET n = (small + %1$s) << 20 WHERE id = %1$s"), UNLIKE),
        STAYS(TEXTS_WITH("UPDATE t SET note = %2$s WHERE id = %1$s",
                         "'a'\n'b'|U&'\\0041'|N'a '|E'\\xC3\\xA9'|E'\\u00E9'"),
              UNLIKE),
        FAILS(TEXTS("UPDATE t SET ok = 1 WHERE id = %s"), "0 42804"),
        FAILS(TEXTS("UPDATE t SET day = 20260101 WHERE id = %s"), "0 42804"),
        FAILS(TEXTS("SELECT id FROM t WHERE note = %s"), "0 42883"),
        FAILS(TEXTS("UPDATE t SET n = -2147483648::int WHERE id = %s"), "0 22003"),
        FAILS(TEXTS("UPDATE t SET f = 0e9999999999 WHERE id = %s"), "0 22003"),
    };
    run_cases(cases, COUNT_OF(cases));
}

/* The twin compares the whole message, which quotes the text at the error's position. */
SCENARIO(errors_are_those_of_the_text)
{
    static const twin_case cases[] = {
        FAILS(TEXTS_WITH("/* %1$s */ INSERT INTO log (host, n) VALUES ('a', %2$s)", "'x'|1|2|'3'"),
              "3 22P02"),
        FAILS(TEXTS_WITH("UPDATE t SET small = %2$s WHERE id = %1$s", "70000|1|2"), "2 22003"),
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
        STAYS("SELECT 'INSERT INTO log (n) VALUES (1), (DEFAULT)'" FORTY, "differ in more"),
        FAILS(TEXTS("INSERT INTO t (id, n) VALUES (%1$s, 1), (%1$s, 1) ON CONFLICT (id)"
                    " DO UPDATE SET n = t.n + excluded.n"),
              "0 21000"),
    };
    run_cases(cases, COUNT_OF(cases));
}
