/* Whether a value stays the same under a cast, or in a wider type. */
#include "catalog/values.h"

/* The facts list every type that has one of the statement's words for its name. */
static bool may_be_users_type(const pqbi_facts *facts, const pqbi_token *word)
{
    for (size_t i = 0; i < facts->type_count; i++)
        if (facts->types[i].oid >= PQBI_FIRST_USER_OID &&
            pqbi_token_names(word, strrchr(facts->types[i].name, '.') + 1))
            return true;
    return false;
}

/* The built-in type that a cast names, whatever its length; InvalidOid if that is not sure. */
static Oid cast_type(const pqbi_facts *facts, pqbi_span type)
{
    if (pqbi_span_is_empty(type) || pqbi_span_has(type, ".") ||
        may_be_users_type(facts, type.first))
        return InvalidOid;
    if (pqbi_span_has(type, "with") && pqbi_token_is(*type.first, "timestamp"))
        return PQBI_OID_TIMESTAMPTZ;
    if (pqbi_span_has(type, "varying") && pqbi_token_is(*type.first, "character"))
        return PQBI_OID_VARCHAR;
    /* FLOAT(24) is a float4. */
    if (pqbi_span_has(type, "(") && pqbi_token_is(*type.first, "float"))
        return InvalidOid;
    return pqbi_type_spelled(type.first);
}

bool pqbi_cast_keeps_value(const pqbi_facts *facts, size_t parameter, pqbi_span type)
{
    const Oid value = pqbi_value_type(facts, parameter);

    /* A length may round a value, or cut it short. Two types imply one. */
    if (pqbi_span_is_empty(type) || pqbi_span_has(type, "(") || value == PQBI_OID_BPCHAR ||
        value == PQBI_OID_BIT)
        return pqbi_span_is_empty(type);
    /* The cast only told the server the type. */
    if (facts->declared_types[parameter] == InvalidOid &&
        pqbi_parameter_uses(facts, parameter) == 1)
        return true;

    const Oid target = cast_type(facts, type);
    return target != InvalidOid && pqbi_are_alike(target, value);
}

/* ---- Widening ---- */

/* The column that is given the parameter as it is, or that is compared with it; or NULL. */
static const pqbi_column *column_of(const pqbi_facts *facts, size_t parameter, bool *is_stored)
{
    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        *is_stored = pqbi_bare_parameter(column->given) == parameter ||
                     pqbi_bare_parameter(column->assigned) == parameter;
        if (*is_stored || (column->match != PQBI_UNMATCHED && column->parameter == parameter &&
                           pqbi_span_is_empty(column->cast)))
            return column;
    }
    return NULL;
}

static bool holds_integers(Oid type)
{
    return pqbi_is_integer_type(type) || type == PQBI_OID_NUMERIC || type == PQBI_OID_FLOAT8;
}

/* The built-in type that the parameter is cast to before anything else sees it, or InvalidOid. */
static Oid cast_to(const pqbi_facts *facts, size_t parameter)
{
    const pqbi_type *const own = pqbi_find_type(facts, facts->declared_types[parameter]);
    pqbi_span rest = facts->shape->all;
    pqbi_span type;

    while (pqbi_parameter_index(rest.first) != parameter)
        rest.first++;
    if (pqbi_token_is(rest.first[-1], "(") && pqbi_is_keyword(rest.first - 2, "cast"))
        rest.first -= 2;
    if (pqbi_span_take_parameter(&rest, &type) != parameter || pqbi_token_is(*rest.first, "[") ||
        pqbi_token_is(*rest.first, "array"))
        return InvalidOid;

    /* A user's cast might make something of a NULL. */
    const Oid target = cast_type(facts, type);
    return own != NULL && (own->casts.function_count == 0 || own->oid == target ||
                           pqbi_is_integer_type(own->oid))
               ? target
               : InvalidOid;
}

/*
 * In an expression a value's type chooses functions and limits. Cast, stored in a column, or
 * compared with one, it meets only built-in casts and operators, which agree for all sizes and keep
 * NULL.
 */
bool pqbi_may_widen(const pqbi_facts *facts, size_t parameter)
{
    const Oid value = facts->declared_types[parameter];

    if (value == InvalidOid || pqbi_parameter_uses(facts, parameter) != 1)
        return false;

    const Oid target = cast_to(facts, parameter);
    if (target != InvalidOid)
        return !pqbi_is_integer_type(value) || holds_integers(target);

    bool is_stored = false;
    const pqbi_column *const column = column_of(facts, parameter, &is_stored);
    /* A NULL of no type takes the column's, and a domain then checks it even if no row matches. */
    if (column == NULL || (is_stored ? pqbi_is_of_kind(facts, column->type, PQBI_KIND_DOMAIN)
                                     : pqbi_has_own_equality(facts, column->type)))
        return false;

    const Oid type = pqbi_base_type(facts, column->type);
    if (pqbi_is_integer_type(value))
        return holds_integers(type);
    return pqbi_are_alike(value, type);
}
