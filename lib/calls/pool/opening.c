/*
 * Decides which connection is opened next, and by whom. To ping an idle one is a short way to open
 * it, and is driven in the same way.
 */
#include "calls/pool/pool.h"

/* A loop with nothing submitted may never be turned again. */
static bool lacks_driver(const pqbi_connection *connection, const pqbi_pool_request *asker)
{
    const pqb_pool *const pool = connection->pool;

    return connection->driver == NULL || (connection->driver == &pool->loop && asker->has_thread &&
                                          pool->submitted == 0 && !pool->is_processing);
}

/* What the connections that are neither busy nor fit for use have to offer. */
typedef struct survey {
    pqbi_connection *half_pinged; /* these two lack a driver */
    pqbi_connection *half_open;
    pqbi_connection *closed;
    int64_t pings; /* under way */
    int64_t logins;
} survey;

static survey look_around(const pqb_pool *pool, const pqbi_pool_request *asker)
{
    survey found = {0};

    for (size_t n = pool->connection_count; n-- > 0;) {
        pqbi_connection *const connection = &pool->connections[n];
        if (connection->state == PQBI_CONNECTION_CLOSED)
            found.closed = connection;
        else if (connection->state != PQBI_CONNECTION_OPENING)
            continue;
        else if (lacks_driver(connection, asker))
            *(connection->is_pinged ? &found.half_pinged : &found.half_open) = connection;
        else
            ++*(connection->is_pinged ? &found.pings : &found.logins);
    }
    return found;
}

/* A server that refuses is asked by one at a time, after a pause. */
static pqbi_connection *next_login(const pqb_pool *pool, const survey *found, int64_t wanted)
{
    if (found->half_open != NULL)
        return found->half_open;
    return found->logins < wanted && (pool->failures == 0 || found->logins == 0) ? found->closed
                                                                                 : NULL;
}

static int64_t may_start_at(const pqbi_connection *connection, int64_t now)
{
    const pqb_pool *const pool = connection->pool;
    return connection->state == PQBI_CONNECTION_CLOSED && pool->failures > 0 ? pool->retry_at : now;
}

static void take(pqbi_connection *connection, pqbi_pool_request *driver, int64_t now)
{
    if (connection->state == PQBI_CONNECTION_OPENING) {
        connection->unattended_ns += now - connection->idle_since;
    } else {
        connection->is_pinged = connection->state == PQBI_CONNECTION_IDLE;
        connection->unattended_ns = 0;
        connection->give_up_at = 0;
        if (connection->is_pinged)
            pqbi_list_remove(&connection->idle);
        else
            pqbi_connection_begin_life(connection, now);
    }
    connection->state = PQBI_CONNECTION_OPENING;
    connection->idle_since = now;
    connection->driver = driver;
    if (driver->has_thread)
        driver->opening = connection;
}

void pqbi_opening_leave(pqbi_connection *connection)
{
    connection->driver->opening = NULL;
    connection->driver = NULL;
    pqbi_plan_upkeep(connection);
}

/* ---- For those who wait ---- */

static pqbi_connection *idle_to_ping(pqb_pool *pool, int64_t now)
{
    for (pqbi_list *link = pool->idle.next; link != &pool->idle; link = link->next) {
        pqbi_connection *const connection = PQBI_CONTAINER(link, pqbi_connection, idle);
        if (!pqbi_connection_is_fit(connection, now) && !pqbi_connection_is_due(connection, now))
            return connection;
    }
    return NULL;
}

static pqbi_connection *next_for_queue(pqb_pool *pool, const pqbi_pool_request *asker,
                                       int64_t wanted, int64_t now)
{
    const survey found = look_around(pool, asker);

    wanted -= found.pings;
    if (wanted <= 0 || found.half_pinged != NULL)
        return found.half_pinged;
    pqbi_connection *const idle = idle_to_ping(pool, now);
    if (idle != NULL)
        return idle;
    pqbi_connection *const connection = next_login(pool, &found, wanted);
    if (connection == NULL || may_start_at(connection, now) <= now)
        return connection;
    pool->next_look = pqbi_earlier(pool->next_look, pool->retry_at);
    return NULL;
}

/* The last to come have the longest wait ahead, so they lose least by it. */
void pqbi_assign_openings(pqb_pool *pool, int64_t wanted, int64_t now)
{
    /* Only a thread that is awake can close what is due, and so make room. */
    if (pqbi_upkeep_is_due(pool, now))
        pqbi_request_wake(pool, pqbi_request_at(pool->queue.next));
    if ((size_t)PQBI_POOL_COUNT(pool, CONNECTIONS) == pool->connection_count &&
        pqbi_list_is_empty(&pool->idle) && pool->pings == 0)
        return;

    for (pqbi_list *place = pool->queue.previous; place != &pool->queue; place = place->previous) {
        pqbi_pool_request *const request = pqbi_request_at(place);
        if (request->opening != NULL)
            continue;
        pqbi_connection *const connection = next_for_queue(pool, request, wanted, now);
        if (connection == NULL)
            return;
        pool->pings += connection->state == PQBI_CONNECTION_IDLE;
        take(connection, pqbi_driver_for(pool, request), now);
        pqbi_request_wake(pool, request);
    }
}

/* ---- For the least number ---- */

static pqbi_connection *next_for_minimum(const pqb_pool *pool, const pqbi_pool_request *asker)
{
    if (!pqbi_lacks_connections(pool))
        return NULL;
    const survey found = look_around(pool, asker);
    return next_login(pool, &found,
                      PQBI_POOL_OPTION(pool, MIN_CONNECTIONS) - PQBI_POOL_COUNT(pool, CONNECTIONS));
}

int64_t pqbi_minimum_due_at(const pqb_pool *pool, int64_t now)
{
    const pqbi_connection *const connection = next_for_minimum(pool, &pool->loop);
    return connection != NULL ? may_start_at(connection, now) : 0;
}

bool pqbi_open_for_minimum(pqb_pool *pool, pqbi_pool_request *driver, int64_t now)
{
    pqbi_connection *const connection = next_for_minimum(pool, driver);

    if (connection == NULL || may_start_at(connection, now) > now)
        return false;
    take(connection, driver, now);
    return true;
}
