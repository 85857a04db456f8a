/*
 * The library's savepoint, by which work in the caller's transaction can be undone and sent again.
 */
#include "core/plan/internal.h"

/* Gives one setting the value of another, until the transaction ends. */
#define COPY_SETTING(from, to)                                                                     \
    "SELECT pg_catalog.set_config('" to "', pg_catalog.current_setting('" from "'), true)"

/* A block that this batch began can be rolled back whole, and begun again. */
static bool needs_savepoint(const pqbi_plan *plan)
{
    const pqbi_opener opener = plan->transaction.opener;
    return plan->transaction.state == PQBI_TX_OPEN && plan->savepoint.depth == 0 &&
           (opener == PQBI_BY_CALLER || opener == PQBI_BY_CHAIN);
}

/*
 * A savepoint in which something is written takes a transaction id. Past 64 of those in one
 * transaction, the snapshots of all other connections overflow and slow down.
 */
bool pqbi_can_be_undone(const pqbi_plan *plan)
{
    return !needs_savepoint(plan) || !plan->survey.writes || pqbi_is_independent(plan->batch) ||
           plan->session->savepoints_spent < (uint64_t)plan->option[PQB_OPT_SAVEPOINT_LIMIT];
}

void pqbi_open_savepoint(pqbi_plan *plan)
{
    if (!needs_savepoint(plan))
        return;
    pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    plan->holds_back = true;
}

/* A release puts transaction_read_only back but keeps other settings, so one of ours carries it. */
void pqbi_release_savepoint(pqbi_plan *plan, pqbi_purpose whom)
{
    if (plan->savepoint.depth == 0)
        return;
    if (plan->savepoint.may_be_read_only)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT,
                      COPY_SETTING("transaction_read_only", "pqbatch.read_only"), whom);
    pqbi_send_own(plan, PQBI_FOR_RELEASE, whom);
    if (plan->savepoint.may_be_read_only)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT,
                      COPY_SETTING("pqbatch.read_only", "transaction_read_only"), whom);
    plan->savepoint.may_be_read_only = false;
}
