#include "catalog/room.h"

#include "base/codec/binary.h"
#include "sql/chars.h"

#include <stdlib.h>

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
        pqbi_type_kind(facts, stored) == PQBI_KIND_ARRAY)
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
    for (pqbi_span list = facts->shape->assignments, item; pqbi_span_next_item(&list, &item);) {
        const pqbi_column *const column = pqbi_column_named(facts, item.first++);
        pqbi_span cast;
        if (column == NULL || !pqbi_span_take(&item, "=") ||
            pqbi_span_take_parameter(&item, &cast) != parameter)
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
