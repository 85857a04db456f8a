/* The lines that batches add to pgbench's report. */

#include <stdatomic.h>

/* The first is more than the library has. */
enum { MOST_REASONS = 256, REASONS_SHOWN = 3 };

/* Each connection adds its counters once, as it closes. */
static struct {
    _Atomic int64 batches;
    _Atomic int64 statements;
    _Atomic int64 flushes;
    _Atomic int64 waits;
    _Atomic int64 merged;
    _Atomic int64 send_buffer_found;
    _Atomic int64 send_buffer_set;
    struct {
        const char *_Atomic why;
        _Atomic int64 count;
    } reasons[MOST_REASONS];
} totals;

static void count_reasons(BatchClient *client)
{
    for (size_t i = 0; i < client->queued.count; i++) {
        const char *why;
        size_t n = 0;

        if (pqb_merged(client->current, i, &why))
            continue;
        while (n < client->reasons.count && client->reasons.items[n].why != why)
            n++;
        if (n == client->reasons.count)
            BATCH_APPEND(client->reasons, (BatchReason){why, 0});
        client->reasons.items[n].count++;
    }
}

static void add_to_reasons(BatchReason reason)
{
    for (size_t n = 0; n < MOST_REASONS; n++) {
        const char *found = NULL;

        if (atomic_compare_exchange_strong(&totals.reasons[n].why, &found, reason.why) ||
            found == reason.why) {
            totals.reasons[n].count += reason.count;
            return;
        }
    }
}

static void count_connection(const pqb_conn *conn)
{
    totals.batches += pqb_counter(conn, PQB_COUNT_BATCHES);
    totals.statements += pqb_counter(conn, PQB_COUNT_STATEMENTS);
    totals.flushes += pqb_counter(conn, PQB_COUNT_FLUSHES);
    totals.waits += pqb_counter(conn, PQB_COUNT_WAITS);
    totals.merged += pqb_counter(conn, PQB_COUNT_MERGED);
    totals.send_buffer_found = pqb_counter(conn, PQB_COUNT_SEND_BUFFER_FOUND);
    totals.send_buffer_set = pqb_counter(conn, PQB_COUNT_SEND_BUFFER_SET);
}

static void print_commonest_reasons(double statements)
{
    for (int shown = 0; shown < REASONS_SHOWN; shown++) {
        size_t best = 0;

        for (size_t n = 1; n < MOST_REASONS; n++) {
            if (totals.reasons[n].count > totals.reasons[best].count)
                best = n;
        }
        if (totals.reasons[best].count == 0)
            return;
        printf("not merged: %s (%.3f%%)\n", (const char *)totals.reasons[best].why,
               100.0 * (double)totals.reasons[best].count / statements);
        totals.reasons[best].count = 0;
    }
}

static int64 pool_count(pqb_pool_counter_id which)
{
    return pqb_pool_counter(pooling.pool, which);
}

static void print_pool_lines(void)
{
    const int64 commits = totals.batches - pool_count(PQB_POOL_COUNT_SHARED) +
                          pool_count(PQB_POOL_COUNT_SHARED_COMMITS);

    printf("connections in the pool: " INT64_FORMAT " of %d\n",
           pool_count(PQB_POOL_COUNT_CONNECTIONS), pool_size);
    printf("callers per send = %.3f\n",
           (double)pool_count(PQB_POOL_COUNT_BATCHES) / (double)pool_count(PQB_POOL_COUNT_SENDS));
    printf("callers per commit = %.3f\n", (double)totals.batches / (double)commits);
    printf("batch latency median = %.3f ms\n", latency_of(0.5));
    printf("batch latency 99th percentile = %.3f ms\n", latency_of(0.99));
}

static void print_lines(double seconds)
{
    const double batches = (double)totals.batches;
    const double statements = (double)totals.statements;

    if (totals.batches == 0)
        return;
    printf("number of batches: " INT64_FORMAT "\n", (int64)totals.batches);
    if (batch_passes > 1)
        printf("passes per transaction: %d\n", batch_passes);
    printf("statements per second = %f (in batches)\n", statements / seconds);
    printf("statements per batch = %.3f\n", statements / batches);
    if (batch_has_pool()) {
        print_pool_lines();
    } else {
        printf("flushes per batch = %.3f\n", (double)totals.flushes / batches);
        printf("waits per batch = %.3f\n", (double)totals.waits / batches);
    }
    printf("number of statements merged: " INT64_FORMAT " (%.3f%%)\n", (int64)totals.merged,
           100.0 * (double)totals.merged / statements);
    print_commonest_reasons(statements);
    if (totals.send_buffer_set > 0)
        printf("send buffer: raised from " INT64_FORMAT " to " INT64_FORMAT " bytes\n",
               (int64)totals.send_buffer_found, (int64)totals.send_buffer_set);
}

/* Comes after the threads have ended. */
static void batch_print_report(double seconds)
{
    if (batch_has_pool()) {
        totals.batches = pooling.batches;
        totals.statements = pooling.statements;
        totals.merged = pool_count(PQB_POOL_COUNT_MERGED);
    }
    print_lines(seconds);
    pqb_pool_free(pooling.pool);
}
