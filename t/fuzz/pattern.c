/* The rules for a statement's pattern, which sql.c checks on each input. */
#include "batch/pattern.h"

#include "fuzz.h"

#include <stdlib.h>

static bool same_token(pqbi_token a, pqbi_token b)
{
    return a.kind == b.kind && a.length == b.length && memcmp(a.text, b.text, a.length) == 0;
}

/* A string with no backslash and no quote in it must be its value. */
static void check_value(pqbi_token literal, pqbi_param value)
{
    REQUIRE((value.bytes == NULL) == pqbi_token_is(literal, "null"));
    REQUIRE(literal.kind == PQBI_TOKEN_STRING || literal.kind == PQBI_TOKEN_NUMBER ||
            value.bytes == NULL || pqbi_token_is(literal, "true") ||
            pqbi_token_is(literal, "false"));
    if (value.bytes == NULL)
        return;
    REQUIRE(memchr(value.bytes, '\0', value.length) == NULL && value.length <= literal.length + 1);
    REQUIRE(!value.terminated || value.bytes[value.length] == '\0');
    if (literal.text[0] == '\'' && strcspn(literal.text + 1, "'\\") == literal.length - 2)
        REQUIRE(value.length == literal.length - 2 &&
                memcmp(value.bytes, literal.text + 1, value.length) == 0);
}

/* The form has the statement's own tokens, but for a parameter in the place of each literal. */
static void check_one_row(const char *sql, const char *form, const pqbi_pattern *pattern,
                          pqbi_dialect dialect)
{
    pqbi_scanner written = {sql, dialect};
    pqbi_scanner made = {form, dialect};
    const unsigned char *cursor = (const unsigned char *)pattern->literals.bytes;
    const pqbi_value_place *place = pattern->places;

    for (pqbi_token token; (token = pqbi_scan_next(&made)).kind != PQBI_TOKEN_END;) {
        pqbi_token own = pqbi_scan_next(&written);
        if (token.kind != PQBI_TOKEN_PARAMETER || own.kind == PQBI_TOKEN_PARAMETER) {
            REQUIRE(same_token(token, own) || (own.kind == token.kind && own.text[1] == '0'));
            continue;
        }
        const char *const start = own.text;
        if (pqbi_token_is(own, "-") ||
            pqbi_is_listed(own.text, own.length, "date time timestamp timestamptz interval "))
            own = pqbi_scan_next(&written);
        check_value(own, pqbi_param_next(&cursor));
        if (place->cast.repeated > 0 ||
            (own.kind == PQBI_TOKEN_STRING && (own.text != start || pqbi_fold(*start) == 'n'))) {
            written.next = place->end;
            made.next += place->cast.length - place->cast.repeated;
        }
        place++;
    }
    for (pqbi_token token; (token = pqbi_scan_next(&written)).kind != PQBI_TOKEN_END;)
        REQUIRE(pqbi_token_is(token, ";"));
}

static void check_same_values(const pqbi_buffer *some, const pqbi_buffer *others, size_t count)
{
    const unsigned char *one = (const unsigned char *)some->bytes;
    const unsigned char *other = (const unsigned char *)others->bytes;

    REQUIRE(some->length == others->length);
    while (count-- > 0) {
        REQUIRE(*one == *other);
        const pqbi_param a = pqbi_param_next(&one);
        const pqbi_param b = pqbi_param_next(&other);
        REQUIRE(a.length == b.length &&
                (a.bytes == NULL || b.bytes == NULL || memcmp(a.bytes, b.bytes, a.length) == 0));
    }
}

/* Whatever takes a literal's place, the quick way finds nothing but what a full reading does. */
static void check_repeats(const char *sql, const pqbi_pattern *pattern, pqbi_dialect dialect)
{
    static const char *const others[] = {
        "5",     "-5",       "--5\n",     "- 5",     ".5",        "NULL", "true", "'a'", "E'\\''",
        "$$a$$", "'a'::int", "NULL::int", "-5::int", "'a'::date", " 5",   "x",    ""};
    const pqbi_value_place *const places = pattern->places;
    const pqbi_value_place *const place = &places[strlen(sql) % pattern->width];
    pqbi_pattern full = {0};
    pqbi_buffer text = {0};
    pqbi_buffer literals = {0};
    bool adds_cast = false;

    for (size_t n = 0; n < sizeof others / sizeof *others; n++) {
        pqbi_buffer_reset(&text);
        pqbi_buffer_reset(&literals);
        pqbi_buffer_format(&text, "%.*s%s%s", (int)(place->start - sql), sql, others[n],
                           place->end);
        if (!pqbi_repeats_pattern(pattern, text.bytes, dialect, &literals))
            continue;
        REQUIRE(pqbi_read_pattern(&full, text.bytes, 0, dialect));
        REQUIRE(pqbi_join_patterns(&full, pattern, &adds_cast) && !adds_cast);
        check_same_values(&literals, &full.literals, pattern->width);
    }
    pqbi_pattern_free(&full);
    pqbi_buffer_free(&text);
    pqbi_buffer_free(&literals);
}

static void check_with(const char *sql, size_t value_count, pqbi_dialect dialect)
{
    pqbi_pattern pattern = {0};
    pqbi_pattern again = {0};
    pqbi_buffer form = {0};
    bool adds_cast = false;

    if (pqbi_read_pattern(&pattern, sql, value_count, dialect)) {
        const unsigned char *cursor = (const unsigned char *)pattern.literals.bytes;
        for (size_t n = 0; value_count == 0 && n < pattern.rows * pattern.width; n++)
            (void)pqbi_param_next(&cursor);
        REQUIRE(cursor == NULL ||
                (const char *)cursor == pattern.literals.bytes + pattern.literals.length);

        pqbi_write_pattern(&pattern, &form);
        if (pattern.rows == 1)
            check_one_row(sql, form.bytes, &pattern, dialect);
        if (pattern.literals.length > 0)
            check_repeats(sql, &pattern, dialect);
        else
            REQUIRE(pqbi_repeats_pattern(&pattern, sql, dialect, &again.literals));
        REQUIRE(pqbi_read_pattern(&again, sql, value_count, dialect));
        REQUIRE(pqbi_join_patterns(&again, &pattern, &adds_cast) && !adds_cast);
        REQUIRE(pqbi_read_pattern(&again, form.bytes, pattern.width + 1, dialect) &&
                again.rows == 1);
    }
    pqbi_pattern_free(&pattern);
    pqbi_pattern_free(&again);
    pqbi_buffer_free(&form);
}

void check_pattern(const char *sql, pqbi_dialect dialect)
{
    check_with(sql, 0, dialect);
    check_with(sql, 4, dialect);
}
