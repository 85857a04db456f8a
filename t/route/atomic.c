/*
 * A batch is one transaction whatever is in between, from a connection's first batch on. These run
 * on every route. With PQB_TEST_DISTRIBUTE the table is distributed over Citus's workers.
 */
#include "harness.h"

#include <stdlib.h>

#define OPEN "INSERT INTO account VALUES ($1, 100)"
#define PAY "UPDATE account SET cents = cents + $2 WHERE id = $1"
#define BALANCE "SELECT cents FROM account WHERE id = $1"
#define DIVIDE "SELECT 1 / $1"
#define ACCOUNTS "SELECT id, cents FROM account ORDER BY id"

enum { TRIES = 3, MANY = 3000, RUN = 20 };

static void create_accounts(void)
{
    observe("CREATE TABLE account (id int PRIMARY KEY, cents int CHECK (cents >= 0))");
    if (getenv("PQB_TEST_DISTRIBUTE"))
        observe("SELECT create_distributed_table('account', 'id')");
}

static void open_accounts(pqb_batch *batch, int first, int last)
{
    for (int id = first; id <= last; id++)
        pqb_add(batch, OPEN, pqb_int(id));
}

/* The first try is the connection's first batch. The others find their statements prepared. */
static void check_nothing_kept(const test_session *s, const char *outcomes, const char *accounts)
{
    for (int try = 0; try < TRIES; try++) {
        test_context("try %d", try);
        /* A batch that may be followed closes its block in another way. */
        if (try == TRIES - 1) {
            CHECK_OK(pqb_seal(s->conn, s->batch));
            CHECK_INT(pqb_wait(s->conn, s->batch), PQB_E_STATEMENT);
        } else {
            CHECK_RUN(s->conn, s->batch, PQB_E_STATEMENT);
        }
        if (outcomes != NULL)
            CHECK_OUTCOMES(s->batch, outcomes);
        CHECK(pqb_nothing_kept(s->batch));
        CHECK(pqb_is_clean(s->conn));
        CHECK_SEEN(ACCOUNTS, accounts);
    }
}

SCENARIO(a_failed_query_between_two_writes)
{
    create_accounts();
    test_session s = test_open(0);
    open_accounts(s.batch, 1, 1);
    pqb_add(s.batch, DIVIDE, pqb_int(0));
    open_accounts(s.batch, 2, 2);
    check_nothing_kept(&s, "RFS", "");
    test_close(&s);
}

SCENARIO(a_failed_query_before_any_write)
{
    static const char *const failing[] = {"SELECT 1 / 0", "TABLE missing", "SHOW missing",
                                          "EXPLAIN SELECT 1 / 0"};
    create_accounts();
    for (size_t n = 0; n < COUNT_OF(failing); n++) {
        test_session s = test_open(0);
        pqb_add(s.batch, failing[n]);
        open_accounts(s.batch, 1, 2);
        check_nothing_kept(&s, "FSS", "");
        test_close(&s);
    }
}

SCENARIO(no_option_takes_a_needed_block_away)
{
    create_accounts();
    test_session s = test_open(0);
    CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    CHECK_OK(
        pqb_set_option(s.conn, PQB_OPT_BLOCK,
                       test_setting("PQB_TEST_PRIMARY_LAST", 0) ? PQB_BLOCK_DETECT : PQB_BLOCK_NO));
    open_accounts(s.batch, 1, 1);
    pqb_add(s.batch, DIVIDE, pqb_int(0));
    open_accounts(s.batch, 2, 2);
    check_nothing_kept(&s, "RFS", "");
    test_close(&s);
}

SCENARIO(a_repeated_key)
{
    create_accounts();
    test_session s = test_open(0);
    open_accounts(s.batch, 1, 3);
    open_accounts(s.batch, 2, 2);
    check_nothing_kept(&s, "RRRF", "");
    test_close(&s);
}

SCENARIO(a_failure_behind_a_merged_run)
{
    create_accounts();
    test_session s = test_open(PQB_MERGE);
    open_accounts(s.batch, 1, RUN);
    pqb_add(s.batch, DIVIDE, pqb_int(0));
    check_nothing_kept(&s, NULL, "");
    CHECK_INT(pqb_error_index(s.batch), RUN);
    test_close(&s);
}

SCENARIO(a_missed_row_count)
{
    create_accounts();
    observe("INSERT INTO account VALUES (1, 100)");
    test_session s = test_open(0);
    pqb_add(s.batch, PAY, pqb_int(1), pqb_int(-30));
    pqb_add(s.batch, PAY, pqb_int(2), pqb_int(30));
    pqb_expect(s.batch, 1, 1);
    check_nothing_kept(&s, "RF", "1|100");
    test_close(&s);

    for (unsigned flags = 0; flags <= PQB_INDEPENDENT; flags++) {
        s = test_open(flags);
        pqb_add(s.batch, PAY, pqb_int(1), pqb_int(-30));
        pqb_expect(s.batch, 0, 0);
        check_nothing_kept(&s, "F", "1|100");
        test_close(&s);
    }
}

SCENARIO(writes_that_the_batchs_own_begin_adopts)
{
    create_accounts();
    test_session s = test_open(PQB_AUTO_ROLLBACK);
    open_accounts(s.batch, 1, 1);
    pqb_add(s.batch, "BEGIN");
    pqb_add(s.batch, DIVIDE, pqb_int(0));
    open_accounts(s.batch, 2, 2);
    pqb_add(s.batch, "COMMIT");
    check_nothing_kept(&s, "RRFSS", "");
    test_close(&s);
}

SCENARIO(a_failure_after_the_batchs_own_commit)
{
    create_accounts();
    test_session s = test_open(0);
    pqb_add(s.batch, "BEGIN");
    open_accounts(s.batch, 1, 1);
    pqb_add(s.batch, "COMMIT");
    pqb_add(s.batch, DIVIDE, pqb_int(0));
    open_accounts(s.batch, 2, 2);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CCCFS");
    CHECK_SEEN(ACCOUNTS, "1|100");
    test_close(&s);
}

SCENARIO(a_failed_query_stops_the_commit_sealed_behind_it)
{
    create_accounts();
    test_session s = test_open(0);
    pqb_batch *rest = pqb_batch_new(0);

    test_query(s.pg, "BEGIN");
    pqb_add(s.batch, DIVIDE, pqb_int(0));
    open_accounts(rest, 1, 1);
    pqb_add(rest, "COMMIT");
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK(pqb_run(s.conn, rest) != PQB_OK);
    CHECK(pqb_nothing_kept(rest));
    CHECK_SEEN(ACCOUNTS, "");
    pqb_batch_free(rest);
    test_close(&s);
}

static void check_balance(const pqb_batch *batch, size_t i, int64_t expected)
{
    int64_t cents = 0;
    test_context("statement %zu", i);
    CHECK_OK(pqb_get_int(batch, i, 0, 0, &cents));
    CHECK_INT(cents, expected);
}

static void check_reads_own_writes(unsigned flags, bool in_transaction, int accounts)
{
    test_session s = test_open(flags);

    for (int id = 0; id < accounts; id++) {
        open_accounts(s.batch, id, id);
        pqb_add(s.batch, BALANCE, pqb_int(id));
    }
    for (int try = 0; try < TRIES; try++) {
        observe("TRUNCATE account");
        if (in_transaction)
            test_query(s.pg, "BEGIN");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        for (size_t i = 1; i < pqb_batch_size(s.batch); i += 2)
            check_balance(s.batch, i, 100);
        if (in_transaction) {
            CHECK_STR(test_query(s.pg, "SELECT cents FROM account WHERE id = 0"), "100");
            test_query(s.pg, "COMMIT");
        }
    }
    test_close(&s);
}

SCENARIO(a_batch_reads_its_own_writes)
{
    create_accounts();
    for (unsigned flags = 0; flags <= PQB_INDEPENDENT; flags++) {
        check_reads_own_writes(flags, false, 40);
        check_reads_own_writes(flags, true, 40);
    }
}

SCENARIO(a_long_batch_reads_its_own_writes)
{
    create_accounts();
    check_reads_own_writes(0, false, MANY);
    check_reads_own_writes(0, true, MANY);
}

SCENARIO(the_caller_reads_its_writes_after_a_failure_was_undone)
{
    create_accounts();
    test_session s = test_open(PQB_INDEPENDENT | PQB_MERGE);

    test_query(s.pg, "BEGIN");
    open_accounts(s.batch, 1, 2 * RUN);
    open_accounts(s.batch, 1, 1);
    pqb_add(s.batch, BALANCE, pqb_int(1));
    open_accounts(s.batch, 2, 2);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    check_balance(s.batch, 2 * RUN + 1, 100);
    CHECK_STR(test_query(s.pg, "SELECT count(*) FROM account"), test_format("%d", 2 * RUN));
    test_query(s.pg, "COMMIT");
    CHECK_SEEN("SELECT count(*) FROM account", test_format("%d", 2 * RUN));
    test_close(&s);
}

SCENARIO(a_failed_merge_in_the_callers_transaction)
{
    create_accounts();
    test_session s = test_open(PQB_MERGE);

    test_query(s.pg, "BEGIN");
    open_accounts(s.batch, 1, RUN);
    open_accounts(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_INT(pqb_error_index(s.batch), RUN);
    test_query(s.pg, "ROLLBACK");
    CHECK_SEEN(ACCOUNTS, "");
    test_close(&s);
}

SCENARIO(the_first_merged_lookups_are_answered)
{
    create_accounts();
    observe("INSERT INTO account SELECT n, n FROM generate_series(0, 99) n");
    for (int try = 0; try < 12; try++) {
        test_session s = test_open(PQB_MERGE);
        test_watchdog(20);
        for (int id = 0; id < RUN; id++)
            pqb_add(s.batch, BALANCE, pqb_int(id));
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        for (int id = 0; id < RUN; id++)
            check_balance(s.batch, (size_t)id, id);
        test_close(&s);
    }
}

SCENARIO(a_stream_keeps_whole_batches)
{
    create_accounts();
    test_session s = test_open(0);
    pqb_stream *stream = pqb_stream_new(s.conn, 0);

    pqb_stream_set_option(stream, PQB_STREAM_STATEMENTS, 10);
    for (int n = 0; n < 50; n++)
        pqb_add(pqb_stream_next(stream), n % 10 == 0 ? DIVIDE : OPEN, pqb_int(n == 20 ? 0 : n + 1));
    CHECK_INT(pqb_stream_finish(stream), PQB_E_STATEMENT);
    CHECK_INT(pqb_stream_resume_at(stream, NULL), 20);
    CHECK_SEEN("SELECT count(*) FROM account", "18");
    pqb_stream_free(stream);
    test_close(&s);
}

/* Statements that vanish are a sign of a pooler, and no proof that there is no standby. */
SCENARIO(savepoints_still_nest_after_statements_have_vanished)
{
    observe("CREATE TABLE v (a int PRIMARY KEY);"
            "CREATE FUNCTION forget() RETURNS void LANGUAGE plpgsql"
            " AS $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$");
    test_session s = test_open(PQB_INDEPENDENT);

    test_learn_route(&s);
    for (int time = 0; time < 4; time++) {
        pqb_batch_clear(s.batch);
        pqb_add(s.batch, "DELETE FROM v");
        pqb_add(s.batch, "DELETE FROM v");
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        test_query(s.pg, "SELECT forget()");
    }
    test_query(s.pg, "BEGIN");
    pqb_batch_clear(s.batch);
    for (int n = 0; n < 4; n++)
        pqb_add(s.batch, "INSERT INTO v VALUES ($1)", pqb_int(n / 2));
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "UFUF");
    test_query(s.pg, "COMMIT");
    CHECK_SEEN("SELECT a FROM v ORDER BY a", "0,1");
    test_close(&s);
}

/* A setting that a worker or a standby made would not be there for the next statement. */
SCENARIO(references_and_counts)
{
    create_accounts();
    observe("INSERT INTO account VALUES (1, 2), (2, 0)");
    for (int in_transaction = 0; in_transaction < 2; in_transaction++) {
        test_session s = test_open(0);

        for (int try = 0; try < 6; try++) {
            const int source = try % 3 == 2 ? 9 : 1;

            test_context("try %d", try);
            pqb_batch_clear(s.batch);
            pqb_add(s.batch, BALANCE, pqb_int(try == 4 ? 1 : 9));
            pqb_expect(s.batch, 0, 0);
            pqb_add(s.batch, BALANCE, pqb_int(source));
            pqb_add(s.batch, BALANCE, pqb_ref(1, 0));
            pqb_add(s.batch, PAY " RETURNING id", pqb_ref(1, 0), pqb_int(1));
            pqb_add(s.batch, PAY, pqb_ref(3, 0), pqb_int(10));
            pqb_expect(s.batch, 1, 1);
            if (in_transaction)
                test_query(s.pg, "BEGIN");
            CHECK_RUN(s.conn, s.batch, source == 1 && try != 4 ? PQB_OK : PQB_E_STATEMENT);
            CHECK_INT(pqb_error_index(s.batch), try == 4 ? 0 : source == 9 ? 2 : PQB_NO_STATEMENT);
            if (in_transaction)
                test_query(s.pg, "COMMIT");
        }
        test_close(&s);
    }
    CHECK_SEEN(ACCOUNTS, "1|2,2|66");
}
