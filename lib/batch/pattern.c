/*
 * A literal is taken out only where it is a whole value or a whole operand. There the server gives
 * a parameter the type that it would give a string. Whether a number means the same in that type is
 * for catalog/values.c to say.
 */
#include "batch/pattern.h"

#include "base/codec/number.h"
#include "sql/span.h"

#include <stdlib.h>

typedef enum {
    BEFORE_ROWS,
    BEFORE_SET,
    IN_SET,
    IN_CONFLICT_TARGET, /* which the server matches with an index */
    IN_RETURNING,
    ELSEWHERE
} clause;

enum { NO_CONDITION = INT32_MAX, MOST_CELLS = 32767 };

typedef struct walk {
    pqbi_pattern *out;
    pqbi_scanner rest;
    pqbi_token token; /* in hand */
    pqbi_token previous;
    const char *passed; /* the end of the token before the one in hand */
    clause clause;
    int depth;
    int condition_depth; /* of the outermost WHERE that is open */
    size_t place;        /* the next, counted from the start of each row */
    size_t parameters;   /* that have come in the order of their numbers */
    bool has_stray_parameter;
    bool takes_literals;
    bool failed;
} walk;

static const pqbi_token no_token = {PQBI_TOKEN_END, .text = ""};

static bool is_sign(pqbi_token token, char sign)
{
    return token.length == 1 && token.text[0] == sign;
}

/* ---- Tokens ---- */

/* The server would refuse a comment that is not valid in its encoding. */
static bool can_be_dropped(const char *gap, const char *end)
{
    return pqbi_is_all_ascii(gap, (size_t)(end - gap)) && !pqbi_has_hint(gap, end);
}

static void advance(walk *w)
{
    const char *const gap = w->passed = w->rest.next;

    w->token = pqbi_scan_next(&w->rest);
    w->failed |= w->token.kind == PQBI_TOKEN_BAD;
    if (w->token.text - gap > 1 && gap + strspn(gap, " \t\r\n\f") < w->token.text) {
        w->out->has_comments = true;
        w->failed |= !can_be_dropped(gap, w->token.text);
    }
}

/* A space is left out only where the tokens cannot join. */
static void put(walk *w, pqbi_token token, const char *text, size_t length)
{
    pqbi_buffer *const tokens = &w->out->tokens;
    const bool is_close = w->previous.length == 0 || is_sign(w->previous, '(') ||
                          is_sign(token, ')') || is_sign(token, ',') ||
                          (is_sign(w->previous, '.') && pqbi_token_is_name(&token)) ||
                          (is_sign(token, '.') && pqbi_token_is_name(&w->previous));
    char *const at = pqbi_buffer_reserve(tokens, length + 1);

    w->previous = token;
    if (at == NULL)
        return;
    *at = ' ';
    memcpy(at + !is_close, text, length);
    tokens->length += length + !is_close;
}

static bool join_casts(pqbi_cast *held, pqbi_cast other)
{
    if (held->text == NULL)
        *held = other;
    return other.text == NULL ||
           (held->length == other.length && memcmp(held->text, other.text, other.length) == 0);
}

static void put_place(walk *w, pqbi_value_place place)
{
    pqbi_pattern *const out = w->out;

    put(w, (pqbi_token){PQBI_TOKEN_PARAMETER, .text = "$n", .length = 2}, "", 1);
    if (out->rows > 1)
        w->failed |= w->place >= out->width || !join_casts(&out->places[w->place].cast, place.cast);
    else if (PQBI_GROW(out->places, out->place_capacity, out->width + 1))
        out->places[out->width++] = place;
    else
        w->failed = true;
    w->place++;
}

static void follow_word(walk *w, pqbi_token word)
{
    if (is_sign(w->previous, '.') || pqbi_token_is(w->previous, "as"))
        return;
    if (pqbi_token_is(word, "where") && w->depth < w->condition_depth)
        w->condition_depth = w->depth;
    if (w->depth > 0)
        return;
    if (pqbi_token_is(word, "returning")) {
        w->clause = IN_RETURNING;
    } else if (pqbi_token_is(word, "conflict") && pqbi_token_is(w->previous, "on")) {
        w->clause = IN_CONFLICT_TARGET;
    } else if (w->clause == IN_CONFLICT_TARGET && pqbi_token_is(word, "do")) {
        w->clause = BEFORE_SET;
        w->condition_depth = NO_CONDITION;
    } else if (w->clause == BEFORE_SET && pqbi_token_is(word, "set")) {
        w->clause = IN_SET;
    } else if (w->clause == IN_SET ? pqbi_token_is(word, "where") || pqbi_token_is(word, "from")
                                   : w->clause == BEFORE_ROWS && pqbi_token_is(word, "select")) {
        w->clause = ELSEWHERE;
    }
}

/* Copies the token in hand. */
static void take(walk *w)
{
    const pqbi_token token = w->token;

    if (token.kind == PQBI_TOKEN_WORD)
        follow_word(w, token);
    w->depth += pqbi_nesting(token);
    if (w->depth < w->condition_depth)
        w->condition_depth = NO_CONDITION;
    w->failed |= token.kind == PQBI_TOKEN_END || is_sign(token, ';') ||
                 (token.kind == PQBI_TOKEN_PARAMETER && w->takes_literals);

    if (token.kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(&token) == w->parameters) {
        w->parameters++;
        put_place(w, (pqbi_value_place){.cast.text = ""});
    } else {
        w->has_stray_parameter |= token.kind == PQBI_TOKEN_PARAMETER;
        put(w, token, token.text, token.length);
    }
    advance(w);
}

static bool take_if(walk *w, bool is_wanted)
{
    if (is_wanted)
        take(w);
    return is_wanted;
}

/* ---- Literals ---- */

/* Passes the name of a type. The fields of an interval change how a string is read, and end it. */
static void pass_type(walk *w)
{
    int depth = 0;

    do {
        advance(w);
        w->failed |= !pqbi_token_is_name(&w->token);
        advance(w);
    } while (is_sign(w->token, '.'));
    while (depth > 0 ? w->token.kind == PQBI_TOKEN_NUMBER || pqbi_token_in(w->token, ", ) ]")
                     : pqbi_token_in(w->token, "( [ with without time zone precision varying")) {
        depth += pqbi_nesting(w->token);
        advance(w);
    }
    w->failed |= depth > 0;
}

/* Passes what gives a string its type, as in DATE '...' and N'...'. Returns the cast that does. */
static pqbi_cast pass_prefix(walk *w)
{
    static const char *const casts[] = {"::date", "::time", "::timestamp", "::timestamptz",
                                        "::interval"};
    static const char national[] = "::pg_catalog.bpchar";

    if (w->token.kind == PQBI_TOKEN_STRING && pqbi_fold(w->token.text[0]) == 'n') {
        w->token.text++;
        w->token.length--;
        return (pqbi_cast){national, sizeof national - 1, 0};
    }
    for (size_t n = 0; w->token.kind == PQBI_TOKEN_WORD && n < sizeof casts / sizeof *casts; n++) {
        if (!pqbi_token_is(w->token, casts[n] + 2))
            continue;
        advance(w);
        w->failed |= w->token.kind != PQBI_TOKEN_STRING;
        return (pqbi_cast){casts[n], strlen(casts[n]), 0};
    }
    return (pqbi_cast){.text = ""};
}

/* SQLAlchemy casts what psycopg2 has cast already, as in ::uuid::UUID. */
static pqbi_cast pass_cast(walk *w)
{
    const char *const start = w->token.text;

    pass_type(w);
    const size_t length = (size_t)(w->passed - start);
    size_t same = 0;
    while (same < length && start[same] != '"' &&
           pqbi_fold(start[same]) == pqbi_fold(start[length + same]))
        same++;
    if (same < length)
        return (pqbi_cast){start, length, 0};
    pass_type(w);
    w->failed |= w->passed != start + 2 * length;
    return (pqbi_cast){start, 2 * length, length};
}

/* Nothing that follows binds more tightly than a comparison. */
static bool ends_value(pqbi_token token)
{
    return is_sign(token, ',') || is_sign(token, ')') || token.kind == PQBI_TOKEN_END ||
           pqbi_token_in(token,
                         "where ; and or returning order limit group for offset fetch having "
                         "union intersect except");
}

static bool is_comparison(pqbi_token token)
{
    return token.kind == PQBI_TOKEN_OPERATOR && pqbi_token_in(token, "= <> != < <= > >=");
}

static bool suits(pqbi_token next, pqbi_scanner rest, pqbi_literal_role role)
{
    if (role == PQBI_LEFT_OPERAND) {
        const pqbi_token other = is_comparison(next) ? pqbi_scan_next(&rest) : no_token;
        return pqbi_token_is_name(&other);
    }
    return role == PQBI_ENCLOSED_OPERAND ? is_sign(next, ')') && ends_value(pqbi_scan_next(&rest))
                                         : ends_value(next);
}

/* If a literal is in hand that can be a value, puts a place for it. */
static bool take_literal(walk *w, pqbi_literal_role role)
{
    const bool is_negative = is_sign(w->token, '-');
    const bool is_null = pqbi_token_is(w->token, "null");

    if (!w->takes_literals || (is_null && role != PQBI_STORED))
        return false;

    const walk start = *w;
    if (is_negative)
        advance(w);
    pqbi_cast cast = is_null ? (pqbi_cast){0} : pass_prefix(w);
    const pqbi_token literal = w->token;
    advance(w);
    /* A cast binds more tightly than a sign. */
    if (!is_negative && cast.length == 0 && pqbi_token_is(w->token, "::"))
        cast = pass_cast(w);

    const pqbi_value_place place = {start.token.text, w->passed, role, cast};
    if (w->failed || !suits(w->token, w->rest, role) ||
        !pqbi_pack_literal(&w->out->literals, literal, is_negative, &place, w->rest.dialect)) {
        *w = start;
        return false;
    }
    put_place(w, place);
    return true;
}

/* ---- Clauses ---- */

/* column = literal, or column = column + literal. */
static void take_assignment(walk *w)
{
    const pqbi_token column = w->token;

    if (!take_if(w, pqbi_token_is_name(&column)) || !take_if(w, is_sign(w->token, '=')) ||
        take_literal(w, PQBI_STORED))
        return;

    const bool is_enclosed = take_if(w, is_sign(w->token, '('));
    while (take_if(w, pqbi_token_is_name(&w->token)) && take_if(w, is_sign(w->token, '.')))
        continue;
    if (w->previous.length == column.length &&
        memcmp(w->previous.text, column.text, column.length) == 0 &&
        take_if(w, pqbi_token_in(w->token, "+ - ||")))
        (void)take_literal(w, is_enclosed ? PQBI_ENCLOSED_OPERAND : PQBI_OPERAND);
}

static void take_in_condition(walk *w)
{
    const pqbi_token token = w->token;
    const bool follows_operand = pqbi_token_is_name(&w->previous) || is_sign(w->previous, ')');

    if ((is_sign(w->previous, '(') || pqbi_token_in(w->previous, "where and or")) &&
        !pqbi_token_is_name(&token) && take_literal(w, PQBI_LEFT_OPERAND))
        return;
    take(w);
    if (!follows_operand)
        return;
    if (is_comparison(token) || pqbi_token_is(token, "like") || pqbi_token_is(token, "ilike")) {
        (void)take_literal(w, PQBI_OPERAND);
    } else if (pqbi_token_is(token, "between")) {
        if (take_literal(w, PQBI_OPERAND) && take_if(w, pqbi_token_is(w->token, "and")))
            (void)take_literal(w, PQBI_OPERAND);
    } else if (pqbi_token_is(token, "in") && take_if(w, is_sign(w->token, '('))) {
        while (take_literal(w, PQBI_OPERAND) && take_if(w, is_sign(w->token, ',')))
            continue;
    }
}

static void take_next(walk *w)
{
    const bool was_before_set = w->clause == BEFORE_SET;

    if (w->condition_depth != NO_CONDITION && w->clause != IN_CONFLICT_TARGET &&
        w->clause != IN_RETURNING) {
        take_in_condition(w);
        return;
    }
    take(w);
    if (w->clause == IN_SET && w->depth == 0 && (was_before_set || is_sign(w->previous, ',')))
        take_assignment(w);
}

static void take_row(walk *w)
{
    w->failed |= !is_sign(w->token, '(');
    take(w);
    while (w->depth > 0 && !w->failed)
        if (w->depth > 1 || !(is_sign(w->previous, '(') || is_sign(w->previous, ',')) ||
            !take_literal(w, PQBI_STORED))
            take_next(w);
}

static bool pass_like_row(walk *w, const char *row, const char *row_end)
{
    const pqbi_scanner text = {w->token.text, w->rest.dialect};
    const char *const end =
        w->takes_literals ? pqbi_match_model(w->out, row, row_end, text, &w->out->literals) : NULL;

    if (end == NULL)
        return false;
    w->rest.next = end;
    advance(w);
    return true;
}

/* Each further row must read as the first does, and is then dropped from the tokens. */
static void take_rows(walk *w)
{
    pqbi_buffer *const tokens = &w->out->tokens;
    const pqbi_token values = w->previous;
    const size_t start = tokens->length;
    const bool has_earlier_places = w->place > 0;
    const char *const row = w->token.text;

    w->clause = ELSEWHERE;
    take_row(w);
    const char *const row_end = w->passed;
    for (const size_t end = tokens->length; !w->failed && is_sign(w->token, ',');) {
        advance(w);
        w->out->rows++;
        w->failed |= has_earlier_places;
        if (w->failed || pass_like_row(w, row, row_end))
            continue;
        w->previous = values;
        w->place = 0;
        take_row(w);
        w->failed |= tokens->failed || tokens->length - end != end - start ||
                     memcmp(tokens->bytes + start, tokens->bytes + end, end - start) != 0;
        tokens->length = end;
    }
    /* What follows is not repeated for each row, so it can have no values. */
    w->takes_literals &= w->out->rows == 1;
}

/* ---- The whole ---- */

bool pqbi_read_pattern(pqbi_pattern *pattern, const char *sql, size_t value_count,
                       pqbi_dialect dialect)
{
    walk w = {.out = pattern,
              .rest = {sql, dialect},
              .previous = no_token,
              .condition_depth = NO_CONDITION,
              .takes_literals = value_count == 0};

    pqbi_buffer_reset(&pattern->tokens);
    pqbi_buffer_reset(&pattern->literals);
    *pattern = (pqbi_pattern){pattern->tokens, pattern->literals, pattern->places,
                              pattern->place_capacity, .rows = 1};
    advance(&w);
    pattern->first = w.token.text;
    w.failed |= !pqbi_token_in(w.token, "insert update select delete with (");
    w.clause = pqbi_token_is(w.token, "update") ? BEFORE_SET : ELSEWHERE;
    w.clause = pqbi_token_is(w.token, "insert") ? BEFORE_ROWS : w.clause;

    while (!w.failed && w.token.kind != PQBI_TOKEN_END && !is_sign(w.token, ';')) {
        const bool starts_rows = w.clause == BEFORE_ROWS && w.depth == 0 &&
                                 pqbi_token_is(w.token, "values") &&
                                 !pqbi_token_in(w.previous, "into as . default");
        take_next(&w);
        if (starts_rows)
            take_rows(&w);
    }
    while (is_sign(w.token, ';'))
        advance(&w);
    pattern->end = w.passed;

    const size_t cells = pattern->rows * pattern->width;
    return !w.failed && w.token.kind == PQBI_TOKEN_END && !pattern->tokens.failed &&
           !pattern->literals.failed && cells <= MOST_CELLS && pattern->rows <= MOST_CELLS &&
           (pattern->rows == 1 || (!w.has_stray_parameter && w.parameters == value_count &&
                                   (value_count == 0 || value_count == cells)));
}

bool pqbi_repeats_pattern(const pqbi_pattern *pattern, const char *sql, pqbi_dialect dialect,
                          pqbi_buffer *literals)
{
    pqbi_scanner scanner = {sql, dialect};
    const char *const first = pqbi_scan_next(&scanner).text;

    /* The places are those of the first row. */
    if (pattern->rows > 1 && pattern->literals.length > 0)
        return false;
    const char *const end = scanner.next = pqbi_match_model(
        pattern, pattern->first, pattern->end, (pqbi_scanner){first, dialect}, literals);
    if (end == NULL)
        return false;
    const pqbi_token last = pqbi_scan_next(&scanner);
    return last.kind == PQBI_TOKEN_END && can_be_dropped(sql, first) &&
           can_be_dropped(end, last.text);
}

bool pqbi_join_patterns(pqbi_pattern *pattern, const pqbi_pattern *other, bool *adds_cast)
{
    pqbi_value_place *const own = pattern->places;
    const pqbi_value_place *const others = other->places;

    if (pattern->tokens.length != other->tokens.length ||
        memcmp(pattern->tokens.bytes, other->tokens.bytes, other->tokens.length) != 0)
        return false;
    for (size_t n = 0; n < pattern->width; n++)
        if (own[n].cast.text != NULL && !join_casts(&own[n].cast, others[n].cast))
            return false;
    for (size_t n = 0; n < pattern->width; n++) {
        *adds_cast |= own[n].cast.length > others[n].cast.length;
        (void)join_casts(&own[n].cast, others[n].cast);
    }
    return true;
}

void pqbi_write_pattern(const pqbi_pattern *pattern, pqbi_buffer *sql)
{
    const char *at = pattern->tokens.bytes;

    for (size_t n = 0; n < pattern->width; n++, at += strlen(at) + 1) {
        const pqbi_cast cast = pattern->places[n].cast;
        char number[1 + PQBI_INT_TEXT] = "$";
        pqbi_buffer_text(sql, at);
        pqbi_buffer_append(sql, number, 1 + pqbi_write_int(number + 1, (int64_t)n + 1));
        if (cast.length > 0)
            pqbi_buffer_append(sql, cast.text, cast.length - cast.repeated);
    }
    pqbi_buffer_append(sql, at, (size_t)(pattern->tokens.bytes + pattern->tokens.length - at));
}

void pqbi_pattern_free(pqbi_pattern *pattern)
{
    pqbi_buffer_free(&pattern->tokens);
    free(pattern->places);
    pqbi_buffer_free(&pattern->literals);
}
