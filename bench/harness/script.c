#include "script.h"

#include "db.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SQL_COLUMN, VALUES_COLUMN, FAILS_COLUMN };
enum { INT4_OID = 23 };

struct script {
    PGresult *rows;
    const char **values; /* of all statements; they point into the rows */
    int *counts;
};

script *script_make(PGconn *pg, const char *query, int number)
{
    script *const self = allocate(sizeof *self);
    char digits[16];
    (void)snprintf(digits, sizeof digits, "%d", number);
    self->rows =
        PQexecParams(pg, query, 1, &(Oid){INT4_OID}, &(const char *){digits}, NULL, NULL, 0);
    if (PQntuples(self->rows) == 0)
        fail("%s: %s", query, PQerrorMessage(pg));

    size_t most_values = 1;
    for (int row = 0; row < PQntuples(self->rows); row++)
        most_values += (size_t)PQgetlength(self->rows, row, VALUES_COLUMN);
    self->values = (const char **)allocate(most_values * sizeof *self->values);
    self->counts = allocate(script_length(self) * sizeof *self->counts);

    const char **next = self->values;
    for (int row = 0; row < PQntuples(self->rows); row++) {
        char *rest = PQgetvalue(self->rows, row, VALUES_COLUMN);
        for (; rest != NULL && *rest != '\0'; self->counts[row]++)
            *next++ = strsep(&rest, ",");
    }
    return self;
}

void script_free(script *self)
{
    PQclear(self->rows);
    free((void *)self->values);
    free(self->counts);
    free(self);
}

size_t script_length(const script *self)
{
    return (size_t)PQntuples(self->rows);
}

static void check_statement(const script *self, pqb_batch *batch, size_t i)
{
    const bool must_fail = PQgetvalue(self->rows, (int)i, FAILS_COLUMN)[0] == 't';
    const pqb_outcome outcome = pqb_outcome_of(batch, i);
    const int64_t affected = pqb_affected(batch, i);

    if (outcome != (must_fail ? PQB_FAILED : PQB_COMMITTED) || (affected >= 0 && affected != 1))
        fail("statement %zu is %s, with %d rows: %s", i, pqb_outcome_name(outcome), (int)affected,
             pqb_error_message(batch));
}

void script_run(const script *self, pqb_conn *conn, pqb_batch *batch)
{
    const char *const *values = self->values;

    for (int row = 0; row < PQntuples(self->rows); values += self->counts[row++])
        pqb_add_params(batch, PQgetvalue(self->rows, row, SQL_COLUMN), self->counts[row], NULL,
                       values, NULL, NULL, 0);
    (void)pqb_run(conn, batch);
    for (size_t i = 0; i < script_length(self); i++)
        check_statement(self, batch, i);
    pqb_batch_clear(batch);
}
