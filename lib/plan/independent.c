/*
 * The plan of a batch whose statements each have their own fate. A unit (one statement, or one
 * merged chunk) ends with a Sync. Inside the caller's transaction it also has a savepoint:
 *
 *     SAVEPOINT; then for each unit: the unit, RELEASE, SAVEPOINT, Sync, ROLLBACK TO
 *
 * An error skips to the Sync, so the ROLLBACK TO undoes a unit that failed, and else nothing.
 */
#include "plan/moves.h"
#include "plan/pooler.h"

enum { SMALLEST_CHUNK = 8, LONGEST_PENALTY = 4096 };

static pqbi_plan_state close_unit(pqbi_plan *plan)
{
    if (plan->unchecked && !plan->halted && pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    if (plan->missed || (plan->halted && plan->unchecked))
        pqbi_send_own(plan, PQBI_FOR_POISON, plan->unit);
    plan->missed = false;
    plan->unchecked = false;

    const bool in_savepoint = plan->in_savepoint;
    if (in_savepoint) {
        pqbi_send_own(plan, PQBI_FOR_RELEASE, plan->unit);
        pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, plan->unit);
    }
    pqbi_send_own(plan, PQBI_FOR_SYNC, plan->unit);
    if (in_savepoint)
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK_TO, pqbi_blaming(plan->next));
    if (plan->own_block) {
        pqbi_send_own(plan, PQBI_FOR_COMMIT, plan->unit);
        pqbi_send_own(plan, PQBI_FOR_SYNC, plan->unit);
    }
    plan->must_wait = plan->tx == PQBI_TX_IDLE && !pqbi_may_pass_idle_sync(plan->planner);
    plan->unit_state = PQBI_UNIT_NONE;
    return PQBI_PLAN_MORE;
}

static pqbi_plan_state send_copy(pqbi_plan *plan)
{
    if (pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    if (plan->batch->statements[plan->next].outcome == PQB_FAILED) {
        plan->next++; /* its BEGIN failed */
    } else if (!plan->halted) {
        pqbi_send_statement(plan);
        plan->unchecked = true;
        plan->must_wait = true;
    }
    plan->unit_state = PQBI_UNIT_SENT;
    return PQBI_PLAN_MORE;
}

static bool needs_block(const pqbi_plan *plan, const pqbi_form *form)
{
    return (plan->batch->flags & PQBI_MODE_FLAGS) || pqbi_is_copy(form) ||
           ((form->what.traits & PQBI_SQL_MAY_COMMIT) &&
            pqbi_expects_count(plan->batch, plan->next));
}

static pqbi_plan_state open_unit(pqbi_plan *plan)
{
    const pqbi_form *const form = pqbi_form_of(plan->batch, plan->next);
    const pqbi_merge_move move = pqbi_choose_merge(plan);

    plan->unit = pqbi_blaming(plan->next);
    plan->unit.merged = move.choice != PQBI_MERGE_NOT;
    if (move.choice == PQBI_MERGE_CHUNK)
        plan->unit.count = move.chunk.count;

    if (plan->tx == PQBI_TX_OPEN && !plan->in_savepoint)
        pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    if (plan->tx == PQBI_TX_IDLE && needs_block(plan, form))
        pqbi_send_own(plan, PQBI_FOR_BEGIN, plan->unit);

    if (pqbi_is_copy(form)) {
        pqbi_send_own(plan, PQBI_FOR_SYNC, plan->unit);
        plan->unit_state = PQBI_UNIT_COPY;
        return PQBI_PLAN_MORE;
    }
    if (plan->unit.merged)
        pqbi_send_merge(plan, &move);
    else
        pqbi_send_statement(plan);
    if (move.choice == PQBI_MERGE_CHUNK) {
        /* As if it will succeed; pqbi_plan_rewind takes this back. */
        const size_t most = (size_t)plan->planner->settings->option[PQB_OPT_MERGE_CHUNK];
        plan->chunk_limit = plan->chunk_limit < most / 2 ? plan->chunk_limit * 2 : most;
        plan->penalty /= 2;
    }
    /* A chunk that fails is sent again in parts, so nothing may be sent behind it. */
    plan->wants_review |= plan->unit.merged;
    plan->unit_state = PQBI_UNIT_SENT;
    return close_unit(plan);
}

pqbi_plan_state pqbi_advance_independent(pqbi_plan *plan)
{
    if (plan->must_wait && pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    plan->must_wait = false;
    if (plan->unit_state == PQBI_UNIT_COPY)
        return send_copy(plan);
    if (plan->unit_state == PQBI_UNIT_SENT)
        return close_unit(plan);

    if (plan->wants_review)
        return pqbi_must_await(plan) ? PQBI_PLAN_WAIT : PQBI_PLAN_REVIEW;
    if (!plan->halted && plan->next < plan->batch->count)
        return open_unit(plan);

    pqbi_close_guard(plan);
    if (plan->planner->session->segment_open)
        pqbi_plan_sync(plan);
    return PQBI_PLAN_DONE;
}

/*
 * A few bad rows are found by quartering the chunk. Where many are bad, ever longer stretches go
 * singly between two tries, so that the tries cost little.
 */
void pqbi_plan_rewind(pqbi_plan *plan, size_t first, size_t failed_chunk)
{
    plan->next = first;
    plan->run_end = 0;
    plan->single_end = 0;
    if (failed_chunk > SMALLEST_CHUNK) {
        plan->chunk_limit = failed_chunk / 4 > SMALLEST_CHUNK ? failed_chunk / 4 : SMALLEST_CHUNK;
        plan->penalty *= 2;
    } else if (failed_chunk > 0) {
        plan->penalty = plan->penalty * 4 < SMALLEST_CHUNK ? SMALLEST_CHUNK : plan->penalty * 4;
        if (plan->penalty > LONGEST_PENALTY)
            plan->penalty = LONGEST_PENALTY;
        if (plan->chunk_limit > SMALLEST_CHUNK)
            plan->chunk_limit = SMALLEST_CHUNK;
        plan->single_end = first + plan->penalty;
        plan->single_reason = PQBI_WHY_FELL_BACK;
    }
}
