/*
 * A transaction's state, and who must end it. The planner keeps one as it will be if all that was
 * sent succeeds, and the ledger one as the replies have confirmed it.
 */
#ifndef PQBI_SESSION_TRANSACTION_H
#define PQBI_SESSION_TRANSACTION_H

#include <stdbool.h>

typedef enum {
    PQBI_TX_IDLE,   /* no block; statements go into the pipeline's implicit transaction */
    PQBI_TX_OPEN,   /* a block */
    PQBI_TX_FAILED, /* a block that refuses all but a rollback */
    PQBI_TX_UNSURE  /* only in a forecast: a batch ahead begins or ends a transaction */
} pqbi_tx;

typedef enum {
    PQBI_BY_CALLER,  /* there is no block, or it was open before the batch */
    PQBI_BY_LIBRARY, /* our BEGIN, which we owe a COMMIT */
    PQBI_BY_BATCH,   /* a BEGIN among the batch's statements */
    PQBI_BY_CHAIN    /* an AND CHAIN that ended one of those two */
} pqbi_opener;

/* All zeroes is no transaction. */
typedef struct pqbi_transaction {
    pqbi_tx state;
    pqbi_opener opener;
} pqbi_transaction;

/* A BEGIN in a block changes nothing on the server, but one of the batch's adopts our block. */
static inline void pqbi_transaction_begin(pqbi_transaction *transaction, pqbi_opener opener)
{
    if (opener == PQBI_BY_LIBRARY || transaction->opener == PQBI_BY_LIBRARY ||
        transaction->state == PQBI_TX_IDLE || transaction->state == PQBI_TX_UNSURE)
        transaction->opener = opener;
    transaction->state = PQBI_TX_OPEN;
}

static inline void pqbi_transaction_end(pqbi_transaction *transaction, bool chained)
{
    transaction->state = chained ? PQBI_TX_OPEN : PQBI_TX_IDLE;
    transaction->opener =
        chained && transaction->opener != PQBI_BY_CALLER ? PQBI_BY_CHAIN : PQBI_BY_CALLER;
}

/* Whether the batch's own statements opened it. */
static inline bool pqbi_transaction_is_batchs(const pqbi_transaction *transaction)
{
    return transaction->opener == PQBI_BY_BATCH || transaction->opener == PQBI_BY_CHAIN;
}

#endif
