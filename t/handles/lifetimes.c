/* Handles can be reused, cleared, freed and detached at any time, in any order. */
#include "spy.h"
#include "support.h"

#include <string.h>
#include <sys/mman.h>

#define OTHER_SESSIONS                                                                             \
    "SELECT count(*) FROM pg_stat_activity"                                                        \
    " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"

/* Seals a small batch, which has all gone but cannot finish before the gate opens. */
static void seal_whole(test_session *s)
{
    test_learn_route(s);
    close_gate();
    FILL(s->batch, WAIT_AT_GATE, "INSERT INTO t VALUES (1)");
    CHECK_OK(pqb_seal(s->conn, s->batch));
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
}

enum { HALF_SENT_VALUES = 64 };

/* Seals more than the sockets hold. Returns the lent memory, of one megabyte. */
static void *seal_half(test_session *s, const char *first)
{
    void *lent = mmap(NULL, MEGABYTE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(lent != MAP_FAILED);
    close_gate();
    FILL(s->batch, first, "INSERT INTO t VALUES (1)", WAIT_AT_GATE);
    for (int i = 0; i < HALF_SENT_VALUES; i++)
        pqb_add(s->batch, "SELECT length($1::bytea)", pqb_lend(pqb_bytes(lent, MEGABYTE)));
    CHECK_OK(pqb_seal(s->conn, s->batch));
    AWAIT_SEEN("SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    return lent;
}

SCENARIO(a_finished_batch_runs_again_on_any_connection)
{
    test_session s = test_open(0), other = test_open(0);
    FILL(s.batch, "SELECT pg_backend_pid()", "SELECT pg_backend_pid()");
    for (int run = 0; run < 6; run++) {
        const test_session *on = run % 2 ? &other : &s;
        CHECK_RUN(on->conn, s.batch, PQB_OK);
        CHECK_STR(first_value(s.batch, 1), test_format("%d", PQbackendPID(on->pg)));
    }
    test_close(&other);
    test_close(&s);
}

SCENARIO(a_new_run_or_add_drops_the_old_results)
{
    test_session s = test_open(0);
    FILL(s.batch, "SELECT 1", "TABLE t");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    observe("CREATE TABLE t ()");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(pqb_error_message(s.batch), "");
    CHECK_STR(pqb_statement_error_message(s.batch, 1), "");

    CHECK_OK(pqb_add(s.batch, "SELECT 3"));
    CHECK_OUTCOMES(s.batch, "PPP");
    CHECK_INT(pqb_status(s.batch), PQB_E_PENDING);
    CHECK(pqb_result(s.batch, 0) == NULL);
    CHECK_INT(pqb_affected(s.batch, 0), -1);
    test_close(&s);
}

SCENARIO(clear_keeps_the_flags_and_the_data_pointer)
{
    test_session s = test_open(PQB_BINARY_RESULTS);
    pqb_batch_set_data(s.batch, &s);
    FILL(s.batch, "SELECT 1", "SELECT 2");
    FILL(s.batch, "SELECT 3");
    CHECK_INT(pqb_batch_size(s.batch), 1);
    CHECK(pqb_batch_data(s.batch) == &s);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(PQfformat(pqb_result(s.batch, 0), 0), 1);
    test_close(&s);
}

SCENARIO(the_sql_stays_where_it_is_while_the_batch_grows)
{
    pqb_batch *batch = pqb_batch_new(0);
    FILL(batch, "SELECT 'first'");
    const char *first = pqb_sql(batch, 0);
    for (int i = 0; i < 5000; i++)
        pqb_add(batch, test_format("SELECT %d, $1", i), pqb_int(i));
    CHECK(pqb_sql(batch, 0) == first);
    CHECK_STR(first, "SELECT 'first'");
    CHECK_STR(pqb_sql(batch, 5000), "SELECT 4999, $1");
    pqb_batch_free(batch);
}

SCENARIO(results_outlive_the_connection_and_the_batch)
{
    test_session s = test_open(0);
    pqb_batch *batch = pqb_batch_new(0);
    FILL(batch, "SELECT 'a'", "SELECT 'b'", "SELECT 1/0");
    CHECK_RUN(s.conn, batch, PQB_E_STATEMENT);
    test_close(&s);
    CHECK_STR(first_value(batch, 0), "a");

    PGresult *rows = pqb_take_result(batch, 1), *error = pqb_take_result(batch, 2);
    CHECK(pqb_result(batch, 1) == NULL && pqb_take_result(batch, 1) == NULL);
    CHECK_STR(PQresultErrorField(error, PG_DIAG_SQLSTATE), "22012");
    PQclear(error);
    CHECK_STR(pqb_error_sqlstate(batch), "22012");
    CHECK_CONTAINS(pqb_error_message(batch), "division by zero");
    CHECK_OUTCOMES(batch, "RRF");
    pqb_batch_free(batch);
    CHECK_STR(PQgetvalue(rows, 0, 0), "b");
    PQclear(rows);
}

SCENARIO(freed_after_its_sync_has_gone)
{
    test_session s = open_with_table(0);
    seal_whole(&s);
    spy_on(s.pg);
    pqb_batch_free(s.batch);
    s.batch = NULL;
    CHECK_INT(spy.sends, 0);
    CHECK_INT(pqb_in_flight(s.conn), 1);
    open_gate();
    CHECK_OK(pqb_drain(s.conn));
    CHECK(pqb_next_done(s.conn) == NULL);
    CHECK_SEEN(KEYS_IN_T, "1");
    check_usable(s.conn);
    test_close(&s);
}

/* The first statement decides what kind of transaction is given up. */
SCENARIO(cleared_when_half_sent)
{
    static const char *const firsts[] = {"SELECT", "LOCK t IN ROW SHARE MODE", "BEGIN"};
    test_session s = open_with_table(0);
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        test_context("%s", firsts[i]);
        void *lent = seal_half(&s, firsts[i]);
        spy_on(s.pg);
        FILL(s.batch, "INSERT INTO t VALUES (2)");
        CHECK_INT(spy.sends, 0);
        CHECK_INT(munmap(lent, MEGABYTE), 0);
        CHECK_OK(pqb_seal(s.conn, s.batch));
        CHECK_INT(pqb_in_flight(s.conn), 2);
        open_gate();
        CHECK_OK(pqb_wait(s.conn, s.batch));
        CHECK_OUTCOMES(s.batch, "C");
        CHECK_SEEN("DELETE FROM t RETURNING a", "2");
        check_usable(s.conn);
    }
    test_close(&s);
}

/* The caller must not be able to commit half of a batch. */
SCENARIO(freed_when_half_sent_inside_the_callers_transaction)
{
    test_session s = open_with_table(0);
    test_query(s.pg, "BEGIN");
    seal_half(&s, "SELECT");
    pqb_batch_clear(s.batch);
    open_gate();
    CHECK_OK(pqb_drain(s.conn));
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(KEYS_IN_T, "");
    test_close(&s);
}

SCENARIO(freed_while_it_waits_behind_another)
{
    test_session s = open_with_table(0);
    seal_half(&s, "SELECT");
    pqb_batch *second = pqb_batch_new(0), *third = pqb_batch_new(0);
    add_inserts(second, 2, 2);
    add_inserts(third, 3, 3);
    CHECK_OK(pqb_seal(s.conn, second));
    CHECK_OK(pqb_seal(s.conn, third));
    pqb_batch_free(second);
    open_gate();
    CHECK_OK(pqb_wait(s.conn, third));
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_SEEN(KEYS_IN_T, "1,3");
    pqb_batch_free(third);
    test_close(&s);
}

typedef enum { BY_DETACH, BY_RESET, BY_FINISH, ENDING_COUNT } ending;

static void end_connection(test_session *s, ending how)
{
    test_context("ending %d", how);
    if (how == BY_DETACH) {
        spy_on(s->pg);
        CHECK_INT(pqb_detach(s->conn), PQB_E_CONNECTION);
        CHECK_INT(spy.bytes_sent, 0);
        s->conn = NULL;
    } else if (how == BY_RESET) {
        PQreset(s->pg);
    } else {
        PQfinish(s->pg);
        s->pg = NULL;
    }
    CHECK_INT(pqb_status(s->batch), PQB_E_CONNECTION);
    CHECK_INT(pqb_in_flight(s->conn), 0);
}

SCENARIO(the_connection_ends_after_the_sync_has_gone)
{
    observe("CREATE TABLE t (a int)");
    for (ending how = 0; how < ENDING_COUNT; how++) {
        test_session s = test_open(0);
        seal_whole(&s);
        end_connection(&s, how);
        CHECK_OUTCOMES(s.batch, "??");
        CHECK_INT(pqb_batch_outcome(s.batch), PQB_UNKNOWN);
        CHECK(!pqb_nothing_kept(s.batch));
        if (s.conn)
            CHECK(pqb_next_done(s.conn) == s.batch);
        open_gate();
        test_close(&s);
        AWAIT_SEEN(OTHER_SESSIONS, "0");
    }
}

/* PQreset and PQfinish flush what libpq holds, so the gate is open by then. */
SCENARIO(the_connection_ends_when_half_sent)
{
    observe("CREATE TABLE t (a int)");
    for (ending how = 0; how < ENDING_COUNT; how++) {
        test_session s = test_open(0);
        seal_half(&s, "SELECT");
        open_gate();
        end_connection(&s, how);
        CHECK_INT(strspn(test_outcomes(s.batch), "RS"), HALF_SENT_VALUES + 3);
        CHECK_INT(pqb_outcome_of(s.batch, 1), PQB_ROLLED_BACK);
        CHECK(pqb_nothing_kept(s.batch));
        test_close(&s);
        AWAIT_SEEN(OTHER_SESSIONS, "0");
        CHECK_SEEN(KEYS_IN_T, "");
    }
}

SCENARIO(a_reset_mends_a_connection_that_was_left_in_flight)
{
    test_session s = open_with_table(0);
    seal_half(&s, "SELECT");
    open_gate();
    end_connection(&s, BY_DETACH);
    s.conn = pqb_attach(s.pg);
    FILL(s.batch, "INSERT INTO t VALUES (2)");
    CHECK(pqb_run(s.conn, s.batch) < 0);
    CHECK_OUTCOMES(s.batch, "S");

    PQreset(s.pg);
    CHECK_INT(PQisnonblocking(s.pg), 0);
    CHECK_STR(test_query(s.pg, "SELECT 1"), "1");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(KEYS_IN_T, "2");
    test_close(&s);
}

SCENARIO(the_handle_outlives_the_pgconn)
{
    test_session s = test_open(0);
    check_usable(s.conn);
    PQfinish(s.pg);
    s.pg = NULL;
    FILL(s.batch, "SELECT 1");
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    CHECK_OUTCOMES(s.batch, "S");
    CHECK_INT(pqb_socket(s.conn), -1);
    CHECK_INT(pqb_process(s.conn), PQB_E_CONNECTION);
    CHECK(!pqb_is_clean(s.conn));
    test_close(&s);
}

SCENARIO(teardown_in_every_order)
{
    static const char *const orders[] = {"bdf", "bfd", "dbf", "dfb", "fbd", "fdb"};
    for (size_t i = 0; i < 2 * COUNT_OF(orders); i++) {
        test_session s = test_open(0);
        FILL(s.batch, "SELECT 1", "SELECT 1");
        CHECK_OK(pqb_seal(s.conn, s.batch));
        if (i % 2)
            CHECK_OK(pqb_drain(s.conn));
        for (const char *step = orders[i / 2]; *step; step++) {
            if (*step == 'b')
                pqb_batch_free(s.batch);
            else if (*step == 'd')
                pqb_detach(s.conn);
            else
                PQfinish(s.pg);
        }
    }
    AWAIT_SEEN(OTHER_SESSIONS, "0");
}

SCENARIO(a_refilled_batch_has_its_own_statements)
{
    static const char *const fillings[][3] = {
        {"SELECT 1", "SELECT 2", "SELECT 3"}, {"SELECT 1", "SELECT 2", "SELECT 3"},
        {"SELECT 1", "SELECT 1", "SELECT 1"}, {"SELECT 1", "SELECT 3", "SELECT 2"},
        {"SELECT 1", "SELECT 3", "SELECT 1"}, {"SELECT 4", "SELECT 3", "SELECT 1"},
    };
    test_session s = test_open(0);

    for (size_t f = 0; f < COUNT_OF(fillings); f++) {
        FILL(s.batch, fillings[f][0], fillings[f][1], fillings[f][2]);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        for (size_t i = 0; i < COUNT_OF(*fillings); i++) {
            CHECK_STR(pqb_sql(s.batch, i), fillings[f][i]);
            CHECK_STR(test_format("SELECT %s", first_value(s.batch, i)), fillings[f][i]);
        }
    }
    test_close(&s);
}
