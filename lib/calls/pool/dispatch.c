/* Decides who gets a free connection, and who opens a new one. */
#include "calls/pool/pool.h"

enum { NS_PER_US = 1000 };

static bool is_lively(const pqbi_connection *connection, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    const int64_t long_ago = now - (int64_t)pqbi_lock_wait_ms(pool) * PQBI_NS_PER_MS;

    switch (connection->state) {
    case PQBI_CONNECTION_CLOSED:
    case PQBI_CONNECTION_OPENING:
        return pool->failures == 0;
    case PQBI_CONNECTION_IDLE:
    case PQBI_CONNECTION_RESERVED:
        return true;
    case PQBI_CONNECTION_SENDING:
        return !connection->send.is_lone ||
               (!connection->send.is_held &&
                connection->send.started_at + connection->quickest_send > long_ago);
    case PQBI_CONNECTION_LENT:
        break;
    }
    return false;
}

size_t pqbi_other_lively_connections(const pqbi_connection *connection, int64_t now, size_t enough)
{
    const pqb_pool *const pool = connection->pool;
    size_t count = 0;

    for (size_t n = 0; n < pool->connection_count && count < enough; n++)
        count += &pool->connections[n] != connection && is_lively(&pool->connections[n], now);
    return count;
}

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
        if (request->is_away)
            continue;
        if (request->rests_until > now && pqbi_other_lively_connections(connection, now, 1) == 0) {
            pool->next_look = pqbi_earlier(pool->next_look, request->rests_until);
            continue;
        }
        pqbi_list_remove(&connection->idle);
        connection->state = PQBI_CONNECTION_RESERVED;
        connection->first = request;
        connection->driver = pqbi_driver_for(pool, request);
        pqbi_request_assign(pool, request, connection, now);
        pqbi_request_wake(pool, request);
    }
}

/* A loop with nothing submitted may never be turned again. */
static bool lacks_driver(const pqb_pool *pool, const pqbi_connection *connection)
{
    return connection->driver == NULL ||
           (connection->driver == &pool->loop && pool->submitted == 0 && !pool->is_processing);
}

/* A connection that nobody is opening, or NULL. One that is half open comes first. */
static pqbi_connection *connection_to_open(pqb_pool *pool, int64_t now)
{
    pqbi_connection *closed = NULL;
    size_t opening = 0;

    for (size_t n = 0; n < pool->connection_count; n++) {
        pqbi_connection *const connection = &pool->connections[n];
        if (connection->state == PQBI_CONNECTION_OPENING && lacks_driver(pool, connection))
            return connection;
        opening += connection->state == PQBI_CONNECTION_OPENING;
        if (connection->state == PQBI_CONNECTION_CLOSED && closed == NULL)
            closed = connection;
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
static void assign_openings(pqb_pool *pool, int64_t now)
{
    for (pqbi_list *place = pool->queue.previous; place != &pool->queue; place = place->previous) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        if (request->opening != NULL)
            continue;
        pqbi_connection *const connection = connection_to_open(pool, now);
        if (connection == NULL)
            return;
        connection->state = PQBI_CONNECTION_OPENING;
        connection->driver = pqbi_driver_for(pool, request);
        if (request->has_thread)
            request->opening = connection;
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
    if ((size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) < pool->connection_count)
        assign_openings(pool, now);
    if (pool->next_look != 0 && !pqbi_list_is_empty(&pool->queue))
        set_alarm(pool, former_look);

    PQBI_POOL_COUNT(pool, QUEUE_WAIT_US) += pool->queue_wait_ns / NS_PER_US;
    pool->queue_wait_ns %= NS_PER_US;
}
