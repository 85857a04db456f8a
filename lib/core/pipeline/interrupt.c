/*
 * Stops flights at their deadline or at pqb_cancel, and decides when to ask the server to. While a
 * request is under way, no batch starts and none ends, since it could hit another.
 */
#include "base/os/clock.h"
#include "core/pipeline/internal.h"

/* The request has a socket of its own, which the caller's loop does not watch. */
enum { CANCEL_TICK_MS = 1 };

uint64_t pqbi_cancels(pqb_conn *conn)
{
    if (!pqbi_wake_take(&conn->wake))
        return conn->cancels;
    for (pqbi_flight *flight = pqbi_first_flight(conn); flight != NULL;
         flight = pqbi_next_flight(flight))
        pqbi_flight_stop(flight, PQB_E_CANCELLED);
    conn->more = conn->flight_count > 0;
    return ++conn->cancels;
}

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

void pqbi_interrupts_check(pqb_conn *conn)
{
    if (conn->next_deadline != 0 && pqbi_now_ns() >= conn->next_deadline)
        check_deadlines(conn, pqbi_now_ns());
    if (!awaits_server(pqbi_first_flight(conn)) && conn->canceller.request == NULL) {
        conn->give_up_at = 0;
        return;
    }

    const int64_t now = pqbi_now_ns();
    if (conn->give_up_at == 0)
        conn->give_up_at = now + conn->settings.option[PQB_OPT_CANCEL_GRACE_MS] * PQBI_NS_PER_MS;
    if (now >= conn->give_up_at)
        pqbi_fault(conn, PQBI_FAULT_CANCEL_IGNORED, NULL);
    else if (needs_cancel(pqbi_first_flight(conn)) || !pqbi_canceller_is_quiet(&conn->canceller))
        pqbi_canceller_drive(&conn->canceller, conn->link.pg, conn->session->route.may_meet_pooler,
                             now);
}

int pqbi_interrupts_timeout_ms(const pqb_conn *conn)
{
    const pqbi_flight *const flight = pqbi_first_flight(conn);
    int64_t due = conn->next_deadline;

    if (pqbi_wake_is_raised(&conn->wake))
        return 0;
    if (conn->canceller.request != NULL)
        return CANCEL_TICK_MS;
    if (awaits_server(flight)) {
        if (conn->give_up_at == 0)
            return 0;
        due = pqbi_earlier(due, conn->give_up_at);
        if (needs_cancel(flight))
            due = pqbi_earlier(due, conn->canceller.next_at != 0 ? conn->canceller.next_at : 1);
    }
    return due != 0 ? pqbi_ms_until(due) : -1;
}
