/* The calls by which the pipeline starts a plan, steers it, and starts it again. */
#include "core/plan/internal.h"

static pqbi_survey survey(const pqb_batch *batch)
{
    pqbi_survey found = {.all_plain = true, .repeatable = !batch->has_callbacks};

    for (size_t n = 0; n < batch->forms.count; n++) {
        const pqbi_form *const form = &batch->forms.items[n];
        if (form->what.kind == PQBI_SQL_SAVEPOINT)
            found.savepoints += form->uses;
        found.has_control |= pqbi_sql_is_control(form->what.kind);
        found.writes |= (form->what.access & PQBI_SQL_WRITES) && !(batch->flags & PQB_READ_ONLY);
        found.all_plain &= form->what.kind == PQBI_SQL_PLAIN;
        found.repeatable &= !(form->what.traits & PQBI_SQL_UNREPEATABLE);
    }
    return found;
}

void pqbi_plan_init(pqbi_plan *plan, pqbi_planner *planner, pqb_batch *batch, uint64_t sequence,
                    const pqbi_terms *terms)
{
    *plan = (pqbi_plan){planner,  planner->session,        planner->option, batch,
                        sequence, .survey = survey(batch), .terms = *terms};
    if (terms->asides != NULL)
        plan->asides = *terms->asides;
}

bool pqbi_plan_can_follow(const pqbi_plan *plan, pqbi_tx tx)
{
    const unsigned flags = plan->batch->flags;

    if (tx != PQBI_TX_OPEN && !plan->session->segment_open &&
        !plan->session->route.overlaps_batches)
        return false;
    if (tx == PQBI_TX_IDLE)
        return true;
    if (tx == PQBI_TX_FAILED || (flags & (PQB_INDEPENDENT | PQB_SETTLE | PQBI_MODE_FLAGS)))
        return false;
    return tx == PQBI_TX_OPEN || (!(flags & PQB_MERGE) && !pqbi_needs_block(plan, 0));
}

void pqbi_plan_forget(pqbi_plan *plan, pqbi_position first)
{
    pqbi_restore_order(plan, first);
    memset(&plan->next, 0, sizeof *plan - offsetof(pqbi_plan, next));
}

static void begin_attempt(pqbi_plan *plan, pqbi_position first, pqbi_tx tx,
                          pqbi_merge_reason obstacle)
{
    plan->next = plan->transaction_start = plan->referring.awaited_end = first;
    plan->holds_back = (plan->batch->flags & PQB_AUTO_ROLLBACK) != 0;
    plan->transaction.state = tx;
    plan->merging.obstacle = obstacle;
    plan->merging.chunk_limit = (size_t)plan->option[PQB_OPT_MERGE_CHUNK];
}

static pqbi_merge_reason obstacle_to_merging(const pqbi_plan *plan, pqbi_tx tx)
{
    if (!(plan->batch->flags & PQB_MERGE))
        return PQBI_WHY_NOT_ASKED;
    if (!plan->survey.repeatable)
        return PQBI_WHY_UNREPEATABLE;
    return tx == PQBI_TX_FAILED ? PQBI_WHY_FAILED_TRANSACTION : PQBI_WHY_NONE;
}

void pqbi_plan_start(pqbi_plan *plan, pqbi_tx tx)
{
    begin_attempt(plan, 0, tx, obstacle_to_merging(plan, tx));
    plan->avoids_old = !plan->survey.repeatable;
    /* The batch counts as sent, so that a long one need not wait for the next to be asked about. */
    if (plan->merging.obstacle == PQBI_WHY_NONE)
        pqbi_forgive(&plan->session->merger.learning,
                     plan->batch->row_count * (pqbi_commits_each(plan->batch) || plan->batch->recurs
                                                   ? PQBI_COMMIT_COST
                                                   : 1));
    plan->owes_prelude = plan->asides.prelude_count > 0;
    if (tx == PQBI_TX_IDLE)
        pqbi_session_transaction_ended(plan->session, true);
}

pqbi_plan_state pqbi_plan_advance(pqbi_plan *plan, bool replies_due)
{
    plan->replies_due = replies_due;
    plan->state = PQBI_PLAN_MORE;
    if (pqbi_is_independent(plan->batch))
        pqbi_advance_independent(plan);
    else
        pqbi_advance_together(plan);
    pqbi_stop_timer(plan);
    return plan->state;
}

void pqbi_plan_halt(pqbi_plan *plan, pqbi_halt why)
{
    if (plan->halt < why)
        plan->halt = why;
    if (why == PQBI_HALT_FAILED)
        plan->work = PQBI_WORK_NONE;
}

void pqbi_plan_veto(pqbi_plan *plan, pqbi_position position)
{
    if (pqbi_is_independent(plan->batch)) {
        /* A unit that has been closed was aborted by a halt, or by the server's own check. */
        if (plan->stage != PQBI_STAGE_NEXT && position >= plan->unit.position)
            plan->work = PQBI_WORK_VETOED;
    } else {
        pqbi_plan_halt(plan, PQBI_HALT_STOPPED);
    }
}

void pqbi_plan_again(pqbi_plan *plan, pqbi_position first, pqbi_undo undo, pqbi_suspicion why)
{
    assert(!pqbi_is_independent(plan->batch) && plan->survey.repeatable);
    const pqbi_merge_reason obstacle =
        why == PQBI_SUSPECT_MERGING ? PQBI_WHY_FELL_BACK : plan->merging.obstacle;

    plan->avoids_old |= why == PQBI_SUSPECT_STALE;
    pqbi_plan_forget(plan, first);
    begin_attempt(plan, first, undo == PQBI_UNDO_SAVEPOINT ? PQBI_TX_OPEN : PQBI_TX_IDLE, obstacle);
    plan->holds_back = true;
    if (undo == PQBI_UNDO_BLOCK)
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK, pqbi_blaming(first));
    if (undo == PQBI_UNDO_SAVEPOINT) {
        plan->savepoint.depth = 1;
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK_TO, pqbi_blaming(first));
        pqbi_sync_after_rollback_to(plan);
        /* The statements before the savepoint are still a part of the batch. */
        plan->work = PQBI_WORK_OPEN;
    }
    pqbi_session_transaction_ended(plan->session, false);
}

/* Dependent batches need not wait for a failure's clean-up: the server skips them. */
bool pqbi_plan_holds_back(const pqbi_plan *plan)
{
    return plan->halt != PQBI_HALT_NONE ||
           (plan->holds_back && plan->terms.sequel != PQBI_SEQUEL_DEPENDENT);
}
