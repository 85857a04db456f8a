/*
 * What a session knows of a form that has a part in carrying, and so what it can take and give. Two
 * things must hold where a value is taken from a slot.
 *
 * The planner cannot see the value, so it must have no use for it: the value is only stored or
 * returned, or a key finds the one row whatever the condition's values are.
 *
 * Its type is learnt once, and checked once in a transaction. Only tables stay as they are for so
 * long, so beside a function the value needs a cast.
 */
#include "speed/carry/carry.h"

#include <stdlib.h>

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

/* ---- What it returns ---- */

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
    if (pqbi_span_is_empty(carrier->shape.from) && pqbi_span_length(item) > 2 &&
        pqbi_token_is(item.first[1], ".") && pqbi_same_name(carrier->shape.alias, item.first))
        item.first += 2;

    const pqbi_token *const at = item.first;
    const size_t length = pqbi_span_length(item);
    const bool is_plain = length == 1 ||
                          (length == 3 && at[2].kind == PQBI_TOKEN_NUMBER &&
                           (pqbi_token_is(at[1], "+") || pqbi_token_is(at[1], "-"))) ||
                          (length == 4 && pqbi_token_is(at[1], "[") &&
                           (at[2].kind == PQBI_TOKEN_NUMBER || at[2].kind == PQBI_TOKEN_PARAMETER));
    return is_plain && pqbi_token_is_name(at) && pqbi_word_kind_of(*at) > PQBI_WORD_RESERVED
               ? item
               : (pqbi_span){0};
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

static void read_shape(pqbi_carrier *carrier)
{
    const pqbi_shape *const shape = &carrier->shape;
    const pqbi_span all = shape->all;

    carrier->can_be_rewritten = shape->is_read && can_be_rewritten(carrier);
    carrier->may_scan = carrier->can_be_rewritten && shape->table_count > 0 &&
                        !pqbi_shape_does(shape, PQBI_MODIFIES) && !pqbi_span_mentions(all, "=");
    /* A write is sure to read its table if it compares a column, or returns one first. */
    carrier->needs_rules_check =
        carrier->can_be_rewritten && pqbi_shape_does(shape, PQBI_MODIFIES) &&
        shape->equality_count == 0 &&
        (!pqbi_span_is_empty(shape->from) || pqbi_span_is_empty(pqbi_returned_item(carrier, 0)));
    /* A value's type may come from a field that an INSERT names. */
    if (!carrier->can_be_rewritten || pqbi_span_has(shape->columns, ".")) {
        memset(carrier->places, PQBI_PLACE_OTHER, carrier->form.value_count);
        return;
    }
    for (pqbi_span clause = all; clause.first != all.end; clause.first = clause.end) {
        clause.end = pqbi_span_find((pqbi_span){pqbi_token_step(clause.first), all.end},
                                    "select values set using on returning " PQBI_QUERY_CLAUSES);
        read_clause(carrier, clause);
    }
}

/* One allocation holds it, the inferred types and the places. */
pqbi_carrier *pqbi_carrier_new(const pqbi_form *form, pqbi_dialect dialect)
{
    const size_t count = form->value_count;
    pqbi_carrier *const carrier = calloc(1, sizeof *carrier + count * (sizeof(Oid) + 1));
    if (carrier == NULL)
        return NULL;

    carrier->form = *form;
    carrier->types = (Oid *)(carrier + 1);
    carrier->places = (uint8_t *)(carrier->types + count);
    if (pqbi_shape_parse(&carrier->shape, form->sql, dialect) == PQBI_WHY_NO_MEMORY) {
        pqbi_carrier_free(carrier);
        return NULL;
    }
    read_shape(carrier);
    return carrier;
}

void pqbi_carrier_free(pqbi_carrier *carrier)
{
    if (carrier == NULL)
        return;
    pqbi_carrier_doubt(carrier);
    free(carrier->shape.tokens);
    free(carrier);
}

/* ---- What the server has told ---- */

void pqbi_carrier_succeeded(pqbi_carrier *carrier, unsigned variant)
{
    if (carrier->variants[variant] != NULL)
        carrier->variants[variant]->is_proven = true;
    carrier->failing = (pqbi_penalty){0};
}

void pqbi_carrier_doubt(pqbi_carrier *carrier)
{
    for (size_t n = 0; n < PQBI_MOST_VARIANTS; n++) {
        free(carrier->variants[n]);
        carrier->variants[n] = NULL;
    }
    carrier->is_known = false;
}

/* One failure may be a change of the schema, or a bad value. Two in a row are likely to go on. */
void pqbi_carrier_failed(pqbi_carrier *carrier)
{
    pqbi_carrier_doubt(carrier);
    pqbi_penalise(&carrier->failing, PQBI_RESEND_COST, 3 * PQBI_RESEND_COST / 2);
}
