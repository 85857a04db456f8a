/* A cancel that another connection asks for is obeyed, and never retried away. */
#include "support.h"

#include <string.h>

enum { ROWS = 40, HELD = 25 };

static void cancel_from_outside(void)
{
    CHECK_SEEN("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock'",
               "t");
}

static test_session open_with_counters(unsigned flags, const char *check)
{
    observe(test_format("CREATE TABLE t (id int PRIMARY KEY, n int CHECK (%s));"
                        "INSERT INTO t SELECT generate_series(0, %d), 0",
                        check, ROWS - 1));
    test_session s = test_open(flags);
    for (int id = 0; id < ROWS; id++)
        pqb_add(s.batch, "UPDATE t SET n = n + 1 WHERE id = $1", pqb_int(id));
    return s;
}

static void check_only_failure(const test_session *s, size_t failed, char others)
{
    char *outcomes = memset(test_alloc(ROWS + 1), others, ROWS);
    outcomes[failed] = 'F';
    CHECK_INT(pqb_wait(s->conn, s->batch), PQB_E_STATEMENT);
    CHECK_OUTCOMES(s->batch, outcomes);
    CHECK_STR(sqlstate_of(s->batch, failed), "57014");
}

SCENARIO(outside_cancel_fails_the_statement_that_waits)
{
    test_session s = open_with_counters(PQB_INDEPENDENT | PQB_MERGE, "true");
    PGconn *holder = test_connect_to(test_dsn("unix"));

    test_query(s.pg, "SET lock_timeout = '1h'");
    for (int in_transaction = 0; in_transaction <= 1; in_transaction++) {
        test_query(holder, test_format("BEGIN; SELECT FROM t WHERE id = %d FOR UPDATE", HELD));
        if (in_transaction)
            test_query(s.pg, "BEGIN");
        CHECK_OK(pqb_seal(s.conn, s.batch));
        /* On a machine that stalls, a chunk can seem blocked before it gives way. */
        do
            run_until_blocked(&s);
        while (!*observe("SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                         " AND strpos(query, 'WHERE id = $1') > 0"));
        cancel_from_outside();
        check_only_failure(&s, HELD, in_transaction ? 'U' : 'C');
        CHECK_STR(test_query(s.pg, "SHOW lock_timeout"), "1h");
        if (in_transaction)
            test_query(s.pg, "COMMIT");
        test_query(holder, "ROLLBACK");
        CHECK_SEEN("SELECT id FROM t WHERE n <> (SELECT max(n) FROM t)", test_format("%d", HELD));
    }
    CHECK(pqb_counter(s.conn, PQB_COUNT_MERGED) > 0);
    PQfinish(holder);
    test_close(&s);
}

/*
 * The check runs this for the first row that changes, and for no other: sequences do not go back.
 */
static test_session open_with_one_hitch(const char *hitch)
{
    observe(test_format(
        "CREATE SEQUENCE calls; CREATE FUNCTION hitch() RETURNS bool LANGUAGE plpgsql"
        " AS $$ BEGIN IF nextval('calls') = 1 THEN PERFORM %s; END IF; RETURN true; END $$;"
        "CREATE FUNCTION fits(n int) RETURNS bool IMMUTABLE LANGUAGE plpgsql"
        " AS 'BEGIN IF n = 0 THEN RETURN true; END IF; RETURN hitch(); END'",
        hitch));
    return open_with_counters(PQB_INDEPENDENT | PQB_MERGE, "fits(n)");
}

SCENARIO(outside_cancel_of_a_running_chunk_fails_one_statement)
{
    test_session s = open_with_one_hitch("pg_cancel_backend(pg_backend_pid()), pg_sleep(30)");

    CHECK_OK(pqb_seal(s.conn, s.batch));
    check_only_failure(&s, 0, 'C');
    CHECK_SEEN("SELECT id FROM t WHERE n <> 1", "0");
    CHECK(pqb_merged(s.batch, 1, NULL));
    test_close(&s);
}

/* A literal is checked when its statement is parsed, and so before there is any chunk. */
SCENARIO(outside_cancel_of_the_questions_before_a_merge_fails_one_statement)
{
    test_session s = open_with_one_hitch("pg_cancel_backend(pg_backend_pid()), pg_sleep(30)");

    observe("CREATE DOMAIN fit AS int CHECK (fits(VALUE)); CREATE TABLE u (id int, tags fit[])");
    pqb_batch_clear(s.batch);
    for (int id = 0; id < ROWS; id++)
        pqb_add(s.batch, "INSERT INTO u VALUES ($1, '{1}')", pqb_int(id));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    check_only_failure(&s, 0, 'C');
    CHECK_SEEN("SELECT min(id), count(*) FROM u", test_format("1|%d", ROWS - 1));
    test_close(&s);
}

SCENARIO(outside_cancel_is_not_a_chunks_statement_timeout)
{
    test_session s = open_with_one_hitch("pg_sleep(30)");

    test_query(s.pg, "SET statement_timeout = '1s'");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    CHECK_INT(pqb_counter(s.conn, PQB_COUNT_RESENDS), 1);
    CHECK_SEEN("SELECT id FROM t WHERE n <> 1", "");
    test_close(&s);
}

/* Alone, the stale statement would be sent again, and with it all that failed behind it. */
SCENARIO(outside_cancel_behind_a_stale_statement)
{
    test_session s = open_with_ids(PQB_INDEPENDENT);

    pqb_add(s.batch, "TABLE t");
    pqb_add(s.batch, "TABLE t");
    CHECK_RUN(s.conn, s.batch, PQB_OK);
    observe("ALTER TABLE t ADD more int");
    close_gate();
    pqb_add(s.batch, WAIT_AT_GATE);
    CHECK_OK(pqb_seal(s.conn, s.batch));
    run_until_blocked(&s);
    cancel_from_outside();
    CHECK_INT(pqb_wait(s.conn, s.batch), PQB_E_STATEMENT);
    CHECK_STR(sqlstate_of(s.batch, 2), "57014");
    test_close(&s);
}
