#include "config.h"

#include "link/cancel.h"
#include "os/loader.h"
#include "os/wait.h"

#include <string.h>

#ifdef HAVE_PQCANCELCREATE

static bool find_calls(pqbi_cancel_calls *calls)
{
    *calls = (pqbi_cancel_calls){PQcancelCreate, PQcancelStart,  PQcancelPoll,
                                 PQcancelStatus, PQcancelSocket, PQcancelFinish};
    return true;
}

#else

/* A process may hold several copies of libpq. A string from the one in use shows which it is. */
static bool find_call(void *call, const char *name)
{
    const pqbi_function found = pqbi_function_beside(PQresStatus(PGRES_COMMAND_OK), name);
    memcpy(call, (const void *)&found, sizeof found);
    return found != NULL;
}

/* A library that was built with an older libpq may run with one that has these. */
static bool find_calls(pqbi_cancel_calls *calls)
{
    return PQlibVersion() >= PQBI_FIRST_CANCELLING_LIBPQ &&
           find_call((void *)&calls->create, "PQcancelCreate") &&
           find_call((void *)&calls->start, "PQcancelStart") &&
           find_call((void *)&calls->poll, "PQcancelPoll") &&
           find_call((void *)&calls->status, "PQcancelStatus") &&
           find_call((void *)&calls->socket, "PQcancelSocket") &&
           find_call((void *)&calls->finish, "PQcancelFinish");
}

#endif

void pqbi_canceller_close(pqbi_canceller *canceller)
{
    if (canceller->connection != NULL)
        canceller->libpq.finish(canceller->connection);
    else if (canceller->active)
        pqbi_cancel_packet_close(&canceller->packet);
    *canceller = (pqbi_canceller){0};
}

void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg)
{
    *canceller = (pqbi_canceller){.polling = PGRES_POLLING_WRITING};
    if (find_calls(&canceller->libpq)) {
        canceller->connection = canceller->libpq.create(pg);
        canceller->active =
            canceller->connection != NULL && canceller->libpq.start(canceller->connection) == 1;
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
    const int socket = canceller->connection != NULL
                           ? canceller->libpq.socket(canceller->connection)
                           : canceller->packet.socket;
    const short events = canceller->polling == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    return pqbi_socket_wait(socket, events, -1, 0) != 0;
}

void pqbi_canceller_advance(pqbi_canceller *canceller)
{
    while (is_under_way(canceller) && is_ready(canceller)) {
        if (canceller->connection != NULL) {
            canceller->polling = canceller->libpq.poll(canceller->connection);
            canceller->asked =
                canceller->libpq.status(canceller->connection) == CONNECTION_AWAITING_RESPONSE;
        } else {
            canceller->polling = pqbi_cancel_packet_poll(&canceller->packet);
            canceller->asked = canceller->packet.sent;
        }
    }
    if (!is_under_way(canceller))
        pqbi_canceller_close(canceller);
}
