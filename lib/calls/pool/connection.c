/* A connection's memory, and its socket's end. */
#include "calls/pool/pool.h"

#include <stdlib.h>

void pqbi_connection_init(pqbi_connection *connection, pqb_pool *pool)
{
    connection->pool = pool;
    pqbi_pool_session_init(&connection->session);
    pqbi_batch_init(&connection->own, 0);
    connection->own.has_owner = connection->own.recurs = true;
}

void pqbi_connection_disconnect(pqbi_connection *connection)
{
    connection->was_lost = connection->conn != NULL && *pqb_conn_error_message(connection->conn);
    pqb_detach(connection->conn);
    PQfinish(connection->pg);
    connection->refused_writes = 0;
    connection->conn = NULL;
    connection->pg = NULL;
}

void pqbi_connection_reset(pqbi_connection *connection, const pqbi_asides *reset)
{
    if (connection->session.can_reset) {
        pqbi_queue_rollback(connection->conn, reset, 0);
        pqbi_note_reset(&connection->session);
    }
    if (connection->session.can_reset && pqb_in_flight(connection->conn) > 0)
        pqbi_send_queued(connection->conn);
    else
        pqbi_connection_disconnect(connection);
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
    pqbi_pool_session_free(&connection->session);
    pqbi_wake_free(&connection->wake);
    free(connection->send.members);
    free(connection->guards);
    free(connection->prelude);
}
