/* A connection's memory, and its socket's end. */
#include "calls/pool/pool.h"

#include <stdlib.h>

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
    connection->was_lost = connection->conn != NULL && *pqb_conn_error_message(connection->conn);
    pqb_detach(connection->conn);
    PQfinish(connection->pg);
    connection->conn = NULL;
    connection->pg = NULL;
}

void pqbi_connection_lose(pqbi_connection *connection)
{
    pqbi_connection_disconnect(connection);
    connection->was_lost = true;
}

void pqbi_connection_free(pqbi_connection *connection)
{
    pqbi_connection_disconnect(connection);
    pqbi_hosts_reset(&connection->login.hosts);
    pqbi_batch_release(&connection->own);
    pqbi_batch_release(&connection->lifting);
    pqbi_batch_release(&connection->shared);
    pqbi_wake_free(&connection->wake);
    free(connection->send.members);
}
