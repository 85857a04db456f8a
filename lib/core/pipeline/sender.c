/* Decides when each flight may start, and feeds its steps to libpq, a window at a time. */
#include "core/pipeline/internal.h"

/*
 * libpq moves its whole buffer after each partial send, so it is never given much at once. The
 * window counts unsent bytes: the server holds replies back, so waiting for those could hang.
 */
enum { WINDOW = 64 * 1024 };

void pqbi_send_step(pqbi_plan *plan, const pqbi_step *step)
{
    pqbi_flight *const flight = PQBI_CONTAINER(plan, pqbi_flight, plan);
    pqb_conn *const conn = flight->conn;

    if (conn->replies.count == conn->replies.capacity && !pqbi_replies_reserve(&conn->replies))
        pqbi_fault(conn, PQBI_FAULT_MEMORY, NULL);
    /* A Sync behind a step that was not sent would commit a batch with a statement missing. */
    if (pqbi_has_fault(conn)) {
        if (step->purpose.entry != NULL)
            pqbi_cache_undo_close(&conn->session->cache, step->purpose.entry);
        return;
    }

    /* Queued even if libpq fails, since a part of it may have gone. */
    if (step->action != PQBI_DO_FLUSH) {
        pqbi_replies_push(&conn->replies, flight, &step->purpose);
        flight->unanswered++;
    }
    conn->has_sent = true;
    if (step->action == PQBI_DO_COPY)
        conn->copy.state = PQBI_COPY_AWAITING;
    if (!pqbi_link_send(&conn->link, step->action, step->name, &step->request))
        pqbi_fault(conn, PQBI_FAULT_LINK, NULL);
}

/*
 * Whether the flight may yet send more, or be cancelled, in a way that the next must not overtake.
 */
static bool holds_back(const pqbi_flight *flight)
{
    return flight->phase != PQBI_PHASE_SENT || flight->doubt.suspicion != PQBI_SUSPECT_NOTHING ||
           flight->kind == PQBI_FLIGHT_ROLLBACK || flight->plan.asides.reset_count > 0 ||
           (flight->deadline != 0 && !pqbi_flight_has_dependents(flight)) ||
           pqbi_plan_holds_back(&flight->plan);
}

static bool may_start(const pqbi_flight *flight)
{
    const pqbi_flight *const previous = pqbi_previous_flight(flight);
    if (previous == NULL)
        return true;
    if (holds_back(previous) || flight->stop != PQB_OK || flight->batch->count == 0 ||
        !pqbi_plan_can_follow(&flight->plan, flight->conn->forecast))
        return false;
    if (pqbi_flight_has_dependents(previous) || pqbi_flight_has_dependents(flight))
        return pqbi_flight_has_dependents(previous) && pqbi_flight_has_dependents(flight);

    /*
     * A chained batch must know that the one before it has succeeded. Between tolerant ones only a
     * stop breaks the chain, and a flight that has been stopped holds back. So they need not wait.
     */
    const bool must_know = (flight->batch->flags & PQB_CHAINED) &&
                           !(flight->plan.terms.tolerant && previous->plan.terms.tolerant);
    return !must_know && flight->deadline == 0;
}

static void start(pqbi_flight *flight)
{
    pqb_conn *const conn = flight->conn;
    const bool is_first = pqbi_previous_flight(flight) == NULL;
    const pqbi_tx tx = is_first ? conn->server.transaction.state : conn->forecast;

    pqbi_flight_start(flight, tx);
    conn->forecast = flight->plan.survey.has_control ? PQBI_TX_UNSURE : tx;
    if (is_first)
        pqbi_plan_probe_route(&flight->plan);
}

/* False if nothing more can be sent until a reply comes. */
static bool advance(pqb_conn *conn)
{
    pqbi_flight *const flight = conn->sending;

    if (conn->copy.state == PQBI_COPY_SENDING) {
        pqbi_copy_send(conn);
        return true;
    }
    if (flight == NULL || conn->copy.state != PQBI_COPY_NONE ||
        (flight->phase == PQBI_PHASE_QUEUED && !may_start(flight)))
        return false;

    if (flight->phase == PQBI_PHASE_QUEUED)
        start(flight);
    const pqbi_plan_state state = pqbi_plan_advance(&flight->plan, flight->unanswered > 0);
    if (flight->plan.halt == PQBI_HALT_NO_MEMORY && flight->stop == PQB_OK)
        pqbi_flight_stop(flight, PQB_E_MEMORY);
    if (state == PQBI_PLAN_REVIEW)
        pqbi_review(flight);
    if (state == PQBI_PLAN_DONE)
        pqbi_flight_sent(flight);
    return state != PQBI_PLAN_WAIT;
}

static void trace_sent(const pqb_conn *conn)
{
    pqbi_flight *flight = conn->sending != NULL ? pqbi_previous_flight(conn->sending)
                                                : pqbi_flight_at(conn, conn->flights.previous);
    if (flight == NULL || flight->sent_traced)
        return;

    while (pqbi_previous_flight(flight) != NULL && !pqbi_previous_flight(flight)->sent_traced)
        flight = pqbi_previous_flight(flight);
    for (; flight != conn->sending; flight = pqbi_next_flight(flight)) {
        flight->sent_traced = true;
        if (flight->plan.next > 0)
            pqbi_trace(flight, PQB_TRACE_SENT, PQBI_NO_POSITION);
    }
}

static void flush(pqb_conn *conn)
{
    if (!pqbi_has_fault(conn) && !pqbi_link_flush(&conn->link, conn->patience_ms))
        pqbi_fault(conn, PQBI_FAULT_LINK, NULL);
}

/* What is sent while an earlier round trip is under way shares it, and costs no wait of its own. */
static void count_round_trip(pqb_conn *conn)
{
    const pqbi_replies *const replies = &conn->replies;

    if (conn->has_sent && !conn->waiting && replies->count > 0) {
        conn->counter[PQB_COUNT_WAITS]++;
        conn->waiting = true;
        pqbi_replies_at(replies, replies->count - 1)->ends_round_trip = true;
    }
    conn->has_sent = false;
}

void pqbi_feed(pqb_conn *conn)
{
    pqbi_link *const link = &conn->link;
    bool dry = false;

    if (link->blocked && pqbi_link_has_room(link))
        flush(conn);
    while (!pqbi_has_fault(conn) && !link->blocked && link->given < WINDOW && !dry) {
        dry = !advance(conn);
        if (link->given >= link->next_look && link->given < WINDOW)
            link->blocked |= !pqbi_link_has_room(link);
    }
    if (link->unflushed && !link->blocked)
        flush(conn);
    if (pqbi_has_fault(conn))
        return;

    conn->more |= !dry && !link->blocked;
    if (dry)
        count_round_trip(conn);
    if (conn->settings.trace != NULL && !link->blocked)
        trace_sent(conn);
}
