/* Finds the tables that a statement reads, at any depth. */
#include "sql/clauses.h"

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
