/* Three inserts and a query, sent together as one transaction. */
#include <pqbatch.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    static const char *const notes[] = {"cold", "mild", "warm"};
    PGconn *pg = PQconnectdb(argc > 1 ? argv[1] : "");
    pqb_conn *conn = pqb_attach(pg);
    pqb_batch *batch = pqb_batch_new(0);

    pqb_add(batch, "CREATE TEMP TABLE reading (id int PRIMARY KEY, note text)");
    for (int i = 0; i < 3; i++)
        pqb_add(batch, "INSERT INTO reading VALUES ($1, $2)", pqb_int(i), pqb_text(notes[i]));
    pqb_add(batch, "SELECT string_agg(note, ', ' ORDER BY id) FROM reading");

    /* A failed connection or add is reported here too. */
    const int status = pqb_run(conn, batch);
    const char *stored;
    if (status != PQB_OK)
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    else if (pqb_get_text(batch, pqb_batch_size(batch) - 1, 0, 0, &stored, NULL) == PQB_OK)
        printf("stored: %s\n", stored);

    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
    return status == PQB_OK ? 0 : 1;
}
