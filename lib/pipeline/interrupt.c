/*
 * Deadlines and cancel. A cancel request hits whatever the server is running when it arrives. So
 * while one is under way, no batch starts and none ends.
 */
#include "os/clock.h"
#include "pipeline/run.h"

enum {
    /* The request has a socket of its own, which the caller's loop does not watch. */
    CANCEL_TICK_MS = 1,
    /* A request that arrives between two statements is ignored, so it is repeated. */
    FIRST_PAUSE_MS = 10,
    LONGEST_PAUSE_MS = 500
};

static int64_t earlier(int64_t a, int64_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}

void pqbi_interrupts_take_cancel(pqbi_pipeline *pipeline)
{
    if (!pqbi_wake_take(&pipeline->interrupts.wake))
        return;
    pipeline->interrupts.cancels++;
    for (pqbi_run *run = pqbi_first_run(pipeline); run != NULL; run = pqbi_next_run(run))
        pqbi_run_stop(run, PQB_E_CANCELLED);
    pipeline->more = pipeline->run_count > 0;
}

void pqbi_interrupts_add_deadline(pqbi_interrupts *interrupts, int64_t deadline)
{
    interrupts->next_deadline = earlier(interrupts->next_deadline, deadline);
}

static void check_deadlines(pqbi_pipeline *pipeline, int64_t now)
{
    bool stream_expired = false;

    pipeline->interrupts.next_deadline = 0;
    for (pqbi_run *run = pqbi_first_run(pipeline), *next; run != NULL; run = next) {
        next = pqbi_next_run(run);
        if (run->deadline == 0 || pqbi_run_is_interrupted(run))
            continue;
        /* The batches of a stream share the wire, so the cancel may hit a later one. */
        if (run->deadline > now && !(stream_expired && run->plan.open_ended)) {
            pqbi_interrupts_add_deadline(&pipeline->interrupts, run->deadline);
            continue;
        }
        pqbi_run_stop(run, PQB_E_DEADLINE);
        stream_expired |= run->plan.open_ended;
        if (!run->started && !run->plan.open_ended && !run->rolls_back &&
            pqbi_previous_run(run) != NULL)
            pqbi_run_finish(run);
    }
}

static bool awaits_server(const pqbi_run *run)
{
    return run != NULL && pqbi_run_is_interrupted(run) && run->plan.unanswered > 0;
}

/* After an error, all that is left of one transaction is its clean-up. */
static bool needs_cancel(const pqbi_run *run)
{
    return awaits_server(run) && !run->plan.server_failed && run->rollbacks == 0;
}

static void pause_cancels(pqbi_interrupts *interrupts, int64_t now)
{
    const int64_t longer =
        interrupts->cancel_pause_ms == 0 ? FIRST_PAUSE_MS : interrupts->cancel_pause_ms * 2;
    interrupts->cancel_pause_ms = longer < LONGEST_PAUSE_MS ? longer : LONGEST_PAUSE_MS;
    interrupts->next_cancel = now + interrupts->cancel_pause_ms * PQBI_NS_PER_MS;
}

static void drive_cancel(pqbi_pipeline *pipeline, int64_t now)
{
    pqbi_interrupts *const interrupts = &pipeline->interrupts;
    pqbi_canceller *const canceller = &interrupts->canceller;

    if (!needs_cancel(pqbi_first_run(pipeline)) && pqbi_interrupts_are_quiet(interrupts))
        return;
    if (!canceller->active && now < interrupts->next_cancel)
        return;
    if (!canceller->active)
        pqbi_canceller_start(canceller, pipeline->link.pg);
    if (canceller->active)
        pqbi_canceller_advance(canceller);
    if (!canceller->active)
        pause_cancels(interrupts, now);
}

void pqbi_interrupts_check(pqbi_pipeline *pipeline)
{
    pqbi_interrupts *const interrupts = &pipeline->interrupts;

    if (interrupts->next_deadline != 0 && pqbi_now_ns() >= interrupts->next_deadline)
        check_deadlines(pipeline, pqbi_now_ns());
    if (!awaits_server(pqbi_first_run(pipeline)) && !interrupts->canceller.active) {
        interrupts->give_up_at = 0;
        return;
    }

    const int64_t now = pqbi_now_ns();
    if (interrupts->give_up_at == 0)
        interrupts->give_up_at =
            now + pipeline->settings.option[PQB_OPT_CANCEL_GRACE_MS] * PQBI_NS_PER_MS;
    if (now < interrupts->give_up_at)
        drive_cancel(pipeline, now);
    else
        pqbi_pipeline_lose(pipeline, PQB_E_CONNECTION,
                           "the server did not answer the cancel in time", PQBI_SEVER_SOCKET);
}

void pqbi_interrupts_note_reply(pqbi_interrupts *interrupts)
{
    interrupts->give_up_at = 0;
    interrupts->cancel_pause_ms = 0;
    interrupts->next_cancel =
        earlier(interrupts->next_cancel, pqbi_now_ns() + (int64_t)FIRST_PAUSE_MS * PQBI_NS_PER_MS);
}

bool pqbi_interrupts_are_quiet(pqbi_interrupts *interrupts)
{
    if (interrupts->canceller.active && !interrupts->canceller.asked)
        pqbi_canceller_close(&interrupts->canceller);
    return !interrupts->canceller.active;
}

void pqbi_interrupts_reset(pqbi_interrupts *interrupts)
{
    pqbi_canceller_close(&interrupts->canceller);
    interrupts->next_deadline = 0;
    interrupts->next_cancel = 0;
    interrupts->cancel_pause_ms = 0;
    interrupts->give_up_at = 0;
}

int pqbi_interrupts_timeout_ms(const pqbi_pipeline *pipeline)
{
    const pqbi_interrupts *const interrupts = &pipeline->interrupts;
    const pqbi_run *const run = pqbi_first_run(pipeline);
    int64_t due = interrupts->next_deadline;

    if (pqbi_wake_is_raised(&interrupts->wake))
        return 0;
    if (interrupts->canceller.active)
        return CANCEL_TICK_MS;
    if (awaits_server(run)) {
        if (interrupts->give_up_at == 0)
            return 0;
        due = earlier(due, interrupts->give_up_at);
        if (needs_cancel(run))
            due = earlier(due, interrupts->next_cancel != 0 ? interrupts->next_cancel : 1);
    }
    return due != 0 ? pqbi_ms_until(due) : -1;
}
