/*
 * A write's leading WITH cannot see the run. So one that has parameters moves to the front of each
 * outermost query of the statement, where it is executed for each statement in turn. Pure.
 */
#ifndef PQBI_SQL_WITH_H
#define PQBI_SQL_WITH_H

#include "sql/shape.h"

/* Fills in with_places, for a shape that is otherwise whole. False if the WITH cannot move. */
bool pqbi_place_with(pqbi_shape *shape);

#endif
