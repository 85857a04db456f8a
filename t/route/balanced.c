/* What only Pgpool-II shows. */
#include "harness.h"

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

SCENARIO(split_transactions_are_still_atomic)
{
    observe("CREATE TABLE t (a int)");
    for (int told = 0; told <= 1; told++) {
        test_session s = test_open(0);
        if (told)
            CHECK_OK(pqb_set_option(s.conn, PQB_OPT_BLOCK, PQB_BLOCK_CHECKED));
        else
            test_learn_route(&s);
        pqb_add(s.batch, "INSERT INTO t VALUES (1)");
        pqb_add(s.batch, "SELECT 1 / $1", pqb_int(0));
        pqb_add(s.batch, "INSERT INTO t VALUES (2)");
        CHECK_RUN(s.conn, s.batch, PQB_E_STATEMENT);
        CHECK(pqb_nothing_kept(s.batch));
        CHECK_SEEN("SELECT count(*) FROM t", "0");
        test_close(&s);
    }
}
