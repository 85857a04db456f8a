/*
 * What the way to the server allows. Until a probe has shown otherwise, the worst is assumed.
 *
 * Pgpool-II and Citus do not see a pipeline's implicit transaction, so a batch needs a BEGIN there.
 * Pgpool-II also sends a transaction's queries to a standby until it has seen one that writes or
 * locks. An error on that standby would not stop the COMMIT that the primary has been sent, so such
 * a statement goes first, and binds the transaction to the primary. Transaction control still goes
 * to both, and the session ends if it fails on only one of them.
 *
 * A pooler may give each transaction another server session. PgBouncer before 1.21 also lets the
 * server go at an idle Sync, with whatever it has passed on behind that; so nothing may be there
 * unless it is known that there is no pooler.
 *
 * The probe goes in front of a session's first batch, which is sent as for the worst route, and so
 * need not wait for it. If the probe fails, its block stays open and the server refuses that batch;
 * pipeline/restart.c then sends it again.
 */
#ifndef PQBI_PLAN_ROUTE_H
#define PQBI_PLAN_ROUTE_H

#include "plan/plan.h"

bool pqbi_is_pooled(const pqbi_planner *planner);
/* Whether anything may be sent behind an unanswered Sync that ends a transaction. */
bool pqbi_may_pass_idle_sync(const pqbi_planner *planner);

/* Whether statements are one transaction only between a BEGIN and a COMMIT. */
bool pqbi_route_needs_block(const pqbi_planner *planner);
/* Whether the batch can fail or be given up with part of its work done, so that it matters. */
bool pqbi_may_be_undone(const pqbi_plan *plan);
/* Before a query that must run where the writes of its transaction do. */
void pqbi_bind_to_primary(pqbi_plan *plan);
/* The same before any statement of the caller's, if it could be sent elsewhere. */
void pqbi_keep_with_writes(pqbi_plan *plan, pqbi_sql_class what);
/* After a ROLLBACK TO of ours that may have ended a failure. */
void pqbi_sync_after_rollback_to(pqbi_plan *plan);
/* Whether a standby may run the transaction control that the primary skips after an error. */
bool pqbi_may_have_second_server(const pqbi_planner *planner);

/* For a plan that has just started, with nothing unanswered before it. Probes if that is of use. */
void pqbi_probe_route(pqbi_plan *plan);
/* The same inside the caller's transaction, as a part of a merged attempt: it shares that one's
 * fate. */
void pqbi_probe_route_within(pqbi_plan *plan, pqbi_purpose attempt);

/* The probe's two queries. The first runs on the primary, and the second where any query would. */
enum { PQBI_PROBE_PRIMARY, PQBI_PROBE_QUERY };

/* Takes the successful answer to one of them. endpoints is pqbi_socket_endpoints's text, or NULL.
 */
void pqbi_route_answer(pqbi_planner *planner, unsigned number, const PGresult *answer,
                       const char *endpoints);

#endif
