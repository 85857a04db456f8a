/* The event loop as a driver: of every connection that a submitted batch has been given. */
#include "base/os/wait.h"
#include "calls/pool/pool.h"

/* Where no descriptor can tell the loop of another thread's doings, it looks this often. */
enum { BLIND_LOOK_MS = 5 };

static bool is_loops(const pqbi_connection *connection)
{
    return connection->driver == &connection->pool->loop;
}

static void advance(pqbi_connection *connection)
{
    if (connection->state != PQBI_CONNECTION_OPENING)
        (void)pqbi_send_advance(connection, false, pqbi_now_ns());
    else if (connection->pool->submitted > 0)
        pqbi_open_advance(connection, 0);
}

void pqbi_loop_turn(pqb_pool *pool)
{
    pool->is_processing = true;
    pqbi_wake_take(&pool->wake);
    pqbi_dispatch(pool, pqbi_now_ns());
    for (pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++) {
        if (!is_loops(connection))
            continue;
        advance(connection);
        pqbi_dispatch(pool, pqbi_now_ns());
    }

    /* A loop that has nothing to wait for may stop, so it leaves its openings to others. */
    for (size_t n = 0; pool->submitted == 0 && n < pool->connection_count; n++)
        if (is_loops(&pool->connections[n]))
            pool->connections[n].driver = NULL;
    pqbi_dispatch(pool, pqbi_now_ns());
    pool->is_processing = false;
}

int pqb_pool_process(pqb_pool *pool)
{
    if (pool == NULL)
        return PQB_E_MEMORY;
    pqbi_pool_enter(pool);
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
    if (connection->conn == NULL)
        return connection->wanted_events;
    return pqb_events(connection->conn);
}

size_t pqb_pool_watch(pqb_pool *pool, int *sockets, short *events, size_t capacity)
{
    size_t count = 0;

    if (pool == NULL)
        return 0;
    if (sockets == NULL || events == NULL)
        capacity = 0;
    pqbi_pool_enter(pool);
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

static int shorter(int a_ms, int b_ms)
{
    return a_ms < 0 || (b_ms >= 0 && b_ms < a_ms) ? b_ms : a_ms;
}

static int timeout_of(pqb_pool *pool)
{
    int timeout_ms = pqbi_wake_fd(&pool->wake) >= 0 ? -1 : BLIND_LOOK_MS;

    if (pqbi_wake_is_raised(&pool->wake) || !pqbi_list_is_empty(&pool->finished))
        return 0;
    for (const pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++)
        if (is_loops(connection))
            timeout_ms = shorter(timeout_ms, connection->state == PQBI_CONNECTION_OPENING
                                                 ? pqbi_open_timeout_ms(connection)
                                                 : pqbi_send_timeout_ms(connection));
    if (pool->submitted == 0)
        return timeout_ms;
    return pqbi_timeout_or(timeout_ms, pqbi_earlier(pool->next_stop, pool->next_look));
}

int pqb_pool_timeout_ms(pqb_pool *pool)
{
    if (pool == NULL)
        return -1;
    pqbi_pool_enter(pool);
    const int timeout_ms = pool->is_processing ? 0 : timeout_of(pool);
    pqbi_pool_leave(pool);
    return timeout_ms;
}

pqb_batch *pqb_pool_next_done(pqb_pool *pool)
{
    pqb_batch *batch = NULL;

    if (pool == NULL)
        return NULL;
    pqbi_pool_enter(pool);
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
