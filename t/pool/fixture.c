#include "fixture.h"
#include "system.h"

#include <string.h>

enum { MOST_CONNECTIONS = 8, FOR_EVER_MS = 600000 };

static int merge_eagerly(void *data, PGconn *pg, pqb_conn *conn, pqb_batch *batch)
{
    (void)pg;
    CHECK_OK(pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2));
    if (data != NULL)
        pqb_add(batch, (const char *)data);
    return 0;
}

static pqb_pool *open_all(int connections, const char *setup_sql, int give_way_ms)
{
    pqb_pool *const pool = pqb_pool_new(test_dsn(NULL), connections);
    char *const sql = setup_sql != NULL ? test_alloc(strlen(setup_sql) + 1) : NULL;
    pqb_conn *borrowed[MOST_CONNECTIONS];

    if (sql != NULL)
        memcpy(sql, setup_sql, strlen(setup_sql) + 1);
    CHECK_OK(pqb_pool_on_setup(pool, merge_eagerly, sql));
    CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_DEADLINE_GRACE_MS, FOR_EVER_MS));
    if (give_way_ms > 0)
        CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_GIVE_WAY_MS, give_way_ms));
    for (int n = 0; n < connections; n++)
        CHECK_OK(pqb_pool_borrow(pool, 0, &borrowed[n], NULL));
    for (int n = 0; n < connections; n++)
        CHECK_OK(pqb_pool_give_back(pool, borrowed[n]));
    return pool;
}

pqb_pool *open_impatient_pool(int connections)
{
    return open_all(connections, NULL, 0);
}

pqb_pool *open_pool(int connections)
{
    return open_all(connections, NULL, FOR_EVER_MS);
}

pqb_pool *open_pool_with(int connections, const char *setup_sql)
{
    return open_all(connections, setup_sql, FOR_EVER_MS);
}

pqb_batch *new_batch(unsigned flags, const char *sql)
{
    pqb_batch *const batch = pqb_batch_new(flags);
    CHECK_OK(pqb_add(batch, sql));
    return batch;
}

void free_batches(pqb_batch **batches, size_t count)
{
    for (size_t n = 0; n < count; n++)
        pqb_batch_free(batches[n]);
}

void turn_pool(pqb_pool *pool)
{
    int sockets[MOST_CONNECTIONS + 1];
    short events[MOST_CONNECTIONS + 1];
    struct pollfd watched[MOST_CONNECTIONS + 1];
    const size_t count = pqb_pool_watch(pool, sockets, events, COUNT_OF(sockets));

    CHECK_RANGE(count, 1, COUNT_OF(sockets));
    for (size_t n = 0; n < count; n++)
        watched[n] = (struct pollfd){sockets[n], events[n], 0};
    poll(watched, count, pqb_pool_timeout_ms(pool));
    CHECK_OK(pqb_pool_process(pool));
}

pqb_batch *next_from_pool(pqb_pool *pool)
{
    for (;; turn_pool(pool)) {
        pqb_batch *const batch = pqb_pool_next_done(pool);
        if (batch != NULL)
            return batch;
    }
}

void run_together(pqb_pool *pool, pqb_batch **batches, size_t count)
{
    for (size_t n = 0; n < count; n++)
        CHECK_OK(pqb_pool_submit(pool, batches[n]));
    for (size_t n = 0; n < count; n++)
        next_from_pool(pool);
}

const char *pool_value(pqb_pool *pool, const char *sql)
{
    pqb_batch *const batch = new_batch(0, sql);
    const char *text = "";

    pqb_pool_run(pool, batch);
    CHECK_STATUS(batch, PQB_OK);
    pqb_get_text(batch, 0, 0, 0, &text, NULL);
    text = test_format("%s", text);
    pqb_batch_free(batch);
    return text;
}

void await_counter(pqb_pool *pool, pqb_pool_counter_id which, int64_t value)
{
    while (pqb_pool_counter(pool, which) != value)
        test_sleep_ms(1);
}

static void *call(void *data)
{
    caller *const who = data;
    who->status = pqb_pool_run(who->pool, who->batch);
    return NULL;
}

caller *start_caller(pqb_pool *pool, pqb_batch *batch)
{
    caller *const who = test_alloc(sizeof *who);

    *who = (caller){.pool = pool, .batch = batch};
    CHECK_INT(pthread_create(&who->thread, NULL, call, who), 0);
    return who;
}

void check_status(const char *file, int line, const pqb_batch *batch, int status)
{
    if (pqb_status(batch) != status)
        test_fail(file, line, "the status is %d, not %d: %s", pqb_status(batch), status,
                  pqb_error_message(batch));
}

pqb_batch *end_caller(const char *file, int line, caller *who, int status)
{
    pthread_join(who->thread, NULL);
    check_status(file, line, who->batch, status);
    check_int(file, line, "pqb_pool_run", who->status, status);
    return who->batch;
}
