/* Sums a run up in its batch: the status, the first failure, and the message. */
#include "pipeline/run.h"

#include <inttypes.h>

/* A merged statement failed and was not sent again, so nobody knows which was at fault. */
static void lift_blame(pqbi_run *run)
{
    if (run->suspicion != PQBI_SUSPECT_MERGING)
        return;

    pqb_batch *const batch = run->batch;
    for (size_t i = run->suspect; i < run->suspect + run->suspect_count; i++) {
        if (batch->statements[i].outcome != PQB_FAILED)
            continue;
        if (run->stray_error == NULL && !(batch->statements[i].marks & PQBI_MISSED_COUNT)) {
            run->stray_error = batch->statements[i].rows.own;
            batch->statements[i].rows.own = NULL;
        }
        pqbi_batch_forget_answers(batch, i, i + 1);
        batch->statements[i].outcome = PQB_ROLLED_BACK;
    }
    run->cut_short = true;
}

static size_t first_failure(const pqbi_run *run)
{
    for (size_t i = 0; run->failed && i < run->batch->count; i++)
        if (run->batch->statements[i].outcome == PQB_FAILED)
            return i;
    return PQB_NO_STATEMENT;
}

static bool was_stopped(const pqbi_run *run)
{
    const pqb_batch *const batch = run->batch;

    if (run->stop == PQB_OK)
        return false;
    if (run->cut_short || run->rows_lost || pqbi_error_is(run->stray_error, PQBI_QUERY_CANCELED))
        return true;
    for (size_t i = 0; i < batch->count; i++)
        if (pqbi_was_cancelled(batch, i) ||
            (batch->statements[i].outcome == PQB_SKIPPED && pqbi_run_is_independent(run)))
            return true;
    return false;
}

static void describe_miss(pqb_batch *batch, size_t i)
{
    const pqbi_extra *const extra = pqbi_extra_of(batch, i);
    const int64_t rows = pqb_affected(batch, i) > 0 ? pqb_affected(batch, i) : 0;

    pqbi_buffer_format(&batch->message, "its row count is %" PRId64 ", but %s%" PRId64, rows,
                       extra->most == INT64_MAX ? "at least " : "", extra->least);
    if (extra->most != extra->least && extra->most != INT64_MAX)
        pqbi_buffer_format(&batch->message, " to %" PRId64, extra->most);
    pqbi_buffer_text(&batch->message, " was expected");
}

static void new_line(pqb_batch *batch)
{
    if (batch->message.length > 0)
        pqbi_buffer_text(&batch->message, "\n");
}

/* Appends it to the message, and returns its code; PQB_OK if there is none. */
static int describe_failure(const pqbi_run *run)
{
    pqb_batch *const batch = run->batch;
    const size_t i = first_failure(run);

    batch->error_index = i;
    if (i != PQB_NO_STATEMENT) {
        const pqbi_statement *const statement = &batch->statements[i];
        const pqbi_sql_kind kind = pqbi_form_of(batch, i)->what.kind;
        new_line(batch);
        pqbi_batch_name_statement(batch, i, pqb_sql(batch, i));
        pqbi_buffer_text(&batch->message, " failed: ");
        if (statement->marks & PQBI_MISSED_COUNT)
            describe_miss(batch, i);
        else if (statement->rows.own == NULL)
            pqbi_buffer_text(&batch->message, pqb_statement_error_message(batch, i));
        else
            pqbi_batch_quote_server(batch, statement->rows.own);
        return kind == PQBI_SQL_COMMIT || kind == PQBI_SQL_PREPARE_TRANSACTION ? PQB_E_COMMIT
                                                                               : PQB_E_STATEMENT;
    }
    if (run->stray_error != NULL) {
        new_line(batch);
        pqbi_buffer_text(&batch->message,
                         run->stray_is_commit ? "the commit failed: " : "the batch failed: ");
        pqbi_batch_quote_server(batch, run->stray_error);
        return run->stray_is_commit ? PQB_E_COMMIT : PQB_E_STATEMENT;
    }
    if (run->ledger.commit_refused) {
        new_line(batch);
        pqbi_buffer_text(&batch->message, "the server answered the commit with a rollback, since "
                                          "the transaction had failed or had not begun");
        return PQB_E_COMMIT;
    }
    return PQB_OK;
}

static void describe_stop(const pqbi_run *run)
{
    pqbi_buffer *const message = &run->batch->message;

    if (run->stop == PQB_E_DEADLINE && run->batch->deadline_ms > 0)
        pqbi_buffer_format(message, "the deadline of %d ms passed", run->batch->deadline_ms);
    else if (run->rows_lost)
        pqbi_buffer_text(message, "out of memory: row counts and rows are missing, but the "
                                  "outcomes are true");
    else
        pqbi_buffer_text(message, run->stop == PQB_E_USAGE ? PQBI_MODE_IN_TRANSACTION
                                                           : pqb_strerror(run->stop));
}

static void hand_back(pqbi_run *run, int status)
{
    run->batch->status = status;
    run->pipeline->settings.counter[PQB_COUNT_MERGED] += (int64_t)run->merged;
    if (run->pipeline->transaction.opener == PQBI_BY_BATCH && run->started)
        run->pipeline->transaction.opener = PQBI_BY_CALLER;
    pqbi_run_retire(run);
}

void pqbi_run_finish(pqbi_run *run)
{
    pqb_batch *const batch = run->batch;
    const pqbi_tx tx = run->ledger.transaction->state;

    lift_blame(run);
    pqbi_ledger_write_off(&run->ledger);
    batch->outcome = pqbi_ledger_summary(&run->ledger);

    const bool stopped = was_stopped(run);
    if (stopped)
        describe_stop(run);
    int status = describe_failure(run);
    if (stopped)
        status = run->stop;

    if (run->rolled_back_open && status == PQB_OK)
        status = pqbi_batch_fail(batch, PQB_E_USAGE,
                                 "the batch left its transaction open, so it was rolled back");
    if (status != PQB_OK && tx == PQBI_TX_FAILED && run->ledger.opened)
        pqbi_buffer_text(&batch->message, "\nA failed transaction is open: it needs a ROLLBACK.");
    if (status != PQB_OK && batch->partly_kept)
        pqbi_buffer_text(&batch->message, "\nIt may have committed a part of its work.");
    if (status == PQB_OK && batch->count == 0)
        batch->outcome = tx == PQBI_TX_IDLE ? PQB_COMMITTED : PQB_UNCOMMITTED;
    hand_back(run, status);
}

static bool is_all_committed(const pqb_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].outcome != PQB_COMMITTED)
            return false;
    return batch->count > 0;
}

void pqbi_run_finish_lost(pqbi_run *run, int code, const PGresult *fatal)
{
    pqb_batch *const batch = run->batch;

    lift_blame(run);
    batch->outcome = pqbi_ledger_summary(&run->ledger);
    if (is_all_committed(batch) && !run->rows_lost) {
        hand_back(run, PQB_OK);
        return;
    }

    if (pqbi_run_is_interrupted(run)) {
        code = run->stop;
        describe_stop(run);
        new_line(batch);
    }
    pqbi_buffer_text(&batch->message,
                     fatal != NULL ? "the connection was lost: " : run->pipeline->fault);
    if (fatal != NULL)
        pqbi_batch_quote_server(batch, fatal);
    describe_failure(run);
    if (batch->outcome == PQB_UNKNOWN)
        pqbi_buffer_text(&batch->message, "\nIts commit may have reached the server.");
    hand_back(run, code);
}
