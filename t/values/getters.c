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

/* The columns are a timestamptz, a timestamp and a date; then the same as the server counts them.
 */
static void check_moments(const test_session *s, const char *readable)
{
    for (size_t row = 0; row < pqb_row_count(s->batch, 0); row++)
        for (size_t column = 0; column < 3; column++) {
            int64_t micros = 99;
            int64_t expected = 99;
            const bool reads = readable[column] == 'y';
            CHECK_INT(pqb_get_timestamp(s->batch, 0, row, column, &micros),
                      reads ? PQB_OK : PQB_E_AMBIGUOUS);
            if (reads)
                CHECK_OK(pqb_get_int(s->batch, 0, row, 3 + column, &expected));
            CHECK_INT(micros, expected);
        }
}

static const char *const zones[] = {"UTC",           "UTC+3", "Asia/Kolkata", "America/St_Johns",
                                    "Europe/Dublin", "X-150"};
static const struct {
    const char *name;
    const char *readable;
} styles[] = {{"ISO, MDY", "yyy"}, {"ISO, DMY", "yyy"},      {"German", "nyy"},
              {"SQL, MDY", "nnn"}, {"Postgres, MDY", "nyn"}, {"SQL, DMY", "nnn"},
              {"ISO, YMD", "yyy"}, {"Postgres, DMY", "nyn"}};

static void set_style_and_zone(const test_session *s, size_t n)
{
    const char *const sql =
        test_format("SET DateStyle = '%s'; SET TimeZone = '%s'", styles[n % COUNT_OF(styles)].name,
                    zones[n / COUNT_OF(styles)]);
    test_context("%s", sql);
    test_query(s->pg, sql);
}

SCENARIO(get_timestamp_under_any_style_and_zone)
{
    observe("CREATE TABLE t AS SELECT timestamptz '2026-01-02 03:04:05.06+00' + g * step AS at"
            " FROM generate_series(-30, 30) g, unnest('{29 days 1.000007 s, 73 years 5 hours}'"
            "::interval[]) step UNION VALUES (timestamptz '0001-01-01 00:00+00'),"
            " ('2026-10-25 00:30+00'), ('2026-10-25 01:30+00'), ('123456-02-29 12:00+00')");
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        for (size_t n = 0; n < COUNT_OF(styles) * COUNT_OF(zones); n++) {
            set_style_and_zone(&s, n);
            FILL(s.batch, "SELECT at, at::timestamp, at::date, extract(epoch FROM at) * 1000000,"
                          " extract(epoch FROM at::timestamp) * 1000000,"
                          " extract(epoch FROM at::date) * 1000000 FROM t");
            CHECK_RUN(s.conn, s.batch, PQB_OK);
            CHECK_INT(pqb_row_count(s.batch, 0), 125);
            check_moments(&s, formats[f] != 0 ? "yyy" : styles[n % COUNT_OF(styles)].readable);
        }
        test_close(&s);
    }
}

SCENARIO(get_timestamp_at_the_edges)
{
    static const struct {
        const char *expression;
        int status;
        int64_t value;
    } cases[] = {
        {"'infinity'::timestamptz", PQB_OK, INT64_MAX},
        {"'-infinity'::timestamp", PQB_OK, INT64_MIN},
        {"'infinity'::date", PQB_OK, INT64_MAX},
        {"'-infinity'::date", PQB_OK, INT64_MIN},
        {"'4714-11-24 BC'::date", PQB_OK, -210866803200000000},
        {"'294247-01-10 04:00:54.775806'::timestamp", PQB_OK, INT64_MAX - 1},
        {"'294247-01-10 04:00:54.775807'::timestamp", PQB_E_RANGE, 99},
        {"'294276-01-01'::timestamptz", PQB_E_RANGE, 99},
        {"'5874897-01-01'::date", PQB_E_RANGE, 99},
        {"NULL::date", PQB_E_NULL, 99},
        {"'2026-01-02'::text", PQB_E_TYPE, 99},
        {"'12:00'::time", PQB_E_TYPE, 99},
    };
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            int64_t value = 99;
            select_one(&s, cases[i].expression);
            CHECK_INT(pqb_get_timestamp(s.batch, 0, 0, 0, &value), cases[i].status);
            CHECK_INT(value, cases[i].value);
        }
        test_close(&s);
    }
}

static void check_timestamps_arrive(const test_session *s, int64_t first, int64_t step,
                                    size_t count)
{
    pqb_batch_clear(s->batch);
    for (size_t i = 0; i < count; i++) {
        const pqb_value value = pqb_timestamp(first + (int64_t)i * step);
        pqb_add(s->batch, "SELECT $1::timestamptz, $2::timestamp", value, value);
    }
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    for (size_t n = 0; n < 2 * count; n++) {
        int64_t micros = 0;
        CHECK_OK(pqb_get_timestamp(s->batch, n / 2, 0, n % 2, &micros));
        CHECK_INT(micros, first + (int64_t)(n / 2) * step);
    }
}

SCENARIO(timestamps_arrive_under_any_style_and_zone)
{
    const int64_t day = INT64_C(86400000000);
    test_session s = test_open(PQB_BINARY_RESULTS);

    check_timestamps_arrive(&s, -800 * day - 1, day, 1600);
    check_timestamps_arrive(&s, -720000 * day, day, 1200);
    check_timestamps_arrive(&s, -210866803200000000, 99991 * day + 12345678901, 1000);
    check_timestamps_arrive(&s, INT64_MAX - 1, 1, 2);
    check_timestamps_arrive(&s, INT64_MIN, 0, 1);
    for (size_t n = 0; n < COUNT_OF(styles) * COUNT_OF(zones); n++) {
        set_style_and_zone(&s, n);
        check_timestamps_arrive(&s, -719130 * day + 1, 369800 * day, 4);
    }
    pqb_batch_clear(s.batch);
    pqb_add(s.batch, "SELECT $1::timestamptz", pqb_timestamp(INT64_MIN + 1));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(s.batch), "22008");
    test_close(&s);
}

SCENARIO(uuids_go_and_come)
{
    const unsigned char id[16] = {0x00, 0x1f, 0x2e, 0x3d, 0x4c, 0x5b, 0x6a, 0x79,
                                  0x88, 0x97, 0xa6, 0xb5, 0xc4, 0xd3, 0xe2, 0xff};
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        unsigned char got[16] = {0};
        pqb_add(s.batch, "SELECT $1::uuid::text, $1, NULL::uuid", pqb_uuid(id));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 0), "001f2e3d-4c5b-6a79-8897-a6b5c4d3e2ff");
        CHECK_OK(pqb_get_uuid(s.batch, 0, 0, 1, got));
        CHECK_INT(pqb_get_uuid(s.batch, 0, 0, 0, got), PQB_E_TYPE);
        CHECK_INT(pqb_get_uuid(s.batch, 0, 0, 2, got), PQB_E_NULL);
        CHECK(memcmp(got, id, sizeof id) == 0);
        CHECK_INT(pqb_add(s.batch, "SELECT $1", pqb_uuid(NULL)), PQB_E_USAGE);
        test_close(&s);
    }
}

SCENARIO(decimals_go_and_come_exactly)
{
    static const struct {
        const char *text;
        int64_t units;
        int scale;
    } cases[] = {{"19.99", 1999, 2},
                 {"-0.05", -5, 2},
                 {"0.000", 0, 3},
                 {"10000", 10000, 0},
                 {"0.000000000000000001", 1, 18},
                 {"-9.223372036854775808", INT64_MIN, 18},
                 {"922337203685477580.7", INT64_MAX, 1}};
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        for (size_t i = 0; i < COUNT_OF(cases); i++) {
            int64_t units = 99;
            pqb_batch_clear(s.batch);
            pqb_add(s.batch, "SELECT $1::numeric::text, $1",
                    pqb_decimal(cases[i].units, cases[i].scale));
            CHECK_RUN(s.conn, s.batch, PQB_OK);
            CHECK_STR(first_value(s.batch, 0), cases[i].text);
            CHECK_OK(pqb_get_decimal(s.batch, 0, 0, 1, cases[i].scale, &units));
            CHECK_INT(units, cases[i].units);
        }
        int64_t units = 0;
        select_one(&s, "-19.9, 19.99000, 7::int2, 19.995, 'NaN'::numeric, 92233720368547758.08,"
                       " 1e17, 1e30, 1::float8");
        const int64_t fitting[] = {-1990, 1999, 700};
        for (size_t column = 0; column < 8; column++) {
            CHECK_INT(pqb_get_decimal(s.batch, 0, 0, column, 2, &units),
                      column < 3 ? PQB_OK : PQB_E_RANGE);
            CHECK_INT(units, fitting[column < 3 ? column : 2]);
        }
        CHECK_INT(pqb_get_decimal(s.batch, 0, 0, 8, 2, &units), PQB_E_TYPE);
        for (int scale = -1; scale < 20; scale += 20) {
            CHECK_INT(pqb_get_decimal(s.batch, 0, 0, 0, scale, &units), PQB_E_USAGE);
            pqb_batch_clear(s.batch);
            CHECK_INT(pqb_add(s.batch, "SELECT $1", pqb_decimal(1, scale)), PQB_E_USAGE);
            CHECK_CONTAINS(pqb_error_message(s.batch), "scale");
        }
        test_close(&s);
    }
}

SCENARIO(get_digits_gives_the_servers_text)
{
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        char digits[80];
        size_t length = 0;
        select_one(&s, "n::text, n, (-42)::int2 FROM (SELECT round((m || 'e' || e)::numeric, scale)"
                       " FROM unnest('{0, 1, -1002003, 123456789012345678901234567890}'::text[]) m,"
                       " generate_series(-14, 9) e, generate_series(0, 14) scale"
                       " UNION ALL VALUES ('NaN'::numeric), ('-Infinity')) v (n)");
        for (size_t row = 0; row < 4 * 24 * 15 + 2; row++) {
            CHECK_OK(pqb_get_digits(s.batch, 0, row, 1, digits, sizeof digits, &length));
            CHECK_STR(digits, PQgetvalue(pqb_result(s.batch, 0), (int)row, 0));
            CHECK_INT(length, strlen(digits));
        }
        CHECK_INT(pqb_get_digits(s.batch, 0, 0, 2, digits, 3, &length), PQB_E_RANGE);
        CHECK_INT(length, 3);
        CHECK_OK(pqb_get_digits(s.batch, 0, 0, 2, digits, 4, &length));
        CHECK_STR(digits, "-42");
        CHECK_INT(pqb_get_digits(s.batch, 0, 0, 0, digits, 4, &length), PQB_E_TYPE);
        test_close(&s);
    }
}

/* Each element with a bar behind it, or the code of the failure. */
static const char *elements_of(test_session *s, const char *expression, bool are_integers)
{
    int64_t *integers = NULL;
    char **strings = NULL;
    size_t count = 0;

    select_one(s, expression);
    const int code = are_integers ? pqb_get_int_array(s->batch, 0, 0, 0, &integers, &count)
                                  : pqb_get_text_array(s->batch, 0, 0, 0, &strings, &count);
    pqb_batch_clear(s->batch);
    const char *all = code == PQB_OK ? "" : pqb_strerror(code);
    for (size_t n = 0; n < count; n++)
        all = are_integers ? test_format("%s%lld|", all, (long long)integers[n])
                           : test_format("%s%s|", all, strings[n] != NULL ? strings[n] : "-");
    pqb_free(integers);
    pqb_free((void *)strings);
    return all;
}

SCENARIO(get_arrays)
{
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        test_session s = test_open(formats[f]);
        CHECK_STR(elements_of(&s, "'{-32768,7}'::int2[]", true), "-32768|7|");
        CHECK_STR(elements_of(&s, "'[-1:0]={-1,2}'::int4[]", true), "-1|2|");
        CHECK_STR(elements_of(&s, "'{-9223372036854775808}'::int8[]", true),
                  "-9223372036854775808|");
        CHECK_STR(elements_of(&s, "'{}'::int8[]", true), "");
        CHECK_STR(elements_of(&s, "'{1,NULL}'::int8[]", true), pqb_strerror(PQB_E_RANGE));
        CHECK_STR(elements_of(&s, "'{{1},{2}}'::int8[]", true), pqb_strerror(PQB_E_RANGE));
        CHECK_STR(elements_of(&s, "NULL::int8[]", true), pqb_strerror(PQB_E_NULL));
        CHECK_STR(elements_of(&s, "'{1}'::text[]", true), pqb_strerror(PQB_E_TYPE));

        CHECK_STR(elements_of(&s, "ARRAY['{', '', NULL, 'NULL', 'a,b', ' ', 'é\\', '\"', 'é', '}']",
                              false),
                  "{||-|NULL|a,b| |é\\|\"|é|}|");
        CHECK_STR(elements_of(&s, "'[0:0]={NULL}'::varchar[]", false), "-|");
        CHECK_STR(elements_of(&s, "'{a}'::char(2)[]", false), "a |");
        CHECK_STR(elements_of(&s, "'{}'::name[]", false), "");
        CHECK_STR(elements_of(&s, "'{{a}}'::text[]", false), pqb_strerror(PQB_E_RANGE));
        CHECK_STR(elements_of(&s, "'{a}'::text", false), pqb_strerror(PQB_E_TYPE));

        /* The second bytes of these two characters are those of a backslash and a brace. */
        test_query(s.pg, "SET client_encoding = SJIS");
        CHECK_STR(elements_of(&s, "ARRAY[U&'\\8868', U&'\\30DE']", false), "\x95\\|\x83}|");
        CHECK_STR(elements_of(&s, "ARRAY[U&' \\8868', ',']", false),
                  formats[f] != 0 ? " \x95\\|,|" : pqb_strerror(PQB_E_AMBIGUOUS));
        test_close(&s);
    }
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
