/* Trying again after a serialization failure. */
#include "upkeep.h"

#define TRIES_SEEN "SELECT last_value FROM tries WHERE is_called"

/* An insert that fails as in a conflict, this many times. */
static pqb_batch *new_conflict(int failures)
{
    observe("DROP TABLE IF EXISTS t; DROP SEQUENCE IF EXISTS tries;"
            "CREATE TABLE t (id int); CREATE SEQUENCE tries;"
            "CREATE OR REPLACE FUNCTION conflict(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN"
            " IF nextval('tries') <= n THEN RAISE serialization_failure; END IF; RETURN n; END $$");
    pqb_batch *const batch = pqb_batch_new(PQB_SERIALIZABLE);
    add_id(batch, 0);
    CHECK_OK(pqb_add(batch, "INSERT INTO t VALUES (conflict($1))", pqb_int(failures)));
    return batch;
}

SCENARIO(a_conflict_is_tried_again_and_nothing_else)
{
    pqb_pool *const pool = open_pool(1);
    pqb_batch *batch = new_conflict(2);
    int tries = -1;

    CHECK_INT(pqb_pool_run_retrying(pool, batch, 0, 1, &tries), PQB_E_USAGE);
    CHECK_INT(pqb_pool_run_retrying(pool, batch, 1, -1, &tries), PQB_E_USAGE);
    CHECK_INT(pqb_pool_run_retrying(NULL, batch, 1, 1, &tries), PQB_E_MEMORY);
    CHECK_INT(pqb_pool_run_retrying(pool, NULL, 1, 1, &tries), PQB_E_MEMORY);
    CHECK_INT(tries, 0);
    CHECK_OK(pqb_pool_run_retrying(pool, batch, 5, 1, &tries));
    CHECK_INT(tries, 3);
    CHECK_SEEN(IDS, "0,2");
    pqb_batch_free(batch);

    batch = new_conflict(9);
    CHECK_INT(pqb_pool_run_retrying(pool, batch, 3, 1, &tries), PQB_E_STATEMENT);
    CHECK_STR(pqb_error_sqlstate(batch), "40001");
    CHECK_SEEN(TRIES_SEEN, "3");

    CHECK_OK(pqb_batch_set_deadline(batch, 20000));
    CHECK_INT(pqb_pool_run_retrying(pool, batch, 3, 60000, &tries), PQB_E_DEADLINE);
    CHECK_OUTCOMES(batch, "RF");

    FILL(batch, "SELECT 1/0");
    CHECK_INT(pqb_pool_run_retrying(pool, batch, 3, 1, &tries), PQB_E_STATEMENT);
    CHECK_INT(tries, 1);
    pqb_batch_free(batch);
    pqb_pool_free(pool);
}

static void count_event(void *counts, pqb_trace_event event, const pqb_batch *batch, size_t i,
                        int64_t time_ns)
{
    (void)batch, (void)i, (void)time_ns;
    ((int *)counts)[event]++;
}

SCENARIO(a_tracer_sees_each_try)
{
    int counts[PQB_TRACE_FINISHED + 1] = {0};
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), 1);
    pqb_batch *const batch = new_conflict(2);

    CHECK_OK(pqb_pool_on_trace(pool, count_event, counts));
    CHECK_OK(pqb_pool_run_retrying(pool, batch, 5, 1, NULL));
    CHECK_INT(counts[PQB_TRACE_SEALED], 3);
    CHECK_INT(counts[PQB_TRACE_FINISHED], 3);
    pqb_batch_free(batch);
    pqb_pool_free(pool);
}

static void *call_retrying(void *data)
{
    caller *const who = data;
    who->status = pqb_pool_run_retrying(who->pool, who->batch, 3, who->status, NULL);
    return NULL;
}

/* Returns once its first try has failed. */
static caller *start_pausing(pqb_pool *pool, int backoff_ms)
{
    caller *const who = test_alloc(sizeof *who);
    const int64_t failed = COUNTER(pool, FAILED);

    *who = (caller){.pool = pool, .batch = new_conflict(1), .status = backoff_ms};
    CHECK_INT(pthread_create(&who->thread, NULL, call_retrying, who), 0);
    await_counter(pool, PQB_POOL_COUNT_FAILED, failed + 1);
    return who;
}

SCENARIO(a_pause_holds_no_connection_and_can_be_ended)
{
    pqb_pool *const pool = open_pool(1);
    caller *who = start_pausing(pool, 600000);

    CHECK_STR(pool_value(pool, "SELECT 1"), "1");
    CHECK_OK(pqb_pool_cancel(pool, who->batch));
    CHECK_OUTCOMES(END_CALLER(who, PQB_E_CANCELLED), "RF");
    CHECK_INT(pqb_pool_cancel(pool, who->batch), PQB_E_USAGE);
    pqb_batch_free(who->batch);

    who = start_pausing(pool, 600000);
    pqb_pool_free(pool);
    pqb_batch_free(END_CALLER(who, PQB_E_CANCELLED));
    CHECK_SEEN(ROW_COUNT, "0");
}

SCENARIO(draining_waits_for_further_tries)
{
    pqb_pool *const pool = open_pool(1);
    caller *const who = start_pausing(pool, 200);

    CHECK_OK(pqb_pool_drain(pool, 0));
    CHECK_SEEN(IDS, "0,1");
    pqb_batch_free(END_CALLER(who, PQB_OK));
    pqb_pool_free(pool);
}
