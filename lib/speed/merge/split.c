/* Gives each statement of a chunk its own count and rows. */
#include "base/codec/digits.h"
#include "batch/batch.h"
#include "speed/merge/merge.h"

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
static int split_one_each(const pqbi_run *chunk, const pqbi_shared_rows *shared)
{
    int row = 0;

    for (size_t i = 0; i < chunk->count; i++) {
        pqbi_statement *const statement = pqbi_run_at(chunk, i);
        statement->affected = statement->row_count;
        if (shared != NULL)
            point_at(statement, shared, row);
        row += statement->row_count;
    }
    return shared == NULL || PQntuples(shared->result) == row ? PQB_OK : PQB_E_CONNECTION;
}

/* Counts each statement's rows, and clears *grouped unless they came statement by statement. */
static bool count_rows(const PGresult *result, const pqbi_run *chunk,
                       const pqbi_shared_rows *shared, bool *grouped)
{
    const int column = PQnfields(result) - 1;
    const int rows = PQntuples(result);
    const bool binary = column >= 0 && PQfformat(result, column) != 0;

    for (int row = 0; column >= 0 && row < rows; row++) {
        const size_t owner = owner_of(result, row, column, binary);
        if (owner >= chunk->count)
            return false;
        pqbi_statement *const statement = pqbi_run_at(chunk, owner);
        statement->affected = statement->affected > 0 ? statement->affected + 1 : 1;
        if (shared == NULL)
            continue;
        if (statement->affected == 1)
            point_at(statement, shared, row);
        /* All of a statement's rows are in one result. */
        if (statement->rows.shared != shared)
            return false;
        *grouped &= statement->first_row + statement->affected == row + 1;
    }
    return column >= 0;
}

/* A plan that we did not ask for can mix the statements' rows, and its work may be committed. */
static int group_rows(const pqbi_run *chunk, pqbi_shared_rows *shared)
{
    const int column = PQnfields(shared->result) - 1;
    const bool binary = PQfformat(shared->result, column) != 0;
    int end = 0;

    shared->order = malloc((size_t)PQntuples(shared->result) * sizeof *shared->order);
    if (shared->order == NULL)
        return PQB_E_MEMORY;
    for (size_t i = 0; i < chunk->count; i++)
        if (pqbi_run_at(chunk, i)->rows.shared == shared)
            pqbi_run_at(chunk, i)->first_row = end += (int)pqbi_run_at(chunk, i)->affected;
    for (int row = end; row-- > 0;) {
        const size_t owner = owner_of(shared->result, row, column, binary);
        shared->order[--pqbi_run_at(chunk, owner)->first_row] = row;
    }
    return PQB_OK;
}

static int split_by_position(const PGresult *result, const pqbi_run *chunk,
                             pqbi_shared_rows *shared)
{
    bool grouped = true;

    if (!count_rows(result, chunk, shared, &grouped))
        return PQB_E_CONNECTION;
    /* A statement with no rows still has columns. A later round may bring its rows. */
    for (size_t i = 0; i < chunk->count; i++) {
        pqbi_statement *const statement = pqbi_run_at(chunk, i);
        if (statement->affected >= 0)
            continue;
        statement->affected = 0;
        if (shared != NULL)
            point_at(statement, shared, 0);
    }
    return grouped || shared == NULL ? PQB_OK : group_rows(chunk, shared);
}

static int split(pqbi_chunk_role role, PGresult *result, pqb_batch *batch, const pqbi_run *chunk)
{
    const bool has_positions = role != PQBI_CHUNK_ONE_ROW_EACH && role != PQBI_CHUNK_DISCARDED_EACH;
    const bool is_summed = role == PQBI_CHUNK_SUMMED_ROWS;
    const int columns = (PQnfields(result) - has_positions) / (is_summed ? 2 : 1);
    pqbi_shared_rows *shared = NULL;

    if (columns > 0 && !pqbi_discards_rows(role)) {
        if ((shared = pqbi_batch_share_rows(batch, result, columns)) == NULL)
            return PQB_E_MEMORY;
        shared->described_at = is_summed ? columns : 0;
    }

    const int status =
        has_positions ? split_by_position(result, chunk, shared) : split_one_each(chunk, shared);
    if (shared == NULL)
        PQclear(result);
    return status;
}

bool pqbi_count_discarded(pqbi_chunk_role role, PGresult *part, const pqbi_run *chunk)
{
    const bool is_sound = role == PQBI_CHUNK_DISCARDED_EACH || count_rows(part, chunk, NULL, NULL);

    PQclear(part);
    return is_sound;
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

int pqbi_candidate_split_result(pqbi_candidate *candidate, pqbi_chunk_role role, PGresult *result,
                                pqb_batch *batch, const pqbi_run *chunk)
{
    if (role == PQBI_CHUNK_GUARD || role == PQBI_CHUNK_QUICK_GUARD) {
        pqbi_reward(&candidate->failing, chunk->count);
        candidate->bad_rows = 0;
    }

    switch (role) {
    case PQBI_CHUNK_POSITIONED_ROWS:
    case PQBI_CHUNK_SUMMED_ROWS:
    case PQBI_CHUNK_ONE_ROW_EACH:
    case PQBI_CHUNK_DISCARDED_EACH:
    case PQBI_CHUNK_DISCARDED_ROWS:
        return split(role, result, batch, chunk);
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
