/* Packs the literals of the SQL as values. */
#include "batch/batch.h"

/* Within these, numeric takes every number that a float does. */
enum { LONGEST_NUMBER = 300, LONGEST_EXPONENT = 3 };
/* A shorter string takes little more room than a pointer to it. */
enum { SHORTEST_LENT = 16 };

/* Each of these returns the end of what it wrote, or NULL. */

/* A number that is written -0 has no sign, but a float would read one. */
static char *write_number(char *out, pqbi_token number, bool is_negative, bool *is_plain)
{
    const char *const end = number.text + number.length;
    const char *at = number.text + strspn(number.text, "0123456789");

    *is_plain = at == end && (number.text[0] != '0' || number.length == 1);
    while (at < end && pqbi_fold(*at) != 'e')
        at++;
    if (number.length > LONGEST_NUMBER ||
        (at < end && end - at > 1 + !pqbi_is_digit(at[1]) + LONGEST_EXPONENT))
        return NULL;
    if (is_negative && number.text + strspn(number.text, "0.") < at)
        *out++ = '-';
    return (char *)memcpy(out, number.text, number.length) + number.length;
}

/*
 * at follows the opening quote, and end is the closing one. A continued string is refused, and so
 * is an escape that is not listed: one by number is in the server's encoding, and only newer
 * servers know \v. By default, an encoding whose characters can end in a backslash may not have \'.
 */
static char *write_quoted(char *out, const char *at, const char *end, bool has_escapes,
                          int encoding)
{
    static const char escaped[] = "bfnrt\\\"'";
    static const char meant[] = "\b\f\n\r\t\\\"'";

    while (at < end) {
        if (!has_escapes && *at != '\'') {
            const size_t length = strcspn(at, "'");
            out = (char *)memcpy(out, at, length) + length;
            at += length;
        } else if (*at == '\\') {
            const char *const sign = strchr(escaped, at[1]);
            if (sign == NULL || (*sign == '\'' && pqbi_characters_can_end_in_ascii(encoding)))
                return NULL;
            *out++ = meant[sign - escaped];
            at += 2;
        } else if (*at == '\'' && *++at != '\'') {
            return NULL;
        } else {
            for (const char *const next = pqbi_next_char(at, encoding); at < next;)
                *out++ = *at++;
        }
    }
    return out;
}

static char *write_string(char *out, pqbi_token string, pqbi_dialect dialect)
{
    const char *const text = string.text;
    const char *const last = text + string.length - 1;

    switch (pqbi_fold(*text)) {
    case '\'':
        return write_quoted(out, text + 1, last, !dialect.standard_strings, dialect.encoding);
    case 'e':
        return write_quoted(out, text + 2, last, true, dialect.encoding);
    case '$': {
        const size_t tag = (size_t)(strchr(text + 1, '$') + 1 - text);
        return (char *)memcpy(out, text + tag, string.length - 2 * tag) + string.length - 2 * tag;
    }
    default: /* N'' needs a cast, B'' has a type, and U&'' may have a clause behind it */
        return NULL;
    }
}

/* True for a string whose value is all that stands between its quotes. */
static bool is_verbatim(pqbi_token token, pqbi_dialect dialect)
{
    return token.kind == PQBI_TOKEN_STRING && token.text[0] == '\'' &&
           strcspn(token.text + 1, dialect.standard_strings ? "'" : "'\\") == token.length - 2;
}

bool pqbi_pack_literal(pqbi_buffer *values, pqbi_token token, bool is_negative,
                       const pqbi_value_place *place, pqbi_dialect dialect)
{
    const bool is_lent = token.length >= SHORTEST_LENT && is_verbatim(token, dialect);
    unsigned char *const start = (unsigned char *)pqbi_buffer_reserve(
        values, PQBI_PARAM_HEADER + (is_lent ? SHORTEST_LENT : token.length + 2));
    unsigned tag = 0;
    pqbi_literal_kind kind = PQBI_LITERAL_UNTYPED;

    if (start == NULL || (is_negative && token.kind != PQBI_TOKEN_NUMBER))
        return false;

    char *const room = (char *)start + PQBI_PARAM_HEADER;
    char *end = room;
    if (token.kind == PQBI_TOKEN_NUMBER) {
        bool is_plain = false;
        end = write_number(room, token, is_negative, &is_plain);
        kind = is_plain ? PQBI_LITERAL_STORED_INTEGER : PQBI_LITERAL_STORED_NUMBER;
        kind = place->role == PQBI_STORED ? kind : PQBI_LITERAL_OPERAND;
    } else if (is_lent) {
        tag |= PQBI_TAG_LENT | PQBI_TAG_UNTERMINATED;
    } else if (token.kind == PQBI_TOKEN_STRING) {
        end = write_string(room, token, dialect);
    } else if (pqbi_token_is(token, "null")) {
        kind = place->cast.length > 0 ? kind : PQBI_LITERAL_BARE_NULL;
        tag = PQBI_TAG_NULL;
    } else {
        kind = PQBI_LITERAL_BOOLEAN;
        *room = token.text[0];
        end = pqbi_token_in(token, "true false") ? room + 1 : NULL;
    }
    if (end == NULL)
        return false;

    const size_t length = is_lent ? token.length - 2 : (size_t)(end - room);
    tag |= (unsigned)kind << PQBI_TAG_KIND_SHIFT;
    values->length += (size_t)(pqbi_param_end(start, tag, token.text + 1, length) - start);
    return true;
}

/*
 * Most texts repeat an earlier one byte for byte, but for their literals. Comparing them is several
 * times as quick as reading their tokens.
 */

/* These two return the end of what they have passed, or NULL. */

static const char *pass_text(const char *at, const char *wanted, size_t length)
{
    return wanted != NULL && strncmp(at, wanted, length) == 0 ? at + length : NULL;
}

static const char *pass_literal(pqbi_scanner text, const pqbi_value_place *place,
                                pqbi_buffer *literals)
{
    static const pqbi_value_place without_cast = {.role = PQBI_STORED};
    const bool is_negative = *text.next == '-';
    const char before = text.next[-1];

    /* A literal or its cast could join a word beside it, and a sign could join an operator. */
    if (pqbi_is_letter(before) || pqbi_is_letter(*place->end) ||
        (is_negative && before != ' ' && before != '(' && before != ','))
        return NULL;

    const char *const start = text.next += is_negative;
    const pqbi_token literal = pqbi_scan_next(&text);
    const bool is_null = pqbi_token_is(literal, "null");

    if (is_null && place->role == PQBI_STORED && *text.next != ':')
        place = &without_cast;
    if (literal.text != start || (is_null && place->role != PQBI_STORED) ||
        (is_negative && place->cast.length > 0) ||
        (literal.kind == PQBI_TOKEN_WORD && place->role == PQBI_LEFT_OPERAND) ||
        !pqbi_pack_literal(literals, literal, is_negative, place, text.dialect))
        return NULL;
    return place == &without_cast ? text.next
                                  : pass_text(text.next, place->cast.text, place->cast.length);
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
