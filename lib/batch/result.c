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

static bool copy_columns(PGresult *copy, const pqbi_shared_rows *shared)
{
    const PGresult *const from = shared->result;
    PGresAttDesc *const columns = calloc((size_t)shared->columns + 1, sizeof *columns);
    if (columns == NULL)
        return false;

    for (int n = 0, at = shared->described_at; n < shared->columns; n++, at++)
        columns[n] = (PGresAttDesc){PQfname(from, at),   PQftable(from, at), PQftablecol(from, at),
                                    PQfformat(from, at), PQftype(from, at),  PQfsize(from, at),
                                    PQfmod(from, at)};
    const bool copied = PQsetResultAttrs(copy, shared->columns, columns) != 0;
    free(columns);
    return copied;
}

static PGresult *copy_slice(const pqbi_statement *statement)
{
    const slice rows = slice_of(statement);
    PGresult *const copy = statement->rows.shared->same_tag
                               ? PQcopyResult(rows.result, 0)
                               : PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    bool copied = copy != NULL && copy_columns(copy, statement->rows.shared);

    for (int row = 0; copied && row < rows.rows; row++) {
        for (int from = row_number(&rows, row), n = 0; copied && n < rows.columns; n++) {
            const int length = PQgetlength(rows.result, from, n);
            const bool is_null = length == 0 && PQgetisnull(rows.result, from, n);
            copied =
                PQsetvalue(copy, row, n, PQgetvalue(rows.result, from, n), is_null ? -1 : length);
        }
    }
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
    if (statement->marks & PQBI_ROWS_SHARED) {
        PGresult *const copy = copy_slice(statement);
        if (copy == NULL)
            return NULL;
        statement->rows.own = copy;
        statement->marks ^= PQBI_ROWS_SHARED;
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
