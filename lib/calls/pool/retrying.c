/* Runs a batch through the pool again after a serialization failure or a deadlock. */
#include "calls/pool/pool.h"

/* False if it has been cancelled. It holds no connection meanwhile. */
static bool sleep_until(pqb_pool *pool, pqbi_retry *retry, int64_t end)
{
    pqbi_semaphore_wait(&retry->semaphore, end);
    pqbi_lock_take(&pool->lock);
    const bool goes_on = !retry->is_cancelled;
    pqbi_pool_unlock(pool);
    return goes_on;
}

static void run_tries(pqb_pool *pool, pqb_batch *batch, pqbi_retry *retry, pqbi_tries *tries)
{
    for (;;) {
        (void)pqb_pool_run(pool, batch);
        pqbi_tries_count(tries);

        const int64_t again = pqbi_may_run_again(batch) ? pqbi_tries_next_at(tries, batch) : 0;
        if (again == 0)
            return;
        if (!sleep_until(pool, retry, again)) {
            pqbi_tries_stop(batch, PQB_E_CANCELLED);
            return;
        }
        batch->deadline_ms = pqbi_deadline_within(tries, 0);
    }
}

int pqb_pool_run_retrying(pqb_pool *pool, pqb_batch *batch, int max_tries, int backoff_ms,
                          int *tries)
{
    pqbi_retry retry = {.batch = batch};
    pqbi_tries bounds;

    if (tries != NULL)
        *tries = 0;
    int code = pqbi_pool_check_arguments(pool, batch);
    if (code == PQB_OK)
        code = pqbi_tries_init(&bounds, NULL, batch, max_tries, backoff_ms, tries);
    if (code != PQB_OK)
        return code;
    if (!pqbi_semaphore_init(&retry.semaphore, &pool->lock))
        return pqbi_refuse(NULL, batch, PQB_E_MEMORY, pqb_strerror(PQB_E_MEMORY));

    (void)pqbi_pool_enter(pool, PQBI_TO_WORK);
    pqbi_list_init(&retry.place);
    if (pool->state == PQBI_POOL_OPEN && !pool->is_draining)
        pqbi_list_insert_after(&pool->retries, &retry.place);
    pqbi_pool_unlock(pool);

    run_tries(pool, batch, &retry, &bounds);
    batch->deadline_ms = bounds.timeout_ms;

    pqbi_lock_take(&pool->lock);
    pqbi_list_remove(&retry.place);
    pqbi_pool_leave(pool);
    pqbi_semaphore_free(&retry.semaphore);
    return batch->status;
}
