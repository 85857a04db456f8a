/*
 * Runs a function of the caller's as one transaction. It holds the connection meanwhile, so that
 * each pqb_run comes here: the first takes the BEGIN along, and none runs after a failure.
 */
#include "calls/retry.h"

typedef struct transaction {
    pqb_conn *conn; /* NULL once the handle has gone */
    pqb_batch *batch;
    unsigned flags; /* the batch's, as it came */
    pqbi_tries tries;

    /* Of one try. */
    pqbi_conn_state before;
    bool begun;
    pqb_outcome outcome; /* PQB_UNCOMMITTED while it may still commit */
    bool is_transient;
    int status; /* of the first failure */
    char sqlstate[sizeof "40001"];
    pqbi_buffer message;
} transaction;

static void note_failure(transaction *t, int code, const char *message)
{
    if (t->status != PQB_OK)
        return;
    t->status = code;
    pqbi_buffer_text(&t->message, message);
}

/* ---- Its batches ---- */

/* Notes what keeps the transaction from going on, if anything does. */
static void look_for_obstacle(transaction *t)
{
    pqb_conn *const conn = t->conn;
    if (conn == NULL)
        return;

    const pqbi_conn_state state = pqbi_state_of(conn);
    if (state.resets != t->before.resets)
        note_failure(t, PQB_E_CONNECTION, "PQreset was called during the transaction");
    if (pqbi_holder_of(conn)->has_refused)
        note_failure(t, PQB_E_USAGE, pqbi_holder_of(conn)->refusal);
    if (!t->begun && state.direct_results != t->before.direct_results)
        note_failure(
            t, PQB_E_USAGE,
            "a command ran on the PGconn before the first batch had begun the transaction");
    if (t->begun && state.transaction == PQTRANS_IDLE && t->status == PQB_OK) {
        t->outcome = PQB_UNKNOWN;
        note_failure(t, PQB_E_USAGE, "a command on the PGconn has ended the transaction");
    }
    if (state.transaction == PQTRANS_INERROR)
        note_failure(t, PQB_E_STATEMENT, "a command on the PGconn has failed the transaction");
    if (pqbi_cancels(conn) != t->tries.cancels)
        note_failure(t, PQB_E_CANCELLED, "the transaction was cancelled");
    if (t->tries.deadline != 0 && pqbi_now_ns() >= t->tries.deadline)
        note_failure(t, PQB_E_DEADLINE, "the transaction's deadline passed");
}

/* Nothing may have failed yet. Only a batch of ours may have transaction control. */
static void send_and_wait(transaction *t, pqb_batch *batch, unsigned parts, bool is_ours)
{
    const unsigned flags = batch->flags;
    const int deadline_ms = batch->deadline_ms;
    const char *const control_refusal =
        "pqb_transact begins and ends the transaction, so its batches cannot";
    const pqbi_terms terms = {.sequel = PQBI_SEQUEL_NONE,
                              .control_refusal = is_ours ? NULL : control_refusal,
                              .frame = PQBI_FRAME_HOLDS | parts,
                              .frame_modes = t->flags & PQBI_MODE_FLAGS};

    batch->flags &= ~(unsigned)(PQB_AUTO_ROLLBACK | PQB_CHAINED);
    batch->deadline_ms = pqbi_deadline_within(&t->tries, deadline_ms);
    if (pqbi_seal(t->conn, batch, terms) == PQB_OK)
        (void)pqb_wait(t->conn, batch);
    batch->flags = flags;
    batch->deadline_ms = deadline_ms;

    /* The caller has no such statement, so the message must not give it a number. */
    if (is_ours && batch->status == PQB_E_COMMIT && batch->error_index == 0) {
        pqbi_batch_fail(batch, PQB_E_COMMIT, "the commit failed: ");
        pqbi_batch_quote_server(batch, batch->statements[0].rows.own);
    }
    if (((parts & PQBI_FRAME_COMMITS) || (is_ours && t->begun)) &&
        (batch->outcome == PQB_COMMITTED || batch->outcome == PQB_UNKNOWN))
        t->outcome = batch->outcome;
    t->begun |= batch->outcome != PQB_SKIPPED && batch->count > 0;
    t->is_transient |= pqb_error_is_transient(batch);
    if (batch->status == PQB_OK ||
        (batch->status == PQB_E_STATEMENT && pqbi_is_independent(batch) &&
         pqbi_state_of(t->conn).transaction == PQTRANS_INTRANS))
        return;
    note_failure(t, batch->status, pqb_error_message(batch));
    memcpy(t->sqlstate, batch->sqlstate, sizeof t->sqlstate);
}

/* For a BEGIN or a COMMIT that has no batch to go with. */
static void send_alone(transaction *t, const char *sql, unsigned flags)
{
    pqb_batch batch;

    pqbi_batch_init(&batch, flags);
    pqb_add_values(&batch, sql, 0, NULL);
    send_and_wait(t, &batch, 0, true);
    if (t->outcome != PQB_UNCOMMITTED) {
        PQclear(t->batch->xact_info);
        t->batch->xact_info = batch.xact_info;
        batch.xact_info = NULL;
    }
    pqbi_batch_release(&batch);
}

/* Each unit of an independent batch ends with a Sync, which must surely lie within the block. */
static int run_batch(transaction *t, pqb_batch *batch, unsigned parts)
{
    const bool had_failed = t->status != PQB_OK;

    look_for_obstacle(t);
    if (batch->flags & PQBI_MODE_FLAGS)
        note_failure(t, PQB_E_USAGE, "the mode of a transaction is that of pqb_transact's batch");
    if (t->status == PQB_OK && !t->begun && pqbi_is_independent(batch))
        send_alone(t, pqbi_begin_sql(t->flags), 0);
    if (t->status != PQB_OK)
        return had_failed
                   ? pqbi_refuse(NULL, batch, PQB_E_CHAIN,
                                 "skipped, because the transaction has failed")
                   : pqbi_refuse(NULL, batch, t->status, t->message.failed ? "" : t->message.bytes);

    send_and_wait(t, batch, parts | (t->begun ? 0 : PQBI_FRAME_OPENS), false);
    return batch->status;
}

static int on_run(void *self, pqb_batch *batch)
{
    if (batch != NULL)
        return run_batch(self, batch, 0);
    note_failure(self, PQB_E_MEMORY, pqb_error_message(NULL));
    return PQB_E_MEMORY;
}

static void on_detach(void *self)
{
    transaction *const t = self;

    t->conn = NULL;
    note_failure(t, PQB_E_CONNECTION, "pqb_detach was called during the transaction");
}

/* ---- One try ---- */

static void commit(transaction *t)
{
    pqb_batch *const batch = t->batch;
    const bool has_work = batch->state == PQBI_BUILDING && batch->count > 0;
    const bool takes_commit = has_work && !pqbi_is_independent(batch);

    if (has_work || batch->add_status != PQB_OK)
        (void)run_batch(t, batch, takes_commit ? PQBI_FRAME_COMMITS : 0);
    if (takes_commit)
        return;
    look_for_obstacle(t);
    if (t->status == PQB_OK && t->begun)
        send_alone(t, "COMMIT", t->flags & PQB_SETTLE);
    else if (t->status == PQB_OK)
        t->outcome = PQB_COMMITTED;
}

static void roll_back(transaction *t)
{
    pqb_conn *const conn = t->conn;

    /* After a reset, a transaction that is open is not this one. */
    if (conn != NULL && pqbi_state_of(conn).resets == t->before.resets &&
        pqbi_state_of(conn).transaction != PQTRANS_IDLE) {
        pqbi_queue_rollback(conn, NULL, t->tries.timeout_ms);
        (void)pqb_drain(conn);
    }
    if (t->outcome == PQB_UNCOMMITTED)
        t->outcome = t->begun ? PQB_ROLLED_BACK : PQB_SKIPPED;
}

/* From here on the batch speaks for the whole transaction. */
static void sum_up(const transaction *t, int code)
{
    pqb_batch *const batch = t->batch;
    const bool may_be_kept = t->outcome == PQB_COMMITTED || t->outcome == PQB_UNKNOWN;

    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].outcome == PQB_UNCOMMITTED)
            batch->statements[i].outcome = (uint8_t)t->outcome;
    batch->state = PQBI_FINISHED;
    batch->partly_kept = may_be_kept && pqb_nothing_kept(batch);
    batch->outcome = t->outcome;
    /* The function has passed on the failure of an independent statement. */
    if (code != PQB_OK && t->status == PQB_OK && code == batch->status)
        return;

    memcpy(batch->sqlstate, t->sqlstate, sizeof batch->sqlstate);
    pqbi_batch_fail(batch, code, t->status != PQB_OK && !t->message.failed ? t->message.bytes : "");
    if (code != PQB_OK && t->status == PQB_OK)
        pqbi_buffer_format(&batch->message, "the transaction's function returned %d", code);
    if (code == PQB_OK)
        batch->error_index = PQB_NO_STATEMENT;
}

static int try_once(transaction *t, pqb_transaction_fn work, void *data)
{
    pqb_conn *const conn = t->conn;

    pqbi_buffer_reset(&t->message);
    *t = (transaction){conn,
                       t->batch,
                       t->flags,
                       t->tries,
                       pqbi_state_of(conn),
                       .outcome = PQB_UNCOMMITTED,
                       .message = t->message};
    pqb_batch_clear(t->batch);
    t->batch->deadline_ms = 0;
    *pqbi_holder_of(conn) = (pqbi_holder){t, "inside pqb_transact, only pqb_run can run a batch",
                                          on_detach, .on_run = on_run};

    const int returned = work(data, conn, t->batch);
    if (returned == PQB_OK && t->status == PQB_OK)
        commit(t);
    roll_back(t);
    if (t->conn != NULL)
        *pqbi_holder_of(conn) = (pqbi_holder){0};

    const int code = returned != PQB_OK ? returned : t->status;
    sum_up(t, code);
    return code;
}

int pqb_transact(pqb_conn *conn, pqb_batch *batch, pqb_transaction_fn work, void *data,
                 int max_tries, int backoff_ms, int *tries)
{
    transaction t = {conn, batch, .tries = pqbi_tries_of(max_tries, backoff_ms, tries)};
    int code = pqbi_tries_begin_on(&t.tries, conn, batch);
    if (code != PQB_OK)
        return code;

    pqb_batch_clear(batch);
    if (pqbi_state_of(conn).is_lost || batch->add_status != PQB_OK)
        return pqb_seal(conn, batch);
    if (work == NULL)
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "the transaction's function is a NULL pointer");
    if (pqbi_state_of(conn).transaction != PQTRANS_IDLE)
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "pqb_transact needs an idle connection, with no transaction open");

    t.flags = batch->flags;
    batch->flags &= ~(unsigned)PQBI_MODE_FLAGS;
    batch->is_lent = true;
    do
        code = try_once(&t, work, data);
    while (pqbi_tries_pause(&t.tries, t.conn, batch,
                            code != PQB_OK && t.is_transient && t.outcome == PQB_ROLLED_BACK));
    batch->is_lent = false;
    batch->flags = t.flags;
    batch->deadline_ms = t.tries.timeout_ms;
    pqbi_buffer_free(&t.message);
    return batch->status;
}
