/* Every change of a request's state, and the waking of whoever waits for it. */
#include "calls/pool/pool.h"

#include <assert.h>

/* ---- Waking ---- */

/*
 * A thread that was woken under the lock would at once have to sleep for it. The last to be due are
 * those that have a connection to drive, so they are woken first.
 */
void pqbi_pool_unlock(pqb_pool *pool)
{
    pqbi_semaphore *wakeups[PQBI_MOST_WAKEUPS];
    const size_t count = pool->wakeup_count;

    memcpy((void *)wakeups, (const void *)pool->wakeups, count * sizeof(pqbi_semaphore *));
    pool->wakeup_count = 0;
    pqbi_lock_release(&pool->lock);
    if (count > 0)
        pqbi_semaphores_post(&wakeups[count - 1], 1);
    if (count > 1)
        pqbi_semaphores_post(wakeups, count - 1);
}

bool pqbi_pool_admits(pqb_pool *pool, pqbi_entry entry)
{
    const int64_t self = pqbi_process_id();
    int64_t owner = atomic_load(&pool->owner);

    if (owner == 0 && entry == PQBI_TO_WORK)
        (void)atomic_compare_exchange_strong(&pool->owner, &owner, self);
    return owner == 0 || owner == self;
}

int pqbi_pool_enter(pqb_pool *pool, pqbi_entry entry)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    if (!pqbi_pool_admits(pool, entry))
        return PQB_E_USAGE;
    atomic_fetch_add(&pool->callers, 1);
    pqbi_lock_take(&pool->lock);
    return PQB_OK;
}

void pqbi_pool_leave(pqb_pool *pool)
{
    pqbi_pool_unlock(pool);
    atomic_fetch_sub(&pool->callers, 1);
}

void pqbi_request_wake(pqb_pool *pool, pqbi_pool_request *request)
{
    if (request->is_asleep && pool->wakeup_count < PQBI_MOST_WAKEUPS)
        pool->wakeups[pool->wakeup_count++] = &request->semaphore;
    else if (request->is_asleep)
        pqbi_semaphores_post(&(pqbi_semaphore *){&request->semaphore}, 1);
    else if (request->has_thread && request->watching != NULL)
        pqbi_wake_raise(&request->watching->wake);
    /* A loop that is at work asks for its timeout before it sleeps. */
    else if (!request->has_thread && !pool->is_processing && !pqbi_wake_is_raised(&pool->wake))
        pqbi_wake_raise(&pool->wake);
    request->is_asleep = false;
}

/* ---- The queue ---- */

void pqbi_request_queue(pqb_pool *pool, pqbi_pool_request *request, int64_t now)
{
    pqbi_list *after = request->sequence == pool->sequence ? pool->queue.previous : &pool->queue;

    while (after->next != &pool->queue &&
           pqbi_request_at(after->next)->sequence < request->sequence)
        after = after->next;
    pqbi_list_insert_after(after, &request->place);
    request->state = PQBI_REQUEST_QUEUED;
    request->connection = NULL;
    request->queued_at = now;
    request->overdue_code = 0;
    request->fate = PQBI_WAITS;
    request->trouble = PQBI_TROUBLE_NONE;
    request->crowd->queued++;
    PQBI_POOL_COUNT(pool, QUEUED)++;
    pool->next_stop = pqbi_earlier(pool->next_stop, request->stop_at);
    /* While it had a connection, its thread left its deadline to the driver. */
    if (!request->has_thread || request->stop_at != 0)
        pqbi_request_wake(pool, request);
}

static void dequeue(pqb_pool *pool, pqbi_pool_request *request)
{
    assert(request->state == PQBI_REQUEST_QUEUED);
    pqbi_list_remove(&request->place);
    request->crowd->queued--;
    if (--PQBI_POOL_COUNT(pool, QUEUED) == 0)
        pool->next_stop = 0;
}

void pqbi_request_assign(pqb_pool *pool, pqbi_pool_request *request, pqbi_connection *connection,
                         int64_t now)
{
    const int64_t wait_ns = now > request->queued_at ? now - request->queued_at : 0;

    dequeue(pool, request);
    request->state = PQBI_REQUEST_ASSIGNED;
    request->connection = connection;
    if (request->batch != NULL)
        PQBI_POOL_COUNT(pool, QUEUE_WAIT_US) += wait_ns;
    else
        PQBI_POOL_COUNT(pool, LOAN_WAIT_US) += wait_ns;
}

/* ---- The end ---- */

void pqbi_request_finish(pqb_pool *pool, pqbi_pool_request *request)
{
    request->state = PQBI_REQUEST_DONE;
    PQBI_POOL_COUNT(pool, FAILED) += request->batch != NULL && request->batch->status != PQB_OK;
    if (request->culprit_of != NULL) {
        request->culprit_of->has_culprit = false;
        request->culprit_of->holders--;
    }
    request->crowd->waking += request->has_thread;
    if (!request->has_thread) {
        pool->submitted--;
        pqbi_list_remove(&request->unfinished);
        pqbi_list_insert_after(pool->finished.previous, &request->place);
    }
    pqbi_request_wake(pool, request);
}

void pqbi_end_batch(pqb_batch *batch, int code, pqb_outcome outcome)
{
    pqbi_batch_reopen(batch);
    pqbi_batch_fail(batch, code, "");
    for (size_t i = 0; i < batch->count; i++)
        batch->statements[i].outcome = (uint8_t)outcome;
    batch->has_answers = true;
    batch->outcome = outcome;
    batch->state = PQBI_FINISHED;
}

void pqbi_stop_batch(pqb_batch *batch, int code, pqb_outcome outcome)
{
    pqbi_end_batch(batch, code, outcome);
    if (code == PQB_E_DEADLINE)
        pqbi_buffer_format(&batch->message, "the deadline of %d ms passed", batch->deadline_ms);
    else if (code == PQB_E_CANCELLED)
        pqbi_buffer_text(&batch->message, pqb_strerror(code));
}

void pqbi_request_fail(pqb_pool *pool, pqbi_pool_request *request, int code)
{
    pqb_batch *const batch = request->batch;

    dequeue(pool, request);
    request->stop_code = code;
    if (batch != NULL) {
        pqbi_stop_batch(batch, code, request->has_run ? PQB_ROLLED_BACK : PQB_SKIPPED);
        if (code == PQB_E_CONNECTION)
            pqbi_buffer_format(&batch->message, "the pool cannot connect: %s", pool->message);
        else if (pool->state >= PQBI_POOL_CLOSING)
            pqbi_buffer_text(&batch->message, ", since its pool was freed");
        else if (pool->failures > 0)
            pqbi_buffer_format(&batch->message, "\nThe pool cannot connect: %s", pool->message);
        else if (!request->has_run)
            pqbi_buffer_text(&batch->message, " while it waited for a connection");
    }
    pqbi_request_finish(pool, request);
}

/* One that is done may be in the pause before a further try. */
bool pqbi_cancel_requests(pqb_pool *pool, const pqb_batch *batch)
{
    const int64_t now = pqbi_now_ns();
    bool has_found = false;

    for (pqbi_list *link = pool->unfinished.next; link != &pool->unfinished;) {
        pqbi_pool_request *const request = PQBI_CONTAINER(link, pqbi_pool_request, unfinished);
        link = link->next;
        if (batch != NULL && request->batch != batch)
            continue;
        has_found = true;
        if (!pqbi_has_come(request->stop_at, now)) {
            request->stop_at = now;
            request->stop_code = PQB_E_CANCELLED;
        }
        if (request->state == PQBI_REQUEST_QUEUED)
            pqbi_request_fail(pool, request, request->stop_code);
        else
            pqbi_request_wake(
                pool, request->state == PQBI_REQUEST_DONE ? request : request->connection->driver);
    }
    return has_found;
}
