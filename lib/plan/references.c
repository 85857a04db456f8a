/* References the plain way: the plan waits for the source's answer, and sends it on as a value. */
#include "plan/internal.h"

static const pqbi_ties *ties_at(const pqbi_plan *plan, pqbi_position position)
{
    const pqbi_extra *const extra = pqbi_extra_at(plan->batch, position);
    return extra != NULL && extra->ties.reference_count > 0 ? &extra->ties : NULL;
}

void pqbi_note_sources_sent(pqbi_plan *plan, pqbi_position position)
{
    const pqbi_references *const all = &plan->batch->references;
    const pqbi_extra *const extra = pqbi_extra_at(plan->batch, position);

    for (pqbi_source *source = pqbi_source_numbered(all, extra ? extra->ties.first_source : 0);
         source != NULL; source = pqbi_source_numbered(all, source->next)) {
        source->sent_end = position + 1;
        source->reading = (pqbi_reading){0};
        source->carriage = (pqbi_carriage){0};
    }
}

static bool are_awaited(const pqbi_plan *plan, const pqbi_ties *ties)
{
    for (size_t n = 0; n < ties->reference_count; n++)
        if (!pqbi_is_awaited(plan, pqbi_source_of(&plan->batch->references, ties, n)))
            return false;
    return true;
}

/* True while replies are due. */
static bool await_all(pqbi_plan *plan)
{
    if (pqbi_must_await(plan))
        return true;
    plan->referring.awaited_end = plan->next;
    return false;
}

bool pqbi_awaits_sources(pqbi_plan *plan)
{
    const pqbi_ties *const ties = ties_at(plan, plan->next);
    return ties != NULL && !are_awaited(plan, ties) && await_all(plan);
}

bool pqbi_has_its_values(const pqbi_plan *plan, pqbi_position position)
{
    const pqb_batch *const batch = plan->batch;
    const pqbi_ties *const ties = ties_at(plan, position);
    if (ties == NULL)
        return true;

    for (size_t n = 0; n < ties->reference_count; n++)
        if (pqbi_source_of(&batch->references, ties, n)->reading.kind == PQBI_READING_BINARY)
            return false;
    return are_awaited(plan, ties) &&
           pqbi_find_bad_reference(batch, pqbi_index_at(&batch->order, position)).lack ==
               PQBI_LACKS_NOTHING;
}

/* The server reads the binary value, and gives it back as text. */
static void ask_for_text(pqbi_plan *plan, uint32_t source)
{
    const pqbi_reading *const reading = &plan->batch->references.sources[source].reading;
    const int length = (int)reading->length;
    const int binary = 1;
    pqbi_step step = {
        .action = PQBI_DO_QUERY,
        .request = {"SELECT $1", 1, &reading->type, &reading->bytes, &length, &binary},
        .purpose = pqbi_blaming(plan->next)};

    step.purpose.role = PQBI_FOR_TEXT;
    step.purpose.number = source;
    step.purpose.regrouped = pqbi_is_in_stretch(plan);
    pqbi_keep_on_primary(plan);
    pqbi_send(plan, &step);
    plan->referring.text_is_due = true;
}

static bool awaits_text(pqbi_plan *plan, const pqbi_ties *ties)
{
    const pqbi_references *const all = &plan->batch->references;

    if (plan->referring.asked_end <= plan->next) {
        plan->referring.asked_end = plan->next + 1;
        for (size_t n = 0; n < ties->reference_count; n++)
            if (pqbi_source_of(all, ties, n)->reading.kind == PQBI_READING_BINARY)
                ask_for_text(plan, all->items[ties->first_reference + n].source);
    }
    plan->referring.text_is_due = plan->referring.text_is_due && await_all(plan);
    return plan->referring.text_is_due;
}

bool pqbi_awaits_values(pqbi_plan *plan)
{
    const pqbi_ties *const ties = ties_at(plan, plan->next);
    return ties != NULL && (pqbi_awaits_sources(plan) || awaits_text(plan, ties));
}

bool pqbi_resolve(pqbi_plan *plan, pqbi_position first, size_t count)
{
    pqb_batch *const batch = plan->batch;

    for (pqbi_position at = first; batch->references.count > 0 && at < first + count; at++)
        if (ties_at(plan, at) != NULL &&
            !pqbi_references_resolve(batch, pqbi_index_at(&batch->order, at)))
            return false;
    return true;
}
