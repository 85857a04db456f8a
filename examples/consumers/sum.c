/* libpqbatch from C99. usage: sum [CONNECTION_STRING] */
#include <inttypes.h>
#include <pqbatch.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (pqb_version() < PQB_VERSION) {
        fprintf(stderr, "libpqbatch is older than its header\n");
        return 1;
    }

    PGconn *pg = PQconnectdb(argc > 1 ? argv[1] : "");
    pqb_conn *conn = pqb_attach(pg);
    pqb_batch *batch = pqb_batch_new(PQB_MERGE);

    pqb_add(batch, "CREATE TEMP TABLE term (n int)");
    for (int n = 1; n <= 100; n++)
        pqb_add(batch, "INSERT INTO term VALUES ($1)", pqb_int(n));
    pqb_add(batch, "SELECT sum(n) FROM term");

    int64_t sum = 0;
    const int status = pqb_run(conn, batch);
    if (status != PQB_OK)
        fprintf(stderr, "%s\n", pqb_error_message(batch));
    else if (pqb_get_int(batch, pqb_batch_size(batch) - 1, 0, 0, &sum) == PQB_OK)
        printf("%" PRId64 "\n", sum);

    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
    return status == PQB_OK ? 0 : 1;
}
