/* Decides which statement an error or a missed row count belongs to, and tells the plan. */
#include "base/os/clock.h"
#include "core/pipeline/internal.h"

/* Among statements of one fate only the first failure counts; what follows is its effect. */
static bool can_be_blamed(const pqbi_flight *flight, pqbi_position position)
{
    if (position >= flight->batch->count)
        return false;
    if (!pqbi_is_independent(flight->batch))
        return !flight->failed;
    return pqbi_statement_at(flight->batch, position)->outcome != PQB_FAILED &&
           position >= flight->failed_end;
}

static void mark_failed(pqbi_flight *flight, pqbi_position position)
{
    const pqb_batch *const batch = flight->batch;

    pqbi_statement_at(batch, position)->outcome = PQB_FAILED;
    flight->failed = true;
    if (batch->order.joins_previous != NULL)
        flight->failed_end = pqbi_fate_end(&batch->order, position, batch->count);
}

void pqbi_check_count(pqbi_flight *flight, const pqbi_purpose *purpose, pqbi_position position)
{
    pqbi_statement *const statement = pqbi_statement_at(flight->batch, position);
    const pqbi_extra *const extra = pqbi_extra_at(flight->batch, position);
    if (extra == NULL)
        return;

    const int64_t rows = statement->affected > 0 ? statement->affected : 0;
    const bool missed = extra->least >= 0 && (rows < extra->least || rows > extra->most);
    if ((!missed && !(statement->marks & PQBI_CALLBACK_FAILED)) || !can_be_blamed(flight, position))
        return;

    if (!(statement->marks & PQBI_CALLBACK_FAILED))
        statement->marks |= PQBI_MISSED_COUNT;
    mark_failed(flight, position);
    pqbi_plan_veto(&flight->plan, position);
    if ((pqbi_is_independent(flight->batch) && purpose->merged) ||
        (purpose->regrouped && !flight->plan.terms.takes_misses))
        pqbi_suspect(flight, purpose, NULL);
}

static bool is_commit(const pqbi_flight *flight, const pqbi_purpose *purpose)
{
    if (purpose->role != PQBI_FOR_STATEMENT)
        return purpose->role == PQBI_FOR_COMMIT || purpose->role == PQBI_FOR_SYNC;
    return purpose->commits &&
           pqbi_sql_is_control(pqbi_form_at(flight->batch, purpose->position)->what.kind);
}

/*
 * Citus commits a lone worker's part before its own, as postgres_fdw does, so a commit can fail
 * after the write was kept. Deferred constraints and triggers come before that. On any server, a
 * broken link or an internal error may come after; and on Citus any error, even 40001.
 */
static bool shows_nothing_kept(const pqb_conn *conn, const PGresult *error)
{
    const pqbi_route *const route = &conn->session->route;
    /* Without a probe, all that hints at it is that it reports search_path, as version 18 does. */
    const bool may_have_citus =
        route->has_citus ||
        (route->primary_pid == 0 && PQparameterStatus(conn->link.pg, "search_path") != NULL);

    if (pqbi_error_is(error, "23") || pqbi_error_is(error, "P0"))
        return true;
    return !pqbi_error_is(error, "08") && !pqbi_error_is(error, "XX") &&
           !pqbi_error_is(error, "40003") && !may_have_citus;
}

/* A part of a chunk may have been answered already, so its answers go too. */
static void write_off(pqbi_flight *flight, const pqbi_purpose *purpose)
{
    const pqbi_position end = purpose->position + purpose->count;

    /* A chunk can fail at its commit, after it has been counted. */
    for (pqbi_position at = purpose->position; at < end; at++)
        flight->merged -= (pqbi_statement_at(flight->batch, at)->marks & PQBI_WAS_MERGED) ? 1 : 0;
    pqbi_batch_forget_answers(flight->batch, purpose->position, end);
    for (pqbi_position at = purpose->position; at < end; at++)
        pqbi_statement_at(flight->batch, at)->outcome = PQB_ROLLED_BACK;
}

/* error is NULL for a bad reference. */
static void blame(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *error)
{
    pqbi_statement *const statement = pqbi_statement_at(flight->batch, purpose->position);
    const pqbi_statement before = *statement;

    write_off(flight, purpose);
    mark_failed(flight, purpose->position);
    statement->rows.own = error;
    statement->why_single = before.why_single;
    statement->carries = before.carries;
    statement->marks = error != NULL ? before.marks & PQBI_CALLBACK_FAILED : PQBI_BAD_REFERENCE;
    if (purpose->role == PQBI_FOR_STATEMENT && purpose->commits && !is_commit(flight, purpose))
        flight->batch->partly_kept = true;
    /* A statement under suspicion of merging is blamed only until it has been sent again. */
    if (flight->doubt.suspicion != PQBI_SUSPECT_MERGING || flight->doubt.first > purpose->position)
        pqbi_trace(flight, PQB_TRACE_RESULT, purpose->position);
}

/* True if the error only says that one of the statement's references has no value. */
static bool note_bad_reference(pqb_batch *batch, const pqbi_purpose *purpose, const PGresult *error)
{
    if (batch->references.count == 0 ||
        (purpose->role != PQBI_FOR_STATEMENT && purpose->role != PQBI_FOR_VALUE_CHECK) ||
        purpose->regrouped || pqbi_error_is(error, PQBI_QUERY_CANCELED))
        return false;

    const size_t i = pqbi_index_at(&batch->order, purpose->position);
    const pqbi_bad_reference bad = pqbi_find_bad_reference(batch, i);
    if (bad.why != NULL)
        batch->extras[batch->statements[i].extra - 1].ties.bad = bad;
    return bad.why != NULL;
}

/* Whether statements that are not to blame may have run in the step that failed. */
static bool leaves_unblamed(const pqbi_flight *flight, const pqbi_purpose *purpose)
{
    const pqbi_role role = purpose->role;

    if (!pqbi_is_independent(flight->batch))
        return role == PQBI_FOR_STATEMENT || (purpose->merged && role != PQBI_FOR_QUESTION);
    return (role == PQBI_FOR_STATEMENT || role == PQBI_FOR_MERGED) &&
           pqbi_statement_at(flight->batch, purpose->position)->outcome == PQB_SKIPPED;
}

/*
 * A statement timeout has the same SQLSTATE, and differs only in words that the server translates.
 * A single statement's is its own, and may as well count as a cancel. A merged one's cannot come
 * before its time. The server first read its clock after the flight started, and last before the
 * step that failed. So that step has had at most the flight's time, less what lay between those.
 */
static bool is_cancel(const pqbi_flight *flight, const pqbi_purpose *culprit, const PGresult *error)
{
    /* The server's timer, and its clock, may run a little fast. */
    enum { TOLERANCE_US = 1000 };
    const int64_t timeout = flight->conn->session->merger.timeout;

    if (!pqbi_error_is(error, PQBI_QUERY_CANCELED))
        return false;
    const int64_t flown = (pqbi_now_ns() - flight->clock.started_ns) / 1000;
    return !culprit->merged || timeout <= 0 ||
           flown + flown / 1000 + TOLERANCE_US - (flight->clock.last - flight->clock.first) <
               timeout;
}

static void aside_failed(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *error)
{
    pqb_conn *const conn = flight->conn;

    pqbi_ledger_error(&flight->ledger, purpose->role == PQBI_FOR_SYNC);
    if (pqbi_error_is(error, "26000"))
        pqbi_session_statement_vanished(conn->session);
    if (purpose->aside == PQBI_IN_PRELUDE &&
        (purpose->role == PQBI_FOR_ASIDE || purpose->role == PQBI_FOR_PREPARE))
        flight->plan.asides.prelude[purpose->number].has_failed = true;
    if (purpose->aside == PQBI_IN_PRELUDE)
        pqbi_flight_lose_prelude(flight);
    if (purpose->aside == PQBI_IN_RESET && flight->plan.asides.fallback != NULL)
        flight->plan.asides = *flight->plan.asides.fallback;
    PQclear(error);
}

void pqbi_answer_error(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *error)
{
    flight->conn->state.refused_writes += pqbi_error_is(error, PQBI_READ_ONLY_ERROR);
    if (flight->phase == PQBI_PHASE_REFUSED) {
        pqbi_ledger_error(&flight->ledger, false);
        PQclear(error);
        return;
    }
    if (purpose->aside != PQBI_IN_BATCH) {
        aside_failed(flight, purpose, error);
        return;
    }

    const bool of_commit = is_commit(flight, purpose);
    /* It is then as if the answer had been lost, after which no layer sends anything again. */
    if (of_commit && purpose->commits && !shows_nothing_kept(flight->conn, error)) {
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, error);
        return;
    }

    const pqbi_role role = purpose->role;
    const bool independent = pqbi_is_independent(flight->batch);
    const pqbi_purpose culprit = pqbi_plan_culprit(&flight->plan, purpose);
    const bool blames = role != PQBI_FOR_ABORT && can_be_blamed(flight, culprit.position);
    const bool strays = role != PQBI_FOR_ABORT && purpose->position >= flight->batch->count &&
                        flight->stray_error == NULL && (!flight->failed || independent);
    const bool lacks_value = blames && note_bad_reference(flight->batch, purpose, error);

    pqbi_ledger_error(&flight->ledger, of_commit);
    if (role == PQBI_FOR_COUNT_CHECK && pqbi_error_quotes(error, PQBI_NOT_CARRIED_ON_CITUS))
        pqbi_route_note_citus(&flight->conn->session->route);
    if (!pqbi_flight_is_interrupted(flight) && is_cancel(flight, &culprit, error))
        pqbi_obey_cancel(flight, &culprit, blames);
    else if (blames && !lacks_value)
        pqbi_suspect(flight, purpose, error);
    flight->failed |= blames || strays;
    /* The error has undone the limits of a chunk. */
    flight->conn->session->merger.knows_timeout = false;

    if (!blames && leaves_unblamed(flight, purpose))
        write_off(flight, purpose);
    if (!independent) {
        pqbi_plan_halt(&flight->plan, PQBI_HALT_FAILED);
        if (pqbi_flight_has_dependents(flight))
            pqbi_take_back_dependents(flight);
    }

    if (lacks_value) {
        PQclear(error);
        blame(flight, purpose, NULL);
    } else if (blames) {
        blame(flight, &culprit, error);
    } else if (strays) {
        flight->stray_error = error;
        flight->stray_code =
            of_commit || role == PQBI_FOR_XACT_INFO ? PQB_E_COMMIT : PQB_E_STATEMENT;
    } else {
        PQclear(error);
    }
}
