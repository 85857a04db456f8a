/*
 * Decides who gets a free connection. A harmless batch waits for as long as its crowd has as many
 * sends under way as its width allows. A send that is late, as one that waits for a lock, does not
 * count, nor do threads that are late to wake.
 */
#include "calls/pool/pool.h"

/* A smaller send saves too little to leave a second connection idle for it. */
enum { LEAST_PART = 4 };

enum { NS_PER_US = 1000, LATE_AFTER_NS = 10 * PQBI_NS_PER_MS, LATE_AFTER_TRIPS = 2 };

static void pass_over_late_sends(pqb_pool *pool, int64_t now)
{
    pool->next_late = 0;
    for (pqbi_crowd *crowd = pool->crowds; crowd < pool->crowds + PQBI_CROWDS; crowd++) {
        crowd->late_at = crowd->late_at > now ? crowd->late_at : 0;
        pool->next_late = pqbi_earlier(pool->next_late, crowd->late_at);
    }
    for (size_t n = 0; n < pool->connection_count; n++) {
        pqbi_connection *const connection = &pool->connections[n];
        if (connection->late_at <= now)
            pqbi_crowd_make_room(connection);
        if (connection->crowd != NULL)
            pool->next_late = pqbi_earlier(pool->next_late, connection->late_at);
    }
}

/*
 * How many of its queued requests could have a connection now. Callers come back one by one, and
 * the first would take a whole send for itself. So a send waits for its part of the crowd, for as
 * long as another is under way or threads are waking that the last has answered.
 */
static size_t unheld(const pqb_pool *pool, const pqbi_crowd *crowd)
{
    const size_t allowed = pqbi_sends_allowed(crowd);
    const size_t room = allowed > crowd->sends ? allowed - crowd->sends : 0;
    const size_t part = crowd != &pool->crowds[PQBI_CROWD_OTHERS] ? crowd->size / allowed : 0;
    size_t ready = part >= (allowed > 1 ? LEAST_PART : 1) ? crowd->queued / part : crowd->queued;

    if (ready == 0 && crowd->sends == 0 && (crowd->late_at == 0 || crowd->waking == 0))
        ready = crowd->queued > 0;
    return room < ready ? room : ready;
}

static int64_t connections_wanted(const pqb_pool *pool)
{
    size_t wanted = 0;

    for (size_t kind = 0; kind < PQBI_CROWDS; kind++)
        wanted += unheld(pool, &pool->crowds[kind]);
    return (int64_t)wanted;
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
    for (pqbi_list *place = pool->queue.next; place != &pool->queue &&
                                              !pqbi_list_is_empty(&pool->idle) &&
                                              connections_wanted(pool) > 0;) {
        pqbi_connection *const connection = PQBI_CONTAINER(pool->idle.next, pqbi_connection, idle);
        pqbi_pool_request *const request = pqbi_request_at(place);
        place = place->next;
        if (!pqbi_connection_is_fit(connection, now))
            return;
        if (request->is_away || unheld(pool, request->crowd) == 0)
            continue;
        pqbi_list_remove(&connection->idle);
        connection->state = PQBI_CONNECTION_RESERVED;
        connection->first = request;
        connection->driver = pqbi_driver_for(pool, request);
        connection->crowd = request->crowd;
        connection->crowd->sends++;
        connection->late_at = now + LATE_AFTER_NS + LATE_AFTER_TRIPS * connection->quickest_send;
        pool->next_late = pqbi_earlier(pool->next_late, connection->late_at);
        pqbi_request_assign(pool, request, connection, now);
        pqbi_request_wake(pool, request);
    }
}

void pqbi_await_return(pqb_pool *pool, pqbi_crowd *crowd, int64_t now)
{
    crowd->late_at = now + LATE_AFTER_NS;
    pool->next_late = pqbi_earlier(pool->next_late, crowd->late_at);
}

/* The library has no timer, so the first in the queue keeps the time. */
static void set_alarm(pqb_pool *pool, int64_t now)
{
    pqbi_pool_request *const first = pqbi_request_at(pool->queue.next);

    if (first->alarm > now && first->alarm <= pool->next_look)
        return;
    first->alarm = pool->next_look;
    pqbi_request_wake(pool, first);
}

void pqbi_dispatch(pqb_pool *pool, int64_t now)
{
    if (pool->next_stop != 0 && pool->next_stop <= now)
        end_stopped_requests(pool, now);
    if (pool->next_late != 0 && pool->next_late <= now)
        pass_over_late_sends(pool, now);
    reserve_idle_connections(pool, now);

    const int64_t wanted = connections_wanted(pool);
    const bool has_spare = !pqbi_list_is_empty(&pool->idle) ||
                           (size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) < pool->connection_count;
    pool->next_look = has_spare && wanted < PQBI_POOL_COUNT(pool, QUEUED) ? pool->next_late : 0;
    if (wanted > 0)
        pqbi_assign_openings(pool, wanted, now);
    if (pqbi_lacks_connections(pool))
        pqbi_request_wake(pool, &pool->loop);
    if (pool->next_look != 0 && !pqbi_list_is_empty(&pool->queue))
        set_alarm(pool, now);

    PQBI_POOL_COUNT(pool, QUEUE_WAIT_US) += pool->queue_wait_ns / NS_PER_US;
    pool->queue_wait_ns %= NS_PER_US;
}
