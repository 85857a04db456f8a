/* Tells a statement's own error from one that preparing, carrying or merging may have caused. */
#include "core/pipeline/internal.h"

#define UNDEFINED_STATEMENT "26000"
#define LOCK_NOT_AVAILABLE "55P03"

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
             purpose->entry != NULL && is_about_the_schema(error))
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
    return prepared || (purpose->entry != NULL && purpose->entry->is_check) ? PQBI_SUSPECT_STALE
                                                                            : PQBI_SUSPECT_NOTHING;
}

/* Errors that a statement has in whatever way it is written. Any other may be carrying's. */
static bool is_its_own(const PGresult *error, unsigned carries)
{
    static const char classes[][6] = {"23", "40", "57", "53", "21", LOCK_NOT_AVAILABLE, "25P02"};

    for (size_t n = 0; n < sizeof classes / sizeof *classes; n++)
        if (pqbi_error_is(error, classes[n]))
            return true;
    /* A value that was taken may have been read as a type that is out of date. */
    if (pqbi_error_is(error, "22"))
        return !(carries & PQBI_TAKES) &&
               PQresultErrorField(error, PG_DIAG_STATEMENT_POSITION) == NULL;
    return PQresultErrorField(error, PG_DIAG_CONTEXT) != NULL && !pqbi_error_is(error, "XX000");
}

static void retire(pqbi_cache *cache, const pqbi_form *form)
{
    pqbi_cached *const entry = pqbi_cache_find(cache, form);

    if (entry != NULL)
        pqbi_cache_retire(cache, entry);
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

    pqbi_session *const session = flight->conn->session;
    const pqbi_form *const form = pqbi_written_at(flight->batch, purpose->position);
    pqbi_carrier *const carrier = pqbi_carrier_find(&session->records, form);
    retire(&session->cache, form);
    for (size_t n = 0; carrier != NULL && n < PQBI_MOST_VARIANTS; n++)
        if (carrier->variants[n] != NULL)
            retire(&session->cache, &carrier->variants[n]->form);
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
 * A second attempt would run what was cancelled again, so there is none. Among independent
 * statements a cancel fails only one, or one group: the first of a chunk takes it, and the others
 * go again.
 */
void pqbi_obey_cancel(pqbi_flight *flight, const pqbi_purpose *purpose, bool blamed)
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
    /* Independent statements have plan/backoff.c. */
    if (purpose->regrouped && !independent)
        pqbi_penalise_failure(&flight->conn->session->regrouper->penalty, flight->batch->count);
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

void pqbi_suspect(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *error)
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
