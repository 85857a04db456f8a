/*
 * Offers statements to lib/speed/regroup, and sends what a stretch needs besides them.
 *
 * A new order rests on the facts of every form set, merged or not. The statements lock their
 * tables, so guards at the stretch's end show that those facts held throughout.
 */
#include "core/plan/internal.h"

/* As for a run: a load this large gains more from merging than others lose by its savepoints. */
enum { BULK_STRETCH = 1000 };

static pqbi_stretch *stretch_of(const pqbi_plan *plan)
{
    return &plan->session->regrouper->stretch;
}

/* An independent stretch is one unit, so it is no longer than a chunk may be. */
static size_t longest_stretch(const pqbi_plan *plan)
{
    const size_t chunk = (size_t)plan->option[PQB_OPT_MERGE_CHUNK];
    const size_t most = pqbi_is_independent(plan->batch) && chunk < PQBI_LONGEST_STRETCH
                            ? chunk
                            : PQBI_LONGEST_STRETCH;
    const size_t limit = plan->regrouping.limit;

    return limit > 0 && limit < most ? limit : most;
}

static pqbi_regroup_offer offer_of(const pqbi_plan *plan)
{
    const pqbi_planner *const planner = plan->planner;
    const int64_t *const option = plan->option;

    return (pqbi_regroup_offer){.batch = plan->batch,
                                .records = &plan->session->records,
                                .merger = &plan->session->merger,
                                .dialect = planner->dialect,
                                .first = plan->next,
                                .longest = longest_stretch(plan),
                                .least = (size_t)option[PQB_OPT_MERGE_LEAST],
                                .least_undone = pqbi_can_be_undone(plan) ? 0 : BULK_STRETCH,
                                .changed_meaning = plan->changed_meaning,
                                .stays_prepared = plan->session->route.prepares &&
                                                  !(plan->batch->flags & PQB_NO_PREPARE),
                                .awaits_answers = pqbi_is_independent(plan->batch)};
}

/* For positions that have been given a new order, so that the batch has its indexes. */
static void unsort(pqbi_plan *plan, pqbi_position first, pqbi_position end)
{
    size_t *const indexes = pqbi_batch_own_indexes(plan->batch);

    for (pqbi_position at = first; at < end; at++)
        indexes[at] = at;
}

pqbi_choice pqbi_offer_order(pqbi_plan *plan)
{
    pqbi_session *const session = plan->session;
    pqbi_regrouping *const regrouping = &plan->regrouping;

    plan->merging.sample = (pqbi_sample){0};
    if (session->regrouper == NULL)
        session->regrouper = pqbi_regrouper_new();
    if (session->regrouper != NULL && !regrouping->started)
        regrouping->started = pqbi_regrouper_start(session->regrouper, plan->batch);
    if (!regrouping->started) {
        regrouping->decided_end = plan->batch->count;
        return PQBI_GO_SINGLE;
    }

    const pqbi_regroup_offer offer = offer_of(plan);
    const pqbi_order_choice choice = pqbi_regroup(session->regrouper, &offer);
    plan->awaits |= choice == PQBI_ORDER_AWAIT;
    if (choice == PQBI_ORDER_ASK || choice == PQBI_ORDER_AWAIT)
        return PQBI_GO_ASK_ORDER;

    regrouping->decided_end = plan->next + stretch_of(plan)->count;
    regrouping->limit = regrouping->limit > 0 ? 2 * offer.longest : 0;
    if (choice == PQBI_ORDER_KEPT)
        return PQBI_GO_SINGLE;
    if (offer.least == 0 && pqbi_is_independent(plan->batch) &&
        !pqbi_pay_for_wait(plan, stretch_of(plan)->count)) {
        unsort(plan, plan->next, regrouping->decided_end);
        return pqbi_go_singly(plan, regrouping->decided_end, PQBI_WHY_MANY_WAITS);
    }
    regrouping->stretch_end = regrouping->decided_end;
    plan->merging.run_end = 0;
    return PQBI_GO_STRETCH;
}

void pqbi_send_order_questions(pqbi_plan *plan)
{
    const pqbi_stretch *const stretch = stretch_of(plan);

    for (size_t place = 0; place < stretch->form_set_count; place++)
        if (stretch->form_sets[place].must_ask)
            pqbi_send_questions(plan, stretch->form_sets[place].candidate);
}

/* ---- A stretch in its new order ---- */

/* For a step of the stretch as a whole. */
static pqbi_purpose for_stretch(pqbi_role role, pqbi_position position, pqbi_candidate *candidate)
{
    return (pqbi_purpose){
        role,       .merged = true,        .regrouped = true, .position = position,
        .count = 1, .candidate = candidate};
}

/*
 * A new order takes its locks in another order than the statements would, which could deadlock
 * another connection. So it gives way. An independent one is a unit, which does so already.
 */
static void limit_waits(pqbi_plan *plan, const char *sql, pqbi_position position)
{
    if (!pqbi_is_independent(plan->batch))
        pqbi_send_cached(plan, (pqbi_request){.sql = sql, .result_format = 1},
                         for_stretch(PQBI_FOR_CLOCK, position, NULL), PQBI_REUSE_LATER);
}

void pqbi_open_stretch(pqbi_plan *plan)
{
    limit_waits(plan, pqbi_give_way_sql, plan->next);
}

void pqbi_close_stretch(pqbi_plan *plan)
{
    const pqbi_stretch *const stretch = stretch_of(plan);

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        const pqbi_form_set *const set = &stretch->form_sets[place];
        if (!set->is_guarded)
            pqbi_send_cached(plan, (pqbi_request){.sql = set->guard},
                             for_stretch(PQBI_FOR_EFFECT, plan->next - 1, set->candidate),
                             PQBI_REUSE_LATER);
    }
    limit_waits(plan, pqbi_wait_again_sql, plan->next - 1);
}

void pqbi_note_guard(pqbi_plan *plan)
{
    pqbi_stretch *const stretch = stretch_of(plan);
    const uint32_t form = pqbi_statement_at(plan->batch, plan->next)->form;
    pqbi_form_set *const form_set = &stretch->form_sets[stretch->notes[form].form_set - 1];

    form_set->is_guarded |=
        strcmp(pqbi_candidate_guard(plan->merging.candidate), form_set->guard) == 0;
}

/* ---- After a failure ---- */

void pqbi_restore_order(pqbi_plan *plan, pqbi_position first)
{
    pqbi_regrouping *const regrouping = &plan->regrouping;

    if (first >= regrouping->stretch_end)
        return;
    unsort(plan, first, regrouping->stretch_end);
    /* The cause is narrowed down as that of a failed chunk is. */
    regrouping->limit = (regrouping->stretch_end - first) / 4 + 1;
    regrouping->stretch_end = regrouping->decided_end = first;
    plan->merging.run_end = plan->merging.single_end = 0;
}

pqbi_purpose pqbi_plan_culprit(const pqbi_plan *plan, const pqbi_purpose *purpose)
{
    pqbi_purpose culprit = *purpose;

    if (purpose->regrouped && pqbi_is_independent(plan->batch)) {
        culprit.merged = true;
        culprit.position = plan->unit.position;
        culprit.count = plan->unit.count;
    }
    return culprit;
}
