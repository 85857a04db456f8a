/* The steps that the way to the server calls for. session/route.h gives the reasons. */
#include "core/plan/internal.h"

/* A lone utility statement may be one that cannot run in a block, such as VACUUM. */
bool pqbi_may_be_undone(const pqbi_plan *plan)
{
    const pqbi_sql_class first = pqbi_form_at(plan->batch, 0)->what;
    return plan->batch->count > 1 || (plan->terms.frame & PQBI_FRAME_OPENS) ||
           pqbi_expects_count(plan->batch, 0) ||
           (first.kind == PQBI_SQL_PLAIN &&
            ((first.access & PQBI_SQL_WRITES) || plan->asides.reset_count > 0));
}

void pqbi_keep_on_primary(pqbi_plan *plan)
{
    if (plan->transaction.state != PQBI_TX_OPEN || !plan->session->route.needs_block)
        return;

    if (!plan->on_primary)
        pqbi_send_sql(plan, PQBI_FOR_EFFECT, PQBI_IDLE_SQL,
                      pqbi_is_independent(plan->batch) ? plan->unit : pqbi_blaming(plan->next));
    plan->on_primary = true;
    /* The commit may be a later batch's. */
    plan->holds_back |= !pqbi_has_own_block(plan) && plan->session->route.may_split;
    if (plan->session->route.splits_transactions)
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
}

/* It is asked this late since the probe may have been answered meanwhile. */
void pqbi_check_queries_before_commit(pqbi_plan *plan)
{
    const bool commits_writes = plan->survey.has_control ||
                                (plan->terms.frame & PQBI_FRAME_COMMITS) ||
                                (pqbi_has_own_block(plan) && plan->survey.writes);

    if (plan->on_primary && commits_writes && plan->session->route.may_split)
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
}

/*
 * Our query would take a snapshot, which SHOW does not, and after which SET TRANSACTION fails. So
 * a SHOW may go to a standby, and the commit waits for its answer.
 */
void pqbi_keep_with_writes(pqbi_plan *plan, pqbi_sql_class what)
{
    if (what.access & PQBI_SQL_QUERIES)
        pqbi_keep_on_primary(plan);
    else if ((what.access & PQBI_SQL_SHOWS) && !plan->on_primary && plan->survey.writes &&
             plan->session->route.may_have_standby)
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
}

/* Pgpool-II forgets a transaction's writes at a ROLLBACK TO, and notes no more until a Sync. */
void pqbi_sync_after_rollback_to(pqbi_plan *plan)
{
    if (plan->session->route.may_have_standby)
        pqbi_plan_sync(plan);
}

/* Pgpool-II takes a refused commit for a failed block, and refuses queries until one has ended. */
bool pqbi_plan_clear_refusal(pqbi_plan *plan)
{
    if (!plan->session->route.may_have_standby)
        return false;
    pqbi_send_own(plan, PQBI_FOR_BEGIN, pqbi_blaming(PQBI_NO_POSITION));
    pqbi_plan_roll_back(plan);
    return true;
}

/* If a query has failed on a standby alone, the primary would still obey the caller's COMMIT. */
bool pqbi_plan_fail_primary(pqbi_plan *plan)
{
    const pqb_batch *const batch = plan->batch;

    if (!plan->session->route.may_split && !plan->session->route.splits_transactions)
        return false;
    for (size_t i = 0; i < batch->count; i++) {
        if (batch->statements[i].outcome != PQB_FAILED ||
            !(pqbi_form_of(batch, i)->what.access & (PQBI_SQL_QUERIES | PQBI_SQL_SHOWS)))
            continue;
        pqbi_send_own(plan, PQBI_FOR_ABORT, pqbi_blaming(PQBI_NO_POSITION));
        pqbi_plan_sync(plan);
        return true;
    }
    return false;
}

/* ---- The probe ---- */

void pqbi_send_probe(pqbi_plan *plan, pqbi_purpose purpose)
{
    for (purpose.number = 0; purpose.number < PQBI_PROBE_QUERIES; purpose.number++)
        pqbi_send_sql(plan, PQBI_FOR_PROBE, pqbi_probe_sql[purpose.number], purpose);
    if (plan->session->route.kind == PQBI_ROUTE_UNTESTED)
        pqbi_route_set(&plan->session->route, PQBI_ROUTE_PROBING);
}

/* A probe that was cancelled leaves the route untested, so each batch tries only once. */
void pqbi_plan_probe_route(pqbi_plan *plan)
{
    if (!plan->session->route.wants_probe || plan->probed ||
        plan->transaction.state != PQBI_TX_IDLE || plan->halt != PQBI_HALT_NONE ||
        plan->batch->count == 0 || plan->terms.sequel == PQBI_SEQUEL_DEPENDENT ||
        (plan->terms.sequel == PQBI_SEQUEL_NONE && !pqbi_may_be_undone(plan) &&
         !plan->survey.has_control))
        return;

    /* Under the session's own defaults its snapshot could wait, or be refused on a standby. */
    pqbi_send_sql(plan, PQBI_FOR_BEGIN, pqbi_begin_sql(PQB_READ_COMMITTED), pqbi_blaming(0));
    pqbi_send_probe(plan, pqbi_blaming(0));
    pqbi_send_sql(plan, PQBI_FOR_COMMIT, "COMMIT", pqbi_blaming(0));
    plan->probed = true;
    if (plan->session->cache.path == PQBI_PATH_UNASKED)
        plan->session->cache.path = PQBI_PATH_ASKED;
}
