/* Results that no real plan gives: rows out of turn, and positions that make no sense. */
#include "batch/batch.h"
#include "harness.h"
#include "speed/merge/merge.h"

#include <string.h>

enum { STATEMENTS = 3 };

/* Splits rows that hold their own number, and the positions of these owners. */
static int split(pqb_batch *batch, const int *owners, int rows)
{
    PGresAttDesc columns[] = {{.name = test_format("row"), .typid = PQBI_OID_INT4},
                              {.name = test_format("position")}};
    PGresult *const result = PQmakeEmptyPGresult(NULL, PGRES_TUPLES_OK);
    pqbi_candidate candidate = {0};

    CHECK(PQsetResultAttrs(result, 2, columns));
    for (int row = 0; row < rows; row++) {
        char *const position = test_format("%d", owners[row] * PQBI_MAX_CHUNK);
        CHECK(PQsetvalue(result, row, 0, test_format("%d", row), 1));
        CHECK(PQsetvalue(result, row, 1, position, (int)strlen(position)));
    }
    for (int i = 0; i < STATEMENTS; i++)
        CHECK_OK(pqb_add(batch, "SELECT 1"));
    const pqbi_run chunk = {.statements = batch->statements, .count = STATEMENTS};
    return pqbi_candidate_split_result(&candidate, PQBI_CHUNK_POSITIONED_ROWS, result, batch,
                                       &chunk);
}

SCENARIO(rows_out_of_turn)
{
    static const int owners[] = {2, 0, 2, 0, 2};
    pqb_batch *const batch = pqb_batch_new(0);
    const pqbi_statement *statement = NULL;

    CHECK_OK(split(batch, owners, COUNT_OF(owners)));
    CHECK_INT(batch->statements[1].affected, 0);
    statement = &batch->statements[0];
    CHECK_INT(statement->affected, 2);
    CHECK_INT(statement->rows.shared->order[statement->first_row], 1);
    CHECK_INT(statement->rows.shared->order[statement->first_row + 1], 3);
    statement = &batch->statements[2];
    CHECK_INT(statement->affected, 3);
    for (int row = 0; row < 3; row++)
        CHECK_INT(statement->rows.shared->order[statement->first_row + row], 2 * row);
    pqb_batch_free(batch);
}

SCENARIO(positions_out_of_range)
{
    static const int owners[] = {STATEMENTS, -1};

    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        pqb_batch *const batch = pqb_batch_new(0);
        CHECK_INT(split(batch, &owners[i], 1), PQB_E_CONNECTION);
        pqb_batch_free(batch);
    }
}
