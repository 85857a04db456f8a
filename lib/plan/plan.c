/* Starts a plan, and starts it again. */
#include "plan/moves.h"
#include "plan/route.h"

#include <stdlib.h>

enum { SCRATCH_TO_KEEP = 64 * 1024 };

static pqbi_survey survey(const pqb_batch *batch)
{
    pqbi_survey found = {.all_plain = true, .repeatable = !pqbi_batch_has_callbacks(batch)};

    for (size_t n = 0; n < batch->forms.count; n++) {
        const pqbi_form *const form = &batch->forms.items[n];
        if (form->value_count > found.most_values)
            found.most_values = form->value_count;
        if (form->what.kind == PQBI_SQL_SAVEPOINT)
            found.savepoints += form->uses;
        found.has_control |= pqbi_sql_is_control(form->what.kind);
        found.writes |= (form->what.access & PQBI_SQL_WRITES) && !(batch->flags & PQB_READ_ONLY);
        found.all_plain &= form->what.kind == PQBI_SQL_PLAIN;
        found.repeatable &= !(form->what.traits & PQBI_SQL_UNREPEATABLE);
    }
    return found;
}

static bool make_room(pqbi_planner *planner, size_t values)
{
    if (values < planner->value_capacity)
        return true;

    const size_t capacity = values + 16;
    const char **const pointers = malloc(capacity * (sizeof(char *) + 2 * sizeof(int)));
    if (pointers == NULL)
        return false;
    free((void *)planner->values);
    planner->values = pointers;
    planner->lengths = (void *)(pointers + capacity);
    planner->value_capacity = capacity;
    return true;
}

bool pqbi_plan_init(pqbi_plan *plan, pqbi_planner *planner, pqb_batch *batch, uint64_t sequence)
{
    *plan = (pqbi_plan){
        .planner = planner,
        .batch = batch,
        .sequence = sequence,
        .survey = survey(batch),
    };
    plan->open_ended = batch->streamed && !pqbi_is_independent(plan) && !plan->survey.has_control;
    return make_room(planner, plan->survey.most_values);
}

void pqbi_planner_trim(pqbi_planner *planner)
{
    if (planner->terminated.capacity > SCRATCH_TO_KEEP)
        pqbi_buffer_free(&planner->terminated);
}

void pqbi_planner_free(pqbi_planner *planner)
{
    free((void *)planner->values);
    pqbi_buffer_free(&planner->terminated);
}

bool pqbi_plan_can_follow(const pqbi_plan *plan, pqbi_tx tx)
{
    const unsigned flags = plan->batch->flags;

    if (tx != PQBI_TX_OPEN && !plan->planner->session->segment_open &&
        !pqbi_may_pass_idle_sync(plan->planner))
        return false;
    if (tx == PQBI_TX_IDLE)
        return true;
    if (tx == PQBI_TX_FAILED || (flags & (PQB_INDEPENDENT | PQB_SETTLE | PQBI_MODE_FLAGS)))
        return false;
    return tx == PQBI_TX_OPEN || (!(flags & PQB_MERGE) && !pqbi_needs_block(plan, 0));
}

/* Keeps what a plan has been told, and forgets where it had got to. */
static void reset(pqbi_plan *plan, size_t first, pqbi_tx tx)
{
    const pqbi_plan old = *plan;
    *plan = (pqbi_plan){.planner = old.planner,
                        .batch = old.batch,
                        .sequence = old.sequence,
                        .survey = old.survey,
                        .open_ended = old.open_ended,
                        .may_be_followed = old.may_be_followed,
                        .holds_back =
                            old.batch->deadline_ms > 0 || (old.batch->flags & PQB_AUTO_ROLLBACK),
                        .next = first,
                        .tx = tx,
                        .tx_start = first,
                        .avoids_old = old.avoids_old,
                        .changed_meaning = old.changed_meaning,
                        .no_merging = old.no_merging,
                        .merging = old.merging,
                        .chunk_limit = (size_t)old.planner->settings->option[PQB_OPT_MERGE_CHUNK]};
}

void pqbi_plan_start(pqbi_plan *plan, pqbi_tx tx)
{
    reset(plan, 0, tx);
    plan->avoids_old = !plan->survey.repeatable;
    plan->merging = true;
    if (!(plan->batch->flags & PQB_MERGE))
        pqbi_plan_stop_merging(plan, PQBI_WHY_NOT_ASKED);
    else if (!plan->survey.repeatable)
        pqbi_plan_stop_merging(plan, PQBI_WHY_UNREPEATABLE);
    else if (tx == PQBI_TX_FAILED)
        pqbi_plan_stop_merging(plan, PQBI_WHY_FAILED_TRANSACTION);

    if (tx == PQBI_TX_IDLE)
        pqbi_session_transaction_ended(plan->planner->session, true);
}

pqbi_plan_state pqbi_plan_advance(pqbi_plan *plan)
{
    return pqbi_is_independent(plan) ? pqbi_advance_independent(plan) : pqbi_advance_together(plan);
}

void pqbi_plan_again(pqbi_plan *plan, size_t first, pqbi_undo undo)
{
    reset(plan, first, undo == PQBI_UNDO_SAVEPOINT ? PQBI_TX_OPEN : PQBI_TX_IDLE);
    plan->holds_back = true;
    if (undo == PQBI_UNDO_BLOCK)
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK, pqbi_blaming(first));
    if (undo == PQBI_UNDO_SAVEPOINT) {
        plan->savepoint_depth = 1;
        pqbi_send_own(plan, PQBI_FOR_ROLLBACK_TO, pqbi_blaming(first));
        pqbi_sync_after_rollback_to(plan);
        /* The statements before the savepoint are still a part of the batch. */
        plan->work_open = true;
    }
    pqbi_session_transaction_ended(plan->planner->session, false);
}

void pqbi_plan_sync(pqbi_plan *plan)
{
    pqbi_send_own(plan, PQBI_FOR_SYNC, pqbi_blaming(PQB_NO_STATEMENT));
}

/* Pgpool-II takes a refused commit for a failed block, and refuses queries until one has ended. */
bool pqbi_plan_clear_refusal(pqbi_plan *plan)
{
    if (!pqbi_may_have_second_server(plan->planner))
        return false;
    pqbi_send_own(plan, PQBI_FOR_BEGIN, pqbi_blaming(PQB_NO_STATEMENT));
    pqbi_plan_roll_back(plan);
    return true;
}

void pqbi_plan_roll_back(pqbi_plan *plan)
{
    pqbi_send_own(plan, PQBI_FOR_ROLLBACK, pqbi_blaming(PQB_NO_STATEMENT));
    pqbi_plan_sync(plan);
}
