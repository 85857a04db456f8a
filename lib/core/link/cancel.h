/*
 * Asks the server to cancel a connection's running statement, without blocking. A request hits
 * whatever the server is running when it arrives.
 */
#ifndef PQBI_LINK_CANCEL_H
#define PQBI_LINK_CANCEL_H

#include <libpq-fe.h>
#include <stdbool.h>
#include <stdint.h>

/* All zeroes is an idle canceller. */
typedef struct pqbi_canceller {
    struct pqbi_cancel_request *request; /* that is under way, or NULL */
    int64_t next_at;                     /* when another may start, by pqbi_now_ns */
    int64_t pause_ms;
} pqbi_canceller;

/* Starts a request if one is due, and carries one that is under way forward. */
void pqbi_canceller_drive(pqbi_canceller *canceller, PGconn *pg, bool may_meet_pooler, int64_t now);
/* The server has gone on to another statement, so the next request need not wait long. */
void pqbi_canceller_hurry(pqbi_canceller *canceller);
/* True if no request can still take effect. Drops one that has not gone yet. */
bool pqbi_canceller_is_quiet(pqbi_canceller *canceller);
/* Leaves it idle, whatever has become of its request. */
void pqbi_canceller_reset(pqbi_canceller *canceller);

#endif
