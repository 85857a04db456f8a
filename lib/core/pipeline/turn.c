/* One turn of the core, and what it must wait for before the next. */
#include "base/os/wait.h"
#include "core/pipeline/internal.h"

/*
 * After pqbi_collect this means that libpq is busy, or in a COPY. Nothing is read while an
 * answered flight waits for a cancel request to end.
 */
static bool wants_input(const pqbi_pipeline *pipeline)
{
    const pqbi_flight *const flight = pqbi_first_flight(pipeline);
    return flight != NULL && !pqbi_flight_is_answered(flight) &&
           (pipeline->replies.count > 0 || pipeline->link.blocked);
}

static bool can_read(const pqbi_pipeline *pipeline)
{
    return wants_input(pipeline) && (pipeline->readable || pqbi_link_holds_input(&pipeline->link));
}

static void read_once(pqbi_pipeline *pipeline)
{
    pipeline->readable = false;
    pipeline->settings.counter[PQB_COUNT_READS]++;
    if (pqbi_link_read(&pipeline->link))
        pqbi_collect(pipeline);
    else
        pqbi_fault_in_link(pipeline);
}

static bool goes_on(const pqbi_pipeline *pipeline)
{
    return pipeline->flight_count > 0 && !pqbi_has_fault(pipeline);
}

/* With a command of the caller's under way, the socket is the caller's to read. */
static bool listens_while_idle(const pqbi_pipeline *pipeline)
{
    return pipeline->notify != NULL && pipeline->flight_count == 0 && !pipeline->lost &&
           pqbi_link_is_alive(&pipeline->link) && !pqbi_link_caller_is_busy(&pipeline->link);
}

static void hand_over_notifications(pqbi_pipeline *pipeline)
{
    const pqbi_flight *const flight = pqbi_first_flight(pipeline);

    /* PQnotifies parses too, and would take the next flight's rows before they can be split. */
    if (flight != NULL && pqbi_flight_is_answered(flight))
        return;
    if (listens_while_idle(pipeline) &&
        (pipeline->readable || pqbi_link_holds_input(&pipeline->link))) {
        pipeline->settings.counter[PQB_COUNT_READS]++;
        (void)pqbi_link_read(&pipeline->link);
    }
    pipeline->may_hold_notifications = false;
    for (PGnotify *next; (next = PQnotifies(pipeline->link.pg)) != NULL; PQfreemem(next))
        pipeline->notify(pipeline->notify_data, next->relname, next->extra, next->be_pid);
}

void pqbi_pipeline_turn(pqbi_pipeline *pipeline, bool readable)
{
    pipeline->busy = true;
    pqbi_interrupts_take_cancel(pipeline);
    pipeline->more = false;
    pipeline->readable |= readable;
    pqbi_link_open_window(&pipeline->link);

    /* A PQreset that failed, or is still under way, is announced by no event. */
    if (pipeline->flight_count > 0 && !pqbi_link_is_alive(&pipeline->link))
        pqbi_pipeline_lose(pipeline, PQB_E_CONNECTION, "it was closed with batches in flight",
                           PQBI_LEAVE_SOCKET);
    pqbi_collect(pipeline);
    if (goes_on(pipeline) && can_read(pipeline))
        read_once(pipeline);
    /* After the read, so that a reply that has come is not taken for silence. */
    if (goes_on(pipeline))
        pqbi_interrupts_check(pipeline);

    /* A send that blocks reads as well, so there may be results after any feed. */
    while (goes_on(pipeline)) {
        pqbi_feed(pipeline);
        if (!pqbi_collect(pipeline))
            break;
    }
    if (pqbi_has_fault(pipeline))
        pqbi_tear_down(pipeline);
    if (pipeline->notify != NULL)
        hand_over_notifications(pipeline);
    pipeline->readable &= pipeline->flight_count > 0;
    pipeline->busy = false;
}

short pqbi_pipeline_events(const pqbi_pipeline *pipeline)
{
    if (pipeline->flight_count == 0)
        return listens_while_idle(pipeline) ? POLLIN : 0;
    return (short)((wants_input(pipeline) ? POLLIN : 0) | (pipeline->link.blocked ? POLLOUT : 0));
}

int pqbi_pipeline_timeout_ms(const pqbi_pipeline *pipeline)
{
    if (pipeline->flight_count == 0)
        return listens_while_idle(pipeline) &&
                       (pipeline->may_hold_notifications || pipeline->readable ||
                        pqbi_link_holds_input(&pipeline->link))
                   ? 0
                   : -1;
    if (pipeline->more || !pqbi_link_is_alive(&pipeline->link) || can_read(pipeline))
        return 0;
    return pqbi_interrupts_timeout_ms(pipeline);
}
