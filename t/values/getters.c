/* The typed getters, on results in text and in binary format. */
#include "support.h"

#include <math.h>
#include <string.h>

static const unsigned formats[] = {0, PQB_BINARY_RESULTS};

static void select_one(test_session *s, const char *expression)
{
    test_context("%s", expression);
    FILL(s->batch, test_format("SELECT %s", expression));
    CHECK_RUN(s->conn, s->batch, PQB_OK);
}

SCENARIO(get_int)
{
    enum { UNTOUCHED = 99 };
    static const struct {
        const char *expression;
        int status;
        int64_t value;
    } cases[] = {
        {"(-32768)::int2", PQB_OK, -32768},
        {"(-2147483648)::int4", PQB_OK, INT32_MIN},
        {"(-9223372036854775808)::int8", PQB_OK, INT64_MIN},
        {"9223372036854775807", PQB_OK, INT64_MAX},
        {"4294967295::oid", PQB_OK, UINT32_MAX},
        {"sum(x) FROM (VALUES (10000000000), (-3)) v (x)", PQB_OK, 9999999997},
        {"0::numeric", PQB_OK, 0},
        {"9223372036854775808", PQB_E_RANGE, UNTOUCHED},
        {"-9223372036854775809", PQB_E_RANGE, UNTOUCHED},
        {"NULL::int", PQB_E_NULL, UNTOUCHED},
        {"'abcd'::text", PQB_E_TYPE, UNTOUCHED},
        {"''::text", PQB_E_TYPE, UNTOUCHED},
        {"true", PQB_E_TYPE, UNTOUCHED},
        {"'2020-01-01'::date", PQB_E_TYPE, UNTOUCHED},
    };
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            int64_t value = UNTOUCHED;
            select_one(&s, cases[i].expression);
            CHECK_INT(PQfformat(pqb_result(s.batch, 0), 0), f);
            CHECK_INT(pqb_get_int(s.batch, 0, 0, 0, &value), cases[i].status);
            CHECK_INT(value, cases[i].value);
        }
        int64_t value = UNTOUCHED;
        select_one(&s, "1.5::float8, 1.5::numeric");
        CHECK(pqb_get_int(s.batch, 0, 0, 0, &value) < 0);
        CHECK(pqb_get_int(s.batch, 0, 0, 1, &value) < 0);
        CHECK_INT(value, UNTOUCHED);
        test_close(&s);
    }
}

SCENARIO(get_float)
{
    static const struct {
        const char *expression;
        int status;
        double value;
    } cases[] = {
        {"0.1::float8", PQB_OK, 0.1},
        {"-1.5::float4", PQB_OK, -1.5},
        {"0.1::float4", PQB_OK, 0.1F},
        {"'5e-324'::float8", PQB_OK, 5e-324},
        {"'-Infinity'::float8", PQB_OK, -INFINITY},
        {"'NaN'::float8", PQB_OK, NAN},
        {"'NaN'::numeric", PQB_OK, NAN},
        {"-7::int2", PQB_OK, -7},
        {"10000000000", PQB_OK, 1e10},
        {"-12345.678::numeric", PQB_OK, -12345.678},
        {"0.00001::numeric", PQB_OK, 0.00001},
        {"1e400::numeric", PQB_E_RANGE, 99},
        {"NULL::float8", PQB_E_NULL, 99},
        {"'abcdefgh'::text", PQB_E_TYPE, 99},
        {"true", PQB_E_TYPE, 99},
    };
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            double value = 99;
            select_one(&s, cases[i].expression);
            CHECK_INT(pqb_get_float(s.batch, 0, 0, 0, &value), cases[i].status);
            CHECK_STR(test_format("%.17g", value), test_format("%.17g", cases[i].value));
        }
        test_close(&s);
    }
}

SCENARIO(get_bool)
{
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        bool value = false;
        select_one(&s, "true, false, NULL::bool, 2, 'x'::text");
        CHECK_OK(pqb_get_bool(s.batch, 0, 0, 0, &value));
        CHECK_INT(pqb_get_bool(s.batch, 0, 0, 2, &value), PQB_E_NULL);
        CHECK_INT(pqb_get_bool(s.batch, 0, 0, 3, &value), PQB_E_TYPE);
        CHECK_INT(pqb_get_bool(s.batch, 0, 0, 4, &value), PQB_E_TYPE);
        CHECK(value);
        CHECK_OK(pqb_get_bool(s.batch, 0, 0, 1, &value));
        CHECK(!value);
        test_close(&s);
    }
}

SCENARIO(get_text)
{
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        const char *text = NULL;
        size_t length = 0;
        select_one(&s, "'żół'::text, ''::varchar, NULL::text, 42, 'n'::name, 'c'::char(2)");
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 0, &text, &length));
        CHECK_INT(pqb_get_text(s.batch, 0, 0, 2, &text, &length), PQB_E_NULL);
        CHECK_STR(text, "żół");
        CHECK_INT(length, 6);
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 1, &text, NULL));
        CHECK_STR(text, "");
        CHECK_INT(pqb_get_text(s.batch, 0, 0, 3, &text, NULL), formats[f] ? PQB_E_TYPE : PQB_OK);
        CHECK_STR(text, formats[f] ? "" : "42");
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 4, &text, NULL));
        CHECK_STR(text, "n");
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 5, &text, NULL));
        CHECK_STR(text, "c ");
        test_close(&s);
    }
}

static void check_get_bytes(unsigned flags, const char *output_style)
{
    test_session s = test_open(flags);
    char buffer[8] = "-------";
    size_t length = 0;
    test_query(s.pg, test_format("SET bytea_output = %s", output_style));
    select_one(&s, "'\\x5c7800ff41'::bytea, ''::bytea, NULL::bytea, 7");
    CHECK_INT(pqb_get_bytes(s.batch, 0, 0, 0, NULL, 0, &length), PQB_E_RANGE);
    CHECK_INT(length, 5);
    CHECK_INT(pqb_get_bytes(s.batch, 0, 0, 0, buffer, 4, &length), PQB_E_RANGE);
    CHECK_STR(buffer, "-------");
    CHECK_OK(pqb_get_bytes(s.batch, 0, 0, 0, buffer, 5, &length));
    CHECK(memcmp(buffer, "\\x\0\377A--", 8) == 0);
    CHECK_OK(pqb_get_bytes(s.batch, 0, 0, 1, NULL, 0, &length));
    CHECK_INT(length, 0);
    CHECK_INT(pqb_get_bytes(s.batch, 0, 0, 2, buffer, 8, &length), PQB_E_NULL);
    CHECK_INT(pqb_get_bytes(s.batch, 0, 0, 3, buffer, 8, &length), PQB_E_TYPE);
    test_close(&s);
}

SCENARIO(get_bytes)
{
    check_get_bytes(0, "hex");
    check_get_bytes(0, "escape");
    check_get_bytes(PQB_BINARY_RESULTS, "hex");
}

SCENARIO(positions_out_of_range)
{
    const size_t wraps_to_zero = (size_t)UINT32_MAX + 1;
    int64_t value = 0;
    test_session s = open_with_table(0);
    FILL(s.batch, "VALUES (1, 2), (3, 4)", "INSERT INTO t VALUES (1)", "SELECT 1/0", "SELECT 1");
    CHECK_INT(pqb_get_int(s.batch, 0, 0, 0, &value), PQB_E_RANGE);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_row_count(s.batch, 0), 2);
    CHECK_OK(pqb_get_int(s.batch, 0, 1, 1, &value));
    CHECK_INT(pqb_get_int(s.batch, 0, 2, 0, &value), PQB_E_RANGE);
    CHECK_INT(pqb_get_int(s.batch, 0, 0, 2, &value), PQB_E_RANGE);
    CHECK_INT(pqb_get_int(s.batch, 0, SIZE_MAX, SIZE_MAX, &value), PQB_E_RANGE);
    if (wraps_to_zero != 0)
        CHECK_INT(pqb_get_int(s.batch, 0, wraps_to_zero, wraps_to_zero, &value), PQB_E_RANGE);
    for (size_t i = 1; i <= 4; i++) {
        CHECK_INT(pqb_get_int(s.batch, i, 0, 0, &value), PQB_E_RANGE);
        CHECK_INT(pqb_row_count(s.batch, i), 0);
    }
    CHECK_INT(value, 4);
    test_close(&s);
}
