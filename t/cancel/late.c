/* A cancel that comes too late, or cannot be delivered, harms nothing and blocks nobody. */
#include "support.h"

#include <time.h>

SCENARIO(cancel_with_nothing_in_flight_hits_nothing)
{
    test_session s = test_open(0);

    CHECK_INT(pqb_cancel(NULL), PQB_E_USAGE);
    CHECK_OK(pqb_cancel(s.conn));
    pqb_add(s.batch, "SELECT pg_sleep(0.05)");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OK(pqb_cancel(s.conn));
    CHECK_OK(pqb_run_retrying(s.conn, s.batch, 2, 0, NULL));
    test_close(&s);
}

/* Leaves a request in a stopped postmaster's queue, and lets its target succeed meanwhile. */
static PGconn *strand_a_cancel(const test_session *s)
{
    /* A first batch would keep its commit back, and the cancel would then stop it. */
    FILL(s->batch, "SELECT 1", "SELECT 2");
    CHECK_RUN(s->conn, s->batch, PQB_OK);
    pqb_batch_clear(s->batch);
    close_gate();
    pqb_add(s->batch, WAIT_AT_GATE);
    add_id(s->batch, 1);
    CHECK_OK(pqb_seal(s->conn, s->batch));
    run_until_blocked(s);

    PGconn *const frozen = freeze(postmaster_pid());
    CHECK_OK(pqb_cancel(s->conn));
    turn_for(s->conn, 50);
    open_gate();
    AWAIT_SEEN(IDS, "1");
    return frozen;
}

SCENARIO(cancel_delivered_late_spares_the_next_batch)
{
    test_session s = open_with_ids(0);
    pqb_batch *next = new_insert(0, 2);
    PGconn *const frozen = strand_a_cancel(&s);

    pqb_add(next, "SELECT pg_sleep(0.25)");
    CHECK_OK(pqb_seal(s.conn, next));
    turn_for(s.conn, 50);
    thaw(frozen);
    CHECK_OK(pqb_wait(s.conn, next));
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_OUTCOMES(s.batch, "CC");
    CHECK_SEEN(IDS, "1,2");
    pqb_batch_free(next);
    test_close(&s);
}

/*
 * A request that has gone keeps the connection from being clean. One that is still waiting for
 * its own connection is dropped instead; then a query that runs during the thaw must be spared.
 */
static void check_clean_means_safe(const test_session *s, PGconn *frozen)
{
    const bool clean = pqb_is_clean(s->conn);

    CHECK(!clean || PQsendQuery(s->pg, "SELECT pg_sleep(0.2)"));
    test_sleep_ms(20);
    thaw(frozen);
    for (PGresult *result; clean && (result = PQgetResult(s->pg)); PQclear(result))
        CHECK_STR(PQresultErrorMessage(result), "");
}

SCENARIO(cancel_delivered_late_spares_the_callers_own_query)
{
    test_session s = open_with_ids(0);
    PGconn *const frozen = strand_a_cancel(&s);

    turn_for(s.conn, 50);
    check_clean_means_safe(&s, frozen);
    CHECK_OK(pqb_wait(s.conn, s.batch));
    test_query(s.pg, "SELECT pg_sleep(0.05)");
    test_close(&s);
}

SCENARIO(cancel_never_delivered_leaves_the_outcomes_true)
{
    test_session s = open_with_ids(0);

    pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, 1000);
    PGconn *const frozen = strand_a_cancel(&s);
    pqb_wait(s.conn, s.batch);
    CHECK_OUTCOMES(s.batch, "CC");
    CHECK_OK(pqb_status(s.batch));
    check_clean_means_safe(&s, frozen);
    test_close(&s);
}

/* A call that waited for the stopped postmaster would never return. */
SCENARIO(cancel_blocks_neither_the_loop_nor_detach)
{
    test_session s = test_open(0);
    PGconn *const frozen = freeze(postmaster_pid());

    pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, 1000000);
    pqb_add(s.batch, "SELECT pg_sleep(1000)");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    pqb_cancel(s.conn);
    int turns = 0;
    for (const int64_t end = test_now_ms() + 200; test_now_ms() < end; turns++)
        turn(s.conn, 50);
    CHECK_RANGE(turns, 1, 300);
    CHECK_INT(pqb_status(s.batch), PQB_E_PENDING);
    CHECK_INT(pqb_detach(s.conn), PQB_E_CONNECTION);
    s.conn = NULL;
    thaw(frozen);
    test_close(&s);
}

SCENARIO(cancel_racing_with_the_end_of_a_batch)
{
    test_session s = open_with_ids(0);
    const int rounds = test_full() ? 2000 : 40;

    for (int round = 0; round < rounds; round++) {
        const struct timespec delay = {0, round % 20 * 150000L};
        pqb_batch *next = new_insert(0, 2 * round + 1);

        test_context("round %d", round);
        pqb_batch_clear(s.batch);
        add_id(s.batch, 2 * round);
        pqb_add(s.batch, "SELECT pg_sleep(0.002)");
        pqb_add(next, "SELECT pg_sleep(0.003)");
        CHECK_OK(pqb_seal(s.conn, s.batch));
        nanosleep(&delay, NULL);
        pqb_cancel(s.conn);
        CHECK_RUN(s.conn, next, PQB_OK);

        const int status = pqb_wait(s.conn, s.batch);
        CHECK(status == PQB_OK || status == PQB_E_CANCELLED);
        CHECK_INT(pqb_outcome_of(s.batch, 0) == PQB_COMMITTED, status == PQB_OK);
        CHECK_SEEN(test_format("SELECT count(*) FROM t WHERE id / 2 = %d", round),
                   status == PQB_OK ? "2" : "1");
        pqb_batch_free(next);
    }
    check_reusable(&s);
    test_close(&s);
}

/* The request may strike the library's own BEGIN, savepoint, COMMIT or ROLLBACK. */
SCENARIO(cancel_anywhere_in_a_batch_keeps_outcomes_true)
{
    static const unsigned modes[] = {PQB_SERIALIZABLE, PQB_MERGE, PQB_INDEPENDENT,
                                     PQB_INDEPENDENT | PQB_MERGE,
                                     PQB_INDEPENDENT | PQB_SERIALIZABLE};
    test_session s = open_with_ids(0);
    const size_t rounds = test_full() ? 2000 : 30;

    for (size_t round = 0; round < rounds; round++) {
        const unsigned flags = modes[round % COUNT_OF(modes)];
        const bool in_transaction = round % 2 && !(flags & PQB_SERIALIZABLE);
        pqb_batch *batch = pqb_batch_new(flags);
        int64_t sum = 0;

        test_context("round %zu, flags %u, in a transaction %d", round, flags, in_transaction);
        test_query(s.pg, "TRUNCATE t");
        if (in_transaction)
            test_query(s.pg, "BEGIN");
        for (int id = 1; id <= 600; id++)
            add_id(batch, id);
        CHECK_OK(pqb_seal(s.conn, batch));
        turn_for(s.conn, (int)(round % 3));
        pqb_cancel(s.conn);
        const int status = pqb_wait(s.conn, batch);
        CHECK(status == PQB_OK || status == PQB_E_CANCELLED);
        if (in_transaction)
            test_query(s.pg, "COMMIT");
        for (size_t i = 0; i < 600; i++)
            if (pqb_outcome_of(batch, i) == (in_transaction ? PQB_UNCOMMITTED : PQB_COMMITTED))
                sum += (int64_t)i + 1;
        CHECK_SEEN("SELECT coalesce(sum(id), 0) FROM t", test_format("%ld", (long)sum));
        check_reusable(&s);
        pqb_batch_free(batch);
    }
    test_close(&s);
}
