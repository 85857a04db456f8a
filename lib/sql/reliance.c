#include "sql/reliance.h"

#include "sql/chars.h"
#include "sql/reader.h"

#include <stdint.h>
#include <string.h>

enum { MOST_COLUMNS = 1600, MOST_TABLES = 12, MOST_WORDS = 128, MOST_QUERIES = 16, DEEPEST = 64 };

/* Reserved, so that none is a column's bare name, or a function's. */
static const char reserved_words[] =
    "select from where and or not null true false as on in into using returning order group having "
    "limit offset for do default distinct case when then else end asc desc all any some array cast "
    "union intersect except with only lateral table is like ilike join inner outer cross natural "
    "fetch to current_timestamp current_date ";

/* Other keywords that a parenthesis may follow, and the commonest functions of pg_catalog. */
static const char built_in[] =
    "values conflict set by exists row over filter between materialized insert cube rollup sets "
    "operator grouping zone numeric decimal char character varchar varying bit timestamp "
    "timestamptz time "
    "interval coalesce nullif greatest least extract substring position trim overlay count sum min "
    "max avg bool_and bool_or array_agg string_agg json_agg jsonb_agg row_number rank dense_rank "
    "lag lead now clock_timestamp statement_timestamp date_trunc date_part to_timestamp to_char "
    "make_interval lower upper length octet_length left right replace concat concat_ws format "
    "substr repeat split_part md5 encode decode abs round floor ceil mod random gen_random_uuid "
    "nextval currval current_setting set_config pg_notify pg_sleep pg_advisory_xact_lock "
    "pg_advisory_xact_lock_shared pg_try_advisory_xact_lock generate_series unnest cardinality "
    "array_length array_append array_remove to_json to_jsonb row_to_json json_build_object "
    "jsonb_build_object jsonb_set to_tsvector to_tsquery plainto_tsquery ";

/* Keywords that can stand where a table does. */
static const char like_tables[] =
    "rows user current_user session_user system_user current_role "
    "current_schema current_catalog current_time localtime localtimestamp ";

/* What ends a list of tables. */
static const char after_tables[] =
    "where group having window order limit offset fetch for returning union intersect except do ";

typedef struct table {
    const char *name;
    size_t length;
    size_t filled; /* leading columns that an INSERT fills without naming them; SIZE_MAX: any */
} table;

/* What holds at one depth of parentheses. */
typedef enum { IN_EXPRESSION, IN_QUERY, IN_TABLES } place;

typedef struct walk {
    pqbi_reader reader;
    pqbi_token previous;
    pqbi_reliance least;
    size_t depth;
    place places[DEEPEST];
    bool compares;
    bool has_parameter;
    table tables[MOST_TABLES];
    size_t table_count;
    pqbi_token words[MOST_WORDS]; /* that may name a column */
    size_t word_count;
    size_t words_shown;               /* leading ones that only the statement's own result has */
    pqbi_token queries[MOST_QUERIES]; /* named by WITH */
    size_t query_count;
    pqbi_token open_query; /* one that cannot be referred to yet */
} walk;

static void rely_on(walk *w, pqbi_reliance reliance)
{
    if (w->least < reliance)
        w->least = reliance;
}

static bool is_name(pqbi_token token)
{
    return token.kind == PQBI_TOKEN_WORD || token.kind == PQBI_TOKEN_QUOTED_NAME;
}

static bool is_in(pqbi_token token, const char *list)
{
    return token.kind == PQBI_TOKEN_WORD && pqbi_is_listed(token.text, token.length, list);
}

static bool is_among(const walk *w, pqbi_token token, const pqbi_token *names, size_t count)
{
    char name[PQBI_NAME_SIZE];
    char other[PQBI_NAME_SIZE];
    const pqbi_dialect dialect = w->reader.rest.dialect;

    for (size_t n = 0; n < count && pqbi_token_name(token, dialect, name); n++)
        if (pqbi_token_name(names[n], dialect, other) && strcmp(name, other) == 0)
            return true;
    return false;
}

static pqbi_token peek(const walk *w)
{
    pqbi_reader ahead = w->reader;
    pqbi_reader_advance(&ahead);
    return ahead.token;
}

static void advance(walk *w)
{
    w->previous = w->reader.token;
    pqbi_reader_advance(&w->reader);
}

/* The reader stands after an INSERT's table. */
static size_t columns_filled(pqbi_reader reader)
{
    size_t count = 1;

    if (pqbi_reader_take(&reader, "as"))
        pqbi_reader_advance(&reader);
    if (pqbi_reader_take(&reader, "("))
        return is_in(reader.token, "select values with table ") || !is_name(reader.token) ? SIZE_MAX
                                                                                          : 0;
    if (!pqbi_reader_take(&reader, "values") || !pqbi_reader_take(&reader, "("))
        return SIZE_MAX;
    for (size_t depth = 1; depth > 0 && reader.token.kind != PQBI_TOKEN_END;
         pqbi_reader_advance(&reader)) {
        const char sign = reader.token.text[0];
        depth += (size_t)((sign == '(' || sign == '[') - (sign == ')' || sign == ']'));
        count += depth == 1 && sign == ',';
    }
    return count;
}

/* Where a table may stand. Leaves a subquery to the main loop. */
static void read_table(walk *w, bool is_target)
{
    const bool inserts = pqbi_token_is(w->previous, "into");

    while (is_in(w->reader.token, "only lateral "))
        advance(w);
    if (pqbi_token_is(w->reader.token, "(") && !is_in(peek(w), "select values "))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    if (!is_name(w->reader.token))
        return;

    const pqbi_token first = w->reader.token;
    while (pqbi_token_is(peek(w), ".")) {
        advance(w);
        advance(w);
    }
    const pqbi_token last = w->reader.token;
    const bool is_call = !is_target && pqbi_token_is(peek(w), "(");
    advance(w);
    if (is_call) {
        if (!pqbi_token_is(first, "pg_catalog") &&
            (first.text != last.text || !is_in(last, built_in)))
            rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
        return;
    }
    if (!is_target && first.text == last.text && is_among(w, last, w->queries, w->query_count))
        return;

    char name[PQBI_NAME_SIZE];
    if (w->table_count == MOST_TABLES || is_in(first, reserved_words) ||
        is_in(first, like_tables) || !pqbi_token_name(last, w->reader.rest.dialect, name))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    else
        w->tables[w->table_count++] =
            (table){first.text, (size_t)(last.text + last.length - first.text),
                    inserts ? columns_filled(w->reader) : 0};
}

/* The reader stands at the name. */
static void read_query_name(walk *w)
{
    if (w->query_count == MOST_QUERIES || pqbi_reader_take(&w->reader, "recursive") ||
        pqbi_token_is(peek(w), "("))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    else
        w->open_query = w->reader.token;
    advance(w);
}

static void read_call(walk *w, pqbi_token name, pqbi_token before)
{
    /* In "FROM (...) v (a, b)" the names are those of columns. */
    const bool is_alias = pqbi_token_is(before, ")") && w->places[w->depth] == IN_TABLES;

    if (!is_alias && (pqbi_token_is(before, ".") || !is_in(name, built_in)))
        rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
}

static void note_word(walk *w, pqbi_token word)
{
    char name[PQBI_NAME_SIZE];

    if (is_among(w, word, w->words + w->words_shown, w->word_count - w->words_shown))
        return;
    if (w->word_count == MOST_WORDS || !pqbi_token_name(word, w->reader.rest.dialect, name))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    else
        w->words[w->word_count++] = word;
}

/* Whether a table follows the word, which has been passed, as one that is read. */
static bool leads_to_table(const walk *w, pqbi_token word, pqbi_token before)
{
    const place here = w->places[w->depth];

    if (pqbi_token_is(word, "from"))
        return here != IN_EXPRESSION && !pqbi_token_is(before, "distinct");
    if (pqbi_token_is(word, "using"))
        return here == IN_TABLES &&
               (!pqbi_token_is(w->reader.token, "(") || is_in(peek(w), "select values "));
    return here == IN_TABLES && pqbi_token_is(word, "join");
}

/* UPDATE and its kin are not reserved, so a column may have such a name. */
static bool starts_statement(const walk *w, pqbi_token word, pqbi_token before)
{
    const pqbi_token next = w->reader.token;

    if (before.length > 0 && !pqbi_token_is(before, "(") && !pqbi_token_is(before, ")"))
        return false;
    if (pqbi_token_is(word, "update"))
        return is_name(next) && (!is_in(next, reserved_words) || pqbi_token_is(next, "only"));
    return pqbi_token_is(word, "delete")
               ? pqbi_token_is(next, "from")
               : is_in(word, "insert merge ") && pqbi_token_is(next, "into");
}

/* True if the word, which has been passed, is a keyword here. */
static bool follow_keyword(walk *w, pqbi_token word, pqbi_token before)
{
    place *const here = &w->places[w->depth];

    if (pqbi_token_is(word, "select") || starts_statement(w, word, before)) {
        w->compares |= !pqbi_token_is(word, "insert");
        *here = IN_QUERY;
        if (pqbi_token_is(word, "update")) {
            read_table(w, true);
            pqbi_reader_take(&w->reader, "set");
        }
    } else if (pqbi_token_is(word, "into")) {
        read_table(w, true);
        if (pqbi_token_is(before, "merge"))
            rely_on(w, PQBI_RELIES_ON_TABLES);
    } else if (leads_to_table(w, word, before)) {
        if (w->depth == 0 && !w->has_parameter && w->table_count == 0 && w->query_count == 0)
            w->words_shown = w->word_count;
        *here = IN_TABLES;
        read_table(w, pqbi_token_is(before, "delete"));
    } else if (pqbi_token_is(word, "with") && before.length == 0) {
        read_query_name(w);
    } else if (is_in(word, "table with ") &&
               !(pqbi_token_is(word, "with") && is_in(w->reader.token, "ordinality time ties ") &&
                 !pqbi_token_is(peek(w), "as"))) {
        rely_on(w, PQBI_RELIES_ON_TABLES);
    } else if (is_in(word, after_tables)) {
        if (is_in(word, "union intersect except "))
            w->words_shown = 0;
        w->compares |= pqbi_token_is(word, "where");
        if (*here == IN_TABLES)
            *here = IN_EXPRESSION;
    } else {
        return is_in(word, reserved_words);
    }
    return true;
}

static void read_name(walk *w)
{
    const pqbi_token name = w->reader.token;
    const pqbi_token before = w->previous;
    const bool is_label =
        pqbi_token_is(before, ".") || pqbi_token_is(before, "::") || pqbi_token_is(before, "as");

    advance(w);
    if (!is_label && name.kind == PQBI_TOKEN_WORD && follow_keyword(w, name, before))
        return;
    if (pqbi_token_is(name, "pg_catalog") && pqbi_reader_take(&w->reader, "."))
        advance(w);
    else if (pqbi_token_is(w->reader.token, "("))
        read_call(w, name, before);
    else if (!pqbi_token_is(w->reader.token, ".") && !pqbi_token_is(before, "::"))
        note_word(w, name);
}

static void read_sign(walk *w)
{
    const pqbi_token token = w->reader.token;
    const bool follows_group = pqbi_token_is(w->previous, ")");

    advance(w);
    w->has_parameter |= token.kind == PQBI_TOKEN_PARAMETER;
    w->compares |= token.kind == PQBI_TOKEN_OPERATOR;
    if (token.kind == PQBI_TOKEN_BAD || (follows_group && pqbi_token_is(token, ".")))
        rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
    if (pqbi_token_is(token, "(") || pqbi_token_is(token, "[")) {
        if (w->depth + 1 == DEEPEST)
            rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
        else
            w->places[++w->depth] = IN_EXPRESSION;
    } else if (pqbi_token_is(token, ")") || pqbi_token_is(token, "]")) {
        w->depth -= w->depth > 0;
        if (w->depth == 0 && w->open_query.text != NULL) {
            w->queries[w->query_count++] = w->open_query;
            w->open_query.text = NULL;
            if (pqbi_reader_take(&w->reader, ","))
                read_query_name(w);
        } else if (w->places[w->depth] == IN_TABLES) {
            pqbi_reader_take(&w->reader, "as");
        }
    } else if (pqbi_token_is(token, ",") && w->places[w->depth] == IN_TABLES) {
        read_table(w, false);
    }
}

/* Writes each word once, in quotes, and leaves a comma behind it. */
static void write_words(const walk *w, const char *before, const char *after, pqbi_buffer *out)
{
    for (size_t n = w->words_shown; n < w->word_count; n++) {
        const pqbi_token word = w->words[n];
        char name[PQBI_NAME_SIZE];

        if (is_among(w, word, w->words + w->words_shown, n - w->words_shown))
            continue;
        if (word.kind == PQBI_TOKEN_WORD && pqbi_token_name(word, w->reader.rest.dialect, name))
            pqbi_buffer_format(out, "%s\"%s\"%s, ", before, name, after);
        else
            pqbi_buffer_format(out, "%s%.*s%s, ", before, (int)word.length, word.text, after);
    }
}

static void drop_comma(pqbi_buffer *out)
{
    if (!out->failed && out->bytes[out->length - 2] == ',')
        out->length -= 2;
}

/*
 * A word that names no column of the table finds one of the outer query's, which has them all.
 * lag() gives a column's type without its length or precision, which no parameter has.
 */
static void write_table(const walk *w, const table *t, pqbi_buffer *out)
{
    const size_t filled = t->filled != SIZE_MAX ? t->filled : 0;

    pqbi_buffer_text(out, ", (SELECT c.* FROM (SELECT ");
    write_words(w, "true AS ", "", out);
    drop_comma(out);
    pqbi_buffer_text(out, ") pqb_o, LATERAL (SELECT ");
    if (t->filled == SIZE_MAX)
        pqbi_buffer_text(out, "*");
    else
        write_words(w, "pg_catalog.lag(", ") OVER ()", out);
    for (size_t n = 0; n < filled; n++)
        pqbi_buffer_format(out, "pg_catalog.lag(pqb_%zu) OVER (), ", n);
    drop_comma(out);
    pqbi_buffer_format(out, " FROM %.*s t", (int)t->length, t->name);
    for (size_t n = 0; n < filled; n++)
        pqbi_buffer_format(out, "%spqb_%zu%s", n == 0 ? " (" : ", ", n, n + 1 == filled ? ")" : "");
    pqbi_buffer_format(out, ") c) t%zu", (size_t)(t - w->tables));
}

pqbi_reliance pqbi_read_reliance(const char *sql, pqbi_dialect dialect, pqbi_buffer *check)
{
    walk w = {.reader = pqbi_reader_start(sql, dialect), .previous = {PQBI_TOKEN_END, "", 0}};

    while (w.reader.token.kind != PQBI_TOKEN_END && w.least != PQBI_RELIES_ON_FUNCTIONS) {
        if (is_name(w.reader.token))
            read_name(&w);
        else
            read_sign(&w);
    }
    for (size_t n = 0; n < w.table_count; n++)
        if (w.tables[n].filled != SIZE_MAX &&
            w.tables[n].filled + w.table_count * w.word_count > MOST_COLUMNS)
            rely_on(&w, PQBI_RELIES_ON_TABLES);
    if (w.least != PQBI_RELIES_ON_NOTHING || w.table_count == 0)
        return w.least;

    if (check != NULL) {
        pqbi_buffer_text(check, "SELECT * FROM (SELECT) p");
        for (size_t n = 0; n < w.table_count; n++)
            write_table(&w, &w.tables[n], check);
    }
    return w.compares ? PQBI_RELIES_ON_COLUMNS : PQBI_RELIES_ON_TARGETS;
}
