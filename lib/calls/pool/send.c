/* Drives one send, from its connection's reservation until the last of its batches has left. */
#include "calls/pool/pool.h"

enum { MOST_SHARED_TRIES = 2, LONGEST_REST = 16 };

/* ---- Deadlines and cancels ---- */

/* When a batch that has been stopped waits no longer for its answer. 0 if it will not be. */
static int64_t overdue_at(const pqbi_connection *connection, const pqbi_pool_request *request)
{
    const int64_t grace_ms = pqb_option_value(connection->conn, PQB_OPT_CANCEL_GRACE_MS);
    return request->stop_at != 0 ? request->stop_at + grace_ms * PQBI_NS_PER_MS : 0;
}

static bool is_cancelled(const pqbi_pool_request *request)
{
    return request->stop_code == PQB_E_CANCELLED;
}

/* The core ends a lone batch by itself, but not what was sent before it. */
static bool is_left_to_core(const pqbi_pool_send *send)
{
    return send->is_lone && send->members[0].batch->state != PQBI_FINISHED;
}

int pqbi_send_timeout_ms(const pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;
    int64_t due = 0;

    if (connection->state == PQBI_CONNECTION_RESERVED ||
        (send->is_lone && !send->is_cancelled && is_cancelled(send->members[0].request)))
        return 0;
    for (size_t n = 0; !is_left_to_core(send) && n < send->count; n++)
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
    for (size_t n = 0; !is_left_to_core(send) && n < send->count; n++) {
        pqbi_send_member *const member = &send->members[n];
        const int64_t due = overdue_at(connection, member->request);
        if (due != 0 && due <= now)
            member->overdue_code = member->request->stop_code;
    }
}

/* ---- Leaving ---- */

static pqbi_sharing_level next_sharing(const pqbi_send_member *member)
{
    const pqbi_pool_request *const request = member->request;

    if (member->cause != PQBI_CAUSE_NONE && member->cause != PQBI_CAUSE_FAILED)
        return PQBI_ALONE;
    if (request->sharing == PQBI_SHARES_TRANSACTION &&
        (member->cause == PQBI_CAUSE_FAILED || member->needs_own_transaction ||
         request->sends >= MOST_SHARED_TRIES))
        return PQBI_SHARES_SEND;
    return request->sharing;
}

static void requeue(const pqbi_connection *connection, const pqbi_send_member *member, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    pqbi_pool_request *const request = member->request;
    const pqbi_cause cause = member->cause;

    request->sharing = next_sharing(member);
    request->has_run |= member->has_run;
    request->has_given_way |= cause == PQBI_CAUSE_BLOCKED || cause == PQBI_CAUSE_SLOW;
    request->can_give_way &= cause != PQBI_CAUSE_STALE;
    /* In a line, a wait for a lock has cost no shared transaction anything. */
    if (member->sharing == PQBI_SHARES_TRANSACTION || cause == PQBI_CAUSE_SLOW)
        pqbi_debts_add(&pool->debts, member->failed_form, cause);
    if (cause == PQBI_CAUSE_BLOCKED && connection->send.is_lone)
        request->rests_until =
            now + (int64_t)pqbi_lock_wait_ms(pool) * PQBI_NS_PER_MS *
                      (request->sends < LONGEST_REST ? request->sends : LONGEST_REST);
    PQBI_POOL_COUNT(pool, RESENDS)++;
    pqbi_request_requeue(pool, request);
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
            PQBI_POOL_COUNT(pool, SHARED) += member->sharing == PQBI_SHARES_TRANSACTION &&
                                             member->batch->outcome == PQB_COMMITTED;
            pqbi_request_finish(pool, member->request);
            break;
        case PQBI_MEMBER_AGAIN:
            requeue(connection, member, now);
            break;
        }
    }
    pool->in_sends -= send->count - staying;
    send->count = staying;
    PQBI_POOL_COUNT(pool, MERGED) += send->merged;
    send->merged = 0;
}

/* A driver works only for as long as it has a batch in the send. */
static void keep_driven(pqbi_connection *connection)
{
    const pqbi_pool_send *const send = &connection->send;

    for (size_t n = 0; n < send->count; n++)
        if (pqbi_driver_for(connection->pool, send->members[n].request) == connection->driver)
            return;
    connection->driver = pqbi_driver_for(connection->pool, send->members[send->count - 1].request);
    pqbi_request_wake(connection->pool, connection->driver);
}

/* The limits bound each statement and not their sum, so sends that take long are made smaller. */
static void note_duration(pqbi_connection *connection, int64_t now)
{
    pqb_pool *const pool = connection->pool;
    const size_t count = connection->send.first_count;
    const int64_t took = now - connection->send.started_at;
    const int64_t limit = PQBI_POOL_OPTION(pool, GIVE_WAY_MS) * PQBI_NS_PER_MS;

    /* It counts from the round trip, and allows for one statement that has given way. */
    if (took - connection->quickest_send > 2 * limit && count > 1)
        pool->most_members = (count + 1) / 2;
    else if (count >= pool->most_members && took - connection->quickest_send < limit)
        pool->most_members = 2 * count < PQBI_MOST_MEMBERS ? 2 * count : PQBI_MOST_MEMBERS;
    connection->quickest_send = pqbi_earlier(connection->quickest_send, took);
}

/* ---- A step ---- */

static bool all_are_judged(const pqbi_pool_send *send)
{
    for (size_t n = 0; n < send->count; n++)
        if (send->members[n].state == PQBI_MEMBER_WAITING)
            return false;
    return true;
}

/* The shared transaction's merged results may be large, and the next shared transaction may be a
 * long time coming. */
static void tidy_up(pqbi_connection *connection)
{
    if (!pqb_is_clean(connection->conn) ||
        (connection->send.sets_limits && connection->own.status != PQB_OK) ||
        (pqbi_send_tidies_session(&connection->send) && connection->lifting.status != PQB_OK))
        pqbi_connection_disconnect(connection);
    if (connection->send.has_shared)
        pqb_batch_clear(&connection->shared);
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
    if (connection->send.is_lone && first->deadline_ms > 0) {
        const int left_ms = pqbi_ms_until(first->stop_at);
        connection->send.lone_deadline_ms = left_ms > 0 ? left_ms : 1;
    }
    return true;
}

/* The core keeps a lone batch's deadline, and a cancel raises the wake: so this needs no lock. */
static void launch(pqbi_connection *connection, bool may_sleep)
{
    pqbi_launch(connection);
    if (may_sleep && is_left_to_core(&connection->send))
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
    release_members(connection, now);
    if (connection->send.count > 0) {
        keep_driven(connection);
    } else {
        note_duration(connection, now);
        pqbi_connection_release(connection, now);
    }
    return now;
}
