/* Batches that are not harmless, and share a send: each runs once, in a session as new. */
#include "fixture.h"

enum { CALLERS = 8, QUICK_CALLS = 8 };
enum { PLAIN, FAILS, PREPARES, SLEEPS };

/* It returns what it finds in the session, and leaves all that it can. */
static void create_function(void)
{
    observe(
        "CREATE TABLE t (id int); CREATE SEQUENCE runs;"
        "CREATE FUNCTION f(what int) RETURNS text LANGUAGE plpgsql AS $$ DECLARE"
        " found text := concat_ws(' ', current_setting('app.a'), current_setting('lock_timeout'),"
        "  current_setting('statement_timeout'), current_user = session_user,"
        "  (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'),"
        "  (SELECT count(*) FROM pg_prepared_statements WHERE from_sql));"
        " BEGIN INSERT INTO t VALUES (nextval('runs')); PERFORM pg_advisory_lock(1);"
        " IF what = 1 THEN RAISE 'refused'; END IF;"
        " IF what = 2 THEN EXECUTE 'PREPARE left_over AS SELECT 1'; END IF;"
        " IF what = 3 THEN PERFORM pg_sleep(0.03); END IF;"
        " SET app.a = left_over; SET default_transaction_read_only = on; SET ROLE pg_monitor;"
        " RETURN found; END $$");
}

static pqb_batch *new_call(unsigned flags, int what)
{
    pqb_batch *const batch = pqb_batch_new(flags);
    CHECK_OK(pqb_add(batch, "SELECT f($1)", pqb_int(what)));
    return batch;
}

static pqb_pool *open_pool_that_knows_f(void)
{
    pqb_pool *const pool = open_pool_with(1, "SET app.a = ours");
    pqb_batch *const batch = new_call(PQB_MERGE, PLAIN);

    for (int n = 0; n < QUICK_CALLS; n++)
        CHECK_OK(pqb_pool_run(pool, batch));
    pqb_batch_free(batch);
    return pool;
}

/* One of the callers does something else. Returns the number of sends. */
static int64_t run_calls(pqb_pool *pool, unsigned flags, int deadline_ms, int place, int what)
{
    pqb_batch *batches[CALLERS];
    const int64_t sends = COUNTER(pool, SENDS);

    observe("DELETE FROM t; ALTER SEQUENCE runs RESTART");
    for (int n = 0; n < CALLERS; n++) {
        batches[n] = new_call(flags, n == place ? what : PLAIN);
        CHECK_OK(pqb_batch_set_deadline(batches[n], deadline_ms));
    }
    run_together(pool, batches, CALLERS);
    for (int n = 0; n < CALLERS; n++) {
        CHECK_STATUS(batches[n], n == place && what == FAILS ? PQB_E_STATEMENT : PQB_OK);
        if (pqb_status(batches[n]) == PQB_OK)
            CHECK_STR(first_value(batches[n], 0), "ours 0 0 t 0 0");
    }
    CHECK_SEEN("SELECT count(DISTINCT xmin::text), (SELECT last_value FROM runs) FROM t",
               test_format("%d|%d", CALLERS - (what == FAILS), CALLERS));
    free_batches(batches, CALLERS);
    return COUNTER(pool, SENDS) - sends;
}

SCENARIO(calls_share_a_send_and_nothing_else)
{
    static const int places[] = {0, 3, CALLERS - 1};
    create_function();
    pqb_pool *const pool = open_pool_that_knows_f();

    for (size_t n = 0; n < COUNT_OF(places); n++) {
        test_context("place %d", places[n]);
        CHECK_INT(run_calls(pool, PQB_MERGE, 0, places[n], PLAIN), 1);
        CHECK_INT(run_calls(pool, PQB_MERGE, 0, places[n], FAILS), 1);
    }
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    /* That fails the next reset, so those behind it have not run. */
    for (size_t n = 0; n < COUNT_OF(places); n++)
        (void)run_calls(pool, PQB_MERGE, 0, places[n], PREPARES);
    pqb_pool_free(pool);
}

SCENARIO(a_call_goes_alone_with_no_flag_or_a_deadline_or_after_a_slow_one)
{
    create_function();
    pqb_pool *const pool = open_pool_that_knows_f();

    CHECK_INT(run_calls(pool, 0, 0, 0, PLAIN), CALLERS);
    CHECK_INT(run_calls(pool, PQB_MERGE, 600000, 0, PLAIN), CALLERS);
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 1));
    CHECK_INT(run_calls(pool, PQB_MERGE, 0, 0, SLEEPS), 1);
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    CHECK_INT(run_calls(pool, PQB_MERGE, 0, 0, PLAIN), CALLERS);
    pqb_pool_free(pool);
}

/* The round trips so far, on the pool's only connection. */
static int64_t waits_of(pqb_pool *pool)
{
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    const int64_t waits = pqb_counter(conn, PQB_COUNT_WAITS);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    return waits;
}

static int ask_for_blocks(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg;
    pqb_add(batch, "SET app.a = ours");
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2));
    return pqb_set_option(conn, PQB_OPT_BLOCK, PQB_BLOCK_YES) == PQB_OK ? 0 : -1;
}

/* As behind any proxy or NAT. */
SCENARIO(calls_that_need_a_block_each_still_share_a_round_trip)
{
    create_function();
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_setup(pool, ask_for_blocks, NULL));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    (void)run_calls(pool, PQB_MERGE, 0, 0, PLAIN);
    const int64_t waits = waits_of(pool);
    CHECK_INT(run_calls(pool, PQB_MERGE, 0, 3, FAILS), 1);
    CHECK_RANGE(waits_of(pool) - waits, 1, CALLERS / 2);
    pqb_pool_free(pool);
}
