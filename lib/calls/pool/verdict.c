/*
 * Decides what each batch of a send is told. No error of a convoy is passed on, since it may be
 * another caller's, or hold their values: its batches go again, and fail by themselves if they
 * must.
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
static pqbi_offence offence_of(const pqbi_berth *berth, const pqb_batch *batch)
{
    const pqbi_pool_send *const send = &berth->send;
    /* If the limits could not be set, those of an earlier send still hold. */
    const bool had_time_limit =
        send->limits.time_ms > 0 || (send->sets_limits && berth->own.status != PQB_OK);

    if (may_have_timed_out(batch, LOCK_NOT_AVAILABLE))
        return PQBI_OFFENCE_BLOCKED;
    if (may_have_timed_out(batch, PQBI_QUERY_CANCELED) && had_time_limit)
        return send->is_hurried ? PQBI_OFFENCE_HURRIED : PQBI_OFFENCE_SLOW;
    return may_be_stale(batch) ? PQBI_OFFENCE_STALE : PQBI_OFFENCE_NONE;
}

static void send_again(pqbi_passenger *passenger, const pqb_batch *sent)
{
    passenger->verdict = PQBI_VERDICT_AGAIN;
    passenger->has_run = sent->outcome != PQB_SKIPPED;
}

static bool is_lost(const pqbi_berth *berth)
{
    return *pqb_conn_error_message(berth->conn) != '\0';
}

static bool never_ran(const pqbi_berth *berth, const pqbi_passenger *passenger,
                      const pqb_batch *sent)
{
    return sent->outcome == PQB_SKIPPED && !passenger->is_last_try && is_lost(berth) &&
           sent->status == PQB_E_CONNECTION && !pqbi_batch_has_callbacks(sent);
}

/*
 * The server's last word may have details of whichever batch was running. Its first line has none
 * if it is about the connection, or an operator's doing.
 */
static void describe_loss(const pqbi_berth *berth, pqb_batch *batch, const pqb_batch *sent,
                          int code)
{
    const bool is_general =
        sent->sqlstate[0] == '\0' || has_sqlstate(sent, "08") || has_sqlstate(sent, "57");

    pqbi_batch_fail(batch, code,
                    is_general ? pqb_conn_error_message(berth->conn)
                               : "the connection was lost: the server's log says why");
    if (!is_general)
        batch->sqlstate[0] = '\0';
    if (batch->outcome == PQB_UNKNOWN)
        pqbi_buffer_text(&batch->message, "\nIts commit may have reached the server.");
}

/* ---- Batches that were sealed themselves ---- */

static void judge_sealed(pqbi_berth *berth, pqbi_passenger *passenger)
{
    pqb_batch *const batch = passenger->batch;

    passenger->verdict = PQBI_VERDICT_FINISHED;
    if (batch->status == PQB_OK)
        return;
    /* A chain is the pool's own, behind what tidies the session. */
    if (never_ran(berth, passenger, batch) ||
        (batch->status == PQB_E_CHAIN && !passenger->is_last_try)) {
        send_again(passenger, batch);
    } else if (passenger->manner == PQBI_IN_LINE && pqb_nothing_kept(batch) &&
               (batch->status == PQB_E_STATEMENT || batch->status == PQB_E_COMMIT)) {
        passenger->offence = offence_of(berth, batch);
        passenger->offending_form =
            pqbi_form_of(batch, batch->error_index < batch->count ? batch->error_index : 0)->hash;
        if (passenger->offence != PQBI_OFFENCE_NONE)
            send_again(passenger, batch);
    } else if (!berth->send.is_lone && is_lost(berth)) {
        describe_loss(berth, batch, batch, batch->status);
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
static void leave_unanswered(pqbi_passenger *passenger)
{
    pqb_batch *const batch = passenger->batch;

    if (batch->state == PQBI_IN_FLIGHT)
        take_off_the_wire(batch);
    pqbi_end_batch(batch, passenger->overdue_code, PQB_UNKNOWN);
    pqbi_describe_stop(batch, passenger->overdue_code, passenger->deadline_ms);
    pqbi_buffer_text(&batch->message, "\nThe server did not answer in time. Its commit may have "
                                      "reached the server.");
    passenger->verdict = PQBI_VERDICT_FINISHED;
}

/* ---- Batches in a convoy ---- */

static void trace_results(const pqb_pool *pool, const pqb_batch *batch)
{
    for (size_t i = 0; pool->trace != NULL && i < batch->count; i++)
        pool->trace(pool->trace_data, PQB_TRACE_RESULT, batch, i, pqbi_now_ns());
}

static void judge_after_failure(const pqbi_berth *berth, pqbi_passenger *passenger)
{
    const pqb_batch *const convoy = &berth->convoy;
    const size_t failed = convoy->error_index;

    send_again(passenger, convoy);
    if (failed < passenger->first || failed - passenger->first >= passenger->batch->count ||
        failed >= convoy->count) {
        passenger->must_leave_convoys = failed == 0 || failed >= convoy->count;
        return;
    }
    const pqbi_offence offence = offence_of(berth, convoy);
    passenger->offence = offence != PQBI_OFFENCE_NONE && offence != PQBI_OFFENCE_STALE
                             ? offence
                             : PQBI_OFFENCE_FAILED;
    passenger->offending_form = pqbi_form_of(convoy, failed)->hash;
}

static void judge_rider(pqbi_berth *berth, pqbi_passenger *passenger)
{
    pqb_batch *const convoy = &berth->convoy;

    passenger->verdict = PQBI_VERDICT_FINISHED;
    if (convoy->outcome == PQB_COMMITTED) {
        pqbi_take_answers(passenger->batch, convoy, passenger->first);
        trace_results(berth->pool, passenger->batch);
    } else if (never_ran(berth, passenger, convoy)) {
        send_again(passenger, convoy);
    } else if (convoy->outcome != PQB_UNKNOWN && convoy->outcome != PQB_UNCOMMITTED &&
               !is_lost(berth)) {
        judge_after_failure(berth, passenger);
    } else {
        pqbi_end_batch(passenger->batch, PQB_E_CONNECTION,
                       convoy->outcome == PQB_UNCOMMITTED ? PQB_UNKNOWN : convoy->outcome);
        describe_loss(berth, passenger->batch, convoy,
                      convoy->status == PQB_E_MEMORY ? PQB_E_MEMORY : PQB_E_CONNECTION);
    }
}

static void count_merged(pqbi_pool_send *send, const pqb_batch *batch)
{
    for (size_t i = 0; (batch->flags & PQB_MERGE) && i < batch->count; i++)
        send->merged += (batch->statements[i].marks & PQBI_WAS_MERGED) != 0;
}

void pqbi_judge_passengers(pqbi_berth *berth)
{
    pqbi_pool_send *const send = &berth->send;

    for (size_t n = 0; n < send->count; n++) {
        pqbi_passenger *const passenger = &send->passengers[n];
        const bool rides = passenger->manner == PQBI_IN_CONVOY;
        const bool is_answered =
            (rides ? &berth->convoy : passenger->batch)->state == PQBI_FINISHED;

        /* Somebody must stay to read the rest. */
        if (passenger->overdue_code == 0 &&
            (!is_answered || (n + 1 == send->count && pqb_in_flight(berth->conn) > 0)))
            continue;
        if (!is_answered)
            leave_unanswered(passenger);
        else if (rides)
            judge_rider(berth, passenger);
        else
            judge_sealed(berth, passenger);
        if (passenger->verdict == PQBI_VERDICT_FINISHED)
            count_merged(send, passenger->batch);
    }
}
