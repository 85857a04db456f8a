/*
 * What a pooler allows. It may give each transaction another server session. PgBouncer before 1.21
 * also lets the server go at an idle Sync, with whatever it has passed on behind that; so nothing
 * may be there unless the way to the server is known to be direct.
 *
 * A pooler makes its backend's id up, and one such id in a thousand looks real. The probe tells
 * them apart without a wait. It is a transaction of its own in front of a batch, which fails if
 * the id is not the backend's. The block then stays open: the server refuses all that follows, and
 * the pooler keeps the server. pipeline/restart.c sends the batches again.
 */
#ifndef PQBI_PLAN_POOLER_H
#define PQBI_PLAN_POOLER_H

#include "plan/plan.h"

bool pqbi_is_pooled(const pqbi_planner *planner);
/* Whether anything may be sent behind an unanswered Sync that ends a transaction. */
bool pqbi_may_pass_idle_sync(const pqbi_planner *planner);
/* Whether the batch's first statement could end the block that a failed probe leaves open. */
bool pqbi_would_undo_probe(const pqbi_plan *plan);

/* For a plan that has just started, with nothing unanswered before it. Probes if that is of use. */
void pqbi_probe_for_pooler(pqbi_plan *plan, bool may_be_followed);

#endif
