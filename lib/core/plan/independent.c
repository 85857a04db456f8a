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

enum { DEEPEST_NESTING = 32, SMALLEST_CHUNK = 8 };

/* False while it is open whether the unit may commit. Aborts one that must not. */
static bool check_unit(pqbi_plan *plan)
{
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

static void close_unit(pqbi_plan *plan)
{
    if (plan->unit.merged && plan->stage != PQBI_STAGE_CLOSE_UNIT) {
        if (plan->savepoint.depth > 0 && plan->merging.gives_way)
            pqbi_send_sql(plan, PQBI_FOR_CLOCK, pqbi_wait_again_sql, plan->unit);
        if (plan->next > plan->unit.position)
            pqbi_relax_chunks(plan); /* as if it will succeed */
        /* A chunk that fails is sent again in parts, so nothing may be sent behind it. */
        plan->wants_review = true;
    }
    plan->stage = PQBI_STAGE_CLOSE_UNIT;
    if (!check_unit(plan))
        return;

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
    plan->awaits |=
        plan->transaction.state == PQBI_TX_IDLE && !plan->session->route.overlaps_batches;
    /* To later units, a source is not answered until its own unit's fate is known. */
    if (plan->referring.awaited_end > plan->unit.position)
        plan->referring.awaited_end = plan->unit.position;
    plan->stage = PQBI_STAGE_NEXT;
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

/* A part of a unit that is not merged as a whole. */
static void send_member(pqbi_plan *plan, pqbi_choice choice)
{
    const pqbi_form *const form = pqbi_form_at(plan->batch, plan->next);

    if (choice == PQBI_GO_CHUNK || choice == PQBI_GO_ASK) {
        /* The group waits for its locks as it would unmerged, since nobody else shares its fate. */
        pqbi_keep_on_primary(plan);
        pqbi_send_choice(plan, choice);
        plan->wants_review = true;
        return;
    }
    if (choice == PQBI_GO_LATER || (plan->batch->reference_count > 0 && pqbi_awaits_values(plan)))
        return;
    if (plan->transaction.state == PQBI_TX_OPEN &&
        (plan->savepoint.depth > 0 || plan->unit.count > 1 || pqbi_is_copy(form) ||
         reads_own_writes(plan, form)))
        pqbi_keep_with_writes(plan, form->what);
    /* A statement such as RESET ALL would empty the slots. */
    if (form->what.kind != PQBI_SQL_PLAIN)
        pqbi_check_counts(plan);
    if (pqbi_is_copy(form)) {
        pqbi_send_sync(plan, plan->unit);
        plan->stage = PQBI_STAGE_COPY;
        plan->awaits = true;
        return;
    }
    pqbi_send_statement(plan);
    if (plan->next == pqbi_unit_end(plan) || plan->halt != PQBI_HALT_NONE)
        close_unit(plan);
}

/* A merged unit that comes here is a stretch. */
static void continue_unit(pqbi_plan *plan)
{
    const bool has_begun = plan->next > plan->unit.position;

    /* The server skips the questions of a unit that has failed, so asking again would never end. */
    if (plan->awaits || (plan->unit.merged && plan->wants_review)) {
        if (pqbi_must_await(plan))
            return;
        plan->awaits = false;
        plan->wants_review &= !plan->unit.merged; /* it is asked for again when that is closed */
        if (unit_has_failed(plan))
            plan->next = pqbi_unit_end(plan);
    }
    /* A COPY ends its segment, so after its error the server would not skip the rest. */
    if (!plan->unit.merged && has_begun && plan->halt == PQBI_HALT_NONE &&
        pqbi_statement_at(plan->batch, plan->next - 1)->outcome == PQB_FAILED)
        plan->next = pqbi_unit_end(plan);

    if (plan->halt != PQBI_HALT_NONE || plan->next == pqbi_unit_end(plan)) {
        close_unit(plan);
    } else if (plan->stage == PQBI_STAGE_COPY) {
        pqbi_send_statement(plan);
        pqbi_note_work(plan, PQBI_WORK_UNCHECKED);
        plan->stage = PQBI_STAGE_IN_UNIT;
    } else if (plan->unit.merged) {
        pqbi_send_choice(plan, pqbi_choose(plan));
    } else {
        send_member(plan, has_begun ? pqbi_choose(plan) : PQBI_GO_SINGLE);
    }
}

static void open_unit(pqbi_plan *plan)
{
    const pqbi_choice choice = pqbi_choose(plan);
    if (choice == PQBI_GO_LATER)
        return;

    const pqbi_form *const form = pqbi_form_at(plan->batch, plan->next);
    const pqbi_chunk *const chunk = choice == PQBI_GO_CHUNK ? &plan->merging.chunk : NULL;
    pqbi_purpose *const unit = &plan->unit;
    unit->position = plan->next;
    unit->count = pqbi_fate_end(&plan->batch->order, plan->next, plan->batch->count) - plan->next;
    unit->merged = choice != PQBI_GO_SINGLE && (chunk == NULL || chunk->count >= unit->count);
    if (choice == PQBI_GO_STRETCH)
        unit->count = plan->regrouping.stretch_end - plan->next;
    else if (unit->merged && chunk != NULL)
        unit->count = chunk->count;

    plan->stage = PQBI_STAGE_IN_UNIT;
    if (plan->transaction.state == PQBI_TX_OPEN)
        open_savepoint(plan, form);
    if (plan->transaction.state == PQBI_TX_IDLE && needs_block(plan, form))
        pqbi_send_own(plan, PQBI_FOR_BEGIN, *unit);
    if (!unit->merged) {
        send_member(plan, choice);
        return;
    }

    /*
     * One statement holds one row's lock at a time, and a cancel that finds it waiting fails it
     * alone. A merged unit that waited would hold all its rows, and nobody could tell which
     * statement a cancel was meant for. So it gives way at once, even at its commit, and its
     * statements wait by themselves.
     */
    plan->merging.gives_way = chunk == NULL || !chunk->may_catch_errors;
    pqbi_keep_on_primary(plan);
    if (plan->merging.gives_way)
        pqbi_send_sql(plan, PQBI_FOR_CLOCK, pqbi_give_way_sql, *unit);
    pqbi_send_choice(plan, choice);
    if (choice != PQBI_GO_STRETCH)
        close_unit(plan);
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

/*
 * A failed chunk is quartered until the cause is found, which takes round trips. So each failure
 * adds to a penalty of the session's, which bounds them however many statements are bad.
 */
static void note_failed_chunk(pqbi_plan *plan, pqbi_position first, size_t count)
{
    const pqbi_position end = pqbi_fate_end(&plan->batch->order, first, plan->batch->count);

    pqbi_penalise(&plan->session->failed_chunks, PQBI_RESEND_COST, PQBI_RESEND_TOLERANCE);
    /* A group fails whole, so smaller chunks of it would come no closer to the cause. */
    if (count > 1 && first + count <= end && plan->next < end) {
        pqbi_go_singly(plan, end, PQBI_WHY_FELL_BACK);
        return;
    }
    plan->merging.chunk_limit = count / 4 > SMALLEST_CHUNK ? count / 4 : SMALLEST_CHUNK;
    if (count <= SMALLEST_CHUNK)
        pqbi_go_singly(plan, plan->next + SMALLEST_CHUNK, PQBI_WHY_FELL_BACK);
}

static void repay_failures(pqbi_plan *plan)
{
    pqbi_penalty *const penalty = &plan->session->failed_chunks;
    pqbi_merging *const merging = &plan->merging;
    const size_t done = plan->next > merging->repaid_end ? plan->next - merging->repaid_end : 0;

    merging->repaid_end += done;
    pqbi_forgive(penalty, done);
    if (penalty->pauses && merging->single_end <= plan->next)
        pqbi_go_singly(plan, plan->next + penalty->statements, PQBI_WHY_BACKING_OFF);
}

static void start_next_unit(pqbi_plan *plan)
{
    if (plan->halt == PQBI_HALT_NONE && plan->unit.merged &&
        pqbi_statement_at(plan->batch, plan->unit.position)->outcome == PQB_FAILED)
        pass_failed_merge(plan);
    if (plan->session->failed_chunks.statements > 0)
        repay_failures(plan);

    if (plan->halt != PQBI_HALT_NONE || plan->next >= plan->batch->count) {
        if (plan->savepoint.depth > 1)
            pqbi_sync_after_rollback_to(plan);
        pqbi_release_savepoint(plan, pqbi_blaming(PQBI_NO_POSITION));
        if (plan->session->segment_open)
            pqbi_plan_sync(plan);
        plan->state = PQBI_PLAN_DONE;
    } else if (plan->owes_prelude) {
        /* If it fails, the server skips only the first unit. So any others wait for its answer. */
        pqbi_send_prelude(plan);
        plan->awaits = plan->next + 1 < plan->batch->count;
    } else {
        open_unit(plan);
    }
}

void pqbi_advance_independent(pqbi_plan *plan)
{
    if (plan->stage == PQBI_STAGE_CLOSE_UNIT) {
        close_unit(plan);
    } else if (plan->stage != PQBI_STAGE_NEXT) {
        continue_unit(plan);
    } else if (!(plan->awaits || plan->wants_review) || !pqbi_must_await(plan)) {
        plan->awaits = false;
        if (plan->wants_review) {
            plan->wants_review = false;
            plan->state = PQBI_PLAN_REVIEW;
        } else {
            start_next_unit(plan);
        }
    }
}

void pqbi_plan_rewind(pqbi_plan *plan, pqbi_position first, size_t failed_chunk)
{
    assert(plan->stage == PQBI_STAGE_NEXT && first <= plan->batch->count);
    plan->awaits = plan->wants_review = plan->unit.merged = false;
    pqbi_restore_order(plan, first);
    /* A statement that took a cancel for its unit has failed those that share its fate. */
    plan->next = first < plan->batch->count && pqbi_fate_start(&plan->batch->order, first) < first
                     ? pqbi_fate_end(&plan->batch->order, first, plan->batch->count)
                     : first;
    plan->merging.run_end = plan->merging.single_end = 0;
    plan->merging.sample = (pqbi_sample){0};
    plan->merging.repaid_end = first;
    plan->referring = (pqbi_referring){.awaited_end = first};
    if (failed_chunk > 0)
        note_failed_chunk(plan, first, failed_chunk);
    else
        plan->carrying.plain_end = pqbi_fate_end(&plan->batch->order, first, plan->batch->count);
}
