/* Slow and blocked batches, deadlines, cancels, the queue, and the pool's end. */
#include "fixture.h"

#include <stdlib.h>
#include <string.h>

/* PQB_MERGE takes out no literal in parentheses, so this is one form with and without it. */
#define LOCKED_UPDATE "UPDATE t SET id = id WHERE id = (0)"
#define SLEEPERS "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

/* The pool takes the function at its word, so these stand for queries that are simply slow. */
static void create_tables(void)
{
    observe("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (0);"
            "CREATE FUNCTION nap(ms int) RETURNS int IMMUTABLE LANGUAGE sql"
            " AS 'SELECT ms FROM pg_sleep(ms / 1000.0)';"
            "CREATE TABLE zero AS SELECT 0 n;"
            "CREATE VIEW endless AS SELECT nap(n + 3600000) FROM zero");
}

static pqb_batch *new_nap(unsigned flags, int ms)
{
    pqb_batch *const batch = pqb_batch_new(flags);
    CHECK_OK(pqb_add(batch, "SELECT nap(n + $1::int) FROM zero LIMIT 1", pqb_int(ms)));
    return batch;
}

/* Has the pool ask about the statements of these tests, so that they leave as they are queued. */
static void learn(pqb_pool *pool)
{
    pqb_batch *batches[] = {new_nap(0, 0), new_insert(0, 0), new_batch(0, LOCKED_UPDATE),
                            new_batch(0, "TABLE endless")};

    /* Its first statement fails, so the second does not run. */
    pqb_batch_clear(batches[3]);
    add_id(batches[3], 0);
    pqb_add(batches[3], "TABLE endless");
    for (size_t n = 0; n < COUNT_OF(batches); n++)
        pqb_pool_run(pool, batches[n]);
    CHECK_INT(COUNTER(pool, ALONE), 0);
    free_batches(batches, COUNT_OF(batches));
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

    learn(pool);
    PGconn *const holder = lock_row();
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
    PQfinish(holder);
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
    check_companions_go_on(0, LOCKED_UPDATE);
    check_companions_go_on(PQB_MERGE, LOCKED_UPDATE);
}

SCENARIO(a_statement_goes_alone_only_if_it_is_slow_again_and_again)
{
    create_tables();
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {new_nap(PQB_MERGE, 60), new_nap(PQB_MERGE, 0)};
    const char *why = NULL;

    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 50));
    for (int round = 0; round < 3; round++) {
        run_together(pool, batches, 2);
        CHECK_STATUS(batches[0], PQB_OK);
        CHECK(!pqb_merged(batches[0], 0, &why));
        CHECK_CONTAINS(why, round < 2 ? "went again alone" : "keeps it apart");
    }
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

#define WAITERS "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
#define LONG_WAITERS WAITERS " AND query_start < now() - interval '150 ms'"

/* Each row is let go only after the update has waited for it beyond every limit of the pool's. */
SCENARIO(a_batch_gives_way_at_most_once)
{
    PGconn *holders[3];
    pqb_conn *conn = NULL;
    create_tables();
    observe("INSERT INTO t VALUES (1), (2)");
    pqb_pool *const pool = open_impatient_pool(2);
    pqb_batch *company[] = {new_nap(0, 0), new_nap(0, 0)};

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    pool_value(pool, "UPDATE t SET id = id");
    run_together(pool, company, 2);
    const int64_t resends = COUNTER(pool, RESENDS);
    for (size_t n = 0; n < COUNT_OF(holders); n++) {
        holders[n] = test_connect();
        test_query(holders[n], test_format("BEGIN; SELECT FROM t WHERE id = %zu FOR UPDATE", n));
    }
    caller *const who = start_caller(pool, new_batch(0, "UPDATE t SET id = id"));
    for (size_t n = 0; n < COUNT_OF(holders); n++) {
        AWAIT_SEEN(LONG_WAITERS, "1");
        test_sleep_ms(30);
        PQfinish(holders[n]);
    }
    pqb_batch_free(END_CALLER(who, PQB_OK));
    CHECK_RANGE(COUNTER(pool, RESENDS) - resends, 0, 1);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    pqb_pool_free(pool);
    free_batches(company, 2);
}

SCENARIO(one_wait_for_a_lock_is_forgotten)
{
    enum { CALLERS = 64 };
    pqb_batch *batches[CALLERS];
    create_tables();
    pqb_pool *const pool = open_impatient_pool(2);
    PGconn *const holder = test_connect();

    learn(pool);
    test_query(holder, "BEGIN; LOCK t IN SHARE MODE");
    for (int n = 0; n < CALLERS; n++)
        CHECK_OK(pqb_pool_submit(pool, batches[n] = new_insert(PQB_MERGE, n + 1)));
    while (COUNTER(pool, RESENDS) < CALLERS + 2)
        turn_pool(pool);
    PQfinish(holder);
    for (int n = 0; n < CALLERS; n++)
        CHECK_STATUS(next_from_pool(pool), PQB_OK);

    const int64_t shared = COUNTER(pool, SHARED);
    observe("DELETE FROM t");
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    run_together(pool, batches, CALLERS);
    CHECK_RANGE(COUNTER(pool, SHARED) - shared, CALLERS - 1, CALLERS);
    pqb_pool_free(pool);
    free_batches(batches, CALLERS);
}

/* The shared transaction holds one caller's row while it waits for the other's. */
SCENARIO(a_patient_pool_makes_no_outsider_the_victim_of_a_deadlock)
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

/* The function is taken at its word, and so shows what a harmless batch runs under. */
#define CREATE_LIMITS                                                                              \
    "CREATE FUNCTION limits(int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN"       \
    " current_setting('lock_timeout') || ' ' || current_setting('statement_timeout'); END $$;"     \
    "CREATE VIEW limits AS SELECT limits(n) FROM zero"

static const char *borrowers_limits(pqb_pool *pool)
{
    pqb_batch *const batch = new_batch(0, "TABLE limits");
    pqb_conn *conn = NULL;

    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_RUN(conn, batch, PQB_OK);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    const char *const limits = test_format("%s", first_value(batch, 0));
    pqb_batch_free(batch);
    return limits;
}

SCENARIO(only_harmless_batches_run_under_the_pools_limits)
{
    create_tables();
    observe(CREATE_LIMITS);
    pqb_pool *const pool = open_pool_with(1, "SET statement_timeout = '40s'");
    pqb_batch *company[] = {new_batch(0, "TABLE limits"), new_batch(0, "TABLE limits")};

    CHECK_STR(pool_value(pool, "TABLE limits"), "0 40s");
    for (int round = 0; round < 4; round++) {
        CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, round < 2 ? 3000 : 50000));
        run_together(pool, company, 2);
        CHECK_STR(first_value(company[1], 0), round < 2 ? "300ms 3s" : "500ms 40s");
        CHECK_STR(round % 2 ? borrowers_limits(pool)
                            : pool_value(pool, "SELECT limits, pg_sleep(0) FROM limits"),
                  "0 40s");
    }
    pqb_pool_free(pool);
    free_batches(company, 2);
}

/* The bound is shown by the limits themselves, whose sum must fit the deadline. */
SCENARIO(companions_cannot_take_longer_than_a_deadline)
{
    enum { READS = 80, DEADLINE_MS = 300 };
    pqb_batch *batches[1 + READS];
    create_tables();
    observe(CREATE_LIMITS);
    pqb_pool *const pool = open_impatient_pool(1);

    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        int limit_ms = 0;
        pool_value(pool, "TABLE limits");
        for (size_t n = 0; n <= READS; n++)
            CHECK_OK(
                pqb_pool_submit(pool, batches[n] = with_deadline(new_batch(flags, "TABLE limits"),
                                                                 n == 0 ? DEADLINE_MS : 0)));
        const int64_t before = COUNTER(pool, BATCHES);
        CHECK_OK(pqb_pool_process(pool));
        const int64_t companions = COUNTER(pool, BATCHES) - before;
        for (size_t n = 0; n <= READS; n++)
            next_from_pool(pool);
        CHECK_RANGE(companions, 0, (DEADLINE_MS + 100) / 10);
        /* On a busy machine it may have given way, and then had no limit. */
        if (pqb_status(batches[0]) == PQB_OK)
            limit_ms = (int)strtol(strchr(first_value(batches[0], 0), ' '), NULL, 10);
        CHECK_RANGE(limit_ms * companions, 0, DEADLINE_MS + 100);
        free_batches(batches, COUNT_OF(batches));
    }
    pqb_pool_free(pool);
}

/* Were it sent behind the others, it would still be waiting for them when they are cancelled. */
SCENARIO(a_deadline_beside_slow_reads_has_a_known_outcome)
{
    pqb_batch *reads[80];
    create_tables();
    pqb_pool *const pool = open_impatient_pool(1);
    pqb_batch *const insert = with_deadline(new_insert(PQB_MERGE, 1), 300);
    size_t left = COUNT_OF(reads);

    learn(pool);
    for (size_t n = 0; n < COUNT_OF(reads); n++) {
        if (n == 10)
            CHECK_OK(pqb_pool_submit(pool, insert));
        CHECK_OK(pqb_pool_submit(pool, reads[n] = new_nap(PQB_MERGE, 70)));
    }
    while (next_from_pool(pool) != insert)
        left--;
    CHECK_RANGE(left, COUNT_OF(reads) - 10, COUNT_OF(reads));
    CHECK(pqb_status(insert) == PQB_OK || pqb_nothing_kept(insert));
    pqb_pool_free(pool);
    pqb_batch_free(insert);
    free_batches(reads, COUNT_OF(reads));
}

/* The times are ten times the usual ones, to leave room for a busy machine. */
SCENARIO(a_batch_that_gives_way_still_meets_its_deadline)
{
    create_tables();
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batches[] = {with_deadline(new_nap(0, 1100), 2000), new_nap(0, 0)};

    learn(pool);
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 1000));
    run_together(pool, batches, 2);
    CHECK_STATUS(batches[0], PQB_OK);
    CHECK_INT(COUNTER(pool, RESENDS), 1);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}

SCENARIO(a_thread_does_not_wait_for_a_loop_that_is_busy)
{
    pqb_conn *conn = NULL;
    create_tables();
    pqb_pool *const pool = open_pool(1);
    pqb_batch *const submitted = new_insert(PQB_MERGE, 1);

    learn(pool);
    CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
    CHECK_OK(pqb_pool_submit(pool, submitted));
    caller *const who = start_caller(pool, with_deadline(new_insert(PQB_MERGE, 2), 600000));
    await_counter(pool, PQB_POOL_COUNT_QUEUED, 2);
    CHECK_OK(pqb_pool_give_back(pool, conn));
    CHECK_OK(pqb_pool_process(pool));
    pqb_batch_free(END_CALLER(who, PQB_OK));
    CHECK_INT(COUNTER(pool, SHARED), 2);
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    pqb_pool_free(pool);
    pqb_batch_free(submitted);
}

SCENARIO(ending_one_batchs_backend_fails_no_companion)
{
    pqb_batch *batches[10];
    create_tables();

    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        pqb_pool *const pool = open_pool(1);
        learn(pool);
        for (size_t n = 0; n < COUNT_OF(batches); n++) {
            batches[n] =
                n == 4 ? new_batch(flags, "TABLE endless") : new_insert(flags, (int64_t)n + 1);
            CHECK_OK(pqb_pool_submit(pool, batches[n]));
        }
        while (strcmp(observe(SLEEPERS), "1") != 0)
            CHECK_OK(pqb_pool_process(pool));
        observe(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
        for (size_t n = 0; n < COUNT_OF(batches); n++)
            next_from_pool(pool);
        for (size_t n = 0; n < COUNT_OF(batches); n++)
            CHECK_STATUS(batches[n], n == 4 ? PQB_E_CONNECTION : PQB_OK);
        CHECK_SEEN(IDS, "0,1,2,3,4,6,7,8,9,10");
        observe("DELETE FROM t WHERE id > 0");
        pqb_pool_free(pool);
        free_batches(batches, COUNT_OF(batches));
    }
}

SCENARIO(a_shared_transaction_stays_within_transaction_timeout)
{
    pqb_batch *batches[200];

    if (PQserverVersion(test_observer()) < 170000)
        test_skip("transaction_timeout came with PostgreSQL 17");
    create_tables();
    pqb_pool *const pool = open_pool_with(1, "SET transaction_timeout = 500");
    for (size_t n = 0; n < COUNT_OF(batches); n++) {
        batches[n] = new_nap(PQB_MERGE, 5);
        add_id(batches[n], (int64_t)n + 1);
    }
    run_together(pool, batches, COUNT_OF(batches));
    CHECK_SEEN(ROW_COUNT, "201");
    CHECK_INT(COUNTER(pool, RECONNECTS), 0);
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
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

static int note_backend(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)batch;
    *(int *)data = PQbackendPID(pg);
    CHECK_OK(pqb_set_option(conn, PQB_OPT_CANCEL_GRACE_MS, 600000));
    return pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2) == PQB_OK ? 0 : -1;
}

/* The one who leaves is also the driver, so another must take over. */
SCENARIO(a_silent_server_fails_only_the_batch_with_a_deadline)
{
    int backend = 0;
    create_tables();
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);

    CHECK_OK(pqb_pool_on_setup(pool, note_backend, &backend));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    learn(pool);
    for (unsigned flags = 0; flags <= PQB_MERGE; flags += PQB_MERGE) {
        pqb_batch *const patient = new_insert(flags, flags + 2);
        pool_value(pool, LOCKED_UPDATE);
        PGconn *const frozen = freeze(backend);
        CHECK_OK(pqb_pool_submit(pool, patient));
        caller *const hurried =
            start_caller(pool, with_deadline(new_insert(flags, flags + 1), 400));
        await_counter(pool, PQB_POOL_COUNT_QUEUED, 1);
        CHECK_OK(pqb_pool_process(pool));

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

    pool_value(pool, LOCKED_UPDATE);
    PGconn *const frozen = freeze(backend);
    pqb_batch *const lone = with_deadline(new_insert(0, 9), 400);
    CHECK_INT(pqb_pool_run(pool, lone), PQB_E_DEADLINE);
    CHECK_OUTCOMES(lone, "?");
    thaw(frozen);
    pqb_pool_free(pool);
    pqb_batch_free(lone);
}

SCENARIO(a_batch_that_is_left_in_a_trial_has_kept_nothing)
{
    enum { REFUSALS = 4 };
    int backend = 0;
    create_tables();
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *batches[] = {new_insert(PQB_MERGE, 1), new_insert(PQB_MERGE, 2),
                            new_insert(PQB_MERGE, 3)};

    CHECK_OK(pqb_pool_on_setup(pool, note_backend, &backend));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    CHECK_STR(pool_value(pool, "SELECT 1"), "1");
    pqb_expect(batches[2], 0, 0);
    for (int n = 0; n < REFUSALS; n++)
        CHECK_INT(pqb_pool_run(pool, batches[2]), PQB_E_STATEMENT);

    PGconn *const frozen = freeze(backend);
    with_deadline(batches[1], 400);
    for (size_t n = 0; n < 2; n++) {
        pqb_add(batches[n], "SELECT 1");
        CHECK_OK(pqb_pool_submit(pool, batches[n]));
    }
    CHECK_STATUS(next_from_pool(pool), PQB_E_DEADLINE);
    CHECK(pqb_nothing_kept(batches[1]));
    thaw(frozen);
    CHECK_STATUS(next_from_pool(pool), PQB_OK);
    CHECK_SEEN("SELECT id FROM t WHERE id > 0", "1");
    pqb_pool_free(pool);
    free_batches(batches, COUNT_OF(batches));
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
    while (strcmp(observe(SLEEPERS), "2") != 0)
        CHECK_OK(pqb_pool_process(pool));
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
