/* A server that is a 20 ms round trip away, behind bench/delay-line. */
#include "suites.h"

#include <stdlib.h>

enum { FIRST_BATCH_ROUNDS = 9, STREAM_ROUNDS = 4 };

static const double least_round_trip = 0.019;

/* Reports a skip and returns NULL if there is no delay line. */
static const char *far_host(void)
{
    const char *host = getenv("BENCH_FAR_HOST");
    if (!host)
        report_skip("the whole case", NO_TARGET, "the delay line cannot run here");
    return host;
}

static double round_trip_seconds(PGconn *pg)
{
    const double start = seconds_now();
    db_execute(pg, "SELECT");
    const double seconds = seconds_now() - start;
    if (seconds < least_round_trip)
        fail("a round trip to BENCH_FAR_HOST takes only %.1f ms", seconds * 1e3);
    return seconds;
}

/* The counter is the library's word; the clock shows from outside whether it is true. */
static void measure_first_batch(const workload *work)
{
    way how = library_batch(0);
    how.host = far_host();
    if (!how.host)
        return;
    PGconn *admin = db_connect(NULL);
    workload_create(work, admin);
    ledger written = {0};
    double waits[FIRST_BATCH_ROUNDS];
    double trips[FIRST_BATCH_ROUNDS];
    for (int round = 0; round < FIRST_BATCH_ROUNDS; round++) {
        client runner = client_open(&how, work);
        const double trip = round_trip_seconds(runner.pg);
        trips[round] =
            contest_lap(&runner, round * (int64_t)work->batch, work->batch, &written) / trip;
        waits[round] = (double)pqb_counter(runner.conn, PQB_COUNT_WAITS);
        how.close(&runner);
    }
    workload_check_table(admin, written);
    PQfinish(admin);
    report_samples("waits, by the counter", "count", "<=1", waits, FIRST_BATCH_ROUNDS, "");
    report_samples("time, in round trips", "count", "<=1.5", trips, FIRST_BATCH_ROUNDS, "");
}

static void measure_large_send(const workload *work)
{
    enum { LIBRARY, TUNED, WAYS };
    contest rules = {
        .work = *work, .ways = {library_batch(0), tuned_pipeline()}, .least_rounds = 10};
    rules.ways[LIBRARY].host = rules.ways[TUNED].host = far_host();
    if (!rules.ways[LIBRARY].host)
        return;
    timing times[WAYS];
    contest_run(&rules, times);
    report_ratio("against libpq on an untouched socket", &times[LIBRARY], &times[TUNED], ">=0.95");
}

static void measure_stream(const workload *work, unsigned flags)
{
    enum { FAR, NEAR, WAYS };
    contest rules = {.work = *work,
                     .ways = {library_stream(flags), library_stream(flags)},
                     .cold = true,
                     .least_rounds = STREAM_ROUNDS};
    rules.ways[FAR].host = far_host();
    if (!rules.ways[FAR].host)
        return;
    timing times[WAYS];
    contest_run(&rules, times);
    report_ratio("against the same on loopback", &times[FAR], &times[NEAR], ">=0.7");
}

static void measure_plain_stream(const workload *work)
{
    measure_stream(work, 0);
}

static void measure_merged_stream(const workload *work)
{
    measure_stream(work, PQB_MERGE);
}

void suite_distant(void)
{
    case_run("first-batch", measure_first_batch,
             &(workload){.shape = INSERT, .batch = 20, .twist = TWIST_ALTERNATING});
    case_run("send-32MB", measure_large_send,
             &(workload){.shape = INSERT, .values = VALUES_1_MB, .batch = 32});
    case_run("stream-of-200000", measure_plain_stream,
             &(workload){.shape = INSERT, .batch = 200000});
    case_run("stream-of-400000-merged", measure_merged_stream,
             &(workload){.shape = INSERT, .batch = 400000});
}
