/* Finds the tables that a statement reads, at any depth. Pure. */
#ifndef PQBI_SQL_FROM_H
#define PQBI_SQL_FROM_H

#include "sql/tokens.h"

/* What the clause at one depth of brackets may hold. */
typedef enum {
    PQBI_IN_EXPRESSION, /* where a FROM is that of extract or the like */
    PQBI_IN_QUERY,
    PQBI_IN_FROM
} pqbi_clause;

typedef struct pqbi_table_finder {
    pqbi_span rest;
    bool expects_table;
    bool met_function; /* where a table may stand */
    size_t depth;
    pqbi_clause clauses[PQBI_MAX_DEPTH + 1];
} pqbi_table_finder;

/* For a span that starts in this clause. */
pqbi_table_finder pqbi_find_tables(pqbi_span span, pqbi_clause clause);

/*
 * Takes the next name that stands where a table may; false when none is left. It misses no table,
 * but some of the names may be those of WITH queries, or of nothing.
 */
bool pqbi_next_table(pqbi_table_finder *finder, pqbi_span *name);

/* True for the first word of a query. */
bool pqbi_starts_query(const pqbi_token *at);

/* Drops all up to the end of the next subquery, and gives its inside. False if there is none. */
bool pqbi_next_subquery(pqbi_span *rest, pqbi_span *subquery);

static inline bool pqbi_has_subquery(pqbi_span span)
{
    pqbi_span subquery;
    return pqbi_next_subquery(&span, &subquery);
}

#endif
