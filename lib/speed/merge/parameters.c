#include "speed/merge/parameters.h"

#include "batch/array.h"
#include "sql/from.h"

#include <string.h>

/* ---- IN lists ---- */

/* The target's column that is the whole left operand of this IN, or NULL. */
static const pqbi_column *tested_column(const pqbi_facts *facts, const pqbi_token *in)
{
    static const char *const openers[] = {"where", "and", "or", "not", "when", "(", NULL};
    const pqbi_token *const name = in - (pqbi_is_keyword(in - 1, "not") ? 2 : 1);
    const pqbi_token *first = name;

    if (pqbi_token_is(name[-1], ".")) {
        first -= 2;
        if (!pqbi_shape_is_alias(facts->shape, first))
            return NULL;
    }
    return pqbi_is_any_keyword(first - 1, openers) ? pqbi_column_named(facts, name) : NULL;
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

    const Oid value =
        pqbi_base_type(facts, facts->parameter_types[pqbi_parameter_index(item.first)]);
    return value == type || (pqbi_is_integer_type(value) && pqbi_is_integer_type(type)) ||
           (pqbi_is_string_type(value) && pqbi_is_string_type(type));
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

    for (const pqbi_token *at = shape->all.first; at != shape->all.end;) {
        if (at == shape->query.first)
            at = shape->query.end;
        else if (pqbi_is_keyword(at, "in") && list_may_change_type(facts, at))
            return true;
        else
            at = opens_query(at) ? pqbi_token_step(at) : at + 1;
    }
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

/* query is the inside of a pair of parentheses. */
static bool has_unlabelled_parameter(pqbi_span query)
{
    pqbi_span rest;
    pqbi_span distinct;

    if (!pqbi_span_cut(&query, "select", &rest))
        return false;

    pqbi_span items = pqbi_select_list(rest, &distinct);
    for (pqbi_span item; pqbi_span_next_item(&items, &item);)
        if (!pqbi_span_is_empty(item) && may_be_named_by_parameter(item))
            return true;
    return false;
}

/* The names of a subquery's columns show in its whole row, and decide what outer names mean. */
static bool may_rename_column(const pqbi_shape *shape)
{
    static const char *const before_table[] = {"from", "join",         "lateral", ",",
                                               "as",   "materialized", NULL};
    bool has_table = false;
    bool may_be_table = false;

    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++) {
        pqbi_span rest = {at, shape->all.end};
        pqbi_span inside;
        if (!pqbi_span_take_group(&rest, &inside)) {
            has_table |= pqbi_is_keyword(at, "from") || pqbi_is_keyword(at, "with");
            may_be_table = has_table && pqbi_is_any_keyword(at, before_table);
        } else if (may_be_table && has_unlabelled_parameter(inside)) {
            return true;
        }
    }
    return false;
}

/* True if a bare name among the keys may be the one that the server gives the item. */
static bool may_name_item(const pqbi_shape *shape, pqbi_span keys, pqbi_span item)
{
    /* The names that need not be spelt in the item, as int4 is not in $1::integer. */
    static const char *const implied[] = {"?column?", "case",   "bool",   "int2",        "int4",
                                          "int8",     "float4", "float8", "numeric",     "bpchar",
                                          "varchar",  "varbit", "timetz", "timestamptz", NULL};
    char name[PQBI_NAME_SIZE];

    for (const pqbi_token *key = keys.first; key != keys.end; key++) {
        if (pqbi_token_is(key[-1], ".") || pqbi_token_is(key[-1], "::") ||
            !pqbi_token_name(*key, shape->dialect, name))
            continue;
        for (const char *const *other = implied; *other != NULL; other++)
            if (strcmp(name, *other) == 0)
                return true;
        for (const pqbi_token *at = item.first; at != item.end; at++)
            if (pqbi_shape_names(shape, at, name))
                return true;
    }
    return false;
}

/* ORDER BY, GROUP BY and DISTINCT ON may name an item, as date does $1::date. */
static bool may_sort_by_renamed_column(const pqbi_shape *shape)
{
    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++) {
        if (!pqbi_is_keyword(at, "select"))
            continue;

        pqbi_span distinct;
        pqbi_span items = pqbi_select_list((pqbi_span){at + 1, shape->all.end}, &distinct);
        pqbi_span keys = {items.end, shape->all.end};
        while (!pqbi_span_is_empty(keys) && !pqbi_is_keyword(keys.first, "by"))
            keys.first++;
        for (pqbi_span item; pqbi_span_next_item(&items, &item);)
            if (!pqbi_span_is_empty(item) && may_be_named_by_parameter(item) &&
                (may_name_item(shape, keys, item) || may_name_item(shape, distinct, item)))
                return true;
    }
    return false;
}

/* rest starts with an item of FROM. A CAST there names both a table and its column. */
static bool is_cast_of_parameter(pqbi_span rest)
{
    pqbi_span inside;

    while (pqbi_span_take(&rest, "(") || pqbi_span_take(&rest, "lateral"))
        continue;
    return pqbi_span_take(&rest, "cast") && pqbi_span_take_group(&rest, &inside) &&
           pqbi_span_has_parameter(inside);
}

static bool may_rename_table(const pqbi_shape *shape)
{
    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++) {
        if (!pqbi_is_clause_word(at, "from") && !pqbi_is_keyword(at, "join"))
            continue;

        pqbi_span list = {at + 1, shape->all.end};
        if (pqbi_is_keyword(at - 1, "rows"))
            (void)pqbi_span_take(&list, "(");
        /* The FROM of ROWS FROM does not end the clause. */
        do {
            pqbi_span items = pqbi_span_take_clause(&list);
            for (pqbi_span item; pqbi_span_next_item(&items, &item);)
                if (is_cast_of_parameter(item))
                    return true;
        } while (pqbi_span_take(&list, "from"));
    }
    return false;
}

/* ---- The whole ---- */

pqbi_merge_reason pqbi_judge_parameters(const pqbi_facts *facts)
{
    if (pqbi_shape_does(facts->shape, PQBI_MODIFIES) && any_list_may_change_type(facts))
        return PQBI_WHY_LIST;
    return may_rename_column(facts->shape) || may_sort_by_renamed_column(facts->shape) ||
                   may_rename_table(facts->shape)
               ? PQBI_WHY_UNLABELLED
               : PQBI_WHY_NONE;
}
