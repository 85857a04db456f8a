/* Gives each statement of a chunk its own count and rows. */
#include "base/codec/digits.h"
#include "batch/batch.h"
#include "speed/merge/candidate.h"

#include <stdlib.h>

/* The statement that a row belongs to; SIZE_MAX if the row does not say. */
static size_t owner_of(const PGresult *result, int row, int column, bool binary)
{
    const pqbi_param value = {.bytes = PQgetvalue(result, row, column),
                              .length = (size_t)PQgetlength(result, row, column)};
    uint64_t position = 0;

    if (value.length == 0)
        return SIZE_MAX;
    if (binary)
        position = (uint64_t)pqbi_binary_signed(value.bytes, value.length);
    else if (pqbi_scan_unsigned(value.bytes, value.length, &position) != value.length)
        return SIZE_MAX;
    return position > INT32_MAX ? SIZE_MAX : (size_t)(position / PQBI_MAX_CHUNK);
}

static void point_at(pqbi_statement *statement, const pqbi_shared_rows *shared, int first_row)
{
    statement->rows.shared = shared;
    statement->first_row = first_row;
    statement->marks |= PQBI_ROWS_SHARED;
}

/* Each statement affected one row for each of its own, and any rows came back in turn. */
static int split_one_each(PGresult *result, pqb_batch *batch, const pqbi_run *chunk)
{
    const int columns = PQnfields(result);
    const pqbi_shared_rows *shared = NULL;
    int rows = 0;

    for (size_t i = 0; columns > 0 && i < chunk->count; i++)
        rows += pqbi_run_at(chunk, i)->row_count;
    if (columns == 0 || PQntuples(result) != rows) {
        PQclear(result);
        if (columns > 0)
            return PQB_E_CONNECTION;
    } else if ((shared = pqbi_batch_share_rows(batch, result, columns, NULL)) == NULL) {
        return PQB_E_MEMORY;
    }
    for (size_t i = 0, row = 0; i < chunk->count; i++) {
        pqbi_statement *const statement = pqbi_run_at(chunk, i);
        statement->affected = statement->row_count;
        if (shared != NULL)
            point_at(statement, shared, (int)row);
        row += statement->row_count;
    }
    return PQB_OK;
}

/* Counts each statement's rows, and clears *grouped unless they came statement by statement. */
static bool count_rows(const PGresult *result, const pqbi_run *chunk, bool *grouped)
{
    const int column = PQnfields(result) - 1;
    const int rows = PQntuples(result);
    const bool binary = PQfformat(result, column) != 0;
    size_t previous = 0;

    for (int row = 0; row < rows; row++) {
        const size_t owner = owner_of(result, row, column, binary);
        if (owner >= chunk->count)
            return false;
        pqbi_statement *const statement = pqbi_run_at(chunk, owner);
        /* All of a statement's rows are in one result. */
        if (statement->affected > 0 && statement->first_row >= 0)
            return false;
        statement->affected++;
        statement->first_row = -1;
        *grouped &= owner >= previous;
        previous = owner;
    }
    return true;
}

/* Where the statements that count_rows marked start, once the rows are grouped. */
static void place_statements(const pqbi_run *chunk, const pqbi_shared_rows *shared)
{
    int next_row = 0;

    for (size_t i = 0; i < chunk->count; i++) {
        pqbi_statement *const statement = pqbi_run_at(chunk, i);
        const bool has_rows_here = statement->first_row < 0;
        if (has_rows_here)
            statement->first_row = next_row;
        /* A statement with no rows still has columns. */
        if (shared != NULL && (has_rows_here || statement->affected == 0))
            point_at(statement, shared, statement->first_row);
        if (has_rows_here)
            next_row += (int)statement->affected;
    }
}

/* Only a plan that we did not ask for returns rows out of turn, but its work may be committed. */
static void group_rows(const PGresult *result, const pqbi_run *chunk, int *order)
{
    const int column = PQnfields(result) - 1;
    const bool binary = PQfformat(result, column) != 0;

    for (int row = 0; row < PQntuples(result); row++)
        order[pqbi_run_at(chunk, owner_of(result, row, column, binary))->first_row++] = row;
    for (int row = 0; row < PQntuples(result); row++)
        pqbi_run_at(chunk, owner_of(result, row, column, binary))->first_row--;
}

static int split_by_position(PGresult *result, pqb_batch *batch, const pqbi_run *chunk,
                             bool is_summed)
{
    const int columns = (PQnfields(result) - 1) / (is_summed ? 2 : 1);
    const bool returns_rows = columns > 0;
    bool grouped = true;
    int *order = NULL;
    int status =
        PQnfields(result) > 0 && count_rows(result, chunk, &grouped) ? PQB_OK : PQB_E_CONNECTION;

    if (status == PQB_OK && returns_rows && !grouped) {
        order = malloc((size_t)PQntuples(result) * sizeof *order);
        status = order == NULL ? PQB_E_MEMORY : PQB_OK;
    }
    if (status != PQB_OK || !returns_rows) {
        place_statements(chunk, NULL);
        PQclear(result);
        return status;
    }

    const pqbi_shared_rows *const shared = pqbi_batch_share_rows(batch, result, columns, order);
    place_statements(chunk, shared);
    if (shared == NULL)
        return PQB_E_MEMORY;
    batch->shared_rows->described_at = is_summed ? columns : 0;
    if (order != NULL)
        group_rows(result, chunk, order);
    return PQB_OK;
}

int pqbi_count_discarded(pqbi_chunk_role role, PGresult *part, const pqbi_run *chunk)
{
    const int column = PQnfields(part) - 1;
    int status = column >= 0 ? PQB_OK : PQB_E_CONNECTION;

    for (int row = 0;
         role == PQBI_CHUNK_DISCARDED_ROWS && status == PQB_OK && row < PQntuples(part); row++) {
        const size_t owner = owner_of(part, row, column, PQfformat(part, column) != 0);
        int64_t *const count = owner < chunk->count ? &pqbi_run_at(chunk, owner)->affected : NULL;
        if (count != NULL)
            *count = *count > 0 ? *count + 1 : 1;
        else
            status = PQB_E_CONNECTION;
    }
    PQclear(part);
    return status;
}

/* The parts have come before the first request's result, so that must not clear the counts. */
static int end_discarded(pqbi_chunk_role role, PGresult *result, const pqbi_run *chunk)
{
    for (size_t i = 0; i < chunk->count; i++) {
        pqbi_statement *const statement = pqbi_run_at(chunk, i);
        if (role == PQBI_CHUNK_DISCARDED_EACH || statement->affected < 0)
            statement->affected = role == PQBI_CHUNK_DISCARDED_EACH ? statement->row_count : 0;
    }
    return pqbi_count_discarded(role, result, chunk);
}

static void take_stamp(pqbi_quick_guard *quick, const PGresult *result)
{
    quick->has_stamp = quick->sql.length > 0 && PQntuples(result) == 1 &&
                       PQgetlength(result, 0, 0) == sizeof quick->stamp;
    if (quick->has_stamp)
        memcpy(quick->stamp, PQgetvalue(result, 0, 0), sizeof quick->stamp);
    else
        quick->calm_chunks = 0;
}

int pqbi_candidate_split_result(pqbi_candidate *candidate, pqbi_chunk_role role, unsigned n,
                                PGresult *result, pqb_batch *batch, const pqbi_run *chunk)
{
    for (size_t i = 0; n == 0 && !pqbi_discards_rows(role) && i < chunk->count; i++) {
        pqbi_statement *const statement = pqbi_run_at(chunk, i);
        statement->affected = 0;
        statement->first_row = 0;
    }

    if (role == PQBI_CHUNK_GUARD || role == PQBI_CHUNK_QUICK_GUARD) {
        pqbi_reward(&candidate->failing, chunk->count);
        candidate->bad_rows = 0;
    }

    switch (role) {
    case PQBI_CHUNK_POSITIONED_ROWS:
    case PQBI_CHUNK_SUMMED_ROWS:
        return split_by_position(result, batch, chunk, role == PQBI_CHUNK_SUMMED_ROWS);
    case PQBI_CHUNK_ONE_ROW_EACH:
        return split_one_each(result, batch, chunk);
    case PQBI_CHUNK_DISCARDED_EACH:
    case PQBI_CHUNK_DISCARDED_ROWS:
        return end_discarded(role, result, chunk);
    case PQBI_CHUNK_START_TIMING:
        candidate->timing.started = pqbi_read_clock(result).now;
        break;
    case PQBI_CHUNK_END_TIMING:
        pqbi_end_chunk(&candidate->timing, chunk->count,
                       candidate->recipe.least_run < PQBI_CHUNK_COST, pqbi_read_clock(result).now);
        break;
    case PQBI_CHUNK_QUICK_GUARD:
    case PQBI_CHUNK_STAMP:
        take_stamp(&candidate->recipe.quick_guard, result);
        break;
    case PQBI_CHUNK_GUARD:
    case PQBI_CHUNK_CHECK:
    case PQBI_CHUNK_LIMITS:
        break;
    }
    PQclear(result);
    return PQB_OK;
}
