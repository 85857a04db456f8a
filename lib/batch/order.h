/*
 * The order in which a batch's statements are sent and answered. A statement's index is its number
 * for the caller; its position is its place in this order. The planner and the pipeline count in
 * positions, and only what the caller is told has an index.
 */
#ifndef PQBI_BATCH_ORDER_H
#define PQBI_BATCH_ORDER_H

#include "batch/statement.h"

typedef size_t pqbi_position;
#define PQBI_NO_POSITION SIZE_MAX

/* Arrays, which whoever sets them keeps. All zeroes is the order of adding. */
typedef struct pqbi_order {
    const size_t *indexes; /* by position */
    /*
     * In an independent batch: the statement shares the fate of the one before it. Statements
     * change places only within one unit, so outside it this is by index and position alike.
     */
    const bool *joins_previous;
} pqbi_order;

static inline size_t pqbi_index_at(const pqbi_order *order, pqbi_position position)
{
    return order->indexes == NULL ? position : order->indexes[position];
}

/* The first of the statements that share this one's fate. */
static inline pqbi_position pqbi_fate_start(const pqbi_order *order, pqbi_position position)
{
    while (order->joins_previous != NULL && position > 0 && order->joins_previous[position])
        position--;
    return position;
}

/* The position after the last of them, in a batch of count statements. */
static inline pqbi_position pqbi_fate_end(const pqbi_order *order, pqbi_position position,
                                          size_t count)
{
    do
        position++;
    while (order->joins_previous != NULL && position < count && order->joins_previous[position]);
    return position;
}

/* Like statements at neighbouring positions. */
typedef struct pqbi_run {
    pqbi_statement *statements; /* all of the batch's */
    pqbi_order order;
    pqbi_position first;
    size_t count;
    const pqbi_form *forms; /* all of the batch's */
    const pqbi_form *written;
} pqbi_run;

static inline pqbi_statement *pqbi_run_at(const pqbi_run *run, size_t n)
{
    return &run->statements[pqbi_index_at(&run->order, run->first + n)];
}

#endif
