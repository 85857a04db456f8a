/* What only Pgpool-II shows. */
#include "support.h"

#define ON_STANDBY "SELECT setting FROM on_standby"

static const char *text_of(const pqb_batch *batch, size_t i)
{
    const char *text = NULL;
    CHECK_OK(pqb_get_text(batch, i, 0, 0, &text, NULL));
    return text;
}

SCENARIO(batches_that_only_read_still_go_to_the_standby)
{
    observe("CREATE VIEW on_standby AS SELECT current_setting('in_hot_standby') AS setting");
    test_session s = test_open(0);

    for (size_t count = 1; count <= 3; count++) {
        pqb_add(s.batch, ON_STANDBY);
        CHECK_RUN(s.conn, s.batch, PQB_OK);
        CHECK_STR(text_of(s.batch, count - 1), "on");
    }
    test_close(&s);

    s = test_open(PQB_READ_ONLY);
    for (size_t count = 1; count <= 2; count++)
        pqb_add(s.batch, "SELECT current_setting('in_hot_standby')");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_STR(text_of(s.batch, 1), "on");
    test_close(&s);
}

SCENARIO(a_refused_commit_is_seen_and_leaves_the_connection_usable)
{
    observe("CREATE TABLE t (a int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    for (unsigned flags = 0; flags <= PQB_INDEPENDENT; flags++) {
        test_session s = test_open(flags);
        pqb_add(s.batch, "INSERT INTO t VALUES (1), (1)");
        CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
        CHECK_STR(pqb_error_sqlstate(s.batch), "23505");
        CHECK(pqb_nothing_kept(s.batch));
        CHECK_STR(test_query(s.pg, "SELECT count(*) FROM t"), "0");
        test_close(&s);
    }
}

static void add_failure_between_writes(pqb_batch *batch)
{
    pqb_add(batch, "INSERT INTO t VALUES (1)");
    pqb_add(batch, "SELECT 1 / $1", pqb_int(0));
    pqb_add(batch, "INSERT INTO t VALUES (2)");
}

/* Where each query's server is drawn by lot, any one connection may be lucky. */
SCENARIO(split_transactions_are_still_atomic)
{
    static const int blocks[] = {PQB_BLOCK_DETECT, PQB_BLOCK_NO, PQB_BLOCK_YES, PQB_BLOCK_CHECKED};

    observe("CREATE TABLE t (a int)");
    for (size_t n = 0; n < 4 * COUNT_OF(blocks); n++) {
        const int block = blocks[n % COUNT_OF(blocks)];
        /* A Pgpool-II that passes on the primary's id can look just like a proxy. */
        if (block == PQB_BLOCK_NO && test_setting("PQB_TEST_PRIMARY_LAST", 0))
            continue;

        test_session s = test_open(0);
        CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, block));
        add_failure_between_writes(s.batch);
        for (int run = 0; run < 3; run++) {
            test_context("option %d, run %d", block, run);
            CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
            CHECK(pqb_nothing_kept(s.batch));
            CHECK_SEEN("SELECT count(*) FROM t", "0");
        }
        test_close(&s);
    }
}

SCENARIO(split_transactions_of_a_stream_are_atomic)
{
    observe("CREATE TABLE t (a int)");
    for (unsigned flags = 0; flags <= PQB_ONE_TRANSACTION; flags += PQB_ONE_TRANSACTION) {
        test_session s = test_open(0);
        pqb_stream *const stream = pqb_stream_new(s.conn, flags);

        add_failure_between_writes(pqb_stream_next(stream));
        CHECK_INT(pqb_stream_finish(stream), PQB_E_STATEMENT);
        CHECK_SEEN("SELECT count(*) FROM t", "0");
        pqb_stream_free(stream);
        test_close(&s);
    }
}

/* The primary knows nothing of the error, and would obey the COMMIT. */
SCENARIO(split_transactions_of_the_callers_are_atomic)
{
    observe("CREATE TABLE t (a int)");
    for (int way = 0; way < 8; way++) {
        test_session s = test_open(0);
        pqb_batch *const commit = pqb_batch_new(0);

        test_context("way %d", way);
        if (way & 1)
            test_learn_route(&s);
        test_query(s.pg, "BEGIN");
        add_failure_between_writes(s.batch);
        CHECK_OK(pqb_seal(s.conn, s.batch));
        pqb_add(commit, "COMMIT");
        if (way & 2)
            CHECK_OK(pqb_seal(s.conn, commit));
        CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_STATEMENT);
        CHECK(pqb_nothing_kept(s.batch));
        if (way & 2)
            CHECK(pqb_wait(s.conn, commit) != PQB_OK);
        else
            PQclear(PQexec(s.pg, "COMMIT"));
        CHECK_SEEN("SELECT count(*) FROM t", "0");
        pqb_batch_free(commit);
        test_close(&s);
    }
}

/* Pgpool-II gives the standby its query at once, while the primary still waits for the lock. */
SCENARIO(a_query_on_the_standby_passes_no_lock)
{
    PGconn *const other = test_connect_to(observe(
        "SELECT format('host=127.0.0.1 port=%s user=%s dbname=%s', current_setting('port'), user,"
        " current_database())"));

    observe("CREATE TABLE t (a int); CREATE TABLE u (a int); INSERT INTO t VALUES (0);"
            "INSERT INTO u VALUES (0)");
    for (int way = 0; way < 2; way++) {
        test_session s = test_open(0);

        test_context("way %d", way);
        if (way == 1)
            test_learn_route(&s);
        else
            CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, PQB_BLOCK_CHECKED));
        test_query(other, test_format("BEGIN; UPDATE t SET a = 0; UPDATE u SET a = %d", way + 1));
        pqb_add(s.batch, "SELECT FROM t WHERE false FOR UPDATE");
        pqb_add(s.batch, "SELECT a FROM u");
        pqb_add(s.batch, "SELECT FROM t FOR UPDATE");
        pqb_add(s.batch, "SELECT a FROM u");
        CHECK_OK(pqb_seal(s.conn, s.batch));
        while (!*observe("SELECT 1 FROM pg_locks WHERE NOT granted"))
            turn(s.conn, 2);
        for (int n = 0; n < 20; n++)
            turn(s.conn, 2);
        test_query(other, "COMMIT");
        CHECK_OK(pqb_wait(s.conn, s.batch));
        CHECK_STR(text_of(s.batch, 3), test_format("%d", way + 1));
        test_close(&s);
    }
    PQfinish(other);
}
