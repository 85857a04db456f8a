/* Lets batches in and out, and has a thread that waits for one do the pool's work meanwhile. */
#include "calls/pool/pool.h"

#include <stdlib.h>

/* After a pause this long the pool is not busy, and relies on no earlier guard. */
enum { PAUSE_NS = PQBI_NS_PER_MS };

/* ---- Waiting ---- */

static void sleep_until(pqb_pool *pool, pqbi_pool_request *request, int64_t until)
{
    request->is_asleep = true;
    request->alarm = until;
    pqbi_pool_unlock(pool);
    pqbi_semaphore_wait(&request->semaphore, until);
    pqbi_lock_take(&pool->lock);
    request->is_asleep = false;
}

/* Its own batch comes first, so after each step whoever waits next may go on with a connection. */
static void wait_in_queue(pqb_pool *pool, pqbi_pool_request *request, int64_t now)
{
    pqbi_connection *const opening = pqbi_next_opening(pool, pool->wanted, true, now);
    const int64_t until =
        pqbi_earlier(request->stop_at, pool->queue.next == &request->place ? pool->next_look : 0);

    if (opening != NULL)
        pqbi_open_advance(opening, request, pqbi_timeout_or(-1, until));
    else
        sleep_until(pool, request, until);
}

/* One step looks, and the next acts. That may block, so a caller in a hurry takes none. */
static void help_to_open(pqb_pool *pool, pqbi_pool_request *request, int64_t now)
{
    for (int step = 0; step < 2; step++) {
        pqbi_connection *const opening = pqbi_next_opening(pool, pqbi_lack_of(pool), true, now);
        if (opening == NULL || pqbi_has_come(request->stop_at, now + PQBI_NS_PER_SECOND))
            return;
        pqbi_open_advance(opening, request, 0);
        pqbi_dispatch(pool, pqbi_now_ns());
    }
}

static void await(pqb_pool *pool, pqbi_pool_request *request)
{
    for (int64_t now = pqbi_now_ns();;) {
        pqbi_upkeep(pool, now);
        pqbi_dispatch(pool, now);
        if (request->state == PQBI_REQUEST_DONE) {
            help_to_open(pool, request, now);
            return;
        }
        if (request->state == PQBI_REQUEST_ASSIGNED && request->connection->driver == request) {
            now = pqbi_send_advance(request->connection, true, now);
            continue;
        }
        if (request->state == PQBI_REQUEST_QUEUED)
            wait_in_queue(pool, request, now);
        else
            sleep_until(pool, request, 0);
        now = pqbi_now_ns();
    }
}

static void hand_over(const pqb_pool *pool, pqb_batch *batch, pqb_trace_event event)
{
    batch->is_handed_over = batch->has_owner = event == PQB_TRACE_SEALED;
    if (pool->trace == NULL)
        return;
    batch->in_callback = true;
    pool->trace(pool->trace_data, event, batch, PQB_NO_STATEMENT, pqbi_now_ns());
    batch->in_callback = false;
}

/* False if there is to be no further try. The request holds no connection meanwhile. */
static bool pause_for_retry(pqb_pool *pool, pqbi_pool_request *request, pqbi_tries *tries)
{
    pqb_batch *const batch = request->batch;
    const int64_t again = pqbi_tries_next_at(tries, batch, pqbi_may_run_again(batch));

    if (again == 0)
        return false;
    while (request->stop_code != PQB_E_CANCELLED && pqbi_now_ns() < again)
        sleep_until(pool, request, again);
    /* To a tracer each try is a run of its own. */
    pqbi_pool_unlock(pool);
    hand_over(pool, batch, PQB_TRACE_FINISHED);
    hand_over(pool, batch, PQB_TRACE_SEALED);
    pqbi_lock_take(&pool->lock);
    if (request->stop_code == PQB_E_CANCELLED)
        pqbi_tries_stop(batch, PQB_E_CANCELLED);
    return request->stop_code != PQB_E_CANCELLED;
}

/* ---- Requests ---- */

static int refuse(const pqbi_pool_request *model, int code, const char *why)
{
    return model->batch != NULL ? pqbi_refuse(NULL, model->batch, code, why) : code;
}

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

static void begin_try(pqb_pool *pool, pqbi_pool_request *request, const pqbi_pool_request *model,
                      int64_t now)
{
    memcpy((void *)&request->batch, (const void *)&model->batch,
           sizeof *model - offsetof(pqbi_pool_request, batch));
    request->sequence = ++pool->sequence;
    request->stop_code = PQB_E_DEADLINE;
    request->arrived_at = now;
    pqbi_crowd_join(pool, request);
    pqbi_request_queue(pool, request, now);
}

int pqbi_pool_serve(pqb_pool *pool, pqbi_pool_request *model, pqbi_tries *tries)
{
    if (pool->is_unusable)
        return refuse(model, PQB_E_USAGE, pool->message);
    if (pool->state == PQBI_POOL_DRAINING)
        return refuse(model, PQB_E_CANCELLED, "the pool has been drained, and takes no more work");
    if (pool->state != PQBI_POOL_OPEN)
        return refuse(model, PQB_E_CANCELLED, "the pool is being freed");
    if (PQBI_POOL_COUNT(pool, QUEUED) >= PQBI_POOL_OPTION(pool, QUEUE_LIMIT)) {
        PQBI_POOL_COUNT(pool, FAILED) += model->batch != NULL;
        return refuse(model, PQB_E_LIMIT, "the pool's queue is full");
    }
    pqbi_pool_request *const request = blank_request(pool);
    if (request == NULL)
        return refuse(model, PQB_E_MEMORY, pqb_strerror(PQB_E_MEMORY));

    if (pqbi_list_is_empty(&pool->unfinished) &&
        model->arrived_at - pool->last_released_at >= PAUSE_NS)
        pool->guards_count_from = model->arrived_at;
    pqbi_list_insert_after(&pool->unfinished, &request->unfinished);
    begin_try(pool, request, model, model->arrived_at);
    if (!model->has_thread) {
        pool->submitted++;
        pqbi_dispatch(pool, model->arrived_at);
        return PQB_OK;
    }
    for (;;) {
        await(pool, request);
        pqbi_crowd_leave(pool, request);
        if (PQBI_POOL_COUNT(pool, QUEUED) > 0)
            pqbi_dispatch(pool, pqbi_now_ns());
        if (tries == NULL || !pause_for_retry(pool, request, tries))
            break;
        begin_try(pool, request, model, pqbi_now_ns());
    }
    model->connection = request->connection;
    pqbi_list_remove(&request->unfinished);
    pqbi_list_insert_after(&pool->spares, &request->place);
    if (model->batch != NULL)
        return model->batch->status;
    return model->connection != NULL ? PQB_OK : request->stop_code;
}

/* ---- Batches ---- */

/* For a thread that is counted in callers. If it is the batch's own, returns once that is done. */
static int admit(pqb_pool *pool, pqb_batch *batch, bool has_thread, pqbi_tries *tries)
{
    pqbi_pool_request model = {
        .batch = batch, .has_thread = has_thread, .arrived_at = pqbi_now_ns()};
    int code = pqbi_screen(pool, &model);
    if (code != PQB_OK)
        return code;

    if (batch->deadline_ms > 0)
        model.stop_at = model.arrived_at + (int64_t)batch->deadline_ms * PQBI_NS_PER_MS;
    hand_over(pool, batch, PQB_TRACE_SEALED);
    pqbi_lock_take(&pool->lock);
    code = pqbi_pool_serve(pool, &model, tries);
    pqbi_pool_unlock(pool);
    if (code != PQB_OK || has_thread)
        hand_over(pool, batch, PQB_TRACE_FINISHED);
    return code;
}

static int take(pqb_pool *pool, pqb_batch *batch, bool has_thread, pqbi_tries *tries)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (batch->is_handed_over || batch->state == PQBI_IN_FLIGHT || batch->has_owner ||
        batch->in_callback || batch->is_lent)
        return PQB_E_USAGE;
    if (pool == NULL)
        return pqbi_refuse(NULL, batch, PQB_E_MEMORY, PQBI_POOL_IS_NULL);
    if (!pqbi_pool_admits(pool, PQBI_TO_WORK))
        return pqbi_refuse(NULL, batch, PQB_E_USAGE, PQBI_POOL_IS_INHERITED);
    if (tries != NULL && pqbi_tries_begin(tries, NULL, batch) != PQB_OK)
        return batch->status;

    atomic_fetch_add(&pool->callers, 1);
    const int code = admit(pool, batch, has_thread, tries);
    atomic_fetch_sub(&pool->callers, 1);
    return code;
}

int pqb_pool_run(pqb_pool *pool, pqb_batch *batch)
{
    return take(pool, batch, true, NULL);
}

int pqb_pool_run_retrying(pqb_pool *pool, pqb_batch *batch, int max_tries, int backoff_ms,
                          int *tries)
{
    pqbi_tries bounds = pqbi_tries_of(max_tries, backoff_ms, tries);
    return take(pool, batch, true, &bounds);
}

int pqb_pool_submit(pqb_pool *pool, pqb_batch *batch)
{
    return take(pool, batch, false, NULL);
}

pqb_batch *pqb_pool_next_done(pqb_pool *pool)
{
    pqb_batch *batch = NULL;

    if (pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK)
        return NULL;
    if (!pqbi_list_is_empty(&pool->finished)) {
        pqbi_pool_request *const request = pqbi_request_at(pool->finished.next);
        batch = request->batch;
        pqbi_crowd_leave(pool, request);
        pqbi_list_remove(&request->place);
        pqbi_list_insert_after(&pool->spares, &request->place);
    }
    pqbi_pool_unlock(pool);
    if (batch != NULL)
        hand_over(pool, batch, PQB_TRACE_FINISHED);
    atomic_fetch_sub(&pool->callers, 1);
    return batch;
}

int pqb_pool_cancel(pqb_pool *pool, const pqb_batch *batch)
{
    const int code = batch != NULL ? pqbi_pool_enter(pool, PQBI_TO_TEND) : PQB_E_MEMORY;
    if (code != PQB_OK)
        return code;
    const bool has_found = pqbi_cancel_requests(pool, batch);
    pqbi_dispatch(pool, pqbi_now_ns());
    pqbi_pool_leave(pool);
    return has_found ? PQB_OK : PQB_E_USAGE;
}
