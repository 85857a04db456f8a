/* A merged statement has a column where a parameter was, and the parser may tell them apart. */
#include "speed/merge/recipe.h"

/* ---- IN lists ---- */

/* The target's column that is the whole left operand of this IN, or NULL. */
static const pqbi_column *tested_column(const pqbi_facts *facts, const pqbi_token *in)
{
    const pqbi_token *const name = in - (pqbi_is_keyword(in - 1, "not") ? 2 : 1);
    const pqbi_token *first = name;

    if (pqbi_token_is(name[-1], ".")) {
        first -= 2;
        if (!pqbi_same_name(facts->shape->alias, first))
            return NULL;
    }
    return pqbi_is_keyword(first - 1, "where and or not when (")
               ? pqbi_column_in(pqbi_target(facts), name)
               : NULL;
}

static bool has_type_of(const pqbi_facts *facts, pqbi_span item, const pqbi_column *column)
{
    if (column == NULL || pqbi_span_length(item) != 1)
        return false;

    const Oid type = pqbi_base_type(facts, column->type);
    if (item.first->kind == PQBI_TOKEN_NUMBER)
        return pqbi_is_integer_type(type) || type == PQBI_OID_NUMERIC;
    if (item.first->kind != PQBI_TOKEN_PARAMETER)
        return item.first->kind == PQBI_TOKEN_STRING || pqbi_span_is(item, "null");

    const Oid value = pqbi_value_type(facts, pqbi_parameter_index(item.first));
    return pqbi_are_alike(value, type);
}

static bool opens_query(const pqbi_token *at)
{
    return pqbi_token_is(*at, "(") &&
           (pqbi_is_keyword(at + 1, "select") || pqbi_is_keyword(at + 1, "with"));
}

/*
 * The items of a list are brought to one type, but for those that hold a column of the same query,
 * which are compared one by one. So r IN ($1, 0.1) would compare a float4 as a float8.
 */
static bool list_may_change_type(const pqbi_facts *facts, const pqbi_token *in)
{
    pqbi_span rest = {in + 1, facts->shape->all.end};
    pqbi_span list;

    if (opens_query(rest.first) || !pqbi_span_take_group(&rest, &list) ||
        !pqbi_span_has_parameter(list) || !pqbi_span_has(list, ","))
        return false;

    const pqbi_column *const column = tested_column(facts, in);
    for (pqbi_span item; pqbi_span_next_item(&list, &item);)
        if (!has_type_of(facts, item, column))
            return true;
    return false;
}

/* In a query the run belongs to an outer level, and its columns count as values. */
static bool any_list_may_change_type(const pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    for (const pqbi_token *at = shape->all.first; at != shape->all.end;
         at = opens_query(at) ? pqbi_token_step(at) : at + 1)
        if (pqbi_is_keyword(at, "in") && list_may_change_type(facts, at))
            return true;
    return false;
}

/* ---- The names of columns ---- */

/* A column passes its name on through parentheses, casts, subscripts and the ELSE of a CASE. */
static bool may_be_named_by_parameter(pqbi_span item)
{
    const bool is_case = pqbi_is_keyword(item.first, "case");
    const pqbi_token *const last = item.end - 1;

    if (pqbi_span_has(item, "as") || !pqbi_span_has_parameter(item))
        return false;
    if (is_case)
        return true;
    for (const pqbi_token *at = item.first; at != item.end; at = pqbi_token_step(at))
        if (at->kind == PQBI_TOKEN_OPERATOR)
            return false;
    if (item.first->kind != PQBI_TOKEN_PARAMETER)
        return pqbi_token_is(*item.first, "(") || pqbi_is_keyword(item.first, "cast");
    /* $n label is named, but the second word of $n::double precision is no label. */
    return !(pqbi_span_length(item) == 2 && pqbi_token_is_name(last));
}

/*
 * Nothing sees the names of the outermost select list but ORDER BY, GROUP BY and DISTINCT ON. Those
 * of any other may show in a whole row, or decide what outer names mean. A CAST that stands for a
 * table names both that and its column.
 */
static bool may_rename(const pqbi_shape *shape)
{
    const pqbi_span all = shape->all;
    const bool has_keys = pqbi_span_has(all, "by") || pqbi_is_keyword(all.first + 1, "distinct");

    for (const pqbi_token *at = all.first + !has_keys; at != all.end; at++) {
        if (!pqbi_is_keyword(at, "select"))
            continue;
        pqbi_span items = pqbi_select_list((pqbi_span){at + 1, all.end});
        for (pqbi_span item; pqbi_span_next_item(&items, &item);)
            if (!pqbi_span_is_empty(item) && may_be_named_by_parameter(item))
                return true;
    }
    return shape->has_function_in_from && pqbi_span_mentions(all, "cast");
}

/* ---- The whole ---- */

pqbi_merge_reason pqbi_judge_parameters(const pqbi_facts *facts)
{
    if (pqbi_shape_does(facts->shape, PQBI_MODIFIES) && any_list_may_change_type(facts))
        return PQBI_WHY_LIST;
    return may_rename(facts->shape) ? PQBI_WHY_UNLABELLED : PQBI_WHY_NONE;
}
