/*
 * A libFuzzer target for all the code that reads SQL. The first byte picks the dialect.
 * Besides what the sanitizers see, it checks rules that hold for any text.
 */
#include "fuzz.h"
#include "speed/carry/carry.h"
#include "sql/classify.h"
#include "sql/reliance.h"
#include "sql/trigger.h"

#include <libpq-fe.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void require(bool holds, const char *rule)
{
    if (!holds) {
        fprintf(stderr, "not true: %s\n", rule);
        abort();
    }
}

/* Allocated to the byte, so that a read past the terminator shows. */
static char *joined(const char *prefix, const char *text, size_t length)
{
    const size_t start = strlen(prefix);
    char *copy = malloc(start + length + 1);

    REQUIRE(copy != NULL);
    memcpy(stpcpy(copy, prefix), text, length);
    copy[start + length] = '\0';
    return copy;
}

/* Merging copies tokens into other statements, where they must be read the same way. */
static void check_alone(pqbi_token token, pqbi_dialect dialect)
{
    char *text = joined("", token.text, token.length);
    pqbi_scanner scanner = {text, dialect};
    const pqbi_token again = pqbi_scan_next(&scanner);
    char name[PQBI_NAME_SIZE];

    REQUIRE(again.kind == token.kind && again.length == token.length);
    if (pqbi_token_name(again, name))
        REQUIRE(strlen(name) > 0 && strlen(name) <= token.length);
    free(text);
}

/* Returns whether a token was bad. */
static bool check_tokens(const char *sql, pqbi_dialect dialect)
{
    const char *const end = sql + strlen(sql);
    pqbi_scanner scanner = {sql, dialect};
    bool bad = false;

    for (;;) {
        const char *before = scanner.next;
        const pqbi_token token = pqbi_scan_next(&scanner);

        REQUIRE(token.text >= before && token.text + token.length == scanner.next);
        REQUIRE(scanner.next <= end);
        REQUIRE((token.kind == PQBI_TOKEN_END) == (token.text == end));
        if (token.kind == PQBI_TOKEN_END)
            return bad;
        REQUIRE(token.length > 0);
        if (token.kind == PQBI_TOKEN_BAD)
            bad = true;
        else
            check_alone(token, dialect);
    }
}

static pqbi_sql_class check_class(const char *sql, pqbi_dialect dialect)
{
    char *padded = joined("; /* COPY /* ' */ */ -- COMMIT\n", sql, strlen(sql));
    const pqbi_sql_class what = pqbi_classify(sql, dialect);
    const pqbi_sql_class again = pqbi_classify(padded, dialect);
    char name[PQBI_NAME_SIZE];

    REQUIRE(what.kind == again.kind && what.traits == again.traits);
    REQUIRE(!(what.traits & PQBI_SQL_NEVER_PREPARE) || what.kind == PQBI_SQL_PLAIN);
    REQUIRE(!(what.traits & PQBI_SQL_MAY_COMMIT) || (what.traits & PQBI_SQL_NEEDS_BLOCK));
    REQUIRE(!pqbi_savepoint_name(sql, dialect, name) || what.kind >= PQBI_SQL_SAVEPOINT);
    REQUIRE(!(what.traits & PQBI_SQL_KEEPS_DEFINITIONS) ||
            (what.traits & PQBI_SQL_CHANGES_MEANING));
    free(padded);
    return what;
}

static void check_span(const pqbi_shape *shape, pqbi_span part)
{
    REQUIRE(part.first == part.end || (part.first >= shape->all.first && part.first < part.end &&
                                       part.end <= shape->all.end));
}

static void check_spans(const pqbi_shape *shape)
{
    const pqbi_span parts[] = {shape->target,          shape->returning,
                               shape->columns,         shape->overriding,
                               shape->values,          shape->arbiter,
                               shape->arbiter_columns, shape->assignments,
                               shape->condition,       shape->arbiter_constraint,
                               shape->query,           shape->from};

    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        check_span(shape, parts[i]);
    REQUIRE(shape->table_count <= PQBI_MAX_TABLES);
    for (size_t i = 0; i < shape->table_count; i++)
        check_span(shape, shape->tables[i]);
    REQUIRE(shape->equality_count <= PQBI_MAX_EQUALITIES);
}

static void check_calls(pqbi_span all)
{
    for (pqbi_call call = {0}; pqbi_next_call(&all, true, &call);)
        REQUIRE(call.name[0] != '\0');
}

static void check_queries(const pqbi_shape *shape)
{
    pqbi_span rest = shape->all;

    for (pqbi_span subquery; pqbi_next_subquery(&rest, &subquery);)
        check_span(shape, subquery);
    check_calls(shape->all);
}

static void check_trigger(const char *text, pqbi_dialect dialect, bool bad)
{
    pqbi_trigger_body body;

    REQUIRE(pqbi_trigger_parse(&body, text, dialect));
    if (body.is_read) {
        pqbi_span rest = body.all;
        pqbi_span subquery;
        REQUIRE(!bad);
        /* VALUES is the only query that reads nothing. */
        while (pqbi_next_subquery(&rest, &subquery))
            REQUIRE(pqbi_span_find(subquery, "select") == subquery.end);
        for (size_t i = 0; i < body.write_count; i++)
            (void)pqbi_span_assigns(body.writes[i].assignments, "a");
        (void)pqbi_trigger_assigns(&body, "a");
        check_calls(body.all);
    }
    free(body.tokens);
}

static void check_carrier(const char *sql, pqbi_dialect dialect)
{
    static const Oid types[9] = {0};
    const pqbi_form form = {.sql = sql, .types = types, .value_count = 9};
    pqbi_carrier *const carrier = pqbi_carrier_new(&form, dialect);

    REQUIRE(carrier != NULL);
    if (carrier->can_be_rewritten) {
        const pqbi_span list = carrier->shape.returning;
        const pqbi_span item = pqbi_returned_item(carrier, 1);
        REQUIRE(pqbi_span_is_empty(item) || (item.first >= list.first && item.end <= list.end));
    }
    pqbi_carrier_free(carrier);
}

/* The check of a statement's columns is made of its tokens, and must be read the same way. */
static void check_reliance(const char *sql, pqbi_dialect dialect)
{
    pqbi_buffer check = {0};
    uint64_t stored = 0;
    const pqbi_reliance reliance = pqbi_read_reliance(sql, dialect, &check, &stored);

    REQUIRE((check.length > 0) ==
            (reliance == PQBI_RELIES_ON_TARGETS || reliance == PQBI_RELIES_ON_COLUMNS));
    REQUIRE(check.length == 0 || !check_tokens(check.bytes, dialect));
    pqbi_buffer_free(&check);
}

/* A script is read in parts, so a statement must not depend on what follows it. */
static void check_pieces(const char *text, pqbi_dialect dialect)
{
    for (;;) {
        const pqbi_piece piece = pqbi_split(text, dialect);
        REQUIRE(text <= piece.start && piece.start <= piece.mark && piece.mark <= piece.end);
        if (piece.kind != PQB_PIECE_STATEMENT && piece.kind != PQB_PIECE_COMMAND)
            return;

        const size_t length = (size_t)(piece.end - piece.start);
        char *whole = joined("", piece.start, length);
        const pqbi_piece alone = pqbi_split(whole, dialect);
        REQUIRE(alone.kind == piece.kind && alone.start == whole && alone.end == whole + length);
        (void)pqb_kind_of(NULL, whole);
        whole[length - 1] = '\0';
        REQUIRE(pqbi_split(whole, dialect).kind != PQB_PIECE_STATEMENT);
        free(whole);
        text = piece.end;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const encodings[] = {"UTF8", "SQL_ASCII", "SJIS",    "SHIFT_JIS_2004",
                                            "BIG5", "EUC_JP",    "GB18030", "JOHAB"};
    pqbi_shape shape;

    if (size == 0)
        return 0;

    const pqbi_dialect dialect = {pg_char_to_encoding(encodings[data[0] % 8]), !(data[0] & 8)};
    const char *text = (const char *)data + 1;
    char *sql = joined("", text, strnlen(text, size - 1));
    const bool bad = check_tokens(sql, dialect);
    const pqbi_sql_class what = check_class(sql, dialect);

    const pqbi_merge_reason status = pqbi_shape_parse(&shape, sql, dialect);
    REQUIRE(status != PQBI_WHY_NONE || shape.is_read);
    if (shape.is_read) {
        REQUIRE(!bad && what.kind == PQBI_SQL_PLAIN);
        check_spans(&shape);
        check_queries(&shape);
        (void)pqbi_span_assigns(shape.assignments, "a");
    }
    free(shape.tokens);
    check_trigger(sql, dialect, bad);
    check_carrier(sql, dialect);
    check_reliance(sql, dialect);
    check_pieces(sql, dialect);
    check_pattern(sql, dialect);
    free(sql);
    return 0;
}
