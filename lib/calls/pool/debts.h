/*
 * What the pool remembers of statements that have cost their companions time. A failure adds to
 * its form's debt, and each later batch with that form repays one. While the debt is high the form
 * keeps less company, so that the cost of failures is bounded for each batch. Pure.
 */
#ifndef PQBI_POOL_DEBTS_H
#define PQBI_POOL_DEBTS_H

#include "batch/batch.h"

/* How a batch travels. It only ever moves down this list. */
typedef enum {
    PQBI_SHARES_TRANSACTION, /* in one transaction with others */
    PQBI_SHARES_SEND,        /* in its own transaction, on the wire with others */
    PQBI_ALONE
} pqbi_sharing_level;

typedef enum {
    PQBI_CAUSE_NONE,
    PQBI_CAUSE_FAILED,  /* and so undid its shared transaction */
    PQBI_CAUSE_STALE,   /* in a line, where the core cannot prepare it afresh and try again */
    PQBI_CAUSE_BLOCKED, /* it gave way for a lock */
    PQBI_CAUSE_HURRIED, /* it gave way for a deadline, which may have been another's */
    PQBI_CAUSE_SLOW
} pqbi_cause;

enum { PQBI_DEBT_PLACES = 256 };

/* All zeroes is no debt. Forms whose hashes have one place push each other out. */
typedef struct pqbi_debts {
    struct pqbi_debt {
        uint64_t form;
        uint32_t to_shared;
        uint32_t to_lines;
    } places[PQBI_DEBT_PLACES];
} pqbi_debts;

void pqbi_debts_add(pqbi_debts *debts, uint64_t form, pqbi_cause cause);

/* Repays for a new batch, and returns the closest company that its forms may keep. */
pqbi_sharing_level pqbi_debts_repay(pqbi_debts *debts, const pqb_batch *batch);

#endif
