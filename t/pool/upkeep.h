/* What the scenarios about a pool's connections share. */
#ifndef POOL_UPKEEP_H
#define POOL_UPKEEP_H

#include "fixture.h"

#define BACKEND "SELECT pg_backend_pid()"
#define OTHER_SESSIONS                                                                             \
    " FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
#define SESSIONS "SELECT count(*)" OTHER_SESSIONS
#define SET_OPTION(pool, name, value) CHECK_OK(pqb_pool_set_option(pool, PQB_POOL_##name, value))

/* A connection that has been idle for this long is pinged before it is used. */
enum { UNTIL_PINGED_MS = 1100 };

/** A pool of up to 8, with all its connections open and idle. */
static inline pqb_pool *open_pool_to(const char *dsn, int connections)
{
    pqb_pool *const pool = pqb_pool_new(dsn, connections);
    pqb_conn *borrowed[8];

    for (int n = 0; n < connections; n++)
        CHECK_OK(pqb_pool_borrow(pool, 0, &borrowed[n], NULL));
    for (int n = 0; n < connections; n++)
        CHECK_OK(pqb_pool_give_back(pool, borrowed[n]));
    return pool;
}

/** Runs SQL that must fail with this status, and returns its message. */
static inline const char *pool_failure(pqb_pool *pool, const char *sql, int status)
{
    pqb_batch *const batch = new_batch(0, sql);

    pqb_pool_run(pool, batch);
    CHECK_STATUS(batch, status);
    const char *const message =
        test_format("%s %s", pqb_error_sqlstate(batch), pqb_error_message(batch));
    pqb_batch_free(batch);
    return message;
}

#endif
