/*
 * What follows a flight's last reply: a second attempt, a clean-up, or its end. A second attempt is
 * for a failure that the library's own speed-ups may have caused. Work is sent again only when the
 * server has confirmed that none of it was kept, and only if no later batch has been sent, since
 * that would change their order.
 */
#include "core/pipeline/internal.h"

/* A cancel can hit a ROLLBACK or a reset too, so it is tried again; but not for ever. */
enum { MOST_ROLLBACKS = 3 };

static void rewind_to(pqbi_flight *flight, pqbi_position first, pqbi_position end)
{
    for (pqbi_position at = first; at < end; at++)
        assert(pqbi_statement_at(flight->batch, at)->outcome != PQB_COMMITTED &&
               pqbi_statement_at(flight->batch, at)->outcome != PQB_UNKNOWN);
    pqbi_ledger_rewind(&flight->ledger, first, end);
    flight->conn->counter[PQB_COUNT_RESENDS]++;
    flight->doubt.suspicion = PQBI_SUSPECT_NOTHING;
    flight->failed_end = 0;
    if (flight->doubt.succeeded_end > first)
        flight->doubt.succeeded_end = first;
    pqbi_flight_move(flight, PQBI_PHASE_SENDING);
}

void pqbi_review(pqbi_flight *flight)
{
    const pqbi_doubt doubt = flight->doubt;

    assert(flight->unanswered == 0);
    flight->doubt.suspicion = PQBI_SUSPECT_NOTHING;
    if (doubt.suspicion == PQBI_SUSPECT_MERGING) {
        rewind_to(flight, doubt.first, doubt.first + doubt.count);
        pqbi_plan_rewind(&flight->plan, doubt.first, doubt.count);
        return;
    }

    /* Once a later statement has succeeded, a second attempt would change their order. */
    if (doubt.suspicion != PQBI_SUSPECT_NOTHING && flight->stop == PQB_OK &&
        pqbi_flight_is_last_sent(flight) && doubt.succeeded_end <= doubt.first &&
        doubt.retried_end <= doubt.first && !flight->batch->partly_kept &&
        flight->plan.survey.repeatable) {
        const pqbi_position first = pqbi_fate_start(&flight->batch->order, doubt.first);
        flight->doubt.retried_end = doubt.first + 1;
        rewind_to(flight, first, flight->plan.next);
        pqbi_plan_rewind(&flight->plan, first, 0);
    }
}

/* The same for a batch that is one transaction. True if it has sent anything. */
static bool try_again(pqbi_flight *flight)
{
    const pqbi_ledger *const ledger = &flight->ledger;
    const pqbi_doubt doubt = flight->doubt;
    const pqbi_undo undo = ledger->server->transaction.state == PQBI_TX_IDLE ? PQBI_UNDO_NOTHING
                           : ledger->in_own_savepoint                        ? PQBI_UNDO_SAVEPOINT
                                                                             : PQBI_UNDO_BLOCK;
    const pqbi_position first =
        undo == PQBI_UNDO_SAVEPOINT ? ledger->own_savepoint : ledger->tx_start;

    if (flight->stop != PQB_OK || !pqbi_flight_is_last_sent(flight) || flight->rollbacks > 0 ||
        (doubt.suspicion == PQBI_SUSPECT_STALE && flight->plan.avoids_old))
        return false;
    /* A part of the failed transaction may lie before this batch, with no savepoint between. */
    if (undo != PQBI_UNDO_SAVEPOINT && !(ledger->from_idle && flight->plan.survey.repeatable))
        return false;

    flight->failed = false;
    rewind_to(flight, first, flight->plan.next > doubt.first ? flight->plan.next : doubt.first + 1);
    pqbi_plan_again(&flight->plan, first, undo, doubt.suspicion);
    return true;
}

/* The replies are still to be read, so the flight that failed takes them over. */
void pqbi_take_back(pqbi_flight *flight, bool itself)
{
    for (size_t n = 0; n < flight->conn->replies.count; n++) {
        pqbi_reply *const reply = pqbi_reply_at(flight->conn, n);
        if (reply->flight == flight && !itself)
            continue;
        reply->flight = flight;
        reply->voided = true;
        reply->purpose.commits = false;
    }
    for (pqbi_flight *next = pqbi_next_flight(flight);
         next != NULL && next->phase != PQBI_PHASE_QUEUED; next = pqbi_next_flight(next)) {
        assert(!itself);
        flight->unanswered += next->unanswered;
        next->unanswered = 0;
        pqbi_flight_requeue(next);
    }
    pqbi_flight_move(flight, itself ? PQBI_PHASE_REFUSED : PQBI_PHASE_SENDING);
    pqbi_plan_halt(&flight->plan, PQBI_HALT_FAILED);
}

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
    if (flight->doubt.suspicion != PQBI_SUSPECT_NOTHING && try_again(flight))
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
