/*
 * Second attempts, where the library's own speed-ups may be to blame for a failure. Work is sent
 * again only when the server has confirmed that none of it was kept, and only if no later batch has
 * been sent, since that would change their order.
 */
#include "core/pipeline/internal.h"

static void rewind_to(pqbi_flight *flight, pqbi_position first, pqbi_position end)
{
    for (pqbi_position at = first; at < end; at++) {
        const pqbi_statement *const statement = pqbi_statement_at(flight->batch, at);
        PQBI_ASSERT(statement->outcome != PQB_COMMITTED && statement->outcome != PQB_UNKNOWN);
        flight->merged -= (statement->marks & PQBI_WAS_MERGED) ? 1 : 0;
    }
    pqbi_ledger_rewind(&flight->ledger, first, end);
    flight->conn->counter[PQB_COUNT_RESENDS]++;
    flight->doubt.suspicion = PQBI_SUSPECT_NOTHING;
    flight->failed_end = 0;
    if (flight->doubt.succeeded_end > first)
        flight->doubt.succeeded_end = first;
    pqbi_flight_resume(flight);
}

/* ---- Independent statements ---- */

void pqbi_review(pqbi_flight *flight)
{
    const pqbi_doubt doubt = flight->doubt;

    PQBI_ASSERT(flight->unanswered == 0);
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

/* ---- One transaction ---- */

bool pqbi_try_again(pqbi_flight *flight)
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

/* ---- Batches that were sent, and that the server will not run ---- */

/* The replies are still to be read, so the flight that failed takes them over. */
static void void_replies(pqbi_flight *flight, bool own_too)
{
    for (size_t n = 0; n < flight->conn->replies.count; n++) {
        pqbi_reply *const reply = pqbi_replies_at(&flight->conn->replies, n);
        if (reply->flight == flight && !own_too)
            continue;
        reply->flight = flight;
        reply->voided = true;
        reply->purpose.commits = false;
    }
}

void pqbi_take_back_dependents(pqbi_flight *flight)
{
    void_replies(flight, false);
    for (pqbi_flight *next = pqbi_next_flight(flight);
         next != NULL && next->phase != PQBI_PHASE_QUEUED; next = pqbi_next_flight(next)) {
        flight->unanswered += next->unanswered;
        next->unanswered = 0;
        pqbi_flight_requeue(next);
    }
    pqbi_flight_resume(flight);
}

void pqbi_answer_probe(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result)
{
    const ExecStatusType status = PQresultStatus(result);
    pqbi_session *const session = flight->conn->session;

    pqbi_route_answer(&session->route, purpose->number, result, flight->conn->link.pg);
    if (status == PGRES_TUPLES_OK && purpose->number == PQBI_PROBE_PRIMARY &&
        session->cache.path == PQBI_PATH_ASKED)
        session->cache.path =
            session->route.has_one_schema ? PQBI_PATH_ONE_SCHEMA : PQBI_PATH_SEVERAL;
    if (status != PGRES_FATAL_ERROR || purpose->merged)
        return;

    /* To the batch, a cancel that hit the probe came too early, and a timeout is not its own. */
    void_replies(flight, true);
    pqbi_flight_refuse(flight);
}
