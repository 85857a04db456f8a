/* Writes each result into its batch, and tells the ledger and the cache what it means. */
#include "base/codec/number.h"
#include "core/pipeline/internal.h"

/* As PQcmdTuples, but quicker: a command tag that has a count ends with it. */
static int64_t rows_affected(PGresult *result)
{
    const char *const space = strrchr(PQcmdStatus(result), ' ');
    int64_t count = 0;

    return space != NULL && pqbi_read_decimal(space + 1, 0, &count) == PQB_OK ? count : -1;
}

/* Reads what references need of these rows of statement i, or if NULL of those that it holds. */
static void read_sources(pqbi_flight *flight, size_t i, PGresult *rows, size_t columns)
{
    pqbi_statement *const statement = &flight->batch->statements[i];

    if (rows != NULL)
        statement->rows.own = rows;
    if (!pqbi_sources_read(flight->batch, i, columns))
        pqbi_flight_stop(flight, PQB_E_MEMORY);
    if (rows != NULL)
        statement->rows.own = NULL;
}

static void answer_text(pqbi_flight *flight, const pqbi_purpose *purpose, const PGresult *result)
{
    pqb_batch *const batch = flight->batch;

    if (PQntuples(result) != 1 || PQnfields(result) != 1)
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, NULL);
    else if (!pqbi_source_set_text(
                 batch,
                 pqbi_extra_at(batch, purpose->position)->ties.references[purpose->number].source,
                 PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0)))
        pqbi_flight_stop(flight, PQB_E_MEMORY);
}

static void read_types(Oid *types, size_t count, const PGresult *description)
{
    for (int n = 0; (size_t)n < count; n++)
        types[n] = n < PQnparams(description) ? PQparamtype(description, n) : InvalidOid;
}

static void answer_learning(pqbi_flight *flight, const pqbi_purpose *purpose,
                            const PGresult *result)
{
    pqbi_session *const session = flight->conn->session;
    pqbi_carrier *const carrier =
        purpose->number == session->carriers.generation
            ? pqbi_carrier_find(&session->records,
                                pqbi_written_at(flight->batch, purpose->position))
            : NULL;

    if (purpose->role == PQBI_FOR_PARAMETERS) {
        /* The variants that take have the types in their SQL, so those stay until doubted. */
        if (carrier != NULL && !carrier->is_known)
            read_types(carrier->types, carrier->form.value_count, result);
    } else if (PQntuples(result) != 1 || PQnfields(result) != 1) {
        pqbi_route_note_citus(&session->route);
    } else if (carrier != NULL) {
        carrier->has_key = *PQgetvalue(result, 0, 0) == 't';
        carrier->is_known = true;
    }
}

/* The count is the one that the server checks, so the two cannot disagree about a miss. */
static void answer_carried(pqbi_flight *flight, size_t i, PGresult *result)
{
    pqb_batch *const batch = flight->batch;
    pqbi_statement *const statement = &batch->statements[i];

    if (PQnfields(result) == 0 ||
        ((statement->carries & PQBI_RETURNS_COUNT) &&
         (PQntuples(result) != 1 ||
          pqbi_read_decimal(PQgetvalue(result, 0, 0), 0, &statement->affected) != PQB_OK))) {
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, result);
        return;
    }
    if (statement->carries & PQBI_RETURNS_COUNT) {
        PQclear(result);
        return;
    }

    statement->affected = PQntuples(result);
    read_sources(flight, i, result, (size_t)PQnfields(result) - 1);
    if (batch->flags & PQB_DISCARD_ROWS) {
        PQclear(result);
    } else if (pqbi_batch_share_rows(batch, result, PQnfields(result) - 1) != NULL) {
        /* The caller sees all the columns but ours, under the statement's own command tag. */
        batch->shared_rows->same_tag = true;
        statement->rows.shared = batch->shared_rows;
        statement->first_row = 0;
        statement->marks |= PQBI_ROWS_SHARED;
    } else {
        flight->rows_lost = true;
        pqbi_flight_stop(flight, PQB_E_MEMORY);
    }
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
    if (flight->batch->reference_count > 0)
        read_sources(flight, i, part, SIZE_MAX);
    if (flight->kind == PQBI_FLIGHT_BATCH && PQntuples(part) > 0) {
        statement->rows.own = part;
        extra->take_rows(extra->data, flight->batch, i, part);
        statement->rows.own = NULL;
    }
    PQclear(part);
}

/* Statements of this class have run up to end, and have been marked PQB_UNCOMMITTED. */
static inline void note_ran(pqbi_ledger *ledger, pqbi_position end, pqbi_sql_class what)
{
    pqbi_transaction *const transaction = &ledger->server->transaction;

    ledger->answered = end;
    /* A failed block runs nothing, but behind Pgpool-II it may have failed on a standby alone. */
    if (transaction->state == PQBI_TX_FAILED && what.access != 0)
        transaction->state = PQBI_TX_OPEN;
}

static void note_success(pqbi_flight *flight, const pqbi_purpose *purpose)
{
    flight->doubt.succeeded_end = purpose->position + purpose->count;
    if (flight->batch->extra_count == 0 && flight->conn->settings.trace == NULL)
        return;
    for (pqbi_position at = purpose->position; at < purpose->position + purpose->count; at++) {
        if (!flight->rows_lost)
            pqbi_check_count(flight, purpose, at);
        pqbi_trace(flight, PQB_TRACE_RESULT, at);
    }
}

static void statement_succeeded(pqbi_flight *flight, const pqbi_purpose *purpose, PGresult *result)
{
    pqb_batch *const batch = flight->batch;
    const size_t i = pqbi_index_at(&batch->order, purpose->position);
    pqbi_statement *const statement = &batch->statements[i];
    const pqbi_sql_class what = pqbi_form_of(batch, i)->what;

    statement->outcome = PQB_UNCOMMITTED;
    note_ran(&flight->ledger, purpose->position + 1, what);
    if (pqbi_sql_is_control(what.kind))
        pqbi_ledger_control(&flight->ledger, purpose->position, PQcmdStatus(result));
    if (what.traits & PQBI_SQL_DEALLOCATES)
        pqbi_session_note_deallocation(flight->conn->session, PQcmdStatus(result));
    pqbi_carrier *const carrier =
        statement->carries != 0
            ? pqbi_carrier_find(&flight->conn->session->records, pqbi_written_of(batch, i))
            : NULL;
    if (carrier != NULL)
        pqbi_carrier_succeeded(carrier, statement->carries >> PQBI_VARIANT_SHIFT);

    if (flight->conn->replies.rows_split) {
        pqbi_answer_rows(flight, purpose->position, result);
    } else if (statement->carries & (PQBI_GIVES | PQBI_COUNTS)) {
        answer_carried(flight, i, result);
    } else {
        statement->affected = rows_affected(result);
        if (batch->reference_count > 0)
            read_sources(flight, i, result, SIZE_MAX);
        if (PQresultStatus(result) == PGRES_TUPLES_OK && !(batch->flags & PQB_DISCARD_ROWS))
            statement->rows.own = result;
        else
            PQclear(result);
    }
    note_success(flight, purpose);
}

/* For the result of any query of merge/limits.c. */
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
        code = pqbi_candidate_split_result(purpose->candidate, purpose->chunk_role, result, batch,
                                           &chunk);
    flight->has_misfit |= code == PQB_E_CONNECTION;
    /* The commit may have gone already, so the outcomes are kept up even so. */
    if (code == PQB_E_MEMORY) {
        flight->rows_lost = true;
        pqbi_flight_stop(flight, PQB_E_MEMORY);
    }
    if (code != PQB_OK)
        pqbi_batch_forget_answers(batch, chunk.first, end);
    /* A table that has changed can give any rows, but the guard behind them must then fail. */
    if (purpose->last && flight->has_misfit)
        pqbi_fault(flight->conn, PQBI_FAULT_REPLY, NULL);
    if (!purpose->last || flight->has_misfit)
        return;

    for (size_t n = 0; n < chunk.count; n++) {
        pqbi_statement *const statement = pqbi_run_at(&chunk, n);
        statement->marks |= PQBI_WAS_MERGED;
        statement->outcome = PQB_UNCOMMITTED;
    }
    for (size_t n = 0; batch->reference_count > 0 && n < chunk.count; n++)
        read_sources(flight, pqbi_index_at(&batch->order, chunk.first + n), NULL, SIZE_MAX);
    if (batch->flags & PQB_DISCARD_ROWS)
        pqbi_batch_discard_shared_rows(batch, chunk.first, chunk.count);
    note_ran(&flight->ledger, end, pqbi_form_at(batch, chunk.first)->what);
    note_success(flight, purpose);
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
        if (purpose->aside != PQBI_IN_RESET) {
            PQclear(flight->plan.asides.prelude[purpose->number].answer);
            flight->plan.asides.prelude[purpose->number].answer = result;
            return;
        }
        pqbi_session_note_deallocation(flight->conn->session, PQcmdStatus(result));
        flight->is_reset = purpose->number + 1 == flight->plan.asides.reset_count;
        break;
    case PQBI_FOR_QUESTION:
        pqbi_candidate_answer(purpose->candidate, purpose->number, result);
        break;
    case PQBI_FOR_CLOCK:
        note_clock(flight, purpose, result);
        break;
    case PQBI_FOR_TEXT:
        answer_text(flight, purpose, result);
        break;
    case PQBI_FOR_PARAMETERS:
    case PQBI_FOR_CONVERSIONS:
        answer_learning(flight, purpose, result);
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
    case PQBI_FOR_PATH:
    case PQBI_FOR_TYPES:
    case PQBI_FOR_ABORT:
    case PQBI_FOR_VALUE_CHECK:
    case PQBI_FOR_EFFECT:
    case PQBI_FOR_PROBE:
    case PQBI_FOR_COLUMN_CHECK:
        break;
    }
    PQclear(result);
}

static void answer_path(pqbi_cache *cache, const pqbi_purpose *purpose, const PGresult *result)
{
    const bool holds = PQntuples(result) == 1 && strcmp(PQgetvalue(result, 0, 0), "t") == 0;

    if (purpose->number == 1)
        purpose->entry->tables = holds ? PQBI_TABLES_COME_FIRST : PQBI_TABLES_CAN_BE_HIDDEN;
    else
        cache->path = holds ? PQBI_PATH_ONE_SCHEMA : PQBI_PATH_SEVERAL;
}

static void update_cache(pqbi_cache *cache, const pqbi_purpose *purpose, const PGresult *result,
                         bool succeeded)
{
    pqbi_cached *const entry = purpose->entry;
    const bool is_gone = purpose->role == (succeeded ? PQBI_FOR_CLOSE : PQBI_FOR_PREPARE);

    if (purpose->role == PQBI_FOR_PREPARE)
        entry->confirmed = purpose->of_check || *entry->check == '\0';
    if (is_gone && purpose->of_check) {
        /* If it has failed to parse, another would too. */
        entry->reliance = PQBI_RELIES_ON_TABLES;
        *entry->check = '\0';
    } else if (is_gone) {
        pqbi_cache_drop(cache, entry);
    } else if (purpose->role == PQBI_FOR_CLOSE && !purpose->of_check) {
        pqbi_cache_undo_close(cache, entry);
    } else if (purpose->role == PQBI_FOR_TYPES && succeeded) {
        read_types(entry->types, (size_t)entry->count, result);
        entry->described = true;
    } else if (purpose->role == PQBI_FOR_TYPES) {
        pqbi_cache_retire(cache, entry);
    } else if (purpose->role == PQBI_FOR_PATH && succeeded && entry->state == PQBI_LIVE) {
        /* It would have been retired, had the path changed since. */
        answer_path(cache, purpose, result);
    } else if (purpose->role == PQBI_FOR_PATH && !succeeded && cache->path == PQBI_PATH_ASKED) {
        cache->path = PQBI_PATH_UNASKED;
    }
}

void pqbi_take_reply(pqb_conn *conn, PGresult *result)
{
    pqbi_reply reply = *pqbi_reply_at(conn, 0);
    pqbi_flight *const flight = reply.flight;
    const ExecStatusType status = PQresultStatus(result);
    const bool succeeded = status != PGRES_FATAL_ERROR && status != PGRES_PIPELINE_ABORTED;

    assert(flight->unanswered > 0 && flight == pqbi_first_flight(conn));
    if (reply.purpose.role == PQBI_FOR_STATEMENT)
        reply.purpose.count = 1;
    if (!flight->ledger.opened)
        flight->ledger.from_idle = conn->server.transaction.state == PQBI_TX_IDLE;
    flight->ledger.opened = true;
    if (reply.purpose.entry != NULL)
        update_cache(&conn->session->cache, &reply.purpose, result, succeeded);
    if (reply.purpose.role == PQBI_FOR_PROBE) {
        pqbi_session_probed(conn->session, reply.purpose.number, result, conn->link.pg);
        /* To the batch, a cancel that hit the probe came too early, and a timeout is another's. */
        if (status == PGRES_FATAL_ERROR && !reply.purpose.merged)
            pqbi_take_back(flight, true);
    }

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
    pqbi_pop_reply(conn);
    flight->unanswered--;
    conn->silent_since = 0;
}
