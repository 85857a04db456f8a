/*
 * Decides what each batch of a send is told. No error of a shared transaction is passed on, since
 * it may be another caller's, or hold their values: its batches go again, and fail by themselves if
 * they must.
 */
#include "calls/pool/pool.h"

#define LOCK_NOT_AVAILABLE "55P03"

static bool has_sqlstate(const pqb_batch *batch, const char *sqlstate_or_class)
{
    return strncmp(batch->sqlstate, sqlstate_or_class, strlen(sqlstate_or_class)) == 0;
}

/* NULL if no statement was blamed, or its error lacks the field. */
static const char *error_field(const pqb_batch *batch, int field)
{
    return batch->error_index < batch->count &&
                   !(batch->statements[batch->error_index].marks & PQBI_ROWS_SHARED)
               ? PQresultErrorField(batch->statements[batch->error_index].rows.own, field)
               : NULL;
}

/*
 * NOWAIT and RAISE give the same SQLSTATEs as a timeout. Only the functions that are known to raise
 * those rule a timeout out: a needless second attempt does no harm, and the pool's error would.
 */
static bool may_have_timed_out(const pqb_batch *batch, const char *sqlstate)
{
    static const char others[][25] = {"exec_stmt_raise", "heap_acquire_tuplock", "heap_lock_tuple",
                                      "heapam_tuple_lock", "RangeVarGetRelidExtended"};
    const char *const source = error_field(batch, PG_DIAG_SOURCE_FUNCTION);

    for (size_t n = 0; source != NULL && n < sizeof others / sizeof *others; n++)
        if (strcmp(source, others[n]) == 0)
            return false;
    return has_sqlstate(batch, sqlstate);
}

/* These are the errors of a statement that was prepared before a table changed. */
static bool may_be_stale(const pqb_batch *batch)
{
    return has_sqlstate(batch, "42") || has_sqlstate(batch, "0A000") ||
           has_sqlstate(batch, "26000") || has_sqlstate(batch, "XX000");
}

/* Why a batch that was sent under the send's limits has failed, if that may be their doing. */
static pqbi_cause cause_of(const pqbi_connection *connection, const pqb_batch *batch)
{
    const pqbi_pool_send *const send = &connection->send;
    /* If the limits could not be set, those of an earlier send still hold. */
    const bool had_time_limit =
        send->limits.time_ms > 0 || (send->sets_limits && connection->own.status != PQB_OK);

    if (may_have_timed_out(batch, LOCK_NOT_AVAILABLE))
        return PQBI_CAUSE_BLOCKED;
    if (may_have_timed_out(batch, PQBI_QUERY_CANCELED) && had_time_limit)
        return send->is_hurried ? PQBI_CAUSE_HURRIED : PQBI_CAUSE_SLOW;
    return may_be_stale(batch) ? PQBI_CAUSE_STALE : PQBI_CAUSE_NONE;
}

static void send_again(pqbi_send_member *member, const pqb_batch *sent)
{
    member->state = PQBI_MEMBER_AGAIN;
    member->has_run = sent->outcome != PQB_SKIPPED;
}

static bool is_lost(const pqbi_connection *connection)
{
    return *pqb_conn_error_message(connection->conn) != '\0';
}

static bool never_ran(const pqbi_connection *connection, const pqbi_send_member *member,
                      const pqb_batch *sent)
{
    return sent->outcome == PQB_SKIPPED && !member->is_last_try && is_lost(connection) &&
           sent->status == PQB_E_CONNECTION && !pqbi_batch_has_callbacks(sent);
}

/*
 * The server's last word may have details of whichever batch was running. Its first line has none
 * if it is about the connection, or an operator's doing.
 */
static void describe_loss(const pqbi_connection *connection, pqb_batch *batch,
                          const pqb_batch *sent, int code)
{
    const bool is_general =
        sent->sqlstate[0] == '\0' || has_sqlstate(sent, "08") || has_sqlstate(sent, "57");

    pqbi_batch_fail(batch, code,
                    is_general ? pqb_conn_error_message(connection->conn)
                               : "the connection was lost: the server's log says why");
    if (!is_general)
        batch->sqlstate[0] = '\0';
    if (batch->outcome == PQB_UNKNOWN)
        pqbi_buffer_text(&batch->message, "\nIts commit may have reached the server.");
}

/* ---- Batches that were sealed themselves ---- */

static void judge_sealed(pqbi_connection *connection, pqbi_send_member *member)
{
    pqb_batch *const batch = member->batch;

    member->state = PQBI_MEMBER_FINISHED;
    if (batch->status == PQB_OK)
        return;
    /* A chain is the pool's own, behind what tidies the session. */
    if (never_ran(connection, member, batch) ||
        (batch->status == PQB_E_CHAIN && !member->is_last_try)) {
        send_again(member, batch);
    } else if (member->sharing == PQBI_SHARES_SEND && pqb_nothing_kept(batch) &&
               (batch->status == PQB_E_STATEMENT || batch->status == PQB_E_COMMIT)) {
        member->cause = cause_of(connection, batch);
        member->failed_form =
            pqbi_form_of(batch, batch->error_index < batch->count ? batch->error_index : 0)->hash;
        if (member->cause != PQBI_CAUSE_NONE)
            send_again(member, batch);
    } else if (!connection->send.is_lone && is_lost(connection)) {
        describe_loss(connection, batch, batch, batch->status);
    }
}

/* The flight keeps the batch's statements until it is answered, so the caller gets copies. */
static void take_off_the_wire(pqb_batch *batch)
{
    pqb_batch copy;

    pqbi_batch_init(&copy, batch->flags);
    pqbi_copy_statements(&copy, batch);
    copy.data = batch->data;
    copy.has_owner = copy.in_pool = true;
    pqbi_pipeline_abandon(batch);
    pqbi_batch_release(batch);
    *batch = copy;
}

/* To give the connection up, as the core would, would fail the others on it. */
static void leave_unanswered(pqbi_send_member *member)
{
    pqb_batch *const batch = member->batch;

    if (batch->state == PQBI_IN_FLIGHT)
        take_off_the_wire(batch);
    pqbi_end_batch(batch, member->overdue_code, PQB_UNKNOWN);
    pqbi_describe_stop(batch, member->overdue_code, member->deadline_ms);
    pqbi_buffer_text(&batch->message, "\nThe server did not answer in time. Its commit may have "
                                      "reached the server.");
    member->state = PQBI_MEMBER_FINISHED;
}

/* ---- Batches in a shared transaction ---- */

static void trace_results(const pqb_pool *pool, const pqb_batch *batch)
{
    for (size_t i = 0; pool->trace != NULL && i < batch->count; i++)
        pool->trace(pool->trace_data, PQB_TRACE_RESULT, batch, i, pqbi_now_ns());
}

static void judge_after_failure(const pqbi_connection *connection, pqbi_send_member *member)
{
    const pqb_batch *const shared = &connection->shared;
    const size_t failed = shared->error_index;

    send_again(member, shared);
    if (failed < member->first || failed - member->first >= member->batch->count ||
        failed >= shared->count) {
        member->needs_own_transaction = failed == 0 || failed >= shared->count;
        return;
    }
    const pqbi_cause cause = cause_of(connection, shared);
    member->cause =
        cause != PQBI_CAUSE_NONE && cause != PQBI_CAUSE_STALE ? cause : PQBI_CAUSE_FAILED;
    member->failed_form = pqbi_form_of(shared, failed)->hash;
}

static void judge_sharer(pqbi_connection *connection, pqbi_send_member *member)
{
    pqb_batch *const shared = &connection->shared;

    member->state = PQBI_MEMBER_FINISHED;
    if (shared->outcome == PQB_COMMITTED) {
        pqbi_take_answers(member->batch, shared, member->first);
        trace_results(connection->pool, member->batch);
    } else if (never_ran(connection, member, shared)) {
        send_again(member, shared);
    } else if (shared->outcome != PQB_UNKNOWN && shared->outcome != PQB_UNCOMMITTED &&
               !is_lost(connection)) {
        judge_after_failure(connection, member);
    } else {
        pqbi_end_batch(member->batch, PQB_E_CONNECTION,
                       shared->outcome == PQB_UNCOMMITTED ? PQB_UNKNOWN : shared->outcome);
        describe_loss(connection, member->batch, shared,
                      shared->status == PQB_E_MEMORY ? PQB_E_MEMORY : PQB_E_CONNECTION);
    }
}

static void count_merged(pqbi_pool_send *send, const pqb_batch *batch)
{
    for (size_t i = 0; (batch->flags & PQB_MERGE) && i < batch->count; i++)
        send->merged += (batch->statements[i].marks & PQBI_WAS_MERGED) != 0;
}

void pqbi_decide_outcomes(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->count; n++) {
        pqbi_send_member *const member = &send->members[n];
        const bool shares = member->sharing == PQBI_SHARES_TRANSACTION;
        const bool is_answered =
            (shares ? &connection->shared : member->batch)->state == PQBI_FINISHED;

        /* Somebody must stay to read the rest. */
        if (member->overdue_code == 0 &&
            (!is_answered || (n + 1 == send->count && pqb_in_flight(connection->conn) > 0)))
            continue;
        if (!is_answered)
            leave_unanswered(member);
        else if (shares)
            judge_sharer(connection, member);
        else
            judge_sealed(connection, member);
        if (member->state == PQBI_MEMBER_FINISHED)
            count_merged(send, member->batch);
    }
}
