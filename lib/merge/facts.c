#include "merge/facts.h"

#include <string.h>

void pqbi_facts_forget(pqbi_facts *facts)
{
    pqbi_arena_free(&facts->memory);
    *facts = (pqbi_facts){.shape = facts->shape,
                          .width = facts->width,
                          .declared_types = facts->declared_types,
                          .parameter_types = facts->parameter_types};
}

/* ---- Columns ---- */

const pqbi_column *pqbi_column_named(const pqbi_facts *facts, const pqbi_token *token)
{
    const pqbi_table *const table = pqbi_target(facts);
    char name[PQBI_NAME_SIZE];

    if (!pqbi_token_name(*token, facts->shape->dialect, name))
        return NULL;
    for (size_t i = 0; i < table->column_count; i++)
        if (strcmp(table->columns[i].name, name) == 0)
            return &table->columns[i];
    return NULL;
}

const pqbi_column *pqbi_column_of_item(const pqbi_facts *facts, size_t n)
{
    const pqbi_table *const table = pqbi_target(facts);
    const pqbi_span names = facts->shape->columns;

    if (pqbi_span_is_empty(names))
        return n < table->column_count ? &table->columns[n] : NULL;
    /* The list is single names with commas between. */
    return 2 * n < pqbi_span_length(names) ? pqbi_column_named(facts, names.first + 2 * n) : NULL;
}

/* The item of VALUES that goes to the column; empty if there is none. */
static pqbi_span item_for(const pqbi_facts *facts, const pqbi_column *column)
{
    const pqbi_shape *const shape = facts->shape;
    const size_t place = (size_t)(column - pqbi_target(facts)->columns);
    pqbi_span names = shape->columns;
    pqbi_span values = shape->values;
    pqbi_span item;

    for (size_t n = 0; pqbi_span_next_item(&values, &item); n++) {
        pqbi_span listed;
        if (pqbi_span_next_item(&names, &listed)
                ? pqbi_shape_names(shape, listed.first, column->name)
                : n == place)
            return item;
    }
    return (pqbi_span){0};
}

pqbi_span pqbi_column_value(const pqbi_facts *facts, const pqbi_column *column)
{
    const pqbi_span item = item_for(facts, column);
    return pqbi_span_is(item, "default") ? (pqbi_span){0} : item;
}

bool pqbi_is_given_default(const pqbi_facts *facts, const pqbi_column *column)
{
    const pqbi_span values = facts->shape->values;
    return pqbi_span_find(values, "default") != values.end &&
           pqbi_span_is(item_for(facts, column), "default");
}

/* ---- Types ---- */

const pqbi_type *pqbi_find_type(const pqbi_facts *facts, Oid type)
{
    for (size_t i = 0; i < facts->type_count; i++)
        if (facts->types[i].oid == type)
            return &facts->types[i];
    return NULL;
}

char pqbi_type_kind(const pqbi_facts *facts, Oid type)
{
    const pqbi_type *const found = pqbi_find_type(facts, type);

    if (found == NULL)
        return PQBI_KIND_UNLISTED;
    return found->kind;
}

Oid pqbi_base_type(const pqbi_facts *facts, Oid type)
{
    for (size_t depth = 0; depth < facts->type_count; depth++) {
        const pqbi_type *const found = pqbi_find_type(facts, type);
        if (found == NULL || found->base_type == InvalidOid)
            break;
        type = found->base_type;
    }
    return type;
}

static bool accepts(pqbi_oids types, Oid type)
{
    for (size_t i = 0; i < types.count; i++)
        if (types.oids[i] == type)
            return true;
    return types.count == 0;
}

bool pqbi_may_be_redefined(const pqbi_facts *facts, const char *sign, Oid one, Oid other)
{
    one = pqbi_base_type(facts, one);
    other = pqbi_base_type(facts, other);
    for (size_t i = 0; i < facts->operator_count; i++) {
        const pqbi_operator *const made = &facts->operators[i];
        if (strcmp(made->name, sign) == 0 &&
            ((accepts(made->left_accepts, one) && accepts(made->right_accepts, other)) ||
             (accepts(made->left_accepts, other) && accepts(made->right_accepts, one))))
            return true;
    }
    return false;
}

/* ---- Parameters ---- */

size_t pqbi_parameter_uses(const pqbi_facts *facts, size_t parameter)
{
    size_t uses = 0;

    for (const pqbi_token *at = facts->shape->all.first; at != facts->shape->all.end; at++)
        uses += pqbi_parameter_index(at) == parameter;
    return uses;
}
