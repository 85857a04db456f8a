#include "sql/from.h"

/* VALUES is not reserved, so a table may have that name. */
bool pqbi_starts_query(const pqbi_token *at)
{
    static const char *const words[] = {"select", "with", "table", NULL};

    return pqbi_is_any_keyword(at, words) ||
           (pqbi_is_keyword(at, "values") && pqbi_token_is(at[1], "("));
}

static bool is_prefix(const pqbi_token *at)
{
    return pqbi_is_keyword(at, "only") || pqbi_is_keyword(at, "lateral");
}

pqbi_table_finder pqbi_find_tables(pqbi_span span, pqbi_clause clause)
{
    return (pqbi_table_finder){
        .rest = span, .expects_table = clause == PQBI_IN_FROM, .clauses = {clause}};
}

/* Follows a token that is not a table's name. Returns whether one may come next. */
static bool pass(pqbi_table_finder *finder, const pqbi_token *at)
{
    /* These end a FROM, as a later clause of the query does. */
    static const char *const enders[] = {"do", "returning", "union", "intersect", "except", NULL};
    pqbi_clause *const clause = &finder->clauses[finder->depth];

    if (pqbi_token_is(*at, "(") || pqbi_token_is(*at, "[")) {
        finder->clauses[++finder->depth] =
            finder->expects_table ? PQBI_IN_FROM : PQBI_IN_EXPRESSION;
        return finder->expects_table;
    }
    if (pqbi_token_is(*at, ")") || pqbi_token_is(*at, "]")) {
        finder->depth -= finder->depth > 0;
        return false;
    }
    if (pqbi_is_keyword(at, "select") || (finder->expects_table && pqbi_starts_query(at)) ||
        (*clause == PQBI_IN_FROM &&
         (pqbi_is_any_keyword(at, enders) || pqbi_starts_query_clause(at))))
        *clause = PQBI_IN_QUERY;
    if (*clause != PQBI_IN_EXPRESSION && pqbi_is_clause_word(at, "from")) {
        *clause = PQBI_IN_FROM;
        return true;
    }
    return pqbi_is_keyword(at, "table") || (finder->expects_table && is_prefix(at)) ||
           (*clause == PQBI_IN_FROM && (pqbi_token_is(*at, ",") || pqbi_is_keyword(at, "join")));
}

bool pqbi_next_table(pqbi_table_finder *finder, pqbi_span *name)
{
    while (!pqbi_span_is_empty(finder->rest)) {
        const pqbi_token *const at = finder->rest.first;

        /* TABLE may be a column's label, and so come before FROM. */
        if (!finder->expects_table || !pqbi_token_is_name(at) || pqbi_starts_query(at) ||
            is_prefix(at) || pqbi_is_keyword(at, "from")) {
            finder->expects_table = pass(finder, finder->rest.first++);
            continue;
        }
        finder->expects_table = false;
        *name = pqbi_span_take_name(&finder->rest);
        if (!pqbi_token_is(*name->end, "("))
            return true;
        finder->met_function = true;
    }
    return false;
}

bool pqbi_next_subquery(pqbi_span *rest, pqbi_span *subquery)
{
    for (; !pqbi_span_is_empty(*rest); rest->first++) {
        const pqbi_token *inside = rest->first;

        /* A set operation may start with a query in parentheses. */
        while (pqbi_token_is(*inside, "("))
            inside++;
        if (inside != rest->first && pqbi_starts_query(inside))
            return pqbi_span_take_group(rest, subquery);
    }
    return false;
}
