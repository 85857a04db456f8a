/* The life of a batch's memory. */
#include "batch/batch.h"

#include <stdlib.h>

enum { LARGEST_PIN = 8192 };

const char *pqbi_flags_problem(unsigned flags)
{
    const unsigned isolation = flags & PQBI_ISOLATION_FLAGS;

    if (flags & PQB_ONE_TRANSACTION)
        return "PQB_ONE_TRANSACTION is a flag for streams; a batch is one transaction by itself";
    if (flags & PQB_AUTOCOMMIT)
        return "PQB_AUTOCOMMIT is a flag for streams";
    if (flags & ~(unsigned)PQBI_BATCH_FLAGS)
        return "the flags include one that is unknown to this version of libpqbatch";
    if (isolation & (isolation - 1))
        return "the flags name more than one isolation level";
    if ((flags & PQB_REGROUP) && !(flags & PQB_MERGE))
        return "PQB_REGROUP brings like statements together for PQB_MERGE, which is missing";
    if ((flags & PQB_INDEPENDENT) && (flags & PQB_SETTLE))
        return "PQB_SETTLE follows one commit, so it cannot be used with PQB_INDEPENDENT";
    return NULL;
}

int pqbi_batch_fail(pqb_batch *batch, int code, const char *text)
{
    batch->status = code;
    pqbi_buffer_reset(&batch->message);
    pqbi_buffer_text(&batch->message, text);
    return code;
}

void pqbi_batch_init(pqb_batch *batch, unsigned flags)
{
    *batch = (pqb_batch){.flags = flags, .verbosity = PQERRORS_DEFAULT};
    pqbi_batch_empty(batch);
}

pqb_batch *pqb_batch_new(unsigned flags)
{
    pqb_batch *const batch = malloc(sizeof *batch);
    if (batch != NULL)
        pqbi_batch_init(batch, flags);
    return batch;
}

size_t *pqbi_batch_own_indexes(pqb_batch *batch)
{
    if (batch->order.indexes != NULL)
        return batch->own_indexes;
    if (!PQBI_GROW(batch->own_indexes, batch->own_index_capacity, batch->count))
        return NULL;
    for (size_t i = 0; i < batch->count; i++)
        batch->own_indexes[i] = i;
    batch->order.indexes = batch->own_indexes;
    return batch->own_indexes;
}

static inline void forget_answer(pqbi_statement *statement)
{
    if (!(statement->marks & PQBI_ROWS_SHARED) && statement->rows.own != NULL)
        PQclear(statement->rows.own);
    statement->rows.own = NULL;
    statement->affected = -1;
    statement->first_row = 0;
    statement->outcome = PQB_SKIPPED;
    statement->marks = statement->why_single = statement->carries = 0;
}

void pqbi_batch_forget_answers(pqb_batch *batch, pqbi_position first, pqbi_position end)
{
    for (pqbi_position at = first; at < end; at++)
        forget_answer(pqbi_statement_at(batch, at));
}

pqbi_shared_rows *pqbi_batch_share_rows(pqb_batch *batch, PGresult *result, int columns)
{
    const pqbi_shared_rows wanted = {batch->shared_rows, result, columns, NULL, 0, false};
    pqbi_shared_rows *const rows = pqbi_arena_copy(&batch->run_memory, &wanted, sizeof wanted);
    if (rows == NULL) {
        PQclear(result);
        return NULL;
    }
    batch->shared_rows = rows;
    return rows;
}

static void drop_shared_rows(pqb_batch *batch)
{
    for (; batch->shared_rows != NULL; batch->shared_rows = batch->shared_rows->next) {
        PQclear(batch->shared_rows->result);
        free(batch->shared_rows->order);
    }
}

void pqbi_batch_discard_shared_rows(pqb_batch *batch, pqbi_position first, size_t count)
{
    for (pqbi_position at = first; at < first + count; at++) {
        pqbi_statement *const statement = pqbi_statement_at(batch, at);
        if (statement->marks & PQBI_ROWS_SHARED)
            statement->rows.own = NULL;
        statement->marks &= (uint8_t)~PQBI_ROWS_SHARED;
    }
    drop_shared_rows(batch);
}

static void forget_readings(pqbi_statement *statement, pqbi_ties ties)
{
    if (ties.reference_count > 0)
        statement->values = ties.values;
    for (pqbi_source *source = ties.sources; source != NULL; source = source->next)
        *source = (pqbi_source){source->statement, source->column, source->first_user,
                                .next = source->next};
}

/*
 * libpq gives even one short row 3 kB. When a thousand such are freed, the top of the heap goes
 * back to the system, to be faulted in again for the next run. The newest result stays, to hold it.
 */
static void pin_newest_result(pqb_batch *batch)
{
    for (size_t i = batch->count; i-- > 0;) {
        pqbi_statement *const statement = &batch->statements[i];
        if ((statement->marks & PQBI_ROWS_SHARED) || statement->rows.own == NULL ||
            PQresultMemorySize(statement->rows.own) > LARGEST_PIN)
            continue;
        PQclear(batch->pin);
        batch->pin = statement->rows.own;
        statement->rows.own = NULL;
        return;
    }
}

static void drop_answers(pqb_batch *batch)
{
    if (batch->has_answers) {
        pin_newest_result(batch);
        for (size_t i = 0; i < batch->count; i++)
            forget_answer(&batch->statements[i]);
        for (size_t i = 0; batch->reference_count > 0 && i < batch->count; i++)
            forget_readings(&batch->statements[i], pqbi_extra_or_none(batch, i).ties);
        for (size_t n = 0; n < batch->groups.count; n++)
            batch->groups.items[n].failed = PQB_NO_STATEMENT;
    }
    batch->has_answers = false;
    drop_shared_rows(batch);
    pqbi_arena_reset(&batch->run_memory);
    PQclear(batch->xact_info);
    batch->xact_info = NULL;
}

void pqbi_batch_reopen(pqb_batch *batch)
{
    pqbi_list_remove(&batch->finished);
    drop_answers(batch);
    if (batch->order.indexes == batch->own_indexes)
        batch->order.indexes = NULL;
    batch->state = PQBI_BUILDING;
    batch->outcome = PQB_PENDING;
    batch->partly_kept = false;
    batch->sqlstate[0] = '\0';
    if (batch->add_status == PQB_OK) {
        batch->status = PQB_E_PENDING;
        batch->error_index = PQB_NO_STATEMENT;
        pqbi_buffer_reset(&batch->message);
    }
}

void pqbi_batch_empty(pqb_batch *batch)
{
    batch->add_status = PQB_OK;
    pqbi_batch_reopen(batch);
    batch->count = 0;
    batch->order = (pqbi_order){0};
    batch->extra_count = 0;
    batch->expectations = 0;
    batch->has_callbacks = false;
    batch->reference_count = 0;
    batch->groups.count = 0;
    batch->groups.is_open = false;
    batch->bytes = 0;
    batch->encoding_matters = 0;
    batch->row_count = 0;
    batch->patterns.last = 0;
    pqbi_forms_empty(&batch->forms);
    pqbi_forms_empty(&batch->written);
    pqbi_arena_reset(&batch->arena);

    const char *const problem = pqbi_flags_problem(batch->flags);
    if (problem != NULL)
        pqbi_batch_refuse_change(batch, PQB_E_USAGE, problem);
}

void pqbi_batch_release(pqb_batch *batch)
{
    pqbi_list_remove(&batch->finished);
    drop_answers(batch);
    pqbi_arena_free(&batch->run_memory);
    free(batch->statements);
    free(batch->own_indexes);
    PQclear(batch->pin);
    pqbi_forms_free(&batch->forms);
    pqbi_forms_free(&batch->written);
    pqbi_pattern_free(&batch->patterns.pair[0]);
    pqbi_pattern_free(&batch->patterns.pair[1]);
    pqbi_buffer_free(&batch->patterns.sql);
    free(batch->extras);
    free(batch->groups.items);
    free(batch->groups.joins);
    free(batch->types);
    free(batch->params);
    pqbi_arena_free(&batch->arena);
    pqbi_buffer_free(&batch->message);
}

void pqbi_batch_move(pqb_batch *batch, pqb_batch *to)
{
    *to = *batch;
    pqbi_batch_init(batch, to->flags);
    batch->deadline_ms = to->deadline_ms;
    batch->data = to->data;
    batch->verbosity = to->verbosity;
}

size_t pqb_batch_size(const pqb_batch *batch)
{
    return batch != NULL ? batch->count : 0;
}

size_t pqb_last_index(const pqb_batch *batch)
{
    return pqb_batch_size(batch) > 0 ? batch->count - 1 : PQB_NO_STATEMENT;
}

void pqb_batch_set_data(pqb_batch *batch, void *data)
{
    if (batch != NULL)
        batch->data = data;
}

void *pqb_batch_data(const pqb_batch *batch)
{
    return batch != NULL ? batch->data : NULL;
}

int pqb_batch_set_deadline(pqb_batch *batch, int timeout_ms)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (timeout_ms < 0 || batch->is_handed_over || batch->state == PQBI_IN_FLIGHT)
        return PQB_E_USAGE;
    batch->deadline_ms = timeout_ms;
    return PQB_OK;
}

const char *pqb_sql(const pqb_batch *batch, size_t i)
{
    return i < pqb_batch_size(batch) ? pqbi_written_of(batch, i)->sql : NULL;
}
