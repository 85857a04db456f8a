/* Decides when each run may start, and feeds its steps to libpq, a window at a time. */
#include "pipeline/run.h"
#include "plan/route.h"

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

/* After one failure nothing more is sent: a Sync could commit a batch with a statement missing. */
void pqbi_send_step(void *data, const pqbi_step *step)
{
    pqbi_pipeline *const pipeline = data;
    pqbi_run *const run = pipeline->emitter;

    if (pipeline->send_failure == PQB_OK && !pqbi_replies_reserve(&pipeline->replies))
        pipeline->send_failure = PQB_E_MEMORY;
    if (pipeline->send_failure != PQB_OK) {
        if (step->purpose.entry != NULL)
            pqbi_cache_undo_close(&pipeline->planner.session->cache, step->purpose.entry);
        return;
    }

    /* Queued even if libpq fails, since a part of it may have gone. */
    if (step->action != PQBI_DO_FLUSH) {
        pqbi_replies_push(&pipeline->replies, run, &step->purpose);
        run->plan.unanswered++;
    }
    pipeline->has_sent = true;
    if (!give_to_libpq(pipeline, step))
        pipeline->send_failure = PQB_E_CONNECTION;
}

/* Whether the run may yet send more, or be cancelled, in a way that the next must not overtake. */
static bool holds_back(const pqbi_run *run)
{
    return !run->planned || run->plan.halted || run->suspicion != PQBI_SUSPECT_NOTHING ||
           run->rolls_back || (run->plan.holds_back && !run->plan.open_ended);
}

static bool is_independent_stream(const pqbi_run *run)
{
    return run->batch->streamed && pqbi_run_is_independent(run);
}

static bool may_start(const pqbi_run *run)
{
    const pqbi_run *const previous = pqbi_previous_run(run);
    if (previous == NULL)
        return true;
    if (holds_back(previous) || run->stop != PQB_OK || run->batch->count == 0 ||
        !pqbi_plan_can_follow(&run->plan, run->pipeline->forecast))
        return false;
    if (previous->plan.open_ended || run->plan.open_ended)
        return previous->plan.open_ended && run->plan.open_ended;

    /* A stream of independent statements is chained only against what holds_back has seen. */
    const bool chained = (run->batch->flags & PQB_CHAINED) &&
                         !(is_independent_stream(run) && is_independent_stream(previous));
    return !chained && run->deadline == 0;
}

static void start(pqbi_run *run)
{
    pqbi_pipeline *const pipeline = run->pipeline;
    const unsigned flags = run->batch->flags;
    const pqbi_tx tx =
        pqbi_previous_run(run) == NULL ? pipeline->transaction.state : pipeline->forecast;

    if (run->stop == PQB_OK && (flags & PQB_CHAINED) && !run->follows_success)
        pqbi_run_stop(run, PQB_E_CHAIN);
    if (run->stop == PQB_OK && (flags & PQBI_MODE_FLAGS) && tx != PQBI_TX_IDLE)
        pqbi_run_stop(run, PQB_E_USAGE);

    pqbi_plan_start(&run->plan, tx);
    run->plan.halted = run->stop != PQB_OK;
    run->started = true;
    pipeline->forecast = run->plan.survey.has_control ? PQBI_TX_UNSURE : tx;
    if (pqbi_previous_run(run) == NULL && !run->probe_failed)
        pqbi_probe_route(&run->plan);
}

/* False if nothing more can be sent until a reply comes. */
static bool advance(pqbi_pipeline *pipeline)
{
    pqbi_run *const run = pipeline->sending;

    if (pipeline->copy.state == PQBI_COPY_SENDING) {
        pqbi_copy_send(pipeline);
        return true;
    }
    if (run == NULL || pipeline->copy.state != PQBI_COPY_NONE || (!run->started && !may_start(run)))
        return false;

    pipeline->emitter = run;
    if (!run->started)
        start(run);
    const pqbi_plan_state state = pqbi_plan_advance(&run->plan);
    if (run->plan.out_of_memory && run->stop == PQB_OK)
        pqbi_run_stop(run, PQB_E_MEMORY);
    if (state == PQBI_PLAN_REVIEW)
        pqbi_review(run);
    if (state == PQBI_PLAN_DONE) {
        run->planned = true;
        pipeline->sending = pqbi_next_run(run);
    }
    return state != PQBI_PLAN_WAIT;
}

static void trace_sent(const pqbi_pipeline *pipeline)
{
    pqbi_run *run = pipeline->sending != NULL ? pqbi_previous_run(pipeline->sending)
                                              : pqbi_run_at(pipeline, pipeline->runs.previous);
    if (run == NULL || run->sent_traced)
        return;

    while (pqbi_previous_run(run) != NULL && !pqbi_previous_run(run)->sent_traced)
        run = pqbi_previous_run(run);
    for (; run != pipeline->sending; run = pqbi_next_run(run)) {
        run->sent_traced = true;
        if (run->plan.next > 0)
            pqbi_trace(run, PQB_TRACE_SENT, PQB_NO_STATEMENT);
    }
}

static void flush(pqbi_pipeline *pipeline)
{
    if (pipeline->send_failure == PQB_OK &&
        !pqbi_link_flush_patiently(&pipeline->link, pipeline->patience_ms))
        pipeline->send_failure = PQB_E_CONNECTION;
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
    while (pipeline->send_failure == PQB_OK && !link->blocked && link->given < WINDOW && !dry) {
        dry = !advance(pipeline);
        if (link->given >= link->next_look && link->given < WINDOW)
            link->blocked |= !pqbi_link_has_room(link);
    }
    if (link->unflushed && !link->blocked)
        flush(pipeline);
    if (pipeline->send_failure != PQB_OK) {
        pqbi_lose_link(pipeline);
        return;
    }

    pipeline->more |= !dry && !link->blocked;
    if (dry)
        count_round_trip(pipeline);
    if (pipeline->trace != NULL && !link->blocked)
        trace_sent(pipeline);
}
