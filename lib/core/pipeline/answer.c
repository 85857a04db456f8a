/* Writes each result into its batch, and tells the ledger and the cache what it means. */
#include "base/codec/digits.h"
#include "core/pipeline/internal.h"

/* As PQcmdTuples, but quicker: a command tag that has a count ends with it. */
static int64_t rows_affected(PGresult *result)
{
    enum { MOST_DIGITS = 18 };
    const char *const tag = PQcmdStatus(result);
    const char *const end = tag + strlen(tag);
    const char *at = end;
    uint64_t count = 0;

    for (uint64_t unit = 1; at > tag && pqbi_is_digit(at[-1]); unit *= 10)
        count += unit * (uint64_t)(*--at - '0');
    return at < end && end - at <= MOST_DIGITS ? (int64_t)count : -1;
}

/* Rows are alike as long as the statement's locks are held and no name changes its meaning. */
static void keep_rows(pqbi_flight *flight, size_t i, PGresult *result)
{
    pqb_batch *const batch = flight->batch;

    if (flight->plan.survey.all_plain && !flight->plan.survey.changes_meaning &&
        !pqbi_is_independent(batch) && pqbi_batch_coalesce_rows(batch, i, result))
        PQclear(result);
    else
        batch->statements[i].rows.own = result;
}

void pqbi_answer_rows(pqbi_flight *flight, pqbi_position position, PGresult *part)
{
    const size_t i = pqbi_index_at(&flight->batch->order, position);
    pqbi_statement *const statement = &flight->batch->statements[i];
    const pqbi_extra *const extra = pqbi_extra_of(flight->batch, i);

    /* libpq puts the command tag on the last part if that is not full. */
    const int64_t affected = rows_affected(part);
    if (affected >= 0)
        statement->affected = affected;
    if (flight->batch->references.count > 0)
        pqbi_read_sources(flight, i, part, SIZE_MAX);
    if (flight->kind == PQBI_FLIGHT_BATCH && PQntuples(part) > 0) {
        statement->rows.own = part;
        extra->take_rows(extra->data, flight->batch, i, part);
        statement->rows.own = NULL;
    }
    PQclear(part);
}

static void check_and_trace(pqbi_flight *flight, const pqbi_purpose *purpose)
{
    for (pqbi_position at = purpose->position; at < purpose->position + purpose->count; at++) {
        if (!flight->rows_lost)
            pqbi_check_count(flight, purpose, at);
        pqbi_trace(flight, PQB_TRACE_RESULT, at);
    }
}

static inline void note_success(pqbi_flight *flight, const pqbi_purpose *purpose)
{
    flight->doubt.succeeded_end = purpose->position + purpose->count;
    if (flight->batch->extra_count > 0 || flight->conn->settings.trace != NULL)
        check_and_trace(flight, purpose);
}

static void statement_succeeded(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *result)
{
    pqb_batch *const batch = flight->batch;
    const size_t i = pqbi_index_at(&batch->order, purpose->position);
    pqbi_statement *const statement = &batch->statements[i];
    const pqbi_sql_class what = pqbi_form_of(batch, i)->what;

    statement->outcome = PQB_UNCOMMITTED;
    pqbi_ledger_ran(&flight->ledger, purpose->position + 1, what);
    if (pqbi_sql_is_control(what.kind))
        pqbi_ledger_control(&flight->ledger, purpose->position, PQcmdStatus(result));
    if (what.traits & PQBI_SQL_DEALLOCATES)
        pqbi_session_note_deallocation(flight->conn->session, PQcmdStatus(result));
    if (statement->carries != 0)
        pqbi_note_carried(flight, i);

    if (flight->conn->rows_split) {
        pqbi_answer_rows(flight, purpose->position, result);
    } else if (statement->carries & (PQBI_GIVES | PQBI_COUNTS)) {
        pqbi_answer_carried(flight, i, result);
    } else {
        statement->affected = rows_affected(result);
        if (batch->references.count > 0)
            pqbi_read_sources(flight, i, result, SIZE_MAX);
        if (PQresultStatus(result) == PGRES_TUPLES_OK && !(batch->flags & PQB_DISCARD_ROWS))
            keep_rows(flight, i, result);
        else
            PQclear(result);
    }
    note_success(flight, purpose);
}

/* For the result of any query of merge/limits.h. */
static void note_clock(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result)
{
    const pqbi_clock clock = pqbi_read_clock(result);

    if (flight->clock.first == 0)
        flight->clock.first = clock.now;
    flight->clock.last = clock.now;
    if (clock.timeout >= 0)
        flight->conn->session->merger.timeout = clock.timeout;
    if (purpose->role == PQBI_FOR_CLOCK && purpose->candidate != NULL)
        pqbi_candidate_timed(purpose->candidate, purpose->number, clock.now);
}

static void chunk_succeeded(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *result)
{
    pqb_batch *const batch = flight->batch;
    const pqbi_run chunk = pqbi_run_from(batch, purpose->position, purpose->count);
    const pqbi_position end = chunk.first + chunk.count;
    int code = PQB_E_MEMORY;

    if (pqbi_reads_clock(purpose->chunk_role))
        note_clock(flight, purpose, result);
    if (flight->rows_lost)
        PQclear(result);
    else
        code = pqbi_candidate_split_result(purpose->candidate, purpose->chunk_role, purpose->number,
                                           result, batch, &chunk);
    if (code == PQB_E_CONNECTION) {
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, NULL);
        return;
    }
    /* The commit may have gone already, so the outcomes are kept up even so. */
    if (code != PQB_OK) {
        flight->rows_lost = true;
        pqbi_flight_stop(flight, PQB_E_MEMORY);
        pqbi_batch_forget_answers(batch, chunk.first, end);
    }
    if (!purpose->last)
        return;

    for (size_t n = 0; n < chunk.count; n++) {
        pqbi_statement *const statement = pqbi_run_at(&chunk, n);
        statement->marks |= PQBI_WAS_MERGED;
        statement->outcome = PQB_UNCOMMITTED;
    }
    for (size_t n = 0; batch->references.count > 0 && n < chunk.count; n++)
        pqbi_read_sources(flight, pqbi_index_at(&batch->order, chunk.first + n), NULL, SIZE_MAX);
    if (batch->flags & PQB_DISCARD_ROWS)
        pqbi_batch_discard_shared_rows(batch, chunk.first, chunk.count);
    flight->merged += chunk.count;
    pqbi_ledger_ran(&flight->ledger, end, pqbi_form_at(batch, chunk.first)->what);
    note_success(flight, purpose);
}

/* True if it has kept the result. */
static bool aside_succeeded(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *result)
{
    const pqbi_asides *const asides = &flight->plan.asides;

    if (purpose->aside == PQBI_IN_RESET) {
        pqbi_session_note_deallocation(flight->conn->session, PQcmdStatus(result));
        flight->is_reset = purpose->number + 1 == asides->reset_count;
        return false;
    }
    PQclear(asides->prelude[purpose->number].answer);
    asides->prelude[purpose->number].answer = result;
    return true;
}

static void answer_success(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *result)
{
    switch (purpose->role) {
    case PQBI_FOR_STATEMENT:
        statement_succeeded(flight, purpose, result);
        return;
    case PQBI_FOR_MERGED:
        chunk_succeeded(flight, purpose, result);
        return;
    case PQBI_FOR_XACT_INFO:
        PQclear(flight->batch->xact_info);
        flight->batch->xact_info = result;
        return;
    case PQBI_FOR_ASIDE:
        if (aside_succeeded(flight, purpose, result))
            return;
        break;
    case PQBI_FOR_PATH:
        pqbi_cache_note_path(&flight->conn->session->cache, purpose->entry, purpose->number == 1,
                             result);
        break;
    case PQBI_FOR_TYPES:
        pqbi_cached_describe(purpose->entry, result);
        break;
    case PQBI_FOR_QUESTION:
        pqbi_candidate_answer(purpose->candidate, purpose->number, result);
        break;
    case PQBI_FOR_CLOCK:
        note_clock(flight, purpose, result);
        break;
    case PQBI_FOR_TEXT:
        pqbi_answer_text(flight, purpose->number, result);
        break;
    case PQBI_FOR_PARAMETERS:
    case PQBI_FOR_CONVERSIONS:
        pqbi_answer_learning(flight, purpose, result);
        break;
    case PQBI_FOR_COUNT_CHECK:
        flight->conn->session->carriers.counts_proven = true;
        break;
    case PQBI_FOR_SYNC:
        pqbi_ledger_sync(&flight->ledger, PQtransactionStatus(flight->conn->link.pg));
        break;
    case PQBI_FOR_BEGIN:
    case PQBI_FOR_OPENING:
    case PQBI_FOR_COMMIT:
    case PQBI_FOR_ROLLBACK:
    case PQBI_FOR_SAVEPOINT:
    case PQBI_FOR_RELEASE:
    case PQBI_FOR_ROLLBACK_TO:
        pqbi_ledger_own_command(&flight->ledger, purpose->role, PQcmdStatus(result));
        break;
    case PQBI_FOR_PREPARE:
    case PQBI_FOR_CLOSE:
    case PQBI_FOR_ABORT:
    case PQBI_FOR_VALUE_CHECK:
    case PQBI_FOR_EFFECT:
    case PQBI_FOR_PROBE:
    case PQBI_FOR_COLUMN_CHECK:
        break;
    }
    PQclear(result);
}

static void update_cache(pqbi_cache *cache, const pqbi_purpose *purpose, bool succeeded)
{
    if (purpose->role == PQBI_FOR_PREPARE && succeeded)
        purpose->entry->confirmed = true;
    else if (purpose->role == (succeeded ? PQBI_FOR_CLOSE : PQBI_FOR_PREPARE))
        pqbi_cache_drop(cache, purpose->entry);
    else if (purpose->role == PQBI_FOR_CLOSE)
        pqbi_cache_undo_close(cache, purpose->entry);
    else if (purpose->role == PQBI_FOR_TYPES && !succeeded)
        pqbi_cache_retire(cache, purpose->entry);
    else if ((purpose->role == PQBI_FOR_PATH || purpose->role == PQBI_FOR_PROBE) && !succeeded &&
             cache->path == PQBI_PATH_ASKED)
        cache->path = PQBI_PATH_UNASKED;
}

void pqbi_take_reply(pqb_conn *conn, PGresult *result)
{
    pqbi_reply reply = *pqbi_replies_at(&conn->replies, 0);
    pqbi_flight *const flight = reply.flight;
    const ExecStatusType status = PQresultStatus(result);
    const bool succeeded = status != PGRES_FATAL_ERROR && status != PGRES_PIPELINE_ABORTED;

    PQBI_ASSERT(flight == pqbi_first_flight(conn) && flight->unanswered > 0);
    if (reply.purpose.role == PQBI_FOR_STATEMENT)
        reply.purpose.count = 1;
    if (!flight->ledger.opened)
        flight->ledger.from_idle = conn->server.transaction.state == PQBI_TX_IDLE;
    flight->ledger.opened = true;
    if (reply.purpose.entry != NULL || reply.purpose.role == PQBI_FOR_PROBE)
        update_cache(&conn->session->cache, &reply.purpose, succeeded);
    if (reply.purpose.role == PQBI_FOR_PROBE)
        pqbi_answer_probe(flight, &reply.purpose, result);

    flight->is_reset &= succeeded && reply.purpose.aside == PQBI_IN_RESET;
    if (status == PGRES_PIPELINE_ABORTED)
        PQclear(result);
    else if (succeeded)
        answer_success(flight, &reply.purpose, result);
    else
        pqbi_answer_error(flight, &reply.purpose, result);

    /* A Sync is answered after the error of its commit, too. */
    if (pqbi_has_fault(conn) || (reply.purpose.role == PQBI_FOR_SYNC && !succeeded))
        return;
    if (pqbi_replies_pop(&conn->replies) && reply.ends_round_trip)
        conn->waiting = false;
    flight->unanswered--;
    conn->rows_split = false;
    if (conn->give_up_at != 0) {
        conn->give_up_at = 0;
        pqbi_canceller_hurry(&conn->canceller);
    }
}
