/* Every change of a request's state, and the waking of whoever waits for it. */
#include "base/util/assertion.h"
#include "calls/pool/pool.h"

#include <stdlib.h>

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

int pqbi_pool_enter(pqb_pool *pool, pqbi_entry entry)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    if (!pqbi_owner_admits(&pool->owner, entry == PQBI_TO_WORK))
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

static void raise_once(pqbi_wake *wake)
{
    if (!pqbi_wake_is_raised(wake))
        pqbi_wake_raise(wake);
}

void pqbi_request_wake(pqb_pool *pool, pqbi_pool_request *request)
{
    const bool is_asleep = request->is_asleep;

    request->is_asleep = false;
    if (!request->has_thread) {
        /* A loop that is at work asks for its timeout before it sleeps. */
        if (!pool->is_processing)
            raise_once(&pool->wake);
    } else if (request->watching != NULL) {
        raise_once(&request->watching->wake);
    } else if (is_asleep && pool->wakeup_count < PQBI_MOST_WAKEUPS) {
        pool->wakeups[pool->wakeup_count++] = &request->semaphore;
    } else if (is_asleep) {
        pqbi_semaphores_post(&(pqbi_semaphore *){&request->semaphore}, 1);
    }
}

/* ---- Into the queue ---- */

static pqbi_pool_request *blank_request(pqb_pool *pool)
{
    if (!pqbi_list_is_empty(&pool->spares)) {
        pqbi_pool_request *const spare = pqbi_request_at(pool->spares.next);
        pqbi_list_remove(&spare->place);
        return spare;
    }
    pqbi_pool_request *const request = malloc(sizeof *request);
    if (request != NULL && pqbi_semaphore_init(&request->semaphore, &pool->lock))
        return request;
    free(request);
    return NULL;
}

static void enqueue(pqb_pool *pool, pqbi_pool_request *request, pqbi_list *after)
{
    request->state = PQBI_REQUEST_QUEUED;
    request->connection = NULL;
    pqbi_list_insert_after(after, &request->place);
    PQBI_POOL_COUNT(pool, QUEUED)++;
    request->crowd->queued++;
    pool->next_stop = pqbi_earlier(pool->next_stop, request->stop_at);
    if (!request->has_thread)
        pqbi_request_wake(pool, request);
}

static pqbi_retry *retry_at(pqbi_list *place)
{
    return PQBI_CONTAINER(place, pqbi_retry, place);
}

/* Why no such request is taken any more, or NULL. A further try is not new work. */
static const char *why_stopped(pqb_pool *pool, const pqb_batch *batch)
{
    if (pool->state != PQBI_POOL_OPEN)
        return "the pool is being freed";
    for (pqbi_list *place = pool->retries.next; place != &pool->retries; place = place->next)
        if (retry_at(place)->batch == batch)
            return retry_at(place)->is_cancelled ? pqb_strerror(PQB_E_CANCELLED) : NULL;
    return pool->is_draining ? "the pool has been drained, and takes no more work" : NULL;
}

int pqbi_request_issue(pqb_pool *pool, const pqbi_pool_request *model, pqbi_pool_request **request,
                       const char **why)
{
    *why = pool->is_unusable ? pool->message : why_stopped(pool, model->batch);
    if (*why != NULL)
        return pool->is_unusable ? PQB_E_USAGE : PQB_E_CANCELLED;
    if (PQBI_POOL_COUNT(pool, QUEUED) >= PQBI_POOL_OPTION(pool, QUEUE_LIMIT)) {
        *why = "the pool's queue is full";
        PQBI_POOL_COUNT(pool, FAILED) += model->batch != NULL;
        return PQB_E_LIMIT;
    }
    pqbi_pool_request *const made = *request = blank_request(pool);
    if (made == NULL) {
        *why = pqb_strerror(PQB_E_MEMORY);
        return PQB_E_MEMORY;
    }

    memcpy(&made->place, &model->place, sizeof *made - offsetof(pqbi_pool_request, place));
    made->sequence = ++pool->sequence;
    made->stop_code = PQB_E_DEADLINE;
    if (made->deadline_ms > 0)
        made->stop_at = made->queued_at + (int64_t)made->deadline_ms * PQBI_NS_PER_MS;
    made->arrived_at = made->queued_at;
    pqbi_note_arrival(pool, made->queued_at);
    pqbi_crowd_join(pool, made);
    pool->submitted += !made->has_thread;
    pqbi_list_insert_after(&pool->unfinished, &made->unfinished);
    enqueue(pool, made, pool->queue.previous);
    return PQB_OK;
}

void pqbi_request_requeue(pqb_pool *pool, pqbi_pool_request *request)
{
    pqbi_list *after = &pool->queue;

    PQBI_ASSERT(request->state == PQBI_REQUEST_ASSIGNED);
    while (after->next != &pool->queue &&
           pqbi_request_at(after->next)->sequence < request->sequence)
        after = after->next;
    request->queued_at = pqbi_now_ns();
    if (request->sharing.level >= PQBI_ALONE) {
        request->crowd->size--;
        request->crowd = &pool->crowds[PQBI_CROWD_OTHERS];
        request->crowd->size++;
    }
    enqueue(pool, request, after);
    /* While it had a connection, its thread left its deadline to the driver. */
    if (request->stop_at != 0)
        pqbi_request_wake(pool, request);
}

/* ---- Out of it ---- */

static void dequeue(pqb_pool *pool, pqbi_pool_request *request)
{
    PQBI_ASSERT(request->state == PQBI_REQUEST_QUEUED);
    pqbi_list_remove(&request->place);
    request->crowd->queued--;
    if (--PQBI_POOL_COUNT(pool, QUEUED) == 0)
        pool->next_stop = 0;
}

void pqbi_request_assign(pqb_pool *pool, pqbi_pool_request *request, pqbi_connection *connection,
                         int64_t now)
{
    dequeue(pool, request);
    request->state = PQBI_REQUEST_ASSIGNED;
    request->connection = connection;
    const int64_t wait_ns = now > request->queued_at ? now - request->queued_at : 0;
    if (request->batch != NULL)
        pool->queue_wait_ns += wait_ns;
    else
        PQBI_POOL_COUNT(pool, LOAN_WAIT_US) += wait_ns / (PQBI_NS_PER_MS / 1000);
}

void pqbi_request_finish(pqb_pool *pool, pqbi_pool_request *request)
{
    request->state = PQBI_REQUEST_DONE;
    request->connection = NULL;
    pqbi_list_remove(&request->unfinished);
    if (request->batch != NULL)
        PQBI_POOL_COUNT(pool, FAILED) += request->batch->status != PQB_OK;
    if (request->culprit_of != NULL) {
        request->culprit_of->has_culprit = false;
        request->culprit_of->holders--;
    }
    request->crowd->waking += request->has_thread;
    if (!request->has_thread) {
        pool->submitted--;
        pqbi_list_insert_after(pool->finished.previous, &request->place);
    }
    pqbi_request_wake(pool, request);
}

void pqbi_request_retire(pqb_pool *pool, pqbi_pool_request *request)
{
    PQBI_ASSERT(request->state == PQBI_REQUEST_DONE && request->opening == NULL);
    pqbi_crowd_leave(pool, request);
    pqbi_list_remove(&request->place);
    pqbi_list_insert_after(&pool->spares, &request->place);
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

void pqbi_describe_stop(pqb_batch *batch, int code, int deadline_ms)
{
    if (code == PQB_E_DEADLINE)
        pqbi_buffer_format(&batch->message, "the deadline of %d ms passed", deadline_ms);
    else
        pqbi_buffer_text(&batch->message, pqb_strerror(code));
}

static void describe_wait(const pqb_pool *pool, const pqbi_pool_request *request, int code)
{
    pqbi_buffer *const message = &request->batch->message;

    if (code == PQB_E_CONNECTION) {
        pqbi_buffer_format(message, "the pool cannot connect: %s", pool->message);
        return;
    }
    pqbi_describe_stop(request->batch, code, request->deadline_ms);
    if (pool->state != PQBI_POOL_OPEN)
        pqbi_buffer_text(message, ", since its pool was freed");
    else if (pool->failures > 0)
        pqbi_buffer_format(message, "\nThe pool cannot connect: %s", pool->message);
    else if (!request->has_run)
        pqbi_buffer_text(message, " while it waited for a connection");
}

void pqbi_request_fail(pqb_pool *pool, pqbi_pool_request *request, int code)
{
    dequeue(pool, request);
    request->stop_code = code;
    if (request->batch != NULL) {
        pqbi_end_batch(request->batch, code, request->has_run ? PQB_ROLLED_BACK : PQB_SKIPPED);
        describe_wait(pool, request, code);
    }
    pqbi_request_finish(pool, request);
}

void pqbi_request_cancel(pqb_pool *pool, pqbi_pool_request *request)
{
    const int64_t now = pqbi_now_ns();

    if (request->stop_at == 0 || request->stop_at > now) {
        request->stop_at = now;
        request->stop_code = PQB_E_CANCELLED;
    }
    if (request->state == PQBI_REQUEST_QUEUED)
        pqbi_request_fail(pool, request, request->stop_code);
    else
        pqbi_request_wake(pool, request->connection->driver);
}

/* The semaphore ends with its call, which needs the lock to leave. So it is posted under that. */
bool pqbi_cancel_retries(pqb_pool *pool, const pqb_batch *batch)
{
    bool has_found = false;

    for (pqbi_list *place = pool->retries.next; place != &pool->retries; place = place->next) {
        if (batch != NULL && retry_at(place)->batch != batch)
            continue;
        has_found = retry_at(place)->is_cancelled = true;
        pqbi_semaphores_post(&(pqbi_semaphore *){&retry_at(place)->semaphore}, 1);
    }
    return has_found;
}
