/*
 * Follows the server's transaction reply by reply, and gives each statement its outcome. libpq
 * tells the real state only while nothing is in flight, so in between it is worked out here.
 *
 * A statement that has run is PQB_UNCOMMITTED until its transaction or savepoint ends.
 */
#ifndef PQBI_PIPELINE_LEDGER_H
#define PQBI_PIPELINE_LEDGER_H

#include "plan/plan.h"

typedef enum { PQBI_BY_CALLER, PQBI_BY_BATCH, PQBI_BY_LIBRARY } pqbi_opener;

/* The connection's part. */
typedef struct pqbi_transaction {
    pqbi_tx state; /* never PQBI_TX_UNSURE */
    pqbi_opener opener;
    bool skipping;            /* after an error, until the next Sync */
    bool commit_failed;       /* that error was a commit's, which as a rule ends the block too */
    bool last_commit_refused; /* by an error, and no block has been begun since */
} pqbi_transaction;

typedef struct pqbi_savepoint {
    size_t statement;
    size_t first_undone; /* by a rollback to it */
} pqbi_savepoint;

/* One batch's part. */
typedef struct pqbi_ledger {
    pqbi_transaction *transaction;
    pqb_batch *batch;
    bool opened;
    size_t answered;  /* statements before this have had their turn */
    size_t unsettled; /* statements before this have their final outcome */

    bool from_idle; /* the whole of the latest transaction lies in this batch, from tx_start */
    size_t tx_start;
    bool in_own_savepoint;
    size_t own_savepoint; /* its first statement */
    bool commit_refused;  /* the caller's COMMIT was answered with ROLLBACK */

    pqbi_savepoint *savepoints; /* the caller's, made by this batch; room for all of them */
    size_t depth;
} pqbi_ledger;

/* Sets the state from libpq's, unless that is PQTRANS_ACTIVE. */
void pqbi_transaction_observe(pqbi_transaction *transaction, PGTransactionStatusType status);

/* Before the batch's first reply. */
void pqbi_ledger_open(pqbi_ledger *ledger);
void pqbi_ledger_ran(pqbi_ledger *ledger, size_t first, size_t count);
/* After pqbi_ledger_ran, for the caller's transaction control. */
void pqbi_ledger_control(pqbi_ledger *ledger, size_t i, const char *tag);
void pqbi_ledger_own_command(pqbi_ledger *ledger, pqbi_role role, const char *tag);
void pqbi_ledger_error(pqbi_ledger *ledger, bool of_commit);
void pqbi_ledger_sync(pqbi_ledger *ledger, PGTransactionStatusType status);
/* Forgets the answers from first on, for a second attempt. */
void pqbi_ledger_rewind(pqbi_ledger *ledger, size_t first, size_t end);

/* In a failed transaction, settles what none of the caller's savepoints can bring back. */
void pqbi_ledger_write_off(pqbi_ledger *ledger);
/* Gives this outcome to all that the open transaction holds. */
void pqbi_ledger_settle(pqbi_ledger *ledger, pqb_outcome outcome);
/* The outcome of the batch's last transaction. */
pqb_outcome pqbi_ledger_summary(const pqbi_ledger *ledger);

#endif
