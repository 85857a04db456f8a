/*
 * Decides what each batch of a send is told. No error of a shared transaction is passed on, since
 * it may be another caller's, or hold their values: its batches go again, and fail by themselves if
 * they must.
 */
#include "calls/pool/pool.h"

/* A batch that a lost connection never began to run may have another, but not for ever. */
enum { MOST_SENDS = 8 };

#define IN_FAILED_TRANSACTION "25P02"

static bool has_sqlstate(const pqb_batch *batch, const char *sqlstate_or_class)
{
    return strncmp(batch->sqlstate, sqlstate_or_class, strlen(sqlstate_or_class)) == 0;
}

/* A statement that was prepared before a table changed fails so. The core mends only a lone one. */
static bool may_be_stale(const pqb_batch *batch)
{
    return has_sqlstate(batch, "42") || has_sqlstate(batch, "0A000") ||
           has_sqlstate(batch, "26000") || has_sqlstate(batch, "XX000");
}

static void send_again(pqbi_pool_request *member, const pqb_batch *sent)
{
    member->fate = PQBI_GOES_AGAIN;
    member->has_run |= sent->outcome != PQB_SKIPPED;
}

/* The error may be a NOWAIT's or a cancel's, but a harmless batch can go again in any case. */
static bool may_have_met_limit(const pqbi_pool_send *send, const pqb_batch *sent)
{
    return pqbi_has_limits(send->limits) &&
           (has_sqlstate(sent, PQBI_LOCK_NOT_AVAILABLE) || has_sqlstate(sent, PQBI_QUERY_CANCELED));
}

/* With no limit it cannot give way a second time. */
static void give_way(pqbi_pool_request *member, const pqb_batch *sent)
{
    pqbi_share_at_most(&member->most, PQBI_ALONE, PQBI_WHY_POOL_GAVE_WAY);
    if (has_sqlstate(sent, PQBI_QUERY_CANCELED))
        member->trouble = PQBI_TROUBLE_SLOW;
    else if (pqbi_shares(member))
        member->trouble = PQBI_TROUBLE_BLOCKED;
}

/* The server refuses all that was sent behind a prelude that has failed. */
static bool was_refused(const pqbi_pool_send *send, const pqb_batch *sent)
{
    return send->has_lost_prelude && pqb_nothing_kept(sent) &&
           (sent->status == PQB_E_CHAIN || has_sqlstate(sent, IN_FAILED_TRANSACTION) ||
            sent->status == PQB_E_USAGE);
}

static bool is_lost(const pqbi_connection *connection)
{
    return *pqb_conn_error_message(connection->conn) != '\0';
}

static bool never_ran(const pqbi_connection *connection, const pqbi_pool_request *member,
                      const pqb_batch *sent)
{
    return sent->outcome == PQB_SKIPPED && member->sends < MOST_SENDS && is_lost(connection) &&
           sent->status == PQB_E_CONNECTION && !sent->has_callbacks;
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

static void judge_sealed(pqbi_connection *connection, pqbi_pool_request *member)
{
    pqbi_pool_send *const send = &connection->send;
    pqb_batch *const batch = member->batch;

    member->fate = PQBI_IS_FINISHED;
    send->is_dirty |= !send->is_lone && (batch->outcome == PQB_SKIPPED || send->has_lost_prelude);
    if (batch->status == PQB_OK)
        return;
    if (never_ran(connection, member, batch) ||
        (was_refused(send, batch) && member->sends < MOST_SENDS)) {
        send_again(member, batch);
    } else if (member->sharing.level == PQBI_SHARES_SEND && pqb_nothing_kept(batch) &&
               (batch->status == PQB_E_STATEMENT || batch->status == PQB_E_COMMIT) &&
               (may_have_met_limit(send, batch) || (!send->is_lone && may_be_stale(batch)))) {
        send_again(member, batch);
        member->failed = batch->error_index < batch->count ? batch->error_index : 0;
        give_way(member, batch);
    } else if (!send->is_lone && is_lost(connection) && batch->status != PQB_E_STATEMENT &&
               batch->status != PQB_E_COMMIT) {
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
    copy.deadline_ms = batch->deadline_ms;
    copy.has_owner = copy.is_handed_over = true;
    pqbi_abandon(batch);
    pqbi_batch_release(batch);
    *batch = copy;
}

/* To give the connection up, as the core would, would fail the others on it. */
static void leave_unanswered(pqbi_pool_send *send, pqbi_pool_request *member)
{
    pqb_batch *const batch = member->batch;
    const bool may_commit = !send->is_trial || !pqbi_shares(member);

    if (batch->state == PQBI_IN_FLIGHT)
        take_off_the_wire(batch);
    send->is_dirty = true;
    pqbi_stop_batch(batch, member->overdue_code, may_commit ? PQB_UNKNOWN : PQB_ROLLED_BACK);
    pqbi_buffer_text(&batch->message, "\nThe server did not answer in time.");
    if (may_commit)
        pqbi_buffer_text(&batch->message, " Its commit may have reached the server.");
    member->fate = PQBI_IS_FINISHED;
}

/* ---- Batches in a shared transaction ---- */

/* The member's statement that has this place, or else the number of its statements. */
static size_t statement_at(const pqbi_pool_request *member, size_t place)
{
    size_t i = 0;

    while (i < member->batch->count && pqbi_place_of(member, i) != place)
        i++;
    return i;
}

/* The same, for one that failed. All who missed a row count leave at once, to spare the others. */
static size_t statement_to_blame(const pqbi_pool_request *member, const pqb_batch *shared)
{
    for (size_t i = 0; shared->expectations > 0 && i < member->batch->count; i++) {
        const size_t place = pqbi_place_of(member, i);
        const pqbi_extra *const extra = place < shared->count ? pqbi_extra_of(shared, place) : NULL;
        const int64_t rows = pqb_affected(shared, place);
        if (extra != NULL && extra->least >= 0 && rows >= 0 &&
            (rows < extra->least || rows > extra->most))
            return i;
    }
    return shared->error_index < shared->count ? statement_at(member, shared->error_index)
                                               : member->batch->count;
}

static void judge_after_failure(const pqbi_connection *connection, pqbi_pool_request *member)
{
    const pqb_batch *const shared = &connection->own;

    send_again(member, shared);
    if (shared->status == PQB_OK || was_refused(&connection->send, shared))
        return;
    member->failed = statement_to_blame(member, shared);
    /* An error at the commit, or in a statement of the pool's, may be anybody's. */
    if (member->failed < member->batch->count || shared->error_index >= shared->count ||
        shared->error_index < connection->send.first_copy)
        pqbi_share_at_most(&member->most, PQBI_SHARES_SEND, PQBI_WHY_POOL_UNDONE);
    if (member->failed == member->batch->count)
        return;
    if (pqbi_place_of(member, member->failed) == shared->error_index &&
        may_have_met_limit(&connection->send, shared))
        give_way(member, shared);
    else
        member->trouble = PQBI_TROUBLE_FAILED;
}

/* Whoever ended the session meant the statement that was running, and not its companions. */
static bool outlives_loss(const pqbi_pool_request *member, const pqb_batch *shared)
{
    size_t running = 0;

    while (running < shared->count && pqb_affected(shared, running) >= 0)
        running++;
    return shared->outcome == PQB_ROLLED_BACK && shared->status == PQB_E_CONNECTION &&
           member->sends < MOST_SENDS && statement_at(member, running) == member->batch->count;
}

static void judge_sharer(pqbi_connection *connection, pqbi_pool_request *member)
{
    const pqb_pool *const pool = connection->pool;
    pqb_batch *const shared = &connection->own;

    member->fate = PQBI_IS_FINISHED;
    if (shared->outcome == PQB_COMMITTED && !connection->send.is_trial) {
        connection->send.has_committed = true;
        pqbi_take_answers(member, shared);
        for (size_t i = 0; pool->trace != NULL && i < member->batch->count; i++)
            pool->trace(pool->trace_data, PQB_TRACE_RESULT, member->batch, i, pqbi_now_ns());
    } else if (never_ran(connection, member, shared) || outlives_loss(member, shared)) {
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

/* In a pool, what keeps a statement from its like is most often that its batch went by itself. */
static void note_merging(pqbi_pool_send *send, const pqbi_pool_request *member)
{
    pqb_batch *const batch = member->batch;

    for (size_t i = 0; (batch->flags & PQB_MERGE) && i < batch->count; i++) {
        pqbi_statement *const statement = &batch->statements[i];
        if (statement->marks & PQBI_WAS_MERGED)
            send->merged++;
        else if (pqbi_shares(member) && batch->outcome != PQB_COMMITTED &&
                 batch->outcome != PQB_SKIPPED)
            statement->why_single = PQBI_WHY_POOL_LOST;
        else if (!pqbi_shares(member) && (statement->why_single == PQBI_WHY_ALONE ||
                                          statement->why_single == PQBI_WHY_SHORT_RUN))
            statement->why_single = (uint8_t)member->sharing.why;
    }
}

/* A batch that was stopped has not shown whether its prelude was kept. */
static void doubt_limits(pqbi_connection *connection, const pqb_batch *sent)
{
    if (connection->send.sets_limits && sent->status != PQB_OK && sent->status != PQB_E_STATEMENT)
        connection->session.limits = (pqbi_limits){PQBI_LIMITS_UNKNOWN, PQBI_LIMITS_UNKNOWN};
}

void pqbi_decide_outcomes(pqbi_connection *connection)
{
    pqbi_pool_send *const send = &connection->send;
    pqbi_pool_request *const first = connection->members[0];

    if (send->is_lone && first->overdue_code != 0 && pqb_in_flight(connection->conn) > 0) {
        send->is_left = send->clears_until > pqbi_now_ns();
        if (!send->is_left)
            pqbi_give_up(connection->conn, first->overdue_code,
                         "the server did not answer in time");
    }
    if (pqbi_is_errand(send)) {
        if (send->asked != NULL ? !pqbi_advance_asking(connection)
                                : pqb_in_flight(connection->conn) > 0 && !send->is_left)
            return;
        first->fate = PQBI_GOES_AGAIN;
        doubt_limits(connection, &connection->own);
        return;
    }

    for (size_t n = 0; n < send->count; n++) {
        pqbi_pool_request *const member = connection->members[n];
        const bool shares = pqbi_shares(member);
        const pqb_batch *const sent = shares ? &connection->own : member->batch;
        const bool is_answered = sent->state == PQBI_FINISHED;

        /* Somebody must stay to read the rest. */
        if (member->overdue_code == 0 &&
            (!is_answered || (n + 1 == send->count && pqb_in_flight(connection->conn) > 0)))
            continue;
        send->has_lost_prelude |= is_answered && sent->status == PQB_E_CHAIN;
        doubt_limits(connection, sent);
        if (!is_answered)
            leave_unanswered(send, member);
        else if (shares)
            judge_sharer(connection, member);
        else
            judge_sealed(connection, member);
        if (member->fate == PQBI_IS_FINISHED)
            note_merging(send, member);
    }
}
