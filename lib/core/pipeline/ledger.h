/*
 * Follows the server's transaction reply by reply, and gives each statement its outcome. libpq
 * tells the real state only while nothing is in flight, so in between it is worked out here.
 *
 * A statement that has run is PQB_UNCOMMITTED until its transaction or savepoint ends.
 */
#ifndef PQBI_PIPELINE_LEDGER_H
#define PQBI_PIPELINE_LEDGER_H

#include "core/plan/plan.h"

/* What the server does with the rest of the segment. */
typedef enum {
    PQBI_SEGMENT_RUNNING,
    PQBI_SEGMENT_SKIPPING,      /* after an error, until the next Sync */
    PQBI_SEGMENT_COMMIT_REFUSED /* the same after a commit's error, which as a rule ends the block
                                 */
} pqbi_segment_state;

/* The connection's part. */
typedef struct pqbi_server_state {
    pqbi_transaction transaction; /* never PQBI_TX_UNSURE */
    pqbi_segment_state segment;
    bool last_commit_refused; /* by an error, and no block has been begun since */
} pqbi_server_state;

typedef struct pqbi_savepoint {
    pqbi_position statement;
    pqbi_position first_undone; /* by a rollback to it */
} pqbi_savepoint;

/* One batch's part. */
typedef struct pqbi_ledger {
    pqbi_server_state *server;
    pqb_batch *batch;
    bool opened;             /* the batch has had a reply */
    pqbi_position answered;  /* statements before this have had their turn */
    pqbi_position undecided; /* statements before this have their final outcome */

    bool from_idle; /* the whole of the latest transaction lies in this batch, from tx_start */
    pqbi_position tx_start;
    bool in_own_savepoint;
    pqbi_position own_savepoint; /* its first statement */
    bool commit_refused;         /* the caller's COMMIT was answered with ROLLBACK */

    pqbi_savepoint *savepoints; /* the caller's, made by this batch; room for all of them */
    size_t depth;
} pqbi_ledger;

/* Sets the state from libpq's, unless that is PQTRANS_ACTIVE. */
void pqbi_transaction_observe(pqbi_transaction *transaction, PGTransactionStatusType status);

/* Statements of this class have run up to end, and have been marked PQB_UNCOMMITTED. */
static inline void pqbi_ledger_ran(pqbi_ledger *ledger, pqbi_position end, pqbi_sql_class what)
{
    pqbi_transaction *const transaction = &ledger->server->transaction;

    ledger->answered = end;
    /* A failed block runs nothing, but behind Pgpool-II it may have failed on a standby alone. */
    if (transaction->state == PQBI_TX_FAILED && what.access != 0)
        transaction->state = PQBI_TX_OPEN;
}

/* After pqbi_ledger_ran, for the caller's transaction control. */
void pqbi_ledger_control(pqbi_ledger *ledger, pqbi_position position, const char *tag);
void pqbi_ledger_own_command(pqbi_ledger *ledger, pqbi_role role, const char *tag);
void pqbi_ledger_error(pqbi_ledger *ledger, bool of_commit);
void pqbi_ledger_sync(pqbi_ledger *ledger, PGTransactionStatusType status);
/* Forgets the answers from first on, for a second attempt. */
void pqbi_ledger_rewind(pqbi_ledger *ledger, pqbi_position first, pqbi_position end);

/* In a failed transaction, rolls back what none of the caller's savepoints can bring back. */
void pqbi_ledger_write_off(pqbi_ledger *ledger);
/* Gives this outcome to all that the open transaction holds. */
void pqbi_ledger_decide(pqbi_ledger *ledger, pqb_outcome outcome);
/* The outcome of the batch's last transaction. */
pqb_outcome pqbi_ledger_summary(const pqbi_ledger *ledger);

#endif
