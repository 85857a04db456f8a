/* Plain batches, against what libpq alone can do. */
#include "suites.h"

enum { MANY_CLIENTS = 16 };

static void measure_batches(const workload *work)
{
    enum { LIBRARY, TUNED, FLUSHING, SINGLE, WAYS };
    contest rules = {
        .work = *work,
        .ways = {library_batch(0), tuned_pipeline(), flushing_pipeline(), one_at_a_time()}};
    rules.ways[FLUSHING].brief = true;
    timing times[WAYS];
    contest_run(&rules, times);

    report_speed(&times[LIBRARY], &times[TUNED], ">=0.97");
    report_speed(&times[LIBRARY], &times[FLUSHING], NO_TARGET);
    report_speed(&times[LIBRARY], &times[SINGLE], NO_TARGET);
}

static void measure_many_clients(const workload *work)
{
    enum { LIBRARY, TUNED, FLUSHING, WAYS };
    const contest rules = {.work = *work,
                           .ways = {library_batch(0), tuned_pipeline(), flushing_pipeline()},
                           .clients = MANY_CLIENTS,
                           .time_factor = 3};
    timing times[WAYS];
    contest_run(&rules, times);
    report_speed(&times[LIBRARY], &times[TUNED], ">=0.97");
    report_speed(&times[LIBRARY], &times[FLUSHING], NO_TARGET);
}

void suite_core(void)
{
    static const statement_shape shapes[] = {LOOKUP, INSERT, UPDATE};
    static const value_mix mixes[] = {VALUES_100_B, VALUES_1_TO_10_K, VALUES_1_K_TO_1_M,
                                      VALUES_1_MB};
    static const size_t batches[] = {10, 100, 1000, 100000};
    /* The combinations above this would take minutes, and up to 100 GB a batch. */
    const size_t largest_batch_bytes = (size_t)128 * MEGABYTE;

    for (size_t m = 0; m < COUNT_OF(mixes); m++) {
        for (size_t s = 0; s < COUNT_OF(shapes); s++) {
            for (size_t b = 0; b < COUNT_OF(batches); b++) {
                const workload work = {.shape = shapes[s], .values = mixes[m], .batch = batches[b]};
                if (work.batch * workload_mean_payload(&work) <= largest_batch_bytes)
                    case_run(workload_name(&work), measure_batches, &work);
            }
        }
    }
    case_run("lookup-10-100B-16clients", measure_many_clients,
             &(workload){.shape = LOOKUP, .batch = 10});
}
