/*
 * A literal goes as the text of a parameter whose type the server has inferred. That is how the
 * server reads a string. Any other literal has a type of its own, from which it would be cast.
 */
#include "catalog/literals.h"

#include "batch/array.h"

/* Whether a literal of this type could choose a user's operator that a parameter would not. */
static bool has_own_operator_on(const pqbi_facts *facts, Oid type)
{
    for (size_t i = 0; i < facts->operator_count; i++) {
        const pqbi_operator *const made = &facts->operators[i];
        if (made->left_accepts.count == 0 || pqbi_oids_have(made->left_accepts, type) ||
            made->right_accepts.count == 0 || pqbi_oids_have(made->right_accepts, type))
            return true;
    }
    return false;
}

/* In a column of the type INTERVAL DAY the string '1' is a day, and a parameter is a second. */
static bool may_have_interval_fields(const pqbi_facts *facts)
{
    const pqbi_table *const table = pqbi_target(facts);

    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].type == PQBI_OID_INTERVAL && !table->columns[i].keeps_value)
            return true;
    return false;
}

/* A NULL takes on its neighbours' cast, and a user's cast might make something of it. */
static bool may_meet_own_cast(const pqbi_facts *facts, size_t parameter)
{
    const pqbi_type *const type = pqbi_find_type(facts, facts->parameter_types[parameter]);

    if (type != NULL && type->casts.function_count == 0)
        return false;
    for (const pqbi_token *at = facts->shape->all.first; at != facts->shape->all.end; at++)
        if (pqbi_parameter_index(at) == parameter)
            return pqbi_token_is(at[1], "::");
    return false;
}

static bool holds_number(Oid type, pqbi_param number)
{
    const pqbi_element element = {.codec = pqbi_codec_of(type)};
    char scratch[PQBI_SCRATCH_SIZE];

    return type == PQBI_OID_NUMERIC || type == PQBI_OID_FLOAT8 ||
           (pqbi_codec_is_integer(element.codec) &&
            (pqbi_element_fit(&element, number, scratch, &number) & PQBI_FITS_BINARY));
}

static bool keeps_meaning(const pqbi_facts *facts, size_t parameter, pqbi_literal_kind kind,
                          pqbi_param value)
{
    const Oid type = pqbi_base_type(facts, facts->parameter_types[parameter]);

    switch (kind) {
    case PQBI_LITERAL_UNTYPED:
        return type != PQBI_OID_INTERVAL ||
               (type == facts->parameter_types[parameter] && !may_have_interval_fields(facts));
    case PQBI_LITERAL_BARE_NULL:
        return !may_meet_own_cast(facts, parameter);
    case PQBI_LITERAL_BOOLEAN:
        return type == PQBI_OID_BOOL && !has_own_operator_on(facts, type);
    case PQBI_LITERAL_BITS:
        return (type == PQBI_OID_BIT || type == PQBI_OID_VARBIT) &&
               !has_own_operator_on(facts, PQBI_OID_BIT);
    case PQBI_LITERAL_STORED_INTEGER:
        /* One that is too large is an error either way. */
        return pqbi_is_integer_type(type) || type == PQBI_OID_FLOAT4 || holds_number(type, value) ||
               (pqbi_is_string_type(type) && !pqbi_has_own_casts(facts));
    case PQBI_LITERAL_STORED_NUMBER:
        return type == PQBI_OID_FLOAT4 || holds_number(type, value);
    case PQBI_LITERAL_OPERAND:
        /* Beside a float4, a number is a float8. Every type of number takes an int2. */
        return holds_number(type, value) && !has_own_operator_on(facts, PQBI_OID_INT2);
    }
    return false;
}

bool pqbi_literals_keep_meaning(const pqbi_facts *facts, const pqbi_statement *statement)
{
    const unsigned char *cursor = statement->values;

    for (size_t row = 0; statement->has_literals && row < statement->row_count; row++) {
        for (size_t i = 0; i < facts->width; i++) {
            const pqbi_literal_kind kind = (pqbi_literal_kind)(*cursor >> PQBI_TAG_KIND_SHIFT);
            if (!keeps_meaning(facts, i, kind, pqbi_param_next(&cursor)))
                return false;
        }
    }
    return true;
}
