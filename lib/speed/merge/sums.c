/*
 * The values that a row has on its way to the sum are worked out, but never stored. So all that
 * storing them would do, or refuse, must be known.
 */
#include "speed/merge/recipe.h"

#include <string.h>

/* A cast to these does what an assignment does, and an index has room for them. */
static bool is_plain_type(Oid type)
{
    return pqbi_is_integer_type(type) || type == PQBI_OID_NUMERIC || type == PQBI_OID_FLOAT4 ||
           type == PQBI_OID_FLOAT8 || type == PQBI_OID_BOOL || type == PQBI_OID_DATE ||
           type == PQBI_OID_TIMESTAMP || type == PQBI_OID_TIMESTAMPTZ || type == PQBI_OID_UUID;
}

/* A subquery stands in for the row, and has its columns but not its type or its system columns. */
static bool reads_only_columns(const pqbi_facts *facts, pqbi_span span)
{
    for (const pqbi_token *at = span.first; at != span.end; at++) {
        const bool qualifies = pqbi_token_is(at[1], ".");
        if (!qualifies && pqbi_column_in(pqbi_target(facts), at) != NULL)
            continue;
        if (pqbi_same_name(facts->shape->alias, at) &&
            (!qualifies || pqbi_token_is(at[-1], ".") ||
             pqbi_column_in(pqbi_target(facts), at + 2) == NULL))
            return false;
        if (pqbi_names_any((pqbi_span){at, at + 1}, "tableoid xmin xmax old new"))
            return false;
    }
    return true;
}

static bool returns_only_columns(const pqbi_facts *facts)
{
    pqbi_span list = facts->shape->returning;

    for (pqbi_span item; pqbi_span_next_item(&list, &item);) {
        const bool is_all = pqbi_span_length(item) == 3 && pqbi_token_is(item.first[2], "*") &&
                            pqbi_same_name(facts->shape->alias, item.first);
        if (!is_all && !reads_only_columns(facts, item))
            return false;
    }
    return true;
}

bool pqbi_may_sum(const pqbi_facts *facts, const pqbi_recipe *recipe)
{
    const pqbi_shape *const shape = facts->shape;
    const pqbi_table *const table = pqbi_target(facts);
    bool runs_on = false;

    /* The meaning of a backslash in the text of a check depends on a setting. */
    if (recipe->runs_other_queries || recipe->pin_count > 0 || shape->has_queries ||
        !pqbi_stores_plainly(table) || strchr(table->check_conditions, '\\') != NULL ||
        pqbi_span_mentions(shape->assignments, "default") ||
        !reads_only_columns(facts, shape->assignments) ||
        !reads_only_columns(facts, shape->condition) || !returns_only_columns(facts))
        return false;
    for (size_t i = 0; i < table->column_count; i++) {
        const pqbi_column *const column = &table->columns[i];
        if (!column->is_assigned)
            continue;
        if (pqbi_span_is_empty(column->assigned) || column->is_constrained ||
            pqbi_find_type(facts, column->type) == NULL ||
            !is_plain_type(pqbi_base_type(facts, column->type)))
            return false;
        runs_on |= pqbi_span_has_name(column->assigned, column->name);
    }
    /* Other runs have no sum, and whoever follows the table's changes is shown each of them. */
    return runs_on;
}
