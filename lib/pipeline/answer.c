/* Writes each result into its batch, and tells the ledger and the plan what it means. */
#include "codec/digits.h"
#include "pipeline/run.h"

/* As PQcmdTuples, but quicker: a command tag that has a count ends with it. */
static int64_t rows_affected(PGresult *result)
{
    const char *const tag = PQcmdStatus(result);
    const size_t length = strlen(tag);
    size_t start = length;
    uint64_t count = 0;

    while (start > 0 && pqbi_is_digit(tag[start - 1]))
        start--;
    pqbi_scan_unsigned(tag + start, length - start, &count);
    return start < length && count <= INT64_MAX ? (int64_t)count : -1;
}

/* Rows are alike as long as the statement's locks are held and no name changes its meaning. */
static void keep_rows(pqbi_run *run, size_t i, PGresult *result)
{
    if (run->plan.survey.all_plain && !run->plan.changed_meaning && !pqbi_run_is_independent(run) &&
        pqbi_batch_gather_rows(run->batch, i, result))
        PQclear(result);
    else
        run->batch->statements[i].rows.own = result;
}

void pqbi_answer_rows(pqbi_run *run, size_t i, PGresult *part)
{
    pqbi_statement *const statement = &run->batch->statements[i];
    const pqbi_extra *const extra = pqbi_extra_of(run->batch, i);

    /* libpq puts the command tag on the last part if that is not full. */
    const int64_t affected = rows_affected(part);
    if (affected >= 0)
        statement->affected = affected;
    if (!run->abandoned && PQntuples(part) > 0) {
        statement->rows.own = part;
        extra->take_rows(extra->data, run->batch, i, part);
        statement->rows.own = NULL;
    }
    PQclear(part);
}

/* In a batch that is one transaction only the first failure counts; what follows is its effect. */
static bool can_be_blamed(const pqbi_run *run, size_t i)
{
    if (i >= run->batch->count)
        return false;
    return pqbi_run_is_independent(run) ? run->batch->statements[i].outcome != PQB_FAILED
                                        : !run->failed;
}

static void check_count(pqbi_run *run, const pqbi_purpose *purpose, size_t i)
{
    pqbi_statement *const statement = &run->batch->statements[i];
    const pqbi_extra *const extra = pqbi_extra_of(run->batch, i);
    if (extra == NULL)
        return;

    const int64_t rows = statement->affected > 0 ? statement->affected : 0;
    const bool missed = extra->least >= 0 && (rows < extra->least || rows > extra->most);
    if ((!missed && !(statement->marks & PQBI_CALLBACK_FAILED)) || !can_be_blamed(run, i))
        return;

    if (!(statement->marks & PQBI_CALLBACK_FAILED))
        statement->marks |= PQBI_MISSED_COUNT;
    statement->outcome = PQB_FAILED;
    run->failed = true;
    run->plan.missed = true;
    if (!pqbi_run_is_independent(run))
        run->plan.halted = true;
    else if (purpose->merged)
        pqbi_suspect(run, purpose, NULL);
}

static void count_and_trace(pqbi_run *run, const pqbi_purpose *purpose)
{
    const size_t end = purpose->index + purpose->count;

    run->succeeded_end = end;
    if (run->batch->extra_count == 0 && run->pipeline->trace == NULL)
        return;
    for (size_t i = purpose->index; i < end; i++) {
        if (!run->rows_lost)
            check_count(run, purpose, i);
        pqbi_trace(run, PQB_TRACE_RESULT, i);
    }
}

static void statement_succeeded(pqbi_run *run, const pqbi_purpose *purpose, PGresult *result)
{
    const size_t i = purpose->index;
    pqbi_statement *const statement = &run->batch->statements[i];
    const pqbi_sql_class what = pqbi_form_of(run->batch, i)->what;

    pqbi_ledger_ran(&run->ledger, i, 1);
    if (pqbi_sql_is_control(what.kind))
        pqbi_ledger_control(&run->ledger, i, PQcmdStatus(result));
    if (what.traits & PQBI_SQL_DEALLOCATES)
        pqbi_session_note_deallocation(run->pipeline->planner.session, PQcmdStatus(result));

    if (run->pipeline->rows_split) {
        pqbi_answer_rows(run, i, result);
    } else {
        statement->affected = rows_affected(result);
        if (PQresultStatus(result) == PGRES_TUPLES_OK && !(run->batch->flags & PQB_DISCARD_ROWS))
            keep_rows(run, i, result);
        else
            PQclear(result);
    }
    count_and_trace(run, purpose);
}

static void chunk_succeeded(pqbi_run *run, const pqbi_purpose *purpose, PGresult *result)
{
    pqbi_statement *const statements = &run->batch->statements[purpose->index];
    int code = PQB_E_MEMORY;

    if (run->rows_lost)
        PQclear(result);
    else
        code = pqbi_candidate_split_result(purpose->candidate, purpose->chunk_role, purpose->number,
                                           result, run->batch, statements, purpose->count);
    if (code == PQB_E_CONNECTION) {
        pqbi_lose_over(run->pipeline, NULL);
        return;
    }
    /* The commit may have gone already, so the outcomes are kept up even so. */
    if (code != PQB_OK) {
        run->rows_lost = true;
        pqbi_run_stop(run, PQB_E_MEMORY);
        pqbi_batch_forget_answers(run->batch, purpose->index, purpose->index + purpose->count);
    }
    if (!purpose->last)
        return;

    for (size_t n = 0; n < purpose->count; n++)
        statements[n].marks |= PQBI_WAS_MERGED;
    if (run->batch->flags & PQB_DISCARD_ROWS)
        pqbi_batch_discard_shared_rows(run->batch, purpose->index, purpose->count);
    run->merged += purpose->count;
    pqbi_ledger_ran(&run->ledger, purpose->index, purpose->count);
    count_and_trace(run, purpose);
}

void pqbi_answer_success(pqbi_run *run, const pqbi_purpose *purpose, PGresult *result)
{
    switch (purpose->role) {
    case PQBI_FOR_STATEMENT:
        statement_succeeded(run, purpose, result);
        return;
    case PQBI_FOR_MERGED:
        chunk_succeeded(run, purpose, result);
        return;
    case PQBI_FOR_WITNESS:
        PQclear(run->batch->witness);
        run->batch->witness = result;
        return;
    case PQBI_FOR_OLD_TYPES:
    case PQBI_FOR_NEW_TYPES:
        pqbi_compare_types(run, purpose, result);
        return;
    case PQBI_FOR_QUESTION:
        pqbi_candidate_answer(purpose->candidate, purpose->number, result);
        break;
    case PQBI_FOR_SYNC:
        pqbi_ledger_sync(&run->ledger, pqbi_link_transaction(&run->pipeline->link));
        break;
    case PQBI_FOR_BEGIN:
    case PQBI_FOR_COMMIT:
    case PQBI_FOR_ROLLBACK:
    case PQBI_FOR_SAVEPOINT:
    case PQBI_FOR_RELEASE:
    case PQBI_FOR_ROLLBACK_TO:
        pqbi_ledger_own_command(&run->ledger, purpose->role, PQcmdStatus(result));
        break;
    case PQBI_FOR_PREPARE:
    case PQBI_FOR_CLOSE:
    case PQBI_FOR_POISON:
    case PQBI_FOR_SETTING:
    case PQBI_FOR_PROBE:
    case PQBI_FOR_FRESH_PARSE:
        break;
    }
    PQclear(result);
}

static bool is_commit(const pqbi_run *run, const pqbi_purpose *purpose)
{
    if (purpose->role != PQBI_FOR_STATEMENT)
        return purpose->role == PQBI_FOR_COMMIT || purpose->role == PQBI_FOR_SYNC;
    return purpose->commits &&
           pqbi_sql_is_control(pqbi_form_of(run->batch, purpose->index)->what.kind);
}

static void blame(pqbi_run *run, const pqbi_purpose *purpose, PGresult *error)
{
    pqbi_statement *const statements = run->batch->statements;
    const size_t i = purpose->index;
    const size_t end = i + purpose->count;
    const uint8_t why_single = statements[i].why_single;
    const uint8_t marks = statements[i].marks & PQBI_CALLBACK_FAILED;

    /* A chunk can fail at its commit, after it has been counted. */
    if (statements[i].marks & PQBI_WAS_MERGED)
        run->merged -= purpose->count;
    pqbi_batch_forget_answers(run->batch, i, end);
    for (size_t other = i + 1; other < end; other++)
        statements[other].outcome = PQB_ROLLED_BACK;
    statements[i].outcome = PQB_FAILED;
    statements[i].rows.own = error;
    statements[i].why_single = why_single;
    statements[i].marks = marks;
    if (purpose->role == PQBI_FOR_STATEMENT && purpose->commits && !is_commit(run, purpose))
        run->batch->partly_kept = true;
    if (run->suspicion != PQBI_SUSPECT_MERGING || run->suspect != i)
        pqbi_trace(run, PQB_TRACE_RESULT, i);
}

/* For an error behind an earlier failure. A part of a chunk may have been answered already. */
static void write_off(pqbi_run *run, const pqbi_purpose *purpose)
{
    pqbi_batch_forget_answers(run->batch, purpose->index, purpose->index + purpose->count);
    for (size_t n = 0; n < purpose->count; n++)
        run->batch->statements[purpose->index + n].outcome = PQB_ROLLED_BACK;
}

void pqbi_answer_error(pqbi_run *run, const pqbi_purpose *purpose, PGresult *error)
{
    if (run->restarts) {
        pqbi_ledger_error(&run->ledger, false);
        PQclear(error);
        return;
    }

    const pqbi_role role = purpose->role;
    const bool blames = role != PQBI_FOR_POISON && can_be_blamed(run, purpose->index);
    const bool strays = role != PQBI_FOR_POISON && purpose->index >= run->batch->count &&
                        run->stray_error == NULL && (!run->failed || pqbi_run_is_independent(run));

    pqbi_ledger_error(&run->ledger, is_commit(run, purpose));
    if (!pqbi_run_is_interrupted(run) && pqbi_error_is_cancel_request(error))
        pqbi_obey_cancel(run, purpose, blames);
    else if (blames)
        pqbi_suspect(run, purpose, error);
    if (!blames && (role == PQBI_FOR_STATEMENT || (purpose->merged && role != PQBI_FOR_QUESTION)) &&
        !pqbi_run_is_independent(run))
        write_off(run, purpose);
    run->failed |= blames || strays;

    if (!pqbi_run_is_independent(run)) {
        run->plan.server_failed = true;
        run->plan.halted = true;
        if (run->plan.open_ended)
            pqbi_void_followers(run);
    }

    if (blames) {
        blame(run, purpose, error);
    } else if (strays) {
        run->stray_error = error;
        run->stray_is_commit = is_commit(run, purpose) || role == PQBI_FOR_WITNESS;
    } else {
        PQclear(error);
    }
}
