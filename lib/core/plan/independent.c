/*
 * The plan of a batch whose statements each have their own fate. A unit ends with a Sync. It is
 * one statement; or a group, parts of which may be merged; or whole groups and statements, as one
 * chunk or as a stretch in a new order. Inside the caller's transaction it also has a savepoint:
 *
 *     SAVEPOINT; then for each unit: the unit, RELEASE, SAVEPOINT, Sync, ROLLBACK TO
 *
 * An error skips to the Sync, so the ROLLBACK TO undoes a unit that failed, and else nothing.
 *
 * Behind Pgpool-II a standby may run the RELEASE that the primary skips, and miss the SAVEPOINT.
 * Where there may be one, the savepoints nest instead, and are released between two units.
 */
#include "core/plan/internal.h"

enum { DEEPEST_NESTING = 32 };

/* False while it is open whether the unit may commit. Aborts one that must not. */
static bool check_unit(pqbi_plan *plan)
{
    if (plan->carrying.counts > 0)
        pqbi_check_counts(plan);
    pqbi_check_queries_before_commit(plan);
    if (plan->halt != PQBI_HALT_NONE) {
        const bool sent_in_part =
            plan->next > plan->unit.position && plan->next < pqbi_unit_end(plan);
        if (sent_in_part || plan->work == PQBI_WORK_UNCHECKED)
            plan->work = PQBI_WORK_VETOED;
    } else if (plan->work == PQBI_WORK_UNCHECKED) {
        if (pqbi_must_await(plan))
            return false;
        plan->work = PQBI_WORK_OPEN;
    }
    if (plan->work == PQBI_WORK_VETOED)
        pqbi_send_own(plan, PQBI_FOR_ABORT, plan->unit);
    return true;
}

/* Of the statements that have been answered. */
static bool unit_has_failed(const pqbi_plan *plan)
{
    for (pqbi_position at = plan->unit.position; at < pqbi_unit_end(plan); at++)
        if (pqbi_statement_at(plan->batch, at)->outcome == PQB_FAILED)
            return true;
    return false;
}

static pqbi_plan_state close_unit(pqbi_plan *plan)
{
    plan->stage = PQBI_STAGE_CLOSE_UNIT;
    if (!check_unit(plan))
        return PQBI_PLAN_WAIT;

    const bool in_savepoint = plan->savepoint.depth > 0;
    if (plan->savepoint.depth == 1)
        pqbi_release_savepoint(plan, plan->unit);
    /* A COPY is answered by now. If it failed, a SAVEPOINT would succeed on a standby alone. */
    if (in_savepoint && (plan->savepoint.depth == 0 || !unit_has_failed(plan)))
        pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, plan->unit);
    pqbi_send_sync(plan, plan->unit);
    if (in_savepoint)
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK_TO, pqbi_blaming(plan->next));
    if (pqbi_has_own_block(plan)) {
        pqbi_send_own(plan, PQBI_FOR_COMMIT, plan->unit);
        pqbi_send_sync(plan, plan->unit);
    }
    if (plan->transaction.state == PQBI_TX_IDLE && !plan->session->route.overlaps_batches)
        pqbi_note_wait(plan, PQBI_WAIT_REPLIES);
    /* To later units, a source is not answered until its own unit's fate is known. */
    if (plan->referring.awaited_end > plan->unit.position)
        plan->referring.awaited_end = plan->unit.position;
    plan->stage = PQBI_STAGE_NEXT;
    return PQBI_PLAN_MORE;
}

/* Whether a query of this form may need to see what an earlier statement has written. */
static bool reads_own_writes(const pqbi_plan *plan, const pqbi_form *form)
{
    return (form->what.access & PQBI_SQL_QUERIES) && form->what.kind == PQBI_SQL_PLAIN &&
           plan->survey.writes && plan->batch->forms.count > 1 && plan->next > 0;
}

/* Pgpool-II drops the error of a commit that a Sync makes, so even one write needs a block. */
static bool needs_block(const pqbi_plan *plan, const pqbi_form *form)
{
    const bool expects_count = pqbi_expects_count(plan->batch, plan->next);
    const bool writes =
        (form->what.access & PQBI_SQL_WRITES) && !(form->what.traits & PQBI_SQL_MAY_COMMIT);
    const bool several = plan->unit.count > 1;

    if ((plan->batch->flags & PQBI_MODE_FLAGS) || pqbi_is_copy(form) ||
        (several && !plan->unit.merged && !plan->survey.all_plain) ||
        ((form->what.traits & PQBI_SQL_MAY_COMMIT) && expects_count))
        return true;
    return plan->session->route.needs_block && (writes || several || plan->unit.merged ||
                                                expects_count || reads_own_writes(plan, form));
}

static void open_savepoint(pqbi_plan *plan, const pqbi_form *form)
{
    const bool top_level = (form->what.traits & PQBI_SQL_NEEDS_TOP_LEVEL) != 0;

    if (top_level || plan->savepoint.depth > DEEPEST_NESTING)
        pqbi_release_savepoint(plan, pqbi_blaming(plan->next));
    if (top_level || plan->savepoint.depth > 0)
        return;
    pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    if (plan->session->route.may_have_standby)
        pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
}

static pqbi_plan_state close_merged_unit(pqbi_plan *plan)
{
    if (plan->savepoint.depth > 0 && plan->merging.gives_way)
        pqbi_send_clock(plan, pqbi_wait_again_sql, plan->unit);
    plan->merging.gives_way = false;
    if (plan->next > plan->unit.position)
        pqbi_note_sent_chunk(plan);
    /* A chunk that fails is sent again in parts, so nothing may be sent behind it. */
    plan->wait = PQBI_WAIT_REVIEW;
    return close_unit(plan);
}

static pqbi_plan_state continue_stretch(pqbi_plan *plan)
{
    /* A review that has been asked for must wait until the unit is closed. */
    if (plan->halt == PQBI_HALT_NONE && plan->wait != PQBI_WAIT_NOTHING) {
        if (pqbi_must_await(plan))
            return PQBI_PLAN_WAIT;
        plan->wait = PQBI_WAIT_NOTHING;
        if (unit_has_failed(plan))
            plan->next = pqbi_unit_end(plan);
    }
    if (plan->halt != PQBI_HALT_NONE || !pqbi_is_in_stretch(plan))
        return close_merged_unit(plan);
    return pqbi_continue_stretch(plan);
}

/* The group waits for its locks as it would unmerged, since nobody else shares its fate. */
static pqbi_plan_state send_merged_members(pqbi_plan *plan, const pqbi_merge_decision *decision)
{
    pqbi_keep_on_primary(plan);
    pqbi_send_merge(plan, decision);
    plan->wait = PQBI_WAIT_REVIEW;
    plan->stage = decision->choice == PQBI_MERGE_ASK && plan->merging.single_end <= plan->next
                      ? PQBI_STAGE_ASKED
                      : PQBI_STAGE_IN_UNIT;
    return PQBI_PLAN_MORE;
}

static pqbi_plan_state send_member(pqbi_plan *plan, const pqbi_form *form)
{
    plan->stage = PQBI_STAGE_IN_UNIT;
    if (plan->batch->references.count > 0 && pqbi_awaits_values(plan))
        return PQBI_PLAN_WAIT;
    if (plan->transaction.state == PQBI_TX_OPEN &&
        (plan->savepoint.depth > 0 || plan->unit.count > 1 || pqbi_is_copy(form) ||
         reads_own_writes(plan, form)))
        pqbi_keep_with_writes(plan, form->what);
    /* A statement such as RESET ALL would empty the slots. */
    if (plan->carrying.counts > 0 && form->what.kind != PQBI_SQL_PLAIN)
        pqbi_check_counts(plan);
    if (pqbi_is_copy(form)) {
        pqbi_send_sync(plan, plan->unit);
        plan->stage = PQBI_STAGE_COPY;
        return PQBI_PLAN_MORE;
    }
    pqbi_send_statement(plan);
    return plan->next < pqbi_unit_end(plan) && plan->halt == PQBI_HALT_NONE ? PQBI_PLAN_MORE
                                                                            : close_unit(plan);
}

static pqbi_plan_state send_copy(pqbi_plan *plan)
{
    if (pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    if (unit_has_failed(plan)) {
        plan->next = pqbi_unit_end(plan);
    } else if (plan->halt == PQBI_HALT_NONE) {
        pqbi_send_statement(plan);
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
    }
    plan->stage = PQBI_STAGE_IN_UNIT;
    return PQBI_PLAN_MORE;
}

static pqbi_plan_state skip_rest_of_unit(pqbi_plan *plan)
{
    plan->next = pqbi_unit_end(plan);
    return close_unit(plan);
}

static pqbi_plan_state continue_unit(pqbi_plan *plan)
{
    const pqb_batch *const batch = plan->batch;

    if (plan->halt != PQBI_HALT_NONE || plan->next == pqbi_unit_end(plan))
        return close_unit(plan);
    const pqbi_form *const form = pqbi_form_at(batch, plan->next);
    if (plan->next == plan->unit.position)
        return send_member(plan, form);
    /* A COPY ends its segment, so after its error the server would not skip the rest. */
    if (pqbi_statement_at(batch, plan->next - 1)->outcome == PQB_FAILED)
        return skip_rest_of_unit(plan);
    if (batch->references.count > 0 && pqbi_awaits_sources(plan))
        return PQBI_PLAN_WAIT;

    const pqbi_merge_decision decision = pqbi_choose_merge(plan);
    return decision.choice != PQBI_MERGE_NOT ? send_merged_members(plan, &decision)
                                             : send_member(plan, form);
}

/* The server skips the questions of a unit that has failed, so asking again would never end. */
static pqbi_plan_state await_answers(pqbi_plan *plan)
{
    if (pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    plan->stage = PQBI_STAGE_IN_UNIT;
    return unit_has_failed(plan) ? skip_rest_of_unit(plan) : PQBI_PLAN_MORE;
}

/* count is 0 for the statements that share the next one's fate. */
static void begin_unit(pqbi_plan *plan, size_t count, bool merged)
{
    const pqb_batch *const batch = plan->batch;
    const pqbi_form *const form = pqbi_form_at(batch, plan->next);

    plan->unit.position = plan->next;
    plan->unit.merged = merged;
    plan->unit.count =
        count > 0 ? count : pqbi_fate_end(&batch->order, plan->next, batch->count) - plan->next;

    if (plan->transaction.state == PQBI_TX_OPEN)
        open_savepoint(plan, form);
    if (plan->transaction.state == PQBI_TX_IDLE && needs_block(plan, form))
        pqbi_send_own(plan, PQBI_FOR_BEGIN, plan->unit);
    if (merged)
        pqbi_keep_on_primary(plan);
}

/*
 * One statement holds one row's lock at a time, and a cancel that finds it waiting fails it alone.
 * A merged unit that waited would hold all its rows, and nobody could tell which statement a cancel
 * was meant for. So it gives way at once, even at its commit, and its statements wait by
 * themselves.
 */
static void give_way(pqbi_plan *plan)
{
    pqbi_send_clock(plan, pqbi_give_way_sql, plan->unit);
    plan->merging.gives_way = true;
}

static pqbi_plan_state open_unit(pqbi_plan *plan)
{
    const pqbi_order_choice order = pqbi_choose_order(plan);

    if (order == PQBI_ORDER_CHANGED) {
        begin_unit(plan, plan->regrouping.stretch_end - plan->next, true);
        give_way(plan);
        pqbi_open_stretch(plan);
        plan->stage = PQBI_STAGE_IN_STRETCH;
        return PQBI_PLAN_MORE;
    }
    if (order != PQBI_ORDER_KEPT) {
        begin_unit(plan, 0, true);
        give_way(plan);
        pqbi_send_order_questions(plan);
        return close_merged_unit(plan);
    }

    if (plan->batch->references.count > 0 && pqbi_awaits_sources(plan))
        return PQBI_PLAN_WAIT;

    const pqbi_merge_decision decision = pqbi_choose_merge(plan);
    const bool is_chunk = decision.choice == PQBI_MERGE_CHUNK;
    if (is_chunk && pqbi_fate_end(&plan->batch->order, plan->next, plan->batch->count) >
                        plan->next + decision.chunk.count) {
        begin_unit(plan, 0, false);
        return send_merged_members(plan, &decision);
    }
    begin_unit(plan, is_chunk ? decision.chunk.count : 0, decision.choice != PQBI_MERGE_NOT);
    if (!plan->unit.merged)
        return send_member(plan, pqbi_form_at(plan->batch, plan->next));
    if (!decision.chunk.may_catch_errors)
        give_way(plan);
    pqbi_send_merge(plan, &decision);
    return close_merged_unit(plan);
}

/*
 * A merged unit has failed, and the review has not sent it again: a cancel hit its questions, or
 * the server skipped it after an error in a command before it. Its first statement keeps that
 * error. The rest of the run goes singly, since questions that go on failing would never end.
 */
static void pass_failed_merge(pqbi_plan *plan)
{
    const pqbi_position run_end = plan->merging.run_end;

    pqbi_restore_order(plan, plan->unit.position);
    plan->unit.merged = false;
    plan->next = pqbi_fate_end(&plan->batch->order, plan->unit.position, plan->batch->count);
    pqbi_go_singly(plan, run_end, PQBI_WHY_FELL_BACK);
    /* The unit's ROLLBACK TO may have failed too, and then the server is skipping. */
    if (plan->savepoint.depth > 0) {
        pqbi_plan_sync(plan);
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK_TO, pqbi_blaming(plan->next));
    }
}

/* If it fails, the server skips no more than the first unit. So any others wait for its answer. */
static pqbi_plan_state send_prelude(pqbi_plan *plan)
{
    pqbi_send_prelude(plan);
    if (plan->next + 1 < plan->batch->count)
        plan->wait = PQBI_WAIT_REPLIES;
    return PQBI_PLAN_MORE;
}

pqbi_plan_state pqbi_advance_independent(pqbi_plan *plan)
{
    switch (plan->stage) {
    case PQBI_STAGE_COPY:
        return send_copy(plan);
    case PQBI_STAGE_IN_UNIT:
        return continue_unit(plan);
    case PQBI_STAGE_IN_STRETCH:
        return continue_stretch(plan);
    case PQBI_STAGE_ASKED:
        return await_answers(plan);
    case PQBI_STAGE_CLOSE_UNIT:
        return close_unit(plan);
    case PQBI_STAGE_NEXT:
        break;
    }

    if (plan->wait != PQBI_WAIT_NOTHING) {
        const bool review = plan->wait == PQBI_WAIT_REVIEW;
        if (pqbi_must_await(plan))
            return PQBI_PLAN_WAIT;
        plan->wait = PQBI_WAIT_NOTHING;
        if (review)
            return PQBI_PLAN_REVIEW;
    }
    if (plan->halt == PQBI_HALT_NONE && plan->unit.merged &&
        pqbi_statement_at(plan->batch, plan->unit.position)->outcome == PQB_FAILED)
        pass_failed_merge(plan);
    if (plan->session->failed_chunks.statements > 0)
        pqbi_repay_failures(plan);
    if (plan->halt == PQBI_HALT_NONE && plan->next < plan->batch->count)
        return plan->owes_prelude ? send_prelude(plan) : open_unit(plan);

    if (plan->savepoint.depth > 1)
        pqbi_sync_after_rollback_to(plan);
    pqbi_release_savepoint(plan, pqbi_blaming(PQBI_NO_POSITION));
    if (plan->session->segment_open)
        pqbi_plan_sync(plan);
    return PQBI_PLAN_DONE;
}

void pqbi_plan_rewind(pqbi_plan *plan, pqbi_position first, size_t failed_chunk)
{
    PQBI_ASSERT(plan->stage == PQBI_STAGE_NEXT && first <= plan->batch->count);
    plan->wait = PQBI_WAIT_NOTHING;
    plan->unit.merged = false;
    pqbi_restore_order(plan, first);
    /* A statement that took a cancel for its unit has failed those that share its fate. */
    plan->next = first < plan->batch->count && pqbi_fate_start(&plan->batch->order, first) < first
                     ? pqbi_fate_end(&plan->batch->order, first, plan->batch->count)
                     : first;
    plan->merging.run_end = 0;
    plan->merging.single_end = 0;
    plan->merging.sample = (pqbi_sample){0};
    plan->merging.repaid_end = first;
    const pqbi_position end = pqbi_fate_end(&plan->batch->order, first, plan->batch->count);
    plan->referring = (pqbi_referring){.awaited_end = first};
    if (failed_chunk == 0) {
        plan->carrying.plain_end = end;
        return;
    }

    const size_t chunk_limit = plan->merging.chunk_limit;
    pqbi_note_failed_chunk(plan, failed_chunk);
    /* A group fails whole, so smaller chunks of it would come no closer to the cause. */
    if (failed_chunk > 1 && first + failed_chunk <= end && plan->next < end) {
        plan->merging.chunk_limit = chunk_limit;
        pqbi_go_singly(plan, end, PQBI_WHY_FELL_BACK);
    }
}
