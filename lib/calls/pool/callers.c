/* Lets batches in and out, and has a thread that waits for one do the pool's work meanwhile. */
#include "calls/pool/pool.h"

static bool has_berth_to_drive(const pqbi_ticket *ticket)
{
    return ticket->state == PQBI_TICKET_SEATED && ticket->berth->driver == ticket;
}

static int64_t wakes_at(const pqb_pool *pool, const pqbi_ticket *ticket)
{
    if (ticket->state != PQBI_TICKET_QUEUED)
        return 0;
    return pqbi_earlier(ticket->stop_at, pool->queue.next == &ticket->place ? pool->next_look : 0);
}

static void sleep_at_bell(pqb_pool *pool, pqbi_ticket *ticket)
{
    const int64_t until = wakes_at(pool, ticket);

    ticket->is_asleep = true;
    pqbi_pool_unlock(pool);
    pqbi_bell_wait(&ticket->bell, until);
    pqbi_lock_take(&pool->lock);
    ticket->is_asleep = false;
}

void pqbi_ticket_await(pqb_pool *pool, pqbi_ticket *ticket)
{
    for (int64_t now = pqbi_now_ns();;) {
        /* Its own batch comes first. Whoever waits next goes on with the connection. */
        if (ticket->chore != NULL && ticket->state != PQBI_TICKET_QUEUED) {
            ticket->chore->driver = NULL;
            ticket->chore = NULL;
        }
        pqbi_dispatch(pool, now);

        const bool drives = has_berth_to_drive(ticket);
        if (ticket->chore != NULL) {
            if (ticket->state == PQBI_TICKET_QUEUED)
                pqbi_open_advance(ticket->chore, pqbi_timeout_or(-1, wakes_at(pool, ticket)));
            now = pqbi_now_ns();
        } else if (ticket->state == PQBI_TICKET_DONE || (drives && ticket->batch == NULL)) {
            return;
        } else if (drives) {
            now = pqbi_send_advance(ticket->berth, true, now);
        } else {
            sleep_at_bell(pool, ticket);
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
    batch->in_pool = batch->has_owner = false;
    trace(pool, batch, PQB_TRACE_FINISHED);
}

/* For a visitor. Returns with the lock held, if the batch has been queued. */
static int admit(pqb_pool *pool, pqb_batch *batch, bool has_thread, pqbi_ticket **ticket)
{
    pqbi_ticket model = {.batch = batch,
                         .flags = batch->flags,
                         .deadline_ms = batch->deadline_ms,
                         .has_thread = has_thread,
                         .queued_at = pqbi_now_ns()};
    const char *why = "";
    int code = pqbi_screen(pool, batch, &model);
    if (code != PQB_OK)
        return code;

    batch->in_pool = batch->has_owner = true;
    trace(pool, batch, PQB_TRACE_SEALED);
    pqbi_lock_take(&pool->lock);
    code = pqbi_ticket_issue(pool, &model, ticket, &why);
    if (code == PQB_OK)
        return code;
    pqbi_pool_unlock(pool);
    pqbi_pipeline_refuse(NULL, batch, code, why);
    pqbi_hand_back(pool, batch);
    return code;
}

static int check_arguments(const pqb_pool *pool, pqb_batch *batch)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (batch->in_pool || batch->state == PQBI_IN_FLIGHT || batch->has_owner ||
        batch->in_callback || batch->is_lent)
        return PQB_E_USAGE;
    return pool != NULL
               ? PQB_OK
               : pqbi_pipeline_refuse(NULL, batch, PQB_E_MEMORY, "the pool is NULL: out of memory");
}

int pqb_pool_run(pqb_pool *pool, pqb_batch *batch)
{
    pqbi_ticket *ticket = NULL;
    int code = check_arguments(pool, batch);
    if (code != PQB_OK)
        return code;

    atomic_fetch_add(&pool->visitors, 1);
    code = admit(pool, batch, true, &ticket);
    if (code == PQB_OK) {
        pqbi_ticket_await(pool, ticket);
        pqbi_ticket_retire(pool, ticket);
        pqbi_pool_unlock(pool);
        code = batch->status;
        pqbi_hand_back(pool, batch);
    }
    atomic_fetch_sub(&pool->visitors, 1);
    return code;
}

int pqb_pool_submit(pqb_pool *pool, pqb_batch *batch)
{
    pqbi_ticket *ticket = NULL;
    int code = check_arguments(pool, batch);
    if (code != PQB_OK)
        return code;

    atomic_fetch_add(&pool->visitors, 1);
    code = admit(pool, batch, false, &ticket);
    if (code == PQB_OK) {
        pqbi_dispatch(pool, ticket->queued_at);
        pqbi_pool_unlock(pool);
    }
    atomic_fetch_sub(&pool->visitors, 1);
    return code;
}

int pqb_pool_cancel(pqb_pool *pool, const pqb_batch *batch)
{
    int code = PQB_E_USAGE;

    if (pool == NULL || batch == NULL)
        return PQB_E_MEMORY;
    pqbi_pool_enter(pool);
    for (pqbi_list *link = pool->living.next; link != &pool->living; link = link->next) {
        pqbi_ticket *const ticket = PQBI_CONTAINER(link, pqbi_ticket, living);
        if (ticket->batch == batch) {
            pqbi_ticket_cancel(pool, ticket);
            code = PQB_OK;
            break;
        }
    }
    pqbi_dispatch(pool, pqbi_now_ns());
    pqbi_pool_leave(pool);
    return code;
}
