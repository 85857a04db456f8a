/* The event loop as a driver: of the connections of submitted batches, and of half-open ones. */
#include "base/os/socket.h"
#include "calls/pool/pool.h"

/* Where no descriptor can tell the loop of another thread's doings, it looks this often. */
enum { BLIND_LOOK_MS = 5 };

/* A loop that has nothing to wait for leaves half-open connections to others. */
static bool is_loops(const pqbi_connection *connection)
{
    const pqb_pool *const pool = connection->pool;

    if (connection->state != PQBI_CONNECTION_OPENING)
        return connection->driver == &pool->loop;
    return connection->driver == NULL && (pool->submitted > 0 || pqbi_lack_of(pool) > 0);
}

static pqbi_connection *next_to_open(const pqb_pool *pool, int64_t now)
{
    const int64_t lack = pqbi_lack_of(pool);
    return pqbi_next_opening(pool, pool->submitted > 0 && pool->wanted > lack ? pool->wanted : lack,
                             false, now);
}

void pqbi_loop_turn(pqb_pool *pool)
{
    const int64_t now = pqbi_now_ns();

    pool->is_processing = true;
    pqbi_wake_take(&pool->wake);
    pqbi_dispatch(pool, now);
    for (pqbi_connection *closed; (closed = next_to_open(pool, now)) != NULL;)
        pqbi_open_advance(closed, &pool->loop, 0);
    for (size_t n = 0; n < pool->connection_count; n++) {
        pqbi_connection *const connection = &pool->connections[n];
        /* By the next turn a ping's answer may be too old, so the work follows it at once. */
        for (bool is_due = true; is_due && is_loops(connection);) {
            if (connection->state == PQBI_CONNECTION_OPENING)
                pqbi_open_advance(connection, &pool->loop, 0);
            else
                (void)pqbi_send_advance(connection, false, pqbi_now_ns());
            pqbi_dispatch(pool, pqbi_now_ns());
            is_due = connection->state == PQBI_CONNECTION_RESERVED && connection->send.pings;
        }
    }
    pqbi_upkeep(pool, now);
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
    return (short)(connection->conn != NULL ? pqb_events(connection->conn)
                                            : connection->login.events);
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
    const int64_t now = pqbi_now_ns();
    int timeout_ms = pqbi_wake_fd(&pool->wake) >= 0 ? -1 : BLIND_LOOK_MS;

    if (pool->is_processing || pqbi_wake_is_raised(&pool->wake) ||
        !pqbi_list_is_empty(&pool->finished) || next_to_open(pool, now) != NULL)
        return 0;
    for (const pqbi_connection *connection = pool->connections;
         connection < pool->connections + pool->connection_count; connection++)
        if (is_loops(connection))
            timeout_ms =
                pqbi_shorter_timeout(timeout_ms, connection->state == PQBI_CONNECTION_OPENING
                                                     ? pqbi_open_timeout_ms(connection)
                                                     : pqbi_send_timeout_ms(connection));
    if (pqbi_lack_of(pool) > 0 && pool->retry_at > now)
        timeout_ms = pqbi_timeout_or(timeout_ms, pool->retry_at);
    if (pool->submitted > 0)
        timeout_ms = pqbi_timeout_or(timeout_ms, pqbi_earlier(pool->next_stop, pool->next_look));
    return pqbi_timeout_or(timeout_ms, pool->next_upkeep);
}

int pqb_pool_timeout_ms(pqb_pool *pool)
{
    if (pqbi_pool_enter(pool, PQBI_TO_WORK) != PQB_OK)
        return -1;
    const int timeout_ms = timeout_of(pool);
    pqbi_pool_leave(pool);
    return timeout_ms;
}
