/* Every change of a ticket's state, and the waking of whoever waits for it. */
#include "base/util/assertion.h"
#include "calls/pool/pool.h"

#include <stdlib.h>

/* ---- Waking ---- */

/* A thread that was woken under the lock would at once have to sleep for it. */
void pqbi_pool_unlock(pqb_pool *pool)
{
    pqbi_bell *rings[PQBI_MOST_RINGS];
    const size_t count = pool->ring_count;

    memcpy((void *)rings, (const void *)pool->rings, count * sizeof(pqbi_bell *));
    pool->ring_count = 0;
    pqbi_lock_release(&pool->lock);
    for (size_t n = 0; n < count; n++)
        pqbi_bell_ring(rings[n]);
}

void pqbi_pool_enter(pqb_pool *pool)
{
    atomic_fetch_add(&pool->visitors, 1);
    pqbi_lock_take(&pool->lock);
}

void pqbi_pool_leave(pqb_pool *pool)
{
    pqbi_pool_unlock(pool);
    atomic_fetch_sub(&pool->visitors, 1);
}

static void raise_once(pqbi_wake *wake)
{
    if (!pqbi_wake_is_raised(wake))
        pqbi_wake_raise(wake);
}

void pqbi_ticket_wake(pqb_pool *pool, pqbi_ticket *ticket)
{
    const bool is_asleep = ticket->is_asleep;

    ticket->is_asleep = false;
    if (!ticket->has_thread) {
        /* A loop that is at work asks for its timeout before it sleeps. */
        if (!pool->is_processing)
            raise_once(&pool->wake);
    } else if (ticket->watching != NULL) {
        raise_once(&ticket->watching->wake);
    } else if (is_asleep && pool->ring_count < PQBI_MOST_RINGS) {
        pool->rings[pool->ring_count++] = &ticket->bell;
    } else if (is_asleep) {
        pqbi_bell_ring(&ticket->bell);
    }
}

/* ---- Into the queue ---- */

static pqbi_ticket *blank_ticket(pqb_pool *pool)
{
    if (!pqbi_list_is_empty(&pool->spares)) {
        pqbi_ticket *const spare = pqbi_ticket_at(pool->spares.next);
        pqbi_list_remove(&spare->place);
        return spare;
    }
    pqbi_ticket *const ticket = malloc(sizeof *ticket);
    if (ticket != NULL && pqbi_bell_init(&ticket->bell))
        return ticket;
    free(ticket);
    return NULL;
}

static void enqueue(pqb_pool *pool, pqbi_ticket *ticket, pqbi_list *after)
{
    ticket->state = PQBI_TICKET_QUEUED;
    ticket->berth = NULL;
    pqbi_list_insert_after(after, &ticket->place);
    PQBI_POOL_COUNT(pool, QUEUED)++;
    pool->next_stop = pqbi_earlier(pool->next_stop, ticket->stop_at);
    if (!ticket->has_thread)
        pqbi_ticket_wake(pool, ticket);
}

int pqbi_ticket_issue(pqb_pool *pool, const pqbi_ticket *model, pqbi_ticket **ticket,
                      const char **why)
{
    if (pool->is_unusable || pool->state != PQBI_POOL_OPEN) {
        *why = pool->is_unusable ? pool->message : "the pool is being freed";
        return pool->is_unusable ? PQB_E_USAGE : PQB_E_CANCELLED;
    }
    if (PQBI_POOL_COUNT(pool, QUEUED) >= PQBI_POOL_OPTION(pool, QUEUE_LIMIT)) {
        *why = "the pool's queue is full";
        return PQB_E_LIMIT;
    }
    pqbi_ticket *const made = *ticket = blank_ticket(pool);
    if (made == NULL) {
        *why = pqb_strerror(PQB_E_MEMORY);
        return PQB_E_MEMORY;
    }

    memcpy(&made->place, &model->place, sizeof *made - offsetof(pqbi_ticket, place));
    made->sequence = ++pool->sequence;
    made->stop_code = PQB_E_DEADLINE;
    if (made->deadline_ms > 0)
        made->stop_at = made->queued_at + (int64_t)made->deadline_ms * PQBI_NS_PER_MS;
    if (made->can_give_way) {
        const pqbi_manner closest = pqbi_debts_repay(&pool->debts, made->batch);
        made->manner = closest > made->manner ? closest : made->manner;
    }
    pool->submitted += !made->has_thread;
    pqbi_list_insert_after(&pool->living, &made->living);
    enqueue(pool, made, pool->queue.previous);
    return PQB_OK;
}

void pqbi_ticket_requeue(pqb_pool *pool, pqbi_ticket *ticket)
{
    pqbi_list *after = &pool->queue;

    PQBI_ASSERT(ticket->state == PQBI_TICKET_SEATED);
    while (after->next != &pool->queue && pqbi_ticket_at(after->next)->sequence < ticket->sequence)
        after = after->next;
    ticket->queued_at = pqbi_now_ns();
    enqueue(pool, ticket, after);
    /* While it had a berth, its thread left its deadline to the driver. */
    if (ticket->stop_at != 0)
        pqbi_ticket_wake(pool, ticket);
}

/* ---- Out of it ---- */

static void dequeue(pqb_pool *pool, pqbi_ticket *ticket)
{
    PQBI_ASSERT(ticket->state == PQBI_TICKET_QUEUED);
    pqbi_list_remove(&ticket->place);
    if (--PQBI_POOL_COUNT(pool, QUEUED) == 0)
        pool->next_stop = 0;
}

void pqbi_ticket_seat(pqb_pool *pool, pqbi_ticket *ticket, pqbi_berth *berth, int64_t now)
{
    dequeue(pool, ticket);
    ticket->state = PQBI_TICKET_SEATED;
    ticket->berth = berth;
    if (now > ticket->queued_at)
        pool->queue_wait_ns += now - ticket->queued_at;
}

void pqbi_ticket_finish(pqb_pool *pool, pqbi_ticket *ticket)
{
    ticket->state = PQBI_TICKET_DONE;
    ticket->berth = NULL;
    pqbi_list_remove(&ticket->living);
    if (ticket->batch != NULL) {
        ticket->batch->flags = ticket->flags;
        ticket->batch->deadline_ms = ticket->deadline_ms;
    }
    if (!ticket->has_thread) {
        pool->submitted--;
        pqbi_list_insert_after(pool->finished.previous, &ticket->place);
    }
    pqbi_ticket_wake(pool, ticket);
}

void pqbi_ticket_retire(pqb_pool *pool, pqbi_ticket *ticket)
{
    PQBI_ASSERT(ticket->state == PQBI_TICKET_DONE && ticket->chore == NULL);
    pqbi_list_remove(&ticket->place);
    pqbi_list_insert_after(&pool->spares, &ticket->place);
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

static void describe_wait(const pqb_pool *pool, const pqbi_ticket *ticket, int code)
{
    pqbi_buffer *const message = &ticket->batch->message;

    if (code == PQB_E_CONNECTION) {
        pqbi_buffer_format(message, "the pool cannot connect: %s", pool->message);
        return;
    }
    pqbi_describe_stop(ticket->batch, code, ticket->deadline_ms);
    if (pool->state != PQBI_POOL_OPEN)
        pqbi_buffer_text(message, ", since its pool was freed");
    else if (pool->failures > 0)
        pqbi_buffer_format(message, "\nThe pool cannot connect: %s", pool->message);
    else if (!ticket->has_run)
        pqbi_buffer_text(message, " while it waited for a connection");
}

void pqbi_ticket_fail(pqb_pool *pool, pqbi_ticket *ticket, int code)
{
    dequeue(pool, ticket);
    ticket->stop_code = code;
    if (ticket->batch != NULL) {
        pqbi_end_batch(ticket->batch, code, ticket->has_run ? PQB_ROLLED_BACK : PQB_SKIPPED);
        describe_wait(pool, ticket, code);
    }
    pqbi_ticket_finish(pool, ticket);
}

void pqbi_ticket_cancel(pqb_pool *pool, pqbi_ticket *ticket)
{
    const int64_t now = pqbi_now_ns();

    if (ticket->stop_at == 0 || ticket->stop_at > now) {
        ticket->stop_at = now;
        ticket->stop_code = PQB_E_CANCELLED;
    }
    if (ticket->state == PQBI_TICKET_QUEUED)
        pqbi_ticket_fail(pool, ticket, ticket->stop_code);
    else
        pqbi_ticket_wake(pool, ticket->berth->driver);
}
