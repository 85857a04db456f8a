/* Drives one send, from its berth's reservation until the last of its batches has left. */
#include "calls/pool/pool.h"

enum { MOST_CONVOYS = 2, LONGEST_REST = 16 };

/* ---- Deadlines and cancels ---- */

/* When a batch that has been stopped waits no longer for its answer. 0 if it will not be. */
static int64_t overdue_at(const pqbi_berth *berth, const pqbi_ticket *ticket)
{
    const int64_t grace_ms = pqb_option_value(berth->conn, PQB_OPT_CANCEL_GRACE_MS);
    return ticket->stop_at != 0 ? ticket->stop_at + grace_ms * PQBI_NS_PER_MS : 0;
}

static bool is_cancelled(const pqbi_ticket *ticket)
{
    return ticket->stop_code == PQB_E_CANCELLED;
}

/* The core ends a lone batch by itself, but not what was sent before it. */
static bool is_left_to_core(const pqbi_pool_send *send)
{
    return send->is_lone && send->passengers[0].batch->state != PQBI_FINISHED;
}

int pqbi_send_timeout_ms(const pqbi_berth *berth)
{
    const pqbi_pool_send *const send = &berth->send;
    int64_t due = 0;

    if (berth->state == PQBI_BERTH_RESERVED ||
        (send->is_lone && !send->is_cancelled && is_cancelled(send->passengers[0].ticket)))
        return 0;
    for (size_t n = 0; !is_left_to_core(send) && n < send->count; n++)
        due = pqbi_earlier(due, overdue_at(berth, send->passengers[n].ticket));
    return pqbi_timeout_or(pqb_timeout_ms(berth->conn), due);
}

static void note_stops(pqbi_berth *berth, int64_t now)
{
    pqbi_pool_send *const send = &berth->send;

    if (send->is_lone && !send->is_cancelled && is_cancelled(send->passengers[0].ticket)) {
        send->is_cancelled = true;
        pqb_cancel(berth->conn);
    }
    for (size_t n = 0; !is_left_to_core(send) && n < send->count; n++) {
        pqbi_passenger *const passenger = &send->passengers[n];
        const int64_t due = overdue_at(berth, passenger->ticket);
        if (due != 0 && due <= now)
            passenger->overdue_code = passenger->ticket->stop_code;
    }
}

/* ---- Leaving ---- */

static pqbi_manner next_manner(const pqbi_passenger *passenger)
{
    const pqbi_ticket *const ticket = passenger->ticket;

    if (passenger->offence != PQBI_OFFENCE_NONE && passenger->offence != PQBI_OFFENCE_FAILED)
        return PQBI_ALONE;
    if (ticket->manner == PQBI_IN_CONVOY &&
        (passenger->offence == PQBI_OFFENCE_FAILED || passenger->must_leave_convoys ||
         ticket->sends >= MOST_CONVOYS))
        return PQBI_IN_LINE;
    return ticket->manner;
}

static void requeue(const pqbi_berth *berth, const pqbi_passenger *passenger, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    pqbi_ticket *const ticket = passenger->ticket;
    const pqbi_offence offence = passenger->offence;

    ticket->manner = next_manner(passenger);
    ticket->has_run |= passenger->has_run;
    ticket->has_given_way |= offence == PQBI_OFFENCE_BLOCKED || offence == PQBI_OFFENCE_SLOW;
    ticket->can_give_way &= offence != PQBI_OFFENCE_STALE;
    /* In a line, a wait for a lock has cost no convoy anything. */
    if (passenger->manner == PQBI_IN_CONVOY || offence == PQBI_OFFENCE_SLOW)
        pqbi_debts_add(&pool->debts, passenger->offending_form, offence);
    if (offence == PQBI_OFFENCE_BLOCKED && berth->send.is_lone)
        ticket->rests_until =
            now + (int64_t)pqbi_lock_wait_ms(pool) * PQBI_NS_PER_MS *
                      (ticket->sends < LONGEST_REST ? ticket->sends : LONGEST_REST);
    PQBI_POOL_COUNT(pool, RESENDS)++;
    pqbi_ticket_requeue(pool, ticket);
}

static void let_off(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    pqbi_pool_send *const send = &berth->send;
    size_t staying = 0;

    for (size_t n = 0; n < send->count; n++) {
        const pqbi_passenger *const passenger = &send->passengers[n];
        switch (passenger->verdict) {
        case PQBI_VERDICT_NONE:
            send->passengers[staying++] = *passenger;
            break;
        case PQBI_VERDICT_FINISHED:
            PQBI_POOL_COUNT(pool, SHARED) +=
                passenger->manner == PQBI_IN_CONVOY && passenger->batch->outcome == PQB_COMMITTED;
            pqbi_ticket_finish(pool, passenger->ticket);
            break;
        case PQBI_VERDICT_AGAIN:
            requeue(berth, passenger, now);
            break;
        }
    }
    pool->aboard -= send->count - staying;
    send->count = staying;
    PQBI_POOL_COUNT(pool, MERGED) += send->merged;
    send->merged = 0;
}

/* A driver works only for as long as it has a batch aboard. */
static void keep_driven(pqbi_berth *berth)
{
    const pqbi_pool_send *const send = &berth->send;

    for (size_t n = 0; n < send->count; n++)
        if (pqbi_driver_for(berth->pool, send->passengers[n].ticket) == berth->driver)
            return;
    berth->driver = pqbi_driver_for(berth->pool, send->passengers[send->count - 1].ticket);
    pqbi_ticket_wake(berth->pool, berth->driver);
}

/* The limits bound each statement and not their sum, so sends that take long are made smaller. */
static void note_duration(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    const size_t count = berth->send.first_count;
    const int64_t took = now - berth->send.started_at;
    const int64_t limit = PQBI_POOL_OPTION(pool, GIVE_WAY_MS) * PQBI_NS_PER_MS;

    /* It counts from the round trip, and allows for one statement that has given way. */
    if (took - berth->quickest_send > 2 * limit && count > 1)
        pool->most_aboard = (count + 1) / 2;
    else if (count >= pool->most_aboard && took - berth->quickest_send < limit)
        pool->most_aboard = 2 * count < PQBI_MOST_ABOARD ? 2 * count : PQBI_MOST_ABOARD;
    berth->quickest_send = pqbi_earlier(berth->quickest_send, took);
}

/* ---- A step ---- */

static bool all_are_judged(const pqbi_pool_send *send)
{
    for (size_t n = 0; n < send->count; n++)
        if (send->passengers[n].verdict == PQBI_VERDICT_NONE)
            return false;
    return true;
}

/* The convoy's merged results may be large, and the next convoy may be a long time coming. */
static void tidy_up(pqbi_berth *berth)
{
    if (!pqb_is_clean(berth->conn) || (berth->send.sets_limits && berth->own.status != PQB_OK) ||
        (pqbi_send_tidies_session(&berth->send) && berth->lifting.status != PQB_OK))
        pqbi_berth_disconnect(berth);
    if (berth->send.has_convoy)
        pqb_batch_clear(&berth->convoy);
}

/* False if the berth has been given up, and its lead is in the queue again. */
static bool start(pqbi_berth *berth, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    pqbi_ticket *const lead = berth->lead;
    const bool is_stopped = lead->stop_at != 0 && lead->stop_at <= now;

    if (is_stopped || !pqbi_berth_check(berth, now)) {
        pqbi_ticket_requeue(pool, lead);
        pqbi_berth_release(berth, now);
        return false;
    }
    pqbi_gather(berth, now);
    if (berth->send.is_lone && lead->deadline_ms > 0) {
        const int left_ms = pqbi_ms_until(lead->stop_at);
        berth->send.lone_deadline_ms = left_ms > 0 ? left_ms : 1;
    }
    return true;
}

/* The core keeps a lone batch's deadline, and a cancel raises the wake: so this needs no lock. */
static void launch(pqbi_berth *berth, bool may_sleep)
{
    pqbi_launch(berth);
    if (may_sleep && is_left_to_core(&berth->send))
        pqbi_await_or_wake(berth->conn, &berth->wake, pqb_timeout_ms(berth->conn));
}

int64_t pqbi_send_advance(pqbi_berth *berth, bool may_sleep, int64_t now)
{
    pqb_pool *const pool = berth->pool;
    pqbi_ticket *const driver = berth->driver;
    const bool starts = berth->state == PQBI_BERTH_RESERVED;
    int timeout_ms = 0;

    if (starts && !start(berth, now))
        return now;
    if (!starts) {
        note_stops(berth, now);
        timeout_ms = pqbi_send_timeout_ms(berth);
    }
    may_sleep &= !starts || !is_cancelled(berth->send.passengers[0].ticket);
    pqbi_wake_take(&berth->wake);
    driver->watching = berth;
    pqbi_pool_unlock(pool);

    if (starts)
        launch(berth, may_sleep);
    else if (may_sleep)
        pqbi_await_or_wake(berth->conn, &berth->wake, timeout_ms);
    else
        pqb_process(berth->conn);
    pqbi_judge_passengers(berth);
    if (all_are_judged(&berth->send))
        tidy_up(berth);

    now = pqbi_now_ns();
    pqbi_lock_take(&pool->lock);
    driver->watching = NULL;
    let_off(berth, now);
    if (berth->send.count > 0) {
        keep_driven(berth);
    } else {
        note_duration(berth, now);
        pqbi_berth_release(berth, now);
    }
    return now;
}
