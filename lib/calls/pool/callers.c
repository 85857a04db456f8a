/* Lets batches in and out, and has a thread that waits for one do the pool's work meanwhile. */
#include "calls/pool/pool.h"

static bool has_connection_to_drive(const pqbi_pool_request *request)
{
    return request->state == PQBI_REQUEST_ASSIGNED && request->connection->driver == request;
}

static int64_t wakes_at(const pqb_pool *pool, const pqbi_pool_request *request)
{
    if (request->state != PQBI_REQUEST_QUEUED)
        return 0;
    return pqbi_earlier(request->stop_at,
                        pool->queue.next == &request->place ? pool->next_look : 0);
}

static void sleep_until_woken(pqb_pool *pool, pqbi_pool_request *request)
{
    const int64_t until = wakes_at(pool, request);

    request->is_asleep = true;
    request->alarm = until;
    pqbi_pool_unlock(pool);
    pqbi_semaphore_wait(&request->semaphore, until);
    pqbi_lock_take(&pool->lock);
    request->is_asleep = false;
}

/* A step may block in a hook, or to look up a name. So a caller in a hurry takes none. */
static void help_to_open(pqb_pool *pool, pqbi_pool_request *request, int64_t now)
{
    if ((request->stop_at != 0 && request->stop_at - now < PQBI_NS_PER_SECOND) ||
        !pqbi_open_for_minimum(pool, request, now))
        return;
    /* One step looks, and the next acts. */
    for (int step = 0; step < 2 && request->opening != NULL; step++)
        pqbi_open_advance(request->opening, 0);
    if (request->opening != NULL)
        pqbi_opening_leave(request->opening);
    pqbi_dispatch(pool, pqbi_now_ns());
}

void pqbi_request_await(pqb_pool *pool, pqbi_pool_request *request)
{
    for (int64_t now = pqbi_now_ns();;) {
        /* Its own batch comes first. Whoever waits next goes on with the connection. */
        if (request->opening != NULL && request->state != PQBI_REQUEST_QUEUED)
            pqbi_opening_leave(request->opening);
        if (pqbi_upkeep_is_due(pool, now))
            pqbi_upkeep(pool, now);
        pqbi_dispatch(pool, now);

        const bool drives = has_connection_to_drive(request);
        if (request->opening != NULL) {
            if (request->state == PQBI_REQUEST_QUEUED)
                pqbi_open_advance(request->opening, pqbi_timeout_or(-1, wakes_at(pool, request)));
            now = pqbi_now_ns();
        } else if (request->state == PQBI_REQUEST_DONE || (drives && request->batch == NULL)) {
            if (pqbi_lacks_connections(pool))
                help_to_open(pool, request, now);
            return;
        } else if (drives) {
            now = pqbi_send_advance(request->connection, true, now);
        } else {
            sleep_until_woken(pool, request);
            now = pqbi_now_ns();
        }
    }
}

static void trace(const pqb_pool *pool, pqb_batch *batch, pqb_trace_event event)
{
    if (pool->trace == NULL)
        return;
    batch->in_callback = true;
    pool->trace(pool->trace_data, event, batch, PQB_NO_STATEMENT, pqbi_now_ns());
    batch->in_callback = false;
}

void pqbi_hand_back(const pqb_pool *pool, pqb_batch *batch)
{
    batch->is_handed_over = batch->has_owner = false;
    trace(pool, batch, PQB_TRACE_FINISHED);
}

/* For a thread that is counted in callers. If it is the batch's own, returns once that is done. */
static int admit(pqb_pool *pool, pqb_batch *batch, bool has_thread)
{
    pqbi_pool_request model = {.batch = batch,
                               .deadline_ms = batch->deadline_ms,
                               .has_thread = has_thread,
                               .queued_at = pqbi_now_ns()};
    pqbi_pool_request *request = NULL;
    const char *why = "";
    int code = pqbi_screen(pool, batch, &model);
    if (code != PQB_OK)
        return code;

    batch->is_handed_over = batch->has_owner = true;
    trace(pool, batch, PQB_TRACE_SEALED);
    pqbi_lock_take(&pool->lock);
    code = pqbi_request_issue(pool, &model, &request, &why);
    if (code == PQB_OK && has_thread) {
        pqbi_request_await(pool, request);
        pqbi_request_retire(pool, request);
    }
    if (code == PQB_OK && PQBI_POOL_COUNT(pool, QUEUED) > 0)
        pqbi_dispatch(pool, has_thread ? pqbi_now_ns() : model.queued_at);
    pqbi_pool_unlock(pool);
    if (code == PQB_OK && !has_thread)
        return code;

    code = code == PQB_OK ? batch->status : pqbi_refuse(NULL, batch, code, why);
    pqbi_hand_back(pool, batch);
    return code;
}

int pqbi_pool_check_arguments(pqb_pool *pool, pqb_batch *batch)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (batch->is_handed_over || batch->state == PQBI_IN_FLIGHT || batch->has_owner ||
        batch->in_callback || batch->is_lent)
        return PQB_E_USAGE;
    if (pool == NULL)
        return pqbi_refuse(NULL, batch, PQB_E_MEMORY, "the pool is NULL: out of memory");
    return pqbi_owner_admits(&pool->owner, true)
               ? PQB_OK
               : pqbi_refuse(NULL, batch, PQB_E_USAGE, PQBI_POOL_IS_INHERITED);
}

static int take(pqb_pool *pool, pqb_batch *batch, bool has_thread)
{
    int code = pqbi_pool_check_arguments(pool, batch);
    if (code != PQB_OK)
        return code;

    atomic_fetch_add(&pool->callers, 1);
    code = admit(pool, batch, has_thread);
    atomic_fetch_sub(&pool->callers, 1);
    return code;
}

int pqb_pool_run(pqb_pool *pool, pqb_batch *batch)
{
    return take(pool, batch, true);
}

int pqb_pool_submit(pqb_pool *pool, pqb_batch *batch)
{
    return take(pool, batch, false);
}

int pqb_pool_cancel(pqb_pool *pool, const pqb_batch *batch)
{
    int code = batch != NULL ? pqbi_pool_enter(pool, PQBI_TO_TEND) : PQB_E_MEMORY;
    if (code != PQB_OK)
        return code;
    code = pqbi_cancel_retries(pool, batch) ? PQB_OK : PQB_E_USAGE;
    for (pqbi_list *link = pool->unfinished.next; link != &pool->unfinished; link = link->next) {
        pqbi_pool_request *const request = PQBI_CONTAINER(link, pqbi_pool_request, unfinished);
        if (request->batch == batch) {
            pqbi_request_cancel(pool, request);
            code = PQB_OK;
            break;
        }
    }
    pqbi_dispatch(pool, pqbi_now_ns());
    pqbi_pool_leave(pool);
    return code;
}
