/* Other drivers, and the library, each against the hand-tuned pipeline. */
#include "suites.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

/* Long enough for Java's compiler to settle. */
static const double warm_up_seconds = 1;

static void measure_peers(const workload *work)
{
    enum { TUNED, PLAIN, MERGED, FIRST_PEER };
    contest rules = {.work = *work,
                     .ways = {tuned_pipeline(), library_batch(0), library_batch(PQB_MERGE)},
                     .warm_up_seconds = warm_up_seconds,
                     .time_factor = 4};

    /* bench/peers/install leaves one launcher for each peer, named after it. */
    const char *directory = getenv("BENCH_PEERS");
    char pattern[4096];
    glob_t launchers;
    snprintf(pattern, sizeof pattern, "%s/*", directory ? directory : "");
    if (!directory || glob(pattern, 0, NULL, &launchers) != 0)
        fail("no peers are installed: run \"make bench-peers\"");
    if (launchers.gl_pathc > MAX_WAYS - FIRST_PEER)
        fail("too many peers in %s", directory);
    for (size_t i = 0; i < launchers.gl_pathc; i++) {
        const char *path = launchers.gl_pathv[i];
        rules.ways[FIRST_PEER + i] = peer_driver(strrchr(path, '/') + 1, path);
    }

    timing times[MAX_WAYS];
    contest_run(&rules, times);
    for (size_t w = PLAIN; w < FIRST_PEER + launchers.gl_pathc; w++)
        report_ratio(times[w].name, &times[w], &times[TUNED], NO_TARGET);
    globfree(&launchers);
}

void suite_peers(void)
{
    static const statement_shape shapes[] = {INSERT, LOOKUP, UPSERT, UPDATE};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        const workload work = {.shape = shapes[s], .batch = 1000};
        case_run(workload_name(&work), measure_peers, &work);
    }
}
