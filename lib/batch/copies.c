/*
 * The results that pqb_result makes from shared rows. libpq gives each 3 kB, and when a thousand
 * are freed the memory goes back to the system, to be faulted in again for the next batch. That
 * takes as long as the lookups themselves. So the batch keeps them, and writes over their rows.
 */
#include "batch/batch.h"

#include <stdlib.h>

/* A value that is written over is not freed, so a copy grows until it is too large to keep. */
enum { MOST_SPARES = 2048, LARGEST_SPARE = 6 * 1024 };

bool pqbi_copy_row(PGresult *to, int to_row, const PGresult *from, int row, int columns)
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

PGresult *pqbi_start_copy(pqbi_spare_copies *spares, const pqbi_shared_rows *shared, int rows)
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

void pqbi_retire_copy(pqbi_spare_copies *spares, PGresult *copy)
{
    if (spares->count < MOST_SPARES && PQresultMemorySize(copy) <= LARGEST_SPARE &&
        PQBI_GROW(spares->items, spares->capacity, spares->count + 1))
        spares->items[spares->count++] = copy;
    else
        PQclear(copy);
}

void pqbi_spare_copies_free(pqbi_spare_copies *spares)
{
    while (spares->count > 0)
        PQclear(spares->items[--spares->count]);
    free((void *)spares->items);
}
