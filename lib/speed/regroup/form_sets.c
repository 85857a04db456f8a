/* Parts a stretch's statements into form sets. */
#include "speed/regroup/regrouper.h"

#include "batch/batch.h"

/* A list of forms is walked by 1 + each form, as next_form has it. */
static uint32_t form_after(const pqbi_stretch *stretch, uint32_t link)
{
    return stretch->notes[link - 1].next_form;
}

static bool is_mixed(const pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    return stretch->notes[form_set->form].next_form != 0;
}

void pqbi_drop_form_sets(pqbi_stretch *stretch)
{
    while (stretch->form_set_count > 0) {
        pqbi_form_set *const form_set = &stretch->form_sets[--stretch->form_set_count];
        for (uint32_t link = form_set->form + 1; link != 0; link = form_after(stretch, link))
            stretch->notes[link - 1].form_set = 0;
        pqbi_candidate_release(form_set->candidate);
        *form_set = (pqbi_form_set){0};
    }
    pqbi_arena_reset(&stretch->memory);
}

void pqbi_set_barrier(pqbi_stretch *stretch, const pqbi_form_set *form_set, pqbi_merge_reason why)
{
    for (uint32_t link = form_set->form + 1; link != 0; link = form_after(stretch, link))
        stretch->notes[link - 1].barrier = (uint8_t)why;
}

static void part(pqbi_stretch *stretch, const pqbi_form_set *form_set)
{
    for (uint32_t link = form_set->form + 1; link != 0; link = form_after(stretch, link))
        stretch->notes[link - 1].keeps_types = true;
}

static bool varies(const pqbi_stretch *stretch, const pqbi_form_set *form_set, size_t parameter)
{
    for (uint32_t link = form_set->form + 1; link != 0; link = form_after(stretch, link))
        if (stretch->batch->forms.items[link - 1].types[parameter] !=
            form_set->wide.types[parameter])
            return true;
    return false;
}

bool pqbi_part_if_types_show(pqbi_stretch *stretch, const pqbi_form_set *form_set,
                             const pqbi_facts *facts)
{
    for (size_t i = 0; is_mixed(stretch, form_set) && i < facts->width; i++) {
        if (varies(stretch, form_set, i) && !pqbi_may_widen(facts, i)) {
            part(stretch, form_set);
            return true;
        }
    }
    return false;
}

/* ---- Finding them ---- */

/* The place of the form set that a new form can join, or else the next free one. */
static size_t find_place(const pqbi_stretch *stretch, uint32_t form)
{
    /* The value of a reference is not yet known, and so neither is whether it is NULL. */
    if (stretch->batch->references.count > 0 || stretch->notes[form].keeps_types)
        return stretch->form_set_count;

    size_t place = 0;
    while (place < stretch->form_set_count &&
           (stretch->notes[stretch->form_sets[place].form].keeps_types ||
            !pqbi_differ_only_in_types(&stretch->form_sets[place].wide,
                                       &stretch->batch->forms.items[form])))
        place++;
    return place;
}

/* False if the form ends the stretch. */
static bool add_form(pqbi_stretch *stretch, uint32_t form)
{
    pqbi_form_note *const note = &stretch->notes[form];
    const size_t place =
        note->barrier == PQBI_WHY_NONE ? find_place(stretch, form) : PQBI_MOST_FORM_SETS;

    if (place == PQBI_MOST_FORM_SETS)
        return false;

    pqbi_form_set *const form_set = &stretch->form_sets[place];
    const bool is_new = place == stretch->form_set_count;
    stretch->form_set_count += is_new;
    note->next_form = is_new ? 0 : form_set->form + 1;
    note->form_set = (uint8_t)(place + 1);
    form_set->form = form;
    form_set->wide = stretch->batch->forms.items[form];
    form_set->uses += form_set->wide.uses;
    return true;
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

void pqbi_find_form_sets(pqbi_stretch *stretch, size_t longest)
{
    const pqbi_statement *const statements = stretch->batch->statements + stretch->first;

    for (bool parted = true; parted;) {
        pqbi_drop_form_sets(stretch);
        for (stretch->count = 0; stretch->count < longest; stretch->count++) {
            const uint32_t form = statements[stretch->count].form;
            if (stretch->notes[form].form_set == 0 && !add_form(stretch, form))
                break;
            stretch->form_sets[stretch->notes[form].form_set - 1].count++;
        }

        parted = false;
        for (size_t place = 0; place < stretch->form_set_count; place++) {
            if (is_mixed(stretch, &stretch->form_sets[place]) && !widen(stretch, place)) {
                part(stretch, &stretch->form_sets[place]);
                parted = true;
            }
        }
    }
}

size_t pqbi_count_form_set(const pqbi_stretch *stretch, const pqbi_run *run, pqbi_form *wide)
{
    const uint8_t own = stretch->notes[pqbi_run_at(run, 0)->form].form_set;
    size_t count = 0;

    if (!is_mixed(stretch, &stretch->form_sets[own - 1]))
        return 0;
    *wide = stretch->form_sets[own - 1].wide;
    while (count < run->count && stretch->notes[pqbi_run_at(run, count)->form].form_set == own)
        count++;
    return count;
}
