/* Decides who gets a free connection, and who opens a new one. */
#include "calls/pool/pool.h"

enum { NS_PER_US = 1000 };

static bool is_lively(const pqbi_berth *berth, int64_t now)
{
    const pqb_pool *const pool = berth->pool;
    const int64_t long_ago = now - (int64_t)pqbi_lock_wait_ms(pool) * PQBI_NS_PER_MS;

    switch (berth->state) {
    case PQBI_BERTH_CLOSED:
    case PQBI_BERTH_OPENING:
        return pool->failures == 0;
    case PQBI_BERTH_IDLE:
    case PQBI_BERTH_RESERVED:
        return true;
    case PQBI_BERTH_SENDING:
        return !berth->send.is_lone ||
               (!berth->send.is_held && berth->send.started_at + berth->quickest_send > long_ago);
    case PQBI_BERTH_LENT:
        break;
    }
    return false;
}

size_t pqbi_other_lively_berths(const pqbi_berth *berth, int64_t now, size_t enough)
{
    const pqb_pool *const pool = berth->pool;
    size_t count = 0;

    for (size_t n = 0; n < pool->berth_count && count < enough; n++)
        count += &pool->berths[n] != berth && is_lively(&pool->berths[n], now);
    return count;
}

static void end_stopped_tickets(pqb_pool *pool, int64_t now)
{
    int64_t next_stop = 0;

    for (pqbi_list *place = pool->queue.next; place != &pool->queue;) {
        pqbi_ticket *const ticket = pqbi_ticket_at(place);
        place = place->next;
        if (ticket->stop_at != 0 && ticket->stop_at <= now)
            pqbi_ticket_fail(pool, ticket, ticket->stop_code);
        else
            next_stop = pqbi_earlier(next_stop, ticket->stop_at);
    }
    pool->next_stop = next_stop;
}

static void reserve_idle_berths(pqb_pool *pool, int64_t now)
{
    for (pqbi_list *place = pool->queue.next;
         place != &pool->queue && !pqbi_list_is_empty(&pool->idle);) {
        pqbi_berth *const berth = PQBI_CONTAINER(pool->idle.next, pqbi_berth, idle);
        pqbi_ticket *const ticket = pqbi_ticket_at(place);
        place = place->next;
        if (ticket->is_away)
            continue;
        if (ticket->rests_until > now && pqbi_other_lively_berths(berth, now, 1) == 0) {
            pool->next_look = pqbi_earlier(pool->next_look, ticket->rests_until);
            continue;
        }
        pqbi_list_remove(&berth->idle);
        berth->state = PQBI_BERTH_RESERVED;
        berth->lead = ticket;
        berth->driver = pqbi_driver_for(pool, ticket);
        pqbi_ticket_seat(pool, ticket, berth, now);
        pqbi_ticket_wake(pool, ticket);
    }
}

/* A loop with nothing submitted may never be turned again. */
static bool lacks_driver(const pqb_pool *pool, const pqbi_berth *berth)
{
    return berth->driver == NULL ||
           (berth->driver == &pool->loop && pool->submitted == 0 && !pool->is_processing);
}

/* A berth that nobody is opening, or NULL. One that is half open comes first. */
static pqbi_berth *berth_to_open(pqb_pool *pool, int64_t now)
{
    pqbi_berth *closed = NULL;
    size_t opening = 0;

    for (size_t n = 0; n < pool->berth_count; n++) {
        pqbi_berth *const berth = &pool->berths[n];
        if (berth->state == PQBI_BERTH_OPENING && lacks_driver(pool, berth))
            return berth;
        opening += berth->state == PQBI_BERTH_OPENING;
        if (berth->state == PQBI_BERTH_CLOSED && closed == NULL)
            closed = berth;
    }
    /* A server that refuses is asked by one at a time. */
    if (closed == NULL || (int64_t)opening >= PQBI_POOL_COUNT(pool, QUEUED) ||
        (pool->failures > 0 && opening > 0))
        return NULL;
    if (pool->failures == 0 || pool->retry_at <= now)
        return closed;
    pool->next_look = pqbi_earlier(pool->next_look, pool->retry_at);
    return NULL;
}

/* The last to come have the longest wait ahead, so they lose least by it. */
static void assign_chores(pqb_pool *pool, int64_t now)
{
    for (pqbi_list *place = pool->queue.previous; place != &pool->queue; place = place->previous) {
        pqbi_ticket *const ticket = pqbi_ticket_at(place);
        if (ticket->chore != NULL)
            continue;
        pqbi_berth *const berth = berth_to_open(pool, now);
        if (berth == NULL)
            return;
        berth->state = PQBI_BERTH_OPENING;
        berth->driver = pqbi_driver_for(pool, ticket);
        if (ticket->has_thread)
            ticket->chore = berth;
        pqbi_ticket_wake(pool, ticket);
    }
}

/* The library has no timer, so the first in the queue keeps the time. */
static void set_alarm(pqb_pool *pool, int64_t former_look)
{
    pqbi_ticket *const first = pqbi_ticket_at(pool->queue.next);

    if (pool->next_look != former_look || pool->timekeeper != first->sequence)
        pqbi_ticket_wake(pool, first);
    pool->timekeeper = first->sequence;
}

void pqbi_dispatch(pqb_pool *pool, int64_t now)
{
    const int64_t former_look = pool->next_look;

    pool->next_look = 0;
    if (pool->next_stop != 0 && pool->next_stop <= now)
        end_stopped_tickets(pool, now);
    reserve_idle_berths(pool, now);
    if ((size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) < pool->berth_count)
        assign_chores(pool, now);
    if (pool->next_look != 0 && !pqbi_list_is_empty(&pool->queue))
        set_alarm(pool, former_look);

    PQBI_POOL_COUNT(pool, QUEUE_WAIT_US) += pool->queue_wait_ns / NS_PER_US;
    pool->queue_wait_ns %= NS_PER_US;
}
