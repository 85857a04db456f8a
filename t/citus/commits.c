/*
 * A write to one worker is committed there before the coordinator commits. The workers here wait
 * for a standby that does not exist, so that commit is made, and never answered.
 */
#include "support.h"

#define ADD "UPDATE counter SET n = n + 1 WHERE id = $1"
#define TOTAL "SELECT sum(n) FROM counter"
#define ON_WORKERS(sql) "SELECT bool_and(success) FROM run_command_on_workers($$" sql "$$)"
#define WAITING "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
#define COUNT_ON_WORKERS(what)                                                                     \
    "SELECT sum(result::int) FROM run_command_on_workers($$SELECT count(" what ") " WAITING "$$)"

static void hold_commits(void)
{
    observe("CREATE TABLE counter (id int PRIMARY KEY, n int);"
            "SELECT create_distributed_table('counter', 'id'); INSERT INTO counter VALUES (1, 0)");
    CHECK_SEEN(ON_WORKERS("ALTER SYSTEM SET synchronous_standby_names = 'absent'"), "t");
    CHECK_SEEN(ON_WORKERS("SELECT pg_reload_conf()"), "t");
    AWAIT_SEEN("SELECT min(result) FROM run_command_on_workers('SHOW synchronous_standby_names')",
               "absent");
    /* The checkpointer must have seen it too, and nothing shows that. */
    test_sleep_ms(500);
}

static bool is_held(void)
{
    return *observe(COUNT_ON_WORKERS("*")) != '0';
}

static void end_held_backend(void)
{
    observe(COUNT_ON_WORKERS("pg_terminate_backend(pid, 20000)"));
    observe(ON_WORKERS("ALTER SYSTEM RESET synchronous_standby_names"));
    observe(ON_WORKERS("SELECT pg_reload_conf()"));
}

static test_session start_commit(unsigned flags)
{
    hold_commits();
    test_session s = test_open(flags);
    pqb_add(s.batch, ADD, pqb_int(1));
    CHECK_OK(pqb_seal(s.conn, s.batch));
    while (!is_held())
        turn(s.conn, 10);
    return s;
}

SCENARIO(a_worker_is_lost_during_the_commit)
{
    test_session s = start_commit(0);

    end_held_backend();
    CHECK(pqb_wait(s.conn, s.batch) != PQB_OK);
    CHECK_SEEN(TOTAL, "1");
    CHECK_OUTCOMES(s.batch, "?");
    CHECK(!pqb_nothing_kept(s.batch));
    test_close(&s);
}

SCENARIO(a_pool_does_not_double_the_write)
{
    enum { CALLERS = 4 };
    int unknown = 0;

    hold_commits();
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    for (int n = 0; n < CALLERS; n++) {
        pqb_batch *const batch = pqb_batch_new(PQB_MERGE);
        pqb_add(batch, ADD, pqb_int(1));
        CHECK_OK(pqb_pool_submit(pool, batch));
    }
    while (!is_held())
        CHECK_OK(pqb_pool_process(pool));
    end_held_backend();
    for (int done = 0; done < CALLERS; test_sleep_ms(1)) {
        CHECK_OK(pqb_pool_process(pool));
        for (pqb_batch *batch; (batch = pqb_pool_next_done(pool)) != NULL; done++) {
            unknown += pqb_batch_outcome(batch) == PQB_UNKNOWN;
            pqb_batch_free(batch);
        }
    }
    CHECK_SEEN(TOTAL, "4");
    CHECK_RANGE(unknown, 1, CALLERS);
    pqb_pool_free(pool);
}

/* Citus gives the wait up when its backend is told to end, and rolls its own part back. */
SCENARIO(the_coordinators_backend_is_lost_during_the_commit)
{
    test_session s = start_commit(PQB_SETTLE);

    observe(test_format("SELECT pg_terminate_backend(%d, 20000)", PQbackendPID(s.pg)));
    end_held_backend();
    CHECK(pqb_wait(s.conn, s.batch) != PQB_OK);
    PQreset(s.pg);
    CHECK_OK(pqb_settle(s.conn, s.batch, 20000));
    CHECK_SEEN(TOTAL, "1");
    CHECK_OUTCOMES(s.batch, "?");
    test_close(&s);
}
