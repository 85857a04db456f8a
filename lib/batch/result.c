/* A statement's rows, which are a result of its own or a slice of a merged statement's. */
#include "batch/batch.h"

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

static PGresult *copy_slice(pqb_batch *batch, const pqbi_statement *statement)
{
    const slice rows = slice_of(statement);
    PGresult *const copy = pqbi_start_copy(&batch->spare_copies, statement->rows.shared, rows.rows);
    bool copied = copy != NULL;

    for (int row = 0; copied && row < rows.rows; row++)
        copied = pqbi_copy_row(copy, row, rows.result, row_number(&rows, row), rows.columns);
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

int pqbi_batch_cell(const pqb_batch *batch, size_t i, size_t row, size_t column, pqbi_cell *cell)
{
    if (batch == NULL)
        return PQB_E_MEMORY;
    if (i >= batch->count)
        return PQB_E_RANGE;
    const slice rows = slice_of(&batch->statements[i]);
    if (row >= (size_t)rows.rows || column >= (size_t)rows.columns)
        return PQB_E_RANGE;

    const int at = row_number(&rows, (int)row);
    const int field = (int)column;
    const int length = PQgetlength(rows.result, at, field);
    if (length == 0 && PQgetisnull(rows.result, at, field))
        return PQB_E_NULL;
    *cell = (pqbi_cell){PQgetvalue(rows.result, at, field), (size_t)length,
                        PQftype(rows.result, field), PQfformat(rows.result, field) == 1};
    return PQB_OK;
}
