/* What the planner knows about one server session. It belongs to the PGconn, not to a handle. */
#ifndef PQBI_SESSION_SESSION_H
#define PQBI_SESSION_SESSION_H

#include "core/session/cache.h"
#include "core/session/route.h"
#include "speed/regroup/stretch.h"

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

/*
 * A transaction's state, and who must end it. The planner keeps one as it will be if all that was
 * sent succeeds, and the ledger one as the replies have confirmed it. All zeroes is none.
 */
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

/* A change of what names mean, from the least to the greatest. */
typedef enum {
    PQBI_CHANGE_NONE,
    PQBI_CHANGE_GUARDED, /* see PQBI_SQL_KEEPS_DEFINITIONS */
    PQBI_CHANGE_ANY
} pqbi_change;

typedef struct pqbi_session {
    pqbi_records records;
    pqbi_cache cache;
    pqbi_merger merger;
    pqbi_carriers carriers;
    pqbi_stretch stretch;       /* of the batch that is being regrouped */
    pqbi_penalty failed_orders; /* of stretches in one transaction */
    pqbi_penalty failed_chunks; /* of independent statements: see plan/independent.c */

    /*
     * A segment is what lies between two Syncs. After an error the server skips the rest of one,
     * so a statement whose Parse is unanswered can be used only in the segment that holds it.
     */
    uint64_t segment;
    bool segment_open; /* something has been sent since the last Sync */
    bool owes_flush;   /* the server may be holding replies back */

    /*
     * Grows wherever locks may have been let go. Within one epoch, no other connection can change
     * a table that a statement has used. It is never 0.
     */
    uint64_t epoch;

    /* The open transaction has changed what names mean, and its end may change them back. */
    pqbi_change may_revert;
    /* So has anything, since a layer above last had the session reset. */
    bool has_changed_meaning;

    /*
     * Savepoints of ours, in the caller's open transaction, that may have taken a transaction id.
     */
    uint64_t savepoints_spent;

    /* The batch in flight that may drop prepared statements, or 0. */
    uint64_t deallocating;

    /* Times that a prepared statement was missing for no reason that we saw. */
    unsigned vanishings;
    pqbi_route route;
} pqbi_session;

void pqbi_session_init(pqbi_session *session, uint64_t name_prefix);
void pqbi_session_free(pqbi_session *session);

/* What has been prepared or learnt so far may be out of date. */
void pqbi_session_doubt(pqbi_session *session, pqbi_change change);
/* For the traits of the statement that changed it. */
void pqbi_session_meaning_changed(pqbi_session *session, unsigned traits);
/* A transaction or a subtransaction ends here. If for_good, none stays open. */
void pqbi_session_transaction_ended(pqbi_session *session, bool for_good);
void pqbi_session_statement_vanished(pqbi_session *session);
/* For the result of each of the probe's queries, whatever it is. In route.c. */
void pqbi_session_probed(pqbi_session *session, unsigned query, const PGresult *answer, PGconn *pg);

/* For the command tag of a statement that the library sent. */
void pqbi_session_note_deallocation(pqbi_session *session, const char *tag);
/* For the command tag of one that the caller ran on the PGconn. */
void pqbi_session_note_direct(pqbi_session *session, const char *tag);

#endif
