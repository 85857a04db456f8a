/* Decides who gets a free connection. */
#include "calls/pool/pool.h"

enum { NS_PER_US = 1000 };

static void end_stopped_requests(pqb_pool *pool, int64_t now)
{
    int64_t next_stop = 0;

    for (pqbi_list *place = pool->queue.next; place != &pool->queue;) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (request->stop_at != 0 && request->stop_at <= now)
            pqbi_request_fail(pool, request, request->stop_code);
        else
            next_stop = pqbi_earlier(next_stop, request->stop_at);
    }
    pool->next_stop = next_stop;
}

static void reserve_idle_connections(pqb_pool *pool, int64_t now)
{
    for (pqbi_list *place = pool->queue.next;
         place != &pool->queue && !pqbi_list_is_empty(&pool->idle);) {
        pqbi_connection *const connection = PQBI_CONTAINER(pool->idle.next, pqbi_connection, idle);
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (!pqbi_connection_is_fit(connection, now))
            return;
        if (request->is_away)
            continue;
        pqbi_list_remove(&connection->idle);
        connection->state = PQBI_CONNECTION_RESERVED;
        connection->first = request;
        connection->driver = pqbi_driver_for(pool, request);
        pqbi_request_assign(pool, request, connection, now);
        pqbi_request_wake(pool, request);
    }
}

/* The library has no timer, so the first in the queue keeps the time. */
static void set_alarm(pqb_pool *pool, int64_t former_look)
{
    pqbi_pool_request *const first = pqbi_request_at(pool->queue.next);

    if (pool->next_look != former_look || pool->timekeeper != first->sequence)
        pqbi_request_wake(pool, first);
    pool->timekeeper = first->sequence;
}

void pqbi_dispatch(pqb_pool *pool, int64_t now)
{
    const int64_t former_look = pool->next_look;

    pool->next_look = 0;
    if (pool->next_stop != 0 && pool->next_stop <= now)
        end_stopped_requests(pool, now);
    reserve_idle_connections(pool, now);
    if (!pqbi_list_is_empty(&pool->queue))
        pqbi_assign_openings(pool, now);
    if (pqbi_lacks_connections(pool))
        pqbi_request_wake(pool, &pool->loop);
    if (pool->next_look != 0 && !pqbi_list_is_empty(&pool->queue))
        set_alarm(pool, former_look);

    PQBI_POOL_COUNT(pool, QUEUE_WAIT_US) += pool->queue_wait_ns / NS_PER_US;
    pool->queue_wait_ns %= NS_PER_US;
}
