#include "catalog/casts.h"

#include "base/codec/binary.h"
#include "sql/chars.h"

/* By the first word of each name. */
static const struct {
    const char *names;
    Oid type;
} spellings[] = {
    {"smallint int2 ", PQBI_OID_INT2},
    {"integer int int4 ", PQBI_OID_INT4},
    {"bigint int8 ", PQBI_OID_INT8},
    {"numeric decimal ", PQBI_OID_NUMERIC},
    {"float double float8 ", PQBI_OID_FLOAT8},
    {"text ", PQBI_OID_TEXT},
    {"varchar ", PQBI_OID_VARCHAR},
    {"uuid ", PQBI_OID_UUID},
    {"boolean bool ", PQBI_OID_BOOL},
    {"bytea ", PQBI_OID_BYTEA},
    {"json ", PQBI_OID_JSON},
    {"jsonb ", PQBI_OID_JSONB},
    {"date ", PQBI_OID_DATE},
    {"timestamp ", PQBI_OID_TIMESTAMP},
    {"timestamptz ", PQBI_OID_TIMESTAMPTZ},
    {"interval ", PQBI_OID_INTERVAL},
};

/* The facts list every type that has one of the statement's words for its name. */
static bool may_be_users_type(const pqbi_facts *facts, const pqbi_token *word)
{
    for (size_t i = 0; i < facts->type_count; i++)
        if (facts->types[i].oid >= PQBI_FIRST_USER_OID &&
            pqbi_shape_names(facts->shape, word, strrchr(facts->types[i].name, '.') + 1))
            return true;
    return false;
}

Oid pqbi_cast_type(const pqbi_facts *facts, pqbi_span type)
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
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++)
        if (pqbi_is_listed(type.first->text, type.first->length, spellings[i].names))
            return spellings[i].type;
    return InvalidOid;
}

bool pqbi_cast_keeps_value(const pqbi_facts *facts, size_t parameter, pqbi_span type)
{
    const Oid value = pqbi_base_type(facts, facts->parameter_types[parameter]);

    /* A length may round a value, or cut it short. Two types imply one. */
    if (pqbi_span_is_empty(type) || pqbi_span_has(type, "(") || value == PQBI_OID_BPCHAR ||
        value == PQBI_OID_BIT)
        return pqbi_span_is_empty(type);
    /* The cast only told the server the type. */
    if (facts->declared_types[parameter] == InvalidOid &&
        pqbi_parameter_uses(facts, parameter) == 1)
        return true;

    const Oid target = pqbi_cast_type(facts, type);
    /* The callers rule out a user's = only for the value's own type. */
    if (target == value || pqbi_may_be_redefined(facts, "=", PQBI_OID_INT2, PQBI_OID_INT2) ||
        pqbi_may_be_redefined(facts, "=", PQBI_OID_TEXT, PQBI_OID_TEXT))
        return target == value && target != InvalidOid;
    return (pqbi_is_integer_type(target) && pqbi_is_integer_type(value)) ||
           (pqbi_is_string_type(target) && pqbi_is_string_type(value));
}
