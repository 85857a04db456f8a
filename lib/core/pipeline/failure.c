/*
 * Decides which statement an error or a missed row count belongs to, or whether preparing, carrying
 * or merging may have caused it, and tells the plan.
 */
#include "base/os/clock.h"
#include "core/pipeline/internal.h"

#define UNDEFINED_STATEMENT "26000"

/* A statement that once parsed now does not, or its plan or a type that it names has gone. */
static bool is_about_the_schema(const PGresult *error)
{
    if (pqbi_error_is(error, "XX000"))
        return true;
    if (PQresultErrorField(error, PG_DIAG_CONTEXT) != NULL || pqbi_error_is(error, "42501"))
        return false;
    return pqbi_error_is(error, "42") || pqbi_error_is(error, "0A000") ||
           pqbi_error_is(error, UNDEFINED_STATEMENT);
}

static bool has_vanished(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *error)
{
    pqbi_session *const session = flight->conn->session;

    if (!pqbi_error_is(error, UNDEFINED_STATEMENT) || !is_about_the_schema(error))
        return false;
    if (purpose->entry != NULL)
        pqbi_cache_drop(&session->cache, purpose->entry);
    pqbi_session_statement_vanished(session);
    return true;
}

/* Tells the candidate and the cache. */
static void note_failed_merge(pqbi_flight *flight, const pqbi_purpose *purpose,
                              const PGresult *error)
{
    pqbi_session *const session = flight->conn->session;
    const bool independent = pqbi_commits_each(flight->batch);
    const size_t undone = purpose->count + (independent ? 0 : purpose->position);

    if (has_vanished(flight, purpose, error) || purpose->candidate == NULL ||
        pqbi_flight_is_interrupted(flight))
        return;
    if (pqbi_error_is(error, PQBI_QUERY_CANCELED))
        pqbi_candidate_timed_out(purpose->candidate, session->merger.timeout, undone);
    else if (pqbi_candidate_failed(purpose->candidate, error, independent, undone) &&
             is_about_the_schema(error))
        pqbi_cache_retire(&session->cache, purpose->entry);
}

static pqbi_suspicion judge_single(pqbi_flight *flight, const pqbi_purpose *purpose,
                                   const PGresult *error)
{
    pqbi_session *const session = flight->conn->session;
    const bool prepared =
        purpose->role == PQBI_FOR_COLUMN_CHECK ||
        (purpose->role == PQBI_FOR_STATEMENT &&
         (pqbi_statement_at(flight->batch, purpose->position)->marks & PQBI_MAY_BE_STALE));

    /* Each later use of a stale statement fails too, but only the first may be sent again. */
    if (prepared && flight->doubt.suspicion == PQBI_SUSPECT_STALE)
        return PQBI_SUSPECT_NOTHING;
    if ((prepared || purpose->role == PQBI_FOR_CLOSE) && has_vanished(flight, purpose, error))
        return PQBI_SUSPECT_STALE;
    if (!is_about_the_schema(error))
        return PQBI_SUSPECT_NOTHING;
    if (prepared)
        pqbi_session_doubt(session, PQBI_CHANGE_ANY);
    return prepared || purpose->of_check ? PQBI_SUSPECT_STALE : PQBI_SUSPECT_NOTHING;
}

/* Errors that a statement has in whatever way it is written. Any other may be carrying's. */
static bool is_its_own(const PGresult *error, unsigned carries)
{
    static const char classes[][6] = {"23",   "40", "57", "53", "21", PQBI_LOCK_NOT_AVAILABLE,
                                      "25P02"};

    for (size_t n = 0; n < sizeof classes / sizeof *classes; n++)
        if (pqbi_error_is(error, classes[n]))
            return true;
    /* A value that was taken may have been read as a type that is out of date. */
    if (pqbi_error_is(error, "22"))
        return !(carries & PQBI_TAKES) &&
               PQresultErrorField(error, PG_DIAG_STATEMENT_POSITION) == NULL;
    return PQresultErrorField(error, PG_DIAG_CONTEXT) != NULL && !pqbi_error_is(error, "XX000");
}

static pqbi_suspicion judge_carried(pqbi_flight *flight, const pqbi_purpose *purpose,
                                    const PGresult *error)
{
    const pqbi_statement *const statement = pqbi_statement_at(flight->batch, purpose->position);

    /* The statements before a check have been undone with it. */
    if (flight->doubt.succeeded_end > purpose->position)
        flight->doubt.succeeded_end = purpose->position;
    if (has_vanished(flight, purpose, error))
        return PQBI_SUSPECT_STALE;
    if (is_its_own(error, statement->carries))
        return judge_single(flight, purpose, error);

    pqbi_cache *const cache = &flight->conn->session->cache;
    const pqbi_form *const form = pqbi_written_at(flight->batch, purpose->position);
    pqbi_carrier *const carrier = pqbi_carrier_find(&flight->conn->session->records, form);
    pqbi_cache_retire(cache, pqbi_cache_find(cache, form));
    for (size_t n = 0; carrier != NULL && n < PQBI_MOST_VARIANTS; n++)
        if (carrier->variants[n] != NULL)
            pqbi_cache_retire(cache, pqbi_cache_find(cache, &carrier->variants[n]->form));
    if (carrier != NULL)
        pqbi_carrier_failed(carrier);
    return PQBI_SUSPECT_STALE;
}

static bool is_part_of_carrying(const pqbi_flight *flight, const pqbi_purpose *purpose)
{
    const pqbi_role role = purpose->role;

    if (role == PQBI_FOR_STATEMENT || role == PQBI_FOR_PREPARE)
        return pqbi_statement_at(flight->batch, purpose->position)->carries != 0;
    return role == PQBI_FOR_CONVERSIONS || role == PQBI_FOR_VALUE_CHECK ||
           role == PQBI_FOR_COUNT_CHECK;
}

static void note(pqbi_flight *flight, pqbi_suspicion suspicion, pqbi_position first, size_t count)
{
    flight->doubt.suspicion = suspicion;
    flight->doubt.first = first;
    flight->doubt.count = count;
    flight->plan.wants_review |= suspicion != PQBI_SUSPECT_NOTHING;
}

/*
 * For a cancel that is not the library's. A second attempt would run what was cancelled again, so
 * there is none. Among independent statements a cancel fails only one, or one group: the first of a
 * chunk takes it, and the others go again.
 */
static void obey_cancel(pqbi_flight *flight, const pqbi_purpose *purpose, bool blamed)
{
    const bool independent = pqbi_is_independent(flight->batch);

    if (independent && blamed && purpose->merged && purpose->count > 1)
        note(flight, PQBI_SUSPECT_MERGING, purpose->position + 1, purpose->count - 1);
    else if (!independent || flight->doubt.suspicion != PQBI_SUSPECT_MERGING)
        note(flight, PQBI_SUSPECT_NOTHING, 0, 0);
}

static pqbi_suspicion judge(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *error)
{
    const bool independent = pqbi_is_independent(flight->batch);

    if (!purpose->merged && !purpose->regrouped)
        return is_part_of_carrying(flight, purpose) ? judge_carried(flight, purpose, error)
                                                    : judge_single(flight, purpose, error);
    /* Independent statements have plan/independent.c. */
    if (purpose->regrouped && !independent)
        pqbi_penalise_failure(&flight->conn->session->failed_orders, flight->batch->count);
    if (error != NULL && purpose->merged)
        note_failed_merge(flight, purpose, error);
    else if (error != NULL)
        (void)judge_single(flight, purpose, error); /* for what it does to the cache */

    /*
     * Unmerged and in the order of adding it might not have failed, or another might have first.
     * But a second attempt would outlast the deadline or the cancel that stopped the transaction.
     */
    return pqbi_error_is(error, PQBI_QUERY_CANCELED) && pqbi_flight_is_interrupted(flight) &&
                   !independent
               ? PQBI_SUSPECT_NOTHING
               : PQBI_SUSPECT_MERGING;
}

/* Repairs the statement cache if the error speaks against it, and notes what else it may mean. */
static void suspect(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *error)
{
    const pqbi_suspicion suspicion = judge(flight, purpose, error);
    const pqbi_purpose culprit = pqbi_plan_culprit(&flight->plan, purpose);

    /* Independent statements: a chunk that failed must go again, whatever came before it. */
    if (suspicion == PQBI_SUSPECT_NOTHING ||
        (flight->doubt.suspicion != PQBI_SUSPECT_NOTHING && suspicion != PQBI_SUSPECT_MERGING))
        return;
    if (suspicion != PQBI_SUSPECT_MERGING) {
        note(flight, suspicion, culprit.position, culprit.count);
        return;
    }

    /* The error has undone all that shares the chunk's fate. */
    const pqb_batch *const batch = flight->batch;
    const pqbi_position first = pqbi_fate_start(&batch->order, culprit.position);
    const pqbi_position last = culprit.position + culprit.count - 1;
    note(flight, suspicion, first, pqbi_fate_end(&batch->order, last, batch->count) - first);
}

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
        suspect(flight, purpose, NULL);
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
    if (batch->reference_count == 0 ||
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
    if (pqbi_error_is(error, UNDEFINED_STATEMENT))
        pqbi_session_statement_vanished(conn->session);
    if (purpose->aside == PQBI_IN_PRELUDE) {
        if (purpose->role == PQBI_FOR_ASIDE || purpose->role == PQBI_FOR_PREPARE)
            flight->plan.asides.prelude[purpose->number].has_failed = true;
        /* The server skips the batch. Queued ones would start only after the rollback. */
        flight->cut_short = true;
        for (pqbi_flight *each = flight; each != NULL; each = pqbi_next_flight(each))
            if (each == flight || each->phase == PQBI_PHASE_QUEUED)
                pqbi_flight_stop(each, PQB_E_CHAIN);
    } else if (flight->plan.asides.fallback != NULL) {
        flight->plan.asides = *flight->plan.asides.fallback;
    }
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
        obey_cancel(flight, &culprit, blames);
    else if (blames && !lacks_value)
        suspect(flight, purpose, error);
    flight->failed |= blames || strays;
    /* The error has undone the limits of a chunk, and its rows. */
    flight->conn->session->merger.knows_timeout = flight->has_misfit = false;

    if (!blames && leaves_unblamed(flight, purpose))
        write_off(flight, purpose);
    if (!independent && pqbi_flight_has_dependents(flight))
        pqbi_take_back(flight, false);
    else if (!independent)
        pqbi_plan_halt(&flight->plan, PQBI_HALT_FAILED);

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
