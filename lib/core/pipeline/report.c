/* Sums a flight up in its batch: the status, the first failure, and the message. */
#include "core/pipeline/internal.h"

#include <inttypes.h>

/* A merged statement failed and was not sent again, so nobody knows which was at fault. */
static void lift_blame(pqbi_flight *flight)
{
    if (flight->doubt.suspicion != PQBI_SUSPECT_MERGING)
        return;

    pqb_batch *const batch = flight->batch;
    for (pqbi_position at = flight->doubt.first; at < flight->doubt.first + flight->doubt.count;
         at++) {
        pqbi_statement *const statement = pqbi_statement_at(batch, at);
        if (statement->outcome != PQB_FAILED)
            continue;
        if (flight->stray_error == NULL && !(statement->marks & PQBI_MISSED_COUNT)) {
            flight->stray_error = statement->rows.own;
            flight->stray_code = PQB_E_STATEMENT;
            statement->rows.own = NULL;
        }
        pqbi_batch_forget_answers(batch, at, at + 1);
        statement->outcome = PQB_ROLLED_BACK;
    }
}

/* Its index. */
static size_t first_failure(const pqbi_flight *flight)
{
    const pqb_batch *const batch = flight->batch;

    for (pqbi_position at = 0; flight->failed && at < batch->count; at++)
        if (pqbi_statement_at(batch, at)->outcome == PQB_FAILED)
            return pqbi_index_at(&batch->order, at);
    return PQB_NO_STATEMENT;
}

/* The rest of a group that has failed is skipped in any case. */
static bool was_left_out(const pqb_batch *batch, size_t i)
{
    if (batch->statements[i].outcome != PQB_SKIPPED)
        return false;
    const pqbi_group *const group = pqbi_group_of(&batch->groups, i);
    return group == NULL || group->failed == PQB_NO_STATEMENT;
}

/* A stop counts only if it kept the batch from running whole, or from its second attempt. */
static bool was_stopped(const pqbi_flight *flight)
{
    const pqb_batch *const batch = flight->batch;

    if (flight->stop == PQB_OK)
        return false;
    if (flight->cut_short || flight->rows_lost || flight->doubt.suspicion == PQBI_SUSPECT_MERGING ||
        pqbi_error_is(flight->stray_error, PQBI_QUERY_CANCELED))
        return true;
    for (size_t i = 0; i < batch->count; i++)
        if (pqbi_was_cancelled(batch, i) || (pqbi_is_independent(batch) && was_left_out(batch, i)))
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
static int describe_failure(const pqbi_flight *flight)
{
    pqb_batch *const batch = flight->batch;
    const size_t i = first_failure(flight);

    batch->error_index = i;
    if (i != PQB_NO_STATEMENT) {
        const pqbi_statement *const statement = &batch->statements[i];
        const pqbi_sql_kind kind = pqbi_form_of(batch, i)->what.kind;
        new_line(batch);
        pqbi_batch_name_statement(batch, i, pqb_sql(batch, i));
        pqbi_buffer_text(&batch->message, " failed: ");
        if (statement->marks & PQBI_MISSED_COUNT)
            describe_miss(batch, i);
        else if (statement->marks & PQBI_BAD_REFERENCE)
            pqbi_describe_bad_reference(batch, i, &batch->message);
        else if (statement->rows.own == NULL)
            pqbi_buffer_text(&batch->message, pqb_statement_error_message(batch, i));
        else
            pqbi_batch_quote_server(batch, statement->rows.own);
        return kind == PQBI_SQL_COMMIT || kind == PQBI_SQL_PREPARE_TRANSACTION ? PQB_E_COMMIT
                                                                               : PQB_E_STATEMENT;
    }
    if (flight->stray_error != NULL) {
        new_line(batch);
        pqbi_buffer_text(&batch->message, flight->stray_code == PQB_E_COMMIT
                                              ? "the commit failed: "
                                              : "the batch failed: ");
        pqbi_batch_quote_server(batch, flight->stray_error);
        return flight->stray_code;
    }
    if (flight->ledger.commit_refused) {
        new_line(batch);
        pqbi_buffer_text(&batch->message, "the server answered the commit with a rollback, since "
                                          "the transaction had failed or had not begun");
        return PQB_E_COMMIT;
    }
    return PQB_OK;
}

static void describe_stop(const pqbi_flight *flight)
{
    pqbi_buffer *const message = &flight->batch->message;

    if (flight->stop == PQB_E_DEADLINE && flight->batch->deadline_ms > 0)
        pqbi_buffer_format(message, "the deadline of %d ms passed", flight->batch->deadline_ms);
    else if (flight->rows_lost)
        pqbi_buffer_text(message, "out of memory: row counts and rows are missing, but the "
                                  "outcomes are true");
    else
        pqbi_buffer_text(message, flight->stop == PQB_E_USAGE ? PQBI_MODE_IN_TRANSACTION
                                                              : pqb_strerror(flight->stop));
}

void pqbi_report(pqbi_flight *flight)
{
    pqb_batch *const batch = flight->batch;
    const pqbi_tx tx = flight->conn->server.transaction.state;

    lift_blame(flight);
    pqbi_groups_find_failures(batch);
    pqbi_ledger_write_off(&flight->ledger);
    batch->outcome = pqbi_ledger_summary(&flight->ledger);

    const bool stopped = was_stopped(flight);
    if (stopped)
        describe_stop(flight);
    int status = describe_failure(flight);
    if (stopped)
        status = flight->stop;

    if (flight->rolled_back_open && status == PQB_OK)
        status = pqbi_batch_fail(batch, PQB_E_USAGE,
                                 "the batch left its transaction open, so it was rolled back");
    if (status != PQB_OK && tx == PQBI_TX_FAILED && flight->ledger.opened &&
        flight->plan.terms.frame == 0)
        pqbi_buffer_text(&batch->message, "\nA failed transaction is open: it needs a ROLLBACK.");
    if (status != PQB_OK && batch->partly_kept)
        pqbi_buffer_text(&batch->message, "\nIt may have committed a part of its work.");
    if (status == PQB_OK && batch->count == 0)
        batch->outcome = tx == PQBI_TX_IDLE ? PQB_COMMITTED : PQB_UNCOMMITTED;
    pqbi_flight_finish(flight, status);
}

static bool is_all_committed(const pqb_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->statements[i].outcome != PQB_COMMITTED)
            return false;
    return batch->count > 0;
}

void pqbi_report_lost(pqbi_flight *flight, int code, const PGresult *fatal)
{
    pqb_batch *const batch = flight->batch;

    lift_blame(flight);
    pqbi_groups_find_failures(batch);
    batch->outcome = pqbi_ledger_summary(&flight->ledger);
    if (is_all_committed(batch) && !flight->rows_lost) {
        pqbi_flight_finish(flight, PQB_OK);
        return;
    }

    if (pqbi_flight_is_interrupted(flight)) {
        code = flight->stop;
        describe_stop(flight);
        new_line(batch);
    }
    pqbi_buffer_text(&batch->message,
                     fatal != NULL ? "the connection was lost: " : flight->conn->loss_message);
    if (fatal != NULL)
        pqbi_batch_quote_server(batch, fatal);
    describe_failure(flight);
    if (batch->outcome == PQB_UNKNOWN)
        pqbi_buffer_text(&batch->message, "\nIts commit may have reached the server.");
    pqbi_flight_finish(flight, code);
}
