/* How long connections last, how many there are, and how a pool ends. */
#include "upkeep.h"

#include <string.h>

SCENARIO(an_old_connection_is_replaced_between_batches)
{
    pqb_pool *const pool = open_pool(1);
    const char *const first = pool_value(pool, BACKEND);

    CHECK_STR(pool_value(pool, BACKEND), first);
    SET_OPTION(pool, MAX_LIFETIME_MS, 0);
    SET_OPTION(pool, MAX_IDLE_MS, 0);
    test_sleep_ms(60);
    CHECK_STR(pool_value(pool, BACKEND), first);

    SET_OPTION(pool, MAX_LIFETIME_MS, 50);
    CHECK(strcmp(pool_value(pool, BACKEND), first) != 0);
    /* It outlives its time in the middle of this one. */
    pool_value(pool, "SELECT pg_sleep(0.1)");
    CHECK_INT(COUNTER(pool, CONNECTIONS), 0);
    CHECK_INT(COUNTER(pool, LOST) + COUNTER(pool, FAILED), 0);
    AWAIT_SEEN(SESSIONS, "0");
    pqb_pool_free(pool);
}

SCENARIO(a_lifetime_is_an_hour_spread_at_random)
{
    enum { HOUR_MS = 3600000 };
    int least = HOUR_MS;
    int most = 0;

    for (int n = 0; n < 8; n++) {
        pqb_pool *const lasting = pqb_pool_new(test_dsn(NULL), 1);
        SET_OPTION(lasting, MAX_IDLE_MS, 0);
        pool_value(lasting, BACKEND);
        CHECK_OK(pqb_pool_process(lasting));
        const int left = pqb_pool_timeout_ms(lasting);
        least = left < least ? left : least;
        most = left > most ? left : most;
        pqb_pool_free(lasting);
    }
    CHECK_RANGE(least, HOUR_MS / 10 * 9 - 60000, most - 20000);
    CHECK(most <= HOUR_MS);
}

SCENARIO(passing_callers_close_what_a_burst_has_left)
{
    pqb_pool *const pool = open_pool(8);

    CHECK_OK(pqb_pool_process(pool));
    CHECK_RANGE(pqb_pool_timeout_ms(pool), 540000, 600000);
    SET_OPTION(pool, MAX_IDLE_MS, 200);
    while (COUNTER(pool, CONNECTIONS) > 1)
        pool_value(pool, "SELECT pg_sleep(0.005)");
    AWAIT_SEEN(SESSIONS, "1");
    pqb_pool_free(pool);
}

SCENARIO(a_loop_opens_the_least_number_and_closes_down_to_it)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 4);

    CHECK_INT(pqb_pool_set_option(pool, PQB_POOL_MIN_CONNECTIONS, 5), PQB_E_USAGE);
    SET_OPTION(pool, MAX_IDLE_MS, 20);
    SET_OPTION(pool, MIN_CONNECTIONS, 3);
    while (COUNTER(pool, CONNECTIONS) < 3)
        turn_pool(pool);
    test_sleep_ms(40);
    CHECK_OK(pqb_pool_process(pool));
    CHECK_SEEN(SESSIONS, "3");
    CHECK(pqb_pool_timeout_ms(pool) > 60000);

    SET_OPTION(pool, MIN_CONNECTIONS, 1);
    while (COUNTER(pool, CONNECTIONS) > 1)
        turn_pool(pool);
    AWAIT_SEEN(SESSIONS, "1");

    /* The least number holds across lifetimes. */
    SET_OPTION(pool, MAX_LIFETIME_MS, 20);
    while (COUNTER(pool, RECONNECTS) < 3)
        turn_pool(pool);
    pqb_pool_free(pool);
}

SCENARIO(a_loop_that_cannot_reach_the_least_number_backs_off)
{
    pqb_pool *const pool = pqb_pool_new(test_format("%s dbname=absent", test_dsn(NULL)), 2);
    int turns = 0;

    SET_OPTION(pool, MIN_CONNECTIONS, 2);
    for (const int64_t end = test_now_ms() + 300; test_now_ms() < end; turns++)
        turn_pool(pool);
    CHECK_RANGE(COUNTER(pool, FAILED_CONNECTS), 0, 12);
    CHECK_RANGE(turns, 1, 100);
    pqb_pool_free(pool);
}

SCENARIO(passing_callers_open_the_least_number)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 4);

    SET_OPTION(pool, MIN_CONNECTIONS, 3);
    while (COUNTER(pool, CONNECTIONS) < 3)
        pool_value(pool, "SELECT pg_sleep(0.001)");
    for (int n = 0; n < 20; n++)
        pool_value(pool, BACKEND);
    CHECK_SEEN(SESSIONS, "3");
    pqb_pool_free(pool);
}

SCENARIO(reconnecting_replaces_all_and_disturbs_nobody)
{
    pqb_pool *const pool = open_pool(3);
    pqb_conn *conn = NULL;

    close_gate();
    caller *const busy = start_caller(pool, new_batch(0, WAIT_AT_GATE));
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_INT(COUNTER(pool, IN_USE), 2);
    CHECK_INT(COUNTER(pool, IDLE), 1);

    CHECK_OK(pqb_pool_reconnect(pool));
    CHECK_INT(COUNTER(pool, IDLE), 0);
    AWAIT_SEEN(SESSIONS, "2");
    const char *const fresh = pool_value(pool, BACKEND);
    check_usable(conn);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    open_gate();
    pqb_batch_free(END_CALLER(busy, PQB_OK));
    CHECK_STR(pool_value(pool, BACKEND), fresh);
    AWAIT_SEEN("SELECT pid" OTHER_SESSIONS, fresh);
    pqb_pool_free(pool);
}

SCENARIO(a_thread_opens_a_connection_while_the_loop_is_busy)
{
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const submitted = new_batch(0, BACKEND);
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    caller *const waiter = start_caller(pool, new_batch(0, BACKEND));
    await_counter(pool, PQB_POOL_COUNT_QUEUED, 1);
    /* Until the last send counts as late, the first in the queue is woken to keep the time. */
    test_sleep_ms(100);
    CHECK_OK(pqb_pool_submit(pool, submitted));
    CHECK_OK(pqb_pool_reconnect(pool));
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_batch_free(END_CALLER(waiter, PQB_OK));
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    pqb_batch_free(submitted);
    pqb_pool_free(pool);
}

SCENARIO(draining_finishes_what_was_taken_and_takes_no_more)
{
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = open_pool(2);
    pqb_batch *const submitted = new_insert(0, 1);
    pqb_conn *conn = NULL;
    pqb_conn *late = NULL;

    SET_OPTION(pool, MIN_CONNECTIONS, 2);
    close_gate();
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    caller *const busy = start_caller(pool, new_batch(0, WAIT_AT_GATE));
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    CHECK_OK(pqb_pool_submit(pool, submitted));

    CHECK_INT(pqb_pool_drain(pool, -1), PQB_E_USAGE);
    CHECK_INT(pqb_pool_drain(pool, 20), PQB_E_DEADLINE);
    CHECK_CONTAINS(pool_failure(pool, "INSERT INTO t VALUES (2)", PQB_E_CANCELLED), "drained");
    CHECK_INT(pqb_pool_borrow(pool, 0, &late, NULL), PQB_E_CANCELLED);
    open_gate();
    pqb_batch_free(END_CALLER(busy, PQB_OK));
    CHECK_INT(pqb_pool_drain(pool, 20), PQB_E_DEADLINE);
    CHECK_OK(pqb_pool_give_back(pool, conn));

    CHECK_OK(pqb_pool_drain(pool, 0));
    CHECK(pqb_pool_next_done(pool) == submitted);
    CHECK_STATUS(submitted, PQB_OK);
    CHECK_SEEN(IDS, "1");
    AWAIT_SEEN(SESSIONS, "0");
    pqb_pool_free(pool);
    pqb_batch_free(submitted);
}

SCENARIO(a_borrowers_wait_is_not_a_batchs)
{
    pqb_pool *const pool = open_pool(1);
    pqb_conn *conn = NULL;
    const int64_t before = COUNTER(pool, LOAN_WAIT_US);

    pool_value(pool, BACKEND);
    caller *const slow = start_caller(pool, new_batch(0, "SELECT pg_sleep(0.5)"));
    await_counter(pool, PQB_POOL_COUNT_IN_USE, 1);
    const int64_t batches_waited = COUNTER(pool, QUEUE_WAIT_US);
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_batch_free(END_CALLER(slow, PQB_OK));

    CHECK(COUNTER(pool, LOAN_WAIT_US) > before);
    CHECK_INT(COUNTER(pool, QUEUE_WAIT_US), batches_waited);
    CHECK_INT(COUNTER(pool, LOANS), 2);
    CHECK_INT(COUNTER(pool, FAILED), 0);
    pool_failure(pool, "SELECT 1/0", PQB_E_STATEMENT);
    CHECK_INT(COUNTER(pool, FAILED), 1);
    pqb_pool_free(pool);
}

enum { WRITERS = 4, WRITES = 150 };

static void *write_rows(void *pool)
{
    for (int n = 0; n < WRITES; n++) {
        pqb_batch *const batch = new_insert(n % 2 ? PQB_MERGE : 0, n);
        pqb_pool_run_retrying(pool, batch, 2, 1, NULL);
        CHECK_STATUS(batch, PQB_OK);
        pqb_batch_free(batch);
        if (n % 50 == 0)
            CHECK_OK(pqb_pool_reconnect(pool));
        test_sleep_ms(n % 3);
    }
    return NULL;
}

SCENARIO(no_caller_notices_connections_come_and_go)
{
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 3);
    pthread_t threads[WRITERS];

    SET_OPTION(pool, MAX_LIFETIME_MS, 30);
    SET_OPTION(pool, MAX_IDLE_MS, 2);
    SET_OPTION(pool, MIN_CONNECTIONS, 2);
    for (size_t n = 0; n < WRITERS; n++)
        CHECK_INT(pthread_create(&threads[n], NULL, write_rows, pool), 0);
    while (COUNTER(pool, RECONNECTS) < 10)
        turn_pool(pool);
    for (size_t n = 0; n < WRITERS; n++)
        pthread_join(threads[n], NULL);
    CHECK_OK(pqb_pool_drain(pool, 0));
    CHECK_SEEN(ROW_COUNT, test_format("%d", WRITERS * WRITES));
    CHECK_INT(COUNTER(pool, IN_USE) + COUNTER(pool, IDLE) + COUNTER(pool, LOST), 0);
    AWAIT_SEEN(SESSIONS, "0");
    pqb_pool_free(pool);
}
