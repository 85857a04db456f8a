/*
 * Errors at a commit that do not show that nothing was kept. A deferred trigger raises them, and a
 * setting makes the server pass for Citus. t/citus/commits.c has the real thing.
 */
#include "support.h"

#define AS_CITUS " options='-c citus.version=14'"
#define TRIES "SELECT last_value FROM tries"

static void fail_commits_with(const char *sqlstate)
{
    observe(test_format("SET client_min_messages = warning; DROP TABLE IF EXISTS t;"
                        "DROP SEQUENCE IF EXISTS tries; CREATE SEQUENCE tries;"
                        "CREATE TABLE t (a int, try int DEFAULT nextval('tries'));"
                        "CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql"
                        " AS $$ BEGIN RAISE SQLSTATE '%s'; END $$;"
                        "CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON t INITIALLY DEFERRED"
                        " FOR EACH ROW EXECUTE FUNCTION refuse()",
                        sqlstate));
}

static test_session open_as(const char *options, unsigned flags)
{
    PGconn *const pg = test_connect_to(test_format("%s%s", test_dsn(NULL), options));
    return (test_session){pg, test_attach(pg), pqb_batch_new(flags)};
}

SCENARIO(only_some_errors_show_that_nothing_was_kept)
{
    static const struct {
        const char *options;
        const char *sqlstate;
        bool is_unknown;
    } cases[] = {{AS_CITUS, "XX000", true},  {AS_CITUS, "40001", true},  {AS_CITUS, "57014", true},
                 {AS_CITUS, "23505", false}, {AS_CITUS, "P0001", false}, {"", "08006", true},
                 {"", "XX000", true},        {"", "40003", true},        {"", "40001", false},
                 {"", "22012", false}};
    enum { OWN, INDEPENDENT, WRITTEN, POOLED, WAYS };

    for (size_t n = 0; n < COUNT_OF(cases); n++) {
        fail_commits_with(cases[n].sqlstate);
        for (int way = 0; way < WAYS; way++) {
            test_session s = open_as(cases[n].options, way == INDEPENDENT ? PQB_INDEPENDENT : 0);

            test_context("%s%s in way %d", cases[n].sqlstate, cases[n].options, way);
            if (way == POOLED)
                CHECK_OK(pqb_set_option(s.conn, PQB_OPT_POOLER, PQB_POOLER_YES));
            if (way == WRITTEN)
                FILL(s.batch, "BEGIN", "INSERT INTO t VALUES (1)", "COMMIT");
            else
                add_inserts(s.batch, 1, 1);
            CHECK(pqb_run(s.conn, s.batch) != PQB_OK);
            CHECK_STR(pqb_error_sqlstate(s.batch), cases[n].sqlstate);
            CHECK_INT(pqb_batch_outcome(s.batch),
                      cases[n].is_unknown ? PQB_UNKNOWN : PQB_ROLLED_BACK);
            CHECK_INT(pqb_nothing_kept(s.batch), !cases[n].is_unknown);
            test_close(&s);
        }
    }
}

static int insert_one(void *data, pqb_conn *conn, pqb_batch *batch)
{
    add_inserts(batch, 1, 1);
    return *(const bool *)data ? pqb_run(conn, batch) : PQB_OK;
}

SCENARIO(nothing_is_tried_again)
{
    enum { RETRYING, TRANSACT, TRANSACT_AND_RUN, WAYS };

    for (int way = 0; way < WAYS; way++) {
        test_session s = open_as(AS_CITUS, 0);
        bool runs = way == TRANSACT_AND_RUN;

        test_context("way %d", way);
        fail_commits_with("40001");
        add_inserts(s.batch, 1, 1);
        CHECK_INT(way == RETRYING ? pqb_run_retrying(s.conn, s.batch, 3, 0, NULL)
                                  : pqb_transact(s.conn, s.batch, insert_one, &runs, 3, 0, NULL),
                  PQB_E_CONNECTION);
        CHECK_INT(pqb_batch_outcome(s.batch), PQB_UNKNOWN);
        CHECK_SEEN(TRIES, "1");
        test_close(&s);
    }
}

SCENARIO(a_stream_stops_and_tells_what_is_in_doubt)
{
    static const unsigned flags[] = {0, PQB_INDEPENDENT, PQB_ONE_TRANSACTION};

    fail_commits_with("40001");
    for (size_t n = 0; n < COUNT_OF(flags); n++) {
        test_session s = open_as(AS_CITUS, 0);
        pqb_stream *const stream = pqb_stream_new(s.conn, flags[n]);
        uint64_t unknown = 0;

        test_context("flags %u", flags[n]);
        add_inserts(pqb_stream_next(stream), 1, 1);
        CHECK_INT(pqb_stream_finish(stream), PQB_E_CONNECTION);
        CHECK_INT(pqb_stream_resume_at(stream, &unknown), 0);
        CHECK_INT(unknown, 1);
        pqb_stream_free(stream);
        test_close(&s);
    }
}

SCENARIO(a_pool_sends_nothing_again)
{
    enum { CALLERS = 4 };
    pqb_pool *const pool = pqb_pool_new(test_format("%s" AS_CITUS, test_dsn(NULL)), 1);

    fail_commits_with("XX000");
    for (int n = 0; n < CALLERS; n++)
        CHECK_OK(pqb_pool_submit(pool, new_insert(PQB_MERGE, n)));
    for (int done = 0; done < CALLERS; test_sleep_ms(1)) {
        CHECK_OK(pqb_pool_process(pool));
        for (pqb_batch *batch; (batch = pqb_pool_next_done(pool)) != NULL; done++) {
            CHECK_OUTCOMES(batch, "?");
            pqb_batch_free(batch);
        }
    }
    CHECK_SEEN(TRIES, "4");
    pqb_pool_free(pool);
}

SCENARIO(settling_does_not_speak_for_a_worker)
{
    test_session s = open_as(AS_CITUS, PQB_SETTLE);

    fail_commits_with("XX000");
    add_inserts(s.batch, 1, 1);
    CHECK_RUN(s.conn, s.batch, PQB_E_CONNECTION);
    PQreset(s.pg);
    CHECK_OK(pqb_settle(s.conn, s.batch, 20000));
    CHECK_OUTCOMES(s.batch, "?");
    test_close(&s);
}
