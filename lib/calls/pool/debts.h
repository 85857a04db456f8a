/*
 * What the pool remembers of statements that have cost their companions time. An offence adds to
 * its form's debt, and each later batch with that form repays one. While the debt is high the form
 * keeps less company, so that the cost of offences is bounded for each batch. Pure.
 */
#ifndef PQBI_POOL_DEBTS_H
#define PQBI_POOL_DEBTS_H

#include "batch/batch.h"

/* How a batch travels. It only ever moves down this list. */
typedef enum {
    PQBI_IN_CONVOY, /* in one transaction with others */
    PQBI_IN_LINE,   /* in its own transaction, on the wire with others */
    PQBI_ALONE
} pqbi_manner;

typedef enum {
    PQBI_OFFENCE_NONE,
    PQBI_OFFENCE_FAILED,  /* and so undid its convoy */
    PQBI_OFFENCE_STALE,   /* in a line, where the core cannot prepare it afresh and try again */
    PQBI_OFFENCE_BLOCKED, /* it gave way for a lock */
    PQBI_OFFENCE_HURRIED, /* it gave way for a deadline, which may have been another's */
    PQBI_OFFENCE_SLOW
} pqbi_offence;

enum { PQBI_DEBT_PLACES = 256 };

/* All zeroes is no debt. Forms whose hashes have one place push each other out. */
typedef struct pqbi_debts {
    struct pqbi_debt {
        uint64_t form;
        uint32_t to_convoys;
        uint32_t to_lines;
    } places[PQBI_DEBT_PLACES];
} pqbi_debts;

void pqbi_debts_add(pqbi_debts *debts, uint64_t form, pqbi_offence offence);

/* Repays for a new batch, and returns the closest company that its forms may keep. */
pqbi_manner pqbi_debts_repay(pqbi_debts *debts, const pqb_batch *batch);

#endif
