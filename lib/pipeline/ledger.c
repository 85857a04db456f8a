#include "pipeline/ledger.h"

static void settle_from(pqbi_ledger *ledger, size_t first, pqb_outcome outcome)
{
    pqbi_statement *const statements = ledger->batch->statements;
    for (size_t i = first; i < ledger->answered; i++)
        if (statements[i].outcome == PQB_UNCOMMITTED)
            statements[i].outcome = (uint8_t)outcome;
}

void pqbi_ledger_settle(pqbi_ledger *ledger, pqb_outcome outcome)
{
    settle_from(ledger, ledger->unsettled, outcome);
    ledger->unsettled = ledger->answered;
    ledger->depth = 0;
    ledger->in_own_savepoint = false;

    /* A witness speaks for the one commit that is open to doubt. */
    if (outcome != PQB_UNKNOWN && ledger->batch->witness != NULL) {
        PQclear(ledger->batch->witness);
        ledger->batch->witness = NULL;
    }
}

void pqbi_transaction_observe(pqbi_transaction *transaction, PGTransactionStatusType status)
{
    if (status == PQTRANS_IDLE)
        *transaction = (pqbi_transaction){.last_commit_refused = transaction->last_commit_refused};
    else if (status == PQTRANS_INTRANS)
        transaction->state = PQBI_TX_OPEN;
    else if (status == PQTRANS_INERROR)
        transaction->state = PQBI_TX_FAILED;
}

void pqbi_ledger_open(pqbi_ledger *ledger)
{
    ledger->opened = true;
    ledger->from_idle = ledger->transaction->state == PQBI_TX_IDLE;
}

void pqbi_ledger_ran(pqbi_ledger *ledger, size_t first, size_t count)
{
    for (size_t i = first; i < first + count; i++)
        ledger->batch->statements[i].outcome = PQB_UNCOMMITTED;
    ledger->answered = first + count;
    /* Behind Pgpool-II a block that seems failed may be so only on a standby. */
    if (ledger->transaction->state == PQBI_TX_FAILED &&
        pqbi_form_of(ledger->batch, first)->what.access != 0)
        ledger->transaction->state = PQBI_TX_OPEN;
}

/* A failed block cannot commit, though Pgpool-II passes on the tag of a standby whose block did. */
static bool has_rolled_back(const pqbi_ledger *ledger, const char *tag)
{
    return strcmp(tag, "ROLLBACK") == 0 || ledger->transaction->state == PQBI_TX_FAILED;
}

static void end_block(pqbi_ledger *ledger, pqb_outcome outcome, bool chained)
{
    pqbi_transaction *const transaction = ledger->transaction;

    pqbi_ledger_settle(ledger, outcome);
    transaction->state = chained ? PQBI_TX_OPEN : PQBI_TX_IDLE;
    if (!chained)
        transaction->opener = PQBI_BY_CALLER;
    else if (transaction->opener == PQBI_BY_LIBRARY)
        transaction->opener = PQBI_BY_BATCH;
}

/* The number of this batch's savepoints up to the one that statement i names; 0 if it is older. */
static size_t depth_of_savepoint(const pqbi_ledger *ledger, size_t i)
{
    const pqb_batch *const batch = ledger->batch;
    char wanted[PQBI_NAME_SIZE] = "";
    char name[PQBI_NAME_SIZE] = "";
    size_t depth = ledger->depth;

    /* The seal has refused names that cannot be read. */
    pqbi_savepoint_name(pqb_sql(batch, i), batch->forms.dialect, wanted);
    for (; depth > 0; depth--) {
        pqbi_savepoint_name(pqb_sql(batch, ledger->savepoints[depth - 1].statement),
                            batch->forms.dialect, name);
        if (strcmp(name, wanted) == 0)
            break;
    }
    return depth;
}

static size_t first_after_savepoints(const pqbi_ledger *ledger)
{
    return ledger->depth > 0 ? ledger->savepoints[ledger->depth - 1].first_undone
                             : ledger->unsettled;
}

static void roll_back_to(pqbi_ledger *ledger, size_t i)
{
    ledger->depth = depth_of_savepoint(ledger, i);
    settle_from(ledger, first_after_savepoints(ledger), PQB_ROLLED_BACK);
    /* The statement itself belongs to the transaction, which goes on. */
    ledger->batch->statements[i].outcome = PQB_UNCOMMITTED;
    if (ledger->depth > 0)
        ledger->savepoints[ledger->depth - 1].first_undone = i;
    else
        ledger->unsettled = i;
    ledger->transaction->state = PQBI_TX_OPEN;
}

void pqbi_ledger_control(pqbi_ledger *ledger, size_t i, const char *tag)
{
    pqbi_transaction *const transaction = ledger->transaction;
    const pqbi_sql_class what = pqbi_form_of(ledger->batch, i)->what;
    const bool rolled_back = has_rolled_back(ledger, tag);
    const bool chained = (what.traits & PQBI_SQL_AND_CHAIN) != 0;

    switch (what.kind) {
    case PQBI_SQL_BEGIN:
        if (transaction->state == PQBI_TX_IDLE || transaction->opener == PQBI_BY_LIBRARY)
            transaction->opener = PQBI_BY_BATCH;
        transaction->state = PQBI_TX_OPEN;
        return;
    case PQBI_SQL_SAVEPOINT:
        ledger->savepoints[ledger->depth++] = (pqbi_savepoint){i, i + 1};
        return;
    case PQBI_SQL_RELEASE: {
        const size_t depth = depth_of_savepoint(ledger, i);
        ledger->depth = depth > 0 ? depth - 1 : 0;
        return;
    }
    case PQBI_SQL_ROLLBACK_TO:
        roll_back_to(ledger, i);
        return;
    case PQBI_SQL_PREPARE_TRANSACTION:
        end_block(ledger, rolled_back ? PQB_ROLLED_BACK : PQB_UNCOMMITTED, false);
        break;
    default:
        end_block(ledger, rolled_back ? PQB_ROLLED_BACK : PQB_COMMITTED, chained);
        break;
    }
    ledger->commit_refused |= rolled_back && what.kind != PQBI_SQL_ROLLBACK;
    ledger->from_idle = !chained;
    ledger->tx_start = i + 1;
}

void pqbi_ledger_own_command(pqbi_ledger *ledger, pqbi_role role, const char *tag)
{
    pqbi_transaction *const transaction = ledger->transaction;

    if (role == PQBI_FOR_BEGIN) {
        transaction->last_commit_refused = false;
        transaction->state = PQBI_TX_OPEN;
        transaction->opener = PQBI_BY_LIBRARY;
    } else if (role == PQBI_FOR_COMMIT || role == PQBI_FOR_ROLLBACK) {
        end_block(ledger, has_rolled_back(ledger, tag) ? PQB_ROLLED_BACK : PQB_COMMITTED, false);
    } else if (role == PQBI_FOR_ROLLBACK_TO) {
        settle_from(ledger, ledger->own_savepoint, PQB_ROLLED_BACK);
        ledger->own_savepoint = ledger->answered;
        transaction->state = PQBI_TX_OPEN;
    } else {
        ledger->in_own_savepoint = role == PQBI_FOR_SAVEPOINT;
        ledger->own_savepoint = ledger->answered;
    }
}

void pqbi_ledger_error(pqbi_ledger *ledger, bool of_commit)
{
    pqbi_transaction *const transaction = ledger->transaction;

    transaction->skipping = true;
    transaction->commit_failed = of_commit;
    transaction->last_commit_refused |= of_commit;
    if (transaction->state == PQBI_TX_IDLE) {
        pqbi_ledger_settle(ledger, PQB_ROLLED_BACK);
        return;
    }
    transaction->state = PQBI_TX_FAILED;
    if (ledger->in_own_savepoint)
        settle_from(ledger, ledger->own_savepoint, PQB_ROLLED_BACK);
}

void pqbi_ledger_sync(pqbi_ledger *ledger, PGTransactionStatusType status)
{
    pqbi_transaction *const transaction = ledger->transaction;
    const pqbi_tx expected = transaction->state;

    if (transaction->commit_failed)
        transaction->state = PQBI_TX_IDLE;
    pqbi_transaction_observe(transaction, status);
    transaction->skipping = false;
    transaction->commit_failed = false;
    if (transaction->state != PQBI_TX_IDLE)
        return;

    /* A block that ends with no statement of ours to end it leaves us none the wiser. */
    if (expected == PQBI_TX_OPEN)
        pqbi_ledger_settle(ledger, PQB_UNKNOWN);
    else
        pqbi_ledger_settle(ledger, expected == PQBI_TX_IDLE ? PQB_COMMITTED : PQB_ROLLED_BACK);
}

void pqbi_ledger_rewind(pqbi_ledger *ledger, size_t first, size_t end)
{
    pqbi_batch_forget_answers(ledger->batch, first, end);
    ledger->answered = first;
    if (ledger->unsettled > first)
        ledger->unsettled = first;
    if (ledger->own_savepoint > first)
        ledger->own_savepoint = first;
}

void pqbi_ledger_write_off(pqbi_ledger *ledger)
{
    if (ledger->transaction->state == PQBI_TX_FAILED)
        settle_from(ledger, first_after_savepoints(ledger), PQB_ROLLED_BACK);
}

pqb_outcome pqbi_ledger_summary(const pqbi_ledger *ledger)
{
    const pqb_batch *const batch = ledger->batch;
    size_t end = batch->count;

    while (end > 0 && batch->statements[end - 1].outcome == PQB_SKIPPED)
        end--;
    if (end == 0)
        return PQB_SKIPPED;
    const pqb_outcome last = (pqb_outcome)batch->statements[end - 1].outcome;
    if (last != PQB_FAILED && last != PQB_ROLLED_BACK)
        return last;

    /* A savepoint may have kept the earlier part of that transaction alive. */
    for (size_t i = ledger->tx_start; i < end; i++) {
        const pqb_outcome earlier = (pqb_outcome)batch->statements[i].outcome;
        if (earlier == PQB_UNCOMMITTED || earlier == PQB_UNKNOWN)
            return earlier;
    }
    return batch->partly_kept && !(batch->flags & PQB_INDEPENDENT) ? PQB_UNKNOWN : PQB_ROLLED_BACK;
}
