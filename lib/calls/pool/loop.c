/* The event loop as a driver: of every connection that a submitted batch has been given. */
#include "base/os/socket.h"
#include "calls/pool/pool.h"

/* Where no descriptor can tell the loop of another thread's doings, it looks this often. */
enum { BLIND_LOOK_MS = 5 };

static bool is_loops(const pqbi_connection *connection)
{
    return connection->driver == &connection->pool->loop;
}

/* A loop that has nothing to wait for may stop, so it leaves its openings to others. */
static bool keeps_opening(const pqb_pool *pool)
{
    return pool->submitted > 0 || pqbi_lacks_connections(pool);
}

static void advance(pqbi_connection *connection)
{
    if (connection->state != PQBI_CONNECTION_OPENING)
        (void)pqbi_send_advance(connection, false, pqbi_now_ns());
    else if (keeps_opening(connection->pool))
        pqbi_open_advance(connection, 0);
}

void pqbi_loop_turn(pqb_pool *pool)
{
    const int64_t now = pqbi_now_ns();

    pool->is_processing = true;
    pqbi_wake_take(&pool->wake);
    if (pqbi_upkeep_is_due(pool, now))
        pqbi_upkeep(pool, now);
    pqbi_dispatch(pool, now);
    while (pqbi_open_for_minimum(pool, &pool->loop, now))
        continue;
    for (pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++) {
        if (!is_loops(connection))
            continue;
        advance(connection);
        pqbi_dispatch(pool, pqbi_now_ns());
    }

    for (size_t n = 0; !keeps_opening(pool) && n < pool->connection_count; n++)
        if (is_loops(&pool->connections[n]) &&
            pool->connections[n].state == PQBI_CONNECTION_OPENING)
            pqbi_opening_leave(&pool->connections[n]);
    pqbi_dispatch(pool, pqbi_now_ns());
    pool->is_processing = false;
}

int pqb_pool_process(pqb_pool *pool)
{
    const int code = pqbi_pool_enter(pool, PQBI_TO_WORK);
    if (code != PQB_OK)
        return code;
    const bool is_nested = pool->is_processing;
    if (!is_nested)
        pqbi_loop_turn(pool);
    pqbi_pool_leave(pool);
    return is_nested ? PQB_E_USAGE : PQB_OK;
}

static short events_of(const pqbi_connection *connection)
{
    if (!is_loops(connection) || connection->pg == NULL)
        return 0;
    if (connection->state == PQBI_CONNECTION_OPENING)
        return pqbi_open_events(connection);
    return pqb_events(connection->conn);
}

size_t pqb_pool_watch(pqb_pool *pool, int *sockets, short *events, size_t capacity)
{
    size_t count = 0;

    if (pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return 0;
    if (sockets == NULL || events == NULL)
        capacity = 0;
    for (size_t n = 0; n <= pool->connection_count; n++) {
        const bool is_wake = n == pool->connection_count;
        const short wanted = (short)(is_wake ? POLLIN : events_of(&pool->connections[n]));
        if (wanted == 0)
            continue;
        const int socket = is_wake ? pqbi_wake_fd(&pool->wake) : PQsocket(pool->connections[n].pg);
        if (socket >= 0 && count < capacity) {
            sockets[count] = socket;
            events[count] = wanted;
        }
        count += socket >= 0;
    }
    pqbi_pool_leave(pool);
    return count;
}

static int timeout_of(pqb_pool *pool)
{
    int timeout_ms = pqbi_wake_fd(&pool->wake) >= 0 ? -1 : BLIND_LOOK_MS;

    if (pqbi_wake_is_raised(&pool->wake) || !pqbi_list_is_empty(&pool->finished))
        return 0;
    for (const pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++)
        if (is_loops(connection))
            timeout_ms =
                pqbi_shorter_timeout(timeout_ms, connection->state == PQBI_CONNECTION_OPENING
                                                     ? pqbi_open_timeout_ms(connection)
                                                     : pqbi_send_timeout_ms(connection));
    timeout_ms = pqbi_timeout_or(timeout_ms, pool->next_upkeep);
    if (pqbi_lacks_connections(pool))
        timeout_ms = pqbi_timeout_or(timeout_ms, pqbi_minimum_due_at(pool, pqbi_now_ns()));
    if (pool->submitted == 0)
        return timeout_ms;
    return pqbi_timeout_or(timeout_ms, pqbi_earlier(pool->next_stop, pool->next_look));
}

int pqb_pool_timeout_ms(pqb_pool *pool)
{
    if (pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return -1;
    const int timeout_ms = pool->is_processing ? 0 : timeout_of(pool);
    pqbi_pool_leave(pool);
    return timeout_ms;
}

pqb_batch *pqb_pool_next_done(pqb_pool *pool)
{
    pqb_batch *batch = NULL;

    if (pqbi_pool_enter(pool, PQBI_TO_TEND) != PQB_OK)
        return NULL;
    if (!pqbi_list_is_empty(&pool->finished)) {
        pqbi_pool_request *const request = pqbi_request_at(pool->finished.next);
        batch = request->batch;
        pqbi_request_retire(pool, request);
    }
    pqbi_pool_unlock(pool);
    if (batch != NULL)
        pqbi_hand_back(pool, batch);
    atomic_fetch_sub(&pool->callers, 1);
    return batch;
}
