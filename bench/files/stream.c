/* Inserts the rows that bench/files/run writes into its files, as parameters of a merged stream. */
#include <pqbatch.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    const long rows = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    PGconn *const pg = PQconnectdb("");
    pqb_conn *const conn = pqb_attach(pg);
    pqb_stream *const stream = pqb_stream_new(conn, PQB_MERGE);

    for (long id = 1; id <= rows; id++) {
        char name[32], price[32], at[32];
        snprintf(name, sizeof name, "customer %ld", id);
        snprintf(price, sizeof price, "%ld.%02ld", id % 1000, id % 100);
        snprintf(at, sizeof at, "2024-03-%02ld 12:%02ld:00", 1 + id % 28, id % 60);
        pqb_add(pqb_stream_next(stream), "INSERT INTO public.sale VALUES ($1, $2, $3, $4, $5)",
                pqb_int(id), pqb_text(name), pqb_text(price), pqb_text(at), pqb_bool(id % 2));
    }

    const int status = pqb_stream_finish(stream);
    fputs(pqb_stream_error_message(stream), stderr);
    pqb_stream_free(stream);
    pqb_detach(conn);
    PQfinish(pg);
    return status != PQB_OK;
}
