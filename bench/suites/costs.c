/* What the client pays: system calls, allocations, CPU time and memory. */
#include "../harness/calls.h"
#include "suites.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { WARM_UP_BATCHES = 10, COUNTED_BATCHES = 1000, GROWTH_ROUNDS = 3, RESULT_ROWS = MEGABYTE };

/* One client on a fresh table. */
typedef struct {
    PGconn *admin;
    client runner;
    int64_t next;
    ledger written;
} solo;

static solo solo_start(const way *how, const workload *work)
{
    PGconn *admin = db_connect(NULL);
    workload_create(work, admin);
    workload_fill(work, admin);
    return (solo){.admin = admin, .runner = client_open(how, work)};
}

/* Returns the seconds that one statement took. */
static double solo_run(solo *self, size_t count)
{
    const double seconds = contest_lap(&self->runner, self->next, count, &self->written);
    self->next += (int64_t)count;
    return seconds / (double)count;
}

static void solo_finish(solo *self)
{
    workload_check_table(self->admin, self->written);
    self->runner.way->close(&self->runner);
    PQfinish(self->admin);
}

static void report_calls(const char *measure, const char *target, int64_t calls)
{
    report_value(measure, "count", target, (double)calls / COUNTED_BATCHES, "");
}

static void measure_warm_batch(const workload *work)
{
    const way how = library_batch(0);
    solo run = solo_start(&how, work);
    const call_counts cold = calls_so_far();
    for (int i = 0; i < WARM_UP_BATCHES; i++)
        solo_run(&run, work->batch);
    const call_counts before = calls_so_far();
    for (int i = 0; i < COUNTED_BATCHES; i++)
        solo_run(&run, work->batch);
    const call_counts after = calls_so_far();
    solo_finish(&run);

    if (after.sends == before.sends || after.reads == before.reads)
        fail("libpq's system calls are not being counted");
    report_calls("sends a batch", "<=1", after.sends - before.sends);
    report_calls("empty reads a batch", "<=0", after.empty_reads - before.empty_reads);
    if (before.allocations == cold.allocations)
        report_skip("allocations a batch outside libpq", "<=0", "allocations are not seen");
    else
        report_calls("allocations a batch outside libpq", "<=0",
                     after.allocations - before.allocations);
}

/* The size of the first count statements' values, with integers at 8 bytes. */
static double value_megabytes(const workload *work, size_t count)
{
    return (double)(count * (sizeof(int64_t) + workload_mean_payload(work))) / MEGABYTE;
}

static double time_in_new_batch(const workload *work, size_t count)
{
    const way how = library_batch(0);
    solo run = solo_start(&how, work);
    const double seconds = solo_run(&run, count);
    solo_finish(&run);
    return seconds;
}

static void measure_huge_batch(const workload *work)
{
    timing tenth = {.rounds = GROWTH_ROUNDS};
    timing whole = {.rounds = GROWTH_ROUNDS};
    double peak = 0;
    for (int round = 0; round < GROWTH_ROUNDS; round++) {
        whole.seconds[round] = time_in_new_batch(work, work->batch);
        if (round == 0)
            peak = peak_megabytes();
        tenth.seconds[round] = time_in_new_batch(work, work->batch / 10);
    }
    report_ratio("speed against a batch a tenth as long", &whole, &tenth, ">=0.8");

    const double values = value_megabytes(work, work->batch);
    char target[32];
    char detail[64];
    snprintf(target, sizeof target, "<=%.0f", values + 64.0 * (double)work->batch / MEGABYTE + 16);
    snprintf(detail, sizeof detail, "the values are %.0f MB", values);
    report_value("peak memory", "MB", target, peak, detail);
}

static void measure_lent_values(const workload *work)
{
    PGconn *pg = db_connect(NULL);
    char *directory = db_text(pg, "SHOW unix_socket_directories");
    PQfinish(pg);
    directory[strcspn(directory, ",")] = '\0';
    if (!*directory)
        fail("the server has no Unix socket");

    enum { LIBRARY, TUNED, WAYS };
    contest rules = {.work = *work, .ways = {library_batch(0), tuned_pipeline()}, .cpu_time = true};
    rules.ways[LIBRARY].host = rules.ways[TUNED].host = directory;
    timing times[WAYS];
    contest_run(&rules, times);
    report_cost("client CPU, as a multiple of blocking libpq's", &times[LIBRARY], &times[TUNED],
                "<=1.5");
    free(directory);
}

static void measure_stream(const workload *work, unsigned flags)
{
    const way how = library_stream(flags);
    solo run = solo_start(&how, work);
    char detail[64];
    snprintf(detail, sizeof detail, "%.2f µs a statement", solo_run(&run, work->batch) * 1e6);
    solo_finish(&run);
    report_value("peak memory", "MB", "<=32", peak_megabytes(), detail);
}

static void measure_plain_stream(const workload *work)
{
    measure_stream(work, 0);
}

static void measure_merged_stream(const workload *work)
{
    measure_stream(work, PQB_MERGE);
}

static void add_lengths(void *data, const pqb_batch *batch, size_t i, const PGresult *rows)
{
    (void)batch;
    (void)i;
    for (int row = 0; row < PQntuples(rows); row++)
        *(int64_t *)data += PQgetlength(rows, row, 0);
}

static void measure_huge_result(const workload *unused)
{
    (void)unused;
    PGconn *pg = db_connect(NULL);
    pqb_conn *conn = pqb_attach(pg);
    pqb_batch *batch = pqb_batch_new(0);
    int64_t bytes = 0;
    pqb_add(batch, "SELECT repeat('x', $1), generate_series(1, $2)", pqb_int(KILOBYTE),
            pqb_int(RESULT_ROWS));
    pqb_on_rows(batch, add_lengths, &bytes);
    const double start = seconds_now();
    if (pqb_run(conn, batch) != PQB_OK)
        fail("%s", pqb_error_message(batch));
    if (bytes != (int64_t)RESULT_ROWS * KILOBYTE)
        fail("the callback saw %" PRId64 " bytes", bytes);

    char detail[64];
    snprintf(detail, sizeof detail, "%.1f s", seconds_now() - start);
    report_value("peak memory", "MB", "<=32", peak_megabytes(), detail);
    pqb_batch_free(batch);
    pqb_detach(conn);
    PQfinish(pg);
}

void suite_costs(void)
{
    case_run("warm-lookup-10", measure_warm_batch, &(workload){.shape = LOOKUP, .batch = 10});
    case_run("warm-insert-40", measure_warm_batch, &(workload){.shape = INSERT, .batch = 40});
    case_run("lent-128-1MB-unix-socket", measure_lent_values,
             &(workload){.shape = INSERT, .values = VALUES_1_MB, .batch = 128});
    case_run("batch-of-1000000", measure_huge_batch,
             &(workload){.shape = INSERT, .batch = 1000000});
    case_run("stream-of-1000000", measure_plain_stream,
             &(workload){.shape = INSERT, .values = VALUES_10_B, .batch = 1000000});
    case_run("stream-of-10000000-merged", measure_merged_stream,
             &(workload){.shape = INSERT, .values = VALUES_10_B, .batch = 10000000});
    case_run("result-of-1GB-by-callback", measure_huge_result, NULL);
}
