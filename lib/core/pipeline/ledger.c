/*
 * Follows the server's transaction reply by reply, and gives each statement its outcome. libpq
 * tells the real state only while nothing is in flight, so in between it is worked out here.
 *
 * A statement that has run is PQB_UNCOMMITTED until its transaction or savepoint ends.
 */
#include "core/pipeline/internal.h"

static void decide_from(pqbi_ledger *ledger, pqbi_position first, pqb_outcome outcome)
{
    const pqbi_run all = pqbi_run_from(ledger->batch, 0, ledger->answered);

    for (pqbi_position at = first; at < all.count; at++) {
        pqbi_statement *const statement = pqbi_run_at(&all, at);
        if (statement->outcome == PQB_UNCOMMITTED)
            statement->outcome = (uint8_t)outcome;
    }
}

void pqbi_ledger_decide(pqbi_ledger *ledger, pqb_outcome outcome)
{
    decide_from(ledger, ledger->undecided, outcome);
    ledger->undecided = ledger->answered;
    ledger->depth = 0;
    ledger->in_own_savepoint = false;

    /* What a transaction has noted speaks for the one commit that is open to doubt. */
    if (outcome != PQB_UNKNOWN && ledger->batch->xact_info != NULL) {
        PQclear(ledger->batch->xact_info);
        ledger->batch->xact_info = NULL;
    }
}

void pqbi_transaction_observe(pqbi_transaction *transaction, PGTransactionStatusType status)
{
    if (status == PQTRANS_IDLE)
        *transaction = (pqbi_transaction){.state = PQBI_TX_IDLE};
    else if (status == PQTRANS_INTRANS)
        transaction->state = PQBI_TX_OPEN;
    else if (status == PQTRANS_INERROR)
        transaction->state = PQBI_TX_FAILED;
}

/* A failed block cannot commit, though Pgpool-II passes on the tag of a standby whose block did. */
static bool has_rolled_back(const pqbi_ledger *ledger, const char *tag)
{
    return strcmp(tag, "ROLLBACK") == 0 || ledger->server->transaction.state == PQBI_TX_FAILED;
}

static void end_block(pqbi_ledger *ledger, pqb_outcome outcome, bool chained)
{
    pqbi_ledger_decide(ledger, outcome);
    pqbi_transaction_end(&ledger->server->transaction, chained);
}

/* The number of this batch's savepoints up to the one that a statement names; 0 if it is older. */
static size_t depth_of_savepoint(const pqbi_ledger *ledger, pqbi_position position)
{
    const pqb_batch *const batch = ledger->batch;
    char wanted[PQBI_NAME_SIZE] = "";
    char name[PQBI_NAME_SIZE] = "";
    size_t depth = ledger->depth;

    /* The seal has refused names that cannot be read. */
    pqbi_savepoint_name(pqbi_form_at(batch, position)->sql, batch->forms.dialect, wanted);
    for (; depth > 0; depth--) {
        pqbi_savepoint_name(pqbi_form_at(batch, ledger->savepoints[depth - 1].statement)->sql,
                            batch->forms.dialect, name);
        if (strcmp(name, wanted) == 0)
            break;
    }
    return depth;
}

static pqbi_position first_after_savepoints(const pqbi_ledger *ledger)
{
    return ledger->depth > 0 ? ledger->savepoints[ledger->depth - 1].first_undone
                             : ledger->undecided;
}

static void roll_back_to(pqbi_ledger *ledger, pqbi_position position)
{
    ledger->depth = depth_of_savepoint(ledger, position);
    decide_from(ledger, first_after_savepoints(ledger), PQB_ROLLED_BACK);
    /* The statement itself belongs to the transaction, which goes on. */
    pqbi_statement_at(ledger->batch, position)->outcome = PQB_UNCOMMITTED;
    if (ledger->depth > 0)
        ledger->savepoints[ledger->depth - 1].first_undone = position;
    else
        ledger->undecided = position;
    ledger->server->transaction.state = PQBI_TX_OPEN;
}

void pqbi_ledger_control(pqbi_ledger *ledger, pqbi_position position, const char *tag)
{
    const pqbi_sql_class what = pqbi_form_at(ledger->batch, position)->what;
    const bool rolled_back = has_rolled_back(ledger, tag);
    const bool chained = (what.traits & PQBI_SQL_AND_CHAIN) != 0;

    switch (what.kind) {
    case PQBI_SQL_BEGIN:
        pqbi_transaction_begin(&ledger->server->transaction, PQBI_BY_BATCH);
        return;
    case PQBI_SQL_SAVEPOINT:
        ledger->savepoints[ledger->depth++] = (pqbi_savepoint){position, position + 1};
        return;
    case PQBI_SQL_RELEASE: {
        const size_t depth = depth_of_savepoint(ledger, position);
        ledger->depth = depth > 0 ? depth - 1 : 0;
        return;
    }
    case PQBI_SQL_ROLLBACK_TO:
        roll_back_to(ledger, position);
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
    ledger->tx_start = position + 1;
}

void pqbi_ledger_own_command(pqbi_ledger *ledger, pqbi_role role, const char *tag)
{
    pqbi_transaction *const transaction = &ledger->server->transaction;

    if (role == PQBI_FOR_BEGIN || role == PQBI_FOR_OPENING) {
        ledger->server->last_commit_refused = false;
        pqbi_transaction_begin(transaction,
                               role == PQBI_FOR_BEGIN ? PQBI_BY_LIBRARY : PQBI_BY_BATCH);
    } else if (role == PQBI_FOR_COMMIT || role == PQBI_FOR_ROLLBACK) {
        end_block(ledger, has_rolled_back(ledger, tag) ? PQB_ROLLED_BACK : PQB_COMMITTED, false);
        if (role == PQBI_FOR_COMMIT && (ledger->batch->flags & PQB_AUTOCOMMIT))
            ledger->tx_start = ledger->answered;
    } else if (role == PQBI_FOR_ROLLBACK_TO) {
        decide_from(ledger, ledger->own_savepoint, PQB_ROLLED_BACK);
        ledger->own_savepoint = ledger->answered;
        transaction->state = PQBI_TX_OPEN;
    } else {
        ledger->in_own_savepoint = role == PQBI_FOR_SAVEPOINT;
        ledger->own_savepoint = ledger->answered;
    }
}

void pqbi_ledger_error(pqbi_ledger *ledger, bool of_commit)
{
    pqbi_transaction *const transaction = &ledger->server->transaction;

    ledger->server->segment = of_commit ? PQBI_SEGMENT_COMMIT_REFUSED : PQBI_SEGMENT_SKIPPING;
    ledger->server->last_commit_refused |= of_commit;
    if (transaction->state == PQBI_TX_IDLE) {
        pqbi_ledger_decide(ledger, PQB_ROLLED_BACK);
        return;
    }
    transaction->state = PQBI_TX_FAILED;
    if (ledger->in_own_savepoint)
        decide_from(ledger, ledger->own_savepoint, PQB_ROLLED_BACK);
}

void pqbi_ledger_sync(pqbi_ledger *ledger, PGTransactionStatusType status)
{
    pqbi_transaction *const transaction = &ledger->server->transaction;
    const pqbi_tx expected = transaction->state;

    if (ledger->server->segment == PQBI_SEGMENT_COMMIT_REFUSED)
        transaction->state = PQBI_TX_IDLE;
    pqbi_transaction_observe(transaction, status);
    ledger->server->segment = PQBI_SEGMENT_RUNNING;
    if (transaction->state != PQBI_TX_IDLE)
        return;

    /* A block that ends with no statement of ours to end it leaves us none the wiser. */
    if (expected == PQBI_TX_OPEN)
        pqbi_ledger_decide(ledger, PQB_UNKNOWN);
    else
        pqbi_ledger_decide(ledger, expected == PQBI_TX_IDLE ? PQB_COMMITTED : PQB_ROLLED_BACK);
}

void pqbi_ledger_rewind(pqbi_ledger *ledger, pqbi_position first, pqbi_position end)
{
    pqbi_batch_forget_answers(ledger->batch, first, end);
    ledger->answered = first;
    if (ledger->undecided > first)
        ledger->undecided = first;
    if (ledger->own_savepoint > first)
        ledger->own_savepoint = first;
}

void pqbi_ledger_write_off(pqbi_ledger *ledger)
{
    if (ledger->server->transaction.state == PQBI_TX_FAILED)
        decide_from(ledger, first_after_savepoints(ledger), PQB_ROLLED_BACK);
}

pqb_outcome pqbi_ledger_summary(const pqbi_ledger *ledger)
{
    const pqb_batch *const batch = ledger->batch;
    pqbi_position end = batch->count;

    while (end > 0 && pqbi_statement_at(batch, end - 1)->outcome == PQB_SKIPPED)
        end--;
    if (end == 0)
        return PQB_SKIPPED;
    const pqb_outcome last = (pqb_outcome)pqbi_statement_at(batch, end - 1)->outcome;
    if (last != PQB_FAILED && last != PQB_ROLLED_BACK)
        return last;

    /* A savepoint may have kept the earlier part of that transaction alive. */
    for (pqbi_position at = ledger->tx_start; at < end; at++) {
        const pqb_outcome earlier = (pqb_outcome)pqbi_statement_at(batch, at)->outcome;
        if (earlier == PQB_UNCOMMITTED || earlier == PQB_UNKNOWN)
            return earlier;
    }
    return batch->partly_kept && !pqbi_is_independent(batch) ? PQB_UNKNOWN : PQB_ROLLED_BACK;
}
