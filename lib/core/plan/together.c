/*
 * The plan of a batch that stops at a failure. Its statements share one fate, or follow its own
 * BEGIN and COMMIT. With PQB_AUTOCOMMIT each statement or chunk is a unit, with a block of ours. No
 * Sync parts the units, so after an error the server skips the rest.
 */
#include "core/plan/internal.h"

/*
 * A pipeline's implicit transaction is not a real block: some statements fail in it, and some
 * commit it. This looks for one from first up to the caller's next BEGIN, which adopts the rest.
 */
static bool statements_need_block(const pqbi_plan *plan, pqbi_position first)
{
    const pqb_batch *const batch = plan->batch;

    if ((batch->flags & (PQBI_MODE_FLAGS | PQB_AUTOCOMMIT)) ||
        plan->terms.sequel == PQBI_SEQUEL_DEPENDENT)
        return true;
    for (pqbi_position at = first; !plan->survey.all_plain && at < batch->count; at++) {
        const pqbi_form *const form = pqbi_form_at(batch, at);
        if (form->what.kind == PQBI_SQL_BEGIN)
            return false;
        if (pqbi_is_copy(form))
            return true;
        if (pqbi_sql_is_control(form->what.kind) ||
            (form->what.traits & (PQBI_SQL_NEEDS_BLOCK | PQBI_SQL_MAY_COMMIT)))
            return batch->count > 1 || pqbi_expects_count(batch, at);
    }
    return false;
}

bool pqbi_needs_block(const pqbi_plan *plan, pqbi_position first)
{
    return statements_need_block(plan, first) ||
           (plan->session->route.needs_block && pqbi_may_be_undone(plan) &&
            pqbi_form_at(plan->batch, first)->what.kind != PQBI_SQL_BEGIN);
}

/* False while replies that could forbid the end of a transaction are still to come. */
static bool ready_to_end(pqbi_plan *plan, bool commits)
{
    if (commits && (plan->batch->flags & PQB_SETTLE) && !plan->asked_xact_info &&
        plan->transaction.state != PQBI_TX_FAILED) {
        pqbi_keep_on_primary(plan);
        pqbi_send_own(plan, PQBI_FOR_XACT_INFO, pqbi_blaming(PQBI_NO_POSITION));
        plan->asked_xact_info = true;
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
    }
    pqbi_check_queries_before_commit(plan);
    if (plan->work != PQBI_WORK_UNCHECKED)
        return true;
    if (pqbi_must_await(plan))
        return false;
    plan->work = PQBI_WORK_OPEN;
    return true;
}

/*
 * False if it must wait, to keep the savepoint for a second attempt. A standby would release it
 * after an error, and any server after a missed row count.
 */
static bool close_savepoint(pqbi_plan *plan)
{
    pqbi_check_counts(plan);
    if (((plan->savepoint.holds_merge && plan->session->route.may_have_standby) ||
         (plan->savepoint.holds_stretch && plan->work == PQBI_WORK_UNCHECKED)) &&
        pqbi_must_await(plan))
        return false;
    plan->savepoint.holds_merge = plan->savepoint.holds_stretch = false;
    pqbi_release_savepoint(plan, pqbi_blaming(PQBI_NO_POSITION));
    return true;
}

static void send_control(pqbi_plan *plan, pqbi_sql_class what)
{
    if (!ready_to_end(plan, what.kind == PQBI_SQL_COMMIT))
        return;
    pqbi_send_statement(plan);
    if (plan->halt != PQBI_HALT_NONE || what.kind == PQBI_SQL_SAVEPOINT ||
        what.kind == PQBI_SQL_RELEASE)
        return;

    pqbi_session_transaction_ended(plan->session, false);
    plan->on_primary = false;
    if (what.kind == PQBI_SQL_ROLLBACK_TO) {
        plan->transaction.state = PQBI_TX_OPEN;
    } else if (what.kind == PQBI_SQL_BEGIN) {
        pqbi_transaction_begin(&plan->transaction, PQBI_BY_BATCH);
    } else {
        pqbi_transaction_end(&plan->transaction, (what.traits & PQBI_SQL_AND_CHAIN) != 0);
        plan->session->savepoints_spent = 0;
        plan->transaction_start = plan->next;
        plan->asked_xact_info = false;
        plan->work = PQBI_WORK_NONE;
    }
}

/* libpq runs a COPY only outside a pipeline. The Sync before it is inside a block. */
static void send_copy(pqbi_plan *plan)
{
    if (plan->stage == PQBI_STAGE_COPY) {
        pqbi_send_statement(plan);
        plan->stage = PQBI_STAGE_NEXT;
    } else {
        pqbi_plan_sync(plan);
        plan->stage = PQBI_STAGE_COPY;
    }
    plan->awaits = true;
}

static void send_plain(pqbi_plan *plan)
{
    const pqbi_choice choice = pqbi_choose(plan);

    /* All else will have a second attempt if it fails. */
    if (choice != PQBI_GO_LATER && choice != PQBI_GO_SINGLE) {
        pqbi_open_savepoint(plan);
        pqbi_keep_on_primary(plan);
        plan->holds_back = true;
        plan->savepoint.holds_merge = plan->savepoint.depth > 0;
        plan->savepoint.holds_stretch |= plan->savepoint.depth > 0 && choice == PQBI_GO_STRETCH;
    }
    if (choice == PQBI_GO_CHUNK && (plan->batch->flags & PQB_AUTOCOMMIT)) {
        plan->unit = (pqbi_purpose){
            .merged = true, .position = plan->next, .count = plan->merging.chunk.count};
        /* As an independent one, it would hold more rows while it waits than one statement does. */
        if (!plan->merging.chunk.may_catch_errors)
            pqbi_send_sql(plan, PQBI_FOR_CLOCK, pqbi_give_way_sql, plan->unit);
    }
    pqbi_send_choice(plan, choice);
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
    /* A chunk holds followers back anyway, but a pool's batches seldom have one. */
    const bool may_merge = (plan->batch->flags & PQB_MERGE) && !plan->batch->is_handed_over;
    const bool followers_may_go = plan->terms.sequel != PQBI_SEQUEL_NONE && !may_merge &&
                                  plan->session->route.kind != PQBI_ROUTE_PROBING;

    return !plan->survey.has_control && plan->terms.sequel != PQBI_SEQUEL_DEPENDENT &&
           !plan->session->route.is_pooled && (!planner->sync_flushes || followers_may_go);
}

/* False if it must wait for the probe: the caller's BEGIN would draw a warning inside our block. */
static bool begin_transaction(pqbi_plan *plan)
{
    if (plan->terms.frame & PQBI_FRAME_OPENS) {
        pqbi_send_own(plan, PQBI_FOR_OPENING, pqbi_blaming(plan->next));
    } else if (pqbi_needs_block(plan, plan->next)) {
        if (plan->survey.has_control && plan->session->route.kind == PQBI_ROUTE_PROBING &&
            !statements_need_block(plan, plan->next) && pqbi_must_await(plan))
            return false;
        pqbi_send_own(plan, PQBI_FOR_BEGIN, pqbi_blaming(plan->next));
        plan->commits_after_sync = can_commit_after_sync(plan);
        plan->holds_back |= !plan->commits_after_sync;
    }
    plan->transaction_start = PQBI_NO_POSITION;
    plan->unit = pqbi_blaming(plan->next);
    return true;
}

/* False if it must wait. */
static bool finish(pqbi_plan *plan)
{
    const pqbi_purpose nobody = pqbi_blaming(PQBI_NO_POSITION);
    /* Its last statement may have committed by itself. */
    const bool sync_commits =
        plan->transaction.state == PQBI_TX_IDLE &&
        !(pqbi_form_at(plan->batch, plan->next - 1)->what.traits & PQBI_SQL_MAY_COMMIT);

    if (!close_savepoint(plan) ||
        !ready_to_end(plan,
                      pqbi_owes_commit(plan) || (sync_commits && plan->work != PQBI_WORK_NONE)))
        return false;

    if (plan->asides.check_count > 0) {
        pqbi_keep_on_primary(plan);
        pqbi_send_checks(plan);
    }
    if (pqbi_owes_commit(plan)) {
        if (plan->commits_after_sync)
            pqbi_send_sync(plan, nobody);
        pqbi_send_own(plan, PQBI_FOR_COMMIT, nobody);
    }
    if (plan->terms.sequel == PQBI_SEQUEL_DEPENDENT)
        pqbi_send_flush(plan);
    else
        pqbi_send_sync(plan, nobody);
    return true;
}

/* A Sync commits, so it may follow a part of a batch only when that part has failed. */
static void give_up(pqbi_plan *plan)
{
    if (plan->work != PQBI_WORK_NONE)
        pqbi_send_own(plan, PQBI_FOR_ABORT, pqbi_blaming(PQBI_NO_POSITION));
    if (plan->session->segment_open)
        pqbi_plan_sync(plan);
    plan->state = PQBI_PLAN_DONE;
}

/* Nobody knows what will follow in a transaction that outlasts the batch. */
static bool shares_transaction_with_writes(const pqbi_plan *plan)
{
    return !pqbi_has_own_block(plan) || plan->survey.has_control ||
           (plan->survey.writes && plan->batch->count > 1);
}

/* A standby would answer a query at once, while the primary waits for a lock that protects it. */
static bool could_pass_lock(const pqbi_plan *plan, const pqbi_form *form)
{
    if (!(form->what.access & PQBI_SQL_QUERIES) || !plan->session->route.splits_transactions)
        return false;
    for (pqbi_position at = plan->next; at-- > 0;) {
        const pqbi_form *const before = pqbi_form_at(plan->batch, at);
        if (before->what.access & (PQBI_SQL_QUERIES | PQBI_SQL_WRITES))
            return before != form && (before->what.access & PQBI_SQL_WRITES);
    }
    return false;
}

static void send_next(pqbi_plan *plan)
{
    const pqbi_form *const form = pqbi_form_at(plan->batch, plan->next);

    if (plan->owes_prelude && plan->transaction.state == PQBI_TX_IDLE)
        pqbi_send_prelude(plan);
    if (plan->transaction.state == PQBI_TX_IDLE && plan->transaction_start == plan->next &&
        !begin_transaction(plan))
        return;
    if (could_pass_lock(plan, form) && pqbi_must_await(plan))
        return;
    if (shares_transaction_with_writes(plan))
        pqbi_keep_with_writes(plan, form->what);

    if (form->what.kind == PQBI_SQL_PLAIN)
        send_plain(plan);
    else if (!close_savepoint(plan))
        return;
    else if (pqbi_is_copy(form))
        send_copy(plan);
    else if (pqbi_sql_is_control(form->what.kind))
        send_control(plan, form->what);
    else if (!pqbi_awaits_values(plan))
        pqbi_send_statement(plan);
}

void pqbi_advance_together(pqbi_plan *plan)
{
    if (plan->halt != PQBI_HALT_NONE) {
        give_up(plan);
        return;
    }
    if (plan->awaits && pqbi_must_await(plan))
        return;
    plan->awaits = false;

    if ((plan->batch->flags & PQB_AUTOCOMMIT) && pqbi_has_own_block(plan) &&
        plan->next > plan->unit.position) {
        if (!ready_to_end(plan, true))
            return;
        pqbi_send_own(plan, PQBI_FOR_COMMIT, plan->unit);
        plan->transaction_start = plan->next;
    } else if (plan->next < plan->batch->count) {
        send_next(plan);
    } else if (plan->batch->count == 0 || finish(plan)) {
        plan->state = PQBI_PLAN_DONE;
    }
}
