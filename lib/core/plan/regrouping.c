/*
 * Decides which stretches get a new order, and sends what one needs besides its statements.
 *
 * A new order rests on the facts of every form set, merged or not. The statements lock their
 * tables, so guards at the stretch's end show that those facts held throughout.
 */
#include "core/plan/internal.h"

/* Answers may call for more questions, but not for ever. */
enum { MOST_ASKS = 8 };

/* ---- The facts of a stretch ---- */

/* Gives each form set its candidate. False if the text of any makes it a barrier. */
static bool find_candidates(pqbi_plan *plan, pqbi_stretch *stretch)
{
    bool all = true;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const set = &stretch->form_sets[place];

        set->barrier = PQBI_WHY_SETTINGS;
        if (!pqbi_may_be_misread(plan, &set->wide)) {
            set->candidate =
                pqbi_candidate_for(&plan->session->records, &set->wide, plan->planner->dialect);
            set->barrier = PQBI_WHY_NO_MEMORY;
        }
        if (set->candidate != NULL) {
            set->candidate->holders++;
            set->barrier = set->candidate->state == PQBI_CANDIDATE_HOPELESS ? set->candidate->why
                                                                            : PQBI_WHY_NONE;
        }
        all &= set->barrier == PQBI_WHY_NONE;
    }
    return all;
}

/* If not, each chunk and guard must be planned. */
static bool stays_prepared(const pqbi_plan *plan)
{
    return plan->session->route.prepares && !(plan->batch->flags & PQB_NO_PREPARE);
}

/* A rare form keeps the common ones apart, so each pays for its questions with an even share. */
static size_t share_of(const pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    const size_t even = stretch->batch->count / stretch->batch->forms.count;
    return form_set->uses > even ? form_set->uses : even;
}

/* False if it has no footprint by which it may move. It is then parted, or a barrier, which may
 * ask. */
static bool find_footprint(pqbi_plan *plan, const pqbi_stretch *stretch, pqbi_form_set *set)
{
    const bool is_independent = pqbi_is_independent(plan->batch);
    const bool forced = plan->option[PQB_OPT_MERGE_LEAST] > 0;
    const pqbi_footprint *const footprint = set->footprint =
        pqbi_candidate_footprint(set->candidate, forced);

    if (footprint != NULL && pqbi_types_show(stretch, set)) {
        set->keeps_types = true;
        return false;
    }
    if (footprint != NULL && footprint->is_known &&
        (!is_independent || footprint->may_share_transaction)) {
        if (set->candidate->state == PQBI_CANDIDATE_REFUSED)
            set->least_run = SIZE_MAX;
        else if (!forced)
            set->least_run = pqbi_candidate_least_run(set->candidate, set->count,
                                                      stays_prepared(plan), plan->batch->recurs);
        return true;
    }

    pqbi_verdict verdict = {.choice = PQBI_MERGE_NOT, .why = PQBI_WHY_LEARNING};
    if (plan->regrouping.asks < MOST_ASKS)
        verdict = pqbi_merger_study(&plan->session->merger, set->candidate, share_of(stretch, set),
                                    forced);
    set->barrier = verdict.why;
    set->must_ask = verdict.choice == PQBI_MERGE_ASK;
    /* One round trip brings the answers for all of the stretch's forms. */
    plan->awaits |= set->must_ask &&
                    (verdict.singles == 0 || is_independent || stretch->count >= PQBI_LARGE_RUN);
    return false;
}

/* ---- Its order ---- */

static bool has_value_now(const pqbi_stretch *stretch)
{
    for (size_t n = 0; n < stretch->count; n++)
        if (pqbi_has_value_now(stretch->form_sets[pqbi_form_set_of(stretch, n)].footprint->facts,
                               &stretch->batch->statements[stretch->first + n]))
            return true;
    return false;
}

static pqbi_choice keep(pqbi_plan *plan, pqbi_merge_reason why)
{
    plan->regrouping.why = why;
    return PQBI_GO_SINGLE;
}

static pqbi_choice sort(pqbi_plan *plan, pqbi_stretch *stretch, size_t least)
{
    if (pqbi_is_independent(plan->batch) && has_value_now(stretch))
        return keep(plan, PQBI_WHY_SEES_TRANSACTION);
    if (!pqbi_sort(stretch))
        return keep(plan, PQBI_WHY_NO_MEMORY);
    if (!pqbi_runs_repay(stretch, least,
                         stays_prepared(plan) ? PQBI_GUARD_COST : PQBI_PLANNING_COST))
        return keep(plan, PQBI_WHY_KEPT_APART);

    size_t *const indexes = pqbi_batch_own_indexes(plan->batch);
    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const set = &stretch->form_sets[place];
        const char *const guard = set->candidate->recipe.guard_sql.bytes;
        set->guard = pqbi_arena_copy(&stretch->memory, guard, strlen(guard) + 1);
        if (set->guard == NULL || indexes == NULL)
            return keep(plan, PQBI_WHY_NO_MEMORY);
    }
    pqbi_write_order(stretch, indexes + plan->next);
    plan->regrouping.stretch_end = plan->next + stretch->count;
    plan->merging.run_end = 0;
    return PQBI_GO_STRETCH;
}

/* Each turn but the last parts a form set, or finds a new barrier and then looks no further. */
static pqbi_choice choose_order(pqbi_plan *plan, pqbi_stretch *stretch)
{
    const size_t least = (size_t)plan->option[PQB_OPT_MERGE_LEAST];
    /* An independent stretch is one unit, so it is no longer than a chunk may be. */
    const size_t longest =
        pqbi_is_independent(plan->batch) && plan->merging.chunk_limit < PQBI_LONGEST_STRETCH
            ? plan->merging.chunk_limit
            : PQBI_LONGEST_STRETCH;

    for (bool asks = false; !asks;) {
        pqbi_find_stretch(stretch, plan->next, longest);
        if (!pqbi_might_repay(stretch, least))
            return keep(plan, PQBI_WHY_KEPT_APART);
        if (least == 0 && plan->session->failed_orders.pauses)
            return keep(plan, PQBI_WHY_BACKING_OFF);
        if (stretch->count < PQBI_BULK_LOAD && !pqbi_can_be_undone(plan))
            return keep(plan, PQBI_WHY_SAVEPOINT_LIMIT);
        if (!find_candidates(plan, stretch))
            continue;

        bool all = true;
        for (size_t place = 0; place < stretch->form_set_count; place++) {
            all &= find_footprint(plan, stretch, &stretch->form_sets[place]);
            asks |= stretch->form_sets[place].must_ask;
        }
        if (all)
            return sort(plan, stretch, least);
    }
    return PQBI_GO_ASK_ORDER;
}

pqbi_choice pqbi_offer_order(pqbi_plan *plan)
{
    pqbi_stretch *const stretch = &plan->session->stretch;
    pqbi_regrouping *const regrouping = &plan->regrouping;

    plan->merging.sample = (pqbi_sample){0};
    if (!regrouping->started)
        pqbi_forgive(&plan->session->failed_orders, plan->batch->count);
    regrouping->started = regrouping->started || pqbi_stretch_start(stretch, plan->batch);
    if (!regrouping->started) {
        regrouping->decided_end = plan->batch->count;
        return PQBI_GO_SINGLE;
    }

    regrouping->why = PQBI_WHY_KEPT_APART;
    const pqbi_choice choice = choose_order(plan, stretch);
    regrouping->asks = plan->awaits ? regrouping->asks + 1 : 0;
    if (choice != PQBI_GO_ASK_ORDER)
        regrouping->decided_end = plan->next + stretch->count;
    /* A limit that a failure has left must not keep all later stretches too short. */
    if (choice == PQBI_GO_SINGLE)
        pqbi_relax_chunks(plan);
    return choice;
}

pqbi_merge_reason pqbi_why_apart(const pqbi_plan *plan)
{
    const uint32_t form = pqbi_statement_at(plan->batch, plan->next)->form;
    const pqbi_merge_reason barrier = (pqbi_merge_reason)plan->session->stretch.notes[form].barrier;

    if (barrier != PQBI_WHY_NONE)
        return barrier;
    return plan->batch->forms.items[form].uses < PQBI_CHUNK_COST ? plan->merging.single_reason
                                                                 : plan->regrouping.why;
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
void pqbi_limit_waits(pqbi_plan *plan, const char *sql, pqbi_position position)
{
    if (!pqbi_is_independent(plan->batch))
        pqbi_send_cached(plan, (pqbi_request){.sql = sql, .result_format = 1},
                         for_stretch(PQBI_FOR_CLOCK, position, NULL), PQBI_REUSE_LATER);
}

void pqbi_close_stretch(pqbi_plan *plan)
{
    const pqbi_stretch *const stretch = &plan->session->stretch;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        const pqbi_form_set *const set = &stretch->form_sets[place];
        if (!set->is_guarded)
            pqbi_send_cached(plan, (pqbi_request){.sql = set->guard},
                             for_stretch(PQBI_FOR_EFFECT, plan->next - 1, set->candidate),
                             PQBI_REUSE_LATER);
    }
    pqbi_limit_waits(plan, pqbi_wait_again_sql, plan->next - 1);
}

void pqbi_note_guard(pqbi_plan *plan)
{
    pqbi_stretch *const stretch = &plan->session->stretch;
    const uint32_t form = pqbi_statement_at(plan->batch, plan->next)->form;
    pqbi_form_set *const form_set = &stretch->form_sets[stretch->notes[form].form_set - 1];

    form_set->is_guarded |=
        strcmp(plan->merging.candidate->recipe.guard_sql.bytes, form_set->guard) == 0;
}

/* ---- After a failure ---- */

void pqbi_restore_order(pqbi_plan *plan, pqbi_position first)
{
    pqbi_regrouping *const regrouping = &plan->regrouping;

    if (first >= regrouping->stretch_end)
        return;

    size_t *const indexes = pqbi_batch_own_indexes(plan->batch);
    for (pqbi_position at = first; at < regrouping->stretch_end; at++)
        indexes[at] = at;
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
