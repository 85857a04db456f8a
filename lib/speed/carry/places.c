/*
 * Where in a statement a value can be taken from a slot. Two things must hold there.
 *
 * The planner cannot see the value, so it must have no use for it: the value is only stored or
 * returned, or a key finds the one row whatever the condition's values are.
 *
 * Its type is learnt once, and checked once in a transaction. Only tables stay as they are for so
 * long, so beside a function the value needs a cast.
 */
#include "speed/carry/carry.h"

/* A function can be replaced, and a field's type changed, with no change to any column. */
static bool has_call_or_field(pqbi_span item)
{
    for (const pqbi_token *at = item.first; at != item.end; at++)
        if (pqbi_token_is(*at, "(")
                ? at != item.first && pqbi_token_is_name(at - 1) &&
                      (pqbi_word_kind_of(at[-1]) > PQBI_WORD_SYNTAX || pqbi_token_is(at[-2], "."))
                : pqbi_token_is(*at, ".") && !pqbi_token_is_name(at - 1))
            return true;
    return false;
}

static bool is_cast(const pqbi_token *parameter)
{
    return pqbi_token_is(parameter[1], "::") ||
           (pqbi_token_is(parameter[-1], "(") && pqbi_is_keyword(parameter + 1, "as"));
}

static void read_item(pqbi_carrier *carrier, pqbi_span item, pqbi_place place)
{
    const bool needs_type = has_call_or_field(item);

    if (pqbi_has_subquery(item))
        place = PQBI_PLACE_OTHER;
    for (const pqbi_token *at = item.first; at != item.end; at++) {
        if (at->kind != PQBI_TOKEN_PARAMETER)
            continue;
        const size_t value = pqbi_parameter_index(at);
        const bool has_type = !needs_type || is_cast(at) || carrier->form.types[value] != 0;
        const pqbi_place own = has_type ? place : PQBI_PLACE_OTHER;
        if (own > carrier->places[value])
            carrier->places[value] = (uint8_t)own;
    }
}

static void read_list(pqbi_carrier *carrier, pqbi_span list, bool assigns)
{
    for (pqbi_span item; pqbi_span_next_item(&list, &item);) {
        if (!assigns)
            read_item(carrier, item, PQBI_PLACE_FREE);
        else if (pqbi_span_length(item) > 2 && pqbi_token_is(item.first[1], "="))
            read_item(carrier, (pqbi_span){item.first + 2, item.end}, PQBI_PLACE_FREE);
        else
            read_item(carrier, item, PQBI_PLACE_OTHER);
    }
}

static void read_clause(pqbi_carrier *carrier, pqbi_span clause)
{
    const bool assigns = pqbi_span_take(&clause, "set");
    pqbi_span part;

    if (assigns || pqbi_span_take(&clause, "select") || pqbi_span_take(&clause, "returning")) {
        read_list(carrier, clause, assigns);
        return;
    }
    if (pqbi_span_take(&clause, "values"))
        for (; pqbi_span_take_group(&clause, &part); (void)pqbi_span_take(&clause, ","))
            read_list(carrier, part, false);
    else if (carrier->shape.equality_count > 0 && pqbi_span_take(&clause, "where"))
        while (pqbi_span_next_conjunct(&clause, &part))
            read_item(carrier, part, PQBI_PLACE_KEYED);
    read_item(carrier, clause, PQBI_PLACE_OTHER);
}

static bool starts_clause(const pqbi_token *token)
{
    return pqbi_is_keyword(token, "select values set using on returning") ||
           pqbi_is_keyword(token, PQBI_QUERY_CLAUSES);
}

/* ---- What it reads and returns ---- */

/* Drops the name by which the statement calls its table, with its dot. */
static bool take_qualifier(const pqbi_shape *shape, pqbi_span *item)
{
    const bool is_there = pqbi_span_length(*item) > 2 && pqbi_token_is(item->first[1], ".") &&
                          pqbi_same_name(shape->alias, item->first);
    if (is_there)
        item->first += 2;
    return is_there;
}

/* For a conjunct, or an item of RETURNING. */
static bool starts_with_column(const pqbi_carrier *carrier, pqbi_span item)
{
    item = pqbi_span_unwrap(item);
    if (pqbi_span_is_empty(item) || (!take_qualifier(&carrier->shape, &item) &&
                                     (!pqbi_span_is_empty(carrier->shape.from) ||
                                      pqbi_word_kind_of(*item.first) <= PQBI_WORD_RESERVED)))
        return false;
    return pqbi_span_is(item, "*") ||
           (pqbi_token_is_name(item.first) &&
            (pqbi_span_length(item) == 1 || item.first[1].kind == PQBI_TOKEN_OPERATOR ||
             pqbi_is_keyword(item.first + 1, "[ as in is between like")));
}

/* True only if a write is sure to read a column of its table. */
static bool reads_target(const pqbi_carrier *carrier)
{
    const pqbi_shape *const shape = &carrier->shape;
    pqbi_span part;

    for (pqbi_span chain = shape->condition;
         shape->conflict == PQBI_CONFLICT_FAILS && pqbi_span_next_conjunct(&chain, &part);)
        if (starts_with_column(carrier, part))
            return true;
    for (pqbi_span list = shape->returning; pqbi_span_next_item(&list, &part);)
        if (starts_with_column(carrier, part))
            return true;
    return false;
}

/* A lone star, a column, an element of one, or a column plus or minus a number. */
pqbi_span pqbi_returned_item(const pqbi_carrier *carrier, size_t column)
{
    pqbi_span list = carrier->shape.returning;
    pqbi_span item = {0};
    pqbi_span label;

    if (pqbi_span_take(&list, "with"))
        return item;
    if (pqbi_span_is(list, "*") && pqbi_span_is_empty(carrier->shape.from))
        return list;
    for (size_t n = 0; n <= column; n++)
        if (!pqbi_span_next_item(&list, &item) || pqbi_may_be_several_columns(item))
            return (pqbi_span){0};
    (void)pqbi_span_cut(&item, "as", &label);
    /* t.f may mean f(t), which may be volatile. A bare f cannot, and then fails. */
    if (pqbi_span_is_empty(carrier->shape.from))
        (void)take_qualifier(&carrier->shape, &item);

    const pqbi_token *const at = item.first;
    const size_t length = pqbi_span_length(item);
    const bool is_plain = length == 1 ||
                          (length == 3 && at[2].kind == PQBI_TOKEN_NUMBER &&
                           (pqbi_token_is(at[1], "+") || pqbi_token_is(at[1], "-"))) ||
                          (length == 4 && pqbi_token_is(at[1], "[") &&
                           (at[2].kind == PQBI_TOKEN_NUMBER || at[2].kind == PQBI_TOKEN_PARAMETER));
    return is_plain && pqbi_token_is_name(at) ? item : (pqbi_span){0};
}

/* OVERRIDING USER VALUE passes over an item. */
const pqbi_token *pqbi_whole_item(const pqbi_shape *shape, size_t value)
{
    pqbi_span type;

    for (pqbi_span row = shape->values, item; pqbi_span_next_item(&row, &item);) {
        const pqbi_token *const first = item.first;
        if (pqbi_span_take_parameter(&item, &type) == value && pqbi_span_is_empty(item) &&
            first->kind == PQBI_TOKEN_PARAMETER && !pqbi_span_has(type, "("))
            return pqbi_span_is_empty(shape->overriding) ? first : NULL;
    }
    return NULL;
}

/* ---- The whole ---- */

/*
 * The library's own values must not stand in for missing ones. And with an empty select list the
 * query may have no columns: libpq can make no such result with rows, so ours could not be taken
 * off.
 */
static bool can_be_rewritten(const pqbi_carrier *carrier)
{
    const pqbi_span all = carrier->shape.all;

    for (const pqbi_token *at = all.first; at != all.end; at++)
        if ((at->kind == PQBI_TOKEN_PARAMETER &&
             pqbi_parameter_index(at) >= carrier->form.value_count) ||
            (pqbi_is_keyword(at, "select") &&
             !(at - all.first >= 2 && pqbi_is_keyword(at - 2, "exists")) &&
             pqbi_span_is_empty(pqbi_select_list((pqbi_span){at + 1, all.end}))))
            return false;
    return true;
}

static bool may_scan(const pqbi_shape *shape)
{
    for (const pqbi_token *at = shape->all.first; at != shape->all.end; at++)
        if (pqbi_token_is(*at, "="))
            return false;
    return shape->table_count > 0 && !pqbi_shape_does(shape, PQBI_MODIFIES);
}

void pqbi_find_places(pqbi_carrier *carrier)
{
    const pqbi_shape *const shape = &carrier->shape;
    const pqbi_span all = shape->all;

    carrier->can_be_rewritten = shape->is_read && can_be_rewritten(carrier);
    carrier->may_scan = carrier->can_be_rewritten && may_scan(shape);
    carrier->needs_rules_check = pqbi_shape_does(shape, PQBI_MODIFIES) &&
                                 carrier->can_be_rewritten && !reads_target(carrier);
    /* A value's type may come from a field that an INSERT names. */
    if (!carrier->can_be_rewritten || pqbi_span_has(shape->columns, ".")) {
        memset(carrier->places, PQBI_PLACE_OTHER, carrier->form.value_count);
        return;
    }
    for (const pqbi_token *first = all.first, *at = first; first != all.end; first = at) {
        do
            at = pqbi_token_step(at);
        while (at != all.end && !starts_clause(at));
        read_clause(carrier, (pqbi_span){first, at});
    }
}
