/* Several batches in flight, and the caller's own event loop. */
#include "support.h"
#include "system.h"

enum { MANY = 200 };

SCENARIO(batches_come_back_once_and_in_seal_order)
{
    observe("CREATE TABLE t (a int, n serial)");
    test_session s = test_open(0);
    pqb_batch *batches[MANY];
    for (int i = 0; i < MANY; i++) {
        batches[i] = pqb_batch_new(0);
        if (i % 10 != 9)
            add_inserts(batches[i], i, i);
        if (i % 10 == 4)
            pqb_add(batches[i], "SELECT 1/0");
        CHECK_OK(pqb_seal(s.conn, batches[i]));
    }
    for (int i = 0; i < MANY; i++) {
        pqb_batch *done;
        while (!(done = pqb_next_done(s.conn)))
            turn_loop(s.conn);
        CHECK(done == batches[i]);
        CHECK_OUTCOMES(done, i % 10 == 9 ? "" : i % 10 == 4 ? "RF" : "C");
        pqb_batch_free(done);
    }
    CHECK(pqb_next_done(s.conn) == NULL);
    CHECK_SEEN("SELECT count(*), array_agg(a ORDER BY a) = array_agg(a ORDER BY n) FROM t",
               "160|t");
    test_close(&s);
}

SCENARIO(what_the_loop_is_told)
{
    test_session s = test_open(0);
    CHECK_INT(pqb_socket(s.conn), PQsocket(s.pg));
    CHECK_INT(pqb_events(s.conn), 0);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    CHECK_OK(pqb_process(s.conn));

    close_gate();
    FILL(s.batch, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_OK(pqb_process(s.conn));
    CHECK_INT(pqb_in_flight(s.conn), 1);
    CHECK_INT(pqb_events(s.conn), POLLIN);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    CHECK(!pqb_is_clean(s.conn));

    open_gate();
    while (pqb_in_flight(s.conn) > 0)
        turn_loop(s.conn);
    CHECK_INT(pqb_events(s.conn), 0);
    CHECK_INT(pqb_timeout_ms(s.conn), 0);
    CHECK(pqb_next_done(s.conn) == s.batch);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    CHECK(pqb_is_clean(s.conn));
    test_close(&s);
}

SCENARIO(a_blocked_write_sleeps_and_keeps_reading)
{
    const char *big = repeated('x', MEGABYTE);
    test_session s = test_open(0);
    close_gate();
    FILL(s.batch, WAIT_AT_GATE);
    for (int i = 0; i < 40; i++)
        pqb_add(s.batch, "SELECT length($1)", pqb_lend(pqb_text(big)));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    for (int turns = 0; pqb_timeout_ms(s.conn) == 0; turns++) {
        CHECK(turns < 1000);
        CHECK_OK(pqb_process(s.conn));
    }
    CHECK_INT(pqb_events(s.conn), POLLIN | POLLOUT);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    open_gate();
    while (!pqb_next_done(s.conn))
        turn_loop(s.conn);
    CHECK_OUTCOMES(s.batch, repeated('C', 41));
    test_close(&s);
}

SCENARIO(ways_off_the_finished_list)
{
    enum { WAITED, CLEARED, KEPT, FREED, SEALED_AGAIN, MOVED, ADDED_TO, COUNT };
    test_session s = test_open(0), other = test_open(0);
    pqb_batch *batches[COUNT];
    for (int i = 0; i < COUNT; i++) {
        batches[i] = pqb_batch_new(0);
        FILL(batches[i], "SELECT 1");
        CHECK_OK(pqb_seal(s.conn, batches[i]));
    }
    CHECK_OK(pqb_drain(s.conn));
    CHECK_OK(pqb_wait(s.conn, batches[WAITED]));
    pqb_batch_clear(batches[CLEARED]);
    pqb_batch_free(batches[FREED]);
    batches[FREED] = NULL;
    CHECK_OK(pqb_add(batches[ADDED_TO], "SELECT 2"));
    CHECK_OK(pqb_seal(s.conn, batches[SEALED_AGAIN]));
    CHECK_RUN(other.conn, batches[MOVED], PQB_OK);
    CHECK_OK(pqb_drain(s.conn));

    CHECK(pqb_next_done(s.conn) == batches[KEPT]);
    CHECK(pqb_next_done(s.conn) == batches[SEALED_AGAIN]);
    CHECK(pqb_next_done(s.conn) == NULL);
    CHECK(pqb_next_done(other.conn) == NULL);
    for (int i = 0; i < COUNT; i++)
        pqb_batch_free(batches[i]);
    test_close(&other);
    test_close(&s);
}

SCENARIO(waiting_for_a_later_batch_leaves_the_earlier_on_the_list)
{
    test_session s = test_open(0);
    pqb_batch *later = pqb_batch_new(0);
    FILL(s.batch, "SELECT 1/0");
    FILL(later, "SELECT 1");
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_USAGE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, later, PQB_OK);
    CHECK(pqb_next_done(s.conn) == s.batch);
    CHECK_INT(pqb_status(s.batch), PQB_E_STATEMENT);
    CHECK(pqb_next_done(s.conn) == NULL);
    pqb_batch_free(later);
    test_close(&s);
}

/* Seals both before either is answered, and waits. */
static void run_both(test_session *s, pqb_batch *second)
{
    close_gate();
    CHECK_OK(pqb_seal(s->conn, s->batch));
    CHECK_OK(pqb_seal(s->conn, second));
    open_gate();
    CHECK_OK(pqb_drain(s->conn));
}

SCENARIO(batches_in_flight_share_the_transaction)
{
    test_session s = open_with_table(0);
    pqb_batch *second = pqb_batch_new(0);
    FILL(s.batch, "BEGIN", WAIT_AT_GATE, "INSERT INTO t VALUES (1)");
    FILL(second, "LOCK t IN ROW SHARE MODE", "INSERT INTO t VALUES (2)");
    run_both(&s, second);
    CHECK_OUTCOMES(s.batch, "UUU");
    CHECK_OUTCOMES(second, "UU");
    CHECK_SEEN(KEYS_IN_T, "");

    FILL(s.batch, "SELECT 1/0", "COMMIT");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, second, PQB_E_STATEMENT);
    CHECK_OUTCOMES(second, "FS");
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    pqb_batch_free(second);
    test_close(&s);
}

SCENARIO(a_failed_block_of_ours_does_not_hurt_the_next_batch)
{
    test_session s = open_with_table(0);
    pqb_batch *second = pqb_batch_new(0);
    FILL(s.batch, "LOCK t", WAIT_AT_GATE, "INSERT INTO t VALUES (1)", "SELECT 1/0");
    FILL(second, "INSERT INTO t VALUES (2)");
    run_both(&s, second);
    CHECK_OUTCOMES(s.batch, "RRRF");
    CHECK_OUTCOMES(second, "C");
    CHECK_SEEN(KEYS_IN_T, "2");
    CHECK(pqb_is_clean(s.conn));
    pqb_batch_free(second);
    test_close(&s);
}
