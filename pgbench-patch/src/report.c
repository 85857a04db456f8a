/* The lines that batches add to pgbench's report. */

#include <stdatomic.h>

/* Each connection adds its counters once, as it closes. */
static struct {
    _Atomic int64 batches;
    _Atomic int64 statements;
    _Atomic int64 flushes;
    _Atomic int64 waits;
    _Atomic int64 merged;
    _Atomic int64 send_buffer_found;
    _Atomic int64 send_buffer_set;
    const char *_Atomic why_unmerged;
} totals;

static void count_connection(const BatchClient *client)
{
    const pqb_conn *conn = client->conn;
    const pqb_batch *last = client->last_merging;
    const char *why = "";

    totals.batches += pqb_counter(conn, PQB_COUNT_BATCHES);
    totals.statements += pqb_counter(conn, PQB_COUNT_STATEMENTS);
    totals.flushes += pqb_counter(conn, PQB_COUNT_FLUSHES);
    totals.waits += pqb_counter(conn, PQB_COUNT_WAITS);
    totals.merged += pqb_counter(conn, PQB_COUNT_MERGED);
    totals.send_buffer_found = pqb_counter(conn, PQB_COUNT_SEND_BUFFER_FOUND);
    totals.send_buffer_set = pqb_counter(conn, PQB_COUNT_SEND_BUFFER_SET);

    /* The middle statement speaks for a batch better than a BEGIN or COMMIT at its edge. */
    if (last != NULL && pqb_status(last) == PQB_OK &&
        !pqb_merged(last, pqb_batch_size(last) / 2, &why))
        totals.why_unmerged = why;
}

static void batch_print_report(double seconds)
{
    const double batches = (double)totals.batches;
    const double statements = (double)totals.statements;
    const char *why_unmerged = totals.why_unmerged;

    if (totals.batches == 0)
        return;
    printf("number of batches: " INT64_FORMAT "\n", (int64)totals.batches);
    printf("statements per second = %f (in batches)\n", statements / seconds);
    printf("statements per batch = %.3f\n", statements / batches);
    printf("flushes per batch = %.3f\n", (double)totals.flushes / batches);
    printf("waits per batch = %.3f\n", (double)totals.waits / batches);
    printf("number of statements merged: " INT64_FORMAT " (%.3f%%)\n", (int64)totals.merged,
           100.0 * (double)totals.merged / statements);
    if (totals.merged == 0 && why_unmerged != NULL)
        printf("not merged: %s\n", querymode == QUERY_SIMPLE
                                       ? "-M simple writes values into the SQL; try -M prepared"
                                       : why_unmerged);
    if (totals.send_buffer_set > 0)
        printf("send buffer: raised from " INT64_FORMAT " to " INT64_FORMAT " bytes\n",
               (int64)totals.send_buffer_found, (int64)totals.send_buffer_set);
}
