/* Costs and gains are in the unit of base/util/costs.h. */
#include "speed/regroup/regrouper.h"

#include "speed/merge/candidate.h"

#include <stdlib.h>

enum {
    /* A new order must save this part of the most that merging could. */
    LEAST_GAIN_DIVISOR = 10,
    /* Rare forms beyond this many would push the common ones out of the records. */
    MOST_FORMS_WITH_RARE = 64,
    /* Answers may call for more questions, but not for ever. */
    MOST_ASKS = 8
};

pqbi_regrouper *pqbi_regrouper_new(void)
{
    return calloc(1, sizeof(pqbi_regrouper));
}

void pqbi_regrouper_free(pqbi_regrouper *regrouper)
{
    if (regrouper == NULL)
        return;
    pqbi_drop_form_sets(&regrouper->stretch);
    pqbi_arena_free(&regrouper->stretch.memory);
    free(regrouper->stretch.notes);
    free(regrouper);
}

pqbi_merge_reason pqbi_why_apart(const pqbi_regrouper *regrouper, const pqb_batch *batch,
                                 uint32_t form, pqbi_merge_reason too_few)
{
    const pqbi_merge_reason barrier = (pqbi_merge_reason)regrouper->stretch.notes[form].barrier;

    if (barrier != PQBI_WHY_NONE)
        return barrier;
    return batch->forms.items[form].uses < PQBI_CHUNK_COST ? too_few : regrouper->why;
}

static pqbi_merge_reason why_barrier(const pqbi_forms *forms, const pqbi_form *form)
{
    if (form->what.kind != PQBI_SQL_PLAIN)
        return PQBI_WHY_NOT_PLAIN;
    if (form->what.traits & PQBI_SQL_CHANGES_MEANING)
        return PQBI_WHY_SETTINGS;
    return forms->count > MOST_FORMS_WITH_RARE && form->uses < PQBI_CHUNK_COST ? PQBI_WHY_SHORT_RUN
                                                                               : PQBI_WHY_NONE;
}

bool pqbi_regrouper_start(pqbi_regrouper *regrouper, const pqb_batch *batch)
{
    pqbi_stretch *const stretch = &regrouper->stretch;
    const pqbi_forms *const forms = &batch->forms;

    pqbi_drop_form_sets(stretch);
    if (!PQBI_GROW(stretch->notes, regrouper->note_capacity, forms->count))
        return false;
    for (size_t n = 0; n < forms->count; n++)
        stretch->notes[n] =
            (pqbi_form_note){.barrier = (uint8_t)why_barrier(forms, &forms->items[n])};
    regrouper->asks = 0;
    pqbi_forgive(&regrouper->penalty, batch->count);
    return true;
}

/* ---- The stretch ---- */

/* Statements that share a fate are in it together, or not at all. */
static void find_stretch(pqbi_stretch *stretch, const pqbi_regroup_offer *offer)
{
    const pqb_batch *const batch = offer->batch;
    const size_t rest = batch->count - offer->first;

    stretch->batch = batch;
    stretch->first = offer->first;
    pqbi_find_form_sets(stretch, rest < offer->longest ? rest : offer->longest);
    if (stretch->count < rest) {
        const pqbi_position end = pqbi_fate_start(&batch->order, offer->first + stretch->count);
        if (end < offer->first + stretch->count)
            pqbi_find_form_sets(stretch, end - offer->first);
    }
    if (stretch->count == 0)
        stretch->count = pqbi_fate_end(&batch->order, offer->first, batch->count) - offer->first;
}

/* ---- Its gain ---- */

static size_t gain_of_run(const pqbi_form_set *form_set, size_t length)
{
    return length >= form_set->least_run ? length - form_set->least_run + 1 : 0;
}

/* A run among groups may be cut at any of their ends, so none is counted on. */
static size_t gain_as_added(const pqbi_stretch *stretch)
{
    size_t gain = 0;

    if (stretch->batch->order.joins_previous != NULL)
        return 0;
    for (size_t start = 0, end = 0; start < stretch->count; start = end) {
        const size_t place = pqbi_form_set_of(stretch, start);
        while (end < stretch->count && pqbi_form_set_of(stretch, end) == place)
            end++;
        gain += gain_of_run(&stretch->form_sets[place], end - start);
    }
    return gain;
}

static bool repays(const pqbi_stretch *stretch, const pqbi_regroup_offer *offer, size_t gain,
                   size_t cost)
{
    if (offer->least > 0)
        return gain > 0 && gain > gain_as_added(stretch);
    cost += stretch->count / LEAST_GAIN_DIVISOR;
    return gain > cost && gain > cost + gain_as_added(stretch);
}

/* If each form set were one run that merged. */
static bool might_repay(pqbi_stretch *stretch, const pqbi_regroup_offer *offer)
{
    const size_t usual = offer->batch->recurs ? PQBI_QUICK_CHUNK_COST : PQBI_CHUNK_COST;
    size_t gain = 0;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const form_set = &stretch->form_sets[place];
        form_set->least_run = offer->least > 0 ? offer->least : usual;
        gain += gain_of_run(form_set, form_set->count);
    }
    return repays(stretch, offer, gain, 0);
}

static bool runs_repay(const pqbi_stretch *stretch, const pqbi_regroup_offer *offer)
{
    const pqbi_sorted_run *const runs = stretch->runs;
    bool merges[PQBI_MOST_FORM_SETS] = {false};
    size_t gain = 0;
    size_t cost = 0;

    for (size_t i = 0; i < stretch->run_count; i++) {
        const size_t own = gain_of_run(&stretch->form_sets[runs[i].form_set], runs[i].count);
        merges[runs[i].form_set] |= own > 0;
        gain += own;
    }
    for (size_t place = 0; place < stretch->form_set_count; place++)
        if (!merges[place])
            cost += offer->stays_prepared ? PQBI_GUARD_COST : PQBI_PLANNING_COST;
    return repays(stretch, offer, gain, cost);
}

/* ---- Its facts ---- */

/* Gives each form set its candidate. False if the text of any makes it a barrier. */
static bool find_candidates(pqbi_stretch *stretch, const pqbi_regroup_offer *offer)
{
    bool all = true;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const form_set = &stretch->form_sets[place];
        const pqbi_form *const form = &form_set->wide;
        pqbi_merge_reason why = PQBI_WHY_SETTINGS;

        /* The server reports a new encoding or string syntax only with its next ReadyForQuery. */
        if (!offer->changed_meaning || !pqbi_form_depends_on_dialect(form)) {
            form_set->candidate = pqbi_candidate_for(offer->records, form, offer->dialect);
            why = PQBI_WHY_NO_MEMORY;
        }
        if (form_set->candidate != NULL) {
            pqbi_candidate_hold(form_set->candidate);
            why = form_set->candidate->state == PQBI_CANDIDATE_HOPELESS ? form_set->candidate->why
                                                                        : PQBI_WHY_NONE;
        }
        pqbi_set_barrier(stretch, form_set, why);
        all &= why == PQBI_WHY_NONE;
    }
    return all;
}

static bool may_move(pqbi_form_set *form_set, const pqbi_regroup_offer *offer)
{
    if (form_set->footprint == NULL || !form_set->footprint->is_known)
        return false;
    if ((offer->batch->flags & PQB_INDEPENDENT) && !form_set->footprint->may_share_transaction)
        return false;
    if (form_set->candidate->state == PQBI_CANDIDATE_REFUSED)
        form_set->least_run = SIZE_MAX;
    else if (offer->least == 0)
        form_set->least_run = pqbi_candidate_least_run(form_set->candidate, form_set->count,
                                                       offer->stays_prepared, offer->batch->recurs);
    return true;
}

/* A rare form keeps the common ones apart, so each pays for its questions with an even share. */
static size_t share_of(const pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    const size_t even = stretch->batch->count / stretch->batch->forms.count;
    return form_set->uses > even ? form_set->uses : even;
}

/* False if a form set has no footprint. It is then parted, a barrier, or asked about by *choice. */
static bool find_footprints(pqbi_regrouper *regrouper, const pqbi_regroup_offer *offer,
                            pqbi_order_choice *choice)
{
    pqbi_stretch *const stretch = &regrouper->stretch;
    /* One round trip brings the answers for all of its forms. */
    const bool awaits = offer->awaits_answers || stretch->count >= PQBI_LARGE_RUN;
    bool all = true;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const form_set = &stretch->form_sets[place];
        form_set->footprint = pqbi_candidate_footprint(form_set->candidate, offer->least > 0);
        if (form_set->footprint != NULL &&
            pqbi_part_if_types_show(stretch, form_set, form_set->footprint->facts)) {
            all = false;
            continue;
        }
        if (may_move(form_set, offer))
            continue;

        pqbi_verdict verdict = {.choice = PQBI_MERGE_NOT, .why = PQBI_WHY_LEARNING};
        if (regrouper->asks < MOST_ASKS)
            verdict = pqbi_merger_study(offer->merger, form_set->candidate,
                                        share_of(stretch, form_set), offer->least > 0);
        form_set->must_ask = verdict.choice == PQBI_MERGE_ASK;
        if (form_set->must_ask && (verdict.singles == 0 || awaits))
            *choice = PQBI_ORDER_AWAIT;
        all = false;
        pqbi_set_barrier(stretch, form_set, verdict.why);
    }

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        if (!stretch->form_sets[place].must_ask)
            continue;
        if (*choice == PQBI_ORDER_AWAIT)
            pqbi_set_barrier(stretch, &stretch->form_sets[place], PQBI_WHY_NONE);
        else
            *choice = PQBI_ORDER_ASK;
    }
    return all;
}

/* ---- Its order ---- */

static bool write_guards(pqbi_stretch *stretch)
{
    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const form_set = &stretch->form_sets[place];
        const pqbi_buffer *const guard = &form_set->candidate->recipe.guard_sql;
        form_set->guard = pqbi_arena_copy(&stretch->memory, guard->bytes, guard->length + 1);
        if (form_set->guard == NULL)
            return false;
    }
    return true;
}

/* Uses the runs up: each one's count becomes the place of its next statement. */
static void write_order(const pqbi_stretch *stretch, size_t *indexes)
{
    for (uint32_t i = 0, end = 0; i < stretch->run_count; i++) {
        end += stretch->runs[i].count;
        stretch->runs[i].count = end - stretch->runs[i].count;
    }
    for (size_t n = 0; n < stretch->count; n++)
        indexes[stretch->runs[stretch->run_of[n] - 1].count++] = stretch->first + n;
}

static pqbi_order_choice keep(pqbi_regrouper *regrouper, pqbi_merge_reason why)
{
    regrouper->why = why;
    return PQBI_ORDER_KEPT;
}

static bool has_value_now(const pqbi_stretch *stretch)
{
    for (size_t n = 0; n < stretch->count; n++)
        if (pqbi_has_value_now(stretch->form_sets[pqbi_form_set_of(stretch, n)].footprint->facts,
                               &stretch->batch->statements[stretch->first + n]))
            return true;
    return false;
}

static pqbi_order_choice sort(pqbi_regrouper *regrouper, const pqbi_regroup_offer *offer)
{
    pqbi_stretch *const stretch = &regrouper->stretch;

    if ((offer->batch->flags & PQB_INDEPENDENT) && has_value_now(stretch))
        return keep(regrouper, PQBI_WHY_SEES_TRANSACTION);
    if (!pqbi_sort(stretch))
        return keep(regrouper, PQBI_WHY_NO_MEMORY);
    if (!runs_repay(stretch, offer))
        return keep(regrouper, PQBI_WHY_KEPT_APART);

    size_t *const indexes = write_guards(stretch) ? pqbi_batch_own_indexes(offer->batch) : NULL;
    if (indexes == NULL)
        return keep(regrouper, PQBI_WHY_NO_MEMORY);
    write_order(stretch, indexes + stretch->first);
    regrouper->why = PQBI_WHY_KEPT_APART;
    return PQBI_ORDER_CHANGED;
}

/* Each turn but the last parts a form set, or finds a new barrier and then looks no further. */
static pqbi_order_choice choose(pqbi_regrouper *regrouper, const pqbi_regroup_offer *offer)
{
    pqbi_stretch *const stretch = &regrouper->stretch;
    pqbi_order_choice choice = PQBI_ORDER_KEPT;

    while (choice == PQBI_ORDER_KEPT) {
        find_stretch(stretch, offer);
        if (stretch->form_set_count == 0 || !might_repay(stretch, offer))
            return keep(regrouper, PQBI_WHY_KEPT_APART);
        if (offer->least == 0 && regrouper->penalty.pauses)
            return keep(regrouper, PQBI_WHY_BACKING_OFF);
        if (stretch->count < offer->least_undone)
            return keep(regrouper, PQBI_WHY_SAVEPOINT_LIMIT);
        if (find_candidates(stretch, offer) && find_footprints(regrouper, offer, &choice))
            return sort(regrouper, offer);
    }
    return choice;
}

pqbi_order_choice pqbi_regroup(pqbi_regrouper *regrouper, const pqbi_regroup_offer *offer)
{
    const pqbi_order_choice choice = choose(regrouper, offer);

    regrouper->asks = choice == PQBI_ORDER_AWAIT ? regrouper->asks + 1 : 0;
    return choice;
}
