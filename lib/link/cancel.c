#include "config.h"

#include "link/cancel.h"
#include "link/socket.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool is_connecting(const pqbi_canceller *canceller)
{
    return canceller->polling == PGRES_POLLING_READING ||
           canceller->polling == PGRES_POLLING_WRITING;
}

static bool can_go_on(const pqbi_canceller *canceller, int socket)
{
    const short events = canceller->polling == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    return is_connecting(canceller) && pqbi_socket_wait(socket, events, -1, 0) != 0;
}

#ifdef HAVE_PQCANCELCREATE

void pqbi_canceller_close(pqbi_canceller *canceller)
{
    if (canceller->connection != NULL)
        PQcancelFinish(canceller->connection);
    *canceller = (pqbi_canceller){0};
}

void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg)
{
    *canceller = (pqbi_canceller){PQcancelCreate(pg), PGRES_POLLING_WRITING, true, false};
    if (canceller->connection == NULL || PQcancelStart(canceller->connection) != 1)
        pqbi_canceller_close(canceller);
}

void pqbi_canceller_advance(pqbi_canceller *canceller, PGconn *pg, bool pooled)
{
    (void)pg;
    (void)pooled;
    while (can_go_on(canceller, PQcancelSocket(canceller->connection)))
        canceller->polling = PQcancelPoll(canceller->connection);
    canceller->asked = PQcancelStatus(canceller->connection) == CONNECTION_AWAITING_RESPONSE;
    if (!is_connecting(canceller))
        pqbi_canceller_close(canceller);
}

#else

/*
 * Before libpq 17 the only cancel call blocks, for as long as the server is silent. So a second
 * connection is opened without blocking, and calls pg_cancel_backend. Where that cannot work (no
 * free slot, a pooler, a proxy), the server has at least just answered, and PQcancel is quick.
 */

static void ignore_notice(void *data, const char *message)
{
    (void)data;
    (void)message;
}

/* The same options, but to the one server of a list that pg is on. */
static const char *value_for(const PQconninfoOption *option, const PGconn *pg)
{
    if (strcmp(option->keyword, "host") == 0)
        return PQhost(pg);
    if (strcmp(option->keyword, "hostaddr") == 0)
        return PQhostaddr(pg);
    if (strcmp(option->keyword, "port") == 0)
        return PQport(pg);
    if (strcmp(option->keyword, "password") == 0)
        return PQpass(pg);
    return strcmp(option->keyword, "target_session_attrs") == 0 ? "any" : option->val;
}

static PGconn *connect_beside(PGconn *pg)
{
    PQconninfoOption *const options = PQconninfo(pg);
    size_t count = 0;
    while (options != NULL && options[count].keyword != NULL)
        count++;

    const char **const keywords = options != NULL ? calloc(2 * (count + 1), sizeof(char *)) : NULL;
    PGconn *second = NULL;
    if (keywords != NULL) {
        const char **const values = keywords + count + 1;
        for (size_t n = 0; n < count; n++) {
            keywords[n] = options[n].keyword;
            values[n] = value_for(&options[n], pg);
        }
        second = PQconnectStartParams(keywords, values, 0);
    }
    free((void *)keywords);
    PQconninfoFree(options);
    if (second != NULL)
        PQsetNoticeProcessor(second, ignore_notice, NULL);
    return second;
}

void pqbi_canceller_close(pqbi_canceller *canceller)
{
    if (canceller->connection != NULL)
        PQfinish(canceller->connection);
    *canceller = (pqbi_canceller){0};
}

static void cancel_by_key(pqbi_canceller *canceller, PGconn *pg)
{
    PGcancel *const key = PQgetCancel(pg);
    char error[256];

    pqbi_canceller_close(canceller);
    if (key != NULL) {
        PQcancel(key, error, sizeof error);
        PQfreeCancel(key);
    }
}

/* The port shows that the backend is ours, and not one with the same id on another server. */
static bool ask(PGconn *second, const PGconn *pg)
{
    char sql[256];
    (void)snprintf(sql, sizeof sql,
                   "SELECT pg_catalog.pg_cancel_backend(pid)"
                   " FROM pg_catalog.pg_stat_get_activity(%d)"
                   " WHERE client_port OPERATOR(pg_catalog.=) %d",
                   PQbackendPID(pg), pqbi_socket_local_port(pg));
    return PQsetnonblocking(second, 1) == 0 && PQsendQuery(second, sql) == 1;
}

/* False if the answer is that it did not work. */
static bool read_answer(pqbi_canceller *canceller)
{
    PGconn *const second = canceller->connection;
    bool working = PQconsumeInput(second) == 1;

    while (working && !PQisBusy(second)) {
        PGresult *const result = PQgetResult(second);
        if (result == NULL) {
            /* The connection is kept, since the next statement may need a cancel too. */
            canceller->active = false;
            canceller->asked = false;
            break;
        }
        working = PQntuples(result) == 1 && PQgetvalue(result, 0, 0)[0] == 't';
        PQclear(result);
    }
    return working;
}

void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg)
{
    canceller->active = true;
    if (canceller->connection != NULL)
        return;
    canceller->connection = connect_beside(pg);
    canceller->polling = PGRES_POLLING_WRITING;
    if (PQstatus(canceller->connection) == CONNECTION_BAD)
        cancel_by_key(canceller, pg);
}

void pqbi_canceller_advance(pqbi_canceller *canceller, PGconn *pg, bool pooled)
{
    if (canceller->asked) {
        if (!read_answer(canceller))
            cancel_by_key(canceller, pg);
        return;
    }
    while (can_go_on(canceller, PQsocket(canceller->connection)))
        canceller->polling = PQconnectPoll(canceller->connection);
    if (is_connecting(canceller))
        return;
    canceller->asked =
        canceller->polling == PGRES_POLLING_OK && !pooled && ask(canceller->connection, pg);
    if (!canceller->asked)
        cancel_by_key(canceller, pg);
}

#endif
