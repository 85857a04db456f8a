/* Runs a batch again after a serialization failure or a deadlock. */
#include "conn.h"
#include "os/clock.h"
#include "os/random.h"

enum { MOST_DOUBLINGS = 6 };

/* At random from the upper half, so that two clients that collided do not collide again. */
static int64_t pause_ns(int backoff_ms, int tries)
{
    const int doublings = tries - 1 < MOST_DOUBLINGS ? tries - 1 : MOST_DOUBLINGS;
    const uint64_t longest = ((uint64_t)backoff_ms * PQBI_NS_PER_MS) << doublings;
    return (int64_t)(longest / 2 + pqbi_random() % (longest / 2 + 1));
}

/* False if pqb_cancel has been called since there had been this many calls. */
static bool sleep_until(pqbi_pipeline *pipeline, int64_t end, uint64_t cancels)
{
    for (;;) {
        const int left_ms = pqbi_ms_until(end);
        pqbi_interrupts_take_cancel(pipeline);
        if (pipeline->interrupts.cancels != cancels || left_ms == 0)
            return pipeline->interrupts.cancels == cancels;
        pqbi_wake_wait(&pipeline->interrupts.wake, -1, 0, left_ms);
    }
}

/* The batch keeps the outcomes and the SQLSTATE of its last try. */
static int stop_trying(pqb_batch *batch, int code)
{
    pqbi_buffer_format(&batch->message, "\nIt was not tried again: %s.", pqb_strerror(code));
    batch->status = code;
    return code;
}

static int try_repeatedly(pqb_conn *conn, pqb_batch *batch, int max_tries, int backoff_ms,
                          int *tries)
{
    pqbi_pipeline *const pipeline = &conn->pipeline;
    const bool own_transaction = pqbi_link_transaction(&pipeline->link) == PQTRANS_IDLE;
    const int64_t deadline =
        batch->deadline_ms > 0 ? pqbi_now_ns() + (int64_t)batch->deadline_ms * PQBI_NS_PER_MS : 0;

    pqbi_interrupts_take_cancel(pipeline);
    const uint64_t cancels = pipeline->interrupts.cancels;
    for (;;) {
        const int code = pqb_run(conn, batch);
        ++*tries;
        if ((code != PQB_E_STATEMENT && code != PQB_E_COMMIT) || *tries == max_tries ||
            !own_transaction || pqbi_batch_has_callbacks(batch) || !pqb_error_is_transient(batch) ||
            !pqb_nothing_kept(batch))
            return code;

        /* The batch's own BEGIN may have left a failed transaction. */
        pqbi_pipeline_queue_rollback(pipeline, batch->deadline_ms);
        pqb_drain(conn);
        if (!pqb_is_clean(conn))
            return code;

        const int64_t again = pqbi_now_ns() + pause_ns(backoff_ms, *tries);
        if (deadline != 0 && again >= deadline)
            return stop_trying(batch, PQB_E_DEADLINE);
        if (!sleep_until(pipeline, again, cancels))
            return stop_trying(batch, PQB_E_CANCELLED);
        if (deadline != 0)
            batch->deadline_ms = pqbi_ms_until(deadline) > 0 ? pqbi_ms_until(deadline) : 1;
    }
}

int pqb_run_retrying(pqb_conn *conn, pqb_batch *batch, int max_tries, int backoff_ms, int *tries)
{
    int unwanted = 0;
    if (tries == NULL)
        tries = &unwanted;
    *tries = 0;

    if (conn == NULL || batch == NULL || batch->state == PQBI_IN_FLIGHT || batch->has_owner ||
        batch->in_callback || conn->pipeline.busy || conn->holder.self != NULL)
        return pqb_seal(conn, batch);
    if (max_tries < 1 || backoff_ms < 0)
        return pqbi_pipeline_refuse(&conn->pipeline, batch, PQB_E_USAGE,
                                    "pqb_run_retrying needs max_tries >= 1 and backoff_ms >= 0");
    if (conn->pipeline.flight_count > 0)
        return pqbi_pipeline_refuse(&conn->pipeline, batch, PQB_E_USAGE,
                                    "pqb_run_retrying needs a connection with nothing in flight");

    const int deadline_ms = batch->deadline_ms;
    const int code = try_repeatedly(conn, batch, max_tries, backoff_ms, tries);
    batch->deadline_ms = deadline_ms;
    return code;
}
