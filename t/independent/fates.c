/* PQB_INDEPENDENT: each statement has its own fate. */
#include "config.h"

#include "support.h"

#ifdef HAVE_PQSENDPIPELINESYNC
static const bool sync_flushes = false;
#else
static const bool sync_flushes = true;
#endif

static void add_write_failure_and_read(pqb_batch *batch)
{
    observe("CREATE FUNCTION store(int) RETURNS int LANGUAGE sql "
            "AS 'INSERT INTO t VALUES ($1) RETURNING id'");
    pqb_add(batch, "SELECT store(1)");
    pqb_add(batch, "SELECT 1/0");
    pqb_add(batch, "SELECT 2");
}

static void add_ids(pqb_batch *batch, const int *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        add_id(batch, ids[i]);
}

SCENARIO(independent_goes_on_after_a_failure)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);
    int64_t value = 0;

    test_learn_route(&s);
    add_write_failure_and_read(s.batch);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CFC");
    CHECK_SEEN(IDS, "1");
    CHECK_INT(round_trips(s.conn), 1);
    /* Before libpq 17 every Sync flushes. */
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_FLUSHES), sync_flushes ? 3 : 1);
    CHECK_INT(pqb_error_index(s.batch), 1);
    CHECK_STR(pqb_error_sqlstate(s.batch), "22012");
    CHECK_OK(pqb_get_int(s.batch, 2, 0, 0, &value));
    CHECK_INT(value, 2);
    CHECK(!pqb_nothing_kept(s.batch));
    check_reusable(&s);
    test_close(&s);
}

SCENARIO(independent_leaves_the_callers_transaction_usable)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    test_queries(s.pg, "BEGIN; INSERT INTO t VALUES (0)");
    add_write_failure_and_read(s.batch);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "UFU");
    CHECK_INT(round_trips(s.conn), 1);
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INTRANS);
    CHECK_SEEN(IDS, "");
    test_queries(s.pg, "INSERT INTO t VALUES (2); COMMIT");
    CHECK_SEEN(IDS, "0,1,2");
    test_close(&s);
}

/* Every pattern of good and bad among five, so that failures come first, last and in a row. */
static void check_every_pattern(unsigned flags, bool in_transaction)
{
    enum { SIZE = 5 };
    test_session s = test_open(flags);

    for (unsigned bad = 0; bad < 1U << SIZE; bad++) {
        char outcomes[SIZE + 1] = "";

        test_context("flags %u, in a transaction %d, pattern %u", flags, in_transaction, bad);
        observe("DELETE FROM t");
        pqb_batch_clear(s.batch);
        for (int i = 0; i < SIZE; i++) {
            const bool fails = bad >> i & 1;

            add_id(s.batch, fails ? -1 : 1 << i);
            outcomes[i] = (char)(fails ? 'F' : in_transaction ? 'U' : 'C');
        }
        if (in_transaction)
            test_query(s.pg, "BEGIN");
        CHECK_RUN(s.conn, s.batch, bad ? PQB_E_STATEMENT : PQB_OK);
        CHECK_OUTCOMES(s.batch, outcomes);
        if (in_transaction)
            test_query(s.pg, "COMMIT");
        CHECK_SEEN("SELECT coalesce(sum(id), 0) FROM t", test_format("%u", (1U << SIZE) - 1 - bad));
    }
    test_close(&s);
}

SCENARIO(independent_failures_in_every_position)
{
    static const unsigned extra[] = {0, PQB_MERGE, PQB_NO_PREPARE};

    observe("CREATE TABLE t (id int PRIMARY KEY CHECK (id >= 0))");
    for (size_t i = 0; i < COUNT_OF(extra); i++) {
        check_every_pattern(PQB_INDEPENDENT | extra[i], false);
        check_every_pattern(PQB_INDEPENDENT | extra[i], true);
    }
}

SCENARIO(independent_failures_keep_their_own_errors)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_ids(s.batch, (const int[]){1, 1, -1}, 3);
    pqb_add(s.batch, "SELEC 1");
    pqb_add(s.batch, "SELEC 1");
    pqb_add(s.batch, INSERT_ID, pqb_text("x"));
    add_id(s.batch, 2);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_OUTCOMES(s.batch, "CFFFFFC");

    static const char *const expected[] = {"", "23505", "23514", "42601", "42601", "22P02", ""};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        test_context("statement %zu", i);
        CHECK_STR(sqlstate_of(s.batch, i), expected[i]);
        CHECK_INT(*pqb_statement_error_message(s.batch, i) != '\0', *expected[i] != '\0');
        CHECK_INT(pqb_affected(s.batch, i), *expected[i] ? -1 : 1);
    }
    CHECK_CONTAINS(pqb_statement_error_message(s.batch, 1), "t_pkey");
    CHECK_SEEN(IDS, "1,2");
    test_close(&s);
}

SCENARIO(independent_statement_works_once_its_table_exists)
{
    for (int in_transaction = 0; in_transaction <= 1; in_transaction++) {
        test_session s = test_open(PQB_INDEPENDENT);

        test_context("in a transaction %d", in_transaction);
        if (in_transaction)
            test_query(s.pg, "BEGIN");
        add_ids(s.batch, (const int[]){1, 2}, 2);
        pqb_add(s.batch, "CREATE TABLE t (id int)");
        add_ids(s.batch, (const int[]){3, 4}, 2);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, in_transaction ? "FFUUU" : "FFCCC");
        CHECK_STR(sqlstate_of(s.batch, 0), "42P01");
        CHECK_STR(sqlstate_of(s.batch, 1), "42P01");
        CHECK_STR(test_query(s.pg, IDS), "3,4");
        test_query(s.pg, "DROP TABLE t");
        test_close(&s);
    }
}

SCENARIO(independent_statements_survive_a_lost_cache)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_ids(s.batch, (const int[]){1, 2, 3}, 3);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    test_queries(s.pg, "DEALLOCATE ALL; DELETE FROM t");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_OUTCOMES(s.batch, "CCC");
    CHECK_SEEN(IDS, "1,2,3");
    test_close(&s);
}

SCENARIO(independent_deferred_constraint_blames_its_statement)
{
    observe("CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    for (unsigned merge = 0; merge <= PQB_MERGE; merge += PQB_MERGE) {
        test_session s = test_open(PQB_INDEPENDENT | merge);

        test_context("merge flag %u", merge);
        observe("DELETE FROM t");
        add_ids(s.batch, (const int[]){1, 2, 1, 3, 4, 5, 6, 7, 8, 8}, 10);
        const int status = pqb_run(s.conn, s.batch);
        CHECK(status == PQB_E_COMMIT || status == PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, "CCFCCCCCCF");
        CHECK_INT(pqb_error_index(s.batch), 2);
        CHECK_STR(sqlstate_of(s.batch, 2), "23505");
        CHECK_CONTAINS(pqb_statement_error_message(s.batch, 9), "t_id_key");
        CHECK_SEEN(IDS, "1,2,3,4,5,6,7,8");
        check_reusable(&s);
        test_close(&s);
    }
}

/* One at a time, a child cannot be saved by a parent that comes after it. */
SCENARIO(independent_merge_does_not_defer_a_check_past_its_statement)
{
    test_session s = test_open(PQB_INDEPENDENT | PQB_MERGE);

    observe("CREATE TABLE parent (id int PRIMARY KEY); "
            "CREATE TABLE t (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)");
    add_ids(s.batch, (const int[]){0, 1, 2, 3}, 4);
    for (int id = 0; id < 4; id++)
        pqb_add(s.batch, "INSERT INTO parent VALUES ($1)", pqb_int(id));
    CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
    CHECK_OUTCOMES(s.batch, "FFFFCCCC");
    CHECK_SEEN(IDS, "");
    test_close(&s);
}

SCENARIO(independent_merge_does_not_let_two_failures_cancel_out)
{
    test_session s = test_open(PQB_INDEPENDENT | PQB_MERGE);

    observe("CREATE TABLE t (id int PRIMARY KEY, seat int UNIQUE DEFERRABLE INITIALLY DEFERRED); "
            "INSERT INTO t SELECT n, n FROM generate_series(0, 9) n");
    for (int id = 0; id < 10; id++)
        pqb_add(s.batch, "UPDATE t SET seat = $2 WHERE id = $1", pqb_int(id), pqb_int(9 - id));
    CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
    CHECK_OUTCOMES(s.batch, "FFFFFFFFFF");
    CHECK_SEEN("SELECT count(*) FROM t WHERE seat = id", "10");
    test_close(&s);
}

static void check_merged_load(bool in_transaction)
{
    enum { ROWS = 10000, BAD_EVERY = 3331 };
    test_session s = open_with_ids(PQB_INDEPENDENT | PQB_MERGE);
    const pqb_outcome good = in_transaction ? PQB_UNCOMMITTED : PQB_COMMITTED;

    if (in_transaction)
        test_query(s.pg, "BEGIN");
    for (int i = 0; i < ROWS; i++)
        add_id(s.batch, i % BAD_EVERY == 7 ? -i : i);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    for (size_t i = 0; i < ROWS; i++) {
        test_context("row %zu", i);
        CHECK_INT(pqb_outcome_of(s.batch, i), i % BAD_EVERY == 7 ? PQB_FAILED : good);
        if (i % BAD_EVERY == 7)
            CHECK_CONTAINS(PQresultErrorMessage(pqb_result(s.batch, i)), test_format("(-%zu)", i));
        else
            CHECK_INT(pqb_affected(s.batch, i), 1);
    }
    if (in_transaction)
        test_query(s.pg, "COMMIT");
    CHECK_SEEN("SELECT count(*), sum(id) FROM t", "9997|49984986");
    CHECK_RANGE(pqb_counter(s.conn, PQB_COUNT_MERGED), ROWS / 2, ROWS);
    /* Rows that went in by one statement share a transaction and a command. */
    CHECK_SEEN("SELECT count(DISTINCT xmin::text || '.' || cmin::text) < 5000 FROM t", "t");
    test_close(&s);
}

SCENARIO(independent_merge_loads_the_good_rows)
{
    check_merged_load(false);
}

SCENARIO(independent_merge_inside_a_transaction)
{
    check_merged_load(true);
}

SCENARIO(independent_merge_with_half_of_the_rows_bad)
{
    test_session s = open_with_ids(PQB_INDEPENDENT | PQB_MERGE);

    for (int i = 0; i < 1200; i++)
        add_id(s.batch, i / 2);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    for (size_t i = 0; i < 1200; i++)
        CHECK_INT(pqb_outcome_of(s.batch, i), i % 2 ? PQB_FAILED : PQB_COMMITTED);
    CHECK_SEEN(ROW_COUNT, "600");
    CHECK_RANGE(round_trips(s.conn), 1, 60);
    test_close(&s);
}

SCENARIO(independent_respects_the_callers_savepoint)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    test_queries(s.pg, "BEGIN; INSERT INTO t VALUES (0); SAVEPOINT s");
    add_ids(s.batch, (const int[]){1, -1, 2, -1}, 4);
    CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
    CHECK_STR(test_query(s.pg, IDS), "0,1,2");
    test_queries(s.pg, "ROLLBACK TO s; COMMIT");
    CHECK_SEEN(IDS, "0");
    test_close(&s);
}

SCENARIO(independent_cannot_revive_a_failed_transaction)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    test_query(s.pg, "BEGIN");
    add_id(s.batch, 1);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    PQclear(PQexec(s.pg, "SELECT 1/0"));
    pqb_batch_clear(s.batch);
    add_ids(s.batch, (const int[]){2, 3}, 2);
    CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
    CHECK(pqb_nothing_kept(s.batch));
    CHECK_INT(PQtransactionStatus(s.pg), PQTRANS_INERROR);
    test_query(s.pg, "COMMIT");
    CHECK_SEEN(IDS, "");
    test_close(&s);
}

SCENARIO(independent_follows_a_begin_that_is_still_in_flight)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);
    pqb_batch *begin = pqb_batch_new(0);
    pqb_batch *commit = pqb_batch_new(0);

    pqb_add(begin, "BEGIN");
    add_ids(s.batch, (const int[]){1, -1, 2}, 3);
    pqb_add(commit, "COMMIT");
    CHECK_OK(pqb_seal(s.conn, begin));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    CHECK_RUN(s.conn, commit, PQB_OK);
    CHECK_OUTCOMES(s.batch, "UFU");
    CHECK_SEEN(IDS, "1,2");
    pqb_batch_free(begin);
    pqb_batch_free(commit);
    test_close(&s);
}

SCENARIO(independent_runs_what_no_transaction_block_may_hold)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    add_id(s.batch, 1);
    pqb_add(s.batch, "VACUUM t");
    pqb_add(s.batch, "CREATE INDEX CONCURRENTLY second ON t (id)");
    add_id(s.batch, 2);
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_SEEN("SELECT indisvalid FROM pg_index WHERE indexrelid = 'second'::regclass", "t");
    test_close(&s);
}

/* The server skips what the library asks about the run, and then a chunk of it. */
SCENARIO(a_run_behind_the_failure_of_the_transaction_fails)
{
    enum { RUN = 20 };
    test_session s = open_with_table(PQB_INDEPENDENT | PQB_MERGE);

    test_watchdog(20);
    for (int learnt = 0; learnt <= 1; learnt++) {
        test_query(s.pg, "BEGIN");
        FILL(s.batch, "SELECT 1", "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE");
        add_inserts(s.batch, 1, RUN);
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK_OUTCOMES(s.batch, test_format("R%s", repeated('F', 1 + RUN)));
        test_query(s.pg, "ROLLBACK");

        observe("TRUNCATE t");
        pqb_batch_clear(s.batch);
        add_inserts(s.batch, 1, RUN);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK(pqb_merged(s.batch, 0, NULL));
    }
    test_close(&s);
}
