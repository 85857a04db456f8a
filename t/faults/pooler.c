/*
 * Through PgBouncer. PQB_TEST_POOLER_NO has the library name its statements all the same.
 * PQB_TEST_DISGUISED takes only connections that do not look pooled.
 */
#include "control.h"
#include "support.h"
#include "sweep.h"
#include "trial.h"

#include <poll.h>
#include <stdlib.h>

enum { CLIENTS = 3, STATEMENTS = 12, SMALL_CACHE = 4, REPEATS = 3, LARGEST_PID = 1 << 22 };

/* One in a thousand of those that PgBouncer makes up does. */
static bool has_real_looking_id(const PGconn *pg)
{
    return PQbackendPID(pg) > 0 && PQbackendPID(pg) <= LARGEST_PID;
}

static test_session open_pooled(unsigned flags)
{
    test_session s = test_open(flags);

    while (getenv("PQB_TEST_DISGUISED") && !has_real_looking_id(s.pg))
        reconnect(s.pg);
    without_notices(s.pg);
    if (getenv("PQB_TEST_POOLER_NO"))
        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    return s;
}

static void close_all(test_session *clients)
{
    for (size_t i = 0; i < CLIENTS; i++)
        test_close(&clients[i]);
}

SCENARIO(every_workload_from_several_clients)
{
    test_session clients[CLIENTS];
    dice d = dice_for(0);
    tally sum = {0};

    workload_create_tables();
    for (size_t i = 0; i < CLIENTS; i++)
        clients[i] = open_pooled(0);
    for (size_t n = 0; n < 6 * workload_count; n++) {
        const workload *work = &workloads[n % workload_count];
        test_watchdog(10);
        trial_expect_success(work, clients[roll(&d, CLIENTS)].conn, &sum);
    }
    check_deadline_cancels(clients[0].conn);
    trial_every_workload(clients[0].conn, 1, "pooled");
    close_all(clients);
}

/*
 * Before 1.21, PgBouncer gives a server away at the answer to a Sync even if it has
 * passed on a part of the next transaction. The rest would commit on another server.
 */
SCENARIO(long_batches_in_flight)
{
    test_session s = open_pooled(0);
    pqb_batch *const batches[] = {s.batch, pqb_batch_new(0), pqb_batch_new(PQB_INDEPENDENT)};
    const int64_t sizes[] = {1, 5000, 300};
    int64_t id = 0;

    test_watchdog(20);
    workload_create_tables();
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        for (int64_t n = 0; n < sizes[i]; n++)
            workload_add(batches[i], 'i', id++);
    for (int round = 1; round <= REPEATS; round++) {
        for (size_t i = 0; i < COUNT_OF(batches); i++)
            CHECK_OK(pqb_seal(s.conn, batches[i]));
        for (size_t i = 0; i < COUNT_OF(batches); i++)
            CHECK_OK(pqb_wait(s.conn, batches[i]));
        CHECK_SEEN("SELECT count(*), count(DISTINCT xmin::text) FROM ledger",
                   test_format("%d|%d", round * (int)id, round * (2 + (int)sizes[2])));
    }
    pqb_batch_free(batches[1]);
    pqb_batch_free(batches[2]);
    test_close(&s);
}

/* A row count keeps the second batch's Sync back, so the pooler is sure to have only a part. */
SCENARIO(unfinished_batch_behind_a_commit)
{
    test_session s = open_pooled(0);
    pqb_batch *second = pqb_batch_new(0);

    /* Whatever the pooler's version and mode. */
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CACHE_SIZE, 0));
    test_watchdog(20);
    workload_create_tables();
    pqb_add(s.batch, "SELECT pg_sleep(0.05)");
    /* Otherwise the pooler may read both batches' replies at once, and miss the idle moment. */
    pqb_add(second, "SELECT pg_sleep(0.2)");
    workload_add(second, 'i', 1);
    workload_add(second, 'e', 2);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, second, PQB_OK);
    CHECK_OK(pqb_status(s.batch));
    CHECK_SEEN("SELECT id FROM ledger ORDER BY id", "1,2");
    pqb_batch_free(second);
    test_close(&s);
}

/* Each client's statements are alike but for a constant, so running another's would show. */
static void add_own_statements(pqb_batch *batch, int64_t owner)
{
    pqb_batch_clear(batch);
    for (int64_t i = 0; i < REPEATS; i++)
        pqb_add(batch, test_format("SELECT %d + $1", (int)owner * 10), pqb_int(i));
}

static void check_own_results(const pqb_batch *batch, int64_t owner)
{
    for (int64_t i = 0; i < REPEATS; i++) {
        int64_t value = 0;
        CHECK_OK(pqb_get_int(batch, (size_t)i, 0, 0, &value));
        CHECK_INT(value, owner * 10 + i);
    }
}

/* There are fewer servers than clients, and a client that is left waiting may be holding one. */
static void drive_all(const test_session *clients)
{
    for (size_t in_flight = 1; in_flight > 0;) {
        struct pollfd sockets[CLIENTS];
        in_flight = 0;
        for (size_t i = 0; i < CLIENTS; i++) {
            pqb_conn *conn = clients[i].conn;
            CHECK_OK(pqb_process(conn));
            in_flight += pqb_in_flight(conn);
            sockets[i] = (struct pollfd){.fd = pqb_socket(conn), .events = pqb_events(conn)};
        }
        poll(sockets, CLIENTS, in_flight > 0 ? 1 : 0);
    }
}

SCENARIO(own_statements_with_a_full_cache)
{
    test_session clients[CLIENTS];
    dice d = dice_for(0);

    for (size_t i = 0; i < CLIENTS; i++) {
        clients[i] = open_pooled(0);
        CHECK_OK(pqb_set_option(clients[i].conn, PQB_OPT_CACHE_SIZE, SMALL_CACHE));
    }
    for (int round = 0; round < 100; round++) {
        int64_t owners[CLIENTS];
        for (size_t i = 0; i < CLIENTS; i++) {
            owners[i] = (int64_t)(i * STATEMENTS + roll(&d, STATEMENTS));
            add_own_statements(clients[i].batch, owners[i]);
            CHECK_OK(pqb_seal(clients[i].conn, clients[i].batch));
        }
        drive_all(clients);
        for (size_t i = 0; i < CLIENTS; i++) {
            pqb_wait(clients[i].conn, clients[i].batch);
            CHECK_STR(pqb_error_message(clients[i].batch), "");
            check_own_results(clients[i].batch, owners[i]);
        }
    }
    if (getenv("PQB_TEST_POOLER_NO"))
        CHECK(pqb_counter(clients[0].conn, PQB_COUNT_CACHE_HITS) > 0);
    close_all(clients);
}

/* A client that wrongly trusts the pooler may get an error, but never another's statement. */
SCENARIO(names_never_clash)
{
    for (int64_t owner = 0; owner < STATEMENTS; owner++) {
        test_session s = test_open(0);

        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_NO));
        add_own_statements(s.batch, owner);
        for (int run = 0; run < REPEATS; run++) {
            if (pqb_run(s.conn, s.batch) == PQB_OK)
                check_own_results(s.batch, owner);
            else
                CHECK(run > 0 && pqb_nothing_kept(s.batch));
        }
        test_close(&s);
    }
}

/* A standby that never answers holds the commit after it has been made. */
SCENARIO(server_lost_behind_the_pooler)
{
    test_session s = open_pooled(PQB_SETTLE);

    workload_create_tables();
    pqb_add(s.batch, "SET LOCAL synchronous_commit = on");
    workload_add(s.batch, 'i', 1);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (!*observe("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                     " WHERE wait_event = 'SyncRep'")) {
        CHECK_OK(pqb_process(s.conn));
        CHECK_INT(pqb_status(s.batch), PQB_E_PENDING);
    }
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_CONNECTION);
    CHECK_OUTCOMES(s.batch, "??");
    reconnect(s.pg);
    CHECK_OK(pqb_settle(s.conn, s.batch, 20000));
    CHECK_OUTCOMES(s.batch, "CC");
    CHECK_SEEN("SELECT id FROM ledger", "1");
    test_close(&s);
}

/* The postmaster takes cancel requests, so the pooler's is still under way when the client goes. */
SCENARIO(the_pooler_outlives_a_cancel_that_is_given_up)
{
    for (int detaches = 0; detaches <= 1; detaches++) {
        test_session s = open_pooled(0);

        check_usable(s.conn);
        close_gate();
        FILL(s.batch, WAIT_AT_GATE);
        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, detaches ? 60000 : 200));
        CHECK_OK(pqb_seal(s.conn, s.batch));
        AWAIT_SEEN("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted", "t");
        PGconn *const frozen = freeze(postmaster_pid());
        pqb_cancel(s.conn);
        if (detaches)
            turn_for(s.conn, 200);
        else
            CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_CANCELLED);
        test_close(&s);
        test_sleep_ms(100);
        thaw(frozen);
        open_gate();
        AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'", "0");

        s = open_pooled(0);
        check_usable(s.conn);
        test_close(&s);
    }
}
