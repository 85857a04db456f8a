#include "sql/shape.h"

#include <stdlib.h>

/* ---- Parts and tables ---- */

/* As in WITH gone AS (DELETE ...). FOR UPDATE and FOR NO KEY UPDATE only lock. */
static bool starts_write(const pqbi_token *at)
{
    if (pqbi_is_keyword(at, "update"))
        return !pqbi_is_keyword(at - 1, "for key do") && pqbi_token_is_name(at + 1);
    return (pqbi_is_keyword(at, "delete") && pqbi_is_keyword(at + 1, "from")) ||
           (pqbi_is_keyword(at, "insert merge") && pqbi_is_keyword(at + 1, "into"));
}

/* Finds what would hide a write, or the meaning of a name or a parameter. */
static pqbi_merge_reason check_tokens(pqbi_span all, const pqbi_token *verb, bool is_query)
{
    for (const pqbi_token *at = all.first; at != all.end; at++) {
        char name[PQBI_NAME_SIZE];

        if (at != verb && starts_write(at))
            return at < verb ? PQBI_WHY_WRITING_WITH : PQBI_WHY_GRAMMAR;
        if (pqbi_token_is(*at, ";") || (is_query && pqbi_is_keyword(at, "into")) ||
            (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) == SIZE_MAX))
            return PQBI_WHY_GRAMMAR;
        if (pqbi_token_is_name(at) &&
            (!pqbi_token_name(*at, name) ||
             strncmp(name, PQBI_OWN_PREFIX, sizeof PQBI_OWN_PREFIX - 1) == 0))
            return PQBI_WHY_UNSURE_NAME;
    }
    return PQBI_WHY_NONE;
}

static pqbi_merge_reason read_query(pqbi_shape *shape)
{
    const pqbi_shape unread = *shape;
    pqbi_span rest = shape->all;

    if (pqbi_span_take(&rest, "select") && !pqbi_span_has(rest, "select table") &&
        !pqbi_has_subquery(rest) && pqbi_read_lookup(shape, rest) &&
        !pqbi_span_is_empty(shape->condition)) {
        pqbi_read_conjuncts(shape, shape->condition);
        return PQBI_WHY_NONE;
    }
    *shape = unread;
    shape->verb = PQBI_VERB_SELECT;
    shape->query = shape->all;
    shape->has_queries = true;
    return pqbi_add_tables(shape, shape->all, false) ? PQBI_WHY_NONE : PQBI_WHY_MANY_TABLES;
}

static pqbi_merge_reason read_write(pqbi_shape *shape, pqbi_span with, pqbi_span statement)
{
    if (!pqbi_read_write(shape, statement))
        return PQBI_WHY_GRAMMAR;

    const bool is_joined = !pqbi_span_is_empty(shape->from);
    /* The condition of DO UPDATE finds no rows, and in a join a column may be another table's. */
    if (shape->conflict == PQBI_CONFLICT_FAILS && !is_joined)
        pqbi_read_conjuncts(shape, shape->condition);

    const pqbi_span before = {shape->target.end, is_joined ? shape->from.first - 1 : statement.end};
    shape->has_queries = !pqbi_span_is_empty(with) || !pqbi_span_is_empty(shape->query) ||
                         is_joined || pqbi_has_subquery(before);
    return pqbi_add_tables(shape, with, false) && pqbi_add_tables(shape, before, false) &&
                   (!is_joined ||
                    pqbi_add_tables(shape, (pqbi_span){shape->from.first, statement.end}, true))
               ? PQBI_WHY_NONE
               : PQBI_WHY_MANY_TABLES;
}

static pqbi_merge_reason read_statement(pqbi_shape *shape)
{
    pqbi_span rest = shape->all;

    if (!pqbi_span_take_with(&rest) || pqbi_span_is_empty(rest))
        return PQBI_WHY_GRAMMAR;

    const pqbi_span with = {shape->all.first, rest.first};
    /* After a WITH, SEARCH or CYCLE may come before the query. */
    const bool is_query = pqbi_starts_query(rest.first) || pqbi_token_is(*rest.first, "(") ||
                          (!pqbi_span_is_empty(with) && !starts_write(rest.first));
    const pqbi_merge_reason why = check_tokens(shape->all, rest.first, is_query);
    if (why != PQBI_WHY_NONE)
        return why;
    return is_query ? read_query(shape) : read_write(shape, with, rest);
}

/* ---- What can merge ---- */

/* True if each item stands for one whole column, and DEFAULT only as a whole item. */
static bool row_is_simple(const pqbi_shape *shape)
{
    pqbi_span item;

    for (pqbi_span list = shape->columns; pqbi_span_next_item(&list, &item);)
        if (pqbi_span_length(item) != 1)
            return false;
    for (pqbi_span list = shape->values; pqbi_span_next_item(&list, &item);)
        if ((pqbi_span_length(item) > 1 && pqbi_span_mentions(item, "default")) ||
            pqbi_may_be_several_columns(item))
            return false;
    return true;
}

static pqbi_merge_reason check_insert(const pqbi_shape *shape)
{
    if (!pqbi_span_is_empty(shape->query))
        return pqbi_is_keyword(shape->query.first, "values") ? PQBI_WHY_SEVERAL_ROWS
                                                             : PQBI_WHY_OTHER_ROWS;
    if (!row_is_simple(shape))
        return PQBI_WHY_GRAMMAR;
    if (pqbi_span_has_parameter(shape->arbiter))
        return PQBI_WHY_MISPLACED_PARAMETER;
    if (shape->conflict != PQBI_CONFLICT_UPDATES)
        return PQBI_WHY_NONE;
    /* In DO UPDATE a parameter is reached through a setting, which a subquery reads only once. */
    for (pqbi_span rest = {shape->assignments.first, shape->all.end}, subquery;
         pqbi_next_subquery(&rest, &subquery);)
        if (pqbi_span_has_parameter(subquery))
            return PQBI_WHY_MISPLACED_PARAMETER;
    return PQBI_WHY_NONE;
}

static pqbi_merge_reason check_clauses(const pqbi_shape *shape)
{
    pqbi_span returning = shape->returning;
    const bool writes = pqbi_shape_does(shape, PQBI_MODIFIES);
    bool has_key = false;

    if ((writes && pqbi_is_keyword(shape->all.first, "with")) || !pqbi_span_is_empty(shape->from))
        return PQBI_WHY_OTHER_ROWS;
    if (pqbi_span_has_parameter(returning))
        return PQBI_WHY_MISPLACED_PARAMETER;
    /*
     * A sample is drawn once for a statement. PostgreSQL 18 takes a column of the run for a
     * constant even in grouping sets, and does not sort by it.
     */
    if (pqbi_span_take(&returning, "with") || pqbi_span_mentions(shape->all, "tablesample") ||
        (pqbi_span_mentions(shape->all, "group") &&
         pqbi_span_mentions(shape->all, "cube rollup grouping")))
        return PQBI_WHY_GRAMMAR;
    if (writes && pqbi_names_any(shape->all, PQBI_CHANGED_BY_MERGING))
        return PQBI_WHY_SYSTEM_COLUMN;
    switch (shape->verb) {
    case PQBI_VERB_SELECT:
        /* With no table and no function, there is nothing to look up. */
        has_key = pqbi_span_has_parameter(shape->all) &&
                  (shape->table_count > 0 || pqbi_span_mentions(shape->all, "("));
        break;
    case PQBI_VERB_INSERT:
        return check_insert(shape);
    case PQBI_VERB_UPDATE:
    case PQBI_VERB_DELETE:
        has_key = shape->equality_count > 0;
        break;
    }
    return has_key ? PQBI_WHY_NONE : PQBI_WHY_NO_KEY;
}

/* A hint is about the statement as it stands, and may have to come first. */
static bool has_hint(const pqbi_shape *shape)
{
    for (const pqbi_token *at = shape->all.first;; at++) {
        if (pqbi_has_hint(at[-1].text + at[-1].length, at->text))
            return true;
        if (at->kind == PQBI_TOKEN_END)
            return false;
    }
}

pqbi_merge_reason pqbi_shape_parse(pqbi_shape *shape, const char *sql, pqbi_dialect dialect)
{
    *shape = (pqbi_shape){.sql = sql, .dialect = dialect, .verb = PQBI_VERB_INSERT};

    pqbi_merge_reason why = pqbi_read_tokens(sql, dialect, &shape->tokens, &shape->all);
    if (why == PQBI_WHY_NONE)
        why = read_statement(shape);
    for (size_t n = 0; n < shape->table_count; n++)
        pqbi_mark_table(shape->tokens, shape->tables[n]);
    shape->is_read = why == PQBI_WHY_NONE;
    if (shape->is_read)
        why = check_clauses(shape);
    return why == PQBI_WHY_NONE && has_hint(shape) ? PQBI_WHY_HINT : why;
}

void pqbi_shape_free(pqbi_shape *shape)
{
    free(shape->tokens);
    *shape = (pqbi_shape){0};
}
