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
 * and the server refuses that batch; pipeline/resend.c then sends it again.
 */
#ifndef PQBI_SESSION_ROUTE_H
#define PQBI_SESSION_ROUTE_H

#include "core/session/settings.h"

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
} pqbi_route;

typedef struct pqbi_session pqbi_session;

/* The options can make each answer more careful, but none can overrule a danger that was found. */
bool pqbi_route_is_pooled(const pqbi_session *session, const pqbi_settings *settings);
/* Whether the next transaction may get another backend. PQB_POOLER_NO says nothing of that. */
bool pqbi_route_may_change_server(const pqbi_session *session, const pqbi_settings *settings);
/* Whether anything may be sent behind an unanswered Sync that ends a transaction. */
bool pqbi_route_may_pass_idle_sync(const pqbi_session *session, const pqbi_settings *settings);
/* Whether statements are one transaction only between a BEGIN and a COMMIT. */
bool pqbi_route_needs_block(const pqbi_session *session, const pqbi_settings *settings);
/* Whether a standby answers queries after a write. A commit must wait for those answers. */
bool pqbi_route_splits_transactions(const pqbi_session *session, const pqbi_settings *settings);
/* Whether that cannot be ruled out. */
bool pqbi_route_may_split(const pqbi_session *session, const pqbi_settings *settings);
/* Whether a standby may run the transaction control that the primary skips after an error. */
bool pqbi_route_may_have_standby(const pqbi_session *session, const pqbi_settings *settings);
bool pqbi_route_wants_probe(const pqbi_session *session);

/* The route, given that there are signs of a pooler. */
pqbi_route pqbi_route_after_signs_of_pooler(pqbi_route route, const pqbi_settings *settings);
/* The route, given that prepared statements keep vanishing. */
pqbi_route pqbi_route_after_vanishings(pqbi_route route, const pqbi_settings *settings);

/* The probe's two queries. The first runs on the primary, and the second where any query would. */
enum { PQBI_PROBE_PRIMARY, PQBI_PROBE_QUERY, PQBI_PROBE_QUERIES };
extern const char *const pqbi_probe_sql[PQBI_PROBE_QUERIES];

/* What the client sees of the connection, to compare with what the backend does. */
typedef struct pqbi_client_view {
    int backend_pid;
    bool looks_pooled;
    const char *endpoints; /* as pqbi_socket_endpoints gives them */
} pqbi_client_view;

/* What the first query has shown. */
typedef struct pqbi_probe {
    int64_t primary_pid; /* 0 if it has not been answered */
    pqbi_route route;
    bool has_citus; /* carrying may find this out as well */
    bool lacks_standby;
    bool has_one_schema; /* see path.c */
} pqbi_probe;

pqbi_probe pqbi_probe_read_primary(const PGresult *answer, const pqbi_client_view *view);
pqbi_route pqbi_probe_read_query(const pqbi_probe *probe, const PGresult *answer);

#endif
