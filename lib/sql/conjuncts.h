/* Reads a WHERE clause as a chain of ANDs. Pure. */
#ifndef PQBI_SQL_CONJUNCTS_H
#define PQBI_SQL_CONJUNCTS_H

#include "sql/shape.h"

/* Sorts the conjuncts of the shape's condition into its equalities and its filters. */
void pqbi_read_conjuncts(pqbi_shape *shape);

#endif
