/*
 * Most texts repeat an earlier one byte for byte, but for their literals. Comparing them is several
 * times as quick as reading their tokens.
 */
#include "batch/pattern.h"

/* These two return the end of what they have passed, or NULL. */

static const char *pass_text(const char *at, const char *wanted, size_t length)
{
    return wanted != NULL && strncmp(at, wanted, length) == 0 ? at + length : NULL;
}

static const char *pass_literal(pqbi_scanner text, const pqbi_value_place *place,
                                pqbi_buffer *literals)
{
    const bool is_negative = *text.next == '-';
    const char before = text.next[-1];

    /* A literal or its cast could become part of a word beside it, and a sign part of an operator.
     */
    if (pqbi_is_letter(before) || pqbi_is_letter(*place->end) ||
        (is_negative && before != ' ' && before != '(' && before != ','))
        return NULL;

    const char *const start = text.next += is_negative;
    const pqbi_token literal = pqbi_scan_next(&text);
    const bool is_null = pqbi_token_is(literal, "null");
    const bool is_bare = is_null && *text.next != ':';
    const pqbi_literal_use use = {.dialect = text.dialect,
                                  .is_negative = is_negative,
                                  .is_stored = place->role == PQBI_STORED,
                                  .is_cast = !is_bare && place->cast.length > 0};

    if (literal.text != start || (is_null && !use.is_stored) || (is_negative && use.is_cast) ||
        (literal.kind == PQBI_TOKEN_WORD && place->role == PQBI_LEFT_OPERAND) ||
        !pqbi_pack_literal(literals, literal, use))
        return NULL;
    return is_bare ? text.next : pass_text(text.next, place->cast.text, place->cast.length);
}

const char *pqbi_match_model(const pqbi_pattern *pattern, const char *model, const char *end,
                             pqbi_scanner text, pqbi_buffer *literals)
{
    const size_t length = literals->length;

    for (size_t n = 0; n < pattern->width && text.next != NULL; n++) {
        const pqbi_value_place *const place = &pattern->places[n];
        if (place->start == NULL)
            continue;
        text.next = pass_text(text.next, model, (size_t)(place->start - model));
        text.next = text.next != NULL ? pass_literal(text, place, literals) : NULL;
        model = place->end;
    }
    if (text.next != NULL)
        text.next = pass_text(text.next, model, (size_t)(end - model));
    if (text.next == NULL)
        literals->length = length;
    return text.next;
}
