/*
 * The one rule for the end of a connection: each has a time at which it is due, and is closed by
 * the first caller who passes after that, while nobody uses it. Its age, its idle time, a dead
 * neighbour, a read-only server and a call of the user's only set that time.
 */
#include "base/os/process.h"
#include "calls/pool/pool.h"

enum {
    AT_ONCE = 1,
    /* A lifetime is cut by up to a tenth, so that a burst's connections do not end together. */
    WHOLE_LIFETIME = 10000,
    MOST_CUT = 1000,
    TRUSTED_FOR_NS = PQBI_NS_PER_SECOND,
    /* An opening that nobody goes on with counts as a connection, and its setup may hold locks. */
    LEFT_FOR_MS = 10000
};

void pqbi_connection_begin_life(pqbi_connection *connection, int64_t now)
{
    connection->is_retired = false;
    connection->opened_at = now;
    connection->lifetime_ns_per_ms =
        (int64_t)(WHOLE_LIFETIME - pqbi_random() % MOST_CUT) * (PQBI_NS_PER_MS / WHOLE_LIFETIME);
}

/* 0 for never. */
static int64_t due_at(const pqbi_connection *connection)
{
    const pqb_pool *const pool = connection->pool;
    const int64_t lifetime_ms = PQBI_POOL_OPTION(pool, MAX_LIFETIME_MS);
    const int64_t idle_ms = PQBI_POOL_OPTION(pool, MAX_IDLE_MS);
    int64_t due = 0;

    if (connection->is_retired)
        return AT_ONCE;
    if (connection->state == PQBI_CONNECTION_OPENING)
        return connection->idle_since + (int64_t)LEFT_FOR_MS * PQBI_NS_PER_MS;
    if (lifetime_ms > 0)
        due = connection->opened_at + lifetime_ms * connection->lifetime_ns_per_ms;
    if (idle_ms > 0 && PQBI_POOL_COUNT(pool, CONNECTIONS) > PQBI_POOL_OPTION(pool, MIN_CONNECTIONS))
        due = pqbi_earlier(due, connection->idle_since + idle_ms * PQBI_NS_PER_MS);
    return due;
}

bool pqbi_connection_is_due(const pqbi_connection *connection, int64_t now)
{
    if (!pqbi_upkeep_is_due(connection->pool, now))
        return false;
    const int64_t due = due_at(connection);
    return due != 0 && due <= now;
}

bool pqbi_connection_is_fit(const pqbi_connection *connection, int64_t now)
{
    return now - connection->heard_at < TRUSTED_FOR_NS && !pqbi_connection_is_due(connection, now);
}

static void plan(pqb_pool *pool, int64_t due)
{
    if (due == 0 || (pool->next_upkeep != 0 && pool->next_upkeep <= due))
        return;
    pool->next_upkeep = due;
    pqbi_request_wake(pool, &pool->loop);
}

void pqbi_plan_upkeep(const pqbi_connection *connection)
{
    plan(connection->pool, due_at(connection));
}

static bool is_unused(const pqbi_connection *connection)
{
    return connection->state == PQBI_CONNECTION_IDLE ||
           (connection->state == PQBI_CONNECTION_OPENING && connection->driver == NULL);
}

void pqbi_plan_all_upkeep(pqb_pool *pool)
{
    for (size_t n = 0; n < pool->connection_count; n++)
        if (is_unused(&pool->connections[n]))
            pqbi_plan_upkeep(&pool->connections[n]);
}

void pqbi_retire(pqb_pool *pool, pqbi_retirees which)
{
    for (size_t n = 0; n < pool->connection_count; n++)
        pool->connections[n].is_retired |=
            which == PQBI_RETIRE_ALL || is_unused(&pool->connections[n]);
    pqbi_plan_all_upkeep(pool);
}

/* The one that is due first, or NULL. Notes when that is. */
static pqbi_connection *first_due(pqb_pool *pool)
{
    pqbi_connection *first = NULL;

    pool->next_upkeep = 0;
    for (size_t n = 0; n < pool->connection_count; n++) {
        pqbi_connection *const connection = &pool->connections[n];
        const int64_t due = is_unused(connection) ? due_at(connection) : 0;
        if (due != 0 && (first == NULL || due < pool->next_upkeep)) {
            first = connection;
            pool->next_upkeep = due;
        }
    }
    return first;
}

/* It stops counting before the lock is released, so that nobody closes one too many meanwhile. */
static void close_unused(pqbi_connection *connection)
{
    pqb_pool *const pool = connection->pool;

    if (connection->state == PQBI_CONNECTION_IDLE)
        pqbi_list_remove(&connection->idle);
    PQBI_POOL_COUNT(pool, CONNECTIONS) -=
        connection->state == PQBI_CONNECTION_IDLE || connection->is_pinged;
    pool->pings -= connection->is_pinged;
    connection->is_pinged = false;
    connection->state = PQBI_CONNECTION_RESERVED;
    pqbi_pool_unlock(pool);
    pqbi_connection_disconnect(connection);
    pqbi_hosts_reset(&connection->login.hosts);
    pqbi_lock_take(&pool->lock);
    connection->state = PQBI_CONNECTION_CLOSED;
}

void pqbi_upkeep(pqb_pool *pool, int64_t now)
{
    for (;;) {
        pqbi_connection *const connection = first_due(pool);
        if (connection == NULL || pool->next_upkeep > now)
            return;
        close_unused(connection);
    }
}
