/* Every kind of value reaches the server unchanged. */
#include "support.h"

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static void check_echo(test_session *s, const char *sql, pqb_value value, const char *expected)
{
    test_context("%s, expecting %.100s", sql, expected);
    pqb_batch_clear(s->batch);
    pqb_add(s->batch, sql, value);
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    CHECK_STR(first_value(s->batch, 0), expected);
}

SCENARIO(nulls_and_booleans)
{
    test_session s = test_open(0);
    check_echo(&s, "SELECT $1::int IS NULL", pqb_null(), "t");
    check_echo(&s, "SELECT $1::text IS NULL", pqb_text(""), "f");
    check_echo(&s, "SELECT $1::text IS NULL", pqb_text("NULL"), "f");
    check_echo(&s, "SELECT $1::bytea IS NULL", pqb_bytes("", 0), "f");
    check_echo(&s, "SELECT $1::bool", pqb_bool(true), "t");
    check_echo(&s, "SELECT $1::bool", pqb_bool(false), "f");
    test_close(&s);
}

SCENARIO(integers)
{
    test_session s = test_open(0);
    check_echo(&s, "SELECT $1::int8", pqb_int(INT64_MIN), "-9223372036854775808");
    check_echo(&s, "SELECT $1::int8", pqb_int(INT64_MAX), "9223372036854775807");
    for (int64_t power = 1; power <= INT64_MAX / 10; power *= 10) {
        const int64_t near[] = {power - 1, power, -power, 1 - power};
        for (size_t i = 0; i < COUNT_OF(near); i++)
            check_echo(&s, "SELECT $1::int8", pqb_int(near[i]), test_format("%" PRId64, near[i]));
    }
    test_close(&s);
}

SCENARIO(an_integer_fits_any_numeric_column)
{
    observe("CREATE TABLE n (a int2, b int4, c int8, d numeric, e float4, f float8, g text)");
    test_session s = test_open(0);
    const char *sql = "INSERT INTO n VALUES ($1, $2, $3, $4, $5, $6, $7)";
    const pqb_value v = pqb_int(7);
    pqb_add(s.batch, sql, v, v, v, v, v, v, v);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("TABLE n", "7|7|7|7|7|7|7");

    pqb_add(s.batch, sql, pqb_int(40000), v, v, v, v, v, v);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "22003");
    test_close(&s);
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The server shows the bits that it got, and the getter reads them back. */
static void check_doubles(void)
{
    enum { COUNT = 2000 };
    double values[COUNT] = {0.0,  -0.0,    0.1,      1.0 / 3,      -1.5,     1e15,      1e22,
                            1e23, DBL_MAX, -DBL_MAX, DBL_TRUE_MIN, INFINITY, -INFINITY, DBL_MIN};
    uint64_t bits = 1;
    for (size_t i = 14; i < COUNT; i++) {
        do {
            bits = bits * 6364136223846793005U + 1442695040888963407U;
            memcpy(&values[i], &bits, sizeof bits);
        } while (isnan(values[i]));
    }

    test_session s = test_open(0);
    for (size_t i = 0; i < COUNT; i++)
        pqb_add(s.batch, "SELECT encode(float8send($1), 'hex'), $1", pqb_float(values[i]));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (size_t i = 0; i < COUNT; i++) {
        double back = NAN;
        test_context("%a", values[i]);
        CHECK_STR(first_value(s.batch, i), test_format("%016" PRIx64, bits_of(values[i])));
        CHECK_OK(pqb_get_float(s.batch, i, 0, 1, &back));
        CHECK(bits_of(back) == bits_of(values[i]));
    }
    check_echo(&s, "SELECT $1::float8", pqb_float(NAN), "NaN");
    check_echo(&s, "SELECT $1::float8", pqb_float(-NAN), "NaN");
    check_echo(&s, "SELECT $1::numeric", pqb_float(-2.5), "-2.5");
    check_echo(&s, "SELECT $1::text", pqb_float(0.00001), "0.00001");
    check_echo(&s, "SELECT $1::numeric", pqb_float(-INFINITY), "-Infinity");
    test_close(&s);
}

SCENARIO(doubles)
{
    check_doubles();
}

SCENARIO(doubles_where_the_point_is_a_comma)
{
#ifdef __GLIBC__
    /* Only for this call: glibc's newlocale leaks while LOCPATH is set. */
    const char *locales = getenv("PQB_TEST_LOCALES");
    CHECK(locales != NULL && setenv("LOCPATH", locales, 1) == 0);
    CHECK(setlocale(LC_NUMERIC, "de_DE") != NULL);
    CHECK_INT(unsetenv("LOCPATH"), 0);
#else
    if (setlocale(LC_NUMERIC, "German") == NULL)
        setlocale(LC_NUMERIC, "de_DE.UTF-8");
    if (*localeconv()->decimal_point != ',')
        test_skip("this system has no locale with a decimal comma");
#endif
    CHECK_STR(test_format("%.1f", 1.5), "1,5");
    check_doubles();
    CHECK_STR(test_format("%.1f", 1.5), "1,5");
    setlocale(LC_NUMERIC, "C");
}

SCENARIO(text)
{
    static const char *const samples[] = {"",       " ",      "it's",  "\\x00 \\",
                                          "$1; --", "a\nb\t", "żółć 🐘"};
    test_session s = test_open(0);
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        check_echo(&s, "SELECT $1::text", pqb_text(samples[i]), samples[i]);
        check_echo(&s, "SELECT $1::text", pqb_text_n(samples[i], strlen(samples[i])), samples[i]);
    }
    check_echo(&s, "SELECT $1::int", pqb_text_n("123456", 3), "123");
    check_echo(&s, "SELECT $1::date + 1", pqb_text("2024-02-28"), "2024-02-29");
    test_close(&s);
}

SCENARIO(text_is_in_the_client_encoding)
{
    test_session s = test_open(0);
    CHECK_INT(PQsetClientEncoding(s.pg, "LATIN1"), 0);
    check_echo(&s, "SELECT ascii($1)", pqb_text("\xe9"), "233");

    /* In Shift JIS the second byte of this character is that of a backslash. */
    const char *const elements[] = {"\x95\x5c", "x"};
    CHECK_INT(PQsetClientEncoding(s.pg, "SJIS"), 0);
    check_echo(&s, "SELECT ascii($1)", pqb_text(elements[0]), "34920");

    /* An array is quoted before the encoding is known, so it is refused and not garbled. */
    pqb_add(s.batch, "SELECT $1::text[]", pqb_text_array(elements, 2));
    CHECK_RUN(s.conn, s.batch, PQB_E_USAGE);
    CHECK_CONTAINS(pqb_error_message(s.batch), "client encoding");
    test_close(&s);
}

SCENARIO(bytes)
{
    unsigned char all[256];
    const char *hex = "";
    for (unsigned i = 0; i < sizeof all; i++) {
        all[i] = (unsigned char)i;
        hex = test_format("%s%02x", hex, i);
    }
    test_session s = test_open(0);
    check_echo(&s, "SELECT encode($1, 'hex')", pqb_bytes(all, sizeof all), hex);
    check_echo(&s, "SELECT encode($1, 'hex')", pqb_bytes("\\x41", 4), "5c783431");
    check_echo(&s, "SELECT encode($1, 'hex')", pqb_bytes(NULL, 0), "");
    test_close(&s);
}

SCENARIO(explicit_types_and_binary_format)
{
    test_session s = test_open(0);
    check_echo(&s, "SELECT pg_typeof($1)", pqb_typed(INT8_OID, pqb_int(1)), "bigint");
    check_echo(&s, "SELECT pg_typeof($1)", pqb_typed(TEXT_OID, pqb_int(1)), "text");
    check_echo(&s, "SELECT pg_typeof($1)", pqb_typed(BOOL_OID, pqb_null()), "boolean");
    check_echo(&s, "SELECT $1", pqb_binary(INT4_OID, "\0\0\1\2", 4), "258");
    check_echo(&s, "SELECT $1::int2", pqb_binary(0, "\377\376", 2), "-2");
    check_echo(&s, "SELECT $1", pqb_typed(INT4_OID, pqb_lend(pqb_binary(0, "\0\0\0\7", 4))), "7");
    test_close(&s);
}

SCENARIO(arrays)
{
    const int64_t numbers[] = {INT64_MIN, 0, 3, INT64_MAX};
    const char *const words[] = {"", "NULL", NULL, "a,b", "{c}", "\"q\"", "\\", " x ", "ż"};
    test_session s = test_open(0);
    check_echo(&s, "SELECT $1::int8[]", pqb_int_array(numbers, 4),
               "{-9223372036854775808,0,3,9223372036854775807}");
    check_echo(&s, "SELECT count(*) FROM generate_series(1, 5) g WHERE g = ANY($1)",
               pqb_int_array(numbers + 1, 2), "1");
    check_echo(&s, "SELECT to_json($1::text[])", pqb_text_array(words, COUNT_OF(words)),
               "[\"\",\"NULL\",null,\"a,b\",\"{c}\",\"\\\"q\\\"\",\"\\\\\",\" x \",\"ż\"]");
    check_echo(&s, "SELECT 'a,b' = ANY($1)", pqb_text_array(words, COUNT_OF(words)), "t");
    check_echo(&s, "SELECT cardinality($1::int[])", pqb_int_array(NULL, 0), "0");
    check_echo(&s, "SELECT cardinality($1::text[])", pqb_text_array(NULL, 0), "0");
    test_close(&s);
}

SCENARIO(an_add_copies_its_arguments)
{
    char sql[] = "SELECT concat($1::text, $2::text, $3::bytea, $4::int[], $5::text[])";
    char text[] = "abc";
    int64_t number = 1;
    const char *element = text;
    test_session s = test_open(0);
    pqb_add(s.batch, sql, pqb_text(text), pqb_text_n(text, 2), pqb_bytes(text, 1),
            pqb_lend(pqb_int_array(&number, 1)), pqb_lend(pqb_text_array(&element, 1)));
    memset(text, 'z', 3);
    number = 2;

    /* The same buffer now holds another statement. */
    memcpy(sql, "SELECT 2", sizeof "SELECT 2");
    pqb_add(s.batch, sql);
    memset(sql, '!', sizeof sql - 1);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 0), "abcab\\x61{1}{abc}");
    CHECK_STR(first_value(s.batch, 1), "2");
    test_close(&s);
}

SCENARIO(lent_values)
{
    char *big = repeated('x', MEGABYTE);
    test_session s = test_open(0);
    check_echo(&s, "SELECT length($1::text)", pqb_lend(pqb_text(big)), "1048576");
    check_echo(&s, "SELECT length($1::bytea)", pqb_lend(pqb_bytes(big, MEGABYTE)), "1048576");
    const char *held = NULL;
    size_t length = 0;
    CHECK_OK(pqb_parameter(s.batch, 0, 0, &held, &length, NULL));
    CHECK(held == big);

    check_echo(&s, "SELECT $1::text", pqb_lend(pqb_text("")), "");
    check_echo(&s, "SELECT $1::int", pqb_lend(pqb_int(5)), "5");
    pqb_batch_clear(s.batch);
    pqb_add(s.batch, "SELECT length($1::text) || $2 || $3", pqb_lend(pqb_text_n(big, 70000)),
            pqb_lend(pqb_text_n("abc", 2)), pqb_lend(pqb_text_n("def", 1)));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 0), "70000abd");
    test_close(&s);
}

SCENARIO(the_arguments_of_pqexecparams)
{
    const Oid types[] = {INT4_OID, 0, TEXT_OID};
    const char *const values[] = {"\0\0\0\5", "7", NULL};
    const int lengths[] = {4, -1, -1}; /* libpq ignores the lengths of text and NULL */
    const int formats[] = {1, 0, 1};
    test_session s = test_open(0);
    CHECK_OK(pqb_add_params(s.batch, "SELECT $1 + $2 + ($3 IS NULL)::int", 3, types, values,
                            lengths, formats, 0));
    CHECK_OK(pqb_add_params(s.batch, "SELECT $1::int", 1, NULL, values + 1, NULL, NULL, 1));
    CHECK_OK(pqb_add_params(s.batch, "SELECT $1::int", 1, NULL, values + 1, NULL, NULL, 0));
    CHECK_OK(pqb_add_params(s.batch, "SELECT 3", 0, NULL, NULL, NULL, NULL, 0));
    CHECK_OK(pqb_add_params(s.batch, "SELECT $1::int", 1, NULL, NULL, NULL, NULL, 0));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 0), "13");
    CHECK_INT(PQfformat(pqb_result(s.batch, 1), 0), 1);
    CHECK(memcmp(first_value(s.batch, 1), "\0\0\0\7", 4) == 0);
    CHECK_STR(first_value(s.batch, 2), "7");
    CHECK_STR(first_value(s.batch, 3), "3");
    CHECK_STR(first_value(s.batch, 4), "NULL");
    test_close(&s);
}

SCENARIO(pqb_add_evaluates_each_argument_once)
{
    int next = 0;
    const pqb_value v = pqb_int(1);
    pqb_batch *batch = pqb_batch_new(0);
    CHECK_OK(pqb_add(batch, "SELECT", pqb_int(next++)));
    CHECK_INT(next, 1);

    const char *bytes;
    size_t length;
    CHECK_OK(pqb_add(batch, "SELECT", v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v, v));
    CHECK_OK(pqb_parameter(batch, 1, 19, &bytes, &length, NULL));
    CHECK_INT(pqb_parameter(batch, 1, 20, &bytes, &length, NULL), PQB_E_RANGE);
    pqb_batch_free(batch);
}

SCENARIO(the_most_values_that_a_statement_can_have)
{
    enum { MOST = 65535 };
    pqb_value *values = test_alloc(MOST * sizeof *values);
    for (int i = 0; i < MOST; i++)
        values[i] = pqb_typed(INT4_OID, pqb_int(i + 1));
    test_session s = test_open(0);
    for (int i = 0; i < 3; i++)
        CHECK_OK(pqb_add_values(s.batch, "SELECT $1 + $40000 + $65535", MOST, values));
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(first_value(s.batch, 2), "105536");
    test_close(&s);
}
