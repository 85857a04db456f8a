/*
 * The plan of a batch whose statements each have their own fate. A unit (one statement, or one
 * merged chunk) ends with a Sync. Inside the caller's transaction it also has a savepoint:
 *
 *     SAVEPOINT; then for each unit: the unit, RELEASE, SAVEPOINT, Sync, ROLLBACK TO
 *
 * An error skips to the Sync, so the ROLLBACK TO undoes a unit that failed, and else nothing.
 *
 * Behind Pgpool-II a standby may run the RELEASE that the primary skips, and miss the SAVEPOINT.
 * Where there may be one, the savepoints nest instead, and are released between two units.
 */
#include "plan/moves.h"
#include "plan/route.h"

enum { SMALLEST_CHUNK = 8, LONGEST_PENALTY = 4096, DEEPEST_NESTING = 32 };

/*
 * One statement holds one row's lock at a time, and a cancel that finds it waiting fails it alone.
 * A chunk that waited would hold all its rows, and nobody could tell which statement a cancel was
 * meant for. So it gives way at once, and its statements wait by themselves.
 */
static const char give_way_sql[] = "SELECT " PQBI_COPY_SETTING(
    "lock_timeout", "pqbatch.lock_timeout") ", pg_catalog.set_config('lock_timeout', '1ms', true)";
static const char wait_again_sql[] =
    "SELECT " PQBI_COPY_SETTING("pqbatch.lock_timeout", "lock_timeout");

static pqbi_plan_state close_unit(pqbi_plan *plan)
{
    if (plan->unchecked && !plan->halted && pqbi_must_await(plan))
        return PQBI_PLAN_WAIT;
    if (plan->missed || (plan->halted && plan->unchecked))
        pqbi_send_own(plan, PQBI_FOR_POISON, plan->unit);
    plan->missed = false;
    plan->unchecked = false;

    const bool in_savepoint = plan->savepoint_depth > 0;
    if (in_savepoint) {
        /* A COPY is answered by now. If it failed, a SAVEPOINT would succeed on a standby alone. */
        const bool failed = plan->batch->statements[plan->unit.index].outcome == PQB_FAILED;
        if (plan->savepoint_depth == 1)
            pqbi_close_guard(plan, plan->unit);
        if (plan->savepoint_depth == 0 || !failed)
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

    if ((plan->batch->flags & PQBI_MODE_FLAGS) || pqbi_is_copy(form) ||
        ((form->what.traits & PQBI_SQL_MAY_COMMIT) && expects_count))
        return true;
    return (writes || plan->unit.merged || expects_count || reads_own_writes(plan, form)) &&
           pqbi_route_needs_block(plan->planner);
}

static void open_savepoint(pqbi_plan *plan, const pqbi_form *form)
{
    const bool top_level = (form->what.traits & PQBI_SQL_NEEDS_TOP_LEVEL) != 0;

    if (top_level || plan->savepoint_depth > DEEPEST_NESTING)
        pqbi_close_guard(plan, pqbi_blaming(plan->next));
    if (top_level || plan->savepoint_depth > 0)
        return;
    pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
    if (pqbi_may_have_second_server(plan->planner))
        pqbi_send_own(plan, PQBI_FOR_SAVEPOINT, pqbi_blaming(plan->next));
}

static void send_merged_unit(pqbi_plan *plan, const pqbi_merge_move *move)
{
    pqbi_bind_to_primary(plan);
    pqbi_send_setting(plan, give_way_sql, plan->unit);
    pqbi_send_merge(plan, move);
    if (plan->savepoint_depth > 0)
        pqbi_send_setting(plan, wait_again_sql, plan->unit);
}

static pqbi_plan_state open_unit(pqbi_plan *plan)
{
    const pqbi_form *const form = pqbi_form_of(plan->batch, plan->next);
    const pqbi_merge_move move = pqbi_choose_merge(plan);

    plan->unit = pqbi_blaming(plan->next);
    plan->unit.merged = move.choice != PQBI_MERGE_NOT;
    if (move.choice == PQBI_MERGE_CHUNK)
        plan->unit.count = move.chunk.count;

    if (plan->tx == PQBI_TX_OPEN)
        open_savepoint(plan, form);
    if (plan->tx == PQBI_TX_IDLE && needs_block(plan, form))
        pqbi_send_own(plan, PQBI_FOR_BEGIN, plan->unit);

    if (pqbi_is_copy(form)) {
        pqbi_keep_with_writes(plan, form->what);
        pqbi_send_own(plan, PQBI_FOR_SYNC, plan->unit);
        plan->unit_state = PQBI_UNIT_COPY;
        return PQBI_PLAN_MORE;
    }
    if (plan->unit.merged) {
        send_merged_unit(plan, &move);
    } else {
        if (plan->savepoint_depth > 0 || reads_own_writes(plan, form))
            pqbi_keep_with_writes(plan, form->what);
        pqbi_send_statement(plan);
    }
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

    if (plan->savepoint_depth > 1)
        pqbi_sync_after_rollback_to(plan);
    pqbi_close_guard(plan, pqbi_blaming(PQB_NO_STATEMENT));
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
