/*
 * Asks an idle connection for a sign of life. A link may have been dropped with no word to either
 * end, and a write that was sent into it would have an unknown outcome.
 */
#include "base/os/socket.h"
#include "calls/pool/pool.h"

enum { USUAL_PATIENCE_MS = 250, LEAST_PATIENCE_MS = 20 };

/*
 * To give up too early costs only a new connection, so the wait is what one took, and a margin.
 * Half of the earliest deadline is left for that connection and the batch.
 */
int64_t pqbi_ping_patience_ns(const pqbi_connection *connection, int64_t now)
{
    const int64_t least = (int64_t)LEAST_PATIENCE_MS * PQBI_NS_PER_MS;
    const int64_t next_stop = connection->pool->next_stop;
    int64_t margin = (int64_t)USUAL_PATIENCE_MS * PQBI_NS_PER_MS;

    if (next_stop != 0 && (next_stop - now) / 2 < margin)
        margin = (next_stop - now) / 2;
    return connection->opening_ns + (margin > least ? margin : least);
}

static pqbi_opening_state read_answer(PGconn *pg)
{
    if (!PQconsumeInput(pg))
        return PQBI_HAS_FAILED;
    while (!PQisBusy(pg)) {
        PGresult *const result = PQgetResult(pg);
        if (result == NULL)
            return PQBI_IS_OPEN;
        const bool is_answer = PQresultStatus(result) == PGRES_EMPTY_QUERY;
        PQclear(result);
        if (!is_answer)
            return PQBI_HAS_FAILED;
    }
    return PQBI_GOES_ON;
}

/* An empty query begins no transaction's work, and every pooler passes it on. */
pqbi_opening_state pqbi_ping_advance(pqbi_connection *connection, int timeout_ms,
                                     int64_t patience_ns)
{
    PGconn *const pg = connection->pg;

    if (connection->give_up_at == 0) {
        connection->give_up_at = pqbi_now_ns() + patience_ns;
        connection->wanted_events = POLLIN;
        /* A reset may have been sent when a loan ended, long ago. */
        if (pqb_in_flight(connection->conn) > 0)
            (void)pqb_process(connection->conn);
        return pqb_is_clean(connection->conn) && PQsendQuery(pg, "") ? PQBI_GOES_ON
                                                                     : PQBI_HAS_FAILED;
    }
    (void)pqbi_wake_wait(&connection->wake, PQsocket(pg), POLLIN, timeout_ms);

    const bool is_late = pqbi_now_ns() >= connection->give_up_at;
    const pqbi_opening_state made = read_answer(pg);
    return made == PQBI_GOES_ON && is_late ? PQBI_HAS_FAILED : made;
}
