/* Transaction modes, automatic rollback, and the check for pools. */
#include "support.h"

#define MODE                                                                                       \
    "SELECT current_setting('transaction_isolation') || ', ' || "                                  \
    "current_setting('transaction_read_only')"

SCENARIO(mode_applies_to_one_batch_in_one_round_trip)
{
    static const struct {
        unsigned flags;
        const char *mode;
    } cases[] = {{0, "read uncommitted, off"},
                 {PQB_READ_COMMITTED, "read committed, off"},
                 {PQB_REPEATABLE_READ, "repeatable read, off"},
                 {PQB_SERIALIZABLE, "serializable, off"},
                 {PQB_READ_ONLY, "read uncommitted, on"},
                 {PQB_SERIALIZABLE | PQB_READ_ONLY, "serializable, on"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_session s = test_open(cases[i].flags);
        const char *mode = NULL;

        test_context("flags %u", cases[i].flags);
        test_query(s.pg, "SET default_transaction_isolation = 'read uncommitted'");
        pqb_add(s.batch, MODE);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_OUTCOMES(s.batch, "C");
        CHECK_OK(pqb_get_text(s.batch, 0, 0, 0, &mode, NULL));
        CHECK_STR(mode, cases[i].mode);
        CHECK_INT(round_trips(s.conn), 1);
        CHECK(pqb_is_clean(s.conn));
        CHECK_STR(test_query(s.pg, MODE), cases[0].mode);
        test_close(&s);
    }
}

SCENARIO(mode_applies_to_each_independent_statement)
{
    test_session s = open_with_ids(PQB_INDEPENDENT | PQB_SERIALIZABLE | PQB_READ_ONLY);
    const char *mode = NULL;

    add_id(s.batch, 1);
    pqb_add(s.batch, MODE);
    add_id(s.batch, 2);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "FCF");
    CHECK_OK(pqb_get_text(s.batch, 1, 0, 0, &mode, NULL));
    CHECK_STR(mode, "serializable, on");
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(mode_read_only_refuses_a_write)
{
    test_session s = open_with_ids(PQB_READ_ONLY | PQB_MERGE);

    pqb_add(s.batch, "SELECT 1");
    for (int id = 0; id < 8; id++)
        add_id(s.batch, id);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RFSSSSSSS");
    CHECK_STR(pqb_error_sqlstate(s.batch), "25006");
    CHECK_SEEN(IDS, "");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(mode_repeatable_read_keeps_one_snapshot)
{
    test_session s = open_with_ids(PQB_REPEATABLE_READ);

    close_gate();
    pqb_add(s.batch, WAIT_AT_GATE);
    pqb_add(s.batch, IDS);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    observe("INSERT INTO t VALUES (1)");
    open_gate();
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK_INT(pqb_affected(s.batch, 1), 0);
    test_close(&s);
}

SCENARIO(mode_failure_does_not_harm_the_next_batch)
{
    test_session s = open_with_ids(PQB_SERIALIZABLE);
    pqb_batch *next = new_insert(0, 2);

    add_id(s.batch, 1);
    add_id(s.batch, -1);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, next, PQB_OK);
    CHECK_OUTCOMES(s.batch, "RF");
    CHECK_SEEN(IDS, "2");
    pqb_batch_free(next);
    test_close(&s);
}

SCENARIO(auto_rollback_ends_a_failed_transaction)
{
    test_session s = open_with_ids(PQB_AUTO_ROLLBACK);
    pqb_batch *next = new_insert(0, 2);

    pqb_add(s.batch, "BEGIN");
    add_id(s.batch, 1);
    add_id(s.batch, -1);
    pqb_add(s.batch, "COMMIT");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, next, PQB_OK);
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RRFS");
    CHECK_SEEN(IDS, "2");
    check_reusable(&s);
    pqb_batch_free(next);
    test_close(&s);
}

SCENARIO(auto_rollback_ends_a_forgotten_transaction)
{
    test_session s = open_with_ids(PQB_AUTO_ROLLBACK);

    pqb_add(s.batch, "BEGIN");
    add_id(s.batch, 1);
    pqb_add(s.batch, "COMMIT AND CHAIN");
    add_id(s.batch, 2);
    CHECK_RUN(s.conn, s.batch, PQB_E_USAGE);
    CHECK_OUTCOMES(s.batch, "CCCR");
    CHECK_CONTAINS(pqb_error_message(s.batch), "open");
    CHECK_SEEN(IDS, "1");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(auto_rollback_leaves_the_callers_transaction_alone)
{
    test_session s = open_with_ids(PQB_AUTO_ROLLBACK);

    test_query(s.pg, "BEGIN");
    add_id(s.batch, 1);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OUTCOMES(s.batch, "U");
    test_query(s.pg, "SAVEPOINT mine");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    test_queries(s.pg, "ROLLBACK TO mine; COMMIT");
    CHECK_SEEN(IDS, "1");
    test_close(&s);
}

SCENARIO(clean_means_alive_idle_and_outside_a_transaction)
{
    test_session s = test_open(0);

    CHECK(!pqb_is_clean(NULL));
    CHECK(pqb_is_clean(s.conn));
    pqb_add(s.batch, "SELECT 1");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK(!pqb_is_clean(s.conn));
    CHECK_OK(pqb_wait(s.conn, s.batch));
    CHECK(pqb_is_clean(s.conn));

    test_query(s.pg, "BEGIN");
    CHECK(!pqb_is_clean(s.conn));
    PQclear(PQexec(s.pg, "SELECT 1/0"));
    CHECK(!pqb_is_clean(s.conn));
    test_query(s.pg, "ROLLBACK");
    CHECK(pqb_is_clean(s.conn));

    CHECK(PQsendQuery(s.pg, "SELECT 1"));
    CHECK(!pqb_is_clean(s.conn));
    for (PGresult *result; (result = PQgetResult(s.pg));)
        PQclear(result);

    observe(test_format("SELECT pg_terminate_backend(%d, 20000)", PQbackendPID(s.pg)));
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    CHECK(!pqb_is_clean(s.conn));
    PQreset(s.pg);
    CHECK(pqb_is_clean(s.conn));
    check_reusable(&s);
    test_close(&s);
}
