/* Every change of a flight's phase, and of its place in the connection's queue. */
#include "core/pipeline/flight.h"

#include "base/os/clock.h"

#include <stdlib.h>

enum { MOST_SPARES = 64 };

/* ---- Into the queue ---- */

static void free_flight(pqbi_flight *flight)
{
    pqbi_plan_free(flight->plan);
    free(flight->savepoint_room);
    free(flight);
}

void pqbi_free_spares(pqb_conn *conn)
{
    while (conn->spares != NULL) {
        pqbi_flight *const spare = conn->spares;
        conn->spares = spare->next_spare;
        free_flight(spare);
    }
}

static pqbi_flight *blank_flight(pqb_conn *conn)
{
    pqbi_flight *flight = conn->spares;
    if (flight != NULL) {
        conn->spares = flight->next_spare;
        conn->spare_count--;
        memset(&flight->node, 0, offsetof(pqbi_flight, abandoned) - offsetof(pqbi_flight, node));
        return flight;
    }

    pqbi_plan *const plan = pqbi_plan_new(&conn->planner);
    flight = plan != NULL ? calloc(1, sizeof *flight) : NULL;
    if (flight == NULL) {
        pqbi_plan_free(plan);
        return NULL;
    }
    flight->conn = conn;
    flight->plan = plan;
    return flight;
}

static bool make_room_for_savepoints(pqbi_flight *flight)
{
    const size_t count = flight->survey->savepoints;
    if (count <= flight->savepoint_capacity)
        return true;

    pqbi_savepoint *const room =
        pqbi_grow(flight->savepoint_room, &flight->savepoint_capacity, count, sizeof *room);
    if (room != NULL)
        flight->savepoint_room = room;
    return room != NULL;
}

pqbi_flight *pqbi_flight_new(pqb_conn *conn, pqb_batch *batch, pqbi_terms terms)
{
    pqbi_flight *const flight = pqbi_replies_reserve(&conn->replies) ? blank_flight(conn) : NULL;
    if (flight == NULL)
        return NULL;
    if (batch == NULL) {
        batch = &flight->abandoned;
        pqbi_batch_init(batch, 0);
        flight->kind = PQBI_FLIGHT_ROLLBACK;
    }
    flight->survey = pqbi_plan_assign(flight->plan, batch, conn->sequence + 1, terms.sequel);
    if (flight->survey == NULL || !make_room_for_savepoints(flight)) {
        free_flight(flight);
        return NULL;
    }

    if (terms.frame.parts != 0)
        pqbi_plan_set_frame(flight->plan, terms.frame);
    if (terms.asides != NULL)
        pqbi_plan_set_asides(flight->plan, terms.asides);
    flight->batch = batch;
    flight->terms = terms;
    flight->follows_success = conn->last_succeeded;
    flight->ledger.server = &conn->server;
    flight->ledger.batch = batch;
    flight->ledger.savepoints = flight->savepoint_room;
    batch->flight = flight;
    batch->state = PQBI_IN_FLIGHT;
    batch->sequence = flight->sequence = ++conn->sequence;

    pqbi_list_insert_after(conn->flights.previous, &flight->node);
    conn->flight_count++;
    conn->last_succeeded = true;
    conn->more = true;
    if (conn->sending == NULL)
        conn->sending = flight;
    return flight;
}

/* ---- From phase to phase ---- */

void pqbi_flight_start(pqbi_flight *flight, pqbi_tx tx)
{
    const unsigned flags = flight->batch->flags;

    PQBI_ASSERT(flight->phase == PQBI_PHASE_QUEUED && flight == flight->conn->sending);
    if (flight->stop == PQBI_STOP_NONE && (flags & PQB_CHAINED) && !flight->follows_success)
        pqbi_flight_stop(flight, PQBI_STOP_CHAIN);
    if (flight->stop == PQBI_STOP_NONE && (flags & PQBI_MODE_FLAGS) && tx != PQBI_TX_IDLE)
        pqbi_flight_stop(flight, PQBI_STOP_MODE);

    flight->phase = PQBI_PHASE_SENDING;
    if (flags & PQB_MERGE)
        flight->clock = (pqbi_flight_clock){.started_ns = pqbi_now_ns()};
    pqbi_plan_start(flight->plan, tx);
    if (flight->stop != PQBI_STOP_NONE)
        pqbi_plan_halt(flight->plan, PQBI_HALT_STOPPED);
}

void pqbi_flight_sent(pqbi_flight *flight)
{
    PQBI_ASSERT(flight->phase == PQBI_PHASE_SENDING && flight == flight->conn->sending);
    flight->phase = PQBI_PHASE_SENT;
    flight->conn->sending = pqbi_next_flight(flight);
}

void pqbi_flight_resume(pqbi_flight *flight)
{
    PQBI_ASSERT(flight->phase == PQBI_PHASE_SENDING || flight->phase == PQBI_PHASE_SENT);
    PQBI_ASSERT(pqbi_flight_is_last_sent(flight));
    flight->phase = PQBI_PHASE_SENDING;
    flight->conn->sending = flight;
}

void pqbi_flight_refuse(pqbi_flight *flight)
{
    PQBI_ASSERT(flight->phase == PQBI_PHASE_SENDING || flight->phase == PQBI_PHASE_SENT);
    PQBI_ASSERT(pqbi_previous_flight(flight) == NULL && pqbi_flight_is_last_sent(flight));
    flight->phase = PQBI_PHASE_REFUSED;
    flight->conn->sending = pqbi_next_flight(flight);
    pqbi_plan_halt(flight->plan, PQBI_HALT_FAILED);
}

void pqbi_flight_requeue(pqbi_flight *flight)
{
    PQBI_ASSERT(flight->phase != PQBI_PHASE_QUEUED && flight->unanswered == 0);
    if (flight->phase == PQBI_PHASE_REFUSED)
        flight->conn->sending = flight;
    pqbi_batch_forget_answers(flight->batch, 0, flight->batch->count);
    flight->phase = PQBI_PHASE_QUEUED;
    flight->cut_short = flight->stop != PQBI_STOP_NONE;
    flight->rollbacks = 0;
}

void pqbi_flight_stop(pqbi_flight *flight, pqbi_stop why)
{
    PQBI_ASSERT(why != PQBI_STOP_NONE && flight->phase != PQBI_PHASE_FINISHED);
    /* A cancel or a deadline must still reach the server, so no other reason replaces it. */
    if (!pqbi_flight_is_interrupted(flight))
        flight->stop = why;
    if (flight->phase == PQBI_PHASE_QUEUED ||
        (flight->phase == PQBI_PHASE_SENDING && pqbi_plan_has_work_left(flight->plan)))
        flight->cut_short = true;
    pqbi_plan_halt(flight->plan, PQBI_HALT_STOPPED);
}

void pqbi_flight_lose_prelude(pqbi_flight *flight)
{
    pqbi_flight_stop(flight, PQBI_STOP_CHAIN);
    flight->cut_short = true;
    /* These would start only after the block has been rolled back. */
    for (pqbi_flight *next = pqbi_next_flight(flight); next != NULL; next = pqbi_next_flight(next))
        if (next->phase == PQBI_PHASE_QUEUED)
            pqbi_flight_stop(next, PQBI_STOP_CHAIN);
}

void pqbi_abandon(pqb_batch *batch)
{
    pqbi_flight *const flight = batch->flight;

    /* A tracer must close its span now: the caller's pointer may not last. */
    pqbi_trace(flight, PQB_TRACE_FINISHED, PQBI_NO_POSITION);
    pqbi_batch_move(batch, &flight->abandoned);
    flight->batch = flight->ledger.batch = &flight->abandoned;
    pqbi_plan_move(flight->plan, &flight->abandoned);
    flight->kind = PQBI_FLIGHT_ABANDONED;
    /* A halted plan reads no more values, so lent ones may go. */
    pqbi_flight_stop(flight, PQBI_STOP_ABANDONED);
    flight->conn->more = true;
}

/* ---- Out of the queue ---- */

/* Only a deadline that passes before its batch has started makes this search. */
static void list_in_seal_order(pqb_conn *conn, pqb_batch *batch)
{
    pqbi_list *place = conn->finished.previous;
    while (place != &conn->finished &&
           PQBI_CONTAINER(place, pqb_batch, finished)->sequence > batch->sequence)
        place = place->previous;
    pqbi_list_insert_after(place, &batch->finished);
    batch->finished_on = &conn->finished;
}

static void tell_successor(const pqbi_flight *flight)
{
    pqb_conn *const conn = flight->conn;
    pqbi_flight *const next = pqbi_next_flight(flight);
    const int status = flight->batch->status;
    const bool succeeded =
        status == PQB_OK || (status == PQB_E_STATEMENT && flight->terms.tolerant);

    if (next != NULL && next->sequence == flight->sequence + 1)
        next->follows_success = succeeded;
    if (conn->sequence == flight->sequence)
        conn->last_succeeded = succeeded;
}

static void leave_queue(pqbi_flight *flight)
{
    pqb_conn *const conn = flight->conn;
    pqbi_session *const session = conn->session;

    if (conn->sending == flight)
        conn->sending = pqbi_next_flight(flight);
    if (session->deallocating == flight->sequence)
        session->deallocating = 0;
    pqbi_list_remove(&flight->node);
    if (--conn->flight_count > 0)
        return;

    if (!conn->lost)
        pqbi_link_leave_pipeline(&conn->link);
    pqbi_canceller_reset(&conn->canceller);
    conn->next_deadline = conn->give_up_at = 0;
    pqbi_planner_trim(&conn->planner);
}

void pqbi_flight_finish(pqbi_flight *flight)
{
    pqb_conn *const conn = flight->conn;
    pqb_batch *const batch = flight->batch;

    PQBI_ASSERT(flight->phase != PQBI_PHASE_FINISHED && batch->status != PQB_E_PENDING);
    PQBI_ASSERT(flight->unanswered == 0 || conn->lost);
    flight->phase = PQBI_PHASE_FINISHED;
    tell_successor(flight);
    leave_queue(flight);
    PQclear(flight->stray_error);
    batch->state = PQBI_FINISHED;
    batch->flight = NULL;
    if (flight->kind != PQBI_FLIGHT_BATCH)
        pqbi_batch_release(batch);
    else if (!batch->has_owner)
        list_in_seal_order(conn, batch);
    pqbi_trace(flight, PQB_TRACE_FINISHED, PQBI_NO_POSITION);

    if (conn->spare_count == MOST_SPARES) {
        free_flight(flight);
        return;
    }
    flight->next_spare = conn->spares;
    conn->spares = flight;
    conn->spare_count++;
}

void pqbi_trace(const pqbi_flight *flight, pqb_trace_event event, pqbi_position position)
{
    pqb_conn *const conn = flight->conn;
    if (conn->settings.trace == NULL || flight->kind != PQBI_FLIGHT_BATCH)
        return;

    pqb_batch *const batch = flight->batch;
    const size_t i =
        position == PQBI_NO_POSITION ? PQB_NO_STATEMENT : pqbi_index_at(&batch->order, position);
    const bool was_busy = conn->busy;
    conn->busy = true;
    batch->in_callback = true;
    conn->settings.trace(conn->settings.trace_data, event, batch, i, pqbi_now_ns());
    batch->in_callback = false;
    conn->busy = was_busy;
}
