/*
 * Many threads and a loop, with failures, deadlines, cancels and loans. Afterwards each caller's
 * outcome must agree with the table. A key is written twice if its batch was ever run twice.
 * Each odd key is also added to a hot account, and each third is written under a tenant.
 */
#include "../faults/control.h"
#include "dice.h"
#include "fixture.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 12, IN_THE_LOOP = 8, CALLERS = THREADS + IN_THE_LOOP, MOST_KEYS = 1 << 22 };

typedef struct {
    pthread_t thread;
    dice dice;
    pqb_batch *batch;
    int64_t key;
    size_t insert; /* the statement that writes the key */
    int expected;  /* if nothing comes between */
    bool has_deadline;
} worker;

static pqb_pool *pool;
static worker workers[CALLERS];
static unsigned char *outcomes; /* by key */
static atomic_int_fast64_t next_key;
static atomic_int summed;
static atomic_bool stopping;
static bool may_lose;
static bool may_cancel = true;

/* The first worker is the only one that is ever cancelled. */
static void fill_batch(worker *w)
{
    const int trouble = roll(&w->dice, 100);

    w->key = next_key++;
    w->expected = trouble < 2 ? PQB_E_STATEMENT : PQB_OK;
    w->has_deadline = chance(&w->dice, 10) && may_cancel;
    pqb_batch_clear(w->batch);
    pqb_batch_set_deadline(w->batch, w->has_deadline ? 1 + roll(&w->dice, 20) : 0);
    w->insert = w->key % 3 == 0;
    if (w->insert > 0)
        pqb_add(w->batch, "SELECT set_config('app.tenant', $1, true)",
                pqb_text(w->key % 4 < 2 ? "a" : "b"));
    pqb_add(w->batch, "INSERT INTO t VALUES ($1) RETURNING id", pqb_int(w->key));
    if (w->key % 2 == 1)
        pqb_add(w->batch, "UPDATE account SET n = n + $1 WHERE id = $2", pqb_int(w->key),
                pqb_int(1));
    if (trouble < 2)
        pqb_add(w->batch, "INSERT INTO t VALUES ($1)", pqb_int(-1 - w->key));
    else if (trouble < 6)
        pqb_add(w->batch, "UPDATE hot SET n = n + 1");
    else if (trouble < 7)
        pqb_add(w->batch, "SELECT pg_sleep(0.005)");
}

static void check_batch(const worker *w)
{
    const int status = pqb_status(w->batch);
    int64_t key = -1;

    if (!(status == PQB_E_DEADLINE && w->has_deadline) &&
        !(status == PQB_E_CANCELLED && w == workers) && !(status == PQB_E_CONNECTION && may_lose))
        CHECK_STATUS(w->batch, w->expected);
    if (status == PQB_E_STATEMENT)
        CHECK_CONTAINS(pqb_error_message(w->batch), test_format("(%d,", (int)(-1 - w->key)));
    if (status == PQB_OK || pqb_row_count(w->batch, w->insert) > 0) {
        CHECK_OK(pqb_get_int(w->batch, w->insert, 0, 0, &key));
        CHECK_INT(key, w->key);
        CHECK_INT(PQntuples(pqb_result(w->batch, w->insert)), 1);
    }
    CHECK((status == PQB_OK) == (pqb_outcome_of(w->batch, 0) == PQB_COMMITTED));
    outcomes[w->key] = (unsigned char)pqb_outcome_of(w->batch, 0);
    summed += status == PQB_OK && w->key % 2 == 1 && pqb_merged(w->batch, w->insert + 1, NULL);
}

static bool goes_on(void)
{
    return !stopping && next_key < MOST_KEYS - CALLERS;
}

static void *work(void *data)
{
    worker *const w = data;
    pqb_conn *conn = NULL;

    while (goes_on()) {
        fill_batch(w);
        if (chance(&w->dice, 1)) {
            CHECK_OK(pqb_pool_borrow(pool, 0, &conn, NULL));
            pqb_run(conn, w->batch);
            CHECK_OK(pqb_pool_give_back(pool, conn));
        } else {
            pqb_pool_run(pool, w->batch);
        }
        check_batch(w);
    }
    return NULL;
}

static void *run_loop(void *unused)
{
    (void)unused;
    for (worker *w = workers + THREADS; w < workers + CALLERS; w++) {
        fill_batch(w);
        CHECK_OK(pqb_pool_submit(pool, w->batch));
    }
    for (int left = IN_THE_LOOP; left > 0; left--) {
        worker *const w = pqb_batch_data(next_from_pool(pool));
        check_batch(w);
        if (!goes_on())
            continue;
        fill_batch(w);
        CHECK_OK(pqb_pool_submit(pool, w->batch));
        left++;
    }
    return NULL;
}

static void ignore_notice(void *data, const PGresult *notice)
{
    (void)data, (void)notice;
}

static int set_up(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)data, (void)batch;
    PQsetNoticeReceiver(pg, ignore_notice, NULL);
    return pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 3) == PQB_OK ? 0 : -1;
}

static void start_load(void)
{
    test_watchdog(test_full() ? 1200 : 60);
    observe(
        "CREATE TABLE t (id int CHECK (id >= 0), tenant text DEFAULT current_setting('app.tenant', "
        "true));"
        "CREATE TABLE account (id int PRIMARY KEY, n bigint); INSERT INTO account VALUES (1, 0);"
        "CREATE TABLE hot AS SELECT 0 n");
    outcomes = test_alloc(MOST_KEYS);
    pool = pqb_pool_new(test_dsn(NULL), 3);
    CHECK_OK(pqb_pool_on_setup(pool, set_up, NULL));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_DEADLINE_GRACE_MS, 600000));
    for (size_t n = 0; n < CALLERS; n++) {
        workers[n] =
            (worker){.dice = {n}, .batch = pqb_batch_new(n % 4 == 3 ? 0 : PQB_MERGE | PQB_REGROUP)};
        pqb_batch_set_data(workers[n].batch, &workers[n]);
    }
    for (size_t n = 0; n <= THREADS; n++)
        CHECK_INT(
            pthread_create(&workers[n].thread, NULL, n < THREADS ? work : run_loop, &workers[n]),
            0);
}

static void let_run(int64_t batches)
{
    for (const int64_t end = next_key + batches; next_key < end && goes_on(); test_sleep_ms(1))
        if (may_cancel)
            pqb_pool_cancel(pool, workers[0].batch);
}

static void check_table(void)
{
    PGresult *const rows = PQexec(test_observer(), "TABLE t");
    unsigned char *const copies = test_alloc((size_t)next_key);
    int64_t unknown = 0;

    CHECK_INT(PQresultStatus(rows), PGRES_TUPLES_OK);
    for (int row = 0; row < PQntuples(rows); row++)
        copies[strtol(PQgetvalue(rows, row, 0), NULL, 10)]++;
    for (int64_t key = 0; key < next_key; key++) {
        test_context("key %d is %s", (int)key, pqb_outcome_name((pqb_outcome)outcomes[key]));
        CHECK(outcomes[key] != PQB_PENDING && outcomes[key] != PQB_UNCOMMITTED);
        CHECK_RANGE(copies[key], outcomes[key] == PQB_COMMITTED,
                    outcomes[key] == PQB_COMMITTED || outcomes[key] == PQB_UNKNOWN);
        unknown += outcomes[key] == PQB_UNKNOWN;
    }
    CHECK(may_lose || unknown == 0);
    CHECK_SEEN("SELECT n FROM account", observe("SELECT sum(id) FROM t WHERE id % 2 = 1"));
    CHECK_SEEN("SELECT count(*) FROM t WHERE coalesce(tenant, '') <>"
               " CASE WHEN id % 3 > 0 THEN '' WHEN id % 4 < 2 THEN 'a' ELSE 'b' END",
               "0");
    printf("%d batches: %d kept, %d unknown, %d summed\n", (int)next_key, PQntuples(rows),
           (int)unknown, (int)summed);
    PQclear(rows);
}

static void end_load(void)
{
    stopping = true;
    for (size_t n = 0; n <= THREADS; n++)
        pthread_join(workers[n].thread, NULL);
    CHECK(COUNTER(pool, SHARED) > 0 && COUNTER(pool, RESENDS) > 0);
    CHECK(may_lose == (COUNTER(pool, RECONNECTS) > 0));
    CHECK_INT(COUNTER(pool, QUEUED), 0);
    pqb_pool_free(pool);
    for (size_t n = 0; n < CALLERS; n++)
        pqb_batch_free(workers[n].batch);
    check_table();
}

SCENARIO(steady)
{
    start_load();
    let_run(test_full() ? 300000 : 3000);
    end_load();
}

SCENARIO(connections_are_cut)
{
    may_lose = true;
    may_cancel = !getenv("PQB_TEST_FRAGILE_CANCELS");
    start_load();
    for (int cuts = test_full() ? 500 : 12; cuts > 0; cuts--) {
        let_run(150);
        observe("SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
                " ORDER BY random() LIMIT 1");
    }
    let_run(500);
    end_load();
}

SCENARIO(server_restarts)
{
    may_lose = true;
    start_load();
    for (int restarts = test_full() ? 20 : 2; restarts > 0; restarts--) {
        let_run(500);
        server_stop(MAIN_SERVER, restarts % 2 ? "fast" : "immediate");
        server_start(MAIN_SERVER);
    }
    let_run(500);
    reconnect(test_observer());
    end_load();
    CHECK(summed > 0);
}

static int deny_pooler(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)batch;
    *(bool *)data = strcmp(PQport(pg), PQport(test_observer())) != 0;
    CHECK_OK(pqb_set_option(conn, PQB_OPT_POOLER, PQB_POOLER_NO));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_CACHE_SIZE, 0));
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2));
    return 0;
}

/* The limits of a shared send are the session's, and could reach the pooler's other clients. */
SCENARIO(no_limit_passes_a_pooler_whatever_the_option_says)
{
    bool has_pooler = false;
    pqb_batch *batches[] = {new_batch(0, "SELECT 1"), new_batch(0, "SELECT 1")};

    pool = pqb_pool_new(test_dsn(NULL), 1);
    CHECK_OK(pqb_pool_on_setup(pool, deny_pooler, &has_pooler));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, 600000));
    run_together(pool, batches, 2);
    CHECK_STR(first_value(batches[1], 0), "1");
    CHECK_INT(COUNTER(pool, SENDS), has_pooler ? 2 : 1);
    pqb_pool_free(pool);
    free_batches(batches, 2);
}
