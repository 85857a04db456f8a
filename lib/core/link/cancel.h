/* Asks the server to cancel a connection's running statement, without blocking. */
#ifndef PQBI_LINK_CANCEL_H
#define PQBI_LINK_CANCEL_H

#include "core/link/cancel_packet.h"

/* The calls that libpq 17 added. */
struct pg_cancel_conn;
typedef struct pqbi_cancel_calls {
    struct pg_cancel_conn *(*create)(PGconn *pg);
    int (*start)(struct pg_cancel_conn *connection);
    PostgresPollingStatusType (*poll)(struct pg_cancel_conn *connection);
    ConnStatusType (*status)(const struct pg_cancel_conn *connection);
    int (*socket)(const struct pg_cancel_conn *connection);
    void (*finish)(struct pg_cancel_conn *connection);
} pqbi_cancel_calls;

/* All zeroes is an idle canceller. */
typedef struct pqbi_canceller {
    pqbi_cancel_calls libpq;
    struct pg_cancel_conn *connection; /* from libpq 17 on */
    pqbi_cancel_packet packet;         /* before it */
    PostgresPollingStatusType polling;
    bool active;
    bool asked; /* the request has gone, and may take effect at any moment */
    bool may_meet_pooler;
} pqbi_canceller;

/* A request that cannot be made leaves the canceller idle. */
void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg, bool may_meet_pooler);
/* Does what can be done now. Once it is no longer active, the request can hit nothing new. */
void pqbi_canceller_advance(pqbi_canceller *canceller);
/* Drops the request, and leaves the canceller idle. */
void pqbi_canceller_close(pqbi_canceller *canceller);
/*
 * The same for one that may have gone. PgBouncer 1.18 to 1.20 exits if a request's socket is closed
 * before it has closed it, so that stays open until a later request finds it ended.
 */
void pqbi_canceller_abandon(pqbi_canceller *canceller);

#endif
