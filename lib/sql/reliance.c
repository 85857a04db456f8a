#include "sql/reliance.h"

#include "sql/shape.h"

#include <stdlib.h>

enum { MOST_TABLES = 12, MOST_WORDS = 128 };

typedef struct table {
    const char *name; /* as it stands in the SQL */
    int length;
    bool is_written;
    size_t filled; /* leading columns that an INSERT fills without naming them */
} table;

typedef struct walk {
    pqbi_token *tokens;
    pqbi_span queries; /* the list of a leading WITH */
    pqbi_reliance least;
    bool compares;
    uint64_t stored, seen, repeated; /* sets of parameters */
    bool locks_rows;                 /* of its only table */
    table tables[MOST_TABLES];
    size_t table_count;
    char words[MOST_WORDS][PQBI_NAME_SIZE]; /* that may name a column; none has a quote */
    size_t word_count;
} walk;

static void rely_on(walk *w, pqbi_reliance reliance)
{
    if (w->least < reliance)
        w->least = reliance;
}

/* ---- Tables ---- */

static void add_table(walk *w, pqbi_span name, bool is_written, size_t filled)
{
    const int length = (int)(name.end[-1].text + name.end[-1].length - name.first->text);
    char last[PQBI_NAME_SIZE];

    if (name.first->is_table)
        return;
    pqbi_mark_table(w->tokens, name);
    if (w->table_count == MOST_TABLES || pqbi_word_kind_of(*name.first) <= PQBI_WORD_RESERVED ||
        pqbi_token_is(*name.first, "rows") || !pqbi_token_name(name.end[-1], last))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    if (w->table_count < MOST_TABLES)
        w->tables[w->table_count++] = (table){name.first->text, length, is_written, filled};
}

/* True where a WITH query is given its name, and where that name is used after its end. */
static bool names_query(const walk *w, const pqbi_token *at)
{
    pqbi_span list = w->queries;

    for (pqbi_span query; pqbi_span_next_item(&list, &query);)
        if (at == query.first ||
            (at >= query.end && !pqbi_token_is(at[1], "(") && pqbi_same_name(at, query.first)))
            return true;
    return false;
}

static void add_read_tables(walk *w, pqbi_span span, bool follows_from)
{
    pqbi_shape found = {0};

    if (!pqbi_add_tables(&found, span, follows_from))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    for (const pqbi_span *name = found.tables; name != found.tables + found.table_count; name++)
        if (pqbi_span_length(*name) > 1 || !names_query(w, name->first))
            add_table(w, *name, false, 0);
}

static size_t count_columns(walk *w, pqbi_span row)
{
    size_t count = 0;

    if (pqbi_span_is_empty(row))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    for (pqbi_span item; pqbi_span_next_item(&row, &item); count++)
        if (pqbi_span_is_empty(item) || pqbi_token_is(item.end[-1], "*"))
            rely_on(w, PQBI_RELIES_ON_TABLES);
    return count;
}

/* The set of the token's parameter; empty for another token, or one that no set can hold. */
static uint64_t set_of(const pqbi_token *token)
{
    const size_t index = pqbi_parameter_index(token);
    return index < PQBI_MOST_STORED ? UINT64_C(1) << index : 0;
}

/* For a row or a list of assignments. Returns the parameters that are whole values. */
static uint64_t read_values(walk *w, pqbi_span list, bool assigns)
{
    uint64_t whole = 0;

    for (pqbi_span item, inside; pqbi_span_next_item(&list, &item);) {
        pqbi_span value = item;
        if (assigns && !pqbi_span_cut(&item, "=", &value))
            continue;
        if (pqbi_span_length(value) == 1)
            whole |= set_of(value.first);
        if (assigns && pqbi_token_is(*item.first, "("))
            continue;
        /* As in "SET a.b = 1" or "SET a = ROW(1, 2)". The server does not notice a change of a's
         * type. */
        if ((assigns && pqbi_span_has(item, ".")) || pqbi_span_take(&value, "row") ||
            (pqbi_span_take_group(&value, &inside) && !pqbi_starts_query(inside.first) &&
             pqbi_span_has(inside, ",")))
            rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
    }
    return whole;
}

static void add_written_table(walk *w, pqbi_span statement)
{
    pqbi_shape write = {0};

    if (pqbi_starts_query(statement.first) || pqbi_token_is(*statement.first, "("))
        return;
    if (!pqbi_read_write(&write, statement)) {
        rely_on(w, PQBI_RELIES_ON_TABLES);
        return;
    }

    const bool fills = pqbi_shape_does(&write, PQBI_INSERTS) && pqbi_span_is_empty(write.columns);
    const uint64_t in_row = read_values(w, write.first_row, false);
    w->stored |=
        read_values(w, write.assignments, true) | (pqbi_span_is_empty(write.query) ? in_row : 0);
    if (pqbi_span_has(write.columns, "."))
        rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
    add_table(w, write.tables[0], true, fills ? count_columns(w, write.first_row) : 0);
    add_read_tables(w, write.from, true);
}

static void find_tables(walk *w, pqbi_span all)
{
    pqbi_span main = all;

    if (!pqbi_span_take_with(&main))
        rely_on(w, PQBI_RELIES_ON_TABLES);
    else if (main.first != all.first)
        w->queries = (pqbi_span){all.first + 1, main.first};
    if (pqbi_span_take(&w->queries, "recursive"))
        rely_on(w, PQBI_RELIES_ON_TABLES);

    pqbi_span list = w->queries;
    for (pqbi_span query, inside; pqbi_span_next_item(&list, &query);) {
        /* With a list of columns, a column has a name that is not its own. */
        if (pqbi_token_is(query.first[1], "("))
            rely_on(w, PQBI_RELIES_ON_TABLES);
        query.first = pqbi_span_find(query, "(");
        if (pqbi_span_take_group(&query, &inside))
            add_written_table(w, inside);
    }
    add_written_table(w, main);
    add_read_tables(w, all, false);
}

/* ---- Functions and columns ---- */

/* In "(SELECT ...) v (a, b)" and "unnest(...) v (a)" the names are those of columns. */
static bool is_alias(const pqbi_token *name)
{
    const pqbi_token *at = name - (pqbi_token_is(name[-1], "as") ? 2 : 1);

    if (!pqbi_token_is(*at, ")"))
        return false;
    for (int depth = 1; depth > 0;)
        depth -= pqbi_nesting(*--at);
    return pqbi_starts_query(at + 1) || pqbi_word_kind_of(at[-1]) == PQBI_WORD_READS;
}

static bool may_call_other_than_built_in(const walk *w, const pqbi_token *name)
{
    if (pqbi_token_is(name[-1], "."))
        return !pqbi_token_is(name[-2], "pg_catalog");
    return pqbi_word_kind_of(*name) == PQBI_WORD_UNKNOWN && !is_alias(name) &&
           !names_query(w, name);
}

static void add_word(walk *w, const pqbi_token *word)
{
    char name[PQBI_NAME_SIZE];

    if (w->word_count == MOST_WORDS || !pqbi_token_name(*word, name) || strchr(name, '"') != NULL) {
        rely_on(w, PQBI_RELIES_ON_TABLES);
        return;
    }
    for (size_t n = 0; n < w->word_count; n++)
        if (strcmp(w->words[n], name) == 0)
            return;
    memcpy(w->words[w->word_count++], name, sizeof name);
}

/* TABLE takes columns without naming them, and an inner WITH hides the names of tables. */
static bool hides_columns(const pqbi_token *at)
{
    if (pqbi_is_keyword(at, "with"))
        return at[-1].kind != PQBI_TOKEN_END &&
               (!pqbi_is_keyword(at + 1, "ordinality time ties") || pqbi_token_is(at[2], "as"));
    return pqbi_is_keyword(at, "table");
}

/* Where the words start that need a check. The server itself checks the types of a result. */
static const pqbi_token *first_to_check(pqbi_span all)
{
    pqbi_span list = all;
    pqbi_span rest;

    return pqbi_span_take(&list, "select") && pqbi_span_cut(&list, "from", &rest) &&
                   !pqbi_span_has_parameter(list) && !pqbi_has_subquery(list) &&
                   !pqbi_span_has(all, PQBI_SET_OPERATIONS)
               ? rest.first
               : all.first;
}

static void find_words(walk *w, pqbi_span all)
{
    const pqbi_token *const first = first_to_check(all);

    for (const pqbi_token *at = all.first; at != all.end; at++) {
        w->repeated |= w->seen & set_of(at);
        w->seen |= set_of(at);
        w->compares = w->compares || at->kind == PQBI_TOKEN_OPERATOR ||
                      pqbi_is_keyword(at, "select where delete");
        if (pqbi_token_is(*at, ".") && pqbi_token_is(at[-1], ")"))
            rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
        if (!pqbi_token_is_name(at) || at->is_table)
            continue;
        if (hides_columns(at) || (pqbi_is_keyword(at, "into") && !at[1].is_table))
            rely_on(w, PQBI_RELIES_ON_TABLES);
        if (pqbi_token_is(at[1], "(")) {
            if (may_call_other_than_built_in(w, at))
                rely_on(w, PQBI_RELIES_ON_FUNCTIONS);
        } else if (at >= first && at != all.first && !pqbi_token_is(at[1], ".") &&
                   !pqbi_token_is(at[-1], "::") &&
                   (pqbi_token_is(at[-1], ".") || pqbi_word_kind_of(*at) > PQBI_WORD_RESERVED)) {
            add_word(w, at);
        }
    }
}

/* ---- The check ---- */

/*
 * Each parameter keeps the type of its first parse, and arrays are compared only if they have the
 * same. A word that names no column of the table finds one of pqb_words, which has them all.
 */
static void write_table(const walk *w, const table *t, size_t *parameters, pqbi_buffer *out)
{
    pqbi_buffer_format(out, ", pqb_check%zu AS (SELECT FROM pqb_words, LATERAL (SELECT FROM %.*s t",
                       (size_t)(t - w->tables), t->length, t->name);
    for (size_t n = 0; n < t->filled; n++)
        pqbi_buffer_format(out, "%spqb_%zu%s", n == 0 ? " (" : ", ", n,
                           n + 1 == t->filled ? ")" : "");
    pqbi_buffer_text(out, " WHERE true");
    for (size_t n = 0; n < w->word_count + t->filled; n++) {
        if (n < w->word_count)
            pqbi_buffer_format(out, " AND ARRAY[\"%s\"]", w->words[n]);
        else
            pqbi_buffer_format(out, " AND ARRAY[pqb_%zu]", n - w->word_count);
        pqbi_buffer_format(out, " OPERATOR(pg_catalog.=) $%zu", ++*parameters);
    }
    pqbi_buffer_text(out, w->locks_rows ? " FOR SHARE) c)" : ") c)");
}

/*
 * It takes the locks of all writes first. To wait for a write's lock while holding a query's would
 * deadlock a migration that makes an index and then alters the table.
 */
static void write_check(const walk *w, pqbi_buffer *out)
{
    size_t parameters = 0;

    pqbi_buffer_text(out, "WITH pqb_words AS (SELECT true AS pqb_none");
    for (size_t n = 0; n < w->word_count; n++)
        pqbi_buffer_format(out, ", true AS \"%s\"", w->words[n]);
    pqbi_buffer_text(out, ")");
    for (size_t n = 0; n < w->table_count; n++)
        if (w->tables[n].is_written)
            pqbi_buffer_format(out, ", pqb_lock%zu AS (DELETE FROM %.*s)", n, w->tables[n].length,
                               w->tables[n].name);
    for (size_t n = 0; n < w->table_count; n++)
        write_table(w, &w->tables[n], &parameters, out);
    pqbi_buffer_text(out, " SELECT");
}

pqbi_reliance pqbi_read_reliance(const char *sql, pqbi_dialect dialect, pqbi_buffer *check,
                                 uint64_t *stored)
{
    walk w = {0};
    pqbi_span all = {0};

    if (pqbi_read_tokens(sql, dialect, &w.tokens, &all) == PQBI_WHY_NONE) {
        find_tables(&w, all);
        find_words(&w, all);
    } else {
        rely_on(&w, PQBI_RELIES_ON_FUNCTIONS);
    }
    *stored = w.stored & ~w.repeated;
    w.locks_rows = w.table_count == 1 && pqbi_span_has(all, "for");
    if (w.least == PQBI_RELIES_ON_NOTHING && w.table_count > 0) {
        w.least = w.compares ? PQBI_RELIES_ON_COLUMNS : PQBI_RELIES_ON_TARGETS;
        if (check != NULL)
            write_check(&w, check);
    }
    free(w.tokens);
    return w.least;
}
