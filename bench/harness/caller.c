#include "caller.h"

#include "db.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CONNECTIONS = 64, TEXT_SIZE = 24, NO_STEP = -1 };

typedef struct {
    PGconn *pg;
    pqb_conn *conn;
} connection;

struct caller_pool {
    const statement *statements;
    pqb_pool *ours;
    /* The plain pool. The connection that was used last goes first, since it is warm. */
    pthread_mutex_t mutex;
    pthread_cond_t freed;
    connection idle[MOST_CONNECTIONS];
    int idle_count;
};

/* ---- Pools ---- */

#define NAME_OF(number) ((const char[]){(char)('a' + (number)), '\0'})

static connection open_plain(const statement *statements, const char *host)
{
    PGconn *const pg = db_connect(host);

    db_execute(pg, "SET search_path = bench_crowd");
    if (statements == NULL)
        return (connection){pg, pqb_attach(pg)};
    for (int n = 0; statements[n].sql != NULL; n++) {
        const char *const sql =
            statements[n].plain_sql ? statements[n].plain_sql : statements[n].sql;
        PGresult *const result = PQprepare(pg, NAME_OF(n), sql, 0, NULL);
        if (PQresultStatus(result) != PGRES_COMMAND_OK)
            fail("%s: %s", sql, PQerrorMessage(pg));
        PQclear(result);
    }
    if (!PQenterPipelineMode(pg))
        fail("%s", PQerrorMessage(pg));
    return (connection){pg, NULL};
}

caller_pool *caller_pool_open(const statement *statements, const char *host, int connections,
                              bool is_plain)
{
    caller_pool *const pool = allocate(sizeof *pool);
    char conninfo[128];

    *pool = (caller_pool){.statements = statements,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .freed = PTHREAD_COND_INITIALIZER};
    snprintf(conninfo, sizeof conninfo, "options=-csearch_path=bench_crowd %s%s",
             host ? "host=" : "", host ? host : "");
    if (!is_plain)
        pool->ours = pqb_pool_new(conninfo, connections);
    while (is_plain && pool->idle_count < connections)
        pool->idle[pool->idle_count++] = open_plain(statements, host);
    return pool;
}

void caller_pool_close(caller_pool *pool)
{
    pqb_pool_free(pool->ours);
    for (int n = 0; n < pool->idle_count; n++) {
        pqb_detach(pool->idle[n].conn);
        PQfinish(pool->idle[n].pg);
    }
    free(pool);
}

pqb_pool *caller_pool_ours(const caller_pool *pool)
{
    return pool->ours;
}

static connection acquire(caller_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    while (pool->idle_count == 0)
        pthread_cond_wait(&pool->freed, &pool->mutex);
    const connection taken = pool->idle[--pool->idle_count];
    pthread_mutex_unlock(&pool->mutex);
    return taken;
}

static void release(caller_pool *pool, connection taken)
{
    pthread_mutex_lock(&pool->mutex);
    pool->idle[pool->idle_count++] = taken;
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_signal(&pool->freed);
}

/* ---- One transaction. Each way returns the step that failed ---- */

static const statement *statement_of(const caller *self, int step)
{
    return &self->pool->statements[self->steps[step].statement];
}

/* One write, one Sync, and no BEGIN or COMMIT. The connection is held for nothing else. */
static int run_plain(caller *self)
{
    char texts[MOST_STEPS][MOST_VALUES][TEXT_SIZE];
    const char *values[MOST_STEPS][MOST_VALUES];
    PGresult *results[MOST_STEPS];
    const int count = self->count;
    int failed = NO_STEP;
    bool is_well = true;

    for (int step = 0; step < count; step++)
        for (int n = 0; n < statement_of(self, step)->values; n++) {
            snprintf(texts[step][n], TEXT_SIZE, "%" PRId64, self->steps[step].values[n]);
            values[step][n] = texts[step][n];
        }

    const connection taken = acquire(self->pool);
    for (int step = 0; step < count; step++)
        is_well &=
            PQsendQueryPrepared(taken.pg, NAME_OF(self->steps[step].statement),
                                statement_of(self, step)->values, values[step], NULL, NULL, 0) == 1;
    is_well &= PQpipelineSync(taken.pg) == 1;
    for (int step = 0; step < count; step++) {
        results[step] = PQgetResult(taken.pg);
        is_well &= PQgetResult(taken.pg) == NULL;
    }
    PGresult *const sync = PQgetResult(taken.pg);
    if (!is_well || PQresultStatus(sync) != PGRES_PIPELINE_SYNC)
        fail("%s", PQerrorMessage(taken.pg));
    release(self->pool, taken);

    PQclear(sync);
    for (int step = 0; step < count; step++) {
        if (PQresultStatus(results[step]) == PGRES_FATAL_ERROR)
            failed = step;
        self->steps[step].rows = strtoll(PQcmdTuples(results[step]), NULL, 10);
        if (PQntuples(results[step]) > 0)
            self->steps[step].answer = strtoll(PQgetvalue(results[step], 0, 0), NULL, 10);
        PQclear(results[step]);
    }
    return failed;
}

static int run_ours(caller *self)
{
    pqb_batch_clear(self->batch);
    for (int step = 0; step < self->count; step++) {
        const statement *const what = statement_of(self, step);
        pqb_value values[MOST_VALUES + 1];
        size_t count = 0;

        for (; count < (size_t)what->values; count++)
            values[count] = pqb_int(self->steps[step].values[count]);
        if (what->relies == REFERS)
            values[count++] = pqb_ref(0, 0);
        pqb_add_values(self->batch, what->sql, count, values);
        if (what->relies == EXPECTS)
            pqb_expect(self->batch, what->rows, what->rows);
    }

    const int code = pqb_pool_run(self->pool->ours, self->batch);
    if (code == PQB_E_STATEMENT)
        return (int)pqb_error_index(self->batch);
    if (code != PQB_OK)
        fail("%s", pqb_error_message(self->batch));
    for (int step = 0; step < self->count; step++) {
        self->steps[step].rows = pqb_affected(self->batch, (size_t)step);
        pqb_get_int(self->batch, (size_t)step, 0, 0, &self->steps[step].answer);
    }
    return NO_STEP;
}

static void run(caller *self, int refused)
{
    const int failed = self->pool->ours != NULL ? run_ours(self) : run_plain(self);

    if (failed != refused && failed == NO_STEP)
        fail("this was not refused: %s", statement_of(self, refused)->sql);
    if (failed != refused)
        fail("this failed: %s\n%s", statement_of(self, failed)->sql,
             pqb_error_message(self->batch));
    for (int step = 0; refused == NO_STEP && step < self->count; step++)
        if (self->steps[step].rows != statement_of(self, step)->rows)
            fail("%" PRId64 " rows for %s", self->steps[step].rows, statement_of(self, step)->sql);
    self->count = 0;
}

int64_t caller_random(caller *self, int64_t below)
{
    self->random = self->random * UINT64_C(6364136223846793005) + 1;
    return (int64_t)(self->random >> 33) % below;
}

void caller_add(caller *self, int number, const int64_t values[MOST_VALUES])
{
    self->steps[self->count].statement = number;
    self->steps[self->count].answer = -1;
    memcpy(self->steps[self->count++].values, values, sizeof self->steps->values);
}

void caller_commit(caller *self)
{
    run(self, NO_STEP);
}

void caller_be_refused(caller *self, int step)
{
    run(self, step);
}

/* ---- Work that is written for the library ---- */

int caller_run_batch(caller *self)
{
    if (self->pool->ours != NULL)
        return pqb_pool_run(self->pool->ours, self->batch);

    const connection taken = acquire(self->pool);
    const int code = pqb_run(taken.conn, self->batch);
    release(self->pool, taken);
    return code;
}

int caller_transact(caller *self, pqb_transaction_fn work, void *data)
{
    pqb_pool *const ours = self->pool->ours;
    connection taken = {0};

    if (ours == NULL)
        taken = acquire(self->pool);
    else if (pqb_pool_borrow(ours, 0, &taken.conn, NULL) != PQB_OK)
        fail("cannot borrow a connection");
    const int code = pqb_transact(taken.conn, self->batch, work, data, 1, 0, NULL);
    if (ours == NULL)
        release(self->pool, taken);
    else
        pqb_pool_give_back(ours, taken.conn);
    return code;
}
