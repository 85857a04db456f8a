#include "config.h"

#include "link/cancel.h"
#include "os/wait.h"

#ifdef HAVE_PQCANCELCREATE

static bool libpq_cancels_without_blocking(void)
{
    return true;
}

#else

/* A library that was built with an older libpq may run with one that has these. */
#define IF_PRESENT __attribute__((weak))
IF_PRESENT struct pg_cancel_conn *PQcancelCreate(PGconn *pg);
IF_PRESENT int PQcancelStart(struct pg_cancel_conn *connection);
IF_PRESENT PostgresPollingStatusType PQcancelPoll(struct pg_cancel_conn *connection);
IF_PRESENT ConnStatusType PQcancelStatus(const struct pg_cancel_conn *connection);
IF_PRESENT int PQcancelSocket(const struct pg_cancel_conn *connection);
IF_PRESENT void PQcancelFinish(struct pg_cancel_conn *connection);

static bool libpq_cancels_without_blocking(void)
{
    return PQcancelCreate != NULL;
}

#endif

void pqbi_canceller_close(pqbi_canceller *canceller)
{
    if (canceller->connection != NULL)
        PQcancelFinish(canceller->connection);
    else if (canceller->active)
        pqbi_cancel_packet_close(&canceller->packet);
    *canceller = (pqbi_canceller){0};
}

void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg)
{
    *canceller = (pqbi_canceller){.polling = PGRES_POLLING_WRITING};
    if (libpq_cancels_without_blocking()) {
        canceller->connection = PQcancelCreate(pg);
        canceller->active =
            canceller->connection != NULL && PQcancelStart(canceller->connection) == 1;
    } else {
        canceller->active = pqbi_cancel_packet_open(&canceller->packet, pg);
    }
    if (!canceller->active)
        pqbi_canceller_close(canceller);
}

static bool is_under_way(const pqbi_canceller *canceller)
{
    return canceller->polling == PGRES_POLLING_READING ||
           canceller->polling == PGRES_POLLING_WRITING;
}

static bool is_ready(const pqbi_canceller *canceller)
{
    const int socket = canceller->connection != NULL ? PQcancelSocket(canceller->connection)
                                                     : canceller->packet.socket;
    const short events = canceller->polling == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    return pqbi_socket_wait(socket, events, -1, 0) != 0;
}

void pqbi_canceller_advance(pqbi_canceller *canceller)
{
    while (is_under_way(canceller) && is_ready(canceller)) {
        if (canceller->connection != NULL) {
            canceller->polling = PQcancelPoll(canceller->connection);
            canceller->asked =
                PQcancelStatus(canceller->connection) == CONNECTION_AWAITING_RESPONSE;
        } else {
            canceller->polling = pqbi_cancel_packet_poll(&canceller->packet);
            canceller->asked = canceller->packet.sent;
        }
    }
    if (!is_under_way(canceller))
        pqbi_canceller_close(canceller);
}
