/* The plan of a batch whose statements share one fate, or follow its own BEGIN and COMMIT. */
#include "plan/moves.h"
#include "plan/route.h"

/*
 * A pipeline's implicit transaction is not a real block: some statements fail in it, and some
 * commit it. This looks for one from first up to the caller's next BEGIN, which adopts the rest.
 */
static bool statements_need_block(const pqbi_plan *plan, size_t first)
{
    const pqb_batch *const batch = plan->batch;

    if ((batch->flags & PQBI_MODE_FLAGS) || plan->open_ended)
        return true;
    for (size_t i = first; !plan->survey.all_plain && i < batch->count; i++) {
        const pqbi_form *const form = pqbi_form_of(batch, i);
        if (form->what.kind == PQBI_SQL_BEGIN)
            return false;
        if (pqbi_is_copy(form))
            return true;
        if (pqbi_sql_is_control(form->what.kind) ||
            (form->what.traits & (PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_MAY_COMMIT)))
            return batch->count > 1 || pqbi_expects_count(batch, i);
    }
    return false;
}

bool pqbi_needs_block(const pqbi_plan *plan, size_t first)
{
    return statements_need_block(plan, first) ||
           (pqbi_route_needs_block(plan->planner) && pqbi_may_be_undone(plan) &&
            pqbi_form_of(plan->batch, first)->what.kind != PQBI_SQL_BEGIN);
}

/* False while replies that could forbid the end of a transaction are still to come. */
static bool ready_to_end(pqbi_plan *plan, bool commits)
{
    if (commits && (plan->batch->flags & PQB_SETTLE) && !plan->witnessed &&
        plan->tx != PQBI_TX_FAILED) {
        pqbi_bind_to_primary(plan);
        pqbi_send_own(plan, PQBI_FOR_WITNESS, pqbi_blaming(PQB_NO_STATEMENT));
        plan->witnessed = true;
        plan->unchecked = true;
        plan->work_open = true;
    }
    if (plan->unchecked && pqbi_must_await(plan))
        return false;
    plan->unchecked = false;
    return true;
}

/* False if it must wait: a standby would release the savepoint that a second attempt needs. */
static bool close_savepoint(pqbi_plan *plan)
{
    if (plan->may_be_retried && pqbi_may_have_second_server(plan->planner) && pqbi_must_await(plan))
        return false;
    plan->may_be_retried = false;
    pqbi_close_guard(plan, pqbi_blaming(PQB_NO_STATEMENT));
    return true;
}

static void follow_control(pqbi_plan *plan, pqbi_sql_class what)
{
    if (what.kind == PQBI_SQL_SAVEPOINT || what.kind == PQBI_SQL_RELEASE)
        return;
    pqbi_session_transaction_ended(plan->planner->session, false);
    plan->on_primary = false;
    if (what.kind == PQBI_SQL_ROLLBACK_TO) {
        plan->tx = PQBI_TX_OPEN;
        return;
    }

    plan->own_block = false;
    if (what.kind == PQBI_SQL_BEGIN) {
        plan->began_here |= plan->tx == PQBI_TX_IDLE || plan->tx == PQBI_TX_UNSURE;
        plan->tx = PQBI_TX_OPEN;
        return;
    }
    plan->tx = (what.traits & PQBI_SQL_AND_CHAIN) ? PQBI_TX_OPEN : PQBI_TX_IDLE;
    plan->planner->session->savepoints_spent = 0;
    plan->tx_start = plan->next;
    plan->began_here = false;
    plan->witnessed = false;
    plan->work_open = false;
}

static pqbi_plan_state send_control(pqbi_plan *plan, pqbi_sql_class what)
{
    if (!ready_to_end(plan, what.kind == PQBI_SQL_COMMIT))
        return PQBI_PLAN_WAIT;
    pqbi_send_statement(plan);
    if (!plan->halted)
        follow_control(plan, what);
    return PQBI_PLAN_MORE;
}

/* libpq runs a COPY only outside a pipeline. The Sync before it is inside a block. */
static pqbi_plan_state send_copy(pqbi_plan *plan)
{
    if (plan->synced_for_copy)
        pqbi_send_statement(plan);
    else
        pqbi_send_own(plan, PQBI_FOR_SYNC, pqbi_blaming(PQB_NO_STATEMENT));
    plan->synced_for_copy = !plan->synced_for_copy;
    plan->must_wait = true;
    return PQBI_PLAN_MORE;
}

static pqbi_plan_state send_plain(pqbi_plan *plan)
{
    const pqbi_merge_move move = pqbi_choose_merge(plan);

    if (move.choice == PQBI_MERGE_NOT) {
        pqbi_send_statement(plan);
    } else {
        pqbi_open_guard(plan);
        pqbi_bind_to_primary(plan);
        pqbi_send_merge(plan, &move);
        plan->holds_back = true;
        plan->may_be_retried = plan->savepoint_depth > 0;
        plan->must_wait = move.choice == PQBI_MERGE_ASK;
    }
    return PQBI_PLAN_MORE;
}

/*
 * After an error the server skips to the Sync, and a COMMIT behind that rolls back. So our block
 * can be closed either way with no wait, if it is sure to be ours by then. Where libpq flushes at
 * each Sync that takes a second send, which pays only if another batch may follow. Otherwise a
 * failure costs a round trip, for the ROLLBACK.
 */
static bool can_commit_after_sync(const pqbi_plan *plan)
{
    const pqbi_planner *const planner = plan->planner;
    const bool flushes = planner->sync_flushes;
    const bool followers_may_go = plan->may_be_followed && !(plan->batch->flags & PQB_MERGE) &&
                                  planner->session->route != PQBI_ROUTE_PROBING;

    return !plan->survey.has_control && !plan->open_ended && !pqbi_is_pooled(planner) &&
           (!flushes || followers_may_go);
}

/* False if it must wait for the probe: the caller's BEGIN would draw a warning inside our block. */
static bool begin_transaction(pqbi_plan *plan)
{
    if (pqbi_needs_block(plan, plan->next)) {
        if (plan->survey.has_control && plan->planner->session->route == PQBI_ROUTE_PROBING &&
            !statements_need_block(plan, plan->next) && pqbi_must_await(plan))
            return false;
        pqbi_send_own(plan, PQBI_FOR_BEGIN, pqbi_blaming(plan->next));
        plan->commits_after_sync = can_commit_after_sync(plan);
        plan->holds_back |= !plan->commits_after_sync;
    }
    plan->tx_start = PQB_NO_STATEMENT;
    return true;
}

static pqbi_plan_state finish(pqbi_plan *plan)
{
    const pqb_batch *const batch = plan->batch;
    const pqbi_purpose nobody = pqbi_blaming(PQB_NO_STATEMENT);
    if (batch->count == 0)
        return PQBI_PLAN_DONE;

    const bool commits_itself =
        !plan->own_block &&
        (pqbi_form_of(batch, batch->count - 1)->what.traits & PQBI_SQL_MAY_COMMIT);
    if (!close_savepoint(plan))
        return PQBI_PLAN_WAIT;
    if (!ready_to_end(plan, plan->own_block ||
                                (plan->tx == PQBI_TX_IDLE && plan->work_open && !commits_itself)))
        return PQBI_PLAN_WAIT;

    if (plan->own_block) {
        if (plan->commits_after_sync)
            pqbi_send_own(plan, PQBI_FOR_SYNC, nobody);
        pqbi_send_own(plan, PQBI_FOR_COMMIT, nobody);
    }
    if (plan->open_ended)
        pqbi_send_flush(plan);
    else
        pqbi_send_own(plan, PQBI_FOR_SYNC, nobody);
    return PQBI_PLAN_DONE;
}

/* A Sync commits, so it may follow a part of a batch only when that part has failed. */
static pqbi_plan_state give_up(pqbi_plan *plan)
{
    if (plan->server_failed)
        plan->work_open = false;
    if (plan->work_open)
        pqbi_send_own(plan, PQBI_FOR_POISON, pqbi_blaming(PQB_NO_STATEMENT));
    if (plan->planner->session->segment_open)
        pqbi_plan_sync(plan);
    plan->holds_back = true;
    return PQBI_PLAN_DONE;
}

/* Nobody knows what will follow in a transaction that outlasts the batch. */
static bool shares_transaction_with_writes(const pqbi_plan *plan)
{
    return !plan->own_block || plan->survey.has_control ||
           (plan->survey.writes && plan->batch->count > 1);
}

pqbi_plan_state pqbi_advance_together(pqbi_plan *plan)
{
    if (plan->halted)
        return give_up(plan);
    if (plan->must_wait && pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    plan->must_wait = false;
    if (plan->next == plan->batch->count)
        return finish(plan);

    if (plan->tx == PQBI_TX_IDLE && plan->tx_start == plan->next && !begin_transaction(plan))
        return PQBI_PLAN_WAIT;

    const pqbi_form *const form = pqbi_form_of(plan->batch, plan->next);
    if (shares_transaction_with_writes(plan))
        pqbi_keep_with_writes(plan, form->what);
    if (form->what.kind == PQBI_SQL_PLAIN)
        return send_plain(plan);
    if (!close_savepoint(plan))
        return PQBI_PLAN_WAIT;
    if (pqbi_is_copy(form))
        return send_copy(plan);
    if (pqbi_sql_is_control(form->what.kind))
        return send_control(plan, form->what);
    pqbi_send_statement(plan);
    return PQBI_PLAN_MORE;
}
