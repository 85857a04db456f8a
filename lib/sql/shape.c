#include "sql/shape.h"

#include "sql/conjuncts.h"
#include "sql/from.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tokens ---- */

bool pqbi_is_changed_by_merging(const char *column)
{
    return strcmp(column, "cmin") == 0 || strcmp(column, "cmax") == 0 ||
           strcmp(column, "ctid") == 0;
}

static pqbi_shape_status check_name(const pqbi_shape *shape, const pqbi_token *token)
{
    char name[PQBI_NAME_SIZE];

    if (!pqbi_token_name(*token, shape->dialect, name) ||
        strncmp(name, PQBI_OWN_PREFIX, sizeof PQBI_OWN_PREFIX - 1) == 0)
        return PQBI_SHAPE_UNSURE_NAME;
    if (shape->verb != PQBI_VERB_SELECT && pqbi_is_changed_by_merging(name))
        return PQBI_SHAPE_SYSTEM_COLUMN;
    return PQBI_SHAPE_OK;
}

/* As in WITH gone AS (DELETE ...). FOR UPDATE and FOR NO KEY UPDATE only lock. */
static bool starts_write(const pqbi_token *at)
{
    static const char *const before_update[] = {"for", "key", "do", NULL};

    if (pqbi_is_keyword(at, "update"))
        return !pqbi_is_any_keyword(at - 1, before_update) && pqbi_token_is_name(at + 1);
    return (pqbi_is_keyword(at, "delete") && pqbi_is_keyword(at + 1, "from")) ||
           ((pqbi_is_keyword(at, "insert") || pqbi_is_keyword(at, "merge")) &&
            pqbi_is_keyword(at + 1, "into"));
}

static bool has_write(pqbi_span span)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (starts_write(at))
            return true;
    return false;
}

/* PostgreSQL 18 takes a column of the run for a constant even there, and does not sort by it. */
static bool has_grouping_sets(pqbi_span span)
{
    bool groups = false;

    for (const pqbi_token *at = span.first; at != span.end; at++) {
        groups |= pqbi_is_keyword(at, "group");
        if (groups && pqbi_token_is(at[1], "(") &&
            (pqbi_is_keyword(at, "cube") || pqbi_is_keyword(at, "rollup") ||
             pqbi_is_keyword(at, "sets")))
            return true;
    }
    return false;
}

/* Finds what may stand nowhere in the statement after its first word. */
static pqbi_shape_status check_tokens(const pqbi_shape *shape)
{
    for (const pqbi_token *at = shape->all.first + 1; at != shape->all.end; at++) {
        if (at != shape->with.end && starts_write(at))
            return PQBI_SHAPE_UNKNOWN;
        /* A sample is drawn once for a statement. */
        if (pqbi_is_keyword(at, "tablesample") ||
            (shape->verb == PQBI_VERB_SELECT && pqbi_is_keyword(at, "into")))
            return PQBI_SHAPE_UNKNOWN;
        if (pqbi_token_is(*at, ";") ||
            (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) == SIZE_MAX))
            return PQBI_SHAPE_UNKNOWN;

        const pqbi_shape_status status =
            pqbi_token_is_name(at) ? check_name(shape, at) : PQBI_SHAPE_OK;
        if (status != PQBI_SHAPE_OK)
            return status;
    }
    return has_grouping_sets(shape->all) ? PQBI_SHAPE_UNKNOWN : PQBI_SHAPE_OK;
}

/* ---- Clauses ---- */

/* Takes [ONLY] table [[AS] alias]. A bare alias is any name but those that may follow. */
static bool take_target(pqbi_shape *shape, pqbi_span *rest, const char *const *followers)
{
    shape->target.first = rest->first;
    (void)pqbi_span_take(rest, "only");
    const pqbi_span name = pqbi_span_take_name(rest);
    if (pqbi_span_is_empty(name))
        return false;
    shape->tables[shape->table_count++] = name;
    shape->alias = name.end - 1;
    (void)pqbi_span_take(rest, "as");
    if (!pqbi_span_is_empty(*rest) && pqbi_token_is_name(rest->first) &&
        !pqbi_is_any_keyword(rest->first, followers))
        shape->alias = rest->first++;
    shape->target.end = rest->first;
    return true;
}

static pqbi_shape_status add_tables(pqbi_shape *shape, pqbi_span span, pqbi_clause clause)
{
    pqbi_table_finder finder = pqbi_find_tables(span, clause);

    for (pqbi_span name; pqbi_next_table(&finder, &name);) {
        if (shape->table_count == PQBI_MAX_TABLES)
            return PQBI_SHAPE_MANY_TABLES;
        shape->tables[shape->table_count++] = name;
    }
    shape->has_function_in_from |= finder.met_function;
    return PQBI_SHAPE_OK;
}

static bool has_subquery(pqbi_span span)
{
    pqbi_span subquery;
    return pqbi_next_subquery(&span, &subquery);
}

/* ---- Statements ---- */

static pqbi_shape_status parse_conflict(pqbi_shape *shape, pqbi_span rest)
{
    pqbi_span action;

    if (!pqbi_span_take(&rest, "on") || !pqbi_span_take(&rest, "conflict") ||
        !pqbi_span_cut(&rest, "do", &action))
        return PQBI_SHAPE_UNKNOWN;
    shape->arbiter = rest;
    if (pqbi_span_has_parameter(rest))
        return PQBI_SHAPE_MISPLACED_PARAMETER;
    if (!pqbi_span_take_group(&rest, &shape->arbiter_columns) && pqbi_span_take(&rest, "on") &&
        pqbi_span_take(&rest, "constraint"))
        shape->arbiter_constraint = pqbi_span_take_name(&rest);

    if (pqbi_span_is(action, "nothing")) {
        shape->conflict = PQBI_CONFLICT_SKIPS;
        return PQBI_SHAPE_OK;
    }
    if (!pqbi_span_take(&action, "update") || !pqbi_span_take(&action, "set"))
        return PQBI_SHAPE_UNKNOWN;
    shape->conflict = PQBI_CONFLICT_UPDATES;
    /* Here a parameter is reached through a setting, which a subquery would read only once. */
    for (pqbi_span rest_of_action = action, subquery;
         pqbi_next_subquery(&rest_of_action, &subquery);)
        if (pqbi_span_has_parameter(subquery))
            return PQBI_SHAPE_MISPLACED_PARAMETER;
    (void)pqbi_span_cut(&action, "where", &shape->condition);
    shape->assignments = action;
    return PQBI_SHAPE_OK;
}

/* True for * and t.*, also in parentheses or with a label. */
static bool may_be_several_columns(pqbi_span item)
{
    for (const pqbi_token *at = item.first; at != item.end; at++)
        if (pqbi_token_is(*at, "*") && (at == item.first || pqbi_token_is(at[-1], ".")))
            return true;
    return false;
}

/* True if each item stands for one whole column, and DEFAULT only as a whole item. */
static bool row_is_simple(const pqbi_shape *shape)
{
    pqbi_span item;

    for (pqbi_span list = shape->columns; pqbi_span_next_item(&list, &item);)
        if (pqbi_span_length(item) != 1)
            return false;
    for (pqbi_span list = shape->values; pqbi_span_next_item(&list, &item);) {
        for (const pqbi_token *at = item.first; at != item.end; at++)
            if (pqbi_is_keyword(at, "default") && pqbi_span_length(item) > 1)
                return false;
        if (may_be_several_columns(item))
            return false;
    }
    return true;
}

/* Cuts off ON CONFLICT and all after it. A join's ON may come before. */
static pqbi_span cut_conflict(pqbi_span *span)
{
    pqbi_span conflict = {span->end, span->end};

    for (const pqbi_token *at = span->first; at != span->end; at = pqbi_token_step(at))
        if (pqbi_is_keyword(at, "on") && pqbi_is_keyword(at + 1, "conflict"))
            conflict.first = at;
    span->end = conflict.first;
    return conflict;
}

static pqbi_shape_status parse_inserted_query(pqbi_shape *shape, pqbi_span query)
{
    static const char *const set_operations[] = {"union", "intersect", "except", NULL};
    pqbi_span list;
    pqbi_span inside;

    shape->query = query;
    while (pqbi_token_step(query.first) == query.end && pqbi_span_take_group(&query, &inside) &&
           !pqbi_span_is_empty(inside))
        query = inside;
    /* A set operation has settled the types of its literals. */
    for (const pqbi_token *at = query.first; at != query.end; at = pqbi_token_step(at))
        if (pqbi_is_any_keyword(at, set_operations))
            return PQBI_SHAPE_OK;
    if (!pqbi_span_cut(&query, "select", &list))
        return PQBI_SHAPE_UNKNOWN;
    if (!pqbi_span_take(&list, "all") && pqbi_span_take(&list, "distinct") &&
        pqbi_span_take(&list, "on"))
        (void)pqbi_span_take_group(&list, &inside);

    pqbi_span items = {list.first, list.first};
    while (items.end != list.end && !pqbi_starts_query_clause(items.end))
        items.end = pqbi_token_step(items.end);

    bool has_star = false;
    list = items;
    for (pqbi_span item; pqbi_span_next_item(&list, &item);) {
        has_star |= may_be_several_columns(item);
        if (pqbi_bare_literal(item) != NULL)
            shape->literal_items = items;
    }
    return has_star && !pqbi_span_is_empty(shape->literal_items) ? PQBI_SHAPE_UNKNOWN
                                                                 : PQBI_SHAPE_OK;
}

static pqbi_shape_status parse_inserted_row(pqbi_shape *shape, pqbi_span rest)
{
    const bool all_defaults = pqbi_span_take(&rest, "default");

    if (!pqbi_span_take(&rest, "values"))
        return pqbi_span_is_empty(rest) ? PQBI_SHAPE_UNKNOWN : parse_inserted_query(shape, rest);
    if (!all_defaults && !pqbi_span_take_group(&rest, &shape->values))
        return PQBI_SHAPE_UNKNOWN;
    if (pqbi_span_take(&rest, ","))
        return PQBI_SHAPE_SEVERAL_ROWS;
    return pqbi_span_is_empty(rest) ? PQBI_SHAPE_OK : PQBI_SHAPE_UNKNOWN;
}

static pqbi_shape_status parse_insert(pqbi_shape *shape, pqbi_span rest)
{
    static const char *const followers[] = {"values", "default", "overriding", "select",
                                            "with",   "table",   NULL};

    if (!pqbi_span_take(&rest, "into") || !take_target(shape, &rest, followers))
        return PQBI_SHAPE_UNKNOWN;
    if (pqbi_token_is(*rest.first, "(") &&
        !has_subquery((pqbi_span){rest.first, pqbi_token_step(rest.first)}))
        (void)pqbi_span_take_group(&rest, &shape->columns);
    shape->overriding.first = rest.first;
    if (pqbi_span_take(&rest, "overriding")) {
        (void)(pqbi_span_take(&rest, "system") || pqbi_span_take(&rest, "user"));
        (void)pqbi_span_take(&rest, "value");
    }
    shape->overriding.end = rest.first;

    const pqbi_span conflict = cut_conflict(&rest);
    const pqbi_shape_status status = parse_inserted_row(shape, rest);
    if (status != PQBI_SHAPE_OK)
        return status;
    if (!row_is_simple(shape))
        return PQBI_SHAPE_UNKNOWN;
    return pqbi_span_is_empty(conflict) ? PQBI_SHAPE_OK : parse_conflict(shape, conflict);
}

/* True for SELECT ... FROM table WHERE ..., whose parts are then in the shape. */
static bool parse_plain_lookup(pqbi_shape *shape)
{
    static const char *const followers[] = {"where",  "group", "having", "window", "order", "limit",
                                            "offset", "fetch", "for",    "join",   NULL};
    pqbi_span rest = shape->all;
    pqbi_span from;

    if (!pqbi_span_take(&rest, "select") || pqbi_span_find(rest, "select") != rest.end ||
        pqbi_span_find(rest, "table") != rest.end || has_subquery(rest) ||
        !pqbi_span_cut(&rest, "from", &from) || !take_target(shape, &from, followers) ||
        !pqbi_span_take(&from, "where"))
        return false;
    shape->condition = (pqbi_span){from.first, from.first};
    while (shape->condition.end != from.end && !pqbi_starts_query_clause(shape->condition.end))
        shape->condition.end = pqbi_token_step(shape->condition.end);
    pqbi_read_conjuncts(shape);
    return true;
}

static bool has_parenthesis(pqbi_span span)
{
    for (const pqbi_token *at = span.first; at != span.end; at++)
        if (pqbi_token_is(*at, "("))
            return true;
    return false;
}

static pqbi_shape_status parse_lookup(pqbi_shape *shape)
{
    shape->verb = PQBI_VERB_SELECT;
    if (!pqbi_span_has_parameter(shape->all))
        return PQBI_SHAPE_NO_KEY;
    if (parse_plain_lookup(shape))
        return PQBI_SHAPE_OK;

    shape->table_count = 0;
    shape->target = (pqbi_span){0};
    shape->query = shape->all;
    shape->has_queries = true;
    const pqbi_shape_status status = add_tables(shape, shape->all, PQBI_IN_QUERY);
    /* With no table and no function, there is nothing to look up. */
    return shape->table_count == 0 && !has_parenthesis(shape->all) ? PQBI_SHAPE_NO_KEY : status;
}

/* UPDATE and DELETE. */
static pqbi_shape_status parse_change(pqbi_shape *shape, pqbi_span rest)
{
    static const char *const followers[] = {"set", "using", NULL};
    const bool update = shape->verb == PQBI_VERB_UPDATE;

    (void)pqbi_span_cut(&rest, "where", &shape->condition);
    if (!(update || pqbi_span_take(&rest, "from")) || !take_target(shape, &rest, followers))
        return PQBI_SHAPE_UNKNOWN;
    (void)pqbi_span_cut(&rest, update ? "from" : "using", &shape->from);
    if (update ? !pqbi_span_take(&rest, "set") : !pqbi_span_is_empty(rest))
        return PQBI_SHAPE_UNKNOWN;
    if (pqbi_span_has_parameter(shape->from))
        return PQBI_SHAPE_MISPLACED_PARAMETER;
    /* Such a star would take in the columns of the run too. */
    pqbi_span list = shape->returning;
    for (pqbi_span item; !pqbi_span_is_empty(shape->from) && pqbi_span_next_item(&list, &item);)
        if (pqbi_span_is(item, "*"))
            return PQBI_SHAPE_JOINED_STAR;
    shape->assignments = rest;
    pqbi_read_conjuncts(shape);
    return shape->equality_count > 0 ? PQBI_SHAPE_OK : PQBI_SHAPE_NO_KEY;
}

/* Adds the tables that a write reads. */
static pqbi_shape_status parse_reads(pqbi_shape *shape)
{
    const pqbi_span rest = {shape->target.end, shape->all.end};
    const bool has_using = shape->verb == PQBI_VERB_DELETE && !pqbi_span_is_empty(shape->from);

    shape->has_queries = !pqbi_span_is_empty(shape->with) || !pqbi_span_is_empty(shape->query) ||
                         !pqbi_span_is_empty(shape->from) || has_subquery(rest);
    pqbi_shape_status status = add_tables(shape, shape->with, PQBI_IN_QUERY);
    if (status == PQBI_SHAPE_OK)
        status = has_using
                     ? add_tables(shape, (pqbi_span){shape->from.first, rest.end}, PQBI_IN_FROM)
                     : add_tables(shape, rest, PQBI_IN_QUERY);
    return status;
}

static pqbi_shape_status parse_statement(pqbi_shape *shape)
{
    static const char *const queries[] = {"select", "values", "table", "(", NULL};
    pqbi_span rest = shape->all;

    if (!pqbi_span_take_with(&rest) || pqbi_span_is_empty(rest))
        return PQBI_SHAPE_UNKNOWN;

    const pqbi_span with = {shape->all.first, rest.first};
    if (has_write(with))
        return PQBI_SHAPE_WRITING_WITH;
    /* After a WITH, SEARCH or CYCLE may come before the query. */
    if (pqbi_is_any_keyword(rest.first, queries) ||
        (!pqbi_span_is_empty(with) && !starts_write(rest.first)))
        return parse_lookup(shape);
    shape->with = with;
    if (pqbi_span_take(&rest, "insert"))
        shape->verb = PQBI_VERB_INSERT;
    else if (pqbi_span_take(&rest, "update"))
        shape->verb = PQBI_VERB_UPDATE;
    else if (pqbi_span_take(&rest, "delete"))
        shape->verb = PQBI_VERB_DELETE;
    else
        return PQBI_SHAPE_UNKNOWN;

    (void)pqbi_span_cut(&rest, "returning", &shape->returning);
    if (pqbi_span_has_parameter(with) || pqbi_span_has_parameter(shape->returning))
        return PQBI_SHAPE_MISPLACED_PARAMETER;
    if (!pqbi_span_is_empty(shape->returning) && pqbi_is_keyword(shape->returning.first, "with"))
        return PQBI_SHAPE_UNKNOWN;

    const pqbi_shape_status status =
        shape->verb == PQBI_VERB_INSERT ? parse_insert(shape, rest) : parse_change(shape, rest);
    return status == PQBI_SHAPE_OK ? parse_reads(shape) : status;
}

pqbi_shape_status pqbi_shape_parse(pqbi_shape *shape, const char *sql, pqbi_dialect dialect)
{
    *shape = (pqbi_shape){.sql = sql, .dialect = dialect};

    const pqbi_tokens_status read = pqbi_read_tokens(sql, dialect, &shape->tokens, &shape->all);
    if (read != PQBI_TOKENS_OK)
        return read == PQBI_TOKENS_NO_MEMORY ? PQBI_SHAPE_NO_MEMORY : PQBI_SHAPE_UNKNOWN;

    const pqbi_shape_status status = parse_statement(shape);
    return status == PQBI_SHAPE_OK ? check_tokens(shape) : status;
}

void pqbi_shape_free(pqbi_shape *shape)
{
    free(shape->tokens);
    *shape = (pqbi_shape){0};
}

bool pqbi_shape_names(const pqbi_shape *shape, const pqbi_token *token, const char *name)
{
    return pqbi_token_names(token, shape->dialect, name);
}

bool pqbi_shape_assigns(const pqbi_shape *shape, const char *column)
{
    return pqbi_span_assigns(shape->assignments, shape->dialect, column);
}
