/* A statement's rows, which are a result of its own or a slice of a merged statement's. */
#include "batch/batch.h"

#include <stdlib.h>

typedef struct slice {
    const PGresult *result;
    const int *order;
    int first;
    int rows;
    int columns;
} slice;

static slice slice_of(const pqbi_statement *statement)
{
    if (statement->marks & PQBI_ROWS_SHARED) {
        const pqbi_shared_rows *const shared = statement->rows.shared;
        return (slice){shared->result, shared->order, statement->first_row,
                       (int)statement->affected, shared->columns};
    }
    const PGresult *const own = statement->rows.own;
    return (slice){own, NULL, 0, PQntuples(own), PQnfields(own)};
}

static int row_number(const slice *rows, int row)
{
    return rows->order != NULL ? rows->order[rows->first + row] : rows->first + row;
}

/*
 * The results that pqb_result makes from shared rows. libpq gives each 3 kB, and when a thousand
 * are freed the memory goes back to the system, to be faulted in again for the next batch. That
 * takes as long as the lookups themselves. So the batch keeps them, and writes over their rows.
 */

/* Makes the first columns of a row the result's row to_row, which may be one past its last. */
static bool copy_row(PGresult *to, int to_row, const PGresult *from, int row, int columns)
{
    for (int column = 0; column < columns; column++) {
        const int length = PQgetlength(from, row, column);
        const bool is_null = length == 0 && PQgetisnull(from, row, column);
        if (!PQsetvalue(to, to_row, column, PQgetvalue(from, row, column), is_null ? -1 : length))
            return false;
    }
    return true;
}

static PGresAttDesc column_of(const PGresult *result, int n)
{
    return (PGresAttDesc){PQfname(result, n),   PQftable(result, n), PQftablecol(result, n),
                          PQfformat(result, n), PQftype(result, n),  PQfsize(result, n),
                          PQfmod(result, n)};
}

static bool copy_columns(PGresult *copy, const pqbi_shared_rows *shared)
{
    PGresAttDesc *const columns = calloc((size_t)shared->columns + 1, sizeof *columns);
    if (columns == NULL)
        return false;

    for (int n = 0; n < shared->columns; n++)
        columns[n] = column_of(shared->result, shared->described_at + n);
    const bool copied = PQsetResultAttrs(copy, shared->columns, columns) != 0;
    free(columns);
    return copied;
}

/* A column's size follows from its type. */
static bool same_column(PGresAttDesc a, PGresAttDesc b)
{
    return a.typid == b.typid && a.atttypmod == b.atttypmod && a.format == b.format &&
           a.tableid == b.tableid && a.columnid == b.columnid && strcmp(a.name, b.name) == 0;
}

/* libpq has no call that takes a row away, or changes a command tag. */
static bool can_serve(PGresult *spare, const pqbi_shared_rows *shared, int rows)
{
    if (PQntuples(spare) > rows || PQnfields(spare) != shared->columns ||
        strcmp(PQcmdStatus(spare), shared->same_tag ? PQcmdStatus(shared->result) : "") != 0)
        return false;
    for (int n = 0; n < shared->columns; n++)
        if (!same_column(column_of(spare, n), column_of(shared->result, shared->described_at + n)))
            return false;
    return true;
}

/* A result with the columns of the shared rows, and at most this many rows; or NULL. */
static PGresult *start_copy(pqbi_spare_copies *spares, const pqbi_shared_rows *shared, int rows)
{
    PGresult *const spare = spares->count > 0 ? spares->items[--spares->count] : NULL;
    if (spare != NULL && can_serve(spare, shared, rows))
        return spare;
    /* The new one then takes its memory. */
    PQclear(spare);

    PGresult *const copy = shared->same_tag ? PQcopyResult(shared->result, 0)
                                            : PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    if (copy != NULL && copy_columns(copy, shared))
        return copy;
    PQclear(copy);
    return NULL;
}

static PGresult *copy_slice(pqb_batch *batch, const pqbi_statement *statement)
{
    const slice rows = slice_of(statement);
    PGresult *const copy = start_copy(&batch->spare_copies, statement->rows.shared, rows.rows);
    bool copied = copy != NULL;

    for (int row = 0; copied && row < rows.rows; row++)
        copied = copy_row(copy, row, rows.result, row_number(&rows, row), rows.columns);
    if (copied)
        return copy;
    PQclear(copy);
    return NULL;
}

const PGresult *pqb_result(pqb_batch *batch, size_t i)
{
    if (i >= pqb_batch_size(batch))
        return NULL;

    pqbi_statement *const statement = &batch->statements[i];
    batch->coalescing.results_asked = true;
    if (statement->marks & PQBI_ROWS_SHARED) {
        PGresult *const copy = copy_slice(batch, statement);
        if (copy == NULL)
            return NULL;
        statement->rows.own = copy;
        statement->marks ^= PQBI_ROWS_SHARED | PQBI_ROWS_COPIED;
    }
    return statement->rows.own;
}

PGresult *pqb_take_result(pqb_batch *batch, size_t i)
{
    if (batch == NULL || batch->state != PQBI_FINISHED || pqb_result(batch, i) == NULL)
        return NULL;

    PGresult *const result = batch->statements[i].rows.own;
    batch->statements[i].rows.own = NULL;
    return result;
}

size_t pqb_row_count(const pqb_batch *batch, size_t i)
{
    return i < pqb_batch_size(batch) ? (size_t)slice_of(&batch->statements[i]).rows : 0;
}

size_t pqb_column(const pqb_batch *batch, size_t i, const char *name)
{
    if (i >= pqb_batch_size(batch) || name == NULL)
        return PQB_NO_COLUMN;

    const slice rows = slice_of(&batch->statements[i]);
    for (int column = 0; column < rows.columns; column++)
        if (strcmp(PQfname(rows.result, column), name) == 0)
            return (size_t)column;
    return PQB_NO_COLUMN;
}

pqbi_cell pqbi_batch_cell(const pqb_batch *batch, size_t i, size_t row, size_t column)
{
    if (batch == NULL)
        return (pqbi_cell){.refusal = PQB_E_MEMORY};
    const slice rows = i < batch->count ? slice_of(&batch->statements[i]) : (slice){0};
    if (row >= (size_t)rows.rows || column >= (size_t)rows.columns)
        return (pqbi_cell){.refusal = PQB_E_RANGE};

    const int at = row_number(&rows, (int)row);
    const int field = (int)column;
    const int length = PQgetlength(rows.result, at, field);
    if (length == 0 && PQgetisnull(rows.result, at, field))
        return (pqbi_cell){.refusal = PQB_E_NULL};
    return (pqbi_cell){PQgetvalue(rows.result, at, field), (size_t)length,
                       PQftype(rows.result, field), PQfformat(rows.result, field) == 1, PQB_E_TYPE};
}

/*
 * libpq gives even one short row 3 kB, and holding a result for each lookup costs more than all
 * else that the library does. So small results of like statements are coalesced into one.
 * pqb_result would have to copy them out again, so it is done only in a batch that has run before
 * without such a call.
 */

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
    if (empty == NULL || pqbi_batch_share_rows(batch, empty, PQnfields(result)) == NULL)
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
        if (!copy_row(shared->result, first + row, result, row, shared->columns))
            return false;

    statement->rows.shared = shared;
    statement->first_row = first;
    statement->marks |= PQBI_ROWS_SHARED;
    return true;
}
