/* Decides when each flight may start, and feeds its steps to libpq, a window at a time. */
#include "core/pipeline/internal.h"

/*
 * libpq moves its whole buffer after each partial send, so it is never given much at once. The
 * window counts unsent bytes: the server holds replies back, so waiting for those could hang.
 */
enum { WINDOW = 64 * 1024 };

static bool give_to_libpq(pqbi_pipeline *pipeline, const pqbi_step *step)
{
    pqbi_link *const link = &pipeline->link;

    switch (step->action) {
    case PQBI_DO_EXECUTE:
        return pqbi_link_execute(link, step->name, &step->request);
    case PQBI_DO_QUERY:
        return pqbi_link_query(link, &step->request);
    case PQBI_DO_PREPARE:
        return pqbi_link_prepare(link, step->name, &step->request);
    case PQBI_DO_DESCRIBE:
        return pqbi_link_describe(link, step->name);
    case PQBI_DO_CLOSE:
        return pqbi_link_close(link, step->name);
    case PQBI_DO_SYNC:
        return pqbi_link_sync(link);
    case PQBI_DO_FLUSH:
        return pqbi_link_ask_for_replies(link);
    case PQBI_DO_COPY:
        return pqbi_copy_begin(pipeline, step->request.sql);
    }
    return false;
}

void pqbi_send_step(void *data, const pqbi_step *step)
{
    pqbi_pipeline *const pipeline = data;
    pqbi_flight *const flight = pipeline->emitter;

    if (pipeline->replies.count == pipeline->replies.capacity &&
        !pqbi_replies_reserve(&pipeline->replies))
        pqbi_fault_in_memory(pipeline);
    /* A Sync behind a step that was not sent would commit a batch with a statement missing. */
    if (pqbi_has_fault(pipeline)) {
        if (step->purpose.entry != NULL)
            pqbi_cache_undo_close(&pipeline->planner.session->cache, step->purpose.entry);
        return;
    }

    /* Queued even if libpq fails, since a part of it may have gone. */
    if (step->action != PQBI_DO_FLUSH) {
        pqbi_replies_push(&pipeline->replies, flight, &step->purpose);
        flight->unanswered++;
    }
    pipeline->has_sent = true;
    if (!give_to_libpq(pipeline, step))
        pqbi_fault_in_link(pipeline);
}

/*
 * Whether the flight may yet send more, or be cancelled, in a way that the next must not overtake.
 */
static bool holds_back(const pqbi_flight *flight)
{
    return flight->phase != PQBI_PHASE_SENT || flight->doubt.suspicion != PQBI_SUSPECT_NOTHING ||
           flight->kind == PQBI_FLIGHT_ROLLBACK || pqbi_flight_has_reset(flight) ||
           (flight->deadline != 0 && !pqbi_flight_has_dependents(flight)) ||
           pqbi_plan_holds_back(flight->plan);
}

static bool may_start(const pqbi_flight *flight)
{
    const pqbi_flight *const previous = pqbi_previous_flight(flight);
    if (previous == NULL)
        return true;
    if (holds_back(previous) || flight->stop != PQBI_STOP_NONE || flight->batch->count == 0 ||
        !pqbi_plan_can_follow(flight->plan, flight->pipeline->forecast))
        return false;
    if (pqbi_flight_has_dependents(previous) || pqbi_flight_has_dependents(flight))
        return pqbi_flight_has_dependents(previous) && pqbi_flight_has_dependents(flight);

    /*
     * A chained batch must know that the one before it has succeeded. Between tolerant ones only a
     * stop breaks the chain, and a flight that has been stopped holds back. So they need not wait.
     */
    const bool must_know = (flight->batch->flags & PQB_CHAINED) &&
                           !(flight->terms.tolerant && previous->terms.tolerant);
    return !must_know && flight->deadline == 0;
}

static void start(pqbi_flight *flight)
{
    pqbi_pipeline *const pipeline = flight->pipeline;
    const bool is_first = pqbi_previous_flight(flight) == NULL;
    const pqbi_tx tx = is_first ? pipeline->server.transaction.state : pipeline->forecast;

    pqbi_flight_start(flight, tx);
    pipeline->forecast = flight->survey->has_control ? PQBI_TX_UNSURE : tx;
    if (is_first)
        pqbi_plan_probe_route(flight->plan);
}

/* False if nothing more can be sent until a reply comes. */
static bool advance(pqbi_pipeline *pipeline)
{
    pqbi_flight *const flight = pipeline->sending;

    if (pipeline->copy.state == PQBI_COPY_SENDING) {
        pqbi_copy_send(pipeline);
        return true;
    }
    if (flight == NULL || pipeline->copy.state != PQBI_COPY_NONE ||
        (flight->phase == PQBI_PHASE_QUEUED && !may_start(flight)))
        return false;

    pipeline->emitter = flight;
    if (flight->phase == PQBI_PHASE_QUEUED)
        start(flight);
    const pqbi_plan_state state = pqbi_plan_advance(flight->plan, flight->unanswered > 0);
    if (pqbi_plan_halted(flight->plan) == PQBI_HALT_NO_MEMORY && flight->stop == PQBI_STOP_NONE)
        pqbi_flight_stop(flight, PQBI_STOP_NO_MEMORY);
    if (state == PQBI_PLAN_REVIEW)
        pqbi_review(flight);
    if (state == PQBI_PLAN_DONE)
        pqbi_flight_sent(flight);
    return state != PQBI_PLAN_WAIT;
}

static void trace_sent(const pqbi_pipeline *pipeline)
{
    pqbi_flight *flight = pipeline->sending != NULL
                              ? pqbi_previous_flight(pipeline->sending)
                              : pqbi_flight_at(pipeline, pipeline->flights.previous);
    if (flight == NULL || flight->sent_traced)
        return;

    while (pqbi_previous_flight(flight) != NULL && !pqbi_previous_flight(flight)->sent_traced)
        flight = pqbi_previous_flight(flight);
    for (; flight != pipeline->sending; flight = pqbi_next_flight(flight)) {
        flight->sent_traced = true;
        if (pqbi_plan_next(flight->plan) > 0)
            pqbi_trace(flight, PQB_TRACE_SENT, PQBI_NO_POSITION);
    }
}

static void flush(pqbi_pipeline *pipeline)
{
    if (!pqbi_has_fault(pipeline) &&
        !pqbi_link_flush_patiently(&pipeline->link, pipeline->patience_ms))
        pqbi_fault_in_link(pipeline);
}

/* What is sent while an earlier round trip is under way shares it, and costs no wait of its own. */
static void count_round_trip(pqbi_pipeline *pipeline)
{
    const pqbi_replies *const replies = &pipeline->replies;

    if (pipeline->has_sent && !pipeline->waiting && replies->count > 0) {
        pipeline->settings.counter[PQB_COUNT_WAITS]++;
        pipeline->waiting = true;
        pqbi_replies_at(replies, replies->count - 1)->ends_round_trip = true;
    }
    pipeline->has_sent = false;
}

void pqbi_feed(pqbi_pipeline *pipeline)
{
    pqbi_link *const link = &pipeline->link;
    bool dry = false;

    if (link->blocked && pqbi_link_has_room(link))
        flush(pipeline);
    while (!pqbi_has_fault(pipeline) && !link->blocked && link->given < WINDOW && !dry) {
        dry = !advance(pipeline);
        if (link->given >= link->next_look && link->given < WINDOW)
            link->blocked |= !pqbi_link_has_room(link);
    }
    if (link->unflushed && !link->blocked)
        flush(pipeline);
    if (pqbi_has_fault(pipeline))
        return;

    pipeline->more |= !dry && !link->blocked;
    if (dry)
        count_round_trip(pipeline);
    if (pipeline->trace != NULL && !link->blocked)
        trace_sent(pipeline);
}
