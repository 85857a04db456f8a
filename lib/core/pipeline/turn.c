/* One turn of the core, and what it must wait for before the next. */
#include "base/os/socket.h"
#include "core/pipeline/internal.h"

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

static bool can_read(const pqb_conn *conn)
{
    return wants_input(conn) && (conn->readable || pqbi_link_holds_input(&conn->link));
}

static void read_once(pqb_conn *conn)
{
    conn->readable = false;
    conn->counter[PQB_COUNT_READS]++;
    if (pqbi_link_read(&conn->link))
        pqbi_collect(conn);
    else
        pqbi_fault(conn, PQBI_FAULT_LINK, NULL);
}

static bool goes_on(const pqb_conn *conn)
{
    return conn->flight_count > 0 && !pqbi_has_fault(conn);
}

/* With a command of the caller's under way, the socket is the caller's to read. */
static bool listens_while_idle(const pqb_conn *conn)
{
    return conn->notify != NULL && conn->flight_count == 0 && !conn->lost &&
           pqbi_link_is_alive(&conn->link) && !pqbi_link_caller_is_busy(&conn->link);
}

static void hand_over_notifications(pqb_conn *conn)
{
    const pqbi_flight *const flight = pqbi_first_flight(conn);

    /* PQnotifies parses too, and would take the next flight's rows before they can be split. */
    if (flight != NULL && pqbi_flight_is_answered(flight))
        return;
    if (listens_while_idle(conn) && (conn->readable || pqbi_link_holds_input(&conn->link))) {
        conn->counter[PQB_COUNT_READS]++;
        (void)pqbi_link_read(&conn->link);
    }
    conn->may_hold_notifications = false;
    for (PGnotify *next; (next = PQnotifies(conn->link.pg)) != NULL; PQfreemem(next))
        conn->notify(conn->notify_data, next->relname, next->extra, next->be_pid);
}

void pqbi_turn(pqb_conn *conn, bool readable)
{
    conn->busy = true;
    (void)pqbi_cancels(conn);
    conn->more = false;
    conn->readable |= readable;
    pqbi_link_open_window(&conn->link);

    /* A PQreset that failed, or is still under way, is announced by no event. */
    if (conn->flight_count > 0 && !pqbi_link_is_alive(&conn->link))
        pqbi_lose(conn, PQB_E_CONNECTION, "it was closed with batches in flight");
    pqbi_collect(conn);
    if (goes_on(conn) && can_read(conn))
        read_once(conn);
    /* After the read, so that a reply that has come is not taken for silence. */
    if (goes_on(conn))
        pqbi_interrupts_check(conn);

    /* A send that blocks reads as well, so there may be results after any feed. */
    while (goes_on(conn)) {
        pqbi_feed(conn);
        if (!pqbi_collect(conn))
            break;
    }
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
    if (conn->flight_count == 0)
        return listens_while_idle(conn) && (conn->may_hold_notifications || conn->readable ||
                                            pqbi_link_holds_input(&conn->link))
                   ? 0
                   : -1;
    if (conn->more || !pqbi_link_is_alive(&conn->link) || can_read(conn))
        return 0;
    return pqbi_interrupts_timeout_ms(conn);
}
