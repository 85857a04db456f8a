/* A connection's memory, and its way back among the idle or the closed ones. */
#include "base/os/wait.h"
#include "calls/pool/pool.h"

#include <stdlib.h>

/* Under load a connection is idle for microseconds, and a look would cost each send a call. */
enum { LOOK_AFTER_NS = PQBI_NS_PER_MS };

void pqbi_connection_init(pqbi_connection *connection, pqb_pool *pool)
{
    connection->pool = pool;
    pqbi_wake_init(&connection->wake);
    pqbi_batch_init(&connection->own, 0);
    pqbi_batch_init(&connection->lifting, 0);
    pqbi_batch_init(&connection->shared, PQB_MERGE);
    connection->shared.recurs = true;
}

void pqbi_connection_disconnect(pqbi_connection *connection)
{
    pqb_detach(connection->conn);
    PQfinish(connection->pg);
    connection->conn = NULL;
    connection->pg = NULL;
}

void pqbi_connection_free(pqbi_connection *connection)
{
    pqbi_connection_disconnect(connection);
    pqbi_hosts_reset(&connection->hosts);
    pqbi_batch_release(&connection->own);
    pqbi_batch_release(&connection->lifting);
    pqbi_batch_release(&connection->shared);
    pqbi_wake_free(&connection->wake);
    free(connection->send.members);
}

/* Nobody listens on it, so all that an idle server can have to say is its last word. */
bool pqbi_connection_check(pqbi_connection *connection, int64_t now)
{
    if (now - connection->idle_since < LOOK_AFTER_NS)
        return true;
    pqbi_pool_unlock(connection->pool);
    if (pqbi_socket_wait(PQsocket(connection->pg), POLLIN, -1, 0) != 0)
        pqbi_connection_disconnect(connection);
    pqbi_lock_take(&connection->pool->lock);
    return connection->pg != NULL;
}

void pqbi_connection_release(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;

    connection->driver = NULL;
    connection->first = NULL;
    if (connection->pg != NULL) {
        connection->state = PQBI_CONNECTION_IDLE;
        connection->idle_since = now;
        pqbi_list_insert_after(&pool->idle, &connection->idle);
    } else {
        connection->state = PQBI_CONNECTION_CLOSED;
        PQBI_POOL_COUNT(pool, CONNECTIONS)--;
        pool->last_open_at = now;
    }
}
