/* Which values of a batch are references, and to what. */
#include "batch/batch.h"

#include <stdlib.h>

/* Gives the statement an extra of its own, unless it has one. NULL if memory ran out. */
static pqbi_ties *ties_for(pqb_batch *batch, size_t i)
{
    const pqbi_statement *const statement = &batch->statements[i];

    if (statement->extra == 0 || batch->extras[statement->extra - 1].ties.values == NULL) {
        pqbi_extra extra = pqbi_extra_or_none(batch, i);
        extra.ties.values = statement->values;
        if (!pqbi_batch_set_extra(batch, i, &extra))
            return NULL;
    }
    return &batch->extras[statement->extra - 1].ties;
}

/* Its number, or 0 if memory ran out. */
static uint32_t source_for(pqb_batch *batch, size_t statement, size_t column)
{
    pqbi_references *const all = &batch->references;
    pqbi_ties *const ties = ties_for(batch, statement);
    if (ties == NULL)
        return 0;
    for (uint32_t number = ties->first_source; number != 0; number = all->sources[number - 1].next)
        if (all->sources[number - 1].column == column)
            return number;

    if (all->source_count == UINT32_MAX ||
        !PQBI_GROW(all->sources, all->source_capacity, all->source_count + 1))
        return 0;
    all->sources[all->source_count++] =
        (pqbi_source){statement, column, batch->count - 1, .next = ties->first_source};
    return ties->first_source = (uint32_t)all->source_count;
}

bool pqbi_references_add(pqb_batch *batch, size_t value, size_t statement, size_t column)
{
    pqbi_references *const all = &batch->references;
    if (all->count == UINT32_MAX || !PQBI_GROW(all->items, all->capacity, all->count + 1))
        return false;

    pqbi_reference *const items = all->items;
    const uint32_t source = source_for(batch, statement, column);
    pqbi_ties *const ties = source != 0 ? ties_for(batch, batch->count - 1) : NULL;
    if (ties == NULL)
        return false;
    if (ties->reference_count == 0)
        ties->first_reference = (uint32_t)all->count;

    size_t at = all->count;
    while (at > ties->first_reference && items[at - 1].value >= value)
        at--;
    if (at == all->count || items[at].value != value) {
        memmove(items + at + 1, items + at, (all->count++ - at) * sizeof *items);
        ties->reference_count++;
    }
    items[at] = (pqbi_reference){batch->count - 1, (uint32_t)value, source - 1};
    return true;
}

const pqbi_source *pqbi_reference_at(const pqb_batch *batch, size_t i, size_t n)
{
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);

    for (size_t k = 0; extra != NULL && k < extra->ties.reference_count; k++)
        if (batch->references.items[extra->ties.first_reference + k].value == n)
            return pqbi_source_of(&batch->references, &extra->ties, k);
    return NULL;
}

void pqbi_references_reset(pqb_batch *batch)
{
    pqbi_references *const all = &batch->references;

    for (size_t n = 0; n < all->count; n++) {
        const size_t i = all->items[n].statement;
        batch->statements[i].values = pqbi_extra_of(batch, i)->ties.values;
    }
    for (size_t n = 0; n < all->source_count; n++) {
        all->sources[n].sent_end = 0;
        all->sources[n].reading = (pqbi_reading){0};
        all->sources[n].carriage = (pqbi_carriage){0};
    }
}
