/* Decides when each flight may start, and feeds its steps to libpq, a window at a time. */
#include "base/os/socket.h"
#include "core/pipeline/internal.h"

enum { LIBPQ_SENDS_AT = 8192, COPY_PIECE = 16 * 1024 };

void pqbi_send_step(pqbi_plan *plan, const pqbi_step *step)
{
    pqbi_flight *const flight = PQBI_CONTAINER(plan, pqbi_flight, plan);
    pqb_conn *const conn = flight->conn;

    /* The reply is expected even if libpq fails, since a part of the step may have gone. */
    if (step->action != PQBI_DO_FLUSH && !pqbi_has_fault(conn) &&
        !pqbi_expect_reply(flight, &step->purpose))
        pqbi_fault(conn, PQBI_FAULT_MEMORY, NULL);
    /* A Sync behind a step that was not sent would commit a batch with a statement missing. */
    if (pqbi_has_fault(conn)) {
        if (step->purpose.entry != NULL)
            pqbi_cache_undo_close(&conn->session->cache, step->purpose.entry);
        return;
    }
    conn->has_sent = true;
    if (step->action == PQBI_DO_COPY)
        conn->copy.state = PQBI_COPY_AWAITING;
    pqbi_link_send(&conn->link, step->action, step->name, &step->request);
}

/* Inlined, its room would be on the stack of every turn. */
__attribute__((noinline)) static void send_copy_data(pqb_conn *conn)
{
    pqbi_flight *const flight = pqbi_first_flight(conn);
    const pqbi_position position = pqbi_reply_at(conn, 0)->purpose.position;
    const pqbi_extra *const extra = pqbi_extra_at(flight->batch, position);
    char room[COPY_PIECE];
    const char *bytes = NULL;
    size_t length = 0;

    if (flight->stop != PQB_OK) {
        bytes = "the batch was stopped";
    } else if (extra->source != NULL) {
        const int64_t filled = extra->source(extra->data, room, sizeof room);
        if (filled < 0 || filled > COPY_PIECE) {
            pqbi_statement_at(flight->batch, position)->marks |= PQBI_CALLBACK_FAILED;
            bytes = "the caller's source of data reported a failure";
        } else if (filled > 0) {
            bytes = room;
            length = (size_t)filled;
        }
    } else if (conn->copy.sent < extra->copy_length) {
        const size_t left = extra->copy_length - conn->copy.sent;
        bytes = extra->copy_bytes + conn->copy.sent;
        length = left < COPY_PIECE ? left : COPY_PIECE;
    }
    conn->copy.sent += length;
    if (length == 0)
        conn->copy.state = PQBI_COPY_AWAITING;
    /* The server has asked for the data, which ended a round trip. */
    conn->replies.awaited = 0;
    conn->has_sent = true;
    pqbi_link_copy_put(&conn->link, bytes, length);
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
        send_copy_data(conn);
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
        pqbi_flight_move(flight, PQBI_PHASE_SENT);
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

/*
 * libpq sends by itself from 8 kB on, and once the socket is full it tries again, in vain, for
 * every message that it is given. Asking sends no packet.
 */
static bool has_room(const pqbi_link *link)
{
    return (pqbi_socket_wait(PQsocket(link->pg), POLLOUT, -1, 0) & POLLOUT) != 0;
}

void pqbi_feed(pqb_conn *conn, uint64_t window_end, int patience_ms)
{
    pqbi_link *const link = &conn->link;
    uint64_t next_look = link->given + (uint64_t)2 * LIBPQ_SENDS_AT;
    bool dry = false;

    if (link->blocked && has_room(link))
        pqbi_link_flush(link, patience_ms);
    while (!pqbi_has_fault(conn) && !link->blocked && link->given < window_end && !dry) {
        dry = !advance(conn);
        if (link->given >= next_look && link->given < window_end) {
            link->blocked |= !has_room(link);
            next_look = link->given + LIBPQ_SENDS_AT;
        }
    }
    if (link->unflushed && !link->blocked)
        pqbi_link_flush(link, patience_ms);
    if (pqbi_has_fault(conn))
        return;

    conn->more |= !dry && !link->blocked;
    /* What is sent while an earlier round trip is under way shares it, and costs no wait. */
    if (dry && conn->has_sent && conn->replies.awaited == 0) {
        conn->replies.awaited = conn->replies.count;
        conn->counter[PQB_COUNT_WAITS] += conn->replies.count > 0;
    }
    conn->has_sent &= !dry;
    if (conn->settings.trace != NULL && !link->blocked)
        trace_sent(conn);
}
