/* pqb_expect: row counts as conditions. */
#include "support.h"

static test_session open_bank(unsigned flags)
{
    observe("CREATE TABLE account (id int PRIMARY KEY, cents int); "
            "INSERT INTO account VALUES (1, 100), (2, 0)");
    return test_open(flags);
}

#define BALANCES "SELECT cents FROM account ORDER BY id"

static void add_change(pqb_batch *batch, int account, int cents)
{
    pqb_add(batch, "UPDATE account SET cents = cents + $2 WHERE id = $1 AND cents + $2 >= 0",
            pqb_int(account), pqb_int(cents));
    CHECK_OK(pqb_expect(batch, 1, 1));
}

/* A statement behind a miss may have been sent already, and so may have run. */
static void check_not_kept(const pqb_batch *batch, size_t i)
{
    CHECK(pqb_outcome_of(batch, i) == PQB_ROLLED_BACK || pqb_outcome_of(batch, i) == PQB_SKIPPED);
}

SCENARIO(expect_sent_as_written_costs_one_round_trip_and_only_when_used)
{
    test_session s = open_bank(PQB_NO_PREPARE);

    add_change(s.batch, 2, 30);
    add_change(s.batch, 1, -30);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OUTCOMES(s.batch, "CC");
    CHECK_SEEN(BALANCES, "70,30");
    CHECK_INT(round_trips(s.conn), 2);

    pqb_batch_clear(s.batch);
    pqb_add(s.batch, "DELETE FROM account WHERE id = 9");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(round_trips(s.conn), 3);
    test_close(&s);
}

SCENARIO(expect_miss_leaves_no_credit_behind)
{
    test_session s = open_bank(0);

    add_change(s.batch, 2, 500);
    add_change(s.batch, 1, -500);
    add_change(s.batch, 2, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_SEEN(BALANCES, "100,0");
    CHECK_INT(pqb_outcome_of(s.batch, 0), PQB_ROLLED_BACK);
    CHECK_INT(pqb_outcome_of(s.batch, 1), PQB_FAILED);
    check_not_kept(s.batch, 2);
    CHECK_INT(pqb_batch_outcome(s.batch), PQB_ROLLED_BACK);
    CHECK_INT(pqb_error_index(s.batch), 1);
    CHECK_STR(pqb_error_sqlstate(s.batch), "");
    CHECK_CONTAINS(pqb_error_message(s.batch), "row count is 0");
    CHECK_CONTAINS(pqb_statement_error_message(s.batch, 1), "row count");
    CHECK(pqb_nothing_kept(s.batch));
    CHECK(!pqb_error_is_transient(s.batch));
    check_reusable(&s);

    observe("UPDATE account SET cents = 500 WHERE id = 1");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN(BALANCES, "0,501");
    test_close(&s);
}

SCENARIO(expect_bounds_are_inclusive_for_writes_and_reads)
{
    static const struct {
        int64_t least, most;
        bool met;
    } cases[] = {{3, 3, true},  {0, 3, true},  {3, INT64_MAX, true},
                 {0, 0, false}, {0, 2, false}, {4, INT64_MAX, false}};
    test_session s = open_with_ids(0);

    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const bool met = cases[i / 2].met;

        test_context("case %zu", i);
        observe("DELETE FROM t");
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "INSERT INTO t VALUES (1), (2), (3)");
        if (i % 2)
            pqb_add(s.batch, IDS);
        pqb_expect(s.batch, cases[i / 2].least, cases[i / 2].most);
        CHECK_RUN(s.conn, s.batch, met ? PQB_OK : PQB_E_STATEMENT);
        CHECK_SEEN(ROW_COUNT, met ? "3" : "0");
    }
    test_close(&s);
}

SCENARIO(expect_miss_outranks_a_later_error)
{
    test_session s = open_bank(0);

    add_change(s.batch, 9, 1);
    pqb_add(s.batch, "SELECT 1/0");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 0);
    CHECK_STR(pqb_error_sqlstate(s.batch), "");
    check_not_kept(s.batch, 1);
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(expect_is_moot_after_an_earlier_error)
{
    test_session s = open_bank(0);

    add_change(s.batch, 2, 1);
    pqb_add(s.batch, "SELECT 1/0");
    add_change(s.batch, 9, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "RFS");
    CHECK_STR(pqb_error_sqlstate(s.batch), "22012");
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(expect_miss_fails_the_callers_transaction)
{
    test_session s = open_bank(0);

    test_queries(s.pg, "BEGIN; UPDATE account SET cents = 500 WHERE id = 2");
    add_change(s.batch, 1, -500);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "F");
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(BALANCES, "100,0");
    test_close(&s);
}

SCENARIO(expect_miss_stops_a_commit_sealed_behind_it)
{
    test_session s = open_bank(0);
    pqb_batch *commit = pqb_batch_new(0);

    test_query(s.pg, "BEGIN");
    add_change(s.batch, 2, 500);
    add_change(s.batch, 1, -500);
    pqb_add(commit, "COMMIT");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, commit, PQB_E_COMMIT);
    CHECK_INT(pqb_status(s.batch), PQB_E_STATEMENT);
    CHECK_SEEN(BALANCES, "100,0");
    pqb_batch_free(commit);
    test_close(&s);
}

SCENARIO(expect_guards_each_commit_of_the_batch)
{
    test_session s = open_bank(0);

    for (int cents = 60; cents <= 61; cents++) {
        pqb_add(s.batch, "BEGIN");
        add_change(s.batch, 2, cents);
        add_change(s.batch, 1, -cents);
        pqb_add(s.batch, "COMMIT");
    }
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CCCCRRFS");
    CHECK_SEEN(BALANCES, "40,60");
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    test_close(&s);
}

SCENARIO(expect_miss_is_not_undone_by_a_later_rollback_to)
{
    test_session s = open_bank(0);

    pqb_add(s.batch, "BEGIN");
    add_change(s.batch, 2, 500);
    pqb_add(s.batch, "SAVEPOINT a");
    add_change(s.batch, 1, -500);
    pqb_add(s.batch, "ROLLBACK TO a");
    pqb_add(s.batch, "COMMIT");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), 3);
    CHECK_SEEN(BALANCES, "100,0");
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    test_close(&s);
}

SCENARIO(expect_miss_does_not_harm_the_next_batch)
{
    test_session s = open_bank(0);
    pqb_batch *next = pqb_batch_new(0);

    add_change(s.batch, 2, 500);
    add_change(s.batch, 1, -500);
    add_change(next, 2, 7);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, next, PQB_OK);
    CHECK_OUTCOMES(s.batch, "RF");
    CHECK_SEEN(BALANCES, "100,7");
    pqb_batch_free(next);
    test_close(&s);
}

SCENARIO(expect_miss_undoes_one_independent_statement)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_id(s.batch, 1);
    pqb_add(s.batch, "INSERT INTO t VALUES (2), (3)");
    pqb_expect(s.batch, 0, 1);
    add_id(s.batch, 4);
    pqb_expect(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CFC");
    CHECK_SEEN(IDS, "1,4");

    test_queries(s.pg, "BEGIN; DELETE FROM t");
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "UFU");
    test_queries(s.pg, "INSERT INTO t VALUES (5); COMMIT");
    CHECK_SEEN(IDS, "1,4,5");
    test_close(&s);
}

SCENARIO(expect_holds_for_each_merged_statement)
{
    static const unsigned modes[] = {PQB_MERGE, PQB_MERGE | PQB_INDEPENDENT};

    observe("CREATE TABLE t (id int PRIMARY KEY)");
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        test_session s = test_open(modes[mode]);

        test_context("flags %u", modes[mode]);
        observe("DELETE FROM t; INSERT INTO t SELECT generate_series(0, 99) EXCEPT SELECT 60");
        for (int id = 0; id < 100; id++) {
            pqb_add(s.batch, "DELETE FROM t WHERE id = $1", pqb_int(id));
            pqb_expect(s.batch, 1, 1);
        }
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_INT(pqb_error_index(s.batch), 60);
        CHECK_SEEN(ROW_COUNT, modes[mode] & PQB_INDEPENDENT ? "0" : "99");
        test_close(&s);
    }
}

SCENARIO(expect_met_still_leaves_the_commit_to_the_server)
{
    test_session s = open_with_deferred_key(0);

    add_id(s.batch, 1);
    add_id(s.batch, 1);
    pqb_expect(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_COMMIT);
    CHECK_OUTCOMES(s.batch, "RR");
    CHECK_SEEN(IDS, "");
    test_close(&s);
}

SCENARIO(expect_batch_freed_in_flight_does_not_commit)
{
    test_session s = open_bank(0);

    close_gate();
    add_change(s.batch, 2, 500);
    pqb_add(s.batch, WAIT_AT_GATE);
    add_change(s.batch, 1, -500);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    pqb_batch_free(s.batch);
    s.batch = NULL;
    open_gate();
    CHECK_OK(pqb_drain(s.conn));
    CHECK_SEEN(BALANCES, "100,0");
    check_reusable(&s);
    test_close(&s);
}
