/*
 * What follows a failure: a second attempt where the library's own speed-ups may be to blame, and
 * the rollback of a block that nobody else will close. Work is sent again only when the server has
 * confirmed that none of it was kept, and only if no later batch has been sent.
 */
#include "pipeline/run.h"

enum { MOST_ROLLBACKS = 3 };

static bool is_last_sent(const pqbi_run *run)
{
    const pqbi_run *const next = pqbi_next_run(run);
    return next == NULL || !next->started;
}

static void rewind_to(pqbi_run *run, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        run->merged -= (run->batch->statements[i].marks & PQBI_WAS_MERGED) ? 1 : 0;
    pqbi_ledger_rewind(&run->ledger, first, end);
    run->pipeline->settings.counter[PQB_COUNT_RESENDS]++;
    run->suspicion = PQBI_SUSPECT_NOTHING;
    if (run->succeeded_end > first)
        run->succeeded_end = first;
    pqbi_run_resume(run);
}

void pqbi_review(pqbi_run *run)
{
    const pqbi_suspicion suspicion = run->suspicion;
    const size_t first = run->suspect;

    run->plan.wants_review = false;
    run->suspicion = PQBI_SUSPECT_NOTHING;
    if (suspicion == PQBI_SUSPECT_MERGING) {
        rewind_to(run, first, first + run->suspect_count);
        pqbi_plan_rewind(&run->plan, first, run->suspect_count);
        return;
    }
    if (suspicion == PQBI_SUSPECT_TYPES)
        pqbi_plan_retire(&run->plan, first);

    /* Once a later statement has succeeded, a second attempt would change their order. */
    if (suspicion != PQBI_SUSPECT_NOTHING && run->stop == PQB_OK && is_last_sent(run) &&
        run->succeeded_end <= first && run->retried_end <= first && !run->batch->partly_kept &&
        run->plan.survey.repeatable) {
        run->retried_end = first + 1;
        rewind_to(run, first, run->plan.next);
        pqbi_plan_rewind(&run->plan, first, 0);
    }
}

static bool find_restart(const pqbi_run *run, size_t *first, pqbi_undo *undo)
{
    const pqbi_ledger *const ledger = &run->ledger;
    const bool idle = ledger->transaction->state == PQBI_TX_IDLE;

    if (!idle && ledger->in_own_savepoint) {
        *first = ledger->own_savepoint;
        *undo = PQBI_UNDO_SAVEPOINT;
        return true;
    }
    *first = ledger->tx_start;
    *undo = idle ? PQBI_UNDO_NOTHING : PQBI_UNDO_BLOCK;
    return ledger->from_idle && run->plan.survey.repeatable;
}

static bool try_again(pqbi_run *run)
{
    const pqbi_suspicion suspicion = run->suspicion;
    size_t first = 0;
    pqbi_undo undo = PQBI_UNDO_NOTHING;
    const bool possible = run->stop == PQB_OK && is_last_sent(run) && run->rollbacks == 0 &&
                          (suspicion == PQBI_SUSPECT_MERGING || !run->plan.avoids_old) &&
                          find_restart(run, &first, &undo);

    /* Most often the value is simply bad. Where it can, this finds out without running anything. */
    if (suspicion == PQBI_SUSPECT_TYPES && possible && undo == PQBI_UNDO_NOTHING &&
        !run->types_compared) {
        run->types_compared = true;
        if (pqbi_plan_compare_types(&run->plan, run->suspect))
            return true;
    }
    if (suspicion == PQBI_SUSPECT_TYPES)
        pqbi_plan_retire(&run->plan, run->suspect);
    if (!possible)
        return false;

    if (suspicion == PQBI_SUSPECT_MERGING)
        pqbi_plan_stop_merging(&run->plan, PQBI_WHY_FELL_BACK);
    else
        run->plan.avoids_old = true;
    run->failed = false;
    rewind_to(run, first, run->plan.next > run->suspect ? run->plan.next : run->suspect + 1);
    pqbi_plan_again(&run->plan, first, undo);
    return true;
}

static bool must_roll_back(const pqbi_run *run)
{
    const pqbi_transaction *const transaction = run->ledger.transaction;

    if (transaction->state == PQBI_TX_IDLE || run->rollbacks == MOST_ROLLBACKS)
        return false;
    if (run->rolls_back || transaction->opener == PQBI_BY_LIBRARY)
        return true;
    return transaction->opener == PQBI_BY_BATCH &&
           ((run->batch->flags & PQB_AUTO_ROLLBACK) || (run->abandoned && run->cut_short));
}

/* The next batch of a stream carries the segment on. */
static bool must_sync(const pqbi_run *run)
{
    const pqbi_run *const next = pqbi_next_run(run);
    return run->pipeline->planner.session->segment_open &&
           !(run->plan.open_ended && next != NULL && next->plan.open_ended);
}

static bool clears_refusal(pqbi_run *run)
{
    pqbi_transaction *const transaction = run->ledger.transaction;
    if (!transaction->last_commit_refused || transaction->state != PQBI_TX_IDLE ||
        !is_last_sent(run))
        return false;

    transaction->last_commit_refused = false;
    run->plan.halted = true;
    return pqbi_plan_clear_refusal(&run->plan);
}

void pqbi_conclude(pqbi_run *run)
{
    run->pipeline->emitter = run;
    if (run->suspicion != PQBI_SUSPECT_NOTHING && pqbi_run_is_independent(run)) {
        pqbi_review(run);
        return;
    }
    if (run->suspicion != PQBI_SUSPECT_NOTHING && try_again(run))
        return;

    if (is_last_sent(run) && must_sync(run)) {
        pqbi_plan_sync(&run->plan);
    } else if (is_last_sent(run) && must_roll_back(run)) {
        run->rolled_back_open |= run->ledger.transaction->state == PQBI_TX_OPEN;
        run->rollbacks++;
        run->plan.halted = true;
        pqbi_plan_roll_back(&run->plan);
    } else if (clears_refusal(run)) {
        return;
    } else if (run->restarts) {
        pqbi_restart(run);
    } else {
        pqbi_run_finish(run);
    }
}
