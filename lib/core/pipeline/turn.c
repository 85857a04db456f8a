/*
 * One turn of the core, and what it must wait for before the next. A turn also stops flights at
 * their deadline, and decides when to ask the server to. While such a request is under way, no
 * batch starts and none ends, since it could hit another.
 */
#include "base/os/clock.h"
#include "base/os/socket.h"
#include "core/pipeline/internal.h"

enum {
    /*
     * libpq moves its whole buffer after each partial send, so it is never given much at once. The
     * window counts unsent bytes: the server holds replies back, so waiting for those could hang.
     */
    WINDOW = 64 * 1024,
    /* A cancel request has a socket of its own, which the caller's loop does not watch. */
    CANCEL_TICK_MS = 1,
    SHORTEST_PAUSE_NS = 10 * PQBI_NS_PER_MS,
    LONGEST_PAUSE_NS = 500 * PQBI_NS_PER_MS
};

static void check_deadlines(pqb_conn *conn, int64_t now)
{
    bool chain_expired = false;

    conn->next_deadline = 0;
    for (pqbi_flight *flight = pqbi_first_flight(conn), *next; flight != NULL; flight = next) {
        const bool shares_wire = pqbi_flight_has_dependents(flight);
        next = pqbi_next_flight(flight);
        if (flight->deadline == 0 || pqbi_flight_is_interrupted(flight))
            continue;
        /* Dependent batches share the wire, so the cancel for one may hit a later one. */
        if (flight->deadline > now && !(chain_expired && shares_wire)) {
            conn->next_deadline = pqbi_earlier(conn->next_deadline, flight->deadline);
            continue;
        }
        pqbi_flight_stop(flight, PQB_E_DEADLINE);
        chain_expired |= shares_wire;
        if (flight->phase == PQBI_PHASE_QUEUED && !shares_wire &&
            flight->kind != PQBI_FLIGHT_ROLLBACK && pqbi_previous_flight(flight) != NULL)
            pqbi_report(flight);
    }
}

static bool awaits_server(const pqbi_flight *flight)
{
    return flight != NULL && pqbi_flight_is_interrupted(flight) && flight->unanswered > 0;
}

/* After an error, all that is left of one transaction is its clean-up. */
static bool needs_cancel(const pqbi_flight *flight)
{
    return awaits_server(flight) && flight->plan.halt != PQBI_HALT_FAILED && flight->rollbacks == 0;
}

static int64_t give_up_at(const pqb_conn *conn)
{
    return conn->silent_since + conn->settings.option[PQB_OPT_CANCEL_GRACE_MS] * PQBI_NS_PER_MS;
}

/*
 * A request that arrives between two statements is ignored, so it is repeated. The pause is as long
 * as the server had been silent before it.
 */
static int64_t next_cancel_at(const pqb_conn *conn)
{
    const int64_t silence = conn->link.cancel_ended_at - conn->silent_since;
    const int64_t pause = silence < LONGEST_PAUSE_NS ? silence : LONGEST_PAUSE_NS;
    return conn->link.cancel_ended_at + (pause > SHORTEST_PAUSE_NS ? pause : SHORTEST_PAUSE_NS);
}

static void check_interrupts(pqb_conn *conn)
{
    if (conn->next_deadline != 0 && pqbi_now_ns() >= conn->next_deadline)
        check_deadlines(conn, pqbi_now_ns());
    if (!awaits_server(pqbi_first_flight(conn)) && conn->link.cancel == NULL) {
        conn->silent_since = 0;
        return;
    }

    const int64_t now = pqbi_now_ns();
    if (conn->silent_since == 0)
        conn->silent_since = now;
    if (now >= give_up_at(conn))
        pqbi_fault(conn, PQBI_FAULT_CANCEL_IGNORED, NULL);
    else if (needs_cancel(pqbi_first_flight(conn))
                 ? conn->link.cancel != NULL || now >= next_cancel_at(conn)
                 : !pqbi_cancel_is_quiet(&conn->link))
        pqbi_cancel_drive(&conn->link, conn->session->route.may_meet_pooler);
}

/*
 * After pqbi_collect this means that libpq is busy, or in a COPY. Nothing is read while an
 * answered flight waits for a cancel request to end.
 */
static bool wants_input(const pqb_conn *conn)
{
    const pqbi_flight *const flight = pqbi_first_flight(conn);
    return flight != NULL && !pqbi_flight_is_answered(flight) &&
           (conn->replies.count > 0 || conn->link.blocked);
}

static bool has_input(const pqb_conn *conn)
{
    return conn->readable || pqbi_link_holds_input(&conn->link);
}

static void read_once(pqb_conn *conn)
{
    conn->readable = false;
    pqbi_link_read(&conn->link);
    pqbi_collect(conn);
}

static bool goes_on(const pqb_conn *conn)
{
    return conn->flight_count > 0 && !pqbi_has_fault(conn);
}

/* With a command of the caller's under way, the socket is the caller's to read. */
static bool listens_while_idle(const pqb_conn *conn)
{
    return conn->notify != NULL && conn->flight_count == 0 && conn->loss == NULL &&
           pqbi_link_is_alive(&conn->link) && !pqbi_link_caller_is_busy(&conn->link);
}

static void hand_over_notifications(pqb_conn *conn)
{
    const pqbi_flight *const flight = pqbi_first_flight(conn);

    /* PQnotifies parses too, and would take the next flight's rows before they can be split. */
    if (flight != NULL && pqbi_flight_is_answered(flight))
        return;
    conn->may_hold_notifications = false;
    for (PGnotify *next; (next = PQnotifies(conn->link.pg)) != NULL; PQfreemem(next))
        conn->notify(conn->notify_data, next->relname, next->extra, next->be_pid);
}

void pqbi_turn(pqb_conn *conn, bool readable, int patience_ms)
{
    const uint64_t window_end = conn->link.given + WINDOW;

    conn->busy = true;
    (void)pqbi_cancels(conn);
    conn->more = false;
    conn->readable |= readable;

    /* A PQreset that failed, or is still under way, is announced by no event. */
    if (conn->flight_count > 0 && !pqbi_link_is_alive(&conn->link))
        pqbi_lose(conn, PQB_E_CONNECTION, "it was closed with batches in flight");
    pqbi_collect(conn);
    if (goes_on(conn) && wants_input(conn) && has_input(conn))
        read_once(conn);
    /* After the read, so that a reply that has come is not taken for silence. */
    if (goes_on(conn))
        check_interrupts(conn);

    /* A send that blocks reads as well, so there may be results after any feed. */
    while (goes_on(conn)) {
        pqbi_feed(conn, window_end, patience_ms);
        if (!pqbi_collect(conn))
            break;
    }
    if (listens_while_idle(conn) && has_input(conn))
        read_once(conn);
    if (pqbi_has_fault(conn))
        pqbi_tear_down(conn);
    if (conn->notify != NULL)
        hand_over_notifications(conn);
    conn->readable &= conn->flight_count > 0;
    conn->busy = false;
}

short pqb_events(const pqb_conn *conn)
{
    if (conn == NULL)
        return 0;
    if (conn->flight_count == 0)
        return listens_while_idle(conn) ? POLLIN : 0;
    return (short)((wants_input(conn) ? POLLIN : 0) | (conn->link.blocked ? POLLOUT : 0));
}

int pqbi_timeout_ms(const pqb_conn *conn)
{
    const pqbi_flight *const flight = pqbi_first_flight(conn);
    int64_t due = conn->next_deadline;

    if (flight == NULL)
        return listens_while_idle(conn) && (conn->may_hold_notifications || has_input(conn)) ? 0
                                                                                             : -1;
    if (conn->more || !pqbi_link_is_alive(&conn->link) || (wants_input(conn) && has_input(conn)) ||
        pqbi_wake_is_raised(&conn->wake))
        return 0;
    if (conn->link.cancel != NULL)
        return CANCEL_TICK_MS;
    if (awaits_server(flight))
        due = pqbi_earlier(due, conn->silent_since != 0 ? give_up_at(conn) : pqbi_now_ns());
    if (needs_cancel(flight))
        due = pqbi_earlier(due, next_cancel_at(conn));
    return due != 0 ? pqbi_ms_until(due) : -1;
}
