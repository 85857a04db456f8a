/* Threads that each run one statement at a time: the pool, against a plain pool of libpq's. */
#include "services.h"
#include "suites.h"

#include <stdlib.h>

enum { THREADS = 64, PLAIN_CONNECTIONS = 16, CONNECTIONS = 2, DEADLINE_MS = 5000 };

typedef struct {
    const char *name;
    const crowd_work *work;
    const char *target;
} row;

static const row *chosen;
static const char *host;

static crowd plain_pool(int threads, int connections)
{
    return (crowd){.name = "a plain pool",
                   .is_plain = true,
                   .threads = threads,
                   .connections = connections,
                   .host = host};
}

static crowd our_pool(const char *name, int threads, int connections, unsigned flags)
{
    return (crowd){
        .name = name, .threads = threads, .connections = connections, .flags = flags, .host = host};
}

static void measure_many_threads(const workload *unused)
{
    const crowd sides[] = {
        plain_pool(THREADS, PLAIN_CONNECTIONS),
        our_pool("2 connections, merged", THREADS, CONNECTIONS, PQB_MERGE),
        our_pool("16 connections, merged", THREADS, PLAIN_CONNECTIONS, PQB_MERGE),
        our_pool("2 connections, no flag", THREADS, CONNECTIONS, 0),
        our_pool("16 connections, no flag", THREADS, PLAIN_CONNECTIONS, 0)};
    crowd_result results[COUNT_OF(sides)];

    (void)unused;
    crowds_run(chosen->work, sides, COUNT_OF(sides), results);
    for (size_t n = 1; n < COUNT_OF(sides); n++)
        report_crowd_speed(sides[n].name, &results[n], &results[0],
                           n == 1 ? chosen->target : NO_TARGET);
}

static void measure_deadlines(const workload *unused)
{
    crowd sides[] = {our_pool("without", THREADS, CONNECTIONS, PQB_MERGE),
                     our_pool("with", THREADS, CONNECTIONS, PQB_MERGE)};
    crowd_result results[COUNT_OF(sides)];

    (void)unused;
    sides[1].deadline_ms = DEADLINE_MS;
    crowds_run(chosen->work, sides, COUNT_OF(sides), results);
    report_crowd_speed("against no deadline", &results[1], &results[0], chosen->target);
}

static void measure_slow_thread(const workload *unused)
{
    crowd sides[] = {our_pool("without", THREADS, CONNECTIONS, PQB_MERGE),
                     our_pool("with", THREADS, CONNECTIONS, PQB_MERGE)};
    crowd_result results[COUNT_OF(sides)];

    (void)unused;
    sides[1].has_slow_thread = true;
    crowds_run(chosen->work, sides, COUNT_OF(sides), results);
    report_crowd_tail("the others' 99th percentile", &results[1], &results[0], chosen->target);
}

static void offer(void (*measure)(const workload *work), row one)
{
    chosen = &one;
    case_run(one.name, measure, NULL);
    chosen = NULL;
}

void suite_pool(void)
{
    offer(measure_many_threads, (row){"64-threads-lookups", &single_lookups, ">=2.5"});
    offer(measure_many_threads, (row){"64-threads-inserts", &single_inserts, ">=2.5"});
    offer(measure_many_threads, (row){"64-threads-five-kinds", &five_kinds, ">=1.5"});
    offer(measure_deadlines, (row){"deadlines-lookups", &single_lookups, ">=0.9"});
    offer(measure_deadlines, (row){"deadlines-inserts", &single_inserts, ">=0.9"});
    offer(measure_slow_thread, (row){"one-slow-thread", &single_lookups, "<=3"});
}

void suite_pool_durable(void)
{
    offer(measure_many_threads, (row){"64-threads-inserts-fsync", &single_inserts, ">=3.5"});
}

static void measure_far_away(const workload *unused)
{
    host = getenv("BENCH_FAR_HOST");
    if (host != NULL)
        measure_many_threads(unused);
    else
        report_skip("the whole case", NO_TARGET, "the delay line cannot run here");
}

void suite_pool_distant(void)
{
    offer(measure_far_away, (row){"64-threads-lookups-2ms", &single_lookups, NO_TARGET});
}
