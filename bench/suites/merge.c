/* PQB_MERGE, against the hand-tuned pipeline and COPY. */
#include "suites.h"

enum { FULL_BATCH = 1000 };

static const char *target_of(const workload *work)
{
    static const char *const merged[] = {
        [LOOKUP] = ">=2.0", [INSERT] = ">=2.2", [UPDATE] = ">=1.3", [UPSERT] = ">=1.6"};
    if (work->batch < FULL_BATCH || work->twist == TWIST_TRIGGER ||
        work->twist == TWIST_ALTERNATING)
        return ">=0.9";
    /* With ten columns the time goes to converting values, which merging cannot save. */
    return work->values == VALUES_WIDE ? NO_TARGET : merged[work->shape];
}

static void measure_merged(const workload *work)
{
    enum { LIBRARY, TUNED, COPY, WAYS };
    const bool is_full = work->batch == FULL_BATCH;
    const bool can_copy = work->shape == INSERT && is_full && work->twist == TWIST_NONE;
    contest rules = {.work = *work,
                     .ways = {library_batch(PQB_MERGE), tuned_pipeline()},
                     .time_factor = is_full ? 1 : 0.7};
    if (can_copy)
        rules.ways[COPY] = text_copy();
    timing times[WAYS];
    contest_run(&rules, times);

    report_speed(&times[LIBRARY], &times[TUNED], target_of(work));
    if (can_copy)
        report_speed(&times[LIBRARY], &times[COPY],
                     work->values == VALUES_WIDE ? ">=0.9" : ">=1.0");
}

static void offer(statement_shape shape, value_mix values, size_t batch, workload_twist twist)
{
    const workload work = {.shape = shape, .values = values, .batch = batch, .twist = twist};
    case_run(workload_name(&work), measure_merged, &work);
}

void suite_merge(void)
{
    static const statement_shape shapes[] = {INSERT, LOOKUP, UPSERT, UPDATE};
    static const size_t short_batches[] = {2, 5, 10};

    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        offer(shapes[s], VALUES_100_B, FULL_BATCH, TWIST_NONE);
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        offer(shapes[s], VALUES_WIDE, FULL_BATCH, TWIST_NONE);
    offer(LOOKUP, VALUES_100_B, FULL_BATCH, TWIST_PLANNED_EMPTY);
    offer(UPDATE, VALUES_100_B, FULL_BATCH, TWIST_PLANNED_EMPTY);
    offer(INSERT, VALUES_100_B, FULL_BATCH, TWIST_TRIGGER);
    offer(INSERT, VALUES_100_B, FULL_BATCH, TWIST_ALTERNATING);
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (size_t b = 0; b < COUNT_OF(short_batches); b++)
            offer(shapes[s], VALUES_100_B, short_batches[b], TWIST_NONE);
}
