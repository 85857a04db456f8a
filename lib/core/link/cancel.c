#include "config.h"

#include "base/os/clock.h"
#include "base/os/loader.h"
#include "base/os/wait.h"
#include "core/link/cancel.h"

#include <stdatomic.h>
#include <stdlib.h>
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

/* By then PgBouncer has given up on a server that does not answer. */
enum { LONGEST_STAY_MS = 10 * 60 * 1000 };

typedef struct abandoned_request {
    pqbi_canceller canceller;
    int64_t expiry;
    struct abandoned_request *next;
} abandoned_request;

/* The library's only global state. A thread takes the whole list, so no two touch one request. */
static _Atomic(abandoned_request *) abandoned;

static void keep_open(abandoned_request *request)
{
    request->next = atomic_load(&abandoned);
    while (!atomic_compare_exchange_weak(&abandoned, &request->next, request))
        continue;
}

static void close_ended_requests(void)
{
    for (abandoned_request *request = atomic_exchange(&abandoned, NULL), *next; request != NULL;
         request = next) {
        next = request->next;
        pqbi_canceller_advance(&request->canceller);
        if (request->canceller.active && pqbi_now_ns() < request->expiry) {
            keep_open(request);
        } else {
            pqbi_canceller_close(&request->canceller);
            free(request);
        }
    }
}

void pqbi_canceller_abandon(pqbi_canceller *canceller)
{
    abandoned_request *const request =
        canceller->asked && canceller->may_meet_pooler ? malloc(sizeof *request) : NULL;

    if (request == NULL) {
        pqbi_canceller_close(canceller);
        return;
    }
    request->canceller = *canceller;
    request->expiry = pqbi_now_ns() + (int64_t)LONGEST_STAY_MS * PQBI_NS_PER_MS;
    keep_open(request);
    *canceller = (pqbi_canceller){0};
}

void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg, bool may_meet_pooler)
{
    close_ended_requests();
    *canceller =
        (pqbi_canceller){.polling = PGRES_POLLING_WRITING, .may_meet_pooler = may_meet_pooler};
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
