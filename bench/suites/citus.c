/* PQB_MERGE on a Citus cluster, whose coordinator BENCH_CITUS_DSN names. */
#include "suites.h"

#include <stdlib.h>

enum { FULL_BATCH = 1000, FEW_TENANTS = 5, MANY_TENANTS = 200 };

static const char *target_of(const workload *work)
{
    if (work->shape == INSERT && work->tenants == 0)
        return ">=6";
    return work->shape == UPDATE && work->tenants == 0 ? NO_TARGET : ">=5";
}

/* Where there is little to gain, the question is whether the flag hurts. */
static void measure_on_citus(const workload *work)
{
    enum { MERGED, BASELINE, WAYS };
    const bool gains = work->batch == FULL_BATCH && work->tenants != MANY_TENANTS;
    const contest rules = {
        .work = *work,
        .ways = {library_batch(PQB_MERGE), gains ? tuned_pipeline() : library_batch(0)},
    };
    timing times[WAYS];

    contest_run(&rules, times);
    report_speed(&times[MERGED], &times[BASELINE], gains ? target_of(work) : ">=0.9");

    PGconn *const pg = db_connect(NULL);
    db_execute(pg, "DROP TABLE bench_item");
    PQfinish(pg);
}

static void offer(statement_shape shape, size_t batch, int tenants)
{
    const workload work = {.shape = shape, .batch = batch, .shards = 32, .tenants = tenants};
    char name[80];

    snprintf(name, sizeof name, tenants > 0 ? "%s-%zu-of-%d-tenants" : "%s-%zu", shape_name(shape),
             batch, tenants);
    case_run(name, measure_on_citus, &work);
}

void suite_citus(void)
{
    static const statement_shape shapes[] = {INSERT, UPSERT, LOOKUP, UPDATE};
    static const struct {
        size_t batch;
        int tenants;
    } sizes[] = {{FULL_BATCH, 0}, {FULL_BATCH, FEW_TENANTS}, {FULL_BATCH, MANY_TENANTS}, {20, 0},
                 {50, 0},         {20, FEW_TENANTS},         {50, FEW_TENANTS}};
    const char *const coordinator = getenv("BENCH_CITUS_DSN");

    if (coordinator == NULL || *coordinator == '\0')
        fail("BENCH_CITUS_DSN must name the coordinator of a Citus cluster");
    db_use(coordinator);
    for (size_t n = 0; n < COUNT_OF(sizes); n++)
        for (size_t s = 0; s < COUNT_OF(shapes); s++)
            offer(shapes[s], sizes[n].batch, sizes[n].tenants);
}
