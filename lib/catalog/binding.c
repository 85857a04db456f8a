/* Notes in each of the target's columns what the statement does to it. */
#include "catalog/footprint.h"

static void match(pqbi_facts *facts, pqbi_column *column, size_t parameter, pqbi_span cast)
{
    if (column == NULL || column->match != PQBI_UNMATCHED || parameter >= facts->width)
        return;

    const Oid value = pqbi_value_type(facts, parameter);
    /* In a comparison, a domain may bring a collation of its own. */
    const bool is_plain =
        pqbi_cast_keeps_value(facts, parameter, cast) && column->is_deterministic &&
        pqbi_are_alike(value, pqbi_base_type(facts, column->type)) &&
        !pqbi_is_of_kind(facts, value, PQBI_KIND_ARRAY) &&
        !pqbi_is_of_kind(facts, value, PQBI_KIND_COMPOSITE) &&
        (value == facts->parameter_types[parameter] || pqbi_is_integer_type(value) ||
         pqbi_shape_does(facts->shape, PQBI_INSERTS));

    column->match = is_plain ? PQBI_MATCHED_PLAINLY : PQBI_MATCHED;
    column->parameter = parameter;
    column->cast = cast;
}

static void bind_values(pqbi_facts *facts)
{
    pqbi_span names = facts->shape->columns;
    pqbi_span list = facts->shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&list, &item); n++) {
        pqbi_span name;
        pqbi_span cast;
        pqbi_column *const column = pqbi_span_next_item(&names, &name)
                                        ? pqbi_column_in(pqbi_target(facts), name.first)
                                        : pqbi_column_of_item(facts, n);
        if (column == NULL || pqbi_span_is_empty(item))
            continue;
        column->is_given_default = pqbi_span_is(item, "default");
        column->given = column->is_given_default ? (pqbi_span){0} : item;

        const size_t parameter = pqbi_span_take_parameter(&item, &cast);
        if (pqbi_span_is_empty(item) && !pqbi_span_has(facts->shape->overriding, "user"))
            match(facts, column, parameter, cast);
    }
}

static void bind_clauses(pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;

    for (pqbi_span list = shape->assignments, item; pqbi_span_next_item(&list, &item);) {
        pqbi_column *const column = pqbi_column_in(pqbi_target(facts), item.first);
        if (column != NULL && pqbi_span_length(item) > 2 && pqbi_token_is(item.first[1], "="))
            column->assigned = (pqbi_span){item.first + 2, item.end};
    }
    for (pqbi_span list = shape->arbiter_columns, item; pqbi_span_next_item(&list, &item);) {
        pqbi_column *const column = pqbi_column_in(pqbi_target(facts), item.first);
        if (column != NULL && pqbi_span_length(item) == 1)
            column->is_in_arbiter = true;
    }
    for (size_t n = 0; pqbi_shape_does(shape, PQBI_SEARCHES) && n < shape->equality_count; n++) {
        const pqbi_equality *const equality = &shape->equalities[n];
        if (pqbi_span_length(equality->column) <= sizeof "s.t.c" - 1)
            match(facts, pqbi_column_in(pqbi_target(facts), equality->column.end - 1),
                  equality->parameter, equality->cast);
    }
}

static void bind_triggers(const pqbi_facts *facts, pqbi_column *column)
{
    /* An UPDATE that moves a row inserts it. */
    const uint32_t on_update =
        PQBI_ON_UPDATE | (pqbi_shape_does(facts->shape, PQBI_UPDATES) ? PQBI_ON_INSERT : 0);

    for (size_t i = 0; i < facts->trigger_count; i++) {
        const pqbi_trigger *const trigger = &facts->triggers[i];
        if (!(trigger->type & PQBI_BEFORE))
            continue;
        const bool assigns = pqbi_trigger_assigns(&trigger->body, column->name);
        column->is_updated_by_trigger |= (trigger->type & on_update) && assigns;
        column->is_filled_by_trigger |=
            (trigger->type & PQBI_ON_INSERT) && (assigns || trigger->voucher != InvalidOid);
    }
}

void pqbi_bind_columns(pqbi_facts *facts)
{
    const pqbi_shape *const shape = facts->shape;
    /* Any of several rows may say DEFAULT. */
    const bool says_default = pqbi_span_mentions(shape->query, "default");

    bind_values(facts);
    bind_clauses(facts);
    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        pqbi_column *const column = &pqbi_target(facts)->columns[i];
        column->takes_default =
            pqbi_span_is_empty(shape->query)
                ? pqbi_span_is_empty(column->given)
                : says_default || !pqbi_span_has_name(shape->columns, column->name);
        bind_triggers(facts, column);
        column->is_assigned = pqbi_span_assigns(shape->assignments, column->name);
        column->is_updated = column->is_assigned || column->is_updated_by_trigger;
        if (column->match == PQBI_MATCHED_PLAINLY && !column->is_generated && !column->is_updated &&
            !(column->is_filled_by_trigger && pqbi_shape_does(shape, PQBI_INSERTS)))
            column->match = PQBI_MATCHED_AS_KEY;
    }
}
