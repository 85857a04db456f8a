/* PQB_INDEPENDENT, against a hand-tuned pipeline with a Sync after each statement. */
#include "suites.h"

#include <stdlib.h>
#include <string.h>

enum { LOAD_ROWS = 100000, LOAD_ROUNDS = 3 };

static void compete(contest rules, unsigned flags, const char *target)
{
    enum { LIBRARY, SYNCING, WAYS };
    rules.ways[LIBRARY] = library_batch(flags);
    rules.ways[SYNCING] = syncing_pipeline();
    /* Each of its statements waits for the disk, so a tenth of a load gives the same rate. */
    rules.ways[SYNCING].most = LOAD_ROWS / 10;
    timing times[WAYS];
    contest_run(&rules, times);
    report_speed(&times[LIBRARY], &times[SYNCING], target);
}

static void measure_plain(const workload *work)
{
    compete((contest){.work = *work}, PQB_INDEPENDENT, ">=0.95");
}

static bool fsync_is_on(void)
{
    PGconn *pg = db_connect(NULL);
    char *setting = db_text(pg, "SHOW fsync");
    const bool is_on = strcmp(setting, "on") == 0;
    free(setting);
    PQfinish(pg);
    return is_on;
}

static void measure_load(const workload *work)
{
    const char *target = work->bad_every == 2 ? ">=0.5" : ">=10";
    if (!fsync_is_on()) {
        report_skip("the whole case", target, "the server's fsync is off");
        return;
    }
    compete((contest){.work = *work, .cold = true, .least_rounds = LOAD_ROUNDS},
            PQB_INDEPENDENT | PQB_MERGE, target);
}

void suite_independent(void)
{
    static const statement_shape shapes[] = {LOOKUP, INSERT, UPDATE};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        const workload work = {.shape = shapes[s], .batch = 1000};
        case_run(workload_name(&work), measure_plain, &work);
    }
}

void suite_durable(void)
{
    case_run("load-100000-10-bad", measure_load,
             &(workload){.shape = INSERT, .batch = LOAD_ROWS, .bad_every = LOAD_ROWS / 10});
    case_run("load-100000-half-bad", measure_load,
             &(workload){.shape = INSERT, .batch = LOAD_ROWS, .bad_every = 2});
}
