/* Deadlines and pqb_cancel. */
#include "support.h"
#include "system.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

#define FOREVER "SELECT pg_sleep(1000)"

static void add_blocked_write(pqb_batch *batch)
{
    add_id(batch, 1);
    pqb_add(batch, FOREVER);
    add_id(batch, 2);
}

static void check_stopped(const test_session *s, int status)
{
    CHECK_INT(pqb_status(s->batch), status);
    CHECK(*pqb_error_message(s->batch) != '\0');
    CHECK(pqb_nothing_kept(s->batch));
    CHECK_SEEN(IDS, "");
    check_reusable(s);
}

/* Far more than the socket holds, behind a statement that does not end. */
static void add_unsendable(pqb_batch *batch)
{
    const char *megabyte = text_of_size(1 << 20);

    add_blocked_write(batch);
    for (int i = 0; i < 200; i++)
        pqb_add(batch, "SELECT length($1)", pqb_lend(pqb_text(megabyte)));
}

SCENARIO(deadline_stops_a_slow_batch)
{
    test_session s = open_with_ids(0);
    const int64_t start = test_now_ms();

    add_blocked_write(s.batch);
    CHECK_OK(pqb_batch_set_deadline(s.batch, 150));
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK(test_now_ms() - start >= 149);
    CHECK_INT(pqb_batch_outcome(s.batch), PQB_ROLLED_BACK);
    check_stopped(&s, PQB_E_DEADLINE);
    test_close(&s);
}

SCENARIO(deadline_that_is_met_costs_no_round_trip)
{
    test_session s = open_with_ids(0);

    add_id(s.batch, 1);
    pqb_batch_set_deadline(s.batch, 50000);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RANGE(pqb_timeout_ms(s.conn), 0, 50000);
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_INT(round_trips(s.conn), 1);
    CHECK_INT(pqb_timeout_ms(s.conn), -1);
    CHECK_SEEN(IDS, "1");
    test_close(&s);
}

SCENARIO(deadline_covers_sending)
{
    test_session s = open_with_ids(0);

    add_unsendable(s.batch);
    pqb_batch_set_deadline(s.batch, 100);
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    check_stopped(&s, PQB_E_DEADLINE);
    test_close(&s);
}

SCENARIO(deadline_spares_both_neighbours)
{
    test_session s = open_with_ids(0);
    pqb_batch *before = new_insert(0, 10);
    pqb_batch *after = new_insert(0, 20);

    pqb_add(before, "SELECT pg_sleep(0.05)");
    pqb_add(after, "SELECT pg_sleep(0.1)");
    add_blocked_write(s.batch);
    pqb_batch_set_deadline(s.batch, 150);
    CHECK_OK(pqb_seal(s.conn, before));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, after, PQB_OK);
    CHECK_OK(pqb_status(before));
    CHECK_INT(pqb_status(s.batch), PQB_E_DEADLINE);
    CHECK_SEEN(IDS, "10,20");
    pqb_batch_free(before);
    pqb_batch_free(after);
    test_close(&s);
}

SCENARIO(deadline_runs_out_in_the_queue)
{
    test_session s = open_with_ids(0);
    pqb_batch *before = new_insert(0, 10);

    close_gate();
    pqb_add(before, WAIT_AT_GATE);
    add_id(s.batch, 1);
    pqb_batch_set_deadline(s.batch, 30);
    CHECK_OK(pqb_seal(s.conn, before));
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK_OUTCOMES(s.batch, "S");
    open_gate();
    CHECK_OK(pqb_wait(s.conn, before));
    CHECK_SEEN(IDS, "10");
    pqb_batch_free(before);
    test_close(&s);
}

SCENARIO(deadline_stops_every_independent_statement)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_id(s.batch, 0);
    for (int id = 1; id <= 10; id++)
        pqb_add(s.batch, "INSERT INTO t SELECT $1 FROM pg_sleep(1000)", pqb_int(id));
    pqb_batch_set_deadline(s.batch, 300);
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK_SEEN(IDS, pqb_outcome_of(s.batch, 0) == PQB_COMMITTED ? "0" : "");
    for (size_t i = 1; i <= 10; i++)
        CHECK(pqb_outcome_of(s.batch, i) == PQB_FAILED ||
              pqb_outcome_of(s.batch, i) == PQB_SKIPPED);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(deadline_stops_a_merged_run_without_a_second_attempt)
{
    test_session s = open_with_ids(PQB_MERGE);

    observe("BEGIN; INSERT INTO t VALUES (50)");
    for (int id = 0; id < 100; id++)
        add_id(s.batch, id);
    pqb_batch_set_deadline(s.batch, 100);
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    observe("ROLLBACK");
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 0);
    check_stopped(&s, PQB_E_DEADLINE);
    test_close(&s);
}

SCENARIO(deadline_gives_up_a_silent_server)
{
    test_session s = open_with_ids(0);
    PGconn *const frozen = freeze(PQbackendPID(s.pg));

    add_id(s.batch, 1);
    pqb_batch_set_deadline(s.batch, 50);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, 100));
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK_OUTCOMES(s.batch, "?");
    CHECK(!pqb_nothing_kept(s.batch) && !pqb_is_clean(s.conn));
    CHECK(*pqb_conn_error_message(s.conn) != '\0');
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    CHECK_OUTCOMES(s.batch, "S");
    thaw(frozen);
    PQreset(s.pg);
    pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, 5000);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(deadline_gives_up_a_half_sent_batch_as_not_kept)
{
    test_session s = open_with_ids(0);
    PGconn *const frozen = freeze(PQbackendPID(s.pg));

    add_unsendable(s.batch);
    pqb_batch_set_deadline(s.batch, 50);
    pqb_set_option(s.conn, PQB_OPT_CANCEL_GRACE_MS, 100);
    CHECK_RUN(s.conn, s.batch, PQB_E_DEADLINE);
    CHECK(pqb_nothing_kept(s.batch) && !pqb_is_clean(s.conn));
    thaw(frozen);
    test_close(&s);
}

static void *cancel_soon(void *conn)
{
    test_sleep_ms(30);
    CHECK_OK(pqb_cancel(conn));
    return NULL;
}

static pthread_t start_canceller(pqb_conn *conn)
{
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, cancel_soon, conn) == 0);
    return thread;
}

SCENARIO(cancel_from_a_thread_while_waiting_or_sending)
{
    test_session s = open_with_ids(0);

    for (int sending = 0; sending <= 1; sending++) {
        test_context("while sending: %d", sending);
        pqb_batch_clear(s.batch);
        (sending ? add_unsendable : add_blocked_write)(s.batch);
        CHECK_OK(pqb_seal(s.conn, s.batch));
        const pthread_t thread = start_canceller(s.conn);
        pqb_wait(s.conn, s.batch);
        pthread_join(thread, NULL);
        check_stopped(&s, PQB_E_CANCELLED);
    }
    test_close(&s);
}

SCENARIO(cancel_from_a_thread_wakes_an_event_loop)
{
    test_session s = open_with_ids(0);
    struct pollfd word = {pqb_wake_socket(s.conn), POLLIN, 0};

    add_blocked_write(s.batch);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_INT(poll(&word, 1, 0), 0);
    const pthread_t thread = start_canceller(s.conn);
    CHECK_INT(poll(&word, 1, -1), 1);
    pthread_join(thread, NULL);
    CHECK_OK(pqb_process(s.conn));
    CHECK_INT(poll(&word, 1, 0), 0);
    CHECK(await_done(s.conn) == s.batch);
    check_stopped(&s, PQB_E_CANCELLED);
    test_close(&s);
}

/* On Windows a handler runs on a thread of its own, as in the scenarios above. */
#ifndef _WIN32
static pqb_conn *signalled_conn;

static void cancel_on_signal(int signal_number)
{
    (void)signal_number;
    pqb_cancel(signalled_conn);
}

SCENARIO(cancel_from_a_signal_handler)
{
    const struct sigaction action = {.sa_handler = cancel_on_signal};
    const struct itimerval soon = {.it_value.tv_usec = 30000};
    test_session s = open_with_ids(0);

    signalled_conn = s.conn;
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    add_blocked_write(s.batch);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK(setitimer(ITIMER_REAL, &soon, NULL) == 0);
    pqb_wait(s.conn, s.batch);
    check_stopped(&s, PQB_E_CANCELLED);
    test_close(&s);
}
#endif

SCENARIO(cancel_stops_every_batch_sealed_so_far)
{
    test_session s = open_with_ids(0);

    for (int i = 0; i < 3; i++) {
        pqb_batch *batch = pqb_batch_new(0);

        add_blocked_write(batch);
        CHECK_OK(pqb_seal(s.conn, batch));
    }
    CHECK_OK(pqb_cancel(s.conn));
    add_id(s.batch, 7);
    pqb_add(s.batch, "SELECT pg_sleep(0.1)");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    for (int i = 0; i < 3; i++) {
        pqb_batch *batch = pqb_next_done(s.conn);

        CHECK_INT(pqb_status(batch), PQB_E_CANCELLED);
        CHECK(pqb_nothing_kept(batch));
        pqb_batch_free(batch);
    }
    CHECK_SEEN(IDS, "7");
    test_close(&s);
}

SCENARIO(cancel_fails_the_callers_transaction_and_leaves_it_open)
{
    test_session s = open_with_ids(0);

    close_gate();
    test_queries(s.pg, "BEGIN; INSERT INTO t VALUES (5); SAVEPOINT mine");
    add_id(s.batch, 1);
    pqb_add(s.batch, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    pqb_cancel(s.conn);
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_CANCELLED);
    CHECK_OUTCOMES(s.batch, "RF");
    CHECK_STR(pqb_error_sqlstate(s.batch), "57014");
    test_queries(s.pg, "ROLLBACK TO mine; COMMIT");
    CHECK_SEEN(IDS, "5");
    test_close(&s);
}
