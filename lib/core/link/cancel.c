#include "config.h"

#include "base/codec/binary.h"
#include "base/os/clock.h"
#include "base/os/process.h"
#include "base/os/socket.h"
#include "core/link/cancel.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    FIRST_CANCELLING_LIBPQ = 170000, /* the first that cancels without blocking */
    CANCEL_REQUEST = 1234 << 16 | 5678,
    /* A request that arrives between two statements is ignored, so it is repeated. */
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 500,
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

typedef struct pqbi_cancel_request {
    cancel_calls libpq;
    struct pg_cancel_conn *connection; /* from libpq 17 on */
    /* Before it, the only call blocks, so we send the protocol's CancelRequest ourselves. */
    int socket;
    char packet[4 * sizeof(int32_t)];

    PostgresPollingStatusType polling;
    bool has_gone; /* and may take effect at any moment */
    bool may_meet_pooler;
    int64_t expiry; /* once it has been abandoned */
    struct pqbi_cancel_request *next;
} cancel_request;

#ifdef HAVE_PQCANCELCREATE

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

static void close_request(cancel_request *request)
{
    if (request->connection != NULL)
        request->libpq.finish(request->connection);
    else if (request->socket >= 0)
        pqbi_socket_close(request->socket);
    free(request);
}

/* NULL if it cannot be made. */
static cancel_request *start(PGconn *pg, bool may_meet_pooler)
{
    cancel_request *const request = malloc(sizeof *request);
    if (request == NULL)
        return NULL;

    *request = (cancel_request){
        .socket = -1, .polling = PGRES_POLLING_WRITING, .may_meet_pooler = may_meet_pooler};
    if (find_calls(&request->libpq))
        request->connection = request->libpq.create(pg);
    if (request->connection != NULL ? request->libpq.start(request->connection) == 1
                                    : open_socket(request, pg))
        return request;
    close_request(request);
    return NULL;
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
        } else if (!request->has_gone) {
            request->has_gone =
                pqbi_socket_send(request->socket, request->packet, sizeof request->packet);
            request->polling = request->has_gone ? PGRES_POLLING_READING : PGRES_POLLING_FAILED;
        } else if (!pqbi_socket_is_silent(request->socket)) {
            /* The server says nothing: it closes the socket once it has signalled the backend. */
            request->polling = PGRES_POLLING_OK;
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

static void keep_open(cancel_request *request)
{
    request->next = atomic_load(&abandoned);
    while (!atomic_compare_exchange_weak(&abandoned, &request->next, request))
        continue;
}

static void close_ended_requests(int64_t now)
{
    for (cancel_request *request = atomic_exchange(&abandoned, NULL), *next; request != NULL;
         request = next) {
        next = request->next;
        if (advance(request) && now < request->expiry)
            keep_open(request);
        else
            close_request(request);
    }
}

void pqbi_canceller_drive(pqbi_canceller *canceller, PGconn *pg, bool may_meet_pooler, int64_t now)
{
    if (canceller->request == NULL) {
        if (now < canceller->next_at)
            return;
        close_ended_requests(now);
        canceller->request = start(pg, may_meet_pooler);
    }
    if (canceller->request != NULL) {
        if (advance(canceller->request))
            return;
        close_request(canceller->request);
        canceller->request = NULL;
    }

    const int64_t pause_ms = canceller->pause_ms == 0 ? FIRST_PAUSE_MS : canceller->pause_ms * 2;
    canceller->pause_ms = pause_ms < LONGEST_PAUSE_MS ? pause_ms : LONGEST_PAUSE_MS;
    canceller->next_at = now + canceller->pause_ms * PQBI_NS_PER_MS;
}

void pqbi_canceller_hurry(pqbi_canceller *canceller)
{
    canceller->pause_ms = 0;
    canceller->next_at =
        pqbi_earlier(canceller->next_at, pqbi_now_ns() + (int64_t)FIRST_PAUSE_MS * PQBI_NS_PER_MS);
}

bool pqbi_canceller_is_quiet(pqbi_canceller *canceller)
{
    if (canceller->request != NULL && !canceller->request->has_gone) {
        close_request(canceller->request);
        canceller->request = NULL;
    }
    return canceller->request == NULL;
}

void pqbi_canceller_reset(pqbi_canceller *canceller)
{
    cancel_request *const request = canceller->request;

    if (request != NULL && request->has_gone && request->may_meet_pooler) {
        request->expiry = pqbi_now_ns() + (int64_t)LONGEST_STAY_MS * PQBI_NS_PER_MS;
        keep_open(request);
    } else if (request != NULL) {
        close_request(request);
    }
    *canceller = (pqbi_canceller){0};
}
