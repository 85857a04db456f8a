/* Owners free their handles once, wherever they have been moved. */
#include "checks.hpp"

#include <thread>

#define NAMED "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'owned'"

static const char *named_dsn()
{
    return test_format("%s application_name=owned", test_dsn(nullptr));
}

template <typename Owner> static void move_onto(Owner &to, Owner &from)
{
    to = std::move(from);
}

/* The first is left with the handle of the second, and the second with none. */
template <typename Owner> static void shuffle(Owner &first, Owner &second)
{
    const auto *const handle = second.get();
    Owner third(std::move(second));
    move_onto(first, third);
    move_onto(first, first);
    CHECK(first.get() == handle);
    /* NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): it is under test */
    CHECK(second.get() == nullptr && third.get() == nullptr);
}

/* NOLINTBEGIN(clang-analyzer-cplusplus.Move): what was moved from is under test */
SCENARIO(connections_and_batches_move)
{
    {
        pqb::connection conn(named_dsn()), no_conn(named_dsn());
        pqb::batch batch, no_batch;
        no_batch.add("SELECT 1");
        shuffle(conn, no_conn);
        shuffle(batch, no_batch);
        AWAIT_SEEN(NAMED, "1");
        RUN(conn, batch);
        CHECK_INT(batch.affected(0), 1);

        pqb::status verdict;
        CHECK(!no_batch.add("SELECT $1", 1));
        CHECK(no_batch.rows<int>(0, verdict).empty());
        CHECK_CODE(verdict, PQB_E_MEMORY);
        CHECK_CODE(conn.try_run(no_batch), PQB_E_MEMORY);
        CHECK(!no_conn.try_run(batch) && no_conn.pg() == nullptr);
    }
    AWAIT_SEEN(NAMED, "0");
}

SCENARIO(an_attached_pgconn_stays_the_callers)
{
    PGconn *const pg = test_connect();
    for (int round = 0; round < 2; round++) {
        pqb::connection conn(named_dsn()), attached = pqb::connection::attach(pg);
        pqb::batch batch;
        shuffle(conn, attached);
        batch.add("SELECT 1");
        RUN(conn, batch);
    }
    AWAIT_SEEN(NAMED, "0");
    CHECK_STR(test_query(pg, "SELECT 2"), "2");
    PQfinish(pg);
}

SCENARIO(loans_go_back_and_may_outlast_their_pool)
{
    {
        pqb::pool pool(named_dsn(), 1), no_pool(named_dsn(), 2);
        pqb::batch batch;
        pqb::status verdict, late;
        batch.add("SELECT 1");
        shuffle(pool, no_pool);
        CHECK_CODE(no_pool.try_run(batch), PQB_E_MEMORY);

        pqb::loan loan = pool.borrow(0, verdict), other = pool.borrow(0, verdict);
        CHECK(verdict);
        CHECK(pool.borrow(1, late).get() == nullptr);
        CHECK_CODE(late, PQB_E_DEADLINE);
#ifdef __cpp_exceptions
        CHECK_INT(thrown_by([&] { pool.borrow(1); }).code(), PQB_E_DEADLINE);
#endif
        shuffle(loan, other);
        RUN(pool, batch);

        move_onto(pool, no_pool);
        AWAIT_SEEN(NAMED, "1");
        RUN(loan, batch);
    }
    AWAIT_SEEN(NAMED, "0");
}
/* NOLINTEND(clang-analyzer-cplusplus.Move) */

SCENARIO(threads_share_a_pool_that_a_hook_sets_up)
{
    observe("CREATE TABLE t (a int, zone text DEFAULT current_setting('TimeZone'))");
    const auto hook = [](PGconn *, pqb_conn *, pqb::builder &setup) noexcept {
        return static_cast<bool>(setup.add("SELECT set_config('TimeZone', $1, false)", "CET"));
    };
    pqb::pool pool(test_dsn(nullptr), 2);
    CHECK(pool.on_setup(hook));

    std::thread threads[8];
    for (std::size_t n = 0; n < std::size(threads); n++)
        threads[n] = std::thread([&pool, n] {
            pqb::batch batch(PQB_MERGE);
            pqb::status verdict;
            batch.add("INSERT INTO t VALUES ($1) RETURNING a", n);
            RUN(pool, batch);
            CHECK(batch.value<std::size_t>(0, verdict) == n && verdict);
        });
    for (std::thread &thread : threads)
        thread.join();
    CHECK_SEEN("SELECT sum(a) FROM t WHERE zone = 'CET'", "28");
}

#ifdef __cpp_exceptions
SCENARIO(an_error_outlasts_its_batch)
{
    const pqb::error error = thrown_by([] {
        pqb::pool pool(test_dsn(nullptr), 1);
        pqb::batch batch;
        batch.add("SELECT 1/0");
        pool.run(batch);
    });
    CHECK_INT(error.code(), PQB_E_STATEMENT);
    CHECK(error.sqlstate() == "22012" && error.outcome() == PQB_ROLLED_BACK);
    CHECK_CONTAINS(error.what(), "division by zero");

    pqb::connection absent(test_format("%s dbname=absent", test_dsn(nullptr)));
    pqb::batch batch;
    batch.add("SELECT 1");
    CHECK_CONTAINS(thrown_by([&] { absent.run(batch); }).what(), "\"absent\" does not exist");
}
#endif
