/* Has the server read its clock: see merge/limits.h and merge/timing.h. */
#include "core/plan/internal.h"

void pqbi_send_clock(pqbi_plan *plan, const char *sql, pqbi_purpose whom)
{
    whom.role = PQBI_FOR_CLOCK;
    pqbi_send(plan, &(pqbi_step){.action = PQBI_DO_QUERY,
                                 .request = {.sql = sql, .result_format = 1},
                                 .purpose = whom});
}

/*
 * The server plans a statement for its values five times before it settles down, so the first few
 * are left out. So is the last, which the second reading goes in front of.
 */
void pqbi_plan_sample(pqbi_plan *plan, pqbi_candidate *candidate, size_t count)
{
    enum { WARM_UP = 8, MOST_TIMED = 1000 };
    const size_t skipped = count / 3 < WARM_UP ? count / 3 : WARM_UP;
    const size_t timed = count - skipped - 1 < MOST_TIMED ? count - skipped - 1 : MOST_TIMED;

    plan->merging.sample = (pqbi_sample){candidate, plan->next + skipped, timed, false};
}

void pqbi_time_sample(pqbi_plan *plan)
{
    pqbi_sample *const sample = &plan->merging.sample;
    pqbi_purpose whom = pqbi_blaming(plan->next);

    whom.regrouped = pqbi_is_in_stretch(plan);
    whom.candidate = sample->candidate;
    whom.number = sample->has_begun ? (unsigned)sample->count : 0;
    if (sample->clock_at > plan->next)
        return;
    /* After a failure the rest of a group is passed over, and the reading with it. */
    if (sample->clock_at == plan->next)
        pqbi_send_clock(plan, pqbi_bare_clock_sql, whom);
    if (sample->clock_at < plan->next || sample->has_begun) {
        *sample = (pqbi_sample){0};
        return;
    }
    sample->has_begun = true;
    sample->clock_at += sample->count;
}
