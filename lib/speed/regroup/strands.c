#include "speed/regroup/strands.h"

#include "batch/mixed.h"
#include "speed/merge/widening.h"

/* A list of forms is walked by 1 + each form, as next_form has it. */
static uint32_t form_after(const pqbi_stretch *stretch, uint32_t link)
{
    return stretch->notes[link - 1].next_form;
}

void pqbi_drop_strands(pqbi_stretch *stretch)
{
    while (stretch->strand_count > 0) {
        pqbi_strand *const strand = &stretch->strands[--stretch->strand_count];
        for (uint32_t link = strand->form + 1; link != 0; link = form_after(stretch, link))
            stretch->notes[link - 1].strand = 0;
        pqbi_candidate_release(strand->candidate);
        *strand = (pqbi_strand){.types = strand->types, .guard = strand->guard};
    }
}

void pqbi_set_barrier(pqbi_stretch *stretch, const pqbi_strand *strand, pqbi_merge_reason why)
{
    for (uint32_t link = strand->form + 1; link != 0; link = form_after(stretch, link))
        stretch->notes[link - 1].barrier = (uint8_t)why;
}

size_t pqbi_strand_uses(const pqbi_stretch *stretch, const pqbi_strand *strand)
{
    size_t uses = 0;

    for (uint32_t link = strand->form + 1; link != 0; link = form_after(stretch, link))
        uses += stretch->batch->forms.items[link - 1].uses;
    return uses;
}

static void part(pqbi_stretch *stretch, const pqbi_strand *strand)
{
    for (uint32_t link = strand->form + 1; link != 0; link = form_after(stretch, link))
        stretch->notes[link - 1].keeps_types = true;
}

static bool varies(const pqbi_stretch *stretch, const pqbi_strand *strand, size_t parameter)
{
    for (uint32_t link = strand->form + 1; link != 0; link = form_after(stretch, link))
        if (stretch->batch->forms.items[link - 1].types[parameter] != strand->wide.types[parameter])
            return true;
    return false;
}

bool pqbi_part_if_types_show(pqbi_stretch *stretch, const pqbi_strand *strand,
                             const pqbi_facts *facts)
{
    for (size_t i = 0; pqbi_is_mixed(stretch, strand) && i < facts->width; i++) {
        if (varies(stretch, strand, i) && !pqbi_may_widen(facts, i)) {
            part(stretch, strand);
            return true;
        }
    }
    return false;
}

/* ---- Finding them ---- */

/* The place of the strand that a new form can join, or else the next free one. */
static size_t find_place(const pqbi_stretch *stretch, uint32_t form)
{
    /* The value of a reference is not yet known, and so neither is whether it is NULL. */
    if (stretch->batch->references.count > 0 || stretch->notes[form].keeps_types)
        return stretch->strand_count;

    size_t place = 0;
    while (place < stretch->strand_count &&
           (stretch->notes[stretch->strands[place].form].keeps_types ||
            !pqbi_differ_only_in_types(&stretch->strands[place].wide,
                                       &stretch->batch->forms.items[form])))
        place++;
    return place;
}

/* False if the form ends the stretch. */
static bool add_form(pqbi_stretch *stretch, uint32_t form)
{
    pqbi_form_note *const note = &stretch->notes[form];
    const size_t place =
        note->barrier == PQBI_WHY_NONE ? find_place(stretch, form) : PQBI_MOST_STRANDS;

    if (place == PQBI_MOST_STRANDS)
        return false;

    pqbi_strand *const strand = &stretch->strands[place];
    const bool is_new = place == stretch->strand_count;
    stretch->strand_count += is_new;
    note->next_form = is_new ? 0 : strand->form + 1;
    note->strand = (uint8_t)(place + 1);
    strand->form = form;
    strand->wide = stretch->batch->forms.items[form];
    return true;
}

/* False if no one list of types can hold the values of the strand at this place. */
static bool widen(pqbi_stretch *stretch, size_t place)
{
    pqbi_strand *const strand = &stretch->strands[place];
    const size_t size = strand->wide.value_count * sizeof(Oid);

    pqbi_buffer_reset(&strand->types);
    void *const types = pqbi_buffer_reserve(&strand->types, size);
    if (types == NULL)
        return false;
    memset(types, 0, size);
    for (size_t n = 0; n < stretch->count; n++) {
        const pqbi_statement *const statement = &stretch->batch->statements[stretch->first + n];
        if (pqbi_strand_of(stretch, n) == place &&
            !pqbi_widen_types(types, &stretch->batch->forms.items[statement->form], statement))
            return false;
    }
    pqbi_give_kin_types(&strand->wide, types);
    return true;
}

void pqbi_find_strands(pqbi_stretch *stretch, size_t longest)
{
    const pqbi_statement *const statements = stretch->batch->statements + stretch->first;

    for (bool parted = true; parted;) {
        pqbi_drop_strands(stretch);
        for (stretch->count = 0; stretch->count < longest; stretch->count++) {
            const uint32_t form = statements[stretch->count].form;
            if (stretch->notes[form].strand == 0 && !add_form(stretch, form))
                break;
            stretch->strands[stretch->notes[form].strand - 1].count++;
        }

        parted = false;
        for (size_t place = 0; place < stretch->strand_count; place++) {
            if (pqbi_is_mixed(stretch, &stretch->strands[place]) && !widen(stretch, place)) {
                part(stretch, &stretch->strands[place]);
                parted = true;
            }
        }
    }
}

size_t pqbi_count_strand(const pqbi_stretch *stretch, const pqbi_run *run, pqbi_form *wide)
{
    const uint8_t own = stretch->notes[pqbi_run_at(run, 0)->form].strand;
    size_t count = 0;

    if (!pqbi_is_mixed(stretch, &stretch->strands[own - 1]))
        return 0;
    *wide = stretch->strands[own - 1].wide;
    while (count < run->count && stretch->notes[pqbi_run_at(run, count)->form].strand == own)
        count++;
    return count;
}
