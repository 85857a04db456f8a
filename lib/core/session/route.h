/*
 * What the way to the server allows. Until a probe has shown otherwise, the worst is assumed.
 *
 * Pgpool-II and Citus do not see a pipeline's implicit transaction, so a batch needs a BEGIN there.
 * Pgpool-II also sends a transaction's queries to a standby until it has seen one that writes or
 * locks. An error on that standby would not stop the COMMIT that the primary has been sent, so such
 * a statement goes first, and keeps the transaction on the primary. Transaction control still goes
 * to both, and the session ends if it fails on only one of them.
 *
 * A pooler may give each transaction another server session. PgBouncer before 1.21 also lets the
 * server go at an idle Sync, with whatever it has passed on behind that; so nothing may be there
 * unless it is known that there is no pooler.
 *
 * The probe goes in front of a session's first batch, which is sent as for the worst route, and so
 * need not wait for it, except to commit behind a query. If the probe fails, its block stays open
 * and the server refuses that batch; pipeline/conclude.c then sends it again.
 */
#ifndef PQBI_SESSION_ROUTE_H
#define PQBI_SESSION_ROUTE_H

#include "pqbatch.h"

typedef enum {
    PQBI_ROUTE_UNTESTED,
    PQBI_ROUTE_PROBING,
    PQBI_ROUTE_DIRECT,  /* our socket is the backend's, and the server has no Citus */
    PQBI_ROUTE_RELAYED, /* through a proxy, or to Citus's coordinator */
    /* From here on each transaction may get another backend. */
    PQBI_ROUTE_BALANCED, /* there are signs of a pooler, but the id that libpq was told looks real
                          */
    PQBI_ROUTE_SPLIT,    /* a standby answers queries even after a write in their transaction */
    PQBI_ROUTE_POOLED    /* that id is made up, or statements keep vanishing on a direct way */
} pqbi_route_kind;

/* Only the calls below change it. */
typedef struct pqbi_route {
    pqbi_route_kind kind;
    int64_t pooler_option;
    int64_t block_option;
    bool has_cache;
    bool looks_pooled; /* by its port or its backend's id */

    /* What the probe's first query has shown. */
    int64_t primary_pid; /* 0 if it has not been answered */
    pqbi_route_kind way_to_primary;
    bool has_citus; /* carrying may find this out as well */
    bool lacks_standby;

    /* What follows. The options can make each more careful, but cannot overrule a known danger. */
    bool wants_probe;
    bool may_meet_pooler;
    bool is_pooled;
    bool prepares;            /* statements that outlast their transaction */
    bool may_change_server;   /* between two transactions */
    bool overlaps_batches;    /* more may be sent behind an unanswered Sync that ends one */
    bool needs_block;         /* statements are one transaction only between a BEGIN and a COMMIT */
    bool splits_transactions; /* a standby answers queries after a write, so a commit must wait */
    bool may_split;           /* that cannot be ruled out */
    bool may_have_standby;    /* which runs the transaction control that the primary skips */
} pqbi_route;

/* For a new session, and whenever its handle's options have changed. */
void pqbi_route_configure(pqbi_route *route, const int64_t *option, PGconn *pg);
void pqbi_route_set(pqbi_route *route, pqbi_route_kind kind);
void pqbi_route_note_citus(pqbi_route *route);
/* For one that is untested, before a batch is sent. */
void pqbi_route_look_for_pooler(pqbi_route *route, PGconn *pg);

/* The probe's two queries. The first runs on the primary, and the second where any query would. */
enum { PQBI_PROBE_PRIMARY, PQBI_PROBE_QUERY, PQBI_PROBE_QUERIES };
extern const char *const pqbi_probe_sql[PQBI_PROBE_QUERIES];

#endif
