/* PQB_MERGE, against the most that the server can do. */
#include "suites.h"

enum { SHORT_BATCH = 20, FULL_BATCH = 1000 };

static void measure(const workload *work)
{
    enum { LIBRARY, LIMIT, BINDING, WAYS };
    const bool is_full = work->batch == FULL_BATCH;
    contest rules = {.work = *work, .ways = {library_batch(PQB_MERGE), server_limit()}};
    if (is_full)
        rules.ways[BINDING] = library_binding(PQB_MERGE);
    timing times[WAYS];
    contest_run(&rules, times);

    const char *const short_target = work->shape == INSERT ? ">=0.8" : ">=0.85";
    report_speed(&times[LIBRARY], &times[LIMIT], is_full ? ">=0.9" : short_target);
    if (is_full)
        report_ratio("the same, as a binding", &times[BINDING], &times[LIMIT], ">=0.9");
}

void suite_limit(void)
{
    static const statement_shape shapes[] = {LOOKUP, INSERT, UPDATE};
    static const size_t batches[] = {FULL_BATCH, SHORT_BATCH};

    for (size_t b = 0; b < COUNT_OF(batches); b++) {
        for (size_t s = 0; s < COUNT_OF(shapes); s++) {
            const workload work = {.shape = shapes[s], .batch = batches[b]};
            case_run(workload_name(&work), measure, &work);
        }
    }
}
