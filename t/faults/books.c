#include "books.h"

#include <stdlib.h>

enum { MAX_ROWS = 8192 };

static struct {
    int least, most, found;
    int64_t leader;
} rows[MAX_ROWS];
static int64_t row_count;

void books_open(void)
{
    row_count = 0;
    observe("TRUNCATE ledger");
}

int64_t books_new_row(int64_t leader)
{
    CHECK(row_count < MAX_ROWS);
    rows[row_count].least = rows[row_count].most = rows[row_count].found = 0;
    rows[row_count].leader = leader;
    return row_count++;
}

void books_enter(int64_t row, pqb_outcome outcome)
{
    CHECK(outcome != PQB_PENDING);
    if (row == NO_ROW)
        return;
    rows[row].least += outcome == PQB_COMMITTED;
    rows[row].most +=
        outcome == PQB_COMMITTED || outcome == PQB_UNCOMMITTED || outcome == PQB_UNKNOWN;
}

void books_withdraw(int64_t row)
{
    CHECK_RANGE(row, 0, row_count - 1);
    CHECK(--rows[row].most >= 0);
}

void books_enter_if_finished(model_batch *m)
{
    if (!m->running || pqb_batch_outcome(m->batch) == PQB_PENDING)
        return;
    m->running = false;
    CHECK(pqb_status(m->batch) != PQB_E_PENDING);
    CHECK_INT(*pqb_error_message(m->batch) == '\0', pqb_status(m->batch) == PQB_OK);
    for (size_t i = 0; i < m->size; i++) {
        const pqb_outcome outcome = pqb_outcome_of(m->batch, i);
        books_enter(m->rows[i], outcome);
        if (m->rows[i] != NO_ROW && (outcome == PQB_COMMITTED || outcome == PQB_UNKNOWN))
            CHECK(!pqb_nothing_kept(m->batch));
    }
}

void books_forget(model_batch *m)
{
    for (size_t i = 0; m->running && i < m->size; i++)
        books_enter(m->rows[i], PQB_UNKNOWN);
    *m = (model_batch){.batch = m->batch, .flags = m->flags, .leader = NO_ROW};
}

size_t books_audit(void)
{
    PGresult *ids = PQexec(test_observer(), "SELECT id FROM ledger");
    const int total = PQntuples(ids);

    CHECK_INT(PQresultStatus(ids), PGRES_TUPLES_OK);
    for (int i = 0; i < total; i++) {
        const int64_t row = strtoll(PQgetvalue(ids, i, 0), NULL, 10);
        CHECK_RANGE(row, 0, row_count - 1);
        rows[row].found++;
    }
    PQclear(ids);

    for (int64_t row = 0; row < row_count; row++) {
        const int64_t leader = rows[row].leader;
        if (rows[row].found < rows[row].least || rows[row].found > rows[row].most)
            FAIL(
                "false outcome: row %d was committed %d to %d times, and the table has it %d times",
                (int)row, rows[row].least, rows[row].most, rows[row].found);
        if (leader != NO_ROW && rows[row].found != rows[leader].found)
            FAIL("part of a transaction was kept: rows %d and %d", (int)leader, (int)row);
    }
    return (size_t)total;
}
