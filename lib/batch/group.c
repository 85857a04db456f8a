#include "batch/batch.h"

int pqb_group_begin(pqb_batch *batch, uint64_t number)
{
    const int code = pqbi_batch_begin_change(batch);
    if (code != PQB_OK)
        return code;
    if (batch->groups.is_open)
        return pqbi_batch_refuse_change(batch, PQB_E_USAGE,
                                        "groups cannot nest: call pqb_group_end first");

    batch->groups.is_open = true;
    batch->groups.open = (pqbi_group){batch->count, 0, number, PQB_NO_STATEMENT};
    return PQB_OK;
}

int pqb_group_end(pqb_batch *batch)
{
    const int code = pqbi_batch_begin_change(batch);
    if (code != PQB_OK)
        return code;

    pqbi_groups *const groups = &batch->groups;
    if (!groups->is_open)
        return pqbi_batch_refuse_change(batch, PQB_E_USAGE,
                                        "pqb_group_end needs pqb_group_begin first");
    groups->is_open = false;
    groups->open.count = batch->count - groups->open.first;
    if (groups->open.count == 0)
        return PQB_OK;
    if (!PQBI_GROW(groups->items, groups->capacity, groups->count + 1))
        return pqbi_batch_refuse_change(batch, PQB_E_MEMORY, "out of memory");
    groups->items[groups->count++] = groups->open;
    return PQB_OK;
}

bool pqbi_groups_join(pqb_batch *batch)
{
    pqbi_groups *const groups = &batch->groups;
    if (groups->count == 0 || !pqbi_is_independent(batch))
        return true;
    if (!PQBI_GROW(groups->joins, groups->joins_capacity, batch->count))
        return false;
    memset(groups->joins, 0, batch->count * sizeof *groups->joins);
    for (size_t n = 0; n < groups->count; n++)
        for (size_t member = 1; member < groups->items[n].count; member++)
            groups->joins[groups->items[n].first + member] = true;
    batch->order.joins_previous = groups->joins;
    return true;
}

void pqbi_groups_find_failures(pqb_batch *batch)
{
    for (size_t n = 0; n < batch->groups.count; n++) {
        pqbi_group *const group = &batch->groups.items[n];
        group->failed = PQB_NO_STATEMENT;
        for (size_t i = group->first + group->count; i-- > group->first;)
            if (batch->statements[i].outcome == PQB_FAILED)
                group->failed = i;
    }
}

const pqbi_group *pqbi_group_of(const pqbi_groups *groups, size_t i)
{
    size_t low = 0;
    size_t high = groups->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const pqbi_group *const group = &groups->items[middle];
        if (i < group->first)
            high = middle;
        else if (i >= group->first + group->count)
            low = middle + 1;
        else
            return group;
    }
    return NULL;
}

bool pqb_group_of(const pqb_batch *batch, size_t i, uint64_t *number, size_t *first, size_t *count)
{
    const pqbi_group *const group = batch != NULL ? pqbi_group_of(&batch->groups, i) : NULL;
    if (group == NULL)
        return false;
    if (number != NULL)
        *number = group->number;
    if (first != NULL)
        *first = group->first;
    if (count != NULL)
        *count = group->count;
    return true;
}

size_t pqb_group_error_index(const pqb_batch *batch, size_t i)
{
    if (pqb_outcome_of(batch, i) == PQB_PENDING)
        return PQB_NO_STATEMENT;

    const pqbi_group *const group = pqbi_group_of(&batch->groups, i);
    if (group != NULL)
        return group->failed;
    return batch->statements[i].outcome == PQB_FAILED ? i : PQB_NO_STATEMENT;
}

pqb_outcome pqb_group_outcome(const pqb_batch *batch, size_t i)
{
    size_t first = i;

    (void)pqb_group_of(batch, i, NULL, &first, NULL);
    return pqb_group_error_index(batch, i) != PQB_NO_STATEMENT ? PQB_FAILED
                                                               : pqb_outcome_of(batch, first);
}
