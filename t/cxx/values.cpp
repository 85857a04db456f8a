/* C++ values on their way to the server. */
#include "checks.hpp"

#include <array>
#include <vector>

/* As the server shows it in that type, or the code of the failure. */
template <typename T> static const char *sent_as(const std::string &type, const T &value)
{
    static pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    batch.add("SELECT coalesce($1::" + type + "::text, 'NULL')", value);
    if (const pqb::status verdict = conn.try_run(batch); !verdict)
        return test_format("%d %s", verdict.code(), pqb_error_sqlstate(batch.get()));
    return test_format("%s", first_value(batch.get(), 0));
}

SCENARIO(numbers_arrive_exactly)
{
    CHECK_STR(sent_as("int", std::int8_t{-128}), "-128");
    CHECK_STR(sent_as("int", std::uint8_t{255}), "255");
    CHECK_STR(sent_as("int8", INT64_MIN), "-9223372036854775808");
    CHECK_STR(sent_as("int8", std::uint64_t{INT64_MAX}), "9223372036854775807");
    CHECK_STR(sent_as("numeric", std::optional(UINT64_MAX)), "18446744073709551615");
    CHECK_STR(sent_as("int8", std::uint64_t{INT64_MAX} + 1), "-1 22003");
    CHECK_STR(sent_as("float8", 0.1), "0.1");
    CHECK_STR(sent_as("float4", 0.1F), "0.1");
    CHECK_STR(sent_as("bool", true), "true");
    CHECK_STR(sent_as("int8[]", std::array<std::int64_t, 2>{1, -2}), "{1,-2}");
}

SCENARIO(text_bytes_and_nulls_arrive)
{
    const char unterminated[] = {'a', 'b'}, roomy[8] = "ab";
    const char *const nowhere = nullptr;
    const unsigned char raw[] = {0, 255};

    CHECK_STR(sent_as("text", "it's $2"), "it's $2");
    CHECK_STR(sent_as("text", unterminated), "ab");
    CHECK_STR(sent_as("text", roomy), "ab");
    CHECK_STR(sent_as("text", std::string_view("abc", 2)), "ab");
    CHECK_STR(sent_as("text", std::string_view()), "");
    CHECK_STR(sent_as("text", std::optional<std::string>("")), "");
    CHECK_STR(sent_as("text", std::optional<std::string>()), "NULL");
    CHECK_STR(sent_as("text", std::nullopt), "NULL");
    CHECK_STR(sent_as("text", nullptr), "NULL");
    CHECK_STR(sent_as("text", nowhere), "-7 ");
    CHECK_STR(sent_as("bytea", raw), "\\x00ff");
    CHECK_STR(sent_as("bytea", std::vector<std::byte>()), "\\x");
}

template <typename Duration>
using moment = std::chrono::time_point<std::chrono::system_clock, Duration>;

SCENARIO(times_uuids_and_decimals_arrive)
{
    using namespace std::chrono;
    CHECK_STR(sent_as("timestamp", moment<hours>(hours(25))), "1970-01-02 01:00:00");
    CHECK_STR(sent_as("timestamp", moment<nanoseconds>(nanoseconds(1999))),
              "1970-01-01 00:00:00.000001");
    CHECK_STR(sent_as("timestamp", moment<nanoseconds>(nanoseconds(-1))),
              "1969-12-31 23:59:59.999999");
    CHECK_STR(sent_as("timestamp", std::optional(system_clock::time_point::max())), "infinity");
    CHECK_STR(sent_as("timestamp", moment<seconds>::min()), "-infinity");
    CHECK_STR(sent_as("timestamp", moment<seconds>(seconds(INT64_MAX / 2))), "-7 ");
    CHECK_STR(sent_as("timestamp", std::optional<pqb::timestamp>()), "NULL");
    CHECK_STR(sent_as("uuid", pqb::uuid{{0xab, 1}}), "ab010000-0000-0000-0000-000000000000");
    CHECK_STR(sent_as("numeric", pqb::decimal<2>{-1990}), "-19.90");
}

SCENARIO(lists_arrive)
{
    const char *const pointers[] = {"a", nullptr};
    const char unterminated[][2] = {{'a', 'b'}, "c"};

    CHECK_STR(sent_as("int[]", std::vector{1, -2}), "{1,-2}");
    CHECK_STR(sent_as("int[]", std::vector<short>()), "{}");
    CHECK_STR(sent_as("numeric[]", std::optional(std::vector{UINT64_MAX})),
              "{18446744073709551615}");
    CHECK_STR(sent_as("text[]", std::vector<std::string>{"", "a\"", "NULL"}),
              R"({"","a\"","NULL"})");
    CHECK_STR(sent_as("text[]", std::vector<std::string>()), "{}");
    CHECK_STR(sent_as("text[]", std::array{std::string_view("abc", 2)}), "{ab}");
    CHECK_STR(sent_as("text[]", std::vector<std::optional<std::string>>{{}, "a"}), "{NULL,a}");
    CHECK_STR(sent_as("text[]", pointers), "{a,NULL}");
    CHECK_STR(sent_as("text[]", unterminated), "{ab,c}");
    CHECK_STR(sent_as("text[]", std::optional<std::vector<std::string>>()), "NULL");
    CHECK_STR(sent_as("text[]", std::vector{std::string("a\0b", 3)}), "-7 ");
}

SCENARIO(a_zero_byte_cuts_nothing_short)
{
    const std::string holed("a\0b", 3);
    CHECK_STR(sent_as("text", holed), "-7 ");
    CHECK_STR(sent_as("text", pqb::lend(holed)), "-7 ");

    observe("CREATE TABLE t AS SELECT 1 AS a");
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    CHECK(!batch.add(std::string("DELETE FROM t") + '\0' + " WHERE false"));
    CHECK_CODE(conn.try_run(batch), PQB_E_USAGE);
    CHECK_CONTAINS(batch.error_message(), "SQL with a zero byte");
    CHECK_SEEN(KEYS_IN_T, "1");
}

SCENARIO(temporaries_and_references_are_added)
{
    observe("CREATE TABLE t (id serial, a numeric, b numeric, c text)");
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;

    const pqb::statement first =
        batch.add("INSERT INTO t (a, b, c) VALUES ($1, $2, $3) RETURNING id, b", UINT64_MAX,
                  UINT64_MAX - 1, std::string(20, 'x'));
    batch.add("INSERT INTO t (a, b) VALUES ($1, $2)", first.ref(), first.ref(1));
    RUN(conn, batch);
    CHECK_SEEN("SELECT a, b, c FROM t ORDER BY id",
               "18446744073709551615|18446744073709551614|xxxxxxxxxxxxxxxxxxxx,"
               "1|18446744073709551614|NULL");

    batch.clear();
    batch.add("DELETE FROM t");
    batch.expect(1);
    CHECK_CODE(conn.try_run(batch), PQB_E_STATEMENT);
    CHECK_SEEN(ROW_COUNT, "2");
}
