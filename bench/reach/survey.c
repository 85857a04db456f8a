/*
 * Runs each of reach.statement twice in a batch, on the database that libpq's environment names.
 * Prints a line for each: its kind, "merged" or the reason why not, and its SQL.
 */
#include "../harness/db.h"

#include <pqbatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static PGresult *query(PGconn *pg, const char *sql)
{
    PGresult *const rows = PQexec(pg, sql);

    if (PQresultStatus(rows) != PGRES_TUPLES_OK)
        fail("%s: %s", sql, PQerrorMessage(pg));
    return rows;
}

static void add_statements(PGconn *pg, pqb_batch *batch, const char *sql, const char *values_sql)
{
    PGresult *const rows = query(pg, values_sql);
    const char **const values = allocate((size_t)PQnfields(rows) * sizeof *values);

    pqb_batch_clear(batch);
    for (int row = 0; row < PQntuples(rows); row++) {
        for (int i = 0; i < PQnfields(rows); i++)
            values[i] = PQgetisnull(rows, row, i) ? NULL : PQgetvalue(rows, row, i);
        pqb_add_params(batch, sql, PQnfields(rows), NULL, values, NULL, NULL, 0);
    }
    free((void *)values);
    PQclear(rows);
}

/* Made-up values often break a foreign key or a check. The attempt to merge them then counts. */
static const char *outcome(pqb_conn *conn, pqb_batch *batch)
{
    const int status = pqb_run(conn, batch);
    const char *why = NULL;

    if (pqb_merged(batch, 0, &why))
        return "merged";
    return status == PQB_E_STATEMENT && strncmp(pqb_error_sqlstate(batch), "23", 2) == 0 &&
                   strstr(why, "attempt failed") != NULL
               ? "merged"
               : why;
}

int main(void)
{
    PGconn *const pg = db_connect(NULL);
    pqb_conn *const conn = pqb_attach(pg);
    pqb_batch *const batch = pqb_batch_new(PQB_MERGE);
    PGresult *const all =
        query(pg, "SELECT kind, sql, values FROM reach.statement ORDER BY place, sql");

    if (pqb_set_option(conn, PQB_OPT_MERGE_LEAST, 2) != PQB_OK)
        fail("cannot attach to the connection");
    for (int row = 0; row < PQntuples(all); row++) {
        db_execute(pg, "BEGIN");
        add_statements(pg, batch, PQgetvalue(all, row, 1), PQgetvalue(all, row, 2));
        printf("%s\t%s\t%s\n", PQgetvalue(all, row, 0), outcome(conn, batch),
               PQgetvalue(all, row, 1));
        db_execute(pg, "ROLLBACK");
    }
    PQclear(all);
    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
    return EXIT_SUCCESS;
}
