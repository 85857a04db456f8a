/*
 * libpq gives even one short row 3 kB, and holding a result for each lookup costs more than all
 * else that the library does. So small results of like statements are coalesced into one.
 * pqb_result would have to copy them out again, so it is done only in a batch that has run before
 * without such a call.
 */
#include "batch/batch.h"

/* The allocator keeps the memory of a short batch's results, so those cost less than a copy. */
enum { LEAST_BATCH = 24, LEAST_USES = 4, SMALL_RESULT = 4096, MOST_ROWS = 1 << 20 };

static bool starts_run(const pqb_batch *batch, size_t i)
{
    for (size_t next = i + 1; next < i + LEAST_USES; next++)
        if (next == batch->count || batch->statements[next].form != batch->statements[i].form)
            return false;
    return true;
}

static bool start_coalescing(pqb_batch *batch, size_t i, const PGresult *result)
{
    const uint32_t form = batch->statements[i].form;
    /* Forms that take turns would each start over, so only the first of them is coalesced. */
    const bool is_first_of_many =
        batch->coalescing.rows == NULL && batch->forms.items[form].uses >= LEAST_BATCH;
    if (PQnfields(result) == 0 || !(is_first_of_many || starts_run(batch, i)))
        return false;

    PGresult *const empty = PQcopyResult(result, PG_COPYRES_ATTRS);
    if (empty == NULL || pqbi_batch_share_rows(batch, empty, PQnfields(result), NULL) == NULL)
        return false;
    batch->shared_rows->same_tag = true;
    batch->coalescing.rows = batch->shared_rows;
    batch->coalescing.form = form;
    batch->coalescing.rows_each = PQntuples(result);
    return true;
}

bool pqbi_batch_coalesce_rows(pqb_batch *batch, size_t i, const PGresult *result)
{
    pqbi_coalescing *const coalescing = &batch->coalescing;
    pqbi_statement *const statement = &batch->statements[i];
    const int rows = PQntuples(result);

    if (batch->count < LEAST_BATCH || !coalescing->wanted || rows == 0 ||
        statement->affected != rows || PQresultMemorySize(result) > SMALL_RESULT)
        return false;
    if ((coalescing->rows == NULL || coalescing->form != statement->form) &&
        !start_coalescing(batch, i, result))
        return false;

    /* The count is a part of the command tag, which they share. */
    const pqbi_shared_rows *const shared = coalescing->rows;
    const int first = PQntuples(shared->result);
    if (rows != coalescing->rows_each)
        return false;
    if (first >= MOST_ROWS)
        coalescing->rows = NULL;
    for (int row = 0; row < rows; row++)
        if (!pqbi_copy_row(shared->result, first + row, result, row, shared->columns))
            return false;

    statement->rows.shared = shared;
    statement->first_row = first;
    statement->marks |= PQBI_ROWS_SHARED;
    return true;
}
