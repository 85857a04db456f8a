/* Lets a value join an array of another type than its own, where that cannot show: see
 * batch/mixed.h.
 */
#ifndef PQBI_MERGE_WIDENING_H
#define PQBI_MERGE_WIDENING_H

#include "speed/merge/workspace.h"

/* True if the statement does the same with a narrower integer, or a NULL of no type, there. */
bool pqbi_may_widen(const pqbi_facts *facts, size_t parameter);

/*
 * Turns the cell's given value, of its own type, into one of the element's. False if it is not a
 * plain value of its type, which the server must then judge.
 */
bool pqbi_widen(const pqbi_element *element, Oid own_type, pqbi_operand *cell);

#endif
