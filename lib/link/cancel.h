/* Asks the server to cancel a connection's running statement, without blocking. */
#ifndef PQBI_LINK_CANCEL_H
#define PQBI_LINK_CANCEL_H

#include "link/cancel_packet.h"

/* All zeroes is an idle canceller. */
typedef struct pqbi_canceller {
    struct pg_cancel_conn *connection; /* from libpq 17 on */
    pqbi_cancel_packet packet;         /* before it */
    PostgresPollingStatusType polling;
    bool active;
    bool asked; /* the request has gone, and may take effect at any moment */
} pqbi_canceller;

/* A request that cannot be made leaves the canceller idle. */
void pqbi_canceller_start(pqbi_canceller *canceller, PGconn *pg);
/* Does what can be done now. Once it is no longer active, the request can hit nothing new. */
void pqbi_canceller_advance(pqbi_canceller *canceller);
/* Drops the request, and leaves the canceller idle. */
void pqbi_canceller_close(pqbi_canceller *canceller);

#endif
