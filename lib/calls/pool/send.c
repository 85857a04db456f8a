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

    if (request->stop_at == 0)
        return 0;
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

static bool is_cancelled(const pqbi_pool_request *request)
{
    return request->stop_code == PQB_E_CANCELLED;
}

int pqbi_send_timeout_ms(const pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;
    int64_t due = 0;

    if (connection->state == PQBI_CONNECTION_RESERVED ||
        (send->is_lone && !send->is_cancelled && is_cancelled(send->members[0].request)))
        return 0;
    for (size_t n = 0; n < send->count; n++)
        due = pqbi_earlier(due, overdue_at(connection, send->members[n].request));
    return pqbi_timeout_or(pqb_timeout_ms(connection->conn), due);
}

static void note_stops(pqbi_connection *connection, int64_t now)
{
    pqbi_pool_send *const send = &connection->send;

    if (send->is_lone && !send->is_cancelled && is_cancelled(send->members[0].request)) {
        send->is_cancelled = true;
        pqb_cancel(connection->conn);
    }
    for (size_t n = 0; n < send->count; n++) {
        pqbi_send_member *const member = &send->members[n];
        const int64_t due = overdue_at(connection, member->request);
        if (due != 0 && due <= now)
            member->overdue_code = member->request->stop_code;
    }
}

/* ---- Leaving ---- */

/* All who meet one lock give way, so a form is charged again only once its culprit has got past. */
static void charge_form(const pqbi_connection *connection, const pqbi_send_member *member)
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
    member->request->culprit_of = record;
}

static void requeue(const pqbi_connection *connection, const pqbi_send_member *member)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_request *const request = member->request;

    request->has_run |= member->has_run;
    pqbi_share_at_most(&request->sharing, member->next.level, member->next.why);
    if (request->sends >= MOST_SHARED_TRIES)
        pqbi_share_at_most(&request->sharing, PQBI_SHARES_SEND, PQBI_WHY_POOL_UNDONE);
    if (member->trouble != PQBI_TROUBLE_NONE)
        charge_form(connection, member);
    /* It will hold a connection for long, so those whom it has delayed go first. */
    if (member->next.level == PQBI_ALONE)
        request->sequence = ++pool->sequence;
    PQBI_POOL_COUNT(pool, RESENDS)++;
    pqbi_request_requeue(pool, request);
}

static void finish(pqbi_connection *connection, const pqbi_send_member *member, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    const pqb_batch *const batch = member->batch;
    const pqbi_tenant *const tenant = &member->request->tenant;

    PQBI_POOL_COUNT(pool, SHARED) += pqbi_shares(member) && batch->outcome == PQB_COMMITTED;
    pqbi_note_risk(pool, member);
    if (send->has_resets && member->request->may_follow)
        pqbi_note_run(pool->records, batch, tenant,
                      now - send->last_unshared_at - connection->quickest_send <
                          PQBI_POOL_OPTION(pool, GIVE_WAY_MS) * PQBI_NS_PER_MS);
    for (size_t n = tenant->forms; send->has_resets && n < batch->forms.count; n++)
        if (batch->forms.items[n].what.traits & PQBI_SQL_CHANGES_MEANING)
            pool->guards_count_from = now;
    pqbi_request_finish(pool, member->request);
}

static void release_members(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_send *const send = &connection->send;
    size_t staying = 0;

    for (size_t n = 0; n < send->count; n++) {
        const pqbi_send_member *const member = &send->members[n];
        switch (member->state) {
        case PQBI_MEMBER_WAITING:
            send->members[staying++] = *member;
            break;
        case PQBI_MEMBER_FINISHED:
            finish(connection, member, now);
            break;
        case PQBI_MEMBER_AGAIN:
            if (send->asked != NULL)
                pqbi_request_requeue(pool, member->request);
            else
                requeue(connection, member);
            break;
        }
        if (member->state != PQBI_MEMBER_WAITING && !pqbi_shares(member)) {
            send->first_unshared_at = send->unshared++ == 0 ? now : send->first_unshared_at;
            send->last_unshared_at = now;
        }
    }
    send->count = staying;
    PQBI_POOL_COUNT(pool, MERGED) += send->merged;
    send->merged = 0;
}

/*
 * A driver works only for as long as it has a batch in the send. A thread comes before the loop,
 * which may be busy elsewhere when that thread's deadline passes.
 */
static void keep_driven(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;
    pqbi_pool_request *driver = &connection->pool->loop;

    for (size_t n = 0; n < send->count; n++) {
        pqbi_pool_request *const request = send->members[n].request;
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

static bool all_are_judged(const pqbi_pool_send *send)
{
    for (size_t n = 0; n < send->count; n++)
        if (send->members[n].state == PQBI_MEMBER_WAITING)
            return false;
    return true;
}

static void tidy_up(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;

    if ((send->has_resets && (send->is_dirty || !connection->session.can_reset)) ||
        !pqb_is_clean(connection->conn))
        pqbi_connection_disconnect(connection);
    if (send->sets_limits && !send->has_resets)
        connection->session.limits = (pqbi_limits){PQBI_LIMITS_UNKNOWN, PQBI_LIMITS_UNKNOWN};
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
    connection->quickest_send = pqbi_earlier(connection->quickest_send, now - send->started_at);
    pqbi_crowd_note_send(connection, now - send->started_at - connection->quickest_send);
    if (connection->crowd != NULL)
        pqbi_await_return(connection->pool, connection->crowd, now);
    pqbi_connection_release(connection, now);
}

/* False if the connection has been given up, and its first request is in the queue again. */
static bool start(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_request *const first = connection->first;
    const bool is_stopped = first->stop_at != 0 && first->stop_at <= now;

    if (is_stopped || !pqbi_connection_check(connection, now)) {
        pqbi_request_requeue(pool, first);
        pqbi_connection_release(connection, now);
        return false;
    }
    pqbi_gather(connection, now);
    return true;
}

/* The core keeps a lone batch's deadline, and a cancel raises the wake: so this needs no lock. */
static void launch(pqbi_connection *connection, bool may_sleep)
{
    pqbi_launch(connection);
    if (may_sleep && connection->send.is_lone && pqb_in_flight(connection->conn) > 0)
        pqbi_await_or_wake(connection->conn, &connection->wake, pqb_timeout_ms(connection->conn));
}

int64_t pqbi_send_advance(pqbi_connection *connection, bool may_sleep, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_request *const driver = connection->driver;
    const bool starts = connection->state == PQBI_CONNECTION_RESERVED;
    int timeout_ms = 0;

    if (starts && !start(connection, now))
        return now;
    if (!starts) {
        note_stops(connection, now);
        timeout_ms = pqbi_send_timeout_ms(connection);
    }
    may_sleep &= !starts || !is_cancelled(connection->send.members[0].request);
    pqbi_wake_take(&connection->wake);
    driver->watching = connection;
    pqbi_pool_unlock(pool);

    if (starts)
        launch(connection, may_sleep);
    else if (may_sleep)
        pqbi_await_or_wake(connection->conn, &connection->wake, timeout_ms);
    else
        pqb_process(connection->conn);
    pqbi_decide_outcomes(connection);
    if (all_are_judged(&connection->send))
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
