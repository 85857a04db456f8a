/* Cuts one statement into its clauses, whether or not it can merge. Pure. */
#ifndef PQBI_SQL_CLAUSES_H
#define PQBI_SQL_CLAUSES_H

#include "sql/shape.h"

/*
 * Both take a statement without its WITH, and a shape that has no parts yet. They add the target
 * to its tables, and no others. If they return false, the shape's parts mean nothing.
 */

/* False unless it is an INSERT, UPDATE or DELETE. */
bool pqbi_read_write(pqbi_shape *shape, pqbi_span statement);

/* False unless the query's first FROM holds one table and nothing else. */
bool pqbi_read_lookup(pqbi_shape *shape, pqbi_span query);

/* The items of an INSERT's first row, or its select list. Empty if the text does not show them. */
pqbi_span pqbi_first_row(const pqbi_shape *write);

/* Adds the equalities among a chain of ANDs. */
void pqbi_read_conjuncts(pqbi_shape *shape, pqbi_span chain);

/*
 * Adds each name that stands where a table may. It misses no table, but some of the names may be
 * those of WITH queries, or of nothing. False if there are too many.
 */
bool pqbi_add_tables(pqbi_shape *shape, pqbi_span rest, bool follows_from);

#endif
