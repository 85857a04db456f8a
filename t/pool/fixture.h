/* What the pool's scenarios share: a loop, and callers on threads of their own. */
#ifndef POOL_FIXTURE_H
#define POOL_FIXTURE_H

#include "support.h"

#include <pthread.h>

#define COUNTER(pool, name) pqb_pool_counter(pool, PQB_POOL_COUNT_##name)

/**
 * A pool with all its connections open. It asks the catalog at once, runs of two merge, only a
 * stuck statement gives way, and a server that is merely late leaves no outcome unknown.
 */
pqb_pool *open_pool(int connections);

/** The same, with a setup hook that adds this statement. */
pqb_pool *open_pool_with(int connections, const char *setup_sql);

/** As open_pool, with the default time after which a statement gives way. */
pqb_pool *open_impatient_pool(int connections);

/** A new batch of one statement with no values. */
pqb_batch *new_batch(unsigned flags, const char *sql);

void free_batches(pqb_batch **batches, size_t count);

/** One turn of an event loop, which sleeps just as long as the pool allows. */
void turn_pool(pqb_pool *pool);

/** Turns the loop until a batch comes back. */
pqb_batch *next_from_pool(pqb_pool *pool);

/** Submits them all before any can leave, and turns the loop until all have come back. */
void run_together(pqb_pool *pool, pqb_batch **batches, size_t count);

/** Runs SQL that must succeed, and returns its first value, or "". */
const char *pool_value(pqb_pool *pool, const char *sql);

void await_counter(pqb_pool *pool, pqb_pool_counter_id which, int64_t value);

typedef struct {
    pthread_t thread;
    pqb_pool *pool;
    pqb_batch *batch;
    int status;
} caller;

/** Calls pqb_pool_run on a new thread. */
caller *start_caller(pqb_pool *pool, pqb_batch *batch);

/** Waits for it, and checks its status. Returns its batch. */
#define END_CALLER(who, status) end_caller(HERE, who, status)
pqb_batch *end_caller(const char *file, int line, caller *who, int status);

/** Checks a finished batch's status; a mismatch shows its error message. */
#define CHECK_STATUS(batch, status) check_status(HERE, batch, status)
void check_status(const char *file, int line, const pqb_batch *batch, int status);

#endif
