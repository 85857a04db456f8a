#include "sql/shape.h"

/* ---- Clauses ---- */

/* Takes [ONLY] table [*] [[AS] alias]. */
static bool take_target(pqbi_shape *shape, pqbi_span *rest, bool may_have_bare_alias)
{
    shape->target.first = rest->first;
    (void)pqbi_span_take(rest, "only");
    const pqbi_span name = pqbi_span_take_name(rest);
    if (pqbi_span_is_empty(name))
        return false;
    (void)pqbi_span_take(rest, "*");

    const bool has_alias = pqbi_span_take(rest, "as") ||
                           (may_have_bare_alias && !pqbi_is_keyword(rest->first, "set using"));
    shape->alias = has_alias && !pqbi_span_is_empty(*rest) && pqbi_token_is_name(rest->first)
                       ? rest->first++
                       : name.end - 1;
    shape->target.end = rest->first;
    shape->tables[shape->table_count++] = name;
    return true;
}

/* rest follows ON CONFLICT. */
static bool read_conflict(pqbi_shape *shape, pqbi_span rest)
{
    pqbi_span action;

    if (!pqbi_span_cut(&rest, "do", &action))
        return false;
    shape->arbiter = rest;
    if (!pqbi_span_take_group(&rest, &shape->arbiter_columns) && pqbi_span_take(&rest, "on") &&
        pqbi_span_take(&rest, "constraint"))
        shape->arbiter_constraint = pqbi_span_take_name(&rest);

    shape->conflict = pqbi_span_is(action, "nothing") ? PQBI_CONFLICT_SKIPS : PQBI_CONFLICT_UPDATES;
    if (shape->conflict == PQBI_CONFLICT_SKIPS)
        return true;
    if (!pqbi_span_take(&action, "update") || !pqbi_span_take(&action, "set"))
        return false;
    (void)pqbi_span_cut(&action, "where", &shape->condition);
    shape->assignments = action;
    return true;
}

static bool read_new_rows(pqbi_shape *shape, pqbi_span source)
{
    pqbi_span rest = source;

    if (pqbi_span_take(&rest, "default"))
        return pqbi_span_is(rest, "values");
    if (pqbi_span_take(&rest, "values") && pqbi_span_take_group(&rest, &shape->first_row) &&
        pqbi_span_is_empty(rest))
        shape->values = shape->first_row;
    else
        shape->query = source;
    if (!pqbi_span_has(source, PQBI_SET_OPERATIONS) && pqbi_span_take(&rest, "select"))
        shape->first_row = pqbi_span_take_clause(&rest);
    return !pqbi_span_is_empty(source);
}

static bool read_insert(pqbi_shape *shape, pqbi_span rest)
{
    if (!take_target(shape, &rest, false))
        return false;
    if (pqbi_token_is(*rest.first, "(") &&
        !pqbi_has_subquery((pqbi_span){rest.first, pqbi_token_step(rest.first)}))
        (void)pqbi_span_take_group(&rest, &shape->columns);
    shape->overriding.first = rest.first;
    if (pqbi_span_take(&rest, "overriding")) {
        (void)pqbi_span_take(&rest, "system user");
        (void)pqbi_span_take(&rest, "value");
    }
    shape->overriding.end = rest.first;

    /* A join's ON may come before, so the last one counts. */
    const pqbi_token *on = rest.end;
    for (const pqbi_token *at = rest.first; at != rest.end; at = pqbi_token_step(at))
        if (pqbi_is_keyword(at, "on") && at + 1 != rest.end && pqbi_is_keyword(at + 1, "conflict"))
            on = at;
    return read_new_rows(shape, (pqbi_span){rest.first, on}) &&
           (on == rest.end || read_conflict(shape, (pqbi_span){on + 2, rest.end}));
}

/* An UPDATE or a DELETE, whose other tables follow this word. Leaves what follows the target. */
static bool take_search(pqbi_shape *shape, pqbi_span *rest, const char *others)
{
    (void)pqbi_span_cut(rest, "where", &shape->condition);
    (void)pqbi_span_cut(rest, others, &shape->from);
    return take_target(shape, rest, true);
}

bool pqbi_read_write(pqbi_shape *shape, pqbi_span statement)
{
    if (pqbi_span_cut(&statement, "returning", &shape->returning) &&
        pqbi_span_is_empty(shape->returning))
        return false;
    if (pqbi_span_take(&statement, "insert")) {
        shape->verb = PQBI_VERB_INSERT;
        return pqbi_span_take(&statement, "into") && read_insert(shape, statement);
    }
    if (pqbi_span_take(&statement, "update")) {
        shape->verb = PQBI_VERB_UPDATE;
        shape->assignments = statement;
        return take_search(shape, &shape->assignments, "from") &&
               pqbi_span_take(&shape->assignments, "set");
    }
    shape->verb = PQBI_VERB_DELETE;
    return pqbi_span_take(&statement, "delete") && pqbi_span_take(&statement, "from") &&
           take_search(shape, &statement, "using") && pqbi_span_is_empty(statement);
}

/* False unless the query's first FROM holds one table and nothing else. */
static bool read_lookup(pqbi_shape *shape, pqbi_span query)
{
    pqbi_span rest;

    shape->verb = PQBI_VERB_SELECT;
    if (!pqbi_span_cut(&query, "from", &rest))
        return false;

    pqbi_span from = pqbi_span_take_clause(&rest);
    if (!take_target(shape, &from, true) || !pqbi_span_is_empty(from))
        return false;
    if (pqbi_span_take(&rest, "where"))
        shape->condition = pqbi_span_take_clause(&rest);
    return true;
}

/* ---- The condition ---- */

/* With one item, IN means =. */
static bool read_equality(pqbi_span left, pqbi_equality *equality)
{
    const bool is_reversed = left.first->kind == PQBI_TOKEN_PARAMETER;
    pqbi_span right;

    if (!pqbi_span_cut(&left, is_reversed ? "=" : "= in", &right))
        return false;

    pqbi_span column = is_reversed ? right : left;
    pqbi_span value = is_reversed ? left : right;
    if (pqbi_token_is(*left.end, "in") &&
        !(pqbi_span_take_group(&right, &value) && pqbi_span_is_empty(right)))
        return false;
    equality->column = pqbi_span_take_name(&column);
    equality->parameter = pqbi_span_take_parameter(&value, &equality->cast);
    return pqbi_span_is_empty(column) && pqbi_span_is_empty(value) &&
           equality->parameter != SIZE_MAX && !pqbi_span_is_empty(equality->column) &&
           pqbi_word_kind_of(*equality->column.first) != PQBI_WORD_VALUE;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than PQBI_MAX_DEPTH */
static void read_conjuncts(pqbi_shape *shape, pqbi_span chain)
{
    /* A subquery may be a condition by itself, and its own ANDs follow one of these words. */
    static const char breaks[] = "or select order limit offset";

    if (pqbi_span_has(chain, breaks))
        return;
    for (pqbi_span conjunct; pqbi_span_next_conjunct(&chain, &conjunct);) {
        pqbi_span rest = conjunct;
        pqbi_span inside;
        if (pqbi_span_take_group(&rest, &inside) && pqbi_span_is_empty(rest))
            read_conjuncts(shape, inside);
        else if (shape->equality_count < PQBI_MAX_EQUALITIES &&
                 read_equality(conjunct, &shape->equalities[shape->equality_count]))
            shape->equality_count++;
    }
}

/* ---- The tables that it reads, at any depth ---- */

/* What the clause at one depth of brackets may hold. */
typedef enum {
    IN_EXPRESSION, /* where a FROM is that of extract or the like */
    IN_QUERY,
    IN_FROM
} clause;

/* Follows a word or sign that is not a table's name. Returns whether one may come next. */
static bool pass(clause *current, const pqbi_token *at, bool expects_table)
{
    static const char ends_from[] = "do returning " PQBI_SET_OPERATIONS " " PQBI_QUERY_CLAUSES;

    if (pqbi_is_keyword(at, "select") || (expects_table && pqbi_starts_query(at)) ||
        (*current == IN_FROM && pqbi_is_keyword(at, ends_from)))
        *current = IN_QUERY;
    if (*current != IN_EXPRESSION && pqbi_is_keyword(at, "from")) {
        *current = IN_FROM;
        return true;
    }
    return pqbi_is_keyword(at, "table") || (expects_table && pqbi_is_keyword(at, "only lateral")) ||
           (*current == IN_FROM && pqbi_is_keyword(at, ", join"));
}

bool pqbi_add_tables(pqbi_shape *shape, pqbi_span rest, bool follows_from)
{
    clause clauses[PQBI_MAX_DEPTH + 1] = {follows_from ? IN_FROM : IN_QUERY};
    size_t depth = 0;

    for (bool expects_table = follows_from; !pqbi_span_is_empty(rest);) {
        const pqbi_token *const at = rest.first;

        if (pqbi_span_take(&rest, "( [")) {
            clauses[++depth] = expects_table ? IN_FROM : IN_EXPRESSION;
        } else if (pqbi_span_take(&rest, ") ]")) {
            depth -= depth > 0;
            expects_table = false;
        } else if (!expects_table || !pqbi_token_is_name(at) || pqbi_starts_query(at) ||
                   /* TABLE may be a column's label, and so come before FROM. */
                   pqbi_is_keyword(at, "only lateral from")) {
            expects_table = pass(&clauses[depth], rest.first++, expects_table);
        } else {
            const pqbi_span name = pqbi_span_take_name(&rest);
            expects_table = false;
            if (pqbi_token_is(*name.end, "("))
                shape->has_function_in_from = true;
            else if (shape->table_count < PQBI_MAX_TABLES)
                shape->tables[shape->table_count++] = name;
            else
                return false;
        }
    }
    return true;
}

/* ---- The whole ---- */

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
        !pqbi_has_subquery(rest) && read_lookup(shape, rest) &&
        !pqbi_span_is_empty(shape->condition)) {
        read_conjuncts(shape, shape->condition);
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
        read_conjuncts(shape, shape->condition);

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
