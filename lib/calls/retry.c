/* Tries again after a serialization failure or a deadlock: the pauses, and one batch's loop. */
#include "calls/retry.h"
#include "base/os/process.h"

enum { MOST_DOUBLINGS = 6 };

/* At random from the upper half, so that two clients that collided do not collide again. */
static int64_t pause_ns(int backoff_ms, int tries)
{
    const int doublings = tries - 1 < MOST_DOUBLINGS ? tries - 1 : MOST_DOUBLINGS;
    const uint64_t longest = ((uint64_t)backoff_ms * PQBI_NS_PER_MS) << doublings;
    return (int64_t)(longest / 2 + pqbi_random() % (longest / 2 + 1));
}

void pqbi_tries_stop(pqb_batch *batch, int code)
{
    pqbi_buffer_format(&batch->message, "\nIt was not tried again: %s.", pqb_strerror(code));
    batch->status = code;
}

pqbi_tries pqbi_tries_of(int most, int backoff_ms, int *report)
{
    if (report != NULL)
        *report = 0;
    return (pqbi_tries){.most = most, .backoff_ms = backoff_ms, .report = report};
}

int pqbi_tries_begin(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch)
{
    if (tries->most < 1 || tries->backoff_ms < 0)
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "trying again needs max_tries >= 1 and backoff_ms >= 0");
    if (pqb_in_flight(conn) > 0)
        return pqbi_refuse(conn, batch, PQB_E_USAGE,
                           "trying again needs a connection with nothing in flight");
    tries->timeout_ms = batch->deadline_ms;
    if (batch->deadline_ms > 0)
        tries->deadline = pqbi_now_ns() + (int64_t)batch->deadline_ms * PQBI_NS_PER_MS;
    tries->cancels = conn != NULL ? pqbi_cancels(conn) : 0;
    return PQB_OK;
}

int pqbi_tries_begin_on(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch)
{
    if (conn == NULL || batch == NULL || batch->state == PQBI_IN_FLIGHT || batch->has_owner ||
        batch->in_callback || batch->is_lent || pqbi_is_in_callback(conn) ||
        pqbi_holder_of(conn)->self != NULL)
        return pqb_seal(conn, batch);
    return pqbi_tries_begin(tries, conn, batch);
}

int pqbi_deadline_within(const pqbi_tries *tries, int own_ms)
{
    if (tries->deadline == 0)
        return own_ms;

    const int left_ms = pqbi_ms_until(tries->deadline);
    return (int)pqbi_earlier(own_ms, left_ms > 0 ? left_ms : 1);
}

int64_t pqbi_tries_next_at(pqbi_tries *tries, pqb_batch *batch, bool may_go_again)
{
    tries->made++;
    if (tries->report != NULL)
        *tries->report = tries->made;
    if (!may_go_again || tries->made == tries->most)
        return 0;

    const int64_t again = pqbi_now_ns() + pause_ns(tries->backoff_ms, tries->made);
    if (tries->deadline == 0 || again < tries->deadline)
        return again;
    pqbi_tries_stop(batch, PQB_E_DEADLINE);
    return 0;
}

bool pqbi_tries_pause(pqbi_tries *tries, pqb_conn *conn, pqb_batch *batch, bool may_go_again)
{
    const int64_t again = pqbi_tries_next_at(tries, batch, may_go_again && pqb_is_clean(conn));

    if (again == 0)
        return false;
    if (pqbi_sleep_until(conn, again, tries->cancels))
        return true;
    pqbi_tries_stop(batch, PQB_E_CANCELLED);
    return false;
}

bool pqbi_may_run_again(const pqb_batch *batch)
{
    return (batch->status == PQB_E_STATEMENT || batch->status == PQB_E_COMMIT) &&
           !batch->has_callbacks && pqb_error_is_transient(batch) && pqb_nothing_kept(batch);
}

int pqb_run_retrying(pqb_conn *conn, pqb_batch *batch, int max_tries, int backoff_ms, int *tries)
{
    pqbi_tries bounds = pqbi_tries_of(max_tries, backoff_ms, tries);
    const int refusal = pqbi_tries_begin_on(&bounds, conn, batch);
    if (refusal != PQB_OK)
        return refusal;

    const bool own_transaction = pqbi_state_of(conn).transaction == PQTRANS_IDLE;
    for (;;) {
        (void)pqb_run(conn, batch);
        const bool may_go_again =
            bounds.made + 1 < max_tries && own_transaction && pqbi_may_run_again(batch);
        /* The batch's own BEGIN may have left a failed transaction. */
        if (may_go_again) {
            pqbi_queue_rollback(conn, NULL, batch->deadline_ms);
            pqb_drain(conn);
        }
        if (!pqbi_tries_pause(&bounds, conn, batch, may_go_again))
            break;
        batch->deadline_ms = pqbi_deadline_within(&bounds, 0);
    }
    batch->deadline_ms = bounds.timeout_ms;
    return batch->status;
}
