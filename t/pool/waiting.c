/* Slow and blocked batches, deadlines, cancels, the queue, and the pool's end. */
#include "fixture.h"

#define LOCKED_UPDATE "UPDATE t SET id = id WHERE id = 0"
#define SLEEPERS "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

/* The view hides the function from the pool, as it would a query that is simply slow. */
static void create_tables(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0);"
            "CREATE VIEW endless AS SELECT pg_sleep(3600)::text");
}

static PGconn *lock_row(void)
{
    PGconn *const holder = test_connect();
    test_query(holder, "BEGIN; " LOCKED_UPDATE);
    return holder;
}

static pqb_batch *with_deadline(pqb_batch *batch, int timeout_ms)
{
    CHECK_OK(pqb_batch_set_deadline(batch, timeout_ms));
    return batch;
}

/* Two batches take the connections, so the stuck one leaves in company, ahead of some others. */
static void check_companions_go_on(unsigned flags, const char *stuck_sql)
{
    pqb_pool *const pool = open_impatient_pool(2);
    pqb_batch *const stuck = new_batch(flags, stuck_sql);
    pqb_batch *others[8];

    for (size_t n = 0; n < COUNT_OF(others); n++) {
        others[n] = new_insert(flags, (int64_t)n + 1);
        if (n == 2)
            CHECK_OK(pqb_pool_submit(pool, stuck));
        CHECK_OK(pqb_pool_submit(pool, others[n]));
    }
    for (size_t n = 0; n < COUNT_OF(others); n++)
        CHECK_STATUS(next_from_pool(pool), PQB_OK);
    CHECK(COUNTER(pool, RESENDS) > 0);

    CHECK_OK(pqb_pool_cancel(pool, stuck));
    CHECK(next_from_pool(pool) == stuck);
    CHECK_STATUS(stuck, PQB_E_CANCELLED);
    CHECK(pqb_nothing_kept(stuck));
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    CHECK_SEEN(ROW_COUNT, "9");
    observe("DELETE FROM t WHERE id > 0");
    pqb_pool_free(pool);
    pqb_batch_free(stuck);
    free_batches(others, COUNT_OF(others));
}

SCENARIO(a_slow_batch_gives_way)
{
    create_tables();
    check_companions_go_on(0, "TABLE endless");
    check_companions_go_on(PQB_MERGE, "TABLE endless");
}

SCENARIO(a_blocked_batch_gives_way)
{
    create_tables();
    PGconn *const holder = lock_row();
    check_companions_go_on(0, LOCKED_UPDATE);
    check_companions_go_on(PQB_MERGE, LOCKED_UPDATE);
    PQfinish(holder);
}

SCENARIO(a_statement_that_was_slow_goes_alone_next_time)
{
    observe("CREATE VIEW slow AS SELECT pg_sleep(0.05)::text");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_batch(0, "TABLE slow"), new_batch(0, "SELECT 1")};

    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 30));
    run_together(pool, batches, 2);
    CHECK_STATUS(batches[0], PQB_OK);
    const int64_t resends = COUNTER(pool, RESENDS);
    CHECK(resends > 0);
    run_together(pool, batches, 2);
    CHECK_INT(COUNTER(pool, RESENDS), resends);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

/* On connections of their own, the borrower's other batch would not wait for the blocked ones. */
SCENARIO(blocked_callers_leave_a_connection_for_the_holder_of_the_lock)
{
    caller *blocked[6];
    pqb_conn *conn = NULL;
    create_tables();
    pqb_pool *const pool = open_impatient_pool(3);
    pqb_batch *const batch = new_batch(0, "BEGIN");

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    pqb_add(batch, LOCKED_UPDATE);
    CHECK_RUN(conn, batch, PQB_OK);
    for (size_t n = 0; n < COUNT_OF(blocked); n++)
        blocked[n] = start_caller(pool, new_batch(n % 2 ? PQB_MERGE : 0, LOCKED_UPDATE));
    while (COUNTER(pool, RESENDS) < 8)
        test_sleep_ms(1);

    CHECK_STR(pool_value(pool, "SELECT 7"), "7");
    pqb_batch *const impatient = new_batch(0, "SELECT FROM t FOR UPDATE NOWAIT");
    CHECK_INT(pqb_pool_run(pool, impatient), PQB_E_STATEMENT);
    FILL(batch, "COMMIT");
    CHECK_RUN(conn, batch, PQB_OK);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    for (size_t n = 0; n < COUNT_OF(blocked); n++)
        pqb_batch_free(END_CALLER(blocked[n], PQB_OK));
    pqb_pool_free(pool);
    pqb_batch_free(batch);
    pqb_batch_free(impatient);
}

/* The convoy holds one caller's row while it waits for the other's. */
SCENARIO(a_patient_convoy_makes_no_outsider_the_victim_of_a_deadlock)
{
    caller *callers[2];
    pqb_conn *conn = NULL;
    create_tables();
    observe("INSERT INTO t VALUES (1)");
    PGconn *const holder = lock_row();
    pqb_pool *const pool =
        pqb_pool_new(test_format("%s options=-cdeadlock_timeout=100ms", test_dsn(NULL)), 1);

    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    for (int n = 0; n < 2; n++) {
        pqb_batch *const batch = pqb_batch_new(PQB_MERGE);
        pqb_add(batch, "UPDATE t SET id = id WHERE id = $1", pqb_int(1 - n));
        callers[n] = start_caller(pool, batch);
        await_counter(pool, PQB_POOL_COUNT_QUEUED, n + 1);
    }
    CHECK_OK(pqb_pool_give_back(pool, conn));
    AWAIT_SEEN("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
               " AND query_start < now() - interval '200 ms'",
               "1");
    test_query(holder, "SET deadlock_timeout = 100; UPDATE t SET id = id WHERE id = 1; COMMIT");
    for (int n = 0; n < 2; n++)
        pqb_batch_free(END_CALLER(callers[n], PQB_OK));
    pqb_pool_free(pool);
    PQfinish(holder);
}

static const char *borrowers_lock_timeout(pqb_pool *pool)
{
    pqb_batch *const batch = new_batch(0, "SHOW lock_timeout");
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_RUN(conn, batch, PQB_OK);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    const char *const timeout = test_format("%s", first_value(batch, 0));
    pqb_batch_free(batch);
    return timeout;
}

SCENARIO(the_last_connections_limit_is_lifted_for_those_who_cannot_give_way)
{
    pqb_conn *conn = NULL;
    observe("CREATE VIEW timeout AS SELECT current_setting('lock_timeout')");
    pqb_pool *const pool = open_impatient_pool(2);

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_STR(pool_value(pool, "TABLE timeout"), "10ms");
    CHECK_STR(pool_value(pool, "SHOW lock_timeout"), "0");
    CHECK_STR(pool_value(pool, "TABLE timeout"), "10ms");
    CHECK_STR(borrowers_lock_timeout(pool), "0");
    CHECK_STR(pool_value(pool, "TABLE timeout"), "10ms");
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_STR(pool_value(pool, "TABLE timeout"), "0");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
}

SCENARIO(a_lines_limits_last_for_the_next_line_but_not_for_lone_batches)
{
    observe("CREATE VIEW limits AS SELECT concat_ws(' ', current_setting('lock_timeout'),"
            " current_setting('statement_timeout'))");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *line[] = {new_batch(0, "TABLE limits"), new_batch(0, "TABLE limits")};

    for (int round = 0; round < 4; round++) {
        CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, round < 2 ? 30000 : 50000));
        run_together(pool, line, 2);
        CHECK_STR(PQgetvalue(pqb_result(line[1], 0), 0, 0), round < 2 ? "3s 30s" : "5s 50s");
    }
    for (int send = 0; send < 5; send++)
        CHECK_STR(pool_value(pool, "TABLE limits"), send < 3 ? "5s 0" : "0 0");
    run_together(pool, line, 2);
    CHECK_STR(borrowers_lock_timeout(pool), "0");
    pqb_pool_free(pool);
    free_batches(line, 2);
}

SCENARIO(a_deadline_covers_the_queue)
{
    pqb_conn *conn = NULL;
    pqb_conn *second = NULL;
    create_tables();
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const batch = with_deadline(new_insert(0, 1), 30);
    const int64_t start = test_now_ms();

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_INT(pqb_pool_run(pool, batch), PQB_E_DEADLINE);
    CHECK(test_now_ms() - start >= 29);
    CHECK_OUTCOMES(batch, "S");
    CHECK_CONTAINS(pqb_error_message(batch), "30 ms passed while it waited for a connection");
    run_together(pool, (pqb_batch *[]){batch}, 1);
    CHECK_STATUS(batch, PQB_E_DEADLINE);
    CHECK_INT(pqb_pool_borrow(pool, 10, &second, NULL), PQB_E_DEADLINE);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_SEEN(ROW_COUNT, "1");
    pqb_pool_free(pool);
    pqb_batch_free(batch);
}

SCENARIO(a_deadline_ends_only_its_own_batch)
{
    create_tables();
    pqb_pool *const pool = open_impatient_pool(1);

    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        pqb_batch *batches[] = {new_insert(flags, flags + 1), new_insert(flags, -1),
                                new_insert(flags, flags + 2)};
        pqb_add(with_deadline(batches[1], 50), flags ? "TABLE endless" : "SELECT * FROM endless");
        run_together(pool, batches, COUNT_OF(batches));
        CHECK_STATUS(batches[1], PQB_E_DEADLINE);
        CHECK(pqb_nothing_kept(batches[1]));
        free_batches(batches, COUNT_OF(batches));
    }
    CHECK_SEEN(IDS, "0,1,2,3,4");

    pqb_batch *const lone = with_deadline(new_batch(0, "SELECT pg_sleep(3600)"), 50);
    CHECK_INT(pqb_pool_run(pool, lone), PQB_E_DEADLINE);
    CHECK_CONTAINS(pqb_error_message(lone), "the deadline of 50 ms passed");
    CHECK_SEEN(SLEEPERS, "0");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    pqb_batch_free(lone);
}

static int shorten_grace(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)batch;
    *(int *)data = PQbackendPID(pg);
    return pqb_set_option(conn, PQB_OPT_CANCEL_GRACE_MS, 20) == PQB_OK ? 0 : -1;
}

/* The one who leaves is also the driver, so another must take over. */
SCENARIO(a_silent_server_fails_only_the_batch_with_a_deadline)
{
    int backend = 0;
    pqb_conn *conn = NULL;
    create_tables();
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_setup(pool, shorten_grace, &backend));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
        PGconn *const frozen = freeze(backend);
        pqb_batch *const patient = new_insert(flags, flags + 2);
        caller *const hurried =
            start_caller(pool, with_deadline(new_insert(flags, flags + 1), 400));
        await_counter(pool, PQB_POOL_COUNT_QUEUED, 1);
        CHECK_OK(pqb_pool_submit(pool, patient));
        CHECK_OK(pqb_pool_give_back(pool, conn));

        pqb_batch *const left = END_CALLER(hurried, PQB_E_DEADLINE);
        CHECK_OUTCOMES(left, "?");
        CHECK_STR(pqb_sql(left, 0), INSERT_ID);
        pqb_batch_free(left);
        thaw(frozen);
        CHECK_STATUS(next_from_pool(pool), PQB_OK);
        CHECK_SEEN(test_format("SELECT count(*) FROM t WHERE id = %u", flags + 2), "1");
        pqb_batch_free(patient);
    }
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
}

SCENARIO(a_cancel_ends_only_its_own_batch)
{
    create_tables();
    pqb_pool *const pool = open_pool(1);
    caller *const running = start_caller(pool, new_batch(0, "TABLE endless"));
    AWAIT_SEEN(SLEEPERS, "1");
    caller *const queued = start_caller(pool, new_insert(0, 1));
    caller *const other = start_caller(pool, new_insert(0, 2));

    await_counter(pool, PQB_POOL_COUNT_QUEUED, 2);
    CHECK_OK(pqb_pool_cancel(pool, queued->batch));
    CHECK_OUTCOMES(END_CALLER(queued, PQB_E_CANCELLED), "S");
    CHECK_INT(pqb_pool_cancel(pool, queued->batch), PQB_E_USAGE);
    CHECK_OK(pqb_pool_cancel(pool, running->batch));
    pqb_batch_free(END_CALLER(running, PQB_E_CANCELLED));
    pqb_batch_free(END_CALLER(other, PQB_OK));
    CHECK_OK(pqb_pool_run(pool, queued->batch));
    CHECK_SEEN(IDS, "0,1,2");
    pqb_batch_free(queued->batch);
    pqb_pool_free(pool);
}

SCENARIO(the_queue_is_fair_and_bounded)
{
    caller *callers[5];
    pqb_conn *conn = NULL;
    observe("CREATE TABLE t (id int, arrival serial)");
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const extra = new_insert(0, 99);

    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_QUEUE_LIMIT, COUNT_OF(callers)));
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    for (size_t n = 0; n < COUNT_OF(callers); n++) {
        callers[n] = start_caller(pool, new_insert(PQB_SETTLE, (int64_t)n));
        await_counter(pool, PQB_POOL_COUNT_QUEUED, (int64_t)n + 1);
    }
    CHECK_INT(pqb_pool_run(pool, extra), PQB_E_LIMIT);
    CHECK_INT(pqb_pool_submit(pool, extra), PQB_E_LIMIT);
    CHECK_STR(pqb_error_message(extra), "the pool's queue is full");
    CHECK_OUTCOMES(extra, "S");

    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_OK(pqb_pool_run(pool, extra));
    for (size_t n = 0; n < COUNT_OF(callers); n++)
        pqb_batch_free(END_CALLER(callers[n], PQB_OK));
    CHECK_SEEN("SELECT id FROM t ORDER BY arrival", "0,1,2,3,4,99");
    pqb_pool_free(pool);
    pqb_batch_free(extra);
}

SCENARIO(freeing_the_pool_ends_all_who_wait)
{
    pqb_conn *conn = NULL;
    create_tables();
    pqb_pool *const pool = open_pool(3);
    pqb_batch *submitted[] = {new_batch(0, "TABLE endless"), new_insert(0, 1)};

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    caller *const running = start_caller(pool, new_batch(0, "SELECT pg_sleep(3600)"));
    AWAIT_SEEN(SLEEPERS, "1");
    CHECK_OK(pqb_pool_submit(pool, submitted[0]));
    CHECK_OK(pqb_pool_process(pool));
    AWAIT_SEEN(SLEEPERS, "2");
    CHECK_OK(pqb_pool_submit(pool, submitted[1]));
    caller *const queued = start_caller(pool, new_insert(0, 2));
    await_counter(pool, PQB_POOL_COUNT_QUEUED, 2);

    pqb_pool_free(pool);
    pqb_batch_free(END_CALLER(running, PQB_E_CANCELLED));
    CHECK_CONTAINS(pqb_error_message(END_CALLER(queued, PQB_E_CANCELLED)), "pool was freed");
    CHECK_STATUS(submitted[0], PQB_E_CANCELLED);
    CHECK_OUTCOMES(submitted[1], "S");
    CHECK_SEEN(SLEEPERS, "0");

    CHECK_RUN(conn, queued->batch, PQB_OK);
    CHECK_INT(pqb_pool_run(pool, submitted[1]), PQB_E_CANCELLED);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_SEEN(IDS, "0,2");
    AWAIT_SEEN("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'", "1");
    pqb_batch_free(queued->batch);
    free_batches(submitted, COUNT_OF(submitted));
}

/* A later server may raise its timeouts from a function of another name, as dblink does here. */
SCENARIO(an_error_from_an_unknown_function_may_be_the_pools_timeout)
{
    observe("CREATE EXTENSION dblink");
    observe(test_format("CREATE VIEW remote AS SELECT dblink_exec($a$%s$a$,"
                        " 'DO $$ BEGIN RAISE lock_not_available; END $$')",
                        test_dsn("unix")));
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *batches[] = {new_batch(0, "SELECT 1"), new_batch(0, "TABLE remote")};

    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    run_together(pool, batches, 2);
    CHECK_STR(pqb_error_sqlstate(batches[1]), "55P03");
    CHECK_RANGE(COUNTER(pool, RESENDS), 1, 3);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}
