/* Links that die while they are idle, and servers that stop taking writes. */
#include "../faults/control.h"
#include "gateway.h"
#include "upkeep.h"

#include <stdlib.h>
#include <string.h>

#define WRITE "INSERT INTO t VALUES (1)"
#define PORT "SELECT inet_server_port()"

/* Over TLS: an empty query and a farewell are well under this, and a batch's SQL would add to it.
 */
enum { PING_BYTES = 100 };

static void check_forgotten_links(bool in_loop)
{
    observe("CREATE TABLE t (id int)");
    gateway *const way = gateway_open();
    pqb_pool *const pool = open_pool_to(gateway_dsn(way), 4);
    pqb_batch *batch = new_batch(0, test_format(WRITE " -- %s", text_of_size(1000)));

    test_sleep_ms(UNTIL_PINGED_MS);
    gateway_forget(way);
    for (int n = 0; n < 4; n++) {
        if (in_loop)
            run_together(pool, &batch, 1);
        else
            pqb_pool_run(pool, batch);
        CHECK_STATUS(batch, PQB_OK);
    }
    CHECK_SEEN(ROW_COUNT, "4");
    /* Only one was waited for, and its neighbours went with it. */
    CHECK_INT(COUNTER(pool, LOST), 1);
    CHECK_INT(COUNTER(pool, CONNECTIONS), 1);
    CHECK_RANGE(gateway_swallowed(way), 1, 4 * PING_BYTES);
    pqb_batch_free(batch);
    pqb_pool_free(pool);
    gateway_close(way);
}

SCENARIO(no_thread_notices_links_that_were_forgotten)
{
    check_forgotten_links(false);
}

SCENARIO(no_loop_notices_links_that_were_forgotten)
{
    check_forgotten_links(true);
}

SCENARIO(a_live_connection_outlasts_its_ping_and_a_borrower_gets_no_dead_one)
{
    gateway *const way = gateway_open();
    pqb_pool *const pool = open_pool_to(gateway_dsn(way), 1);
    const char *const backend = pool_value(pool, BACKEND);
    pqb_conn *conn = NULL;

    test_sleep_ms(UNTIL_PINGED_MS);
    CHECK_STR(pool_value(pool, BACKEND), backend);
    test_sleep_ms(UNTIL_PINGED_MS);
    gateway_forget(way);
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    check_usable(conn);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
    gateway_close(way);
}

SCENARIO(a_batch_that_is_cancelled_during_a_ping_has_not_run)
{
    observe("CREATE TABLE t (id int)");
    gateway *const way = gateway_open();
    pqb_pool *const pool = open_pool_to(gateway_dsn(way), 1);
    pqb_batch *const batch = new_batch(0, WRITE);

    /* This reads the answer to the reset at the end of the loan. */
    pool_value(pool, BACKEND);
    test_sleep_ms(UNTIL_PINGED_MS);
    gateway_forget(way);
    CHECK_OK(pqb_pool_submit(pool, batch));
    CHECK_OK(pqb_pool_process(pool));
    CHECK_OK(pqb_pool_cancel(pool, batch));
    CHECK_STATUS(next_from_pool(pool), PQB_E_CANCELLED);
    CHECK_OUTCOMES(batch, "S");
    CHECK_OK(pqb_pool_run(pool, batch));
    CHECK_SEEN(ROW_COUNT, "1");
    CHECK_INT(COUNTER(pool, LOST), 1);
    pqb_batch_free(batch);
    pqb_pool_free(pool);
    gateway_close(way);
}

static int set_up_slowly(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg, (void)conn;
    return pqb_add(batch, "DO $$ BEGIN PERFORM pg_sleep(1); END $$");
}

/* The slow setup gives a ping over a second. */
SCENARIO(whoever_is_stopped_leaves_a_ping_to_the_next)
{
    gateway *const way = gateway_open();
    pqb_pool *const pool = pqb_pool_new(gateway_dsn(way), 1);
    pqb_batch *const batch = new_batch(0, "SELECT 1");
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_on_setup(pool, set_up_slowly, NULL));
    SET_OPTION(pool, MIN_CONNECTIONS, 1);
    while (COUNTER(pool, CONNECTIONS) == 0)
        turn_pool(pool);
    test_sleep_ms(UNTIL_PINGED_MS);
    gateway_forget(way);

    CHECK_OK(pqb_pool_submit(pool, batch));
    CHECK_OK(pqb_pool_process(pool));
    CHECK_OK(pqb_pool_cancel(pool, batch));
    CHECK_OK(pqb_pool_process(pool));
    CHECK(pqb_pool_next_done(pool) == batch);
    CHECK_STATUS(batch, PQB_E_CANCELLED);

    const int64_t start = test_now_ms();
    CHECK_INT(pqb_pool_borrow(pool, 20, &conn, NULL), PQB_E_DEADLINE);
    CHECK_OK(pqb_batch_set_deadline(batch, 20));
    CHECK_INT(pqb_pool_run(pool, batch), PQB_E_DEADLINE);
    CHECK_OUTCOMES(batch, "S");
    CHECK_RANGE(test_now_ms() - start, 40, 900);

    /* None of these waits long enough to find it dead by itself. */
    while (COUNTER(pool, LOST) == 0)
        CHECK_INT(pqb_pool_run(pool, batch), PQB_E_DEADLINE);
    CHECK_RANGE(gateway_swallowed(way), 1, 4 * PING_BYTES);
    CHECK_STR(pool_value(pool, "SELECT 1"), "1");
    pqb_batch_free(batch);
    pqb_pool_free(pool);
    gateway_close(way);
}

SCENARIO(a_borrower_in_a_hurry_leaves_a_slow_reset_alone)
{
    pqb_pool *const pool =
        open_pool_with(1, "DO $$ BEGIN PERFORM pg_advisory_xact_lock(7); END $$");
    const char *const backend = pool_value(pool, BACKEND);
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    SET_OPTION(pool, DEADLINE_GRACE_MS, 100);
    observe("SELECT pg_advisory_lock(7)");
    CHECK_OK(pqb_pool_give_back(pool, conn));
    for (int n = 0; n < 2; n++)
        CHECK_INT(pqb_pool_borrow(pool, 20, &conn, NULL), PQB_E_DEADLINE);
    observe("SELECT pg_advisory_unlock(7)");
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    check_usable(conn);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_STR(pool_value(pool, BACKEND), backend);
    CHECK_INT(COUNTER(pool, LOST), 0);
    pqb_pool_free(pool);
}

SCENARIO(a_slow_loop_gets_past_the_ping)
{
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = new_batch(0, BACKEND);

    pool_value(pool, BACKEND);
    const int64_t sends = COUNTER(pool, SENDS);
    CHECK_OK(pqb_pool_submit(pool, batch));
    for (int turn = 0; turn < 3 && COUNTER(pool, SENDS) == sends; turn++) {
        test_sleep_ms(UNTIL_PINGED_MS);
        CHECK_OK(pqb_pool_process(pool));
    }
    CHECK_INT(COUNTER(pool, SENDS), sends + 1);
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    CHECK_INT(COUNTER(pool, LOST), 0);
    pqb_batch_free(batch);
    pqb_pool_free(pool);
}

SCENARIO(a_connection_lost_at_work_takes_its_idle_neighbours_along)
{
    pqb_pool *const pool = open_pool(3);

    pool_failure(pool, "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)",
                 PQB_E_CONNECTION);
    CHECK_INT(COUNTER(pool, LOST), 1);
    CHECK_INT(COUNTER(pool, CONNECTIONS), 0);
    AWAIT_SEEN(SESSIONS, "0");
    pqb_pool_free(pool);
}

static const char *impatient(const char *dsn)
{
    return test_format(
        "%s options='-cidle_session_timeout=300 -cidle_in_transaction_session_timeout=2000'", dsn);
}

/* The gateway holds the farewell back, as a long way would. */
SCENARIO(a_send_that_crosses_the_idle_timeout_goes_again)
{
    observe("CREATE TABLE t (id int)");
    gateway *const way = gateway_open();
    pqb_pool *const pool = open_pool_to(impatient(gateway_dsn(way)), 1);

    for (size_t count = 1; count <= 3; count += 2) {
        pqb_batch *batches[] = {new_insert(PQB_MERGE, 1), new_insert(PQB_MERGE, 2),
                                new_insert(0, 3)};
        pool_value(pool, "DELETE FROM t");
        gateway_delay_server(way);
        AWAIT_SEEN(SESSIONS, "0");
        run_together(pool, batches, count);
        for (size_t n = 0; n < count; n++)
            CHECK_STATUS(batches[n], PQB_OK);
        CHECK_SEEN(IDS, count == 1 ? "1" : "1,2,3");
        free_batches(batches, 3);
    }
    pqb_pool_free(pool);
    gateway_close(way);
}

SCENARIO(only_the_servers_own_idle_timeout_shows_that_nothing_ran)
{
    observe("CREATE TABLE t (id int)");
    gateway *const way = gateway_open();
    PGconn *const pg = test_connect_to(impatient(gateway_dsn(way)));
    pqb_conn *const conn = pqb_attach(pg);
    pqb_batch *const batch = new_insert(0, 1);

    CHECK_RUN(conn, batch, PQB_OK);
    gateway_delay_server(way);
    AWAIT_SEEN(SESSIONS, "0");
    CHECK_RUN(conn, batch, PQB_E_CONNECTION);
    CHECK_STR(pqb_error_sqlstate(batch), "57P05");
    CHECK_OUTCOMES(batch, "S");

    reconnect(pg);
    test_query(pg, "SET idle_session_timeout = 0; SET exit_on_error = on");
    FILL(batch, "DO $$ BEGIN RAISE SQLSTATE '57P05'; END $$");
    CHECK_RUN(conn, batch, PQB_E_CONNECTION);
    CHECK(pqb_outcome_of(batch, 0) != PQB_SKIPPED);
    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
    gateway_close(way);
}

static int set_up_at_gate(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)pg, (void)conn;
    return pqb_add(batch, WAIT_AT_GATE);
}

SCENARIO(a_connection_that_died_half_set_up_fails_nobody)
{
    observe("CREATE TABLE t (id int)");
    pqb_pool *const pool = pqb_pool_new(impatient(test_dsn(NULL)), 1);
    pqb_batch *const batch = new_insert(0, 1);

    CHECK_OK(pqb_pool_on_setup(pool, set_up_at_gate, NULL));
    close_gate();
    caller *const opener = start_caller(pool, batch);
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    CHECK_OK(pqb_pool_cancel(pool, batch));
    END_CALLER(opener, PQB_E_CANCELLED);
    open_gate();
    AWAIT_SEEN(SESSIONS, "0");

    pqb_pool_run(pool, batch);
    CHECK_STATUS(batch, PQB_OK);
    CHECK_SEEN(IDS, "1");
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

/* Otherwise a slow setup would pass for one that was left, and be closed or pinged. */
SCENARIO(a_loop_keeps_attending_to_a_silent_opening)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *const batch = new_batch(0, "SELECT 1");

    CHECK_OK(pqb_pool_on_setup(pool, set_up_at_gate, NULL));
    close_gate();
    CHECK_OK(pqb_pool_submit(pool, batch));
    while (strcmp(observe("SELECT count(*) FROM pg_locks WHERE NOT granted"), "0") == 0)
        CHECK_OK(pqb_pool_process(pool));
    CHECK_RANGE(pqb_pool_timeout_ms(pool), 0, 500);
    open_gate();
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    pqb_batch_free(batch);
    pqb_pool_free(pool);
}

/* ---- Failover ---- */

static int port_of(PGconn *pg)
{
    return (int)strtol(PQport(pg), NULL, 10);
}

static PGconn *start_standby(void)
{
    observe("CREATE TABLE t (id int)");
    server_clone(true);
    return test_connect_to(test_dsn("other"));
}

static const char *both_servers(PGconn *other, const char *target)
{
    return test_format("%s host=127.0.0.1,127.0.0.1 port=%d,%d target_session_attrs=%s",
                       test_dsn(NULL), port_of(test_observer()), port_of(other), target);
}

/* The old primary keeps its sessions, and refuses their writes. */
static void fail_over(PGconn *standby)
{
    CHECK_STR(test_query(standby, "SELECT pg_promote()"), "t");
    observe("ALTER SYSTEM SET default_transaction_read_only = on");
    observe("SELECT pg_reload_conf()");
    AWAIT_SEEN("SHOW default_transaction_read_only", "on");
}

static void end_failover(PGconn *standby)
{
    observe("ALTER SYSTEM RESET default_transaction_read_only");
    observe("SELECT pg_reload_conf()");
    AWAIT_SEEN("SHOW default_transaction_read_only", "off");
    PQfinish(standby);
}

/* Returns how many were refused first. */
static int write_until_it_works(pqb_pool *pool)
{
    pqb_batch *const batch = new_batch(0, WRITE);
    int refused = 0;

    for (; pqb_pool_run(pool, batch) != PQB_OK; refused++) {
        CHECK_STR(pqb_error_sqlstate(batch), "25006");
        test_sleep_ms(20);
    }
    pqb_batch_free(batch);
    return refused;
}

SCENARIO(writes_follow_a_promoted_standby)
{
    PGconn *const standby = start_standby();
    pqb_pool *const idle = open_pool_to(both_servers(standby, "read-write"), 3);
    pqb_pool *const busy = open_pool_to(both_servers(standby, "read-write"), 3);
    pqb_pool *const lending = open_pool_to(both_servers(standby, "read-write"), 2);
    pqb_conn *conn = NULL;
    pqb_batch *const batch = new_insert(0, 1);

    CHECK_OK(pqb_pool_borrow(lending, 0, &conn, NULL));
    fail_over(standby);
    CHECK_RANGE(write_until_it_works(busy), 0, 1);
    CHECK_STR(pool_value(busy, PORT), PQport(standby));

    CHECK_RUN(conn, batch, PQB_E_STATEMENT);
    pqb_batch_free(batch);
    CHECK_OK(pqb_pool_give_back(lending, conn));
    CHECK_INT(write_until_it_works(lending), 0);

    /* The ping tells this one before any write is refused. */
    test_sleep_ms(UNTIL_PINGED_MS);
    CHECK_INT(write_until_it_works(idle), 0);
    CHECK_STR(test_query(standby, ROW_COUNT), "3");
    pqb_pool_free(idle);
    pqb_pool_free(busy);
    pqb_pool_free(lending);
    end_failover(standby);
}

SCENARIO(writes_follow_an_address_that_moves_late)
{
    PGconn *const standby = start_standby();
    gateway *const way = gateway_open();

    fail_over(standby);
    pqb_pool *const pool = open_pool_to(gateway_dsn(way), 2);
    CHECK_CONTAINS(pool_failure(pool, WRITE, PQB_E_STATEMENT), "25006");
    gateway_lead_to(way, port_of(standby));
    write_until_it_works(pool);
    CHECK_STR(test_query(standby, ROW_COUNT), "1");
    pqb_pool_free(pool);
    gateway_close(way);
    end_failover(standby);
}

SCENARIO(what_is_read_only_on_purpose_is_kept)
{
    PGconn *const standby = start_standby();
    pqb_pool *const pools[] = {open_pool_to(both_servers(standby, "standby"), 1),
                               open_pool_to(both_servers(standby, "read-write"), 1),
                               open_pool_to(test_dsn("other"), 1)};
    pqb_batch *const write = new_insert(PQB_READ_ONLY, 1);

    test_sleep_ms(UNTIL_PINGED_MS);
    for (size_t n = 0; n < COUNT_OF(pools); n++) {
        pqb_batch *reads[] = {new_batch(PQB_MERGE, ROW_COUNT), new_batch(PQB_MERGE, ROW_COUNT),
                              new_batch(0, ROW_COUNT), new_batch(0, "SELECT pg_sleep(0)")};
        test_context("pool %zu", n);
        for (int round = 0; round < 3; round++)
            run_together(pools[n], reads, COUNT_OF(reads));
        for (size_t read = 0; read < COUNT_OF(reads); read++)
            CHECK_STATUS(reads[read], PQB_OK);
        free_batches(reads, COUNT_OF(reads));
        CHECK_INT(COUNTER(pools[n], RECONNECTS), 0);

        const int64_t start = test_now_ms();
        for (int round = 0; round < 10; round++) {
            CHECK_INT(pqb_pool_run(pools[n], write), PQB_E_STATEMENT);
            CHECK_STR(pqb_error_sqlstate(write), "25006");
        }
        /* Nothing tells the last pool that its standby was meant. */
        CHECK_RANGE(COUNTER(pools[n], RECONNECTS), 0,
                    n < 2 ? 0 : 1 + (test_now_ms() - start) / 1000);
        pqb_pool_free(pools[n]);
    }
    pqb_batch_free(write);
    /* Other scenarios need a server with no standby. */
    test_query(standby, "SELECT pg_promote()");
    AWAIT_SEEN("SELECT count(*) FROM pg_stat_replication", "0");
    PQfinish(standby);
}
