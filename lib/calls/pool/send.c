/* Drives one send, from its connection's reservation until the last of its batches has left. */
#include "calls/pool/pool.h"

enum {
    MOST_SHARED_TRIES = 6,
    WARY_SENDS = 100,
    /* A cancel has to connect, and the answer to come back. */
    TRIPS_OF_A_CANCEL = 3
};

/* ---- Deadlines and cancels ---- */

/* When a batch that has been stopped waits no longer for its answer. 0 if it will not be. */
static int64_t overdue_at(const pqbi_connection *connection, const pqbi_pool_request *request)
{
    const bool is_lone = connection->send.is_lone;

    if (request->stop_at == 0 || connection->send.clears_until != 0)
        return pqbi_earlier(request->stop_at, connection->send.clears_until);
    /* The core ends a lone batch after that grace by itself. */
    const int64_t after_grace =
        is_lone ? 0
                : request->stop_at +
                      pqb_option_value(connection->conn, PQB_OPT_CANCEL_GRACE_MS) * PQBI_NS_PER_MS;
    if (request->stop_code != PQB_E_DEADLINE)
        return after_grace;
    const int64_t trip =
        connection->quickest_send > 0 ? connection->quickest_send : connection->opening_ns;
    return pqbi_earlier(after_grace,
                        request->stop_at + trip * (is_lone ? TRIPS_OF_A_CANCEL : 1) +
                            PQBI_POOL_OPTION(connection->pool, DEADLINE_GRACE_MS) * PQBI_NS_PER_MS);
}

static bool owes_cancel(const pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;
    return send->is_lone && !send->is_cancelled && send->clears_until == 0 &&
           connection->members[0]->stop_code == PQB_E_CANCELLED;
}

int pqbi_send_timeout_ms(const pqbi_connection *connection)
{
    int64_t due = 0;

    if (connection->state == PQBI_CONNECTION_RESERVED || owes_cancel(connection))
        return 0;
    for (size_t n = 0; n < connection->send.count; n++)
        due = pqbi_earlier(due, overdue_at(connection, connection->members[n]));
    return pqbi_timeout_or(pqb_timeout_ms(connection->conn), due);
}

static void note_stops(pqbi_connection *connection, int64_t now)
{
    if (owes_cancel(connection)) {
        connection->send.is_cancelled = true;
        pqb_cancel(connection->conn);
    }
    for (size_t n = 0; n < connection->send.count; n++)
        if (pqbi_has_come(overdue_at(connection, connection->members[n]), now))
            connection->members[n]->overdue_code = connection->members[n]->stop_code;
}

/* ---- Leaving ---- */

/* All who meet one lock give way, so a form is charged again only once its culprit has got past. */
static void charge_form(const pqbi_connection *connection, pqbi_pool_request *member)
{
    pqbi_pool_record *const record = pqbi_record_at(connection->pool, member, member->failed);

    if (record == NULL || (record->has_culprit && member->trouble != PQBI_TROUBLE_FAILED))
        return;
    /* A form that left its turns for a wait would make other pools wait, and leave theirs too. */
    if (member->trouble == PQBI_TROUBLE_BLOCKED && connection->send.turns != 0)
        return;
    pqbi_note_trouble(record, member->trouble, connection->session.may_take_turns);
    if (member->trouble == PQBI_TROUBLE_FAILED) {
        record->wary_sends = WARY_SENDS;
        return;
    }
    record->has_culprit = true;
    record->holders++;
    member->culprit_of = record;
}

static void note_resend(const pqbi_connection *connection, pqbi_pool_request *member)
{
    pqb_pool *const pool = connection->pool;

    if (member->sends >= MOST_SHARED_TRIES)
        pqbi_share_at_most(&member->most, PQBI_SHARES_SEND, PQBI_WHY_POOL_UNDONE);
    if (member->trouble != PQBI_TROUBLE_NONE)
        charge_form(connection, member);
    /* It will hold a connection for long, so those whom it has delayed go first. */
    if (member->most.level == PQBI_ALONE)
        member->sequence = ++pool->sequence;
    PQBI_POOL_COUNT(pool, RESENDS)++;
}

static void requeue(pqb_pool *pool, pqbi_pool_request *request, int64_t now)
{
    if (request->most.level >= PQBI_ALONE) {
        request->crowd->size--;
        request->crowd = &pool->crowds[PQBI_CROWD_OTHERS];
        request->crowd->size++;
    }
    pqbi_request_queue(pool, request, now);
}

static void finish(pqbi_connection *connection, pqbi_pool_request *member, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    const pqbi_pool_send *const send = &connection->send;
    const pqb_batch *const batch = member->batch;

    PQBI_POOL_COUNT(pool, SHARED) += pqbi_shares(member) && batch->outcome == PQB_COMMITTED;
    pqbi_note_risk(pool, member);
    if (send->has_resets && member->may_follow)
        pqbi_note_run(pool, member,
                      now - send->last_unshared_at - connection->quickest_send <
                          PQBI_POOL_OPTION(pool, GIVE_WAY_MS) * PQBI_NS_PER_MS);
    for (size_t n = member->tenant.forms; send->has_resets && n < batch->forms.count; n++)
        if (batch->forms.items[n].what.traits & PQBI_SQL_CHANGES_MEANING)
            pool->guards_count_from = now;
    pqbi_request_finish(pool, member);
}

static void release_members(pqbi_connection *connection, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;
    size_t staying = 0;

    for (size_t n = 0; n < send->count; n++) {
        pqbi_pool_request *const member = connection->members[n];
        if (member->fate == PQBI_WAITS) {
            connection->members[staying++] = member;
            continue;
        }
        if (member->fate == PQBI_GOES_AGAIN && !pqbi_is_errand(send))
            note_resend(connection, member);
        if (member->fate == PQBI_GOES_AGAIN)
            requeue(connection->pool, member, now);
        else
            finish(connection, member, now);
        if (!pqbi_shares(member)) {
            send->first_unshared_at = send->unshared++ == 0 ? now : send->first_unshared_at;
            send->last_unshared_at = now;
        }
    }
    send->count = staying;
    PQBI_POOL_COUNT(connection->pool, MERGED) += send->merged;
    send->merged = 0;
}

/*
 * A driver works only for as long as it has a batch in the send. A thread comes before the loop,
 * which may be busy elsewhere when that thread's deadline passes.
 */
static void keep_driven(pqbi_connection *connection)
{
    pqbi_pool_request *driver = &connection->pool->loop;

    for (size_t n = 0; n < connection->send.count; n++) {
        pqbi_pool_request *const request = connection->members[n];
        if (request == connection->driver)
            return;
        if (request->has_thread)
            driver = request;
    }
    if (driver == connection->driver)
        return;
    connection->driver = driver;
    pqbi_request_wake(connection->pool, driver);
}

/* ---- A step ---- */

/* Once every member has its fate. */
static void tidy_up(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->count; n++)
        if (connection->members[n]->fate == PQBI_WAITS)
            return;
    if ((send->has_resets && (send->is_dirty || !connection->session.can_reset)) ||
        (!send->is_left && !pqb_is_clean(connection->conn)))
        pqbi_connection_disconnect(connection);
    /* Merged results may be large, and the next shared transaction may be a long time coming. */
    if (send->has_shared || send->asked != NULL)
        pqb_batch_clear(&connection->own);
}

static void end_send(pqbi_connection *connection, int64_t now)
{
    const pqbi_pool_send *const send = &connection->send;

    PQBI_POOL_COUNT(connection->pool, SHARED_COMMITS) += send->has_committed;
    pqbi_read_guards(connection);
    pqbi_clear_prelude(connection);
    if (send->asked != NULL)
        pqbi_end_asking(send->asked, send->found);
    if (send->clears_until == 0)
        pqbi_crowd_note_send(connection, now);
    if (send->pings && connection->pg != NULL)
        pqbi_leave_if_read_only(connection, now);
    if (!send->is_left)
        connection->heard_at = now;
    pqbi_connection_release(connection, now);
}

/* False if there is no send: its request is in the queue again, or has got its loan. */
static bool start(pqbi_connection *connection, int64_t now)
{
    pqbi_pool_request *const first = connection->members[0];

    if (pqbi_has_come(first->stop_at, now) || !pqbi_connection_check(connection, now)) {
        requeue(connection->pool, first, now);
        pqbi_connection_release(connection, now);
        return false;
    }
    if (!pqbi_gather(connection, now)) {
        pqbi_request_finish(connection->pool, first);
        return false;
    }
    connection->state = PQBI_CONNECTION_SENDING;
    return true;
}

int64_t pqbi_send_advance(pqbi_connection *connection, bool may_sleep, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_request *const driver = connection->driver;
    const bool starts = connection->state == PQBI_CONNECTION_RESERVED;

    if (starts && !start(connection, now))
        return now;
    if (!starts)
        note_stops(connection, now);
    may_sleep &= !starts || connection->send.is_lone;
    const int timeout_ms = may_sleep ? pqbi_send_timeout_ms(connection) : 0;
    pqbi_wake_take(&connection->wake);
    driver->watching = connection;
    pqbi_pool_unlock(pool);

    if (starts)
        pqbi_launch(connection);
    if (may_sleep && pqb_in_flight(connection->conn) > 0)
        pqbi_await_or_wake(connection->conn, &connection->wake,
                           starts
                               ? pqbi_shorter_timeout(timeout_ms, pqb_timeout_ms(connection->conn))
                               : timeout_ms);
    else if (!starts)
        pqb_process(connection->conn);
    pqbi_decide_outcomes(connection);
    tidy_up(connection);

    now = pqbi_now_ns();
    pqbi_lock_take(&pool->lock);
    driver->watching = NULL;
    /* Those who go again must not find the answer that has failed them. */
    if (connection->send.has_lost_prelude)
        pqbi_read_guards(connection);
    release_members(connection, now);
    if (connection->send.count > 0)
        keep_driven(connection);
    else
        end_send(connection, now);
    return now;
}
