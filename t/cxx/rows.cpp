/* Columns on their way into C++ types. */
#include "checks.hpp"

#include <vector>

static pqb::batch answer_to(const std::string &sql, unsigned flags = 0)
{
    static pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch(flags);
    test_context("%s", sql.c_str());
    batch.add(sql);
    RUN(conn, batch);
    return batch;
}

template <typename T> static void check_read(const std::string &column, int code, T expected = {})
{
    for (const unsigned flags : {0U, unsigned{PQB_BINARY_RESULTS}}) {
        const pqb::batch batch = answer_to("SELECT " + column, flags);
        pqb::status verdict;
        CHECK(batch.value<T>(0, verdict) == expected);
        CHECK_CODE(verdict, code);
    }
}

SCENARIO(a_column_is_never_narrowed)
{
    check_read<std::int8_t>("-128", PQB_OK, -128);
    check_read<std::int8_t>("128", PQB_E_RANGE);
    check_read<int>("2147483648", PQB_E_RANGE);
    check_read<int>("1.5", PQB_E_RANGE);
    check_read<unsigned>("4294967295", PQB_OK, UINT32_MAX);
    check_read<unsigned>("-1", PQB_E_RANGE);
    check_read<std::uint64_t>("-1", PQB_E_RANGE);
    check_read<std::uint64_t>("18446744073709551615", PQB_OK, UINT64_MAX);
    check_read<std::uint64_t>("18446744073709551615.00", PQB_OK, UINT64_MAX);
    for (const char *unfit : {"18446744073709551616", "1.5", "1.05", "-1e19", "'NaN'::numeric"})
        check_read<std::uint64_t>(unfit, PQB_E_RANGE);

    check_read<float>("3.4028235e38", PQB_OK, std::numeric_limits<float>::max());
    check_read<float>("'-Infinity'::float8", PQB_OK, -std::numeric_limits<float>::infinity());
    check_read<float>("-1e39", PQB_E_RANGE);
    check_read<float>("1e-46", PQB_E_RANGE);
}

SCENARIO(times_uuids_decimals_and_lists_are_read_exactly)
{
    using namespace std::chrono;
    using coarse = time_point<system_clock, duration<int>>;
    using fine = time_point<system_clock, nanoseconds>;
    using texts = std::vector<std::optional<std::string>>;

    check_read<fine>("to_timestamp(-1.5)", PQB_OK, fine(milliseconds(-1500)));
    check_read<fine>("'2263-01-01'::date", PQB_E_RANGE);
    check_read<fine>("'1677-01-01'::date", PQB_E_RANGE);
    check_read<fine>("'-infinity'::date", PQB_OK, fine::min());
    check_read<coarse>("to_timestamp(7)", PQB_OK, coarse(duration<int>(7)));
    for (const char *unfit : {"1.5", "2147483647", "2147483648"})
        check_read<coarse>("to_timestamp(" + std::string(unfit) + ")", PQB_E_RANGE);
    check_read<std::optional<pqb::timestamp>>("NULL::timestamp", PQB_OK);
    check_read<pqb::uuid>("rpad('ab01', 32, '0')::uuid", PQB_OK, {{0xab, 1}});
    check_read<pqb::decimal<2>>("19.9", PQB_OK, {1990});
    check_read<pqb::decimal<2>>("19.999", PQB_E_RANGE);
    check_read<std::string>("123456789012345678901.50", PQB_OK, "123456789012345678901.50");

    check_read<std::vector<short>>("ARRAY[1, -2]", PQB_OK, {1, -2});
    check_read<std::vector<short>>("ARRAY[32768, 1]", PQB_E_RANGE);
    check_read<std::optional<std::vector<short>>>("ARRAY[1, NULL]", PQB_E_RANGE);
    check_read<std::optional<std::vector<short>>>("NULL::int[]", PQB_OK);
    check_read<texts>("ARRAY['', NULL]", PQB_OK, {"", std::nullopt});
    check_read<std::vector<std::string>>("ARRAY['a b']", PQB_OK, {"a b"});
    check_read<std::vector<std::string>>("ARRAY['', NULL]", PQB_E_RANGE);
}

SCENARIO(only_an_optional_takes_null)
{
    check_read<int>("NULL::int", PQB_E_NULL);
    check_read<float>("NULL::float4", PQB_E_NULL);
    check_read<std::string_view>("NULL::text", PQB_E_NULL);
    check_read<std::vector<std::byte>>("NULL::bytea", PQB_E_NULL);
    check_read<std::vector<std::byte>>("''::bytea", PQB_OK);
    check_read<std::optional<int>>("NULL::int", PQB_OK);
    check_read<std::optional<int>>("0", PQB_OK, 0);
    check_read<std::optional<int>>("'7'::text", PQB_E_TYPE);
}

SCENARIO(rows_bind_in_both_formats)
{
    for (const unsigned flags : {0U, unsigned{PQB_BINARY_RESULTS}}) {
        const pqb::batch batch = answer_to("VALUES (1, 'a', true, 0.5, '\\x0061'::bytea, 'more'),"
                                           " (2, NULL, false, 2, '\\x62', 'more')",
                                           flags);
        pqb::status verdict;
        std::string seen;
        for (auto [id, name, is_set, share, bytes] :
             batch.rows<int, std::optional<std::string>, bool, double, std::vector<std::byte>>(
                 0, verdict))
            seen += test_format("%d %s %d %g %zu%c;", id, name.value_or("-").c_str(), is_set, share,
                                bytes.size(), static_cast<int>(bytes.back()));
        CHECK(verdict);
        CHECK_STR(seen.c_str(), "1 a 1 0.5 2a;2 - 0 2 1b;");
    }
}

SCENARIO(a_row_can_be_looked_at_twice)
{
    const pqb::batch batch = answer_to("VALUES ('a'), ('b')");
    pqb::status verdict;
    const auto rows = batch.rows<std::string>(0, verdict);
    auto at = rows.begin();
    for (const char *expected : {"a", "b"}) {
        CHECK(std::get<0>(*at) == expected);
        CHECK(std::get<0>(*at++) == expected);
    }
    CHECK(at == rows.end() && rows.size() == 2);
}

SCENARIO(a_bad_row_ends_the_loop_and_is_remembered)
{
    const pqb::batch batch = answer_to("VALUES (1, 1), (2, NULL), (4, 4)");
    pqb::status verdict;
    int sum = 0;
    for (auto [a, b] : batch.rows<int, int>(0, verdict))
        sum += a + b;
    CHECK_INT(sum, 2);
    CHECK_INT(batch.value<int>(0, verdict), 0);
    CHECK_CODE(verdict, PQB_E_NULL);

#ifdef __cpp_exceptions
    const pqb::error error = thrown_by([&] {
        for (auto [a, b] : batch.rows<int, int>(0))
            sum += a + b;
    });
    CHECK_INT(error.code(), PQB_E_NULL);
    CHECK_CONTAINS(error.what(), "statement 0, row 1, column 1: ");
    CHECK_CONTAINS(thrown_by([&] { batch.value<int>(0); }).what(), "has 3 rows");
    CHECK_INT(thrown_by([&] { batch.row<int, int>(1); }).code(), PQB_E_RANGE);
#endif
}

static int code_of_rows(const pqb::batch &batch, pqb::statement which)
{
    pqb::status verdict;
    CHECK(batch.rows<int>(which, verdict).empty() == !verdict);
    return verdict.code();
}

SCENARIO(a_statement_that_was_not_kept_has_no_rows)
{
    pqb::connection conn(test_dsn(nullptr));
    for (const unsigned flags : {0U, unsigned{PQB_INDEPENDENT}}) {
        pqb::batch batch(flags);
        const pqb::statement good = batch.add("SELECT 1"), bad = batch.add("SELECT 1/0");
        CHECK_INT(code_of_rows(batch, good), PQB_E_PENDING);
        CHECK_CODE(conn.try_run(batch), PQB_E_STATEMENT);
        CHECK_INT(code_of_rows(batch, good), flags != 0 ? PQB_OK : PQB_E_STATEMENT);
        CHECK_INT(code_of_rows(batch, bad), PQB_E_STATEMENT);
        CHECK_STR(batch.error_message(bad), "division by zero");
    }

    const pqb::batch one = answer_to("SELECT 1"), none = answer_to("SELECT 1 WHERE false");
    pqb::status too_wide, too_few;
    CHECK_INT(code_of_rows(one, 1), PQB_E_RANGE);
    CHECK(std::get<0>(one.row<int, int>(0, too_wide)) == 0);
    CHECK_CODE(too_wide, PQB_E_RANGE);
    CHECK(!none.value<std::optional<int>>(0, too_few));
    CHECK_CODE(too_few, PQB_E_RANGE);
}
