/* Transactions, streams, COPY and event loops, whose callbacks run under frames of C. */
#include "checks.hpp"

#define CONFLICT "DO $$ BEGIN RAISE serialization_failure; END $$"

SCENARIO(a_transaction_retries_commits_or_rolls_back)
{
    observe("CREATE TABLE t (a int)");
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch(PQB_SERIALIZABLE);
    int tries = 0;
    const auto body = [&] {
        batch.add(INSERT, ++tries);
        batch.add(tries % 3 != 0 ? CONFLICT : "SELECT");
        return conn.try_run(batch);
    };

    CHECK(conn.try_transact(batch, body, {3, 1}));
    CHECK_CODE(conn.try_transact(batch, body, {2, 1}), PQB_E_STATEMENT);
    CHECK(batch.sqlstate() == "40001" && tries == 5);
    CHECK_CODE(conn.try_transact(batch, [&] { return pqb::status(body() ? 42 : 0); }), 42);
    CHECK(batch.outcome() == PQB_ROLLED_BACK);
    CHECK(conn.try_transact(batch, [&] { batch.add(INSERT, 9); }));
    CHECK_SEEN(KEYS_IN_T, "3,9");

    batch.clear();
    batch.add(CONFLICT);
    const std::int64_t before = pqb_counter(conn.get(), PQB_COUNT_BATCHES);
    CHECK_CODE(conn.try_run(batch, {4, 1}), PQB_E_STATEMENT);
    CHECK_INT(pqb_counter(conn.get(), PQB_COUNT_BATCHES) - before, 4);
}

SCENARIO(a_transaction_whose_batch_is_replaced_keeps_nothing)
{
    observe("CREATE TABLE t (a int)");
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    pqb::batch other;
    const auto replace = [&] {
        batch.add(INSERT, 1);
        RUN(conn, batch);
        std::swap(batch, other);
        batch.add(INSERT, 2);
    };

    CHECK_CODE(conn.try_transact(batch, replace), PQB_E_USAGE);
    CHECK_SEEN(ROW_COUNT, "0");
}

SCENARIO(a_failed_statement_has_no_answer_though_its_transaction_commits)
{
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch(PQB_INDEPENDENT);
    pqb::status verdict;

    CHECK(conn.try_transact(batch, [&] {
        batch.add("SELECT 1/0");
        CHECK_CODE(conn.try_run(batch), PQB_E_STATEMENT);
    }));
    CHECK(batch.rows<int>(0, verdict).empty());
    CHECK_CODE(verdict, PQB_E_STATEMENT);
}

SCENARIO(a_null_connection_string_fails_the_first_run)
{
    pqb::connection conn(nullptr);
    pqb::batch batch;
    CHECK_CODE(conn.try_run(batch), PQB_E_USAGE);
}

SCENARIO(a_stream_reports_and_resumes)
{
    observe("CREATE TABLE t (a int CHECK (a <> 13))");
    pqb::connection conn(test_dsn(nullptr));
    std::string failed;
    pqb::stream stream(conn, PQB_INDEPENDENT,
                       [&](std::uint64_t position, const pqb::results &done, pqb::statement s) {
                           if (done.outcome(s) != PQB_COMMITTED)
                               failed += std::to_string(position) + ' ';
                       });
    pqb_stream_set_option(stream.get(), PQB_STREAM_STATEMENTS, 3);
    for (unsigned n = 0; n < 20; n += 2) {
        pqb::builder &pair = stream.next();
        pair.begin_group(n);
        CHECK(pair.add(INSERT, n) && pair.add(INSERT, n + 1));
        pair.end_group();
    }
    CHECK_CODE(stream.try_finish(), PQB_E_STATEMENT);
    CHECK_STR(failed.c_str(), "12 13 ");
    CHECK_INT(stream.resume_at(), 20);
    CHECK(!stream.next().add(INSERT, 0));
    CHECK_SEEN(ROW_COUNT, "18");
}

SCENARIO(an_unfinished_stream_keeps_nothing)
{
    observe("CREATE TABLE t (a int)");
    pqb::connection conn(test_dsn(nullptr));
    {
        pqb::stream stream(conn, PQB_ONE_TRANSACTION);
        pqb::builder &stale = stream.next();
        CHECK(stale.add(INSERT, 1));
        stream.flush();
        CHECK(!stale.add(INSERT, 2));
    }
    CHECK(conn.drain());
    check_usable(conn.get());
    CHECK_SEEN(ROW_COUNT, "0");
}

SCENARIO(copy_goes_both_ways_and_rows_are_handed_over)
{
    observe("CREATE TABLE t (a int)");
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    pqb::status verdict;
    std::string_view left = "3\n4\n";
    std::string copied;
    int sum = 0;
    const auto source = [&](char *buffer, std::size_t) noexcept {
        const std::size_t length = left.copy(buffer, 1);
        left.remove_prefix(length);
        return length;
    };
    const auto sink = [&](std::string_view row) noexcept { return copied.append(row).size() <= 8; };
    /* NOLINTNEXTLINE(bugprone-exception-escape): a read that is given a status does not throw */
    const auto take = [&](const pqb::arrival &some) noexcept {
        for (auto [a] : some.rows<int>(verdict))
            sum += a;
    };

    batch.add_copy_in("COPY t FROM STDIN", "1\n");
    batch.add_copy_in("COPY t FROM STDIN", std::vector<unsigned char>{'2', '\n'});
    const pqb::statement read = batch.add_copy_source("COPY t FROM STDIN", source);
    batch.add_copy_out("COPY t TO STDOUT", sink);
    batch.add("SELECT a FROM t, generate_series(1, 10)");
    batch.on_rows(take);
    RUN(conn, batch);
    CHECK(verdict && sum == 100 && batch.affected(read) == 2);
    CHECK_STR(copied.c_str(), "1\n2\n3\n4\n");

    CHECK_CODE(conn.try_run(batch), PQB_E_STATEMENT);
    CHECK_SEEN(ROW_COUNT, "4");
    CHECK(!batch.add_copy_in("COPY t FROM STDIN", static_cast<const char *>(nullptr)));
}

static void turn_once(pqb::session &conn)
{
    pollfd watched{static_cast<decltype(pollfd::fd)>(conn.socket()), conn.events(), 0};
    CHECK(poll(&watched, 1, conn.timeout_ms()) >= 0 && conn.process());
}

SCENARIO(a_loop_gets_moved_batches_and_notifications)
{
    pqb::connection conn(test_dsn(nullptr));
    std::vector<pqb::batch> batches;
    std::string heard;
    const auto hear = [&](std::string_view channel, std::string_view payload, int) noexcept {
        heard.append(channel).append(payload);
    };

    CHECK(conn.on_notify(hear));
    for (const char *sql : {"LISTEN a", "SELECT 1/0", "SELECT", "SELECT"}) {
        batches.emplace_back().add(sql);
        CHECK(conn.seal(batches.back()));
    }
    CHECK(conn.try_wait(batches[0]));
    batches.erase(batches.begin() + 2);
    for (std::size_t n = 1; n < 3; turn_once(conn))
        if (const pqb::batch *const done = conn.next_done()) {
            CHECK(done == &batches[n++]);
            observe("NOTIFY a, 'b'");
        }
    while (heard != "abab")
        turn_once(conn);
    CHECK(conn.on_notify(nullptr) && conn.events() == 0);

    pqb::stream stream(conn, 0);
    CHECK(stream.ready() && stream.next().add("SELECT") && stream.try_finish());
}

SCENARIO(a_pool_retries_reconnects_cancels_and_drains)
{
    int logins = 0;
    const auto password = [&](char *buffer, std::size_t) noexcept {
        *buffer = '\0';
        return ++logins > 0;
    };
    pqb::batch batch;
    pqb::pool pool(test_dsn(nullptr), 1);

    CHECK(pool.on_password(password) && pool.set_option(PQB_POOL_MAX_IDLE_MS, 0));
    observe("CREATE SEQUENCE tries; CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN"
            " IF nextval('tries') < 3 THEN RAISE serialization_failure; END IF; END $$");
    batch.add("SELECT f()");
    CHECK(pool.try_run(batch, {3, 1}));
    CHECK(pool.reconnect());
    RUN(pool, batch);
    CHECK_INT(logins, 2);
    CHECK_INT(pool.counter(PQB_POOL_COUNT_CONNECTIONS), 1);

    CHECK(pool.submit(batch) && pool.cancel(batch) && pool.drain(0));
    CHECK(pool.next_done() == &batch && batch.outcome() == PQB_SKIPPED);
    CHECK_CODE(pool.try_run(batch), PQB_E_CANCELLED);
}

#ifdef __cpp_exceptions
/* Had an exception crossed the library, the connection would still be held by it. */
SCENARIO(an_exception_rolls_a_transaction_back)
{
    observe("CREATE TABLE t (a int)");
    pqb::connection conn(test_dsn(nullptr));
    pqb::batch batch;
    int tries = 0;

    const auto give_up = [&] {
        batch.add(INSERT, 1);
        conn.run(batch);
        throw std::logic_error("mine");
    };
    CHECK_STR(thrown_by<std::logic_error>([&] { conn.transact(batch, give_up); }).what(), "mine");
    CHECK(batch.outcome() == PQB_ROLLED_BACK);
    check_usable(conn.get());

    conn.transact(batch, [&] {
        batch.add(++tries < 3 ? CONFLICT : "INSERT INTO t VALUES (2)");
        conn.run(batch);
    });
    CHECK_SEEN(KEYS_IN_T, "2");

    const auto fail_last = [&] { batch.add("SELECT 1/0"); };
    CHECK(thrown_by([&] { conn.transact(batch, fail_last); }).sqlstate() == "22012");
}

SCENARIO(an_exception_in_a_report_stops_the_stream)
{
    observe("CREATE TABLE t (a int)");
    pqb::connection conn(test_dsn(nullptr));
    for (const int rows : {2, 1000000}) {
        int reports = 0;
        pqb::stream stream(conn, PQB_ONE_TRANSACTION, [&](auto, const auto &, auto) {
            reports++;
            throw std::logic_error("mine");
        });
        pqb_stream_set_option(stream.get(), PQB_STREAM_STATEMENTS, 10);
        thrown_by<std::logic_error>([&] {
            for (int n = 0; n < rows; n++)
                CHECK(stream.next().add(INSERT, n));
            stream.finish();
        });
        CHECK_INT(thrown_by([&] { stream.finish(); }).code(), PQB_E_CANCELLED);
        CHECK_INT(reports, 1);
        check_usable(conn.get());
        CHECK_SEEN(ROW_COUNT, "0");
    }
}
#endif
