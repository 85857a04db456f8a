/* What follows a flight's last reply: a second attempt, a clean-up, or its end. */
#include "core/pipeline/internal.h"

/* A cancel can hit a ROLLBACK or a reset too, so it is tried again; but not for ever. */
enum { MOST_ROLLBACKS = 3 };

/* A dependent batch carries the segment on. */
static bool must_sync(const pqbi_flight *flight)
{
    const pqbi_flight *const next = pqbi_next_flight(flight);
    return flight->conn->session->segment_open &&
           !(pqbi_flight_has_dependents(flight) && next != NULL &&
             pqbi_flight_has_dependents(next));
}

static bool must_end_reset(const pqbi_flight *flight)
{
    return flight->plan.asides.reset_count > 0 && !flight->plan.asides.may_stay_open;
}

/* A block is rolled back if nobody else will close it. */
static bool must_roll_back(const pqbi_flight *flight)
{
    const pqbi_transaction *const transaction = &flight->conn->server.transaction;

    if (transaction->state == PQBI_TX_IDLE || flight->rollbacks >= MOST_ROLLBACKS)
        return false;
    if (flight->kind == PQBI_FLIGHT_ROLLBACK || transaction->opener == PQBI_BY_LIBRARY)
        return true;
    return pqbi_transaction_is_batchs(transaction) &&
           ((flight->batch->flags & PQB_AUTO_ROLLBACK) || must_end_reset(flight) ||
            (flight->kind == PQBI_FLIGHT_ABANDONED && flight->cut_short));
}

static bool owes_reset(const pqbi_flight *flight)
{
    return flight->plan.asides.reset_count > 0 && !flight->is_reset &&
           (must_end_reset(flight) || flight->conn->server.transaction.state == PQBI_TX_IDLE);
}

/* True if it has sent anything. */
static bool clean_up(pqbi_flight *flight)
{
    pqbi_server_state *const server = &flight->conn->server;

    if (must_sync(flight)) {
        pqbi_plan_sync(&flight->plan);
        return true;
    }
    if (must_roll_back(flight)) {
        flight->rolled_back_open |= server->transaction.state == PQBI_TX_OPEN;
        flight->rollbacks++;
        pqbi_plan_roll_back(&flight->plan);
        return true;
    }
    if (server->transaction.state == PQBI_TX_FAILED && flight->rollbacks == 0 &&
        pqbi_plan_fail_primary(&flight->plan)) {
        flight->rollbacks++;
        return true;
    }
    if (server->transaction.state != PQBI_TX_IDLE)
        return false;
    if (server->last_commit_refused) {
        server->last_commit_refused = false;
        if (pqbi_plan_clear_refusal(&flight->plan))
            return true;
    }
    if (!owes_reset(flight) || flight->rollbacks >= MOST_ROLLBACKS)
        return false;
    flight->rollbacks++;
    pqbi_plan_reset(&flight->plan);
    return true;
}

void pqbi_conclude(pqbi_flight *flight)
{
    if (flight->doubt.suspicion != PQBI_SUSPECT_NOTHING && pqbi_is_independent(flight->batch)) {
        pqbi_review(flight);
        return;
    }
    if (flight->doubt.suspicion != PQBI_SUSPECT_NOTHING && pqbi_try_again(flight))
        return;
    /* Once a later batch has been sent, whatever is open is that one's to close. */
    if (pqbi_flight_is_last_sent(flight) && clean_up(flight))
        return;

    if (flight->phase == PQBI_PHASE_REFUSED) {
        flight->conn->counter[PQB_COUNT_RESENDS]++;
        pqbi_flight_requeue(flight);
        return;
    }
    if (owes_reset(flight))
        pqbi_fault(flight->conn, PQBI_FAULT_NOT_RESET, NULL);
    pqbi_report(flight);
}
