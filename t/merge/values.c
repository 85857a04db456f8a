/* Values reach the server through arrays exactly as they do one at a time. */
#include "twin.h"

#include <string.h>

#define AWKWARD                                                                                    \
    "(ARRAY['', ' ', 'NULL', 'a\"b', 'a\\b', '{x,y}', 'it''s', E'\\n', 'é€', NULL])[g % 10 + 1]"

static const char schema[] =
    "CREATE TYPE mood AS ENUM ('sad', 'a \"b\"', 'NULL'); CREATE TYPE two AS (a int, b text);"
    "CREATE DOMAIN short AS varchar(3) CHECK (VALUE <> 'bad'); CREATE DOMAIN ints AS int[];"
    "CREATE DOMAIN needed AS int NOT NULL DEFAULT 1;"
    "CREATE TABLE t (u uuid, at timestamptz, x numeric(6, 2), j jsonb, b bytea, m mood, s short,"
    " c char(4), v varchar(3), f float4, box box, two two, name name, bits bit(3), ok bool,"
    " i ints, needed needed, a text[], va varchar(2)[], ma mood[], ia int8[], ua uuid[])";

static const twin_case scalars = {
    .sql = "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)"
           " RETURNING *",
    .values =
        "SELECT md5(g::text)::uuid, to_timestamp(g), g / 7.0, jsonb_build_array(k),"
        " convert_to(k, 'UTF8'), (enum_range(NULL::mood))[g % 4], left(k, 3)::short,"
        " left(k, 4)::bpchar, 'ab    '::varchar, g / 3.0::float4, box(point(g, 1)),"
        " (g, k)::two, k::name, g::bit(3), g > 9" FORTY ", LATERAL (SELECT " AWKWARD ") a (k)"};

static const twin_case arrays = {
    .sql = "INSERT INTO t (a, va, ma, ia, ua, i) VALUES ($1, $2, $3, $4, $5, $6) RETURNING a",
    .values = "SELECT (ARRAY['{a,b}', '{c}', '{}', NULL, '{\"x\\\"\",NULL}'])[g % 5 + 1]::text[],"
              " ARRAY[g]::varchar[], enum_range(NULL::mood), ARRAY[-g, NULL]::int8[], "
              "ARRAY[md5(g::text)::uuid], ARRAY[g, NULL]::ints" FORTY};

SCENARIO(types_in_text)
{
    const twin_case cases[] = {
        scalars,
        arrays,
        {.sql = "INSERT INTO t (a) VALUES ($1)",
         .values = "SELECT (ARRAY['{{a,b},{c,d}}', '[0:0]={e}'])[g % 2 + 1]" FORTY},
        {.sql = "INSERT INTO t (j) VALUES (to_jsonb(host($1)))",
         .values = "SELECT '::' || g" FORTY},
    };
    twin_table(schema, cases, COUNT_OF(cases));
}

SCENARIO(types_in_binary)
{
    observe(schema);
    test_session s = test_open(PQB_MERGE);
    twin_run(&s, &scalars, TWIN_BINARY_VALUES);
    twin_run(&s, &(twin_case){arrays.sql, arrays.values, "arrays as text", NULL},
             TWIN_BINARY_VALUES);
    test_close(&s);
}

SCENARIO(nothing_is_cut_short)
{
#define ONE_BAD(good, bad) "SELECT CASE g WHEN 2 THEN " bad " ELSE " good " END" FORTY
    static const twin_case cases[] = {
        {"INSERT INTO t (v) VALUES ($1)", ONE_BAD("'ab'", "'abcdef'"), NULL, "1 22001"},
        {"INSERT INTO t (c) VALUES ($1)", ONE_BAD("'ab'", "'abcdef'"), NULL, "1 22001"},
        {"INSERT INTO t (s) VALUES ($1)", ONE_BAD("'ab'", "'abcdef'"), NULL, "1 22001"},
        {"INSERT INTO t (s) VALUES ($1)", ONE_BAD("'ab'", "'bad'"), NULL, "1 23514"},
        {"INSERT INTO t (va) VALUES ($1)", ONE_BAD("'{ab}'", "'{abc}'"), NULL, "1 22001"},
        {"INSERT INTO t (bits) VALUES ($1)", ONE_BAD("'101'", "'1011'"), NULL, "1 22026"},
        {"INSERT INTO t (needed) VALUES ($1)", ONE_BAD("1", "NULL"), NULL, "1 23502"},
        {"INSERT INTO t (ok) VALUES ($1)", ONE_BAD("'t'", "'t\",\"f'"), NULL, "1 22P02"},
    };
    twin_table(schema, cases, COUNT_OF(cases));
}

SCENARIO(null_stays_null_without_array_nulls)
{
    twin_case test = {.sql = "INSERT INTO t (name) VALUES ($1)",
                      .values = "SELECT nullif(g, 1)" FORTY};

    observe(schema);
    test_session s = test_open(PQB_MERGE);
    twin_run(&s, &test, TWIN_TEXT);
    test_query(s.pg, "SET array_nulls = off");
    pqb_batch_clear(s.batch);
    add_rows(&s, test.sql, test.values);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT count(*) FROM t WHERE name IS NULL", "2");
    test_close(&s);
}

/* In Shift JIS, the second byte of this character is a backslash. */
SCENARIO(second_bytes_that_look_like_backslashes)
{
    static const twin_case cases[] = {
        {"INSERT INTO t (v, a) VALUES ($1, $2)", "SELECT chr(34920), ARRAY[chr(34920)]" FORTY, NULL,
         NULL},
        {"INSERT INTO t (name) VALUES ($1)", "SELECT chr(34920)" FORTY, "share an array", NULL},
    };

    observe(schema);
    test_session s = test_open(PQB_MERGE);
    CHECK_INT(PQsetClientEncoding(s.pg, "SJIS"), 0);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        twin_run(&s, &cases[i], TWIN_TEXT);
    test_close(&s);
}

SCENARIO(formats_change_within_a_run)
{
    static const char sql[] = "INSERT INTO t (b) VALUES ($1)";

    observe(schema);
    test_session s = test_open(PQB_MERGE);
    for (int i = 0; i < 100; i++)
        pqb_add(s.batch, sql, i < 50 ? pqb_text("\\x41") : pqb_binary(0, "\\x41", 4));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_SEEN("SELECT length(b), count(*) FROM t GROUP BY 1 ORDER BY 1", "1|50,4|50");
    test_close(&s);
}

SCENARIO(large_values_go_by_themselves)
{
    enum { LARGE = 1 << 20, MEDIUM = 10000, COUNT = 401, ODD_ONE = 200 };
    char *const text = memset(test_alloc(LARGE), 'x', LARGE);
    const char *why = NULL;

    observe("CREATE TABLE t (id serial, v text)");
    test_session s = test_open(PQB_MERGE);
    for (size_t i = 0; i < COUNT; i++)
        pqb_add(s.batch, "INSERT INTO t (v) VALUES ($1)",
                pqb_lend(pqb_text_n(text, i == ODD_ONE ? LARGE : MEDIUM)));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_MERGED), COUNT - 1);
    CHECK(!pqb_merged(s.batch, ODD_ONE, &why));
    CHECK_CONTAINS(why, "too large");
    CHECK_SEEN("SELECT id, length(v) FROM t WHERE length(v) <> 10000", "201|1048576");
    /* No chunk held more than about a megabyte. */
    CHECK_SEEN("SELECT max(n) < 110 FROM (SELECT count(*) n FROM t GROUP BY cmin::text) c", "t");
    test_close(&s);
}

SCENARIO(one_key_in_both_formats_loses_no_update)
{
    enum { UPDATES = 20 };
    observe("CREATE TABLE tally (k text PRIMARY KEY, n int); INSERT INTO tally VALUES ('key', 0)");
    test_session s = test_open(PQB_MERGE);

    for (int i = 0; i < UPDATES; i++)
        pqb_add(s.batch, "UPDATE tally SET n = n + 1 WHERE k = $1",
                i % 2 == 0 ? pqb_text("key") : pqb_binary(0, "key", 3));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t i = 0; i < UPDATES; i++)
        CHECK_INT(pqb_affected(s.batch, i), 1);
    CHECK_SEEN("SELECT n FROM tally", "20");
    test_close(&s);
}

/* As a driver does: an integer has the least type that holds it, and a NULL has none. */
static pqb_value sized(int64_t number, bool binary)
{
    const size_t size = number == (int16_t)number ? 2 : number == (int32_t)number ? 4 : 8;
    const Oid type = size == 2 ? 21 : size == 4 ? 23 : 20;
    unsigned char *const bytes = test_alloc(size);

    if (number % 7 == 0)
        return pqb_null();
    for (size_t i = 0; i < size; i++)
        bytes[i] = (unsigned char)((uint64_t)number >> 8 * (size - 1 - i));
    return binary ? pqb_binary(type, bytes, size)
                  : pqb_typed(type, pqb_text(test_format("%lld", (long long)number)));
}

static int64_t of_some_size(int i)
{
    return (i % 2 == 0 ? i : -i) * (int64_t[]){1, 100000, 10000000000}[i % 3];
}

SCENARIO(types_that_vary_with_their_values)
{
    observe("CREATE TABLE t (id int8 UNIQUE, n numeric, v varchar(9))");
    test_session s = test_open(PQB_MERGE);
    for (int i = 1; i <= 40; i++)
        pqb_add(s.batch, "INSERT INTO t (id, v) VALUES ($1, $2)",
                sized(of_some_size(i), i % 4 == 0),
                i % 5 == 0 ? pqb_null() : pqb_typed(25, pqb_text("x")));
    for (int i = 1; i <= 40; i++)
        pqb_add(s.batch, "UPDATE t SET n = $1 WHERE id = $2", sized(of_some_size(i), true),
                sized(of_some_size(i), false));
    for (int i = 1; i <= 40; i++)
        pqb_add(s.batch, "SELECT n FROM t WHERE id = $1", sized(of_some_size(i), true));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    for (int i = 1; i <= 40; i++) {
        CHECK_INT(pqb_affected(s.batch, 39 + (size_t)i), i % 7 != 0);
        if (i % 7 != 0)
            CHECK_STR(PQgetvalue(pqb_result(s.batch, 79 + (size_t)i), 0, 0),
                      test_format("%lld", (long long)of_some_size(i)));
    }
    CHECK_SEEN("SELECT count(*), count(v), count(*) FILTER (WHERE id = n) FROM t", "40|32|35");
    test_close(&s);
}

static void check_everyday_row(const pqb_batch *batch, size_t i, int64_t n)
{
    int64_t number = 0;
    unsigned char id[16];
    int64_t *integers = NULL;
    char **strings = NULL;
    size_t count = 0;

    CHECK_OK(pqb_get_uuid(batch, i, 0, 0, id));
    CHECK_INT(id[15], n);
    for (size_t column = 1; column <= 2; column++) {
        CHECK_OK(pqb_get_timestamp(batch, i, 0, column, &number));
        CHECK_INT(number, n * 1234567890123);
    }
    CHECK_OK(pqb_get_decimal(batch, i, 0, 3, 2, &number));
    CHECK_INT(number, 100 - n);
    CHECK_OK(pqb_get_int_array(batch, i, 0, 4, &integers, &count));
    CHECK(count == (size_t)n % 3 && (count == 0 || integers[0] == n));
    CHECK_OK(pqb_get_text_array(batch, i, 0, 5, &strings, &count));
    CHECK(count == 2 && strcmp(strings[0], "\"a\"") == 0 && strings[1] == NULL);
    pqb_free(integers);
    pqb_free((void *)strings);
}

SCENARIO(timestamps_uuids_decimals_and_arrays_merge)
{
    observe("CREATE TABLE t (id uuid PRIMARY KEY, at timestamptz UNIQUE, utc timestamp,"
            " price numeric(6, 2), ns int[], tags text[])");
    for (unsigned binary = 0; binary <= PQB_BINARY_RESULTS; binary += PQB_BINARY_RESULTS) {
        test_session s = test_open(PQB_MERGE | binary);
        test_query(s.pg, "TRUNCATE t; SET DateStyle = 'ISO, DMY'; SET TimeZone = 'Asia/Kolkata'");
        for (size_t i = 0; i < 160; i++) {
            const int64_t n = (int64_t)i % 40;
            const unsigned char id[16] = {[15] = (unsigned char)n};
            const pqb_value at = pqb_timestamp(n * 1234567890123);
            if (i < 40)
                pqb_add(s.batch, "INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6)", pqb_uuid(id), at,
                        at, pqb_decimal(-n, 2), pqb_int_array((int64_t[]){n, 0}, (size_t)n % 3),
                        pqb_text_array((const char *[]){"\"a\"", NULL}, 2));
            else if (i < 80)
                pqb_add(s.batch, "UPDATE t SET price = price + $1 WHERE at = $2",
                        pqb_decimal(10, 1), at);
            else if (i < 120)
                pqb_add(s.batch, "SELECT * FROM t WHERE id = $1", pqb_uuid(id));
            else
                pqb_add(s.batch, "SELECT * FROM t WHERE at = $1", at);
        }
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        check_merged(s.batch, NULL);
        for (size_t i = 80; i < 160; i++)
            check_everyday_row(s.batch, i, (int64_t)i % 40);
        test_close(&s);
    }
}

SCENARIO(types_that_vary_where_it_would_show)
{
    observe("CREATE TABLE t (n int8)");
    test_session s = test_open(PQB_MERGE);
    for (int i = 0; i < 80; i++)
        pqb_add(s.batch, "INSERT INTO t VALUES (pg_catalog.length($1::text) + ($1 << 15))",
                sized(i < 40 ? 1 : 65536, true));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    check_merged(s.batch, NULL);
    CHECK_SEEN("SELECT min(n), max(n) FROM t", "-2147483643|-32767");

    pqb_batch_clear(s.batch);
    for (int i = 0; i < 40; i++)
        pqb_add(s.batch, "INSERT INTO t VALUES ($1)",
                pqb_typed(i % 2 == 0 ? 23 : 21, pqb_text(i == 31 ? "40000" : "1")));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 31);
    test_close(&s);
}
