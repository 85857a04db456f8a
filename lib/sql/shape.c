#include "sql/shape.h"

#include "sql/tokens.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tokens ---- */

static pqbi_shape_status check_name(const pqbi_shape *shape, const pqbi_token *token)
{
    char name[PQBI_NAME_SIZE];

    if (!pqbi_token_name(*token, shape->dialect, name) ||
        strncmp(name, PQBI_OWN_PREFIX, sizeof PQBI_OWN_PREFIX - 1) == 0)
        return PQBI_SHAPE_UNSURE_NAME;
    /* These tell which command wrote a row, and where it went. */
    if (shape->verb != PQBI_VERB_SELECT &&
        (strcmp(name, "cmin") == 0 || strcmp(name, "cmax") == 0 || strcmp(name, "ctid") == 0))
        return PQBI_SHAPE_SYSTEM_COLUMN;
    return PQBI_SHAPE_OK;
}

/* Finds what may stand nowhere in the statement after its first word. */
static pqbi_shape_status check_tokens(const pqbi_shape *shape)
{
    static const char *const queries[] = {"select", "table", "union", "intersect", "except", NULL};

    for (const pqbi_token *at = shape->all.first + 1; at != shape->all.end; at++) {
        const bool own_values = shape->verb == PQBI_VERB_INSERT && shape->values.first == at + 2;
        if (pqbi_is_any_keyword(at, queries) ||
            (pqbi_is_keyword(at, "values") && pqbi_token_is(at[1], "(") && !own_values &&
             at >= shape->target.end))
            return PQBI_SHAPE_SUBQUERY;
        if (pqbi_token_is(*at, ";") ||
            (at->kind == PQBI_TOKEN_PARAMETER && pqbi_parameter_index(at) == SIZE_MAX))
            return PQBI_SHAPE_UNKNOWN;

        const pqbi_shape_status status =
            pqbi_token_is_name(at) ? check_name(shape, at) : PQBI_SHAPE_OK;
        if (status != PQBI_SHAPE_OK)
            return status;
    }
    return PQBI_SHAPE_OK;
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

/* Takes $n or $n::type. */
static bool take_parameter(pqbi_span *rest, pqbi_equality *equality)
{
    if (pqbi_span_is_empty(*rest) || rest->first->kind != PQBI_TOKEN_PARAMETER)
        return false;
    equality->parameter = pqbi_parameter_index(rest->first++);
    equality->cast = pqbi_span_take(rest, "::");
    return !equality->cast || !pqbi_span_is_empty(pqbi_span_take_name(rest));
}

static bool take_column(pqbi_span *rest, pqbi_equality *equality)
{
    /* These are values, even in a table that has a column of that name. */
    static const char *const values[] = {"true",
                                         "false",
                                         "null",
                                         "user",
                                         "current_user",
                                         "session_user",
                                         "system_user",
                                         "current_role",
                                         "current_date",
                                         "current_time",
                                         "localtimestamp",
                                         "localtime",
                                         "current_schema",
                                         "current_catalog",
                                         "current_timestamp",
                                         NULL};

    equality->column = pqbi_span_take_name(rest);
    return !pqbi_span_is_empty(equality->column) &&
           !pqbi_is_any_keyword(equality->column.first, values);
}

static bool read_equality(pqbi_span conjunct, pqbi_equality *equality)
{
    const bool matched = take_parameter(&conjunct, equality)
                             ? pqbi_span_take(&conjunct, "=") && take_column(&conjunct, equality)
                             : take_column(&conjunct, equality) && pqbi_span_take(&conjunct, "=") &&
                                   take_parameter(&conjunct, equality);
    return matched && pqbi_span_is_empty(conjunct);
}

/* True for a conjunct that an index could serve as well without knowing the values. */
static bool narrows_lookup(pqbi_span conjunct)
{
    static const char *const comparisons[] = {"=", "<", ">", "<=", ">=", "in", "between", NULL};

    for (const pqbi_token *at = conjunct.first; at != conjunct.end; at = pqbi_token_step(at))
        if (pqbi_is_any_keyword(at, comparisons))
            return pqbi_span_has_parameter(conjunct);
    return false;
}

/* Sorts the conjuncts into equalities and filters. True if one of them narrows a lookup. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than PQBI_MAX_DEPTH */
static bool read_conjuncts(pqbi_shape *shape, pqbi_span chain)
{
    if (pqbi_span_find(chain, "or") != chain.end) {
        shape->filter_count++;
        shape->filter_has_parameters |= pqbi_span_has_parameter(chain);
        return false;
    }

    bool narrows = false;
    for (pqbi_span conjunct; pqbi_span_next_conjunct(&chain, &conjunct);) {
        pqbi_span after = conjunct;
        pqbi_span inside;
        if (pqbi_span_take_group(&after, &inside) && pqbi_span_is_empty(after)) {
            narrows |= read_conjuncts(shape, inside);
            continue;
        }
        narrows |= narrows_lookup(conjunct);
        if (shape->equality_count < PQBI_MAX_EQUALITIES &&
            read_equality(conjunct, &shape->equalities[shape->equality_count])) {
            shape->equality_count++;
        } else {
            shape->filter_count++;
            shape->filter_has_parameters |= pqbi_span_has_parameter(conjunct);
        }
    }
    return narrows;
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
    (void)pqbi_span_cut(&action, "where", &shape->condition);
    shape->assignments = action;
    return PQBI_SHAPE_OK;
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
            if ((pqbi_is_keyword(at, "default") && pqbi_span_length(item) > 1) ||
                (pqbi_token_is(*at, "*") && pqbi_token_is(at[-1], ".")))
                return false;
    }
    return true;
}

static pqbi_shape_status parse_insert(pqbi_shape *shape, pqbi_span rest)
{
    static const char *const followers[] = {"values", "default", "overriding", "select",
                                            "with",   "table",   NULL};

    if (!pqbi_span_take(&rest, "into") || !take_target(shape, &rest, followers))
        return PQBI_SHAPE_UNKNOWN;
    (void)pqbi_span_take_group(&rest, &shape->columns);
    shape->overriding.first = rest.first;
    if (pqbi_span_take(&rest, "overriding")) {
        (void)(pqbi_span_take(&rest, "system") || pqbi_span_take(&rest, "user"));
        (void)pqbi_span_take(&rest, "value");
    }
    shape->overriding.end = rest.first;

    const bool all_defaults = pqbi_span_take(&rest, "default");
    if (!pqbi_span_take(&rest, "values"))
        return PQBI_SHAPE_SUBQUERY;
    if (!(all_defaults || pqbi_span_take_group(&rest, &shape->values)) || !row_is_simple(shape))
        return PQBI_SHAPE_UNKNOWN;
    if (pqbi_span_take(&rest, ","))
        return PQBI_SHAPE_SEVERAL_ROWS;
    return pqbi_span_is_empty(rest) ? PQBI_SHAPE_OK : parse_conflict(shape, rest);
}

static pqbi_shape_status parse_select(pqbi_shape *shape, pqbi_span rest)
{
    static const char *const followers[] = {"where",  "group", "having", "window", "order", "limit",
                                            "offset", "fetch", "for",    "join",   NULL};
    pqbi_span from;

    if (pqbi_span_find(rest, "into") != rest.end)
        return PQBI_SHAPE_UNKNOWN;
    if (!pqbi_span_cut(&rest, "from", &from))
        return PQBI_SHAPE_NO_KEY;
    if (!take_target(shape, &from, followers))
        return PQBI_SHAPE_JOIN;
    if (!pqbi_span_take(&from, "where")) {
        const bool alone = pqbi_span_is_empty(from) || pqbi_is_any_keyword(from.first, followers);
        return alone && !pqbi_span_take(&from, "join") ? PQBI_SHAPE_NO_KEY : PQBI_SHAPE_JOIN;
    }
    shape->condition = (pqbi_span){from.first, from.first};
    while (shape->condition.end != from.end &&
           !pqbi_is_any_keyword(shape->condition.end, followers))
        shape->condition.end = pqbi_token_step(shape->condition.end);
    return read_conjuncts(shape, shape->condition) ? PQBI_SHAPE_OK : PQBI_SHAPE_NO_KEY;
}

/* UPDATE and DELETE. */
static pqbi_shape_status parse_change(pqbi_shape *shape, pqbi_span rest)
{
    static const char *const followers[] = {"set", "using", NULL};
    const bool update = shape->verb == PQBI_VERB_UPDATE;

    (void)pqbi_span_cut(&rest, "where", &shape->condition);
    if (!(update || pqbi_span_take(&rest, "from")) || !take_target(shape, &rest, followers))
        return PQBI_SHAPE_UNKNOWN;
    if (pqbi_span_find(rest, update ? "from" : "using") != rest.end)
        return PQBI_SHAPE_JOIN;
    if (update ? !pqbi_span_take(&rest, "set") : !pqbi_span_is_empty(rest))
        return PQBI_SHAPE_UNKNOWN;
    shape->assignments = rest;
    (void)read_conjuncts(shape, shape->condition);
    return shape->equality_count > 0 ? PQBI_SHAPE_OK : PQBI_SHAPE_NO_KEY;
}

static pqbi_shape_status parse_statement(pqbi_shape *shape)
{
    pqbi_span rest = shape->all;

    if (pqbi_span_take(&rest, "select")) {
        shape->verb = PQBI_VERB_SELECT;
        return parse_select(shape, rest);
    }
    if (pqbi_span_take(&rest, "insert"))
        shape->verb = PQBI_VERB_INSERT;
    else if (pqbi_span_take(&rest, "update"))
        shape->verb = PQBI_VERB_UPDATE;
    else if (pqbi_span_take(&rest, "delete"))
        shape->verb = PQBI_VERB_DELETE;
    else
        return pqbi_span_take(&rest, "with") ? PQBI_SHAPE_SUBQUERY : PQBI_SHAPE_UNKNOWN;

    if (pqbi_span_cut(&rest, "returning", &shape->returning) &&
        pqbi_span_has_parameter(shape->returning))
        return PQBI_SHAPE_MISPLACED_PARAMETER;
    if (!pqbi_span_is_empty(shape->returning) && pqbi_is_keyword(shape->returning.first, "with"))
        return PQBI_SHAPE_UNKNOWN;
    return shape->verb == PQBI_VERB_INSERT ? parse_insert(shape, rest) : parse_change(shape, rest);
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
