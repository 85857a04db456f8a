/* Asks the server to cancel what a connection is running. */
#include "config.h"

#include "base/codec/binary.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "base/os/socket.h"
#include "core/link/link.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CANCELLING_LIBPQ = 170000, /* the first that cancels without blocking */
    CANCEL_REQUEST = 1234 << 16 | 5678,
    /* By then PgBouncer has given up on a server that does not answer. */
    LONGEST_STAY_MS = 10 * 60 * 1000
};

/* The calls that libpq 17 added. */
struct pg_cancel_conn;
typedef struct cancel_calls {
    struct pg_cancel_conn *(*create)(PGconn *pg);
    int (*start)(struct pg_cancel_conn *connection);
    PostgresPollingStatusType (*poll)(struct pg_cancel_conn *connection);
    ConnStatusType (*status)(const struct pg_cancel_conn *connection);
    int (*socket)(const struct pg_cancel_conn *connection);
    void (*finish)(struct pg_cancel_conn *connection);
} cancel_calls;

typedef struct pqbi_cancel {
    cancel_calls libpq;
    struct pg_cancel_conn *connection; /* from libpq 17 on */
    /* Before it, the only call blocks, so we send the protocol's CancelRequest ourselves. */
    int socket;
    char packet[4 * sizeof(int32_t)];

    PostgresPollingStatusType polling;
    bool has_gone;  /* and may take effect at any moment */
    int64_t expiry; /* until then a pooler may be at work on it; or 0 */
    struct pqbi_cancel *next;
} cancel_request;

#if PQBI_HAS_LIBPQ_17

static bool find_calls(cancel_calls *calls)
{
    *calls = (cancel_calls){PQcancelCreate, PQcancelStart,  PQcancelPoll,
                            PQcancelStatus, PQcancelSocket, PQcancelFinish};
    return true;
}

#else

/* A process may hold several copies of libpq. A string from the one in use shows which it is. */
static bool find_call(void *call, const char *name)
{
    const pqbi_callable found = pqbi_function_beside(PQresStatus(PGRES_COMMAND_OK), name);
    memcpy(call, (const void *)&found, sizeof found);
    return found != NULL;
}

/* A library that was built with an older libpq may run with one that has these. */
static bool find_calls(cancel_calls *calls)
{
    return PQlibVersion() >= FIRST_CANCELLING_LIBPQ &&
           find_call((void *)&calls->create, "PQcancelCreate") &&
           find_call((void *)&calls->start, "PQcancelStart") &&
           find_call((void *)&calls->poll, "PQcancelPoll") &&
           find_call((void *)&calls->status, "PQcancelStatus") &&
           find_call((void *)&calls->socket, "PQcancelSocket") &&
           find_call((void *)&calls->finish, "PQcancelFinish");
}

#endif

/*
 * No call of libpq 14 to 16 gives the key, so this is the one place that looks inside a struct of
 * libpq's. The id beside the key shows that the layout is as expected.
 */
static bool open_socket(cancel_request *request, PGconn *pg)
{
    struct {
        pqbi_address server;
        int pid;
        int key;
    } to;
    PGcancel *const opaque = PQlibVersion() < FIRST_CANCELLING_LIBPQ ? PQgetCancel(pg) : NULL;
    if (opaque == NULL)
        return false;
    memcpy(&to, opaque, sizeof to);
    PQfreeCancel(opaque);
    if (to.pid != PQbackendPID(pg) || (size_t)to.server.length > sizeof to.server.storage)
        return false;

    const int64_t words[] = {sizeof request->packet, CANCEL_REQUEST, to.pid, to.key};
    for (size_t n = 0; n < sizeof words / sizeof *words; n++)
        pqbi_binary_put(request->packet + n * sizeof(int32_t), sizeof(int32_t), words[n]);
    request->socket = pqbi_socket_connect(&to.server);
    return request->socket >= 0;
}

/* Does what can be done now. False once the request has ended, and can hit nothing new. */
static bool advance(cancel_request *request)
{
    struct pg_cancel_conn *const connection = request->connection;

    while (request->polling == PGRES_POLLING_READING || request->polling == PGRES_POLLING_WRITING) {
        if (pqbi_socket_wait(
                connection != NULL ? request->libpq.socket(connection) : request->socket,
                request->polling == PGRES_POLLING_READING ? POLLIN : POLLOUT, -1, 0) == 0)
            return true;
        if (connection != NULL) {
            request->polling = request->libpq.poll(connection);
            request->has_gone = request->libpq.status(connection) == CONNECTION_AWAITING_RESPONSE;
        } else {
            /* The server says nothing: it closes the socket once it has signalled the backend. */
            request->has_gone =
                !request->has_gone &&
                pqbi_socket_send(request->socket, request->packet, sizeof request->packet);
            request->polling = request->has_gone ? PGRES_POLLING_READING : PGRES_POLLING_OK;
        }
    }
    return false;
}

/*
 * PgBouncer 1.18 to 1.20 exits if a request's socket is closed before it has closed it, so that
 * stays open until a later request finds it ended. This is the library's only global state. A
 * thread takes the whole list, so no two touch one request.
 */
static _Atomic(cancel_request *) abandoned;

static void let_go(cancel_request *request)
{
    if (request->has_gone && pqbi_now_ns() < request->expiry) {
        request->next = atomic_load(&abandoned);
        while (!atomic_compare_exchange_weak(&abandoned, &request->next, request))
            continue;
        return;
    }
    if (request->connection != NULL)
        request->libpq.finish(request->connection);
    else if (request->socket >= 0)
        pqbi_socket_close(request->socket);
    free(request);
}

/* NULL if memory ran out. One that cannot be started has ended. */
static cancel_request *start(PGconn *pg, bool may_meet_pooler)
{
    for (cancel_request *old = atomic_exchange(&abandoned, NULL), *next; old != NULL; old = next) {
        next = old->next;
        (void)advance(old);
        let_go(old);
    }

    cancel_request *const request = malloc(sizeof *request);
    if (request == NULL)
        return NULL;
    *request = (cancel_request){.socket = -1, .polling = PGRES_POLLING_FAILED};
    if (may_meet_pooler)
        request->expiry = pqbi_now_ns() + (int64_t)LONGEST_STAY_MS * PQBI_NS_PER_MS;
    if (find_calls(&request->libpq))
        request->connection = request->libpq.create(pg);
    if (request->connection != NULL ? request->libpq.start(request->connection) == 1
                                    : open_socket(request, pg))
        request->polling = PGRES_POLLING_WRITING;
    return request;
}

void pqbi_cancel_drop(pqbi_link *link)
{
    if (link->cancel != NULL)
        let_go(link->cancel);
    link->cancel = NULL;
}

void pqbi_cancel_drive(pqbi_link *link, bool may_meet_pooler)
{
    if (link->cancel == NULL)
        link->cancel = start(link->pg, may_meet_pooler);
    if (link->cancel == NULL || !advance(link->cancel)) {
        pqbi_cancel_drop(link);
        link->cancel_ended_at = pqbi_now_ns();
    }
}

bool pqbi_cancel_is_quiet(pqbi_link *link)
{
    if (link->cancel != NULL && !link->cancel->has_gone)
        pqbi_cancel_drop(link);
    return link->cancel == NULL;
}
