/* Every change of a flight's phase, of its place in the queue, and of the replies due to it. */
#include "base/os/clock.h"
#include "core/pipeline/internal.h"

#include <stdlib.h>

/* ---- Replies ---- */

/* Moving the replies down costs less than taking those before them did. */
static bool make_room(pqbi_replies *replies)
{
    if (replies->first + replies->count == replies->capacity && replies->first > replies->count) {
        memcpy(replies->items, replies->items + replies->first,
               replies->count * sizeof(pqbi_reply));
        replies->first = 0;
    }
    return PQBI_GROW(replies->items, replies->capacity, replies->first + replies->count + 1);
}

static bool continues(const pqbi_reply *last, const pqbi_flight *flight, const pqbi_purpose *next)
{
    return next->role == PQBI_FOR_STATEMENT && last->purpose.role == PQBI_FOR_STATEMENT &&
           last->flight == flight && !last->voided && !last->purpose.commits && !next->commits &&
           last->purpose.regrouped == next->regrouped &&
           last->purpose.position + last->purpose.count == next->position;
}

bool pqbi_expect_reply(pqbi_flight *flight, const pqbi_purpose *purpose)
{
    pqb_conn *const conn = flight->conn;
    const size_t count = conn->replies.count;

    if (count > 0 && continues(pqbi_reply_at(conn, count - 1), flight, purpose)) {
        pqbi_reply_at(conn, count - 1)->purpose.count++;
    } else if (make_room(&conn->replies)) {
        *pqbi_reply_at(conn, conn->replies.count++) = (pqbi_reply){*purpose, flight, false};
        if (purpose->entry != NULL)
            purpose->entry->holds++;
        if (purpose->candidate != NULL)
            purpose->candidate->holders++;
    } else {
        return false;
    }
    flight->unanswered++;
    return true;
}

void pqbi_pop_reply(pqb_conn *conn)
{
    pqbi_purpose *const purpose = &pqbi_reply_at(conn, 0)->purpose;

    conn->replies.rows_split = false;
    if (purpose->role == PQBI_FOR_STATEMENT && purpose->count > 1) {
        purpose->position++;
        purpose->count--;
        return;
    }
    if (purpose->entry != NULL && --purpose->entry->holds == 0 &&
        purpose->entry->state == PQBI_GONE)
        free(purpose->entry);
    if (purpose->candidate != NULL)
        pqbi_candidate_release(purpose->candidate);
    conn->replies.first = --conn->replies.count > 0 ? conn->replies.first + 1 : 0;
    conn->replies.awaited -= conn->replies.awaited > 0;
}

/* ---- Into the queue ---- */

static pqbi_flight *blank_flight(pqb_conn *conn)
{
    pqbi_flight *const flight = conn->spare != NULL ? conn->spare : malloc(sizeof *flight);

    conn->spare = NULL;
    if (flight != NULL)
        memset(flight, 0, offsetof(pqbi_flight, plan));
    return flight;
}

pqbi_flight *pqbi_flight_new(pqb_conn *conn, pqb_batch *batch, const pqbi_terms *terms)
{
    pqbi_flight *const flight = make_room(&conn->replies) ? blank_flight(conn) : NULL;
    if (flight == NULL)
        return NULL;
    if (batch == NULL) {
        batch = &flight->abandoned;
        pqbi_batch_init(batch, 0);
        flight->kind = PQBI_FLIGHT_ROLLBACK;
    }
    pqbi_plan_init(&flight->plan, &conn->planner, batch, conn->sequence + 1, terms);
    const size_t savepoints = flight->plan.survey.savepoints;
    flight->ledger.savepoints = savepoints > 0 ? calloc(savepoints, sizeof(pqbi_savepoint)) : NULL;
    if (savepoints > 0 && flight->ledger.savepoints == NULL) {
        free(flight);
        return NULL;
    }

    flight->conn = conn;
    flight->batch = flight->ledger.batch = batch;
    flight->ledger.server = &conn->server;
    batch->flight = flight;
    batch->state = PQBI_IN_FLIGHT;
    batch->sequence = ++conn->sequence;

    pqbi_list_insert_after(conn->flights.previous, &flight->node);
    conn->flight_count++;
    conn->more = true;
    if (conn->sending == NULL)
        conn->sending = flight;
    return flight;
}

/* ---- From phase to phase ---- */

/* Only a refusal, or a deadline in the queue, ends a batch while one before it is in flight. */
static bool follows_success(const pqbi_flight *flight)
{
    const pqbi_flight *const previous = pqbi_previous_flight(flight);
    return flight->plan.sequence - 1 ==
           (previous != NULL ? previous->plan.sequence : flight->conn->last_success);
}

void pqbi_flight_start(pqbi_flight *flight, pqbi_tx tx)
{
    const unsigned flags = flight->batch->flags;

    assert(flight->phase == PQBI_PHASE_QUEUED && flight == flight->conn->sending);
    if (flight->stop == PQB_OK && (flags & PQB_CHAINED) && !follows_success(flight))
        pqbi_flight_stop(flight, PQB_E_CHAIN);
    if (flight->stop == PQB_OK && (flags & PQBI_MODE_FLAGS) && tx != PQBI_TX_IDLE)
        pqbi_flight_stop(flight, PQB_E_USAGE);

    flight->phase = PQBI_PHASE_SENDING;
    if (flags & PQB_MERGE)
        flight->clock = (pqbi_flight_clock){.started_ns = pqbi_now_ns()};
    pqbi_plan_start(&flight->plan, tx);
}

void pqbi_flight_move(pqbi_flight *flight, pqbi_phase phase)
{
    assert(flight->phase == PQBI_PHASE_SENDING || flight->phase == PQBI_PHASE_SENT);
    assert(pqbi_flight_is_last_sent(flight));
    flight->phase = phase;
    flight->conn->sending = phase == PQBI_PHASE_SENDING ? flight : pqbi_next_flight(flight);
}

void pqbi_flight_requeue(pqbi_flight *flight)
{
    assert(flight->phase != PQBI_PHASE_QUEUED && flight->unanswered == 0);
    if (flight->phase == PQBI_PHASE_REFUSED)
        flight->conn->sending = flight;
    pqbi_batch_forget_answers(flight->batch, 0, flight->batch->count);
    flight->phase = PQBI_PHASE_QUEUED;
    flight->cut_short = false;
    flight->rollbacks = 0;
    pqbi_plan_forget(&flight->plan, 0);
    if (flight->stop != PQB_OK)
        pqbi_flight_stop(flight, flight->stop);
}

/* Whether a halt now would leave statements unsent, or keep sent ones from their commit. */
static bool has_work_left(const pqbi_plan *plan)
{
    return plan->halt != PQBI_HALT_FAILED &&
           (plan->next < plan->batch->count || plan->work != PQBI_WORK_NONE);
}

void pqbi_flight_stop(pqbi_flight *flight, int why)
{
    assert(why != PQB_OK && flight->phase != PQBI_PHASE_FINISHED);
    /* A cancel or a deadline must still reach the server, so no other reason replaces it. */
    if (!pqbi_flight_is_interrupted(flight))
        flight->stop = why;
    if (flight->phase == PQBI_PHASE_QUEUED ||
        (flight->phase == PQBI_PHASE_SENDING && has_work_left(&flight->plan)))
        flight->cut_short = true;
    pqbi_plan_halt(&flight->plan, PQBI_HALT_STOPPED);
}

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

void pqbi_abandon(pqb_batch *batch)
{
    pqbi_flight *const flight = batch->flight;

    /* A tracer must close its span now: the caller's pointer may not last. */
    pqbi_trace(flight, PQB_TRACE_FINISHED, PQBI_NO_POSITION);
    pqbi_batch_move(batch, &flight->abandoned);
    flight->batch = flight->ledger.batch = flight->plan.batch = &flight->abandoned;
    flight->kind = PQBI_FLIGHT_ABANDONED;
    /* A halted plan reads no more values, so lent ones may go. */
    pqbi_flight_stop(flight, PQB_E_USAGE);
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

static void leave_queue(pqbi_flight *flight)
{
    pqb_conn *const conn = flight->conn;
    pqbi_session *const session = conn->session;

    if (conn->sending == flight)
        conn->sending = pqbi_next_flight(flight);
    if (session->deallocating == flight->plan.sequence)
        session->deallocating = 0;
    pqbi_list_remove(&flight->node);
    if (--conn->flight_count > 0)
        return;

    if (conn->loss == NULL)
        pqbi_link_leave_pipeline(&conn->link);
    pqbi_cancel_drop(&conn->link);
    conn->next_deadline = conn->silent_since = 0;
    pqbi_planner_trim(&conn->planner);
}

void pqbi_flight_finish(pqbi_flight *flight, int status)
{
    pqb_conn *const conn = flight->conn;
    pqb_batch *const batch = flight->batch;

    assert(flight->phase != PQBI_PHASE_FINISHED && status != PQB_E_PENDING);
    assert(flight->unanswered == 0 || conn->loss != NULL);
    /* A block that its batch leaves open is the caller's from then on. */
    if (flight->phase != PQBI_PHASE_QUEUED && pqbi_transaction_is_batchs(&conn->server.transaction))
        conn->server.transaction.opener = PQBI_BY_CALLER;
    if (status == PQB_OK || (status == PQB_E_STATEMENT && flight->plan.terms.tolerant))
        conn->last_success = flight->plan.sequence;
    for (size_t i = 0; (batch->flags & PQB_MERGE) && i < batch->count; i++)
        conn->counter[PQB_COUNT_MERGED] += (batch->statements[i].marks & PQBI_WAS_MERGED) != 0;
    flight->phase = PQBI_PHASE_FINISHED;
    leave_queue(flight);
    PQclear(flight->stray_error);
    free(flight->ledger.savepoints);
    batch->status = status;
    batch->state = PQBI_FINISHED;
    batch->flight = NULL;
    if (flight->kind != PQBI_FLIGHT_BATCH)
        pqbi_batch_release(batch);
    else if (!batch->has_owner)
        list_in_seal_order(conn, batch);
    pqbi_trace(flight, PQB_TRACE_FINISHED, PQBI_NO_POSITION);
    free(conn->spare);
    conn->spare = flight;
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
