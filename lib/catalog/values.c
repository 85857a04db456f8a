/* Whether a value stays the same under a cast, in a wider type, or in the place of a literal. */
#include "catalog/footprint.h"

#include <stdlib.h>

/* ---- Casts ---- */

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

/* ---- Literals ---- */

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

/*
 * A literal goes as the text of a parameter whose type the server has inferred. That is how the
 * server reads a string. Any other literal has a type of its own, from which it would be cast, and
 * by which it could choose a user's operator.
 */
static bool keeps_meaning(const pqbi_facts *facts, size_t parameter, pqbi_literal_kind kind,
                          pqbi_param value)
{
    const Oid type = pqbi_value_type(facts, parameter);

    switch (kind) {
    case PQBI_LITERAL_UNTYPED:
        return type != PQBI_OID_INTERVAL ||
               (type == facts->parameter_types[parameter] && !may_have_interval_fields(facts));
    case PQBI_LITERAL_BARE_NULL:
        return !may_meet_own_cast(facts, parameter);
    case PQBI_LITERAL_BOOLEAN:
        return type == PQBI_OID_BOOL && !pqbi_has_own_operator_on(facts, type);
    case PQBI_LITERAL_STORED_INTEGER:
        /* One that is too large is an error either way. */
        return pqbi_is_integer_type(type) || type == PQBI_OID_FLOAT4 || holds_number(type, value) ||
               (pqbi_is_string_type(type) && facts->database.casts.count == 0);
    case PQBI_LITERAL_STORED_NUMBER:
        return type == PQBI_OID_FLOAT4 || holds_number(type, value);
    case PQBI_LITERAL_OPERAND:
        /* Beside a float4, a number is a float8. Every type of number takes an int2. */
        return holds_number(type, value) && !pqbi_has_own_operator_on(facts, PQBI_OID_INT2);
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

/* ---- Their size ---- */

/* The length in a modifier, or its precision less its scale. */
static size_t size_in(const char *modifier)
{
    char *end = NULL;
    const long size = strtol(modifier + 1, &end, 10);
    const char *const comma = end + strspn(end, " ");
    const long scale = *comma == ',' ? strtol(comma + 1, NULL, 10) : 0;

    return scale >= 0 && scale < size ? (size_t)(size - scale) : 0;
}

/* For a value of the type, whose cast has this modifier or none. */
static pqbi_room room_in(const pqbi_facts *facts, const pqbi_column *column, Oid type,
                         const char *modifier)
{
    const Oid value = pqbi_base_type(facts, type);
    const Oid stored = pqbi_base_type(facts, column->type);
    const bool is_text = pqbi_is_string_type(stored) || stored == PQBI_OID_BPCHAR;
    size_t size = SIZE_MAX;

    /* A domain hides its modifier, but checks a value of its own type at once. */
    if (stored != column->type || stored == PQBI_OID_BIT ||
        pqbi_is_of_kind(facts, stored, PQBI_KIND_ARRAY))
        return (pqbi_room){type == column->type && *column->modifier == '\0' ? SIZE_MAX : 0, false};
    if (*column->modifier != '\0' && (is_text || stored == PQBI_OID_VARBIT)) {
        size = value == stored || pqbi_is_string_type(value) ? size_in(column->modifier) : 0;
        /* A cast cuts a text short. */
        return (pqbi_room){
            modifier != NULL && size > 0 && size_in(modifier) <= size ? SIZE_MAX : size, false};
    }
    if (*column->modifier != '\0' && stored == PQBI_OID_NUMERIC)
        size = size_in(column->modifier);
    else if (value != stored && pqbi_is_integer_type(stored))
        size = stored == PQBI_OID_INT2 ? 4 : stored == PQBI_OID_INT4 ? 9 : 18;
    else if (value != stored && stored == PQBI_OID_FLOAT4)
        size = 38;
    if (value == PQBI_OID_NUMERIC && modifier != NULL && size_in(modifier) < size)
        size = size_in(modifier);
    return (pqbi_room){size, true};
}

pqbi_room pqbi_room_for_literal(const pqbi_facts *facts, size_t parameter)
{
    for (size_t i = 0; i < pqbi_target(facts)->column_count; i++) {
        const pqbi_column *const column = &pqbi_target(facts)->columns[i];
        pqbi_span value = column->assigned;
        pqbi_span cast;
        if (pqbi_span_is_empty(value) || pqbi_span_take_parameter(&value, &cast) != parameter)
            continue;
        while (!pqbi_span_is_empty(cast) && !pqbi_token_is(*cast.first, "("))
            cast.first++;
        return room_in(facts, column, facts->parameter_types[parameter],
                       pqbi_span_is_empty(cast) ? NULL : cast.first->text);
    }
    return (pqbi_room){SIZE_MAX, false};
}

bool pqbi_literal_fits(pqbi_room room, pqbi_param literal, int encoding)
{
    const char *at = literal.bytes;
    size_t size = 0;

    if (at == NULL || room.size == SIZE_MAX)
        return true;
    if (!room.is_digits) {
        for (; literal.length > room.size && *at != '\0'; size++)
            at = pqbi_next_char(at, encoding);
        return size <= room.size;
    }
    at += strspn(at, "-0");
    size = strspn(at, "0123456789");
    /* Nines may be rounded up to one more digit. */
    return at[strspn(at, "0123456789.")] == '\0' && size + (strspn(at, "9") == size) <= room.size;
}
