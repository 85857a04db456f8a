/* Tells a statement's own error from one that preparing or merging it may have caused. */
#include "pipeline/run.h"

#define UNDEFINED_STATEMENT "26000"
#define LOCK_NOT_AVAILABLE "55P03"

/* The server's context for a value that it cannot read is "unnamed portal parameter $1 = ...". */
static bool is_about_a_value(const PGresult *error)
{
    const char *line = PQresultErrorField(error, PG_DIAG_CONTEXT);
    if (line == NULL)
        return false;
    if (strstr(line, "portal parameter $") != NULL)
        return true;

    /* In another language only the dollar sign is sure. */
    const char *const last_break = strrchr(line, '\n');
    line = last_break != NULL ? last_break + 1 : line;
    return strchr(line, '$') != NULL && strstr(line, "SQL") == NULL;
}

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

static bool has_vanished(pqbi_session *session, const pqbi_purpose *purpose, const PGresult *error)
{
    if (!pqbi_error_is(error, UNDEFINED_STATEMENT) || !is_about_the_schema(error))
        return false;
    if (purpose->entry != NULL)
        pqbi_cache_drop(&session->cache, purpose->entry);
    pqbi_session_statement_vanished(session);
    return true;
}

static pqbi_suspicion judge_merged(pqbi_run *run, const pqbi_purpose *purpose,
                                   const PGresult *error)
{
    pqbi_session *const session = run->pipeline->planner.session;
    const bool independent = pqbi_run_is_independent(run);

    if (error == NULL || has_vanished(session, purpose, error))
        return PQBI_SUSPECT_MERGING;
    /* It gave way to another connection, which says nothing about the statement. */
    if (independent && pqbi_error_is(error, LOCK_NOT_AVAILABLE))
        return PQBI_SUSPECT_MERGING;
    if (purpose->candidate != NULL && !pqbi_run_is_interrupted(run) &&
        pqbi_candidate_failed(purpose->candidate, error, independent) && purpose->entry != NULL &&
        is_about_the_schema(error))
        pqbi_cache_retire(&session->cache, purpose->entry);
    /* Whoever cancelled it wants it stopped, not run again. */
    return pqbi_error_is(error, PQBI_QUERY_CANCELED) && !independent ? PQBI_SUSPECT_NOTHING
                                                                     : PQBI_SUSPECT_MERGING;
}

static pqbi_suspicion judge_single(pqbi_run *run, const pqbi_purpose *purpose,
                                   const PGresult *error)
{
    pqbi_session *const session = run->pipeline->planner.session;
    const bool old = purpose->role == PQBI_FOR_STATEMENT &&
                     (run->batch->statements[purpose->index].marks & PQBI_MAY_BE_STALE);

    /* Independent statements report one loss many times over. */
    if (old && run->suspicion == PQBI_SUSPECT_STALE)
        return PQBI_SUSPECT_NOTHING;
    if ((old || purpose->role == PQBI_FOR_CLOSE) && has_vanished(session, purpose, error))
        return PQBI_SUSPECT_STALE;
    if (old && is_about_the_schema(error)) {
        pqbi_session_doubt(session);
        return PQBI_SUSPECT_STALE;
    }
    if (!old || !is_about_a_value(error))
        return PQBI_SUSPECT_NOTHING;
    /* A run doubts only once, but the next must not meet the same old types. */
    if (run->types_doubted) {
        pqbi_plan_retire(&run->plan, purpose->index);
        return PQBI_SUSPECT_NOTHING;
    }
    run->types_doubted = true;
    return PQBI_SUSPECT_TYPES;
}

static void note(pqbi_run *run, pqbi_suspicion suspicion, size_t first, size_t count)
{
    if (run->suspicion == PQBI_SUSPECT_TYPES)
        pqbi_plan_retire(&run->plan, run->suspect);
    run->suspicion = suspicion;
    run->suspect = first;
    run->suspect_count = count;
    run->plan.wants_review |= suspicion != PQBI_SUSPECT_NOTHING;
}

/*
 * A second attempt would run what was cancelled again, so there is none. Among independent
 * statements a cancel fails only one: the first of a chunk takes it, and the others go again.
 */
void pqbi_obey_cancel(pqbi_run *run, const pqbi_purpose *purpose, bool blamed)
{
    const bool independent = pqbi_run_is_independent(run);

    if (independent && blamed && purpose->count > 1)
        note(run, PQBI_SUSPECT_MERGING, purpose->index + 1, purpose->count - 1);
    else if (!independent || run->suspicion != PQBI_SUSPECT_MERGING)
        note(run, PQBI_SUSPECT_NOTHING, 0, 0);
}

void pqbi_suspect(pqbi_run *run, const pqbi_purpose *purpose, const PGresult *error)
{
    const pqbi_suspicion suspicion =
        purpose->merged ? judge_merged(run, purpose, error) : judge_single(run, purpose, error);

    /* Independent statements: a chunk that failed must go again, whatever came before it. */
    if (suspicion == PQBI_SUSPECT_NOTHING ||
        (run->suspicion != PQBI_SUSPECT_NOTHING && suspicion != PQBI_SUSPECT_MERGING))
        return;
    note(run, suspicion, purpose->index, purpose->count);
}

void pqbi_compare_types(pqbi_run *run, const pqbi_purpose *purpose, PGresult *description)
{
    if (purpose->role == PQBI_FOR_OLD_TYPES) {
        PQclear(run->old_types);
        run->old_types = description;
        return;
    }

    bool same = PQnparams(description) == PQnparams(run->old_types);
    for (int n = 0; same && n < PQnparams(description); n++)
        same = PQparamtype(description, n) == PQparamtype(run->old_types, n);
    if (same)
        run->suspicion = PQBI_SUSPECT_NOTHING;
    PQclear(description);
}
