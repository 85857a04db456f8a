/* Parts a stretch's statements into form sets, and counts its gain in the unit of
 * base/util/costs.h. */
#include "speed/regroup/stretch.h"

#include <stdlib.h>

enum {
    /* A new order must save this part of the most that merging could. */
    LEAST_GAIN_DIVISOR = 10,
    /* Rare forms beyond this many would push the common ones out of the records. */
    MOST_FORMS_WITH_RARE = 64
};

static void drop_form_sets(pqbi_stretch *stretch)
{
    while (stretch->form_set_count > 0) {
        pqbi_form_set *const form_set = &stretch->form_sets[--stretch->form_set_count];
        for (uint32_t link = form_set->form + 1; link != 0;) {
            pqbi_form_note *const note = &stretch->notes[link - 1];
            link = note->next_form;
            *note = (pqbi_form_note){.barrier = (uint8_t)form_set->barrier, form_set->keeps_types};
        }
        pqbi_candidate_release(form_set->candidate);
    }
    pqbi_arena_reset(&stretch->memory);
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

bool pqbi_stretch_start(pqbi_stretch *stretch, const pqb_batch *batch)
{
    const pqbi_forms *const forms = &batch->forms;

    drop_form_sets(stretch);
    stretch->batch = batch;
    if (!PQBI_GROW(stretch->notes, stretch->note_capacity, forms->count))
        return false;
    for (size_t n = 0; n < forms->count; n++)
        stretch->notes[n] =
            (pqbi_form_note){.barrier = (uint8_t)why_barrier(forms, &forms->items[n])};
    return true;
}

void pqbi_stretch_free(pqbi_stretch *stretch)
{
    drop_form_sets(stretch);
    pqbi_arena_free(&stretch->memory);
    free(stretch->notes);
}

/* ---- Form sets ---- */

/* False if the form ends the stretch. */
static bool add_form(pqbi_stretch *stretch, uint32_t index)
{
    const pqbi_form *const form = &stretch->batch->forms.items[index];
    pqbi_form_note *const note = &stretch->notes[index];
    pqbi_form_set *const sets = stretch->form_sets;
    /* The value of a reference is not yet known, and so neither is whether it is NULL. */
    const bool keeps_types = note->keeps_types || stretch->batch->reference_count > 0;
    size_t place = 0;

    while (place < stretch->form_set_count && (keeps_types || sets[place].keeps_types ||
                                               !pqbi_differ_only_in_types(&sets[place].wide, form)))
        place++;
    if (note->barrier != PQBI_WHY_NONE || place == PQBI_MOST_FORM_SETS)
        return false;
    if (place == stretch->form_set_count)
        sets[stretch->form_set_count++] =
            (pqbi_form_set){.wide = *form, .barrier = PQBI_WHY_NONE, .keeps_types = keeps_types};
    else
        note->next_form = sets[place].form + 1;
    note->form_set = (uint8_t)(place + 1);
    sets[place].form = index;
    sets[place].uses += form->uses;
    return true;
}

static bool is_mixed(const pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    return stretch->notes[form_set->form].next_form != 0;
}

/* False if no one list of types can hold the values of the form set at this place. */
static bool widen(pqbi_stretch *stretch, size_t place)
{
    pqbi_form_set *const form_set = &stretch->form_sets[place];
    const size_t size = form_set->wide.value_count * sizeof(Oid);
    void *const types = pqbi_arena_allocate(&stretch->memory, size);

    if (types == NULL)
        return false;
    memset(types, 0, size);
    for (size_t n = 0; n < stretch->count; n++) {
        const pqbi_statement *const statement = &stretch->batch->statements[stretch->first + n];
        if (pqbi_form_set_of(stretch, n) == place &&
            !pqbi_widen_types(types, &stretch->batch->forms.items[statement->form], statement))
            return false;
    }
    pqbi_end_wide_types(&form_set->wide, types);
    return true;
}

/* Statements that share a fate are in it together, or not at all. */
void pqbi_find_stretch(pqbi_stretch *stretch, pqbi_position first, size_t longest)
{
    const pqb_batch *const batch = stretch->batch;
    pqbi_position end = longest < batch->count - first ? first + longest : batch->count;

    stretch->first = first;
    for (bool again = true; again;) {
        pqbi_position at = first;
        drop_form_sets(stretch);
        for (; at < end; at++) {
            const uint32_t form = batch->statements[at].form;
            if (stretch->notes[form].form_set == 0 && !add_form(stretch, form))
                break;
            stretch->form_sets[stretch->notes[form].form_set - 1].count++;
        }
        stretch->count = at - first;
        if (at > first && at < batch->count && pqbi_fate_start(&batch->order, at) < at) {
            end = pqbi_fate_start(&batch->order, at);
            continue;
        }
        again = false;
        for (size_t place = 0; place < stretch->form_set_count; place++)
            if (is_mixed(stretch, &stretch->form_sets[place]) && !widen(stretch, place))
                again = stretch->form_sets[place].keeps_types = true;
    }
    if (stretch->count == 0)
        stretch->count = pqbi_fate_end(&batch->order, first, batch->count) - first;
}

bool pqbi_types_show(const pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    const pqbi_facts *const facts = form_set->footprint->facts;

    for (uint32_t link = form_set->form + 1; link != 0; link = stretch->notes[link - 1].next_form)
        for (size_t i = 0; is_mixed(stretch, form_set) && i < facts->width; i++)
            if (stretch->batch->forms.items[link - 1].types[i] != form_set->wide.types[i] &&
                !pqbi_may_widen(facts, i))
                return true;
    return false;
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

static bool repays(const pqbi_stretch *stretch, size_t least, size_t gain, size_t guards)
{
    const size_t cost = least > 0 ? 0 : guards + stretch->count / LEAST_GAIN_DIVISOR;
    return gain > cost && gain > cost + gain_as_added(stretch);
}

bool pqbi_might_repay(pqbi_stretch *stretch, size_t least)
{
    const size_t usual = stretch->batch->recurs ? PQBI_QUICK_CHUNK_COST : PQBI_CHUNK_COST;
    size_t gain = 0;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        pqbi_form_set *const form_set = &stretch->form_sets[place];
        form_set->least_run = least > 0 ? least : usual;
        gain += gain_of_run(form_set, form_set->count);
    }
    return repays(stretch, least, gain, 0);
}

bool pqbi_runs_repay(const pqbi_stretch *stretch, size_t least, size_t guard_cost)
{
    size_t gain = 0;
    size_t guards = 0;

    for (size_t place = 0; place < stretch->form_set_count; place++) {
        const size_t before = gain;
        for (size_t run = place; run < stretch->run_count; run += stretch->form_set_count)
            gain += gain_of_run(&stretch->form_sets[place], stretch->lengths[run]);
        guards += gain == before ? guard_cost : 0;
    }
    return repays(stretch, least, gain, guards);
}
